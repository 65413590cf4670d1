//! Reads a retry policy, and adds the queues that its messages wait in.

use super::table::{Read, Table};
use super::topology::NO_DELAY_PLUGIN;
use crate::base::time::NEVER;
use crate::scenario::tree::{Node, Value};
use crate::scenario::*;

/// A message carries its retry count in 16 bits.
const ATTEMPTS_MAX: u64 = 65_535;
/// Later retries share the last tier.
const TIERS_MAX: u64 = 32;

const VIAS: &[(&str, Via)] = &[
    ("sleep", Via::Sleep),
    ("timer", Via::Timer),
    ("republish", Via::Republish),
    ("delay-queue", Via::DelayQueue),
    ("delay-tiers", Via::DelayTiers),
    ("dead-letter", Via::DeadLetter),
    ("delayed-exchange", Via::DelayedExchange),
    ("retry-topics", Via::RetryTopics),
    ("seek", Via::Seek),
];

/// The consumer's own policy. On Kafka, one that says nothing about failures has Spring's `DefaultErrorHandler`.
pub fn retry_of(consumer: &Table, scenario: &Scenario, from: &[usize]) -> Read<Option<Retry>> {
    if scenario.broker.kind != Kind::Kafka || consumer.has("retry") || consumer.has("on_failure") {
        return consumer.nested("retry", &keys::RETRY, |table| retry(table, scenario, from));
    }
    consumer.get_or("retry", "{ attempts = 10, via = 'seek', delays = [0] }", |node| {
        let table = Table::open(consumer.context, consumer.path.child("retry"), Some(node), &keys::RETRY)?;
        consumer.context.without_listing(|| retry(&table, scenario, from)).map(Some)
    })
}

fn retry(table: &Table, scenario: &Scenario, from: &[usize]) -> Read<Retry> {
    let via = table.choice("via", VIAS).map_err(|problem| match table.has("via") {
        true => problem,
        false => problem.help("it says where a message waits").suggest("", VIAS.iter().map(|via| via.0)),
    })?;
    let is_offered = |via: Via| match via {
        Via::Sleep | Via::Republish => true,
        Via::RetryTopics | Via::Seek => scenario.broker.kind == Kind::Kafka,
        _ => scenario.broker.kind == Kind::RabbitMq,
    };
    if !is_offered(via) {
        let offered = Vec::from_iter(VIAS.iter().filter(|via| is_offered(via.1)).map(|via| via.0)).join(", ");
        return Err(table
            .problem("via", format!("{} has no such way to retry", scenario.broker.kind.product()))
            .help(format!("it has: {offered}")));
    }
    let attempts =
        |node: &Node| if values::is_unlimited(node) { Ok(UNLIMITED) } else { values::whole(node, 1, ATTEMPTS_MAX) };
    let mut retry = Retry {
        attempts: table.get("attempts", attempts)?,
        base: 0,
        multiplier: 1.0,
        cap: NEVER,
        delays: Vec::new(),
        jitter: Jitter::None,
        budget: table.nested("budget", &keys::BUDGET, |table| {
            let tokens = table.get("tokens", |node| values::whole(node, 1, 1_000_000))? as f64;
            Ok(Budget { tokens, refill: table.get("refill", values::number)? })
        })?,
        via,
        wait_queues: Vec::new(),
    };
    let no_wait = table.optional("base", values::duration)? == Some(0);
    let wait_keys = &["base", "multiplier", "cap", "delays", "jitter"][usize::from(no_wait)..];
    match via {
        Via::Republish => table.refuse_idle(wait_keys, "via", "a republish does not wait")?,
        Via::DeadLetter if from.iter().any(|&queue| scenario.queues[queue].dead_letter.is_none()) => {
            let problem = table.problem("via", "the consumer's queue has no dead-letter target to reject into");
            return Err(problem.help("dead-letter it to a queue with a `ttl` that dead-letters back"));
        }
        Via::DeadLetter => table.refuse_idle(wait_keys, "via", "the `ttl` in the dead-letter loop sets the wait")?,
        Via::DelayedExchange if scenario.broker.version == Version::V4_3 => {
            return Err(table
                .problem("via", NO_DELAY_PLUGIN)
                .help("use \"delay-tiers\", or `delayed_retry` on the queue"));
        }
        _ => read_waits(table, &mut retry)?,
    }
    Ok(retry)
}

fn read_waits(table: &Table, retry: &mut Retry) -> Read<()> {
    retry.jitter = table.get("jitter", |node| match &node.value {
        Value::Text(word) if word.starts_with(char::is_alphabetic) => {
            use Jitter::*;
            values::choice(node, &[("none", None), ("full", Full), ("equal", Equal), ("decorrelated", Decorrelated)])
        }
        _ => values::share(node).map(Jitter::Proportional),
    })?;
    retry.cap = table.get("cap", values::time_limit)?;
    let delays =
        table.optional("delays", |node| values::list(node).iter().map(values::duration).collect::<Read<Vec<_>>>())?;
    match delays {
        Some(delays) if delays.is_empty() => return Err(table.problem("delays", "list at least one wait")),
        Some(_) if retry.jitter == Jitter::Decorrelated => {
            return Err(table.problem("delays", "decorrelated jitter makes its own waits from `base` and `cap`"));
        }
        Some(delays) => {
            table.refuse_idle(&["base", "multiplier"], "delays", "`delays` lists the waits")?;
            retry.delays = delays;
        }
        None if retry.jitter == Jitter::Decorrelated => {
            table.refuse_idle(&["multiplier"], "jitter", "decorrelated jitter grows by its own rule")?;
            retry.base = table.get("base", values::duration)?;
        }
        None => {
            retry.base = table.get("base", values::duration)?;
            retry.multiplier = table.get("multiplier", values::number)?;
        }
    }
    Ok(())
}

/// How many wait queues it needs for each queue that its consumer reads.
pub fn tiers(retry: &Retry) -> u64 {
    match retry.via {
        Via::DelayQueue => 1,
        Via::DelayTiers => (retry.attempts - 1).clamp(1, TIERS_MAX),
        _ => 0,
    }
}

/// Adds a classic queue for each place where retries wait. It has no consumer and dead-letters back to the source.
pub fn add_wait_queues(scenario: &mut Scenario, queue_rate: impl Fn() -> Read<f64>) -> Read<()> {
    for (index, consumer) in scenario.consumers.iter_mut().enumerate() {
        let Some(retry) = &mut consumer.retry else { continue };
        let tiers = tiers(retry);
        if tiers == 0 {
            continue;
        }
        for &source in &consumer.from {
            let source_name = scenario.queues[source].name.clone();
            let first = scenario.queues.len();
            for tier in 1..=tiers {
                let tier = if retry.via == Via::DelayTiers { tier.to_string() } else { String::new() };
                scenario.queues.push(Queue {
                    name: format!("{source_name}-{}-wait{tier}", consumer.name),
                    rate: queue_rate()?,
                    ttl: NEVER,
                    expires: NEVER,
                    durable: true,
                    max_length: UNLIMITED,
                    max_bytes: UNLIMITED,
                    dead_letter: Some(DeadLetter { to: Place::Queue(source), routing_key: Some(source_name.clone()) }),
                    shards: 1,
                    waits_for: Some(index),
                    ..Queue::default()
                });
            }
            retry.wait_queues.push((first..scenario.queues.len()).collect());
        }
    }
    Ok(())
}
