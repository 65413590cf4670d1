//! A Kafka broker: the log, and the coordinator of consumer groups.

mod assignor;
mod group;
mod protocol;
mod standing;

use std::collections::VecDeque;

use self::group::Group;
use crate::base::time::Time;
use crate::base::timers::Timers;
use crate::brokers::kafka::protocol::Notification;
use crate::brokers::log::{Log, LogNode, ProducerRules};
use crate::engine::broker::BrokerNode;
use crate::engine::client::Backlog;
use crate::engine::metrics::Census;
use crate::engine::port::SubscriptionId;
use crate::engine::world::RunContext;
use crate::scenario::timeline::DueEvents;
use crate::scenario::variable::Owner;

pub struct Kafka {
    log: Log,
    members: Vec<GroupMember>,
    notifications: VecDeque<(u64, Notification)>,
    /// One for each consumer.
    groups: Vec<Group>,
    /// One for each of the log's partitions.
    claims: Vec<Claim>,
    timers: Timers<Timer>,
    /// Until the run begins, groups form at once.
    begun: bool,
}

struct GroupMember {
    consumer: usize,
    instance: u32,
    /// Its name to the recorder.
    subscription: SubscriptionId,
    state: MemberState,
    partitions: Vec<usize>,
    /// Whether it has asked to join the rebalance that is under way.
    joined: bool,
    /// Whether it knows that some of its partitions are meant for others.
    must_revoke: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MemberState {
    /// It has yet to be given an assignment.
    New,
    Assigned,
    /// Out of the group for not polling, until it polls again.
    Evicted,
    /// Crashed, though the group does not know.
    Silent,
    Left,
}

#[derive(Clone, Copy, Default)]
struct Claim {
    owner: Option<usize>,
    /// The member that the latest assignment gives it to.
    target: Option<usize>,
    /// Whether the group has no offset for it, because it was added in the run.
    is_new: bool,
}

#[derive(Clone, Copy, Debug)]
enum Timer {
    SessionEnds(u32),
    /// A group's rebalance may have waited as long as it will.
    RoundEnds(u32),
    /// A group's members hear from the coordinator.
    Heartbeat(u32),
    /// A group's rebalance may be able to complete.
    Sync(u32),
    /// A group has changed, and the recorder has yet to hear of it.
    Review(u32),
}

impl Kafka {
    pub fn new(ctx: &RunContext, producers: ProducerRules) -> Self {
        let log = Log::new(ctx, producers);
        Self {
            claims: vec![Claim::default(); log.partitions.len()],
            log,
            members: Vec::new(),
            notifications: VecDeque::new(),
            groups: ctx.settings.consumers.iter().map(|_| Group::default()).collect(),
            timers: Timers::default(),
            begun: false,
        }
    }

    fn notify(&mut self, ctx: &mut RunContext, member: usize) {
        self.notifications.push_back((ctx.new_rank(), Notification::GroupChanged { member }));
    }

    fn retry_topic(&mut self, ctx: &RunContext, consumer: usize, queue: usize, wait: Time) -> usize {
        let owner = self.groups[consumer].leader;
        *self.groups[consumer].retry_topics.entry((queue, wait)).or_insert_with(|| {
            self.claims.push(Claim { owner, target: owner, is_new: false });
            self.log.add_retry_partition(ctx, queue, consumer)
        })
    }
}

impl LogNode for Kafka {
    fn log(&self) -> &Log {
        &self.log
    }

    fn log_mut(&mut self) -> &mut Log {
        &mut self.log
    }
}

impl BrokerNode for Kafka {
    const BACKLOG: Backlog = Backlog::Lag;

    fn begin(&mut self, ctx: &mut RunContext) {
        (0..self.groups.len()).for_each(|consumer| self.assign(ctx, consumer));
        self.begun = true;
    }

    fn next_due(&self) -> Time {
        self.log.next_due().min(self.timers.next_due())
    }

    fn next_rank(&self) -> u64 {
        if self.log.next_due() <= self.timers.next_due() { 0 } else { self.timers.next_rank() }
    }

    fn fire(&mut self, ctx: &mut RunContext) {
        if self.log.next_due() <= ctx.now() {
            return self.log.fire(ctx);
        }
        match self.timers.pop().map(|(_, timer)| timer) {
            Some(Timer::SessionEnds(index)) => self.drop_if_silent(ctx, index as usize),
            Some(Timer::RoundEnds(consumer)) => self.drop_latecomers(ctx, consumer as usize),
            Some(Timer::Heartbeat(consumer)) => self.heartbeat(ctx, consumer as usize),
            Some(Timer::Sync(consumer)) => self.complete_rebalance(ctx, consumer as usize),
            Some(Timer::Review(consumer)) => self.review(ctx, consumer as usize),
            None => {}
        }
    }

    fn apply_events(&mut self, ctx: &mut RunContext, events: &DueEvents) {
        self.log.apply_events(ctx, events);
        self.claims.resize(self.log.partitions.len(), Claim { is_new: true, ..Claim::default() });
        for variable in
            events.changed.iter().filter(|variable| (variable.owner, variable.key()) == (Owner::Topic, "partitions"))
        {
            for consumer in ctx.settings.groups_of(variable.index) {
                self.start_rebalance(ctx, consumer);
            }
        }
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
