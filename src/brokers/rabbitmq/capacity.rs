//! What RabbitMQ's nodes and prefetch windows allow.

use crate::base::time::seconds;
use crate::scenario::{Consumer, NodeCapacity, Scenario};

pub fn usual_node(scenario: &Scenario) -> NodeCapacity {
    let has_quorum = scenario.queues.iter().any(|queue| queue.quorum);
    NodeCapacity { messages: if has_quorum { 20_000.0 } else { 30_000.0 }, bytes: (200 << 20) as f64 }
}

/// A slot of the window is taken for the work and for a round trip.
pub fn capacity(scenario: &Scenario, consumer: &Consumer) -> f64 {
    let work = scenario.attempt_seconds(consumer);
    let unfilled = consumer.batch.as_ref().filter(|batch| batch.size as f64 > consumer.window());
    let held = work * consumer.full_batch() + unfilled.map_or(0.0, |batch| seconds(batch.wait));
    let each = (consumer.threads as f64 / work).min(consumer.window() / (held + seconds(scenario.broker.rtt)));
    scenario.instances_of(consumer) * each
}
