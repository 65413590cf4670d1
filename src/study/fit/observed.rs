//! A recorded curve, and the same curve read from a simulation.

use crate::base::path::Path;
use crate::base::problem::{Origin, Problem};
use crate::base::time::{from_nanos, seconds};
use crate::base::units::{Unit, show_time};
use crate::engine::metrics::result_over_time;
use crate::recorded;
use crate::results::{Outcome, Overlay, Series};
use crate::scenario::{Override, Scenario};

const POINTS_MIN: usize = 5;

pub struct Observed {
    /// As typed, with any function around it.
    label: String,
    subject: String,
    reading: Reading,
    origin: Origin,
    /// In seconds.
    times: Vec<f64>,
    values: Vec<f64>,
    /// How much the curve varies, which errors are a share of.
    scale: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    Level,
    /// How fast a running total grew up to each row, as a dashboard shows it.
    Rate,
    /// The total itself, which is compared by how fast it grew from each row on.
    Counter,
}

impl Observed {
    /// `option` is `PATH=FILE`, `rate(PATH)=FILE` or `counter(PATH)=FILE`. `columns` may name its series.
    pub fn read(option: &Override, columns: &[Override]) -> Result<Self, Problem> {
        let within = |function: &str| option.path.strip_prefix(function)?.strip_suffix(')').map(str::trim);
        let (subject, reading) = match (within("rate("), within("counter(")) {
            (Some(subject), _) => (subject, Reading::Rate),
            (_, Some(subject)) => (subject, Reading::Counter),
            _ => (&*option.path, Reading::Level),
        };
        let column = columns.iter().find(|column| [&*option.path, subject].contains(&&*column.path));
        let curve = recorded::observed(
            option.value.as_ref(),
            subject,
            column.map(|column| &*column.value),
            reading == Reading::Counter,
        )?;
        let mean = curve.values.iter().sum::<f64>() / curve.values.len() as f64;
        let variance =
            curve.values.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>() / curve.values.len() as f64;
        let scale = libm::sqrt(variance).max(mean.abs() / 4.0);
        Ok(Self {
            label: option.path.clone(),
            subject: subject.into(),
            reading,
            origin: option.origin.clone(),
            times: curve.times.iter().map(|&time| seconds(time)).collect(),
            values: curve.values,
            scale: if scale > 0.0 { scale } else { 1.0 },
        })
    }

    /// Whether a `--column` option is about this curve.
    pub fn is_named(&self, path: &str) -> bool {
        self.label == path || self.subject == path
    }

    pub(super) fn check(&self, scenario: &Scenario) -> Result<(), Problem> {
        let (path, is_total) = result_over_time(scenario, &self.subject, &self.origin)?;
        if self.reading != Reading::Level && !is_total {
            return Err(self.origin.problem(format!("`{path}` is not a running total, so it has no rate")));
        }
        if is_total && self.reading == Reading::Level && self.values.windows(2).any(|pair| pair[1] < pair[0]) {
            let problem = self.origin.problem(format!("`{path}` is a running total, but this curve falls"));
            return Err(problem.help(format!(
                "write rate({path}) for a graph of its rate, or counter({path}) for a counter that resets"
            )));
        }
        let end = from_nanos(self.times.last().unwrap_or(&0.0) * 1e9);
        if self.times.len() < POINTS_MIN {
            return Err(self.origin.problem(format!("a curve needs at least {POINTS_MIN} rows")));
        }
        if end > scenario.duration + scenario.interval {
            let problem = self.origin.problem(format!(
                "this curve lasts {}, but the run only {}",
                show_time(end),
                show_time(scenario.duration)
            ));
            return Err(problem.help(format!("add --set duration={}s", seconds(end).ceil())));
        }
        Ok(())
    }

    pub(super) fn values(&self) -> &[f64] {
        &self.values
    }

    fn path<'a>(&self, series: &'a Series) -> &'a Path {
        crate::results::find_result(&self.subject, series.columns.keys(), &self.origin)
            .expect("the path has been checked")
    }

    /// At the recorded times.
    pub(super) fn simulated(&self, outcome: &Outcome) -> Vec<f64> {
        let series = &outcome.measured.series;
        let (column, end) = (series.at(self.path(series)), seconds(outcome.scenario.duration));
        let at = |time: f64| {
            let row = series.times.partition_point(|&later| later < time).min(column.len() - 1);
            let (start, before) = (series.start_of(row), row.checked_sub(1).map_or(0.0, |row| column[row]));
            // Totals start from 0. A gauge may start anywhere.
            let before = if row == 0 && self.reading == Reading::Level { column[0] } else { before };
            before + (column[row] - before) * ((time - start) / (series.times[row] - start)).min(1.0)
        };
        let read = |(row, &time): (usize, &f64)| {
            let neighbour = row.max(1);
            let step = (self.times[neighbour] - self.times[neighbour - 1]).min(end);
            let from = if self.reading == Reading::Rate { time - step } else { time }.clamp(0.0, end - step);
            if self.reading == Reading::Level { at(time) } else { (at(from + step) - at(from)) / step }
        };
        self.times.iter().enumerate().map(read).collect()
    }

    /// Their length is the root mean square difference, as a share of how much the recorded curve varies. A gap counts as 0.
    pub(super) fn residuals(&self, one: &[f64], other: &[f64]) -> Vec<f64> {
        let known = |value: f64| if value.is_finite() { value } else { 0.0 };
        let scale = self.scale * libm::sqrt(one.len() as f64);
        one.iter().zip(other).map(|(&a, &b)| (known(a) - known(b)) / scale).collect()
    }

    pub(super) fn overlay(&self, outcome: &Outcome) -> Overlay {
        let (series, simulated) = (&outcome.measured.series, self.simulated(outcome));
        let error = super::least_squares::length(&self.residuals(&simulated, &self.values));
        Overlay {
            label: self.label.clone(),
            unit: if self.reading == Reading::Level { series.columns[self.path(series)].unit } else { Unit::PerSecond },
            times: self.times.clone(),
            observed: self.values.clone(),
            simulated,
            error,
            typical_miss: error * self.scale,
        }
    }
}
