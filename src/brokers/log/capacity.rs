//! What a group's partitions allow.

use crate::scenario::{Consumer, NodeCapacity, Scenario};

pub fn usual_node(_: &Scenario) -> NodeCapacity {
    NodeCapacity { messages: 200_000.0, bytes: (200 << 20) as f64 }
}

pub fn capacity(scenario: &Scenario, consumer: &Consumer) -> f64 {
    let threads = scenario.usable_threads(consumer, consumer.instances as f64).unwrap_or(0.0);
    threads / (scenario.attempt_seconds(consumer) + scenario.limits_of(consumer).commit_seconds)
}
