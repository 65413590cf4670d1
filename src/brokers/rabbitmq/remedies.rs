//! The remedies that are particular to RabbitMQ.

use crate::base::time::{MILLISECOND, NEVER, SECOND, seconds};
use crate::brokers::Cause::*;
use crate::brokers::remedy::{Case, lengthen, lower, one, raise, set, shorten};
use crate::results::{Assignment, Remedy};
use crate::scenario::{Disposal, NodeFault, Overflow, Place, ScalingRule, UNLIMITED, Via};

const PREFETCH_MAX: u64 = 65_535;
const COUNT_MAX: u64 = 10_000;

pub fn remedies(case: &Case) -> Vec<Option<Remedy>> {
    let (consumer, queue) = (case.consumer, case.source());
    let via = consumer.retry.as_ref().map(|retry| retry.via);
    let tiers = || one("let retries wait in queues of their own", [case.own("retry.via", "delay-tiers")]);
    let patient = || case.patient_retries(if via == Some(Via::Sleep) { "sleep" } else { "delay-tiers" });
    let rejects = |title, settings: Vec<Assignment>| {
        one(title, [&settings[..], &dead_letter_route(case)].concat())
            .filter(|_| !settings.is_empty() && !consumer.auto_ack)
    };
    let rejects_poison = || rejects("reject poison to a dead-letter queue", vec![case.own("on_poison", "reject")]);
    match case.cause {
        TooFewThreads if queue.single_active_consumer => vec![more_threads(case), more_shards(case)],
        TooFewThreads => vec![case.more_instances(COUNT_MAX), more_threads(case)],
        Unassigned => vec![
            more_threads(case),
            more_shards(case),
            one("let every instance work", [of_queue(case, "single_active_consumer", false)]),
        ],
        HotPartition => vec![more_threads(case), case.more_instances(COUNT_MAX), more_shards(case)],
        Sleeping => vec![tiers()],
        Retries | SpinOnFailures => vec![patient()],
        SpinOnPoison => vec![rejects_poison()],
        Crashes => {
            vec![rejects("reject what fails, and do not crash", case.rejects_instead_of(Disposal::Crash)), sooner(case)]
        }
        PrefetchFull if via == Some(Via::Timer) => vec![larger_prefetch(case), tiers()],
        PrefetchFull | FillingBatches => vec![larger_prefetch(case)],
        Hoarding | Lost("auto_ack") if consumer.auto_ack => {
            let prefetch = (consumer.threads * (2 + acks_in_flight(case) as u64)).min(PREFETCH_MAX);
            vec![one("ack by hand, with a prefetch", [case.own("auto_ack", false), case.own("prefetch", prefetch)])]
        }
        Hoarding => vec![smaller_prefetch(case)],
        UnackedLeak => vec![
            rejects("reject what fails", case.rejects_instead_of(Disposal::Forget)),
            one("ack on every path through the handler", [case.own("missed_acks", 0)])
                .filter(|_| consumer.missed_acks > 0.0),
        ],
        BrokerDown => vec![sooner(case)],
        NodeLost => [survive_a_node(case), vec![sooner(case).filter(|_| case.source().quorum)]].concat(),
        QueueRate => vec![more_shards(case)],
        NodeFull => vec![case.more_nodes()],
        MemoryAlarm | AcksBlocked => {
            let limit = |bytes| vec![set(&["broker"], "memory_limit", bytes)];
            let apart = one("publish on a separate connection", [case.own("publish_connection", "separate")]);
            vec![
                apart.filter(|_| case.cause == AcksBlocked),
                raise("raise the memory limit", case.scenario.broker.memory_limit, (3.0, UNLIMITED), limit),
            ]
        }
        RepeatedWork if consumer.blocks_heartbeat => [heartbeats(case), timeouts(case)].concat(),
        RepeatedWork => timeouts(case),
        Starvation => {
            vec![one("let the queues take turns", [case.own("pick", "fair")]).filter(|_| consumer.picks_in_order)]
        }
        TtlHeadBlocking if via == Some(Via::DelayQueue) => {
            vec![one(
                "use one wait queue for each delay",
                [case.own("retry.via", "delay-tiers"), case.own("retry.jitter", "none")],
            )]
        }
        TtlHeadBlocking => vec![queue_for_each_ttl(case)],
        Lost("cycle") => vec![case.more_instances(COUNT_MAX), more_room(case, "expired")],
        Lost("rejected" | "delivery_limit") => vec![keep_dead_letters(case), patient()],
        Parked("rejected" | "delivery_limit") => vec![patient(), higher_delivery_limit(case)],
        Lost(reason @ ("expired" | "maxlen" | "refused")) | Parked(reason) => {
            vec![more_room(case, reason), keep_dead_letters(case)]
        }
        Lost("swallowed") => {
            vec![rejects("reject what fails, and do not ack it", case.rejects_instead_of(Disposal::Ack))]
        }
        Lost("queue_expired") => {
            vec![one("keep the queue while it has no consumer", [of_queue(case, "expires", "unlimited")])]
        }
        Lost("restart") if case.scenario.fails_nodes() => [survive_a_node(case), survive_restarts(case)].concat(),
        Lost("restart") => survive_restarts(case),
        Lost("unconfirmed") => {
            let producers = case.scenario.producers.iter().filter(|producer| producer.resend.is_none());
            let resend = producers.map(|producer| set(&["producer", &producer.name], "resend", "5s"));
            vec![one("send unconfirmed messages again", Vec::from_iter(resend))]
        }
        Growth
            if consumer.on_failure == Disposal::Reject
                && consumer.parking_lot.is_none()
                && queue.dead_letter.is_some() =>
        {
            let lot = format!("{}-parked", queue.name);
            let counted =
                [case.own("retry.attempts", 5), case.own("retry.via", "dead-letter"), case.own("parking_lot", &lot)];
            let exit = one("give the dead-letter loop a way out", [&[new_queue(&lot)][..], &counted].concat());
            vec![exit.filter(|_| is_in_a_loop(case))]
        }
        _ => Vec::new(),
    }
}

