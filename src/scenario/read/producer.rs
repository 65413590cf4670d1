//! Reads a producer.

use super::table::{Read, Table};
use super::topology::routing_key;
use crate::base::time::{NEVER, Time, seconds};
use crate::recorded::Trace;
use crate::scenario::dial::Owner;
use crate::scenario::tree::Node;
use crate::scenario::*;

const KEYS_MAX: u64 = 1_000_000_000;
const BURST_MAX: u64 = 100_000_000;

pub fn producer(table: &Table, scenario: &Scenario) -> Read<Producer> {
    let (to, routing_key) = destination(table, scenario)?;
    let count = table.optional("count", |node| values::limit(node, 0))?.unwrap_or(UNLIMITED);
    let start = table.get("start", values::duration)?;
    let stop = table.optional("stop", values::time_limit)?.unwrap_or(NEVER);
    let trace = trace(table)?;
    let end = stop.min(scenario.duration);
    let rate = match &trace {
        Some(trace) if start < end => Some(trace.messages(start..end).min(count as f64) / seconds(end - start)),
        Some(_) => Some(0.0),
        None => table.optional("rate", values::rate)?,
    };
    if rate.is_none() {
        if count == UNLIMITED {
            return Err(table.problem("rate", "a producer needs a `rate`, a `count` or both"));
        }
        let reason = "this has no effect, because without a `rate` all of `count` is sent at `start`";
        table.refuse(&["burst", "stop"], reason)?;
    }
    let is_rocketmq = scenario.broker.kind == Kind::RocketMq;
    if !is_rocketmq && !scenario.exchanges.iter().any(|exchange| exchange.delayed) {
        table.refuse(&["delay"], "only an exchange with type = \"delayed\" holds messages back")?;
    }
    if is_rocketmq && table.optional("delay", values::duration)?.is_some_and(|delay| delay > 3 * crate::base::time::DAY)
    {
        return Err(table.problem("delay", "RocketMQ refuses a delay of over 3 days"));
    }
    if !is_rocketmq && table.has("to") {
        table.refuse_idle(&["delay"], "to", "`to` bypasses the delayed exchange")?;
    }
    let resend = table.optional("resend", values::positive_duration)?;
    let confirm = table.get_if(resend.is_some() || table.context.restarts_broker(), "confirm", values::flag)?;
    if !confirm {
        table.refuse_idle(&["resend"], "confirm", "without confirms an outbox cannot tell what arrived")?;
    }
    let mandatory = table.get_if(resend.is_some(), "mandatory", values::flag)?;
    if mandatory && matches!(to, Place::Exchange(exchange) if scenario.exchanges[exchange].delayed) {
        return Err(table.problem("mandatory", "a delayed exchange would return every message, routable or not"));
    }
    if stop <= start {
        return Err(table.problem("stop", "this must be later than `start`"));
    }
    Ok(Producer {
        name: table.name(),
        to,
        routing_key,
        rate: rate.unwrap_or(f64::INFINITY),
        trace,
        poisson: table.choice("arrivals", &[("poisson", true), ("constant", false)])? && rate.is_some(),
        burst: if rate.is_some() { table.get("burst", |node| values::whole(node, 1, BURST_MAX))? } else { count },
        start,
        stop,
        count,
        poison: table.chance("poison")?,
        cost: table.get("cost", values::number)?,
        keys: key_space(table)?,
        size: table.get("size", |node| message_size(node, &scenario.broker))?,
        ttl: table.optional("ttl", values::time_limit)?.unwrap_or(NEVER),
        delay: table.optional("delay", values::duration)?.unwrap_or(0),
        priority: table.optional("priority", |node| values::whole(node, 0, 255))?.map(|priority| priority as u8),
        headers: table.optional("headers", values::headers)?.unwrap_or_default(),
        persistent: table.get_if(table.context.restarts_broker(), "persistent", values::flag)?,
        confirm,
        mandatory,
        resend: resend.filter(|_| confirm),
        rate_limit: table.optional("rate_limit", values::rate_limit)?.unwrap_or(f64::INFINITY),
    })
}

