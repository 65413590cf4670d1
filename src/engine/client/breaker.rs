//! Circuit breakers, by Resilience4j's rule, and what they do to the instances behind them.

use std::collections::VecDeque;

use super::{Clients, Timer};
use crate::base::time::Time;
use crate::engine::metrics::ThreadState;
use crate::engine::port::{Control, Settlement};
use crate::engine::world::RunContext;
use crate::scenario::Breaker as Settings;

#[derive(Default)]
pub struct CircuitBreaker {
    state: BreakerState,
    /// Whether each of the latest attempts failed.
    outcomes: VecDeque<bool>,
    failures: u64,
}

/// What one instance has of a breaker that others may share.
pub struct InstanceBreaker {
    index: usize,
    /// Jobs whose sleep has ended while it allowed no work.
    pub held_retries: VecDeque<u32>,
    /// Whether its client library has been told to pause.
    is_paused: bool,
}

#[derive(Clone, Copy, Default)]
enum BreakerState {
    #[default]
    Closed,
    Open {
        until: Time,
    },
    HalfOpen {
        started: u64,
    },
}

impl CircuitBreaker {
    fn allows(&mut self, settings: &Settings, now: Time) -> bool {
        if matches!(self.state, BreakerState::Open { until } if until <= now) {
            self.state = BreakerState::HalfOpen { started: 0 };
        }
        match self.state {
            BreakerState::Closed => true,
            BreakerState::Open { .. } => false,
            BreakerState::HalfOpen { started } => started < settings.probes,
        }
    }

    fn note_start(&mut self) {
        if let BreakerState::HalfOpen { started } = &mut self.state {
            *started += 1;
        }
    }

    /// An attempt that says nothing about the dependency gives its turn as a probe back.
    fn note_no_result(&mut self) {
        if let BreakerState::HalfOpen { started } = &mut self.state {
            *started = started.saturating_sub(1);
        }
    }

    /// If this outcome opens it, returns when it will let probes through.
    fn note_outcome(&mut self, settings: &Settings, failed: bool, now: Time) -> Option<Time> {
        let needed = match self.state {
            BreakerState::Closed => settings.window,
            BreakerState::Open { .. } => return None,
            BreakerState::HalfOpen { .. } => settings.probes,
        };
        if self.outcomes.len() as u64 == needed {
            self.failures -= u64::from(self.outcomes.pop_front()?);
        }
        self.outcomes.push_back(failed);
        self.failures += u64::from(failed);
        let opens = self.failures as f64 >= settings.failures * needed as f64 - 1e-9;
        if (self.outcomes.len() as u64) < needed || !opens && matches!(self.state, BreakerState::Closed) {
            return None;
        }
        self.outcomes.clear();
        self.failures = 0;
        let until = now + settings.open;
        self.state = if opens { BreakerState::Open { until } } else { BreakerState::Closed };
        opens.then_some(until)
    }
}

impl Clients {
    pub(super) fn give_breaker(&mut self, ctx: &RunContext, instance: usize) {
        let consumer = self.fleet.instances[instance].consumer;
        let Some(settings) = ctx.settings.consumers[consumer].breaker else { return };
        let index = self.consumers[consumer].shared_breaker.unwrap_or_else(|| {
            self.breakers.push(CircuitBreaker::default());
            self.breakers.len() - 1
        });
        self.consumers[consumer].shared_breaker = settings.is_shared.then_some(index);
        if let BreakerState::Open { until } = self.breakers[index].state {
            self.timers.set(until.max(ctx.now()), Timer::Resume(instance as u32));
        }
        let breaker = InstanceBreaker { index, held_retries: VecDeque::new(), is_paused: false };
        self.fleet.instances[instance].breaker = Some(Box::new(breaker));
    }

    fn breaker_of(&mut self, ctx: &RunContext, instance: usize) -> Option<(&mut CircuitBreaker, Settings)> {
        let instance = &self.fleet.instances[instance];
        Some((&mut self.breakers[instance.breaker.as_ref()?.index], ctx.settings.consumers[instance.consumer].breaker?))
    }

    /// Whether its breaker keeps an instance from starting any work.
    pub(super) fn is_held(&mut self, ctx: &RunContext, instance: usize) -> bool {
        let breaker = self.breaker_of(ctx, instance);
        breaker.is_some_and(|(breaker, settings)| !settings.fails_fast && !breaker.allows(&settings, ctx.now()))
    }

    /// Says whether an attempt that starts now may do its work.
    pub(super) fn permit_attempt(&mut self, ctx: &RunContext, instance: usize) -> bool {
        let Some((breaker, settings)) = self.breaker_of(ctx, instance) else { return true };
        breaker.allows(&settings, ctx.now()) && {
            breaker.note_start();
            true
        }
    }

    /// `None` is an attempt that says nothing about the dependency.
    pub(super) fn tell_breaker(&mut self, ctx: &mut RunContext, instance: usize, failed: Option<bool>) {
        let Some((breaker, settings)) = self.breaker_of(ctx, instance) else { return };
        let was_probing = matches!(breaker.state, BreakerState::HalfOpen { .. });
        let opens_until = match failed {
            Some(failed) => breaker.note_outcome(&settings, failed, ctx.now()),
            None => {
                breaker.note_no_result();
                None
            }
        };
        let consumer = self.fleet.instances[instance].consumer;
        if opens_until.is_some() {
            ctx.recorder.breaker_opened(consumer);
        }
        let has_changed = settings.is_shared && (was_probing || opens_until.is_some());
        let others = self.fleet.running(consumer).take_while(|_| has_changed).filter(|&other| other != instance);
        for other in others {
            self.timers.set(ctx.now(), Timer::Resume(other as u32));
            opens_until.inspect(|&until| _ = self.timers.set(until, Timer::Resume(other as u32)));
        }
        opens_until.inspect(|&until| _ = self.timers.set(until, Timer::Resume(instance as u32)));
    }

    pub(super) fn resume_held_retries(&mut self, ctx: &mut RunContext, instance: usize) {
        while !self.is_held(ctx, instance)
            && self.fleet.instances[instance].breaker.as_ref().is_some_and(|it| !it.held_retries.is_empty())
            && !self.awaits_turn(ctx, instance)
            && let Some(job) =
                self.fleet.instances[instance].breaker.as_mut().and_then(|it| it.held_retries.pop_front())
        {
            self.attempt(ctx, job as usize);
        }
    }

    /// A consumer that polls gives back what waits in it, so that it can go on polling while it is paused.
    pub(super) fn follow_breaker(&mut self, ctx: &mut RunContext, index: usize) {
        let is_held = self.is_held(ctx, index);
        let instance = &mut self.fleet.instances[index];
        let Some(own) = &mut instance.breaker else { return };
        ctx.recorder.instance_waits(index, ThreadState::BreakerOpen, is_held);
        let is_open = matches!(self.breakers[own.index].state, BreakerState::Open { .. });
        let pauses = is_held && is_open && ctx.settings.consumers[instance.consumer].polls;
        if std::mem::replace(&mut own.is_paused, pauses) != pauses {
            instance.control(ctx, if pauses { Control::Pause } else { Control::Resume });
        }
        if pauses {
            for delivery in instance.inbox.take_all() {
                self.fleet.abandon(ctx, delivery, Some(Settlement::GiveBack));
            }
        }
    }
}
