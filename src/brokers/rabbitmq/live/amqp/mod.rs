//! The tasks that talk to the broker. They take orders from the driver over channels, and report what they see.

pub mod endpoint;
pub mod label;
pub mod observer;
pub mod operator;
pub mod publisher;
pub mod subscriber;
pub mod topology;

use std::time::Instant;

use self::label::{Label, Sighting};
use crate::engine::port::SubscriptionId;

/// Something that a task saw.
#[derive(Debug)]
pub enum News {
    Delivered {
        subscription: SubscriptionId,
        tag: u64,
        message: Sighting,
    },
    /// The broker, or the network, has ended a subscription.
    Closed {
        subscription: SubscriptionId,
        reason: String,
    },
    Refused(Label),
    /// Only for a producer with an outbox.
    Confirmed(Label),
    /// A purge or a replay has taken a message from a lane. A replay sends it on `to` a queue.
    Taken {
        lane: usize,
        message: Sighting,
        to: Option<crate::scenario::Replay>,
    },
    Returned(Label),
    /// A publish that was never sent, because its consumer's channel had gone.
    Unsent(Label),
    /// A copy of a dead letter, from the tap.
    Died(Sighting),
    /// The ready messages of each lane.
    Depths(Vec<u32>),
    /// A message that the closing drain found in a lane.
    Left {
        lane: usize,
        message: Sighting,
    },
    Blocked,
    Reconnecting(String),
    /// The run cannot go on.
    Fatal(String),
    Interrupted,
}

/// Carries news to the driver, with the moment at which it was seen.
#[derive(Clone)]
pub struct Reporter(pub std::sync::mpsc::Sender<(Instant, Vec<News>)>);

impl Reporter {
    pub fn tell(&self, news: News) {
        self.tell_all(vec![news]);
    }

    /// Once the driver has gone, nobody needs to know.
    pub fn tell_all(&self, news: Vec<News>) {
        if !news.is_empty() {
            let _ = self.0.send((Instant::now(), news));
        }
    }
}
