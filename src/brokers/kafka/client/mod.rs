//! Spring Kafka's poll loop, and its handling of failures. It knows the broker only as a [`KafkaProtocol`].

mod membership;
mod poll;
mod producer;
mod retry_topics;

use std::collections::{BTreeMap, VecDeque};

pub use self::producer::PRODUCER;
use self::retry_topics::RetryPartition;
use crate::base::time::Time;
use crate::base::timers::Timers;
use crate::brokers::kafka::protocol::KafkaProtocol;
use crate::brokers::kafka::server::Kafka;
use crate::brokers::log::Fetched;
use crate::brokers::log::member::{Member, MemberIndex, publish};
use crate::engine::broker::{ClientLibrary, Connection};
use crate::engine::metrics::Census;
use crate::engine::port::{Command, Onward};
use crate::engine::world::RunContext;
use crate::scenario::timeline::DueEvents;

#[derive(Default)]
pub struct KafkaClient {
    members: MemberIndex,
    pollers: Vec<Poller>,
    /// By partition.
    retry_partitions: BTreeMap<usize, RetryPartition>,
    timers: Timers<Timer>,
}

/// A member and its poll loop.
struct Poller {
    member: Member,
    /// What the last poll returned, and no thread has had yet.
    polled: VecDeque<Fetched>,
    /// By partition and offset, how often it has sought back to retry a record. Another member counts from 0.
    seeks: BTreeMap<(usize, u64), u16>,
    /// When the poll that it is working off returned.
    polled_at: Option<Time>,
    /// How many of the records in hand came from that poll, and not from a retry topic.
    working: usize,

    /// It waits for a commit until then.
    paused_until: Time,
    next_auto_commit: Time,
    /// The automatic commit for which an idle member has a timer set.
    commit_planned: Time,
    /// Whether it polls only to stay in the group.
    is_paused: bool,
    /// Whether it is stopping, and has finished its last poll.
    is_drained: bool,
    /// Whether a `Step` is set for the present instant, and whether an `Overdue` is set at all.
    woken: bool,
    watched: bool,
}

#[derive(Clone, Copy, Debug)]
enum Timer {
    Step(u32),
    /// A member may have gone too long without a poll.
    Overdue(u32),
    /// A retry topic has committed a record, and may go on to the next.
    Retry(u32),
}

impl KafkaClient {
    /// These timers fire last in an instant, so a poll sees all that lands then.
    fn wake(&mut self, now: Time, rank: u64, index: usize) {
        let poller = &mut self.pollers[index];
        if poller.polled_at.is_none() && !std::mem::replace(&mut poller.woken, true) {
            self.timers.set_ranked(now, rank, Timer::Step(index as u32));
        }
    }

    fn wake_readers(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol) {
        while let Some(partition) = broker.next_readable() {
            match (broker.owner(partition), broker.describe(partition).number) {
                (Some(owner), Some(_)) => self.wake(ctx.now(), ctx.new_rank(), owner),
                (Some(_), None) => self.serve_retry_topic(ctx, broker, partition),
                (None, _) => {}
            }
        }
    }

    pub fn take_command(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, command: Command) {
        match command {
            Command::Publish { producer, first, count } => publish(ctx, broker, producer, first, count),
            Command::Subscribe { .. } => {
                self.members.subscribe(ctx, command).into_iter().for_each(|member| self.admit(ctx, broker, member))
            }
            Command::Republish { subscription, envelope, to } => match (self.members.member(subscription), to) {
                (index, Onward::Delayed(wait)) => self.retry_later(ctx, broker, index, envelope, wait),
                (index, _) => self.pollers[index].member.republish(ctx, broker, envelope, to),
            },
            Command::Settle { subscription, receipt, outcome } => {
                self.settle(ctx, broker, self.members.member(subscription), receipt, outcome)
            }
            Command::Control { subscription, control } => {
                self.control(ctx, broker, self.members.member(subscription), control)
            }
            Command::Cancel { .. } => {}
            Command::Close { subscription } => self.close(ctx, broker, self.members.member(subscription)),
        }
    }

    /// Takes what the broker has to say.
    pub fn listen(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol) {
        self.read_notifications(ctx, broker);
        self.wake_readers(ctx, broker);
    }

    pub fn fire_timer(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol) {
        match self.timers.pop().map(|(_, timer)| timer) {
            Some(Timer::Step(index)) => {
                self.pollers[index as usize].woken = false;
                self.step(ctx, broker, index as usize);
            }
            Some(Timer::Overdue(index)) => self.check_poll_interval(ctx, broker, index as usize),
            Some(Timer::Retry(partition)) => self.serve_retry_topic(ctx, broker, partition as usize),
            None => {}
        }
    }

    pub fn follow_events(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, events: &DueEvents) {
        self.read_notifications(ctx, broker);
        if events.changed.iter().any(|variable| variable.key() == "max_poll_interval") {
            self.timers.retain(|_, timer| !matches!(timer, Timer::Overdue(_)));
            for index in (0..self.pollers.len()).filter(|&index| self.pollers[index].watched) {
                self.timers.set_ranked(ctx.now(), ctx.new_rank(), Timer::Overdue(index as u32));
            }
        }
        for occurrence in &events.started {
            if let Some(rewind) = ctx.settings.events[occurrence.event].rewind {
                self.rewind(ctx, broker, rewind.consumer, rewind.to);
            }
        }
        self.wake_readers(ctx, broker);
        // The broker may be back, or a consumer may have more threads.
        let changes_threads = events.changed.iter().any(|variable| matches!(variable.key(), "threads" | "batch.size"));
        if changes_threads || events.ended.iter().any(|ended| ctx.settings.events[ended.event].restart.is_some()) {
            // An evicted member is in no group, and it too has to poll.
            for index in (0..self.pollers.len()).filter(|&index| !self.pollers[index].member.closed) {
                self.timers.set_ranked(ctx.now(), ctx.new_rank(), Timer::Step(index as u32));
            }
        }
    }
}

impl ClientLibrary for KafkaClient {
    type Node = Kafka;

    fn begin(&mut self, ctx: &mut RunContext, broker: &mut Connection<Kafka>) {
        self.read_notifications(ctx, broker);
    }

    fn handle_command(&mut self, ctx: &mut RunContext, broker: &mut Connection<Kafka>, command: Command) {
        self.take_command(ctx, broker, command);
    }

    fn receive(&mut self, ctx: &mut RunContext, broker: &mut Connection<Kafka>) {
        self.listen(ctx, broker);
    }

    fn next_due(&self) -> Time {
        self.timers.next_due()
    }

    fn next_rank(&self) -> u64 {
        self.timers.next_rank()
    }

    fn fire(&mut self, ctx: &mut RunContext, broker: &mut Connection<Kafka>) {
        self.fire_timer(ctx, broker);
    }

    fn apply_events(&mut self, ctx: &mut RunContext, broker: &mut Connection<Kafka>, events: &DueEvents) {
        self.follow_events(ctx, broker, events);
    }

    fn census(&self, census: &mut Census) {
        self.pollers.iter().for_each(|poller| poller.member.census(census));
    }
}
