//! The remedies that topics and their groups have in common.

use super::LogProducer;
use crate::brokers::Cause::*;
use crate::brokers::remedy::{Case, lengthen, one, raise, set};
use crate::results::{Assignment, Remedy};
use crate::scenario::{Producer, Topic};

const COUNT_MAX: u64 = 10_000;

pub fn remedies(case: &Case) -> Vec<Option<Remedy>> {
    match case.cause {
        TooFewThreads => scale(case),
        HotPartition => {
            // One key stays in one partition, however many there are.
            let is_one_key =
                case.scenario.producers_of(case.queue).any(|it| it.keys.is_some_and(|keys| keys.count == 1));
            vec![more_threads(case), more_of_both(case).filter(|_| !is_one_key), spread(case)]
        }
        Unassigned => vec![more_partitions(case, case.instances()), more_threads(case)],
        Lost("retention") => {
            let topic = &case.scenario.topics[case.scenario.topic_of(case.queue)];
            vec![lengthen("keep records for longer", topic.retention, 3.0, |time| {
                set(&["topic", &topic.name], "retention", time)
            })]
        }
        _ => Vec::new(),
    }
}

fn spread(case: &Case) -> Option<Remedy> {
    let by_key = |it: &&Producer| it.keys.is_some() && !it.own.or_default::<LogProducer>().spreads;
    let producers = case.scenario.producers_of(case.queue).filter(by_key);
    let settings = Vec::from_iter(producers.map(|it| set(&["producer", &it.name], "route", "spread")));
    one("give up the order of each key, and spread the messages", settings)
}

/// A partition has one reader, so instances beyond the partitions do not help.
fn scale(case: &Case) -> Vec<Option<Remedy>> {
    let partitions = case.scenario.partitions_of(case.consumer).unwrap_or(1.0);
    let is_orderly = case.scenario.limits_of(case.consumer).is_orderly;
    let readers = case.instances() * if is_orderly { case.consumer.threads } else { 1 };
    if is_orderly && readers as f64 > partitions {
        return vec![more_partitions(case, (partitions * case.need()) as u64), more_of_both(case)];
    }
    let more_instances = case.more_instances(partitions as u64);
    match readers as f64 * case.need() <= partitions {
        true => vec![more_instances, more_threads(case), more_of_both(case)],
        false => vec![more_of_both(case), more_threads(case), more_instances],
    }
}

fn topics<'a>(case: &'a Case) -> impl Iterator<Item = &'a Topic> {
    case.consumer.from.iter().map(|&queue| &case.scenario.topics[case.scenario.topic_of(queue)])
}

fn with_partitions(case: &Case, count: u64) -> Vec<Assignment> {
    let fewer = topics(case).filter(|topic| topic.partitions < count);
    fewer.map(|topic| set(&["topic", &topic.name], "partitions", count)).collect()
}

fn more_partitions(case: &Case, wanted: u64) -> Option<Remedy> {
    let now = topics(case).map(|topic| topic.partitions).min()?;
    raise("add partitions", now, (wanted as f64 / now as f64 / 1.15, COUNT_MAX), |count| with_partitions(case, count))
}

/// Gives every instance the same number of partitions, since the one with the most sets the pace.
pub fn more_of_both(case: &Case) -> Option<Remedy> {
    let partitions = topics(case).map(|topic| topic.partitions).max()?;
    raise(
        "add instances and partitions together",
        partitions,
        ((case.need() * case.instances().min(partitions) as f64 / partitions as f64).max(1.0), COUNT_MAX),
        |count| {
            let count = count.max(case.instances());
            let instances = (count > case.instances()).then(|| case.with_instances(count));
            instances.into_iter().chain(with_partitions(case, partitions.next_multiple_of(count))).collect()
        },
    )
}

pub fn more_threads(case: &Case) -> Option<Remedy> {
    let limits = case.scenario.limits_of(case.consumer);
    let (most, threads) = ((limits.poll_records as u64).min(COUNT_MAX), |count| vec![case.own("threads", count)]);
    let is_useless = limits.is_orderly && case.scenario.is_partition_bound(case.consumer, case.instances() as f64);
    raise("add threads", case.consumer.threads, (case.need(), most), threads).filter(|_| !is_useless)
}
