//! Folds the runs of one scenario into means, merged percentiles, intervals and bands.

use super::pooled::Pooled;
use crate::base::path::Path;
use crate::base::statistics::{Moments, Quantiles};
use crate::engine::metrics::{OverRuns, Row};
use crate::results::{Distribution, Finding, Measured, WorstStretch};

/// A stretch with fewer latencies than this has no p99 to speak of.
const STRETCH_LATENCIES: u64 = 100;

/// Runs must be added in order, so that sums do not depend on which thread finished first.
#[derive(Clone)]
pub struct Summary {
    first: Measured,
    /// For each run, its results in order.
    per_run: Vec<Vec<f64>>,
    /// For each column of the series, each row.
    series: Vec<Vec<Moments>>,
    /// For each `latency` path, and for each row of the series.
    latencies: Vec<Pooled>,
    steps: Vec<Pooled>,
}

impl Summary {
    pub fn new(first: Measured) -> Self {
        let per_run = vec![first.results.values()];
        Self { first, per_run, series: Vec::new(), latencies: Vec::new(), steps: Vec::new() }
    }

    pub fn runs(&self) -> usize {
        self.per_run.len()
    }

    pub fn add(&mut self, run: Measured) {
        if self.series.is_empty() {
            let start = |values: &[f64]| values.iter().map(|&value| Moments::from_iter([value])).collect();
            self.series = self.first.series.columns.values().map(|column| start(&column.values)).collect();
            self.latencies = self.first.samples.values().map(|sample| Pooled::new(sample.latencies.clone())).collect();
            self.steps = self.first.step_latencies.drain(..).map(Pooled::new).collect();
        }
        self.per_run.push(run.results.values());
        for (rows, column) in self.series.iter_mut().zip(run.series.columns.values()) {
            rows.iter_mut().zip(&column.values).for_each(|(row, &value)| row.add(value));
        }
        let known = self.first.samples.values_mut().zip(&mut self.latencies);
        for ((merged, pooled), sample) in known.zip(run.samples.values()) {
            merged.add(sample);
            pooled.add(&sample.latencies);
        }
        self.steps.iter_mut().zip(&run.step_latencies).for_each(|(pooled, step)| pooled.add(step));
        self.first.stretches.iter_mut().zip(&run.stretches).for_each(|(merged, stretch)| merged.1.add(&stretch.1));
        for finding in run.findings {
            let findings = &mut self.first.findings;
            match findings.iter_mut().find(|known| (&known.cause, &known.subject) == (&finding.cause, &finding.subject))
            {
                Some(known) => {
                    known.runs += 1;
                    known.explains =
                        known.explains.zip(finding.explains).map(|(sum, share)| sum + share).or(known.explains);
                }
                None => findings.push(finding),
            }
        }
    }

    /// The figures over all the runs, and each run's own results.
    pub fn finish(self) -> (Measured, Vec<Vec<f64>>) {
        let Self { first: mut measured, per_run, series, latencies, steps } = self;
        measured.step_latencies = Vec::new();
        measured.worst_stretch = worst(&std::mem::take(&mut measured.stretches));
        if per_run.len() == 1 {
            return (measured, per_run);
        }
        let quantiles = &mut Quantiles::default();
        for (index, (path, figure)) in measured.results.0.iter_mut().enumerate() {
            if Row::of(path).is_some_and(|row| row.runs == OverRuns::Merged) {
                measured.intervals.insert(path.clone(), (f64::NAN, f64::NAN));
                continue;
            }
            let moments: Moments = per_run.iter().map(|run| run[index]).collect();
            figure.value = moments.mean();
            measured.intervals.insert(path.clone(), moments.bounded_interval(figure.unit, quantiles));
        }
        for (column, rows) in measured.series.columns.values_mut().zip(series) {
            column.values = rows.iter().map(Moments::mean).collect();
            column.band = rows.iter().map(|row| row.bounded_interval(column.unit, quantiles)).collect();
        }
        let total = Path::new(&["total"]);
        for (owner, pooled) in measured.samples.keys().zip(latencies) {
            for estimate in pooled.estimates(Distribution::figures, quantiles) {
                let path = owner.child("latency").child(estimate.name);
                measured.results.0[&path].value = estimate.value;
                measured.intervals[&path] = estimate.interval;
                if *owner == total {
                    measured.pseudo_values.insert(path, estimate.pseudo_values);
                }
            }
        }
        for (row, pooled) in steps.iter().enumerate() {
            for estimate in pooled.estimates(Distribution::step_figures, quantiles) {
                let column = &mut measured.series.columns[&total.child("latency").child(estimate.name)];
                (column.values[row], column.band[row]) = (estimate.value, estimate.interval);
            }
        }
        for finding in &mut measured.findings {
            finding.explains = finding.explains.map(|sum| sum / per_run.len() as f64);
            finding.totals.iter_mut().for_each(|total| total.figure.value = measured.results.at(&total.path));
        }
        let weight = |finding: &Finding| finding.explains.unwrap_or(-1.0);
        measured.findings.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        measured.latency_curve = measured.samples[&total].latencies.curve();
        (measured, per_run)
    }
}

fn worst(stretches: &[(f64, Distribution)]) -> Option<WorstStretch> {
    let starts = [0.0].into_iter().chain(stretches.iter().map(|stretch| stretch.0));
    let telling = starts.zip(stretches).filter(|(_, stretch)| stretch.1.count() >= STRETCH_LATENCIES);
    let all = telling.map(|(from, (to, latencies))| WorstStretch { from, to: *to, p99: latencies.at([0.99])[0] });
    all.min_by(|a, b| b.p99.total_cmp(&a.p99))
}
