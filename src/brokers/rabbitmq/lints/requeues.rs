//! Lints on requeues that no delivery limit ends.

use crate::brokers::lint::{Flaw, requeuers};
use crate::scenario::{Consumer, Scenario, UNLIMITED, Version};

/// Whether a queue's delivery limit ends this consumer's requeues.
pub fn is_limited(scenario: &Scenario, consumer: &Consumer, queue: usize) -> bool {
    scenario.queues[queue].delivery_limit.is_some_and(|limit| limit != UNLIMITED)
        && (scenario.broker.version < Version::V4_3 || consumer.requeue_by_reject)
}

pub fn unlimited(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |(consumer, key): (&Consumer, &str)| {
        let queue = &scenario.queues[*consumer.from.iter().find(|&&queue| !is_limited(scenario, consumer, queue))?];
        let fix = match queue.delivery_limit {
            Some(limit) if limit != UNLIMITED => "4.3 does not count a nack, so set requeue_with = \"basic.reject\"",
            _ => "set on_failure = \"reject\" with a `retry`, or use a quorum queue with a `delivery_limit`",
        };
        let (name, queue) = (&consumer.name, &queue.name);
        let cause = format!("`{name}` requeues to `{queue}` with no limit, so a message that keeps failing spins");
        Some(Flaw::new(&["consumer", name, key], cause, fix))
    };
    requeuers(scenario).filter_map(flaw).collect()
}
