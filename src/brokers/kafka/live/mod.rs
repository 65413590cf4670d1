//! Live mode on a real Kafka, through librdkafka.
//!
//! The poll loop is the simulator's own. It talks to a [`mirror::Mirror`], which passes its requests on to threads with
//! real clients, and keeps a copy of the log from what those threads see.

mod endpoint;
mod external;
mod member;
mod mirror;
mod observations;
mod producer;
mod session;
mod support;
mod transport;

pub use self::endpoint::Endpoint;
pub use self::session::KafkaSession;
use crate::engine::live::{Incident, LiveMode};

pub static MODE: LiveMode = LiveMode {
    product: "Kafka",
    schemes: super::URL_SCHEMES,
    obstacle: support::obstacle,
    example_url: "kafka://HOST:PORT",
    connector: |url, credentials| {
        let endpoint = Endpoint::new(url, credentials)?;
        Ok(Box::new(|| Ok(Box::new(KafkaSession::open(endpoint)?))))
    },
};

/// A topic's index in the scenario, and a partition's number.
type TopicPartition = (usize, usize);

/// Something that a client's thread saw. Members are numbered as in the poll loop.
pub enum Observation {
    /// The broker has the record that was sent with this ticket.
    Written {
        ticket: usize,
        offset: u64,
    },
    Assigned {
        member: usize,
        partitions: Vec<TopicPartition>,
        is_initial: bool,
    },
    Revoked {
        member: usize,
        partitions: Vec<TopicPartition>,
        is_initial: bool,
    },
    Polled {
        member: usize,
        records: Vec<(TopicPartition, u64)>,
    },
    /// The offsets that the broker took. Unless the poll loop asked for it, the commit came before a rebalance.
    Committed {
        member: usize,
        offsets: Vec<(TopicPartition, u64)>,
        was_asked: bool,
    },
    Evicted {
        member: usize,
    },
    Incident(Incident),
}

impl From<Incident> for Observation {
    fn from(incident: Incident) -> Self {
        Self::Incident(incident)
    }
}
