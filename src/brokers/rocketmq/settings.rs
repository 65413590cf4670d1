//! RocketMQ's own settings.

use crate::base::time::{DAY, Time};
use crate::brokers::log::LogProducer;
use crate::brokers::log::settings as log;
use crate::brokers::log::settings::keys::top::TOPIC;
use crate::brokers::log::settings::keys::topic::{PARTITIONS, RETENTION};
use crate::scenario::dialect::OwnDefault;
use crate::scenario::keys::batch;
use crate::scenario::keys::consumer::{BATCH, GRACE, INSTANCES, ON_FAILURE, THREADS};
use crate::scenario::keys::top::CONSUMER;
use crate::scenario::read::{Read, Table};
use crate::scenario::tree::Node;
use crate::scenario::types::*;
use crate::scenario::variable::{Owner, field};
use crate::scenario::{Broker, Consumer, Dialect, Kind, Own, Producer, Scenario, values};

pub const KIND: Kind = Kind::new("rocketmq", "RocketMQ");

const DEAD_LETTER_PREFIX: &str = "%DLQ%";
const OWN_DEAD_LETTER_TOPIC: &str = "the broker makes each group's dead-letter topic itself";

pub static DIALECT: Dialect = Dialect {
    keys: &[
        &log::keys::top::TABLE,
        &log::keys::event::TABLE,
        &log::keys::producer::TABLE,
        &broker::TABLE,
        &producer::TABLE,
        &group::TABLE,
    ],
    defaults: &[
        OwnDefault { key: &RETENTION.row, in_words: "3d", value: |_| Some("'3d'") },
        OwnDefault { key: &THREADS.row, in_words: "20", value: |_| Some("20") },
        OwnDefault { key: &GRACE.row, in_words: "0", value: |_| Some("0") },
        // A listener that throws after its own retries still gets those of the broker.
        OwnDefault { key: &ON_FAILURE.row, in_words: "always `requeue`", value: |_| Some("'requeue'") },
    ],
    implicit_destination: dead_letter_topic,
    message_mebibytes_max: |_| 4,
    broker,
    topology: topics,
    producer,
    consumer,
    after_consumers: |top, scenario| {
        log::form_groups(top, scenario, |table, _| Ok(dead_letter_topic_of(table.context.root, table.path.last())))
    },
    reread,
    ..log::dialect(KIND)
};

#[derive(Clone, Copy, Debug, Default)]
pub struct RocketMqGroup {
    pub orderly: bool,
    pub max_reconsume_times: u64,
    pub consume_timeout: Time,
    pub pull_batch_size: u64,
    pub pull_threshold: u64,
    pub suspend: Time,
    /// Whether the file gives a `batch.wait`, which the client has no counterpart for.
    pub states_batch_wait: bool,
    /// The `batch.size` in the file, which may be more than a pull can fill.
    pub stated_batch_size: u64,
}

/// The waits before the broker's retries. The last repeats.
#[derive(Clone, Debug)]
pub struct RetryDelays(Vec<Time>);

/// The wait of a message that the broker has retried so often already.
pub fn retry_delay(scenario: &Scenario, reconsumed: u16) -> Time {
    let RetryDelays(delays) = scenario.broker.own.get().expect("the dialect has set it");
    delays[usize::from(reconsumed).min(delays.len() - 1)]
}

crate::keys! {
    mod broker "broker" {
        /// The waits before the broker's retries, whose last repeats. They are `messageDelayLevel` from its third level on
        RETRY_DELAYS "retry_delays": Vec<Time> = Plain(|node| values::list(node).iter().map(values::positive_duration).collect()),
            off("['10s', '30s', '1m', '2m', '3m', '4m', '5m', '6m', '7m', '8m', '9m', '10m', '20m', '30m', '1h', '2h']"),
            default_in_words("10s, 30s, 1m to 10m, 20m, 30m, 1h, 2h");
    }

    mod producer "producer" {
        /// How long the broker holds each message, up to 3 days
        DELAY "delay": Time = TIME, off("0"), event(|s, i| field(&mut s.producers[i].delay));
    }

    mod group "consumer" {
        /// One message of a queue at a time
        ORDERLY "orderly": bool = FLAG, default("false");
        // A message carries its count in 16 bits.
        /// Retries before the group's dead-letter topic, `%DLQ%NAME`
        MAX_RECONSUME_TIMES "max_reconsume_times": u64 = WholeOrUnlimited(0, 65_534),
            default_in_words("16; unlimited if `orderly`"),
            event(|s, i| field(&mut s.consumers[i].own.get_mut::<RocketMqGroup>()?.max_reconsume_times));
        /// A message that runs for longer is handed back, at a sweep of the same period
        CONSUME_TIMEOUT "consume_timeout": Time = POSITIVE_TIME_OR_UNLIMITED, default("'15m'");
        /// The most messages in one pull, and so in one batch. Above 32, the broker's `maxTransferCountOnMessageInMemory`
        /// must allow it too
        PULL_BATCH_SIZE "pull_batch_size": u64 = Whole(1, 1024), default("32");
        /// The client stops pulling from a queue while it holds more messages than this (`pullThresholdForQueue`)
        PULL_THRESHOLD "pull_threshold": u64 = Whole(1, 65_535), default("1000");
        /// How long an `orderly` queue pauses after a failure (`suspendCurrentQueueTimeMillis`)
        SUSPEND "suspend": Time = POSITIVE_TIME, default("'1s'");
    }
}

