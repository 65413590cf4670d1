//! The messages that wait for a queue's consumers, and the times at which they piled up by more than chance.

use super::load;
use super::run::*;
use crate::scenario::{Producer, routing};

/// A pile-up is trouble from so many messages, standard deviations of its arrivals, and seconds of them.
pub const TROUBLE_MESSAGES: f64 = 20.0;
const TROUBLE_DEVIATIONS: f64 = 4.0;
const TROUBLE_SECONDS: f64 = 0.5;

pub struct Backlog<'a> {
    pub queue: usize,
    pub part: Part<'a>,
    /// In each row, the messages that are ready, prefetched or not yet taken in.
    pub waiting: Vec<f64>,
    /// A running total of new messages, without batches and retries.
    pub arrivals: Vec<f64>,
    /// A running total of the messages that came in batches.
    pub batched: Vec<f64>,
    /// The most messages that arrive together.
    pub burst: f64,
    /// Whether it is the delay queue of a dead-letter loop.
    pub delays: bool,
}

impl<'a> Backlog<'a> {
    /// `None` for a queue in which messages are meant to wait: one that parks or delays them.
    pub fn of(run: &Run<'a>, queue: usize) -> Option<Self> {
        let (scenario, part) = (run.scenario, run.queue(queue));
        // Work that is never committed comes back, so in a loop of rebalances only the lag shows the trend.
        let looping = scenario
            .consumers_of(queue)
            .find(|(index, group)| group.from.len() == 1 && super::groups::looping(run, *index).is_some());
        let waiting = match looping {
            Some((group, _)) => run.consumer(group).column("lag").to_vec(),
            None => sum(run.all(), ["ready", "prefetched", "incoming"].map(|name| part.column(name))),
        };
        if peak(&waiting, &run.all()) == 0.0 {
            return None;
        }
        let (settings, producers) = (&scenario.queues[queue], Vec::from_iter(scenario.producers_of(queue)));
        let expires =
            settings.ttl != crate::base::time::NEVER || producers.iter().any(|p| p.ttl != crate::base::time::NEVER);
        let rests = settings.parks || settings.waits_for.is_some() || expires;
        let delays = rests && scenario.consumers_of(queue).next().is_none();
        if delays && !is_turning_loop(run, queue) {
            return None;
        }
        let created = |producers: &[&Producer]| {
            let total = |name| sum(run.all(), producers.iter().map(|p| run.part(&["producer", &p.name]).column(name)));
            // What a rate limit holds back has not been sent.
            Vec::from_iter(total("created").iter().zip(total("waiting")).map(|(created, held)| created - held))
        };
        let is_sure = |producer: &&Producer| {
            let stops = routing::route(scenario, producer.to, &producer.routing_key, &producer.headers, false);
            stops.contains(&routing::Stop::Queue(queue))
        };
        let (batches, steady): (Vec<_>, Vec<_>) = producers.iter().partition(|p| p.is_batch(scenario.duration));
        let is_fed = scenario.is_next_stage(queue) || run.replays_into(queue, &run.all());
        let (arrivals, batched) = if !is_fed && !producers.is_empty() && producers.iter().all(is_sure) {
            (created(&steady), created(&batches))
        } else {
            // Behind a hash, a delay, a dead-letter route, a pipeline or a replay, only the queue knows what came and when.
            let came = sum(run.all(), [part.column("entered"), part.column("incoming")]);
            let sources = if producers.is_empty() { Vec::from_iter(&scenario.producers) } else { producers };
            match sources.iter().all(|producer| producer.is_batch(scenario.duration)) {
                true => (vec![0.0; came.len()], came),
                false => (came, created(&batches)),
            }
        };
        // A burst passes through the stages of a pipeline.
        let upstream = scenario.producers.iter().filter(|producer| is_fed && !producer.is_batch(scenario.duration));
        let burst = steady.iter().copied().chain(upstream).map(|producer| producer.burst).max().unwrap_or(1) as f64;
        let burst = burst.max(largest_batch_into(run, queue));
        Some(Self { queue, part, waiting, arrivals, batched, burst, delays })
    }

    /// The standard deviation of the number of arrivals, were they random.
    pub fn noise(&self, rows: &Rows) -> f64 {
        (gain(&self.arrivals, rows).max(1.0) * self.burst).sqrt()
    }

