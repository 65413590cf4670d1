//! What every broker's remedies are built from: the case to cure, and changes in a range of sizes.

use std::time::Duration;

use super::Cause;
use super::lint::{fails_transiently, meets_poison};
use crate::base::path::Path;
use crate::base::time::{LONGEST, MILLISECOND, NEVER, Time};
use crate::results::{Assignment, Remedy};
use crate::scenario::{Consumer, Deploy, Disposal, Queue, Scenario, UNLIMITED};

/// The multiples of a setting that are tried.
const FACTORS: [f64; 14] = [1.1, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 12.0, 20.0, 50.0];
/// A suggestion leaves this much room beyond what the evidence asks for.
const MARGIN: f64 = 1.15;
/// Retries that wait up to a minute outlast an outage of about 30 s, 2, 6, 25 and 90 minutes.
const PATIENT_ATTEMPTS: [u64; 5] = [7, 10, 18, 55, 190];

/// One cause, and where it was found.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub scenario: &'a Scenario,
    pub cause: Cause,
    pub consumer: &'a Consumer,
    pub queue: usize,
    pub service: Option<usize>,
    /// The load, as a multiple of what was handled.
    pub shortfall: f64,
    /// How long it went on.
    pub seconds: f64,
    /// Whether its autoscaler was still below `max` halfway through, so that a higher `max` would not have helped.
    pub scales_late: bool,
    /// The limit of its own that the service was at, if any. More callers would then only wait for it.
    pub service_limit: Option<Cause>,
}

pub fn set(owner: &[&str], key: &str, value: impl ToString) -> Assignment {
    Assignment { path: Path::new(owner).join(key).to_string(), value: value.to_string() }
}

pub fn one(title: &str, settings: impl Into<Vec<Assignment>>) -> Option<Remedy> {
    Some(Remedy { title: title.into(), sizes: vec![settings.into()], suggested: 0 })
}

/// A remedy for each of `values`, which run from the smallest change to the largest. The first that `is_enough` is the
/// suggestion.
pub fn sized<T: Copy + PartialEq>(
    title: &str,
    values: impl IntoIterator<Item = T>,
    is_enough: impl Fn(T) -> bool,
    settings: impl Fn(T) -> Vec<Assignment>,
) -> Option<Remedy> {
    let mut values = Vec::from_iter(values);
    values.dedup();
    let suggested = values.iter().position(|&value| is_enough(value)).unwrap_or(values.len().checked_sub(1)?);
    Some(Remedy { title: title.into(), sizes: values.into_iter().map(settings).collect(), suggested })
}

/// Raises a count from `now`, up to `most`. The suggestion is `factor` times as many, and a little more.
pub fn raise(
    title: &str,
    now: u64,
    (factor, most): (f64, u64),
    settings: impl Fn(u64) -> Vec<Assignment>,
) -> Option<Remedy> {
    let from = now.max(1) as f64;
    let values = FACTORS.iter().map(|factor| ((from * factor).ceil() as u64).min(most)).filter(|&value| value > now);
    sized(title, values.filter(|_| now != UNLIMITED), |value| value as f64 >= from * factor * MARGIN, settings)
}

/// Lowers a count from `now`, down to 1. The suggestion is the first at or below `wanted`.
pub fn lower(title: &str, now: u64, wanted: u64, settings: impl Fn(u64) -> Vec<Assignment>) -> Option<Remedy> {
    let values = FACTORS[1..].iter().map(|factor| (now as f64 / factor) as u64).chain([wanted.min(now / 50), 1]);
    let mut values = Vec::from_iter(values.chain([wanted]).filter(|value| (1..now).contains(value)));
    values.sort_by_key(|&value| std::cmp::Reverse(value));
    sized(title, values, |value| value <= wanted, settings)
}

/// Lengthens a time from `now`. The suggestion is `factor` times as long.
pub fn lengthen(title: &str, now: Time, factor: f64, setting: impl Fn(String) -> Assignment) -> Option<Remedy> {
    let times = [1.5, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 200.0].into_iter().filter(|_| now != NEVER && now > 0);
    sized(title, times, |times| times >= factor, |times| vec![setting(written((now as f64 * times) as Time))])
}

/// Shortens a time from `now`, down to `least`, which is the suggestion.
pub fn shorten(title: &str, now: Time, least: Time, settings: impl Fn(String) -> Vec<Assignment>) -> Option<Remedy> {
    let times = [2, 3, 5, 10, 30].map(|part| (now / part).max(least)).into_iter().filter(|_| now != NEVER);
    sized(title, times.chain([least]).filter(|&time| time < now), |time| time == least, |time| settings(written(time)))
}

fn written(time: Time) -> String {
    let time = if time > 10 * MILLISECOND { time.min(LONGEST) / MILLISECOND * MILLISECOND } else { time };
    humantime::format_duration(Duration::from_nanos(time)).to_string().replace(' ', "")
}

