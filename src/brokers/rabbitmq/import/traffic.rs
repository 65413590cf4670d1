//! Invents a producer and a consumer for each queue that seems to hold work.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use toml_edit::{InlineTable, Value};

use super::definitions::Definitions;
use super::topology::DEFAULT_EXCHANGE;
use crate::base::time::NEVER;
use crate::brokers::import::draft::{Draft, DraftTable};
use crate::scenario::routing::{Stop, reachable, route};
use crate::scenario::{Binding, ExchangeKind, Header, Headers, Place, Scenario};

const DELAY_WORDS: &[&str] = &["wait", "waiting", "delay", "delayed", "retry", "retries", "backoff"];
const DEAD_WORDS: &[&str] = &["dlq", "dlx", "dead", "deadletter", "deadletters", "parking", "parkinglot", "parked"];

/// A message that reaches a queue.
struct EntryPoint {
    exchange: usize,
    key: String,
    headers: Headers,
}

/// `consumer` gives the settings for the consumer of a queue.
pub fn add<'a>(
    scenario: &Scenario,
    definitions: &Definitions,
    consumer: &dyn Fn(&str) -> &'a DraftTable,
    draft: &mut Draft,
) {
    let map = RouteMap::new(scenario, definitions);
    let entries = Vec::from_iter((0..scenario.queues.len()).map(|queue| map.entry(queue)));
    let idle = map.idle_queues(&entries);
    let work = Vec::from_iter((0..entries.len()).filter(|queue| !idle.contains_key(queue)));
    for (&queue, role) in &idle {
        draft.table("queue", &scenario.queues[queue].name).remark(format!("Taken for {role}, so it has no consumer."));
    }
    let mut fed = BTreeSet::new();
    // A scenario needs a producer, even if no queue holds work.
    for &queue in if work.is_empty() { &[0] } else { &work[..] } {
        if fed.contains(&queue) {
            continue;
        }
        let name = &scenario.queues[queue].name;
        let table = draft.table("producer", name);
        match &entries[queue] {
            Some(entry) => {
                fed.extend(reachable(scenario, Place::Exchange(entry.exchange), &entry.key, &entry.headers));
                enter(scenario, entry, table);
            }
            None => drop(table.set("to", name)),
        }
        table.set("rate", "10/s").placeholder(true);
    }
    for name in work.iter().map(|&queue| &scenario.queues[queue].name) {
        let table = draft.table("consumer", name);
        table.set("from", name).set("processing", "10ms").placeholder(true).extend(consumer(name));
    }
}

fn enter(scenario: &Scenario, EntryPoint { exchange, key, headers }: &EntryPoint, table: &mut DraftTable) {
    table.set("exchange", &scenario.exchanges[*exchange].name);
    if !key.is_empty() {
        table.set("routing_key", key);
    }
    if !headers.is_empty() {
        let value = |header: &Header| match header {
            Header::Text(text) => Value::from(text),
            Header::Integer(number) => Value::from(*number),
            Header::Flag(flag) => Value::from(*flag),
        };
        table.set("headers", InlineTable::from_iter(headers.iter().map(|(name, header)| (name, value(header)))));
    }
    let stops = route(scenario, Place::Exchange(*exchange), key, headers, false);
    if stops.iter().any(|stop| matches!(stop, Stop::Hash(_))) {
        table.set("keys", 1000).placeholder(true);
    }
    if stops.iter().any(|stop| matches!(stop, Stop::Delay(_))) {
        table.set("delay", "1s").placeholder(true);
    }
}

struct RouteMap<'a> {
    scenario: &'a Scenario,
    /// For each place, the exchanges that it is bound to.
    sources: BTreeMap<Place, Vec<(usize, &'a Binding)>>,
    /// The exchanges that clients may not publish to.
    internal: BTreeSet<&'a str>,
    alternates: BTreeSet<usize>,
    dead_letter_targets: BTreeSet<Place>,
}

impl<'a> RouteMap<'a> {
    fn new(scenario: &'a Scenario, definitions: &'a Definitions) -> Self {
        let mut sources = BTreeMap::<_, Vec<_>>::new();
        for (index, exchange) in scenario.exchanges.iter().enumerate().filter(|(_, e)| e.name != DEFAULT_EXCHANGE) {
            exchange.bindings.iter().for_each(|binding| sources.entry(binding.to).or_default().push((index, binding)));
        }
        let internal = definitions.exchanges.iter().filter(|exchange| exchange.internal == Some(true));
        Self {
            scenario,
            sources,
            internal: internal.map(|exchange| exchange.name.as_str()).collect(),
            alternates: scenario.exchanges.iter().filter_map(|exchange| exchange.alternate).collect(),
            dead_letter_targets: scenario.queues.iter().filter_map(|q| Some(q.dead_letter.as_ref()?.to)).collect(),
        }
    }

