//! RocketMQ's classic push consumer in clustering mode. It knows the broker only as a
//! [`RocketMqProtocol`](super::protocol::RocketMqProtocol).

mod consume;
mod pull;
mod rebalance;

use std::collections::{BTreeMap, VecDeque};

use crate::base::time::{NEVER, Time};
use crate::base::timers::Timers;
use crate::brokers::log::member::{Member, MemberIndex, publish};
use crate::brokers::log::{Fetched, LogProtocol, ProducerRules};
use crate::brokers::rocketmq::server::RocketMq;
use crate::engine::broker::{ClientLibrary, Connection};
use crate::engine::metrics::Census;
use crate::engine::port::{Command, Control};
use crate::engine::world::RunContext;
use crate::scenario::lanes::pick_shard;
use crate::scenario::timeline::DueEvents;
use crate::scenario::variable::Owner;

#[derive(Default)]
pub struct RocketMqClient {
    members: MemberIndex,
    clients: Vec<PushConsumer>,
    /// One for each consumer.
    groups: Vec<GroupSchedule>,
    /// One for each of the log's partitions, which RocketMQ calls queues.
    buffers: Vec<Buffer>,
    timers: Timers<Timer>,
    begun: bool,
}

struct PushConsumer {
    member: Member,
    /// What waits for a thread, from all its queues. An orderly queue has only its next message here.
    pool: VecDeque<Fetched>,
    /// How many of its threads have a message or a batch.
    working: usize,
    started: Time,
    sweep_set: bool,
    /// The receipts of handlers whose messages the sweep has handed back. Their results are ignored.
    swept: Vec<u32>,
}

struct GroupSchedule {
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

/// A key is a Java integer, whose hash code is itself.
pub const PRODUCER: ProducerRules = ProducerRules {
    partitioner: |_, cursor, record, queues| pick_shard(queues, record.key, &mut cursor.choices),
    consumers_refresh: |_, _| 0,
};

impl RocketMqClient {
    pub fn new(ctx: &RunContext) -> Self {
        let group = |_| GroupSchedule { unsaved: Vec::new(), last_rebalance: None, next_rebalance: NEVER };
        Self { groups: ctx.settings.consumers.iter().map(group).collect(), ..Self::default() }
    }
}

impl ClientLibrary for RocketMqClient {
    type Node = RocketMq;

    fn receive(&mut self, ctx: &mut RunContext, broker: &mut Connection<Self::Node>) {
        while let Some(queue) = broker.next_readable() {
            self.wake(ctx.now(), queue);
        }
    }

    fn begin(&mut self, ctx: &mut RunContext, broker: &mut Connection<Self::Node>) {
        self.buffers.resize_with(broker.partition_count(), Buffer::default);
        (0..self.groups.len()).for_each(|consumer| self.rebalance(ctx, broker, consumer));
        self.begun = true;
    }

    fn handle_command(&mut self, ctx: &mut RunContext, broker: &mut Connection<Self::Node>, command: Command) {
        match command {
            Command::Publish { producer, first, count } => publish(ctx, broker, producer, first, count),
            Command::Subscribe { .. } => {
                self.members.subscribe(ctx, command).into_iter().for_each(|member| self.admit(ctx, broker, member))
            }
            Command::Republish { subscription, envelope, to } => {
                self.clients[self.members.member(subscription)].member.republish(ctx, broker, envelope, to);
            }
            Command::Settle { subscription, receipt, outcome } => {
                self.settle(ctx, broker, self.members.member(subscription), receipt, outcome)
            }
            Command::Control { subscription, control } => {
                let index = self.members.member(subscription);
                self.clients[index].member.stopping |= control == Control::Drain;
                self.feed_threads(ctx, broker, index);
            }
            Command::Cancel { .. } => {}
            Command::Close { subscription } => self.close(ctx, broker, self.members.member(subscription)),
        }
    }

    fn next_due(&self) -> Time {
        self.timers.next_due()
    }

    fn fire(&mut self, ctx: &mut RunContext, broker: &mut Connection<Self::Node>) {
        match self.timers.pop().map(|(_, timer)| timer) {
            Some(Timer::Pull(queue)) => self.pull(ctx, broker, queue as usize),
            Some(Timer::SaveOffsets(consumer)) => self.save_offsets(ctx, broker, consumer as usize),
            Some(Timer::Rebalance(consumer)) if self.groups[consumer as usize].next_rebalance == ctx.now() => {
                self.rebalance(ctx, broker, consumer as usize);
            }
            Some(Timer::Sweep(index)) => self.sweep(ctx, broker, index as usize),
            Some(Timer::Resume { queue, epoch }) if broker.describe(queue as usize).epoch == epoch => {
                self.buffers[queue as usize].taken = false;
                self.advance_orderly(ctx, broker, queue as usize, false);
            }
            Some(Timer::Rebalance(_) | Timer::Resume { .. }) | None => {}
        }
    }

    fn apply_events(&mut self, ctx: &mut RunContext, broker: &mut Connection<Self::Node>, events: &DueEvents) {
        self.buffers.resize_with(broker.partition_count(), Buffer::default);
        for variable in
            events.changed.iter().filter(|variable| (variable.owner, variable.key()) == (Owner::Topic, "partitions"))
        {
            for consumer in ctx.settings.groups_of(variable.index) {
                self.plan_periodic_rebalance(ctx.now(), consumer);
                self.report_owners(ctx, broker, consumer);
            }
        }
        for occurrence in &events.started {
            if let Some(rewind) = ctx.settings.events[occurrence.event].rewind {
                self.rewind(ctx, broker, rewind.consumer, rewind.to);
            }
        }
        self.receive(ctx, broker);
        if events.ended.iter().any(|ended| ctx.settings.events[ended.event].restart.is_some()) {
            (0..self.buffers.len()).for_each(|queue| self.wake(ctx.now(), queue));
        }
        if events.changed.iter().any(|variable| matches!(variable.key(), "threads" | "batch.size")) {
            (0..self.clients.len()).for_each(|index| self.feed_threads(ctx, broker, index));
        }
    }

    fn census(&self, census: &mut Census) {
        self.clients.iter().for_each(|client| client.member.census(census));
    }
}
