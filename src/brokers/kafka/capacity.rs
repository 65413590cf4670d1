//! What Kafka's polls, commits and assignors allow.

use super::settings::{Assignor, BATCH_BYTES, Commit, KafkaGroup, RECORD_OVERHEAD};
use crate::base::time::seconds;
use crate::brokers::GroupLimits;
use crate::scenario::{Consumer, Scenario};

pub fn group_limits(scenario: &Scenario, consumer: &Consumer) -> GroupLimits {
    let (group, rtt) = (consumer.own::<KafkaGroup>(), seconds(scenario.broker.rtt));
    let records = poll_records(scenario, consumer) as f64;
    GroupLimits {
        pools_topics: group.assignor != Assignor::Range,
        poll_records: records,
        poll_interval: group.max_poll_interval,
        is_orderly: false,
        sets_failures_aside: false,
        commit_seconds: match group.commit {
            Commit::Record => rtt / consumer.full_batch(),
            Commit::Batch | Commit::Before => rtt / records,
            Commit::Auto => 0.0,
        },
        sticky_bytes: BATCH_BYTES as f64,
    }
}

/// The most records in one poll. A fetch of large records holds fewer than `max_poll_records`.
pub fn poll_records(scenario: &Scenario, consumer: &Consumer) -> u64 {
    let group = consumer.own::<KafkaGroup>();
    let smallest = scenario.producers.iter().map(|producer| producer.size).min().unwrap_or(0) + RECORD_OVERHEAD;
    let topics = consumer.from.iter().filter_map(|&queue| scenario.queues[queue].topic);
    let fewest = consumer.autoscale.map_or(consumer.instances, |limits| limits.min).max(1);
    let partitions: u64 = topics.map(|topic| scenario.topics[topic].partitions.div_ceil(fewest)).sum();
    (group.max_partition_fetch_bytes / smallest).max(1).saturating_mul(partitions).min(group.max_poll_records)
}
