//! The parts of a scenario and the links between them, cut down to what a page can show.

use std::collections::BTreeSet;

use crate::base::path::Path;
use crate::base::units::whole;
use crate::report::text::counted;
use crate::results::{Outcome, Results};
use crate::scenario::{ExchangeKind, Place, Queue, Scenario, UNLIMITED};

/// The most nodes of one kind, unless findings name more.
const DRAWN: usize = 8;
/// How many of the further places of one finding are always drawn.
const OTHERS_DRAWN: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Producer,
    Exchange,
    Queue,
    Consumer,
    Service,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Messages,
    Calls,
    Retries,
    DeadLetters,
    Replays,
}

pub struct Node {
    pub kind: Kind,
    pub name: String,
    /// Of its results.
    pub path: Path,
    /// Whether a finding is about it.
    pub is_named: bool,
    pub role: String,
    /// Most telling first; a box has room for three.
    pub facts: Vec<String>,
}

pub struct Graph {
    pub nodes: Vec<Node>,
    /// From, to and what passes, by index into `nodes`.
    pub edges: Vec<(usize, usize, Link)>,
    /// How many parts were left out.
    pub hidden: usize,
}

/// A kind, and an index among the scenario's parts of that kind.
type Part = (Kind, usize);

impl Graph {
    pub fn of(outcome: &Outcome) -> Self {
        let scenario = &outcome.scenario;
        let links = links(scenario);
        let named = named(outcome);
        let parts = chosen(outcome, &links, &named);
        let index = |part| parts.iter().position(|&other| other == part);
        let edges = links.iter().filter_map(|&(from, link, to)| Some((index(from)?, index(to)?, link)));
        let all: usize = KINDS.iter().map(|&kind| parts_of(outcome, kind).len()).sum();
        Self {
            edges: edges.filter(|(from, to, _)| from != to).collect(),
            hidden: all - parts.len(),
            nodes: parts.iter().map(|&part| node(outcome, part, named.contains(&part))).collect(),
        }
    }
}

/// Queues come first, so that the other kinds can prefer parts which touch the queues drawn.
const KINDS: [Kind; 5] = [Kind::Queue, Kind::Exchange, Kind::Producer, Kind::Consumer, Kind::Service];

fn parts_of(outcome: &Outcome, kind: Kind) -> Vec<Part> {
    let scenario = &outcome.scenario;
    // A dead-letter topic that the broker makes for every group is worth drawing only once it is used.
    let is_spare = |part: Part| {
        let queue = &scenario.queues[part.1];
        queue.topic.is_some() && queue.parks && queue.name.starts_with("%DLQ%") && traffic(outcome, part) == 0.0
    };
    let count = match kind {
        Kind::Producer => scenario.producers.len(),
        Kind::Exchange => scenario.exchanges.len(),
        Kind::Queue => scenario.queues.len(),
        Kind::Consumer => scenario.consumers.len(),
        Kind::Service => scenario.services.len(),
    };
    let parts = (0..count).map(|index| (kind, index));
    parts.filter(|&part| kind != Kind::Queue || queue_part(scenario, part.1) == part && !is_spare(part)).collect()
}

/// A consumer's wait queues are drawn as one, which the first stands for. So are the groups' views of a topic.
fn queue_part(scenario: &Scenario, index: usize) -> Part {
    if let Some(topic) = scenario.queues[index].topic {
        return (Kind::Queue, scenario.topics[topic].queues[0]);
    }
    let first = |consumer| scenario.queues.iter().position(|queue| queue.waits_for == Some(consumer));
    (Kind::Queue, scenario.queues[index].waits_for.and_then(first).unwrap_or(index))
}

fn links(scenario: &Scenario) -> BTreeSet<(Part, Link, Part)> {
    let part = |place| match place {
        Place::Queue(index) => queue_part(scenario, index),
        Place::Exchange(index) => (Kind::Exchange, index),
    };
    let mut links = BTreeSet::new();
    for (index, producer) in scenario.producers.iter().enumerate() {
        links.insert(((Kind::Producer, index), Link::Messages, part(producer.to)));
    }
    for (index, exchange) in scenario.exchanges.iter().enumerate() {
        let targets = exchange.bindings.iter().map(|binding| binding.to).chain(exchange.alternate.map(Place::Exchange));
        links.extend(targets.map(|target| ((Kind::Exchange, index), Link::Messages, part(target))));
    }
    for (index, queue) in scenario.queues.iter().enumerate() {
        let this = queue_part(scenario, index);
        // In a log, dead letters belong to a group and not to the topic.
        let group = scenario.consumers_of(index).next().filter(|_| queue.topic.is_some());
        let this = group.map_or(this, |(consumer, _)| (Kind::Consumer, consumer));
        let link = if queue.waits_for.is_some() { Link::Retries } else { Link::DeadLetters };
        links.extend(queue.dead_letter.iter().map(|target| (this, link, part(target.to))));
        links.extend(queue.waits_for.map(|consumer| ((Kind::Consumer, consumer), Link::Retries, this)));
    }
    for (index, consumer) in scenario.consumers.iter().enumerate() {
        let this = (Kind::Consumer, index);
        links.extend(consumer.from.iter().map(|&queue| (part(Place::Queue(queue)), Link::Messages, this)));
        links.extend(consumer.calls.iter().map(|call| (this, Link::Calls, (Kind::Service, call.service))));
        links.extend(consumer.parking_lot.map(|queue| (this, Link::DeadLetters, (Kind::Queue, queue))));
        links.extend(consumer.to.iter().map(|&to| (this, Link::Messages, part(to))));
    }
    for replay in scenario.events.iter().filter_map(|event| event.replay) {
        links.insert((queue_part(scenario, replay.from), Link::Replays, queue_part(scenario, replay.to)));
    }
    links
}

