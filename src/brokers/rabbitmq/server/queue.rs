//! One queue: entering it, and leaving it by delivery, expiry or overflow.

use std::collections::VecDeque;

use super::consume::Subscription;
use super::intake::{Intake, LateRefusal};
use super::memory::Memory;
use super::ready::{Entry, Ready, Taken};
use super::turns::Turns;
use super::write_buffer::WriteBuffer;
use super::{RabbitMq, Timer};
use crate::base::time::{NEVER, SECOND, Time, from_nanos};
use crate::base::timers::Timers;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::SubscriptionId;
use crate::engine::world::World;
use crate::scenario::dial::Owner;
use crate::scenario::{Overflow, Queue, Restart, Scenario, UNLIMITED, Version};

pub struct LaneState {
    /// The index of the scenario's queue.
    pub queue: usize,
    pub quorum: bool,
    parks: bool,
    /// What it does when full: `None` drops the head.
    refusal: Option<Refusal>,
    pub ready: Ready,
    /// How many returned messages wait for a delayed retry. They count towards the limits.
    delayed: u64,
    /// Of the ready and the delayed messages, if it `weighs` them.
    bytes: u64,
    /// Whether it has a byte limit at any time in the run.
    weighs: bool,
    /// Whether any of its messages has had a deadline.
    expires: bool,
    /// Whether it has had a deadline, ever has a limit, or parks. Otherwise tending it is only delivering.
    pub has_rules: bool,
    pub intake: Intake,
    /// The least time between two publishes, and between two deliveries.
    pub spacing: Time,
    pub next_delivery: Time,
    /// The subscriptions in line for a delivery.
    pub turns: Turns,
    /// With a single active consumer: that one, then those that stand by.
    pub succession: VecDeque<SubscriptionId>,
    /// The earliest `Tend` timer that is set.
    tend_at: Time,
    /// Whether it has expired, or gone in a restart.
    pub gone: bool,
    pub consumers: u32,
    pub unused_since: Time,
    /// Whether it dead-letters at least once, which takes `reject-publish` too.
    pub holds_dead_letters: bool,
    /// The dead letters that no target has taken yet.
    pub held: VecDeque<(Entry, Loss)>,
    /// Only a classic queue has one, and only if the run has a restart that could lose it.
    pub write_buffer: Option<Box<WriteBuffer>>,
}

enum Refusal {
    AtOnce,
    Late(LateRefusal),
}

impl LaneState {
    pub fn new(scenario: &Scenario, queue: usize) -> Self {
        let settings = &scenario.queues[queue];
        let refusal = match (settings.overflow, settings.quorum) {
            // A quorum queue accepts `reject-publish-dlx` and then drops its head.
            (Overflow::DropHead, _) | (Overflow::RejectPublishDlx, true) => None,
            (Overflow::RejectPublish, true) => Some(Refusal::Late(LateRefusal::default())),
            (_, false) => Some(Refusal::AtOnce),
        };
        let is_limited = |key, limit| limit != UNLIMITED || scenario.is_turned(Owner::Queue, queue, key);
        let weighs = is_limited("max_bytes", settings.max_bytes);
        let is_killed = scenario.events.iter().any(|event| event.restart.is_some_and(|how| how != Restart::Clean));
        Self {
            write_buffer: (is_killed && !settings.quorum).then(Box::default),
            has_rules: weighs
                || settings.parks
                || is_limited("max_length", settings.max_length)
                || is_limited("ttl", settings.ttl),
            queue,
            quorum: settings.quorum,
            parks: settings.parks,
            refusal,
            ready: Ready::new(settings, scenario),
            delayed: 0,
            bytes: 0,
            weighs,
            expires: false,
            intake: Intake::default(),
            spacing: from_nanos(SECOND as f64 / settings.rate),
            next_delivery: 0,
            turns: Turns::EMPTY,
            succession: VecDeque::new(),
            tend_at: NEVER,
            gone: false,
            consumers: 0,
            unused_since: 0,
            holds_dead_letters: settings.at_least_once && settings.overflow == Overflow::RejectPublish,
            held: VecDeque::new(),
        }
    }

