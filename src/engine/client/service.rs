//! Shared dependencies that queue their callers, slow down under load, go down and hang.

use std::collections::VecDeque;

use slab::Slab;

use super::Timer;
use crate::base::random::Draw;
use crate::base::time::{Time, from_nanos, seconds};
use crate::base::timers::{Ticket, Timers};
use crate::engine::world::World;
use crate::scenario::{Service, ServiceState, UNLIMITED};

pub struct Services {
    calls: Slab<Call>,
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
pub enum Answer {
    Served,
    Failed,
    Refused,
}

struct Call {
    service: u32,
    /// The job that waits for the answer, until it times out or crashes.
    caller: Option<u32>,
    draw: Draw,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Waiting,
    Cancelled,
    Running { ends: Time, ticket: Ticket },
    Frozen { left: Time },
}

impl Services {
    pub fn new(world: &mut World) -> Self {
        let states: Vec<_> = world.scenario.services.iter().map(|service| service.state).collect();
        (0..states.len()).for_each(|service| record_capacity(world, service));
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
    #[inline(never)]
    pub(super) fn call(
        &mut self,
        world: &mut World,
        timers: &mut Timers<Timer>,
        service: usize,
        job: usize,
        draw: Draw,
    ) -> Option<usize> {
        let (settings, meter) = (&world.scenario.services[service], &mut world.recorder.meters.services[service]);
        meter.count_call(world.now);
        let has_slot = meter.running < settings.concurrency;
        if settings.state == ServiceState::Down
            || settings.rate_limit.is_finite() && !self.buckets[service].take(world.now, settings)
            || !has_slot && meter.waiting >= settings.max_waiting
        {
            meter.refused += 1;
            return None;
        }
        let call = Call { service: service as u32, caller: Some(job as u32), draw, progress: Progress::Waiting };
        let index = self.calls.insert(call);
        if has_slot {
            self.start(world, timers, index);
        } else {
            meter.waiting += 1;
            self.lines[service].push_back(index as u32);
        }
        Some(index)
    }

    fn start(&mut self, world: &mut World, timers: &mut Timers<Timer>, index: usize) {
        let call = &mut self.calls[index];
        let settings = &world.scenario.services[call.service as usize];
        let meter = &mut world.recorder.meters.services[call.service as usize];
        meter.add_running(1, world.now);
        let left = from_nanos(settings.latency.nanos(call.draw) * settings.slowdown(meter.running as f64));
        call.progress = match settings.state {
            ServiceState::Hung => Progress::Frozen { left },
            _ => run(timers, index, world.now + left),
        };
    }

    /// Moves waiting calls into free slots.
    fn admit(&mut self, world: &mut World, timers: &mut Timers<Timer>, service: usize) {
        while let Some(index) = self.lines[service].front().map(|&index| index as usize) {
            let meter = &mut world.recorder.meters.services[service];
            if self.calls[index].progress == Progress::Cancelled {
                self.calls.remove(index);
            } else if meter.running < world.scenario.services[service].concurrency {
                meter.waiting -= 1;
                self.start(world, timers, index);
            } else {
                return;
            }
            self.lines[service].pop_front();
        }
    }

    pub fn awaits(&self, index: usize, fired: Ticket) -> bool {
        matches!(self.calls.get(index), Some(Call { progress: Progress::Running { ticket, .. }, .. }) if *ticket == fired)
    }

    /// Ends a call whose timer has fired. Returns the job that still waits for it, with the answer.
    #[inline(never)]
    pub(super) fn finish(
        &mut self,
        world: &mut World,
        timers: &mut Timers<Timer>,
        index: usize,
        fired: Ticket,
    ) -> Option<(usize, Answer)> {
        let call = self.awaits(index, fired).then(|| self.calls.remove(index))?;
        let service = call.service as usize;
        let failure = world.scenario.services[service].failure;
        let failed = failure > 0.0 && call.draw.and(1).uniform() < failure;
        let meter = &mut world.recorder.meters.services[service];
        meter.add_running(-1, world.now);
        meter.failed += u64::from(failed);
        meter.wasted += u64::from(call.caller.is_none());
        self.admit(world, timers, service);
        Some((call.caller? as usize, if failed { Answer::Failed } else { Answer::Served }))
    }

    pub(super) fn time_out(&mut self, world: &mut World, timers: &mut Timers<Timer>, index: usize) {
        world.recorder.meters.services[self.calls[index].service as usize].timeouts += 1;
        self.leave(world, timers, index);
    }

    /// The caller stops waiting.
    pub(super) fn leave(&mut self, world: &mut World, timers: &mut Timers<Timer>, index: usize) {
        let call = &mut self.calls[index];
        let service = call.service as usize;
        call.caller = None;
        if !world.scenario.services[service].cancel_on_timeout {
            return;
        }
        let meter = &mut world.recorder.meters.services[service];
        if call.progress == Progress::Waiting {
            call.progress = Progress::Cancelled;
            meter.waiting -= 1;
        } else {
            self.calls.remove(index);
            meter.add_running(-1, world.now);
        }
        self.admit(world, timers, service);
    }

    /// Follows a change of settings. Returns the jobs whose waiting calls it refuses.
    pub(super) fn retune(
        &mut self,
        world: &mut World,
        timers: &mut Timers<Timer>,
        service: usize,
    ) -> Vec<(usize, Answer)> {
        record_capacity(world, service);
        self.buckets[service].refill(world.now, &world.scenario.services[service]);
        let state = world.scenario.services[service].state;
        if std::mem::replace(&mut self.states[service], state) != state {
            for (index, call) in self.calls.iter_mut().filter(|(_, call)| call.service as usize == service) {
                call.progress = match (call.progress, state == ServiceState::Hung) {
                    (Progress::Running { ends, .. }, true) => Progress::Frozen { left: ends.saturating_sub(world.now) },
                    (Progress::Frozen { left }, false) if state == ServiceState::Up => {
                        run(timers, index, world.now + left)
                    }
                    (unchanged, _) => unchanged,
                };
            }
        }
        let mut refused = Vec::new();
        if state == ServiceState::Down {
            let meter = &mut world.recorder.meters.services[service];
            meter.refused += std::mem::take(&mut meter.waiting);
            let callers = self.lines[service].drain(..).filter_map(|index| self.calls.remove(index as usize).caller);
            refused.extend(callers.map(|job| (job as usize, Answer::Refused)));
            // What was frozen will never resume.
            self.calls.retain(|_, call| {
                let is_frozen = call.service as usize == service && matches!(call.progress, Progress::Frozen { .. });
                if is_frozen {
                    meter.add_running(-1, world.now);
                    meter.failed += 1;
                    refused.extend(call.caller.map(|job| (job as usize, Answer::Failed)));
                }
                !is_frozen
            });
        }
        self.admit(world, timers, service);
        refused
    }
}

fn run(timers: &mut Timers<Timer>, call: usize, ends: Time) -> Progress {
    Progress::Running { ends, ticket: timers.set(ends, Timer::Call(call as u32)) }
}

fn record_capacity(world: &mut World, service: usize) {
    let (settings, meter) = (&world.scenario.services[service], &mut world.recorder.meters.services[service]);
    meter
        .slots
        .set(if settings.concurrency == UNLIMITED { 0 } else { settings.concurrency.min(1 << 40) as i64 }, world.now);
    meter.add_running(0, world.now);
    meter.capacity = match (settings.state, settings.capacity()) {
        (ServiceState::Up, capacity) if capacity.is_finite() => capacity,
        (ServiceState::Up, _) => f64::NAN,
        _ => 0.0,
    };
}
