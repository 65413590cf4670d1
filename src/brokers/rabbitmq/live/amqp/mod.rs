//! The tasks that talk to the broker. They take requests from the transport over channels, and report what they see.

pub mod endpoint;
pub mod label;
pub mod observer;
pub mod operator;
pub mod publisher;
pub mod subscriber;
pub mod topology;

use self::label::{Label, Received};
use crate::engine::live::Incident;
use crate::engine::port::SubscriptionId;

/// Something that a task saw.
#[derive(Debug)]
pub enum Observation {
    Delivered {
        subscription: SubscriptionId,
        tag: u64,
        message: Received,
    },
    /// The broker, or the network, has ended a subscription.
    Closed {
        subscription: SubscriptionId,
        reason: String,
    },
    Refused(Label),
    /// The connection ended before the broker had confirmed it.
    Unconfirmed(Label),
    /// Only for a producer with an outbox.
    Confirmed(Label),
    /// A purge or a replay has taken a message from a lane. A replay sends it on `to` a queue.
    Taken {
        lane: usize,
        message: Received,
        to: Option<crate::scenario::Replay>,
    },
    Returned(Label),
    /// A publish that was never sent, because its channel had gone.
    Unsent(Label),
    /// A copy of a dead letter, from the tap.
    Died(Received),
    /// The ready messages of each lane.
    Depths(Vec<u32>),
    /// A message that the closing drain found in a lane.
    Left {
        lane: usize,
        message: Received,
    },
    Incident(Incident),
}

impl From<Incident> for Observation {
    fn from(incident: Incident) -> Self {
        Self::Incident(incident)
    }
}
