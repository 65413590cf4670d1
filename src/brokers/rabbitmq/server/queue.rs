//! One queue: entering it, and leaving it by delivery, expiry or overflow.

use std::collections::VecDeque;

use super::intake::{Intake, LateRefusal};

use super::ready::{Entry, Ready, Taken};
use super::turns::Turns;
use super::write_buffer::WriteBuffer;
use super::{RabbitMq, Timer};
use crate::base::time::{NEVER, SECOND, Time, from_nanos};

use crate::engine::metrics::ledger::Loss;
use crate::engine::port::SubscriptionId;
use crate::engine::world::RunContext;
use crate::scenario::variable::Owner;
use crate::scenario::{NodeFault, Overflow, Queue, Restart, Scenario, UNLIMITED, Version};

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
    /// Whether it parks, refuses, or has a limit at any time in the run.
    has_rules: bool,

    pub intake: Intake,
    /// The least time between two publishes, and between two deliveries.
    pub spacing: Time,
    pub next_delivery: Time,
    /// The subscriptions in line for a delivery.
    pub turns: Turns,
    /// With a single active consumer: that one, then those that stand by.
    pub candidates: VecDeque<SubscriptionId>,
    /// The earliest `Dispatch` timer that is set.
    dispatch_at: Time,
    /// Whether it has expired, or gone in a restart.
    pub gone: bool,
    /// The first of the `copies` nodes that keep it.
    pub home: usize,
    pub copies: usize,
    /// Whether it is a classic queue whose node is known to be lost.
    pub is_down: bool,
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
    pub fn new(scenario: &Scenario, queue: usize, lane: usize) -> Self {
        let settings = &scenario.queues[queue];
        let refusal = match (settings.overflow, settings.quorum) {
            // A quorum queue accepts `reject-publish-dlx` and then drops its head.
            (Overflow::DropHead, _) | (Overflow::RejectPublishDlx, true) => None,
            (Overflow::RejectPublish, true) => Some(Refusal::Late(LateRefusal::default())),
            (_, false) => Some(Refusal::AtOnce),
        };
        let weighs = settings.max_bytes != UNLIMITED || scenario.is_changed(Owner::Queue, queue, "max_bytes");
        let has_rules = weighs
            || settings.parks
            || refusal.is_some()
            || settings.max_length != UNLIMITED
            || scenario.is_changed(Owner::Queue, queue, "max_length");
        let is_killed = scenario.events.iter().any(|event| {
            event.restart.is_some_and(|how| how != Restart::Clean)
                || event.fail_node.is_some_and(|it| it.how == NodeFault::Kill)
        });
        Self {
            write_buffer: (is_killed && !settings.quorum).then(Box::default),

            queue,
            quorum: settings.quorum,
            parks: settings.parks,
            refusal,
            ready: Ready::new(settings, scenario),
            delayed: 0,
            bytes: 0,
            weighs,
            expires: false,
            has_rules,
            intake: Intake::default(),
            spacing: from_nanos(SECOND as f64 / settings.rate),
            next_delivery: 0,
            turns: Turns::EMPTY,
            candidates: VecDeque::new(),
            dispatch_at: NEVER,
            gone: false,
            home: settings.node.unwrap_or(lane % scenario.broker.nodes),
            copies: scenario.copies_of(queue),
            is_down: false,
            consumers: 0,
            unused_since: 0,
            holds_dead_letters: settings.at_least_once && settings.overflow == Overflow::RejectPublish,
            held: VecDeque::new(),
        }
    }

    /// The gaps since the last publish and the last delivery take the new length too, unless they are over.
    fn follow_rate(&mut self, ctx: &RunContext) {
        let spacing = from_nanos(SECOND as f64 / ctx.settings.queues[self.queue].rate);
        for end in [&mut self.next_delivery, &mut self.intake.free_at]
            .into_iter()
            .filter(|end| (ctx.now() + 1..NEVER).contains(*end))
        {
            *end = *end - self.spacing + spacing;
        }
        self.spacing = spacing;
    }

    /// Whether a lost node keeps it from taking in and delivering.
    pub fn is_stopped(&self) -> bool {
        self.next_delivery == NEVER
    }

    pub fn note_activity(&mut self, now: Time) {
        if let Some(buffer) = &mut self.write_buffer {
            buffer.note_activity(now);
        }
    }

    fn weight(&self, ctx: &RunContext, entry: &Entry) -> u64 {
        if !self.weighs {
            return 0;
        }
        ctx.size_of(entry.envelope.message)
    }

    /// Whether a publish that came now would neither wait nor risk being refused.
    pub fn takes_any_publish(&self, now: Time) -> bool {
        self.intake.is_empty() && self.intake.free_at <= now && !self.gone && self.refusal.is_none()
    }

    pub fn refuses(&mut self, ctx: &RunContext, entry: &Entry) -> bool {
        match &mut self.refusal {
            None => false,
            Some(Refusal::Late(late)) => late.refuses(entry.enqueued),
            Some(Refusal::AtOnce) => {
                let settings = &ctx.settings.queues[self.queue];
                self.ready.length >= settings.max_length || self.bytes + self.weight(ctx, entry) > settings.max_bytes
            }
        }
    }

    /// Whether it would turn down a dead letter whose source waits for a confirm.
    pub fn is_full(&mut self, ctx: &RunContext, entry: &Entry) -> bool {
        let settings = &ctx.settings.queues[self.queue];
        match self.refusal {
            Some(Refusal::Late(_)) => self.is_over_limit(settings),
            _ => self.refuses(ctx, entry),
        }
    }

    fn is_over_limit(&self, settings: &Queue) -> bool {
        self.ready.length + self.delayed > settings.max_length || self.bytes > settings.max_bytes
    }

    pub fn begin_delay(&mut self, ctx: &RunContext, entry: &Entry) {
        self.delayed += 1;
        self.bytes += self.weight(ctx, entry);
    }

    pub fn end_delay(&mut self, ctx: &RunContext, entry: &Entry) {
        self.delayed -= 1;
        self.bytes -= self.weight(ctx, entry);
    }

    /// Whether the entry is at rest here: nobody consumes it, and no TTL leads it on.
    fn is_parked(&self, ctx: &RunContext, entry: &Entry) -> bool {
        self.parks && (entry.deadline == NEVER || ctx.settings.queues[self.queue].dead_letter.is_none())
    }

    #[inline(always)]
    pub fn push(&mut self, ctx: &mut RunContext, entry: Entry) {
        self.bytes += self.weight(ctx, &entry);
        self.ready.push(entry, ctx.recorder.ledger());
        if self.is_parked(ctx, &entry) {
            ctx.recorder.park(entry.envelope.message);
        }
    }

    pub fn put_back(&mut self, ctx: &RunContext, taken: Taken) {
        self.bytes += self.weight(ctx, &taken.entry);
        self.ready.put_back(taken, ctx.recorder.ledger());
    }

    /// Accounts for an entry that has been taken from the ready ones.
    pub fn note_taken(&mut self, ctx: &mut RunContext, lane: usize, entry: &Entry) {
        self.bytes -= self.weight(ctx, entry);
        ctx.recorder.left_ready(lane, entry.enqueued);
        if self.is_parked(ctx, entry) {
            ctx.recorder.unpark(entry.envelope.message);
        }
    }

    pub fn pop(&mut self, ctx: &mut RunContext, lane: usize) -> Option<Taken> {
        let taken = self.ready.pop(ctx.recorder.ledger())?;
        self.note_taken(ctx, lane, &taken.entry);
        Some(taken)
    }
}

