//! Reads an autoscaler's rule: Spring AMQP's, or Kubernetes'.

use super::keys::autoscale::*;
use crate::scenario::keys::autoscale::{
    ACTIVATION, COOLDOWN, EVERY, KIND, METRIC, MIN, POLLING, SCALE_DOWN_AFTER, SCALE_UP, STARTUP, TARGET,
};
use crate::scenario::keys::{Autoscaler, consumer, top};
use crate::scenario::read::{Read, Table, pacing};
use crate::scenario::{Autoscale, Consumer, ScalingRule, Scenario};

pub fn rule(table: &Table, consumer: &Consumer, scenario: &Scenario) -> Read<ScalingRule> {
    if table.get(&KIND)? == Autoscaler::Spring {
        return spring(table, consumer, scenario);
    }
    table.refuse_idle(&[&RECEIVE_TIMEOUT], &KIND, "only Spring has it")?;
    pacing::kubernetes(table, consumer, scenario).map(ScalingRule::Kubernetes)
}

fn spring(table: &Table, consumer: &Consumer, scenario: &Scenario) -> Read<ScalingRule> {
    let reason = "Spring never looks at the queue";
    table.refuse_idle(&[&TARGET, &METRIC, &EVERY, &STARTUP, &SCALE_DOWN_AFTER], &KIND, reason)?;
    table.refuse_idle(&[&SCALE_UP, &POLLING, &ACTIVATION, &COOLDOWN], &KIND, reason)?;
    if consumer.threads > 1 || scenario.queues[consumer.from[0]].shards_declared.is_some() {
        return Err(table.problem(&KIND, "Spring adds consumers of one thread each to a queue that is not sharded"));
    }
    Ok(ScalingRule::Spring { receive_timeout: table.get(&RECEIVE_TIMEOUT)? })
}

/// Checked apart from the other settings, because an event may move the bounds past `instances`.
pub fn check_spring_starts(top: &Table, scenario: &Scenario) -> Read<()> {
    for (table, consumer) in top.section(&top::CONSUMER)?.iter().zip(&scenario.consumers) {
        if let Some(Autoscale { min, max, rule: ScalingRule::Spring { .. } }) = consumer.autoscale
            && !(min..=max).contains(&consumer.instances)
        {
            let message = "Spring starts with `instances`, which must be from `min` to `max`";
            return Err(table.child(&consumer::AUTOSCALE)?.problem(&MIN, message));
        }
    }
    Ok(())
}
