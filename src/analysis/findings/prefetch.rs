//! Finds prefetch windows that starve their threads, or that keep messages from idle ones.

use super::backlog::Backlog;
use super::run::*;
use super::{causes, load, repeats};
use crate::base::time::seconds;
use crate::results::Finding;
use crate::scenario::{UNLIMITED, Via};

/// The share of thread time that full windows must leave idle, while a backlog rises and while one only stands.
pub const IDLE_IN_A_RISE: f64 = 0.15;
const IDLE_IN_A_DRAIN: f64 = 0.4;
/// A standing backlog, or a hoard, counts once it has lasted this many seconds.
const LASTING: f64 = 5.0;
const MANUAL_ACKS: &str = "`auto_ack` ignores `prefetch`, so turn it off and set one";

/// Whether forgotten deliveries have taken half of a consumer's windows.
pub fn has_leaked(run: &Run, index: usize, rows: &Rows) -> bool {
    let (consumer, prefetch) = (run.consumer(index), run.scenario.consumers[index].prefetch);
    let forgotten = consumer.gain("forgotten", &(0..rows.end));
    forgotten > 0.0 && forgotten >= consumer.mean("instances", rows) * prefetch as f64 / 2.0
}

/// A backlog that need not be growing, such as a batch, but that the windows let out slowly.
pub fn slow_drain(run: &Run, backlog: &Backlog) -> Option<Finding> {
    let standing = run.stretches(|row| backlog.part.mean("ready", row) >= 100.0);
    let rows =
        standing.into_iter().max_by_key(Rows::len).filter(|rows| rows.len() >= 3 && run.seconds(rows) >= LASTING)?;
    run.scenario.consumers_of(backlog.queue).find_map(|(index, _)| {
        let otherwise = repeats::spins_in(run, backlog.queue, &rows)
            || has_leaked(run, index, &rows)
            || run.consumer(index).gain("failed", &rows) > run.consumer(index).gain("attempts", &rows) / 2.0;
        too_low(run, backlog, index, &rows, IDLE_IN_A_DRAIN).filter(|_| !otherwise)
    })
}

pub fn too_low(run: &Run, backlog: &Backlog, index: usize, rows: &Rows, idle: f64) -> Option<Finding> {
    let (consumer, settings) = (run.consumer(index), run.settings_in(rows));
    let (own, queue) = (&settings.consumers[index], &settings.queues[backlog.queue]);
    let instances = consumer.mean("instances", rows);
    let active = if queue.single_active_consumer { instances.min(queue.shards as f64) } else { instances };
    let busy = consumer.mean("utilization", rows) * instances / active;
    let full = active > 0.0 && backlog.part.mean("unacked", rows) >= 0.9 * active * own.prefetch as f64;
    let (work, rtt) = (causes::attempt_seconds(run, index, rows), seconds(settings.broker.rtt));
    let on_timers = own.retry.as_ref().is_some_and(|retry| retry.via == Via::Timer);
    let held = if on_timers { consumer.mean("retrying", rows) / active } else { 0.0 };
    let batch = own.batch.as_ref().map_or(1.0, |batch| batch.size as f64);
    let enough = (own.threads as f64 * (batch + rtt / work) + held - 1e-6).ceil();
    (full
        && !settings.has_topics()
        && !run.breaker_is_open(index, rows)
        && busy <= 1.0 - idle
        && enough > own.prefetch as f64)
        .then(|| {
            let retries =
                if held >= 1.0 { format!(", with {} of each held by retries", count(held)) } else { String::new() };
            let evidence = format!(
                "the threads of {} were {} busy while up to {} waited, because its windows of {} were full{retries}",
                consumer.name(),
                share(busy),
                some(peak(&backlog.waiting, rows), "message"),
                own.prefetch,
            );
            let advice = match enough.is_finite() {
                true => format!(
                    "raise `prefetch` to {} or more, to cover the threads{} and the {} round trip",
                    count(enough),
                    if batch > 1.0 { ", their batches" } else { "" },
                    span(rtt)
                ),
                false => format!("raise `prefetch` to cover the {} round trip", span(rtt)),
            };
            run.finding("prefetch-too-low", &consumer, rows.start, evidence, &advice)
        })
}

/// Whether most of a pile-up sat in the windows of busy instances, beside idle ones.
pub fn hoards_in(run: &Run, index: usize, rows: &Rows) -> bool {
    let queue = run.queue(run.scenario.consumers[index].from[0]);
    queue.gain("prefetched", rows) > queue.gain("ready", rows)
        && run.consumer(index).mean("utilization", rows) <= 0.75
        && hoarding(run, index).is_some()
}

pub fn hoarding(run: &Run, index: usize) -> Option<Finding> {
    let (consumer, settings) = (run.consumer(index), &run.scenario.consumers[index]);
    let (queue, shared) = (run.queue(settings.from[0]), &run.scenario.queues[settings.from[0]]);
    if run.scenario.has_topics() || peak(queue.column("prefetched"), &run.all()) < 10.0 {
        return None;
    }
    let stuck = |row: &Rows, seconds: f64| {
        queue.mean("prefetched", row) * run.seconds(row) >= seconds * consumer.gain("attempts", row)
    };
    let lasts = |rows: &Rows| rows.len() >= 3 && run.seconds(rows) >= LASTING;
    let can_share = shared.shards == 1 && !shared.single_active_consumer;
    let beside_idle = run.stretches(|row| {
        let (threads, busy) = (load::threads(run, index, row), consumer.mean("utilization", row));
        // Messages that gather for a batch, or wait for a breaker, are not kept from anyone.
        let gathering = if settings.batch.is_some() { threads * settings.full_batch() } else { 0.0 };
        can_share
            && !run.breaker_is_open(index, row)
            && queue.mean("prefetched", row) > gathering
            && busy <= 0.75
            && threads * (1.0 - busy) >= 0.9 * settings.threads as f64
            && queue.mean("prefetched", row) >= (5.0 * threads * busy).max(10.0)
            && stuck(row, 1.0)
    });
    if let Some(rows) = beside_idle.into_iter().find(lasts) {
        let evidence = format!(
            "up to {} sat in the windows of busy instances of {} for {}, while {} of its threads were idle",
            some(peak(queue.column("prefetched"), &rows), "message"),
            consumer.name(),
            span(run.seconds(&rows)),
            share(1.0 - consumer.mean("utilization", &rows)),
        );
        let advice = match settings.auto_ack {
            true => MANUAL_ACKS,
            false => "lower `prefetch` to about the number of threads, so that idle instances get the work",
        };
        return Some(run.finding("prefetch-hoarding", &consumer, rows.start, evidence, advice));
    }
    let swollen = run.stretches(|row| {
        settings.prefetch == UNLIMITED
            && queue.mean("prefetched", row) >= 1000.0 * consumer.mean("instances", row).max(1.0)
            && stuck(row, 10.0)
    });
    let rows = swollen.into_iter().find(lasts)?;
    let evidence = format!(
        "{} held up to {} in memory, out of reach of new instances and of the queue's limits",
        consumer.name(),
        some(peak(queue.column("prefetched"), &rows), "unstarted message"),
    );
    let advice = if settings.auto_ack { MANUAL_ACKS } else { "set a `prefetch` other than 0" };
    Some(run.finding("prefetch-hoarding", &consumer, rows.start, evidence, advice))
}
