//! Which client has which queue. Each works that out for itself, so a rebalance pauses only the queues that move.

use std::collections::VecDeque;

use super::{Client, RocketMq, Timer};
use crate::base::time::{NEVER, SECOND, Time};
use crate::brokers::log::in_blocks;
use crate::brokers::log::member::Member;
use crate::brokers::rocketmq::settings::RocketMqGroup;
use crate::engine::world::World;

/// Clients rebalance, and renew their locks, this often.
const PERIOD: Time = 20 * SECOND;
const LEAST_GAP: Time = SECOND;
const LOCK_LIFE: Time = 60 * SECOND;

impl RocketMq {
    pub(super) fn admit(&mut self, world: &World, member: Member) {
        let (consumer, members) = (member.consumer, &mut self.groups[member.consumer].members);
        members.insert(
            members.partition_point(|&other| self.clients[other].member.instance <= member.instance),
            self.clients.len(),
        );
        self.clients.push(Client {
            member,
            pool: VecDeque::new(),
            started: world.now,
            sweep_set: false,
            swept: Vec::new(),
        });
        self.announce_change(world.now, consumer);
    }

    /// The broker notices a closed connection at once. After a crash, what the client had not yet sent it is repeated.
    pub(super) fn close(&mut self, world: &mut World, index: usize) {
        let member = &mut self.clients[index].member;
        if std::mem::replace(&mut member.closed, true) {
            return;
        }
        let (consumer, is_graceful) = (member.consumer, member.stopping && member.in_hand.is_empty());
        for receipt in std::mem::take(&mut self.clients[index].swept) {
            self.clients[index].member.in_hand[receipt as usize].0.epoch = u32::MAX;
        }
        self.clients[index].member.take_back_all(world, &mut self.log);
        for queue in self.queues_of(world, consumer).into_iter().flatten() {
            if self.buffers[queue].owner == Some(index) {
                if is_graceful {
                    self.save_offset(world, queue);
                } else if world.scenario.consumers[consumer].own::<RocketMqGroup>().orderly {
                    self.buffers[queue].locked_until = world.now / PERIOD * PERIOD + LOCK_LIFE;
                }
                self.let_go(world, queue);
            }
        }
        self.groups[consumer].members.retain(|&other| other != index);
        self.announce_change(world.now, consumer);
    }

    fn queues_of(&self, world: &World, consumer: usize) -> Vec<Vec<usize>> {
        let retry_queues = self.groups[consumer].retry_queues.iter().map(|&queue| vec![queue]);
        self.log.read_by(world, consumer).map(Vec::from).chain(retry_queues).collect()
    }

    fn let_go(&mut self, world: &mut World, queue: usize) {
        self.restart_at(world, queue, self.log.partitions[queue].committed);
        self.buffers[queue].owner = None;
    }

    pub(super) fn let_go_if_moving(&mut self, world: &mut World, queue: usize) {
        if let Some(consumer) = self.log.partitions[queue].consumer.filter(|_| self.buffers[queue].moving) {
            self.save_offset(world, queue);
            self.let_go(world, queue);
            self.plan_periodic_rebalance(world.now, consumer);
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

    fn plan_rebalance(&mut self, due: Time, consumer: usize) {
        if due < self.groups[consumer].next_rebalance {
            self.groups[consumer].next_rebalance = due;
            self.timers.set(due, Timer::Rebalance(consumer as u32));
        }
    }

    pub(super) fn rebalance(&mut self, world: &mut World, consumer: usize) {
        let group = &mut self.groups[consumer];
        (group.next_rebalance, group.last_rebalance) = (NEVER, self.begun.then_some(world.now));
        let (members, mut has_moved) = (group.members.clone(), false);
        for topic in self.queues_of(world, consumer) {
            for (&queue, rank) in topic.iter().zip(in_blocks(topic.len(), members.len())) {
                has_moved |= self.move_queue(world, consumer, queue, members[rank]);
            }
        }
        world.recorder.meters.consumers[consumer].rebalances += u64::from(has_moved && self.begun);
    }

    /// Says whether the queue has a new owner.
    fn move_queue(&mut self, world: &mut World, consumer: usize, queue: usize, target: usize) -> bool {
        let buffer = &mut self.buffers[queue];
        buffer.moving = buffer.running && buffer.owner != Some(target);
        if buffer.owner == Some(target) || buffer.moving {
            return false;
        }
        if buffer.locked_until > world.now {
            self.plan_periodic_rebalance(world.now, consumer);
            return false;
        }
        if buffer.owner.is_some() {
            self.save_offset(world, queue);
            self.let_go(world, queue);
        }
        self.buffers[queue].owner = Some(target);
        self.wake(world.now, queue);
        true
    }

    pub(super) fn rewind(&mut self, world: &mut World, consumer: usize, to: Time) {
        for queue in self.log.read_by(world, consumer).flatten().copied().collect::<Vec<_>>() {
            let was_moving = self.buffers[queue].moving;
            self.restart_at(world, queue, self.log.partitions[queue].offset_at(to));
            self.wake(world.now, queue);
            if was_moving {
                self.plan_periodic_rebalance(world.now, consumer);
            }
        }
    }
}
