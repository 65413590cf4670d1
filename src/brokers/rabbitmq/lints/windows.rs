//! Lints on what a consumer holds unacked, and for how long.

use crate::base::time::{NEVER, seconds};
use crate::base::units::{Unit, show_time};
use crate::brokers::lint::Flaw;
use crate::scenario::{Consumer, Scenario, Version};

pub fn batch_over_prefetch(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |consumer: &Consumer| {
        let batch = consumer.batch.as_ref().filter(|batch| batch.size as f64 > consumer.window())?;
        let (name, size, window) = (&consumer.name, batch.size, consumer.window());
        let cause = format!("a batch of {size} never fills, because `{name}` may hold only {window} unacked");
        let fix = format!("raise `prefetch` to {} or more", size * consumer.threads);
        Some(Flaw::new(&["consumer", name, "batch", "size"], cause, &fix))
    };
    scenario.consumers.iter().filter_map(flaw).collect()
}

/// The timeout runs from the delivery, so the wait in a full window counts as well as the work.
pub fn outlasts_timeout(scenario: &Scenario) -> Vec<Flaw> {
    let timeout = scenario.broker.consumer_timeout;
    let is_timed = |&queue: &usize| scenario.broker.version < Version::V4_3 || scenario.queues[queue].quorum;
    let flaw = |consumer: &Consumer| {
        let work = scenario.attempt_seconds(consumer) * consumer.full_batch();
        let turns = (consumer.window() / consumer.full_batch() / consumer.threads as f64).ceil();
        let (key, what, takes, fix) = if work > seconds(timeout) {
            ("processing", "an attempt", work, "split the work, or raise `consumer_timeout`")
        } else if turns.is_finite() && turns * work > seconds(timeout) {
            ("prefetch", "a full prefetch window", turns * work, "lower `prefetch`, or raise `consumer_timeout`")
        } else {
            return None;
        };
        let (name, takes, timeout) = (&consumer.name, Unit::Seconds.show(takes), show_time(timeout));
        let cause = format!("{what} takes `{name}` {takes}, and the broker closes its channel after {timeout}");
        Some(Flaw::new(&["consumer", name, key], cause, fix))
    };
    let timed = |consumer: &&Consumer| timeout != NEVER && !consumer.auto_ack && consumer.from.iter().any(is_timed);
    scenario.consumers.iter().filter(timed).filter_map(flaw).collect()
}

pub fn outlasts_heartbeat(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |consumer: &Consumer| {
        let (work, heartbeat) = (scenario.attempt_seconds(consumer) * consumer.full_batch(), scenario.broker.heartbeat);
        let cause = format!(
            "an attempt holds up the heartbeats of `{}` for {}, and the broker may close its connection after twice {}",
            consumer.name,
            Unit::Seconds.show(work),
            show_time(heartbeat)
        );
        (consumer.blocks_heartbeat && work > 2.0 * seconds(heartbeat)).then(|| {
            Flaw::new(
                &["consumer", &consumer.name, "blocks_heartbeat"],
                cause,
                "do the work on another thread, or raise `broker.heartbeat`",
            )
        })
    };
    scenario.consumers.iter().filter_map(flaw).collect()
}