    /// The gaps since the last publish and the last delivery take the new length too, unless they are over.
    fn follow_rate(&mut self, world: &World) {
        let spacing = from_nanos(SECOND as f64 / world.scenario.queues[self.queue].rate);
        for end in [&mut self.next_delivery, &mut self.intake.free_at].into_iter().filter(|end| **end > world.now) {
            *end = *end - self.spacing + spacing;
        }
        self.spacing = spacing;
    }

    #[inline(always)]
    pub fn note_activity(&mut self, now: Time) {
        if let Some(buffer) = &mut self.write_buffer {
            buffer.note_activity(now);
        }
    }

    #[inline(always)]
    fn weight(&self, world: &World, entry: &Entry) -> u64 {
        if !self.weighs {
            return 0;
        }
        world.size_of(entry.envelope.message)
    }

    /// Whether a publish that came now would neither wait nor risk being refused.
    #[inline(always)]
    pub fn takes_any_publish(&self, now: Time) -> bool {
        self.intake.is_empty() && self.intake.free_at <= now && !self.gone && self.refusal.is_none()
    }

    #[inline(always)]
    pub fn refuses(&mut self, world: &World, entry: &Entry) -> bool {
        match &mut self.refusal {
            None => false,
            Some(Refusal::Late(late)) => late.refuses(entry.enqueued),
            Some(Refusal::AtOnce) => {
                let settings = &world.scenario.queues[self.queue];
                self.ready.length >= settings.max_length || self.bytes + self.weight(world, entry) > settings.max_bytes
            }
        }
    }

    /// Whether it would turn down a dead letter whose source waits for a confirm.
    pub fn is_full(&mut self, world: &World, entry: &Entry) -> bool {
        let settings = &world.scenario.queues[self.queue];
        match self.refusal {
            Some(Refusal::Late(_)) => self.is_over_limit(settings),
            _ => self.refuses(world, entry),
        }
    }

    #[inline(always)]
    fn is_over_limit(&self, settings: &Queue) -> bool {
        self.ready.length + self.delayed > settings.max_length || self.bytes > settings.max_bytes
    }

    pub fn begin_delay(&mut self, world: &World, entry: &Entry) {
        self.delayed += 1;
        self.bytes += self.weight(world, entry);
    }

    pub fn end_delay(&mut self, world: &World, entry: &Entry) {
        self.delayed -= 1;
        self.bytes -= self.weight(world, entry);
    }

    /// Whether the entry is at rest here: nobody consumes it, and no TTL leads it on.
    #[inline(always)]
    fn is_parked(&self, world: &World, entry: &Entry) -> bool {
        self.parks && (entry.deadline == NEVER || world.scenario.queues[self.queue].dead_letter.is_none())
    }

    #[inline(always)]
    pub fn push(&mut self, world: &mut World, entry: Entry) {
        self.bytes += self.weight(world, &entry);
        self.ready.push(entry, &world.recorder.meters.ledger);
        if self.is_parked(world, &entry) {
            world.recorder.meters.ledger.park(entry.envelope.message);
        }
    }

    pub fn put_back(&mut self, world: &World, taken: Taken) {
        self.bytes += self.weight(world, &taken.entry);
        self.ready.put_back(taken, &world.recorder.meters.ledger);
    }

    /// Accounts for an entry that has been taken from the ready ones.
    #[inline(always)]
    pub fn note_taken(&mut self, world: &mut World, lane: usize, entry: &Entry) {
        self.bytes -= self.weight(world, entry);
        world.recorder.left_ready(lane, entry.enqueued);
        if self.is_parked(world, entry) {
            world.recorder.meters.ledger.unpark(entry.envelope.message);
        }
    }

    #[inline(always)]
    pub fn pop(&mut self, world: &mut World, lane: usize) -> Option<Taken> {
        let taken = self.ready.pop(&world.recorder.meters.ledger)?;
        self.note_taken(world, lane, &taken.entry);
        Some(taken)
    }

    /// Takes the next ready message for a delivery, which does its own counting.
    #[inline(always)]
    fn pop_for_delivery(&mut self, world: &mut World) -> Taken {
        let taken = self.ready.pop(&world.recorder.meters.ledger).expect("the queue is not empty");
        self.bytes -= self.weight(world, &taken.entry);
        taken
    }

