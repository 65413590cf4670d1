//! Runs a scenario in simulated time.
//!
//! # The tie rule
//!
//! Of the things due at one instant, the first on this list that is due goes next:
//!
//! 1. the reading of the meters, which so covers the time up to that instant
//! 2. the scenario's events: those that end, then those that start, in file order
//! 3. commands reaching the broker, in the order sent
//! 4. notices reaching clients, in the order sent
//! 5. consumers' and services' timers, in the order set
//! 6. producers, in file order
//! 7. the broker's timers, in the order set
//! 8. alerts

mod watchdog;

use std::sync::atomic::{AtomicBool, Ordering};

use self::watchdog::Watchdog;
use crate::base::failure::Stopped;
use crate::base::time::Time;
use crate::engine::broker::Broker;
use crate::engine::client::Clients;
use crate::engine::metrics::{Census, Diagnose, Sampler, Trace};
use crate::engine::port::{Command, Envelope, Notice};
use crate::engine::world::World;
use crate::results::Measured;
use crate::scenario::Scenario;
use crate::scenario::timeline::Timeline;

/// How many steps pass between looks at the limits and reports of progress.
const STEPS_PER_ROUND: u64 = 4096;

/// What a caller wants to see of a run while it goes.
#[derive(Default)]
pub struct Watch<'a> {
    pub trace: Option<Trace>,
    /// Is told, now and then, the share of the run that has passed since it was last told.
    pub progress: Option<&'a (dyn Fn(f64) + Sync)>,
    /// Once this is set, the run stops with no results.
    pub cancel: Option<&'a AtomicBool>,
}

pub fn simulate<B: Broker>(
    scenario: &Scenario,
    broker: fn(&World) -> B,
    watch: Watch,
    diagnose: Diagnose,
) -> Result<Measured, Stopped> {
    let progress = |share: f64| {
        watch.progress.inspect(|progress| progress(share));
        match watch.cancel.is_some_and(|cancel| cancel.load(Ordering::Relaxed)) {
            true => Err(Stopped { cause: "the run was interrupted".into(), fix: String::new() }),
            false => Ok(()),
        }
    };
    progress(0.0)?;
    let mut world = World::new(scenario);
    world.recorder.trace = watch.trace.map(Box::new);

    Engine::new(world, broker).run(scenario, progress, diagnose)
}

struct Engine<B> {
    world: World,
    clients: Clients,
    broker: B,
}

impl<B: Broker> Engine<B> {
    fn new(mut world: World, broker: fn(&World) -> B) -> Self {
        let mut broker = broker(&world);
        let clients = Clients::new(&mut world);
        while let Some(subscription) = world.to_broker.receive() {
            broker.obey(&mut world, subscription);
        }
        broker.begin(&mut world);
        Self { world, clients, broker }
    }

    fn run(
        mut self,
        scenario: &Scenario,
        progress: impl Fn(f64) -> Result<(), Stopped>,
        diagnose: Diagnose,
    ) -> Result<Measured, Stopped> {
        let mut timeline = Timeline::new(&mut self.world.scenario);
        let mut sampler = Sampler::new(scenario, &self.world.lanes)
            .map_err(|problem| Stopped { cause: problem.message, fix: problem.hints.concat() })?;
        let mut watchdog = Watchdog::new(&self.world, sampler.bytes(scenario));
        let mut sample_at = sampler.next_due();
        loop {
            let (began, horizon) = (self.world.now, sample_at.min(timeline.next_due()));
            self.follow_rtt();
            let steps = self.run_until(horizon);
            watchdog.check(&mut self.world, &self.clients, &self.broker, steps, timeline.next_due())?;
            if steps < STEPS_PER_ROUND {
                self.world.set_clock(horizon);
                if horizon == sample_at {
                    self.broker.observe(&mut self.world);
                    sampler.sample(&mut self.world.recorder);
                    sample_at = sampler.next_due();
                } else {
                    let happenings = timeline.advance(&mut self.world.scenario);
                    self.follow_rtt();
                    self.broker.react(&mut self.world, &happenings);
                    self.clients.react(&mut self.world, &happenings);
                }
            }
            progress((self.world.now - began) as f64 / scenario.duration as f64)?;
            if self.world.now == scenario.duration {
                return self.finish(scenario, sampler, diagnose);
            }
        }
    }

