//! What Kafka and RocketMQ share: topics of partitions, each group's offsets in them, and retention.
//!
//! Each group has its own queue for a topic, and its own fork of every record. Client libraries belong to the models:
//! they buffer records and hand each to a free thread, so their link to consumers takes no time.

pub mod advice;
mod append;
pub mod capacity;
pub mod lints;
pub mod member;
mod operator;
mod partition;
mod partitioner;
pub mod settings;

use rustc_hash::FxHashMap;
use slab::Slab;

use self::operator::Replaying;
pub use self::partition::{Fetched, Partition};
use crate::base::time::{NEVER, Time};
use crate::base::timers::Timers;
use crate::engine::metrics::Census;
use crate::engine::port::{Command, Envelope, Line};
use crate::engine::world::World;

pub struct Log {
    pub partitions: Vec<Partition>,
    /// For each queue, its partitions by number.
    pub of_queue: Vec<Vec<usize>>,
    /// The partitions that have got records since their readers were last told.
    pub grown: Vec<usize>,
    /// How many restarts keep the broker down.
    pub restarts: u32,
    /// Publishes take a whole round trip here: half to the broker, and half on to a consumer.
    /// Each stands for a number of messages with consecutive ids, so that a burst takes no room.
    arriving: Line<(Append, u32)>,
    /// How many of the first have arrived.
    arrived: u32,
    /// Publishes that a Kafka client retries while the broker is down, and since when.
    buffered: Vec<(Time, Append)>,
    delayed: Slab<Append>,
    /// For each sender and topic: its current partition, and the bytes that it has sent there.
    cursors: FxHashMap<(Sender, usize), partitioner::Cursor>,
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
    /// A RocketMQ group's retry queue, with the broker's count of retries.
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
}

impl Log {
    pub fn new(world: &World) -> Self {
        let mut log = Self {
            partitions: Vec::new(),
            of_queue: vec![Vec::new(); world.scenario.queues.len()],
            grown: Vec::new(),
            restarts: 0,
            arriving: Line::new(),
            arrived: 0,
            buffered: Vec::new(),
            delayed: Slab::new(),
            cursors: FxHashMap::default(),
            ageing: vec![false; world.scenario.topics.len()],
            replays: Slab::new(),
            timers: Timers::default(),
        };
        (0..world.scenario.topics.len()).for_each(|topic| log.add_partitions(world, topic));
        log
    }

    /// Gives each group of a topic as many partitions as the topic now has.
    pub fn add_partitions(&mut self, world: &World, topic: usize) {
        let settings = &world.scenario.topics[topic];
        for &queue in &settings.queues {
            let consumer = world.scenario.consumers_of(queue).next().map(|(consumer, _)| consumer);
            for number in self.of_queue[queue].len()..settings.partitions as usize {
                self.of_queue[queue].push(self.partitions.len());
                self.partitions.push(Partition::new(world, queue, consumer, Some(number)));
            }
        }
    }

    /// Adds the one partition of a retry topic of a group, whose records count as in `queue` again.
    pub fn add_retry_partition(&mut self, world: &World, queue: usize, consumer: usize) -> usize {
        self.partitions.push(Partition::new(world, queue, Some(consumer), None));
        self.partitions.len() - 1
    }

    /// The partitions that a group reads, topic by topic, without its retry topics.
    pub fn read_by<'a>(&'a self, world: &'a World, consumer: usize) -> impl Iterator<Item = &'a [usize]> {
        world.scenario.consumers[consumer].from.iter().map(|&queue| &self.of_queue[queue][..])
    }

    /// Takes a producer's publishes. Any other command is for the model.
    pub fn publish(&mut self, world: &World, command: Command) {
        let Command::Publish { producer, first, count } = command else { return };
        let crate::scenario::Place::Queue(queue) = world.scenario.producers[producer as usize].to else { return };
        let to = Destination::Topic { topic: world.scenario.topic_of(queue), number: None };
        self.send_several(
            world,
            Append { envelope: Envelope::new(first), to, sender: Sender::Producer(producer) },
            count,
        );
    }

    pub fn send(&mut self, world: &World, append: Append) {
        self.send_several(world, append, 1);
    }

    fn send_several(&mut self, world: &World, first: Append, count: u32) {
        self.arriving.delay = world.scenario.broker.rtt;
        self.arriving.send(world.now, (first, count));
    }

    pub fn send_at(&mut self, due: Time, append: Append) {
        self.timers.set(due, Timer::Delayed(self.delayed.insert(append) as u32));
    }

    pub fn next_due(&self) -> Time {
        self.arriving.next_due().min(self.timers.next_due())
    }

    pub fn fire(&mut self, world: &mut World) {
        if self.arriving.next_due() <= world.now
            && let Some((mut append, count)) = *self.arriving.first()
        {
            append.envelope.message += self.arrived;
            self.arrived += 1;
            if self.arrived == count {
                self.arrived = 0;
                self.arriving.drop_first();
            }
            return self.arrive(world, append);
        }
        match self.timers.pop().map(|(_, timer)| timer) {
            Some(Timer::Delayed(index)) => {
                let append = self.delayed.remove(index as usize);
                self.append(world, append);
            }
            Some(Timer::Retention(topic)) => self.enforce_retention(world, topic as usize),
            Some(Timer::Replay(index)) => self.replay_next(world, index as usize),
            None => {}
        }
    }

    /// The records on their way to a partition, each of which takes more memory than one that is there.
    pub fn in_transit(&self) -> usize {
        self.arriving.len() + self.buffered.len() + self.delayed.len()
    }

    pub fn observe(&self, world: &mut World) {
        let (now, meters) = (world.now, &mut world.recorder.meters);
        meters.queues.iter_mut().for_each(|queue| queue.oldest = 0);
        for partition in &self.partitions {
            let appended = partition.oldest_waiting().unwrap_or(NEVER);
            meters.queue(partition.lane, |queue| queue.see_oldest(now.saturating_sub(appended)));
        }
    }

    pub fn census(&self, census: &mut Census) {
        for partition in &self.partitions {
            partition.waiting().for_each(|id| census.ready(id, partition.lane));
        }
        let arriving: u64 = self.arriving.in_flight().map(|(_, count)| u64::from(*count)).sum();
        census.in_transit(arriving - u64::from(self.arrived) + self.buffered.len() as u64);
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

/// The owner of each partition when members get contiguous blocks, of which the first are one larger.
pub fn in_blocks(partitions: usize, members: usize) -> impl Iterator<Item = usize> {
    (0..members.min(partitions)).flat_map(move |member| {
        std::iter::repeat_n(member, partitions / members + usize::from(member < partitions % members))
    })
}
