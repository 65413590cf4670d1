//! One consumer instance as its client library sees it: its subscriptions, and the records that its threads have.

use slab::Slab;

use super::{Append, Destination, Fetched, Log, Sender};
use crate::base::time::Time;
use crate::engine::metrics::ledger::Loss;
use crate::engine::metrics::{Census, Worker};
use crate::engine::port::{Command, Envelope, Onward, SubscriptionId};
use crate::engine::world::World;

pub struct Member {
    pub consumer: usize,
    pub instance: u32,
    /// One for each topic of the consumer's `from`, numbered on from this.
    first_subscription: SubscriptionId,
    /// By receipt, with when each was handed over.
    pub in_hand: Slab<(Fetched, Time)>,
    /// Whether it is finishing what it has started, and will then leave.
    pub stopping: bool,
    pub closed: bool,
}

/// Finds the member that a command is about.
#[derive(Default)]
pub struct Roll {
    of_subscription: Vec<usize>,
    members: usize,
}

impl Roll {
    /// Returns a new member for the first of an instance's subscriptions. Members are numbered from 0.
    pub fn enrol(&mut self, world: &World, command: Command) -> Option<Member> {
        let Command::Subscribe { subscription, consumer, instance, lane } = command else { return None };
        let is_first = world.scenario.consumers[consumer as usize].from[0] == world.lanes.all[lane as usize].queue;
        self.members += usize::from(is_first);
        self.of_subscription.push(self.members - 1);
        is_first.then(|| Member {
            consumer: consumer as usize,
            instance,
            first_subscription: subscription,
            in_hand: Slab::new(),
            stopping: false,
            closed: false,
        })
    }

    pub fn member(&self, subscription: SubscriptionId) -> usize {
        self.of_subscription[subscription as usize]
    }
}

/// How many records a member's threads can work on at once.
pub fn window(world: &World, consumer: usize) -> usize {
    let settings = &world.scenario.consumers[consumer];
    (settings.threads * settings.batch.as_ref().map_or(1, |batch| batch.size)) as usize
}

impl Member {
    pub fn worker(&self, log: &Log, fetched: &Fetched) -> Worker {
        Worker { consumer: self.consumer, instance: self.instance, lane: log.partitions[fetched.partition].lane }
    }

    pub fn hand_over(&mut self, world: &mut World, log: &mut Log, fetched: Fetched) {
        let (worker, receipt) = (self.worker(log, &fetched), self.in_hand.insert((fetched, world.now)) as u32);
        let queue = world.lanes.all[worker.lane].queue;
        let source = world.scenario.consumers[self.consumer].from.iter().position(|&from| from == queue).unwrap_or(0);
        log.partitions[fetched.partition].hand_over(
            world,
            fetched,
            worker,
            self.first_subscription + source as u32,
            receipt,
        );
    }

    pub fn take_back(&self, world: &mut World, log: &mut Log, fetched: Fetched) {
        let worker = self.worker(log, &fetched);
        log.partitions[fetched.partition].take_back(world, fetched, worker);
    }

    pub fn take_back_all(&mut self, world: &mut World, log: &mut Log) {
        std::mem::take(&mut self.in_hand).into_iter().for_each(|(_, (fetched, _))| self.take_back(world, log, fetched));
    }

    /// Sends a record in hand to the group's dead-letter topic, in the partition of the same number. With none it is lost.
    pub fn dead_letter(&self, world: &mut World, log: &mut Log, fetched: Fetched, reason: Loss) {
        let (partition, id) = (&log.partitions[fetched.partition], fetched.envelope.message);
        world.recorder.left_unacked(partition.lane);
        world.recorder.died(partition.lane, id, reason);
        let Some(crate::scenario::Place::Queue(queue)) =
            world.queue_of(partition.lane).dead_letter.as_ref().map(|dead| dead.to)
        else {
            return world.recorder.lose(id, reason);
        };
        let to = Destination::Topic { topic: world.scenario.topic_of(queue), number: partition.number };
        log.send(world, Append { envelope: Envelope { retries: 0, ..fetched.envelope }, to, sender: self.sender() });
    }

    pub fn sender(&self) -> Sender {
        Sender::Consumer(self.consumer as u32)
    }

    /// Sends on what a handler publishes: to the next stage, or to the tail of the partition that it came from.
    pub fn republish(&self, world: &World, log: &mut Log, envelope: Envelope, to: Onward) {
        let to = match to {
            Onward::Queue { queue, .. } => {
                Destination::Topic { topic: world.scenario.topic_of(queue as usize), number: None }
            }
            Onward::Tail | Onward::Delayed(_) => Destination::Partition(self.source_of(envelope).partition),
        };
        log.send(world, Append { envelope, to, sender: self.sender() });
    }

    /// The record in hand that a handler is publishing again.
    pub fn source_of(&self, envelope: Envelope) -> Fetched {
        let mut in_hand = self.in_hand.iter().map(|(_, (fetched, _))| *fetched);
        in_hand
            .find(|fetched| fetched.envelope.message == envelope.message)
            .expect("a handler publishes before it acks")
    }

    pub fn census(&self, log: &Log, census: &mut Census) {
        self.in_hand.iter().for_each(|(_, (fetched, _))| {
            census.unacked(fetched.envelope.message, log.partitions[fetched.partition].lane)
        });
    }
}
