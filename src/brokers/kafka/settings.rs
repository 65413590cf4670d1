//! Kafka's own settings.

use crate::base::time::{DAY, NEVER, Time};
use crate::brokers::log::settings as log;
use crate::brokers::log::{Acks, BufferLimits, LogProducer};
use crate::scenario::dialect::OwnDefault;
use crate::scenario::keys::consumer::{AUTOSCALE, BATCH, EXTERNAL, INSTANCES, ON_FAILURE, RETRY};
use crate::scenario::keys::{batch, cluster, retry, top};
use crate::scenario::read::external::ONLY_EXISTING;
use crate::scenario::read::{self, Read, Table};
use crate::scenario::types::*;
use crate::scenario::variable::field;
use crate::scenario::{Broker, Consumer, Dialect, Headers, Kind, Own, Producer, ScalingRule, Scenario, Via, values};

pub const KIND: Kind = Kind::new("kafka", "Kafka");
/// The default `batch.size`.
pub const BATCH_BYTES: u64 = 16_384;
/// What a record takes in a fetch beyond its own size.
pub const RECORD_OVERHEAD: u64 = 16;

pub static DIALECT: Dialect = Dialect {
    keys: &[
        &log::keys::top::TABLE,
        &log::keys::event::TABLE,
        &log::keys::producer::TABLE,
        &cluster::broker::TABLE,
        &cluster::event::TABLE,
        &broker::TABLE,
        &topic::TABLE,
        &producer::TABLE,
        &group::TABLE,
        &autoscale::TABLE,
    ],
    // These are the defaults of Spring's `@RetryableTopic` and `DefaultErrorHandler`.
    defaults: &[
        OwnDefault {
            key: &retry::MULTIPLIER.row,
            in_words: "1 via `retry-topics` unless `base` is set",
            value: |table| {
                (!table.has(&retry::BASE) && table.optional(&retry::VIA).is_ok_and(|via| via == Some(Via::RetryTopics)))
                    .then_some("1")
            },
        },
        OwnDefault {
            key: &RETRY.row,
            in_words: "ten attempts via `seek` unless `on_failure` is set",
            value: |table| (!table.has(&ON_FAILURE)).then_some("{ attempts = 10, via = 'seek', delays = [0] }"),
        },
    ],
    retries_via: &[Via::Sleep, Via::Republish, Via::RetryTopics, Via::Seek],
    message_mebibytes_max: |_| 1,
    broker,
    producer,
    consumer,
    scaling_rule,
    topology: topics,
    after_consumers: form_groups,
    event: |table, event, scenario| {
        log::event(table, event, scenario)?;
        read::cluster::failure(table, event, scenario)
    },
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
    /// Whether it has no offsets until its first member has joined.
    pub is_new: bool,
    pub is_static: bool,
    pub heartbeat_interval: Time,
    pub auto_commit_interval: Time,
    pub max_partition_fetch_bytes: u64,
    pub fetch_max_wait: Time,
    pub metadata_max_age: Time,
    pub retry_partitions: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd)]
pub enum Version {
    V3_9,
    #[default]
    V4_2,
}

