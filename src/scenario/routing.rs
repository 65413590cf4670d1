//! Where exchanges send a message, worked out from the topology alone.

use std::collections::{BTreeSet, VecDeque};

use super::model::{Binding, Consumer, ExchangeKind, Headers, Place, Producer, Scenario};

/// Where a message comes to rest, or where the topology alone no longer decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Queue(usize),
    /// A hash exchange, which picks one binding by the message's key.
    Hash(usize),
    /// A delayed exchange, which routes the message later.
    Delay(usize),
}

/// The stops of a message sent to `start`, each once. A delayed exchange that is `releasing` the message routes it.
pub fn route(scenario: &Scenario, start: Place, key: &str, headers: &Headers, releasing: bool) -> Vec<Stop> {
    route_without(&BTreeSet::new(), scenario, start, key, headers, releasing)
}

/// The same, while some queues and exchanges are `gone`.
pub fn route_without(
    gone: &BTreeSet<Place>,
    scenario: &Scenario,
    start: Place,
    key: &str,
    headers: &Headers,
    releasing: bool,
) -> Vec<Stop> {
    if let (Place::Queue(queue), true) = (start, scenario.topics.is_empty()) {
        return vec![Stop::Queue(queue)];
    }
    let mut stops = Vec::new();
    let mut seen = BTreeSet::new();
    let mut pending = VecDeque::from([start]);
    while let Some(place) = pending.pop_front() {
        if !seen.insert(place) {
            continue;
        }
        let index = match place {
            Place::Queue(queue) => {
                stops.extend(scenario.with_siblings(queue).into_iter().map(Stop::Queue));
                continue;
            }
            Place::Exchange(index) => index,
        };
        let exchange = &scenario.exchanges[index];
        let hashes = matches!(exchange.kind, ExchangeKind::ConsistentHash | ExchangeKind::ModulusHash);
        if gone.contains(&place) {
            continue;
        } else if exchange.delayed && !(releasing && place == start) {
            stops.push(Stop::Delay(index));
        } else if hashes && !exchange.bindings.is_empty() {
            stops.push(Stop::Hash(index));
        } else {
            let before = pending.len();
            let matching = exchange.bindings.iter().filter(|binding| matches(exchange.kind, binding, key, headers));
            pending.extend(matching.map(|binding| binding.to).filter(|place| !gone.contains(place)));
            if pending.len() == before {
                pending.extend(exchange.alternate.map(Place::Exchange));
            }
        }
    }
    stops
}

/// Every queue that such a message can reach, whatever its hash key and delay.
pub fn reachable(scenario: &Scenario, start: Place, key: &str, headers: &Headers) -> BTreeSet<usize> {
    let mut queues = BTreeSet::new();
    let mut expanded = BTreeSet::new();
    let mut pending = route(scenario, start, key, headers, false);
    while let Some(stop) = pending.pop() {
        match stop {
            Stop::Queue(queue) => drop(queues.insert(queue)),
            Stop::Hash(exchange) | Stop::Delay(exchange) if !expanded.insert(exchange) => {}
            Stop::Hash(exchange) => {
                let bindings = &scenario.exchanges[exchange].bindings;
                pending.extend(bindings.iter().flat_map(|binding| route(scenario, binding.to, key, headers, false)));
            }
            Stop::Delay(exchange) => pending.extend(route(scenario, Place::Exchange(exchange), key, headers, true)),
        }
    }
    queues
}

/// The queues that a consumer's successes can reach.
pub fn next_stage(scenario: &Scenario, consumer: &Consumer) -> BTreeSet<usize> {
    consumer.to.iter().flat_map(|&to| reachable(scenario, to, &consumer.routing_key, &Headers::new())).collect()
}

/// Each queue that such a message can reach, with the share of them that does. What a hash exchange spreads counts evenly.
pub fn shares(scenario: &Scenario, start: Place, key: &str, headers: &Headers) -> Vec<(usize, f64)> {
    let behind = |stop| {
        let queues = match stop {
            Stop::Queue(queue) => [queue].into(),
            Stop::Hash(exchange) | Stop::Delay(exchange) => {
                reachable(scenario, Place::Exchange(exchange), key, headers)
            }
        };
        let share = if matches!(stop, Stop::Hash(_)) { 1.0 / queues.len() as f64 } else { 1.0 };
        queues.into_iter().map(move |queue| (queue, share))
    };
    route(scenario, start, key, headers, true).into_iter().flat_map(behind).collect()
}

/// As [`shares`], for a consumer's successes.
pub fn next_shares(scenario: &Scenario, consumer: &Consumer) -> Vec<(usize, f64)> {
    consumer.to.iter().flat_map(|&to| shares(scenario, to, &consumer.routing_key, &Headers::new())).collect()
}

