//! Declares a scenario's exchanges and queues under a prefix of its own, and deletes them again.
//!
//! Each queue dead-letters through a fanout exchange that also feeds one tap queue, which is how a client gets to see
//! deaths. Publishes to a queue go through a direct exchange, so that their routing key has no prefix.

use lapin::Channel;
use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable};
use serde::{Deserialize, Serialize};

use super::endpoint::{AmqpResult, with_timeout};
use crate::base::time::{MILLISECOND, NEVER, Time};
use crate::scenario::lanes::Lanes;
use crate::scenario::*;

pub const PREFIX: &str = "queuelab.";
/// RabbitMQ's default consumer timeout, which needs no argument.
const USUAL_TIMEOUT: Time = 30 * crate::base::time::MINUTE;

/// The names of everything that one run declares. `--cleanup` reads notes from older versions, so a new field must be optional.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Names {
    pub lanes: Vec<String>,
    pub tap: String,
    pub exchanges: Vec<String>,
    /// For each lane, the exchange that its dead letters go to.
    #[serde(rename = "graves")]
    dead_letter_exchanges: Vec<String>,
    /// For each lane, a fanout exchange that leads to it whatever the routing key. Only wait queues have one.
    #[serde(rename = "doors")]
    pub entry_exchanges: Vec<Option<String>>,
    pub direct: String,
    /// For retries through the delayed-message plugin.
    pub delay: Option<String>,
    /// The alternate exchange of all that have no other, so that no policy can give them one. It leads nowhere.
    pub dead_end: Option<String>,
}

/// The lane that a name from [`Names::lanes`] stands for.
pub fn lane_named(name: &str) -> Option<usize> {
    name.split('.').nth(2)?.strip_prefix('q')?.parse().ok()
}

impl Names {
    pub fn new(run: &str, scenario: &Scenario, lanes: &Lanes) -> Self {
        let name = |kind: &str, index: usize, own: &str| {
            let own: String = own.chars().filter(|c| !c.is_control()).take(40).collect();
            format!("{PREFIX}{run}.{kind}{index}.{own}")
        };
        let of_lanes =
            |kind: &'static str| lanes.all.iter().enumerate().map(move |(index, lane)| name(kind, index, &lane.name));
        let is_wait_queue = lanes.all.iter().map(|lane| scenario.queues[lane.queue].waits_for.is_some());
        let delays = scenario
            .consumers
            .iter()
            .flat_map(|consumer| &consumer.retry)
            .any(|retry| retry.via == Via::DelayedExchange);
        Self {
            lanes: of_lanes("q").collect(),
            tap: format!("{PREFIX}{run}.tap"),
            exchanges: scenario
                .exchanges
                .iter()
                .enumerate()
                .map(|(index, exchange)| name("x", index, &exchange.name))
                .collect(),
            dead_letter_exchanges: of_lanes("dead").collect(),
            entry_exchanges: of_lanes("door").zip(is_wait_queue).map(|(name, wanted)| wanted.then_some(name)).collect(),
            direct: format!("{PREFIX}{run}.direct"),
            delay: delays.then(|| format!("{PREFIX}{run}.delay")),
            dead_end: Some(format!("{PREFIX}{run}.end")),
        }
    }

    /// Whether this broker has any of what the run declared. The exchange is declared early, and lives on all nodes.
    pub async fn are_on(&self, channel: &Channel) -> bool {
        let options = ExchangeDeclareOptions { passive: true, ..Default::default() };
        let kind = lapin::ExchangeKind::Direct;
        with_timeout(channel.exchange_declare(self.direct.as_str().into(), kind, options, Default::default()))
            .await
            .is_ok()
    }

    /// Anything without the prefix is left alone, whatever a journal says.
    pub async fn delete(&self, channel: &Channel) -> AmqpResult<()> {
        let is_ours = |name: &&String| name.starts_with(PREFIX);
        let singles =
            self.entry_exchanges.iter().flatten().chain(&self.delay).chain(&self.dead_end).chain([&self.direct]);
        for name in self.exchanges.iter().chain(&self.dead_letter_exchanges).chain(singles).filter(is_ours) {
            with_timeout(channel.exchange_delete(name.as_str().into(), ExchangeDeleteOptions::default())).await?;
        }
        for name in self.lanes.iter().chain([&self.tap]).filter(is_ours) {
            with_timeout(channel.queue_delete(name.as_str().into(), QueueDeleteOptions::default())).await?;
        }
        Ok(())
    }
}

/// RabbitMQ counts whole milliseconds.
pub fn millis(time: Time) -> i64 {
    ((time + MILLISECOND / 2) / MILLISECOND) as i64
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

fn table<'a>(fields: impl IntoIterator<Item = (&'a str, Option<AMQPValue>)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in fields {
        value.into_iter().for_each(|value| _ = table.insert(name.into(), value));
    }
    table
}

