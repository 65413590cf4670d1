//! What Kafka and RocketMQ share: topics of partitions, each group's offsets in them, and retention.
//!
//! Each group has its own queue for a topic, and its own fork of every record. Client libraries reach the
//! log only through [`LogProtocol`]. They share its [`member`] module.

mod append;
pub mod capacity;
pub mod lints;
pub mod member;
mod operator;
mod partition;
mod protocol;
pub mod remedies;
mod replicas;
mod rules;
mod send_buffer;
pub mod settings;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use slab::Slab;

use self::operator::Replaying;
pub use self::partition::{Fetched, Partition};
pub use self::protocol::{LogNode, LogProtocol, PartitionInfo, Seek};
pub use self::rules::{Acks, BufferLimits, Cursor, LogProducer, Outgoing, ProducerRules};
use self::send_buffer::SendBuffer;
use crate::base::random::Draw;
use crate::base::time::Time;
use crate::base::timers::Timers;
use crate::brokers::node_load::NodeLoad;
use crate::engine::jitter::VaryingDelay;
use crate::engine::metrics::Census;
use crate::engine::port::{DelayLine, Envelope};
use crate::engine::world::RunContext;

pub struct Log {
    rules: ProducerRules,
    pub partitions: Vec<Partition>,
    /// For each queue, its partitions by number.
    of_queue: Vec<Vec<usize>>,
    /// The partitions that have got records since their readers were last told.
    grown: Vec<usize>,
    /// How many restarts keep the broker down.
    restarts: u32,
    /// By node, those that are lost.
    faults: BTreeMap<usize, replicas::Fault>,
    /// Publishes take a whole round trip here: half to the broker, and half on to a consumer.
    /// Each stands for a number of messages with consecutive ids, so that a burst takes no room.
    arriving: DelayLine<(Append, u32)>,
    node_load: Option<Box<NodeLoad>>,

    /// How many of the first have arrived.
    arrived: u32,
    /// What consumers and replays have sent while the broker is down, and what a leader has yet to copy.
    buffered: Vec<Append>,
    /// One for each producer.
    send_buffers: Vec<SendBuffer>,
    /// The latest moment at which batches were begun, and the producers that began them.
    batches_begun: (Time, Vec<u32>),
    /// For each topic, when partitions were added, and how many it had before.
    growth: Vec<Vec<(Time, u64)>>,
    delayed: Slab<Append>,
    /// For each sender and topic: its current partition, and the bytes that it has sent there.
    cursors: FxHashMap<(Sender, usize), Cursor>,
    /// For each topic, whether a look at its retention is due.
    ageing: Vec<bool>,
    replays: Slab<Replaying>,
    timers: Timers<Timer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sender {
    Producer(u32),
    Consumer(u32),
    Replay,
}

#[derive(Clone, Copy, Debug)]
pub enum Destination {
    /// Every group of a topic, in the partition of this number if there is one, and otherwise by the partitioner.
    Topic { topic: usize, number: Option<usize> },
    /// One group's own partition.
    Partition(usize),
    /// A group's retry queue, with the broker's count of retries.
    RetryQueue { partition: usize, reconsumed: u16 },
}

#[derive(Clone, Copy, Debug)]
pub struct Append {
    pub envelope: Envelope,
    pub to: Destination,
    pub sender: Sender,
}

#[derive(Clone, Copy, Debug)]
enum Timer {
    Delayed(u32),
    Retention(u32),
    Replay(u32),
    /// A producer has waited long enough for a batch.
    Linger(u32),
    /// A producer may have to give up on a record.
    Expiry(u32),
}

impl Log {
    pub fn new(ctx: &RunContext, rules: ProducerRules) -> Self {
        let mut log = Self {
            rules,
            partitions: Vec::new(),
            of_queue: vec![Vec::new(); ctx.settings.queues.len()],
            grown: Vec::new(),
            restarts: 0,
            faults: BTreeMap::new(),
            arriving: DelayLine::new(),
            arrived: 0,
            node_load: NodeLoad::new(&ctx.settings),

            buffered: Vec::new(),
            batches_begun: (0, Vec::new()),
            send_buffers: ctx.settings.producers.iter().map(|_| SendBuffer::default()).collect(),
            growth: vec![Vec::new(); ctx.settings.topics.len()],
            delayed: Slab::new(),
            cursors: FxHashMap::default(),
            ageing: vec![false; ctx.settings.topics.len()],
            replays: Slab::new(),
            timers: Timers::default(),
        };
        (0..ctx.settings.topics.len()).for_each(|topic| log.add_partitions(ctx, topic));
        log.arriving.jitter = VaryingDelay::new(&ctx.settings, 0, false);
        log
    }

