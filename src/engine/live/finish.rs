//! The end of a live run: draining what is left, the closing audit, and reading the results.

use std::time::Duration;

use super::driver::Driver;
use super::{LiveRun, Transport, support};
use crate::engine::metrics::{Census, Diagnose};
use crate::results::Measured;
use crate::scenario::Scenario;

/// How long the closing drain may take, and how long once the run has been cut short.
const DRAIN_MAX: Duration = Duration::from_secs(600);
const HURRIED_DRAIN_MAX: Duration = Duration::from_secs(3);

impl<T: Transport> Driver<'_, T> {
    pub fn drain(&mut self) {
        let drained = self.transport.drain(if self.notes.cut_short.is_some() { HURRIED_DRAIN_MAX } else { DRAIN_MAX });
        let late = self.observations.try_iter().flat_map(|(_, batch)| batch);
        self.transport.reconcile(&mut self.world.ctx, late, drained.is_ok());
        if let (Err(error), true) = (&drained, self.world.ctx.settings.is_external()) {
            self.notes.cut_short.get_or_insert(format!("the wait for your service to finish ended early ({error})"));
        } else if let Err(error) = drained {
            self.notes.add(format!(
                "The queues could not be drained to check what was left ({error}). Messages that were not found count as unfinished."
            ));
        }
    }

    pub fn finish(mut self, scenario: &Scenario, diagnose: Diagnose) -> Result<LiveRun<Measured>, String> {
        let is_cut_short = self.notes.cut_short.is_some();
        let end = if is_cut_short { scenario.duration.min(self.world.ctx.now() + 1) } else { scenario.duration };
        let scenario = Scenario { duration: end, ..scenario.clone() };
        self.world.set_clock(end);
        self.world.ctx.recorder.infer_entered();
        // A live run is dear to repeat, so a failed audit fails the run but keeps its report.
        let fault = self.audit(&scenario).err().map(|account| {
            format!(
                "the closing audit failed ({account}), which is a fault in queuelab; please report it with the scenario"
            )
        });

        let Self { mut world, transport, mut sampler, mut notes, .. } = self;
        drop(transport);
        sampler.end_now(&mut world.ctx.recorder);
        world.ctx.recorder.finish_trace().map_err(|error| format!("cannot write the trace: {error}"))?;
        // Left empty, because a transport counts the unfinished messages but does not say where each one is.
        let whereabouts = Census::new(&scenario, world.ctx.settings.lanes(), &world.ctx.recorder);
        let mut measured = sampler.finish(&scenario, world.ctx.recorder, &whereabouts, diagnose);
        support::blank_unavailable(&scenario, &mut measured);
        let cut_short =
            notes.cut_short.take().into_iter().chain(fault).reduce(|cause, fault| format!("{cause}, and {fault}"));
        Ok(LiveRun { measured, generator_delay: notes.generator_delay(), notes: notes.into_sentences(), cut_short })
    }

    fn audit(&self, scenario: &Scenario) -> Result<(), String> {
        let (lanes, recorder) = (self.world.ctx.settings.lanes(), &self.world.ctx.recorder);
        let mut census = Census::new(scenario, lanes, recorder);
        self.clients.census(&self.world.ctx, &mut census);
        self.transport.census(&self.world.ctx, &mut census);
        census.audit(recorder, lanes)
    }
}
