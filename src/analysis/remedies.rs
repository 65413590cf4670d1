//! The remedies for each cause that any broker has, and the broker's own. The likeliest cure comes first.
//!
//! None changes what happens to the team: traffic, poison, events, or the time that a handler or a service takes.

use crate::base::time::{NEVER, SECOND};
use crate::brokers::remedy::{Case, lengthen, lower, one, raise, set, shorten, sized};
use crate::brokers::{self, Cause};
use crate::results::Remedy;
use crate::scenario::{Jitter, Restart, ScalingMetric, ScalingRule, UNLIMITED, Via, Write};

const COUNT_MAX: u64 = 100_000;

pub fn remedies(case: &Case) -> Vec<Remedy> {
    use Cause::*;
    let own = |cause| (brokers::of(case.scenario).remedies)(&Case { cause, ..*case });
    let scale = || match case.scales_late {
        true => [vec![case.higher_floor()], own(TooFewThreads)].concat(),
        false => [own(TooFewThreads), vec![case.higher_floor()]].concat(),
    };
    let is_throttled = case.service.is_some_and(|service| case.scenario.services[service].max_waiting != UNLIMITED);
    let events = || case.scenario.events.iter();
    let remedies = match case.cause {
        RetryStorm if case.only_poison_fails() => own(SpinOnPoison),
        Retries | Sleeping if case.only_poison_fails() => [own(SpinOnPoison), own(case.cause), scale()].concat(),

        Surge | TooFewThreads | SlowerHandler | LostInstances => scale(),
        Retries | Sleeping | Starvation | MemoryAlarm | AcksBlocked => [own(case.cause), scale()].concat(),
        Deploy => [vec![surge_first(case)], scale()].concat(),
        ColdStart => [scale(), vec![slower_deploy(case)]].concat(),
        RateLimited => vec![higher_own_limit(case), case.more_instances(COUNT_MAX)],
        KilledAtWork => vec![count_unacked(case), longer_grace(case)],

        CallerTimeouts => [scale(), longer_waits(case)].concat(),
        ServiceOut => Vec::new(),
        ServiceDegraded => {
            let relief = vec![longer_timeout(case), larger_service(case).filter(|_| can_fill_service(case))];
            match case.service_limit {
                Some(ServicePastKnee) => [vec![pool_at_the_knee(case), fewer_callers(case)], relief].concat(),
                Some(ServiceFull) => relief,
                _ => [relief, scale()].concat(),
            }
        }
        ServiceFull => vec![larger_service(case), longer_timeout(case)],
        ServicePastKnee => vec![pool_at_the_knee(case), fewer_callers(case)],
        ServiceRefuses => [
            vec![
                own_limit(case),
                fewer_callers(case),
                waiting_line(case),
                higher_rate_limit(case),
                larger_service(case),
            ],
            own(Retries),
        ]
        .concat(),
        RetryStorm => {
            let relief = [budget(case), bounded_line(case), cancelled_calls(case), longer_timeout(case), breaker(case)];
            [relief.into(), own(SpinOnFailures), vec![jitter(case), larger_service(case)]].concat()
        }
        BreakerOpen => vec![case.consumer.breaker.and_then(|breaker| {
            shorten("let the breaker try again sooner", breaker.open, SECOND, |open| {
                vec![case.own("breaker.open", open)]
            })
        })],
        FillingBatches => [vec![shorter_batch_wait(case)], own(FillingBatches)].concat(),
        // No ack or commit prevents what someone sends round again on purpose.
        RepeatedWork if events().any(|event| event.rewind.is_some() || event.replay.is_some()) => {
            let has_faults = events().any(|event| event.acts() && event.rewind.is_none() && event.replay.is_none());
            [vec![dedup(case)], if has_faults { own(RepeatedWork) } else { Vec::new() }, longer_resends(case)].concat()
        }
        RepeatedWork => [own(RepeatedWork), longer_resends(case), vec![dedup(case)]].concat(),
        Parked(_) if is_throttled => [vec![fewer_callers(case), waiting_line(case)], own(case.cause)].concat(),
        Lost("restart") => {
            let guards = [own(case.cause), vec![resends(case)]].concat();
            let all = together("guard every hop", &[own(Lost("auto_ack")), guards.clone()].concat());
            // In a power loss, even a persistent message may not have reached the disk.
            match events().any(|event| event.restart == Some(Restart::PowerLoss)) {
                true => [vec![all], guards].concat(),
                false => [guards, vec![all]].concat(),
            }
        }
        Lost("refused") => [vec![resends(case)], own(case.cause)].concat(),
        Lost("expired" | "maxlen" | "retention") | Parked("expired" | "maxlen") => [scale(), own(case.cause)].concat(),
        StaleWrites => vec![
            one("write only if newer, in one step", [case.own("store.write", "if-newer")])
                .filter(|_| case.consumer.store.write != Write::IfNewer),
        ],
        cause => own(cause),
    };
    let mut distinct: Vec<Remedy> = Vec::new();
    for remedy in remedies.into_iter().flatten() {
        if distinct.iter().all(|known| known.sizes != remedy.sizes) {
            distinct.push(remedy);
        }
    }
    distinct
}

