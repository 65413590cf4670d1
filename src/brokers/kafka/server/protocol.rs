//! How the simulated node answers its clients.

use super::Kafka;
use crate::base::time::Time;
use crate::brokers::kafka::protocol::{Departure, KafkaProtocol, Notification};
use crate::engine::broker::Connection;
use crate::engine::port::SubscriptionId;
use crate::engine::world::RunContext;

impl KafkaProtocol for Connection<Kafka> {
    fn register(&mut self, ctx: &mut RunContext, consumer: usize, instance: u32, subscription: SubscriptionId) {
        self.node.register(ctx, consumer, instance, subscription);
    }

    fn check_in(&mut self, ctx: &mut RunContext, member: usize) -> bool {
        self.node.check_in(ctx, member)
    }

    fn revoke_moved(&mut self, ctx: &mut RunContext, member: usize) {
        self.node.revoke_moved(ctx, member);
    }

    fn must_join(&self, member: usize, has_revoked: bool) -> bool {
        self.node.must_join(member, has_revoked)
    }

    fn join(&mut self, ctx: &mut RunContext, member: usize, is_eager: bool) {
        self.node.join(ctx, member, is_eager);
    }

    fn leave(&mut self, ctx: &mut RunContext, member: usize, how: Departure) {
        self.node.leave(ctx, member, how);
    }

    fn assignment(&self, member: usize) -> &[usize] {
        &self.node.members[member].partitions
    }

    fn owner(&self, partition: usize) -> Option<usize> {
        self.node.claims[partition].owner
    }

    fn members(&self, consumer: usize) -> &[usize] {
        &self.node.groups[consumer].members
    }

    fn retry_topic(&mut self, ctx: &RunContext, consumer: usize, queue: usize, wait: Time) -> usize {
        self.node.retry_topic(ctx, consumer, queue, wait)
    }

    fn next_notification(&mut self) -> Option<(u64, Notification)> {
        self.node.notifications.pop_front()
    }
}