impl RabbitMq {
    /// The entry's `deadline` comes in as its own TTL.
    #[inline(always)]
    pub(super) fn enqueue(&mut self, ctx: &mut RunContext, lane: usize, entry: Entry, is_confirmed: bool) {
        let (state, now) = (&mut self.lanes[lane], ctx.now());
        if let Some(buffer) = &mut state.write_buffer {
            buffer.note_activity(now);
            if ctx.settings.producers[usize::from(ctx.recorder.message(entry.envelope.message).producer)].persistent {
                buffer.add(now, entry.envelope.message, is_confirmed);
            }
        }
        let ttl = ctx.settings.queues[state.queue].ttl.min(entry.deadline);
        let entry = Entry { enqueued: now, deadline: now.saturating_add(ttl), ..entry };
        state.expires |= ttl != NEVER;
        ctx.recorder.entered(lane, entry.envelope.message);
        self.memory.add(ctx, entry.envelope.message);
        // Going straight to a free consumer is also the one way for a message with a TTL of 0 to be delivered.
        if state.ready.length == 0
            && state.next_delivery <= now
            && !ctx.is_flooded()
            && let Some(id) = state.turns.next(&mut self.subscriptions)
        {
            let taken = state.ready.pass_through(entry);
            ctx.recorder.left_ready(lane, now);
            state.deliver(ctx, (&mut self.subscriptions, &mut self.memory), id, taken);
            ctx.recorder.read_gauges(lane);
        } else {
            state.push(ctx, entry);
            self.dispatch(ctx, lane);
        }
    }

