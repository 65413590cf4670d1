//! Lints on where dead letters go.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Flaw;
use super::handling::{disposes, is_limited};
use crate::base::time::NEVER;
use crate::scenario::dial::Owner;
use crate::scenario::{Disposal, Overflow, Place, Scenario, UNLIMITED, Via, routing};

/// How the broker itself can end a message in this queue: the setting that does it, and what happens.
fn broker_death(scenario: &Scenario, index: usize) -> Option<(&'static str, &'static str)> {
    let queue = &scenario.queues[index];
    let is_set = |key, value, none| value != none || scenario.is_turned(Owner::Queue, index, key);
    let drops = queue.overflow != Overflow::RejectPublish;
    let hits_limit = |(consumer, settings)| {
        disposes(scenario, consumer, Disposal::Requeue) && is_limited(scenario, settings, index)
            || disposes(scenario, consumer, Disposal::Crash)
                && queue.delivery_limit.is_some_and(|limit| limit != UNLIMITED)
    };
    if is_set("ttl", queue.ttl, NEVER) || scenario.producers_of(index).any(|producer| producer.ttl != NEVER) {
        Some(("ttl", "expire"))
    } else if drops && is_set("max_length", queue.max_length, UNLIMITED) {
        Some(("max_length", "overflow"))
    } else if drops && is_set("max_bytes", queue.max_bytes, UNLIMITED) {
        Some(("max_bytes", "overflow"))
    } else {
        scenario.consumers_of(index).any(hits_limit).then_some(("delivery_limit", "reach the delivery limit"))
    }
}

/// The consumers whose last word on a message from this queue can be a reject.
fn rejecters(scenario: &Scenario, queue: usize) -> impl Iterator<Item = &crate::scenario::Consumer> {
    let rejecting = scenario.consumers_of(queue).filter(|(index, _)| disposes(scenario, *index, Disposal::Reject));
    rejecting.map(|(_, consumer)| consumer).filter(|consumer| consumer.parking_lot.is_none())
}

pub fn missing_target(scenario: &Scenario) -> Vec<Flaw> {
    // A limit on a parking queue is how its owner chose to let go of old dead letters.
    let exposed = scenario.queues.iter().enumerate().filter(|(_, queue)| queue.dead_letter.is_none() && !queue.parks);
    let flaws = exposed.filter_map(|(index, queue)| {
        if queue.topic.is_some() {
            let name = &rejecters(scenario, index).next()?.name;
            let cause = format!("records that `{name}` gives up on are skipped, because it has no dead-letter topic");
            let fix = "add a topic for them, and name it in `dead_letter`";
            return Some(Flaw::new(&["consumer", name, "dead_letter"], cause, fix));
        }
        let rejected = || rejecters(scenario, index).next().map(|_| ("dead_letter", "are rejected"));
        let (key, death) = broker_death(scenario, index).or_else(rejected)?;
        let cause = format!("messages that {death} in `{}` vanish, because it has no dead-letter target", queue.name);
        Some(Flaw::new(&["queue", &queue.name, key], cause, "add a queue for them, and name it in `dead_letter`"))
    });
    flaws.collect()
}

/// The shortest way from `start` back to itself, through queues that `passes` dead letters on.
fn cycle(links: &BTreeSet<(usize, usize)>, start: usize, passes: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
    let (mut came_from, mut pending) = (BTreeMap::new(), VecDeque::from([start]));
    while let Some(source) = pending.pop_front() {
        for &(_, target) in links.range((source, 0)..(source + 1, 0)) {
            if target == start {
                let mut way =
                    Vec::from_iter(std::iter::successors(Some(source), |queue| came_from.get(queue).copied()));
                way.reverse();
                return Some(way);
            } else if !came_from.contains_key(&target) && passes(target) {
                came_from.insert(target, source);
                pending.push_back(target);
            }
        }
    }
    None
}

fn show(scenario: &Scenario, cycle: &[usize]) -> String {
    let names = cycle.iter().chain(cycle.first()).map(|&queue| format!("`{}`", scenario.queues[queue].name));
    Vec::from_iter(names).join(" -> ")
}