const VERSIONS: Choices<Version> = &[("3.9", Version::V3_9), ("4.2", Version::V4_2)];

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
    mod broker "broker" {
        /// The release of the broker and the Java client whose behaviour is simulated
        VERSION "version": Version = OpenChoice(VERSIONS, without_patch), default("'4.2'");
    }

    mod topic "topic" {
        /// The nodes that keep a copy of each partition (`replication.factor`)
        REPLICAS "replicas": u64 = Whole(1, 100), default_in_words("3, or `nodes` if that is less"), aliases(&["replication_factor"]);
        /// With fewer copies in sync, a partition takes no record with `acks = "all"` (`min.insync.replicas`)
        MIN_INSYNC_REPLICAS "min_insync_replicas": u64 = Whole(1, 100), default("1");
        /// The node that first leads partition 0. The other partitions and the copies follow in turn
        NODE "node": u64 = cluster::NODE_NUMBER, default_in_words("each in turn");
    }

    mod producer "producer" {
        /// Who must have a record before its send is done: `all` copies that are in sync, the leader (`1`), or nobody (`0`)
        ACKS "acks": Acks = OneOf(&[("all", Acks::All), ("-1", Acks::All), ("1", Acks::Leader), ("0", Acks::Nobody)]), default("'all'");
                /// The key of each record for an `existing` topic. It may hold `{{id}}` and `{{key}}`
        KEY "key": String = TEXT, default_in_words("the number that `keys` draws");
        /// The headers of each record for an `existing` topic
        HEADERS "headers": Headers = Plain(values::headers);
        /// How long a record waits for others to fill its batch (`linger.ms`)
        LINGER "linger": Time = TIME, default_in_words("5ms; 0 on 3.9");
        /// The size of a full batch, for one partition (`batch.size`)
        BATCH_SIZE "batch_size": u64 = BYTES, off("'16KiB'"), default_in_words("16KiB");
        /// The records that it can keep while the broker is down (`buffer.memory`)
        BUFFER_MEMORY "buffer_memory": u64 = BYTES_OR_UNLIMITED, default("'32MiB'");
        /// How long a send waits for room in a full buffer. Then the record is lost (`max.block.ms`)
        MAX_BLOCK "max_block": Time = TIME_OR_UNLIMITED, default("'1m'");
        /// How long a record stays in the buffer. Then it is lost (`delivery.timeout.ms`)
        DELIVERY_TIMEOUT "delivery_timeout": Time = POSITIVE_TIME_OR_UNLIMITED, default("'2m'");
        /// How often it looks for new partitions (`metadata.max.age.ms`)
        METADATA_MAX_AGE "metadata_max_age": Time = POSITIVE_TIME, off("'5m'"), default_in_words("5m");
    }

    mod autoscale "autoscale" {
        /// KEDA: whether it may ask for more instances than there are partitions
        ALLOW_IDLE_CONSUMERS "allow_idle_consumers": bool = FLAG, default("false");
    }

    mod group "consumer" {
                /// The `group.id` of an `external` consumer
        GROUP "group": String = TEXT, default_in_words("the consumer's name");
        /// The most records that one poll returns
        MAX_POLL_RECORDS "max_poll_records": u64 = Whole(1, 1_000_000), default("500"),
            event(|s, i| field(&mut s.consumers[i].own.get_mut::<KafkaGroup>()?.max_poll_records));
        /// The most time that a member may take between two polls. A member that takes longer over one poll is evicted
        MAX_POLL_INTERVAL "max_poll_interval": Time = POSITIVE_TIME_OR_UNLIMITED, default("'5m'"),
            event(|s, i| field(&mut s.consumers[i].own.get_mut::<KafkaGroup>()?.max_poll_interval));
        /// How long a crashed member keeps its partitions
        SESSION_TIMEOUT "session_timeout": Time = POSITIVE_TIME, default("'45s'"),
            event(|s, i| field(&mut s.consumers[i].own.get_mut::<KafkaGroup>()?.session_timeout));
        /// How partitions are shared among the members. `uniform` is the KIP-848 protocol
        ASSIGNOR "assignor": Assignor = OneOf(ASSIGNORS), default("'range'");
        /// When offsets are committed: `batch`, after each poll's records; `record`, after each; `auto`, at the first
        /// poll of each `auto_commit_interval`; `before`, as a poll returns
        COMMIT "commit": Commit = OneOf(COMMITS), default("'batch'");
        /// Where it goes on when it has no offset: in a new group, in an added partition, or after its position was deleted
        OFFSET_RESET "offset_reset": bool = OneOf(&[("latest", true), ("earliest", false)]), default("'latest'");
        /// Whether the group has never run, so that `offset_reset` decides where it starts
        NEW_GROUP "new_group": bool = FLAG, default_in_words("true if `instances` is 0 and there is no `autoscale`");
        /// Whether each instance has a lasting `group.instance.id`. One that is back within `session_timeout` then causes no
        /// rebalance
        STATIC_MEMBERSHIP "static_membership": bool = FLAG, default("false");
        /// How often a member asks whether there is a rebalance (`heartbeat.interval.ms`)
        HEARTBEAT_INTERVAL "heartbeat_interval": Time = POSITIVE_TIME, default_in_words("3s; 5s with `uniform`");
        /// How often `commit = "auto"` commits (`auto.commit.interval.ms`)
        AUTO_COMMIT_INTERVAL "auto_commit_interval": Time = POSITIVE_TIME, default("'5s'");
        /// The most that one fetch takes from one partition (`max.partition.fetch.bytes`)
        MAX_PARTITION_FETCH_BYTES "max_partition_fetch_bytes": u64 = BYTES, default("'1MiB'");
        /// How long a fetch waits at the broker for a record (`fetch.max.wait.ms`)
        FETCH_MAX_WAIT "fetch_max_wait": Time = POSITIVE_TIME, default("'500ms'");
        /// How often the group looks for new partitions (`metadata.max.age.ms`)
        METADATA_MAX_AGE "metadata_max_age": Time = POSITIVE_TIME, off("'5m'"), default_in_words("5m");
        /// The partitions of each of its retry topics
        RETRY_PARTITIONS "retry_partitions": u64 = Whole(1, 1000), default("1");
        /// The topic for what it rejects
        DEAD_LETTER "dead_letter": usize = NameIn("topic"), default_in_words("`NAME-dlt` with retry topics"), aliases(&["dlq", "dead_letter_queue"]);
    }
}