    /// Expires, delivers and drops until the queue is at rest.
    #[inline(always)]
    pub(super) fn dispatch(&mut self, ctx: &mut RunContext, lane: usize) {
        let state = &mut self.lanes[lane];
        if state.has_rules || state.expires || !state.ready.is_one_line() || !ctx.takes_shortcuts() {
            return self.dispatch_by_rules(ctx, lane);
        }
        while state.ready.length > 0 && !state.turns.is_empty() {
            if state.next_delivery > ctx.now() || ctx.is_flooded() {
                return self.dispatch_by_rules(ctx, lane);
            }
            let Some(id) = state.turns.next(&mut self.subscriptions) else { break };
            let taken = state.ready.pop_fresh().expect("the queue is not empty");
            ctx.recorder.left_ready(lane, taken.entry.enqueued);
            state.deliver(ctx, (&mut self.subscriptions, &mut self.memory), id, taken);
        }
        ctx.recorder.read_gauges(lane);
    }

    fn dispatch_by_rules(&mut self, ctx: &mut RunContext, lane: usize) {
        let mut wake_at = NEVER;
        while self.lanes[lane].ready.length > 0 {
            let state = &mut self.lanes[lane];
            if state.expires {
                (wake_at, _) = state.ready.next_deadline(ctx.recorder.ledger());
            }
            if wake_at <= ctx.now() {
                self.expire_head(ctx, lane);
            } else if state.next_delivery <= ctx.now()
                && !ctx.is_flooded()
                && let Some(id) = state.turns.next(&mut self.subscriptions)
            {
                let taken = state.pop(ctx, lane).expect("the queue is not empty");
                state.deliver(ctx, (&mut self.subscriptions, &mut self.memory), id, taken);
            } else if !self.drop_excess_head(ctx, lane) {
                let state = &self.lanes[lane];
                if !state.turns.is_empty() {
                    wake_at = wake_at.min(state.next_delivery.max(ctx.now()));
                }
                break;
            }
            wake_at = NEVER;
        }
        let state = &mut self.lanes[lane];
        if wake_at < state.dispatch_at {
            state.dispatch_at = wake_at;
            self.timers.set(wake_at, Timer::Dispatch(lane as u32));
        }
        if let Some(Refusal::Late(late)) = &mut state.refusal {
            late.follow(
                ctx.now(),
                &ctx.settings.queues[state.queue],
                state.ready.length + state.delayed + state.held.len() as u64,
                state.bytes,
            );
        }
        ctx.recorder.read_gauges(lane);
    }