/// What teams try first, whatever the cause. To know that it does not help is worth a run.
pub fn usual_remedies(case: &Case) -> Vec<Remedy> {
    let doubled = Case { shortfall: 1.7, ..*case };
    [doubled.more_instances(COUNT_MAX)].into_iter().flatten().collect()
}

/// Several remedies as one, for harm that each alone would only move elsewhere.
fn together(title: &str, remedies: &[Option<Remedy>]) -> Option<Remedy> {
    let settings = remedies.iter().flatten().flat_map(Remedy::suggestion);
    let settings = indexmap::IndexMap::<_, _>::from_iter(settings.map(|setting| (&setting.path, setting.clone())));
    one(title, Vec::from_iter(settings.into_values())).filter(|_| remedies.iter().flatten().count() > 1)
}

fn of_service(case: &Case, key: &str, value: impl ToString) -> Vec<crate::results::Assignment> {
    Vec::from_iter(case.service.map(|service| set(&["service", &case.scenario.services[service].name], key, value)))
}

/// Whether its callers can have more calls in progress than it runs at once. A call that timed out still takes a place.
fn can_fill_service(case: &Case) -> bool {
    let Some(index) = case.service else { return false };
    let callers = case.scenario.consumers.iter().filter(|it| it.calls.iter().any(|call| call.service == index));
    let threads = callers.map(|it| {
        case.scenario.instances_of(it).max(it.autoscale.map_or(0, |limits| limits.max) as f64) * it.threads as f64
    });
    threads.sum::<f64>() > case.scenario.services[index].concurrency as f64 || timed_call(case).is_some()
}

fn larger_service(case: &Case) -> Option<Remedy> {
    let service = &case.scenario.services[case.service?];
    let most = (service.knee as u64).min(COUNT_MAX);
    let title = "let the service run more calls at once";
    raise(title, service.concurrency, (case.need(), most), |count| of_service(case, "concurrency", count))
}

fn higher_rate_limit(case: &Case) -> Option<Remedy> {
    let limit = Some(case.scenario.services[case.service?].rate_limit).filter(|limit| limit.is_finite())?;
    let rate = |rate| of_service(case, "rate_limit", format!("{rate}/s"));
    raise("raise the service's rate limit", limit as u64, (case.need(), UNLIMITED), rate)
}

fn pool_at_the_knee(case: &Case) -> Option<Remedy> {
    let knee = Some(case.scenario.services[case.service?].knee).filter(|knee| knee.is_finite())?;
    one("limit the calls in progress with a shared pool", of_service(case, "concurrency", knee.round()))
}

