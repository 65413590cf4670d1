//! Producers, consumers and the services that they call.
//!
//! Clients have no clock and no sockets. A driver tells them the time and what the broker said, fires their timers, and
//! carries off the commands that they send.

mod arrivals;
mod autoscale;
mod breaker;
mod crash;
mod dedup;
mod deploy;
mod dispatch;
mod fleet;
mod handler;
mod heartbeat;
mod inbox;
mod outbox;
mod outcome;
mod producer;
mod rate_limit;
mod retry;
mod service;
mod store;

use std::collections::BTreeSet;

pub use self::autoscale::Backlog;
use self::autoscale::Scaler;
use self::breaker::CircuitBreaker;
use self::crash::Outage;
use self::deploy::Rollout;
use self::fleet::{Delivery, InstanceSet, InstanceState};
use self::handler::Job;
use self::producer::Producers;
use self::service::Services;
use self::store::StoreRows;
use crate::base::pool::Pool;
use crate::base::random::Draw;
use crate::base::time::Time;
use crate::base::timers::Timers;
use crate::engine::metrics::{Census, ThreadState};
use crate::engine::port::Notice;
use crate::engine::world::RunContext;
use crate::scenario::timeline::DueEvents;
use crate::scenario::variable::Owner;

pub struct Clients {
    pub producers: Producers,
    consumers: Vec<handler::Handler>,
    fleet: InstanceSet,
    jobs: Pool<Job>,
    rows: StoreRows,
    services: Services,
    timers: Timers<Timer>,
    /// How many timers may be set before the stale ones are swept out.
    sweep_at: usize,
    scalers: Vec<Scaler>,
    rollouts: Vec<Option<Rollout>>,
    breakers: Vec<CircuitBreaker>,
}

/// What clients hold in memory beyond the messages themselves.
pub struct Footprint {
    /// Attempts that have begun and not ended, and retries that wait in a process.
    pub in_hand: usize,
    pub calls: usize,
    /// The successes that `dedup` remembers.
    pub remembered: usize,
    pub rows: usize,
    /// These two count all that there have ever been.
    pub instances: usize,
    pub subscriptions: usize,
    /// Instances that are down, once for each crash that keeps them so.
    pub crashed: usize,
}

#[derive(Clone, Copy, Debug)]
enum Timer {
    /// A job has finished waiting for whatever its phase waits for.
    Job(u32),
    /// A service has finished a call.
    Call(u32),
    /// An instance subscribes again.
    Reconnect(u32),
    /// An instance that a failure crashed is replaced.
    Revive(u32),
    /// An instance has waited long enough for a batch.
    Gathered(u32),
    /// An instance's breaker or rate limit may let work through.
    Resume(u32),
    /// The broker may give up on an instance that sends no heartbeats.
    Silent(u32),
    /// Some of the instances that a deploy has started for a consumer are ready.
    Roll(u32),
    /// An instance may have been idle for long enough to stop.
    Idle(u32),
    /// A consumer's autoscaler looks at the backlog.
    Scale(u32),
    /// Some of a consumer's new instances are ready.
    Started(u32),
    /// KEDA looks at whether a consumer has any work.
    Activate(u32),
    /// A stopping instance has run out of time.
    Kill(u32),
}

/// The random numbers that one actor draws for one purpose. Each message and attempt has its own.
#[derive(Clone, Copy, Debug)]
struct Purpose(u64);

impl Purpose {
    fn new(ctx: &RunContext, names: &[&str]) -> Self {
        Self(Draw::named(ctx.settings.seed, names).0)
    }

    fn draw(self, message: Draw, attempt: u32) -> Draw {
        Draw(message.0 ^ self.0).and(attempt.into())
    }
}

impl Clients {
    /// Leaves the first subscriptions on the line, for the driver to make before time 0.
    pub fn new(ctx: &mut RunContext, backlog: Backlog) -> Self {
        let mut clients = Self {
            producers: Producers::new(ctx),
            consumers: (0..ctx.settings.consumers.len()).map(|index| handler::Handler::new(ctx, index)).collect(),
            fleet: InstanceSet::new(ctx),
            jobs: Pool::default(),
            rows: StoreRows::default(),
            services: Services::new(ctx),
            timers: Timers::default(),
            sweep_at: 0,
            breakers: Vec::new(),
            rollouts: vec![None; ctx.settings.consumers.len()],
            scalers: ctx.settings.consumers.iter().map(|settings| Scaler::new(settings.instances, backlog)).collect(),
        };
        for consumer in 0..clients.consumers.len() {
            clients.reconcile_instances(ctx, consumer);
            clients.start_autoscaler(ctx, consumer);
        }
        clients
    }

    /// When a consumer's or a service's timer is next due.
    pub fn next_due(&self) -> Time {
        self.timers.next_due()
    }

