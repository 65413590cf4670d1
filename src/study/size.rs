//! How much memory a study's results take, so that one too large for any machine is refused before it starts.

use super::Trial;
use crate::base::problem::Problem;
use crate::base::units::Unit;
use crate::results::Results;
use crate::scenario::Scenario;

/// Over all variants, or all points of a sweep. Each also takes a path and a line of `results.json`.
const RESULTS_MAX: u64 = 5_000_000;
/// The numbers of eight bytes in the series and in each run's own results.
const VALUES_MAX: u64 = 300_000_000;
/// With several runs, each value of the series also has a running variance and a band.
const VALUES_FOR_A_BAND: u64 = 7;
/// The runs that wait to be folded are at most so many, with at most so many values.
const RUNS_TOGETHER_MAX: u64 = 64;
const VALUES_TOGETHER_MAX: u64 = 30_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    results: u64,
    /// The values of all runs' own results.
    per_run: u64,
    /// The values of one run's series, and of all runs' together.
    series: u64,
    folded_series: u64,
}

impl Size {
    pub fn of(scenario: &Scenario, results: &Results) -> Self {
        let columns = results.0.keys().filter(|path| path.0[0] != "window").count() as u64;
        let (results, series) = (results.0.len() as u64, columns * scenario.duration.div_ceil(scenario.interval));
        let folded_series = if scenario.runs > 1 { series * VALUES_FOR_A_BAND } else { series };
        Self { results, per_run: results * scenario.runs, series, folded_series }
    }

    pub fn runs_together(&self) -> usize {
        (VALUES_TOGETHER_MAX / self.series.max(1)).clamp(1, RUNS_TOGETHER_MAX) as usize
    }

    /// Adds a trial's results, and its series if they are kept.
    pub fn add(&mut self, trial: &Trial, keeps_series: bool) -> Result<(), Problem> {
        self.results += trial.size.results;
        self.per_run += trial.size.per_run;
        self.folded_series += if keeps_series { trial.size.folded_series } else { 0 };
        self.check()
    }

    pub fn check(&self) -> Result<(), Problem> {
        let too_many = |limit: u64, what: &str| {
            Problem::new(format!("this would give more than the limit of {} {what}", Unit::Count.show(limit as f64)))
        };
        if self.results > RESULTS_MAX {
            return Err(too_many(RESULTS_MAX, "results").help("use fewer points, variants, windows or queues"));
        }
        if self.per_run + self.folded_series > VALUES_MAX {
            let problem = too_many(VALUES_MAX, "values in its series and runs");
            return Err(problem.help("set a longer `interval`, or use fewer runs, variants or queues"));
        }
        Ok(())
    }
}