/// The path of a part's results.
fn path(scenario: &Scenario, (kind, index): Part) -> Path {
    Path::new(&match kind {
        Kind::Producer => ["producer", &scenario.producers[index].name],
        Kind::Exchange => ["exchange", &scenario.exchanges[index].name],
        Kind::Queue => ["queue", &scenario.queues[index].name],
        Kind::Consumer => ["consumer", &scenario.consumers[index].name],
        Kind::Service => ["service", &scenario.services[index].name],
    })
}

/// The parts that the findings are about, or name in their evidence.
fn named(outcome: &Outcome) -> BTreeSet<Part> {
    let (scenario, findings) = (&outcome.scenario, &outcome.measured.findings);
    let places = BTreeSet::from_iter(findings.iter().flat_map(|finding| finding.places().take(1 + OTHERS_DRAWN)));
    let quoted =
        BTreeSet::from_iter(findings.iter().flat_map(|finding| finding.evidence.split('`').skip(1).step_by(2)));
    let queues = (0..scenario.queues.len()).map(|index| (Kind::Queue, index));
    let parts = KINDS[1..].iter().flat_map(|&kind| parts_of(outcome, kind)).chain(queues);
    let is_named = |&part: &Part| {
        let path = path(scenario, part);
        places.contains(&path) || quoted.contains(path.last())
    };
    parts.filter(is_named).map(|part| if part.0 == Kind::Queue { queue_part(scenario, part.1) } else { part }).collect()
}

fn chosen(outcome: &Outcome, links: &BTreeSet<(Part, Link, Part)>, named: &BTreeSet<Part>) -> Vec<Part> {
    // A consumer means little without its queue, and a queue without its consumer.
    let reads = links
        .iter()
        .filter(|(from, link, to)| *link == Link::Messages && from.0 == Kind::Queue && to.0 == Kind::Consumer);
    let beside = reads.filter(|(from, _, to)| named.contains(from) || named.contains(to)).take(2 * OTHERS_DRAWN);
    let mut parts = BTreeSet::from_iter(beside.flat_map(|&(from, _, to)| [from, to]).chain(named.iter().copied()));
    for kind in KINDS {
        let touching = links.iter().flat_map(|&(from, _, to)| [(from, to), (to, from)]);
        let near: BTreeSet<Part> = touching.filter(|(drawn, _)| parts.contains(drawn)).map(|pair| pair.1).collect();
        let room = DRAWN.saturating_sub(parts.iter().filter(|part| part.0 == kind).count());
        let mut candidates = parts_of(outcome, kind);
        candidates.retain(|part| !parts.contains(part));
        candidates.sort_by_cached_key(|&part| std::cmp::Reverse((near.contains(&part), traffic(outcome, part) as u64)));
        parts.extend(candidates.into_iter().take(room));
    }
    parts.into_iter().collect()
}

fn traffic(Outcome { scenario, measured, .. }: &Outcome, (kind, index): Part) -> f64 {
    let key = match kind {
        Kind::Producer => "created",
        Kind::Exchange => return 0.0,
        Kind::Queue => "entered",
        Kind::Consumer => "attempts",
        Kind::Service => "calls",
    };
    measured.results.at(&path(scenario, (kind, index)).child(key))
}

