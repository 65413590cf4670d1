//! Finds the services that are out, degraded, full or pushed past their knee.

use super::incident::{Incident, Subject};
use super::run::*;
use super::{load, repeats};
use crate::brokers::Cause::{self, *};
use crate::scenario::ServiceState;

/// A service is in distress when this share of its calls, and so many in a row of steps, time out or are refused.
const FAILING_SHARE: f64 = 0.1;
const FAILING_CALLS: f64 = 20.0;
/// It is thrashing at this multiple of its knee.
const PAST_KNEE: f64 = 1.5;
/// It is degraded once an event makes it this much slower, or takes as much of its capacity.
const DEGRADED: f64 = 1.2;

pub const TOTALS: &[(&str, &str)] = &[("timeouts", "calls that timed out"), ("refused", "calls refused")];

fn unanswered(service: &Part, rows: &Rows) -> f64 {
    service.gain("timeouts", rows) + service.gain("refused", rows)
}

/// The service that did the most to hold up a consumer: a faulty one, or else the one whose calls took the longest.
pub fn slowest_of(run: &Run, consumer: usize, rows: &Rows) -> Option<usize> {
    let weight = |&index: &usize| {
        let (service, usual) = (run.service(index), run.scenario.services[index].latency.mean_seconds());
        let in_calls = (service.mean("running_mean", rows) + service.mean("waiting", rows)) * run.seconds(rows);
        let served = service.gain("calls", rows) - service.gain("refused", rows);
        (fault(run, index, rows).is_some(), in_calls - served * usual + unanswered(&service, rows))
    };
    let called = run.scenario.consumers[consumer].calls.iter().map(|call| call.service);
    called.max_by(|a, b| weight(a).partial_cmp(&weight(b)).unwrap_or(std::cmp::Ordering::Equal))
}

/// What an event did to a service, if any call met with it.
pub fn fault(run: &Run, index: usize, rows: &Rows) -> Option<Cause> {
    let (usual, now, service) =
        (&run.scenario.services[index], &run.settings_in(rows).services[index], run.service(index));
    let is_shielded = |consumer: usize| run.thread_seconds(consumer, "breaker_open", rows) > 0.0;
    let is_met = service.gain("calls", rows) + service.mean("running_mean", rows) + service.mean("waiting", rows) > 0.0
        || (0..run.scenario.consumers.len()).any(is_shielded);
    let is_degraded = now.latency.mean_seconds() > DEGRADED * usual.latency.mean_seconds()
        || DEGRADED * now.capacity() < usual.capacity()
        || now.failure > usual.failure + FAILING_SHARE;
    match () {
        _ if !is_met => None,
        _ if now.state != ServiceState::Up || now.capacity() == 0.0 => Some(ServiceOut),
        _ => is_degraded.then_some(ServiceDegraded),
    }
}

/// The fault that made a consumer's latest attempts fail. Their retries come after it has ended.
pub fn fault_behind_retries(run: &Run, consumer: usize, index: usize, rows: &Rows) -> Option<Cause> {
    let failed = run.consumer(consumer).column("failed");
    let last = active(&failed[..rows.end])?.end - 1;
    [last, last.saturating_sub(1)].into_iter().find_map(|row| fault(run, index, &(row..row + 1)))
}

/// The part of a stretch in which a service had a fault, or else the latest fault before it.
pub fn faulty_part(run: &Run, index: usize, rows: &Rows) -> Rows {
    let is_faulty = |row: &usize| fault(run, index, &(*row..row + 1)).is_some();
    let Some(last) = (0..rows.end).rev().find(is_faulty) else { return rows.clone() };
    let first =
        if rows.start <= last { rows.start } else { (0..last).rev().take_while(is_faulty).last().unwrap_or(last) };
    first..last + 1
}

/// The limit of its own that a service was at.
pub fn limit(run: &Run, index: usize, rows: &Rows) -> Option<Cause> {
    let (service, settings) = (run.service(index), &run.scenario.services[index]);
    let running = service.mean("running_mean", rows);
    match () {
        _ if service.gain("refused", rows) > FAILING_SHARE * service.gain("calls", rows) => Some(ServiceRefuses),
        _ if running > settings.knee => Some(ServicePastKnee),
        _ if service.mean("utilization", rows) >= 0.9 || settings.slowdown(running.max(1.0)) > PAST_KNEE => {
            Some(ServiceFull)
        }
        _ => None,
    }
}

/// Trouble that shows at the service itself, whether or not a queue backs up.
pub fn distress(run: &Run, index: usize) -> Vec<Incident> {
    let (service, settings) = (run.service(index), &run.scenario.services[index]);
    let failing = run.stretches(|row| {
        let (calls, unanswered) = (service.gain("calls", row), unanswered(&service, row));
        // The slow tail of an idle service times out too.
        let strained = service.gain("refused", row) + service.mean("waiting", row) > 0.0 || unanswered > calls / 2.0;
        let fails = service.gain("failed", row) > FAILING_SHARE * calls && fault(run, index, row).is_some();
        service.mean("capacity", row) == 0.0 || unanswered > FAILING_SHARE * calls && strained || fails
    });
    let failing =
        failing.into_iter().filter(|rows| unanswered(&service, rows) + service.gain("failed", rows) >= FAILING_CALLS);
    let thrashing = run.stretches(|row| service.mean("running_mean", row) > PAST_KNEE * settings.knee);
    let queueing = run.stretches(|row| service.mean("waiting", row) > service.mean("capacity", row).max(FAILING_CALLS));
    let lasting = thrashing.into_iter().chain(queueing).filter(|rows| rows.len() >= 3 && run.seconds(rows) >= 1.0);
    let overrun = |rows: &Rows| {
        load::is_overrun(run, index, &(rows.start.saturating_sub(1)..rows.start + rows.len().div_ceil(4)))
    };
    let lasting = lasting.filter(|rows| overrun(rows) || service.mean("running_mean", rows) > settings.knee);
    let mut stretches = Vec::from_iter(failing.chain(lasting));
    if stretches.is_empty() {
        // Refusals that are spread thinly over a long run fill no stretch.
        let is_many = |rows: &Rows| {
            service.gain("refused", rows) >= FAILING_CALLS.max(FAILING_SHARE * service.gain("calls", rows))
        };
        stretches.extend(service.active("refused").filter(is_many));
    }
    stretches.sort_by_key(|rows| rows.start);
    stretches.dedup_by(|next, kept| {
        kept.end = if next.start <= kept.end { kept.end.max(next.end) } else { kept.end };
        next.start <= kept.end
    });
    stretches.iter().flat_map(|rows| in_distress(run, index, rows)).collect()
}

