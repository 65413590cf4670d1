//! Reads an event, and turns its `set` table into changes to dials.

use std::collections::BTreeSet;

use super::changes::Reread;
use super::table::{Context, Read, Table};
use crate::base::path::Path;
use crate::base::time::NEVER;
use crate::scenario::dial::{Change, Dial, Level, Owner};
use crate::scenario::tree::{Node, Value};
use crate::scenario::*;

const REPEATS_MAX: usize = 1_000_000;
const RESTARTS: &[(&str, Restart)] =
    &[("clean", Restart::Clean), ("kill", Restart::Kill), ("power-loss", Restart::PowerLoss)];

/// Every (source, target) pair of queues between which a dead letter can pass.
type Links = BTreeSet<(usize, usize)>;

pub fn events(top: &Table, scenario: &mut Scenario) -> Read<Vec<Event>> {
    let tables = top.section("event", &keys::EVENT)?;
    let has_replays = tables.iter().any(|table| table.has("replay"));
    let links = if has_replays { routing::dead_letter_links(scenario) } else { Links::new() };
    let mut changed = scenario.clone();
    tables.iter().map(|table| event(table, scenario, &mut changed, &links)).collect()
}

fn event(table: &Table, scenario: &mut Scenario, changed: &mut Scenario, links: &Links) -> Read<Event> {
    let span = |key| table.optional(key, values::positive_duration);
    let event = Event {
        name: table.name(),
        at: table.get("at", values::duration)?,
        lasts: table.optional("for", values::duration)?.unwrap_or(NEVER),
        every: span("every")?.unwrap_or(NEVER),
        until: span("until")?.unwrap_or(NEVER),
        over: table.optional("over", values::duration)?.unwrap_or(0),
        changes: changes(table, scenario, changed)?,
        crash: crash(table)?,
        restart: table.optional("restart", |node| values::choice(node, RESTARTS))?,
        replay: table.nested("replay", &keys::REPLAY, |table| replay(table, scenario, links))?,
        purge: table.reference("purge", "queue")?,
        rewind: table.nested("rewind", &keys::REWIND, rewind)?,
    };
    if event.changes.is_empty() && !["crash", "restart", "replay"].iter().any(|key| table.has(key)) {
        if event.purge.is_none() && event.rewind.is_none() {
            return Err(table.problem("set", "an event needs something to do, such as `set`, `crash` or `restart`"));
        }
        table.refuse(&["for"], "a purge or a rewind cannot be undone")?;
    }
    if event.changes.is_empty() {
        table.refuse(&["over"], "only `set` can ramp")?;
    }
    if event.every == NEVER {
        table.refuse(&["until"], "this ends the repeats of `every`; to undo the event, use `for`")?;
    }
    if event.rewind.is_some_and(|rewind| rewind.to > event.at) {
        return Err(
            table.problem("rewind", "`to` is a time since the start of the run, and must not be later than `at`")
        );
    }
    if scenario.broker.kind.is_log() {
        if event.restart == Some(Restart::PowerLoss) {
            return Err(table
                .problem("restart", "what a log loses with the power depends on replication, which is not modelled"));
        }
        if event.replay.is_some_and(|replay| scenario.consumers_of(replay.from).next().is_some()) {
            return Err(table
                .problem("replay", "a group reads this topic")
                .help("to have it read again, use `rewind`"));
        }
    }
    if event.until <= event.at {
        return Err(table.problem("until", "this must be later than `at`"));
    }
    if event.starts(scenario.duration).nth(REPEATS_MAX).is_some() {
        return Err(
            table.problem("every", format!("the event would repeat more than the limit of {REPEATS_MAX} times"))
        );
    }
    Ok(event)
}

fn replay(table: &Table, scenario: &Scenario, links: &Links) -> Read<Replay> {
    let queue = |key| table.get(key, |node| table.context.find("queue", node));
    let (from, to) = (queue("from")?, queue("to")?);
    let dies_into_source = |queue: usize| {
        links.contains(&(queue, from))
            || scenario.consumers_of(queue).any(|(_, consumer)| consumer.parking_lot == Some(from))
    };
    let next_stage = |&queue: &usize| scenario.consumers_of(queue).find_map(|(_, consumer)| consumer.to);
    let stages_back = std::iter::successors(Some(to), next_stage).position(dies_into_source).unwrap_or(0) as u8;
    Ok(Replay { from, to, rate: table.get("rate", values::rate_limit)?, stages_back })
}

/// A shard that an event adds exists from the start, but gets no messages and no consumers until then.
pub fn declare_added_shards(scenario: &mut Scenario) {
    for change in scenario.events.iter().flat_map(|event| &event.changes) {
        if let ("shards", Level::Whole(shards)) = (change.dial.key(), &change.value) {
            let declared = &mut scenario.queues[change.dial.index].shards_declared;
            *declared = (*declared).max(Some(*shards as usize));
        }
    }
}

fn rewind(table: &Table) -> Read<Rewind> {
    Ok(Rewind {
        consumer: table.get("consumer", |node| named_consumer(node, table.context))?,
        to: table.get("to", values::duration)?,
    })
}

