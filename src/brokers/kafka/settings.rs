//! Kafka's own settings.

use crate::base::time::{NEVER, Time};
use crate::brokers::log::settings as log;
use crate::scenario::dialect::OwnDefault;
use crate::scenario::keys::batch;
use crate::scenario::keys::consumer::{BATCH, INSTANCES, ON_FAILURE, RETRY};
use crate::scenario::read::{Read, Table};
use crate::scenario::types::*;
use crate::scenario::variable::field;
use crate::scenario::{Consumer, Dialect, Kind, Own, Scenario, Via};

pub const KIND: Kind = Kind::new("kafka", "Kafka");

pub static DIALECT: Dialect = Dialect {
    keys: &[&log::keys::top::TABLE, &log::keys::event::TABLE, &group::TABLE],
    // A consumer that says nothing about failures has Spring's `DefaultErrorHandler`.
    defaults: &[OwnDefault {
        key: &RETRY.row,
        in_words: "ten attempts via `seek` unless `on_failure` is set",
        value: |table| (!table.has(&ON_FAILURE)).then_some("{ attempts = 10, via = 'seek', delays = [0] }"),
    }],
    retries_via: &[Via::Sleep, Via::Republish, Via::RetryTopics, Via::Seek],
    message_mebibytes_max: |_| 1,
    consumer,
    after_consumers: |top, scenario| log::form_groups(top, scenario, |table| table.optional(&group::DEAD_LETTER)),
    ..log::dialect(KIND)
};

#[derive(Clone, Copy, Debug, Default)]
pub struct KafkaGroup {
    pub max_poll_records: u64,
    pub max_poll_interval: Time,
    pub session_timeout: Time,
    pub assignor: Assignor,
    pub commit: Commit,
    /// Where it goes on when it has no offset that still exists: the end, or else the start.
    pub resets_to_latest: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Assignor {
    #[default]
    Range,
    RoundRobin,
    CooperativeSticky,
    Uniform,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Commit {
    #[default]
    Batch,
    Record,
    Auto,
    Before,
}

const ASSIGNORS: Choices<Assignor> = &[
    ("range", Assignor::Range),
    ("round-robin", Assignor::RoundRobin),
    ("cooperative-sticky", Assignor::CooperativeSticky),
    ("uniform", Assignor::Uniform),
];
const COMMITS: Choices<Commit> =
    &[("batch", Commit::Batch), ("record", Commit::Record), ("auto", Commit::Auto), ("before", Commit::Before)];

crate::keys! {
    mod group "consumer" {
        /// The most records that one poll returns
        MAX_POLL_RECORDS "max_poll_records": u64 = Whole(1, 1_000_000), default("500"),
            event(|s, i| field(&mut s.consumers[i].own.get_mut::<KafkaGroup>()?.max_poll_records));
        /// A member that takes longer over one poll is evicted
        MAX_POLL_INTERVAL "max_poll_interval": Time = POSITIVE_TIME_OR_UNLIMITED, default("'5m'"),
            event(|s, i| field(&mut s.consumers[i].own.get_mut::<KafkaGroup>()?.max_poll_interval));
        /// How long a crashed member keeps its partitions
        SESSION_TIMEOUT "session_timeout": Time = POSITIVE_TIME, default("'45s'"),
            event(|s, i| field(&mut s.consumers[i].own.get_mut::<KafkaGroup>()?.session_timeout));
        /// How partitions are shared among the members. `uniform` is the KIP-848 protocol
        ASSIGNOR "assignor": Assignor = OneOf(ASSIGNORS), default("'range'");
        /// When offsets are committed: `batch`, after each poll's records; `record`, after each; `auto`, at the first
        /// poll of every 5 s; `before`, as a poll returns
        COMMIT "commit": Commit = OneOf(COMMITS), default("'batch'");
        /// Where it goes on when its position has been deleted, and in a partition that is added
        OFFSET_RESET "offset_reset": bool = OneOf(&[("latest", true), ("earliest", false)]), default("'latest'");
        /// The topic for what it rejects
        DEAD_LETTER "dead_letter": usize = NameIn("topic"), aliases(&["dlq", "dead_letter_queue"]);
    }
}

fn consumer(table: &Table, consumer: &mut Consumer, scenario: &Scenario) -> Read<()> {
    log::consumer(table, consumer, scenario)?;
    if consumer.retry.as_ref().is_some_and(|retry| retry.via == Via::RetryTopics) {
        table.refuse(&[&BATCH], "retry topics do not work with a batch listener")?;
    }
    consumer.own = Own::new(table.listing_before(&INSTANCES, || group(table))?);
    if consumer.batch.as_ref().is_some_and(|batch| batch.wait == NEVER) {
        let message = "a batch holds the records of one poll, so after a short poll it would wait for ever";
        return Err(table.child(&BATCH)?.problem(&batch::WAIT, message));
    }
    Ok(())
}

fn group(table: &Table) -> Read<KafkaGroup> {
    Ok(KafkaGroup {
        max_poll_records: table.get(&group::MAX_POLL_RECORDS)?,
        max_poll_interval: table.get(&group::MAX_POLL_INTERVAL)?,
        session_timeout: table.get(&group::SESSION_TIMEOUT)?,
        assignor: table.get(&group::ASSIGNOR)?,
        commit: table.get(&group::COMMIT)?,
        resets_to_latest: table.get(&group::OFFSET_RESET)?,
    })
}
