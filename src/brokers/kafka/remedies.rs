//! The remedies that are particular to Kafka.

use super::settings::{Assignor, Commit, KafkaGroup};
use crate::base::time::{SECOND, seconds};
use crate::brokers::Cause::*;
use crate::brokers::log::remedies as log;
use crate::brokers::log::{Acks, LogProducer};
use crate::brokers::remedy::{Case, lengthen, lower, one, raise, set, shorten};
use crate::results::{Assignment, Remedy};
use crate::scenario::{Disposal, Via};

/// The broker's `group.min.session.timeout.ms`.
const SESSION_LEAST: u64 = 6 * SECOND;

pub fn remedies(case: &Case) -> Vec<Option<Remedy>> {
    let (consumer, group) = (case.consumer, case.consumer.own::<KafkaGroup>());
    let holds_thread =
        consumer.retry.as_ref().is_some_and(|retry| retry.via.holds_thread() && retry.plain_wait(1) > 0.0);
    let retry_topics = || {
        one("let retries wait in retry topics", [case.own("retry.via", "retry-topics")])
            .filter(|_| holds_thread && consumer.batch.is_none())
    };
    let uses_retry_topics = consumer.retry.as_ref().is_some_and(|retry| retry.via == Via::RetryTopics);
    let patient = || case.patient_retries(if uses_retry_topics { "retry-topics" } else { "seek" });
    let rejects = |title, settings: Vec<Assignment>| {
        one(title, [&settings[..], &dead_letter_route(case)].concat()).filter(|_| !settings.is_empty())
    };
    let no_crash = || rejects("reject what fails, and do not crash", case.rejects_instead_of(Disposal::Crash));
    let larger_polls = || {
        let wanted = (50 * consumer.threads) as f64 / group.max_poll_records as f64;
        raise("take more records in each poll", group.max_poll_records, (wanted, 100_000), |count| {
            vec![case.own("max_poll_records", count)]
        })
    };
    let commit = |title, mode, word| one(title, [case.own("commit", word)]).filter(|_| group.commit != mode);
    match case.cause {
        Sleeping => vec![retry_topics()],
        Retries | SpinOnFailures | Parked(_) => vec![patient()],
        SpinOnPoison => vec![rejects("reject poison to a dead-letter topic", vec![case.own("on_poison", "reject")])],
        Crashes => vec![no_crash()],
        Unassigned => {
            let spread = one("deal out the partitions of all topics together", [case.own("assignor", "round-robin")]);
            [vec![spread.filter(|_| group.assignor == Assignor::Range && consumer.from.len() > 1)], log::remedies(case)]
                .concat()
        }
        RebalancePause => shorter_pauses(case, group),
        RebalanceLoop => [vec![no_crash()], shorter_polls(case, group), vec![retry_topics()]].concat(),
        Commits => vec![
            commit("commit once for each poll", Commit::Batch, "batch"),
            commit("commit in the background", Commit::Auto, "auto"),
            larger_polls().filter(|_| group.commit != Commit::Record),
        ],
        SlowestOfPoll => vec![larger_polls(), log::more_of_both(case)],
        RepeatedWork => vec![commit("commit after each record", Commit::Record, "record")],
        Lost("rejected") => vec![one("add a dead-letter topic", dead_letter_route(case)), patient()],
        Lost("swallowed") => {
            vec![rejects("reject what fails, and do not skip it", case.rejects_instead_of(Disposal::Ack))]
        }
        Lost("skipped") => vec![
            commit("commit after the work", Commit::Batch, "batch").filter(|_| group.commit == Commit::Before),
            one("start at the oldest record", [case.own("offset_reset", "earliest")])
                .filter(|_| group.resets_to_latest),
        ],
        Lost("restart") => vec![all_acks(case), more_copies(case), larger_buffers(case)],
        NodeLost => vec![more_copies(case)],
        NodeFull => vec![case.more_nodes()],
        _ => log::remedies(case),
    }
}

