//! The way of a publish or a dead letter to its queues.

use super::consume::Subscription;
use super::intake::Sender;
use super::ready::Entry;
use super::router::{Routed, Target};
use super::{RabbitMq, Timer};
use crate::base::time::{MILLISECOND, NEVER, Time};
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Envelope, MessageId, Onward, SubscriptionId};
use crate::engine::world::World;
use crate::scenario::{Overflow, Place};

/// The most distinct histories of deaths that messages may have. Only dead letters that multiply get near it.
const ROUTES_MAX: usize = 1_000_000;
/// The plugin does not delay a message that asks for longer.
const PLUGIN_DELAY_MAX: Time = u32::MAX as Time * MILLISECOND;

/// How a producer's messages set out.
#[derive(Clone, Copy)]
pub struct Source {
    pub route: u32,
    pub sender: Sender,
    /// If they all go straight to one.
    pub lane: Option<u32>,
}

pub struct Delayed {
    pub entry: Entry,
    pub target: Target,
}

/// Why a message is being routed.
#[derive(Clone, Copy)]
enum Cause {
    Publish(Sender),
    Death(Loss),
}

impl RabbitMq {
    #[inline(always)]
    pub(super) fn publish(&mut self, world: &mut World, producer: u32, id: MessageId) {
        let settings = &world.scenario.producers[producer as usize];
        let Source { route, sender, lane } = self.sources[producer as usize];
        let (enqueued, deadline) = (world.now, settings.ttl);
        let entry = || Entry { envelope: Envelope::new(id), route, enqueued, deadline };
        let Some(lane) = lane.map(|lane| lane as usize) else {
            return self.route(world, (settings.to, false), entry(), Cause::Publish(sender));
        };
        let state = &mut self.lanes[lane];
        if state.takes_any_publish(world.now) && !self.memory.alarm && matches!(sender, Sender::Producer(_)) {
            state.intake.free_at = world.now + state.spacing;
            self.enqueue(world, lane, entry(), settings.confirm);
        } else {
            self.offer(world, lane, sender, entry());
        }
    }

    #[inline(never)]
    pub(super) fn publish_burst(&mut self, world: &mut World, producer: u32, ids: std::ops::Range<MessageId>) {
        for id in ids {
            self.publish(world, producer, id);
            self.route_dead_letters(world);
            if world.recorder.meters.ledger.is_full() {
                break;
            }
        }
    }

    #[inline(never)]
    pub(super) fn republish(
        &mut self,
        world: &mut World,
        subscription: SubscriptionId,
        envelope: Envelope,
        to: Onward,
    ) {
        if let Subscription { closed: true, timed_out, .. } = self.subscriptions[subscription as usize] {
            let worker = self.subscriptions[subscription as usize].worker();
            // After a timeout the broker's own copy decides the message's fate, unless `dedup` swallows that.
            return match (timed_out, world.scenario.consumers[worker.consumer].dedup) {
                (true, None) => world.recorder.release(envelope.message),
                (true, Some(_)) => world.recorder.lose(envelope.message, Loss::Swallowed),
                (false, _) => world.recorder.lose(envelope.message, Loss::Restart),
            };
        }
        if self.memory.alarm {
            self.block(subscription);
        }
        let worker = self.subscriptions[subscription as usize].worker();
        let sender = Sender::Consumer(worker.consumer as u32);
        let (queue, ttl) = match to {
            Onward::Queue { queue, ttl } => (queue as usize, ttl),
            Onward::Tail | Onward::Delayed(_) => (self.lanes[worker.lane].queue, NEVER),
        };
        let route = self.router.direct_route(&world.scenario, queue, world.recorder.message(envelope.message).producer);
        let entry = Entry { envelope, route, enqueued: world.now, deadline: ttl };
        match to {
            Onward::Queue { .. } => self.send_to_queue(world, queue, entry, sender),
            Onward::Tail => self.offer(world, worker.lane, sender, entry),
            Onward::Delayed(wait) => self.delay(world, entry, Target::Lane(worker.lane), wait),
        }
    }

    pub(super) fn send_to_queue(&mut self, world: &mut World, queue: usize, entry: Entry, sender: Sender) {
        self.route(world, (Place::Queue(queue), false), entry, Cause::Publish(sender));
    }

    /// Sends the entry to the first place that it reaches from `start`, and a fork of it to each further one.
    #[inline(never)]
    fn route(&mut self, world: &mut World, start: (Place, bool), entry: Entry, cause: Cause) {
        let key = world.recorder.message(entry.envelope.message).key();
        let Place::Queue(queue) = start.0 else {
            return self.route_by_exchange(world, start, entry, Routed { route: entry.route, key }, cause);
        };
        let lane = self.router.lane(&world.scenario, &world.lanes, queue, key);
        self.reach(world, lane, entry, cause);
    }

