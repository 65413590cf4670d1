//! Reads queues.

use super::keys::broker::QUEUE_RATE;
use super::keys::delayed_retry::{MAX, MIN};
use super::keys::queue::*;
use crate::scenario::read::{Read, Table, cluster};
use crate::scenario::types::TEXT;
use crate::scenario::variable::VariableValue;
use crate::scenario::*;

pub fn queue(table: &Table, broker_table: &Table, broker: &Broker) -> Read<Queue> {
    let quorum = table.get(&TYPE)?;
    if quorum {
        table.refuse(&[&MAX_PRIORITY], "RabbitMQ refuses this on a quorum queue, whose priorities are built in")?;
    } else {
        table.refuse(
            &[&DELIVERY_LIMIT, &DELAYED_RETRY, &DEAD_LETTER_STRATEGY],
            "only a queue with type = \"quorum\" has this",
        )?;
    }
    if broker.version < Version::V4_3 {
        table.refuse(&[&DELAYED_RETRY], "this needs version = \"4.3\" in [broker]")?;
    }
    let durable = table.get_if(table.context.restarts_broker(), &DURABLE)?;
    if !durable && (quorum || broker.version == Version::V4_3) {
        let refuser = if quorum {
            "a quorum queue is always durable"
        } else {
            "RabbitMQ 4.3 refuses a shared queue that is not durable"
        };
        return Err(table.problem(&DURABLE, refuser));
    }
    let dead_letter = dead_letter(table)?;
    if dead_letter.is_none() {
        table.refuse(&[&DEAD_LETTER_STRATEGY], "the queue has no dead-letter target")?;
    }
    let limited = table.has(&MAX_LENGTH) || table.has(&MAX_BYTES) || table.has(&OVERFLOW);
    let shards = table.optional(&SHARDS)?;
    Ok(Queue {
        name: table.name(),
        existing: table.get(&EXISTING)?,
        node: cluster::node(table, &NODE, broker)?,
        quorum,
        rate: queue_rate(broker_table, quorum)?,
        ttl: table.get(&TTL)?,
        max_length: table.get(&MAX_LENGTH)?,
        max_bytes: table.get(&MAX_BYTES)?,
        overflow: table.get_if(limited, &OVERFLOW)?,
        delivery_limit: if quorum { delivery_limit(table, broker.version)? } else { None },
        max_priority: table.optional(&MAX_PRIORITY)?.unwrap_or(0) as u8,
        single_active_consumer: table.get(&SINGLE_ACTIVE_CONSUMER)?,
        at_least_once: table.get_if(quorum && dead_letter.is_some(), &DEAD_LETTER_STRATEGY)?,
        dead_letter,
        durable,
        expires: table.get(&EXPIRES)?,
        delayed_retry: table.nested(&DELAYED_RETRY, |table| {
            let least = table.get(&MIN)?;
            let most = table.optional(&MAX)?.unwrap_or(least);
            if most < least { Err(table.problem(&MAX, "this is less than `min`")) } else { Ok((least, most)) }
        })?,
        shards: shards.unwrap_or(1),
        shards_declared: shards.map(|shards| shards as usize),
        ..Queue::default()
    })
}

pub fn queue_rate(broker_table: &Table, quorum: bool) -> Read<f64> {
    broker_table.get_or(&QUEUE_RATE, if quorum { "'10000/s'" } else { "'15000/s'" })
}

fn delivery_limit(table: &Table, version: Version) -> Read<Option<u64>> {
    let old = version == Version::V3_13;
    Ok(match table.get_or(&DELIVERY_LIMIT, if old { "'unlimited'" } else { "20" })? {
        // 3.13 has no special meaning for -1, so the first return already exceeds it.
        None => Some(if old { 0 } else { UNLIMITED }),
        Some(limit) => Some(limit).filter(|limit| !old || *limit != UNLIMITED),
    })
}

fn dead_letter(table: &Table) -> Read<Option<DeadLetter>> {
    if let Some(queue) = table.optional(&DEAD_LETTER)? {
        let reason = "`dead_letter` already names the target; remove or `unset` one of the two";
        table.refuse(&[&DEAD_LETTER_EXCHANGE, &DEAD_LETTER_ROUTING_KEY], reason)?;
        return Ok(Some(DeadLetter { to: Place::Queue(queue), routing_key: table.optional_as(&DEAD_LETTER, &TEXT)? }));
    }
    let routing_key = table.optional(&DEAD_LETTER_ROUTING_KEY)?;
    match table.optional(&DEAD_LETTER_EXCHANGE)? {
        Some(exchange) => Ok(Some(DeadLetter { to: Place::Exchange(exchange), routing_key })),
        None => table.refuse(&[&DEAD_LETTER_ROUTING_KEY], "this needs `dead_letter_exchange`").map(|()| None),
    }
}

/// A shard that an event adds exists from the start, but gets no messages and no consumers until then.
pub fn declare_added_shards(scenario: &mut Scenario) {
    for change in scenario.events.iter().flat_map(|event| &event.changes) {
        if let (true, VariableValue::Whole(shards)) = (change.variable.is(&SHARDS), &change.value) {
            let declared = &mut scenario.queues[change.variable.index].shards_declared;
            *declared = (*declared).max(Some(*shards as usize));
        }
    }
}
