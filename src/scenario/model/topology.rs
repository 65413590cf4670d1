//! The broker, and its exchanges and queues.

use std::collections::BTreeMap;

use super::Own;
use crate::base::random::TimeTaken;
use crate::base::time::{SECOND, Time, from_nanos};

#[derive(Clone, Debug, Default)]
pub struct Broker {
    pub kind: Kind,
    pub version: Version,
    /// The version as reports name it, if the scenario can choose one.
    pub release: Option<&'static str>,
    pub round_trip: TimeTaken,
    /// The mean of `round_trip`.
    pub rtt: Time,
    pub nodes: usize,
    /// What each node can do, if that is stated.
    pub node_capacity: Option<NodeCapacity>,
    pub heartbeat: Time,
    /// If it is stated, for queues of both types.
    pub queue_rate: Option<f64>,
    pub consumer_timeout: Time,
    pub memory_limit: u64,
    /// What a classic queue took in during this time is lost with the power.
    pub sync_interval: Time,
    pub own: Own,
}

impl Broker {
    pub fn follow_round_trip(&mut self) {
        self.rtt = match self.round_trip {
            TimeTaken::Fixed(time) => time,
            ref taken => from_nanos(taken.mean_seconds() * SECOND as f64),
        };
    }

    pub fn rtt_varies(&self) -> bool {
        self.round_trip.variance() > 0.0
    }

    /// The capacity of a node, unless nothing limits it.
    pub fn node_limit(&self) -> Option<NodeCapacity> {
        self.node_capacity.filter(|capacity| capacity.seconds_for(1) > 0.0)
    }
}

/// What one node passes in a second. A message takes its part of both.
#[derive(Clone, Copy, Debug)]
pub struct NodeCapacity {
    pub messages: f64,
    pub bytes: f64,
}

impl NodeCapacity {
    pub fn seconds_for(self, size: u64) -> f64 {
        1.0 / self.messages + size as f64 / self.bytes
    }
}

/// Which broker it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kind {
    name: &'static str,
    product: &'static str,
}

impl Kind {
    pub const fn new(name: &'static str, product: &'static str) -> Self {
        Self { name, product }
    }

    /// As it is written in a scenario.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// As it is written in a sentence.
    pub fn product(self) -> &'static str {
        self.product
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V3_13,
    #[default]
    V4_2,
    V4_3,
}

impl std::fmt::Display for Broker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.kind.product())?;
        self.release.map_or(Ok(()), |release| write!(f, " {release}"))
    }
}

/// Something that a message can be sent or bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Queue(usize),
    Exchange(usize),
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub name: String,
    pub kind: ExchangeKind,
    /// Holds each message for its `delay`, then routes it as `kind`.
    pub delayed: bool,
    pub alternate: Option<usize>,
    pub existing: bool,
    pub durable: bool,
    /// What this exchange routes to.
    pub bindings: Vec<Binding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExchangeKind {
    Direct,
    Fanout,
    Topic,
    Headers,
    ConsistentHash,
    ModulusHash,
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub to: Place,
    pub key: String,
    /// The share of a consistent-hash exchange's keys, relative to its other bindings.
    pub weight: u32,
    pub headers: Headers,
    pub match_any: bool,
    /// Whether headers that start with `x-` take part in matching.
    pub match_x: bool,
}

pub type Headers = BTreeMap<String, Header>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Header {
    Text(String),
    Integer(i64),
    Flag(bool),
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub name: String,
    /// Whether live mode uses the real one of this name.
    pub existing: bool,
    pub quorum: bool,
    /// The node that is its home or its first leader, if it does not take its turn.
    pub node: Option<usize>,
    pub durable: bool,
    /// How long it may go without a consumer.
    pub expires: Time,
    /// Whether it holds on to a dead letter until every target has taken it.
    pub at_least_once: bool,
    /// The most publishes, and the most deliveries, that it handles in a second.
    pub rate: f64,
    pub ttl: Time,
    pub max_length: u64,
    pub max_bytes: u64,
    pub overflow: Overflow,
    /// `None` on a classic queue, and on a 3.13 quorum queue that states none.
    pub delivery_limit: Option<u64>,
    pub max_priority: u8,
    pub single_active_consumer: bool,
    pub dead_letter: Option<DeadLetter>,
    /// The least and the greatest wait before a returned message is delivered again.
    pub delayed_retry: Option<(Time, Time)>,
    /// How many shards take new messages; 1 if the queue is not sharded.
    pub shards: u64,
    /// How many shards the run ever has, or `None` if the queue is not sharded.
    pub shards_declared: Option<usize>,
    /// The consumer whose retries wait here, if this queue exists only for that.
    pub waits_for: Option<usize>,
    /// On a log broker, the topic that this is one group's view of.
    pub topic: Option<usize>,
    /// Whether this is a dead-letter place with no consumer.
    pub parks: bool,
}

impl Queue {
    /// Whether a dead letter, which has no TTL of its own, comes to rest here.
    pub fn parks_dead_letters(&self) -> bool {
        self.parks && (self.ttl == crate::base::time::NEVER || self.dead_letter.is_none())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    #[default]
    DropHead,
    RejectPublish,
    RejectPublishDlx,
}

#[derive(Clone, Debug)]
pub struct DeadLetter {
    pub to: Place,
    /// `None` keeps the message's own key.
    pub routing_key: Option<String>,
}
