//! What a group's partitions allow.

use crate::scenario::{Consumer, Scenario};

pub fn capacity(scenario: &Scenario, consumer: &Consumer) -> f64 {
    let threads = scenario.usable_threads(consumer, consumer.instances as f64).unwrap_or(0.0);
    threads / (scenario.attempt_seconds(consumer) + scenario.limits_of(consumer).commit_seconds)
}