fn of_queue(case: &Case, key: &str, value: impl ToString) -> Assignment {
    set(&["queue", &case.source().name], key, value)
}

fn new_queue(name: &str) -> Assignment {
    set(&["queue", name], "type", "classic")
}

fn is_in_a_loop(case: &Case) -> bool {
    let links = crate::scenario::routing::dead_letter_links(case.scenario);
    links.iter().any(|&(from, to)| from == case.queue && links.contains(&(to, from)))
}

/// Nothing, if the queue has a route already.
fn dead_letter_route(case: &Case) -> Vec<Assignment> {
    let name = format!("{}-dlq", case.source().name);
    let has_one = case.source().dead_letter.is_some() || case.consumer.parking_lot.is_some();
    if has_one { Vec::new() } else { vec![new_queue(&name), of_queue(case, "dead_letter", name)] }
}

fn keep_dead_letters(case: &Case) -> Option<Remedy> {
    one("add a dead-letter queue", dead_letter_route(case)).filter(|remedy| !remedy.sizes[0].is_empty())
}

fn more_threads(case: &Case) -> Option<Remedy> {
    let (threads, prefetch) = (case.consumer.threads, case.consumer.prefetch);
    // Spring's container adds consumers of one thread each.
    if case.consumer.autoscale.is_some_and(|limits| matches!(limits.rule, ScalingRule::Spring { .. })) {
        return None;
    }
    raise("add threads", threads, (case.need(), COUNT_MAX), |count| {
        let window = (count * case.consumer.full_batch() as u64).min(PREFETCH_MAX);
        [case.own("threads", count)]
            .into_iter()
            .chain((prefetch < window).then(|| case.own("prefetch", window)))
            .collect()
    })
}