/// A fault explains the distress for as long as it lasts, and the line that it leaves behind.
fn in_distress(run: &Run, index: usize, rows: &Rows) -> Vec<Incident> {
    let fault_in = |row: usize| fault(run, index, &(row..row + 1));
    // A short stall may be over before the first call times out.
    let lead = run.series.times.partition_point(|&time| time < run.series.start_of(rows.start) - 5.0).min(rows.start);
    let first = (lead..rows.end).find(|&row| fault_in(row).is_some());
    let faulty = first.map(|first| {
        first..(first..run.all().end).find(|&row| fault_in(row) != fault_in(first)).unwrap_or(run.all().end)
    });
    let incident = |cause, own: &Rows, harmed: &Rows| {
        let harm = waiting_outside_queues(run, index, harmed, false);
        let shortfall =
            run.service(index).gain("calls", own) / run.seconds(own) / run.service(index).mean("capacity", own);
        let incident = run.incident(cause, Subject::Service(index), own, describe(run, index, cause, own));
        Incident { shortfall, ..incident.with_harm(harm).with_totals(TOTALS) }
    };
    let own_limit = |rows: &Rows| incident(limit(run, index, rows).unwrap_or(ServiceFull), rows, rows);
    match faulty {
        None => vec![own_limit(rows)],
        Some(faulty) if faulty.start <= rows.start => {
            vec![incident(fault_in(faulty.start).unwrap_or(ServiceOut), &faulty, rows)]
        }
        Some(faulty) => {
            let rest = faulty.start..faulty.end.min(rows.end);
            vec![
                own_limit(&(rows.start..faulty.start)).with_harm(waiting_outside_queues(run, index, rows, false)),
                incident(fault_in(faulty.start).unwrap_or(ServiceOut), &faulty, &rest),
            ]
        }
    }
}

/// The message-seconds in a service's line and between its callers' retries: either those that a retry storm kept up
/// while the service was well, or all the others.
pub fn waiting_outside_queues(run: &Run, index: usize, rows: &Rows, of_storms: bool) -> f64 {
    let calls = |consumer: &usize| run.scenario.consumers[*consumer].calls.iter().any(|call| call.service == index);
    let callers = Vec::from_iter((0..run.scenario.consumers.len()).filter(calls));
    let stormy = Vec::from_iter(callers.iter().flat_map(|&consumer| repeats::storms(run, consumer)));
    let is_stormy =
        |row: usize| stormy.iter().any(|rows| rows.contains(&row)) && fault(run, index, &(row..row + 1)).is_none();
    let columns = callers.iter().map(|&consumer| run.consumer(consumer).column("retrying"));
    let waiting = sum(run.all(), columns.chain([run.service(index).column("waiting")]));
    rows.clone().filter(|&row| is_stormy(row) == of_storms).map(|row| waiting[row] * run.seconds(&(row..row + 1))).sum()
}

pub fn describe(run: &Run, index: usize, cause: Cause, rows: &Rows) -> String {
    let (service, usual, now) =
        (run.service(index), &run.scenario.services[index], &run.settings_in(rows).services[index]);
    let (calls, running) = (service.gain("calls", rows), service.mean("running_mean", rows));
    let (called, usual_time) = (rate(calls / run.seconds(rows)), usual.latency.mean_seconds());
    // The mean time in service, by Little's law.
    let took =
        running * run.seconds(rows) / (calls - service.gain("refused", rows) - service.gain("waiting", rows)).max(1.0);
    let state = match cause {
        ServiceOut => "answered no call".into(),
        ServiceDegraded if took > DEGRADED * usual_time => {
            format!("took {} a call, against its usual {}", span(took), span(usual_time))
        }
        ServiceDegraded if now.failure > usual.failure => {
            format!("failed {} of its calls", share(service.gain("failed", rows) / calls))
        }
        ServiceDegraded => {
            format!("could finish only {}, against its usual {}", rate(now.capacity()), rate(usual.capacity()))
        }
        ServicePastKnee => format!(
            "ran {} calls at once, past its knee of {}, and each took {}",
            count(running),
            count(usual.knee),
            span(took)
        ),
        ServiceRefuses if now.rate_limit <= now.capacity() => {
            format!("got calls at {called}, against its rate limit of {}", rate(now.rate_limit))
        }
        ServiceRefuses => {
            format!("refused {} of its calls, because its line was full", share(service.gain("refused", rows) / calls))
        }
        _ => format!(
            "was full: it can finish {}, and up to {} waited",
            rate(now.capacity()),
            some(peak(service.column("waiting"), rows), "call")
        ),
    };
    format!("Service {} {state}", service.name())
}