impl Case<'_> {
    pub fn own(&self, key: &str, value: impl ToString) -> Assignment {
        set(&["consumer", &self.consumer.name], key, value)
    }

    pub fn source(&self) -> &Queue {
        &self.scenario.queues[self.queue]
    }

    /// How many times the capacity to ask for. Without a backlog to go by, that is half as much again.
    pub fn need(&self) -> f64 {
        if self.shortfall.is_finite() && self.shortfall > 1.0 { self.shortfall } else { 1.5 }
    }

    /// The most instances that it may have now.
    pub fn instances(&self) -> u64 {
        self.consumer.autoscale.map_or(self.consumer.instances, |limits| limits.max)
    }

    pub fn with_instances(&self, count: u64) -> Assignment {
        self.own(if self.consumer.autoscale.is_some() { "autoscale.max" } else { "instances" }, count)
    }

    pub fn more_instances(&self, most: u64) -> Option<Remedy> {
        let title =
            if self.consumer.autoscale.is_some() { "let the autoscaler add more instances" } else { "add instances" };
        raise(title, self.instances(), (self.need(), most), |count| vec![self.with_instances(count)])
    }

    /// An autoscaler that lags behind needs a head start.
    pub fn higher_floor(&self) -> Option<Remedy> {
        let limits = self.consumer.autoscale?;
        let floor = |count| vec![self.own("autoscale.min", count), self.own("instances", count)];
        raise("keep more instances running", limits.min, (self.need(), limits.max), floor)
    }

    /// No retry can then succeed, however long it waits.
    pub fn only_poison_fails(&self) -> bool {
        let index = self.scenario.consumers.iter().position(|consumer| consumer.name == self.consumer.name);
        index.is_some_and(|index| meets_poison(self.scenario, index) && !fails_transiently(self.scenario, index))
    }

    /// Retries with a growing wait, in enough attempts to outlast the trouble.
    pub fn patient_retries(&self, via: &str) -> Option<Remedy> {
        let lists_waits = self.consumer.retry.as_ref().is_some_and(|retry| !retry.delays.is_empty());
        // A budget would end the retries early, so it gets more tokens than any run spends.
        let has_budget = self.consumer.retry.as_ref().is_some_and(|retry| retry.budget.is_some());
        let settings = |attempts: u64| {
            let waits = match lists_waits {
                true => vec![("delays", "[\"1s\", \"2s\", \"4s\", \"8s\", \"16s\", \"32s\", \"1m\"]")],
                false => vec![("base", "1s"), ("multiplier", "2")],
            };
            let keys = [("via", via), ("cap", "1m"), ("jitter", "equal")].into_iter().chain(waits);
            let keys = keys.chain(has_budget.then_some(("budget.tokens", "1000000")));
            let mut settings = vec![self.own("retry.attempts", attempts)];
            settings.extend(keys.map(|(key, value)| self.own(&format!("retry.{key}"), value)));
            settings
        };
        let outlasts = |attempts: u64| attempts.saturating_sub(6) as f64 * 30.0 >= self.seconds;
        let title = if has_budget {
            "retry for longer, with a growing wait in place of the budget"
        } else {
            "retry for longer, with a growing wait"
        };
        sized(title, PATIENT_ATTEMPTS, outlasts, settings).filter(|_| !self.only_poison_fails())
    }

    /// The consumer's deploys, with these limits.
    pub fn redeployed(&self, surge: impl std::fmt::Display, unavailable: u64) -> Vec<Assignment> {
        let is_own = |deploy: &Deploy| self.scenario.consumers[deploy.consumer].name == self.consumer.name;
        let name = toml::Value::from(self.consumer.name.as_str());
        let deploy = format!("{{ consumer = {name}, surge = {surge}, unavailable = {unavailable} }}");
        let events = self.scenario.events.iter().filter(|event| event.deploy.as_ref().is_some_and(is_own));
        events.map(|event| set(&["event", &event.name], "deploy", &deploy)).collect()
    }

    /// More nodes help only once there are more of them than copies of each message.
    pub fn more_nodes(&self) -> Option<Remedy> {
        let nodes = self.scenario.broker.nodes as u64;
        raise("add nodes", nodes, (self.need(), 100), |count| vec![set(&["broker"], "nodes", count)])
    }

    /// The keys whose value is this way of ending a failure, set to "reject".
    pub fn rejects_instead_of(&self, disposal: Disposal) -> Vec<Assignment> {
        let keys = [("on_failure", Some(self.consumer.on_failure)), ("on_poison", self.consumer.on_poison)];
        keys.into_iter().filter(|key| key.1 == Some(disposal)).map(|key| self.own(key.0, "reject")).collect()
    }
}
