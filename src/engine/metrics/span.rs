//! Stretches of a run that get results of their own, alone or as the steps of a series.

use super::metric::Metric;
use super::row::{Reading, ResultKind};
use crate::base::path::Path;
use crate::base::time::{Time, seconds};
use crate::base::units::Unit;
use crate::results::{Column, Series};

pub struct Span {
    pub from: Time,
    pub to: Time,
    start: Vec<Reading>,
    /// The latest readings, but for a peak the highest.
    end: Vec<Reading>,
}

impl Span {
    pub fn new(from: Time, to: Time, metrics: &[Metric]) -> Self {
        Self { from, to, start: vec![(0.0, 0.0); metrics.len()], end: vec![(0.0, 0.0); metrics.len()] }
    }

    pub fn take(&mut self, now: Time, metrics: &[Metric], readings: &[Reading]) {
        if now == self.from {
            self.start.copy_from_slice(readings);
        } else if self.from < now && now <= self.to {
            for ((end, reading), metric) in self.end.iter_mut().zip(readings).zip(metrics) {
                *end = if metric.kind == ResultKind::Peak { (end.0.max(reading.0), 0.0) } else { *reading };
            }
        }
    }

    pub fn value(&self, index: usize, kind: ResultKind) -> f64 {
        let (start, end) = (self.start[index], self.end[index]);
        match kind {
            ResultKind::Total => end.0 - start.0,
            ResultKind::Level | ResultKind::Peak | ResultKind::Moment => end.0,
            ResultKind::Ratio | ResultKind::WarmRatio if end.1 > start.1 => (end.0 - start.0) / (end.1 - start.1),
            ResultKind::Ratio | ResultKind::WarmRatio => f64::NAN,
        }
    }
}

/// Builds a series, a row at a time.
pub struct Steps {
    interval: Time,
    duration: Time,
    current: Span,
    times: Vec<f64>,
    /// One for each metric, and then any that the owner fills.
    pub columns: Vec<Vec<f64>>,
}

impl Steps {
    pub fn new(interval: Time, duration: Time, metrics: &[Metric], columns: usize) -> Self {
        let current = Span::new(0, interval.min(duration), metrics);
        Self { interval, duration, current, times: Vec::new(), columns: vec![Vec::new(); columns] }
    }

    fn rows(&self) -> usize {
        self.duration.div_ceil(self.interval) as usize
    }

    pub fn values(&self) -> usize {
        self.rows() * self.columns.len()
    }

    pub fn next_due(&self) -> Time {
        self.current.to
    }

    /// Ends the current row early. The rows after it keep to the even steps.
    pub fn cut_at(&mut self, now: Time) {
        self.current.to = now;
    }

    pub fn end_at(&mut self, now: Time) {
        (self.duration, self.current.to) = (now, now);
    }

    /// Says whether this has completed a row.
    pub fn take(&mut self, now: Time, metrics: &[Metric], readings: &[Reading]) -> bool {
        self.current.take(now, metrics, readings);
        if now < self.current.to {
            return false;
        }
        if self.times.is_empty() {
            let rows = self.rows();
            self.columns.iter_mut().for_each(|column| column.reserve_exact(rows));
        }
        for (index, ((column, metric), reading)) in self.columns.iter_mut().zip(metrics).zip(readings).enumerate() {
            column.push(match metric.kind {
                ResultKind::Total => reading.0,
                ResultKind::Ratio => reading.0 / reading.1,
                kind => self.current.value(index, kind),
            });
        }
        self.times.push(seconds(now));
        (self.current.from, self.current.to) = (now, self.duration.min((now + 1).next_multiple_of(self.interval)));
        self.current.start.copy_from_slice(readings);
        self.current.end.fill((0.0, 0.0));
        true
    }

    pub fn into_series(self, metrics: &[Metric], names: &[(Path, Unit)]) -> Series {
        let varies = |index: usize| metrics.get(index).is_none_or(|metric| metric.kind != ResultKind::Moment);
        let columns = names.iter().zip(self.columns).enumerate().filter(|(index, _)| varies(*index));
        let column = |(_, ((path, unit), values)): (_, (&(Path, Unit), _))| (path.clone(), Column::new(*unit, values));
        Series { times: self.times, columns: columns.map(column).collect() }
    }
}
