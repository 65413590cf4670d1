//! Lints on topics and their consumer groups.

use crate::base::time::NEVER;
use crate::brokers::lint::{self, Flaw, rejecters};
use crate::scenario::{Autoscale, Consumer, ScalingRule, Scenario};

pub fn missing_target(scenario: &Scenario) -> Vec<Flaw> {
    let exposed = (0..scenario.queues.len()).filter(|&queue| scenario.queues[queue].dead_letter.is_none());
    let flaw = |Consumer { name, .. }: &Consumer| {
        let cause = format!("records that `{name}` gives up on are skipped, because it has no dead-letter topic");
        Flaw::new(&["consumer", name, "dead_letter"], cause, "add a topic for them, and name it in `dead_letter`")
    };
    exposed.filter_map(|queue| rejecters(scenario, queue).next()).map(flaw).collect()
}

pub fn endless_cycles(scenario: &Scenario) -> Vec<Flaw> {
    lint::endless_cycles(scenario, |_| false, "end the chain in a topic that no group reads")
}

/// Looks at the end of the run, when all partitions have been added.
pub fn too_many_members(scenario: &Scenario) -> Vec<Flaw> {
    let settings = scenario.settings_at(scenario.duration - 1, |event| event.lasts == NEVER);
    let flaw = |consumer: &Consumer| {
        let partitions = settings.partitions_of(consumer)?;
        let (key, most) = match consumer.autoscale {
            Some(Autoscale { min, rule: ScalingRule::Kubernetes(rule), .. }) if rule.stops_at_partitions => {
                ("autoscale", min)
            }
            Some(limits) => ("autoscale", limits.max),
            None => ("instances", consumer.instances),
        };
        let (name, idle) = (&consumer.name, most as f64 - partitions);
        let cause =
            format!("`{name}` has up to {most} instances and partitions for {partitions}, so {idle} would get nothing");
        let fix = "raise `partitions`, or run no more instances than that";
        (idle > 0.0).then(|| Flaw::new(&["consumer", name, key], cause, fix))
    };
    settings.consumers.iter().filter_map(flaw).collect()
}
