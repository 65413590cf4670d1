//! The resource that comes nearest its limit. A mean over the whole run would hide the peak that the plan is for.

use std::ops::Range;

use crate::base::path::Path;
use crate::base::time::seconds;
use crate::results::{Bottleneck, Outcome, Series};
use crate::scenario::Scenario;

/// A stretch is one in so many parts of the run, unless a peak is shorter.
const STRETCHES: usize = 10;
const SATURATED: f64 = 0.9;
/// A partition is named once its reader has this multiple of an even load.
const HOT: f64 = 1.5;

pub fn bottleneck(outcome: &Outcome) -> Option<Bottleneck> {
    let (scenario, series) = (&outcome.scenario, &outcome.measured.series);
    let rows = series.times.partition_point(|&time| time <= seconds(scenario.warmup))..series.times.len();
    let length = stretch_length(scenario, series, &rows);
    let starts = rows.clone().step_by(length.div_ceil(10));
    let stretches = starts.map(|start| start.min(rows.end - length)).map(|start| start..start + length);
    let uses = stretches.flat_map(|rows| Stretch { scenario, series, rows }.uses());
    let busiest = uses.filter(|resource| resource.1 > 0.0).min_by(|a, b| b.1.total_cmp(&a.1));
    busiest.map(|(resource, utilization)| Bottleneck { resource, utilization: utilization.min(1.0) })
}

/// The use of the busiest resource in the last of `parts` equal parts of the run.
pub fn load_at_the_end(outcome: &Outcome, parts: usize) -> f64 {
    let (scenario, series) = (&outcome.scenario, &outcome.measured.series);
    let rows = series.times.len() * (parts - 1) / parts..series.times.len();
    Stretch { scenario, series, rows }.uses().iter().fold(0.0, |most, resource| resource.1.max(most))
}

/// In rows. Half of an event fits inside it, wherever the rows fall.
fn stretch_length(scenario: &Scenario, series: &Series, rows: &Range<usize>) -> usize {
    let events = scenario.events.iter().filter(|event| event.at < scenario.duration);
    let events = events.map(|event| seconds(event.lasts.min(scenario.duration - event.at)));
    let producers = scenario.producers.iter().filter(|producer| producer.sending_rate().is_finite());
    let producers = producers.filter(|producer| producer.start < scenario.duration).map(|producer| {
        seconds(producer.stop.min(scenario.duration).saturating_sub(producer.start))
            .min(producer.count as f64 / producer.sending_rate())
    });
    let shortest = events.chain(producers).fold(f64::INFINITY, f64::min);
    ((shortest / 2.0 / series.times[0]) as usize).min(rows.len() / STRETCHES).max(1)
}

struct Stretch<'a> {
    scenario: &'a Scenario,
    series: &'a Series,
    rows: Range<usize>,
}

