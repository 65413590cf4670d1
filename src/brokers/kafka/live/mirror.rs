//! Answers the poll loop from a copy of the real log, and passes its requests on to the real clients.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::sync::mpsc::{Sender as Requests, channel};
use std::thread::JoinHandle;

use slab::Slab;

use super::member::{self, MemberContext, Offsets, Request, Standing};
use super::producer::RecordSender;
use super::session::Names;
use super::{KafkaSession, Observation, TopicPartition, support};
use crate::base::random::Draw;
use crate::base::time::Time;
use crate::brokers::kafka::client::PRODUCER;
use crate::brokers::kafka::protocol::{Departure, KafkaProtocol, Notification, RetryTopic};
use crate::brokers::kafka::settings::{Commit, KafkaGroup};
use crate::brokers::log::{Append, Destination, Fetched, Log, LogProducer, LogProtocol, PartitionInfo, Seek, Sender};
use crate::engine::broker::Connection;
use crate::engine::live::Reporter;
use crate::engine::metrics::Worker;
use crate::engine::port::{Envelope, SubscriptionId};
use crate::engine::world::RunContext;

/// More producers than this share clients, each of which costs several threads.
const SENDERS_MAX: usize = 32;

pub struct Mirror<'a> {
    session: &'a KafkaSession,
    names: &'a Names,
    reporter: Reporter<Observation>,
    /// It has a record once the broker has confirmed it, and an offset once the broker has taken the commit.
    pub log: Connection<Log>,
    /// For each of the log's partitions, its real one and its owner.
    pub places: Vec<(TopicPartition, Option<usize>)>,
    /// The last is for what consumers send.
    pub senders: Vec<RecordSender>,
    /// By ticket, the records that are not in the log yet.
    pub unwritten: Slab<Append>,
    /// The tickets of those for which their client has had no room.
    pub unsent: VecDeque<usize>,
    /// For each partition, its end, and the tickets of the records past it whose reports have overtaken another's.
    pub ends: BTreeMap<TopicPartition, (u64, BTreeMap<u64, usize>)>,
    /// It does not compress.
    payload: Vec<u8>,
    pub members: Vec<RealMember>,
    /// For each consumer, its members that are alive.
    pub groups: Vec<Vec<usize>>,
    pub is_settled: Vec<bool>,
    /// For each consumer, the instance that had each partition when all last had an owner.
    pub settled_owners: Vec<Vec<u32>>,
    pub has_started: Arc<AtomicBool>,
    pub notifications: VecDeque<(u64, Notification)>,
    /// The members that have seeks or commits to send.
    pending: Vec<usize>,
}

pub struct RealMember {
    pub consumer: usize,
    pub instance: u32,
    pub subscription: SubscriptionId,
    /// `None` once it has gone.
    pub requests: Option<Requests<Request>>,
    pub thread: Option<JoinHandle<()>>,
    pub standing: Arc<Standing>,
    pub partitions: Vec<usize>,
    /// What its thread has polled, and the poll loop has not taken.
    pub polled: VecDeque<(usize, u64)>,
    /// The `most` of the poll that its thread is in.
    pub polling: Option<usize>,
    pub commits_awaited: usize,
    seeks: BTreeMap<TopicPartition, u64>,
    commits: BTreeMap<TopicPartition, u64>,
}

impl RealMember {
    fn request(&self, request: Request) {
        let _ = self.requests.as_ref().map(|requests| requests.send(request));
    }
}

impl<'a> Mirror<'a> {
    pub fn connect(
        ctx: &RunContext,
        session: &'a KafkaSession,
        names: &'a Names,
        reporter: Reporter<Observation>,
    ) -> Result<Self, String> {
        let (scenario, log) = (&ctx.settings, Log::new(ctx, PRODUCER));
        let settings = scenario.producers.iter().take(SENDERS_MAX).map(|producer| producer.own.or_default());
        let connect = |own| RecordSender::connect(session, own, &Vec::from_iter(&names.topics), reporter.clone());
        let senders = settings.chain([LogProducer::default()]).map(connect).collect::<Result<_, _>>();
        let topic_of = |lane: usize| scenario.topic_of(scenario.lanes().all[lane].queue);
        let largest = scenario.producers.iter().map(|producer| producer.size).max().unwrap_or(0);
        Ok(Self {
            senders: senders.map_err(|error| error.to_string())?,
            places: log.partitions.iter().map(|it| ((topic_of(it.lane), it.number.unwrap_or(0)), None)).collect(),
            log: Connection::new(log, 0),
            session,
            names,
            reporter,
            unwritten: Slab::new(),
            unsent: VecDeque::new(),
            ends: BTreeMap::new(),
            payload: (0..largest).map(|index| Draw(0).and(index).0 as u8).collect(),
            members: Vec::new(),
            groups: vec![Vec::new(); scenario.consumers.len()],
            is_settled: vec![true; scenario.consumers.len()],
            settled_owners: vec![Vec::new(); scenario.consumers.len()],
            has_started: Arc::default(),
            notifications: VecDeque::new(),
            pending: Vec::new(),
        })
    }

