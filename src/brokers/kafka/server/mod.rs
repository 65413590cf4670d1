//! Kafka's consumer groups, with the Java client's poll loop and Spring Kafka's handling of failures.

mod assignor;
mod group;
mod poll;

use std::collections::{BTreeMap, VecDeque};

use self::group::Group;
use crate::base::time::Time;
use crate::base::timers::Timers;
use crate::brokers::log::member::{Member, Roll};
use crate::brokers::log::{Fetched, Log};
use crate::engine::broker::Broker;
use crate::engine::metrics::Census;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Command, Onward};
use crate::engine::world::World;
use crate::scenario::dial::Owner;
use crate::scenario::timeline::Happenings;

pub struct Kafka {
    log: Log,
    roll: Roll,
    pollers: Vec<Poller>,
    /// One for each consumer.
    groups: Vec<Group>,
    /// One for each of the log's partitions.
    claims: Vec<Claim>,
    timers: Timers<Timer>,
    /// Until the run begins, groups form at once.
    begun: bool,
}

/// A member and its poll loop.
struct Poller {
    member: Member,
    standing: Standing,
    partitions: Vec<usize>,
    /// What the last poll returned, and no thread has had yet.
    polled: VecDeque<Fetched>,
    /// By partition and offset, how often it has sought back to retry a record. Another member counts from 0.
    seeks: BTreeMap<(usize, u64), u16>,
    /// When the poll that it is working off returned.
    polled_at: Option<Time>,
    /// How many of the records in hand came from that poll, and not from a retry topic.
    working: usize,
    /// The partition that the next poll starts with, as a position in `partitions`.
    turn: usize,
    /// It waits for a commit or a fetch until then.
    paused_until: Time,
    next_auto_commit: Time,
    /// The automatic commit for which an idle member has a timer set.
    commit_planned: Time,
    /// Whether a seek has made what it fetched ahead useless.
    has_sought: bool,
    /// Whether a `Step` is set for the present instant, and whether an `Overdue` is set at all.
    woken: bool,
    watched: bool,
    /// Whether it has asked to join the rebalance that is under way.
    joined: bool,
    /// Whether it knows that some of its partitions are meant for others.
    must_revoke: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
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
    /// A retry topic has a thread of its own, and this is whether that is busy.
    in_hand: bool,
}

#[derive(Clone, Copy, Debug)]
enum Timer {
    Step(u32),
    /// A member may have gone too long without a poll.
    Overdue(u32),
    SessionEnds(u32),
    /// A group's rebalance may have waited as long as it will.
    RoundEnds(u32),
    /// A group's members hear from the coordinator.
    Heartbeat(u32),
    /// A group's rebalance may be able to complete.
    Sync(u32),
    /// A retry topic has committed a record, and may go on to the next.
    Retry(u32),
}

impl Kafka {
    pub fn new(world: &World) -> Self {
        let log = Log::new(world);
        Self {
            claims: vec![Claim::default(); log.partitions.len()],
            log,
            roll: Roll::default(),
            pollers: Vec::new(),
            groups: world.scenario.consumers.iter().map(|_| Group::default()).collect(),
            timers: Timers::default(),
            begun: false,
        }
    }

    /// Broker timers fire last in an instant, so a poll sees all that lands then.
    fn wake(&mut self, now: Time, index: usize) {
        let poller = &mut self.pollers[index];
        if poller.polled_at.is_none() && !std::mem::replace(&mut poller.woken, true) {
            self.timers.set(now, Timer::Step(index as u32));
        }
    }

    fn wake_readers(&mut self, world: &mut World) {
        while let Some(partition) = self.log.grown.pop() {
            match (self.claims[partition].owner, self.log.partitions[partition].number) {
                (Some(owner), Some(_)) => self.wake(world.now, owner),
                (Some(_), None) => self.serve_retry_topic(world, partition),
                (None, _) => {}
            }
        }
    }

    /// A record that is not yet due holds up those behind it in its retry topic.
    fn retry_later(&mut self, world: &mut World, index: usize, envelope: crate::engine::port::Envelope, wait: Time) {
        let member = &self.pollers[index].member;
        let (consumer, sender) = (member.consumer, member.sender());
        let queue = world.lanes.all[self.log.partitions[member.source_of(envelope).partition].lane].queue;
        let retry = world.scenario.consumers[consumer].retry.as_ref().expect("only a retry is delayed");
        let tier = (queue, retry.plain_wait(envelope.retries.into()) as Time);
        let owner = self.groups[consumer].leader;
        let (partition, last_due) = self.groups[consumer].retry_topics.entry(tier).or_insert_with(|| {
            self.claims.push(Claim { owner, target: owner, ..Claim::default() });
            (self.log.add_retry_partition(world, queue, consumer), 0)
        });
        *last_due = (*last_due).max(world.now + wait.max(world.scenario.broker.rtt));
        self.log.send_at(
            *last_due,
            crate::brokers::log::Append {
                envelope,
                to: crate::brokers::log::Destination::Partition(*partition),
                sender,
            },
        );
    }