fn fewer_callers(case: &Case) -> Option<Remedy> {
    let service = &case.scenario.services[case.service?];
    let callers = (service.knee as u64).min(service.concurrency);
    let callers = callers.min((service.rate_limit * case.scenario.attempt_seconds(case.consumer)) as u64).max(1);
    match case.instances() {
        1 => lower("use fewer threads", case.consumer.threads, callers, |count| vec![case.own("threads", count)]),
        instances => {
            let wanted = (callers / case.consumer.threads).max(1);
            lower("run fewer instances", instances, wanted, |count| vec![case.with_instances(count)])
        }
    }
}

/// Keeps the most instances that it may have just within the service's limit.
fn own_limit(case: &Case) -> Option<Remedy> {
    let each = case.scenario.services[case.service?].rate_limit / case.instances() as f64;
    let limit = |share: f64| vec![case.own("rate_limit", format!("{}/s", (each * share * 1000.0).floor() / 1000.0))];
    sized("limit the consumer's own rate", [1.0, 0.9, 0.5], |share| share < 1.0, limit)
        .filter(|_| each.is_finite() && each >= 0.01 && each < case.consumer.rate_limit)
}

fn higher_own_limit(case: &Case) -> Option<Remedy> {
    let limit = Some(case.consumer.rate_limit).filter(|limit| limit.is_finite())?;
    let rate = |rate| vec![case.own("rate_limit", format!("{rate}/s"))];
    raise("raise the consumer's rate limit", limit as u64, (case.need(), UNLIMITED), rate)
}

fn surge_first(case: &Case) -> Option<Remedy> {
    one("start new instances before stopping old ones", case.redeployed("\"25%\"", 0))
        .filter(|_| !case.consumer.keeps_its_place)
}

fn slower_deploy(case: &Case) -> Option<Remedy> {
    one("replace one instance at a time", case.redeployed(1, 0)).filter(|_| !case.consumer.keeps_its_place)
}

fn count_unacked(case: &Case) -> Option<Remedy> {
    matches!(case.consumer.autoscale?.rule, ScalingRule::Kubernetes(rule) if rule.metric == ScalingMetric::Ready)
        .then_some(())?;
    one("let the autoscaler count unacked messages", [case.own("autoscale.metric", "depth")])
}

fn longer_grace(case: &Case) -> Option<Remedy> {
    let work = case.scenario.attempt_seconds(case.consumer) * case.consumer.full_batch();
    let grace = case.consumer.grace.max(SECOND).max((work / 1.5 * SECOND as f64) as u64);
    lengthen("give stopping instances more time", grace, 3.0, |time| case.own("grace", time))
}

fn longer_waits(case: &Case) -> Vec<Option<Remedy>> {
    let longer = |producer: &crate::scenario::Producer| {
        let setting = |time| set(&["producer", &producer.name], "timeout", time);
        lengthen("let the clients wait longer", producer.callers.as_ref()?.timeout, 3.0, setting)
    };
    case.scenario.producers.iter().map(longer).collect()
}

fn waiting_line(case: &Case) -> Option<Remedy> {
    let is_bounded = case.scenario.services[case.service?].max_waiting != UNLIMITED;
    one("let calls wait for the service", of_service(case, "max_waiting", "unlimited")).filter(|_| is_bounded)
}

/// A call that would time out in the line is better refused at once.
fn bounded_line(case: &Case) -> Option<Remedy> {
    let service = &case.scenario.services[case.service?];
    let timeout = timed_call(case)?.1 as f64 / SECOND as f64;
    let fitting = Some(service.capacity() * timeout).filter(|calls| calls.is_finite())?;
    let lengths = [0.7, 0.5, 0.25, 0.1].map(|share| (fitting * share) as u64);
    let shorter = lengths.into_iter().filter(|&length| length < service.max_waiting);
    let is_enough = |length| length as f64 <= fitting / 2.0;
    sized("bound the service's line", shorter, is_enough, |length| of_service(case, "max_waiting", length))
}