fn trace(producer: &Table) -> Read<Option<Trace>> {
    let Some(setting) = producer.node("rate").filter(|node| node.entries().is_some()) else { return Ok(None) };
    let table = producer.child("rate", &keys::TRACE)?;
    if !table.has("trace") {
        let problem = producer.problem("rate", "`column`, `scale` and `counter` need a `trace`");
        return Err(problem.help("write rate = { trace = \"file.csv\" }, or a plain rate such as \"1800/s\""));
    }
    let scale = table.optional("scale", values::number)?.unwrap_or(1.0);
    let rates = table.context.data.rates(setting)?;
    if rates.values.iter().any(|rate| rate * scale > values::RATE_MAX) {
        let problem = producer.problem("rate", format!("the trace passes the limit of {}/s", values::RATE_MAX));
        return Err(problem.help("lower `scale`, or add counter = true if the file holds a running total"));
    }
    Ok(Some(Trace { rates, scale }))
}

fn destination(table: &Table, scenario: &Scenario) -> Read<(Place, String)> {
    if let Some(queue) = table.reference("to", "queue")? {
        table.refuse(&["exchange", "routing_key"], "`to` already names the queue; remove or `unset` one of the two")?;
        return Ok((Place::Queue(queue), scenario.queues[queue].name.clone()));
    }
    let exchange = table.reference("exchange", "exchange")?;
    let exchange =
        exchange.ok_or_else(|| table.problem("to", "a producer needs `to` (a queue or a topic) or `exchange`"))?;
    Ok((Place::Exchange(exchange), table.optional("routing_key", routing_key)?.unwrap_or_default()))
}

fn key_space(table: &Table) -> Read<Option<Keys>> {
    let count = |node: &Node| values::whole(node, 1, KEYS_MAX).map(|count| count as u32);
    if table.node("keys").is_some_and(|node| node.entries().is_none()) {
        return Ok(table.optional("keys", count)?.map(|count| Keys { count, zipf: 0.0 }));
    }
    table.nested("keys", &keys::KEY_SPACE, |table| match table.optional("zipf", values::number)?.unwrap_or(0.0) {
        zipf @ ..=10.0 => Ok(Keys { count: table.get("count", count)?, zipf }),
        _ => Err(table.problem("zipf", "the limit is 10; real traffic is near 1")),
    })
}

fn message_size(node: &Node, broker: &Broker) -> Read<u64> {
    let most_mebibytes = match (broker.kind, broker.version) {
        (Kind::RabbitMq, Version::V3_13) => 128,
        (Kind::RabbitMq, _) => 16,
        (Kind::Kafka, _) => 1,
        (Kind::RocketMq, _) => 4,
    };
    let size = Some(values::size(node)?).filter(|size| *size <= most_mebibytes << 20);
    size.ok_or_else(|| node.problem(format!("by default {broker} refuses messages above {most_mebibytes} MiB")))
}

/// Refuses at once what would take minutes to reach the limit on messages.
pub fn check_volume(top: &Table, scenario: &Scenario) -> Read<()> {
    let mut steady_until: Vec<Time> = scenario.producers.iter().map(|producer| producer.stop).collect();
    for event in &scenario.events {
        for change in
            event.changes.iter().filter(|change| (change.dial.owner, change.dial.key()) == (Owner::Producer, "rate"))
        {
            steady_until[change.dial.index] = event.at.min(steady_until[change.dial.index]);
        }
    }
    let mut total = 0.0;
    for ((index, producer), table) in
        scenario.producers.iter().enumerate().zip(top.section("producer", &keys::PRODUCER)?)
    {
        let span = seconds(steady_until[index].min(scenario.duration).saturating_sub(producer.start));
        total += if span > 0.0 { (producer.rate * span).min(producer.count as f64) } else { 0.0 };
        if total > MESSAGES_MAX as f64 {
            let key = if table.has("rate") { "rate" } else { "count" };
            return Err(table.problem(key, "the run would pass the limit of 4 billion messages"));
        }
    }
    Ok(())
}
