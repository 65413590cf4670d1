//! Reads the broker, its exchanges and its queues.

use super::table::{Read, Table};
use crate::base::time::NEVER;
use crate::scenario::tree::{Node, Value};
use crate::scenario::*;

const SHARDS_MAX: u64 = 10_000;
/// AMQP holds a routing key in a short string.
const KEY_BYTES_MAX: usize = 255;

pub fn broker(table: &Table) -> Read<Broker> {
    let kind = table.choice("kind", &Kind::NAMES)?;
    let versions = [("3.13", Version::V3_13), ("4.2", Version::V4_2), ("4.3", Version::V4_3)];
    let version = table.get("version", |node| {
        let without_patch = values::text(node)?.split('.').take(2).collect::<Vec<_>>().join(".");
        values::choice(&Node::new(Value::Text(without_patch), &node.origin), &versions)
    })?;
    Ok(Broker {
        kind,
        version,
        rtt: table.get("rtt", values::duration)?,
        queue_rate: table.optional("queue_rate", values::rate_limit)?,
        consumer_timeout: table.get("consumer_timeout", values::time_limit)?,
        memory_limit: table.optional("memory_limit", values::size_limit)?.unwrap_or(UNLIMITED),
        sync_interval: table.get_if(table.context.restarts_broker(), "sync_interval", values::duration)?,
    })
}

pub fn exchange(table: &Table, broker: &Broker) -> Read<Exchange> {
    use ExchangeKind::*;
    let kinds = [
        ("direct", Some(Direct)),
        ("fanout", Some(Fanout)),
        ("topic", Some(Topic)),
        ("headers", Some(Headers)),
        ("consistent-hash", Some(ConsistentHash)),
        ("modulus-hash", Some(ModulusHash)),
        ("delayed", None),
    ];
    let plain = table.choice("type", &kinds)?;
    let kind = match plain {
        Some(kind) => table.refuse_idle(&["delayed_type"], "type", "the type is not \"delayed\"").map(|()| kind)?,
        None if broker.version == Version::V4_3 => return Err(table.problem("type", NO_DELAY_PLUGIN)),
        None => table.choice("delayed_type", &kinds[..4])?.unwrap_or(Direct),
    };
    let alternate = table.reference("alternate", "exchange")?;
    let (delayed, durable) = (plain.is_none(), durable(table)?);
    Ok(Exchange { name: table.name(), kind, delayed, alternate, durable, bindings: Vec::new() })
}

fn durable(table: &Table) -> Read<bool> {
    table.get_if(table.context.restarts_broker(), "durable", values::flag)
}

pub const NO_DELAY_PLUGIN: &str = "the delayed-message plugin is archived and does not run on RabbitMQ 4.3";

pub fn routing_key(node: &Node) -> Read<String> {
    let key = Some(values::text(node)?).filter(|key| key.len() <= KEY_BYTES_MAX);
    key.ok_or_else(|| node.problem(format!("a routing key holds at most {KEY_BYTES_MAX} bytes")))
}

/// Adds the bindings of a queue or an exchange to the exchanges that they name.
pub fn bind(owner: &Table, to: Place, exchanges: &mut [Exchange]) -> Read<()> {
    for table in owner.items("bind", &keys::BINDING)? {
        let exchange = &mut exchanges[table.get("exchange", |node| table.context.find("exchange", node))?];
        let key = table.optional("key", routing_key)?.unwrap_or_default();
        let mut binding = Binding { to, key, weight: 1, headers: Headers::new(), match_any: false, match_x: false };
        if exchange.kind == ExchangeKind::Headers {
            binding.headers = table.optional("headers", values::headers)?.unwrap_or_default();
            let modes = [
                ("all", (false, false)),
                ("any", (true, false)),
                ("all-with-x", (false, true)),
                ("any-with-x", (true, true)),
            ];
            (binding.match_any, binding.match_x) = match binding.headers.remove("x-match") {
                Some(_) => return Err(table.problem("headers", "write match = \"any\" beside `headers`, not x-match")),
                None => table.choice("match", &modes)?,
            };
        } else {
            table.refuse(&["headers", "match"], "only a headers exchange matches on headers")?;
        }
        if exchange.kind == ExchangeKind::ConsistentHash {
            // RabbitMQ takes the weight from the binding key.
            let weight = if table.has("weight") { "weight" } else { "key" };
            binding.weight = table.optional(weight, |node| values::whole(node, 1, 10_000))?.unwrap_or(1) as u32;
        } else {
            table.refuse(&["weight"], "only a consistent-hash exchange has weights")?;
        }
        exchange.bindings.push(binding);
    }
    Ok(())
}

