//! Finds work that is done over and over: requeue loops, retry storms and finished work that is repeated.

use super::incident::{Incident, Subject};
use super::run::*;
use super::services;
use crate::brokers::Cause;
use crate::scenario::Call;

/// Fewer repeats than this in a row of steps are no incident.
const REPEATS: f64 = 100.0;
/// A message that loops this often is spinning, however much other traffic there is.
const LOOPS_EACH: f64 = 50.0;
/// An orderly queue tries only once a second, so this many loops for each message have blocked it.
const BLOCKING_LOOPS: f64 = 10.0;
/// Ten attempts in a spin take at most about this many seconds.
const TEN_ATTEMPTS: f64 = 12.0;
/// In a storm, retries are at least this multiple of first attempts, and this share of attempts fails.
const STORM_RETRIES: f64 = 0.75;
const STORM_FAILURES: f64 = 0.25;
/// Duplicates are a finding from this share of the successes, or from this many.
const DUPLICATES_SHARE: f64 = 0.01;
const DUPLICATES: f64 = 500.0;

/// The stretch in which a queue's messages went round in a loop.
fn spinning(run: &Run, index: usize) -> Option<Rows> {
    let queue = run.queue(index);
    let looping = queue.active("loops").filter(|_| run.scenario.queues[index].delayed_retry.is_none())?;
    let limits = Vec::from_iter(run.scenario.consumers_of(index).map(|(_, consumer)| run.scenario.limits_of(consumer)));
    if limits.iter().any(|limits| limits.sets_failures_aside) {
        return None;
    }
    let (messages, is_orderly) = (queue.gain("looping", &looping), limits.iter().any(|limits| limits.is_orderly));
    if queue.gain("loops", &looping)
        >= if is_orderly { BLOCKING_LOOPS * messages } else { REPEATS.max(LOOPS_EACH * messages) }
    {
        // A message counts as looping only from its tenth attempt.
        let lately = (0..looping.start).rev().take_while(|&row| run.seconds(&(row + 1..looping.start)) < TEN_ATTEMPTS);
        let began = lately.filter(|&row| queue.gain("requeued", &(row..row + 1)) > 0.0).last();
        return Some(began.unwrap_or(looping.start)..looping.end);
    }
    let repeating = run.stretches(|row| queue.gain("requeued", row) > queue.gain("delivered", row) / 2.0);
    repeating.into_iter().find(|rows| {
        queue.gain("requeued", rows) >= REPEATS && queue.gain("loops", rows) >= queue.gain("requeued", rows) / 4.0
    })
}

fn spin_cause(run: &Run, index: usize, rows: &Rows) -> Cause {
    let mut calls = run.scenario.consumers_of(index).flat_map(|(_, consumer)| &consumer.calls);
    let calls_fail = calls.any(|call| {
        let failures = ["refused", "timeouts", "failed"].map(|name| run.service(call.service).gain(name, rows));
        failures.iter().sum::<f64>() > run.queue(index).gain("requeued", rows) / 2.0
    });
    let has_poison = run
        .scenario
        .consumers_of(index)
        .any(|(consumer, _)| crate::brokers::lint::meets_poison(run.scenario, consumer));
    if has_poison && !calls_fail { Cause::SpinOnPoison } else { Cause::SpinOnFailures }
}

/// The kind of loop that took up much of what a queue delivered, if one did.
pub fn spin_in(run: &Run, queue: usize, rows: &Rows) -> Option<Cause> {
    let part = run.queue(queue);
    // In a log, one loop holds up all that is behind it.
    let least = if run.scenario.has_topics() { 0.0 } else { part.gain("delivered", rows) / 5.0 };
    let is_repeating = part.gain("requeued", rows) > least;
    let spin = is_repeating
        .then(|| spinning(run, queue))
        .flatten()
        .filter(|spin| spin.start < rows.end && rows.start < spin.end);
    spin.map(|_| spin_cause(run, queue, rows))
}

