//! What one log broker's producers do differently from another's.

use super::Sender;
use crate::base::time::Time;
use crate::engine::world::RunContext;

/// Picks one of so many partitions for a record.
pub type Partitioner = fn(&RunContext, &mut Cursor, Outgoing, u64) -> usize;

#[derive(Clone, Copy)]
pub struct ProducerRules {
    pub partitioner: Partitioner,
    /// How often a consumer that sends on looks for new partitions. At 0 it knows of them at once.
    pub consumers_refresh: fn(&RunContext, usize) -> Time,
}

/// A record, as a partitioner sees it.
#[derive(Clone, Copy)]
pub struct Outgoing {
    pub sender: Sender,
    /// `None` also if its producer does not route by key.
    pub key: Option<u32>,
    pub size: u64,
}

/// What a partitioner remembers of one sender and topic.
#[derive(Default)]
pub struct Cursor {
    pub partition: u64,
    pub bytes_left: u64,
    pub choices: u64,
}

/// A producer's own settings, on any log broker.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogProducer {
    /// Whether keys have no say in the partition.
    pub spreads: bool,
    /// How often it looks for new partitions. At 0 it knows of them at once.
    pub refresh: Time,
    /// How long a record waits for others, unless they fill `batch_bytes` for a partition first.
    pub linger: Time,
    pub batch_bytes: u64,
    /// With `None`, what is sent while the broker is down is lost at once.
    pub buffer: Option<BufferLimits>,
    pub acks: Acks,
}

/// Who must have a record before its send counts as done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Acks {
    Nobody,
    Leader,
    #[default]
    All,
}

#[derive(Clone, Copy, Debug)]
pub struct BufferLimits {
    pub bytes: u64,
    /// How long a send waits for room in a full buffer.
    pub max_block: Time,
    /// How long a record is kept once it is in the buffer.
    pub delivery_timeout: Time,
}
