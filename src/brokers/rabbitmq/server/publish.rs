//! The way of a publish or a dead letter to its queues.

use super::consume::Subscription;
use super::intake::Publisher;
use super::ready::Entry;
use super::router::{Routed, Target};
use super::{RabbitMq, Timer};
use crate::base::time::{MILLISECOND, NEVER, Time};
use crate::engine::metrics::ledger::{Branch, Loss};
use crate::engine::port::{Envelope, MessageId, Onward, SubscriptionId};
use crate::engine::world::RunContext;
use crate::scenario::{Overflow, Place};

/// The most distinct histories of deaths that messages may have. Only dead letters that multiply get near it.
const ROUTES_MAX: usize = 1_000_000;
/// The plugin does not delay a message that asks for longer.
const PLUGIN_DELAY_MAX: Time = u32::MAX as Time * MILLISECOND;

/// How a producer's messages set out.
#[derive(Clone, Copy)]
pub struct Origin {
    pub route: u32,
    pub sender: Publisher,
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
    Publish(Publisher),
    Death(Loss),
}

impl RabbitMq {
    #[inline(always)]
    pub(super) fn publish(&mut self, ctx: &mut RunContext, producer: u32, first: MessageId, count: u32) {
        let Origin { route, sender, lane } = self.origins[producer as usize];
        if let (Some(lane), Publisher::Producer(_), 1) = (lane, sender, count)
            && let state = &mut self.lanes[lane as usize]
            && state.takes_any_publish(ctx.now())
            && !self.memory.alarm
            && ctx.takes_shortcuts()
        {
            let settings = &ctx.settings.producers[producer as usize];
            let entry = Entry { envelope: Envelope::new(first), route, enqueued: ctx.now(), deadline: settings.ttl };
            state.intake.free_at = ctx.now() + state.spacing;
            return self.enqueue(ctx, lane as usize, entry, settings.confirm);
        }
        for id in first..first + count {
            if id != first {
                self.route_dead_letters(ctx);
                if ctx.recorder.is_full() {
                    break;
                }
            }
            let settings = &ctx.settings.producers[producer as usize];
            let entry = Entry { envelope: Envelope::new(id), route, enqueued: ctx.now(), deadline: settings.ttl };
            self.route(ctx, (settings.to, false), entry, Cause::Publish(sender));
        }
    }

    pub(super) fn republish(
        &mut self,
        ctx: &mut RunContext,
        subscription: SubscriptionId,
        envelope: Envelope,
        to: Onward,
    ) {
        let worker = self.subscriptions[subscription as usize].worker();
        let is_apart = ctx.settings.consumers[worker.consumer].publishes_apart;
        if let (Subscription { closed: true, broker_was_up, .. }, false) =
            (&self.subscriptions[subscription as usize], is_apart)
        {
            // Without a restart the broker's own copy decides the message's fate, unless `dedup` swallows that.
            return match (broker_was_up, ctx.settings.consumers[worker.consumer].dedup) {
                (true, None) => ctx.recorder.release(envelope.message),
                (true, Some(_)) => ctx.recorder.lose(envelope.message, Loss::Swallowed),
                (false, _) => ctx.recorder.lose(envelope.message, Loss::Restart),
            };
        }
        if self.memory.alarm && !is_apart {
            self.block(subscription);
        }
        let sender = Publisher::Consumer(worker.consumer as u32);
        let (queue, ttl) = match to {
            Onward::Exchange(exchange) => {
                let entry = Entry {
                    envelope,
                    route: self.onward_routes[worker.consumer],
                    enqueued: ctx.now(),
                    deadline: NEVER,
                };
                return self.route(ctx, (Place::Exchange(exchange as usize), false), entry, Cause::Publish(sender));
            }
            Onward::Queue { queue, ttl } => (queue as usize, ttl),
            Onward::Tail | Onward::Delayed(_) => (self.lanes[worker.lane].queue, NEVER),
        };
        let route = self.router.direct_route(&ctx.settings, queue, ctx.recorder.message(envelope.message).producer);
        let entry = Entry { envelope, route, enqueued: ctx.now(), deadline: ttl };
        match to {
            Onward::Tail => self.offer(ctx, worker.lane, sender, entry),
            Onward::Delayed(wait) => self.delay(ctx, entry, Target::Lane(worker.lane), wait),
            _ => self.send_to_queue(ctx, queue, entry, sender),
        }
    }

    pub(super) fn send_to_queue(&mut self, ctx: &mut RunContext, queue: usize, entry: Entry, sender: Publisher) {
        self.route(ctx, (Place::Queue(queue), false), entry, Cause::Publish(sender));
    }

    /// Sends the entry to the first place that it reaches from `start`, and a fork of it to each further one.
    fn route(&mut self, ctx: &mut RunContext, start: (Place, bool), entry: Entry, cause: Cause) {
        let key = ctx.recorder.message(entry.envelope.message).key();
        let Place::Queue(queue) = start.0 else {
            return self.route_by_exchange(ctx, start, entry, Routed { route: entry.route, key }, cause);
        };
        let lane = self.router.lane(&ctx.settings, queue, key);
        self.reach(ctx, lane, entry, cause);
    }