/// The producers with the longest TTL keep the queue, and each other TTL gets one like it.
fn queue_for_each_ttl(case: &Case) -> Option<Remedy> {
    let (scenario, queue) = (case.scenario, case.source());
    let Place::Queue(target) = queue.dead_letter.as_ref()?.to else { return None };
    let senders = || scenario.producers.iter().filter(|producer| producer.to == Place::Queue(case.queue));
    let longest = senders().map(|producer| producer.ttl).max()?;
    let settings = senders().filter(|producer| producer.ttl < longest).flat_map(|producer| {
        let name = format!("{}-{}ms", queue.name, producer.ttl / MILLISECOND);
        [
            set(&["queue", &name], "dead_letter", &scenario.queues[target].name),
            set(&["producer", &producer.name], "to", name),
        ]
    });
    one("use one queue for each delay", Vec::from_iter(settings))
}

fn more_shards(case: &Case) -> Option<Remedy> {
    let shards = |count| vec![of_queue(case, "shards", count)];
    raise("split the queue into shards", case.source().shards, (case.need(), 1000), shards)
        .filter(|_| case.consumer.from.len() == 1)
}

/// A window has to cover the threads, their batches and the round trip.
/// For each thread, the messages that it finishes in one round trip.
fn acks_in_flight(case: &Case) -> f64 {
    (seconds(case.scenario.broker.rtt) / case.scenario.attempt_seconds(case.consumer)).min(1000.0)
}

fn larger_prefetch(case: &Case) -> Option<Remedy> {
    let (consumer, now) = (case.consumer, case.consumer.prefetch);
    let batch = consumer.batch.as_ref().map_or(1.0, |batch| batch.size as f64);

    let enough = (consumer.threads as f64 * (batch + acks_in_flight(case))).max(now as f64 * case.need());
    // The ladder of sizes has to reach what is enough.
    let from = now.max((enough / 10.0) as u64);
    raise("raise the prefetch", from, (enough / from as f64, PREFETCH_MAX), |count| vec![case.own("prefetch", count)])
}

fn smaller_prefetch(case: &Case) -> Option<Remedy> {
    let wanted = (case.consumer.threads * case.consumer.full_batch() as u64 + 1).min(PREFETCH_MAX);
    let now = case.consumer.prefetch.min(wanted.max(500) * 2);
    lower("lower the prefetch", now, wanted, |count| vec![case.own("prefetch", count)])
}

fn sooner(case: &Case) -> Option<Remedy> {
    shorten("reconnect sooner", case.consumer.reconnect, SECOND / 2, |time| vec![case.own("reconnect", time)])
}

/// For work that the consumer timeout takes back.
fn timeouts(case: &Case) -> Vec<Option<Remedy>> {
    let timeout = case.scenario.broker.consumer_timeout;
    let work = case.scenario.attempt_seconds(case.consumer) * case.consumer.full_batch();
    let window = work * (case.consumer.window() / case.consumer.threads as f64).clamp(1.0, 1e6);
    if timeout == NEVER || seconds(timeout) >= seconds(case.scenario.duration) {
        return Vec::new();
    }
    let factor = 1.5 * if work > seconds(timeout) { work } else { window } / seconds(timeout);
    let longer =
        lengthen("lengthen the consumer timeout", timeout, factor, |time| set(&["broker"], "consumer_timeout", time));
    vec![longer, smaller_prefetch(case).filter(|_| work < seconds(timeout))]
}

fn heartbeats(case: &Case) -> Vec<Option<Remedy>> {
    let timeout = case.scenario.broker.heartbeat;
    let factor = case.scenario.attempt_seconds(case.consumer) * case.consumer.full_batch() / seconds(timeout);
    vec![
        one("run the handler on a thread of its own", [case.own("blocks_heartbeat", false)]),
        lengthen("lengthen the heartbeat timeout", timeout, factor, |time| set(&["broker"], "heartbeat", time)),
    ]
}

