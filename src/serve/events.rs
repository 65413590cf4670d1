//! The events of a scenario, and those that the page offers to add.

use serde_json::{Value, json};

use crate::base::path::Path;
use crate::base::time::seconds;
use crate::scenario::Scenario;

/// Of each kind.
const OFFERED: usize = 30;

pub fn existing(scenario: &Scenario) -> Value {
    let event = |event: &crate::scenario::Event| json!({ "name": event.name, "path": Path::new(&["event", &event.name]).to_string(), "at": seconds(event.at) });
    scenario.events.iter().take(OFFERED).map(event).collect()
}

/// Each has a label, a name, and its keys as TOML, less `at`.
pub fn offered(scenario: &Scenario) -> Value {
    let lasts = format!("for = \"{}s\"", (seconds(scenario.duration) / 10.0).ceil());
    let set = |kind, name: &str, key| format!("{lasts}, set.{}", Path::new(&[kind, name, key]));
    let steady =
        scenario.producers.iter().filter(|it| it.rate.is_normal() && it.trace.is_none() && it.callers.is_none());
    let surges = steady.take(OFFERED).map(|it| {
        (
            format!("{} sends twice as much", it.name),
            "surge",
            format!("{} = \"{}/s\"", set("producer", &it.name, "rate"), 2.0 * it.rate),
        )
    });
    let consumers = scenario.consumers.iter().take(OFFERED).flat_map(|it| {
        let path = json!(Path::new(&["consumer", &it.name]).to_string());
        [
            (format!("Half of {} crash", it.name), "crash", format!("{lasts}, crash = {path}, instances = \"50%\"")),
            (format!("{} is deployed", it.name), "deploy", format!("deploy = {path}")),
        ]
    });
    let services = scenario.services.iter().take(OFFERED).map(|it| {
        (format!("{} goes down", it.name), "outage", format!("{} = \"down\"", set("service", &it.name, "state")))
    });
    let restart = ("The broker restarts".into(), "restart", format!("{lasts}, restart = \"clean\""));
    let all = surges.chain(consumers).chain(services).chain((!scenario.fails_nodes()).then_some(restart));
    all.map(|(label, name, keys)| json!({ "label": label, "name": name, "keys": keys })).collect()
}
