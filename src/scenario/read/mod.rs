//! Turns a tree of TOML values into a checked [`Scenario`].

mod changes;
pub mod clock;
pub mod cluster;
mod consumer;
mod context;
mod event;
pub mod external;
pub mod observe;
pub mod pacing;
mod producer;
mod retry;
mod service;
pub mod size;
mod table;
mod unknown;

use std::collections::BTreeSet;

pub use self::context::Context;
pub use self::table::Table;
use super::condition::Condition;
use super::index::Index;
use super::keys::top::*;
use super::tree::Node;
use super::*;
use crate::base::path::Path;
use crate::base::time::*;
use crate::base::units::show_time;
use crate::scenario::data::DataFiles;

const SERIES_ROWS_USUAL: Time = 400;
const SERIES_ROWS_MAX: Time = 100_000;
/// Rows times the queues, producers, consumers and services that each add columns.
const SERIES_SIZE_MAX: u64 = 5_000_000;

pub type Read<T> = Result<T, crate::base::problem::Problem>;

pub(super) fn scenario(root: &Node, data: &DataFiles, dialects: &Dialects) -> Read<Scenario> {
    let context = Context::new(root, data, dialects)?;
    let top = Table::open(&context, Path::default(), Some(root), &TABLE)?;
    let mut scenario = settings(&top)?;
    scenario.idle = context.idle.take();
    scenario.events = event::events(&top, &mut scenario)?;
    scenario.index_events();
    (context.dialect.after_events)(&top, &mut scenario)?;
    check_queue_names(&top, &scenario)?;
    size::check_subscriptions(&top, &scenario)?;
    producer::check_volume(&top, &scenario)?;
    mark_parking(&mut scenario);
    mark_keyed_consumers(&mut scenario);
    (scenario.interval, scenario.usual_interval) = interval(&top, &scenario)?;
    scenario.windows = observe::windows(&top, scenario.duration)?;
    size::check_windows(&top, &scenario)?;
    scenario.alerts = observe::alerts(&top, scenario.duration)?;
    scenario.observed = observe::observed(&top)?;
    scenario.notes = context.notes.take().into_iter().collect();
    let conditions = top.node(&EXPECT).map_or(&[][..], values::list);
    scenario.expect = conditions.iter().map(Condition::parse).collect::<Read<_>>()?;

    let mut listed = BTreeSet::new();
    scenario.defaults = context.defaults.take();
    scenario.defaults.retain(|default| listed.insert(default.clone()));
    Ok(scenario)
}

/// Refuses unknown keys at the top of the file and in its variants.
pub(super) fn check_outline(root: &Node, dialects: &Dialects) -> Read<()> {
    let data = DataFiles::default();
    let context = Context::new(root, &data, dialects)?;
    Table::open(&context, Path::default(), Some(root), &TABLE)?.section(&VARIANT).map(drop)
}

/// Everything that an event's `set` table can refer to.
fn settings(top: &Table) -> Read<Scenario> {
    let (dialect, broker_table) = (top.context.dialect, top.child(&BROKER)?);
    let mut scenario = Scenario {
        name: top.get(&NAME)?,
        description: top.get(&DESCRIPTION)?,
        duration: top.get(&DURATION)?,
        warmup: top.get(&WARMUP)?,
        start_time: top.context.start_time()?,
        seed: top.get(&SEED)?,
        runs: top.get(&RUNS)?,
        broker: broker(&broker_table)?,
        ..Scenario::default()
    };
    if scenario.warmup >= scenario.duration {
        return Err(top.problem(&WARMUP, "this must be shorter than `duration`, or nothing is left to measure"));
    }
    (dialect.topology)(top, &mut scenario)?;
    scenario.has_existing = scenario.queues.iter().any(|queue| queue.existing)
        || scenario.exchanges.iter().any(|exchange| exchange.existing);
    scenario.services = read_each(&top.section(&SERVICE)?, service::service)?;
    scenario.producers = read_each(&top.section(&PRODUCER)?, |table| producer::producer(table, &scenario))?;
    let consumers = top.section(&CONSUMER)?;
    scenario.consumers = read_each(&consumers, |table| consumer::consumer(table, &scenario))?;
    consumer::check_pipelines(&consumers, &scenario)?;
    (dialect.after_consumers)(top, &mut scenario)?;
    if let Some(index) = consumer::first_past_instance_limit(&scenario) {
        return Err(consumer::too_many_instances(&consumers[index]));
    }
    if scenario.producers.is_empty() {
        let problem = top.problem(&PRODUCER, "the scenario sends no messages");
        return Err(problem.help("add a [producer.NAME] table with `to` and `rate`"));
    }
    size::check_routes(top, &scenario)?;
    scenario.index = Index::of_topology(&scenario).into();
    Ok(scenario)
}

