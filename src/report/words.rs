//! Plain words for the paths of results and settings, and for conditions.

use super::text::clip;
use crate::base::path::Path;
use crate::base::units::{Unit, whole};
use crate::results::Check;

/// What a result is called in a heading or a sentence.
pub fn caption(path: &Path) -> String {
    let parts: Vec<&str> = path.0.iter().map(String::as_str).collect();
    match parts[..] {
        ["total", "latency", figure] => format!("{figure} latency"),
        ["original", "latency", figure] => format!("{figure} latency to the last branch"),
        ["total", "dead"] => "dead letters".into(),
        ["total", "backlog_max"] => "max backlog".into(),
        ["total" | "original", key] => key.replace('_', " "),
        ["service", name, "rate_max"] => format!("{} peak load", clip(name, 24)),
        ["service" | "consumer" | "queue" | "producer", name, key] => {
            format!("{} {}", clip(name, 24), key.replace('_', " "))
        }
        ["consumer" | "producer", name, "latency", figure] => format!("{figure} latency of {}", clip(name, 24)),
        ["window", name, _, ..] => format!("{} in the window {}", caption(&Path::new(&parts[2..])), clip(name, 24)),
        _ => clip(&path.to_string(), 60),
    }
}

/// As in "the prefetch of `workers`".
pub fn setting(path: &str) -> String {
    let parsed = Path::parse(path).unwrap_or_default();
    let parts: Vec<&str> = parsed.0.iter().map(String::as_str).collect();
    let name = |name| format!("`{}`", clip(name, 40));
    match parts[..] {
        ["event", event, "set", _, ..] => {
            format!("{} during {}", setting(&Path::new(&parts[3..]).to_string()), name(event))
        }
        ["event", event, "at"] => format!("the start of {}", name(event)),
        ["event", event, "for"] => format!("the length of {}", name(event)),
        ["consumer", owner, "processing"] => format!("the handler time of {}", name(owner)),
        [_, owner, key @ ("instances" | "threads" | "partitions" | "clients" | "shards")] => {
            format!("the number of {key} of {}", name(owner))
        }
        ["broker", ..] => format!("the broker's {}", parts[1..].join(" ").replace('_', " ")),
        [_, owner, _, ..] => format!("the {} of {}", clip(&parts[2..].join(" ").replace('_', " "), 40), name(owner)),
        _ => format!("the {}", clip(path, 60)),
    }
}

/// A figure, with a count as a whole number.
pub fn figure(value: f64, unit: Unit) -> String {
    if unit == Unit::Count { whole(value) } else { unit.show(value) }
}

/// Why a condition is not met, as in "the p99 latency is 3.04s, and the limit is 1s".
pub fn miss(check: &Check) -> String {
    let ((low, high), unit) = (check.allowed, check.actual.unit);
    let subject = match Vec::from_iter(check.path.0.iter().map(String::as_str))[..] {
        ["finding", kind] => {
            let verb = if check.actual.value > 0.0 { "has" } else { "lacks" };
            return format!("the run {verb} the finding `{kind}`");
        }
        ["total" | "original", fate @ ("lost" | "parked" | "unfinished" | "succeeded")] => {
            format!("the number of {fate} messages")
        }
        ["total", "duplicates"] => "the number of duplicates".into(),
        ["service" | "consumer" | "queue" | "producer", name, key] => {
            let key = match key.rsplit_once('_') {
                Some((what, figure @ ("max" | "mean"))) => format!("{figure} {what}"),
                _ if unit == Unit::Count => format!("{key} count"),
                _ => key.into(),
            };
            format!("the {} of `{}`", key.replace('_', " "), clip(name, 40))
        }
        _ => format!("the {}", caption(&check.path)),
    };
    let wanted = match (low > 1e-12, high < f64::MAX) {
        _ if low == high => format!("it should be {}", unit.show(low)),
        (true, true) => format!("it should be from {} to {}", unit.show(low), unit.show(high)),
        (true, false) => format!("it should be over {}", unit.show(low)),
        (false, true) => format!("the limit is {}", unit.show(high.max(0.0))),
        (false, false) => "it should be above 0".into(),
    };
    let is_met_on_average = (low..=high).contains(&check.actual.value);
    match &check.objection {
        Some(objection) => format!("{subject} is {}, {}", check.actual, objection.text),
        None if is_met_on_average => format!("{subject} is {}, but {wanted}", check.found()),
        None => format!("{subject} is {}, and {wanted}", figure(check.actual.value, unit)),
    }
}

/// The condition that is furthest from being met, or else nearest to failing.
pub fn deciding(checks: &[Check]) -> Option<usize> {
    let weight = |index: &usize| (!checks[*index].passed, checks[*index].strain());
    (0..checks.len()).rev().max_by(|a, b| weight(a).0.cmp(&weight(b).0).then(weight(a).1.total_cmp(&weight(b).1)))
}
