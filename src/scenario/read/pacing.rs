//! Reads the settings that pace a consumer: its breaker, its batches and its autoscaler.

use super::consumer::INSTANCES_MAX;
use super::table::{Read, Table};
use crate::scenario::tree::Node;
use crate::scenario::*;

const BATCH_MAX: u64 = 1_000_000;
const WINDOW_MAX: u64 = 100_000;
const CHECKS_MAX: u64 = 30_000_000;

pub fn breaker(table: &Table) -> Read<Breaker> {
    let count = |node: &Node| values::whole(node, 1, WINDOW_MAX);
    let failures = table.get("failures", values::share)?;
    if failures == 0.0 {
        return Err(table.problem("failures", "at 0% the breaker would never close"));
    }
    let open = table.get("open", values::positive_duration)?;
    Ok(Breaker { failures, window: table.get("window", count)?, open, probes: table.get("probes", count)? })
}

pub fn batch(table: &Table) -> Read<Batch> {
    Ok(Batch {
        size: table.get("size", |node| values::whole(node, 1, BATCH_MAX))?,
        wait: table.get("wait", values::time_limit)?,
        overhead: table.time_taken("overhead")?,
    })
}

pub fn autoscale(table: &Table, consumer: &Consumer, scenario: &Scenario) -> Read<Autoscale> {
    let is_spring = table.choice("kind", &[("kubernetes", false), ("spring", true)])?;
    let rule = if is_spring { spring(table, consumer, scenario)? } else { kubernetes(table, scenario)? };
    let queue = &scenario.queues[consumer.from[0]];
    let count = |node: &Node| values::whole(node, is_spring.into(), INSTANCES_MAX / queue.shards);
    let (min, max) = (table.get_or("min", &consumer.instances.to_string(), count)?, table.get("max", count)?);
    if max < min {
        return Err(table.problem("max", "this is less than `min`, which is `instances` unless it is set"));
    }
    Ok(Autoscale { min, max, rule })
}

/// Checked apart from the other settings, because an event may move the bounds past `instances`.
pub fn check_spring_starts(top: &Table, scenario: &Scenario) -> Read<()> {
    for (table, consumer) in top.section("consumer", &keys::CONSUMER)?.iter().zip(&scenario.consumers) {
        if let Some(Autoscale { min, max, rule: ScalingRule::Spring { .. } }) = consumer.autoscale
            && !(min..=max).contains(&consumer.instances)
        {
            let message = "Spring starts with `instances`, which must be from `min` to `max`";
            return Err(table.child("autoscale", &keys::AUTOSCALE)?.problem("min", message));
        }
    }
    Ok(())
}

fn spring(table: &Table, consumer: &Consumer, scenario: &Scenario) -> Read<ScalingRule> {
    let idle = ["target", "metric", "every", "startup", "scale_down_after"];
    table.refuse_idle(&idle, "kind", "Spring never looks at the queue")?;
    if scenario.broker.kind.is_log() {
        return Err(table.problem("kind", "this is Spring AMQP's rule, for RabbitMQ"));
    }
    if consumer.threads > 1 || scenario.queues[consumer.from[0]].shards_declared.is_some() {
        return Err(table.problem("kind", "Spring adds consumers of one thread each to a queue that is not sharded"));
    }
    Ok(ScalingRule::Spring { receive_timeout: table.get("receive_timeout", values::positive_duration)? })
}

fn kubernetes(table: &Table, scenario: &Scenario) -> Read<ScalingRule> {
    table.refuse_idle(&["receive_timeout"], "kind", "only Spring has it")?;
    let (target, every) = (table.get("target", values::number)?, table.get("every", values::positive_duration)?);
    if target == 0.0 {
        return Err(table.problem("target", "this is the backlog for each instance, and must be above 0"));
    }
    if scenario.duration / every > CHECKS_MAX {
        return Err(table.problem("every", format!("it would check more than the limit of {CHECKS_MAX} times")));
    }
    Ok(ScalingRule::Kubernetes(Kubernetes {
        target,
        counts_unacked: table.choice("metric", &[("depth", true), ("ready", false)])?,
        every,
        startup: table.get("startup", values::duration)?,
        scale_down_after: table.get("scale_down_after", values::duration)?,
    }))
}