pub fn queue(table: &Table, broker_table: &Table, broker: &Broker) -> Read<Queue> {
    let quorum = table.choice("type", &[("classic", false), ("quorum", true)])?;
    if quorum {
        table.refuse(&["max_priority"], "RabbitMQ refuses this on a quorum queue, whose priorities are built in")?;
    } else {
        table.refuse(
            &["delivery_limit", "delayed_retry", "dead_letter_strategy"],
            "only a queue with type = \"quorum\" has this",
        )?;
    }
    if broker.version < Version::V4_3 {
        table.refuse(&["delayed_retry"], "this needs version = \"4.3\" in [broker]")?;
    }
    let durable = durable(table)?;
    if !durable && (quorum || broker.version == Version::V4_3) {
        let refuser = if quorum {
            "a quorum queue is always durable"
        } else {
            "RabbitMQ 4.3 refuses a shared queue that is not durable"
        };
        return Err(table.problem("durable", refuser));
    }
    let dead_letter = dead_letter(table)?;
    if dead_letter.is_none() {
        table.refuse(&["dead_letter_strategy"], "the queue has no dead-letter target")?;
    }
    let strategy = |node: &Node| values::choice(node, &[("at-most-once", false), ("at-least-once", true)]);
    let overflows = [
        ("drop-head", Overflow::DropHead),
        ("reject-publish", Overflow::RejectPublish),
        ("reject-publish-dlx", Overflow::RejectPublishDlx),
    ];
    let limited = ["max_length", "max_bytes", "overflow"].iter().any(|key| table.has(key));
    let shards = table.optional("shards", |node| values::whole(node, 1, SHARDS_MAX))?;
    Ok(Queue {
        name: table.name(),
        quorum,
        rate: queue_rate(broker_table, quorum)?,
        ttl: table.optional("ttl", values::time_limit)?.unwrap_or(NEVER),
        max_length: table.optional("max_length", |node| values::limit(node, 0))?.unwrap_or(UNLIMITED),
        max_bytes: table.optional("max_bytes", values::size_limit)?.unwrap_or(UNLIMITED),
        overflow: if limited { table.choice("overflow", &overflows)? } else { Overflow::DropHead },
        delivery_limit: if quorum { delivery_limit(table, broker.version)? } else { None },
        max_priority: table.optional("max_priority", |node| values::whole(node, 1, 255))?.unwrap_or(0) as u8,
        single_active_consumer: table.switch("single_active_consumer")?,
        at_least_once: table.get_if(quorum && dead_letter.is_some(), "dead_letter_strategy", strategy)?,
        dead_letter,
        durable,
        expires: table.optional("expires", values::positive_time_limit)?.unwrap_or(NEVER),
        delayed_retry: table.nested("delayed_retry", &keys::DELAYED_RETRY, |table| {
            let least = table.get("min", values::positive_duration)?;
            let most = table.optional("max", values::duration)?.unwrap_or(least);
            if most < least { Err(table.problem("max", "this is less than `min`")) } else { Ok((least, most)) }
        })?,
        shards: shards.unwrap_or(1),
        shards_declared: shards.map(|shards| shards as usize),
        ..Queue::default()
    })
}

pub fn queue_rate(broker_table: &Table, quorum: bool) -> Read<f64> {
    broker_table.get_or("queue_rate", if quorum { "'10000/s'" } else { "'15000/s'" }, values::rate_limit)
}

fn delivery_limit(table: &Table, version: Version) -> Read<Option<u64>> {
    let old = version == Version::V3_13;
    table.get_or("delivery_limit", if old { "'unlimited'" } else { "20" }, |node| match node.value {
        // 3.13 has no special meaning for -1, so the first return already exceeds it.
        Value::Integer(-1) => Ok(Some(if old { 0 } else { UNLIMITED })),
        _ => values::limit(node, 0).map(|limit| Some(limit).filter(|limit| !old || *limit != UNLIMITED)),
    })
}

fn dead_letter(table: &Table) -> Read<Option<DeadLetter>> {
    if let Some(queue) = table.reference("dead_letter", "queue")? {
        let reason = "`dead_letter` already names the target; remove or `unset` one of the two";
        table.refuse(&["dead_letter_exchange", "dead_letter_routing_key"], reason)?;
        return Ok(Some(DeadLetter {
            to: Place::Queue(queue),
            routing_key: table.optional("dead_letter", values::text)?,
        }));
    }
    let routing_key = table.optional("dead_letter_routing_key", routing_key)?;
    match table.reference("dead_letter_exchange", "exchange")? {
        Some(exchange) => Ok(Some(DeadLetter { to: Place::Exchange(exchange), routing_key })),
        None => table.refuse(&["dead_letter_routing_key"], "this needs `dead_letter_exchange`").map(|()| None),
    }
}
