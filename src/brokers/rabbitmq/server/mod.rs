//! RabbitMQ 3.13, 4.2 and 4.3, with classic and quorum queues.

mod cluster;
mod confirms;
mod consume;
mod failover;
mod held;
mod intake;
mod lifecycle;
mod memory;
mod operator;
mod publish;
mod queue;
mod ready;
mod router;
mod turns;
mod write_buffer;

use std::collections::VecDeque;

use slab::Slab;

use self::cluster::Cluster;
use self::confirms::Confirms;
use self::consume::Subscription;
use self::intake::Publisher;
use self::lifecycle::Downtime;
use self::memory::Memory;
use self::operator::Replaying;
use self::publish::{Delayed, Origin};
use self::queue::LaneState;
use self::ready::{Entry, Taken};
use self::router::{Router, Target};
use crate::base::time::{NEVER, Time};
use crate::base::timers::Timers;
use crate::brokers::node_load::NodeLoad;
use crate::engine::broker::{BrokerNode, CommandNode};
use crate::engine::metrics::ledger::Loss;
use crate::engine::metrics::{Census, MessagePlace, Worker};
use crate::engine::port::{Command, Settlement};
use crate::engine::world::RunContext;
use crate::scenario::timeline::DueEvents;
use crate::scenario::variable::Owner;
use crate::scenario::{Event, Place};

pub struct RabbitMq {
    lanes: Vec<LaneState>,
    subscriptions: Vec<Subscription>,
    router: Router,
    /// One for each producer.
    origins: Vec<Origin>,
    confirms: Confirms,
    memory: Memory,
    downtime: Option<Box<Downtime>>,
    cluster: Option<Box<Cluster>>,
    node_load: Option<Box<NodeLoad>>,
    /// For each consumer, the route of what it sends to its exchange.
    onward_routes: Vec<u32>,
    /// Whether it is catching up on what fell due while it was down.
    booting: bool,
    replays: Slab<Replaying>,
    /// Dead letters that are yet to be routed. A list, not recursion, because each may push out another.
    dying: VecDeque<(usize, Entry, Loss)>,
    /// What the delayed-message plugin holds.
    delayed: Slab<Delayed>,
    /// Returned messages that a 4.3 quorum queue holds back, with their lanes.
    delayed_retries: Slab<(usize, Taken)>,
    timers: Timers<Timer>,
    /// Reused by every routing.
    targets: Vec<Target>,
    forks: Vec<crate::engine::port::MessageId>,
}

#[derive(Clone, Copy, Debug)]
enum Timer {
    /// A lane may have a message to expire, or may deliver again.
    Dispatch(u32),
    Intake(u32),
    Delayed(u32),
    RetryDue(u32),
    /// Channels are checked for deliveries that have outlasted the consumer timeout.
    Overdue,
    /// A lane may have had no consumer for long enough to expire.
    Unused(u32),
    Replay(u32),
    /// A lane tries again to pass on the dead letters that it holds.
    Held(u32),
    /// Something may have fallen due after the loss of a node.
    Cluster,
}

impl RabbitMq {
    pub fn new(ctx: &RunContext) -> Self {
        let scenario = &ctx.settings;
        let mut router = Router::new(scenario);
        let producers = (0..).zip(&scenario.producers);
        let origins = producers
            .map(|(index, producer)| {
                let sender = if producer.resend.is_some() { Publisher::Outbox } else { Publisher::Producer };

                let lanes = if let Place::Queue(queue) = producer.to { ctx.settings.lanes().of(queue) } else { 0..0 };
                Origin {
                    lane: (lanes.len() == 1 && scenario.broker.node_limit().is_none()).then_some(lanes.start as u32),
                    route: router.route(scenario, &producer.routing_key, index),
                    sender: sender(index.into()),
                }
            })
            .collect();
        let lanes = Vec::from_iter(
            scenario.lanes().all.iter().enumerate().map(|(index, lane)| LaneState::new(scenario, lane.queue, index)),
        );
        let mut broker = Self {
            cluster: Cluster::new(ctx, lanes.iter().map(|lane| lane.home).collect()),
            node_load: NodeLoad::new(scenario),
            onward_routes: scenario
                .consumers
                .iter()
                .map(|consumer| router.plain_route(&consumer.routing_key))
                .collect(),
            confirms: Confirms::default(),
            memory: Memory::new(scenario),
            downtime: None,
            booting: false,
            replays: Slab::new(),
            lanes,
            subscriptions: Vec::new(),
            router,
            origins,
            dying: VecDeque::new(),
            delayed: Slab::new(),
            delayed_retries: Slab::new(),
            timers: Timers::default(),
            targets: Vec::new(),
            forks: Vec::new(),
        };
        broker.start_clocks(ctx);
        broker
    }

