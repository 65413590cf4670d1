//! What a run found. Every output is drawn from these types.
//!
//! A value is an `f64`: infinity stands for `never`, and NaN for a figure that does not exist or cannot be seen, such
//! as the latency of no messages. JSON shows both as `null`.

mod distribution;
mod finding;
mod fit;
mod fix;
mod fleet;
mod inquiry;
mod lookup;
mod remedy;
mod uncertainty;

use indexmap::IndexMap;

pub use self::distribution::*;
pub use self::finding::*;
pub use self::fit::*;
pub use self::fix::*;
pub use self::fleet::*;
pub use self::inquiry::*;
pub use self::lookup::find_result;
pub use self::remedy::*;
pub use self::uncertainty::*;
use crate::base::path::Path;
use crate::base::units::Unit;
use crate::scenario::Scenario;

/// Everything that one command measured.
#[derive(Clone, Debug)]
pub struct Study {
    pub title: String,
    /// The command line that gives these results again.
    pub command: String,
    /// Never empty.
    pub variants: Vec<Outcome>,
    pub inquiry: Inquiry,
    /// Empty unless a `run` has several variants with several runs each.
    pub comparisons: Vec<Comparison>,
}

impl Study {
    pub fn passed(&self) -> bool {
        match &self.inquiry {
            Inquiry::Plan(plan) => plan.searches.iter().all(|search| search.answer.is_some()),
            Inquiry::Fleet(plans) => plans.iter().all(|plan| plan.failures.is_empty()),
            Inquiry::Fit(fits) => fits.iter().all(|fit| fit.fits),
            Inquiry::Fix(fix) => fix.passed(),
            Inquiry::Live(Live { limit: Some(limit), .. }) => limit.answer.is_some(),
            _ => self.variants.iter().all(Outcome::passed),
        }
    }
}

/// One variant, what was measured on it, and whether that met its expectations.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub name: String,
    pub scenario: Scenario,
    /// With several runs, the means, and the latencies of all their messages together.
    pub measured: Measured,
    /// For each run, its own results in the order of `measured.results`.
    pub per_run: Vec<Vec<f64>>,
    pub checks: Vec<Check>,
    /// Only `run` and `plan` work it out, and only with `[uncertain]`.
    pub uncertainty: Option<Uncertainty>,
    /// One for each recorded graph of the scenario.
    pub overlays: Vec<Overlay>,
}

impl Outcome {
    pub fn runs(&self) -> usize {
        self.per_run.len()
    }

    /// The value at `path` in each run.
    pub fn each_run(&self, path: &Path) -> Vec<f64> {
        let index = self.measured.results.0.get_index_of(path);
        self.per_run.iter().map(|run| index.map_or(f64::NAN, |index| run[index])).collect()
    }

    pub fn passed(&self) -> bool {
        self.checks.iter().all(|check| check.passed)
    }
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Measured {
    pub results: Results,
    /// The 95% interval of each result. Empty with one run.
    pub intervals: IndexMap<Path, (f64, f64)>,
    /// Most important first.
    pub findings: Vec<Finding>,
    /// Of the first run.
    pub firings: Vec<Firing>,
    pub series: Series,
    /// `total.latency` as (quantile, seconds), ascending from 0 to 0.99999. Empty if no message has a latency.
    pub latency_curve: Vec<(f64, f64)>,
    /// By the path that has a `latency` under it. They are dropped once the conditions have been judged.
    pub samples: IndexMap<Path, LatencySample>,
    /// For each row of the series, if there are other runs to merge them with.
    pub step_latencies: Vec<Distribution>,
    /// The latencies of the messages that succeeded in each stretch of the run, with its end in seconds. They are dropped
    /// once the worst is known.
    pub stretches: Vec<(f64, Distribution)>,
    pub worst_stretch: Option<WorstStretch>,
    /// The jackknife's stand-ins for each run's own value of a `total.latency` figure. Empty with one run.
    pub pseudo_values: IndexMap<Path, Vec<f64>>,
}

/// The part of a run with the highest p99. A long run's own p99 can hide an incident.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct WorstStretch {
    /// All in seconds.
    pub from: f64,
    pub to: f64,
    pub p99: f64,
}

/// One `expect` line, judged.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Check {
    /// The condition as the user wrote it.
    pub condition: String,
    pub path: Path,
    pub actual: Figure,
    /// What had to meet the condition: the lowest and highest run if `in_every_run`, and otherwise the 95% interval.
    pub judged: (f64, f64),
    pub in_every_run: bool,
    /// The values that meet it, ends included.
    pub allowed: (f64, f64),
    pub passed: bool,
    /// Whether it fails because the run is better than it allows. Such a condition describes an incident.
    pub is_too_good: bool,
    /// Why it fails although the figure meets it.
    pub objection: Option<Objection>,
}

