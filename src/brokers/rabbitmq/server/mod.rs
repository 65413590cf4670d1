//! RabbitMQ 3.13, 4.2 and 4.3, with classic and quorum queues.

mod confirms;
mod consume;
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

use self::confirms::Confirms;
use self::consume::Subscription;
use self::intake::Sender;
use self::lifecycle::Downtime;
use self::memory::Memory;
use self::operator::Replaying;
use self::publish::{Delayed, Source};
use self::queue::LaneState;
use self::ready::{Entry, Taken};
use self::router::{Router, Target};
use crate::base::time::{NEVER, Time};
use crate::base::timers::Timers;
use crate::engine::broker::Broker;
use crate::engine::metrics::ledger::Loss;
use crate::engine::metrics::{Census, Worker};
use crate::engine::port::{Command, Outcome};
use crate::engine::world::World;
use crate::scenario::dial::Owner;
use crate::scenario::timeline::Happenings;
use crate::scenario::{Event, Place};

pub struct RabbitMq {
    lanes: Vec<LaneState>,
    subscriptions: Vec<Subscription>,
    router: Router,
    /// One for each producer.
    sources: Vec<Source>,
    confirms: Confirms,
    memory: Memory,
    downtime: Option<Box<Downtime>>,
    /// Whether it is catching up on what fell due while it was down.
    booting: bool,
    replays: Slab<Replaying>,
    /// Dead letters that are yet to be routed. A list, not recursion, because each may push out another.
    dying: VecDeque<(usize, Entry, Loss)>,
    /// What the delayed-message plugin holds.
    delayed: Slab<Delayed>,
    /// Returned messages that a 4.3 quorum queue holds back, with their lanes.
    resting: Slab<(usize, Taken)>,
    timers: Timers<Timer>,
    /// Reused by every routing.
    targets: Vec<Target>,
    forks: Vec<crate::engine::port::MessageId>,
}

#[derive(Clone, Copy, Debug)]
enum Timer {
    /// A lane may have a message to expire, or may deliver again.
    Tend(u32),
    Intake(u32),
    Delayed(u32),
    Rested(u32),
    /// Channels are checked for deliveries that have outlasted the consumer timeout.
    Overdue,
    /// A lane may have had no consumer for long enough to expire.
    Unused(u32),
    Replay(u32),
    /// A lane tries again to pass on the dead letters that it holds.
    Held(u32),
}

impl RabbitMq {
    pub fn new(world: &World) -> Self {
        let scenario = &world.scenario;
        let mut router = Router::new(scenario);
        let producers = (0..).zip(&scenario.producers);
        let sources = producers
            .map(|(index, producer)| {
                let sender = if producer.resend.is_some() { Sender::Outbox } else { Sender::Producer };
                let lanes = if let Place::Queue(queue) = producer.to { world.lanes.of(queue) } else { 0..0 };
                let lane = (lanes.len() == 1).then_some(lanes.start as u32);
                Source {
                    route: router.route(scenario, &producer.routing_key, index),
                    sender: sender(index.into()),
                    lane,
                }
            })
            .collect();
        let mut broker = Self {
            confirms: Confirms::default(),
            memory: Memory::new(scenario),
            downtime: None,
            booting: false,
            replays: Slab::new(),
            lanes: world.lanes.all.iter().map(|lane| LaneState::new(scenario, lane.queue)).collect(),
            subscriptions: Vec::new(),
            router,
            sources,
            dying: VecDeque::new(),
            delayed: Slab::new(),
            resting: Slab::new(),
            timers: Timers::default(),
            targets: Vec::new(),
            forks: Vec::new(),
        };
        broker.start_clocks(world);
        broker
    }

    /// Finishes what a command or a timer has set off.
    #[inline(always)]
    fn come_to_rest(&mut self, world: &mut World) {
        self.route_dead_letters(world);
        if self.memory.alarm {
            self.review_alarm(world);
        }
    }
}

impl Broker for RabbitMq {
    #[inline(always)]
    fn obey(&mut self, world: &mut World, command: Command) {
        if self.downtime.is_some() {
            return self.turn_away(world, command);
        }
        match command {
            Command::Publish { producer, first, count: 1 } => self.publish(world, producer, first),
            Command::Publish { producer, first, count } => self.publish_burst(world, producer, first..first + count),
            Command::Republish { subscription, envelope, to } => self.republish(world, subscription, envelope, to),
            Command::Subscribe { consumer, instance, lane, .. } => {
                self.subscribe(world, Worker { consumer: consumer as usize, instance, lane: lane as usize });
            }
            Command::Settle { subscription, receipt, outcome } => self.settle(world, subscription, receipt, outcome),
            Command::Cancel { subscription, closing } => self.cancel(world, subscription, closing),
            Command::Close { subscription } => self.close(world, subscription, Outcome::GiveBack),
        }
        self.come_to_rest(world);
    }

