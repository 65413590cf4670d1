//! Lints on exchanges, queues and what is sent through them.

use std::collections::BTreeSet;

use super::dead_letters::target_key;
use crate::base::time::NEVER;
use crate::base::units::show_time;
use crate::brokers::lint::Flaw;
use crate::scenario::{Jitter, Overflow, Scenario, Via, routing};

pub fn mixed_ttls(scenario: &Scenario) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    for (index, queue) in scenario.queues.iter().enumerate() {
        let ttls = BTreeSet::from_iter(scenario.producers_of(index).map(|producer| producer.ttl.min(queue.ttl)));
        let shortest = scenario.producers_of(index).min_by_key(|producer| producer.ttl);
        if let Some((producer, &longest)) = shortest.zip(ttls.last()).filter(|_| ttls.len() > 1) {
            let longest = if longest == NEVER { "none".into() } else { show_time(longest) };
            let cause = format!(
                "only the head of `{}` can expire, so a TTL of {} waits behind a message with {longest}",
                queue.name,
                show_time(producer.ttl),
            );
            flaws.push(Flaw::new(&["producer", &producer.name, "ttl"], cause, "use one queue for each TTL"));
        }
    }
    for consumer in &scenario.consumers {
        let Some(retry) = consumer.retry.as_ref().filter(|retry| retry.attempts > 1) else { continue };
        let steps_up = (2..retry.attempts.min(64) as u32).any(|n| retry.plain_wait(n) != retry.plain_wait(1));
        let scatters = match retry.jitter {
            Jitter::None => false,
            Jitter::Proportional(share) => share > 0.3,
            Jitter::Full | Jitter::Equal | Jitter::Decorrelated => true,
        };
        let fix = match retry.via {
            Via::DelayQueue if steps_up => "use via = \"delay-tiers\", which has a queue for each wait",
            Via::DelayQueue | Via::DelayTiers if scatters => {
                "keep the jitter to \"30%\" or less, or use via = \"timer\""
            }
            _ => continue,
        };
        let cause =
            format!("the retries of `{}` share a wait queue, where a short wait sits behind a long one", consumer.name);
        flaws.push(Flaw::new(&["consumer", &consumer.name, "retry", "via"], cause, fix));
    }
    flaws
}

pub fn unroutable(scenario: &Scenario) -> Vec<Flaw> {
    const FIX: &str = "bind a queue that matches, or give the exchange an `alternate`";
    let mut flaws = Vec::new();
    for producer in &scenario.producers {
        if routing::reachable(scenario, producer.to, &producer.routing_key, &producer.headers).is_empty() {
            let (name, key, exchange) = (&producer.name, &producer.routing_key, scenario.place_name(producer.to));
            let cause = format!("`{exchange}` routes what `{name}` sends with the key \"{key}\" to no queue");
            flaws.push(Flaw::new(&["producer", name, "routing_key"], cause, FIX));
        }
    }
    for consumer in
        scenario.consumers.iter().filter(|it| !it.to.is_empty() && routing::next_stage(scenario, it).is_empty())
    {
        let (name, key, exchange) = (&consumer.name, &consumer.routing_key, scenario.place_name(consumer.to[0]));
        let cause = format!("`{exchange}` routes what `{name}` sends on with the key \"{key}\" to no queue");
        flaws.push(Flaw::new(&["consumer", name, "routing_key"], cause, FIX));
    }
    let links = routing::dead_letter_links(scenario);
    for (index, queue) in scenario.queues.iter().enumerate() {
        let Some(dead_letter) = &queue.dead_letter else { continue };
        let strands = |producer: &crate::scenario::Producer| {
            let key = dead_letter.routing_key.as_ref().unwrap_or(&producer.routing_key);
            routing::reachable(scenario, dead_letter.to, key, &producer.headers).is_empty()
        };
        if links.range((index, 0)..(index + 1, 0)).next().is_none() || scenario.producers_of(index).any(strands) {
            let cause = format!(
                "`{}` routes dead letters from `{}` to no queue",
                scenario.place_name(dead_letter.to),
                queue.name
            );
            flaws.push(Flaw::new(&["queue", &queue.name, target_key(scenario, index)], cause, FIX));
        }
    }
    flaws
}

pub fn archived_plugin(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |path: &[&str], fix| {
        Flaw::new(
            path,
            format!("`{}` needs the delayed-message plugin, which is archived and does not run on 4.3", path[1]),
            fix,
        )
    };
    let exchanges = scenario.exchanges.iter().filter(|exchange| exchange.delayed);
    let exchanges = exchanges
        .map(|exchange| flaw(&["exchange", &exchange.name, "type"], "use a queue with a `ttl` for each delay"));
    let consumers =
        scenario.consumers.iter().filter(|c| c.retry.as_ref().is_some_and(|r| r.via == Via::DelayedExchange));
    exchanges
        .chain(consumers.map(|c| flaw(&["consumer", &c.name, "retry", "via"], "use via = \"delay-tiers\"")))
        .collect()
}

pub fn quorum_reject_publish_dlx(scenario: &Scenario) -> Vec<Flaw> {
    let queues = scenario.queues.iter().filter(|queue| queue.quorum && queue.overflow == Overflow::RejectPublishDlx);
    let flaws = queues.map(|queue| {
        let cause = format!(
            "the quorum queue `{}` accepts `reject-publish-dlx`, and then drops its oldest messages",
            queue.name
        );
        Flaw::new(&["queue", &queue.name, "overflow"], cause, "use \"reject-publish\", or a classic queue")
    });
    flaws.collect()
}