fn broker(table: &Table, broker: &mut Broker) -> Read<()> {
    let version = table.get(&broker::VERSION)?;
    broker.release = VERSIONS.iter().find(|known| known.1 == version).map(|known| known.0);
    broker.own = Own::new(version);
    read::cluster::nodes(table, broker)
}

fn topics(top: &Table, scenario: &mut Scenario) -> Read<()> {
    use topic::*;
    log::topics(top, scenario)?;
    for (table, topic) in top.section(&log::keys::top::TOPIC)?.iter().zip(&mut scenario.topics) {
        topic.replicas = table.optional(&REPLICAS)?.map_or(topic.replicas, |replicas| replicas as usize);
        if topic.replicas > scenario.broker.nodes {
            return Err(table.invalid(&REPLICAS, "each copy needs a node of its own").help("set `nodes` in [broker]"));
        }
        topic.min_insync_replicas = table.get_if(scenario.broker.nodes > 1, &MIN_INSYNC_REPLICAS)? as usize;
        if topic.min_insync_replicas > topic.replicas {
            return Err(
                table.invalid(&MIN_INSYNC_REPLICAS, "this is more than `replicas`, so no record could be written")
            );
        }
        topic.node = read::cluster::node(table, &NODE, &scenario.broker)?.unwrap_or(topic.node);
    }
    Ok(())
}

fn producer(table: &Table, settings: &mut Producer, scenario: &Scenario) -> Read<()> {
    use producer::*;
    let restarts = table.context.restarts_broker();
    let lingers = scenario.broker.own.or_default::<Version>() == Version::V4_2;
    let own = LogProducer {
        linger: table.get_or(&LINGER, if lingers { "'5ms'" } else { "0" })?,
        batch_bytes: table.get(&BATCH_SIZE)?,
        refresh: table.get(&METADATA_MAX_AGE)?,
        buffer: Some(BufferLimits {
            bytes: table.get_if(restarts, &BUFFER_MEMORY)?,
            max_block: table.get_if(restarts, &MAX_BLOCK)?,
            delivery_timeout: table.get_if(restarts, &DELIVERY_TIMEOUT)?,
        }),
        spreads: false,
        acks: table.get_if(scenario.broker.nodes > 1, &ACKS)?,
    };
    if own.buffer.is_some_and(|buffer| buffer.bytes < settings.size) {
        return Err(table.problem(&BUFFER_MEMORY, "this is less than one message, so every send would fail"));
    }
    if !scenario.is_existing(settings.to) {
        table.refuse(&[&KEY, &HEADERS], ONLY_EXISTING)?;
    }
    (settings.payload.key, settings.headers) = (table.optional(&KEY)?, table.optional(&HEADERS)?.unwrap_or_default());
    log::producer(table, settings, own)
}

fn uses_retry_topics(consumer: &Consumer) -> bool {
    consumer.retry.as_ref().is_some_and(|retry| retry.via == Via::RetryTopics)
}