    /// How much it grew, leaving out what batches brought.
    pub fn growth(&self, rows: &Rows) -> f64 {
        gain(&self.waiting, rows) - gain(&self.batched, rows)
    }

    /// The messages that a TTL or a length limit kept from the consumers.
    pub fn shed(&self, run: &Run, rows: &Rows) -> f64 {
        let producers = run.scenario.producers_of(self.queue);
        let refused: f64 = producers.map(|p| run.part(&["producer", &p.name]).gain("refused", rows)).sum();
        refused + self.part.gain("dead.expired", rows) + self.part.gain("dead.maxlen", rows)
    }

    /// Each stretch from a low point to the peak that follows. What a limit sheds counts as having piled up.
    pub fn troubles(&self, run: &Run) -> Vec<Rows> {
        let sheds = self.shed(run, &run.all()) > 0.0;
        let step = |row: &Rows| self.growth(row) + if sheds { self.shed(run, row) } else { 0.0 };
        let steps: Vec<f64> = run.all().map(|row| step(&(row..row + 1))).collect();
        let is_trouble = |(rows, height): &(Rows, f64)| {
            let arriving = gain(&self.arrivals, rows) / run.seconds(rows);
            *height >= TROUBLE_MESSAGES.max(TROUBLE_DEVIATIONS * self.noise(rows)).max(TROUBLE_SECONDS * arriving)
                && arriving > 0.0
                && !load::is_chance(run, self, rows)
        };
        if run.scenario.consumers_of(self.queue).next().is_none() {
            return Vec::new();
        }
        rises(run, &steps).into_iter().filter(is_trouble).map(|(rows, _)| rows).collect()
    }
}

/// The most messages that a consumer of batches sends on or rejects into a queue together.
fn largest_batch_into(run: &Run, queue: usize) -> f64 {
    let batching = run.scenario.consumers.iter().filter(|consumer| consumer.batch.is_some());
    let feeding = batching.filter(|consumer| {
        let links = routing::dead_letter_links(run.scenario);
        routing::next_stage(run.scenario, consumer).contains(&queue)
            || consumer.parking_lot == Some(queue)
            || consumer.from.iter().any(|&source| links.contains(&(source, queue)))
    });
    feeding.map(|consumer| consumer.full_batch()).fold(1.0, f64::max)
}

/// Whether a delay queue is part of a dead-letter loop through a consumer, and has been turning for most of the run.
fn is_turning_loop(run: &Run, queue: usize) -> bool {
    if run.queue(queue).gain("dead.expired", &(0..run.all().end / 4)) == 0.0 {
        return false;
    }
    let links = routing::dead_letter_links(run.scenario);
    let mut consumed = run.scenario.consumers.iter().flat_map(|consumer| &consumer.from);
    consumed.any(|&work| links.contains(&(work, queue)) && links.contains(&(queue, work)))
}

/// Splits a level's steps into climbs, each with its height. A climb ends once half of it has been given back.
pub fn rises(run: &Run, steps: &[f64]) -> Vec<(Rows, f64)> {
    let mut rises = Vec::new();
    let (mut rows, mut level, mut height) = (0..0, 0.0, 0.0);
    for (row, step) in steps.iter().enumerate() {
        level += step;
        if level > height {
            (rows.end, height) = (row + 1, level);
        } else if level <= height / 2.0 {
            rises.extend((height > 0.0).then_some((rows, height)));
            (rows, level, height) = (row + 1..row + 1, 0.0, 0.0);
        }
    }
    rises.extend((height > 0.0).then_some((rows, height)));
    rises.into_iter().map(|(rows, height)| (steep_part(run, steps, rows, height), height)).collect()
}

/// Leaves out the wandering before a climb and on its plateau, which would blur its rates and its start.
fn steep_part(run: &Run, steps: &[f64], mut rows: Rows, height: f64) -> Rows {
    let gentle = height / run.seconds(&rows) / 4.0;
    let flattest = |order: &mut dyn Iterator<Item = usize>| {
        let excess = order.scan(0.0, |sum, row| {
            *sum += steps[row] - gentle * run.seconds(&(row..row + 1));
            Some(*sum)
        });
        [0.0].into_iter().chain(excess).enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(length, _)| length)
    };
    rows.start += flattest(&mut rows.clone());
    rows.end -= flattest(&mut rows.clone().rev());
    rows
}
