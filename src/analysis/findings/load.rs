//! Tells overload from bad luck.
//!
//! Near full load, or with a heavy tail, a stable queue wanders as far as an overloaded one climbs in a short run.
//! The two differ in their mean load, which the settings give without noise wherever the measurements bear them out.

use super::backlog::Backlog;
use super::run::*;
use super::{groups, luck};
use crate::base::time::Time;
use crate::scenario::{ServiceState, Via};

/// A stretch in which the settings change more often than this is judged by its measurements alone.
const CHANGES_MAX: usize = 32;

/// Whether a pile-up came while there was capacity to spare throughout, and is no larger than bad luck can make it.
pub fn is_chance(run: &Run, backlog: &Backlog, rows: &Rows) -> bool {
    let changes = changes(run, rows);
    let sides = changes.iter().flat_map(|&change| [change - 1, change]);
    let moments = sides.chain([run.start_of(rows.start), run.start_of(rows.end) - 1]).chain(trace_extremes(run, rows));
    let mut loads = moments.map(|moment| load_at(run, backlog, rows, moment).filter(|load| *load < 0.999));
    changes.len() <= CHANGES_MAX
        && loads.try_fold(0.0, |most, load| Some(load?.max(most))).is_some_and(|load| {
            backlog.growth(rows) + backlog.shed(run, rows) <= luck::in_a_queue(run, backlog, rows, load)
        })
}

/// Whether demand exceeded capacity throughout a stretch in which nothing changed, and the backlog bears that out.
pub fn is_overload(run: &Run, backlog: &Backlog, rows: &Rows) -> bool {
    let mut ends = [run.start_of(rows.start), run.start_of(rows.end) - 1].into_iter().chain(trace_extremes(run, rows));
    let is_borne_out = |load: f64| {
        let excess = gain(&backlog.arrivals, rows) * (1.0 - 1.0 / load);
        backlog.growth(rows) >= excess - luck::in_a_queue(run, backlog, rows, 1.0)
    };
    changes(run, rows).is_empty()
        && ends.all(|moment| load_at(run, backlog, rows, moment).is_some_and(|load| load > 1.001 && is_borne_out(load)))
}

/// Whether a service was called faster than it could answer, by more than chance.
pub fn is_overrun(run: &Run, index: usize, rows: &Rows) -> bool {
    let (service, settings) = (run.service(index), run.settings_in(rows));
    let repeats = run.part(&["total"]).column("amplification")[rows.end - 1];
    let demand = settings.call_load(&settings.offered_load())[index] * repeats;
    let measured = service.gain("calls", rows) - 5.0 * service.gain("calls", rows).sqrt();
    let capacity = service.column("capacity")[rows.clone()].iter().copied().fold(f64::INFINITY, f64::min);
    demand.max(measured / run.seconds(rows)) >= capacity
        || service.gain("waiting", rows) > luck::at_a_service(run, index, rows)
}

