//! Shared dependencies that queue their callers, slow down under load, go down and hang.

use std::collections::VecDeque;

use slab::Slab;

use super::Timer;
use crate::base::random::Draw;
use crate::base::time::{Time, from_nanos, seconds};
use crate::base::timers::{Ticket, Timers};
use crate::engine::world::RunContext;
use crate::scenario::{Service, ServiceState, UNLIMITED};

pub struct Services {
    calls: Slab<ServiceCall>,
    /// For each service, its calls that wait for a slot. Cancelled ones stay until they reach the front.
    lines: Vec<VecDeque<u32>>,
    /// The state that each service's calls were last brought into line with.
    states: Vec<ServiceState>,
    buckets: Vec<Bucket>,
}

/// A rate limiter's token bucket, which starts full.
#[derive(Clone, Copy, Default)]
struct Bucket {
    spent: f64,
    as_of: Time,
    /// The `rate_limit` since then.
    rate: f64,
}

impl Bucket {
    fn size(settings: &Service) -> f64 {
        settings.rate_burst.map_or(settings.rate_limit.max(1.0), |burst| burst as f64)
    }

    fn refill(&mut self, now: Time, settings: &Service) {
        let earned = if self.rate.is_finite() { seconds(now - self.as_of) * self.rate } else { self.spent };
        self.spent = (self.spent - earned).clamp(0.0, Self::size(settings));
        (self.as_of, self.rate) = (now, settings.rate_limit);
    }

