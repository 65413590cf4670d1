//! What a run against the user's own service cannot do. It is refused before any load starts.

use crate::engine::live::Obstacle;
use crate::scenario::variable::Owner;
use crate::scenario::{Event, Place, Replies, Scenario};

const SIMULATE: &str = "simulate it with `run`, or add a variant that does without it";
const ADD_EXISTING: &str = "add `existing = true` to it";

pub fn obstacle(scenario: &Scenario) -> Option<Obstacle> {
    let (producers, consumers) = (&scenario.producers, &scenario.consumers);
    if let Some(producer) = producers.iter().find(|producer| !scenario.is_existing(producer.to)) {
        let (kind, name) = scenario.target_of(producer);
        return Some((format!("your service cannot read the {kind} `{name}` if queuelab makes it"), ADD_EXISTING));
    }
    if let Some(consumer) = consumers.iter().find(|consumer| consumer.external.is_none()) {
        let what =
            format!("the consumer `{}` is queuelab's own, and those never run beside existing queues", consumer.name);
        return Some((what, "add `external = true` to it, and start your own program"));
    }
    let mut sources = consumers.iter().flat_map(|consumer| &consumer.from).map(|&queue| &scenario.queues[queue]);
    if let Some(queue) = sources.find(|queue| !queue.existing) {
        return Some((format!("your service cannot read `{}` if queuelab makes it", queue.name), ADD_EXISTING));
    }
    let needs_consumer = scenario.has_topics() || producers.iter().any(|it| matches!(it.to, Place::Exchange(_)));
    if consumers.is_empty() && needs_consumer {
        return Some(("it does not say who reads the messages".into(), "add a consumer with `external = true`"));
    }
    let hears_itself = |producer| match (scenario.replies(), scenario.target_of(producer)) {
        (Some(Replies::Topic(topic)), (_, target)) => topic == target,
        (Some(Replies::Exchange { name, key }), ("exchange", target)) => {
            name == target && (*key == producer.routing_key || key == "#")
        }
        _ => false,
    };
    if producers.iter().any(hears_itself) {
        return Some(("each message would count as its own reply".into(), "name a place that only replies go to"));
    }
    let only_changes_load = |event: &Event| {
        event.changes.iter().all(|change| change.variable.owner == Owner::Producer && change.variable.key() != "poison")
            && !event.acts()
    };
    let unsupported = [
        ("several consumers in one run", consumers.len() > 1),
        ("`shards`", scenario.queues.iter().any(|queue| queue.shards_declared.is_some())),
        ("`resend`", producers.iter().any(|producer| producer.resend.is_some())),
        (
            "`clients` without `replies`",
            scenario.replies().is_none() && producers.iter().any(|producer| producer.callers.is_some()),
        ),
        (
            "`clients`, a producer's `rate_limit`, an alert or several `runs`, together with --shard",
            scenario.shard.is_some()
                && (producers.iter().any(|it| it.callers.is_some() || it.rate_limit.is_finite())
                    || (0..producers.len()).any(|index| scenario.is_changed(Owner::Producer, index, "rate_limit"))
                    || !scenario.alerts.is_empty()
                    || scenario.runs > 1),
        ),
        ("`poison`", producers.iter().any(|producer| producer.poison > 0.0)),
        ("an event that does more than change the load", !scenario.events.iter().all(only_changes_load)),
    ];
    let (what, _) = unsupported.iter().find(|setting| setting.1)?;
    Some((format!("on your own service it does not support {what}"), SIMULATE))
}