    fn route_by_exchange(
        &mut self,
        ctx: &mut RunContext,
        start: (Place, bool),
        entry: Entry,
        routed: Routed,
        cause: Cause,
    ) {
        let id = entry.envelope.message;
        let mut targets = std::mem::take(&mut self.targets);
        self.router.resolve(&ctx.settings, start, routed, &mut targets);
        targets.retain(|target| !matches!(*target, Target::Lane(lane) if self.lanes[lane].gone));
        match cause {
            Cause::Publish(sender) if targets.is_empty() => {
                if let Publisher::Outbox(_) = sender {
                    self.confirms.await_all(ctx, &[id]);
                }
                // A publish to a missing exchange closes the channel, and is never confirmed.
                self.drop_unroutable(ctx, id, if self.router.is_gone(start.0) { sender.unconfirmed() } else { sender });
            }
            Cause::Publish(_) => self.spread(ctx, &targets, entry, cause, start.1),
            Cause::Death(reason) if targets.is_empty() => ctx.recorder.lose(id, reason),
            Cause::Death(_) => {
                targets
                    .retain(|target| !matches!(*target, Target::Lane(lane) if self.router.is_cycle(entry.route, lane)));
                match targets.is_empty() {
                    true => ctx.recorder.lose(id, Loss::Cycle),
                    false => self.spread(ctx, &targets, entry, cause, start.1),
                }
            }
        }
        self.targets = targets;
    }

    fn spread(&mut self, ctx: &mut RunContext, targets: &[Target], entry: Entry, cause: Cause, was_delayed: bool) {
        let (id, recorder) = (entry.envelope.message, &mut ctx.recorder);
        let from_outbox = matches!(cause, Cause::Publish(Publisher::Outbox(_)));
        let mut forks = std::mem::take(&mut self.forks);
        forks.push(id);
        forks.extend((1..targets.len()).map(|position| match cause {
            Cause::Publish(Publisher::Outbox(_)) => recorder.branch(id, position),
            Cause::Publish(Publisher::Consumer(_)) => {
                recorder.send_on(id, entry.envelope.stage, Branch::Routed(position))
            }
            _ => recorder.fork(id, entry.envelope.stage),
        }));
        // The plugin marks what it has delayed, so that a loop through it is not delayed again.
        let delay = if was_delayed || matches!(cause, Cause::Publish(Publisher::Consumer(_))) {
            0
        } else {
            ctx.settings.producers[usize::from(recorder.message(id).producer)].delay
        };
        if from_outbox {
            self.confirms.await_all(ctx, &forks);
        }
        for (message, &target) in forks.drain(..).zip(targets) {
            let entry = Entry { envelope: Envelope { message, ..entry.envelope }, ..entry };
            match target {
                Target::Lane(lane) => self.reach(ctx, lane, entry, cause),
                Target::DelayedExchange(_) => {
                    if from_outbox {
                        self.confirms.accept(ctx, message);
                    }
                    self.delay(ctx, entry, target, delay);
                }
            }
        }
        self.forks = forks;
    }

    /// The broker confirms what it cannot route. Only a `mandatory` publish is also returned, and so sent again.
    fn drop_unroutable(&mut self, ctx: &mut RunContext, id: MessageId, sender: Publisher) {
        let producer = usize::from(ctx.recorder.message(id).producer);
        if !matches!(sender, Publisher::Consumer(_) | Publisher::Replay) {
            ctx.recorder.unroutable(producer);
        }
        if matches!(sender, Publisher::Outbox(_)) && !ctx.settings.producers[producer].mandatory {
            self.confirms.accept(ctx, id);
        }
        ctx.recorder.lose(id, Loss::Unroutable);
    }

    fn reach(&mut self, ctx: &mut RunContext, lane: usize, entry: Entry, cause: Cause) {
        match cause {
            Cause::Publish(sender) => self.offer(ctx, lane, sender, entry),
            Cause::Death(_) if self.router.is_cycle(entry.route, lane) => {
                ctx.recorder.lose(entry.envelope.message, Loss::Cycle)
            }
            Cause::Death(reason) if self.lanes[lane].gone => ctx.recorder.lose(entry.envelope.message, reason),
            Cause::Death(_) if self.lanes[lane].is_down => ctx.recorder.lose(entry.envelope.message, Loss::Restart),
            // A quorum queue is not yet up when the others expire what fell due in the downtime.
            Cause::Death(_) if self.booting && self.lanes[lane].quorum => {
                ctx.recorder.lose(entry.envelope.message, Loss::Restart)
            }
            // Dead letters are not paced, and a quorum queue has no way to refuse them.
            Cause::Death(_) if !ctx.settings.queue_of(lane).quorum && self.lanes[lane].refuses(ctx, &entry) => {
                self.refuse(ctx, lane, entry);
            }
            Cause::Death(_) => {
                let is_confirmed = self.lanes[self.router.last_death(entry.route)].holds_dead_letters;
                self.enqueue(ctx, lane, entry, is_confirmed);
            }
        }
    }