fn broker(table: &Table, broker: &mut Broker) -> Read<()> {
    let delays = table.get(&broker::RETRY_DELAYS)?;
    if delays.is_empty() {
        return Err(table.problem(&broker::RETRY_DELAYS, "list at least one wait"));
    }
    broker.own = Own::new(RetryDelays(delays));
    Ok(())
}

fn topics(top: &Table, scenario: &mut Scenario) -> Read<()> {
    log::topics(top, scenario)?;
    if let Some(table) = top.section(&TOPIC)?.iter().find(|table| table.name().starts_with(DEAD_LETTER_PREFIX)) {
        return Err(table.problem(&PARTITIONS, OWN_DEAD_LETTER_TOPIC));
    }
    for table in top.section(&CONSUMER)? {
        log::add_topic(scenario, format!("{DEAD_LETTER_PREFIX}{}", table.name()), 1, 3 * DAY);
    }
    Ok(())
}

fn dead_letter_topic(root: &Node, name: &str) -> Option<usize> {
    dead_letter_topic_of(root, name.strip_prefix(DEAD_LETTER_PREFIX)?)
}

/// Dead-letter topics come after the file's own, in the order of their consumers.
fn dead_letter_topic_of(root: &Node, consumer: &str) -> Option<usize> {
    let topics = root.get(TOPIC.name).and_then(Node::entries).map_or(0, |topics| topics.len());
    Some(topics + root.get(CONSUMER.name)?.entries()?.get_index_of(consumer)?)
}

fn reread(table: &Table, owner: Owner, index: usize, scenario: &mut Scenario) -> Read<()> {
    if owner == Owner::Topic && table.context.root.at(&table.path.0).is_none() {
        return Err(table.problem(&PARTITIONS, OWN_DEAD_LETTER_TOPIC));
    }
    log::reread(table, owner, index, scenario)
}

fn producer(table: &Table, producer: &mut Producer, _: &Scenario) -> Read<()> {
    producer.delay = table.get(&producer::DELAY)?;
    if producer.delay > 3 * DAY {
        return Err(table.problem(&producer::DELAY, "RocketMQ refuses a delay of over 3 days"));
    }
    log::producer(table, producer, LogProducer::default())
}

fn consumer(table: &Table, consumer: &mut Consumer, scenario: &Scenario) -> Read<()> {
    log::consumer(table, consumer, scenario)?;
    consumer.own = Own::new(table.listing_before(&INSTANCES, || group(table))?);
    let pull = consumer.own::<RocketMqGroup>().pull_batch_size;
    consumer.batch.iter_mut().for_each(|batch| (batch.size, batch.wait) = (batch.size.min(pull), 0));
    Ok(())
}

fn group(table: &Table) -> Read<RocketMqGroup> {
    let orderly = table.get(&group::ORDERLY)?;
    if orderly {
        table.refuse_idle(&[&group::CONSUME_TIMEOUT], &group::ORDERLY, "an orderly consumer has no timeout")?;
        table.refuse(&[&BATCH], "batches are modelled for concurrent consumers only")?;
    } else {
        table.refuse_idle(&[&group::SUSPEND], &group::ORDERLY, "only an orderly consumer pauses")?;
    }
    Ok(RocketMqGroup {
        orderly,
        max_reconsume_times: table.get_or(&group::MAX_RECONSUME_TIMES, if orderly { "'unlimited'" } else { "16" })?,
        consume_timeout: table.get_if(!orderly, &group::CONSUME_TIMEOUT)?,
        pull_batch_size: table.get(&group::PULL_BATCH_SIZE)?,
        pull_threshold: table.get(&group::PULL_THRESHOLD)?,
        suspend: table.get_if(orderly, &group::SUSPEND)?,
        stated_batch_size: table.child(&BATCH)?.optional(&batch::SIZE)?.unwrap_or(1),
        states_batch_wait: table.child(&BATCH)?.optional(&batch::WAIT)?.is_some_and(|wait| wait > 0),
    })
}
