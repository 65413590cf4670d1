//! Reads a consumer.

use super::retry::retry;
use super::{Read, Table, pacing, read_each};
use crate::scenario::keys::consumer::*;
use crate::scenario::keys::{INSTANCES_MAX, call, dedup, store};
use crate::scenario::*;

const CALLS_MAX: usize = 10_000;

pub fn consumer(table: &Table, scenario: &Scenario) -> Read<Consumer> {
    let from = table.get(&FROM)?;
    let retry = table.nested(&RETRY, |table| retry(table, scenario, &from))?;
    let mut consumer = Consumer {
        name: table.name(),
        from,
        on_failure: table.get_or(&ON_FAILURE, if retry.is_some() { "'reject'" } else { "'requeue'" })?,
        on_poison: table.optional(&ON_POISON)?,
        retry,
        to: table.optional(&TO)?.into_iter().flatten().map(Place::Queue).collect(),
        rate_limit: table.get(&RATE_LIMIT)?,
        price: table.get(&PRICE)?,
        startup: table.get(&STARTUP)?,
        cold_start: table.nested(&COLD_START, pacing::cold_start)?,
        breaker: table.nested(&BREAKER, pacing::breaker)?,
        batch: table.nested(&BATCH, pacing::batch)?,
        dedup: table.nested(&DEDUP, |table| table.get(&dedup::WINDOW))?,
        instances: table.get(&INSTANCES)?,
        threads: table.get(&THREADS)?,
        reconnect: table.get(&RECONNECT)?,
        grace: table.get_if(table.has(&AUTOSCALE), &GRACE)?,
        events_kill: table.has(&GRACE),
        processing: table.get(&PROCESSING)?,
        calls: calls(table)?,
        failure: table.get(&FAILURE)?,
        poison: table.get(&POISON)?,
        store: table.nested(&STORE, store)?.unwrap_or_default(),
        external: super::external::external(table, scenario)?,
        autoscale: None,
        sees_keys: false,
        // The dialect sets those that its broker has.
        own: Own::default(),
        routing_key: String::new(),
        publishes_apart: false,
        node: None,
        blocks_heartbeat: false,
        prefetch: UNLIMITED,
        picks_in_order: false,
        finishes_fetched: false,
        polls: false,
        keeps_its_place: false,
        auto_ack: false,
        missed_acks: 0.0,
        requeue_by_reject: false,
        parking_lot: None,
    };
    (table.context.dialect.consumer)(table, &mut consumer, scenario)?;
    consumer.autoscale = table.nested(&AUTOSCALE, |table| pacing::autoscale(table, &consumer, scenario))?;
    if let (Some(Autoscale { rule: ScalingRule::Kubernetes(rule), .. }), false) =
        (consumer.autoscale, table.has(&STARTUP))
    {
        consumer.startup = rule.startup;
    }
    Ok(consumer)
}

fn calls(consumer: &Table) -> Read<Vec<Call>> {
    let tables = consumer.items(&CALLS)?;
    if tables.len() > CALLS_MAX {
        return Err(consumer.problem(&CALLS, format!("the limit is {CALLS_MAX} calls")));
    }
    read_each(&tables, |table| Ok(Call { service: table.get(&call::SERVICE)?, timeout: table.get(&call::TIMEOUT)? }))
}

fn store(table: &Table) -> Read<Store> {
    let write = table.get(&store::WRITE)?;
    if !write.can_conflict() {
        table.refuse_idle(&[&store::ON_CONFLICT], &store::WRITE, "this kind of write never conflicts")?;
    }
    let ignores_conflicts = table.get_if(write.can_conflict(), &store::ON_CONFLICT)?;
    Ok(Store { write, hop: table.get(&store::HOP)?, ignores_conflicts })
}

/// The first consumer with which the instances of all consumers pass their limit.
pub fn first_past_instance_limit(scenario: &Scenario) -> Option<usize> {
    let mut instances = 0;
    scenario.consumers.iter().position(|consumer| {
        instances += consumer.instances * scenario.queues[consumer.from[0]].shards;
        instances > INSTANCES_MAX
    })
}

pub fn too_many_instances(table: &Table) -> crate::base::problem::Problem {
    table.problem(&INSTANCES, format!("the limit is {INSTANCES_MAX} in all"))
}

/// Refuses a pipeline that leads back into itself, in which no message could ever finish.
pub fn check_pipelines(tables: &[Table], scenario: &Scenario) -> Read<()> {
    // A message counts the stages that it has passed in five bits.
    const STAGES_MAX: usize = 30;
    let consumers = &scenario.consumers;
    let next = Vec::from_iter(consumers.iter().map(|consumer| routing::next_stage(scenario, consumer)));
    let mut senders: Vec<usize> = (0..consumers.len()).filter(|&index| !consumers[index].to.is_empty()).collect();
    for _ in 0..STAGES_MAX {
        let fed: std::collections::BTreeSet<usize> = senders.iter().flat_map(|&index| &next[index]).copied().collect();
        senders.retain(|&index| consumers[index].from.iter().any(|queue| fed.contains(queue)));
    }
    let message = format!("this pipeline leads back into itself, or has more than the limit of {STAGES_MAX} stages");
    senders.first().map_or(Ok(()), |&index| Err(tables[index].problem(&TO, message)))
}
