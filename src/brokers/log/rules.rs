//! What one log broker's producers do differently from another's.

use super::Sender;
use crate::base::time::Time;
use crate::engine::port::MessageId;
use crate::engine::world::RunContext;

#[derive(Clone, Copy)]
pub struct ProducerRules {
    /// Picks one of so many partitions for a message.
    pub partitioner: fn(&RunContext, &mut Cursor, Sender, MessageId, u64) -> usize,
    /// For how long a producer retries a broker that is down. With `None` the publish is lost at once.
    pub retries_for: Option<Time>,
}

/// What a partitioner remembers of one sender and topic.
#[derive(Default)]
pub struct Cursor {
    pub partition: u64,
    pub bytes_left: u64,
    pub choices: u64,
}
