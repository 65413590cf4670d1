//! Runs the clients against the wall clock.
//!
//! The loop is open: a message is created when it is due, whatever the broker does, and its latency runs from then.
//! Timers that fire late are played at the times for which they were set, so lateness does not add up.

use std::time::{Duration, Instant};

use super::notes::RunNotes;
use super::status::StatusMeter;
use super::{LiveRun, Observations, RunOptions, Transport, backlog};
use crate::base::time::{MILLISECOND, Time};
use crate::base::units::Unit;
use crate::engine::client::Clients;
use crate::engine::metrics::Sampler;
use crate::engine::metrics::ledger::HELD_MAX;
use crate::engine::world::{RunContext, World};
use crate::results::Measured;
use crate::scenario::Scenario;

const IDLE_WAIT_MAX: Time = 100 * MILLISECOND;
/// The most steps between two looks at the observations, so that an overloaded generator still notices Ctrl-C.
const STEPS_PER_LOOK: usize = 2000;

/// Makes one run. The transport that `connect` returns must report to `observations`.
pub fn run<T: Transport>(
    scenario: &Scenario,
    mut options: RunOptions,
    observations: &Observations<T::Observation>,
    connect: impl FnOnce(&RunContext) -> Result<T, String>,
) -> Result<LiveRun<Measured>, String> {
    let mut world = World::new(scenario);
    world.ctx.recorder.go_live();
    world.ctx.recorder.trace_to(options.trace.take());
    let sampler = Sampler::new(scenario, world.ctx.settings.lanes()).map_err(|problem| problem.message)?;
    let transport = connect(&world.ctx)?;
    let clients = Clients::new(&mut world.ctx, T::BACKLOG);
    let mut driver = Driver { world, clients, transport, sampler, observations, notes: RunNotes::default() };
    driver.exchange();
    driver.await_start(&options);
    driver.transport.start();
    driver.play(&options);
    driver.transport.stop();
    if options.drains {
        driver.drain();
    }
    driver.finish(scenario, options.diagnose)
}

pub(super) struct Driver<'a, T: Transport> {
    pub world: World,
    pub clients: Clients,
    pub transport: T,
    pub sampler: Sampler,
    pub observations: &'a Observations<T::Observation>,
    pub notes: RunNotes,
}

impl<T: Transport> Driver<'_, T> {
    /// What is seen meanwhile, such as Ctrl-C or a queue's depth, counts as seen at time 0.
    fn await_start(&mut self, options: &RunOptions) {
        while let wait = (options.time_to_start)()
            && !wait.is_zero()
            && self.notes.cut_short.is_none()
        {
            let batch = self.observations.recv_timeout(wait).into_iter().flat_map(|(_, batch)| batch);
            batch.for_each(|observation| self.handle_observation(observation));
        }
    }

    /// Returns with the clock at the end of the run, or where it was cut short.
    fn play(&mut self, options: &RunOptions) {
        let (start, duration) = (Instant::now(), self.world.ctx.settings.duration);
        let since_start = |moment: Instant| moment.saturating_duration_since(start).as_nanos() as Time;
        let (mut reported, mut status) = (0, StatusMeter::default());
        let most = options.max_backlog.messages(&self.world.ctx.settings);
        while self.notes.cut_short.is_none() {
            let now = since_start(Instant::now());
            let next = self.next_due().min(duration);
            if now >= duration && next == duration {
                return self.world.set_clock(duration);
            }
            if now > duration + duration / 10 + 1000 * MILLISECOND {
                self.notes.cut_short = Some("the generator could not keep up with the scenario".into());
            }
            let wait = Duration::from_nanos(next.saturating_sub(now).min(IDLE_WAIT_MAX));
            let first = self.observations.recv_timeout(wait).ok();
            for (seen, batch) in first.into_iter().chain(self.observations.try_iter().take(STEPS_PER_LOOK)) {
                let seen = since_start(seen).min(duration - 1);
                self.play_until(seen, now);
                if self.next_due() > seen {
                    self.world.set_clock(self.world.ctx.now().max(seen));
                }
                batch.into_iter().for_each(|observation| self.handle_observation(observation));
            }
            let now = since_start(Instant::now());
            self.play_until(now.min(duration - 1), now);
            if self.world.ctx.now() > reported + IDLE_WAIT_MAX {
                (options.progress)(
                    (self.world.ctx.now() - std::mem::replace(&mut reported, self.world.ctx.now())) as f64
                        / duration as f64,
                );
            }
            let ctx = &mut self.world.ctx;
            let backlog = backlog::in_broker(&ctx.recorder, ctx.settings.lanes().all.len());
            status.read_if_due(ctx, backlog).into_iter().for_each(options.status);
            if backlog > most {
                let limit = options.max_backlog.describe(&ctx.settings);
                self.notes.cut_short = Some(format!("the backlog passed {limit}, which --max-backlog sets"));
            }
            if ctx.recorder.is_full() {
                self.notes.cut_short =
                    Some(format!("a live run can hold {} messages at once", Unit::Count.show(HELD_MAX as f64)));
            }
        }
    }

    fn next_due(&self) -> Time {
        self.sampler
            .next_due()
            .min(self.world.next_event())
            .min(self.clients.next_due())
            .min(self.clients.producers.next_due())
            .min(self.transport.next_due())
    }

    fn play_until(&mut self, limit: Time, wall: Time) {
        for _ in 0..STEPS_PER_LOOK {
            let due = self.next_due();
            if due > limit {
                return;
            }
            self.notes.count_timer(wall.saturating_sub(due));
            self.world.set_clock(self.world.ctx.now().max(due));
            if due == self.sampler.next_due() {
                self.world.ctx.recorder.infer_entered();
                self.sampler.sample(&mut self.world.ctx.recorder);
            } else if due == self.world.next_event() {
                let events = self.world.play_events();
                self.clients.apply_events(&mut self.world.ctx, &events);
                self.transport.apply_events(&mut self.world.ctx, &events);
            } else if due == self.clients.next_due() {
                self.clients.fire(&mut self.world.ctx);
            } else if due == self.clients.producers.next_due() {
                self.clients.producers.fire(&mut self.world.ctx);
            } else {
                self.transport.fire(&mut self.world.ctx);
            }
            self.exchange();
        }
    }

    /// Carries notices to the clients and their commands to the broker.
    fn exchange(&mut self) {
        loop {
            if let Some(command) = self.world.take_command() {
                self.transport.handle_command(&mut self.world.ctx, command);
            } else if let Some(notice) = self.world.take_notice() {
                self.clients.handle_notice(&mut self.world.ctx, notice);
            } else {
                return self.clients.producers.hear_outcomes(&mut self.world.ctx);
            }
        }
    }

    fn handle_observation(&mut self, observation: T::Observation) {
        if let Some(incident) = self.transport.handle_observation(&mut self.world.ctx, observation) {
            self.notes.record(incident, self.world.ctx.now());
        }
        self.exchange();
    }
}
