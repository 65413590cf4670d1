//! Reads a consumer, and the services that consumers call.

use super::retry::retry_of;
use super::table::{Read, Table};
use super::{logs, pacing};
use crate::scenario::tree::Node;
use crate::scenario::*;

pub const INSTANCES_MAX: u64 = 1_000_000;
const THREADS_MAX: u64 = 10_000_000;
const CALLS_MAX: usize = 10_000;
/// AMQP holds a prefetch count in 16 bits.
const PREFETCH_MAX: u64 = 65_535;

const DISPOSALS: &[(&str, Disposal)] = &[
    ("requeue", Disposal::Requeue),
    ("reject", Disposal::Reject),
    ("ack", Disposal::Ack),
    ("forget", Disposal::Forget),
    ("crash", Disposal::Crash),
];

pub fn consumer(table: &Table, scenario: &Scenario) -> Read<Consumer> {
    let from = table.get("from", |node| sources(node, table, scenario))?;
    let auto_ack = table.switch("auto_ack")?;
    let kind = scenario.broker.kind;
    let retry = retry_of(table, scenario, &from)?;
    let disposal = |node: &Node| match values::choice(node, DISPOSALS)? {
        Disposal::Requeue | Disposal::Reject | Disposal::Forget if auto_ack => Err(node
            .problem("with `auto_ack` the broker has already forgotten the message, so a failed one is lost")
            .help("Spring's AUTO mode acks after the listener returns, which is auto_ack = false here")),
        Disposal::Forget if kind.is_log() => Err(node
            .problem("on a log, a later commit covers a record that was never acked")
            .help("write \"ack\" to skip it")),
        disposal => Ok(disposal),
    };
    let usual = match (auto_ack, &retry) {
        (true, Some(retry)) if retry.via == Via::DeadLetter => {
            return Err(
                table.problem("retry", "with `auto_ack` there is nothing left to reject into a dead-letter loop")
            );
        }
        (true, _) => "'ack'",
        // On RocketMQ, a listener that throws after its own retries still gets those of the broker.
        (false, Some(_)) if kind != Kind::RocketMq => "'reject'",
        (false, _) => "'requeue'",
    };
    if auto_ack {
        table.refuse_idle(&["missed_acks"], "auto_ack", "the consumer sends no acks")?;
    }
    let on_failure = table.get_or("on_failure", usual, disposal)?;
    let on_poison = table.optional("on_poison", disposal)?;
    let disposes_by = |disposal| on_failure == disposal || on_poison == Some(disposal);
    if !disposes_by(Disposal::Reject) {
        table.refuse_idle(&["parking_lot"], "on_failure", "neither `on_failure` nor `on_poison` is \"reject\"")?;
    }
    if retry.as_ref().is_some_and(|retry| retry.via == Via::RetryTopics) {
        table.refuse(&["batch"], "retry topics do not work with a batch listener")?;
    }
    if table.items("calls", &keys::CALL)?.len() > CALLS_MAX {
        return Err(table.problem("calls", format!("the limit is {CALLS_MAX} calls")));
    }
    let call = |table: &Table| {
        let service = table.get("service", |node| table.context.find("service", node))?;
        Ok(Call { service, timeout: table.get("timeout", values::time_limit)? })
    };
    let pick = |node: &Node| values::choice(node, &[("fair", false), ("in-order", true)]);
    if from.len() == 1 {
        table.refuse_idle(&["pick"], "from", "there is one queue to pick from")?;
    }
    let mut consumer = Consumer {
        name: table.name(),
        picks_in_order: table.get_if(from.len() > 1, "pick", pick)?,
        from,
        to: table.reference("to", "queue")?,
        auto_ack,
        missed_acks: if auto_ack { 0.0 } else { table.chance("missed_acks")? },
        breaker: table.nested("breaker", &keys::BREAKER, pacing::breaker)?,
        batch: table.nested("batch", &keys::BATCH, pacing::batch)?,
        dedup: table.nested("dedup", &keys::DEDUP, |table| table.get("window", values::time_limit))?,
        autoscale: None,
        own: match kind {
            Kind::Kafka => Own::new(logs::kafka(table)?),
            Kind::RocketMq => Own::new(logs::rocketmq(table)?),
            Kind::RabbitMq => Own::default(),
        },
        instances: table.get("instances", |node| values::whole(node, 0, INSTANCES_MAX))?,
        threads: table.get_or("threads", if kind == Kind::RocketMq { "20" } else { "1" }, |node| {
            values::whole(node, 1, THREADS_MAX)
        })?,
        // RabbitMQ ignores a prefetch when it expects no acks.
        prefetch: if auto_ack || kind.is_log() { UNLIMITED } else { prefetch(table)? },
        reconnect: table.get("reconnect", values::positive_duration)?,
        processing: table.time_taken("processing")?,
        calls: table.items("calls", &keys::CALL)?.iter().map(call).collect::<Read<_>>()?,
        failure: table.chance("failure")?,
        poison: table.chance("poison")?,
        on_failure,
        on_poison,
        requeue_by_reject: (disposes_by(Disposal::Requeue) || table.has("requeue_with"))
            && table.choice("requeue_with", &[("basic.nack", false), ("basic.reject", true)])?,
        parking_lot: table.reference("parking_lot", "queue")?,
        retry,
        sees_keys: false,
        store: table.nested("store", &keys::STORE, store)?.unwrap_or_default(),
    };
    if kind == Kind::Kafka && consumer.batch.as_ref().is_some_and(|batch| batch.wait == crate::base::time::NEVER) {
        let message = "a batch holds the records of one poll, so after a short poll it would wait for ever";
        return Err(table.child("batch", &keys::BATCH)?.problem("wait", message));
    }
    consumer.autoscale =
        table.nested("autoscale", &keys::AUTOSCALE, |table| pacing::autoscale(table, &consumer, scenario))?;
    Ok(consumer)
}