    /// As if the group were stopped, reset and started again.
    fn rewind(&mut self, world: &mut World, consumer: usize, to: Time) {
        for index in self.groups[consumer].members.clone() {
            self.pollers[index].polled.drain(..).for_each(|fetched| fetched.discard(world));
            self.timers.set(world.now, Timer::Step(index as u32));
        }
        for index in self.log.read_by(world, consumer).flatten().copied().collect::<Vec<_>>() {
            let partition = &mut self.log.partitions[index];
            partition.restart_at(world, partition.offset_at(to), Loss::Skipped);
        }
    }
}

/// By the queue and the wait that each is for: its partition, and when its last record is due.
type RetryTopics = BTreeMap<(usize, Time), (usize, Time)>;

impl Broker for Kafka {
    const HAS_CLIENT_LIBRARY: bool = true;

    fn begin(&mut self, world: &mut World) {
        (0..self.groups.len()).for_each(|consumer| self.assign(world, consumer));
        self.begun = true;
    }

    fn obey(&mut self, world: &mut World, command: Command) {
        match command {
            Command::Publish { .. } => self.log.publish(world, command),
            Command::Subscribe { .. } => {
                self.roll.enrol(world, command).into_iter().for_each(|member| self.admit(world, member))
            }
            Command::Republish { subscription, envelope, to } => match (self.roll.member(subscription), to) {
                (index, Onward::Delayed(wait)) => self.retry_later(world, index, envelope, wait),
                (index, _) => self.pollers[index].member.republish(world, &mut self.log, envelope, to),
            },
            Command::Settle { subscription, receipt, outcome } => {
                self.settle(world, self.roll.member(subscription), receipt, outcome)
            }
            Command::Cancel { subscription, closing: false } => {
                self.stop_polling(world, self.roll.member(subscription))
            }
            Command::Cancel { closing: true, .. } => {}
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
            Some(Timer::Step(index)) => {
                self.pollers[index as usize].woken = false;
                self.step(world, index as usize);
            }
            Some(Timer::Overdue(index)) => self.check_poll_interval(world, index as usize),
            Some(Timer::SessionEnds(index)) => self.drop_if_silent(world, index as usize),
            Some(Timer::RoundEnds(consumer)) => self.drop_latecomers(world, consumer as usize),
            Some(Timer::Heartbeat(consumer)) => self.heartbeat(world, consumer as usize),
            Some(Timer::Sync(consumer)) => self.complete_rebalance(world, consumer as usize),
            Some(Timer::Retry(partition)) => self.serve_retry_topic(world, partition as usize),
            None => {}
        }
    }

    fn react(&mut self, world: &mut World, happenings: &Happenings) {
        self.log.react(world, happenings);
        self.claims.resize(self.log.partitions.len(), Claim { is_new: true, ..Claim::default() });
        for dial in happenings.turned.iter().filter(|dial| (dial.owner, dial.key()) == (Owner::Topic, "partitions")) {
            for consumer in world.scenario.groups_of(dial.index) {
                self.start_rebalance(world, consumer);
            }
        }
        if happenings.turned.iter().any(|dial| dial.key() == "max_poll_interval") {
            self.timers.retain(|_, timer| !matches!(timer, Timer::Overdue(_)));
            for index in (0..self.pollers.len()).filter(|&index| self.pollers[index].watched) {
                self.timers.set(world.now, Timer::Overdue(index as u32));
            }
        }
        for occurrence in &happenings.started {
            if let Some(rewind) = world.scenario.events[occurrence.event].rewind {
                self.rewind(world, rewind.consumer, rewind.to);
            }
        }
        self.wake_readers(world);
        // The broker may be back, or a consumer may have more threads.
        let turns_threads = happenings.turned.iter().any(|dial| matches!(dial.key(), "threads" | "batch.size"));
        if turns_threads || happenings.ended.iter().any(|ended| world.scenario.events[ended.event].restart.is_some()) {
            // An evicted member is in no group, and it too has to poll.
            for index in (0..self.pollers.len()).filter(|&index| !self.pollers[index].member.closed) {
                self.timers.set(world.now, Timer::Step(index as u32));
            }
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
        self.pollers.iter().for_each(|poller| poller.member.census(&self.log, census));
    }
}
