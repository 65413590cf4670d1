//! Reads a producer.

use super::{Read, Table, external};
use crate::base::time::{NEVER, Time, seconds};
use crate::recorded::Trace;
use crate::scenario::dialect::ProducerRoute;
use crate::scenario::keys::producer::*;
use crate::scenario::keys::{key_space, top, trace};
use crate::scenario::*;

pub fn producer(table: &Table, scenario: &Scenario) -> Read<Producer> {
    let (to, routing_key) = route(table, scenario)?;
    let (count, start, stop) = (table.get(&COUNT)?, table.get(&START)?, table.get(&STOP)?);
    let callers = callers(table)?;
    let trace = if callers.is_some() { None } else { trace(table)? };
    let end = stop.min(scenario.duration);
    let rate = match &trace {
        Some(trace) if start < end => Some(trace.messages(start..end).min(count as f64) / seconds(end - start)),
        Some(_) => Some(0.0),
        None if callers.is_some() => Some(0.0),
        None => table.optional(&RATE)?,
    };
    if rate.is_none() {
        if count == UNLIMITED {
            return Err(table.problem(&RATE, "a producer needs a `rate`, a `count` or `clients`"));
        }
        let reason = "this has no effect, because without a `rate` all of `count` is sent at `start`";
        table.refuse(&[&BURST, &STOP], reason)?;
    }
    if stop <= start {
        return Err(table.problem(&STOP, "this must be later than `start`"));
    }
    let payload = external::payload(table, scenario.is_existing(to))?;
    let mut producer = Producer {
        name: table.name(),
        to,
        routing_key,
        rate: rate.unwrap_or(f64::INFINITY),
        trace,
        poisson: table.get_if(callers.is_none(), &ARRIVALS)? && callers.is_none() && rate.is_some(),
        burst: if callers.is_some() {
            1
        } else if rate.is_some() {
            table.get(&BURST)?
        } else {
            count
        },
        callers,
        start,
        stop,
        count,
        poison: table.get(&POISON)?,
        cost: table.get(&COST)?,
        keys: key_space(table)?,
        size: message_size(table, &payload, &scenario.broker)?,
        payload,
        resend: table.optional(&RESEND)?,
        rate_limit: table.get(&RATE_LIMIT)?,
        // The dialect sets those that its broker has.
        node: None,
        ttl: NEVER,
        delay: 0,
        priority: None,
        headers: Headers::new(),
        persistent: true,
        confirm: true,
        mandatory: false,
        own: Own::default(),
    };
    (table.context.dialect.producer)(table, &mut producer, scenario)?;
    Ok(producer)
}

fn callers(table: &Table) -> Read<Option<Callers>> {
    let Some(clients) = table.optional(&CLIENTS)? else {
        return table.refuse(&[&THINK, &TIMEOUT, &ATTEMPTS, &BACKOFF], "this needs `clients`").map(|()| None);
    };
    table.refuse(
        &[&RATE, &ARRIVALS, &BURST],
        "`clients` decide when messages are sent; remove or `unset` one of the two",
    )?;
    let (think, timeout, attempts) = (table.get(&THINK)?, table.get(&TIMEOUT)?, table.get(&ATTEMPTS)?);
    if attempts == 1 {
        table.refuse_idle(&[&BACKOFF], &ATTEMPTS, "a client tries only once")?;
    }
    Ok(Some(Callers { clients, think, timeout, attempts, backoff: table.get_if(attempts > 1, &BACKOFF)? }))
}

fn trace(producer: &Table) -> Read<Option<Trace>> {
    let Some(setting) = producer.node(&RATE).filter(|node| node.entries().is_some()) else { return Ok(None) };
    let table = producer.child(&RATE)?;
    if !table.has(&trace::TRACE) {
        let problem = producer.problem(&RATE, "settings such as `column` and `scale` need a `trace`");
        return Err(problem.help("write rate = { trace = \"file.csv\" }, or a plain rate such as \"1800/s\""));
    }
    let scale = table.get(&trace::SCALE)?;
    let (context, counter, window) = (table.context, table.optional(&trace::COUNTER)?, table.optional(&trace::WINDOW)?);
    let mut rates = context.noted(context.data.rates(setting, counter, window)?);
    if table.get(&trace::ALIGN)? {
        let offset = super::clock::place(&*context.data.recording(setting, None)?, setting, context)?;
        if offset != 0 {
            rates = rates.moved(offset).into();
        }
    }
    if rates.values.iter().any(|rate| rate * scale > values::RATE_MAX) {
        let problem = producer.problem(&RATE, format!("the trace passes the limit of {}/s", values::RATE_MAX));
        return Err(problem.help("lower `scale`, or add counter = true if the file holds a running total"));
    }
    Ok(Some(Trace { rates, scale }))
}

fn route(table: &Table, scenario: &Scenario) -> Read<ProducerRoute> {
    let direct = table.optional(&TO)?.map(|queue| (Place::Queue(queue), scenario.queues[queue].name.clone()));
    let route = (table.context.dialect.route)(table)?.or(direct);
    route.ok_or_else(|| table.problem(&TO, "a producer needs `to` (a queue or a topic) or `exchange`"))
}

fn key_space(table: &Table) -> Read<Option<Keys>> {
    if table.node(&KEYS).is_some_and(|node| node.entries().is_none()) {
        return Ok(Some(Keys { count: table.get(&KEYS)? as u32, zipf: 0.0 }));
    }
    table.nested(&KEYS, |table| match table.get(&key_space::ZIPF)? {
        zipf @ ..=10.0 => Ok(Keys { count: table.get(&key_space::COUNT)? as u32, zipf }),
        _ => Err(table.problem(&key_space::ZIPF, "the limit is 10; real traffic is near 1")),
    })
}

fn message_size(table: &Table, payload: &Payload, broker: &Broker) -> Read<u64> {
    let most = (table.context.dialect.message_mebibytes_max)(broker);
    let too_large = format!("by default {broker} refuses messages above {most} MiB");
    if payload.bodies.iter().any(|body| body.len() as u64 > most << 20) {
        return Err(table.problem(&BODY, too_large));
    }
    let size = external::body_size(payload).map_or_else(|| table.get(&SIZE), Ok)?;
    if size <= most << 20 { Ok(size) } else { Err(table.invalid(&SIZE, too_large)) }
}

/// Refuses at once what would take minutes to reach the limit on messages.
pub fn check_volume(top: &Table, scenario: &Scenario) -> Read<()> {
    let mut steady_until: Vec<Time> = scenario.producers.iter().map(|producer| producer.stop).collect();
    for event in &scenario.events {
        for change in event.changes.iter().filter(|change| change.variable.is(&RATE)) {
            steady_until[change.variable.index] = event.at.min(steady_until[change.variable.index]);
        }
    }
    let mut total = 0.0;
    for ((index, producer), table) in scenario.producers.iter().enumerate().zip(top.section(&top::PRODUCER)?) {
        let span = seconds(steady_until[index].min(scenario.duration).saturating_sub(producer.start));
        total += if span > 0.0 { (producer.rate * span).min(producer.count as f64) } else { 0.0 };
        if total > MESSAGES_MAX as f64 {
            let key = if table.has(&RATE) { &RATE.row } else { &COUNT.row };
            return Err(table.problem(key, "the run would pass the limit of 4 billion messages"));
        }
    }
    Ok(())
}
