//! Sends to the user's own topics, reads replies, and watches their group's committed offsets.
//!
//! No client here joins a group or commits, so the user's group never notices it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::message::{self, Headers, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::KafkaSession;
use super::session::PATIENCE;
use crate::base::problem::Problem;
use crate::base::time::MILLISECOND;
use crate::brokers::log::LogProducer;
use crate::engine::live::external::{Link, MessageIds, Outgoing, Sighting};
use crate::engine::live::{Incident, Reporter};
use crate::scenario::{Header, Producer, Replies, Scenario};

const POLL_PAUSE: Duration = Duration::from_millis(100);

pub struct KafkaLink {
    /// For each of the scenario's producers, its client and its topic.
    producers: Vec<(ThreadedProducer<Confirms>, String)>,
    reporter: Reporter<Sighting>,
    is_closed: Arc<AtomicBool>,
}

struct Confirms(Reporter<Sighting>);

impl ClientContext for Confirms {}

impl ProducerContext for Confirms {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, serial: usize) {
        self.0.report(match result {
            Ok(_) => Sighting::Accepted(serial as u64),
            Err((error, _)) => Incident::Fatal(format!("the broker did not take a record ({error})")).into(),
        });
    }
}

fn onlooker(session: &KafkaSession, group: &str) -> KafkaResult<BaseConsumer> {
    let mut config = session.endpoint.config();
    config.set("group.id", group).set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    config.set("fetch.queue.backoff.ms", "5").create()
}

/// Each partition of a topic, at its end. It is empty if there is no such topic.
fn ends_of(client: &BaseConsumer, topic: &str) -> KafkaResult<TopicPartitionList> {
    let (metadata, mut list) = (client.fetch_metadata(Some(topic), PATIENCE)?, TopicPartitionList::new());
    for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
        list.add_partition_offset(topic, partition.id(), Offset::End)?;
    }
    if list.count() == 0 { Ok(list) } else { client.offsets_for_times(list, PATIENCE) }
}

/// The topics that the consumer reads, each with its queue in the scenario.
fn sources(scenario: &Scenario) -> Vec<(usize, String)> {
    let name = |&queue: &usize| (queue, scenario.topics[scenario.topic_of(queue)].name.clone());
    scenario.consumers[0].from.iter().map(name).collect()
}

fn group_of(scenario: &Scenario) -> &str {
    &scenario.consumers[0].external.as_ref().expect("other consumers have been refused").group
}

/// The outer error is the broker's, and the inner one the scenario's.
pub fn check(session: &KafkaSession, scenario: &Scenario) -> KafkaResult<Result<(), Problem>> {
    let (group, sources) = (group_of(scenario), sources(scenario));
    let client = onlooker(session, group)?;
    let targets = scenario.producers.iter().map(|producer| scenario.target_of(producer).1);
    let replies = scenario.replies().and_then(|it| if let Replies::Topic(topic) = it { Some(&**topic) } else { None });
    for topic in targets.chain(sources.iter().map(|source| &*source.1)).chain(replies) {
        if ends_of(&client, topic)?.count() == 0 {
            let problem = Problem::new(format!("the broker has no topic `{topic}`, or the login may not see it"));
            return Ok(Err(problem.help("queuelab never makes an `existing` topic, or one for replies")));
        }
    }
    // This request lists a group of the KIP-848 protocol, but cannot say whether it has members.
    let found = client.fetch_group_list(Some(group), PATIENCE)?;
    if found.groups().iter().all(|group| group.state() == "Empty") {
        let problem = Problem::new(format!("the group `{group}` has no consumer"));
        return Ok(Err(problem.help("start your service first, and give its `group.id` as the consumer's `group`")));
    }
    // An empty group has no list of members to read.
    let members = found.groups().iter().filter(|group| group.state() == "Stable").flat_map(|group| group.members());
    let subscriptions = Vec::from_iter(members.filter_map(|member| member.metadata()));
    let is_read = |topic: &str| {
        // A subscription holds each topic's name after its length.
        let name = [&(topic.len() as u16).to_be_bytes(), topic.as_bytes()].concat();
        subscriptions.is_empty() || subscriptions.iter().any(|bytes| bytes.windows(name.len()).any(|part| part == name))
    };
    if let Some((_, topic)) = sources.iter().find(|source| !is_read(&source.1)) {
        let problem = Problem::new(format!("the group `{group}` does not read the topic `{topic}`"));
        return Ok(Err(problem.help("check the consumer's `group` and `from`")));
    }
    Ok(Ok(()))
}

