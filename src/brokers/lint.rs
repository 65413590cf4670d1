//! What the lints of every broker share: the flaw that a rule finds, and the ways in which a scenario can fail.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::base::path::Path;
use crate::base::time::NEVER;
use crate::scenario::variable::Owner;
use crate::scenario::{Consumer, Disposal, Scenario, ServiceState, UNLIMITED, Via, routing};

/// A lint's name, on which users' scripts depend, and the function that finds it.
pub type Rule = (&'static str, fn(&Scenario) -> Vec<Flaw>);

/// What a rule finds in one scenario.
#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    /// The setting to look at, which may be one that is missing.
    pub path: Path,
    pub cause: String,
    pub fix: String,
}

impl Flaw {
    pub fn new(path: &[&str], cause: String, fix: &str) -> Self {
        Self { path: Path::new(path), cause, fix: fix.into() }
    }

    /// A setting that can have no effect.
    pub fn idle(path: &[&str], reason: &str, fix: &str) -> Self {
        Self::new(
            path,
            format!("`{}` of `{}` does nothing, because {reason}", path[2..].join("."), path[1]),
            &format!("{fix}, or remove it"),
        )
    }
}

/// Whether this consumer can meet a failure other than poison.
pub fn fails_transiently(scenario: &Scenario, index: usize) -> bool {
    let consumer = &scenario.consumers[index];
    let conflicts = consumer.sees_keys && consumer.store.write.can_conflict() && !consumer.store.ignores_conflicts;
    conflicts || meets_faults(scenario, index)
}

/// Whether it can meet a transient failure that may last. A conflict cannot, because one of the writers has won.
fn meets_faults(scenario: &Scenario, index: usize) -> bool {
    let consumer = &scenario.consumers[index];
    let call_fails = consumer.calls.iter().any(|call| {
        let service = &scenario.services[call.service];
        call.timeout != NEVER
            || service.failure > 0.0
            || service.max_waiting != UNLIMITED
                && (service.concurrency != UNLIMITED
                    || scenario.is_changed(Owner::Service, call.service, "concurrency"))
            || service.rate_limit.is_finite()
            || service.state == ServiceState::Down
            || ["failure", "state", "max_waiting", "rate_limit"]
                .iter()
                .any(|key| scenario.is_changed(Owner::Service, call.service, key))
    });
    call_fails || consumer.failure > 0.0 || scenario.is_changed(Owner::Consumer, index, "failure")
}

pub fn meets_poison(scenario: &Scenario, index: usize) -> bool {
    scenario.consumers[index].poison > 0.0
        || scenario.is_changed(Owner::Consumer, index, "poison")
        || scenario.sends_poison()
}

/// Whether the scenario lets this consumer end a failed message in this way.
pub fn disposes(scenario: &Scenario, index: usize, disposal: Disposal) -> bool {
    disposes_given(scenario, index, disposal, fails_transiently(scenario, index))
}

fn disposes_given(scenario: &Scenario, index: usize, disposal: Disposal, fails: bool) -> bool {
    let (consumer, meets_poison) = (&scenario.consumers[index], meets_poison(scenario, index));
    let gives_up = consumer.retry.as_ref().is_none_or(|retry| retry.attempts != UNLIMITED || retry.budget.is_some());
    consumer.on_failure == disposal && gives_up && (fails || meets_poison && consumer.on_poison.is_none())
        || meets_poison && consumer.on_poison == Some(disposal)
}

/// The consumers that can requeue a message without end, each with the key that says so.
pub fn requeuers(scenario: &Scenario) -> impl Iterator<Item = (&Consumer, &'static str)> {
    let all = scenario.consumers.iter().enumerate();
    all.filter(|(index, _)| disposes_given(scenario, *index, Disposal::Requeue, meets_faults(scenario, *index))).map(
        |(_, consumer)| (consumer, if consumer.on_failure == Disposal::Requeue { "on_failure" } else { "on_poison" }),
    )
}

/// The consumers whose last word on a message from this queue can be a reject.
pub fn rejecters(scenario: &Scenario, queue: usize) -> impl Iterator<Item = &Consumer> {
    let rejecting = scenario.consumers_of(queue).filter(|(index, _)| disposes(scenario, *index, Disposal::Reject));
    rejecting.map(|(_, consumer)| consumer).filter(|consumer| consumer.parking_lot.is_none())
}

/// The shortest way from `start` back to itself, through queues that `passes` dead letters on.
pub fn cycle(links: &BTreeSet<(usize, usize)>, start: usize, passes: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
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

pub fn show(scenario: &Scenario, cycle: &[usize]) -> String {
    let names = cycle.iter().chain(cycle.first()).map(|&queue| format!("`{}`", scenario.queues[queue].name));
    Vec::from_iter(names).join(" -> ")
}

/// Each consumer whose final reject comes back to it, with the way round, for those with or without a loop by design.
/// `drops` says whether the broker itself dead-letters from a queue.
pub fn returning_rejects(
    scenario: &Scenario,
    by_design: bool,
    drops: impl Fn(usize) -> bool + Copy,
) -> Vec<(&str, String)> {
    let links = routing::dead_letter_links(scenario);
    let passes = |queue| drops(queue) || rejecters(scenario, queue).next().is_some();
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

pub fn endless_cycles(scenario: &Scenario, drops: impl Fn(usize) -> bool + Copy, fix: &str) -> Vec<Flaw> {
    let flaw = |(name, way): (&str, String)| {
        let cause = format!("a message that `{name}` keeps rejecting goes round {way} for ever");
        Flaw::new(&["consumer", name, "on_failure"], cause, fix)
    };
    returning_rejects(scenario, false, drops).into_iter().map(flaw).collect()
}