    /// Tends a queue that has no rules, and whose messages are in one line.
    #[inline(always)]
    pub fn deliver_ready(
        &mut self,
        world: &mut World,
        lane: usize,
        (subscriptions, memory): (&mut [Subscription], &mut Memory),
        timers: &mut Timers<Timer>,
    ) {
        while self.ready.length > 0 && !self.turns.is_empty() && !world.is_flooded() {
            if self.next_delivery > world.now {
                self.tend_again(timers, lane, self.next_delivery);
                break;
            }
            let Some(id) = self.turns.next(subscriptions) else { break };
            let taken = self.ready.pop_fresh().expect("the queue is not empty");
            self.deliver(world, (subscriptions, memory), id, taken);
        }
        world.recorder.read_gauges(lane);
    }

    #[inline(never)]
    fn tend_again(&mut self, timers: &mut Timers<Timer>, lane: usize, due: Time) {
        if due < self.tend_at {
            self.tend_at = due;
            timers.set(due, Timer::Tend(lane as u32));
        }
    }
}

impl RabbitMq {
    /// The entry's `deadline` comes in as its own TTL.
    #[inline(always)]
    pub(super) fn enqueue(&mut self, world: &mut World, lane: usize, entry: Entry, is_confirmed: bool) {
        let (state, now) = (&mut self.lanes[lane], world.now);
        if let Some(buffer) = &mut state.write_buffer {
            buffer.note_activity(now);
            if world.scenario.producers[usize::from(world.recorder.message(entry.envelope.message).producer)].persistent
            {
                buffer.add(now, entry.envelope.message, is_confirmed);
            }
        }
        let mut entry = Entry { enqueued: now, ..entry };
        if state.has_rules || entry.deadline != NEVER {
            let ttl = world.scenario.queues[state.queue].ttl.min(entry.deadline);
            (entry.deadline, state.has_rules) = (now.saturating_add(ttl), true);
            state.expires |= ttl != NEVER;
        }
        world.recorder.entered(lane, entry.envelope.message);
        self.memory.add(world, entry.envelope.message);
        // Going straight to a free consumer is also the one way for a message with a TTL of 0 to be delivered.
        if state.ready.length == 0
            && state.next_delivery <= now
            && !world.is_flooded()
            && let Some(id) = state.turns.next(&mut self.subscriptions)
        {
            let taken = state.ready.pass_through(entry);
            state.deliver(world, (&mut self.subscriptions, &mut self.memory), id, taken);
            world.recorder.read_gauges(lane);
        } else if state.has_rules {
            state.push(world, entry);
            self.tend(world, lane);
        } else {
            state.ready.push(entry, &world.recorder.meters.ledger);
            match state.turns.is_empty() {
                true => world.recorder.read_gauges(lane),
                false => self.tend(world, lane),
            }
        }
    }

    /// Expires, delivers and drops until the queue is at rest.
    #[inline(never)]
    pub(super) fn tend(&mut self, world: &mut World, lane: usize) {
        let mut wake_at = NEVER;
        while self.lanes[lane].ready.length > 0 {
            let state = &mut self.lanes[lane];
            if state.expires {
                (wake_at, _) = state.ready.next_deadline(&world.recorder.meters.ledger);
            }
            if wake_at <= world.now {
                self.expire_head(world, lane);
            } else if state.next_delivery <= world.now
                && !world.is_flooded()
                && let Some(id) = state.turns.next(&mut self.subscriptions)
            {
                let taken = state.pop_for_delivery(world);
                state.deliver(world, (&mut self.subscriptions, &mut self.memory), id, taken);
            } else if !self.drop_excess_head(world, lane) {
                let state = &self.lanes[lane];
                if !state.turns.is_empty() {
                    wake_at = wake_at.min(state.next_delivery);
                }
                break;
            }
            wake_at = NEVER;
        }
        let state = &mut self.lanes[lane];
        if wake_at < state.tend_at {
            state.tend_again(&mut self.timers, lane, wake_at);
        }
        if let Some(Refusal::Late(late)) = &mut state.refusal {
            late.follow(
                world.now,
                &world.scenario.queues[state.queue],
                state.ready.length + state.delayed + state.held.len() as u64,
                state.bytes,
            );
        }
        world.recorder.read_gauges(lane);
    }

