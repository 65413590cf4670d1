//! Finds the settings under which a simulation best reproduces recorded curves.

mod least_squares;
mod observed;
mod ranges;
mod search;

use rayon::prelude::*;

use self::least_squares::{Model, Point, length};
pub use self::observed::Observed;
use super::{Failure, Progress, Trial};
use crate::base::problem::Problem;
use crate::base::time::seconds;
use crate::results::{Estimate, Fit, Outcome, Setting};
use crate::scenario::range::Range;
use crate::scenario::read::clock::since_the_start;
use crate::scenario::tree::{Node, Value};
use crate::scenario::{Override, Scenario, ScenarioFile};

const UNKNOWNS_MAX: usize = 8;
/// A fit is good if its error is below this, or is not much more than chance would give.
const GOOD_ERROR: f64 = 0.15;
const CHANCE_MARGIN: f64 = 1.5;
/// No recording is exact, so a difference below this tells nothing.
const ERROR_FLOOR: f64 = 0.01;
const OTHER_SEEDS: u64 = 6;
/// The search ends once the error is within this multiple of what chance would give.
const FINAL_MARGIN: f64 = 1.2;

pub struct Fitting<'a> {
    file: &'a ScenarioFile,
    variant: &'a str,
    overrides: &'a [Override],
    unknowns: Vec<(&'a Override, Range)>,
    observed: Vec<Observed>,
}

impl<'a> Fitting<'a> {
    /// Fails on all that can be told to be bad input without a run.
    pub fn new(
        file: &'a ScenarioFile,
        variant: &'a str,
        overrides: &'a [Override],
        free: &'a [Override],
    ) -> Result<Self, Problem> {
        if free.len() > UNKNOWNS_MAX {
            return Err(free[UNKNOWNS_MAX].origin.problem(format!("the limit is {UNKNOWNS_MAX} unknowns")));
        }
        let mut unknowns = Vec::new();
        for (index, option) in free.iter().enumerate() {
            let range = Range::parse(&in_seconds(option, || at_the_start(file, variant, overrides, free))?)?;
            if range.low == range.high {
                return Err(option.origin.problem("this range has one value").help("fix a known setting with --set"));
            }
            if free[..index].iter().any(|earlier| earlier.path == option.path) {
                return Err(option.origin.problem("this setting is freed twice"));
            }
            unknowns.push((option, range));
        }
        let mut fitting = Self { file, variant, overrides, unknowns, observed: Vec::new() };
        let at = |share: f64| fitting.trial(&vec![share; free.len()]);
        let trial = at(0.5).or_else(|problem| at(0.0).or_else(|_| at(1.0)).map_err(|_| problem))?;
        if trial.observed.is_empty() {
            return Err(Problem::new("there is no graph to fit the scenario to").help("add --observed PATH=FILE"));
        }
        trial.observed.iter().try_for_each(|observed| observed.check_length(&trial.scenario))?;
        fitting.observed = trial.observed;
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

    /// Their length is the root mean square of each curve's own error.
    fn residuals(&self, outcome: &Outcome, against: impl Fn(&Observed) -> Vec<f64>) -> Vec<f64> {
        let each = self
            .observed
            .iter()
            .flat_map(|observed| observed.residuals(&observed.simulated(outcome), &against(observed)));
        each.map(|residual| residual / libm::sqrt(self.observed.len() as f64)).collect()
    }

    /// How far runs of the same settings differ by their seeds alone.
    fn chance(&self, trial: &Trial, outcome: &Outcome) -> f64 {
        let square = |other: u64| {
            let mut trial = trial.clone();
            (trial.scenario.seed, trial.scenario.runs) = (super::seed_of_run(!trial.scenario.seed, other), 1);
            let Ok(other) = trial.run() else { return 0.0 };
            let distance = length(&self.residuals(&other, |observed| observed.simulated(outcome)));
            distance * distance
        };
        let squares: Vec<f64> = (0..OTHER_SEEDS).into_par_iter().map(square).collect();
        libm::sqrt(squares.iter().sum::<f64>() / OTHER_SEEDS as f64)
    }

    /// The run at a point, and how far chance would move it.
    fn run_at(&self, point: &Point) -> Result<(Outcome, f64), Failure> {
        let trial = self.trial(&point.shares)?;
        let outcome = trial.run()?;
        let chance = self.chance(&trial, &outcome);
        Ok((outcome, chance))
    }

    pub fn solve(&self, progress: Progress) -> Result<(Fit, Outcome), Failure> {
        let residuals = |point: &[f64]| {
            Some(self.residuals(&self.trial(point).ok()?.run().ok()?, |observed| observed.values().into()))
        };
        let resolution = self.unknowns.iter().map(|(_, range)| range.least_step() / (range.high - range.low)).collect();
        let model = Model { residuals: &residuals, resolution };
        let mut judged = None;
        let mut is_final = |point: &Point| {
            let ran = judged.insert(self.run_at(point));
            ran.as_ref().is_ok_and(|(_, chance)| point.cost <= (FINAL_MARGIN * chance).max(ERROR_FLOOR))
        };
        let best = search::minimum(&model, &mut is_final, &|share| progress(0.8 * share));
        let (outcome, chance) = judged.expect("the search asks about its answer")?;
        let slack = best.cost.max(chance).max(ERROR_FLOOR);
        let limit = libm::sqrt(best.cost * best.cost + slack * slack);
        let spreads = ranges::spreads(&model, &best, limit, &|share| progress(0.3 * share));
        let estimate =
            |(((option, range), setting), spread): ((&(&Override, Range), Setting), ranges::Spread)| Estimate {
                path: option.path.clone(),
                is_moment: is_moment(&option.path),
                unit: range.unit(),
                is_at_edge: [0.0, 1.0].iter().any(|&end| range.at_share(end) == setting && setting.number != 0.0),
                is_uninformed: spread.is_uninformed,
                trades_with: spread.trades_with,
                range: (range.at_share(spread.ends.0).number, range.at_share(spread.ends.1).number),
                setting,
            };
        let fit = Fit {
            estimates: self.unknowns.iter().zip(self.settings(&best.shares)).zip(spreads).map(estimate).collect(),

            error: best.cost,
            chance,
            fits: best.cost <= GOOD_ERROR.max(CHANCE_MARGIN * chance),
        };
        Ok((fit, outcome))
    }
}

fn is_moment(path: &str) -> bool {
    matches!(path.rsplit('.').next(), Some("at" | "until" | "start" | "stop"))
}

/// The scenario with each unknown at the low end of its range.
fn at_the_start(
    file: &ScenarioFile,
    variant: &str,
    overrides: &[Override],
    free: &[Override],
) -> Result<Scenario, Problem> {
    let lows = free.iter().map(|option| option.with(option.value.split("..").next().unwrap_or_default()));
    file.scenario(variant, &Vec::from_iter(overrides.iter().cloned().chain(lows)))
}

/// Turns a range of clock times, such as `14:05..14:15`, into one of times since the start.
fn in_seconds(option: &Override, scenario: impl FnOnce() -> Result<Scenario, Problem>) -> Result<Override, Problem> {
    let Some((low, high)) = option.value.split_once("..").filter(|(low, _)| low.contains(':')) else {
        return Ok(option.clone());
    };
    let Scenario { start_time, duration, .. } = scenario()?;
    let since = |end: &str| since_the_start(&Node::new(Value::Text(end.into()), &option.origin), start_time, duration);
    Ok(option.with(&format!("{}s..{}s", seconds(since(low)?), seconds(since(high)?))))
}