    /// Sends what the clients have room for, in order.
    pub fn send_unsent(&mut self, ctx: &RunContext) {
        while let Some(&ticket) = self.unsent.front() {
            let Append { envelope, to: Destination::Topic { topic, number: Some(number) }, sender } =
                self.unwritten[ticket]
            else {
                unreachable!("`produce` has picked its partition");
            };
            let others = self.senders.len() - 1;
            let sender =
                &self.senders[if let Sender::Producer(index) = sender { index as usize % others } else { others }];
            let (key, size) = (ctx.recorder.message(envelope.message).key(), ctx.size_of(envelope.message) as usize);
            if !sender.send(ticket, (&self.names.topics[topic], number), key, &self.payload[..size]) {
                return;
            }
            self.unsent.pop_front();
        }
    }

    /// Sends the seeks and commits of one step together.
    pub fn flush(&mut self) {
        for index in self.pending.drain(..) {
            let member = &mut self.members[index];
            let [seeks, commits] =
                [&mut member.seeks, &mut member.commits].map(|it| Offsets::from_iter(std::mem::take(it)));
            if !seeks.is_empty() {
                member.request(Request::Seek(seeks));
            }
            if !commits.is_empty() {
                member.commits_awaited += 1;
                member.request(Request::Commit(commits));
            }
        }
    }

    fn owner_with_requests(&mut self, partition: usize) -> Option<&mut RealMember> {
        let owner = self.places[partition].1?;
        self.pending.push(owner);
        Some(&mut self.members[owner])
    }
}

impl LogProtocol for Mirror<'_> {
    fn round_trip(&self) -> Time {
        0
    }

    fn is_up(&self) -> bool {
        true
    }

    fn partition_count(&self) -> usize {
        self.log.partition_count()
    }

    fn partitions_of(&self, ctx: &RunContext, consumer: usize) -> Vec<Vec<usize>> {
        self.log.partitions_of(ctx, consumer)
    }

    fn describe(&self, partition: usize) -> PartitionInfo {
        self.log.describe(partition)
    }

    fn offset_at(&self, partition: usize, time: Time) -> u64 {
        self.log.offset_at(partition, time)
    }

    /// The partition is picked by the Java client's rule, which is not librdkafka's.
    fn produce(&mut self, ctx: &RunContext, first: Append, count: u32) {
        for message in (first.envelope.message..).take(count as usize) {
            let envelope = Envelope { message, ..first.envelope };
            let (topic, number) = match first.to {
                Destination::Topic { topic, number } => {
                    let number = number.filter(|&number| number < ctx.settings.topics[topic].partitions as usize);
                    (
                        topic,
                        number.unwrap_or_else(|| self.log.node.choose_partition(ctx, topic, envelope, first.sender)),
                    )
                }
                Destination::Partition(partition) | Destination::RetryQueue { partition, .. } => {
                    self.places[partition].0
                }
            };
            let to = Destination::Topic { topic, number: Some(number) };
            self.unsent.push_back(self.unwritten.insert(Append { envelope, to, ..first }));
        }
        self.send_unsent(ctx);
    }

    fn produce_at(&mut self, _: Time, _: Append) {
        unreachable!("live mode refuses retry topics");
    }

    fn next_readable(&mut self) -> Option<usize> {
        let is_awaited = |this: &Self, partition: usize| {
            this.places[partition].1.is_some_and(|it| !this.members[it].polled.is_empty())
        };
        while let Some(partition) = self.log.next_readable() {
            if is_awaited(self, partition) {
                return Some(partition);
            }
        }
        None
    }

    fn fetch(&mut self, ctx: &mut RunContext, partition: usize) -> Option<Fetched> {
        self.log.fetch(ctx, partition)
    }

    fn commit(&mut self, _: &mut RunContext, partition: usize, offset: u64) {
        let (place, is_new) = (self.places[partition].0, offset != self.describe(partition).committed);
        if let Some(owner) =
            self.owner_with_requests(partition).filter(|owner| is_new || owner.commits.contains_key(&place))
        {
            owner.commits.insert(place, offset);
        }
    }

    fn seek(&mut self, ctx: &mut RunContext, partition: usize, seek: Seek) {
        self.log.seek(ctx, partition, seek);
        let (place, position) = (self.places[partition].0, self.describe(partition).position);
        if let Some(owner) = self.owner_with_requests(partition) {
            owner.polled.retain(|record| record.0 != partition);
            owner.seeks.insert(place, position);
        }
    }

    fn trim(&mut self, ctx: &mut RunContext, partition: usize) {
        self.log.trim(ctx, partition);
    }

    fn hand_over(&mut self, ctx: &mut RunContext, fetched: Fetched, worker: Worker) {
        self.log.hand_over(ctx, fetched, worker);
    }

    fn take_back(&mut self, ctx: &mut RunContext, fetched: Fetched, worker: Worker) {
        self.log.take_back(ctx, fetched, worker);
    }
}

