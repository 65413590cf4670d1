//! A closed loop: each client sends a message, waits for its outcome or a timeout, and thinks.

use rustc_hash::FxHashMap;

use super::{ProducerTimer, Producers};
use crate::base::random::Draw;
use crate::base::time::{MICROSECOND, NEVER, SECOND, Time, from_nanos};
use crate::engine::metrics::Ended;
use crate::engine::world::RunContext;
use crate::scenario::{Callers, Producer};

pub struct CallerState {
    /// The clients that are thinking or waiting.
    active: u64,
    /// By the number of the message that a client waits for, its tries at that call.
    waiting: FxHashMap<u32, u32>,
    pauses: Draw,
    /// How many timeouts have been set for messages that have since been answered.
    stale_timeouts: usize,
}

impl CallerState {
    pub fn new(ctx: &RunContext, settings: &Producer) -> Self {
        let pauses = Draw::named(ctx.settings.seed, &["producer", &settings.name, "think"]);
        Self { active: 0, waiting: FxHashMap::default(), pauses, stale_timeouts: 0 }
    }
}

impl Producers {
    fn callers<'a>(&mut self, ctx: &'a RunContext, index: usize) -> (&mut CallerState, &'a Callers) {
        let state = self.all[index].callers.as_deref_mut();
        state.zip(ctx.settings.producers[index].callers.as_ref()).expect("only callers have these timers")
    }

    /// New clients spread their first calls over one think time, so that they do not begin with a burst.
    pub(super) fn add_clients(&mut self, ctx: &RunContext, index: usize) {
        let settings = &ctx.settings.producers[index];
        let Some((state, callers)) = self.all[index].callers.as_mut().zip(settings.callers.as_ref()) else { return };
        let added = callers.clients.saturating_sub(state.active);
        state.active += added;
        let gap = callers.think.mean_seconds() * SECOND as f64 / added as f64;
        for client in 0..added {
            let due = ctx.now().max(settings.start) + from_nanos(client as f64 * gap);
            self.timers.set_ranked(due, index as u64, ProducerTimer::Call(0));
        }
    }

    pub(super) fn call(&mut self, ctx: &mut RunContext, index: usize, tries: u32, due: Time) {
        let settings = &ctx.settings.producers[index];
        let is_over = due >= settings.stop || self.all[index].created >= settings.count;
        let (state, &Callers { clients, timeout, .. }) = self.callers(ctx, index);
        if is_over || tries == 0 && state.active > clients {
            state.active -= 1;
            return;
        }
        self.send(ctx, index, due);
        let number = self.all[index].created as u32;
        self.callers(ctx, index).0.waiting.insert(number, tries + 1);
        if timeout != NEVER {
            self.timers.set_ranked(due + timeout, index as u64, ProducerTimer::Timeout(number));
        }
    }

    /// Tells the clients whose messages have come to an end.
    #[inline(always)]
    pub fn hear_outcomes(&mut self, ctx: &mut RunContext) {
        while let Some(ended) = ctx.recorder.next_ended() {
            self.hear(ctx, ended);
        }
    }

    /// A message that fails sends no reply, so a client that has a timeout waits for that.
    fn hear(&mut self, ctx: &mut RunContext, Ended { producer, number, succeeded }: Ended) {
        let index = usize::from(producer);
        let (state, callers) = self.callers(ctx, index);
        let has_timeout = callers.timeout != NEVER;
        let Some(tries) = (succeeded || !has_timeout).then(|| state.waiting.remove(&number)).flatten() else { return };
        state.stale_timeouts += usize::from(has_timeout);
        self.sweep_timeouts(ctx, index);
        // The reply goes through the broker too.
        self.go_on(ctx, index, number, (!succeeded).then_some(tries), ctx.settings.broker.rtt);
    }

    pub(super) fn time_out(&mut self, ctx: &mut RunContext, index: usize, number: u32) {
        if let Some(tries) = self.callers(ctx, index).0.waiting.remove(&number) {
            ctx.recorder.caller_timed_out(index);
            self.go_on(ctx, index, number, Some(tries), 0);
        }
    }

    /// `failed` has the tries so far, if the last one had no answer.
    fn go_on(&mut self, ctx: &mut RunContext, index: usize, number: u32, failed: Option<u32>, delay: Time) {
        let (state, callers) = self.callers(ctx, index);
        let again = failed.filter(|&tries| u64::from(tries) < callers.attempts);
        let pause =
            if again.is_some() { &callers.backoff } else { &callers.think }.sample(state.pauses.and(number.into()));
        match (failed, again) {
            (None, _) => ctx.recorder.answered(index),
            (Some(_), None) => ctx.recorder.caller_gave_up(index),
            (Some(_), Some(_)) => {}
        }
        // A loop in which nothing takes time would never end.
        let due = ctx.now() + (delay + pause).max(MICROSECOND);
        self.timers.set_ranked(due, index as u64, ProducerTimer::Call(again.unwrap_or(0)));
    }

    /// A long timeout would let the timers of answered messages pile up.
    fn sweep_timeouts(&mut self, ctx: &RunContext, index: usize) {
        let timers = self.timers.len();
        let state = self.callers(ctx, index).0;
        if 2 * state.stale_timeouts > timers + 1000 {
            state.stale_timeouts = 0;
            let is_awaited =
                |rank: u64, number| self.all[rank as usize].callers.iter().any(|it| it.waiting.contains_key(&number));
            self.timers
                .retain(|rank, timer| !matches!(timer, ProducerTimer::Timeout(number) if !is_awaited(rank, number)));
        }
    }
}
