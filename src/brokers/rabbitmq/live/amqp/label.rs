//! What a message on a real broker says about itself.

use lapin::BasicProperties;
use lapin::types::AMQPValue;

use crate::base::time::Time;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Envelope, MessageId};

/// Travels as the `message_id` property.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    pub message: MessageId,
    /// An id is used again once its message has been forgotten. This tells the two apart.
    pub created: Time,
    pub retries: u16,
    pub stage: u8,
}

impl Label {
    pub fn new(envelope: Envelope, created: Time) -> Self {
        Self { message: envelope.message, created, retries: envelope.retries, stage: envelope.stage }
    }

    pub fn text(self) -> String {
        format!("{}:{}:{}:{}", self.message, self.created, self.retries, self.stage)
    }

    pub fn of(properties: &BasicProperties) -> Option<Self> {
        let mut parts = properties.message_id().as_ref()?.as_str().split(':');
        let mut next = || parts.next();
        Some(Self {
            message: next()?.parse().ok()?,
            created: next()?.parse().ok()?,
            retries: next()?.parse().ok()?,
            stage: next()?.parse().ok()?,
        })
    }
}

/// One entry of the `x-death` header.
#[derive(Clone, Copy, Debug)]
pub struct Death {
    pub lane: usize,
    pub reason: Loss,
    pub count: u64,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub label: Label,
    /// Latest first.
    pub deaths: Vec<Death>,
}

impl Received {
    /// `None` for a message that this run did not send.
    pub fn of(properties: &BasicProperties) -> Option<Self> {
        let deaths = properties.headers().as_ref().and_then(|headers| headers.inner().get("x-death")?.as_array());
        let deaths = deaths.into_iter().flat_map(|deaths| deaths.as_slice()).filter_map(death).collect();
        Some(Self { label: Label::of(properties)?, deaths })
    }
}

fn death(entry: &AMQPValue) -> Option<Death> {
    let fields = entry.as_field_table()?.inner();
    let text = |name: &str| Some(fields.get(name)?.as_long_string()?.to_string());
    let reasons = [Loss::Rejected, Loss::Expired, Loss::Maxlen, Loss::DeliveryLimit];
    let reason = text("reason")?;
    Some(Death {
        lane: super::topology::lane_named(&text("queue")?)?,
        reason: reasons.into_iter().find(|known| known.name() == reason)?,
        count: fields.get("count")?.as_long_long_int()?.try_into().ok()?,
    })
}
