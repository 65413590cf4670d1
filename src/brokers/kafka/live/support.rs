//! What a scenario may ask of a real Kafka. The rest is refused before any load starts.

use crate::base::time::{MINUTE, SECOND};
use crate::brokers::kafka::settings::{Assignor, KafkaGroup};
use crate::brokers::log::{Acks, LogProducer};
use crate::engine::live::Obstacle;
use crate::scenario::variable::Owner;
use crate::scenario::{Consumer, Disposal, Portion, Scenario, Via};

const SIMULATE: &str = "simulate it with `run`, or add a variant that does without it";

pub fn obstacle(scenario: &Scenario) -> Option<Obstacle> {
    let events = || scenario.events.iter();
    let changes = || events().flat_map(|event| &event.changes).map(|change| &change.variable);
    let retries_via = |it: &Consumer, via| it.retry.as_ref().is_some_and(|retry| retry.via == via);
    let shares_topic = |it: &Consumer| it.from.iter().any(|&queue| scenario.with_siblings(queue).len() > 1);
    let has_consumer = |has: &dyn Fn(&Consumer) -> bool| scenario.consumers.iter().any(has);
    let has_group = |has: &dyn Fn(KafkaGroup) -> bool| has_consumer(&|it| has(it.own()));
    let outlingers = |it: LogProducer| it.buffer.is_some_and(|buffer| it.linger >= buffer.delivery_timeout);
    let starts_late = |group: KafkaGroup| group.is_new && group.resets_to_latest;
    let unsupported = [
        ("`restart` or `fail_node`", events().any(|event| event.takes_broker_down())),
        (
            "`acks`, `replicas` or `min_insync_replicas` other than the defaults",
            scenario.producers.iter().any(|it| it.own.or_default::<LogProducer>().acks != Acks::All)
                || scenario
                    .topics
                    .iter()
                    .any(|it| (it.replicas, it.min_insync_replicas) != (scenario.broker.nodes.min(3), 1)),
        ),
        (
            "`replay`, `purge` or `rewind`",
            events().any(|it| it.replay.is_some() || it.purge.is_some() || it.rewind.is_some()),
        ),
        (
            "an event that changes a topic or the broker",
            changes().any(|it| matches!(it.owner, Owner::Topic | Owner::Broker)),
        ),
        (
            "an event that changes `max_poll_interval` or `session_timeout`",
            changes().any(|it| matches!(it.key(), "max_poll_interval" | "session_timeout")),
        ),
        (
            "a `retention` that is shorter than the run",
            scenario.topics.iter().any(|it| it.retention < scenario.duration),
        ),
        (
            "a `max_poll_interval` under 6s, because librdkafka would shorten the session with it",
            has_group(&|it| it.max_poll_interval < 6 * SECOND && it.assignor != Assignor::Uniform),
        ),
        ("a `fetch_max_wait` over 5m", has_group(&|it| it.fetch_max_wait > 5 * MINUTE)),
        (
            "a `linger` that is as long as its `delivery_timeout`",
            scenario.producers.iter().any(|it| outlingers(it.own.or_default())),
        ),
        (
            "a crash of a static member under `uniform`, which librdkafka would announce",
            (0..scenario.consumers.len()).any(|index| {
                let group = scenario.consumers[index].own::<KafkaGroup>();
                group.is_static && group.assignor == Assignor::Uniform && may_crash(scenario, index, 0, 0)
            }),
        ),
        ("retry topics", has_consumer(&|it| retries_via(it, Via::RetryTopics))),
        (
            "a `republish` to a topic of several groups",
            has_consumer(&|it| retries_via(it, Via::Republish) && shares_topic(it)),
        ),
        ("a `new_group` that starts at the `latest` offset", has_consumer(&|it| starts_late(it.own()))),
        (
            "a consumer that both crashes and changes its `instances`, unless it has `static_membership`",
            (0..scenario.consumers.len()).any(|index| crashes_and_stops(scenario, index)),
        ),
    ];
    let (what, _) = unsupported.iter().find(|setting| setting.1)?;
    Some((format!("on Kafka it does not support {what}"), SIMULATE))
}

/// Whether an instance may be one that a crash hits.
pub fn may_crash(scenario: &Scenario, index: usize, instance: u32, from: u64) -> bool {
    let consumer = &scenario.consumers[index];
    let crashes = || scenario.events.iter().filter_map(|it| Some((it, it.crash_of(index)?)));
    let hit = |(event, crash): (&crate::scenario::Event, Portion)| {
        // The fleet may have grown by then.
        let most = if let Portion::Count(count) = crash { count } else { u64::MAX };
        most.saturating_mul(event.starts(scenario.duration).count() as u64)
    };
    consumer.on_failure == Disposal::Crash
        || consumer.on_poison == Some(Disposal::Crash)
        || crashes().any(|(event, _)| event.starts(scenario.duration).any(|start| start >= from))
            && u64::from(instance) < crashes().map(hit).fold(0, u64::saturating_add)
}

/// A member that may crash is made static, and so cannot leave its group as a clean stop would.
fn crashes_and_stops(scenario: &Scenario, index: usize) -> bool {
    let consumer = &scenario.consumers[index];
    let stops = consumer.autoscale.is_some()
        || scenario.deploys(index)
        || scenario.is_changed(Owner::Consumer, index, "instances");
    stops && may_crash(scenario, index, 0, 0) && !consumer.own::<KafkaGroup>().is_static
}