/// Demand over capacity at the tightest point, or `None` if the settings of that moment do not describe the stretch.
fn load_at(run: &Run, backlog: &Backlog, rows: &Rows, moment: Time) -> Option<f64> {
    let (queue, mut settings) = (backlog.queue, run.moments.at(moment));
    settings.consumers_of(queue).next()?;
    if run.alarm_seconds(rows) > 0.0 || run.node_is_full(rows) || run.replays_into(queue, rows) {
        return None;
    }
    let (mut asleep, mut is_flexible) = (0.0, false);
    let (mut attempts, mut tried) = (0.0, 0.0);
    for (index, consumer) in run.scenario.consumers_of(queue) {
        let part = run.consumer(index);
        let calls_cut_short = consumer.calls.iter().any(|call| {
            let service = run.service(call.service);
            service.gain("timeouts", rows) + service.gain("refused", rows) > 0.01 * service.gain("calls", rows)
                || settings.services[call.service].state != ServiceState::Up
        });
        let (retrying, via) = (part.mean("retrying", rows), consumer.retry.as_ref().map(|retry| retry.via));
        let spare_slots = part.mean("instances", rows) * consumer.prefetch.saturating_sub(consumer.threads) as f64;
        let held_up = part.gain("forgotten", &(0..rows.end)) + backlog.part.gain("loops", rows) > 0.0
            || part.gain("disconnects", rows) > 0.0
            || run.thread_seconds(index, "breaker_open", rows) > 0.0
            || run.outage_in(index, rows).is_some()
            || part.gain("cold_time", rows) + part.gain("deploy_time", rows) > 0.0
            || groups::is_held_up(run, index, rows)
            || via == Some(Via::Timer) && retrying > spare_slots / 2.0;
        if let Some(retry) = consumer.retry.as_ref().filter(|retry| retry.via.holds_thread()) {
            // A few rows catch too few sleepers to count them, so a short stretch goes by the first wait.
            let failing = part.gain("failed", &run.all()) / run.seconds(&run.all());
            let sleepers =
                if rows.len() >= run.all().len() / 4 { retrying } else { failing * retry.plain_wait(1) / 1e9 };
            asleep += sleepers.max(retrying - 0.3 * threads(run, index, rows)) / threads(run, index, rows);
        }
        if calls_cut_short || held_up {
            return None;
        }
        (attempts, tried) = (attempts + part.gain("attempts", rows), tried + part.gain("tried", rows));
        let fewest = part.column("instances")[rows.clone()].iter().copied().fold(f64::INFINITY, f64::min);
        let fewest = (fewest / settings.queues[queue].shards as f64).round() as u64;
        let instances = &mut settings.consumers[index].instances;
        *instances = if consumer.autoscale.is_some() { fewest } else { fewest.min(*instances) };
        is_flexible |= consumer.from.len() > 1
            || consumer.autoscale.is_some_and(|limits| fewest < limits.max)
            || part.gain("deduplicated", rows) > 0.0
            || consumer.store.write.reads_first();
    }

    let mut load = settings.offered_load();
    let (arrived, seconds) = (gain(&backlog.arrivals, rows), run.seconds(rows));
    if (arrived - load[queue] * seconds).abs() > 5.0 * backlog.noise(rows) {
        load[queue] = arrived / seconds;
    }
    // The whole run gives the better figure for retries, unless this stretch clearly differs.
    let overall = |name| {
        run.scenario.consumers_of(queue).map(|(index, _)| run.consumer(index).gain(name, &run.all())).sum::<f64>()
    };
    let usual = (overall("attempts") / overall("tried")).max(1.0);
    let differs = (attempts - usual * tried).abs() > 5.0 * (attempts - tried).max(1.0).sqrt();
    load[queue] *= if differs { attempts / tried.max(1.0) } else { usual };
    let (shards, calls) = (settings.queues[queue].shards as f64, settings.call_load(&load));
    let busiest = load[queue] * busiest_shard(run, queue).map_or(1.0, |(_, share)| share * shards);
    let mut tightest = busiest / (settings.queues[queue].rate * shards);
    for (index, consumer) in run.scenario.consumers_of(queue) {
        for call in &consumer.calls {
            // A pile-up puts every thread to work, so what counts is how a service does with all of them calling.
            let service = &settings.services[call.service];
            let callers = threads(run, index, rows).min(service.concurrency as f64);
            let crowded = callers / service.slowdown(callers) / service.latency.mean_seconds();
            let capacity = if callers > service.knee { crowded.min(service.rate_limit) } else { service.capacity() };
            tightest = tightest.max(calls[call.service] / capacity);
            let in_progress = run.service(call.service).mean("running_mean", rows);
            if service.slowdown(in_progress.max(1.0)) > 1.02 && tightest < 1.0 {
                return None;
            }
        }
    }
    let skew = settings.consumers_of(queue).find_map(|(index, group)| {
        let (_, share) = groups::busiest_partition(run, index, rows)?;
        Some(settings.partition_skew(group, group.instances as f64, share))
    });
    let demand = (busiest + settings.rival_load(queue, &load)) * skew.unwrap_or(1.0);
    // A consumer that can scale, skip work or favour this queue may cope with more than the sum says.
    Some(tightest.max(demand / settings.capacity_at(queue) + asleep)).filter(|load| *load < 1.0 || !is_flexible)
}

/// The threads of a consumer's running instances.
pub fn threads(run: &Run, consumer: usize, rows: &Rows) -> f64 {
    run.consumer(consumer).mean("instances", rows) * run.scenario.consumers[consumer].threads as f64
}

/// The shard that got more than its part of the messages, by more than chance, and its share of them.
pub fn busiest_shard(run: &Run, queue: usize) -> Option<(String, f64)> {
    let settings = &run.scenario.queues[queue];
    let names = (0..settings.shards_declared?).map(|shard| format!("{}.{shard}", settings.name));
    let entered = names.map(|name| (run.part(&["queue", &name]).gain("entered", &run.all()), name));
    let (most, name) = entered.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let total = run.queue(queue).gain("entered", &run.all());
    let even = total / settings.shards as f64;
    (most > even + 4.0 * even.sqrt()).then_some((name, most / total))
}

/// The moments within a stretch at which each trace is lowest and highest. They stand for its many small changes.
fn trace_extremes(run: &Run, rows: &Rows) -> Vec<Time> {
    let traces = run.scenario.producers.iter().flat_map(|producer| &producer.trace);
    traces.flat_map(|trace| trace.extremes(run.start_of(rows.start)..run.start_of(rows.end))).collect()
}

/// The moments within a stretch at which an event starts, ends its ramp or is undone, or a producer starts or stops.
fn changes(run: &Run, rows: &Rows) -> Vec<Time> {
    let (from, to) = (run.start_of(rows.start), run.start_of(rows.end));
    run.scenario.changes().filter(|&time| from < time && time < to).take(CHANGES_MAX + 1).collect()
}
