//! Refuses a scenario whose settings, each within its own limit, multiply to more than fits in memory.

use super::{Read, Table};
use crate::base::problem::Problem;
use crate::scenario::keys::{autoscale, consumer, top};
use crate::scenario::variable::VariableValue;
use crate::scenario::*;

pub const QUEUES_MAX: usize = 20_000;
const ROUTES_MAX: usize = 10_000_000;
const SUBSCRIPTIONS_MAX: u64 = 4_000_000;
/// Windows times the width of the results.
const WINDOW_SIZE_MAX: usize = 200_000;

pub fn too_many_queues(top: &Table) -> Problem {
    top.problem_at("queue", format!("the limit is {QUEUES_MAX} queues, shards included"))
}

/// Counts wait queues, or groups' views of topics, before they are made.
pub fn check_added_queues(top: &Table, scenario: &Scenario, for_each_source: fn(&Consumer) -> usize) -> Read<()> {
    let added: usize = scenario.consumers.iter().map(|consumer| consumer.from.len() * for_each_source(consumer)).sum();
    if added > QUEUES_MAX { Err(too_many_queues(top)) } else { Ok(()) }
}

pub fn check_routes(top: &Table, scenario: &Scenario) -> Read<()> {
    let no_headers = Headers::new();
    let publishes = scenario.producers.iter().map(|producer| (producer.to, &producer.routing_key, &producer.headers));
    let dead_letters = scenario.queues.iter().filter_map(|queue| {
        let dead_letter = queue.dead_letter.as_ref()?;
        Some((dead_letter.to, dead_letter.routing_key.as_ref().unwrap_or(&queue.name), &no_headers))
    });
    let mut routes = 0;
    for (to, key, headers) in publishes.chain(dead_letters) {
        routes += routing::reachable(scenario, to, key, headers).len();
        if routes > ROUTES_MAX {
            let message = format!("there are more than the limit of {ROUTES_MAX} routes to queues");
            return Err(top
                .problem(&top::PRODUCER, message)
                .help("join producers that send to the same queues into one"));
        }
    }
    Ok(())
}

/// Counts each consumer at the most instances that the file or an event starts at once.
pub fn check_subscriptions(top: &Table, scenario: &Scenario) -> Read<()> {
    let at_start = |consumer: &Consumer| consumer.instances.max(consumer.autoscale.map_or(0, |limits| limits.min));
    let mut most = Vec::from_iter(scenario.consumers.iter().map(at_start));
    for change in scenario.events.iter().flat_map(|event| &event.changes) {
        if let VariableValue::Whole(instances) = change.value
            && (change.variable.is(&consumer::INSTANCES) || change.variable.is(&autoscale::MIN))
        {
            most[change.variable.index] = instances.max(most[change.variable.index]);
        }
    }
    let lanes = |&queue: &usize| scenario.queues[queue].shards_declared.unwrap_or(1) as u64;
    let mut subscriptions = 0;
    for ((table, consumer), most) in top.section(&top::CONSUMER)?.iter().zip(&scenario.consumers).zip(most) {
        subscriptions += most * consumer.from.iter().map(lanes).sum::<u64>();
        if subscriptions > SUBSCRIPTIONS_MAX {
            let message =
                format!("the limit is {SUBSCRIPTIONS_MAX} subscriptions in all: instances times their queues");
            return Err(table.problem(&consumer::INSTANCES, message));
        }
    }
    Ok(())
}

/// The things that have results of their own. A partition has an eighth as many as the others.
pub fn width(scenario: &Scenario) -> usize {
    let queues: usize = scenario.queues.iter().map(|queue| 1 + queue.shards_declared.unwrap_or(0)).sum();
    let partitions: usize = (0..scenario.consumers.len()).map(|consumer| scenario.partitions_read_by(consumer)).sum();
    queues + partitions / 8 + scenario.producers.len() + scenario.consumers.len() + scenario.services.len()
}

/// Each window repeats every result, under a path that holds its name and that of the result's owner.
pub fn check_windows(top: &Table, scenario: &Scenario) -> Read<()> {
    let names = (scenario.queues.iter().map(|queue| &queue.name))
        .chain(scenario.producers.iter().map(|producer| &producer.name))
        .chain(scenario.consumers.iter().map(|consumer| &consumer.name))
        .chain(scenario.services.iter().map(|service| &service.name))
        .chain(scenario.windows.iter().map(|window| &window.name));
    let longest = names.map(String::len).max().unwrap_or(0);
    let most = WINDOW_SIZE_MAX / width(scenario) * 4 / (4 + longest / 32);
    if scenario.windows.len() > most {
        return Err(top.problem(
            &top::WINDOW,
            format!("each repeats all results, so the limit is {most} in a scenario this large"),
        ));
    }
    Ok(())
}
