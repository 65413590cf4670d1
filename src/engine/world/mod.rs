//! The state of a run that belongs to its driver. Models see only the [`RunContext`] in it.

mod context;

pub use self::context::{NOTICES_MAX, RunContext, RunSettings};
use crate::base::time::Time;
use crate::engine::jitter::VaryingDelay;
use crate::engine::port::{Command, DelayLine, Notice};
use crate::scenario::Scenario;
use crate::scenario::timeline::{DueEvents, Timeline};

pub struct World {
    pub ctx: RunContext,
    timeline: Timeline,
}

impl World {
    pub fn new(scenario: &Scenario) -> Self {
        Self { ctx: RunContext::new(scenario), timeline: Timeline::new(scenario) }
    }

    pub fn set_clock(&mut self, now: Time) {
        self.ctx.recorder.set_clock(now);
    }

    pub fn next_event(&self) -> Time {
        self.timeline.next_due()
    }

    /// Plays what is due at [`Self::next_event`]. Nothing else changes the settings.
    pub fn play_events(&mut self) -> DueEvents {
        self.timeline.advance(&mut self.ctx.settings.scenario)
    }

    /// How long commands and notices take from now on.
    pub fn set_delays(&mut self, delays: (Time, Time)) {
        (self.ctx.commands.delay, self.ctx.notices.delay) = delays;
        self.ctx.commands.jitter =
            VaryingDelay::new(&self.ctx.settings, self.ctx.now(), true).filter(|_| delays != (0, 0));
        if let Some(jitter) = &self.ctx.commands.jitter {
            self.ctx.notices.delay = jitter.way_back();
        }
    }

    pub fn commands(&self) -> &DelayLine<Command> {
        &self.ctx.commands
    }

    pub fn notices(&self) -> &DelayLine<Notice> {
        &self.ctx.notices
    }

    /// The oldest command, due or not.
    #[inline(always)]
    pub fn take_command(&mut self) -> Option<Command> {
        self.ctx.commands.receive()
    }

    #[inline(always)]
    pub fn take_notice(&mut self) -> Option<Notice> {
        self.ctx.notices.receive()
    }
}
