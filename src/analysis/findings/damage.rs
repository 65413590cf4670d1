//! Finds messages that were lost, left unsettled, held past their time or applied in the wrong order.

use super::run::*;
use crate::base::path::Path;
use crate::brokers::Trouble;
use crate::engine::metrics::ledger::Loss;
use crate::results::Finding;
use crate::scenario::{UNLIMITED, Write};

/// The share of a queue's messages that must be overdue.
const OVERDUE_SHARE: f64 = 0.05;

pub fn silent_loss(run: &Run) -> Option<Finding> {
    let (total, all) = (run.part(&["total"]), run.all());
    let silent = |name| total.gain(&format!("lost_by.{name}"), &all) - reported(run, name);
    let mut reasons = Vec::from_iter(Loss::NAMES.map(|name| (name, silent(name))));
    reasons.retain(|reason| reason.1 > 0.0);
    let began =
        reasons.iter().filter_map(|(name, _)| total.active(&format!("lost_by.{name}"))).map(|rows| rows.start).min()?;
    let lost = reasons.iter().map(|reason| reason.1).sum();
    reasons.sort_by(|a, b| b.1.total_cmp(&a.1));
    let listed: Vec<String> = reasons.iter().map(|(name, number)| format!("{name}: {}", count(*number))).collect();
    let messages = count(run.results.value("total.messages"));
    let evidence = format!("{} of {messages} messages vanished ({})", count(lost), listed.join(", "));
    let advice = match reasons[0].0 {
        reason if let Some(advice) = run.advice(Trouble::Loss(reason)) => advice,
        "retention" => "a log deletes records read or not, so make `retention` outlast the longest lag",
        "skipped" => {
            "an offset moved past them; commit after the work, reset to \"earliest\", and rewind only backwards"
        }
        "rejected" | "expired" | "maxlen" | "delivery_limit" => "give the queue a dead-letter target that routes them",
        "cycle" => "the broker drops a dead letter that loops with no rejection, so end the chain in a parking queue",
        "unroutable" => "bind a queue to their key, give the exchange an `alternate`, or publish with `mandatory`",
        "refused" => "have the producer `confirm` and `resend` what a full queue refuses, or raise the limit",
        "swallowed" => "reject failures to a dead-letter queue, and do not ack them",
        "auto_ack" => "turn `auto_ack` off, so that the broker keeps a message until it has been handled",
        "restart" => restart_advice(run),
        "purged" => "a purge dead-letters nothing, so replay the messages to another queue if they may be needed",
        "queue_expired" => {
            "a queue that expires dead-letters nothing, so make `expires` outlast its consumers' absence"
        }
        _ => "keep a durable copy of each message until it has been handled",
    };
    let finding = run.finding("silent-loss", &total, began, evidence, advice);
    Some(Finding { subject: Path::default(), ..finding })
}

/// The losses of a kind that producers heard of. One with an outbox sends those again, so they are not losses.
fn reported(run: &Run, reason: &str) -> f64 {
    let heard = match reason {
        "refused" => "nacked",
        "unroutable" => "returned",
        _ => return 0.0,
    };
    let producers = run.scenario.producers.iter().filter(|producer| producer.resend.is_none());
    producers.map(|producer| run.part(&["producer", &producer.name]).gain(heard, &run.all())).sum()
}

