//! A RocketMQ broker: the log, each group's members and retry topic, and the locks on orderly queues.

use std::collections::BTreeMap;

use crate::base::time::{SECOND, Time};
use crate::brokers::log::{Append, Destination, Fetched, Log, LogNode, LogProtocol, ProducerRules, Sender};
use crate::brokers::rocketmq::protocol::RocketMqProtocol;
use crate::engine::broker::{BrokerNode, Connection};
use crate::engine::client::Backlog;
use crate::engine::metrics::Census;
use crate::engine::world::RunContext;
use crate::scenario::Consumer;
use crate::scenario::timeline::DueEvents;

const LOCK_LIFE: Time = 60 * SECOND;

pub struct RocketMq {
    log: Log,
    /// For each consumer, by instance number, which stands for the order of their ids.
    members: Vec<Vec<(u32, usize)>>,
    retry_queues: Vec<Vec<usize>>,
    /// By queue. No other client gets it until a crashed one's lock has lapsed.
    locked_until: BTreeMap<usize, Time>,
}

impl RocketMq {
    pub fn new(ctx: &RunContext, producers: ProducerRules) -> Self {
        let (mut log, consumers) = (Log::new(ctx, producers), &ctx.settings.consumers);
        let add_queues = |(index, consumer): (usize, &Consumer)| {
            consumer.from.iter().map(|&queue| log.add_retry_partition(ctx, queue, index)).collect()
        };
        let retry_queues = consumers.iter().enumerate().map(add_queues).collect();
        Self { log, members: vec![Vec::new(); consumers.len()], retry_queues, locked_until: BTreeMap::new() }
    }
}

impl RocketMqProtocol for Connection<RocketMq> {
    fn register(&mut self, consumer: usize, instance: u32, member: usize) {
        let members = &mut self.node.members[consumer];
        members.insert(members.partition_point(|other| other.0 <= instance), (instance, member));
    }

    fn unregister(&mut self, consumer: usize, member: usize) {
        self.node.members[consumer].retain(|other| other.1 != member);
    }

    fn members(&self, consumer: usize) -> Vec<usize> {
        self.node.members[consumer].iter().map(|member| member.1).collect()
    }

    fn retry_queues(&self, consumer: usize) -> &[usize] {
        &self.node.retry_queues[consumer]
    }

    fn send_back(&mut self, consumer: usize, fetched: Fetched, due: Time) {
        let mut queues = self.retry_queues(consumer).iter().copied();
        let partition = queues.find(|&queue| self.describe(queue).lane == fetched.lane).expect("each topic has one");
        let to = Destination::RetryQueue { partition, reconsumed: fetched.reconsumed.saturating_add(1) };
        self.produce_at(due, Append { envelope: fetched.envelope, to, sender: Sender::Consumer(consumer as u32) });
    }

    fn abandon_lock(&mut self, queue: usize, renewed: Time) {
        self.node.locked_until.insert(queue, renewed + LOCK_LIFE);
    }

    fn is_locked(&self, queue: usize, now: Time) -> bool {
        self.node.locked_until.get(&queue).is_some_and(|&until| until > now)
    }
}

impl LogNode for RocketMq {
    fn log(&self) -> &Log {
        &self.log
    }

    fn log_mut(&mut self) -> &mut Log {
        &mut self.log
    }
}

impl BrokerNode for RocketMq {
    const BACKLOG: Backlog = Backlog::Lag;

    fn next_due(&self) -> Time {
        self.log.next_due()
    }

    fn fire(&mut self, ctx: &mut RunContext) {
        self.log.fire(ctx);
    }

    fn apply_events(&mut self, ctx: &mut RunContext, events: &DueEvents) {
        self.log.apply_events(ctx, events);
    }

    fn observe(&self, ctx: &mut RunContext) {
        self.log.observe(ctx);
    }

    fn census(&self, census: &mut Census) {
        self.log.census(census);
    }

    fn buffered(&self) -> usize {
        self.log.in_transit()
    }
}
