//! Settings that are valid but unwise on any broker, found without a run. Each broker has more rules of its own.

mod capacity;
mod handling;
mod idle;
mod operations;

use crate::brokers::Definition;
use crate::brokers::lint::Rule;

const RULES: &[Rule] = &[
    ("retry-without-jitter", handling::no_jitter),
    ("over-capacity", capacity::overload),
    ("no-stated-capacity", capacity::unstated),
    ("event-past-end", capacity::events_past_end),
    ("deploy-below-load", operations::deploy_shortfall),
    ("work-outlasts-grace", operations::work_outlasts_grace),
    ("one-node-stops-it", operations::single_copy),
    ("node-over-capacity", operations::busy_node),
    ("idle-setting", idle::settings),
];

pub fn rules(broker: &Definition) -> impl Iterator<Item = &'static Rule> {
    broker.lints.iter().chain(RULES)
}