fn crash(table: &Table) -> Read<Option<Crash>> {
    let consumer = table.optional("crash", |node| named_consumer(node, table.context))?;
    if consumer.is_none() {
        table.refuse(&["instances"], "this says how many instances a `crash` takes")?;
    }
    let instances = table.optional("instances", |node| values::limit(node, 1))?.unwrap_or(UNLIMITED);
    Ok(consumer.map(|consumer| Crash { consumer, instances }))
}

/// A consumer written as `consumer.NAME` or as its name alone.
fn named_consumer(node: &Node, context: &Context) -> Read<usize> {
    let text = values::text(node)?;
    let name = match Path::parse(&text) {
        Ok(Path(parts)) if parts.len() > 1 && parts[0].eq_ignore_ascii_case("consumer") => parts[1..].join("."),
        _ => text,
    };
    context.find("consumer", &Node::new(Value::Text(name), &node.origin))
}

/// `changed` is a copy of the scenario to work in, and is left as it was found.
fn changes(table: &Table, scenario: &mut Scenario, changed: &mut Scenario) -> Read<Vec<Change>> {
    let Some(set) = table.node("set") else { return Ok(Vec::new()) };
    let ramps = table.optional("over", values::duration)?.is_some_and(|over| over > 0);
    let settings = set.settings(&Path::default());
    let dials = settings.iter().map(|(path, node)| dial(path, node, table.context)).collect::<Read<Vec<_>>>()?;
    let reread = Reread::new(table.context, &dials, &settings, scenario, changed)?;

    for (dial, (path, node)) in dials.iter().zip(&settings) {
        if let Some(reason) = objection(*dial, ramps, scenario, changed) {
            return Err(node.key_origin.problem(format!("an event cannot change `{path}` here: {reason}")));
        }
    }
    let change = |(dial, (path, node)): (Dial, &(Path, &Node))| match (dial.get(scenario), dial.get(changed)) {
        (Some(old), Some(new)) if ramps && !(old.can_ramp() && new.can_ramp()) => {
            Err(node.problem(format!("{path} cannot ramp")).help("`over` needs a number to start from and to end at"))
        }
        (Some(_), Some(value)) => Ok(Change { dial, value }),
        _ => Err(node
            .key_origin
            .problem(format!("{path} cannot be switched on or off during a run"))
            .help("give it a value outside the event too")),
    };
    let changes = dials.into_iter().zip(&settings).map(change).collect();
    reread.undo(scenario, changed);
    changes
}

fn objection(dial: Dial, ramps: bool, scenario: &Scenario, changed: &Scenario) -> Option<&'static str> {
    let via = || scenario.consumers[dial.index].retry.as_ref().map(|retry| retry.via);
    match (dial.owner, dial.key()) {
        (Owner::Consumer, "prefetch") if ramps => Some("each new prefetch restarts the instances, so it cannot ramp"),
        (Owner::Consumer, "instances") if scenario.consumers[dial.index].autoscale.is_some() => {
            Some("the autoscaler decides that; set `autoscale.min` or `autoscale.max`")
        }
        (Owner::Consumer, "prefetch") if scenario.consumers[dial.index].auto_ack => Some("`auto_ack` has no prefetch"),
        (Owner::Consumer, "retry.attempts") if via() == Some(Via::DelayTiers) => {
            Some("it decides how many tiers there are")
        }
        (Owner::Producer, "rate") if [scenario, changed].iter().any(|s| s.producers[dial.index].trace.is_some()) => {
            Some("a trace decides the rate for the whole run; add a second producer, or set `rate_limit`")
        }
        (Owner::Producer, "rate") if scenario.producers[dial.index].rate.is_infinite() => {
            Some("the producer has no `rate`, and sends all of `count` at once")
        }
        _ => None,
    }
}

fn dial(path: &Path, node: &Node, context: &Context) -> Read<Dial> {
    let fixed = || node.key_origin.problem(format!("an event cannot set `{path}`"));
    let (owner, index, key) = match &path.0[..] {
        [section, key @ ..] if section == "broker" => (Owner::Broker, 0, key),
        [section, name, key @ ..] => {
            let owner = match section.as_str() {
                "queue" => Owner::Queue,
                "topic" => Owner::Topic,
                "producer" => Owner::Producer,
                "consumer" => Owner::Consumer,
                "service" => Owner::Service,
                _ => {
                    return Err(
                        fixed().suggest(section, ["broker", "queue", "topic", "producer", "consumer", "service"])
                    );
                }
            };
            (owner, context.find(section, &Node::new(Value::Text(name.clone()), &node.key_origin))?, key)
        }
        _ => return Err(fixed().help("to run with another value throughout, use a [variant.NAME]")),
    };
    let key = key.join(".");
    Dial::find(owner, index, &key).ok_or_else(|| {
        fixed().help(format!("these can change during a run: {}", Dial::keys(owner).collect::<Vec<_>>().join(", ")))
    })
}
