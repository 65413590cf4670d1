//! Lints on the consumer groups of Kafka and RocketMQ.

use super::Flaw;
use super::handling::{fails_transiently, meets_poison};
use crate::base::time::{NEVER, seconds};
use crate::base::units::{Unit, show_time};
use crate::brokers::kafka::settings::KafkaGroup;
use crate::scenario::{Consumer, Kind, Scenario, Via};

/// Looks at the end of the run, when all partitions have been added.
pub fn too_many_members(scenario: &Scenario) -> Vec<Flaw> {
    let settings = scenario.settings_at(scenario.duration - 1, |event| event.lasts == NEVER);
    let flaw = |consumer: &Consumer| {
        let partitions = settings.partitions_of(consumer)?;
        let (key, most) =
            consumer.autoscale.map_or(("instances", consumer.instances), |limits| ("autoscale", limits.max));
        let (name, idle) = (&consumer.name, most as f64 - partitions);
        let cause =
            format!("`{name}` has up to {most} instances and partitions for {partitions}, so {idle} would get nothing");
        let fix = "raise `partitions`, or run no more instances than that";
        (idle > 0.0).then(|| Flaw::new(&["consumer", name, key], cause, fix))
    };
    settings.consumers.iter().filter_map(flaw).collect()
}

/// Any backlog fills a poll, so the full one counts even if polls are usually small.
pub fn slow_poll(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |(index, consumer): (usize, &Consumer)| {
        let (records, interval) =
            (consumer.own::<KafkaGroup>().max_poll_records, consumer.own::<KafkaGroup>().max_poll_interval);
        let turn = scenario.attempt_seconds(consumer) * consumer.full_batch().min(records as f64);
        let poll = turn * (records as f64 / consumer.full_batch() / consumer.threads as f64).ceil();
        let retried =
            fails_transiently(scenario, index) || meets_poison(scenario, index) && consumer.on_poison.is_none();
        let sleeps = consumer.retry.as_ref().filter(|retry| retry.via == Via::Sleep && retried).map_or(0.0, |retry| {
            let listed = retry.attempts.saturating_sub(1).min(1000) as u32;
            (1..=listed).map(|number| retry.plain_wait(number) / 1e9 + turn).sum()
        });
        // A member polls between seeks, so only the longest wait counts.
        let longest_wait =
            consumer.retry.as_ref().filter(|retry| retry.via == Via::Seek && retried).map_or(0.0, |retry| {
                let listed = retry.attempts.saturating_sub(1).min(1000) as u32;
                (1..=listed).map(|number| retry.plain_wait(number) / 1e9).fold(0.0, f64::max)
            });
        let (key, what, takes, fix) = if turn > seconds(interval) {
            ("processing", "one attempt".into(), turn, "split the work, or raise `max_poll_interval`")
        } else if poll > seconds(interval) {
            let fix = "lower `max_poll_records`, or raise `max_poll_interval`";
            ("max_poll_records", format!("a full poll of {records} records"), poll, fix)
        } else if turn + sleeps > seconds(interval) {
            let fix = "retry via \"seek\" or \"retry-topics\", or raise `max_poll_interval`";
            ("retry", "a record that keeps failing".into(), turn + sleeps, fix)
        } else if turn + longest_wait > seconds(interval) {
            let fix = "shorten the longest wait with `cap`, or raise `max_poll_interval`";
            ("retry", "an attempt with its longest wait".into(), turn + longest_wait, fix)
        } else {
            return None;
        };
        let (name, takes, interval) = (&consumer.name, Unit::Seconds.show(takes), show_time(interval));
        let cause = format!("{what} takes `{name}` {takes}, and a member is evicted after {interval}");
        Some(Flaw::new(&["consumer", name, key], cause, fix))
    };
    scenario.consumers.iter().enumerate().filter(|_| scenario.broker.kind == Kind::Kafka).filter_map(flaw).collect()
}
