//! Lints on what consumers do when an attempt fails.

use super::Flaw;
use crate::base::time::NEVER;
use crate::brokers::rocketmq::settings::RocketMqGroup;
use crate::scenario::dial::Owner;
use crate::scenario::{Consumer, Disposal, Jitter, Kind, Scenario, ServiceState, UNLIMITED, Version, Via};

/// Whether this consumer can meet a failure other than poison.
pub fn fails_transiently(scenario: &Scenario, index: usize) -> bool {
    let consumer = &scenario.consumers[index];
    let conflicts = consumer.sees_keys && consumer.store.write.can_conflict() && !consumer.store.ignores_conflicts;
    conflicts || meets_faults(scenario, index)
}

/// Whether it can meet a transient failure that may last. A conflict cannot, because one of the writers has won.
fn meets_faults(scenario: &Scenario, index: usize) -> bool {
    let consumer = &scenario.consumers[index];
    let call_fails = consumer.calls.iter().any(|call| {
        let service = &scenario.services[call.service];
        call.timeout != NEVER
            || service.failure > 0.0
            || service.max_waiting != UNLIMITED
                && (service.concurrency != UNLIMITED || scenario.is_turned(Owner::Service, call.service, "concurrency"))
            || service.rate_limit.is_finite()
            || service.state == ServiceState::Down
            || ["failure", "state", "max_waiting", "rate_limit"]
                .iter()
                .any(|key| scenario.is_turned(Owner::Service, call.service, key))
    });
    call_fails || consumer.failure > 0.0 || scenario.is_turned(Owner::Consumer, index, "failure")
}

pub fn meets_poison(scenario: &Scenario, index: usize) -> bool {
    scenario.consumers[index].poison > 0.0
        || scenario.is_turned(Owner::Consumer, index, "poison")
        || scenario.sends_poison()
}

/// Whether the scenario lets this consumer end a failed message in this way.
pub fn disposes(scenario: &Scenario, index: usize, disposal: Disposal) -> bool {
    disposes_given(scenario, index, disposal, fails_transiently(scenario, index))
}

fn disposes_given(scenario: &Scenario, index: usize, disposal: Disposal, fails: bool) -> bool {
    let (consumer, meets_poison) = (&scenario.consumers[index], meets_poison(scenario, index));
    let gives_up = consumer.retry.as_ref().is_none_or(|retry| retry.attempts != UNLIMITED || retry.budget.is_some());
    consumer.on_failure == disposal && gives_up && (fails || meets_poison && consumer.on_poison.is_none())
        || meets_poison && consumer.on_poison == Some(disposal)
}

/// Whether a queue's delivery limit ends this consumer's requeues.
pub fn is_limited(scenario: &Scenario, consumer: &Consumer, queue: usize) -> bool {
    scenario.queues[queue].delivery_limit.is_some_and(|limit| limit != UNLIMITED)
        && (scenario.broker.version < Version::V4_3 || consumer.requeue_by_reject)
}

pub fn unlimited_requeue(scenario: &Scenario) -> Vec<Flaw> {
    let requeuers = scenario
        .consumers
        .iter()
        .enumerate()
        .filter(|(index, _)| disposes_given(scenario, *index, Disposal::Requeue, meets_faults(scenario, *index)));
    let flaw = |(_, consumer): (usize, &Consumer)| {
        let key = if consumer.on_failure == Disposal::Requeue { "on_failure" } else { "on_poison" };
        if scenario.broker.kind.is_log() {
            let (does, fix) = match scenario.broker.kind {
                Kind::Kafka => (
                    "seeks back with no limit, so a record that keeps failing blocks its partition",
                    "set it to \"reject\", retry via \"seek\", and name a `dead_letter` topic",
                ),
                _ if consumer.own::<RocketMqGroup>().max_reconsume_times != UNLIMITED => return None,
                _ if consumer.own::<RocketMqGroup>().orderly => (
                    "retries with no limit, so a message that keeps failing blocks its queue",
                    "set `max_reconsume_times`",
                ),
                _ => {
                    ("retries with no limit, so a message that keeps failing never leaves", "set `max_reconsume_times`")
                }
            };
            return Some(Flaw::new(&["consumer", &consumer.name, key], format!("`{}` {does}", consumer.name), fix));
        }
        let queue = &scenario.queues[*consumer.from.iter().find(|&&queue| !is_limited(scenario, consumer, queue))?];
        let fix = match queue.delivery_limit {
            Some(limit) if limit != UNLIMITED => "4.3 does not count a nack, so set requeue_with = \"basic.reject\"",
            _ => "set on_failure = \"reject\" with a `retry`, or use a quorum queue with a `delivery_limit`",
        };
        let cause = format!(
            "`{}` requeues to `{}` with no limit, so a message that keeps failing spins",
            consumer.name, queue.name
        );
        Some(Flaw::new(&["consumer", &consumer.name, key], cause, fix))
    };
    requeuers.filter_map(flaw).collect()
}

pub fn no_jitter(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |consumer: &Consumer| {
        let retry = consumer.retry.as_ref()?;
        // A seek holds up its whole member, so failed records return one at a time.
        let sets_its_waits = !matches!(retry.via, Via::Republish | Via::DeadLetter | Via::RetryTopics | Via::Seek);
        let fix = match retry.plain_wait(1) > 0.0 {
            true => "add jitter = \"30%\"",
            false => "wait before a retry, as with base = \"1s\", and add jitter = \"30%\"",
        };
        let cause =
            format!("`{}` retries with no jitter, so messages that fail together return together", consumer.name);
        (sets_its_waits && retry.attempts > 1 && retry.jitter == Jitter::None)
            .then(|| Flaw::new(&["consumer", &consumer.name, "retry"], cause, fix))
    };
    scenario.consumers.iter().filter_map(flaw).collect()
}