/// A figure looks good only because healthy messages never succeeded.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Objection {
    /// A clause that follows the figure.
    pub text: String,
    /// The result that a condition must name to allow it.
    pub allowed_by: String,
    /// Of the messages.
    pub share: f64,
}

impl Objection {
    pub fn in_full(&self) -> String {
        format!("{}; to allow that, also expect `{} <= N`", self.text, self.allowed_by)
    }
}

impl Check {
    /// How much of what the condition allows the figure uses. Above 1 it fails.
    pub fn strain(&self) -> f64 {
        let ((low, high), value) = (self.allowed, self.actual.value);
        if value.is_nan() || value.is_infinite() && high.is_finite() {
            return f64::INFINITY;
        }
        if low == high || high < f64::MIN_POSITIVE {
            return if (low..=high).contains(&value) { 0.0 } else { 1.0 + (value - high).abs() };
        }
        let under = match self.actual.unit {
            _ if low < f64::MIN_POSITIVE => f64::from(value < low) * 2.0,
            Unit::Share => (1.0 - value) / (1.0 - low).max(1e-9),
            _ => low / value,
        };
        under.max(if high.is_finite() { value / high } else { 0.0 })
    }

    /// What was found, with the spread over runs if there is one.
    pub fn found(&self) -> String {
        let (low, high) = (self.actual.unit.show(self.judged.0), self.actual.unit.show(self.judged.1));
        let found = match (low == high, self.in_every_run) {
            (true, _) => self.actual.to_string(),
            (false, true) => format!("{low} to {high} over the runs"),
            (false, false) => format!("{} (95% interval {low} to {high})", self.actual),
        };
        self.objection.iter().fold(found, |found, objection| format!("{found}, {}", objection.in_full()))
    }
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Figure {
    pub value: f64,
    pub unit: Unit,
}

impl std::fmt::Display for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.unit.show(self.value))
    }
}

/// Figures by path, in the order in which outputs list them. No path is a prefix of another.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Results(pub IndexMap<Path, Figure>);

impl Results {
    pub fn values(&self) -> Vec<f64> {
        self.0.values().map(|figure| figure.value).collect()
    }

    /// The value at a path such as `total.latency.p99`, or NaN if there is none.
    pub fn value(&self, path: &str) -> f64 {
        Path::parse(path).map_or(f64::NAN, |path| self.at(&path))
    }

    /// The sum of `key` over all of one `kind`, such as each producer's `refused`. NaN if there is none.
    pub fn sum_over(&self, kind: &str, key: &str) -> f64 {
        let figures = self.0.iter().filter(|(path, _)| matches!(&path.0[..], [k, _, last] if k == kind && last == key));
        figures.map(|(_, figure)| figure.value).reduce(|sum, value| sum + value).unwrap_or(f64::NAN)
    }

    /// The value at `path`, or NaN if there is none.
    pub fn at(&self, path: &Path) -> f64 {
        self.0.get(path).map_or(f64::NAN, |figure| figure.value)
    }
}

/// Results over time. Row `i` describes the step that ends at `times[i]`; the first step starts at 0.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Series {
    /// Seconds. The last is the run's duration.
    pub times: Vec<f64>,
    pub columns: IndexMap<Path, Column>,
}

/// Counts are running totals and gauges are read at the step's end. Peaks (`_max`), goodput, utilization and latency
/// cover the step alone; latency is that of the messages which succeeded in it.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Column {
    pub unit: Unit,
    pub values: Vec<f64>,
    /// The 95% interval of each value. Empty with one run.
    pub band: Vec<(f64, f64)>,
}

impl Column {
    pub fn new(unit: Unit, values: Vec<f64>) -> Self {
        Self { unit, values, band: Vec::new() }
    }
}

impl Series {
    /// The column at `path`, or nothing if there is none.
    pub fn at(&self, path: &Path) -> &[f64] {
        self.columns.get(path).map_or(&[], |column| &column.values)
    }

    /// When the step of `row` starts, in seconds.
    pub fn start_of(&self, row: usize) -> f64 {
        row.checked_sub(1).map_or(0.0, |before| self.times[before])
    }

    /// How fast a running total grew in each step, per second.
    pub fn rate(&self, path: &Path) -> Vec<f64> {
        let totals = self.at(path);
        let before = |row: usize| row.checked_sub(1).map_or(0.0, |before| totals[before]);
        (0..totals.len()).map(|row| (totals[row] - before(row)) / (self.times[row] - self.start_of(row))).collect()
    }
}