pub fn requeue_spin(run: &Run, index: usize) -> Option<Incident> {
    let (queue, rows) = (run.queue(index), spinning(run, index)?);
    let repeats = share((queue.gain("requeued", &rows) / queue.gain("delivered", &rows)).min(1.0));
    let blocks = if run.scenario.has_topics() { ", and each held up the records behind it" } else { "" };
    let evidence = format!(
        "Failed messages came straight back to {}. They were {repeats} of its deliveries{blocks}",
        queue.name()
    );
    let incident = run.incident(spin_cause(run, index, &rows), Subject::Queue(index), &rows, evidence);
    Some(incident.with_totals(&[("looping", "messages that came back ten times or more"), ("requeued", "requeues")]))
}

/// Whether a storm was going on for most of a stretch.
pub fn storms_in(run: &Run, consumer: usize, rows: &Rows) -> bool {
    let overlap = |storm: &Rows| storm.start.max(rows.start)..storm.end.min(rows.end);
    let overlaps = storms(run, consumer)
        .iter()
        .map(overlap)
        .filter(|rows| !rows.is_empty())
        .map(|rows| run.seconds(&rows))
        .sum::<f64>();
    overlaps > run.seconds(rows) / 3.0
}

/// The timeouts that a wave causes come after it.
fn failing_share(run: &Run, consumer: &Part, rows: &Rows) -> f64 {
    let failures = consumer.gain("failed", &(rows.start..run.all().end.min(rows.end + rows.len())));
    (failures / consumer.gain("attempts", rows)).min(1.0)
}

/// The waves in which most of a consumer's work was retries that largely failed again.
pub fn storms(run: &Run, index: usize) -> Vec<Rows> {
    let (consumer, settings) = (run.consumer(index), &run.scenario.consumers[index]);
    let (attempts, tried) = (consumer.column("attempts"), consumer.column("tried"));
    // Without a retry policy the repeats are requeues, and a loop of those has its own name.
    let spins = || settings.from.iter().any(|&queue| spinning(run, queue).is_some());
    let waits = settings.retry.as_ref().is_some_and(|retry| retry.via != crate::scenario::Via::Seek);
    let Some(working) = active(tried).filter(|_| consumer.gain("failed", &run.all()) >= REPEATS && (waits || !spins()))
    else {
        return Vec::new();
    };
    let (usual, retries) =
        (gain(tried, &working) / run.seconds(&working), |rows: &Rows| gain(attempts, rows) - gain(tried, rows));
    let backs_off = settings.retry.as_ref().is_some_and(|retry| retry.plain_wait(2) > retry.plain_wait(1));
    let does_harm = |rows: &Rows| {
        // To ride out an outage is what a backoff is for. That is a storm only if the service could not bear it when well.
        let is_out =
            |call: &&Call| services::fault(run, call.service, &(rows.start..rows.start + 1)) == Some(Cause::ServiceOut);
        if let Some(call) = settings.calls.iter().filter(|_| backs_off).find(is_out) {
            let capacity = run.scenario.services[call.service].capacity();
            return run.service(call.service).gain("calls", rows) > capacity * run.seconds(rows);
        }

        let overloads = settings.calls.iter().map(|call| run.service(call.service)).any(|service| {
            let capacity = service.mean("capacity", &tail(rows, 2));
            capacity > 0.0 && service.gain("calls", rows) > capacity * run.seconds(rows)
        });
        overloads || rows.len() >= 3 && retries(rows) >= 2.0 * gain(tried, rows).max(usual * run.seconds(rows) * 0.9)
    };
    // A step with no attempt at all does not end a wave.
    let mut storms = run.stretches(|row| retries(row) >= STORM_RETRIES * gain(tried, row));
    storms
        .iter_mut()
        .for_each(|rows| rows.start += rows.clone().take_while(|&row| retries(&(row..row + 1)) == 0.0).count());
    storms.retain(|rows| {
        retries(rows) >= REPEATS && failing_share(run, &consumer, rows) >= STORM_FAILURES && does_harm(rows)
    });
    storms
}