impl KafkaLink {
    pub fn connect(
        session: &KafkaSession,
        scenario: &Scenario,
        ids: &MessageIds,
        reporter: Reporter<Sighting>,
    ) -> KafkaResult<Self> {
        let mut link = Self { producers: Vec::new(), reporter: reporter.clone(), is_closed: Arc::default() };
        for producer in &scenario.producers {
            let (own, topic) = (producer.own.or_default::<LogProducer>(), scenario.target_of(producer).1);
            let mut config = session.endpoint.config();
            config
                .set("enable.idempotence", "true")
                // The Java client's, so that a key goes to the same partition as in production.
                .set("partitioner", "murmur2_random")
                .set("linger.ms", (own.linger as f64 / MILLISECOND as f64).to_string())
                // `--max-backlog` is the limit.
                .set("queue.buffering.max.messages", "0")
                .set("message.max.bytes", (2 << 20).to_string());
            let client: ThreadedProducer<_> = config.create_with_context(Confirms(reporter.clone()))?;
            client.client().fetch_metadata(Some(topic), PATIENCE)?;
            link.producers.push((client, topic.into()));
        }
        if let Some(Replies::Topic(topic)) = scenario.replies() {
            let client = onlooker(session, &ids.name("replies"))?;
            client.assign(&ends_of(&client, topic)?)?;
            let (ids, reporter, is_closed) = (ids.clone(), reporter.clone(), link.is_closed.clone());
            std::thread::spawn(move || read_replies(&client, &ids, &reporter, &is_closed));
        }
        // A new reader has yet to connect to its leaders, and a new producer to get its id.
        std::thread::sleep(Duration::from_millis(700));
        let mut watcher = OffsetWatcher {
            client: onlooker(session, group_of(scenario))?,
            sources: sources(scenario),
            first: BTreeMap::new(),
        };
        reporter.report_all(watcher.look()?);
        let (is_closed, interrupted) = (link.is_closed.clone(), session.interrupted.clone());
        std::thread::spawn(move || {
            let mut looked_at = Instant::now();
            while !is_closed.load(Relaxed) {
                std::thread::sleep(POLL_PAUSE);
                reporter.report_all(match watcher.look() {
                    _ if interrupted.load(Relaxed) => vec![Incident::Interrupted.into()],
                    Ok(depths) => {
                        looked_at = Instant::now();
                        depths
                    }
                    // A leader or the coordinator may be moving.
                    Err(_) if looked_at.elapsed() < PATIENCE => Vec::new(),
                    // Without it, nothing would stop a backlog from growing.
                    Err(error) => vec![Incident::Fatal(format!("cannot read the group's offsets ({error})")).into()],
                });
            }
        });
        Ok(link)
    }
}

impl Link for KafkaLink {
    fn send(&mut self, producer: &Producer, message: Outgoing) {
        let own = producer.headers.iter().map(|(name, header)| match header {
            Header::Text(text) => (&**name, message.fill(text)),
            Header::Integer(number) => (&**name, number.to_string()),
            Header::Flag(flag) => (&**name, flag.to_string()),
        });
        let content_type = producer.payload.content_type.clone().map(|text| ("content-type", text));
        let all = own.chain(content_type).chain([("kafka_correlationId", message.id.clone())]);
        let headers =
            all.fold(OwnedHeaders::new(), |all, (key, text)| all.insert(message::Header { key, value: Some(&text) }));
        let drawn =
            || message.key.filter(|_| !producer.own.or_default::<LogProducer>().spreads).map(|key| key.to_string());
        let key = producer.payload.key.as_ref().map(|key| message.fill(key)).or_else(drawn);
        let (client, topic) = &self.producers[message.producer];
        let mut record =
            BaseRecord::with_opaque_to(topic, message.serial as usize).payload(&message.body).headers(headers);
        record.key = key.as_ref();
        if let Err((error, _)) = client.send(record) {
            self.reporter.report(Incident::Fatal(format!("cannot send a record ({error})")));
        }
    }
}

impl Drop for KafkaLink {
    fn drop(&mut self) {
        self.is_closed.store(true, Relaxed);
    }
}

fn read_replies(client: &BaseConsumer, ids: &MessageIds, reporter: &Reporter<Sighting>, is_closed: &AtomicBool) {
    while !is_closed.load(Relaxed) {
        match client.poll(POLL_PAUSE) {
            Some(Ok(record)) => {
                let headers = record.headers().into_iter().flat_map(|headers| headers.iter().filter_map(|it| it.value));
                let answered = ids.answered_by(headers.chain(record.key()).chain(record.payload()));
                reporter.report_all(answered.into_iter().map(Sighting::Reply).collect());
            }
            Some(Err(error)) => reporter.report(Incident::Reconnecting(format!("reading replies failed ({error})"))),
            None => {}
        }
    }
}

struct OffsetWatcher {
    client: BaseConsumer,
    sources: Vec<(usize, String)>,
    /// By queue and partition, where the group stood at the first look.
    first: BTreeMap<(usize, i32), i64>,
}

impl OffsetWatcher {
    fn look(&mut self) -> KafkaResult<Vec<Sighting>> {
        let number = |offset| if let Offset::Offset(number) = offset { Some(number) } else { None };
        let mut depths = Vec::new();
        for (queue, topic) in &self.sources {
            let ends = ends_of(&self.client, topic)?;
            let (committed, mut waiting, mut taken) = (self.client.committed_offsets(ends.clone(), PATIENCE)?, 0, 0);
            for (end, committed) in ends.elements().iter().zip(committed.elements()) {
                end.error().and(committed.error())?;
                let (partition, end, committed) =
                    (end.partition(), number(end.offset()).unwrap_or(0), number(committed.offset()));
                // A group that has never committed there is taken to be at the end.
                let first = *self.first.entry((*queue, partition)).or_insert(committed.unwrap_or(end));
                waiting += (end - committed.unwrap_or(first)).max(0) as u64;
                taken += (committed.unwrap_or(first) - first).max(0) as u64;
            }
            depths.push(Sighting::Depth { queue: *queue, waiting, taken: Some(taken) });
        }
        Ok(depths)
    }
}
