//! A real member of a group, on a thread of its own. It polls, seeks and commits only when the poll loop says so.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use super::session::PATIENCE;
use super::{Observation, TopicPartition};
use crate::base::time::{MILLISECOND, Time};
use crate::brokers::kafka::settings::{Assignor, KafkaGroup};
use crate::engine::live::{Incident, Reporter};

/// How long a member that waits for records takes to notice a request.
const LOOK: Duration = Duration::from_millis(20);
/// The longest `max.poll.interval.ms` that librdkafka takes.
const DAY_MILLIS: u64 = 86_400_000;

pub type Offsets = Vec<(TopicPartition, u64)>;

/// The member closes when the sender of these is dropped.
pub enum Request {
    /// Polls until it has records. With a `most` of 0 it polls only to stay in the group.
    /// `uncommitted` is what it commits first if it has to give partitions up.
    Poll {
        most: usize,
        uncommitted: Offsets,
    },
    Seek(Offsets),
    Commit(Offsets),
}

/// What the driver can see of a member before the run starts.
pub struct Standing {
    /// -1 until it has had an assignment.
    pub partitions: AtomicIsize,
    pub has_failed: AtomicBool,
}

pub struct MemberContext {
    pub member: usize,
    /// The names of the topics that it reads, with their indices.
    pub topics: BTreeMap<String, usize>,
    pub reporter: Reporter<Observation>,
    pub standing: Arc<Standing>,
    pub has_started: Arc<AtomicBool>,
    pub state: Mutex<PollState>,
}

#[derive(Default)]
pub struct PollState {
    records: Offsets,
    uncommitted: Offsets,
}

pub fn configure(config: &mut ClientConfig, group: KafkaGroup) {
    let millis = |time: Time| (time / MILLISECOND).clamp(1, DAY_MILLIS).to_string();
    config
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("auto.offset.reset", "earliest")
        .set("isolation.level", "read_uncommitted")
        .set("max.poll.interval.ms", millis(group.max_poll_interval))
        .set("max.partition.fetch.bytes", group.max_partition_fetch_bytes.clamp(1, 1_000_000_000).to_string())
        .set("fetch.wait.max.ms", millis(group.fetch_max_wait))
        // By default a client that has fetched far enough ahead rests for a whole second.
        .set("fetch.queue.backoff.ms", "5");
    let strategy = match group.assignor {
        Assignor::Uniform => {
            config.set("group.protocol", "consumer");
            return;
        }
        Assignor::Range => "range",
        Assignor::RoundRobin => "roundrobin",
        Assignor::CooperativeSticky => "cooperative-sticky",
    };
    // Unlike the Java client, it refuses a session that is longer than the poll interval.
    config
        .set("partition.assignment.strategy", strategy)
        .set("session.timeout.ms", millis(group.session_timeout.min(group.max_poll_interval)))
        .set("heartbeat.interval.ms", millis(group.heartbeat_interval));
}

impl MemberContext {
    fn state(&self) -> std::sync::MutexGuard<'_, PollState> {
        self.state.lock().expect("nothing panics")
    }

    fn name(&self, topic: usize) -> &str {
        self.topics.iter().find(|known| *known.1 == topic).expect("it reads this topic").0
    }

    fn partitions(&self, list: &TopicPartitionList) -> Vec<TopicPartition> {
        list.elements().iter().map(|it| (self.topics[it.topic()], it.partition() as usize)).collect()
    }

    /// Returns the offsets that the broker took. It takes none from a member that has lost its place.
    fn commit(&self, consumer: &BaseConsumer<Self>, offsets: Offsets) -> Offsets {
        let mut list = TopicPartitionList::new();
        for &((topic, number), offset) in &offsets {
            let _ = list.add_partition_offset(self.name(topic), number as i32, Offset::Offset(offset as i64));
        }
        consumer.commit(&list, CommitMode::Sync).map_or(Vec::new(), |()| offsets)
    }

    fn fail(&self, cause: String) {
        self.standing.has_failed.store(true, Relaxed);
        self.reporter.report(Incident::Fatal(cause));
    }

    fn note_error(&self, error: KafkaError) {
        match error.rdkafka_error_code() {
            Some(Code::PollExceeded) => self.reporter.report(Observation::Evicted { member: self.member }),
            Some(Code::AllBrokersDown) => self.reporter.report(Incident::Reconnecting("no broker answered".into())),
            Some(
                Code::Fatal
                | Code::InvalidSessionTimeout
                | Code::GroupAuthorizationFailed
                | Code::TopicAuthorizationFailed
                | Code::FencedInstanceId
                | Code::UnreleasedInstanceId
                | Code::UnsupportedVersion,
            ) => self.fail(format!("the broker turned a consumer down ({error})")),
            // The client tries again by itself.
            _ => {}
        }
    }
}

