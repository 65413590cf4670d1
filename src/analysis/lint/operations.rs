//! Lints on deploys and lost nodes.

use crate::base::time::{NEVER, seconds};
use crate::base::units::{Unit, show_time};
use crate::brokers::lint::Flaw;
use crate::scenario::{Autoscale, Event, ScalingRule, Scenario};

/// Instances are missing only while their successors start.
pub fn deploy_shortfall(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |event: &Event| {
        let deploy = event.deploy?;
        let mut settings = scenario.settings_at(event.at, |_| true);
        let consumer = &scenario.consumers[deploy.consumer];
        let (load, queue) = (settings.offered_load()[consumer.from[0]], consumer.from[0]);
        let (usual, instances) = (settings.capacity_at(queue), settings.consumers[deploy.consumer].instances);
        settings.consumers[deploy.consumer].instances = instances.saturating_sub(deploy.limits(instances).1);
        let left = settings.capacity_at(queue);
        let (name, most, gets) = (&consumer.name, Unit::PerSecond.show(left), Unit::PerSecond.show(load));
        let cause = format!(
            "during `{}`, the instances of `{name}` that are left handle at most {most}, against a load of {gets}",
            event.name
        );
        (consumer.startup > 0 && left < load && load <= usual).then(|| {
            Flaw::new(&["event", &event.name, "deploy"], cause, "set `unavailable = 0`, or run more instances")
        })
    };
    scenario.events.iter().filter_map(flaw).collect()
}

pub fn work_outlasts_grace(scenario: &Scenario) -> Vec<Flaw> {
    let flaws = scenario.consumers.iter().enumerate().filter_map(|(index, consumer)| {
        let is_stopped = scenario.deploys(index)
            || matches!(consumer.autoscale, Some(Autoscale { rule: ScalingRule::Kubernetes(_), .. }));
        let work = scenario.attempt_seconds(consumer) * consumer.full_batch();
        let (takes, grace) = (Unit::Seconds.show(work), show_time(consumer.grace));
        let cause = format!(
            "an attempt takes `{}` {takes}, and an instance that must stop is killed after {grace}",
            consumer.name
        );
        (is_stopped && (1..NEVER).contains(&consumer.grace) && work > seconds(consumer.grace))
            .then(|| Flaw::new(&["consumer", &consumer.name, "grace"], cause, "raise `grace`, or split the work"))
    });
    flaws.collect()
}

pub fn single_copy(scenario: &Scenario) -> Vec<Flaw> {
    let is_exposed = |&queue: &usize| {
        let needed = scenario.queues[queue]
            .topic
            .map_or(scenario.copies_of(queue) / 2 + 1, |topic| scenario.topics[topic].min_insync_replicas);
        scenario.broker.nodes > 1
            && scenario.copies_of(queue) <= needed
            && scenario.consumers_of(queue).next().is_some()
            && scenario.with_siblings(queue)[0] == queue
    };
    let flaw = |queue: usize| {
        let (section, name, fix) = match scenario.queues[queue].topic {
            Some(topic) => {
                ("topic", &scenario.topics[topic].name, "give it more `replicas` than `min_insync_replicas`")
            }
            None => ("queue", &scenario.queues[queue].name, "make it a quorum queue, on at least three nodes"),
        };
        Flaw::new(&[section, name], format!("the loss of one node can stop `{name}` until that node is back"), fix)
    };
    (0..scenario.queues.len()).filter(is_exposed).map(flaw).collect()
}

pub fn busy_node(scenario: &Scenario) -> Vec<Flaw> {
    let settings = scenario.settings_at(scenario.duration / 2, |event| event.lasts == NEVER);
    let load = settings.node_load(&settings.offered_load());
    let (whose, fix) = match scenario.broker.node_capacity {
        Some(_) => ("its capacity", "use more or faster nodes, or send fewer or smaller messages"),
        None => ("the capacity of a small real node", "measure your own node, and state its `node_rate`"),
    };
    let cause = format!("each node would need {} of {whose}", Unit::Share.show(load));
    Vec::from_iter((load > 1.0).then(|| Flaw::new(&["broker", "node_rate"], cause, fix)))
}
