//! Finds prefetch windows that starve their threads, or that keep messages from idle ones.

use super::evidence;
use super::incident::{Incident, Subject};
use super::pool::Pool;
use super::run::*;
use super::{load, repeats};
use crate::brokers::Cause;
use crate::scenario::UNLIMITED;

/// The share of thread time that full windows must waste while a backlog only stands.
const WASTED_IN_A_DRAIN: f64 = 0.4;
/// A standing backlog, or a hoard, counts once it has lasted this many seconds.
const LASTING: f64 = 5.0;

/// Whether forgotten deliveries have taken half of a consumer's windows.
pub fn has_leaked(run: &Run, index: usize, rows: &Rows) -> bool {
    let (consumer, prefetch) = (run.consumer(index), run.scenario.consumers[index].prefetch);
    let forgotten = consumer.gain("forgotten", &(0..rows.end));
    forgotten > 0.0 && forgotten >= consumer.mean("instances", rows) * prefetch as f64 / 2.0
}

/// A backlog that need not be a pile-up, such as a batch, but that drains slowly because threads stand still.
pub fn slow_drain(pool: &Pool) -> Option<Incident> {
    let run = pool.run;
    let standing = run.stretches(|row| pool.waiting[row.start] >= 100.0);
    let rows = standing.into_iter().max_by(|a, b| run.seconds(a).total_cmp(&run.seconds(b)))?;
    let states =
        [("prefetch_full", Cause::PrefetchFull), ("committing", Cause::Commits), ("polling", Cause::SlowestOfPoll)];
    let wasted = |state| pool.time(state, &rows) / pool.gain("thread_time", &rows);
    let (state, cause) = states.into_iter().find(|(state, _)| wasted(state) >= WASTED_IN_A_DRAIN)?;
    let index = pool.most(state, &rows);
    let otherwise = repeats::spin_in(run, pool.deepest(&rows).queue, &rows).is_some()
        || has_leaked(run, index, &rows)
        || pool.gain("failed", &rows) > pool.gain("attempts", &rows) / 2.0;
    let is_a_batch = gain(&pool.batched, &(0..rows.end)) >= peak(&pool.waiting, &rows) / 2.0;
    (is_a_batch && !otherwise && rows.len() >= 3 && run.seconds(&rows) >= LASTING).then(|| {
        let harm = run.mean(&pool.waiting, &rows) * run.seconds(&rows) * wasted(state);
        let incident = evidence::of_pile_up(pool, cause, Subject::Consumer(index), &rows, f64::NAN);
        Incident { shortfall: 1.0 / (1.0 - wasted(state)), ..incident.with_harm(harm) }
    })
}

/// In each row, the deliveries that a consumer's queues have made and no thread has started.
fn prefetched(run: &Run, index: usize) -> Vec<f64> {
    let queues = run.scenario.consumers[index].from.iter().filter(|_| !run.scenario.has_topics());
    sum(run.all(), queues.map(|&queue| run.queue(queue).column("prefetched")))
}

/// Whether messages sat in the windows of busy instances, beside idle ones.
pub fn hoards_in(run: &Run, index: usize, rows: &Rows) -> bool {
    let busy = run.consumer(index).mean("utilization", rows);
    run.mean(&prefetched(run, index), rows) >= (5.0 * load::threads(run, index, rows) * busy).max(10.0)
}

pub fn hoarding(run: &Run, index: usize) -> Option<Incident> {
    let (consumer, settings, held) = (run.consumer(index), &run.scenario.consumers[index], prefetched(run, index));
    if peak(&held, &run.all()) < 10.0 {
        return None;
    }
    let outlasts =
        |row: &Rows, seconds: f64| held[row.start] * run.seconds(row) >= seconds * consumer.gain("attempts", row);
    let lasts = |rows: &Rows| rows.len() >= 3 && run.seconds(rows) >= LASTING;
    let mut queues = settings.from.iter().map(|&queue| &run.scenario.queues[queue]);
    let can_share = queues.all(|queue| queue.shards == 1 && !queue.single_active_consumer);
    let beside_idle = run.stretches(|row| {
        let (threads, idle) = (load::threads(run, index, row), consumer.mean("time.idle", row));
        // Messages that gather for a batch are not kept from anyone.
        let gathering = if settings.batch.is_some() { threads * settings.full_batch() } else { 0.0 };
        can_share
            && held[row.start] > gathering
            && idle >= 0.25
            && threads * idle >= 0.9 * settings.threads as f64
            && held[row.start] >= (5.0 * threads * (1.0 - idle)).max(10.0)
            && outlasts(row, 1.0)
    });
    let incident = |rows: &Rows, evidence| run.incident(Cause::Hoarding, Subject::Consumer(index), rows, evidence);
    if let Some(rows) = beside_idle.into_iter().find(lasts) {
        let (most, idle) = (some(peak(&held, &rows), "message"), share(consumer.mean("time.idle", &rows)));
        let evidence = format!(
            "Up to {most} sat in the windows of busy instances of {}, while {idle} of its threads were idle",
            consumer.name()
        );
        return Some(incident(&rows, evidence).with_harm(run.mean(&held, &rows) * run.seconds(&rows)));
    }
    let swollen = run.stretches(|row| {
        settings.prefetch == UNLIMITED
            && held[row.start] >= 1000.0 * consumer.mean("instances", row).max(1.0)
            && outlasts(row, 10.0)
    });
    let rows = swollen.into_iter().find(lasts)?;
    let most = some(peak(&held, &rows), "unstarted message");
    Some(incident(
        &rows,
        format!(
            "{} held up to {most} in memory, out of reach of new instances and of the queue's limits",
            consumer.name()
        ),
    ))
}
