//! What a scenario may ask of a real broker. The rest is refused before any load starts.

use crate::engine::live::Obstacle;
use crate::scenario::routing::{self, Stop};
use crate::scenario::variable::Owner;
use crate::scenario::{Consumer, ExchangeKind, Headers, Place, Queue, Scenario};

const SIMULATE: &str = "simulate it with `run`, or add a variant that does without it";

pub fn obstacle(scenario: &Scenario) -> Option<Obstacle> {
    let has_queue = |has: fn(&Queue) -> bool| scenario.queues.iter().any(has);
    let on_the_broker = [
        ("restart", scenario.events.iter().any(|event| event.restart.is_some())),
        ("fail_node", scenario.fails_nodes()),
        ("memory_limit", scenario.limits_memory()),
        (
            "durable = false",
            has_queue(|queue| !queue.durable) || scenario.exchanges.iter().any(|exchange| !exchange.durable),
        ),
        ("expires", has_queue(|queue| queue.expires != crate::base::time::NEVER)),
        ("dead_letter_strategy", has_queue(|queue| queue.at_least_once)),
    ];
    if let Some((setting, _)) = on_the_broker.iter().find(|setting| setting.1) {
        return Some((format!("a client cannot bring about or observe `{setting}`"), SIMULATE));
    }
    for event in &scenario.events {
        if let Some(change) = event.changes.iter().find(|change| {
            matches!(change.variable.owner, Owner::Broker | Owner::Queue) && change.variable.key() != "shards"
        }) {
            let what = format!(
                "the event `{}` changes the broker's `{}`, which a client cannot do",
                event.name,
                change.variable.key()
            );
            return Some((what, SIMULATE));
        }
    }
    if let Some(consumer) = scenario.consumers.iter().find(|consumer| is_hard_to_follow(scenario, consumer)) {
        let what = format!("a client cannot follow the messages that `{}` sends through its exchange", consumer.name);
        return Some((what, "name the queues in its `to`"));
    }
    let bound = scenario.exchanges.iter().flat_map(|exchange| &exchange.bindings).map(|binding| binding.to);
    let dead_letter_targets =
        scenario.queues.iter().filter(|queue| queue.waits_for.is_none()).flat_map(|queue| &queue.dead_letter);
    let routed_to: Vec<Place> = bound.chain(dead_letter_targets.map(|dead_letter| dead_letter.to)).collect();
    let alternates = scenario.exchanges.iter().flat_map(|exchange| exchange.alternate).map(Place::Exchange);
    routed_to.into_iter().chain(alternates).find_map(|place| match place {
        Place::Queue(queue) if scenario.queues[queue].shards_declared.is_some() => Some((
            format!("only a client can pick a shard of `{}`, but the broker routes to it", scenario.queues[queue].name),
            "bind plain queues to a consistent-hash exchange instead",
        )),
        Place::Exchange(exchange) if scenario.exchanges[exchange].kind == ExchangeKind::ModulusHash => Some((
            format!(
                "the modulus-hash exchange `{}` sees a key only if producers send straight to it",
                scenario.exchanges[exchange].name
            ),
            "use a consistent-hash exchange",
        )),
        _ => None,
    })
}

/// A copy is known by the queue in which it turns up. So the queues must be certain, and no producer may reach them too.
fn is_hard_to_follow(scenario: &Scenario, consumer: &Consumer) -> bool {
    let [to @ Place::Exchange(_)] = consumer.to[..] else { return false };
    let stops = routing::route(scenario, to, &consumer.routing_key, &Headers::new(), false);
    let has_headers = scenario.producers.iter().any(|producer| !producer.headers.is_empty());
    has_headers
        || stops
            .iter()
            .any(|stop| !matches!(*stop, Stop::Queue(queue) if scenario.producers_of(queue).next().is_none()))
}