pub fn retry_storm(run: &Run, index: usize) -> Option<Incident> {
    let (consumer, storms) = (run.consumer(index), storms(run, index));
    let rows = storms.iter().max_by(|a, b| consumer.gain("attempts", a).total_cmp(&consumer.gain("attempts", b)))?;
    let waves = if storms.len() > 1 { format!(", in the largest of {} waves", storms.len()) } else { String::new() };
    let per_second = |name| rate(consumer.gain(name, rows) / run.seconds(rows));
    let evidence = format!(
        "{} made attempts at {} for new messages at {}, and {} of them failed{waves}",
        consumer.name(),
        per_second("attempts"),
        per_second("tried"),
        share(failing_share(run, &consumer, rows)),
    );
    let whole = storms[0].start..storms[storms.len() - 1].end;
    let incident = run.incident(Cause::RetryStorm, Subject::Consumer(index), &whole, evidence);
    let harm = match incident.service {
        Some(service) => services::waiting_outside_queues(run, service, &whole, true),
        None => consumer.mean("retrying", &whole) * run.seconds(&whole),
    };
    Some(incident.with_harm(harm).with_totals(&[("failed", "failed attempts")]))
}

pub fn repeated_work(run: &Run, index: usize) -> Option<Incident> {
    let (consumer, all) = (run.consumer(index), run.all());
    let rows = consumer.active("duplicates")?;
    let resent: f64 =
        run.scenario.producers.iter().map(|p| run.part(&["producer", &p.name]).gain("resent", &all)).sum();
    let events = || run.scenario.events.iter();
    // Only what came before the first duplicate can be its cause.
    let follows = |is_such: fn(&crate::scenario::Event) -> bool| {
        events().any(|event| is_such(event) && event.at <= run.start_of(rows.start + 1))
    };
    let why = match () {
        _ if events().any(|event| event.rewind.is_some_and(|rewind| rewind.consumer == index)) => {
            "a rewind made it read old records"
        }
        _ if run.scenario.consumers[index]
            .from
            .iter()
            .any(|&queue| run.replays_into(queue, &(rows.start.saturating_sub(1)..rows.start + 1))) =>
        {
            "a replay brought them back"
        }
        _ if resent >= consumer.gain("duplicates", &all) / 2.0 => "producers sent them again before a confirm came",
        _ if run.scenario.consumers[index].blocks_heartbeat && consumer.gain("disconnects", &all) > 0.0 => {
            "its handler held up its heartbeats, and the broker closed the connection"
        }
        _ if follows(|event| event.fail_node.is_some()) => "a lost node took the acks or commits with it",
        _ if follows(|event| !event.crashes.is_empty() || event.restart.is_some()) => {
            "a crash or a restart lost the acks or commits"
        }
        _ if run.scenario.has_topics() && consumer.gain("rebalances", &all) > 0.0 => {
            "their partitions moved before they were committed"
        }
        _ if consumer.gain("disconnects", &all) > 0.0 && !run.can_time_out(index, &all) => {
            "its connection closed before their acks arrived"
        }
        _ => "the broker took them back after a timeout, before they were acked",
    };
    let evidence = format!("{} handled finished messages again, because {why}", consumer.name());
    let incident = run.incident(Cause::RepeatedWork, Subject::Consumer(index), &rows, evidence);
    let is_many =
        consumer.gain("duplicates", &all) >= (DUPLICATES_SHARE * consumer.gain("succeeded", &all)).min(DUPLICATES);
    is_many.then(|| incident.with_totals(&[("duplicates", "duplicates")]))
}

/// Work that a stopping instance did not finish is no duplicate, but it starts again from nothing.
pub fn killed_at_work(run: &Run, index: usize) -> Option<Incident> {
    let (consumer, all) = (run.consumer(index), run.all());
    let rows = consumer.active("killed")?;
    let begun_again = consumer.gain("attempts", &all) - consumer.gain("tried", &all) - consumer.gain("failed", &all);
    let grace = span(crate::base::time::seconds(run.scenario.consumers[index].grace));
    let evidence = format!(
        "Instances of {} were told to stop, and were killed at work after their `grace` of {grace}. That work began again",
        consumer.name()
    );
    let incident = run.incident(Cause::KilledAtWork, Subject::Consumer(index), &rows, evidence);
    (begun_again >= (DUPLICATES_SHARE * consumer.gain("tried", &all)).max(1.0))
        .then(|| incident.with_totals(&[("killed", "instances killed")]))
}