fn all_acks(case: &Case) -> Option<Remedy> {
    let hasty = case.scenario.producers.iter().filter(|it| it.own.or_default::<LogProducer>().acks != Acks::All);
    one("wait for all copies", Vec::from_iter(hasty.map(|it| set(&["producer", &it.name], "acks", "all"))))
}

/// A topic then keeps working without one node.
fn more_copies(case: &Case) -> Option<Remedy> {
    let scenario = case.scenario;
    let exposed = scenario.topics.iter().filter(|it| scenario.fails_nodes() && it.replicas <= it.min_insync_replicas);
    let copies = exposed.flat_map(|it| {
        [("replicas", 3), ("min_insync_replicas", 2)].map(|(key, count)| set(&["topic", &it.name], key, count))
    });
    let three = (scenario.fails_nodes() && scenario.broker.nodes < 3).then(|| set(&["broker"], "nodes", 3));
    one("keep three copies, and require two", Vec::from_iter(copies.chain(three)))
}

fn larger_buffers(case: &Case) -> Option<Remedy> {
    let limits = [("buffer_memory", "1GiB"), ("delivery_timeout", "1h")];
    let producers = case.scenario.producers_of(case.queue);
    let settings = producers.flat_map(|it| limits.map(|(key, value)| set(&["producer", &it.name], key, value)));
    one("let producers keep more records, for longer", Vec::from_iter(settings))
}

/// Nothing, if the group has a route already.
fn dead_letter_route(case: &Case) -> Vec<Assignment> {
    let name = format!("{}-dlt", case.consumer.name);
    let route = vec![set(&["topic", &name], "partitions", 1), case.own("dead_letter", &name)];
    if case.source().dead_letter.is_some() { Vec::new() } else { route }
}

fn shorter_pauses(case: &Case, group: KafkaGroup) -> Vec<Option<Remedy>> {
    let is_eager = matches!(group.assignor, Assignor::Range | Assignor::RoundRobin);
    let crashes = case.scenario.events.iter().any(|event| !event.crashes.is_empty());
    // A static member that is back in time causes no rebalance, so then the assignor does not matter.
    let rebalances =
        case.scenario.events.iter().any(|event| event.deploy.is_none() && event.lasts >= group.session_timeout)
            || case.consumer.startup >= group.session_timeout;
    let redeployed = case.redeployed("\"100%\"", 0);
    let session = |time| vec![case.own("session_timeout", time)];
    let static_members = one(
        "let a restarted member take its partitions back",
        [vec![case.own("static_membership", true)], case.redeployed(0, 1)].concat(),
    )
    .filter(|_| (crashes || !redeployed.is_empty()) && !group.is_static);
    let all_at_once = one("replace all instances at once, in one rebalance", redeployed).filter(|_| !group.is_static);
    // A static member's partitions stand still until its successor has started.
    let (better, worse) =
        if case.consumer.startup > 0 { (all_at_once, static_members) } else { (static_members, all_at_once) };
    vec![
        one("pause only the partitions that move", [case.own("assignor", "cooperative-sticky")])
            .filter(|_| is_eager && (!group.is_static || rebalances)),
        shorten("notice a crashed member sooner", group.session_timeout, SESSION_LEAST, session).filter(|_| crashes),
        better,
        worse,
    ]
}

fn shorter_polls(case: &Case, group: KafkaGroup) -> Vec<Option<Remedy>> {
    let record = case.scenario.attempt_seconds(case.consumer) / case.consumer.threads as f64;
    let (interval, records) = (seconds(group.max_poll_interval), group.max_poll_records);
    let fitting = ((interval / record / 2.0) as u64).clamp(1, records.div_ceil(5));
    let factor = (2.0 * records as f64 * record / interval).max(3.0);
    vec![
        lower("take fewer records in each poll", records, fitting, |count| vec![case.own("max_poll_records", count)]),
        lengthen("allow more time for a poll", group.max_poll_interval, factor, |time| {
            case.own("max_poll_interval", time)
        }),
    ]
}
