//! Judges one set of values, with as few runs as make its verdict sure.

use super::guards::{self, CLEAR_FACTOR, Miss};
use super::steady;
use crate::base::failure::Stopped;
use crate::base::units::Unit;
use crate::results::{Check, Figure, Outcome, Steadiness};
use crate::study::uncertainty::Glimpse;
use crate::study::{Progress, Summary, Trial};

/// A value that misses only by the width of an interval gets this many runs. To refuse it would be needless margin.
const RUNS_IN_DOUBT: u64 = 25;
/// Two runs that miss by this factor settle it. Whatever three more give, the interval of five then reaches past the limit.
const WIDE_MISS: f64 = 1.5;

pub struct Tried {
    trial: Trial,
    /// The runs so far, while more may follow.
    summary: Option<Summary>,
    pub outcome: Result<Outcome, Stopped>,
    /// Empty for a pass.
    pub misses: Vec<Miss>,
    /// Known once a pass has been confirmed.
    pub steadiness: Option<Steadiness>,
}

impl Tried {
    pub fn once(trial: Trial, progress: Progress) -> Self {
        Self::after(trial, 1, None, progress)
    }

    /// With one or two runs if those are far from the limits, and otherwise with all.
    pub fn surely(trial: Trial, progress: Progress) -> Self {
        let first = Self::once(trial, progress);
        if first.is_clear() {
            return first;
        }
        let tried =
            if first.misses_in_each_run() { Self::after(first.trial, 2, first.summary, &|_| {}) } else { first };
        if tried.misses_in_each_run() { tried } else { tried.completed(&|_| {}) }
    }

    /// Counts are left out, because small ones differ by this much from run to run.
    fn misses_in_each_run(&self) -> bool {
        let Ok(outcome) = &self.outcome else { return false };
        outcome.checks.iter().filter(|check| !check.passed && check.actual.unit != Unit::Count).any(|check| {
            let strain = |value| Check { actual: Figure { value, ..check.actual }, ..check.clone() }.strain();
            outcome.each_run(&check.path).into_iter().all(|value| strain(value) > WIDE_MISS)
        })
    }

    fn after(trial: Trial, runs: u64, earlier: Option<Summary>, progress: Progress) -> Self {
        let summary = trial.run_up_to(runs, earlier, None, progress, None);
        let outcome = summary.clone().map(|summary| trial.judged(summary));
        Self {
            misses: guards::misses(&outcome, &trial.expectations),
            summary: summary.ok(),
            outcome,
            trial,
            steadiness: None,
        }
    }

    pub fn is_clear(&self) -> bool {
        match self.misses.is_empty() {
            true => self.glimpse().strain() < 1.0 / CLEAR_FACTOR,
            false => self.misses.iter().any(|miss| miss.is_clear),
        }
    }

    /// With all the runs that the trial asks for, and more if it is in doubt.
    pub fn completed(mut self, progress: Progress) -> Self {
        let Some(summary) = self.summary.take() else { return self };
        let runs = self.trial.scenario.runs;
        let mut tried = Self::after(self.trial, runs, Some(summary), progress);
        if runs < RUNS_IN_DOUBT && tried.outcome.as_ref().is_ok_and(guards::is_in_doubt) {
            tried = Self::after(tried.trial, RUNS_IN_DOUBT, tried.summary, &|_| {});
        }
        Self { summary: None, ..tried }
    }

    /// A pass then has all its runs and is known to last, or it has become a miss.
    pub fn confirmed(self, progress: Progress) -> Self {
        let mut tried = self.completed(&|_| {});
        if let (Ok(outcome), [], None) = (&tried.outcome, &tried.misses[..], tried.steadiness) {
            match steady::confirm(&tried.trial, outcome, progress) {
                Ok(steadiness) => tried.steadiness = Some(steadiness),
                Err(misses) => tried.misses = misses,
            }
        }
        tried
    }

    /// 0 for a pass.
    pub fn distance(&self) -> f64 {
        self.misses.iter().fold(0.0, |sum, miss| sum + miss.distance)
    }

    pub fn runs(&self) -> u64 {
        self.outcome.as_ref().map_or(1, |outcome| outcome.runs() as u64)
    }

    pub fn glimpse(&self) -> Glimpse {
        Glimpse {
            failures: self.misses.iter().map(|miss| miss.reason.clone()).collect(),
            checks: self.outcome.as_ref().map(|outcome| outcome.checks.clone()).unwrap_or_default(),
        }
    }
}
