//! Which client has which queue. Each works that out for itself, so a rebalance pauses only the queues that move.

use std::collections::VecDeque;

use super::{PushConsumer, RocketMqClient, Timer};
use crate::base::time::{NEVER, SECOND, Time};
use crate::brokers::log::in_blocks;
use crate::brokers::log::member::Member;
use crate::brokers::rocketmq::protocol::RocketMqProtocol;
use crate::brokers::rocketmq::settings::RocketMqGroup;
use crate::engine::metrics::ThreadState;
use crate::engine::world::RunContext;

/// Clients rebalance, and renew their locks, this often.
const PERIOD: Time = 20 * SECOND;
const LEAST_GAP: Time = SECOND;

impl RocketMqClient {
    pub(super) fn admit(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, member: Member) {
        let consumer = member.consumer;
        member.waits(ctx, ThreadState::Rebalancing, true);
        broker.register(consumer, member.instance, self.clients.len());
        self.clients.push(PushConsumer {
            member,
            pool: VecDeque::new(),
            working: 0,
            started: ctx.now(),
            sweep_set: false,
            swept: Vec::new(),
        });
        self.announce_change(ctx.now(), consumer);
    }

    /// The broker notices a closed connection at once. After a crash, what the client had not yet sent it is repeated.
    pub(super) fn close(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, index: usize) {
        let member = &mut self.clients[index].member;
        if std::mem::replace(&mut member.closed, true) {
            return;
        }
        let (consumer, is_graceful) = (member.consumer, member.stopping);
        for receipt in std::mem::take(&mut self.clients[index].swept) {
            self.clients[index].member.in_hand[receipt as usize].0.epoch = u32::MAX;
        }
        if is_graceful {
            self.hand_back_interrupted(ctx, broker, index);
        }
        self.clients[index].member.take_back_all(ctx, broker);
        for queue in self.queues_of(ctx, broker, consumer).into_iter().flatten() {
            if self.buffers[queue].owner == Some(index) {
                if is_graceful {
                    self.save_offset(ctx, broker, queue);
                } else if ctx.settings.consumers[consumer].own::<RocketMqGroup>().orderly {
                    broker.abandon_lock(queue, ctx.now() / PERIOD * PERIOD);
                }
                self.release_queue(ctx, broker, queue);
            }
        }
        broker.unregister(consumer, index);
        self.report_owners(ctx, broker, consumer);
        self.announce_change(ctx.now(), consumer);
    }

    fn queues_of(&self, ctx: &RunContext, broker: &mut impl RocketMqProtocol, consumer: usize) -> Vec<Vec<usize>> {
        let retry_queues = broker.retry_queues(consumer).iter().map(|&queue| vec![queue]);
        broker.partitions_of(ctx, consumer).into_iter().chain(retry_queues).collect()
    }

    fn release_queue(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, queue: usize) {
        self.restart_at(ctx, broker, queue, broker.describe(queue).committed);
        self.buffers[queue].owner = None;
    }

    pub(super) fn release_if_moving(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, queue: usize) {
        if let Some(consumer) = broker.describe(queue).consumer.filter(|_| self.buffers[queue].moving) {
            self.save_offset(ctx, broker, queue);
            self.release_queue(ctx, broker, queue);
            self.report_owners(ctx, broker, consumer);
            self.plan_another_try(ctx.now(), consumer);
        }
    }

    fn announce_change(&mut self, now: Time, consumer: usize) {
        if self.begun {
            self.plan_rebalance(
                self.groups[consumer].last_rebalance.map_or(now, |last| now.max(last + LEAST_GAP)),
                consumer,
            );
        }
    }

    pub(super) fn plan_periodic_rebalance(&mut self, after: Time, consumer: usize) {
        self.plan_rebalance((after + 1).next_multiple_of(PERIOD), consumer);
    }

    /// A client that could not lock a queue tries again soon, and does not wait for the next period.
    fn plan_another_try(&mut self, now: Time, consumer: usize) {
        let last = self.groups[consumer].last_rebalance.unwrap_or(now);
        self.plan_rebalance(last + (now - last + 1).next_multiple_of(LEAST_GAP), consumer);
    }

    fn plan_rebalance(&mut self, due: Time, consumer: usize) {
        if due < self.groups[consumer].next_rebalance {
            self.groups[consumer].next_rebalance = due;
            self.timers.set(due, Timer::Rebalance(consumer as u32));
        }
    }

    pub(super) fn rebalance(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, consumer: usize) {
        let group = &mut self.groups[consumer];
        (group.next_rebalance, group.last_rebalance) = (NEVER, self.begun.then_some(ctx.now()));
        let (members, mut has_moved) = (broker.members(consumer), false);
        for topic in self.queues_of(ctx, broker, consumer) {
            for (&queue, rank) in topic.iter().zip(in_blocks(topic.len(), members.len())) {
                has_moved |= self.move_queue(ctx, broker, consumer, queue, members[rank]);
            }
        }
        if has_moved && self.begun {
            ctx.recorder.rebalanced(consumer);
        }
        let queues = broker.partitions_of(ctx, consumer).concat();
        let is_moving = queues.iter().any(|&queue| self.buffers[queue].moving);
        let mut owners: Vec<usize> = queues.iter().filter_map(|&queue| self.buffers[queue].owner).collect();
        owners.sort_unstable();
        for index in members {
            let (member, has_none) = (&self.clients[index].member, owners.binary_search(&index).is_err());
            member.waits(ctx, ThreadState::Rebalancing, has_none && is_moving);
            member.waits(ctx, ThreadState::Unassigned, has_none);
        }
        self.report_owners(ctx, broker, consumer);
    }

    /// Tells the recorder whether any queue is without an owner. Retry queues do not count.
    pub(super) fn report_owners(&self, ctx: &mut RunContext, broker: &impl RocketMqProtocol, consumer: usize) {
        let mut queues = broker.partitions_of(ctx, consumer).into_iter().flatten();
        ctx.recorder.group_unsettled(consumer, queues.any(|queue| self.buffers[queue].owner.is_none()));
    }

    /// Says whether the queue has a new owner.
    fn move_queue(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl RocketMqProtocol,
        consumer: usize,
        queue: usize,
        target: usize,
    ) -> bool {
        let buffer = &mut self.buffers[queue];
        buffer.moving = buffer.running && buffer.owner != Some(target);
        if buffer.owner == Some(target) || buffer.moving {
            return false;
        }
        if broker.is_locked(queue, ctx.now()) {
            self.plan_another_try(ctx.now(), consumer);
            return false;
        }
        if buffer.owner.is_some() {
            self.save_offset(ctx, broker, queue);
            self.release_queue(ctx, broker, queue);
        }
        self.buffers[queue].owner = Some(target);
        self.wake(ctx.now(), queue);
        true
    }

    pub(super) fn rewind(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl RocketMqProtocol,
        consumer: usize,
        to: Time,
    ) {
        for queue in broker.partitions_of(ctx, consumer).concat() {
            let was_moving = self.buffers[queue].moving;
            self.restart_at(ctx, broker, queue, broker.offset_at(queue, to));
            self.wake(ctx.now(), queue);
            if was_moving {
                self.plan_another_try(ctx.now(), consumer);
            }
        }
    }
}
