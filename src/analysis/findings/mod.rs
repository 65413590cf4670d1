//! Names what went wrong in a run, from its measurements.

mod backlog;
mod causes;
mod damage;
mod downstream;
mod groups;
mod growth;
mod load;
mod luck;
mod moments;
mod prefetch;
mod repeats;
mod run;

use self::backlog::Backlog;
use self::run::Run;
use crate::results::{Finding, Results, Series};
use crate::scenario::Scenario;

/// What they lead to, and so what is listed after the causes.
const EFFECTS: [&str; 3] = ["silent-loss", "stale-writes", "growing-backlog"];

/// `series` has the usual 160 to 400 rows, whatever the scenario's `interval`. It may lack the latency columns.
pub fn findings(scenario: &Scenario, results: &Results, series: &Series) -> Vec<Finding> {
    let run = &Run { scenario, results, series, moments: moments::Moments::new(scenario) };
    let mut found = Vec::new();
    for service in 0..scenario.services.len() {
        found.extend(downstream::distress(run, service));
        found.extend(growth::of_service(run, service));
    }
    for queue in 0..scenario.queues.len() {
        found.extend(repeats::requeue_spin(run, queue));
        found.extend(damage::ttl_head_blocking(run, queue));
        let Some(backlog) = Backlog::of(run, queue) else { continue };
        let growing = growth::of_queue(run, &backlog);
        for rise in backlog.troubles(run).iter().chain(growing.iter().map(|(rise, _)| rise)) {
            found.extend(causes::explain(run, &backlog, rise));
        }
        found.extend(growing.map(|(_, finding)| finding));
        found.extend(prefetch::slow_drain(run, &backlog));
    }
    for consumer in 0..scenario.consumers.len() {
        found.extend(repeats::retry_storm(run, consumer));
        found.extend(groups::rebalance_loop(run, consumer));
        found.extend(prefetch::hoarding(run, consumer));
        found.extend(damage::unacked_leak(run, consumer));
        found.extend(damage::stale_writes(run, consumer));
    }
    found.extend((0..scenario.producers.len()).filter_map(|producer| growth::of_producer(run, producer)));
    if found.iter().all(|finding| finding.kind != "growing-backlog") {
        found.extend(growth::elsewhere(run));
    }
    found.extend(damage::silent_loss(run));

    let mut seen = std::collections::BTreeSet::new();
    found.retain(|finding| seen.insert((finding.kind, finding.subject.clone())));
    let effect = |finding: &Finding| EFFECTS.iter().position(|kind| *kind == finding.kind);
    let cause = |finding: &Finding| finding.kind != "producer-surge";
    found.sort_by(|a, b| effect(a).cmp(&effect(b)).then(a.since.total_cmp(&b.since)).then(cause(a).cmp(&cause(b))));
    found
}
