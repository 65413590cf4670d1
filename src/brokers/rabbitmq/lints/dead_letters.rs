//! Lints on where dead letters go.

use std::collections::BTreeSet;

use super::requeues::is_limited;
use crate::base::time::NEVER;
use crate::brokers::lint::{self, Flaw, cycle, disposes, rejecters, returning_rejects, show};
use crate::scenario::variable::Owner;
use crate::scenario::{Disposal, Overflow, Place, Scenario, UNLIMITED, routing};

/// How the broker itself can end a message in this queue: the setting that does it, and what happens.
fn broker_death(scenario: &Scenario, index: usize) -> Option<(&'static str, &'static str)> {
    let queue = &scenario.queues[index];
    let is_set = |key, value, none| value != none || scenario.is_changed(Owner::Queue, index, key);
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

pub fn missing_target(scenario: &Scenario) -> Vec<Flaw> {
    // A limit on a parking queue is how its owner chose to let go of old dead letters.
    let exposed = scenario.queues.iter().enumerate().filter(|(_, queue)| queue.dead_letter.is_none() && !queue.parks);
    let flaws = exposed.filter_map(|(index, queue)| {
        let rejected = || rejecters(scenario, index).next().map(|_| ("dead_letter", "are rejected"));
        let (key, death) = broker_death(scenario, index).or_else(rejected)?;
        let cause = format!("messages that {death} in `{}` vanish, because it has no dead-letter target", queue.name);
        Some(Flaw::new(&["queue", &queue.name, key], cause, "add a queue for them, and name it in `dead_letter`"))
    });
    flaws.collect()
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

pub fn endless_cycles(scenario: &Scenario) -> Vec<Flaw> {
    let fix = "count the turns with a retry via \"dead-letter\", and leave by a `parking_lot`";
    lint::endless_cycles(scenario, |queue| broker_death(scenario, queue).is_some(), fix)
}

pub fn retries_without_exit(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |(name, way): (&str, String)| {
        let cause = format!("the final reject by `{name}` enters {way} again, so `attempts` ends nothing");
        Flaw::new(&["consumer", name, "retry"], cause, "name a `parking_lot` queue for what it gives up on")
    };
    returning_rejects(scenario, true, |queue| broker_death(scenario, queue).is_some()).into_iter().map(flaw).collect()
}

pub fn unbounded(scenario: &Scenario) -> Vec<Flaw> {
    let endless = scenario.queues.iter().filter(|queue| {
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
