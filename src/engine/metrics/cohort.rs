//! The latencies of the messages that were created in one span of time, and the healthy ones that never succeeded.

use std::ops::Range;

use indexmap::IndexMap;

use super::audit::Census;
use super::latency::Latencies;
use super::ledger::{Dropped, Fate, Message};
use super::meters::Meters;
use super::originals::OriginalFate;
use crate::base::path::Path;
use crate::base::time::Time;
use crate::results::{LatencySample, Measured, Results};
use crate::scenario::{Overflow, Scenario};

/// An unfinished message is stuck once it has outlived the slowest success by one in so many parts of the run.
const STUCK_PARTS: u64 = 20;
/// Long waits for a retry are bad luck, unless one in so many messages has one.
const UNLUCKY_PARTS: u64 = 100;
/// A queue is behind if it has so many messages, and would need one in so many parts of the run to work them off.
const BEHIND_MESSAGES: f64 = 20.0;
const BEHIND_PARTS: usize = 10;

pub struct Cohort {
    pub created: Range<Time>,
    pub by_producer: Vec<Latencies>,
    /// Empty if there is only one consumer, whose successes are then the producers' added up.
    pub by_consumer: Vec<Latencies>,
}

/// What is known when a run has ended.
pub struct Ending<'a> {
    pub scenario: &'a Scenario,
    pub meters: &'a Meters,
    pub census: &'a Census,
    /// With the counts and the findings.
    pub measured: &'a Measured,
}

impl Cohort {
    /// One sample for `total`, one for `original` if messages fan out, and one for each producer and consumer.
    /// Unfinished messages count at the age that
    /// they have reached, so that a stuck system never looks fast.
    pub fn samples(mut self, dropped: &Dropped, ending: &Ending) -> IndexMap<Path, LatencySample> {
        let Ending { scenario, meters, census, measured } = ending;
        if scenario.consumers.len() == 1 {
            self.by_consumer.push(sum(&self.by_producer));
        }
        let emptied = |parts: &[Latencies]| Vec::from_iter(parts.iter().map(Latencies::emptied));
        let (mut stuck_by_producer, mut stuck_by_consumer) = (emptied(&self.by_producer), emptied(&self.by_consumer));
        let slowest = Vec::from_iter(self.by_producer.iter().map(Latencies::most));
        let (queue_is_behind, grows_elsewhere) = behind(scenario, measured);
        let is_old = |message: &Message| {
            meters.now - message.created > slowest[usize::from(message.producer)] + meters.now / STUCK_PARTS
        };
        let old_retries = meters.ledger.messages().filter(|(_, m)| m.is_retrying() && m.is_healthy() && is_old(m));
        let retries_are_stuck = old_retries.count() as u64 > meters.ledger.total / UNLUCKY_PARTS;
        let originals = meters.ledger.originals.as_ref().filter(|_| scenario.follows_originals());
        let mut stuck_originals = rustc_hash::FxHashSet::default();
        for (id, message) in meters.ledger.messages() {
            if message.fate() != Fate::Unfinished || !self.created.contains(&message.created) {
                continue;
            }
            let (age, producer) = (meters.now - message.created, usize::from(message.producer));
            let consumers = census.awaiting(id, message);
            self.by_producer[producer].record(age);
            consumers.iter().for_each(|&consumer| self.by_consumer[usize::from(consumer)].record(age));
            let is_behind = grows_elsewhere
                || census.queue_of(id).map_or(queue_is_behind.contains(&true), |queue| queue_is_behind[queue]);
            if message.is_healthy() && (is_behind || is_old(message) && (retries_are_stuck || !message.is_retrying())) {
                stuck_by_producer[producer].record(age);
                stuck_originals.extend(originals.map(|originals| originals.of(id)));
                consumers.iter().for_each(|&consumer| stuck_by_consumer[usize::from(consumer)].record(age));
            }
        }

        let sample = |latencies: &Latencies, stuck: &Latencies, lost, parked| LatencySample {
            latencies: latencies.distribution(),
            stuck: stuck.distribution(),
            lost,
            parked,
        };
        let (lost, parked) = (dropped.lost.iter().sum::<u64>(), dropped.parked.iter().sum::<u64>());
        let total = sample(&sum(&self.by_producer), &sum(&stuck_by_producer), lost, parked);
        let mut samples = IndexMap::from([(Path::new(&["total"]), total)]);
        if let Some(originals) = originals {
            let (all, stuck) = originals.latencies(&self.created, meters.now, |index| stuck_originals.contains(&index));
            let (lost, parked) =
                (lost.min(originals.count(OriginalFate::Lost)), parked.min(originals.count(OriginalFate::Parked)));
            samples.insert(Path::new(&["original"]), sample(&all, &stuck, lost, parked));
        }
        for (index, producer) in scenario.producers.iter().enumerate() {
            let (lost, parked) = (dropped.lost[index], dropped.parked[index]);
            let sample = sample(&self.by_producer[index], &stuck_by_producer[index], lost, parked);
            samples.insert(Path::new(&["producer", &producer.name]), sample);
        }
        for (index, consumer) in scenario.consumers.iter().enumerate() {
            let most = if lost + parked == 0 { 0 } else { shortfall(scenario, &measured.results, index) };
            let sample = sample(&self.by_consumer[index], &stuck_by_consumer[index], lost.min(most), parked.min(most));
            samples.insert(Path::new(&["consumer", &consumer.name]), sample);
        }
        samples
    }
}

