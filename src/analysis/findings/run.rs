//! Reads a run's series by stretches of rows.

use super::moments::{Moments, Settings};
use crate::base::path::Path;
use crate::base::time::{Time, from_nanos};
use crate::base::units::Unit;
pub use crate::base::units::rough_share as share;

use crate::brokers::Cause;
use crate::engine::metrics::Row;
use crate::results::{Results, Series};
use crate::scenario::{Event, Scenario};

/// No more changes of the settings than this get stretches of their own.
const CHANGES_MAX: usize = 10_000;

const NODE_FULL: f64 = 0.97;
/// A lost node explains a stretch if it stopped a queue for this share of it.
const STOPPED_SHARE: f64 = 0.1;

pub type Rows = std::ops::Range<usize>;

pub struct Run<'a> {
    pub scenario: &'a Scenario,
    pub results: &'a Results,
    pub series: &'a Series,
    pub moments: Moments<'a>,
    changes: std::collections::BTreeSet<Time>,
}

/// A queue, producer, consumer or service, or the total.
pub struct Part<'a> {
    pub path: Path,
    series: &'a Series,
}

impl<'a> Run<'a> {
    pub fn new(scenario: &'a Scenario, results: &'a Results, series: &'a Series) -> Self {
        let changes = scenario.changes().take(CHANGES_MAX).collect();
        Self { scenario, results, series, moments: Moments::new(scenario), changes }
    }

    /// Whether the settings change as a row begins.
    pub fn changes_at(&self, row: usize) -> bool {
        let start = self.start_of(row);
        self.changes.range(start.saturating_sub(1000)..=start + 1000).next().is_some()
    }

    /// The mean of a gauge over time, leaving out the rows that have no value.
    pub fn mean(&self, levels: &[f64], rows: &Rows) -> f64 {
        mean(self.series, levels, rows)
    }

    /// The thread-seconds that a consumer spent in one state.
    pub fn thread_seconds(&self, consumer: usize, state: &str, rows: &Rows) -> f64 {
        let consumer = self.consumer(consumer);
        let (shares, all) = (consumer.column(&format!("time.{state}")), consumer.column("thread_time"));
        rows.clone().map(|row| (shares[row] * gain(all, &(row..row + 1))).max(0.0)).sum()
    }

    /// What kept a consumer from its broker in a stretch, if anything did.
    pub fn outage_in(&self, consumer: usize, rows: &Rows) -> Option<Cause> {
        if self.happens_in(consumer, rows, |event| event.restart.is_some()) {
            return Some(Cause::BrokerDown);
        }
        // A cluster works on without one node, so only the time in which something stood still counts.
        let lately = rows.start.saturating_sub(1)..rows.end;
        let is_stopped =
            |&queue: &usize| self.queue(queue).gain("unavailable_time", &lately) > STOPPED_SHARE * self.seconds(rows);
        // Instances that crash with their zone are missing whatever the broker does.
        let is_cut_off = || {
            self.thread_seconds(consumer, "down", rows) > 0.0
                && self.consumer(consumer).gain("deploy_time", rows) == 0.0
                && !self.happens_in(consumer, rows, |event| event.crash_of(consumer).is_some())
        };
        let was_hit = || self.scenario.consumers[consumer].from.iter().any(is_stopped) || is_cut_off();
        (self.happens_in(consumer, rows, |event| event.fail_node.is_some()) && was_hit()).then_some(Cause::NodeLost)
    }

    /// Whether a consumer can have lost its connection by its own slowness, up to the end of a stretch. In a live run
    /// the broker can also fail, and no event of the scenario shows that.
    pub fn can_time_out(&self, consumer: usize, rows: &Rows) -> bool {
        let timeout = self.settings_in(rows).broker.consumer_timeout.min(self.scenario.broker.consumer_timeout);
        self.scenario.consumers[consumer].blocks_heartbeat || self.start_of(rows.end) >= timeout
    }

    /// Whether such an event was in force in a stretch, or a consumer was not yet due to be back from it.
    pub fn happens_in(&self, consumer: usize, rows: &Rows, is_such: impl Fn(&Event) -> bool) -> bool {
        // During a deploy, a new instance takes the place of one that is down, and has to start first.
        let settings = &self.scenario.consumers[consumer];
        let back = settings.reconnect.max(if self.scenario.deploys(consumer) { settings.startup } else { 0 });
        self.scenario.events.iter().filter(|event| is_such(event)).any(|event| {
            let latest = event.starts(self.start_of(rows.end)).last();
            latest
                .is_some_and(|start| start.saturating_add(event.lasts).saturating_add(back) > self.start_of(rows.start))
        })
    }