fn survive_a_node(case: &Case) -> Vec<Option<Remedy>> {
    let scenario = case.scenario;
    let classic =
        scenario.queues.iter().filter(|it| it.waits_for.is_none() && !it.quorum && it.durable && it.max_priority == 0);
    let classic = classic.filter(|it| {
        case.cause != NodeLost
            || scenario.consumers.iter().flat_map(|it| &it.from).any(|&from| scenario.queues[from].name == it.name)
    });
    let quorum = classic.map(|queue| set(&["queue", &queue.name], "type", "quorum"));
    let three = (scenario.broker.nodes < 3).then(|| set(&["broker"], "nodes", 3));
    let freezes = scenario.events.iter().filter_map(|event| event.fail_node).any(|it| it.how == NodeFault::Freeze);
    let heartbeat = |time| vec![set(&["broker"], "heartbeat", time)];
    vec![
        one("use quorum queues on at least three nodes", Vec::from_iter(quorum.chain(three))),
        shorten("let clients give up on a silent node sooner", scenario.broker.heartbeat, 5 * SECOND, heartbeat)
            .filter(|_| freezes),
    ]
}

fn higher_delivery_limit(case: &Case) -> Option<Remedy> {
    let limit = |count| vec![of_queue(case, "delivery_limit", count)];
    raise("raise the delivery limit", case.source().delivery_limit?, (5.0, UNLIMITED), limit)
}

fn more_room(case: &Case, reason: &str) -> Option<Remedy> {
    let queue = case.source();
    let (key, limit) =
        if queue.max_length == UNLIMITED { ("max_bytes", queue.max_bytes) } else { ("max_length", queue.max_length) };
    match reason {
        "expired" => lengthen("lengthen the queue's TTL", queue.ttl, 3.0, |time| of_queue(case, "ttl", time)),
        _ => raise("raise the queue's limit", limit, (3.0, UNLIMITED), |count| vec![of_queue(case, key, count)]),
    }
}

fn survive_restarts(case: &Case) -> Vec<Option<Remedy>> {
    let scenario = case.scenario;
    let queues = || scenario.queues.iter().filter(|queue| queue.waits_for.is_none());
    // A quorum queue writes every message to disk.
    let has_classic = scenario.queues.iter().any(|queue| !queue.quorum);
    let transient = scenario.producers.iter().filter(|producer| !producer.persistent && has_classic);
    let kept = transient.map(|producer| set(&["producer", &producer.name], "persistent", true));
    let kept =
        kept.chain(queues().filter(|queue| !queue.durable).map(|queue| set(&["queue", &queue.name], "durable", true)));
    let kept = kept.chain(
        scenario.exchanges.iter().filter(|it| !it.durable).map(|it| set(&["exchange", &it.name], "durable", true)),
    );
    let classic = || queues().filter(|queue| !queue.quorum && queue.durable && queue.max_priority == 0);
    let quorum = classic().map(|queue| set(&["queue", &queue.name], "type", "quorum"));
    let delays = queues().filter(|queue| queue.dead_letter.is_some() && queue.ttl != NEVER);
    let delays = delays.filter(|queue| !queue.at_least_once || queue.overflow != Overflow::RejectPublish);
    let held = delays.flat_map(|queue| {
        let keys = [("type", "quorum"), ("dead_letter_strategy", "at-least-once"), ("overflow", "reject-publish")];
        keys.map(|(key, value)| set(&["queue", &queue.name], key, value))
    });
    let all: [(&str, Vec<_>); 3] = [
        ("make queues durable and messages persistent", kept.collect()),
        ("dead-letter at least once", held.collect()),
        ("use quorum queues", quorum.collect()),
    ];
    all.into_iter().filter(|remedy| !remedy.1.is_empty()).map(|(title, settings)| one(title, settings)).collect()
}
