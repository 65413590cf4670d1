//! Matches conditions to results, and judges them.

mod fates;

pub use self::fates::{Conditions, Fate};
use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::engine::metrics::{Better, OverRuns, Row};
use crate::results::{Check, Outcome, Results, find_result};

use crate::base::units::Unit;
use crate::scenario::condition::{Bounds, Condition, Operator};

/// A condition whose path and values are known to make sense.
#[derive(Clone, Debug)]
pub struct Expectation {
    pub text: String,
    pub path: Path,
    pub bounds: Bounds,
    operator: Operator,
    /// Whether each run must meet it, and not the 95% interval of their mean.
    in_every_run: bool,
}

impl Expectation {
    /// `results` need only have the paths and units that the run will have.
    pub fn new(condition: &Condition, results: &Results) -> Result<Self, Problem> {
        let path = find_result(&condition.subject, results.0.keys(), &condition.origin)?.clone();
        let unit = results.0[&path].unit;
        let bounds = condition.bounds(unit)?;
        let most = match unit {
            Unit::Share => 1.0,
            _ if path.0[0] == "finding" => 1.0,
            _ => f64::INFINITY,
        };
        if bounds.low <= 0.0 && bounds.high >= most {
            return Err(condition.origin.problem(format!("`{}` cannot fail, so it checks nothing", condition.text)));
        }
        let is_maximum = Row::of(&path).is_some_and(|row| row.runs == OverRuns::EveryRun);
        let in_every_run = condition.operator == Operator::Equal || is_maximum;
        Ok(Self { text: condition.text.clone(), path, bounds, operator: condition.operator, in_every_run })
    }

    /// `all` are the scenario's conditions, which may allow for lost, parked or stuck messages.
    pub fn judge(&self, outcome: &Outcome, all: &[Self]) -> Check {
        let actual = outcome.measured.results.0[&self.path];
        let runs = outcome.each_run(&self.path);
        let extreme = |pick: fn(f64, f64) -> f64| runs.iter().copied().fold(f64::NAN, pick);
        let judged = match outcome.measured.intervals.get(&self.path) {
            // A mean of `never` says nothing about how early the other runs were.
            Some(&interval) if !self.in_every_run && actual.value.is_finite() => interval,
            _ => (extreme(f64::min), extreme(f64::max)),
        };
        let holds = self.bounds.hold(judged.0) && self.bounds.hold(judged.1) && !runs.iter().any(|run| run.is_nan());
        let objection = holds.then(|| fates::objection(self, all, outcome)).flatten();
        let is_too_good = match Row::of(&self.path).map(|row| row.better) {
            Some(Better::More) => actual.value > self.bounds.high,
            better => (better == Some(Better::Less) || self.path.0[0] == "finding") && actual.value < self.bounds.low,
        };
        Check {
            condition: self.text.clone(),
            path: self.path.clone(),
            actual,
            judged,
            in_every_run: self.in_every_run || actual.value.is_infinite(),
            allowed: (self.bounds.low, self.bounds.high),
            passed: holds && objection.is_none(),
            is_too_good,
            objection,
        }
    }
}
