//! Reads how a consumer subscribes and settles.

use super::NO_DELAY_PLUGIN;
use super::keys::consumer::*;
use crate::base::problem::Problem;
use crate::scenario::keys::consumer::{BREAKER, FROM, ON_FAILURE, ON_POISON, RETRY, STORE, THREADS, TO};
use crate::scenario::keys::retry::VIA;
use crate::scenario::read::{Read, Table, cluster};
use crate::scenario::{Consumer, Disposal, Place, Scenario, UNLIMITED, Version, Via, values};

pub fn consumer(table: &Table, consumer: &mut Consumer, scenario: &Scenario) -> Read<()> {
    check_shards(table, consumer, scenario)?;
    if retries_via(consumer, Via::DelayedExchange) && scenario.broker.version == Version::V4_3 {
        let problem = table.child(&RETRY)?.problem(&VIA, NO_DELAY_PLUGIN);
        return Err(problem.help("use \"delay-tiers\", or `delayed_retry` on the queue"));
    }
    consumer.auto_ack = table.get(&AUTO_ACK)?;
    if consumer.auto_ack {
        check_auto_ack(table, consumer)?;
    }
    let disposals = [Some(consumer.on_failure), consumer.on_poison];
    if !disposals.contains(&Some(Disposal::Reject)) {
        table.refuse_idle(&[&PARKING_LOT], &ON_FAILURE, "neither `on_failure` nor `on_poison` is \"reject\"")?;
    }
    if consumer.from.len() == 1 {
        table.refuse_idle(&[&PICK], &FROM, "there is one queue to pick from")?;
    }
    consumer.picks_in_order = table.listing_before(&BREAKER, || table.get_if(consumer.from.len() > 1, &PICK))?;
    // RabbitMQ ignores a prefetch when it expects no acks.
    if !consumer.auto_ack {
        consumer.missed_acks = table.get(&MISSED_ACKS)?;
        consumer.prefetch = prefetch(table, consumer)?;
    }
    let requeues = disposals.contains(&Some(Disposal::Requeue));
    consumer.requeue_by_reject = table.listing_before(&STORE, || table.get_if(requeues, &REQUEUE_WITH))?;
    consumer.parking_lot = table.optional(&PARKING_LOT)?;
    consumer.node = cluster::node(table, &NODE, &scenario.broker)?;
    consumer.blocks_heartbeat = table.get(&BLOCKS_HEARTBEAT)?;
    if consumer.blocks_heartbeat && consumer.threads > 1 {
        return Err(
            table.problem(&THREADS, "with `blocks_heartbeat`, the handler has only the connection's own thread")
        );
    }
    publishing(table, consumer)
}

fn publishing(table: &Table, consumer: &mut Consumer) -> Read<()> {
    if table.has(&TO) {
        table.refuse(&[&EXCHANGE, &ROUTING_KEY], "`to` already names the queues; remove or `unset` one of the two")?;
    } else if !table.has(&EXCHANGE) {
        table.refuse(&[&ROUTING_KEY], "this needs `exchange`")?;
    }
    consumer.to.extend(table.optional(&EXCHANGE)?.map(Place::Exchange));
    consumer.routing_key = table.get(&ROUTING_KEY)?;
    consumer.publishes_apart = table.get(&PUBLISH_CONNECTION)?;
    let republishes = [Via::Republish, Via::DelayQueue, Via::DelayTiers, Via::DelayedExchange]
        .iter()
        .any(|&via| retries_via(consumer, via));
    if consumer.to.is_empty() && consumer.parking_lot.is_none() && !republishes {
        table.refuse(&[&PUBLISH_CONNECTION], "this has no effect, because the consumer publishes nothing")?;
    }
    Ok(())
}

fn retries_via(consumer: &Consumer, via: Via) -> bool {
    consumer.retry.as_ref().is_some_and(|retry| retry.via == via)
}

fn check_shards(table: &Table, consumer: &Consumer, scenario: &Scenario) -> Read<()> {
    let items = table.node(&FROM).map_or(&[][..], values::list);
    match consumer.from.iter().position(|&queue| scenario.queues[queue].shards_declared.is_some()) {
        Some(sharded) if items.len() > 1 => Err(Problem {
            origin: Some(items[sharded].origin.clone()),
            ..table.problem(&FROM, "each shard has instances of its own, so a sharded queue cannot share them")
        }),
        _ => Ok(()),
    }
}

fn check_auto_ack(table: &Table, consumer: &Consumer) -> Read<()> {
    if retries_via(consumer, Via::DeadLetter) {
        return Err(table.problem(&RETRY, "with `auto_ack` there is nothing left to reject into a dead-letter loop"));
    }
    table.refuse_idle(&[&MISSED_ACKS], &AUTO_ACK, "the consumer sends no acks")?;
    for (key, disposal) in [(&ON_FAILURE, Some(consumer.on_failure)), (&ON_POISON, consumer.on_poison)] {
        if let Some(Disposal::Requeue | Disposal::Reject | Disposal::Forget) = disposal {
            return Err(table
                .invalid(key, "with `auto_ack` the broker has already forgotten the message, so a failed one is lost")
                .help("Spring's AUTO mode acks after the listener returns, which is auto_ack = false here"));
        }
    }
    Ok(())
}

fn prefetch(table: &Table, consumer: &Consumer) -> Read<u64> {
    match table.optional(&PREFETCH)? {
        Some(0) => Ok(UNLIMITED),
        Some(prefetch) => Ok(prefetch),
        // The program has its own. This one keeps the model's threads busy, and hoards nothing.
        None if consumer.external.is_some() => table.get_or(&PREFETCH, &(2 * consumer.threads).min(65_535).to_string()),
        None => Err(table
            .problem(&PREFETCH, "this setting is required, because it decides the outcome")
            .help("copy it from your client: Spring AMQP uses prefetch = 250, and most others 0, which is unlimited")),
    }
}
