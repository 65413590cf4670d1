//! Finds the settings under which a simulation best reproduces recorded curves.

mod observed;
mod ranges;
mod search;

use rayon::prelude::*;

pub use self::observed::Observed;
use self::search::Point;
use super::{Failure, Progress, Trial};
use crate::base::problem::Problem;
use crate::results::{Estimate, Fit, Outcome, Setting};
use crate::scenario::range::Range;
use crate::scenario::{Override, ScenarioFile};

const UNKNOWNS_MAX: usize = 8;
/// The cost of settings that are invalid together, or whose run cannot finish.
const UNUSABLE: f64 = 1e9;
/// A fit is good if its error is below this, or is not much more than chance would give.
const GOOD_ERROR: f64 = 0.15;
const CHANCE_MARGIN: f64 = 1.5;
/// No recording is exact, so a difference below this tells nothing.
const ERROR_FLOOR: f64 = 0.01;
const OTHER_SEEDS: u64 = 6;
/// A search at full effort takes runs of up to this many attempts. With larger ones it makes fewer tries.
const ATTEMPTS_AT_FULL_EFFORT: f64 = 100_000.0;

pub struct Fitting<'a> {
    file: &'a ScenarioFile,
    variant: &'a str,
    overrides: &'a [Override],
    unknowns: Vec<(&'a Override, Range)>,
    observed: &'a [Observed],
}

impl<'a> Fitting<'a> {
    /// Fails on all that can be told to be bad input without a run.
    pub fn new(
        file: &'a ScenarioFile,
        variant: &'a str,
        overrides: &'a [Override],
        free: &'a [Override],
        observed: &'a [Observed],
    ) -> Result<Self, Problem> {
        if free.len() > UNKNOWNS_MAX {
            return Err(free[UNKNOWNS_MAX].origin.problem(format!("the limit is {UNKNOWNS_MAX} unknowns")));
        }
        let mut unknowns = Vec::new();
        for (index, option) in free.iter().enumerate() {
            let range = Range::parse(option)?;
            if range.low == range.high {
                return Err(option.origin.problem("this range has one value").help("fix a known setting with --set"));
            }
            if free[..index].iter().any(|earlier| earlier.path == option.path) {
                return Err(option.origin.problem("this setting is freed twice"));
            }
            unknowns.push((option, range));
        }
        let fitting = Self { file, variant, overrides, unknowns, observed };
        let at = |share: f64| fitting.trial(&vec![share; free.len()]);
        let trial = at(0.5).or_else(|problem| at(0.0).or_else(|_| at(1.0)).map_err(|_| problem))?;
        observed.iter().try_for_each(|observed| observed.check(&trial.scenario))?;
        Ok(fitting)
    }

    fn settings(&self, point: &[f64]) -> Vec<Setting> {
        self.unknowns.iter().zip(point).map(|((_, range), &share)| range.at_share(share)).collect()
    }

    /// A point has a share of the way along each unknown's range.
    fn trial(&self, point: &[f64]) -> Result<Trial, Problem> {
        let freed =
            self.unknowns.iter().zip(self.settings(point)).map(|((option, _), setting)| option.with(&setting.text));
        let overrides: Vec<Override> = self.overrides.iter().cloned().chain(freed).collect();
        Trial::new(self.variant, self.file.scenario(self.variant, &overrides)?)
    }

    fn cost(&self, point: &[f64]) -> f64 {
        let outcome = self.trial(point).ok().and_then(|trial| trial.run().ok());
        outcome.map_or(UNUSABLE, |outcome| {
            self.distance(|observed| observed.error(&observed.simulated(&outcome), observed.values()))
        })
    }

    /// The root mean square of each curve's own error.
    fn distance(&self, error: impl Fn(&Observed) -> f64) -> f64 {
        let squares = self.observed.iter().map(error).map(|error| error * error);
        libm::sqrt(squares.sum::<f64>() / self.observed.len() as f64).min(UNUSABLE)
    }

    /// How far runs of the same settings differ by their seeds alone.
    fn chance(&self, trial: &Trial, outcome: &Outcome) -> f64 {
        let square = |other: u64| {
            let mut trial = trial.clone();
            (trial.scenario.seed, trial.scenario.runs) = (super::seed_of_run(!trial.scenario.seed, other), 1);
            let Ok(other) = trial.run() else { return 0.0 };
            let distance =
                self.distance(|observed| observed.error(&observed.simulated(&other), &observed.simulated(outcome)));
            distance * distance
        };
        let squares: Vec<f64> = (0..OTHER_SEEDS).into_par_iter().map(square).collect();
        libm::sqrt(squares.iter().sum::<f64>() / OTHER_SEEDS as f64)
    }

    pub fn solve(&self, progress: Progress) -> Result<(Fit, Outcome), Failure> {
        let cost = |point: &[f64]| self.cost(point);
        let middle = self.trial(&vec![0.5; self.unknowns.len()]).ok().and_then(|trial| trial.run().ok());
        let work = middle.map_or(0.0, |run| {
            run.runs() as f64
                * (run.measured.results.value("total.attempts") + run.measured.results.value("total.messages"))
                / 2.0
        });
        let effort = (ATTEMPTS_AT_FULL_EFFORT / work).clamp(0.4, 1.0);
        let best: Point = search::minimum(&cost, self.unknowns.len(), effort, &|share| progress(0.6 * share));
        let trial = self.trial(&best.shares)?;
        let outcome = trial.run()?;
        let chance = self.chance(&trial, &outcome);
        let slack = best.cost.max(chance).max(ERROR_FLOOR);
        let limit = libm::sqrt(best.cost * best.cost + slack * slack);
        let spreads = ranges::spreads(&cost, &best, limit, effort, &|share| progress(0.4 * share));
        let estimate =
            |(((option, range), setting), spread): ((&(&Override, Range), Setting), ranges::Spread)| Estimate {
                path: option.path.clone(),
                unit: range.unit(),
                is_at_edge: [0.0, 1.0].iter().any(|&end| range.at_share(end) == setting && setting.number != 0.0),
                is_uninformed: spread.is_uninformed,
                trades_with: spread.trades_with,
                range: (range.at_share(spread.ends.0).number, range.at_share(spread.ends.1).number),
                setting,
            };
        let fit = Fit {
            estimates: self.unknowns.iter().zip(self.settings(&best.shares)).zip(spreads).map(estimate).collect(),
            overlays: self.observed.iter().map(|observed| observed.overlay(&outcome)).collect(),
            error: best.cost,
            chance,
            fits: best.cost <= GOOD_ERROR.max(CHANCE_MARGIN * chance),
        };
        Ok((fit, outcome))
    }
}
