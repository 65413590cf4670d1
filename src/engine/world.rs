//! What clients and a broker share: the clock, the current settings, the network and the recorder.

use crate::base::time::Time;
use crate::engine::metrics::Recorder;
use crate::engine::port::{Command, Line, MessageId, Notice};
use crate::scenario::lanes::Lanes;
use crate::scenario::{Queue, Scenario};

pub struct World {
    pub now: Time,
    /// Events change it as the run goes on.
    pub scenario: Scenario,
    pub lanes: Lanes,
    pub to_broker: Line<Command>,
    pub to_clients: Line<Notice>,
    pub recorder: Recorder,
}

/// The most notices that may be on their way to clients.
pub const NOTICES_MAX: usize = 8_000_000;

impl World {
    pub fn new(scenario: &Scenario) -> Self {
        let lanes = Lanes::new(scenario);
        let recorder = Recorder::new(scenario, &lanes);
        Self { now: 0, scenario: scenario.clone(), lanes, to_broker: Line::new(), to_clients: Line::new(), recorder }
    }

    #[inline(always)]
    pub fn set_clock(&mut self, now: Time) {
        self.now = now;
        self.recorder.meters.now = now;
    }

    #[inline(always)]
    pub fn command(&mut self, command: Command) {
        self.to_broker.send(self.now, command);
    }

    #[inline(always)]
    pub fn notify(&mut self, notice: Notice) {
        self.to_clients.send(self.now, notice);
    }

    /// A message's size in bytes.
    #[inline(always)]
    pub fn size_of(&self, id: MessageId) -> u64 {
        self.scenario.producers[usize::from(self.recorder.message(id).producer)].size
    }

    /// The settings of the queue that `lane` belongs to.
    pub fn queue_of(&self, lane: usize) -> &Queue {
        &self.scenario.queues[self.lanes.all[lane].queue]
    }

    /// Whether the run is so far past [`NOTICES_MAX`] that it is sure to be stopped, and deliveries only waste memory.
    #[inline(always)]
    pub fn is_flooded(&self) -> bool {
        self.to_clients.len() > NOTICES_MAX + 100_000
    }
}