    #[inline(never)]
    fn route_by_exchange(
        &mut self,
        world: &mut World,
        start: (Place, bool),
        entry: Entry,
        routed: Routed,
        cause: Cause,
    ) {
        let id = entry.envelope.message;
        let mut targets = std::mem::take(&mut self.targets);
        self.router.resolve((&world.scenario, &world.lanes), start, routed, &mut targets);
        targets.retain(|target| !matches!(*target, Target::Lane(lane) if self.lanes[lane].gone));
        match cause {
            Cause::Publish(sender) if targets.is_empty() => {
                if let Sender::Outbox(_) = sender {
                    self.confirms.await_all(world, &[id]);
                }
                // A publish to a missing exchange closes the channel, and is never confirmed.
                self.drop_unroutable(
                    world,
                    id,
                    if world.scenario.is_gone(start.0) { sender.unconfirmed() } else { sender },
                );
            }
            Cause::Publish(_) => self.spread(world, &targets, entry, cause, start.1),
            Cause::Death(reason) if targets.is_empty() => world.recorder.lose(id, reason),
            Cause::Death(_) => {
                targets
                    .retain(|target| !matches!(*target, Target::Lane(lane) if self.router.is_cycle(entry.route, lane)));
                match targets.is_empty() {
                    true => world.recorder.lose(id, Loss::Cycle),
                    false => self.spread(world, &targets, entry, cause, start.1),
                }
            }
        }
        self.targets = targets;
    }

    fn spread(&mut self, world: &mut World, targets: &[Target], entry: Entry, cause: Cause, was_delayed: bool) {
        let (id, ledger) = (entry.envelope.message, &mut world.recorder.meters.ledger);
        let from_outbox = matches!(cause, Cause::Publish(Sender::Outbox(_)));
        let mut forks = std::mem::take(&mut self.forks);
        forks.push(id);
        forks.extend((1..targets.len()).map(|position| {
            if from_outbox { ledger.branch(id, position) } else { ledger.fork(id, entry.envelope.stage) }
        }));
        // The plugin marks what it has delayed, so that a loop through it is not delayed again.
        let delay = if was_delayed { 0 } else { world.scenario.producers[usize::from(ledger[id].producer)].delay };
        if from_outbox {
            self.confirms.await_all(world, &forks);
        }
        for (message, &target) in forks.drain(..).zip(targets) {
            let entry = Entry { envelope: Envelope { message, ..entry.envelope }, ..entry };
            match target {
                Target::Lane(lane) => self.reach(world, lane, entry, cause),
                Target::DelayedExchange(_) => {
                    if from_outbox {
                        self.confirms.accept(world, message);
                    }
                    self.delay(world, entry, target, delay);
                }
            }
        }
        self.forks = forks;
    }

    /// The broker confirms what it cannot route. Only a `mandatory` publish is also returned, and so sent again.
    #[inline(never)]
    fn drop_unroutable(&mut self, world: &mut World, id: MessageId, sender: Sender) {
        let producer = usize::from(world.recorder.message(id).producer);
        world.recorder.meters.producers[producer].unroutable +=
            u64::from(!matches!(sender, Sender::Consumer(_) | Sender::Replay));
        if matches!(sender, Sender::Outbox(_)) && !world.scenario.producers[producer].mandatory {
            self.confirms.accept(world, id);
        }
        world.recorder.lose(id, Loss::Unroutable);
    }

    #[inline(always)]
    fn reach(&mut self, world: &mut World, lane: usize, entry: Entry, cause: Cause) {
        match cause {
            Cause::Publish(sender) => self.offer(world, lane, sender, entry),
            Cause::Death(_) if self.router.is_cycle(entry.route, lane) => {
                world.recorder.lose(entry.envelope.message, Loss::Cycle)
            }
            Cause::Death(reason) if self.lanes[lane].gone => world.recorder.lose(entry.envelope.message, reason),
            // A quorum queue is not yet up when the others expire what fell due in the downtime.
            Cause::Death(_) if self.booting && self.lanes[lane].quorum => {
                world.recorder.lose(entry.envelope.message, Loss::Restart)
            }
            // Dead letters are not paced, and a quorum queue has no way to refuse them.
            Cause::Death(_) if !world.queue_of(lane).quorum && self.lanes[lane].refuses(world, &entry) => {
                self.refuse(world, lane, entry);
            }
            Cause::Death(_) => {
                let is_confirmed = self.lanes[self.router.last_death(entry.route)].holds_dead_letters;
                self.enqueue(world, lane, entry, is_confirmed);
            }
        }
    }

