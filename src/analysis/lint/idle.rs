//! Settings that are accepted, but that nothing else in the scenario lets take effect.

use std::collections::BTreeSet;

use crate::base::time::{NEVER, SECOND};
use crate::brokers::lint::{Flaw, disposes, fails_transiently};
use crate::scenario::variable::Owner;
use crate::scenario::{Autoscale, Disposal, Overflow, ScalingRule, Scenario, UNLIMITED, Write};

pub fn settings(scenario: &Scenario) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    let mut idle = |path: &[&str], reason: &str, fix: &str| flaws.push(Flaw::idle(path, reason, fix));
    let has_changes = scenario.events.iter().any(|event| !event.changes.is_empty());
    let calls = scenario.consumers.iter().flat_map(|consumer| &consumer.calls);
    let timed = BTreeSet::from_iter(calls.filter(|call| call.timeout != NEVER).map(|call| call.service));
    for (index, producer) in scenario.producers.iter().enumerate() {
        let is_steady =
            !producer.poisson && producer.burst == 1 && !scenario.is_changed(Owner::Producer, index, "rate");
        let is_fixed = producer.resend.is_none() && !scenario.is_changed(Owner::Producer, index, "rate_limit");
        if is_steady
            && producer.trace.is_none()
            && is_fixed
            && producer.rate_limit.is_finite()
            && producer.rate_limit >= producer.rate
        {
            idle(&["producer", &producer.name, "rate_limit"], "its constant `rate` is no higher", "lower it");
        }
    }
    for (index, queue) in scenario.queues.iter().enumerate() {
        let is_limit = |key, limit| limit != UNLIMITED || scenario.is_changed(Owner::Queue, index, key);
        let limited = is_limit("max_length", queue.max_length) || is_limit("max_bytes", queue.max_bytes);
        if queue.overflow != Overflow::DropHead && !limited && !queue.at_least_once {
            idle(&["queue", &queue.name, "overflow"], "the queue has no limit", "set `max_length` or `max_bytes`");
        }
    }
    for (index, consumer) in scenario.consumers.iter().enumerate() {
        // A store's `hop` takes its time with or without keys.
        if consumer.store.write != Write::Overwrite && !consumer.sees_keys {
            let fix = "give its producers `keys`";
            idle(&["consumer", &consumer.name, "store", "write"], "none of its messages has a key", fix);
        }
        if consumer.breaker.is_some() && !fails_transiently(scenario, index) {
            let fix = "describe the failures that it guards against";
            idle(&["consumer", &consumer.name, "breaker"], "it counts no poison, and nothing else can fail", fix);
        }
        let is_pinned = consumer
            .autoscale
            .is_some_and(|limits| (limits.min, limits.max) == (consumer.instances, consumer.instances));
        if is_pinned && !has_changes {
            idle(&["consumer", &consumer.name, "autoscale"], "`min` and `max` are both `instances`", "raise `max`");
        }
        if let Some(Autoscale { min: 1.., rule: ScalingRule::Kubernetes(rule), .. }) = consumer.autoscale
            && !scenario.is_changed(Owner::Consumer, index, "autoscale.min")
        {
            let changed = [
                ("polling", rule.polling != 30 * SECOND),
                ("activation", rule.activation > 0.0),
                ("cooldown", rule.cooldown != rule.scale_down_after),
            ];
            for (key, _) in changed.into_iter().filter(|key| key.1) {
                idle(&["consumer", &consumer.name, "autoscale", key], "the count never goes to 0", "set `min = 0`");
            }
        }
        if consumer.startup > 0 && consumer.autoscale.is_none() && !scenario.deploys(index) {
            idle(
                &["consumer", &consumer.name, "startup"],
                "no deploy or autoscaler starts an instance",
                "add a `deploy`",
            );
        }
        if consumer.requeue_by_reject && !disposes(scenario, index, Disposal::Requeue) {
            let fix = "describe the failures that it requeues";
            idle(&["consumer", &consumer.name, "requeue_with"], "it never requeues", fix);
        }
    }
    for (index, service) in scenario.services.iter().enumerate() {
        let has_line = service.concurrency != UNLIMITED || scenario.is_changed(Owner::Service, index, "concurrency");
        if service.max_waiting != UNLIMITED && !has_line {
            let reason = "no call waits while `concurrency` is unlimited";
            idle(&["service", &service.name, "max_waiting"], reason, "set `concurrency`");
        }
        if service.cancel_on_timeout && !timed.contains(&index) {
            let fix = "give its calls a `timeout`";
            idle(&["service", &service.name, "cancel_on_timeout"], "no call to it can time out", fix);
        }
    }
    flaws
}