/// The position and the timeout of the call to the case's service.
fn timed_call(case: &Case) -> Option<(usize, u64)> {
    let mut calls = case.consumer.calls.iter().enumerate();
    calls
        .find(|(_, call)| Some(call.service) == case.service && call.timeout != NEVER)
        .map(|(at, call)| (at, call.timeout))
}

fn longer_timeout(case: &Case) -> Option<Remedy> {
    let (position, timeout) = timed_call(case)?;
    // With every thread in the service's line, the last call waits this long.
    let threads = case.scenario.instances_of(case.consumer) * case.consumer.threads as f64;
    let longest = threads / case.scenario.services[case.service?].capacity() * SECOND as f64;
    let factor = (1.2 * longest / timeout as f64).max(2.0);
    lengthen("lengthen the call's timeout", timeout, factor, |time| {
        case.own(&format!("calls.{position}.timeout"), time)
    })
}

fn cancelled_calls(case: &Case) -> Option<Remedy> {
    timed_call(case)
        .filter(|_| case.service.is_some_and(|service| !case.scenario.services[service].cancel_on_timeout))?;
    one("cancel calls that time out", of_service(case, "cancel_on_timeout", true))
}

fn budget(case: &Case) -> Option<Remedy> {
    // A budget ends retries early, so it needs a place for what it gives up on.
    let keeps = case.source().dead_letter.is_some() || case.consumer.parking_lot.is_some();
    case.consumer.retry.as_ref().filter(|retry| retry.budget.is_none() && keeps)?;
    one("give retries a budget", [case.own("retry.budget.tokens", 10)])
}

fn breaker(case: &Case) -> Option<Remedy> {
    let settings = |open: u64| vec![case.own("breaker.window", 20), case.own("breaker.open", format!("{open}s"))];
    sized("add a circuit breaker", [2, 5, 15, 60], |open| open >= 5, settings)
        .filter(|_| case.consumer.breaker.is_none())
}

fn jitter(case: &Case) -> Option<Remedy> {
    let waits = |via| !matches!(via, Via::Republish | Via::DeadLetter);
    case.consumer
        .retry
        .as_ref()
        .filter(|retry| retry.jitter == Jitter::None && waits(retry.via) && retry.plain_wait(1) > 0.0)?;
    one("add jitter to the waits", [case.own("retry.jitter", "full")])
}

fn shorter_batch_wait(case: &Case) -> Option<Remedy> {
    let wait = case.consumer.batch.as_ref()?.wait;
    shorten("wait less for a batch to fill", wait, wait.min(SECOND) / 100, |wait| vec![case.own("batch.wait", wait)])
}

fn dedup(case: &Case) -> Option<Remedy> {
    match case.consumer.dedup {
        None => one("skip messages that have already succeeded", [case.own("dedup.window", "1h")]),
        Some(window) => {
            lengthen("remember finished messages for longer", window, 5.0, |time| case.own("dedup.window", time))
                .filter(|_| window < case.scenario.duration)
        }
    }
}

fn resends(case: &Case) -> Option<Remedy> {
    let unsure = case.scenario.producers.iter().filter(|producer| producer.resend.is_none());
    let settings = unsure.flat_map(|producer| {
        let setting = |key, value| set(&["producer", &producer.name], key, value);
        (!producer.confirm).then(|| setting("confirm", "true")).into_iter().chain([setting("resend", "5s")])
    });
    one("send again what the broker did not confirm", Vec::from_iter(settings))
        .filter(|remedy| !remedy.sizes[0].is_empty())
}

fn longer_resends(case: &Case) -> Vec<Option<Remedy>> {
    let longer = |producer: &crate::scenario::Producer| {
        let setting = |time| set(&["producer", &producer.name], "resend", time);
        lengthen("wait longer for a confirm before sending again", producer.resend?, 5.0, setting)
    };
    case.scenario.producers_of(case.queue).map(longer).collect()
}
