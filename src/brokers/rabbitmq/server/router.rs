//! Routes a message to lanes, and keeps the history of deaths that the cycle rule reads.

use std::collections::BTreeSet;
use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::base::random::Draw;
use crate::engine::metrics::ledger::Loss;
use crate::engine::world::RunSettings;
use crate::scenario::lanes::pick_shard;
use crate::scenario::routing::{self, Stop};
use crate::scenario::{Exchange, ExchangeKind, Headers, Place, Scenario};

/// What routing needs to know about a message. Messages share these, and hold an index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Route {
    key: Rc<str>,
    /// The producer whose headers the message has, if it has any.
    headers_of: Option<u16>,
    /// The `x-death` header: one entry for each lane and reason, latest first.
    deaths: Vec<(u32, u8)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Lane(usize),
    DelayedExchange(usize),
}

#[derive(Default)]
pub struct Router {
    routes: IndexSet<Route, FxBuildHasher>,
    /// The route of a message sent straight to a queue.
    direct: FxHashMap<(usize, Option<u16>), u32>,
    after_death: FxHashMap<(u32, u32, u8), u32>,
    stops: FxHashMap<(u32, Place, bool), Rc<[Stop]>>,
    /// For each queue, the shard that is next for a message with no key.
    turns: Vec<u64>,
    /// What has expired or gone in a restart, and no consumer has declared since. A queue goes with its last shard.
    gone: BTreeSet<Place>,
}

/// A message on its way through exchanges.
#[derive(Clone, Copy)]
pub struct Routed {
    pub route: u32,
    pub key: Option<u32>,
}

impl Router {
    pub fn new(scenario: &Scenario) -> Self {
        Self { turns: vec![0; scenario.queues.len()], ..Self::default() }
    }

    pub fn is_gone(&self, place: Place) -> bool {
        self.gone.contains(&place)
    }

    pub fn remove(&mut self, place: Place) {
        self.gone.insert(place);
        self.stops.clear();
    }

    /// Brings back a queue, and the exchanges that it is bound to.
    pub fn declare(&mut self, scenario: &Scenario, queue: usize) {
        let (queue, before) = (Place::Queue(queue), self.gone.len());
        self.gone.retain(|&place| match place {
            Place::Queue(_) => place != queue,
            Place::Exchange(exchange) => {
                scenario.exchanges[exchange].bindings.iter().all(|binding| binding.to != queue)
            }
        });
        if self.gone.len() != before {
            self.stops.clear();
        }
    }

    /// How many distinct routes and histories messages have had.
    pub fn size(&self) -> usize {
        self.routes.len()
    }

    pub fn route(&mut self, scenario: &Scenario, key: &str, producer: u16) -> u32 {
        let route = Route { key: key.into(), headers_of: headers_of(scenario, producer), deaths: Vec::new() };
        self.routes.insert_full(route).0 as u32
    }

    /// The route of a message with no headers.
    pub fn plain_route(&mut self, key: &str) -> u32 {
        self.routes.insert_full(Route { key: key.into(), headers_of: None, deaths: Vec::new() }).0 as u32
    }

    /// The route of a message that a client sends straight to `queue`.
    pub fn direct_route(&mut self, scenario: &Scenario, queue: usize, producer: u16) -> u32 {
        let lookup = (queue, headers_of(scenario, producer));
        self.direct.get(&lookup).copied().unwrap_or_else(|| {
            let route = self.route(scenario, &scenario.queues[queue].name, producer);
            self.direct.insert(lookup, route);
            route
        })
    }

    pub fn after_death(&mut self, route: u32, lane: usize, reason: Loss, new_key: Option<&str>) -> u32 {
        let death = (lane as u32, reason as u8);
        *self.after_death.entry((route, death.0, death.1)).or_insert_with(|| {
            let mut next = self.routes[route as usize].clone();
            next.key = new_key.map_or(next.key, Rc::from);
            next.deaths.retain(|earlier| *earlier != death);
            next.deaths.insert(0, death);
            self.routes.insert_full(next).0 as u32
        })
    }

    /// The lane that a dead letter has just left.
    pub fn last_death(&self, route: u32) -> usize {
        self.routes[route as usize].deaths[0].0 as usize
    }