    /// Follows bindings upstream, and prefers an exchange that nothing inside the broker feeds.
    fn entry(&self, queue: usize) -> Option<EntryPoint> {
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        let mut pending = VecDeque::from([(Place::Queue(queue), Vec::new(), Headers::new())]);
        while let Some((place, keys, headers)) = pending.pop_front() {
            for &(exchange, binding) in self.sources.get(&place).into_iter().flatten() {
                let (start, mut keys, mut headers) = (Place::Exchange(exchange), keys.clone(), headers.clone());
                let words = binding.key.split('.').map(|word| if matches!(word, "*" | "#") { "any" } else { word });
                match self.scenario.exchanges[exchange].kind {
                    ExchangeKind::Topic => keys.push(Vec::from_iter(words).join(".")),
                    _ => keys.push(binding.key.clone()),
                }
                headers.extend(binding.headers.clone());
                let key = keys.iter().find(|key| reachable(self.scenario, start, key, &headers).contains(&queue));
                let is_open = !self.internal.contains(self.scenario.exchanges[exchange].name.as_str());
                found.extend(key.filter(|_| is_open).map(|key| EntryPoint {
                    exchange,
                    key: key.clone(),
                    headers: headers.clone(),
                }));
                if seen.insert(exchange) {
                    pending.push_back((start, keys, headers));
                }
            }
        }
        found.into_iter().min_by_key(|entry| {
            let place = Place::Exchange(entry.exchange);
            let is_fallback = self.alternates.contains(&entry.exchange) || self.dead_letter_targets.contains(&place);
            (is_fallback, self.sources.contains_key(&place))
        })
    }

    /// The other queues that get this one's dead letters.
    fn targets(&self, index: usize, entry: Option<&EntryPoint>) -> BTreeSet<usize> {
        let (queue, none) = (&self.scenario.queues[index], Headers::new());
        let Some(dead_letter) = &queue.dead_letter else { return BTreeSet::new() };
        let (key, headers) = entry.map_or((&queue.name, &none), |entry| (&entry.key, &entry.headers));
        let key = dead_letter.routing_key.as_ref().unwrap_or(key);
        reachable(self.scenario, dead_letter.to, key, headers).into_iter().filter(|&target| target != index).collect()
    }

    /// The queues that nobody is likely to read, each with what it seems to be. A queue with a TTL and a dead-letter
    /// target may hold work or delay it, so names count too.
    fn idle_queues(&self, entries: &[Option<EntryPoint>]) -> BTreeMap<usize, &'static str> {
        let queues = &self.scenario.queues;
        let all = || 0..queues.len();
        let targets = Vec::from_iter(all().map(|queue| self.targets(queue, entries[queue].as_ref())));
        let is_called = |queue: usize, words: &[&str]| {
            queues[queue].name.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word))
        };
        let delays = |queue: usize| {
            let mut onward = targets[queue].iter().filter(|&&target| !is_called(target, DEAD_WORDS));
            let loops = |target: usize| targets[target].contains(&queue) && queues[queue].ttl < queues[target].ttl;
            onward.any(|&target| loops(target) || is_called(queue, DELAY_WORDS))
                || (is_called(queue, DELAY_WORDS) && queues[queue].ttl != NEVER && targets[queue].is_empty())
        };
        let targets_of =
            |delaying| BTreeSet::from_iter(all().filter(|&q| delays(q) == delaying).flat_map(|q| &targets[q]));
        let (resumed, buried) = (targets_of(true), targets_of(false));
        let catches = |queue| {
            let sources = self.sources.get(&Place::Queue(queue));
            sources.is_some_and(|sources| sources.iter().all(|source| self.alternates.contains(&source.0)))
        };
        let role = |queue| match () {
            () if delays(queue) => Some("a delay queue"),
            () if is_called(queue, DEAD_WORDS) => Some("a dead-letter queue"),
            () if buried.contains(&queue) && !resumed.contains(&queue) => Some("a dead-letter queue"),
            () => catches(queue).then_some("the place for unroutable messages"),
        };
        all().filter_map(|queue| Some((queue, role(queue)?))).collect()
    }
}
