//! One instance's circuit breaker, by resilience4j's rule.

use std::collections::VecDeque;

use crate::base::time::Time;
use crate::scenario::Breaker as Settings;

#[derive(Default)]
pub struct CircuitBreaker {
    state: BreakerState,
    /// Whether each of the latest attempts failed.
    outcomes: VecDeque<bool>,
    failures: u64,
    /// Jobs whose sleep has ended while it allowed no work.
    pub held_retries: VecDeque<u32>,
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
    pub fn allows(&mut self, settings: &Settings, now: Time) -> bool {
        if matches!(self.state, BreakerState::Open { until } if until <= now) {
            self.state = BreakerState::HalfOpen { started: 0 };
        }
        match self.state {
            BreakerState::Closed => true,
            BreakerState::Open { .. } => false,
            BreakerState::HalfOpen { started } => started < settings.probes,
        }
    }

    pub fn note_start(&mut self) {
        if let BreakerState::HalfOpen { started } = &mut self.state {
            *started += 1;
        }
    }

    /// An attempt that says nothing about the dependency gives its turn as a probe back.
    pub fn note_no_result(&mut self) {
        if let BreakerState::HalfOpen { started } = &mut self.state {
            *started = started.saturating_sub(1);
        }
    }

    /// If this outcome opens it, returns when it will let probes through.
    pub fn note_outcome(&mut self, settings: &Settings, failed: bool, now: Time) -> Option<Time> {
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