impl ClientContext for MemberContext {}

impl ConsumerContext for MemberContext {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        let (member, is_initial) = (self.member, !self.has_started.load(Relaxed));
        let count = &self.standing.partitions;
        match rebalance {
            Rebalance::Assign(list) => {
                count.store(count.load(Relaxed).max(0) + list.count() as isize, Relaxed);
                self.reporter.report(Observation::Assigned { member, partitions: self.partitions(list), is_initial });
            }
            Rebalance::Revoke(list) => {
                let (partitions, mut state) = (self.partitions(list), self.state());
                count.fetch_sub(partitions.len() as isize, Relaxed);
                state.records.retain(|record| !partitions.contains(&record.0));
                let offsets = Vec::from_iter(state.uncommitted.extract_if(.., |offset| partitions.contains(&offset.0)));
                drop(state);
                if !offsets.is_empty() && !consumer.assignment_lost() {
                    self.reporter.report(Observation::Committed {
                        member,
                        offsets: self.commit(consumer, offsets),
                        was_asked: false,
                    });
                }
                self.reporter.report(Observation::Revoked { member, partitions, is_initial });
            }
            Rebalance::Error(_) => {}
        }
    }

    /// librdkafka remembers that a partition was paused when this member last had it.
    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        if let Rebalance::Assign(list) = rebalance {
            let _ = consumer.resume(list);
        }
    }
}

pub fn run(config: &ClientConfig, context: MemberContext, requests: &Receiver<Request>) {
    let (reporter, standing) = (context.reporter.clone(), context.standing.clone());
    let topics = Vec::from_iter(context.topics.keys().cloned());
    let subscribed = config.create_with_context(context).and_then(|consumer: BaseConsumer<MemberContext>| {
        consumer.subscribe(&Vec::from_iter(topics.iter().map(String::as_str))).map(|()| consumer)
    });
    match subscribed {
        Ok(consumer) => serve(&consumer, requests),
        Err(error) => {
            standing.has_failed.store(true, Relaxed);
            reporter.report(Incident::Fatal(format!("cannot start a consumer ({error})")));
        }
    }
}

fn serve(consumer: &BaseConsumer<MemberContext>, requests: &Receiver<Request>) {
    // It starts inside a poll, because the group has to form before the poll loop runs.
    let (context, mut polling) = (consumer.context(), Some(0));
    loop {
        let request = match polling {
            Some(_) => requests.try_recv(),
            None => requests.recv().map_err(|_| TryRecvError::Disconnected),
        };
        match request {
            Ok(Request::Poll { most, uncommitted }) => {
                if polling == Some(0) {
                    let _ = consumer.assignment().and_then(|assignment| consumer.resume(&assignment));
                }
                (polling, context.state().uncommitted) = (Some(most), uncommitted);
            }
            Ok(Request::Seek(offsets)) => offsets.into_iter().for_each(|offset| seek(consumer, offset)),
            Ok(Request::Commit(offsets)) => {
                let offsets = context.commit(consumer, offsets);
                context.reporter.report(Observation::Committed { member: context.member, offsets, was_asked: true });
            }
            Err(TryRecvError::Empty) => polling = polling.filter(|&most| !poll(consumer, most)),
            Err(TryRecvError::Disconnected) => return context.state().uncommitted.clear(),
        }
    }
}

/// A partition that has just been taken away needs no seek.
fn seek(consumer: &BaseConsumer<MemberContext>, ((topic, number), offset): (TopicPartition, u64)) {
    let _ = consumer.seek(consumer.context().name(topic), number as i32, Offset::Offset(offset as i64), PATIENCE);
}

/// Says whether it has reported records. librdkafka hands out one at a time, so a poll is all that it has at once.
fn poll(consumer: &BaseConsumer<MemberContext>, most: usize) -> bool {
    let (context, mut wait) = (consumer.context(), LOOK);
    while let Some(polled) = consumer.poll(std::mem::take(&mut wait)) {
        match polled.map(|it| ((context.topics[it.topic()], it.partition() as usize), it.offset() as u64)) {
            Ok(record) if most == 0 => {
                let mut partition = TopicPartitionList::new();
                partition.add_partition(context.name(record.0.0), record.0.1 as i32);
                let _ = consumer.pause(&partition);
                seek(consumer, record);
            }
            Ok(record) => {
                let mut state = context.state();
                state.records.push(record);
                if state.records.len() == most {
                    break;
                }
            }
            Err(error) => context.note_error(error),
        }
    }
    let records = std::mem::take(&mut context.state().records);
    !records.is_empty() && {
        context.reporter.report(Observation::Polled { member: context.member, records });
        true
    }
}
