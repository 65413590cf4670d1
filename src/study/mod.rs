//! Runs scenarios, in parallel, and judges them. Results do not depend on the number of threads.

mod agreement;
mod check;
mod compare;
mod fit;
mod fix;
pub mod live;
mod plan;
mod pooled;
pub mod shard;
mod size;
mod summary;
mod sweep;
mod uncertainty;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use rayon::prelude::*;

pub use self::agreement::agreement;
pub use self::check::{Lint, check};
pub use self::compare::compare;
pub use self::fit::Fitting;
use self::fit::Observed;
pub use self::fix::Fixing;
pub use self::plan::Question;
pub use self::size::Size;
pub use self::summary::Summary;
pub use self::sweep::{grid, run_grid};
pub use self::uncertainty::Sample;
use crate::analysis::expect::Expectation;
use crate::base::failure::{Failure, Stopped};
use crate::base::problem::Problem;
use crate::base::random::Draw;
use crate::engine::metrics::{TraceWriter, blank_results};
pub use crate::engine::sim::Watch;
use crate::results::{Measured, Outcome, Overlay};
use crate::scenario::Scenario;

/// Is told each share of the whole work that gets done.
pub type Progress<'a> = &'a (dyn Fn(f64) + Sync);

/// A named scenario that is ready to run: nothing about it can still turn out to be bad input.
#[derive(Clone, Debug)]
pub struct Trial {
    pub name: String,
    pub scenario: Scenario,
    pub expectations: Vec<Expectation>,
    observed: Vec<Observed>,
    size: Size,
}

impl Trial {
    pub fn new(name: impl Into<String>, scenario: Scenario) -> Result<Self, Problem> {
        let results = blank_results(&scenario)?;
        let expectations = scenario.expect.iter().map(|condition| Expectation::new(condition, &results));
        let (expectations, size) = (expectations.collect::<Result<_, _>>()?, Size::of(&scenario, &results));
        size.check()?;
        Ok(Self { name: name.into(), observed: Observed::all(&scenario)?, scenario, expectations, size })
    }

    /// Simulates all of the scenario's `runs`.
    pub fn run(&self) -> Result<Outcome, Stopped> {
        self.run_watched(None, &|_| {}, None)
    }

    pub fn run_watched(
        &self,
        trace: Option<TraceWriter>,
        progress: Progress,
        cancel: Option<&AtomicBool>,
    ) -> Result<Outcome, Stopped> {
        Ok(self.judged(self.run_up_to(self.scenario.runs, None, trace, progress, cancel)?))
    }

    /// Adds runs to those of `summary`, until there are so many.
    fn run_up_to(
        &self,
        runs: u64,
        mut summary: Option<Summary>,
        trace: Option<TraceWriter>,
        progress: Progress,
        cancel: Option<&AtomicBool>,
    ) -> Result<Summary, Stopped> {
        let trace = Mutex::new(trace);
        let progress = |share: f64| progress(share / runs as f64);
        let one_run = |run: u64| {
            let seed = seed_of_run(self.scenario.seed, run);
            let trace = if run == 0 { trace.lock().expect("one thread locks it").take() } else { None };
            simulate(&Scenario { seed, ..self.scenario.clone() }, Watch { trace, progress: Some(&progress), cancel })
        };
        let together = self.size.runs_together();
        for first in (summary.as_ref().map_or(0, Summary::runs)..runs as usize).step_by(together) {
            let batch = first..(runs as usize).min(first + together);
            for measured in batch.into_par_iter().with_max_len(1).map(|run| one_run(run as u64)).collect::<Vec<_>>() {
                match &mut summary {
                    Some(summary) => summary.add(measured?),
                    None => summary = Some(Summary::new(measured?)),
                }
            }
        }
        Ok(summary.expect("there is at least one run"))
    }

    fn overlays(&self, outcome: &Outcome) -> Vec<Overlay> {
        self.observed.iter().map(|observed| observed.overlay(outcome)).collect()
    }

    fn judged(&self, summary: Summary) -> Outcome {
        let (measured, per_run) = summary.finish();
        self.judge(measured, per_run)
    }

    pub(crate) fn judge(&self, measured: Measured, per_run: Vec<Vec<f64>>) -> Outcome {
        let mut outcome = Outcome {
            name: self.name.clone(),
            scenario: self.scenario.clone(),
            measured,
            per_run,
            checks: Vec::new(),
            uncertainty: None,
            overlays: Vec::new(),
        };
        outcome.overlays = self.overlays(&outcome);
        outcome.checks =
            self.expectations.iter().map(|expectation| expectation.judge(&outcome, &self.expectations)).collect();
        outcome.measured.samples = Default::default();
        outcome
    }
}

/// One run, on the scenario's own kind of broker.
pub fn simulate(scenario: &Scenario, watch: Watch) -> Result<Measured, Stopped> {
    (crate::brokers::of(scenario).simulate)(scenario, watch, crate::analysis::findings::findings)
}

/// Later runs do not count up from the seed, or neighbouring seeds would share most of their runs.
pub(crate) fn seed_of_run(seed: u64, run: u64) -> u64 {
    if run == 0 { seed } else { Draw::named(seed, &["run"]).and(run).0 }
}

/// Runs every trial, tracing the first run of the first.
pub fn run_all(trials: &[Trial], trace: Option<TraceWriter>, progress: Progress) -> Result<Vec<Outcome>, Stopped> {
    run_each(trials, trace, progress, None, |_, _| {}).into_iter().collect()
}

/// `trim` gets each outcome, with its index, as soon as it is known.
fn run_each(
    trials: &[Trial],
    trace: Option<TraceWriter>,
    progress: Progress,
    cancel: Option<&AtomicBool>,
    trim: impl Fn(usize, &mut Outcome) + Sync,
) -> Vec<Result<Outcome, Stopped>> {
    let (progress, trace) = (|share: f64| progress(share / trials.len() as f64), Mutex::new(trace));
    let run = |(index, trial): (usize, &Trial)| {
        let trace = if index == 0 { trace.lock().expect("one thread locks it").take() } else { None };
        let mut outcome = trial.run_watched(trace, &progress, cancel).map_err(|stopped| match trials.len() {
            1 => stopped,
            _ => Stopped { cause: format!("{}: {}", trial.name, stopped.cause), ..stopped },
        })?;
        trim(index, &mut outcome);
        Ok(outcome)
    };
    trials.par_iter().enumerate().with_max_len(1).map(run).collect()
}