fn consumer(table: &Table, consumer: &mut Consumer, scenario: &Scenario) -> Read<()> {
    log::consumer(table, consumer, scenario)?;
    (consumer.polls, consumer.keeps_its_place) = (true, table.optional(&group::STATIC_MEMBERSHIP)? == Some(true));
    match &mut consumer.external {
        Some(external) => external.group = table.optional(&group::GROUP)?.unwrap_or_else(|| table.name()),
        None => table.refuse_idle(&[&group::GROUP], &EXTERNAL, "the consumer is not `external`")?,
    }
    match uses_retry_topics(consumer) {
        true => table.refuse(&[&BATCH], "retry topics do not work with a batch listener")?,
        false => table
            .refuse(&[&group::RETRY_PARTITIONS], "this has no effect, because `retry.via` is not \"retry-topics\"")?,
    }
    let group = table.listing_before(&INSTANCES, || group(table, consumer))?;
    if group.assignor == Assignor::Uniform && scenario.broker.own.or_default::<Version>() == Version::V3_9 {
        return Err(table.invalid(&group::ASSIGNOR, "this is the KIP-848 protocol, which needs Kafka 4"));
    }
    consumer.own = Own::new(group);
    if consumer.batch.as_ref().is_some_and(|batch| batch.wait == NEVER) {
        let message = "a batch holds the records of one poll, so after a short poll it would wait for ever";
        return Err(table.child(&BATCH)?.problem(&batch::WAIT, message));
    }
    Ok(())
}

fn group(table: &Table, consumer: &Consumer) -> Read<KafkaGroup> {
    use group::*;
    let (assignor, commit) = (table.get(&ASSIGNOR)?, table.get(&COMMIT)?);
    if commit != Commit::Auto {
        table.refuse_idle(&[&AUTO_COMMIT_INTERVAL], &COMMIT, "`commit` is not \"auto\"")?;
    }
    Ok(KafkaGroup {
        max_poll_records: table.get(&MAX_POLL_RECORDS)?,
        max_poll_interval: table.get(&MAX_POLL_INTERVAL)?,
        session_timeout: table.get(&SESSION_TIMEOUT)?,
        assignor,
        commit,
        resets_to_latest: table.get(&OFFSET_RESET)?,
        is_new: table.optional(&NEW_GROUP)?.unwrap_or(consumer.instances == 0 && !table.has(&AUTOSCALE)),
        is_static: table.get(&STATIC_MEMBERSHIP)?,
        heartbeat_interval: table
            .get_or(&HEARTBEAT_INTERVAL, if assignor == Assignor::Uniform { "'5s'" } else { "'3s'" })?,
        auto_commit_interval: table.get_if(commit == Commit::Auto, &AUTO_COMMIT_INTERVAL)?,
        max_partition_fetch_bytes: table.get(&MAX_PARTITION_FETCH_BYTES)?,
        fetch_max_wait: table.get(&FETCH_MAX_WAIT)?,
        metadata_max_age: table.get(&METADATA_MAX_AGE)?,
        retry_partitions: table.get_if(uses_retry_topics(consumer), &RETRY_PARTITIONS)?,
    })
}

fn scaling_rule(table: &Table, consumer: &Consumer, scenario: &Scenario) -> Read<ScalingRule> {
    let mut rule = log::scaling_rule(table, consumer, scenario)?;
    if matches!(rule, ScalingRule::Kubernetes(rule) if !rule.metric.is_backlog()) {
        table.refuse_idle(
            &[&autoscale::ALLOW_IDLE_CONSUMERS],
            &crate::scenario::keys::autoscale::METRIC,
            "it does not follow the lag",
        )?;
    } else if let ScalingRule::Kubernetes(rule) = &mut rule {
        rule.stops_at_partitions = !table.get(&autoscale::ALLOW_IDLE_CONSUMERS)?;
    }
    Ok(rule)
}

/// Spring makes a dead-letter topic along with the retry topics.
fn form_groups(top: &Table, scenario: &mut Scenario) -> Read<()> {
    let mut dead_letters = Vec::new();
    for (index, table) in top.section(&top::CONSUMER)?.iter().enumerate() {
        let consumer = &scenario.consumers[index];
        let name =
            (uses_retry_topics(consumer) && !table.has(&group::DEAD_LETTER)).then(|| format!("{}-dlt", consumer.name));
        let own = name.map(|name| {
            scenario.topics.iter().position(|topic| topic.name == name).unwrap_or_else(|| {
                log::add_topic(scenario, name, 1, 7 * DAY);
                scenario.topics.len() - 1
            })
        });
        dead_letters.push(own.or(table.optional(&group::DEAD_LETTER)?));
    }
    log::form_groups(top, scenario, |_, consumer| Ok(dead_letters[consumer]))
}