    #[inline(always)]
    fn next_due(&self) -> Time {
        self.timers.next_due()
    }

    #[inline(never)]
    fn fire(&mut self, world: &mut World) {
        match self.timers.pop().map(|(_, timer)| timer) {
            Some(Timer::Tend(lane)) => self.tend_on_timer(world, lane as usize),
            Some(Timer::Intake(lane)) => self.take_next_publish(world, lane as usize),
            Some(Timer::Delayed(index)) => self.release_delayed(world, index as usize),
            Some(Timer::Rested(index)) => {
                let (lane, taken) = self.resting.remove(index as usize);
                self.lanes[lane].end_delay(world, &taken.entry);
                self.lanes[lane].put_back(world, taken);
                self.tend(world, lane);
            }
            Some(Timer::Overdue) => self.close_overdue_channels(world),
            Some(Timer::Unused(lane)) => self.expire_if_unused(world, lane as usize),
            Some(Timer::Replay(index)) => self.replay_next(world, index as usize),
            Some(Timer::Held(lane)) => self.retry_held(world, lane as usize),
            None => {}
        }
        self.come_to_rest(world);
    }

    fn react(&mut self, world: &mut World, happenings: &Happenings) {
        for &occurrence in &happenings.ended {
            self.end_replay(occurrence);
            if world.scenario.events[occurrence.event].restart.is_some() {
                self.boot(world);
            }
        }
        for dial in &happenings.turned {
            match (dial.owner, dial.key()) {
                (Owner::Queue, _) if self.downtime.is_none() => {
                    world.lanes.of(dial.index).for_each(|lane| self.tend(world, lane))
                }
                (Owner::Broker, "queue_rate") => self.follow_queue_rate(world),
                (Owner::Broker, "memory_limit") => self.memory.follow_limit(world),
                (Owner::Broker, "consumer_timeout") if self.downtime.is_none() => {
                    self.timers.retain(|_, timer| !matches!(timer, Timer::Overdue));
                    self.plan_timeout_check(world);
                }
                _ => {}
            }
        }
        for &occurrence in &happenings.started {
            let Event { restart, replay, purge, lasts, .. } = world.scenario.events[occurrence.event];
            replay.into_iter().for_each(|replay| self.start_replay(world, occurrence, replay));
            purge.into_iter().for_each(|queue| self.purge(world, queue));
            if let Some(restart) = restart {
                self.shut_down(world, restart);
                if lasts == NEVER {
                    self.boot(world);
                }
            }
        }
        if self.downtime.is_none() {
            self.come_to_rest(world);
        }
    }

    fn observe(&self, world: &mut World) {
        let (now, meters) = (world.now, &mut world.recorder.meters);
        meters.queues.iter_mut().for_each(|queue| (queue.oldest, queue.incoming) = (0, 0));
        for (index, lane) in self.lanes.iter().enumerate() {
            meters.queue(index, |queue| queue.incoming += lane.intake.length());
            // What is still stuck behind the head at the end never gets to be counted as it expires.
            if now == world.scenario.duration {
                for entry in lane.ready.entries().filter(|entry| entry.deadline < now) {
                    meters.queue(index, |queue| queue.note_if_overdue(now, entry.enqueued, entry.deadline));
                }
            }
        }
        let oldest = self.lanes.iter().enumerate().filter_map(|(index, lane)| Some((index, lane.ready.oldest()?)));
        for (lane, enqueued) in
            oldest.chain(self.resting.iter().map(|(_, (lane, taken))| (*lane, taken.entry.enqueued)))
        {
            meters.queue(lane, |queue| queue.see_oldest(now - enqueued));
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
        }
        self.resting.iter().for_each(|(_, (lane, taken))| census.ready(taken.entry.envelope.message, *lane));
        for (_, delayed) in &self.delayed {
            match delayed.target {
                Target::Lane(lane) => census.near(delayed.entry.envelope.message, lane),
                Target::DelayedExchange(_) => census.in_transit(1),
            }
        }
        census.in_transit(self.dying.len() as u64);
    }

    fn is_overwhelmed(&self) -> bool {
        !self.dying.is_empty() && self.downtime.is_none()
    }
}