    pub(super) fn follow_queue_rate(&mut self, world: &mut World) {
        self.lanes.iter_mut().for_each(|lane| lane.follow_rate(world));
        if self.downtime.is_some() {
            return;
        }
        // A lane that the memory alarm holds up finds that out again when its timer fires.
        self.memory.starved_lanes.clear();
        self.timers.retain(|_, timer| !matches!(timer, Timer::Intake(_)));
        for lane in 0..self.lanes.len() {
            let intake = &self.lanes[lane].intake;
            if !intake.is_empty() {
                self.timers.set(intake.free_at.max(world.now), Timer::Intake(lane as u32));
            }
            self.tend(world, lane);
        }
    }

    pub(super) fn tend_on_timer(&mut self, world: &mut World, lane: usize) {
        if self.lanes[lane].tend_at <= world.now {
            self.lanes[lane].tend_at = NEVER;
            self.tend(world, lane);
        }
    }

    #[inline(never)]
    fn expire_head(&mut self, world: &mut World, lane: usize) {
        let state = &mut self.lanes[lane];
        if let Some(taken) = state.ready.pop_expired(world.now, &world.recorder.meters.ledger) {
            state.note_taken(world, lane, &taken.entry);
            let (now, Entry { enqueued, deadline, .. }) = (world.now, taken.entry);
            world.recorder.meters.queue(lane, |queue| queue.note_if_overdue(now, enqueued, deadline));
            self.kill(world, lane, taken, Loss::Expired);
        }
    }

    #[inline(always)]
    fn drop_excess_head(&mut self, world: &mut World, lane: usize) -> bool {
        let state = &mut self.lanes[lane];
        let settings = &world.scenario.queues[state.queue];
        let excess = state.refusal.is_none() && state.is_over_limit(settings);
        if excess {
            self.drop_head(world, lane);
        }
        excess
    }

    #[inline(never)]
    fn drop_head(&mut self, world: &mut World, lane: usize) {
        if let Some(taken) = self.lanes[lane].pop(world, lane) {
            self.kill(world, lane, taken, Loss::Maxlen);
        }
    }

    /// Dead-letters a message that is no longer counted as ready or unacked.
    #[inline(never)]
    pub(super) fn kill(&mut self, world: &mut World, lane: usize, taken: Taken, reason: Loss) {
        let mut entry = taken.entry;
        if self.lanes[lane].quorum && world.scenario.broker.version == Version::V4_3 {
            entry.envelope.failures = taken.failures.min(u8::MAX.into()) as u8;
        }
        self.memory.remove(world, entry.envelope.message);
        world.recorder.died(lane, entry.envelope.message, reason);
        self.dying.push_back((lane, entry, reason));
    }

    /// Takes out the ready messages that are `doomed`, with no dead-lettering.
    pub(super) fn destroy(
        &mut self,
        world: &mut World,
        lane: usize,
        loss: Loss,
        doomed: impl Fn(&World, &Entry) -> bool,
    ) {
        let mut entries = self.lanes[lane].ready.extract(|entry| doomed(world, entry));
        entries.iter().for_each(|entry| self.lanes[lane].note_taken(world, lane, entry));
        if world.queue_of(lane).delayed_retry.is_some() {
            self.resting.retain(|_, (home, Taken { entry, .. })| {
                let goes = *home == lane && doomed(world, entry);
                if goes {
                    self.lanes[lane].end_delay(world, entry);
                    world.recorder.left_ready(lane, entry.enqueued);
                    entries.push(*entry);
                }
                !goes
            });
            self.timers
                .retain(|_, timer| !matches!(timer, Timer::Rested(index) if !self.resting.contains(index as usize)));
        }
        for entry in entries {
            self.memory.remove(world, entry.envelope.message);
            world.recorder.removed(lane, entry.envelope.message, loss.name());
            world.recorder.lose(entry.envelope.message, loss);
        }
        world.recorder.read_gauges(lane);
    }
}
