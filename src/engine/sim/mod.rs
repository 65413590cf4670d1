//! Runs a scenario in simulated time.
//!
//! # The tie rule
//!
//! Of the things due at one instant, the first on this list that is due goes next:
//!
//! 1. the reading of the meters, which so covers the time up to that instant
//! 2. the scenario's events: those that end, then those that start, in file order
//! 3. commands reaching the client library, or through it the node, in the order sent
//! 4. notices reaching clients, in the order sent
//! 5. consumers' and services' timers, in the order set
//! 6. producers, in file order
//! 7. the timers of the node and of the client library, in the order set. A log's own come first
//! 8. alerts

mod watchdog;

use std::sync::atomic::{AtomicBool, Ordering};

use self::watchdog::Watchdog;
use crate::base::failure::Stopped;
use crate::base::time::Time;
use crate::engine::broker::{BrokerNode, ClientLibrary, Connection};
use crate::engine::client::Clients;
use crate::engine::metrics::{Census, Diagnose, Sampler, TraceWriter};
use crate::engine::port::{Command, Notice};
use crate::engine::world::{RunContext, World};
use crate::results::Measured;
use crate::scenario::Scenario;

/// How many steps pass between looks at the limits and reports of progress.
const STEPS_PER_ROUND: u64 = 4096;

/// What a caller wants to see of a run while it goes.
#[derive(Default)]
pub struct Watch<'a> {
    pub trace: Option<TraceWriter>,
    /// Is told, now and then, the share of the run that has passed since it was last told.
    pub progress: Option<&'a (dyn Fn(f64) + Sync)>,
    /// Once this is set, the run stops with no results.
    pub cancel: Option<&'a AtomicBool>,
}

pub fn simulate<L: ClientLibrary>(
    scenario: &Scenario,
    build: fn(&RunContext) -> (L, L::Node),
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
    world.ctx.recorder.trace_to(watch.trace);
    Engine::new(world, build).run(scenario, progress, diagnose)
}

struct Engine<L: ClientLibrary> {
    world: World,
    clients: Clients,
    library: L,
    connection: Connection<L::Node>,
}

impl<L: ClientLibrary> Engine<L> {
    fn new(mut world: World, build: fn(&RunContext) -> (L, L::Node)) -> Self {
        let (mut library, node) = build(&world.ctx);
        let mut connection = Connection::new(node, world.ctx.settings.broker.rtt);
        let clients = Clients::new(&mut world.ctx, L::Node::BACKLOG);
        while let Some(subscription) = world.take_command() {
            library.handle_command(&mut world.ctx, &mut connection, subscription);
        }
        connection.node.begin(&mut world.ctx);
        library.begin(&mut world.ctx, &mut connection);
        world.set_delays(L::delays(&connection));
        Self { world, clients, library, connection }
    }

    fn apply_events(&mut self) {
        let Self { world, clients, library, connection } = self;
        let events = world.play_events();
        if events.changed.iter().any(|variable| variable.key() == "rtt") {
            connection.set_round_trip(world.ctx.settings.broker.rtt);
            world.set_delays(L::delays(connection));
        }
        connection.node.apply_events(&mut world.ctx, &events);
        library.apply_events(&mut world.ctx, connection, &events);
        clients.apply_events(&mut world.ctx, &events);
    }

    fn run(
        mut self,
        scenario: &Scenario,
        progress: impl Fn(f64) -> Result<(), Stopped>,
        diagnose: Diagnose,
    ) -> Result<Measured, Stopped> {
        let mut sampler = Sampler::new(scenario, self.world.ctx.settings.lanes())
            .map_err(|problem| Stopped { cause: problem.message, fix: problem.hints.concat() })?;
        let mut watchdog = Watchdog::new(&self.world.ctx, sampler.bytes(scenario));
        let mut sample_at = sampler.next_due();
        loop {
            let (began, horizon) = (self.world.ctx.now(), sample_at.min(self.world.next_event()));

            let steps = self.run_until(horizon);
            watchdog.check(&mut self.world, &self.clients, &self.connection.node, steps)?;
            if steps < STEPS_PER_ROUND {
                self.world.set_clock(horizon);
                if horizon == sample_at {
                    self.connection.node.observe(&mut self.world.ctx);
                    sampler.sample(&mut self.world.ctx.recorder);
                    sample_at = sampler.next_due();
                } else {
                    self.apply_events();
                }
            }
            progress((self.world.ctx.now() - began) as f64 / scenario.duration as f64)?;
            if self.world.ctx.now() == scenario.duration {
                return self.finish(scenario, sampler, diagnose);
            }
        }
    }

    /// Plays what is due before `horizon`, for at most one round. Returns the steps taken.
    /// It stays a function of its own, so that a profile tells the simulation from the reading of the meters.
    #[inline(never)]
    fn run_until(&mut self, horizon: Time) -> u64 {
        let Self { world, clients, library, connection } = self;
        let mut steps = 0;
        while steps < STEPS_PER_ROUND {
            clients.producers.hear_outcomes(&mut world.ctx);
            let line = world.commands().next_due().min(world.notices().next_due());
            let (timer, arrival) = (clients.next_due(), clients.producers.next_due());
            let now = line.min(timer).min(arrival).min(library.next_due()).min(connection.node.next_due());
            if now >= horizon {
                break;
            }
            world.set_clock(now);
            steps += 1;
            if now == line {
            } else if now == timer {
                clients.fire(&mut world.ctx);
            } else if now == arrival {
                clients.producers.fire(&mut world.ctx);
            } else if library.next_due() == now
                && (now, library.next_rank()) < (connection.node.next_due(), connection.node.next_rank())
            {
                library.fire(&mut world.ctx, connection);
            } else {
                connection.node.fire(&mut world.ctx);
                library.receive(&mut world.ctx, connection);
            }
            while world.commands().next_due() == now
                && let Some(command) = world.take_command()
            {
                library.handle_command(&mut world.ctx, connection, command);
                steps += 1;
            }
            if world.notices().next_due() == now
                && let Some(notice) = world.take_notice()
            {
                clients.handle_notice(&mut world.ctx, notice);
            }
        }
        steps
    }

    fn finish(self, scenario: &Scenario, sampler: Sampler, diagnose: Diagnose) -> Result<Measured, Stopped> {
        let Self { mut world, clients, library, connection } = self;
        let mut census = Census::new(scenario, world.ctx.settings.lanes(), &world.ctx.recorder);
        census.in_transit(world.commands().in_flight().map(Command::copies).sum());
        let deliveries = world.notices().in_flight().filter(|notice| matches!(notice, Notice::Deliver { .. }));
        census.in_transit(deliveries.count() as u64);
        clients.census(&world.ctx, &mut census);
        connection.node.census(&mut census);
        library.census(&mut census);
        census.audit(&world.ctx.recorder, world.ctx.settings.lanes()).map_err(|account| Stopped {
            cause: format!("the counts do not balance ({account})"),
            fix: "this is a fault in queuelab; please report it with the scenario".into(),
        })?;
        let unwritable = |error| Stopped { cause: format!("cannot write the trace: {error}"), fix: String::new() };
        world.ctx.recorder.finish_trace().map_err(unwritable)?;
        Ok(sampler.finish(scenario, world.ctx.recorder, &census, diagnose))
    }
}