    /// Finishes what a command or a timer has set off.
    #[inline(always)]
    fn finish_step(&mut self, ctx: &mut RunContext) {
        self.route_dead_letters(ctx);
        if self.memory.alarm {
            self.review_alarm(ctx);
        }
    }
}

impl CommandNode for RabbitMq {
    #[inline(always)]
    fn handle_command(&mut self, ctx: &mut RunContext, command: Command) {
        if self.downtime.is_some() {
            return self.handle_while_down(ctx, command);
        }
        if self.cluster.is_some() && !self.reaches_a_node(ctx, command) {
            return;
        }
        match command {
            Command::Publish { producer, first, count } => self.publish(ctx, producer, first, count),
            Command::Republish { subscription, envelope, to } => self.republish(ctx, subscription, envelope, to),
            Command::Subscribe { consumer, instance, lane, .. } => {
                self.subscribe(ctx, Worker { consumer: consumer as usize, instance, lane: lane as usize });
            }
            Command::Settle { subscription, receipt, outcome } => self.settle(ctx, subscription, receipt, outcome),
            Command::Cancel { subscription, closing } => self.cancel(ctx, subscription, closing),
            Command::Control { .. } => unreachable!("its clients fetch nothing for themselves"),
            Command::Close { subscription } => {
                let state = &mut self.subscriptions[subscription as usize];
                state.broker_was_up |= !state.closed;
                self.close(ctx, subscription, Settlement::GiveBack)
            }
        }
        self.finish_step(ctx);
    }
}

impl BrokerNode for RabbitMq {
    fn next_due(&self) -> Time {
        self.timers.next_due()
    }

    fn fire(&mut self, ctx: &mut RunContext) {
        match self.timers.pop().map(|(_, timer)| timer) {
            Some(Timer::Dispatch(lane)) => self.dispatch_on_timer(ctx, lane as usize),
            Some(Timer::Intake(lane)) => self.take_next_publish(ctx, lane as usize),
            Some(Timer::Delayed(index)) => self.release_delayed(ctx, index as usize),
            Some(Timer::RetryDue(index)) => {
                let (lane, taken) = self.delayed_retries.remove(index as usize);
                ctx.recorder.moved(taken.entry.envelope.message, MessagePlace::Ready);
                self.lanes[lane].end_delay(ctx, &taken.entry);
                self.lanes[lane].put_back(ctx, taken);
                self.dispatch(ctx, lane);
            }
            Some(Timer::Overdue) => self.close_overdue_channels(ctx),
            Some(Timer::Unused(lane)) => self.expire_if_unused(ctx, lane as usize),
            Some(Timer::Replay(index)) => self.replay_next(ctx, index as usize),
            Some(Timer::Held(lane)) => self.retry_held(ctx, lane as usize),
            Some(Timer::Cluster) => self.review_cluster(ctx),
            None => {}
        }
        self.finish_step(ctx);
    }

