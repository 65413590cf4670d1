//! Kafka's own settings.

use crate::base::time::Time;

#[derive(Clone, Copy, Debug, Default)]
pub struct KafkaGroup {
    pub max_poll_records: u64,
    pub max_poll_interval: Time,
    pub session_timeout: Time,
    pub assignor: Assignor,
    pub commit: Commit,
    /// Where it goes on when it has no offset that still exists: the end, or else the start.
    pub resets_to_latest: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Assignor {
    #[default]
    Range,
    RoundRobin,
    CooperativeSticky,
    Uniform,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Commit {
    #[default]
    Batch,
    Record,
    Auto,
    Before,
}
