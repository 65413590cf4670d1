//! Reads topics, and the settings of Kafka's and RocketMQ's consumer groups.

use super::table::{Read, Table};
use crate::base::time::{HOUR, NEVER};
use crate::brokers::kafka::settings::*;
use crate::brokers::rocketmq::settings::*;
use crate::scenario::dial::Level;
use crate::scenario::tree::Node;
use crate::scenario::*;

const PARTITIONS_MAX: u64 = 10_000;
/// Counted once for each group that reads them.
const PARTITIONS_IN_ALL_MAX: u64 = 200_000;
const POLL_RECORDS_MAX: u64 = 1_000_000;

pub const OWN_DEAD_LETTER_TOPIC: &str = "the broker makes each group's dead-letter topic itself";

pub fn topics(top: &Table, scenario: &mut Scenario) -> Read<()> {
    let is_rocketmq = scenario.broker.kind == Kind::RocketMq;
    for table in top.section("topic", &keys::TOPIC)? {
        let (partitions, retention) = partitions_and_retention(&table)?;
        if is_rocketmq && table.name().starts_with("%DLQ%") {
            return Err(table.problem("partitions", OWN_DEAD_LETTER_TOPIC));
        }
        add_topic(scenario, table.name(), partitions, retention);
    }
    for table in top.section("consumer", &keys::CONSUMER)?.iter().filter(|_| is_rocketmq) {
        add_topic(scenario, format!("%DLQ%{}", table.name()), 1, 72 * HOUR);
    }
    Ok(())
}

pub fn partitions_and_retention(topic: &Table) -> Read<(u64, u64)> {
    let partitions = topic.get("partitions", |node| values::whole(node, 1, PARTITIONS_MAX))?;
    let usual = if topic.context.kind == Kind::RocketMq { "'3d'" } else { "'7d'" };
    Ok((partitions, topic.get_or("retention", usual, values::positive_time_limit)?))
}

fn add_topic(scenario: &mut Scenario, name: String, partitions: u64, retention: u64) {
    let index = scenario.topics.len();
    scenario.queues.push(Queue {
        name: name.clone(),
        topic: Some(index),
        rate: f64::INFINITY,
        ttl: NEVER,
        expires: NEVER,
        durable: true,
        max_length: UNLIMITED,
        max_bytes: UNLIMITED,
        shards: 1,
        ..Queue::default()
    });
    scenario.topics.push(Topic { name, partitions, partitions_declared: partitions, retention, queues: vec![index] });
}

/// Gives each consumer a queue of its own for each topic that it reads, named `TOPIC-CONSUMER` if there are several.
pub fn form_groups(tables: &[Table], scenario: &mut Scenario) -> Read<()> {
    let mut readers = vec![Vec::new(); scenario.topics.len()];
    for (index, consumer) in scenario.consumers.iter().enumerate().filter(|_| scenario.broker.kind.is_log()) {
        consumer.from.iter().enumerate().for_each(|(source, &topic)| readers[topic].push((index, source)));
    }
    for (topic, readers) in readers.iter().enumerate() {
        for (position, &(consumer, source)) in readers.iter().enumerate() {
            if position > 0 {
                scenario.topics[topic].queues.push(scenario.queues.len());
                scenario.queues.push(scenario.queues[topic].clone());
            }
            let index = scenario.topics[topic].queues[position];
            let dead_letter = match scenario.broker.kind {
                Kind::RocketMq => Some(scenario.topics.len() - tables.len() + consumer),
                _ => tables[consumer].reference("dead_letter", "topic")?,
            };
            let (queue, consumer) = (&mut scenario.queues[index], &mut scenario.consumers[consumer]);
            queue.dead_letter = dead_letter.map(|topic| DeadLetter { to: Place::Queue(topic), routing_key: None });
            if readers.len() > 1 {
                queue.name = format!("{}-{}", scenario.topics[topic].name, consumer.name);
            }
            consumer.from[source] = index;
        }
    }
    Ok(())
}

pub fn declare_added_partitions(top: &Table, scenario: &mut Scenario) -> Read<()> {
    let mut events: Vec<_> = scenario.events.iter().zip(top.section("event", &keys::EVENT)?).collect();
    events.sort_by_key(|(event, _)| event.at);
    for (event, table) in events {
        for change in &event.changes {
            let ("partitions", &Level::Whole(partitions)) = (change.dial.key(), &change.value) else { continue };
            let declared = &mut scenario.topics[change.dial.index].partitions_declared;
            if partitions < *declared {
                return Err(
                    table.problem("set", format!("partitions can only be added, and by then there are {declared}"))
                );
            }
            table.refuse(&["for", "every", "over"], "partitions are added once and for good")?;
            *declared = partitions;
        }
    }
    let in_all: u64 = scenario.topics.iter().map(|topic| topic.partitions_declared * topic.queues.len() as u64).sum();
    if in_all > PARTITIONS_IN_ALL_MAX {
        return Err(
            top.problem("topic", format!("the limit is {PARTITIONS_IN_ALL_MAX} partitions, counted for each group"))
        );
    }
    Ok(())
}

pub fn kafka(table: &Table) -> Read<KafkaGroup> {
    let assignors = [
        ("range", Assignor::Range),
        ("round-robin", Assignor::RoundRobin),
        ("cooperative-sticky", Assignor::CooperativeSticky),
        ("uniform", Assignor::Uniform),
    ];
    let commits =
        [("batch", Commit::Batch), ("record", Commit::Record), ("auto", Commit::Auto), ("before", Commit::Before)];
    Ok(KafkaGroup {
        max_poll_records: table.get("max_poll_records", |node| values::whole(node, 1, POLL_RECORDS_MAX))?,
        max_poll_interval: table.get("max_poll_interval", values::positive_time_limit)?,
        session_timeout: table.get("session_timeout", values::positive_duration)?,
        assignor: table.choice("assignor", &assignors)?,
        commit: table.choice("commit", &commits)?,
        resets_to_latest: table.choice("offset_reset", &[("latest", true), ("earliest", false)])?,
    })
}

pub fn rocketmq(table: &Table) -> Read<RocketMqGroup> {
    let orderly = table.get("orderly", values::flag)?;
    if orderly {
        table.refuse_idle(&["consume_timeout"], "orderly", "an orderly consumer has no timeout")?;
        table.refuse(&["batch"], "batches are modelled for concurrent consumers only")?;
    }
    // A message carries its count in 16 bits.
    let times = |node: &Node| if values::is_unlimited(node) { Ok(UNLIMITED) } else { values::whole(node, 0, 65_534) };
    Ok(RocketMqGroup {
        orderly,
        max_reconsume_times: table.get_or("max_reconsume_times", if orderly { "'unlimited'" } else { "16" }, times)?,
        consume_timeout: table.get_if(!orderly, "consume_timeout", values::positive_time_limit)?,
    })
}