fn node(Outcome { scenario, measured, .. }: &Outcome, (kind, index): Part, is_named: bool) -> Node {
    let results = &measured.results;
    let (name, role, facts) = match kind {
        Kind::Producer => {
            let name = &scenario.producers[index].name;
            let keys =
                [("created", "created"), ("refused", "refused"), ("unroutable", "unroutable"), ("resent", "resent")];
            (name, "producer".into(), facts(results, ["producer", name], &keys))
        }
        Kind::Exchange => {
            let exchange = &scenario.exchanges[index];
            let role = if exchange.delayed { "delayed" } else { exchange_type(exchange.kind) };
            (&exchange.name, format!("{role} exchange"), vec![counted(exchange.bindings.len() as f64, "binding")])
        }
        Kind::Queue if let Some(consumer) = scenario.queues[index].waits_for => {
            let tiers = || scenario.queues.iter().filter(|queue| queue.waits_for == Some(consumer));
            let sum = |key| tiers().map(|queue| results.at(&Path::new(&["queue", &queue.name, key]))).sum();
            let facts = [("entered", "entered"), ("depth", "left at the end")];
            let facts = facts.map(|(key, words)| format!("{} {words}", whole(sum(key))));
            (&scenario.consumers[consumer].name, counted(tiers().count() as f64, "retry wait queue"), facts.into())
        }
        Kind::Queue if let Some(topic) = scenario.queues[index].topic => {
            let (queue, settings) = (&scenario.queues[index], &scenario.topics[topic]);
            let part = crate::brokers::of(scenario).partition;
            let role = match queue.parks {
                true => "dead-letter topic".into(),
                false => format!("topic, {}", counted(settings.partitions_declared as f64, part)),
            };
            (&settings.name, role, topic_facts(scenario, results, topic))
        }
        Kind::Queue => {
            let queue = &scenario.queues[index];
            (&queue.name, queue_role(queue), queue_facts(results, &queue.name))
        }
        Kind::Consumer => {
            let consumer = &scenario.consumers[index];
            let range = |limits: crate::scenario::Autoscale| format!("{}–{}", limits.min, limits.max);
            let instances = consumer.autoscale.map_or(consumer.instances.to_string(), range);
            let role = format!(
                "{} {instances} × {}",
                if scenario.has_topics() { "group," } else { "consumer," },
                counted(consumer.threads as f64, "thread")
            );
            let keys = [
                ("attempts", "attempts"),
                ("succeeded", "succeeded"),
                ("lag", "lag at the end"),
                ("failed", "failed"),
                ("duplicates", "duplicates"),
            ];
            (&consumer.name, role, facts(results, ["consumer", &consumer.name], &keys))
        }
        Kind::Service => {
            let service = &scenario.services[index];
            let role = match service.concurrency {
                UNLIMITED => "service".into(),
                limit => format!("service, {limit} at a time"),
            };
            let keys = [("calls", "calls"), ("timeouts", "timed out"), ("refused", "refused"), ("wasted", "wasted")];
            (&service.name, role, facts(results, ["service", &service.name], &keys))
        }
    };
    Node { kind, name: name.clone(), path: path(scenario, (kind, index)), is_named, role, facts }
}

/// The first count, and those of the others that are not zero.
fn facts(results: &Results, owner: [&str; 2], keys: &[(&str, &str)]) -> Vec<String> {
    let counts = keys.iter().map(|(key, words)| (results.at(&Path::new(&owner).join(key)), words));
    let telling = counts.enumerate().filter(|(index, (count, _))| *count > 0.0 || (*index == 0 && *count == 0.0));
    telling.map(|(_, (count, words))| format!("{} {words}", whole(count))).collect()
}

fn queue_facts(results: &Results, name: &str) -> Vec<String> {
    let mut facts = facts(
        results,
        ["queue", name],
        &[("entered", "entered"), ("depth", "left at the end"), ("removed", "removed"), ("requeued", "requeued")],
    );
    let reasons = ["rejected", "expired", "maxlen", "delivery_limit"];
    let dead: f64 = reasons.iter().map(|reason| results.at(&Path::new(&["queue", name, "dead", reason]))).sum();
    if dead > 0.0 {
        facts.insert(facts.len().min(1), counted(dead, "dead letter"));
    }
    facts
}

fn topic_facts(scenario: &Scenario, results: &Results, topic: usize) -> Vec<String> {
    let groups = scenario.groups_of(topic);
    if groups.is_empty() {
        return queue_facts(results, &scenario.topics[topic].name);
    }
    // A queue's `entered` counts each time a record is read again. Partitions do not, but add up a group's topics.
    let appended = groups.iter().find(|&&group| scenario.consumers[group].from.len() == 1).map(|&group| {
        let partitions = Path::new(&["consumer", &scenario.consumers[group].name, "partition"]);
        let entered = |number| results.at(&partitions.join(&format!("{number}.entered")));
        format!("{} appended", whole((0..scenario.partitions_read_by(group)).map(entered).sum()))
    });
    appended.into_iter().chain([format!("read by {}", counted(groups.len() as f64, "group"))]).collect()
}

fn queue_role(queue: &Queue) -> String {
    let role = match queue {
        Queue { parks: true, .. } => "dead-letter queue",
        Queue { quorum: true, .. } => "quorum queue",
        _ => "classic queue",
    };
    queue.shards_declared.map_or(role.into(), |shards| format!("{role}, {}", counted(shards as f64, "shard")))
}

fn exchange_type(kind: ExchangeKind) -> &'static str {
    match kind {
        ExchangeKind::Direct => "direct",
        ExchangeKind::Fanout => "fanout",
        ExchangeKind::Topic => "topic",
        ExchangeKind::Headers => "headers",
        ExchangeKind::ConsistentHash => "consistent-hash",
        ExchangeKind::ModulusHash => "modulus-hash",
    }
}
