//! A recorded curve, and the same curve read from a simulation.

use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::base::time::{Time, seconds};
use crate::base::units::{Unit, show_time};
use crate::engine::metrics::{Row, result_over_time};
use crate::recorded::{Noted, Quantity};
use crate::results::{Outcome, Overlay};
use crate::scenario::{CurveForm, ObservedCurve, Scenario};

const POINTS_MIN: usize = 5;

#[derive(Clone, Debug)]
pub struct Observed {
    curve: ObservedCurve,
    path: Path,
    /// In seconds from the start of the run.
    times: Vec<f64>,
    values: Vec<f64>,
    /// The seconds over which each row of a rate is a mean, if that is known.
    window: Option<f64>,
    /// How much the curve varies, which errors are a share of.
    scale: f64,
    notes: Vec<String>,
}

impl Observed {
    /// The scenario's recorded graphs, from its start on.
    pub fn all(scenario: &Scenario) -> Result<Vec<Self>, Problem> {
        scenario.observed.iter().map(|curve| Self::read(curve, scenario)).collect()
    }

    fn read(curve: &ObservedCurve, scenario: &Scenario) -> Result<Self, Problem> {
        let ObservedCurve { form, recording, origin, .. } = curve;
        let (path, is_total) = result_over_time(scenario, &curve.subject, origin)?;
        if *form != CurveForm::Level && !is_total {
            return Err(origin.problem(format!("`{path}` is not a running total, so it has no rate")));
        }
        let quantity = match Row::of(&path).map(|row| row.unit) {
            Some(Unit::Seconds) => Quantity::Seconds,
            Some(Unit::PerSecond) => Quantity::PerSecond,
            Some(Unit::Share) => Quantity::Share,
            _ => Quantity::Plain,
        };
        let (Noted { value: rows, notes }, window) = match *form {
            CurveForm::Level => (recording.levels(quantity)?, None),
            CurveForm::Rate(window) => recording.observed_rates(window)?,
            CurveForm::Counter => (recording.observed_counter()?, None),
        };
        if is_total && *form == CurveForm::Level && !rows.values.is_sorted() {
            let problem = origin.problem(format!("`{path}` is a running total, but this curve falls"));
            return Err(problem.help(format!(
                "write rate({path}) for a graph of its rate, or counter({path}) for a counter that resets"
            )));
        }
        let placed =
            |(&time, value): (&Time, f64)| Some((seconds((i128::from(time) + curve.offset).try_into().ok()?), value));
        let (times, values): (Vec<_>, Vec<_>) = rows.times.iter().zip(rows.values).filter_map(placed).unzip();
        if times.len() < POINTS_MIN {
            return Err(origin.problem(format!("a curve needs at least {POINTS_MIN} rows")));
        }
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let variance = values.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>() / values.len() as f64;
        let scale = Some(libm::sqrt(variance).max(mean / 4.0)).filter(|scale| *scale > 0.0).unwrap_or(1.0);
        Ok(Self { curve: curve.clone(), path, times, values, window: window.map(seconds), scale, notes })
    }

    /// A fit uses every row.
    pub(super) fn check_length(&self, scenario: &Scenario) -> Result<(), Problem> {
        let end = self.times[self.times.len() - 1];
        if end > seconds(scenario.duration + scenario.interval) {
            let (curve, run) = (Unit::Seconds.show(end), show_time(scenario.duration));
            let problem = self.curve.origin.problem(format!("this curve lasts {curve}, but the run only {run}"));
            return Err(problem.help(format!("add --set duration={}s", end.ceil())));
        }
        Ok(())
    }

    pub(super) fn values(&self) -> &[f64] {
        &self.values
    }

    /// At the recorded times.
    pub(super) fn simulated(&self, outcome: &Outcome) -> Vec<f64> {
        let series = &outcome.measured.series;
        let (column, end) = (series.at(&self.path), seconds(outcome.scenario.duration));
        if column.is_empty() {
            return vec![f64::NAN; self.times.len()];
        }
        let at = |time: f64| {
            let row = series.times.partition_point(|&later| later < time).min(column.len() - 1);
            let (start, before) = (series.start_of(row), row.checked_sub(1).map_or(0.0, |row| column[row]));
            // Totals start from 0. A gauge may start anywhere.
            let before = if row == 0 && self.curve.form == CurveForm::Level { column[0] } else { before };
            before + (column[row] - before) * ((time - start) / (series.times[row] - start)).min(1.0)
        };
        let step = |row: usize| {
            let row = row.min(self.times.len() - 2);
            self.times[row + 1] - self.times[row]
        };
        let read = |(row, &time): (usize, &f64)| {
            let (from, span) = match self.curve.form {
                CurveForm::Level => return at(time),
                CurveForm::Rate(_) => {
                    let span = self.window.unwrap_or_else(|| step(row.saturating_sub(1)));
                    (time - span, span)
                }
                CurveForm::Counter => (time, step(row)),
            };
            let span = span.min(end);
            let from = from.clamp(0.0, end - span);
            (at(from + span) - at(from)) / span
        };
        self.times.iter().enumerate().map(read).collect()
    }

    /// Their length is the root mean square difference, as a share of how much the recorded curve varies. A gap counts as 0.
    pub(super) fn residuals(&self, one: &[f64], other: &[f64]) -> Vec<f64> {
        let known = |value: f64| if value.is_finite() { value } else { 0.0 };
        let scale = self.scale * libm::sqrt(one.len() as f64);
        one.iter().zip(other).map(|(&a, &b)| (known(a) - known(b)) / scale).collect()
    }

    /// It covers the rows that the run does.
    pub fn overlay(&self, outcome: &Outcome) -> Overlay {
        let end = seconds(outcome.scenario.duration + outcome.scenario.interval);
        let rows = self.times.partition_point(|&time| time <= end);
        let simulated = self.simulated(outcome)[..rows].to_vec();
        let error = super::least_squares::length(&self.residuals(&simulated, &self.values));
        let column = outcome.measured.series.columns.get(&self.path).filter(|_| self.curve.form == CurveForm::Level);
        Overlay {
            label: self.curve.label.clone(),
            unit: column.map_or(Unit::PerSecond, |column| column.unit),
            times: self.times[..rows].into(),
            observed: self.values[..rows].into(),
            simulated,
            error,
            typical_miss: error * self.scale,
            notes: self.notes.clone(),
        }
    }
}
