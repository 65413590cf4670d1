//! All that a model may touch: the time, the settings to read, sending, and the recorder's verbs.

use crate::base::time::Time;
use crate::engine::metrics::Recorder;
use crate::engine::port::{Command, DelayLine, MessageId, Notice};
use crate::scenario::lanes::Lanes;
use crate::scenario::{Queue, Scenario};

/// The most notices that may be on their way to clients.
pub const NOTICES_MAX: usize = 8_000_000;

/// The settings and the recorder are fields so that a model can borrow both at once. Each guards its own contents.
pub struct RunContext {
    pub settings: RunSettings,
    pub recorder: Recorder,
    pub(super) commands: DelayLine<Command>,
    pub(super) notices: DelayLine<Notice>,
    ranks: u64,
}

/// The scenario as events have changed it so far. It can only be read.
pub struct RunSettings {
    pub(super) scenario: Scenario,
    lanes: Lanes,
}

impl std::ops::Deref for RunSettings {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}

impl RunSettings {
    pub fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    /// The queue that `lane` belongs to.
    pub fn queue_of(&self, lane: usize) -> &Queue {
        &self.queues[self.lanes.all[lane].queue]
    }
}

impl RunContext {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let lanes = Lanes::new(scenario);
        let recorder = Recorder::new(scenario, &lanes);
        let settings = RunSettings { scenario: scenario.clone(), lanes };
        Self { settings, recorder, commands: DelayLine::new(), notices: DelayLine::new(), ranks: 0 }
    }

    pub fn now(&self) -> Time {
        self.recorder.now()
    }

    #[inline(always)]
    pub fn command(&mut self, command: Command) {
        self.commands.send(self.now(), command);
    }

    /// By when the commands that have been sent so far will have arrived.
    pub fn command_arrival(&self) -> Time {
        self.commands.last_arrival(self.now())
    }

    #[inline(always)]
    pub fn notify(&mut self, notice: Notice) {
        self.notices.send(self.now(), notice);
    }

    pub fn drop_confirms_in_flight(&mut self) {
        self.notices.retain(|notice| !matches!(notice, Notice::Confirm { .. }));
    }

    /// Counts up from 1, so that the timers of a node and of a client library can fire in the order set.
    pub fn new_rank(&mut self) -> u64 {
        self.ranks += 1;
        self.ranks
    }

    /// Whether the commonest cases may skip their general code, which makes a simple run about half again as fast.
    /// A traced run never does, so a test can compare the two.
    #[inline(always)]
    pub fn takes_shortcuts(&self) -> bool {
        !self.recorder.is_tracing()
    }

    /// A message's size in bytes.
    pub fn size_of(&self, id: MessageId) -> u64 {
        self.settings.producers[usize::from(self.recorder.message(id).producer)].size
    }

    /// Whether the run is so far past [`NOTICES_MAX`] that it is sure to be stopped, and deliveries only waste memory.
    pub fn is_flooded(&self) -> bool {
        self.notices.len() > NOTICES_MAX + 100_000
    }
}
