//! Reads the settings that pace a consumer: its breaker, its batches and its autoscaler.

use super::{Read, Table};
use crate::scenario::keys::autoscale::*;
use crate::scenario::keys::{INSTANCES_MAX, batch, breaker, scale_up};
use crate::scenario::types::Whole;
use crate::scenario::*;

const CHECKS_MAX: u64 = 30_000_000;

pub(super) fn breaker(table: &Table) -> Read<Breaker> {
    let failures = table.get(&breaker::FAILURES)?;
    if failures == 0.0 {
        return Err(table.problem(&breaker::FAILURES, "at 0% the breaker would never close"));
    }
    let open = table.get(&breaker::OPEN)?;
    Ok(Breaker {
        failures,
        window: table.get(&breaker::WINDOW)?,
        open,
        probes: table.get(&breaker::PROBES)?,
        fails_fast: table.get(&breaker::WHEN_OPEN)?,
        is_shared: table.get(&breaker::SHARED)?,
    })
}

pub(super) fn batch(table: &Table) -> Read<Batch> {
    Ok(Batch { size: table.get(&batch::SIZE)?, wait: table.get(&batch::WAIT)?, overhead: table.get(&batch::OVERHEAD)? })
}

pub(super) fn autoscale(table: &Table, consumer: &Consumer, scenario: &Scenario) -> Read<Autoscale> {
    let rule = (table.context.dialect.scaling_rule)(table, consumer, scenario)?;
    let is_spring = matches!(rule, ScalingRule::Spring { .. });
    let range = Whole(is_spring.into(), INSTANCES_MAX / scenario.queues[consumer.from[0]].shards);
    let min = table.get_as(&MIN, &range, Some(&consumer.instances.to_string()))?;
    let max = table.get_as(&MAX, &range, None)?;
    if max < min {
        return Err(table.problem(&MAX, "this is less than `min`, which is `instances` unless it is set"));
    }
    Ok(Autoscale { min, max, rule })
}

pub fn kubernetes(table: &Table, scenario: &Scenario) -> Read<Kubernetes> {
    let (target, every) = (table.get(&TARGET)?, table.get(&EVERY)?);
    if target == 0.0 {
        return Err(table.problem(&TARGET, "this is the backlog for each instance, and must be above 0"));
    }
    let reaches_zero = table.optional(&MIN)? == Some(0);
    let polling = table.get_if(reaches_zero, &POLLING)?;
    if let Some((key, _)) =
        [(&EVERY, every), (&POLLING, polling)].iter().find(|it| scenario.duration / it.1 > CHECKS_MAX)
    {
        return Err(table.problem(key, format!("it would check more than the limit of {CHECKS_MAX} times")));
    }
    let (startup, scale_down_after) = (table.get(&STARTUP)?, table.get(&SCALE_DOWN_AFTER)?);
    // Either setting takes a `behavior` block, and Kubernetes then fills in the other.
    let has_behavior = table.has(&SCALE_UP) || table.has(&SCALE_DOWN_AFTER);
    Ok(Kubernetes {
        target,
        counts_unacked: true,
        every,
        startup,
        scale_down_after,
        scale_up: has_behavior.then(|| policies(&table.child(&SCALE_UP)?)).transpose()?,
        stops_at_partitions: false,
        polling,
        activation: table.get_if(reaches_zero, &ACTIVATION)?,
        cooldown: table.optional(&COOLDOWN)?.unwrap_or(scale_down_after),
    })
}

fn policies(table: &Table) -> Read<ScaleUp> {
    use scale_up::*;
    Ok(ScaleUp { percent: table.get(&PERCENT)?, pods: table.get(&PODS)?, period: table.get(&PERIOD)? })
}