/// The key that names a queue's dead-letter target.
pub fn target_key(scenario: &Scenario, queue: usize) -> &'static str {
    match scenario.queues[queue].dead_letter.as_ref().map(|dead_letter| dead_letter.to) {
        Some(Place::Exchange(_)) => "dead_letter_exchange",
        _ => "dead_letter",
    }
}

pub fn dropping_cycles(scenario: &Scenario) -> Vec<Flaw> {
    let links = routing::dead_letter_links(scenario);
    let sources = BTreeSet::from_iter(links.iter().map(|link| link.0));
    let mortal = BTreeSet::from_iter(sources.into_iter().filter(|&queue| broker_death(scenario, queue).is_some()));
    let (mut flaws, mut reported) = (Vec::new(), BTreeSet::new());
    for &start in &mortal {
        if !reported.contains(&start)
            && let Some(cycle) = cycle(&links, start, |queue| mortal.contains(&queue))
        {
            let cause =
                format!("the broker drops a message that goes round {} without being rejected", show(scenario, &cycle));
            let path = ["queue", &scenario.queues[start].name, target_key(scenario, start)];
            flaws.push(Flaw::new(
                &path,
                cause,
                "end the chain in a parking queue, or take the TTL or limit off one queue in it",
            ));
            reported.extend(cycle);
        }
    }
    flaws
}

/// Each consumer whose final reject comes back to it, with the way round, for those with or without a loop by design.
fn returning_rejects(scenario: &Scenario, by_design: bool) -> Vec<(&str, String)> {
    let links = routing::dead_letter_links(scenario);
    let passes = |queue| broker_death(scenario, queue).is_some() || rejecters(scenario, queue).next().is_some();
    let mut found = Vec::new();
    for queue in 0..scenario.queues.len() {
        for consumer in rejecters(scenario, queue) {
            if consumer.retry.as_ref().is_some_and(|retry| retry.via == Via::DeadLetter) == by_design {
                found.extend(cycle(&links, queue, passes).map(|cycle| (&*consumer.name, show(scenario, &cycle))));
            }
        }
    }
    found
}

pub fn endless_cycles(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |(name, way): (&str, String)| {
        let cause = format!("a message that `{name}` keeps rejecting goes round {way} for ever");
        let fix = match scenario.broker.kind.is_log() {
            true => "end the chain in a topic that no group reads",
            false => "count the turns with a retry via \"dead-letter\", and leave by a `parking_lot`",
        };
        Flaw::new(&["consumer", name, "on_failure"], cause, fix)
    };
    returning_rejects(scenario, false).into_iter().map(flaw).collect()
}

pub fn retries_without_exit(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |(name, way): (&str, String)| {
        let cause = format!("the final reject by `{name}` enters {way} again, so `attempts` ends nothing");
        Flaw::new(&["consumer", name, "retry"], cause, "name a `parking_lot` queue for what it gives up on")
    };
    returning_rejects(scenario, true).into_iter().map(flaw).collect()
}

pub fn unbounded(scenario: &Scenario) -> Vec<Flaw> {
    // A topic is bounded by its retention.
    let endless = scenario.queues.iter().filter(|queue| queue.topic.is_none()).filter(|queue| {
        queue.parks && queue.ttl == NEVER && queue.max_length == UNLIMITED && queue.max_bytes == UNLIMITED
    });
    let flaws = endless.map(|queue| {
        let cause =
            format!("nothing consumes or bounds the dead letters in `{}`, so they can fill the broker", queue.name);
        Flaw::new(&["queue", &queue.name], cause, "give it a `max_length` or a `ttl`, and alert on its depth")
    });
    flaws.collect()
}

pub fn weakened_strategy(scenario: &Scenario) -> Vec<Flaw> {
    let weakened =
        scenario.queues.iter().filter(|queue| queue.at_least_once && queue.overflow != Overflow::RejectPublish);
    let flaws = weakened.map(|queue| {
        let cause =
            format!("`{}` dead-letters at most once, because `at-least-once` needs `reject-publish`", queue.name);
        Flaw::new(&["queue", &queue.name, "dead_letter_strategy"], cause, "set overflow = \"reject-publish\"")
    });
    flaws.collect()
}
