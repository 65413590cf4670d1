//! The most that bad luck can add to a backlog.
//!
//! The settings may say that a queue has capacity to spare. That excuses a pile-up only up to the size that random
//! arrivals and handler times can produce. A larger one shows that the settings do not tell the whole story.

use super::backlog::Backlog;

use super::run::*;
use crate::scenario::{Consumer, Producer, Scenario};

/// The standard deviations by which the arrivals may outrun the work in a whole run.
const DEVIATIONS: f64 = 4.0;
/// The stable backlog of one line is close to exponential. The sum over n lines passes 2n plus this many of their
/// means once in 100,000 tries.
const MEANS: f64 = 10.0;
/// The normal quantile of the longest attempt that a run can expect.
const LONGEST_ATTEMPT: f64 = 5.5;
/// A producer that stays on one partition for over a second, and for over this many records, makes it hot. That is no luck.
const STICKY_RECORDS: f64 = 100.0;

/// For a queue whose settings give it this `load`, from 0 to 1.
pub fn in_a_queue(run: &Run, backlog: &Backlog, rows: &Rows, load: f64) -> f64 {
    let (settings, queue) = (run.settings_in(rows), &run.scenario.queues[backlog.queue]);
    let consumers = || settings.consumers_of(backlog.queue).map(|(_, consumer)| consumer);
    let spread = consumers().map(|consumer| attempt_spread(&settings, consumer)).fold(0.0, f64::max);
    let lines = queue.topic.map_or(queue.shards, |topic| settings.topics[topic].partitions) as f64;
    let sticky_bytes = consumers().map(|consumer| settings.limits_of(consumer).sticky_bytes).fold(0.0, f64::max);
    let keyless = settings.producers.iter().filter(|producer| lines > 1.0 && producer.keys.is_none());
    let in_a_row = |producer: &Producer| {
        (sticky_bytes / producer.size.max(1) as f64).min(producer.sending_rate().max(STICKY_RECORDS))
    };
    let burst = keyless.map(in_a_row).fold(backlog.burst, f64::max);
    let gathering: f64 =
        consumers().map(|c| settings.instances_of(c) * c.threads as f64 * (c.full_batch() - 1.0)).sum();

    // Kingman's formula gives the mean of a stable backlog. One long attempt can hold up more than that.
    let usual = (burst + spread) / (2.0 * (1.0 - load));
    let shape = libm::log1p(spread);
    let longest = libm::exp(LONGEST_ATTEMPT * shape.sqrt() - shape / 2.0);
    let held_up = settings.consumers_of(backlog.queue).map(|(index, consumer)| {
        // Only as much of that counts as the attempts really took beyond their mean.
        let busy: f64 =
            ["processing", "calling", "sleeping"].iter().map(|state| run.thread_seconds(index, state, rows)).sum();
        let excess = busy / settings.attempt_seconds(consumer) - run.consumer(index).gain("attempts", rows);
        let waits_for_it =
            if settings.limits_of(consumer).poll_records.is_finite() { consumer.threads as f64 } else { 1.0 };
        (longest * load).min(excess).max(0.0) * waits_for_it
    });
    let stable = usual * (2.0 * lines + MEANS) + held_up.sum::<f64>();
    stable.min(in_any_line(gain(&backlog.arrivals, &(0..rows.end)), burst + spread)) + gathering
}

pub fn at_a_service(run: &Run, index: usize, rows: &Rows) -> f64 {
    let settings = run.settings_in(rows);
    let (latency, burst) = (&settings.services[index].latency, settings.producers.iter().map(|p| p.burst).max());
    let spread = latency.variance() / (latency.mean_seconds() * latency.mean_seconds());
    in_any_line(run.service(index).gain("calls", &(0..rows.end)), burst.unwrap_or(1) as f64 + spread.max(0.0))
}

/// Even at full load, a backlog is only a random walk. `variance` is that of one step.
pub fn in_any_line(arrivals: f64, variance: f64) -> f64 {
    DEVIATIONS * (arrivals * variance).sqrt()
}

/// The squared coefficient of variation of the time for which a message holds a thread.
pub fn attempt_spread(settings: &Scenario, consumer: &Consumer) -> f64 {
    let steady = || settings.producers.iter().filter(|producer| producer.sending_rate().is_finite());
    let moment = |power| steady().map(|p| p.sending_rate() * libm::pow(p.cost, power)).sum::<f64>();
    let (cost, cost_squared) = ((moment(1.0) / moment(0.0)).max(0.0), (moment(2.0) / moment(0.0)).max(0.0));
    let work = consumer.processing.mean_seconds();
    let processing = cost_squared * (consumer.processing.variance() + work * work) - cost * cost * work * work;
    let calls: f64 = consumer.calls.iter().map(|call| settings.services[call.service].latency.variance()).sum();
    let sleep = consumer.retry.as_ref().filter(|retry| retry.via.holds_thread());
    let sleep = sleep.map_or(0.0, |retry| retry.plain_wait(retry.attempts.clamp(2, 4) as u32 - 1) / 1e9);
    let mean = settings.attempt_seconds(consumer);
    ((processing + calls + consumer.failure * sleep * sleep) / (mean * mean)).max(0.0) + consumer.failure
}
