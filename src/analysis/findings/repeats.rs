//! Finds work that is done over and over: requeue loops and retry storms.

use super::run::*;
use crate::brokers::Trouble;
use crate::results::Finding;

/// Fewer repeats than this in a row of steps are no incident.
const REPEATS: f64 = 100.0;
/// A message that loops this often is spinning, however much other traffic there is.
const LOOPS_EACH: f64 = 50.0;
/// An orderly queue tries only once a second, so this many loops for each message have blocked it.
const BLOCKING_LOOPS: f64 = 10.0;
/// In a storm, retries are at least this multiple of first attempts, and this share of attempts fails.
const STORM_RETRIES: f64 = 0.75;
const STORM_FAILURES: f64 = 0.25;

/// Whether loops took up much of what a queue delivered.
pub fn spins_in(run: &Run, queue: usize, rows: &Rows) -> bool {
    let part = run.queue(queue);
    // In a log, one loop holds up all that is behind it.
    let least = if run.scenario.has_topics() { 0.0 } else { part.gain("delivered", rows) / 5.0 };
    part.gain("loops", rows) > least && requeue_spin(run, queue).is_some()
}

pub fn requeue_spin(run: &Run, index: usize) -> Option<Finding> {
    let queue = run.queue(index);
    let looping = queue.active("loops").filter(|_| run.scenario.queues[index].delayed_retry.is_none())?;
    let messages = queue.gain("looping", &looping);

    let orderly = run.scenario.consumers_of(index).any(|(_, consumer)| run.scenario.limits_of(consumer).is_orderly);
    // A broker that retries by itself waits between attempts.
    if run.advice(Trouble::StormOfItsRetries).is_some() && !orderly {
        return None;
    }
    let least = if orderly { BLOCKING_LOOPS * messages } else { REPEATS.max(LOOPS_EACH * messages) };
    let rows = if queue.gain("loops", &looping) >= least {
        looping
    } else {
        let repeating = run.stretches(|row| queue.gain("requeued", row) > queue.gain("delivered", row) / 2.0);
        let is_spin = |rows: &Rows| {
            queue.gain("requeued", rows) >= REPEATS && queue.gain("loops", rows) >= queue.gain("requeued", rows) / 4.0
        };
        repeating.into_iter().find(is_spin)?
    };
    let evidence = format!(
        "{} of the deliveries from {} are repeats, and {} came back ten times or more",
        share((queue.gain("requeued", &rows) / queue.gain("delivered", &rows)).min(1.0)),
        queue.name(),
        some(queue.gain("looping", &(0..rows.end)), "message"),
    );
    let evidence = match run.scenario.has_topics() {
        false => evidence,
        true => format!(
            "{} in {} failed ten times or more, and {} {}, blocking all behind",
            some(queue.gain("looping", &(0..rows.end)), "message"),
            queue.name(),
            if orderly { "an orderly queue paused to try again" } else { "the consumer sought back" },
            some(queue.gain("requeued", &rows), "time"),
        ),
    };
    let mut calls = run.scenario.consumers_of(index).flat_map(|(_, consumer)| &consumer.calls);
    let outage = calls.any(|call| {
        let failures = ["refused", "timeouts", "failed"].map(|name| run.service(call.service).gain(name, &rows));
        failures.iter().sum::<f64>() > queue.gain("requeued", &rows) / 2.0
    });
    let advice = if let Some(advice) = run.advice(if outage { Trouble::SpinInAnOutage } else { Trouble::SpinOnPoison })
    {
        advice
    } else if outage {
        "a requeue comes back at once, so retry failed calls with a backoff"
    } else if queue.gain("dead.delivery_limit", &rows) > 0.0 {
        "more consumers will not help; reject poison at once or lower the delivery limit"
    } else {
        "more consumers will not help; reject poison or set a delivery limit that counts these returns"
    };
    Some(run.finding("requeue-spin", &queue, rows.start, evidence, advice))
}

/// Whether most of a consumer's work was retries that largely failed again.
pub fn storms_in(run: &Run, consumer: usize, rows: &Rows) -> bool {
    let part = run.consumer(consumer);
    is_mostly_retries(&part, rows)
        && failing_share(&part, rows) >= STORM_FAILURES
        && retry_storm(run, consumer).is_some()
}

fn failing_share(consumer: &Part, rows: &Rows) -> f64 {
    (consumer.gain("failed", rows) / consumer.gain("attempts", rows)).min(1.0)
}

fn is_mostly_retries(consumer: &Part, rows: &Rows) -> bool {
    let (attempts, tried) = (consumer.gain("attempts", rows), consumer.gain("tried", rows));
    attempts - tried > STORM_RETRIES * tried
}

pub fn retry_storm(run: &Run, index: usize) -> Option<Finding> {
    let (consumer, settings) = (run.consumer(index), &run.scenario.consumers[index]);
    // Without a retry policy the repeats are requeues, and a loop of those has its own name.
    if settings.retry.is_none() && settings.from.iter().any(|&queue| requeue_spin(run, queue).is_some())
        || consumer.gain("failed", &run.all()) < REPEATS
    {
        return None;
    }
    let retries = |rows: &Rows| consumer.gain("attempts", rows) - consumer.gain("tried", rows);
    let usual = consumer.active("tried").map(|rows| consumer.gain("tried", &rows) / run.seconds(&rows))?;
    let does_harm = |rows: &Rows| {
        let overloads = settings.calls.iter().map(|call| run.service(call.service)).any(|service| {
            let capacity = service.mean("capacity", &tail(rows, 2));
            capacity > 0.0 && service.gain("calls", rows) > capacity * run.seconds(rows)
        });
        overloads
            || rows.len() >= 3
                && retries(rows) >= 2.0 * consumer.gain("tried", rows).max(usual * run.seconds(rows) * 0.9)
    };
    let mut storms = run.stretches(|row| is_mostly_retries(&consumer, row));
    // The timeouts that a wave causes come after it.
    let failures = |rows: &Rows| consumer.gain("failed", &(rows.start..run.all().end.min(rows.end + rows.len())));
    let fails = |rows: &Rows| (failures(rows) / consumer.gain("attempts", rows)).min(1.0);
    storms.retain(|rows| retries(rows) >= REPEATS && fails(rows) >= STORM_FAILURES && does_harm(rows));
    let rows = storms.iter().max_by(|a, b| retries(a).total_cmp(&retries(b)))?;
    let waves = if storms.len() > 1 { format!(", in the largest of {} waves", storms.len()) } else { String::new() };
    let evidence = format!(
        "{} made {} of attempts for {} of new messages over {}, and {} failed{waves}",
        consumer.name(),
        rate(consumer.gain("attempts", rows) / run.seconds(rows)),
        rate(consumer.gain("tried", rows) / run.seconds(rows)),
        span(run.seconds(rows)),
        share(fails(rows)),
    );
    let advice = match &settings.retry {
        None if let Some(advice) = run.advice(Trouble::StormOfItsRetries) => advice,
        Some(retry) if retry.via == crate::scenario::Via::RetryTopics => "wait longer, or allow fewer attempts",
        Some(retry) if retry.plain_wait(1) > 0.0 && retry.jitter == crate::scenario::Jitter::None => {
            "add jitter so that retries do not return together, or a retry budget"
        }
        Some(retry) if retry.plain_wait(1) > 0.0 => "wait longer, allow fewer attempts, or add a retry budget",
        _ => "back off with jitter, allow fewer attempts, or add a retry budget",
    };
    Some(run.finding("retry-storm", &consumer, storms[0].start, evidence, advice))
}