    fn follow_rtt(&mut self) {
        let rtt = if B::HAS_CLIENT_LIBRARY { 0 } else { self.world.scenario.broker.rtt };
        (self.world.to_broker.delay, self.world.to_clients.delay) = (rtt / 2, rtt - rtt / 2);
    }

    /// Plays what is due before `horizon`, for at most one round. Returns the steps taken.
    #[inline(never)]
    fn run_until(&mut self, horizon: Time) -> u64 {
        let Self { world, clients, broker } = self;
        let mut steps = 0;
        while steps < STEPS_PER_ROUND {
            let line = world.to_broker.next_due().min(world.to_clients.next_due());
            let (timer, arrival) = (clients.next_due(), clients.producers.next_due());
            let now = line.min(timer).min(arrival).min(broker.next_due());
            if now >= horizon {
                break;
            }
            world.set_clock(now);
            steps += 1;
            if now == line {
            } else if now == timer {
                clients.fire(world);
            } else if now == arrival {
                clients.producers.fire(world);
            } else {
                broker.fire(world);
            }
            while world.to_broker.next_due() == now {
                carry_command(world, broker);
                steps += 1;
            }
            if world.to_clients.next_due() == now {
                carry_notice(world, clients);
            }
        }
        steps
    }

    fn finish(self, scenario: &Scenario, sampler: Sampler, diagnose: Diagnose) -> Result<Measured, Stopped> {
        let Self { mut world, clients, broker } = self;
        let mut census = Census::new(scenario, &world.lanes, &world.recorder);
        for command in world.to_broker.in_flight() {
            match command {
                Command::Publish { count, .. } => census.in_transit((*count).into()),
                Command::Republish { .. } => census.in_transit(1),
                _ => {}
            }
        }
        let deliveries = world.to_clients.in_flight().filter(|notice| matches!(notice, Notice::Deliver { .. }));
        census.in_transit(deliveries.count() as u64);
        clients.census(&mut census);
        broker.census(&mut census);
        census.audit(&world.recorder, &world.lanes).map_err(|account| Stopped {
            cause: format!("the books do not balance ({account})"),
            fix: "this is a fault in queuelab; please report it with the scenario".into(),
        })?;
        if let Some(trace) = world.recorder.trace.take() {
            let unwritable = |error| Stopped { cause: format!("cannot write the trace: {error}"), fix: String::new() };
            trace.finish().map_err(unwritable)?;
        }
        Ok(sampler.finish(scenario, world.recorder, &census, diagnose))
    }
}

/// What every message needs is read field by field. Copying a whole command just after its fields were written stalls
/// the processor, for a tenth of all the time.
#[inline(always)]
fn carry_command(world: &mut World, broker: &mut impl Broker) {
    match *world.to_broker.first() {
        Some(Command::Publish { producer, first, count }) => {
            world.to_broker.drop_first();
            broker.obey(world, Command::Publish { producer, first, count });
        }
        Some(Command::Settle { subscription, receipt, outcome }) => {
            world.to_broker.drop_first();
            broker.obey(world, Command::Settle { subscription, receipt, outcome });
        }
        _ => carry_any_command(world, broker),
    }
}

#[inline(never)]
fn carry_any_command(world: &mut World, broker: &mut impl Broker) {
    world.to_broker.receive().into_iter().for_each(|command| broker.obey(world, command));
}

#[inline(always)]
fn carry_notice(world: &mut World, clients: &mut Clients) {
    match *world.to_clients.first() {
        Some(Notice::Deliver { subscription, receipt, envelope: Envelope { message, retries, stage, failures } }) => {
            let envelope = Envelope { message, retries, stage, failures };
            world.to_clients.drop_first();
            clients.hear(world, Notice::Deliver { subscription, receipt, envelope });
        }
        _ => carry_any_notice(world, clients),
    }
}

#[inline(never)]
fn carry_any_notice(world: &mut World, clients: &mut Clients) {
    world.to_clients.receive().into_iter().for_each(|notice| clients.hear(world, notice));
}