impl KafkaProtocol for Mirror<'_> {
    fn register(&mut self, ctx: &mut RunContext, consumer: usize, instance: u32, subscription: SubscriptionId) {
        let (index, settings) = (self.members.len(), &ctx.settings.consumers[consumer]);
        let mut config = self.session.endpoint.config();
        member::configure(&mut config, settings.own());
        // An assignor sorts the members by their ids.
        config.set("group.id", &self.names.groups[consumer]).set("client.id", format!("queuelab-{instance:07}"));
        if settings.own::<KafkaGroup>().is_static {
            config.set("group.instance.id", format!("queuelab-{instance:07}"));
        } else if support::may_crash(&ctx.settings, consumer, instance, ctx.now()) {
            // A static member closes without a word. With an id that never returns, the broker sees a crash.
            config.set("group.instance.id", format!("queuelab-{instance:07}-{index}"));
        }
        let topics = settings.from.iter().map(|&queue| ctx.settings.topic_of(queue));
        let standing = Arc::new(Standing { partitions: AtomicIsize::new(-1), has_failed: AtomicBool::new(false) });
        let context = MemberContext {
            member: index,
            topics: topics.map(|topic| (self.names.topics[topic].clone(), topic)).collect(),
            reporter: self.reporter.clone(),
            standing: standing.clone(),
            has_started: self.has_started.clone(),
            state: Default::default(),
        };
        let (requests, receiver) = channel();
        self.members.push(RealMember {
            consumer,
            instance,
            subscription,
            requests: Some(requests),
            thread: Some(std::thread::spawn(move || member::run(&config, context, &receiver))),
            standing,
            partitions: Vec::new(),
            polled: VecDeque::new(),
            polling: Some(0),
            commits_awaited: 0,
            seeks: BTreeMap::new(),
            commits: BTreeMap::new(),
        });
        self.groups[consumer].push(index);
    }

    /// librdkafka does this inside its poll.
    fn follow_group(&mut self, _: &mut RunContext, _: usize) {}

    fn poll(&mut self, ctx: &mut RunContext, index: usize, most: usize, records: &mut VecDeque<Fetched>) {
        // A record can reach a consumer before its producer has heard where it is.
        while records.len() < most
            && let Some(&(partition, offset)) = self.members[index].polled.front()
            && offset < self.describe(partition).end
        {
            self.members[index].polled.pop_front();
            let known = self.describe(partition);
            // The real offset wins, as when the answer to a commit was lost.
            if offset != known.position && offset >= known.start {
                self.log.seek(ctx, partition, Seek::Restart(offset));
            }
            records.extend((offset >= known.start).then(|| self.log.fetch(ctx, partition)).flatten());
        }
        let member = &self.members[index];
        if records.is_empty() && (most == 0 || member.polled.is_empty()) && member.polling != Some(most) {
            let commits_late = ctx.settings.consumers[member.consumer].own::<KafkaGroup>().commit == Commit::Auto;
            let owned = member.partitions.iter().filter(|_| commits_late);
            let uncommitted =
                owned.map(|&partition| (self.places[partition].0, self.describe(partition).position)).collect();
            self.flush();
            self.members[index].polling = Some(most);
            self.members[index].request(Request::Poll { most, uncommitted });
        }
    }

    fn is_committing(&self, member: usize) -> bool {
        self.members[member].commits_awaited + self.members[member].commits.len() > 0
    }

    fn leave(&mut self, ctx: &mut RunContext, index: usize, how: Departure) {
        // librdkafka leaves by itself after a slow poll, and says so at the next.
        if how != Departure::PollTimeout {
            self.flush();
            let member = &mut self.members[index];
            member.requests = None;
            let consumer = member.consumer;
            self.groups[consumer].retain(|&other| other != index);
            self.review(ctx, consumer, false);
        }
    }

    fn assignment(&self, member: usize) -> &[usize] {
        &self.members[member].partitions
    }

    fn owner(&self, partition: usize) -> Option<usize> {
        self.places[partition].1
    }

    fn members(&self, consumer: usize) -> &[usize] {
        &self.groups[consumer]
    }

    fn retry_partition(&mut self, _: &RunContext, _: usize, _: RetryTopic, _: usize) -> usize {
        unreachable!("live mode refuses retry topics");
    }

    fn next_notification(&mut self) -> Option<(u64, Notification)> {
        self.notifications.pop_front()
    }
}
