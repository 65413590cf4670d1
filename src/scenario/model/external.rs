//! The user's own queues, payloads and consumers, which live mode can test in place of ones that it makes.

use std::sync::Arc;

use super::{Place, Producer, Scenario};

/// What a producer's messages hold.
#[derive(Clone, Debug, Default)]
pub struct Payload {
    /// Sent in turn. Empty if the scenario gives none.
    pub bodies: Arc<[String]>,
    pub content_type: Option<String>,
    /// The key of a record.
    pub key: Option<String>,
}

/// A consumer that is the user's own program.
#[derive(Clone, Debug)]
pub struct External {
    pub replies: Option<Replies>,
    /// The real name of its consumer group.
    pub group: String,
}

/// Where a consumer says that it has finished a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replies {
    ReplyTo,
    Exchange { name: String, key: String },
    Topic(String),
}

/// The length of the text that replaces `{{id}}`.
pub const ID_BYTES: usize = 36;

impl Scenario {
    /// Whether a live run uses what is on the broker already, and not queues and consumers of its own.
    pub fn is_external(&self) -> bool {
        self.has_existing || self.consumers.iter().any(|consumer| consumer.external.is_some())
    }

    pub fn is_existing(&self, place: Place) -> bool {
        match place {
            Place::Queue(queue) => self.queues[queue].existing,
            Place::Exchange(exchange) => self.exchanges[exchange].existing,
        }
    }

    /// Those of the external consumer.
    pub fn replies(&self) -> Option<&Replies> {
        self.consumers.iter().find_map(|consumer| consumer.external.as_ref()?.replies.as_ref())
    }

    /// The kind of place that a producer sends to, and its name on the broker.
    pub fn target_of(&self, producer: &Producer) -> (&'static str, &str) {
        match producer.to {
            Place::Exchange(exchange) => ("exchange", &self.exchanges[exchange].name),
            Place::Queue(queue) => match self.queues[queue].topic {
                Some(topic) => ("topic", &self.topics[topic].name),
                None => ("queue", &self.queues[queue].name),
            },
        }
    }
}