    fn take(&mut self, now: Time, settings: &Service) -> bool {
        self.refill(now, settings);
        let has_token = self.spent + 1.0 <= Self::size(settings) + 1e-6;
        self.spent += f64::from(has_token);
        has_token
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallResult {
    Served,
    Failed,
    Refused,
}

struct ServiceCall {
    service: u32,
    /// The job that waits for the answer, until it times out or crashes.
    caller: Option<u32>,
    draw: Draw,
    progress: CallProgress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CallProgress {
    Waiting,
    Cancelled,
    Running { ends: Time, ticket: Ticket },
    Frozen { left: Time },
}

impl Services {
    pub fn new(ctx: &mut RunContext) -> Self {
        let states: Vec<_> = ctx.settings.services.iter().map(|service| service.state).collect();
        (0..states.len()).for_each(|service| record_capacity(ctx, service));
        Self {
            calls: Slab::new(),
            lines: vec![VecDeque::new(); states.len()],
            buckets: vec![Bucket::default(); states.len()],
            states,
        }
    }

    pub fn calls_in_progress(&self) -> usize {
        self.calls.len()
    }

    /// Returns the call, or `None` if it is refused.
    pub(super) fn call(
        &mut self,
        ctx: &mut RunContext,
        timers: &mut Timers<Timer>,
        service: usize,
        job: usize,
        draw: Draw,
    ) -> Option<usize> {
        let (settings, meter) = (&ctx.settings.services[service], &ctx.recorder.meters().services[service]);
        let has_slot = meter.running < settings.concurrency;
        let is_refused = settings.state == ServiceState::Down
            || settings.rate_limit.is_finite() && !self.buckets[service].take(ctx.now(), settings)
            || !has_slot && meter.waiting >= settings.max_waiting;
        ctx.recorder.call_made(service);
        if is_refused {
            ctx.recorder.call_refused(service);
            return None;
        }
        let call =
            ServiceCall { service: service as u32, caller: Some(job as u32), draw, progress: CallProgress::Waiting };
        let index = self.calls.insert(call);
        if has_slot {
            self.start(ctx, timers, index);
        } else {
            ctx.recorder.call_queued(service);
            self.lines[service].push_back(index as u32);
        }
        Some(index)
    }

    fn start(&mut self, ctx: &mut RunContext, timers: &mut Timers<Timer>, index: usize) {
        let call = &mut self.calls[index];
        let settings = &ctx.settings.services[call.service as usize];
        let running = ctx.recorder.call_started(call.service as usize);
        let left = from_nanos(settings.latency.nanos(call.draw) * settings.slowdown(running as f64));
        call.progress = match settings.state {
            ServiceState::Hung => CallProgress::Frozen { left },
            _ => run(timers, index, ctx.now() + left),
        };
    }

    /// Moves waiting calls into free slots.
    fn admit(&mut self, ctx: &mut RunContext, timers: &mut Timers<Timer>, service: usize) {
        while let Some(index) = self.lines[service].front().map(|&index| index as usize) {
            if self.calls[index].progress == CallProgress::Cancelled {
                self.calls.remove(index);
            } else if ctx.recorder.meters().services[service].running < ctx.settings.services[service].concurrency {
                ctx.recorder.call_dequeued(service);
                self.start(ctx, timers, index);
            } else {
                return;
            }
            self.lines[service].pop_front();
        }
    }

    pub fn awaits(&self, index: usize, fired: Ticket) -> bool {
        matches!(self.calls.get(index), Some(ServiceCall { progress: CallProgress::Running { ticket, .. }, .. }) if *ticket == fired)
    }

    /// Ends a call whose timer has fired. Returns the job that still waits for it, with the answer.
    pub(super) fn finish(
        &mut self,
        ctx: &mut RunContext,
        timers: &mut Timers<Timer>,
        index: usize,
        fired: Ticket,
    ) -> Option<(usize, CallResult)> {
        let call = self.awaits(index, fired).then(|| self.calls.remove(index))?;
        let service = call.service as usize;
        let failure = ctx.settings.services[service].failure;
        let failed = failure > 0.0 && call.draw.and(1).uniform() < failure;

        ctx.recorder.call_ended(service, failed);
        if call.caller.is_none() {
            ctx.recorder.call_wasted(service);
        }
        self.admit(ctx, timers, service);
        Some((call.caller? as usize, if failed { CallResult::Failed } else { CallResult::Served }))
    }

    pub(super) fn time_out(&mut self, ctx: &mut RunContext, timers: &mut Timers<Timer>, index: usize) {
        ctx.recorder.call_timed_out(self.calls[index].service as usize);
        self.leave(ctx, timers, index);
    }

    /// The caller stops waiting.
    pub(super) fn leave(&mut self, ctx: &mut RunContext, timers: &mut Timers<Timer>, index: usize) {
        let call = &mut self.calls[index];
        let service = call.service as usize;
        call.caller = None;
        if !ctx.settings.services[service].cancel_on_timeout {
            return;
        }

        if call.progress == CallProgress::Waiting {
            call.progress = CallProgress::Cancelled;
            ctx.recorder.call_dequeued(service);
        } else {
            self.calls.remove(index);
            ctx.recorder.call_ended(service, false);
        }
        self.admit(ctx, timers, service);
    }

    /// Follows a change of settings. Returns the jobs whose waiting calls it refuses.
    pub(super) fn apply_setting(
        &mut self,
        ctx: &mut RunContext,
        timers: &mut Timers<Timer>,
        service: usize,
    ) -> Vec<(usize, CallResult)> {
        record_capacity(ctx, service);
        self.buckets[service].refill(ctx.now(), &ctx.settings.services[service]);
        let state = ctx.settings.services[service].state;
        if std::mem::replace(&mut self.states[service], state) != state {
            for (index, call) in self.calls.iter_mut().filter(|(_, call)| call.service as usize == service) {
                call.progress = match (call.progress, state == ServiceState::Hung) {
                    (CallProgress::Running { ends, .. }, true) => {
                        CallProgress::Frozen { left: ends.saturating_sub(ctx.now()) }
                    }
                    (CallProgress::Frozen { left }, false) if state == ServiceState::Up => {
                        run(timers, index, ctx.now() + left)
                    }
                    (unchanged, _) => unchanged,
                };
            }
        }
        let mut refused = Vec::new();
        if state == ServiceState::Down {
            ctx.recorder.waiting_calls_refused(service);
            let callers = self.lines[service].drain(..).filter_map(|index| self.calls.remove(index as usize).caller);
            refused.extend(callers.map(|job| (job as usize, CallResult::Refused)));
            // What was frozen will never resume.
            self.calls.retain(|_, call| {
                let is_frozen =
                    call.service as usize == service && matches!(call.progress, CallProgress::Frozen { .. });
                if is_frozen {
                    ctx.recorder.call_ended(service, true);
                    refused.extend(call.caller.map(|job| (job as usize, CallResult::Failed)));
                }
                !is_frozen
            });
        }
        self.admit(ctx, timers, service);
        refused
    }
}

fn run(timers: &mut Timers<Timer>, call: usize, ends: Time) -> CallProgress {
    CallProgress::Running { ends, ticket: timers.set(ends, Timer::Call(call as u32)) }
}

fn record_capacity(ctx: &mut RunContext, service: usize) {
    let settings = &ctx.settings.services[service];
    let slots = if settings.concurrency == UNLIMITED { 0 } else { settings.concurrency.min(1 << 40) };
    let capacity = match (settings.state, settings.capacity()) {
        (ServiceState::Up, capacity) if capacity.is_finite() => capacity,
        (ServiceState::Up, _) => f64::NAN,
        _ => 0.0,
    };
    ctx.recorder.service_sized(service, slots, capacity);
}