fn sources(node: &Node, table: &Table, scenario: &Scenario) -> Read<Vec<usize>> {
    let (items, mut queues) = (values::list(node), indexmap::IndexSet::new());
    for item in items {
        let queue = table.context.find("queue", item)?;
        if !queues.insert(queue) {
            return Err(item.problem("this queue is listed twice"));
        }
        if items.len() > 1 && scenario.queues[queue].shards_declared.is_some() {
            return Err(item.problem("each shard has instances of its own, so a sharded queue cannot share them"));
        }
    }
    if queues.is_empty() { Err(node.problem("list at least one queue")) } else { Ok(queues.into_iter().collect()) }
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
    table.problem("instances", format!("the limit is {INSTANCES_MAX} in all"))
}

/// Refuses a pipeline that leads back into itself, in which no message could ever finish.
pub fn check_pipelines(tables: &[Table], consumers: &[Consumer]) -> Read<()> {
    // A message counts the stages that it has passed in five bits.
    const STAGES_MAX: usize = 30;
    let mut senders: Vec<usize> = (0..consumers.len()).filter(|&index| consumers[index].to.is_some()).collect();
    for _ in 0..STAGES_MAX {
        let fed: std::collections::BTreeSet<usize> = senders.iter().filter_map(|&index| consumers[index].to).collect();
        senders.retain(|&index| consumers[index].from.iter().any(|queue| fed.contains(queue)));
    }
    let message = format!("this pipeline leads back into itself, or has more than the limit of {STAGES_MAX} stages");
    senders.first().map_or(Ok(()), |&index| Err(tables[index].problem("to", message)))
}

fn prefetch(table: &Table) -> Read<u64> {
    let read = |node: &Node| if values::is_unlimited(node) { Ok(0) } else { values::whole(node, 0, PREFETCH_MAX) };
    match table.optional("prefetch", read)? {
        Some(0) => Ok(UNLIMITED),
        Some(prefetch) => Ok(prefetch),
        None => Err(table
            .problem("prefetch", "this setting is required, because it decides the outcome")
            .help("copy it from your client: Spring AMQP uses prefetch = 250, and most others 0, which is unlimited")),
    }
}

fn store(table: &Table) -> Read<Store> {
    let writes = [
        ("overwrite", Write::Overwrite),
        ("if-newer", Write::IfNewer),
        ("check-then-write", Write::CheckThenWrite),
        ("compare-and-set", Write::CompareAndSet),
        ("optimistic-lock", Write::OptimisticLock),
    ];
    let write = table.choice("write", &writes)?;
    if !write.can_conflict() {
        table.refuse_idle(&["on_conflict"], "write", "this kind of write never conflicts")?;
    }
    let on_conflict = |node: &Node| values::choice(node, &[("retry", false), ("ignore", true)]);
    let ignores_conflicts = table.get_if(write.can_conflict(), "on_conflict", on_conflict)?;
    Ok(Store { write, hop: table.time_taken("hop")?, ignores_conflicts })
}

pub fn service(table: &Table) -> Read<Service> {
    let states = [("up", ServiceState::Up), ("down", ServiceState::Down), ("hung", ServiceState::Hung)];
    let knee = |node: &Node| match if values::is_unlimited(node) { f64::INFINITY } else { values::number(node)? } {
        knee @ 1.0.. => Ok(knee),
        _ => Err(node.problem("the knee is a number of calls in progress, from 1 up")),
    };
    if !table.has("rate_limit") {
        table.refuse(&["rate_burst"], "this needs a `rate_limit`")?;
    }
    Ok(Service {
        name: table.name(),
        rate_limit: table.optional("rate_limit", values::rate_limit)?.unwrap_or(f64::INFINITY),
        rate_burst: table.optional("rate_burst", |node| values::whole(node, 1, 1 << 40))?,
        latency: table.time_taken("latency")?,
        concurrency: table.get("concurrency", |node| values::limit(node, 0))?,
        max_waiting: table.get("max_waiting", |node| values::limit(node, 0))?,
        failure: table.chance("failure")?,
        state: table.choice("state", &states)?,
        cancel_on_timeout: table.get("cancel_on_timeout", values::flag)?,
        contention: table.chance("contention")?,
        knee: table.optional("knee", knee)?.unwrap_or(f64::INFINITY),
    })
}