fn broker(table: &Table) -> Read<Broker> {
    let dialect = table.context.dialect;
    let mut broker = Broker {
        kind: table.get_or(&keys::broker::KIND, &format!("'{}'", dialect.kind.name()))?,
        round_trip: table.get(&keys::broker::RTT)?,
        nodes: 1,
        node_capacity: node_capacity(table)?,
        heartbeat: NEVER,
        consumer_timeout: NEVER,
        memory_limit: UNLIMITED,
        ..Broker::default()
    };
    broker.follow_round_trip();
    (dialect.broker)(table, &mut broker)?;
    Ok(broker)
}

fn node_capacity(table: &Table) -> Read<Option<NodeCapacity>> {
    use keys::broker::{NODE_BANDWIDTH, NODE_RATE};
    let capacity = NodeCapacity { messages: table.get(&NODE_RATE)?, bytes: table.get(&NODE_BANDWIDTH)? };
    Ok((table.has(&NODE_RATE) || table.has(&NODE_BANDWIDTH)).then_some(capacity))
}

pub fn read_each<T>(tables: &[Table], read: impl Fn(&Table) -> Read<T>) -> Read<Vec<T>> {
    tables.iter().map(read).collect()
}

/// Shards and wait queues get names of their own, and a result path must mean one thing.
fn check_queue_names(top: &Table, scenario: &Scenario) -> Read<()> {
    let mut names = BTreeSet::new();
    for queue in &scenario.queues {
        let shards = (0..queue.shards_declared.unwrap_or(0)).map(|shard| format!("{}.{shard}", queue.name));
        for name in shards.chain([queue.name.clone()]) {
            if let Some(name) = names.replace(name) {
                let Context { root, dialect, .. } = top.context;
                let node = root.get(dialect.destinations).and_then(|queues| queues.get(&name)).unwrap_or(root);
                let problem = node.key_origin.problem(format!(
                    "`{name}` is also the name of a shard, a wait queue or a group's view of a topic"
                ));
                return Err(problem.help("rename it"));
            }
        }
        if names.len() > size::QUEUES_MAX {
            return Err(size::too_many_queues(top));
        }
    }
    Ok(())
}

fn mark_parking(scenario: &mut Scenario) {
    let targets = routing::dead_letter_links(scenario).into_iter().filter(|link| link.0 != link.1).map(|link| link.1);
    for target in targets.chain(scenario.consumers.iter().filter_map(|consumer| consumer.parking_lot)) {
        scenario.queues[target].parks = true;
    }
    for &queue in scenario.consumers.iter().flat_map(|consumer| &consumer.from) {
        scenario.queues[queue].parks = false;
    }
}

fn mark_keyed_consumers(scenario: &mut Scenario) {
    let keyed = scenario.producers.iter().filter(|producer| producer.keys.is_some());
    let reached = routing::downstream(scenario, keyed);
    for consumer in &mut scenario.consumers {
        consumer.sees_keys = consumer.from.iter().any(|queue| reached.contains(queue));
    }
}

/// The step of the series, and its default.
fn interval(top: &Table, scenario: &Scenario) -> Read<(Time, Time)> {
    let rows_max = SERIES_ROWS_MAX.min(SERIES_SIZE_MAX / size::width(scenario) as u64);
    let usual = round_step(scenario.duration.div_ceil(SERIES_ROWS_USUAL.min(rows_max)));
    let written = |step| humantime::format_duration(std::time::Duration::from_nanos(step));
    let step = top.get_or(&INTERVAL, &format!("'{}'", written(usual)))?;
    if scenario.duration.div_ceil(step) > rows_max {
        let message =
            format!("over {} this makes more than the limit of {rows_max} rows", show_time(scenario.duration));
        return Err(top.problem(&INTERVAL, message).help(format!("try interval = \"{}\"", written(usual))));
    }
    Ok((step, usual))
}

/// The shortest round step that is at least `least`.
fn round_step(least: Time) -> Time {
    let fractions = (0..10).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let minutes = [1, 2, 5, 10, 15, 30, 60, 120, 360, 720].map(|minutes| minutes * MINUTE);
    let mut steps = fractions.chain([10 * SECOND, 15 * SECOND, 30 * SECOND]).chain(minutes);
    steps.find(|step| *step >= least).unwrap_or(least.next_multiple_of(DAY))
}
