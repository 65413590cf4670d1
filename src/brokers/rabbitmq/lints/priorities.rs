//! Lints on priorities that order nothing.

use crate::brokers::lint::Flaw;
use crate::scenario::{Queue, Scenario, Version, routing};

pub fn idle(scenario: &Scenario) -> Vec<Flaw> {
    let orders = |queue: &Queue| queue.max_priority > 0 || queue.quorum && scenario.broker.version != Version::V3_13;
    let ordering = (0..scenario.queues.len()).filter(|&queue| orders(&scenario.queues[queue]));
    // A message may reach such a queue at once, or later as a dead letter.
    let before_priorities = routing::upstream(scenario, ordering.collect());
    let senders = Vec::from_iter(scenario.producers.iter().filter(|producer| producer.priority.is_some()));
    let mut flaws = Vec::new();
    for producer in &senders {
        if routing::reachable(scenario, producer.to, &producer.routing_key, &producer.headers)
            .is_disjoint(&before_priorities)
        {
            let (reason, fix) = ("no queue that it reaches has priorities", "give a classic queue a `max_priority`");
            flaws.push(Flaw::idle(&["producer", &producer.name, "priority"], reason, fix));
        }
    }
    for queue in scenario.queues.iter().filter(|queue| queue.max_priority > 0 && senders.is_empty()) {
        let (reason, fix) = ("no message has a priority", "give a producer a `priority`");
        flaws.push(Flaw::idle(&["queue", &queue.name, "max_priority"], reason, fix));
    }
    flaws
}
