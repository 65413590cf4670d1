//! Confirms a plan's answer by running it for longer. A run starts with empty queues, so near full load a short one
//! ends before the backlog has reached its usual size, or before it shows that it has none.

use super::bottleneck::load_at_the_end;
use super::guards::{self, Miss};
use crate::analysis::expect::Expectation;
use crate::base::path::Path;
use crate::base::time::{LONGEST, NEVER};
use crate::base::units::{Unit, show_time};
use crate::engine::metrics::{ResultKind, Row};
use crate::results::{Outcome, Steadiness};
use crate::scenario::{Disposal, MESSAGES_MAX, Scenario};
use crate::study::{Progress, Trial};

/// Each longer run is this many times as long as the one before.
const FACTOR: u64 = 10;
/// A second longer run is made only if all its runs together have at most this many messages.
const MESSAGES_AFFORDED: f64 = 50e6;
/// There is ample room if no resource is busier than this.
const AMPLE: f64 = 0.8;
/// A backlog has not settled if it is this many times as large in the longer run. At exactly full load it grows with
/// the square root of time, so by 3.2.
const UNSETTLED: f64 = 2.0;

/// How the answer is known to last, or why it does not.
pub fn confirm(trial: &Trial, outcome: &Outcome, progress: Progress) -> Result<Steadiness, Vec<Miss>> {
    if !is_still_sending(&trial.scenario) {
        return Ok(Steadiness::LoadEnds);
    }
    if has_ample_room(outcome) {
        return Ok(Steadiness::AmpleRoom);
    }
    let messages = outcome.measured.results.value("total.messages");
    let most = (MESSAGES_MAX as f64 / 2.0 / messages) as u64;
    let mut factor = FACTOR.min(most).min(LONGEST / trial.scenario.duration).max(1);
    let mut before = waiting(outcome, 1, 2);
    loop {
        let longer = lengthened(trial, factor);
        let duration = longer.scenario.duration;
        let dated =
            |miss: Miss| Miss { reason: format!("in a run of {}, {}", show_time(duration), miss.reason), ..miss };
        let ran = longer.run_watched(None, progress, None);
        let misses = guards::misses(&ran, &trial.expectations);
        let (Ok(ran), true) = (ran, misses.is_empty()) else { return Err(misses.into_iter().map(dated).collect()) };
        let after = waiting(&ran, 1, 2);
        if after <= UNSETTLED * before + 1.0 || has_ample_room(&ran) {
            return Ok(Steadiness::Settled(duration));
        }
        let cost = messages * (factor * FACTOR * trial.scenario.runs) as f64;
        if factor != FACTOR || cost > MESSAGES_AFFORDED || duration > LONGEST / FACTOR {
            // Work that arrives late, as from a long delay, lifts the backlog once. Only one that still rises fails.
            if after <= 1.1 * waiting(&ran, 1, 4) {
                return Ok(Steadiness::Settled(duration));
            }
            let [before, after] = [before, after].map(|backlog| Unit::Count.show(backlog.round()));
            let reason = format!("the backlog does not settle: it averages {after}, up from {before}");
            return Err(vec![dated(Miss { reason, distance: f64::EPSILON, is_clear: true })]);
        }
        (factor, before) = (factor * FACTOR, after);
    }
}

/// Whether a producer sends at the end, or will again when an event repeats.
fn is_still_sending(scenario: &Scenario) -> bool {
    let end = scenario.duration - 1;
    let repeats = |event: &crate::scenario::Event| event.every != NEVER && event.until > end;
    let starts = scenario.events.iter().filter(|event| repeats(event)).filter_map(|event| event.starts(end).last());
    let sends = |moment| {
        scenario
            .settings_at(moment, |_| true)
            .producers
            .iter()
            .any(|p| (p.rate > 0.0 || p.callers.is_some()) && p.stop > end)
    };
    starts.chain([end]).any(sends)
}

