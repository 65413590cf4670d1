//! Kafka's own lints.

use super::capacity::poll_records;
use super::settings::{Assignor, KafkaGroup};
use crate::base::time::{MINUTE, SECOND, seconds};
use crate::base::units::{Unit, show_time};
use crate::brokers::lint::{Flaw, Rule, fails_transiently, meets_poison, requeuers};
use crate::brokers::log::lints;
use crate::scenario::{Consumer, Scenario, Via};

pub const RULES: &[Rule] = &[
    ("no-dead-letter", lints::missing_target),
    ("dead-letter-cycle-endless", lints::endless_cycles),
    ("unlimited-requeue", unlimited_seeks),
    ("more-consumers-than-partitions", lints::too_many_members),
    ("poll-outlasts-interval", slow_poll),
    ("threads-are-not-concurrency", threads_beyond_partitions),
    ("session-out-of-range", refused_sessions),
    ("static-members-surge", static_surge),
];

fn static_surge(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |event: &crate::scenario::Event| {
        let consumer = &scenario.consumers[event.deploy.filter(|deploy| deploy.surge.rounded_up(1) > 0)?.consumer];
        let cause = format!(
            "each new instance of `{}` takes over the id of one that is still running, which a StatefulSet cannot do",
            consumer.name
        );
        consumer
            .keeps_its_place
            .then(|| Flaw::new(&["event", &event.name, "deploy"], cause, "set `surge = 0` and `unavailable = 1`"))
    };
    scenario.events.iter().filter_map(flaw).collect()
}

/// With no more threads than partitions, both readings have about the same capacity.
fn threads_beyond_partitions(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |consumer: &Consumer| {
        let (name, partitions) = (&consumer.name, scenario.partitions_of(consumer)?);
        let threads = consumer.instances.max(1) * consumer.threads;
        let cause = format!(
            "`{name}` handles up to {threads} records at once, which takes a thread pool in your own code. With Spring's \
             `concurrency`, only {partitions} would work, one for each partition"
        );
        let fix = "if this is Spring's `concurrency`, multiply `instances` by it and remove `threads`";
        (consumer.threads > 1 && threads as f64 > partitions)
            .then(|| Flaw::new(&["consumer", name, "threads"], cause, fix))
    };
    scenario.consumers.iter().filter_map(flaw).collect()
}

fn refused_sessions(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |consumer: &Consumer| {
        let group = consumer.own::<KafkaGroup>();
        let (least, most, fix) = match group.assignor {
            Assignor::Uniform => (
                45 * SECOND,
                MINUTE,
                "with `uniform` only the broker can set it, as `group.consumer.session.timeout.ms`",
            ),
            _ => (6 * SECOND, 30 * MINUTE, "stay in that range, or change the broker's `group.min.session.timeout.ms`"),
        };
        let (cause, fix) = if !(least..=most).contains(&group.session_timeout) {
            (format!("by default a broker allows only sessions from {} to {}", show_time(least), show_time(most)), fix)
        } else if group.heartbeat_interval >= group.session_timeout {
            ("a client refuses a session that is no longer than its heartbeat".into(), "lower `heartbeat_interval`")
        } else {
            return None;
        };
        Some(Flaw::new(&["consumer", &consumer.name, "session_timeout"], cause, fix))
    };
    scenario.consumers.iter().filter_map(flaw).collect()
}

fn unlimited_seeks(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |(Consumer { name, .. }, key): (&Consumer, &str)| {
        let cause = format!("`{name}` seeks back with no limit, so a record that keeps failing blocks its partition");
        let fix = "set it to \"reject\", retry via \"seek\", and name a `dead_letter` topic";
        Flaw::new(&["consumer", name, key], cause, fix)
    };
    requeuers(scenario).map(flaw).collect()
}

/// Any backlog fills a poll, so the full one counts even if polls are usually small.
fn slow_poll(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |(index, consumer): (usize, &Consumer)| {
        let (records, interval) = (poll_records(scenario, consumer), consumer.own::<KafkaGroup>().max_poll_interval);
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
    scenario.consumers.iter().enumerate().filter_map(flaw).collect()
}
