//! One consumer instance as its client library sees it: its subscriptions, and the records that its threads have.

use slab::Slab;

use super::{Append, Destination, Fetched, LogProtocol, Sender};
use crate::base::time::Time;
use crate::engine::metrics::ledger::Loss;
use crate::engine::metrics::{Census, ThreadState, Worker};
use crate::engine::port::{Command, Envelope, MessageId, Notice, Onward, SubscriptionId};
use crate::engine::world::RunContext;

pub struct Member {
    pub consumer: usize,
    pub instance: u32,
    /// One for each topic of the consumer's `from`, numbered on from this.
    pub first_subscription: SubscriptionId,
    /// By receipt, with when each was handed over.
    pub in_hand: Slab<(Fetched, Time)>,
    /// Whether it is finishing what it has started, and will then leave.
    pub stopping: bool,
    pub closed: bool,
}

/// Finds the member that a command is about.
#[derive(Default)]
pub struct MemberIndex {
    of_subscription: Vec<usize>,
    members: usize,
}

impl MemberIndex {
    /// Returns a new member for the first of an instance's subscriptions. Members are numbered from 0.
    pub fn subscribe(&mut self, ctx: &RunContext, command: Command) -> Option<Member> {
        let Command::Subscribe { subscription, consumer, instance, lane } = command else { return None };
        let is_first =
            ctx.settings.consumers[consumer as usize].from[0] == ctx.settings.lanes().all[lane as usize].queue;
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

/// Sends a producer's messages to its topic.
pub fn publish(ctx: &RunContext, broker: &mut impl LogProtocol, producer: u32, first: MessageId, count: u32) {
    let crate::scenario::Place::Queue(queue) = ctx.settings.producers[producer as usize].to else { return };
    let to = Destination::Topic { topic: ctx.settings.topic_of(queue), number: None };
    broker.produce(ctx, Append { envelope: Envelope::new(first), to, sender: Sender::Producer(producer) }, count);
}

/// How many records a member's threads can work on at once.
pub fn window(ctx: &RunContext, consumer: usize) -> usize {
    let settings = &ctx.settings.consumers[consumer];
    (settings.threads * settings.batch.as_ref().map_or(1, |batch| batch.size)) as usize
}

impl Member {
    pub fn worker(&self, fetched: &Fetched) -> Worker {
        Worker { consumer: self.consumer, instance: self.instance, lane: fetched.lane }
    }

    /// Says whether `reason` now holds up its free threads.
    pub fn waits(&self, ctx: &mut RunContext, reason: ThreadState, holds: bool) {
        ctx.recorder.subscriber_waits(self.first_subscription, reason, holds);
    }

    pub fn hand_over(&mut self, ctx: &mut RunContext, broker: &mut impl LogProtocol, fetched: Fetched) {
        let (worker, receipt) = (self.worker(&fetched), self.in_hand.insert((fetched, ctx.now())) as u32);
        let queue = ctx.settings.lanes().all[worker.lane].queue;
        let source = ctx.settings.consumers[self.consumer].from.iter().position(|&from| from == queue).unwrap_or(0);
        broker.hand_over(ctx, fetched, worker);
        let subscription = self.first_subscription + source as u32;
        ctx.notify(Notice::Deliver { subscription, receipt, envelope: fetched.envelope });
    }

    pub fn take_back(&self, ctx: &mut RunContext, broker: &mut impl LogProtocol, fetched: Fetched) {
        let worker = self.worker(&fetched);
        broker.take_back(ctx, fetched, worker);
    }

    pub fn take_back_all(&mut self, ctx: &mut RunContext, broker: &mut impl LogProtocol) {
        std::mem::take(&mut self.in_hand)
            .into_iter()
            .for_each(|(_, (fetched, _))| self.take_back(ctx, broker, fetched));
    }

    /// Sends a record in hand to the group's dead-letter topic, in the partition of the same number. With none it is lost.
    pub fn dead_letter(&self, ctx: &mut RunContext, broker: &mut impl LogProtocol, fetched: Fetched, reason: Loss) {
        let (partition, id) = (broker.describe(fetched.partition), fetched.envelope.message);
        ctx.recorder.left_unacked(partition.lane);
        ctx.recorder.died(partition.lane, id, reason);
        let Some(crate::scenario::Place::Queue(queue)) =
            ctx.settings.queue_of(partition.lane).dead_letter.as_ref().map(|dead| dead.to)
        else {
            return ctx.recorder.lose(id, reason);
        };
        let to = Destination::Topic { topic: ctx.settings.topic_of(queue), number: partition.number };
        broker.produce(
            ctx,
            Append { envelope: Envelope { retries: 0, ..fetched.envelope }, to, sender: self.sender() },
            1,
        );
    }

    pub fn sender(&self) -> Sender {
        Sender::Consumer(self.consumer as u32)
    }

    /// Sends on what a handler publishes: to the next stage, or to the tail of the partition that it came from.
    pub fn republish(&self, ctx: &RunContext, broker: &mut impl LogProtocol, envelope: Envelope, to: Onward) {
        let to = match to {
            Onward::Queue { queue, .. } => {
                Destination::Topic { topic: ctx.settings.topic_of(queue as usize), number: None }
            }
            Onward::Exchange(_) => unreachable!("a log has no exchanges"),
            Onward::Tail | Onward::Delayed(_) => Destination::Partition(self.source_of(envelope).partition),
        };
        broker.produce(ctx, Append { envelope, to, sender: self.sender() }, 1);
    }

    /// The record in hand that a handler is publishing again.
    pub fn source_of(&self, envelope: Envelope) -> Fetched {
        let mut in_hand = self.in_hand.iter().map(|(_, (fetched, _))| *fetched);
        in_hand
            .find(|fetched| fetched.envelope.message == envelope.message)
            .expect("a handler publishes before it acks")
    }

    pub fn census(&self, census: &mut Census) {
        self.in_hand.iter().for_each(|(_, (fetched, _))| census.unacked(fetched.envelope.message, fetched.lane));
    }
}