    fn delay(&mut self, ctx: &RunContext, entry: Entry, target: Target, wait: Time) {
        let index = self.delayed.insert(Delayed { entry, target });
        self.timers.set(ctx.now() + if wait > PLUGIN_DELAY_MAX { 0 } else { wait }, Timer::Delayed(index as u32));
    }

    pub(super) fn release_delayed(&mut self, ctx: &mut RunContext, index: usize) {
        let Delayed { entry, target } = self.delayed.remove(index);
        let entry = Entry { enqueued: ctx.now(), ..entry };
        match target {
            Target::Lane(lane) => self.offer(ctx, lane, Publisher::DelayedExchange, entry),
            Target::DelayedExchange(exchange) => {
                self.route(ctx, (Place::Exchange(exchange), true), entry, Cause::Publish(Publisher::DelayedExchange));
            }
        }
    }

    /// A publish has been routed to `lane`, and is taken in now or waits its turn.
    fn offer(&mut self, ctx: &mut RunContext, lane: usize, sender: Publisher, entry: Entry) {
        if self.lanes[lane].is_down {
            return self.refuse_while_down(ctx, sender, entry);
        }
        let intake = &mut self.lanes[lane].intake;
        if intake.is_empty() {
            if intake.free_at <= ctx.now() && !self.memory.alarm {
                return self.take_in(ctx, lane, sender, entry);
            }
            self.timers.set(intake.free_at.max(ctx.now()), Timer::Intake(lane as u32));
        }
        intake.push(sender, entry);
    }

    pub(super) fn take_next_publish(&mut self, ctx: &mut RunContext, lane: usize) {
        if self.lanes[lane].is_stopped() {
            return;
        }
        if self.memory.alarm {
            return self.memory.starved_lanes.push(lane as u32);
        }
        let Some((sender, entry)) = self.lanes[lane].intake.pop() else { return };
        self.take_in(ctx, lane, sender, entry);
        let intake = &self.lanes[lane].intake;
        if !intake.is_empty() {
            self.timers.set(intake.free_at.max(ctx.now()), Timer::Intake(lane as u32));
        }
    }

    fn take_in(&mut self, ctx: &mut RunContext, lane: usize, sender: Publisher, entry: Entry) {
        let state = &mut self.lanes[lane];
        if state.gone {
            return self.drop_unroutable(ctx, entry.envelope.message, sender);
        }
        state.intake.free_at = ctx.now() + state.spacing;
        if let Some(load) = &mut self.node_load {
            state.intake.free_at =
                state.intake.free_at.max(load.add(ctx, entry.envelope.message, state.home, state.copies));
        }
        if !state.refuses(ctx, &entry) {
            if let Publisher::Outbox(_) = sender {
                self.confirms.accept(ctx, entry.envelope.message);
            }
            return self.enqueue(ctx, lane, entry, sender.asks_for_confirms(&ctx.settings));
        }
        if let Publisher::Producer(producer) | Publisher::Outbox(producer) = sender {
            ctx.recorder.refused(producer as usize);
        }
        self.refuse(ctx, lane, entry);
    }

    fn refuse(&mut self, ctx: &mut RunContext, lane: usize, entry: Entry) {
        let queue = ctx.settings.queue_of(lane);
        if queue.overflow == Overflow::RejectPublishDlx && queue.dead_letter.is_some() {
            self.dying.push_back((lane, entry, Loss::Maxlen));
        } else {
            ctx.recorder.lose(entry.envelope.message, Loss::Refused);
        }
    }

    #[inline(always)]
    pub(super) fn route_dead_letters(&mut self, ctx: &mut RunContext) {
        while !self.dying.is_empty() && self.router.size() <= ROUTES_MAX && !ctx.recorder.is_full() {
            self.route_dead_letter(ctx);
        }
    }

    fn route_dead_letter(&mut self, ctx: &mut RunContext) {
        let Some((lane, entry, reason)) = self.dying.pop_front() else { return };
        let Some(dead_letter) = &ctx.settings.queue_of(lane).dead_letter else {
            return ctx.recorder.lose(entry.envelope.message, reason);
        };
        let route = self.router.after_death(entry.route, lane, reason, dead_letter.routing_key.as_deref());
        // A dead letter loses its own TTL.
        let entry = Entry { route, enqueued: ctx.now(), deadline: NEVER, ..entry };
        if self.lanes[lane].holds_dead_letters {
            let booting = std::mem::take(&mut self.booting);
            self.dead_letter_or_hold(ctx, lane, entry, reason);
            self.booting = booting;
        } else {
            self.send_dead_letter(ctx, lane, entry, reason);
        }
    }

    pub(super) fn send_dead_letter(&mut self, ctx: &mut RunContext, lane: usize, entry: Entry, reason: Loss) {
        let to =
            ctx.settings.queue_of(lane).dead_letter.as_ref().expect("only a queue with a target sends dead letters").to;
        self.route(ctx, (to, false), Entry { enqueued: ctx.now(), ..entry }, Cause::Death(reason));
    }
}
