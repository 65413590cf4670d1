//! The parts of a checked scenario that only Kafka and RocketMQ have.

use super::Scenario;
use crate::base::time::Time;

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub partitions: u64,
    /// The most that it has at any time in the run.
    pub partitions_declared: u64,
    pub retention: Time,
    pub replicas: usize,
    pub min_insync_replicas: usize,
    /// The node that first leads partition 0. The other partitions and the replicas follow in turn.
    pub node: usize,
    /// One for each group that reads it, and one if none does.
    pub queues: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Rewind {
    pub consumer: usize,
    pub to: Time,
}

impl Scenario {
    /// Whether messages go to topics that groups read, and not to queues.
    pub fn has_topics(&self) -> bool {
        !self.topics.is_empty()
    }

    pub fn topic_of(&self, queue: usize) -> usize {
        self.queues[queue].topic.expect("every queue of a log broker is a view of a topic")
    }

    /// The consumers that read a topic.
    pub fn groups_of(&self, topic: usize) -> Vec<usize> {
        self.topics[topic]
            .queues
            .iter()
            .flat_map(|&queue| self.consumers_of(queue))
            .map(|(consumer, _)| consumer)
            .collect()
    }

    /// The queues that get what is sent to `queue`: itself, and on a log broker those of its topic's other groups.
    pub fn with_siblings(&self, queue: usize) -> Vec<usize> {
        self.queues[queue].topic.map_or_else(|| vec![queue], |topic| self.topics[topic].queues.clone())
    }

    /// The most partitions that any topic of a consumer ever has. Results add up those of one number.
    pub fn partitions_read_by(&self, consumer: usize) -> usize {
        let topics = self.consumers[consumer].from.iter().filter_map(|&queue| self.queues[queue].topic);
        topics.map(|topic| self.topics[topic].partitions_declared as usize).max().unwrap_or(0)
    }
}
