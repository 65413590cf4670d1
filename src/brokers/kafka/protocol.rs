//! All that Kafka's client may ask of a broker: the log's operations, and those of the group coordinator.

use std::collections::VecDeque;

use crate::base::time::Time;
use crate::brokers::log::{Fetched, LogProtocol};
use crate::engine::port::SubscriptionId;
use crate::engine::world::RunContext;

pub trait KafkaProtocol: LogProtocol {
    /// Adds a member to a consumer's group. Members are numbered from 0, across all groups.
    fn register(&mut self, ctx: &mut RunContext, consumer: usize, instance: u32, subscription: SubscriptionId);
    /// Does what a member has to do about its group on entering a poll. It commits before it gives up any partition.
    fn follow_group(&mut self, ctx: &mut RunContext, member: usize);
    /// Adds up to `most` records. If there are none yet, [`Notification::MayPoll`] or a readable partition follows.
    fn poll(&mut self, ctx: &mut RunContext, member: usize, most: usize, records: &mut VecDeque<Fetched>);
    /// Whether a commit has yet to be answered, which is then followed by [`Notification::Committed`].
    /// A broker that has a round trip says no, and the member waits for that long.
    fn is_committing(&self, _member: usize) -> bool {
        false
    }
    /// Whether the partition that keeps a group's offsets takes writes. A real client finds that out by waiting.
    fn takes_commits(&self, _ctx: &RunContext, _consumer: usize) -> bool {
        true
    }

    fn leave(&mut self, ctx: &mut RunContext, member: usize, how: Departure);
    /// The partitions that a member has now, without retry topics.
    fn assignment(&self, member: usize) -> &[usize];
    fn owner(&self, partition: usize) -> Option<usize>;
    fn members(&self, consumer: usize) -> &[usize];
    /// A partition of a group's retry topic, which is created on first use.
    fn retry_partition(&mut self, ctx: &RunContext, consumer: usize, topic: RetryTopic, number: usize) -> usize;
    /// Each comes with the [`RunContext::new_rank`] of its arrival, which is its place among the timers of that instant.
    fn next_notification(&mut self) -> Option<(u64, Notification)>;

    fn commit_positions(&mut self, ctx: &mut RunContext, member: usize) {
        for turn in 0..self.assignment(member).len() {
            let partition = self.assignment(member)[turn];
            self.commit(ctx, partition, self.describe(partition).position);
        }
    }
}

/// The queue and the wait that a retry topic is for.
pub type RetryTopic = (usize, Time);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Closed,
    /// The coordinator finds out only when the session ends.
    Crashed,
    /// It is out until it polls again.
    PollTimeout,
}

#[derive(Clone, Copy, Debug)]
pub enum Notification {
    /// The member's next poll may find records, or have something to do about its group.
    MayPoll {
        member: usize,
    },
    Committed {
        member: usize,
    },
    RetryTopicMoved {
        partition: usize,
    },
}
