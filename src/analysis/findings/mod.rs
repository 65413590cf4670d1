//! Names what went wrong in a run, from where its capacity and its messages' time went.
//!
//! A pile-up is a rise in a backlog that is more than bad luck (`backlog`, `load`, `luck`). Its waiting is shared out
//! among causes (`pile_up`) by the account of the threads' time (`capacity`). The other modules find harm that needs no
//! pile-up. `ranking` makes findings of it all.

mod backlog;
mod capacity;
mod damage;
mod evidence;
mod groups;
mod growth;
mod incident;
mod load;
mod luck;
mod moments;
mod outages;
mod pile_up;
mod pool;
mod prefetch;
mod ranking;
mod repeats;
mod run;
mod services;

use self::pool::Pool;
use self::run::Run;
use crate::brokers::Cause;
use crate::engine::metrics::Evidence;
use crate::results::Finding;
use crate::scenario::Scenario;

pub fn findings(scenario: &Scenario, evidence: &Evidence) -> Vec<Finding> {
    let run = &Run::new(scenario, evidence.results, evidence.detailed);
    let growth = growth::all(&Run::new(scenario, evidence.results, evidence.even));
    let row_at = |time: f64| run.series.times.partition_point(|&end| end <= time).min(run.all().end - 1);
    let in_queues = growth.iter().filter(|it| it.queue.is_some_and(|queue| it.subject == run.queue(queue).path));
    let growing = Vec::from_iter(in_queues.filter_map(|it| Some((it.queue?, row_at(it.since)..run.all().end))));

    let mut found = outages::broker_outages(run);
    found.extend(outages::lost_node(run).into_iter().chain(outages::full_node(run)));
    found.extend((0..scenario.producers.len()).filter_map(|producer| damage::caller_timeouts(run, producer)));
    found.extend((0..scenario.services.len()).flat_map(|service| services::distress(run, service)));
    for queue in 0..scenario.queues.len() {
        found.extend(repeats::requeue_spin(run, queue));
        found.extend(damage::ttl_head_blocking(run, queue));
    }
    for consumer in 0..scenario.consumers.len() {
        found.extend(repeats::retry_storm(run, consumer));
        found.extend(
            groups::rebalance_loop(run, consumer)
                .or_else(|| repeats::repeated_work(run, consumer))
                .or_else(|| repeats::killed_at_work(run, consumer)),
        );
        found.extend(prefetch::hoarding(run, consumer));
        found.extend(damage::unacked_leak(run, consumer));
        found.extend(damage::stale_writes(run, consumer));
    }
    for pool in Pool::all(run) {
        found.extend(pool.pile_ups(&growing).iter().flat_map(|rows| pile_up::explain(&pool, rows)));
        found.extend(prefetch::slow_drain(&pool));
    }
    if found.iter().all(|incident| incident.cause != Cause::AcksBlocked) {
        found.extend(outages::memory_alarm(run));
    }
    found.extend(damage::silent_loss(run).into_iter().chain(damage::healthy_parked(run)).chain(growth));
    ranking::findings(run, found)
}