/// Whether the end of the run had capacity to spare, no backlog, and nothing that slowly uses up the room.
fn has_ample_room(outcome: &Outcome) -> bool {
    let leaks = outcome.scenario.consumers.iter().any(|consumer| {
        let meets_poison = consumer.poison > 0.0 || outcome.scenario.sends_poison();
        let keeps_poison =
            !matches!(consumer.on_poison.unwrap_or(consumer.on_failure), Disposal::Reject | Disposal::Ack);
        consumer.missed_acks > 0.0 || consumer.on_failure == Disposal::Forget || meets_poison && keeps_poison
    });
    let parts = parts_for_the_end(&outcome.scenario);
    let (waiting, unfinished) =
        (waiting(outcome, parts - 1, parts), mean_of(outcome, &["total", "unfinished"], parts - 1, parts));
    !leaks && load_at_the_end(outcome, parts) <= AMPLE && waiting <= unfinished / 2.0
}

/// The end is the last quarter. It is the last tenth if only that has the settings with which a longer run would go on.
fn parts_for_the_end(scenario: &Scenario) -> usize {
    let repeats = scenario.events.iter().any(|event| event.every != NEVER);
    let last_change = scenario.changes().max().filter(|_| !repeats).unwrap_or(0);
    if (scenario.duration / 4 * 3 + 1..scenario.duration / 10 * 9).contains(&last_change) { 10 } else { 4 }
}

/// The mean number of messages and calls that waited for their turn, in one of `parts` equal parts of the run.
fn waiting(outcome: &Outcome, part: usize, parts: usize) -> f64 {
    let (scenario, mean) = (&outcome.scenario, |path: [&str; 3]| mean_of(outcome, &path, part, parts));
    let consumed = std::collections::BTreeSet::from_iter(scenario.consumers.iter().flat_map(|consumer| &consumer.from));
    let queues = consumed.into_iter().flat_map(|&queue| {
        ["ready", "prefetched", "incoming"].map(|gauge| mean(["queue", &scenario.queues[queue].name, gauge]))
    });
    let services = scenario.services.iter().map(|service| mean(["service", &service.name, "waiting"]));
    let producers = scenario.producers.iter().map(|producer| mean(["producer", &producer.name, "waiting"]));
    queues.chain(services).chain(producers).sum()
}

fn mean_of(outcome: &Outcome, path: &[&str], part: usize, parts: usize) -> f64 {
    let values = outcome.measured.series.at(&Path::new(path));
    let rows = &values[values.len() * part / parts..(values.len() * (part + 1)).div_ceil(parts)];
    rows.iter().sum::<f64>() / rows.len() as f64
}

/// The same system for `factor` times as long, with all that is in force at its end kept up.
fn lengthened(trial: &Trial, factor: u64) -> Trial {
    let (mut scenario, end) = (trial.scenario.clone(), trial.scenario.duration);
    let mut last = scenario.settings_at(end - 1, |_| true);
    let extend = |moment: &mut u64| *moment = if *moment >= end { NEVER } else { *moment };

    scenario.events.retain(|event| event.at < end);
    for event in &mut scenario.events {
        extend(&mut event.until);
        if event.every != NEVER {
            continue;
        }
        if event.at.saturating_add(event.lasts) >= end {
            event.lasts = NEVER;
        }
        if event.at + event.over > end {
            event.over = end - event.at;
            for change in &mut event.changes {
                change.value = change.variable.get(&mut last).unwrap_or(change.value.clone());
            }
        }
    }
    for producer in &mut scenario.producers {
        extend(&mut producer.start);
        extend(&mut producer.stop);
    }
    scenario.duration = end * factor;
    scenario.usual_interval *= factor;
    scenario.interval = scenario.usual_interval;
    scenario.windows.iter_mut().filter(|window| window.to >= end).for_each(|window| window.to = end * factor);
    scenario.alerts.clear();
    let expectations = trial.expectations.iter().filter_map(|condition| lasting(condition, factor));
    Trial { scenario, expectations: expectations.collect(), ..trial.clone() }
}

/// A condition as it applies to a run `factor` times as long, if it limits harm. Others describe the shorter run only.
fn lasting(condition: &Expectation, factor: u64) -> Option<Expectation> {
    let mut condition = condition.clone();
    let is_ceiling = condition.bounds.low <= 0.0;
    match Row::of(&condition.path)?.kind {
        ResultKind::Moment => return None,
        ResultKind::Total if is_ceiling => condition.bounds.high *= factor as f64,
        // It still says which fates the user accepts.
        ResultKind::Total => (condition.bounds.low, condition.bounds.high) = (f64::NEG_INFINITY, f64::INFINITY),
        _ if is_ceiling || condition.path.last() == "success_rate" => {}
        _ => return None,
    }
    Some(condition)
}
