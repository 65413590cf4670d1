//! Whether two variants face the same load and the same faults. Only then can one be advised in place of the other.

use crate::base::path::Path;
use crate::scenario::Scenario;

pub fn face_the_same(one: &Scenario, other: &Scenario) -> bool {
    let differs_in_trouble = |own: &Scenario, others: &Scenario| {
        own.overrides.iter().any(|change| !others.overrides.contains(change) && is_trouble(&change.0, [one, other]))
    };
    !differs_in_trouble(one, other) && !differs_in_trouble(other, one)
}

/// Whether a setting says what happens to the system, and not how the system is built or run.
fn is_trouble(path: &Path, scenarios: [&Scenario; 2]) -> bool {
    match Vec::from_iter(path.0.iter().map(String::as_str))[..] {
        ["duration"] | ["producer" | "event"] | ["producer", _] => true,
        ["producer", _, "rate" | "count" | "clients" | "think" | "poison" | "start" | "stop", ..] => true,
        ["consumer" | "service", _, "poison" | "failure" | "state"] => true,
        ["event", name, ..] => {
            scenarios.iter().flat_map(|scenario| &scenario.events).filter(|event| event.name == name).any(|event| {
                let scales_only = event.changes.iter().all(|change| change.variable.key() == "instances");
                !event.crashes.is_empty() || event.takes_broker_down() || !scales_only
            })
        }
        _ => false,
    }
}
