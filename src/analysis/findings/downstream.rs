//! Finds the services that are down, full, slow or pushed past their knee.

use super::causes::attempt_seconds;
use super::load;
use super::run::*;
use crate::results::Finding;

/// A service is in distress when this share of its calls, and so many in a row of steps, time out or are refused.
const FAILING_SHARE: f64 = 0.1;
const FAILING_CALLS: f64 = 20.0;
/// A service is past its knee, or slow, at this multiple of the knee or of its usual time for a call.
const EXCESS: f64 = 1.5;
const FULL: f64 = 0.95;

fn unanswered(service: &Part, rows: &Rows) -> f64 {
    service.gain("timeouts", rows) + service.gain("refused", rows)
}

/// Trouble that shows at the service itself, whether or not a queue backs up.
pub fn distress(run: &Run, index: usize) -> Option<Finding> {
    let (service, settings) = (run.service(index), &run.scenario.services[index]);
    let failing = run.stretches(|row| {
        let (calls, unanswered) = (service.gain("calls", row), unanswered(&service, row));
        // The slow tail of an idle service times out too.
        let strained = service.gain("refused", row) + service.mean("waiting", row) > 0.0 || unanswered > calls / 2.0;
        service.mean("capacity", row) == 0.0 || unanswered > FAILING_SHARE * calls && strained
    });
    let failing = failing.into_iter().filter(|rows| unanswered(&service, rows) >= FAILING_CALLS);
    let thrashing = run.stretches(|row| service.mean("running_mean", row) > EXCESS * settings.knee);
    let queueing = run.stretches(|row| service.mean("waiting", row) > service.mean("capacity", row).max(FAILING_CALLS));
    let lasting = thrashing.into_iter().chain(queueing).filter(|rows| rows.len() >= 3 && run.seconds(rows) >= 1.0);
    let overrun = |rows: &Rows| {
        let building = rows.start.saturating_sub(1)..rows.start + rows.len().div_ceil(4);
        load::is_overrun(run, index, &building)
    };
    let lasting = lasting.filter(|rows| overrun(rows) || service.mean("running_mean", rows) > settings.knee);
    failing.chain(lasting).min_by_key(|rows| rows.start).map(|rows| describe(run, index, &rows))
}

/// The services that kept a consumer from keeping up.
pub fn holding_back(run: &Run, consumer: usize, rows: &Rows) -> Vec<Finding> {
    let holds_back = |index: &usize| {
        let (service, settings) = (run.service(*index), &run.scenario.services[*index]);
        let (usual, now) = (settings.latency.mean_seconds(), call_seconds(run, &service, rows));
        service.mean("utilization", rows) >= FULL && service.mean("waiting", rows) > 0.0
            || service.column("capacity")[rows.clone()].contains(&0.0)
            || unanswered(&service, rows) > FAILING_SHARE * service.gain("calls", rows)
            || now >= EXCESS * usual && now - usual >= attempt_seconds(run, consumer, rows) / 5.0
    };
    let services = run.scenario.consumers[consumer].calls.iter().map(|call| call.service);
    services.filter(holds_back).map(|index| describe(run, index, rows)).collect()
}

/// The mean time in service, by Little's law.
fn call_seconds(run: &Run, service: &Part, rows: &Rows) -> f64 {
    let started = service.gain("calls", rows) - service.gain("refused", rows) - service.gain("waiting", rows);
    service.mean("running_mean", rows) * run.seconds(rows) / started
}

fn describe(run: &Run, index: usize, rows: &Rows) -> Finding {
    let (service, settings) = (run.service(index), &run.scenario.services[index]);
    let (calls, running) = (service.gain("calls", rows), service.mean("running_mean", rows));
    let (usual, now) = (settings.latency.mean_seconds(), call_seconds(run, &service, rows));
    let out = rows.clone().filter(|&row| service.column("capacity")[row] == 0.0);
    let out: f64 = out.map(|row| run.seconds(&(row..row + 1))).sum();
    let (state, advice) = if out > 0.0 {
        (
            format!("answered nothing for {}", span(out)),
            match service.gain("wasted", rows) > calls / 2.0 {
                true => "it then served callers that had left, so bound its line or cancel calls that time out",
                false => "more consumers will not help; back off while it is out, and leave it room to catch up",
            },
        )
    } else if let limit = run.settings_in(rows).services[index].rate_limit
        && service.gain("refused", rows) > 0.0
        && limit <= service.mean("capacity", rows) * 1.001
    {
        let mut callers = run.scenario.consumers.iter().filter(|c| c.calls.iter().any(|call| call.service == index));
        (
            format!("got {} against its rate limit of {}", rate(calls / run.seconds(rows)), rate(limit)),
            match callers.any(|caller| caller.from.iter().any(|&queue| run.replays_into(queue, rows))) {
                true => "give the replay a `rate` under the limit less the live traffic",
                false => "more consumers will not help; pace the calls, and retry refused ones with a backoff",
            },
        )
    } else if running > settings.knee {
        (
            format!(
                "ran {} calls at once, past its knee of {}, and each took {}",
                count(running),
                count(settings.knee),
                span(now)
            ),
            "more consumers make it worse; cap the calls in progress at the knee with a shared pool",
        )
    } else if now >= EXCESS * usual {
        (
            format!("took {} a call, against its usual {}", span(now), span(usual)),
            "fix the service first, since more consumers add to its load",
        )
    } else {
        let limit = Some(service.mean("capacity", rows)).filter(|capacity| capacity.is_finite());
        let limit = limit.map(|limit| format!(" and can finish {}", rate(limit))).unwrap_or_default();
        let waiting = count(peak(service.column("waiting"), rows));
        (
            format!("got {}{limit}, with up to {waiting} waiting", rate(calls / run.seconds(rows))),
            "more consumers will not help; give it more capacity, or call it less",
        )
    };
    let failures = match unanswered(&service, rows) {
        0.0 => String::new(),
        failed => format!(", and {} timed out or met a refusal", some(failed, "call")),
    };
    run.finding("downstream-saturated", &service, rows.start, format!("{} {state}{failures}", service.name()), advice)
}
