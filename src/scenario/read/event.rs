//! Reads an event, and turns its `set` table into changes to variables.

use std::collections::BTreeSet;

use super::changes::Reread;
use super::{Context, Read, Table};
use crate::base::path::Path;
use crate::base::time::NEVER;
use crate::scenario::keys::event::*;
use crate::scenario::keys::{deploy, replay, top};
use crate::scenario::tree::{Node, Value};
use crate::scenario::variable::{Change, Owner, Proposal, Variable};
use crate::scenario::*;

const REPEATS_MAX: usize = 1_000_000;
const DEPLOYED_MAX: u64 = 10_000;

/// Every (source, target) pair of queues between which a dead letter can pass.
type Links = BTreeSet<(usize, usize)>;

pub fn events(top: &Table, scenario: &mut Scenario) -> Read<Vec<Event>> {
    let tables = top.section(&top::EVENT)?;
    let has_replays = tables.iter().any(|table| table.has(&REPLAY));
    let links = if has_replays { routing::dead_letter_links(scenario) } else { Links::new() };
    let mut changed = scenario.clone();
    tables.iter().map(|table| event(table, scenario, &mut changed, &links)).collect()
}

fn event(table: &Table, scenario: &mut Scenario, changed: &mut Scenario, links: &Links) -> Read<Event> {
    let mut event = Event {
        name: table.name(),
        at: table.get(&AT)?,
        lasts: table.optional(&FOR)?.unwrap_or(NEVER),
        every: table.optional(&EVERY)?.unwrap_or(NEVER),
        until: table.optional(&UNTIL)?.unwrap_or(NEVER),
        over: table.get(&OVER)?,
        changes: changes(table, scenario, changed)?,
        crashes: crashes(table)?,
        deploy: deploy(table, scenario)?,
        fail_node: None,
        restart: table.optional(&RESTART)?,
        replay: table.nested(&REPLAY, |table| replay(table, scenario, links))?,
        purge: table.optional(&PURGE)?,
        rewind: None,
    };
    (table.context.dialect.event)(table, &mut event, scenario)?;
    if event.changes.is_empty() && !event.can_be_undone() {
        if !event.acts() {
            return Err(table.problem(&SET, "an event needs something to do, such as `set`, `crash` or `restart`"));
        }
        table.refuse(&[&FOR], "a deploy, a purge or a rewind cannot be undone")?;
    }
    if event.changes.is_empty() {
        table.refuse(&[&OVER], "only `set` can ramp")?;
    }
    if event.every == NEVER {
        table.refuse(&[&UNTIL], "this ends the repeats of `every`; to undo the event, use `for`")?;
    }
    if event.until <= event.at {
        return Err(table.problem(&UNTIL, "this must be later than `at`"));
    }
    if event.starts(scenario.duration).nth(REPEATS_MAX).is_some() {
        return Err(table.problem(&EVERY, format!("the event would repeat more than the limit of {REPEATS_MAX} times")));
    }
    Ok(event)
}

fn replay(table: &Table, scenario: &Scenario, links: &Links) -> Read<Replay> {
    let (from, to) = (table.get(&replay::FROM)?, table.get(&replay::TO)?);
    let dies_into_source = |queue: usize| {
        links.contains(&(queue, from))
            || scenario.consumers_of(queue).any(|(_, consumer)| consumer.parking_lot == Some(from))
    };
    let next_stage =
        |&queue: &usize| scenario.consumers_of(queue).flat_map(|(_, consumer)| routing::next_stage(scenario, consumer));
    let stages = std::iter::successors(Some(BTreeSet::from([to])), |queues| {
        Some(BTreeSet::from_iter(queues.iter().flat_map(next_stage))).filter(|next| !next.is_empty())
    });
    let stages_back = stages.take(32).position(|queues| queues.into_iter().any(dies_into_source)).unwrap_or(0) as u8;
    Ok(Replay { from, to, rate: table.get(&replay::RATE)?, stages_back })
}

fn crashes(table: &Table) -> Read<Vec<Crash>> {
    let consumers = table.optional(&CRASH)?.unwrap_or_default();
    if consumers.is_empty() {
        table.refuse(&[&INSTANCES], "this says how many instances a `crash` takes")?;
    }
    let instances = table.get(&INSTANCES)?;
    Ok(consumers.into_iter().map(|consumer| Crash { consumer, instances }).collect())
}