    fn apply_events(&mut self, ctx: &mut RunContext, events: &DueEvents) {
        for &occurrence in &events.ended {
            self.end_replay(occurrence);
            ctx.settings.events[occurrence.event]
                .fail_node
                .into_iter()
                .for_each(|failure| self.restore_node(ctx, failure.node));
            if ctx.settings.events[occurrence.event].restart.is_some() {
                self.boot(ctx);
            }
        }
        for variable in &events.changed {
            match (variable.owner, variable.key()) {
                (Owner::Queue, _) if self.downtime.is_none() => {
                    ctx.settings.lanes().of(variable.index).for_each(|lane| self.dispatch(ctx, lane))
                }
                (Owner::Broker, "queue_rate") => self.follow_queue_rate(ctx),
                (Owner::Broker, "memory_limit") => self.memory.follow_limit(ctx),
                (Owner::Broker, "consumer_timeout") if self.downtime.is_none() => {
                    self.timers.retain(|_, timer| !matches!(timer, Timer::Overdue));
                    self.plan_timeout_check(ctx);
                }
                _ => {}
            }
        }
        for &occurrence in &events.started {
            let Event { restart, replay, purge, lasts, fail_node, .. } = ctx.settings.events[occurrence.event];
            fail_node.into_iter().for_each(|failure| self.fail_node(ctx, failure));
            replay.into_iter().for_each(|replay| self.start_replay(ctx, occurrence, replay));
            purge.into_iter().for_each(|queue| self.purge(ctx, queue));
            if let Some(restart) = restart {
                self.shut_down(ctx, restart);
                if lasts == NEVER {
                    self.boot(ctx);
                }
            }
        }
        if self.downtime.is_none() {
            self.finish_step(ctx);
        }
    }

    fn observe(&self, ctx: &mut RunContext) {
        let (now, recorder) = (ctx.now(), &mut ctx.recorder);
        recorder.clear_observations();
        for (index, lane) in self.lanes.iter().enumerate() {
            recorder.saw_incoming(index, lane.intake.length());
            // What is still stuck behind the head at the end never gets to be counted as it expires.
            if now == ctx.settings.duration {
                for entry in lane.ready.entries().filter(|entry| entry.deadline < now) {
                    recorder.saw_past_deadline(index, entry.enqueued, entry.deadline);
                }
            }
        }
        let oldest = self.lanes.iter().enumerate().filter_map(|(index, lane)| Some((index, lane.ready.oldest()?)));
        for (lane, enqueued) in
            oldest.chain(self.delayed_retries.iter().map(|(_, (lane, taken))| (*lane, taken.entry.enqueued)))
        {
            recorder.saw_waiting(lane, enqueued);
        }
    }

    fn census(&self, census: &mut Census) {
        for (index, lane) in self.lanes.iter().enumerate() {
            lane.intake.entries().for_each(|entry| census.near(entry.envelope.message, index));
            lane.held.iter().for_each(|(entry, _)| census.near(entry.envelope.message, index));
            lane.ready.entries().for_each(|entry| census.ready(entry.envelope.message, index));
        }
        for subscription in &self.subscriptions {
            let messages = subscription.unacked.iter().map(|(_, unacked)| unacked.taken.entry.envelope.message);
            messages.for_each(|id| census.unacked(id, subscription.worker().lane));
            census.in_transit(subscription.unsent.len() as u64);
        }
        self.cluster.iter().for_each(|cluster| cluster.connections.census(census));
        self.delayed_retries.iter().for_each(|(_, (lane, taken))| census.ready(taken.entry.envelope.message, *lane));
        for (_, delayed) in &self.delayed {
            match delayed.target {
                Target::Lane(lane) => census.near(delayed.entry.envelope.message, lane),
                Target::DelayedExchange(_) => census.in_transit(1),
            }
        }
        census.in_transit(self.dying.len() as u64);
    }

    fn buffered(&self) -> usize {
        self.cluster.as_ref().map_or(0, |cluster| cluster.connections.unread())
    }

    fn is_overwhelmed(&self) -> bool {
        !self.dying.is_empty() && self.downtime.is_none()
    }
}
