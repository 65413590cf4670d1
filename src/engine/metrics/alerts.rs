//! Backtests alerts: checks each at its own step, as a monitoring system would.

use std::collections::VecDeque;

use super::meters::Meters;
use super::metric::Metric;
use super::row::{Reading, ResultKind, Row};
use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::base::time::{NEVER, Time, seconds};
use crate::base::units::Unit;
use crate::results::{Figure, Firing, Measured, find_result};
use crate::scenario::condition::Bounds;
use crate::scenario::{Alert, Trend};

/// Later firings are counted, but not listed for the charts.
const FIRINGS_LISTED: usize = 100;

pub struct Watcher {
    settings: Alert,
    source: Source,
    bounds: Bounds,
    next_check: Time,
    /// When the start of a coming check's window is next read, and the readings that await their checks.
    next_start: Time,
    starts: VecDeque<f64>,
    first_value: f64,
    last_reading: Reading,
    true_since: Option<Time>,
    firing: bool,
    firings: u64,
    cleared_at: Time,
    listed: Vec<Firing>,
}

#[derive(Clone, Copy)]
enum Source {
    Metric(usize),
    /// A column of the series, whose latest row counts.
    Column(usize),
}

impl Watcher {
    /// `columns` are those of the series: one for each metric, and then the latencies.
    pub fn new(settings: &Alert, metrics: &[Metric], columns: &[(Path, Unit)]) -> Result<Self, Problem> {
        let when = &settings.when;
        let path = find_result(&when.subject, columns.iter().map(|column| &column.0), &when.origin)?;
        let index = columns.iter().position(|column| column.0 == *path).expect("the path came from the columns");
        let source = match metrics.get(index).map(|metric| metric.kind) {
            Some(ResultKind::Peak | ResultKind::Moment) => {
                let problem = when.origin.problem(format!("`{path}` sums up a whole run, so an alert cannot watch it"));
                return Err(problem.help("watch a gauge such as `ready`, or rate(COUNT, 1m)"));
            }
            Some(_) => Source::Metric(index),
            None => Source::Column(index),
        };
        let (unit, window) = match settings.trend {
            Trend::Level => (columns[index].1, NEVER),
            Trend::Increase(window) => (columns[index].1, window),
            Trend::Rate(window) => (Unit::PerSecond, window),
        };
        Ok(Self {
            settings: settings.clone(),
            source,
            bounds: when.bounds(unit)?,
            next_check: 0,
            next_start: if window == NEVER { NEVER } else { window.next_multiple_of(settings.every) - window },
            starts: VecDeque::new(),
            first_value: 0.0,
            last_reading: (0.0, 0.0),
            true_since: None,
            firing: false,
            firings: 0,
            cleared_at: NEVER,
            listed: Vec::new(),
        })
    }

    /// An alert is checked last in its instant, which is the same as first in the next nanosecond.
    pub fn next_due(&self) -> Time {
        self.next_check.min(self.next_start) + 1
    }

    pub fn look(&mut self, meters: &Meters, metrics: &[Metric], columns: &[Vec<f64>]) {
        let now = meters.now - 1;
        let (value, reading) = match self.source {
            Source::Column(index) => (columns[index].last().copied().unwrap_or(f64::NAN), (0.0, 0.0)),
            Source::Metric(index) => match (metrics[index].kind, metrics[index].read(meters)) {
                (ResultKind::Total | ResultKind::Level, reading) => (reading.0, reading),
                (_, reading) => ((reading.0 - self.last_reading.0) / (reading.1 - self.last_reading.1), reading),
            },
        };
        if now == 0 {
            self.first_value = value;
        }
        if now == self.next_start {
            self.starts.push_back(value);
            self.next_start += self.settings.every;
        }
        if now == self.next_check {
            self.next_check += self.settings.every;
            self.last_reading = reading;
            let mut growth =
                |window| value - if now < window { None } else { self.starts.pop_front() }.unwrap_or(self.first_value);
            let watched = match self.settings.trend {
                Trend::Level => value,
                Trend::Increase(window) => growth(window),
                Trend::Rate(window) => growth(window) / seconds(window),
            };
            // A ratio at time 0 divides by one nanosecond.
            let measurable = now > 0 || reading.1 == 0.0;
            self.judge(now, measurable && self.bounds.hold(watched));
        }
    }

    fn judge(&mut self, now: Time, holds: bool) {
        self.true_since = holds.then(|| self.true_since.unwrap_or(now));
        let firing = self.true_since.is_some_and(|since| now - since >= self.settings.lasts);
        if firing && !self.firing {
            self.firings += 1;
            if self.listed.len() < FIRINGS_LISTED {
                let alert = self.settings.name.clone();
                self.listed.push(Firing { alert, fired_at: seconds(now), cleared_at: f64::INFINITY });
            }
        } else if !firing && self.firing {
            self.cleared_at = now;
            if let Some(open) = self.listed.last_mut().filter(|last| last.cleared_at.is_infinite()) {
                open.cleared_at = seconds(now);
            }
        }
        self.firing = firing;
    }

    pub fn report(self, measured: &mut Measured) {
        let fired_at = self.listed.first().map_or(f64::INFINITY, |first| first.fired_at);
        let cleared_at = if self.cleared_at == NEVER { f64::INFINITY } else { seconds(self.cleared_at) };
        for (&Row { name, unit, .. }, value) in
            super::catalogue::ALERT.iter().zip([fired_at, cleared_at, self.firings as f64])
        {
            measured.results.0.insert(Path::new(&["alert", &self.settings.name, name]), Figure { value, unit });
        }
        measured.firings.extend(self.listed);
    }
}