fn deploy(event: &Table, scenario: &Scenario) -> Read<Option<Deploy>> {
    let Some(node) = event.node(&DEPLOY) else { return Ok(None) };
    let table =
        Table::open(event.context, event.path.child(DEPLOY.name), node.entries().and(Some(node)), &deploy::TABLE)?;
    let consumer = if node.entries().is_some() { table.get(&deploy::CONSUMER)? } else { event.get(&DEPLOY)? };
    let (surge, unavailable) = (table.get(&deploy::SURGE)?, table.get(&deploy::UNAVAILABLE)?);
    if surge.rounded_up(1) == 0 && unavailable.rounded_up(1) == 0 {
        return Err(table.problem(&deploy::SURGE, "with `unavailable` also at 0, no instance could ever be replaced"));
    }
    let settings = &scenario.consumers[consumer];
    if settings.autoscale.map_or(settings.instances, |limits| limits.max) * scenario.queues[settings.from[0]].shards
        > DEPLOYED_MAX
    {
        return Err(event.problem(&DEPLOY, format!("the limit is a fleet of {DEPLOYED_MAX} instances")));
    }
    Ok(Some(Deploy { consumer, surge, unavailable }))
}

/// `changed` is a copy of the scenario to work in, and is left as it was found.
fn changes(table: &Table, scenario: &mut Scenario, changed: &mut Scenario) -> Read<Vec<Change>> {
    let Some(set) = table.node(&SET) else { return Ok(Vec::new()) };
    let ramps = table.get(&OVER)? > 0;
    let settings = set.settings(&Path::default());
    let variables =
        settings.iter().map(|(path, node)| variable(path, node, table.context)).collect::<Read<Vec<_>>>()?;
    let reread = Reread::new(table.context, &variables, &settings, scenario, changed)?;

    for (variable, (path, node)) in variables.iter().zip(&settings) {
        let proposal = Proposal { index: variable.index, ramps, before: scenario, after: changed };
        if let Some(reason) = variable.row().objection.and_then(|objection| objection(&proposal)) {
            return Err(node.key_origin.problem(format!("an event cannot change `{path}` here: {reason}")));
        }
    }
    let change =
        |(variable, (path, node)): (Variable, &(Path, &Node))| match (variable.get(scenario), variable.get(changed)) {
            (Some(old), Some(new)) if ramps && !(old.can_ramp() && new.can_ramp()) => Err(node
                .problem(format!("{path} cannot ramp"))
                .help("`over` needs a number to start from and to end at")),
            (Some(_), Some(value)) => Ok(Change { variable, value }),
            _ => Err(node
                .key_origin
                .problem(format!("{path} cannot be switched on or off during a run"))
                .help("give it a value outside the event too")),
        };
    let changes = variables.into_iter().zip(&settings).map(change).collect();
    reread.undo(scenario, changed);
    changes
}

fn variable(path: &Path, node: &Node, context: &Context) -> Read<Variable> {
    let fixed = || node.key_origin.problem(format!("an event cannot set `{path}`"));
    let (owner, index, key) = match &path.0[..] {
        [section, key @ ..] if section == Owner::Broker.section() => (Owner::Broker, 0, key),
        [section, name, key @ ..] => {
            let Some(owner) = Owner::ALL.into_iter().find(|owner| owner.section() == section) else {
                return Err(fixed().suggest(section, Owner::ALL.map(Owner::section)));
            };
            (owner, context.find(section, &Node::new(Value::Text(name.clone()), &node.key_origin))?, key)
        }
        _ => return Err(fixed().help("to run with another value throughout, use a [variant.NAME]")),
    };
    let key = key.join(".");
    let all = Variable::all(context.dialects, owner, index);
    // Two brokers may each have a key of this name. If this one has none, reading the table again says who does.
    let is_own = |variable: &&Variable| {
        owner.keys(context.dialects).is_some_and(|keys| context.dialect.rows(keys).any(|row| variable.is(row)))
    };
    let mut named = all.iter().filter(|variable| variable.key() == key);
    named.clone().find(is_own).or(named.next()).copied().ok_or_else(|| {
        let keys = indexmap::IndexSet::<_>::from_iter(all.iter().map(Variable::key));
        fixed().help(format!("these can change during a run: {}", Vec::from_iter(keys).join(", ")))
    })
}
