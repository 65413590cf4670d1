//! How the simulated node answers its clients.

use std::collections::VecDeque;

use super::Kafka;
use crate::brokers::kafka::protocol::{Departure, KafkaProtocol, Notification, RetryTopic};
use crate::brokers::kafka::settings::Assignor;
use crate::brokers::log::Fetched;
use crate::engine::broker::Connection;
use crate::engine::port::SubscriptionId;
use crate::engine::world::RunContext;

impl KafkaProtocol for Connection<Kafka> {
    fn register(&mut self, ctx: &mut RunContext, consumer: usize, instance: u32, subscription: SubscriptionId) {
        self.node.register(ctx, consumer, instance, subscription);
    }

    fn follow_group(&mut self, ctx: &mut RunContext, member: usize) {
        let must_revoke = self.node.check_in(ctx, member);
        if must_revoke {
            self.commit_positions(ctx, member);
            self.node.revoke_moved(ctx, member);
        }
        if self.node.must_join(member, must_revoke) {
            let is_eager = self.node.settings_of(ctx, member).assignor != Assignor::CooperativeSticky;
            if is_eager {
                self.commit_positions(ctx, member);
            }
            self.node.join(ctx, member, is_eager);
        }
    }

    fn poll(&mut self, ctx: &mut RunContext, member: usize, most: usize, records: &mut VecDeque<Fetched>) {
        self.node.poll(ctx, member, most, records);
    }

    /// The groups' coordinators are on the nodes in turn, and their offsets have three copies.
    fn takes_commits(&self, ctx: &RunContext, consumer: usize) -> bool {
        !self.node.log.has_lost_nodes()
            || self.node.log.availability_on(ctx, consumer, ctx.settings.broker.nodes.min(3), 1).is_open()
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

    fn retry_partition(&mut self, ctx: &RunContext, consumer: usize, topic: RetryTopic, number: usize) -> usize {
        self.node.retry_partition(ctx, consumer, topic, number)
    }

    fn next_notification(&mut self) -> Option<(u64, Notification)> {
        self.node.notifications.pop_front()
    }
}
