//! Finds messages that were lost, parked, left unsettled, held past their time or applied in the wrong order.

use super::incident::{Incident, Subject};
use super::run::*;
use crate::base::path::Path;
use crate::brokers::Cause;
use crate::engine::metrics::ledger::Loss;
use crate::scenario::UNLIMITED;

/// The share of a queue's messages that must be overdue.
const OVERDUE_SHARE: f64 = 0.05;
/// The share of a producer's messages that must time out.
const TIMEOUTS_SHARE: f64 = 0.01;

pub fn silent_loss(run: &Run) -> Option<Incident> {
    let (total, all) = (run.part(&["total"]), run.all());
    let silent = |name: &&str| total.gain(&format!("lost_by.{name}"), &all) - reported(run, name);
    let reasons = Vec::from_iter(Loss::NAMES.into_iter().filter(|name| silent(name) > 0.0));
    let main = *reasons.iter().max_by(|a, b| silent(a).total_cmp(&silent(b)))?;
    let spans = || reasons.iter().filter_map(|name| total.active(&format!("lost_by.{name}")));
    let rows = spans().map(|rows| rows.start).min()?..spans().map(|rows| rows.end).max()?;
    let how = match main {
        "rejected" => "were rejected, with no dead-letter target",
        "expired" => "expired, with no dead-letter target",
        "maxlen" => "were pushed out of a full queue, with no dead-letter target",
        "delivery_limit" => "reached the delivery limit, with no dead-letter target",
        "cycle" => "went round a dead-letter cycle with no rejection in it, which the broker ends by dropping them",
        "unroutable" => "matched no binding, and their producer was not told",
        "refused" => "were refused by a full queue, and their producer was not told",
        "swallowed" => "failed, and were acked all the same",
        "auto_ack" => "failed after `auto_ack` had made the broker forget them",
        "restart" if run.scenario.fails_nodes() => "were lost with a node, or while it was down",
        "restart" => "were lost in a restart of the broker",
        "unconfirmed" => "were never confirmed by the broker, and were not sent again",
        "purged" => "were purged, which dead-letters nothing",
        "queue_expired" => "were deleted with a queue that expired",
        "retention" => "were deleted by `retention` before they were read",
        "skipped" => "were passed over by their group's offset",
        _ => "vanished for no reason that a client could see",
    };
    let mut totals = vec![(Path::new(&["total", "lost"]), "messages lost".into())];
    let each = reasons.iter().map(|name| (Path::new(&["total", "lost_by", name]), format!("of them by `{name}`")));
    totals.extend(each.filter(|_| reasons.len() > 1));
    let evidence =
        format!("{} {how}", if reasons.len() > 1 { "The largest part of the lost messages" } else { "Messages" });
    let incident = run.incident(Cause::Lost(main), where_it_happened(run, main), &rows, evidence);
    Some(Incident { subject: Path::default(), totals, ..incident })
}

/// The queue that dead-lettered or removed the most for this reason, or else the consumer that failed the most.
fn where_it_happened(run: &Run, reason: &str) -> Subject {
    let column =
        if Loss::NAMES[..Loss::DEATHS].contains(&reason) { format!("dead.{reason}") } else { "removed".into() };
    let queues = (0..run.scenario.queues.len()).filter(|&queue| run.scenario.consumers_of(queue).next().is_some());
    let queues = queues.map(|queue| (Subject::Queue(queue), run.queue(queue).gain(&column, &run.all())));
    let consumers = (0..run.scenario.consumers.len())
        .map(|index| (Subject::Consumer(index), run.consumer(index).gain("failed", &run.all())));
    let most = |places: Vec<(Subject, f64)>| {
        places.into_iter().filter(|place| place.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))
    };
    most(queues.collect()).or_else(|| most(consumers.collect())).map_or(Subject::Run, |place| place.0)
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

