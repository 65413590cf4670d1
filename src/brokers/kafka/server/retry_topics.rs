//! Which member reads which partition of a group's retry topics.

use super::{Claim, Kafka};
use crate::brokers::kafka::protocol::{Notification, RetryTopic};
use crate::brokers::kafka::settings::KafkaGroup;
use crate::brokers::log::in_blocks;
use crate::engine::world::RunContext;

impl Kafka {
    pub(super) fn retry_partition(
        &mut self,
        ctx: &RunContext,
        consumer: usize,
        topic: RetryTopic,
        number: usize,
    ) -> usize {
        let group = &mut self.groups[consumer];
        let owner = group.retry_owners.get(number).copied().flatten();
        *group.retry_partitions.entry((topic, number)).or_insert_with(|| {
            self.claims.push(Claim { owner, target: owner, is_new: false });
            self.log.add_retry_partition(ctx, topic.0, consumer)
        })
    }

    pub(super) fn assign_retry_topics(&mut self, ctx: &mut RunContext, consumer: usize) {
        let count = ctx.settings.consumers[consumer].own::<KafkaGroup>().retry_partitions as usize;
        let group = &mut self.groups[consumer];
        group.retry_owners = in_blocks(count, group.members.len()).map(|rank| Some(group.members[rank])).collect();
        self.move_retry_partitions(ctx, consumer);
    }

    /// Gives a member's retry partitions to another, or to nobody.
    pub(super) fn pass_on_retry_topics(&mut self, ctx: &mut RunContext, from: usize, to: Option<usize>) {
        let consumer = self.members[from].consumer;
        self.groups[consumer]
            .retry_owners
            .iter_mut()
            .filter(|owner| **owner == Some(from))
            .for_each(|owner| *owner = to);
        self.move_retry_partitions(ctx, consumer);
    }

    fn move_retry_partitions(&mut self, ctx: &mut RunContext, consumer: usize) {
        let group = &self.groups[consumer];
        for (&(_, number), &partition) in &group.retry_partitions {
            let owner = group.retry_owners.get(number).copied().flatten();
            if std::mem::replace(&mut self.claims[partition].owner, owner) != owner {
                self.notifications.push_back((ctx.new_rank(), Notification::RetryTopicMoved { partition }));
            }
        }
    }
}
