//! Producers, consumers and the services that they call.
//!
//! Clients have no clock and no sockets. A driver tells them the time and what the broker said, fires their timers, and
//! carries off the commands that they leave on [`World::to_broker`].

mod arrivals;
mod autoscale;
mod breaker;
mod dedup;
mod dispatch;
mod fleet;
mod handler;
mod inbox;
mod outbox;
mod outcome;
mod producer;
mod retry;
mod service;
mod store;

use std::collections::BTreeSet;

use self::autoscale::Scaler;
use self::fleet::{Delivery, Fleet, Outage};
use self::handler::Job;
use self::producer::Producers;
use self::service::Services;
use self::store::Rows;
use crate::base::pool::Pool;
use crate::base::random::Draw;
use crate::base::time::Time;
use crate::base::timers::{Ticket, Timers};
use crate::engine::metrics::Census;
use crate::engine::port::Notice;
use crate::engine::world::World;
use crate::scenario::dial::Owner;
use crate::scenario::timeline::Happenings;

pub struct Clients {
    pub producers: Producers,
    consumers: Vec<handler::Consumer>,
    fleet: Fleet,
    jobs: Pool<Job>,
    rows: Rows,
    services: Services,
    timers: Timers<Timer>,
    /// How many timers may be set before the stale ones are swept out.
    sweep_at: usize,
    scalers: Vec<Scaler>,
}

/// What clients hold in memory beyond the messages themselves.
pub struct Load {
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
    /// An instance's breaker lets probes through.
    HalfOpen(u32),
    /// An instance may have been idle for long enough to stop.
    Idle(u32),
    /// A consumer's autoscaler looks at the backlog.
    Scale(u32),
    /// Some of a consumer's new instances are ready.
    Started(u32),
}

/// The random numbers that one actor draws for one purpose. Each message and attempt has its own.
#[derive(Clone, Copy, Debug)]
struct Purpose(u64);

impl Purpose {
    fn new(world: &World, names: &[&str]) -> Self {
        Self(Draw::named(world.scenario.seed, names).0)
    }

    #[inline(always)]
    fn draw(self, message: Draw, attempt: u32) -> Draw {
        Draw(message.0 ^ self.0).and(attempt.into())
    }
}

impl Clients {
    /// Leaves the first subscriptions on the line, for the driver to make before time 0.
    pub fn new(world: &mut World) -> Self {
        let mut clients = Self {
            producers: Producers::new(world),
            consumers: (0..world.scenario.consumers.len()).map(|index| handler::Consumer::new(world, index)).collect(),
            fleet: Fleet::new(world),
            jobs: Pool::default(),
            rows: Rows::default(),
            services: Services::new(world),
            timers: Timers::default(),
            sweep_at: 0,
            scalers: world.scenario.consumers.iter().map(|_| Scaler::default()).collect(),
        };
        for consumer in 0..clients.consumers.len() {
            clients.staff(world, consumer);
            clients.start_autoscaler(world, consumer);
        }
        clients
    }

    /// When a consumer's or a service's timer is next due.
    #[inline(always)]
    pub fn next_due(&self) -> Time {
        self.timers.next_due()
    }

    #[inline(always)]
    pub fn fire(&mut self, world: &mut World) {
        match self.timers.pop() {
            Some((ticket, Timer::Job(job))) => self.wake(world, job as usize, ticket),
            Some((ticket, timer)) => self.fire_other(world, ticket, timer),
            None => {}
        }
    }

    #[inline(never)]
    fn fire_other(&mut self, world: &mut World, ticket: Ticket, timer: Timer) {
        match timer {
            Timer::Job(_) => unreachable!("`fire` wakes jobs"),
            Timer::Call(call) => {
                if let Some((job, answer)) = self.services.finish(world, &mut self.timers, call as usize, ticket) {
                    self.hear_back(world, job, answer);
                }
            }
            Timer::Reconnect(instance) => self.reconnect(world, instance as usize),
            Timer::Revive(instance) => {
                if let Some(consumer) = self.recover(Outage::Poisoned(instance as usize)) {
                    self.staff(world, consumer);
                }
            }
            Timer::Gathered(instance) => self.stop_gathering(world, instance as usize, ticket),
            Timer::HalfOpen(instance) => self.feed(world, instance as usize),
            Timer::Idle(instance) => self.check_idleness(world, instance as usize),
            Timer::Scale(consumer) => self.scale(world, consumer as usize),
            Timer::Started(consumer) => self.finish_startups(world, consumer as usize),
        }
    }

    #[inline(always)]
    pub fn hear(&mut self, world: &mut World, notice: Notice) {
        match notice {
            Notice::Deliver { subscription, receipt, envelope } => {
                let delivery = Delivery { envelope, subscription, receipt, tries: 0 };
                self.hand_to(world, delivery);
            }
            Notice::Confirm { producer, number } => self.producers.confirm(world, producer.into(), number),
            Notice::Closed { subscription } => self.disconnect(world, subscription),
        }
    }

    /// Acts on the scenario's events.
    pub fn react(&mut self, world: &mut World, happenings: &Happenings) {
        let mut restaffed: BTreeSet<usize> =
            happenings.ended.iter().filter_map(|&occurrence| self.recover(Outage::Event(occurrence))).collect();
        for dial in &happenings.turned {
            match dial.owner {
                Owner::Producer => self.producers.retune(world, dial.index),
                Owner::Consumer => {
                    self.retune(world, dial.index, dial.key());
                    restaffed.insert(dial.index);
                }
                Owner::Service => {
                    let ended = self.services.retune(world, &mut self.timers, dial.index);
                    self.fail_calls(world, &ended);
                }
                Owner::Queue if dial.key() == "shards" => {
                    let consumers = world.scenario.consumers.iter().enumerate();
                    restaffed.extend(
                        consumers.filter(|(_, consumer)| consumer.from[0] == dial.index).map(|(index, _)| index),
                    );
                }
                Owner::Broker | Owner::Queue | Owner::Topic => {}
            }
        }
        // Only now, so that new instances start with all of the new settings.
        restaffed.into_iter().for_each(|consumer| self.staff(world, consumer));
        happenings.started.iter().for_each(|&occurrence| self.crash(world, occurrence));
    }

    pub fn load(&self) -> Load {
        Load {
            in_hand: self.jobs.len(),
            calls: self.services.calls_in_progress(),
            remembered: self.consumers.iter().map(|consumer| consumer.dedup.len()).sum(),
            rows: self.rows.len(),
            instances: self.fleet.instances.len(),
            subscriptions: self.fleet.subscriptions.len(),
            crashed: self.fleet.crashed,
        }
    }

    pub fn census(&self, census: &mut Census) {
        let waiting = self.fleet.instances.iter().flat_map(|instance| instance.inbox.iter());
        census.in_transit(self.producers.copies_waiting());
        for delivery in waiting.chain(self.jobs.iter().map(|(_, job)| &job.delivery)) {
            census.near(delivery.envelope.message, self.fleet.worker(delivery.subscription).lane);
        }
    }
}