/// Goes by the queue that lost the most, if any did.
fn restart_advice(run: &Run) -> &'static str {
    let scenario = run.scenario;
    let is_emptied =
        |queue| scenario.events.iter().any(|e| e.purge == Some(queue) || e.replay.is_some_and(|r| r.from == queue));
    let queues = (0..scenario.queues.len()).filter(|&queue| !is_emptied(queue));
    let removed = queues.map(|queue| (queue, run.queue(queue).gain("removed", &run.all())));
    let worst = removed.filter(|queue| queue.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
    match worst.map(|(queue, _)| &scenario.queues[queue]) {
        Some(queue) if !queue.durable => "make the queue `durable`, since even persistent messages go with it",
        Some(queue) if !queue.quorum && scenario.producers.iter().any(|producer| !producer.persistent) => {
            "make the messages `persistent`, or use a quorum queue"
        }
        Some(queue) if !queue.quorum => "a classic queue confirms before it syncs, so use a quorum queue",
        _ if scenario.producers.iter().any(|producer| producer.resend.is_none()) => {
            "have the producer `resend` what the broker did not confirm"
        }
        _ => "dead-letter from a quorum queue with `at-least-once`, so that what expires at boot is kept",
    }
}

pub fn unacked_leak(run: &Run, index: usize) -> Option<Finding> {
    let (consumer, queue) = (run.consumer(index), run.queue(run.scenario.consumers[index].from[0]));
    let rows = consumer.active("forgotten")?;
    let stalled = rows.end < run.all().end
        && consumer.gain("attempts", &run.last(20)) == 0.0
        && queue.mean("ready", &run.last(20)) > 0.0;
    let evidence = format!(
        "{} never settled {}, each of which {}{}",
        consumer.name(),
        some(consumer.gain("forgotten", &rows), "message"),
        if run.scenario.consumers[index].prefetch == UNLIMITED {
            "the broker must keep"
        } else {
            "keeps a prefetch slot"
        },
        if stalled { ", and it now gets no deliveries" } else { "" },
    );
    let advice = "ack or reject on every path through the handler; a larger prefetch only puts off the stall";
    Some(run.finding("unacked-leak", &consumer, rows.start, evidence, advice))
}

pub fn ttl_head_blocking(run: &Run, index: usize) -> Option<Finding> {
    let (queue, all) = (run.queue(index), run.all());
    let rows = queue.active("overdue")?;
    let (overdue, entered) = (queue.gain("overdue", &all), queue.gain("entered", &all));
    // A message that ran out its time while unacked expires late too, but nothing blocked it.
    (overdue - queue.gain("requeued", &all) >= OVERDUE_SHARE * entered).then(|| {
        let evidence = format!(
            "{} of the {} in {} stayed well past their TTL behind a later one, waiting up to {}",
            count(overdue),
            some(entered, "message"),
            queue.name(),
            span(peak(queue.column("oldest_max"), &all)),
        );
        let advice = "only the head of a queue expires, so use one queue for each delay, with little jitter";
        run.finding("ttl-head-blocking", &queue, rows.start, evidence, advice)
    })
}

pub fn stale_writes(run: &Run, index: usize) -> Option<Finding> {
    let consumer = run.consumer(index);
    let stale = consumer.column("stale_keys");
    let first = stale.iter().position(|&keys| keys > 0.0)?;
    let evidence = format!(
        "{} finished {} out of order, leaving up to {} with an old value, and {} at the end",
        consumer.name(),
        some(consumer.gain("out_of_order", &run.all()), "message"),
        some(peak(stale, &run.all()), "row"),
        count(consumer.gain("stale_keys", &run.all())),
    );
    let settings = &run.scenario.consumers[index];
    let reshards = |&queue: &usize| run.scenario.is_changed(crate::scenario::variable::Owner::Queue, queue, "shards");
    let advice = match settings.store.write {
        Write::CheckThenWrite => {
            "another write can come between the check and the write, so make them one with `if-newer`"
        }
        Write::CompareAndSet if settings.store.ignores_conflicts => {
            "the write that loses a conflict may be the newer one, so retry it"
        }
        Write::OptimisticLock => "a lock does not compare versions, so write only if newer",
        _ if settings.from.iter().any(reshards) => {
            "write only if newer, or let the shards drain before changing their number"
        }
        _ => "write only if newer, or route each key to one consumer with one thread",
    };
    Some(run.finding("stale-writes", &consumer, first, evidence, advice))
}
