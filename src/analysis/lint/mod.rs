//! Settings that are valid but unwise on any broker, found without a run. Each broker has more rules of its own.

mod capacity;
mod handling;
mod idle;

use crate::brokers::Definition;
use crate::brokers::lint::Rule;

const RULES: &[Rule] = &[
    ("retry-without-jitter", handling::no_jitter),
    ("over-capacity", capacity::overload),
    ("no-stated-capacity", capacity::unstated),
    ("event-past-end", capacity::events_past_end),
    ("idle-setting", idle::settings),
];

pub fn rules(broker: &Definition) -> impl Iterator<Item = &'static Rule> {
    broker.lints.iter().chain(RULES)
}
