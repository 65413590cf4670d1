//! Reads topics, and gives each consumer group its view of them.

use super::keys::top::TOPIC;
use super::keys::topic::*;
use crate::base::time::NEVER;
use crate::scenario::keys::event::{EVERY, FOR, OVER, SET};
use crate::scenario::keys::top;
use crate::scenario::read::{Read, Table, size};
use crate::scenario::variable::{Owner, VariableValue};
use crate::scenario::*;

/// Counted once for each group that reads them.
const PARTITIONS_IN_ALL_MAX: u64 = 200_000;

pub fn topics(top: &Table, scenario: &mut Scenario) -> Read<()> {
    for table in top.section(&TOPIC)? {
        add_topic(scenario, table.name(), table.get(&PARTITIONS)?, table.get(&RETENTION)?);
        scenario.queues.last_mut().expect("a topic has a queue").existing = table.get(&super::keys::topic::EXISTING)?;
    }
    Ok(())
}

pub fn reread(table: &Table, owner: Owner, index: usize, scenario: &mut Scenario) -> Read<()> {
    if owner != Owner::Topic {
        let setting = table.written.and_then(|node| node.entries()?.values().next()).unwrap_or(table.context.root);
        let message = format!("{}: {} has no such setting", owner.section(), scenario.broker.kind.product());
        return Err(setting.key_origin.problem(message).help("set `topic.NAME.partitions` or `topic.NAME.retention`"));
    }
    let topic = &mut scenario.topics[index];
    (topic.partitions, topic.retention) = (table.get(&PARTITIONS)?, table.get(&RETENTION)?);
    Ok(())
}

pub fn add_topic(scenario: &mut Scenario, name: String, partitions: u64, retention: u64) {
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
    scenario.topics.push(Topic {
        name,
        partitions,
        partitions_declared: partitions,
        retention,
        replicas: scenario.broker.nodes.min(3),
        min_insync_replicas: 1,
        node: index % scenario.broker.nodes,
        queues: vec![index],
    });
}

/// Gives each consumer a queue of its own for each topic that it reads, named `TOPIC-CONSUMER` if there are several.
/// `dead_letter_topic` is given a consumer's table and its index.
pub fn form_groups(
    top: &Table,
    scenario: &mut Scenario,
    dead_letter_topic: impl Fn(&Table, usize) -> Read<Option<usize>>,
) -> Read<()> {
    size::check_added_queues(top, scenario, |_| 1)?;
    let tables = top.section(&top::CONSUMER)?;
    let mut readers = vec![Vec::new(); scenario.topics.len()];
    for (index, consumer) in scenario.consumers.iter().enumerate() {
        consumer.from.iter().enumerate().for_each(|(source, &topic)| readers[topic].push((index, source)));
    }
    for (topic, readers) in readers.iter().enumerate() {
        for (position, &(consumer, source)) in readers.iter().enumerate() {
            if position > 0 {
                scenario.topics[topic].queues.push(scenario.queues.len());
                scenario.queues.push(scenario.queues[topic].clone());
            }
            let index = scenario.topics[topic].queues[position];
            let dead_letter = dead_letter_topic(&tables[consumer], consumer)?;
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
    let mut events: Vec<_> = scenario.events.iter().zip(top.section(&top::EVENT)?).collect();
    events.sort_by_key(|(event, _)| event.at);
    for (event, table) in events {
        for change in &event.changes {
            let (true, &VariableValue::Whole(partitions)) = (change.variable.is(&PARTITIONS), &change.value) else {
                continue;
            };
            let declared = &mut scenario.topics[change.variable.index].partitions_declared;
            if partitions < *declared {
                return Err(
                    table.problem(&SET, format!("partitions can only be added, and by then there are {declared}"))
                );
            }
            table.refuse(&[&FOR, &EVERY, &OVER], "partitions are added once and for good")?;
            *declared = partitions;
        }
    }
    let in_all: u64 = scenario.topics.iter().map(|topic| topic.partitions_declared * topic.queues.len() as u64).sum();
    if in_all > PARTITIONS_IN_ALL_MAX {
        return Err(
            top.problem(&TOPIC, format!("the limit is {PARTITIONS_IN_ALL_MAX} partitions, counted for each group"))
        );
    }
    Ok(())
}