pub fn healthy_parked(run: &Run) -> Option<Incident> {
    let total = run.part(&["total"]);
    // A replay takes parked messages back, so this count can fall.
    let parked = total.column("healthy.parked");
    let most = peak(parked, &run.all());
    let rows = parked.iter().position(|&count| count > 0.0)?..parked.iter().position(|&count| count == most)? + 1;
    let consumed = Vec::from_iter(
        (0..run.scenario.queues.len()).filter(|&queue| run.scenario.consumers_of(queue).next().is_some()),
    );
    let died = |reason: &&str| {
        consumed.iter().map(|&queue| run.queue(queue).gain(&format!("dead.{reason}"), &rows)).sum::<f64>()
    };
    let main = Loss::NAMES[..Loss::DEATHS].iter().copied().rev().max_by(|a, b| died(a).total_cmp(&died(b)))?;
    let how = match main {
        "expired" => "waited past their TTL",
        "maxlen" => "were pushed out of a full queue",
        "delivery_limit" => "used up their deliveries",
        _ => "failed until the consumer gave up",
    };
    let evidence = format!("Messages that are not poison {how}, and were parked");
    let totals = vec![
        (Path::new(&["total", "parked"]), "messages parked".into()),
        (Path::new(&["total", "healthy", "parked"]), "of them healthy".into()),
    ];
    let incident = run.incident(Cause::Parked(main), where_it_happened(run, main), &rows, evidence);
    Some(Incident { subject: Path::default(), totals, ..incident })
        .filter(|_| parked.last().is_some_and(|&left| left > 0.0))
}

pub fn unacked_leak(run: &Run, index: usize) -> Option<Incident> {
    let consumer = run.consumer(index);
    let rows = consumer.active("forgotten")?;
    let cost = if run.scenario.consumers[index].prefetch == UNLIMITED {
        "The broker must keep each"
    } else {
        "Each keeps a prefetch slot"
    };
    let stalled =
        if consumer.mean("time.prefetch_full", &run.last(20)) > 0.99 { ", and it now gets no deliveries" } else { "" };
    let evidence = format!("{} left deliveries unsettled for good. {cost}{stalled}", consumer.name());
    Some(
        run.incident(Cause::UnackedLeak, Subject::Consumer(index), &rows, evidence)
            .with_totals(&[("forgotten", "unsettled deliveries")]),
    )
}

pub fn ttl_head_blocking(run: &Run, index: usize) -> Option<Incident> {
    let (queue, all) = (run.queue(index), run.all());
    let rows = queue.active("overdue")?;
    // A message that ran out its time while unacked expires late too, but nothing blocked it.
    (queue.gain("overdue", &all) - queue.gain("requeued", &all) >= OVERDUE_SHARE * queue.gain("entered", &all)).then(
        || {
            let evidence = format!(
                "Only the head of a queue expires, so messages in {} stayed well past their TTL behind a later one",
                queue.name()
            );
            let harm = queue.mean("ready", &all) * run.seconds(&all) * queue.gain("overdue", &all)
                / queue.gain("entered", &all);
            let incident = run.incident(Cause::TtlHeadBlocking, Subject::Queue(index), &rows, evidence);
            incident.with_harm(harm).with_totals(&[("overdue", "overdue messages"), ("oldest_max", "the longest wait")])
        },
    )
}

pub fn caller_timeouts(run: &Run, index: usize) -> Option<Incident> {
    let producer = run.part(&["producer", &run.scenario.producers[index].name]);
    let rows = producer.active("timeouts")?;
    let part = producer.gain("timeouts", &run.all()) / producer.gain("created", &run.all());
    let evidence = format!(
        "The clients of {} stopped waiting for {} of their messages, so any work on those was wasted",
        producer.name(),
        share(part)
    );
    let totals = [("timeouts", "timeouts"), ("gave_up", "calls given up")];
    let incident = run.incident(Cause::CallerTimeouts, Subject::Run, &rows, evidence);
    (part >= TIMEOUTS_SHARE).then(|| Incident { subject: producer.path.clone(), ..incident }.with_totals(&totals))
}

pub fn stale_writes(run: &Run, index: usize) -> Option<Incident> {
    let consumer = run.consumer(index);
    let stale = consumer.column("stale_keys");
    let rows = stale.iter().position(|&keys| keys > 0.0)?..stale.iter().rposition(|&keys| keys > 0.0)? + 1;
    let evidence =
        format!("{} finished messages out of order, so an older value overwrote a newer one", consumer.name());
    let totals = [("out_of_order", "messages out of order"), ("stale_keys", "stale keys at the end")];
    Some(run.incident(Cause::StaleWrites, Subject::Consumer(index), &rows, evidence).with_totals(&totals))
}