    pub fn part(&self, path: &[&str]) -> Part<'a> {
        Part { path: Path::new(path), series: self.series }
    }

    pub fn queue(&self, index: usize) -> Part<'a> {
        self.part(&["queue", &self.scenario.queues[index].name])
    }

    pub fn consumer(&self, index: usize) -> Part<'a> {
        self.part(&["consumer", &self.scenario.consumers[index].name])
    }

    pub fn service(&self, index: usize) -> Part<'a> {
        self.part(&["service", &self.scenario.services[index].name])
    }

    pub fn all(&self) -> Rows {
        0..self.series.times.len()
    }

    /// The times are in seconds.
    pub fn rows_between(&self, from: f64, to: f64) -> Rows {
        let row = |time| self.series.times.partition_point(|&end| end <= time);
        row(from)..row(to).max(row(from) + 1).min(self.all().end)
    }

    /// The last one in `parts` of the run.
    pub fn last(&self, parts: usize) -> Rows {
        tail(&self.all(), parts)
    }

    pub fn seconds(&self, rows: &Rows) -> f64 {
        self.series.start_of(rows.end) - self.series.start_of(rows.start)
    }

    pub fn start_of(&self, row: usize) -> Time {
        from_nanos(self.series.start_of(row) * 1e9)
    }

    /// The settings in force half way through a stretch.
    pub fn settings_in(&self, rows: &Rows) -> Settings<'_> {
        self.moments.at(self.start_of(rows.start).midpoint(self.start_of(rows.end)))
    }

    /// Whether a replay moved messages into a queue during a stretch.
    pub fn replays_into(&self, queue: usize, rows: &Rows) -> bool {
        let mut replays = self.scenario.events.iter().filter_map(|event| event.replay);
        replays.any(|replay| replay.to == queue && self.queue(replay.from).gain("removed", rows) > 0.0)
    }

    /// The seconds of a stretch for which the memory alarm was on.
    pub fn alarm_seconds(&self, rows: &Rows) -> f64 {
        self.part(&["total"]).gain("alarm_time", rows)
    }

    /// Whether a node was at its capacity for most of a stretch.
    pub fn node_is_full(&self, rows: &Rows) -> bool {
        self.part(&["total"]).mean("node_utilization", rows) >= NODE_FULL
    }

    /// The stretches of rows in which something holds without a break.
    pub fn stretches(&self, holds: impl Fn(&Rows) -> bool) -> Vec<Rows> {
        let mut stretches: Vec<Rows> = Vec::new();
        for row in self.all().filter(|&row| holds(&(row..row + 1))) {
            match stretches.last_mut() {
                Some(last) if last.end == row => last.end += 1,
                _ => stretches.push(row..row + 1),
            }
        }
        stretches
    }
}

impl<'a> Part<'a> {
    pub fn name(&self) -> String {
        format!("`{}`", self.path.last())
    }

    pub fn column(&self, name: &str) -> &'a [f64] {
        let path = self.path.join(name);
        debug_assert!(Row::of(&path).is_some(), "{path} is no result");
        self.series.at(&path)
    }

    /// How much a running total grew.
    pub fn gain(&self, name: &str, rows: &Rows) -> f64 {
        gain(self.column(name), rows)
    }

    /// The mean of a gauge, over the rows that have a value.
    pub fn mean(&self, name: &str, rows: &Rows) -> f64 {
        mean(self.series, self.column(name), rows)
    }

    /// The rows from a running total's first growth to its last.
    pub fn active(&self, name: &str) -> Option<Rows> {
        active(self.column(name))
    }
}

pub fn gain(totals: &[f64], rows: &Rows) -> f64 {
    let before = |row: usize| row.checked_sub(1).and_then(|row| totals.get(row)).copied().unwrap_or(0.0);
    before(rows.end) - before(rows.start)
}

fn mean(series: &Series, levels: &[f64], rows: &Rows) -> f64 {
    let known = rows.clone().filter(|&row| levels.get(row).is_some_and(|level| !level.is_nan()));
    let weighted = known.map(|row| (levels[row], series.times[row] - series.start_of(row)));
    let (sum, seconds) = weighted.fold((0.0, 0.0), |sum, (level, seconds)| (sum.0 + level * seconds, sum.1 + seconds));
    sum / seconds
}

pub fn peak(levels: &[f64], rows: &Rows) -> f64 {
    levels[rows.clone()].iter().copied().fold(0.0, f64::max)
}

pub fn active(totals: &[f64]) -> Option<Rows> {
    let first = totals.iter().position(|&total| total > 0.0)?;
    Some(first..totals.iter().position(|total| Some(total) == totals.last())? + 1)
}

/// The last one in `parts` of a stretch, and at least a row.
pub fn tail(rows: &Rows, parts: usize) -> Rows {
    rows.end - rows.len().div_ceil(parts)..rows.end
}

/// Adds columns row by row.
pub fn sum<'a>(rows: Rows, columns: impl IntoIterator<Item = &'a [f64]>) -> Vec<f64> {
    let mut sum = vec![0.0; rows.end];
    columns.into_iter().for_each(|column| sum.iter_mut().zip(column).for_each(|(sum, value)| *sum += value));
    sum
}

pub fn count(value: f64) -> String {
    Unit::Count.show(value)
}

/// A count with its noun.
pub fn some(value: f64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1.0 { "" } else { "s" })
}

pub fn rate(value: f64) -> String {
    Unit::PerSecond.show(value)
}

pub fn span(seconds: f64) -> String {
    Unit::Seconds.show(seconds)
}
