//! What Kafka's polls, commits and assignors allow.

use super::settings::{Assignor, Commit, KafkaGroup};
use crate::base::time::seconds;
use crate::brokers::GroupLimits;
use crate::scenario::{Consumer, Scenario};

pub fn group_limits(scenario: &Scenario, consumer: &Consumer) -> GroupLimits {
    let (group, rtt) = (consumer.own::<KafkaGroup>(), seconds(scenario.broker.rtt));
    GroupLimits {
        pools_topics: group.assignor != Assignor::Range,
        poll_records: group.max_poll_records as f64,
        poll_interval: group.max_poll_interval,
        is_orderly: false,
        sets_failures_aside: false,
        commit_seconds: match group.commit {
            Commit::Record => rtt / consumer.full_batch(),
            Commit::Batch | Commit::Before => rtt / group.max_poll_records as f64,
            Commit::Auto => 0.0,
        },
        sticky_bytes: 16_384.0,
    }
}