/// Every (source, target) pair of queues between which a dead letter can pass.
pub fn dead_letter_links(scenario: &Scenario) -> BTreeSet<(usize, usize)> {
    let no_headers = Headers::new();
    let mut pending: Vec<(usize, &str, Option<usize>)> = Vec::new();
    for (index, producer) in scenario.producers.iter().enumerate() {
        let queues = reachable(scenario, producer.to, &producer.routing_key, &producer.headers);
        let with_headers = (!producer.headers.is_empty()).then_some(index);
        pending.extend(queues.into_iter().map(|queue| (queue, producer.routing_key.as_str(), with_headers)));
    }
    for consumer in &scenario.consumers {
        pending.extend(next_stage(scenario, consumer).into_iter().map(|queue| (queue, &*consumer.routing_key, None)));
    }
    // Retries and replays reach a queue under its own name.
    pending.extend(scenario.queues.iter().enumerate().map(|(index, queue)| (index, queue.name.as_str(), None)));

    let mut seen = BTreeSet::new();
    let mut links = BTreeSet::new();
    while let Some(state @ (source, key, producer)) = pending.pop() {
        let Some(dead_letter) = scenario.queues[source].dead_letter.as_ref().filter(|_| seen.insert(state)) else {
            continue;
        };
        let key = dead_letter.routing_key.as_deref().unwrap_or(key);
        let headers = producer.map_or(&no_headers, |producer| &scenario.producers[producer].headers);
        for target in reachable(scenario, dead_letter.to, key, headers) {
            links.insert((source, target));
            pending.push((target, key, producer));
        }
    }
    links
}

/// Every queue in which a message of these producers can ever be.
pub fn downstream<'a>(scenario: &Scenario, producers: impl Iterator<Item = &'a Producer>) -> BTreeSet<usize> {
    let reached =
        producers.flat_map(|producer| reachable(scenario, producer.to, &producer.routing_key, &producer.headers));
    follow(scenario, reached.collect(), |link| link)
}

/// These queues, and every queue from which a message can get to one of them.
pub fn upstream(scenario: &Scenario, queues: BTreeSet<usize>) -> BTreeSet<usize> {
    follow(scenario, queues, |(source, target)| (target, source))
}

/// Follows dead letters, pipelines and replays from `starts`, in the direction that `orient` gives each link.
fn follow(
    scenario: &Scenario,
    starts: BTreeSet<usize>,
    orient: fn((usize, usize)) -> (usize, usize),
) -> BTreeSet<usize> {
    if starts.is_empty() {
        return starts;
    }
    let mut links = Vec::from_iter(dead_letter_links(scenario));
    for consumer in &scenario.consumers {
        let targets = consumer.parking_lot.into_iter().chain(next_stage(scenario, consumer));
        links.extend(targets.flat_map(|target| consumer.from.iter().map(move |&source| (source, target))));
    }
    links.extend(scenario.events.iter().filter_map(|event| event.replay).map(|replay| (replay.from, replay.to)));
    // The groups of a topic all get the same records.
    for queues in scenario.topics.iter().map(|topic| &topic.queues) {
        links.extend(queues[1..].iter().flat_map(|&other| [(queues[0], other), (other, queues[0])]));
    }
    let links = BTreeSet::from_iter(links.into_iter().map(orient));
    let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(starts));
    while let Some(queue) = pending.pop() {
        if reached.insert(queue) {
            pending.extend(links.range((queue, 0)..(queue + 1, 0)).map(|link| link.1));
        }
    }
    reached
}

fn matches(kind: ExchangeKind, binding: &Binding, key: &str, headers: &Headers) -> bool {
    match kind {
        ExchangeKind::Direct => binding.key == key,
        ExchangeKind::Topic => topic_matches(&binding.key, key),
        ExchangeKind::Headers => {
            let mut pairs = binding.headers.iter().filter(|(name, _)| binding.match_x || !name.starts_with("x-"));
            let equal = |(name, value)| headers.get::<String>(name) == Some(value);
            if binding.match_any { pairs.any(equal) } else { pairs.all(equal) }
        }
        ExchangeKind::Fanout | ExchangeKind::ConsistentHash | ExchangeKind::ModulusHash => true,
    }
}

/// Tracks every prefix of the key at once, so that a pattern full of `#` cannot make it backtrack.
fn topic_matches(pattern: &str, key: &str) -> bool {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split('.').filter(move |_| !text.is_empty())
    }
    // Most of a large exchange's patterns differ from the key before their first wildcard.
    let fixed = pattern.bytes().take_while(|byte| !b"*#".contains(byte));
    if fixed.zip(key.bytes()).any(|(wanted, found)| wanted != found) {
        return false;
    }
    let key: Vec<&str> = words(key).collect();
    let mut matched = vec![false; key.len() + 1];
    matched[0] = true;
    for word in words(pattern) {
        if word == "#" {
            (1..matched.len()).for_each(|length| matched[length] |= matched[length - 1]);
        } else {
            for length in (1..matched.len()).rev() {
                matched[length] = matched[length - 1] && (word == "*" || word == key[length - 1]);
            }
            matched[0] = false;
        }
    }
    matched[key.len()]
}
