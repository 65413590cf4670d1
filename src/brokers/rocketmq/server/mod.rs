//! RocketMQ's classic push consumer in clustering mode, on one broker.

mod consume;
mod pull;
mod rebalance;

use std::collections::{BTreeMap, VecDeque};

use crate::base::time::{NEVER, Time};
use crate::base::timers::Timers;
use crate::brokers::log::member::{Member, Roll};
use crate::brokers::log::{Fetched, Log};
use crate::engine::broker::Broker;
use crate::engine::metrics::Census;
use crate::engine::port::Command;
use crate::engine::world::World;
use crate::scenario::dial::Owner;
use crate::scenario::timeline::Happenings;

pub struct RocketMq {
    log: Log,
    roll: Roll,
    clients: Vec<Client>,
    /// One for each consumer.
    groups: Vec<Group>,
    /// One for each of the log's partitions, which RocketMQ calls queues.
    buffers: Vec<Buffer>,
    timers: Timers<Timer>,
    begun: bool,
}

struct Client {
    member: Member,
    /// What waits for a thread, from all its queues. An orderly queue has only its next message here.
    pool: VecDeque<Fetched>,
    started: Time,
    sweep_set: bool,
    /// The receipts of handlers whose messages the sweep has handed back. Their results are ignored.
    swept: Vec<u32>,
}

struct Group {
    /// By instance number, which stands for the order of their ids.
    members: Vec<usize>,
    /// The one queue of `%RETRY%NAME`, once for each topic that the group reads.
    retry_queues: Vec<usize>,
    /// The queues whose offsets have moved since they were last sent to the broker.
    unsaved: Vec<usize>,
    last_rebalance: Option<Time>,
    next_rebalance: Time,
}

/// A queue as its client has it.
#[derive(Default)]
struct Buffer {
    owner: Option<usize>,
    /// The sizes of the messages that are pulled and not finished, by offset.
    unfinished: BTreeMap<u64, u64>,
    bytes: u64,
    pull: Pull,
    is_unsaved: bool,
    /// Orderly: the messages behind the one that has its turn.
    in_line: VecDeque<Fetched>,
    /// Orderly: whether a message has its turn, in the pool, in a handler or in the pause after a failure.
    taken: bool,
    /// Orderly: whether a handler has that message, and since when a thread has stayed with this queue.
    running: bool,
    held_since: Time,
    /// Orderly: no other client gets the queue until a crashed one's lock has lapsed.
    locked_until: Time,
    /// Orderly: it is meant for another client once the running message is done.
    moving: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Pull {
    /// A request waits at the broker for messages.
    #[default]
    Waiting,
    Planned,
    /// Put off by flow control at this time.
    Throttled(Time),
}

#[derive(Clone, Copy, Debug)]
enum Timer {
    Pull(u32),
    SaveOffsets(u32),
    Rebalance(u32),
    /// A client looks for messages that have outlasted the consume timeout.
    Sweep(u32),
    /// An orderly queue's pause after a failure ends, unless its epoch has changed.
    Resume {
        queue: u32,
        epoch: u32,
    },
}

impl RocketMq {
    pub fn new(world: &World) -> Self {
        let mut log = Log::new(world);
        let group = |(index, consumer): (usize, &crate::scenario::Consumer)| Group {
            members: Vec::new(),
            retry_queues: consumer.from.iter().map(|&queue| log.add_retry_partition(world, queue, index)).collect(),
            unsaved: Vec::new(),
            last_rebalance: None,
            next_rebalance: NEVER,
        };
        let groups = world.scenario.consumers.iter().enumerate().map(group).collect();
        let buffers = log.partitions.iter().map(|_| Buffer::default()).collect();
        Self {
            log,
            roll: Roll::default(),
            clients: Vec::new(),
            groups,
            buffers,
            timers: Timers::default(),
            begun: false,
        }
    }

    fn wake_readers(&mut self, world: &World) {
        while let Some(queue) = self.log.grown.pop() {
            self.wake(world.now, queue);
        }
    }
}

impl Broker for RocketMq {
    const HAS_CLIENT_LIBRARY: bool = true;

    fn begin(&mut self, world: &mut World) {
        (0..self.groups.len()).for_each(|consumer| self.rebalance(world, consumer));
        self.begun = true;
    }

    fn obey(&mut self, world: &mut World, command: Command) {
        match command {
            Command::Publish { .. } => self.log.publish(world, command),
            Command::Subscribe { .. } => {
                self.roll.enrol(world, command).into_iter().for_each(|member| self.admit(world, member))
            }
            Command::Republish { subscription, envelope, to } => {
                self.clients[self.roll.member(subscription)].member.republish(world, &mut self.log, envelope, to);
            }
            Command::Settle { subscription, receipt, outcome } => {
                self.settle(world, self.roll.member(subscription), receipt, outcome)
            }
            Command::Cancel { subscription, closing } => {
                self.clients[self.roll.member(subscription)].member.stopping |= !closing
            }
            Command::Close { subscription } => self.close(world, self.roll.member(subscription)),
        }
    }

    fn next_due(&self) -> Time {
        self.log.next_due().min(self.timers.next_due())
    }

    fn fire(&mut self, world: &mut World) {
        if self.log.next_due() <= world.now {
            self.log.fire(world);
            return self.wake_readers(world);
        }
        match self.timers.pop().map(|(_, timer)| timer) {
            Some(Timer::Pull(queue)) => self.pull(world, queue as usize),
            Some(Timer::SaveOffsets(consumer)) => self.save_offsets(world, consumer as usize),
            Some(Timer::Rebalance(consumer)) if self.groups[consumer as usize].next_rebalance == world.now => {
                self.rebalance(world, consumer as usize);
            }
            Some(Timer::Sweep(index)) => self.sweep(world, index as usize),
            Some(Timer::Resume { queue, epoch }) if self.log.partitions[queue as usize].epoch == epoch => {
                self.buffers[queue as usize].taken = false;
                self.advance_orderly(world, queue as usize, false);
            }
            Some(Timer::Rebalance(_) | Timer::Resume { .. }) | None => {}
        }
    }

    fn react(&mut self, world: &mut World, happenings: &Happenings) {
        self.log.react(world, happenings);
        self.buffers.resize_with(self.log.partitions.len(), Buffer::default);
        for dial in happenings.turned.iter().filter(|dial| (dial.owner, dial.key()) == (Owner::Topic, "partitions")) {
            world
                .scenario
                .groups_of(dial.index)
                .into_iter()
                .for_each(|consumer| self.plan_periodic_rebalance(world.now, consumer));
        }
        for occurrence in &happenings.started {
            if let Some(rewind) = world.scenario.events[occurrence.event].rewind {
                self.rewind(world, rewind.consumer, rewind.to);
            }
        }
        self.wake_readers(world);
        if happenings.ended.iter().any(|ended| world.scenario.events[ended.event].restart.is_some()) {
            (0..self.buffers.len()).for_each(|queue| self.wake(world.now, queue));
        }
        if happenings.turned.iter().any(|dial| matches!(dial.key(), "threads" | "batch.size")) {
            (0..self.clients.len()).for_each(|index| self.feed_threads(world, index));
        }
    }

    fn buffered(&self) -> usize {
        self.log.in_transit()
    }

    fn observe(&self, world: &mut World) {
        self.log.observe(world);
    }

    fn census(&self, census: &mut Census) {
        self.log.census(census);
        self.clients.iter().for_each(|client| client.member.census(&self.log, census));
    }
}