    /// Gives each group of a topic as many partitions as the topic now has.
    pub fn add_partitions(&mut self, ctx: &RunContext, topic: usize) {
        let settings = &ctx.settings.topics[topic];
        let before = self.of_queue[settings.queues[0]].len() as u64;
        self.growth[topic].extend((1..settings.partitions).contains(&before).then_some((ctx.now(), before)));
        for &queue in &settings.queues {
            let consumer = ctx.settings.consumers_of(queue).next().map(|(consumer, _)| consumer);
            for number in self.of_queue[queue].len()..settings.partitions as usize {
                self.of_queue[queue].push(self.partitions.len());
                self.partitions.push(Partition::new(ctx, queue, consumer, Some(number)));
            }
        }
    }

    /// Adds the one partition of a retry topic of a group, whose records count as in `queue` again.
    pub fn add_retry_partition(&mut self, ctx: &RunContext, queue: usize, consumer: usize) -> usize {
        self.partitions.push(Partition::new(ctx, queue, Some(consumer), None));
        self.partitions.len() - 1
    }

    /// The partitions that a group reads, topic by topic, without its retry topics.
    pub fn read_by<'a>(&'a self, ctx: &'a RunContext, consumer: usize) -> impl Iterator<Item = &'a [usize]> {
        ctx.settings.consumers[consumer].from.iter().map(|&queue| &self.of_queue[queue][..])
    }

    fn send(&mut self, now: Time, round_trip: Time, first: Append, count: u32) {
        self.arriving.delay = round_trip;
        self.arriving.send(now, (first, count));
    }

    fn send_at(&mut self, due: Time, append: Append) {
        self.timers.set(due, Timer::Delayed(self.delayed.insert(append) as u32));
    }

    /// The partitions that have got records since their readers were last told.
    pub fn grown(&self) -> &[usize] {
        &self.grown
    }

    pub fn next_due(&self) -> Time {
        self.arriving.next_due().min(self.timers.next_due())
    }

    pub fn fire(&mut self, ctx: &mut RunContext) {
        if self.arriving.next_due() <= ctx.now()
            && let Some((mut append, count)) = *self.arriving.first()
        {
            append.envelope.message += self.arrived;
            self.arrived += 1;
            if self.arrived == count {
                self.arrived = 0;
                self.arriving.drop_first();
            }
            return self.arrive(ctx, append);
        }
        match self.timers.pop().map(|(_, timer)| timer) {
            Some(Timer::Delayed(index)) => {
                let append = self.delayed.remove(index as usize);
                self.append(ctx, append);
            }
            Some(Timer::Retention(topic)) => self.enforce_retention(ctx, topic as usize),
            Some(Timer::Linger(producer)) => self.end_linger(ctx, producer),
            Some(Timer::Expiry(producer)) => self.expire_sends(ctx, producer),
            Some(Timer::Replay(index)) => self.replay_next(ctx, index as usize),
            None => {}
        }
    }

    /// The records on their way to a partition, each of which takes more memory than one that is there.
    pub fn in_transit(&self) -> usize {
        let held: usize = self.send_buffers.iter().map(SendBuffer::entries).sum();
        self.arriving.len() + self.buffered.len() + self.delayed.len() + held
    }

    pub fn observe(&self, ctx: &mut RunContext) {
        ctx.recorder.clear_observations();
        for partition in &self.partitions {
            if let Some(appended) = partition.oldest_waiting() {
                ctx.recorder.saw_waiting(partition.lane, appended);
            }
        }
    }

    pub fn census(&self, census: &mut Census) {
        for partition in &self.partitions {
            partition.waiting().for_each(|id| census.ready(id, partition.lane));
        }
        let arriving: u64 = self.arriving.in_flight().map(|(_, count)| u64::from(*count)).sum();
        census.in_transit(arriving - u64::from(self.arrived) + self.buffered.len() as u64);
        census.in_transit(self.send_buffers.iter().map(SendBuffer::messages).sum());
        for (_, append) in &self.delayed {
            match append.to {
                Destination::Partition(partition) | Destination::RetryQueue { partition, .. } => {
                    census.near(append.envelope.message, self.partitions[partition].lane)
                }
                Destination::Topic { .. } => census.in_transit(1),
            }
        }
    }
}

/// When a client last refreshed its metadata, or 0. It started long ago, so its period has a phase of its own.
pub fn last_refresh(ctx: &RunContext, client: &[&str], period: Time) -> Time {
    if period == 0 {
        return ctx.now();
    }
    next_refresh(ctx, client, period).saturating_sub(period)
}

/// When a client next refreshes its metadata.
pub fn next_refresh(ctx: &RunContext, client: &[&str], period: Time) -> Time {
    let phase = Draw::named(ctx.settings.seed, &[client, &["metadata"]].concat()).below(period);
    ctx.now() + period - (ctx.now() + phase) % period
}

/// The owner of each partition when members get contiguous blocks, of which the first are one larger.
pub fn in_blocks(partitions: usize, members: usize) -> impl Iterator<Item = usize> {
    (0..members.min(partitions)).flat_map(move |member| {
        std::iter::repeat_n(member, partitions / members + usize::from(member < partitions % members))
    })
}