/// For each queue whether its backlog is growing or far from worked off, and whether one grows outside the queues.
fn behind(scenario: &Scenario, measured: &Measured) -> (Vec<bool>, bool) {
    let findings = measured.findings.iter().filter(|finding| finding.kind == "growing-backlog");
    let subjects = std::collections::BTreeSet::from_iter(findings.flat_map(|finding| finding.places()));
    let queues = scenario.queues.iter().enumerate().map(|(index, queue)| {
        let path = Path::new(&["queue", &queue.name]);
        let acked = measured.series.at(&path.child("acked"));
        let lately = acked.iter().rev().nth(acked.len().div_ceil(BEHIND_PARTS)).zip(acked.last());
        let batches = scenario.consumers_of(index).map(|(_, c)| scenario.instances_of(c) * (c.full_batch() - 1.0));
        let waiting = ["ready", "prefetched", "incoming"].map(|gauge| measured.results.at(&path.child(gauge)));
        let waiting = batches.reduce(|a, b| a + b).map_or(0.0, |gathering| waiting.iter().sum::<f64>() - gathering);
        subjects.contains(&path) || lately.is_some_and(|(then, now)| waiting >= BEHIND_MESSAGES.max(now - then))
    });
    (queues.collect(), subjects.iter().any(|subject| subject.0.first().is_none_or(|owner| owner != "queue")))
}

/// The most messages that can have been dropped on their way to a consumer. A loss in another branch is not its own.
fn shortfall(scenario: &Scenario, results: &Results, consumer: usize) -> u64 {
    let queues = &scenario.consumers[consumer].from;
    let rivals = scenario.consumers.iter().filter(|rival| rival.from.iter().any(|queue| queues.contains(queue)));
    let succeeded: f64 = rivals.map(|rival| results.at(&Path::new(&["consumer", &rival.name, "succeeded"]))).sum();
    let left = queues.iter().map(|&queue| &scenario.queues[queue]).map(|queue| {
        let figure = |name| results.at(&Path::new(&["queue", &queue.name, name]));
        let refused = if queue.overflow == Overflow::DropHead { 0.0 } else { results.value("total.lost_by.refused") };
        figure("entered") - figure("depth") + refused
    });
    (left.sum::<f64>() + results.value("total.lost_by.restart") - succeeded) as u64
}

fn sum(parts: &[Latencies]) -> Latencies {
    let mut sum = parts[0].clone();
    parts[1..].iter().for_each(|part| sum.add(part));
    sum
}