pub fn header_table(headers: &Headers) -> FieldTable {
    table(headers.iter().map(|(name, header)| {
        let value = match header {
            Header::Text(value) => text(value),
            Header::Integer(value) => AMQPValue::LongLongInt(*value),
            Header::Flag(value) => AMQPValue::Boolean(*value),
        };
        (name.as_str(), Some(value))
    }))
}

pub struct Declaration<'a> {
    pub channel: &'a Channel,
    pub scenario: &'a Scenario,
    pub lanes: &'a Lanes,
    pub names: &'a Names,
    pub has_several_nodes: bool,
}

impl Declaration<'_> {
    pub async fn declare(&self) -> AmqpResult<()> {
        let names = self.names;
        self.exchange(&names.direct, "direct", false, FieldTable::default()).await?;
        if let Some(dead_end) = &names.dead_end {
            self.exchange(dead_end, "fanout", false, FieldTable::default()).await?;
        }
        for (exchange, name) in self.scenario.exchanges.iter().zip(&names.exchanges) {
            let kind = match exchange.kind {
                ExchangeKind::Direct => "direct",
                ExchangeKind::Fanout => "fanout",
                ExchangeKind::Topic => "topic",
                ExchangeKind::Headers => "headers",
                ExchangeKind::ConsistentHash => "x-consistent-hash",
                ExchangeKind::ModulusHash => "x-modulus-hash",
            };
            let arguments = table([
                ("alternate-exchange", exchange.alternate.map(|alternate| text(&names.exchanges[alternate]))),
                ("hash-property", (exchange.kind == ExchangeKind::ConsistentHash).then(|| text("correlation_id"))),
            ]);
            self.exchange(name, kind, exchange.delayed, arguments).await?;
        }
        if let Some(delay) = &names.delay {
            self.exchange(delay, "direct", true, FieldTable::default()).await?;
        }
        // The tap must survive whatever the scenario's queues survive.
        let tap_type = if self.scenario.queues.iter().any(|queue| queue.quorum) { "quorum" } else { "classic" };
        self.queue(&names.tap, table([("x-queue-type", Some(text(tap_type)))])).await?;
        for lane in 0..names.lanes.len() {
            self.queue(&names.lanes[lane], self.queue_arguments(lane)).await?;
        }
        for lane in 0..names.lanes.len() {
            self.connect_lane(lane).await?;
        }
        for (exchange, name) in self.scenario.exchanges.iter().zip(&names.exchanges) {
            for binding in &exchange.bindings {
                self.bind_as_written(exchange, name, binding).await?;
            }
        }
        Ok(())
    }

    async fn exchange(&self, name: &str, kind: &str, delayed: bool, mut arguments: FieldTable) -> AmqpResult<()> {
        if let Some(dead_end) = self.names.dead_end.as_ref().filter(|_| !arguments.contains_key("alternate-exchange")) {
            arguments.insert("alternate-exchange".into(), text(dead_end));
        }
        if delayed {
            arguments.insert("x-delayed-type".into(), text(kind));
        }
        let kind = if delayed { "x-delayed-message" } else { kind };
        let options = ExchangeDeclareOptions { durable: true, ..Default::default() };
        let declared = with_timeout(self.channel.exchange_declare(
            name.into(),
            lapin::ExchangeKind::Custom(kind.into()),
            options,
            arguments,
        ))
        .await;
        declared.map_err(|error| match kind.starts_with("x-") && error.contains("exchange type") {
            true => format!("it has no plugin for the exchange type {kind}"),
            false => error,
        })
    }

    async fn queue(&self, name: &str, arguments: FieldTable) -> AmqpResult<()> {
        with_timeout(self.channel.queue_declare(name.into(), QueueDeclareOptions::durable(), arguments)).await.map(drop)
    }

    fn queue_arguments(&self, lane: usize) -> FieldTable {
        let queue = &self.scenario.queues[self.lanes.all[lane].queue];
        let number =
            |value: u64| (value != UNLIMITED).then(|| AMQPValue::LongLongInt(value.min(i64::MAX as u64) as i64));
        let time = |time: Time| (time != NEVER).then(|| AMQPValue::LongLongInt(millis(time)));
        let overflow = match queue.overflow {
            Overflow::DropHead => "drop-head",
            Overflow::RejectPublish => "reject-publish",
            Overflow::RejectPublishDlx => "reject-publish-dlx",
        };
        // A retry keeps the key that it was sent with, which is the name of its own shard.
        let dead_letter_key = queue
            .dead_letter
            .as_ref()
            .filter(|_| queue.waits_for.is_none())
            .and_then(|dead| dead.routing_key.as_deref());
        let broker = &self.scenario.broker;
        let takes_timeout = queue.quorum || broker.version < Version::V4_3;
        table([
            ("x-queue-type", Some(text(if queue.quorum { "quorum" } else { "classic" }))),
            ("x-message-ttl", time(queue.ttl)),
            (
                "x-consumer-timeout",
                time(broker.consumer_timeout).filter(|_| broker.consumer_timeout != USUAL_TIMEOUT && takes_timeout),
            ),
            ("x-max-length", number(queue.max_length)),
            ("x-max-length-bytes", number(queue.max_bytes)),
            // Even the default is stated, or a policy would decide it.
            ("x-overflow", Some(text(overflow))),
            ("x-queue-leader-locator", (queue.quorum && self.has_several_nodes).then(|| text("balanced"))),
            ("x-delivery-limit", queue.delivery_limit.map(|limit| number(limit).unwrap_or(AMQPValue::LongLongInt(-1)))),
            ("x-max-priority", number(queue.max_priority.into()).filter(|_| queue.max_priority > 0)),
            ("x-single-active-consumer", queue.single_active_consumer.then_some(AMQPValue::Boolean(true))),
            ("x-dead-letter-exchange", Some(text(&self.names.dead_letter_exchanges[lane]))),
            ("x-dead-letter-routing-key", dead_letter_key.map(text)),
            ("x-delayed-retry-type", queue.delayed_retry.map(|_| text("all"))),
            ("x-delayed-retry-min", queue.delayed_retry.and_then(|waits| time(waits.0))),
            ("x-delayed-retry-max", queue.delayed_retry.and_then(|waits| time(waits.1))),
        ])
    }

    async fn connect_lane(&self, lane: usize) -> AmqpResult<()> {
        let names = self.names;
        let (name, dead_letter_exchange, own_name) =
            (&names.lanes[lane], &names.dead_letter_exchanges[lane], &self.lanes.all[lane].name);
        for exchange in [&names.direct].into_iter().chain(&names.delay) {
            self.bind_queue(name, exchange, own_name, FieldTable::default()).await?;
        }
        for (exchange, queue) in [(dead_letter_exchange, &names.tap)]
            .into_iter()
            .chain(names.entry_exchanges[lane].iter().map(|entry| (entry, name)))
        {
            self.exchange(exchange, "fanout", false, FieldTable::default()).await?;
            self.bind_queue(queue, exchange, "", FieldTable::default()).await?;
        }
        let queue = &self.scenario.queues[self.lanes.all[lane].queue];
        match &queue.dead_letter {
            Some(_) if queue.waits_for.is_some() => {
                self.bind_exchange(&names.direct, dead_letter_exchange, "", FieldTable::default()).await
            }
            Some(dead_letter) => self.bind(dead_letter.to, dead_letter_exchange, "", FieldTable::default()).await,
            None => Ok(()),
        }
    }

    async fn bind_as_written(&self, exchange: &Exchange, name: &str, binding: &Binding) -> AmqpResult<()> {
        let mut arguments = header_table(&binding.headers);
        if exchange.kind == ExchangeKind::Headers {
            let mode = format!(
                "{}{}",
                if binding.match_any { "any" } else { "all" },
                if binding.match_x { "-with-x" } else { "" }
            );
            arguments.insert("x-match".into(), text(&mode));
        }
        let key =
            if exchange.kind == ExchangeKind::ConsistentHash { &binding.weight.to_string() } else { &binding.key };
        self.bind(binding.to, name, key, arguments).await
    }

    async fn bind(&self, to: Place, source: &str, key: &str, arguments: FieldTable) -> AmqpResult<()> {
        match to {
            Place::Queue(queue) => {
                self.bind_queue(&self.names.lanes[self.lanes.of(queue).start], source, key, arguments).await
            }
            Place::Exchange(exchange) => {
                self.bind_exchange(&self.names.exchanges[exchange], source, key, arguments).await
            }
        }
    }

    async fn bind_queue(&self, queue: &str, source: &str, key: &str, arguments: FieldTable) -> AmqpResult<()> {
        with_timeout(self.channel.queue_bind(queue.into(), source.into(), key.into(), Default::default(), arguments))
            .await
    }

    async fn bind_exchange(&self, exchange: &str, source: &str, key: &str, arguments: FieldTable) -> AmqpResult<()> {
        with_timeout(self.channel.exchange_bind(
            exchange.into(),
            source.into(),
            key.into(),
            Default::default(),
            arguments,
        ))
        .await
    }
}