    #[inline(always)]
    pub fn fire(&mut self, ctx: &mut RunContext) {
        let Some((ticket, timer)) = self.timers.pop() else { return };
        match timer {
            Timer::Job(job) => self.wake(ctx, job as usize, ticket),
            Timer::Call(call) => {
                if let Some((job, answer)) = self.services.finish(ctx, &mut self.timers, call as usize, ticket) {
                    self.handle_call_result(ctx, job, answer);
                }
            }
            Timer::Reconnect(instance) => self.reconnect(ctx, instance as usize),
            Timer::Revive(instance) => {
                if let Some(consumer) = self.recover(Outage::Poisoned(instance as usize)) {
                    self.refill(ctx, consumer);
                }
            }
            Timer::Gathered(instance) => self.stop_gathering(ctx, instance as usize, ticket),
            Timer::Resume(instance) => self.feed(ctx, instance as usize),
            Timer::Idle(instance) => self.check_idleness(ctx, instance as usize),
            Timer::Scale(consumer) => self.scale(ctx, consumer as usize),
            Timer::Activate(consumer) => self.scale_to_or_from_zero(ctx, consumer as usize),
            Timer::Silent(instance) => self.check_heartbeat(ctx, instance as usize),
            Timer::Roll(consumer) => self.roll(ctx, consumer as usize),
            Timer::Kill(instance) => self.kill(ctx, instance as usize),
            Timer::Started(consumer) => self.finish_startups(ctx, consumer as usize),
        }
    }

    #[inline(always)]
    pub fn handle_notice(&mut self, ctx: &mut RunContext, notice: Notice) {
        match notice {
            Notice::Deliver { subscription, receipt, envelope } => {
                let delivery = Delivery { envelope, subscription, receipt, tries: 0 };
                self.hand_to(ctx, delivery);
            }
            Notice::Confirm { producer, number } => self.producers.confirm(ctx, producer.into(), number),
            Notice::EndOfBatch { subscription } => self.end_batch(ctx, self.fleet.instance_of(subscription)),
            Notice::Drained { subscription } => self.stop_taking(ctx, self.fleet.instance_of(subscription)),
            Notice::Closed { subscription } => self.disconnect(ctx, subscription),
        }
    }

    /// Acts on the scenario's events.
    pub fn apply_events(&mut self, ctx: &mut RunContext, events: &DueEvents) {
        let mut resized: BTreeSet<usize> = events
            .ended
            .iter()
            .flat_map(|&ended| {
                ctx.settings.events[ended.event].crashes.iter().map(move |crash| Outage::Event(ended, crash.consumer))
            })
            .filter_map(|outage| self.recover(outage))
            .collect();
        for variable in &events.changed {
            match variable.owner {
                Owner::Producer => self.producers.apply_setting(ctx, variable.index),
                Owner::Consumer => {
                    self.apply_setting(ctx, variable.index, variable.key());
                    resized.insert(variable.index);
                }
                Owner::Service => {
                    let ended = self.services.apply_setting(ctx, &mut self.timers, variable.index);
                    self.fail_calls(ctx, &ended);
                }
                Owner::Queue if variable.key() == "shards" => {
                    let consumers = ctx.settings.consumers.iter().enumerate();
                    resized.extend(
                        consumers.filter(|(_, consumer)| consumer.from[0] == variable.index).map(|(index, _)| index),
                    );
                }
                Owner::Broker | Owner::Queue | Owner::Topic => {}
            }
        }
        // Only now, so that new instances start with all of the new settings.
        resized.into_iter().for_each(|consumer| self.refill(ctx, consumer));
        for &occurrence in &events.started {
            let event = &ctx.settings.events[occurrence.event];
            let (crashes, deploy) = (event.crashes.clone(), event.deploy);
            crashes.into_iter().for_each(|crash| self.crash(ctx, occurrence, crash));
            deploy.into_iter().for_each(|deploy| self.deploy(ctx, deploy));
        }
    }

    /// Follows a change in the places that should have an instance. A deploy may have been waiting for that.
    fn refill(&mut self, ctx: &mut RunContext, consumer: usize) {
        self.reconcile_instances(ctx, consumer);
        self.roll(ctx, consumer);
    }

    pub fn footprint(&self) -> Footprint {
        Footprint {
            in_hand: self.jobs.len(),
            calls: self.services.calls_in_progress(),
            remembered: self.consumers.iter().map(|consumer| consumer.dedup.len()).sum(),
            rows: self.rows.len(),
            instances: self.fleet.instances.len(),
            subscriptions: self.fleet.subscriptions.len(),
            crashed: self.fleet.crashed,
        }
    }

    pub fn census(&self, ctx: &RunContext, census: &mut Census) {
        self.count_threads(ctx, census);
        let waiting = self.fleet.instances.iter().flat_map(|instance| instance.inbox.iter());
        census.in_transit(self.producers.copies_waiting());
        for delivery in waiting.chain(self.jobs.iter().map(|(_, job)| &job.delivery)) {
            census.near(delivery.envelope.message, self.fleet.worker(delivery.subscription).lane);
        }
    }

    fn count_threads(&self, ctx: &RunContext, census: &mut Census) {
        let mut busy = vec![0; self.fleet.instances.len()];
        for (job, state) in self.jobs.iter().filter_map(|(_, job)| Some((job, job.phase.thread_state()?))) {
            busy[job.instance as usize] += 1;
            census.threads(job.consumer as usize, state, 1);
        }
        for (index, instance) in self.fleet.instances.iter().enumerate() {
            let own = if instance.state == InstanceState::Running { instance.threads } else { 0 };
            census.free_threads(&ctx.recorder, index, own, busy[index]);
        }
        for consumer in 0..self.consumers.len() {
            census.threads(consumer, ThreadState::Down, self.crashed_threads(ctx, consumer));
        }
    }
}
