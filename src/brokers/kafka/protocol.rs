//! All that Kafka's client may ask of a broker: the log's operations, and those of the group coordinator.

use crate::base::time::Time;
use crate::brokers::log::LogProtocol;
use crate::engine::port::SubscriptionId;
use crate::engine::world::RunContext;

pub trait KafkaProtocol: LogProtocol {
    /// Adds a member to a consumer's group. Members are numbered from 0, across all groups.
    fn register(&mut self, ctx: &mut RunContext, consumer: usize, instance: u32, subscription: SubscriptionId);
    /// Starts a poll, which lets an evicted member in again. Says whether some of its partitions are meant for others.
    fn check_in(&mut self, ctx: &mut RunContext, member: usize) -> bool;
    /// Gives up those partitions.
    fn revoke_moved(&mut self, ctx: &mut RunContext, member: usize);
    /// Whether the member knows of a rebalance that waits for it.
    fn must_join(&self, member: usize, has_revoked: bool) -> bool;
    /// An eager member gives up all its partitions as it joins.
    fn join(&mut self, ctx: &mut RunContext, member: usize, is_eager: bool);
    fn leave(&mut self, ctx: &mut RunContext, member: usize, how: Departure);
    /// The partitions that a member has now, without retry topics.
    fn assignment(&self, member: usize) -> &[usize];
    fn owner(&self, partition: usize) -> Option<usize>;
    fn members(&self, consumer: usize) -> &[usize];
    /// The partition of the retry topic for a queue and a wait, which is created on first use.
    fn retry_topic(&mut self, ctx: &RunContext, consumer: usize, queue: usize, wait: Time) -> usize;
    /// Each comes with the [`RunContext::new_rank`] of its arrival, which is its place among the timers of that instant.
    fn next_notification(&mut self) -> Option<(u64, Notification)>;
}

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
    /// The member's next poll may have something to do about its group.
    GroupChanged {
        member: usize,
    },
    RetryTopicMoved {
        partition: usize,
    },
}