    /// Whether a dead letter has died in `lane` before, with no rejection then or since.
    pub fn is_cycle(&self, route: u32, lane: usize) -> bool {
        let deaths = &self.routes[route as usize].deaths;
        let last_there = deaths.iter().position(|death| death.0 as usize == lane);
        last_there.is_some_and(|position| deaths[..=position].iter().all(|death| death.1 != Loss::Rejected as u8))
    }

    pub fn lane(&mut self, scenario: &RunSettings, queue: usize, key: Option<u32>) -> usize {
        let lanes = scenario.lanes();
        match scenario.queues[queue].shards {
            1 => lanes.of(queue).start,
            shards => lanes.of(queue).start + pick_shard(shards, key, &mut self.turns[queue]),
        }
    }

    /// Fills `targets` with each place that the message reaches from `start`, once.
    pub fn resolve(
        &mut self,
        scenario: &RunSettings,
        (start, releasing): (Place, bool),
        message: Routed,
        targets: &mut Vec<Target>,
    ) {
        targets.clear();
        let mut hashed = Vec::new();
        let mut from = (start, releasing);
        let mut pending = Vec::new();
        loop {
            for &stop in self.stops(scenario, message.route, from).iter() {
                let target = match stop {
                    Stop::Queue(queue) => Target::Lane(self.lane(scenario, queue, message.key)),
                    Stop::Delay(exchange) => Target::DelayedExchange(exchange),
                    Stop::Hash(exchange) => {
                        if !hashed.contains(&exchange) {
                            hashed.push(exchange);
                            pending.push(self.hash_binding(&scenario.exchanges[exchange], message));
                        }
                        continue;
                    }
                };
                if hashed.is_empty() || !targets.contains(&target) {
                    targets.push(target);
                }
            }
            let Some(next) = pending.pop() else { return };
            from = (next, false);
        }
    }

    /// Where a message would go, without using up any shard's turn.
    pub fn preview(&mut self, scenario: &RunSettings, start: Place, message: Routed) -> Vec<Target> {
        let (turns, mut targets) = (self.turns.clone(), Vec::new());
        self.resolve(scenario, (start, false), message, &mut targets);
        self.turns = turns;
        targets
    }

    fn stops(&mut self, scenario: &Scenario, route: u32, (start, releasing): (Place, bool)) -> Rc<[Stop]> {
        let stops = self.stops.entry((route, start, releasing)).or_insert_with(|| {
            let Route { key, headers_of, .. } = &self.routes[route as usize];
            let no_headers = Headers::new();
            let headers = headers_of.map_or(&no_headers, |producer| &scenario.producers[usize::from(producer)].headers);
            routing::route_without(&self.gone, scenario, start, key, headers, releasing).into()
        });
        stops.clone()
    }

    /// Spreads and moves keys as RabbitMQ's hashes do, though a given key may land in another queue than it would there.
    fn hash_binding(&self, exchange: &Exchange, message: Routed) -> Place {
        let routing_key =
            || self.routes[message.route as usize].key.bytes().fold(Draw(0), |hash, byte| hash.and(byte.into()));
        let hash = message.key.map_or_else(routing_key, |key| Draw(0).and(key.into()));
        if exchange.kind == ExchangeKind::ModulusHash {
            return exchange.bindings[(hash.0 % exchange.bindings.len() as u64) as usize].to;
        }
        let mut bucket = jump_hash(hash, exchange.bindings.iter().map(|binding| u64::from(binding.weight)).sum());
        let owner = exchange
            .bindings
            .iter()
            .find(|binding| bucket.checked_sub(binding.weight.into()).map(|rest| bucket = rest).is_none());
        owner.expect("the bucket is below the sum of the weights").to
    }
}

fn headers_of(scenario: &Scenario, producer: u16) -> Option<u16> {
    Some(producer).filter(|&producer| !scenario.producers[usize::from(producer)].headers.is_empty())
}

/// Lamping and Veach's jump consistent hash: a new bucket takes keys from the others, and no other key moves.
fn jump_hash(hash: Draw, buckets: u64) -> u64 {
    let mut bucket = 0;
    for jump in 0.. {
        let next = ((bucket + 1) as f64 / hash.and(jump).uniform()) as u64;
        if next >= buckets {
            break;
        }
        bucket = next;
    }
    bucket
}
