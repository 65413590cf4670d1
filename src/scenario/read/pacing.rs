//! Reads the settings that pace a consumer: its breaker, its batches and its autoscaler.

use super::{Read, Table};
use crate::scenario::keys::autoscale::*;
use crate::scenario::keys::{INSTANCES_MAX, batch, breaker, cold_start, scale_up};
use crate::scenario::types::{SHARE, Whole};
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

pub(super) fn cold_start(table: &Table) -> Read<ColdStart> {
    match table.get(&cold_start::SLOWDOWN)? {
        slowdown @ 1.0..=1000.0 => Ok(ColdStart { lasts: table.get(&cold_start::FOR)?, slowdown }),
        _ => Err(table.invalid(&cold_start::SLOWDOWN, "this is how many times as long it takes, from 1 to 1000")),
    }
}

pub(super) fn autoscale(table: &Table, consumer: &Consumer, scenario: &Scenario) -> Read<Autoscale> {
    let rule = (table.context.dialect.scaling_rule)(table, consumer, scenario)?;
    // Only a backlog shows that there is work while no instance runs.
    let reaches_zero = matches!(rule, ScalingRule::Kubernetes(rule) if rule.metric.is_backlog());
    let range = Whole((!reaches_zero).into(), INSTANCES_MAX / scenario.queues[consumer.from[0]].shards);
    let min = table.get_as(&MIN, &range, Some(&consumer.instances.to_string()))?;
    let max = table.get_as(&MAX, &range, None)?;
    if max < min {
        return Err(table.problem(&MAX, "this is less than `min`, which is `instances` unless it is set"));
    }
    Ok(Autoscale { min, max, rule })
}

pub fn kubernetes(table: &Table, consumer: &Consumer, scenario: &Scenario) -> Read<Kubernetes> {
    let (every, metric) = (table.get(&EVERY)?, table.get_if(!scenario.has_topics(), &METRIC)?);
    let target = if metric.is_backlog() { table.get(&TARGET)? } else { table.get_as(&TARGET, &SHARE, None)? };
    if target == 0.0 {
        return Err(table.problem(&TARGET, "this is what each instance should have, and must be above 0"));
    }
    let reaches_zero = table.optional(&MIN)? == Some(0);
    let polling = table.get_if(reaches_zero, &POLLING)?;
    if let Some((key, _)) =
        [(&EVERY, every), (&POLLING, polling)].iter().find(|it| scenario.duration / it.1 > CHECKS_MAX)
    {
        return Err(table.problem(key, format!("it would check more than the limit of {CHECKS_MAX} times")));
    }
    let startup = match consumer.startup {
        0 => table.get_or(&STARTUP, "0")?,
        own => table.optional(&STARTUP)?.unwrap_or(own),
    };
    let scale_down_after = table.get(&SCALE_DOWN_AFTER)?;
    // Either setting takes a `behavior` block, and Kubernetes then fills in the other.
    let has_behavior = table.has(&SCALE_UP) || table.has(&SCALE_DOWN_AFTER);
    Ok(Kubernetes {
        target,
        metric,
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