impl Stretch<'_> {
    /// Each resource, with the share of it that is in use.
    fn uses(&self) -> Vec<(String, f64)> {
        let mut uses = Vec::new();
        for service in &self.scenario.services {
            let path = Path::new(&["service", &service.name]);
            // A service that is out has no capacity to use.
            if !self.series.at(&path.join("capacity"))[self.rows.clone()].contains(&0.0) {
                let load = self.rate(&path.join("calls")) / self.mean(&path.join("capacity"));
                uses.push((format!("service {}", service.name), load.max(self.mean(&path.join("utilization")))));
            }
        }
        // Threads that wait for a saturated service are busy too, but more of them would not help.
        let saturated = uses.iter().any(|service| service.1 > SATURATED);
        let middle = (self.series.start_of(self.rows.start) + self.series.start_of(self.rows.end)) / 2.0;
        let settings = self.scenario.settings_at(crate::base::time::from_nanos(middle * 1e9), |_| true);
        for consumer in settings.consumers.iter().filter(|consumer| !saturated || consumer.calls.is_empty()) {
            let (path, queue) = (Path::new(&["consumer", &consumer.name]), &settings.queues[consumer.from[0]]);
            let instances = self.mean(&path.join("instances"));
            if let Some(usable) = settings.usable_threads(consumer, instances) {
                let busy = self.mean(&path.join("utilization")) * instances * consumer.threads as f64;
                let share = if consumer.sees_keys { self.busiest_partition(&path) } else { 0.0 };
                let skew = settings.partition_skew(consumer, instances, share);
                let resource = match settings.is_partition_bound(consumer, instances) {
                    _ if skew > HOT => "busiest partition",
                    true => "partitions",
                    false => "threads",
                };
                uses.push((format!("the {resource} of consumer {}", consumer.name), busy / usable * skew));
                continue;
            }
            // Neither a standby instance nor one on a quiet shard can take work off a busy one.
            let active = if queue.single_active_consumer { instances.min(queue.shards as f64) } else { instances };
            let active = active / self.skew(consumer.from[0]);
            let threads = self.mean(&path.join("utilization")) * instances / active;
            let in_transit = self.rate(&path.join("attempts")) * seconds(settings.broker.rtt);
            let window =
                (threads * consumer.threads as f64 * consumer.full_batch() + in_transit / active) / consumer.window();
            // With a slot for each thread and a short round trip, the window is just the threads under another name.
            let resource = if window > 1.1 * threads { "prefetch window" } else { "threads" };
            uses.push((format!("the {resource} of consumer {}", consumer.name), threads.max(window)));
            uses.push((
                format!("the rate_limit of consumer {}", consumer.name),
                self.rate(&path.join("attempts")) / active / consumer.rate_limit,
            ));
        }
        for (index, queue) in settings.queues.iter().enumerate() {
            let delivered = self.rate(&Path::new(&["queue", &queue.name, "delivered"])) * self.skew(index);
            let load = delivered / (queue.rate * queue.shards as f64);
            uses.push((format!("the queue_rate of queue {}", queue.name), load));
        }
        uses.push((
            "the node_rate and node_bandwidth of the broker".into(),
            self.mean(&Path::new(&["total", "node_utilization"])),
        ));
        uses
    }

    /// The deliveries of a queue's busiest shard, as a multiple of the mean of those in use.
    fn skew(&self, queue: usize) -> f64 {
        let queue = &self.scenario.queues[queue];
        let names = (0..queue.shards_declared.unwrap_or(0)).map(|shard| format!("{}.{shard}", queue.name));
        let rates = Vec::from_iter(names.map(|name| self.rate(&Path::new(&["queue", &name, "delivered"]))));
        let most = rates.iter().copied().fold(0.0, f64::max);
        (most * queue.shards as f64 / rates.iter().sum::<f64>()).max(1.0)
    }

    /// The largest share of a group's records that one partition got.
    fn busiest_partition(&self, group: &Path) -> f64 {
        let paths = (0..).map(|number| group.join(&format!("partition.{number}.entered")));
        let rates =
            Vec::from_iter(paths.take_while(|path| !self.series.at(path).is_empty()).map(|path| self.rate(&path)));
        rates.iter().copied().fold(0.0, f64::max) / rates.iter().sum::<f64>().max(f64::MIN_POSITIVE)
    }

    fn rate(&self, path: &Path) -> f64 {
        let totals = self.series.at(path);
        let before = |row: usize| row.checked_sub(1).and_then(|row| totals.get(row)).copied().unwrap_or(0.0);
        (before(self.rows.end) - before(self.rows.start))
            / (self.series.start_of(self.rows.end) - self.series.start_of(self.rows.start))
    }

    /// Over the rows that have a value.
    fn mean(&self, path: &Path) -> f64 {
        let levels = self.series.at(path).get(self.rows.clone()).unwrap_or_default();
        let known = || levels.iter().filter(|level| !level.is_nan());
        known().sum::<f64>() / known().count() as f64
    }
}
