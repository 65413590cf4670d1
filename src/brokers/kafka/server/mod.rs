//! A Kafka broker: the log, and the coordinator of consumer groups.

mod assignor;
mod fetch;
mod group;
mod protocol;
mod retry_topics;
mod standing;
mod static_members;

use std::collections::VecDeque;

use self::fetch::FetchSession;
use self::group::Group;
use crate::base::time::Time;
use crate::base::timers::Timers;
use crate::brokers::kafka::protocol::{Departure, Notification};
use crate::brokers::kafka::settings::{Assignor, KafkaGroup};
use crate::brokers::log::{Log, LogNode, ProducerRules, next_refresh};
use crate::engine::broker::BrokerNode;
use crate::engine::client::Backlog;
use crate::engine::metrics::Census;
use crate::engine::port::SubscriptionId;
use crate::engine::world::RunContext;
use crate::scenario::timeline::{DueEvents, Occurrence};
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
    session: FetchSession,
    /// Why it has gone silent, and when the coordinator gives up on it.
    absence: Option<(Departure, Time)>,
    /// A new member with the same `group.instance.id`.
    successor: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MemberState {
    /// It has yet to be given an assignment.
    New,
    Assigned,
    /// Out of the group for not polling, until it polls again.
    Evicted,
    /// It sends no heartbeats, but the group does not know: it has crashed, or it is a static member that is away.
    Silent,
    /// A static member whose id is still taken.
    Standby,
    Left,
}

#[derive(Clone, Copy, Default)]
struct Claim {
    owner: Option<usize>,
    /// The member that the latest assignment gives it to.
    target: Option<usize>,
    /// Whether the group has no offset for it yet.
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
    /// A group's leader finds new partitions.
    Metadata(u32),
    /// A member's fetch has come back, or has given up.
    MayPoll(u32),
    /// A record has landed for the fetch of a member that is at work.
    Answer(u32),
    /// Something may have fallen due after the loss of a node.
    Nodes,
}

impl Kafka {
    pub fn new(ctx: &RunContext, producers: ProducerRules) -> Self {
        let log = Log::new(ctx, producers);
        let is_new = |consumer: usize| ctx.settings.consumers[consumer].own::<KafkaGroup>().is_new;
        Self {
            claims: log
                .partitions
                .iter()
                .map(|it| Claim { is_new: it.consumer.is_some_and(is_new), ..Claim::default() })
                .collect(),
            log,
            members: Vec::new(),
            notifications: VecDeque::new(),
            groups: ctx.settings.consumers.iter().map(|_| Group::default()).collect(),
            timers: Timers::default(),
            begun: false,
        }
    }

    fn notify(&mut self, ctx: &mut RunContext, member: usize) {
        self.notifications.push_back((ctx.new_rank(), Notification::MayPoll { member }));
    }

    fn settings_of(&self, ctx: &RunContext, member: usize) -> KafkaGroup {
        ctx.settings.consumers[self.members[member].consumer].own()
    }

    fn follow_nodes(&mut self, ctx: &mut RunContext, events: &DueEvents) {
        let failures =
            |of: &[Occurrence]| Vec::from_iter(of.iter().filter_map(|it| ctx.settings.events[it.event].fail_node));
        let (ended, started) = (failures(&events.ended), failures(&events.started));
        ended.iter().for_each(|failure| self.log.restore_node(failure.node));
        for &failure in &started {
            for due in self.log.fail_node(ctx, failure) {
                self.timers.set_ranked(due, ctx.new_rank(), Timer::Nodes);
            }
        }
        if ended.len() + started.len() > 0 {
            self.review_nodes(ctx);
        }
    }

    fn review_nodes(&mut self, ctx: &mut RunContext) {
        self.log.review_nodes(ctx);
        self.plan_answers(ctx);
        // An evicted member is in no group, and it too has to poll.
        for member in 0..self.members.len() {
            if self.members[member].state != MemberState::Left {
                self.notify(ctx, member);
            }
        }
    }

    /// Another rebalance may have dealt them out already.
    fn find_new_partitions(&mut self, ctx: &mut RunContext, consumer: usize) {
        if self.log.read_by(ctx, consumer).flatten().any(|&partition| self.claims[partition].target.is_none()) {
            self.start_rebalance(ctx, consumer);
        }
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
            self.log.fire(ctx);
            return self.plan_answers(ctx);
        }
        match self.timers.pop().map(|(_, timer)| timer) {
            Some(Timer::SessionEnds(index))
                if self.members[index as usize].absence.is_some_and(|it| it.1 <= ctx.now()) =>
            {
                self.drop_if_silent(ctx, index as usize)
            }
            Some(Timer::Metadata(consumer)) => self.find_new_partitions(ctx, consumer as usize),
            Some(Timer::MayPoll(member)) => self.notify(ctx, member as usize),
            Some(Timer::Answer(member)) => self.answer_busy_member(ctx, member as usize),
            Some(Timer::RoundEnds(consumer)) => self.drop_latecomers(ctx, consumer as usize),
            Some(Timer::Heartbeat(consumer)) => self.heartbeat(ctx, consumer as usize),
            Some(Timer::Sync(consumer)) => self.complete_rebalance(ctx, consumer as usize),
            Some(Timer::Review(consumer)) => self.review(ctx, consumer as usize),
            Some(Timer::Nodes) => self.review_nodes(ctx),
            Some(Timer::SessionEnds(_)) | None => {}
        }
    }

    fn apply_events(&mut self, ctx: &mut RunContext, events: &DueEvents) {
        self.log.apply_events(ctx, events);
        self.claims.resize(self.log.partitions.len(), Claim { is_new: true, ..Claim::default() });
        self.follow_nodes(ctx, events);
        for variable in
            events.changed.iter().filter(|variable| (variable.owner, variable.key()) == (Owner::Topic, "partitions"))
        {
            for consumer in ctx.settings.groups_of(variable.index) {
                let settings = &ctx.settings.consumers[consumer];
                let due = match settings.own::<KafkaGroup>() {
                    // The broker itself assigns, so it needs no client to notice.
                    KafkaGroup { assignor: Assignor::Uniform, .. } => ctx.now(),
                    group => next_refresh(ctx, &["consumer", &settings.name], group.metadata_max_age),
                };
                self.timers.set_ranked(due, ctx.new_rank(), Timer::Metadata(consumer as u32));
            }
        }
        self.plan_answers(ctx);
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