    pub(super) fn follow_queue_rate(&mut self, ctx: &mut RunContext) {
        self.lanes.iter_mut().for_each(|lane| lane.follow_rate(ctx));
        if self.downtime.is_some() {
            return;
        }
        // A lane that the memory alarm holds up finds that out again when its timer fires.
        self.memory.starved_lanes.clear();
        self.timers.retain(|_, timer| !matches!(timer, Timer::Intake(_)));
        for lane in 0..self.lanes.len() {
            let intake = &self.lanes[lane].intake;
            if !intake.is_empty() {
                self.timers.set(intake.free_at.max(ctx.now()), Timer::Intake(lane as u32));
            }
            self.dispatch(ctx, lane);
        }
    }

    pub(super) fn dispatch_on_timer(&mut self, ctx: &mut RunContext, lane: usize) {
        if self.lanes[lane].dispatch_at <= ctx.now() {
            self.lanes[lane].dispatch_at = NEVER;
            self.dispatch(ctx, lane);
        }
    }

    fn expire_head(&mut self, ctx: &mut RunContext, lane: usize) {
        let state = &mut self.lanes[lane];
        if let Some(taken) = state.ready.pop_expired(ctx.now(), ctx.recorder.ledger()) {
            state.note_taken(ctx, lane, &taken.entry);
            ctx.recorder.saw_past_deadline(lane, taken.entry.enqueued, taken.entry.deadline);
            self.kill(ctx, lane, taken, Loss::Expired);
        }
    }

    fn drop_excess_head(&mut self, ctx: &mut RunContext, lane: usize) -> bool {
        let state = &mut self.lanes[lane];
        let settings = &ctx.settings.queues[state.queue];
        let excess = state.refusal.is_none() && state.is_over_limit(settings);
        if excess {
            self.drop_head(ctx, lane);
        }
        excess
    }

    fn drop_head(&mut self, ctx: &mut RunContext, lane: usize) {
        if let Some(taken) = self.lanes[lane].pop(ctx, lane) {
            self.kill(ctx, lane, taken, Loss::Maxlen);
        }
    }

    /// Dead-letters a message that is no longer counted as ready or unacked.
    pub(super) fn kill(&mut self, ctx: &mut RunContext, lane: usize, taken: Taken, reason: Loss) {
        let mut entry = taken.entry;
        if self.lanes[lane].quorum && ctx.settings.broker.version == Version::V4_3 {
            entry.envelope.failures = taken.failures.min(u8::MAX.into()) as u8;
        }
        self.memory.remove(ctx, entry.envelope.message);
        ctx.recorder.died(lane, entry.envelope.message, reason);
        self.dying.push_back((lane, entry, reason));
    }

    /// Takes out the ready messages that are `is_lost`, with no dead-lettering.
    pub(super) fn destroy(
        &mut self,
        ctx: &mut RunContext,
        lane: usize,
        loss: Loss,
        is_lost: impl Fn(&RunContext, &Entry) -> bool,
    ) {
        let mut entries = self.lanes[lane].ready.extract(|entry| is_lost(ctx, entry));
        entries.iter().for_each(|entry| self.lanes[lane].note_taken(ctx, lane, entry));
        if ctx.settings.queue_of(lane).delayed_retry.is_some() {
            self.delayed_retries.retain(|_, (home, Taken { entry, .. })| {
                let goes = *home == lane && is_lost(ctx, entry);
                if goes {
                    self.lanes[lane].end_delay(ctx, entry);
                    ctx.recorder.left_ready(lane, entry.enqueued);
                    entries.push(*entry);
                }
                !goes
            });
            self.timers.retain(
                |_, timer| !matches!(timer, Timer::RetryDue(index) if !self.delayed_retries.contains(index as usize)),
            );
        }
        for entry in entries {
            self.memory.remove(ctx, entry.envelope.message);
            ctx.recorder.removed(lane, entry.envelope.message, loss.name());
            ctx.recorder.lose(entry.envelope.message, loss);
        }
        ctx.recorder.read_gauges(lane);
    }
}
