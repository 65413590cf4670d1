//! The remedies that one run calls for.

use crate::analysis::remedies::remedies;
use crate::base::path::Path;
use crate::base::time::seconds;
use crate::brokers::{Cause, remedy::Case};
use crate::results::{Goal, Outcome, Remedy};
use crate::scenario::Consumer;

/// With no finding to go by, so many consumers get more capacity, and so does a service that is this busy.
const BUSIEST: usize = 3;
const SERVICE_BUSY: f64 = 0.5;

/// Each remedy once. Every finding's likeliest cure comes before any finding's second.
pub fn proposals(goal: Goal, outcome: &Outcome) -> Vec<Remedy> {
    let findings = &outcome.measured.findings;
    let mut all = in_turns(findings.iter().map(|finding| finding.remedies.clone()));
    if goal == Goal::Expect && findings.iter().all(|finding| finding.is_fault || finding.remedies.is_empty()) {
        all.extend(more_capacity(outcome));
    }
    all.extend(findings.iter().flat_map(|finding| finding.usual_remedies.clone()));
    let mut distinct: Vec<Remedy> = Vec::new();
    for remedy in all.into_iter().filter(|remedy| remedy.sizes.iter().all(|size| !size.is_empty())) {
        if !distinct.iter().any(|known| known.sizes == remedy.sizes) {
            distinct.push(remedy);
        }
    }
    distinct
}

/// The first of each list, then the second of each, and so on.
pub fn in_turns<T>(lists: impl Iterator<Item = Vec<T>>) -> Vec<T> {
    let mut all = Vec::from_iter(lists.flat_map(|list| list.into_iter().enumerate()));
    all.sort_by_key(|item| item.0);
    all.into_iter().map(|item| item.1).collect()
}

fn more_capacity(outcome: &Outcome) -> Vec<Remedy> {
    let scenario = &outcome.scenario;
    let load = |section, name| outcome.measured.results.at(&Path::new(&[section, name, "utilization"]));
    let mut consumers = Vec::from_iter(&scenario.consumers);
    consumers.sort_by(|a, b| load("consumer", &b.name).max(0.0).total_cmp(&load("consumer", &a.name).max(0.0)));
    let propose = |consumer: &Consumer| {
        let case = Case {
            scales_late: false,
            service_limit: None,
            scenario,
            cause: Cause::TooFewThreads,
            consumer,
            queue: consumer.from[0],
            service: None,
            shortfall: f64::NAN,
            seconds: seconds(scenario.duration),
        };
        let services = consumer.calls.iter().map(|call| call.service);
        let busy = services.filter(|&service| load("service", &scenario.services[service].name) >= SERVICE_BUSY);
        let larger =
            busy.flat_map(|service| remedies(&Case { cause: Cause::ServiceFull, service: Some(service), ..case }));
        // A deploy's pauses can miss a tight target and yet be too short for a finding.
        let deploy = [Cause::RebalancePause, Cause::Deploy].into_iter().filter(|_| !case.redeployed(0, 1).is_empty());
        let gentler = deploy.flat_map(|cause| remedies(&Case { cause, ..case }));
        gentler.chain(remedies(&case)).chain(larger).collect()
    };
    in_turns(consumers.into_iter().take(BUSIEST).map(propose))
}