    #[inline(never)]
    fn delay(&mut self, world: &World, entry: Entry, target: Target, wait: Time) {
        let index = self.delayed.insert(Delayed { entry, target });
        self.timers.set(world.now + if wait > PLUGIN_DELAY_MAX { 0 } else { wait }, Timer::Delayed(index as u32));
    }

    #[inline(never)]
    pub(super) fn release_delayed(&mut self, world: &mut World, index: usize) {
        let Delayed { entry, target } = self.delayed.remove(index);
        let entry = Entry { enqueued: world.now, ..entry };
        match target {
            Target::Lane(lane) => self.offer(world, lane, Sender::DelayedExchange, entry),
            Target::DelayedExchange(exchange) => {
                self.route(world, (Place::Exchange(exchange), true), entry, Cause::Publish(Sender::DelayedExchange));
            }
        }
    }

    /// A publish has been routed to `lane`, and is taken in now or waits its turn.
    #[inline(never)]
    fn offer(&mut self, world: &mut World, lane: usize, sender: Sender, entry: Entry) {
        let intake = &mut self.lanes[lane].intake;
        if intake.is_empty() {
            if intake.free_at <= world.now && !self.memory.alarm {
                return self.take_in(world, lane, sender, entry);
            }
            self.timers.set(intake.free_at.max(world.now), Timer::Intake(lane as u32));
        }
        intake.push(sender, entry);
    }

    #[inline(never)]
    pub(super) fn take_next_publish(&mut self, world: &mut World, lane: usize) {
        if self.memory.alarm {
            return self.memory.starved_lanes.push(lane as u32);
        }
        let Some((sender, entry)) = self.lanes[lane].intake.pop() else { return };
        self.take_in(world, lane, sender, entry);
        let intake = &self.lanes[lane].intake;
        if !intake.is_empty() {
            self.timers.set(intake.free_at.max(world.now), Timer::Intake(lane as u32));
        }
    }

    #[inline(always)]
    fn take_in(&mut self, world: &mut World, lane: usize, sender: Sender, entry: Entry) {
        let state = &mut self.lanes[lane];
        if state.gone {
            return self.drop_unroutable(world, entry.envelope.message, sender);
        }
        state.intake.free_at = world.now + state.spacing;
        if !state.refuses(world, &entry) {
            if let Sender::Outbox(_) = sender {
                self.confirms.accept(world, entry.envelope.message);
            }
            return self.enqueue(world, lane, entry, sender.asks_for_confirms(&world.scenario));
        }
        if let Sender::Producer(producer) | Sender::Outbox(producer) = sender {
            world.recorder.meters.producers[producer as usize].refused += 1;
        }
        self.refuse(world, lane, entry);
    }

    #[inline(never)]
    fn refuse(&mut self, world: &mut World, lane: usize, entry: Entry) {
        let queue = world.queue_of(lane);
        if queue.overflow == Overflow::RejectPublishDlx && queue.dead_letter.is_some() {
            self.dying.push_back((lane, entry, Loss::Maxlen));
        } else {
            world.recorder.lose(entry.envelope.message, Loss::Refused);
        }
    }

    #[inline(always)]
    pub(super) fn route_dead_letters(&mut self, world: &mut World) {
        while !self.dying.is_empty() && self.router.size() <= ROUTES_MAX && !world.recorder.meters.ledger.is_full() {
            self.route_dead_letter(world);
        }
    }

    #[inline(never)]
    fn route_dead_letter(&mut self, world: &mut World) {
        let Some((lane, entry, reason)) = self.dying.pop_front() else { return };
        let Some(dead_letter) = &world.queue_of(lane).dead_letter else {
            return world.recorder.lose(entry.envelope.message, reason);
        };
        let route = self.router.after_death(entry.route, lane, reason, dead_letter.routing_key.as_deref());
        // A dead letter loses its own TTL.
        let entry = Entry { route, enqueued: world.now, deadline: NEVER, ..entry };
        if self.lanes[lane].holds_dead_letters {
            let booting = std::mem::take(&mut self.booting);
            self.dead_letter_or_hold(world, lane, entry, reason);
            self.booting = booting;
        } else {
            self.send_dead_letter(world, lane, entry, reason);
        }
    }

    pub(super) fn send_dead_letter(&mut self, world: &mut World, lane: usize, entry: Entry, reason: Loss) {
        let to = world.queue_of(lane).dead_letter.as_ref().expect("only a queue with a target sends dead letters").to;
        self.route(world, (to, false), Entry { enqueued: world.now, ..entry }, Cause::Death(reason));
    }
}
