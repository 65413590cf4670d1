//! What the wall-clock driver needs from a connection to a real broker.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crate::engine::port::Command;
use crate::engine::world::RunContext;
use crate::scenario::Event;

/// Stands where the simulator has its model of the broker.
///
/// Only `start` and `drain` may block. The rest leave their I/O to other threads, which answer through a [`Reporter`].
pub trait Transport {
    /// Something that those threads saw.
    type Observation;

    fn handle_command(&mut self, ctx: &mut RunContext, command: Command);

    /// Waits until the first subscriptions have been made. The clock starts when it returns.
    fn start(&mut self);

    /// Does what one of the scenario's events asks of the broker.
    fn start_event(&mut self, ctx: &RunContext, event: &Event);

    /// Records it and notifies the clients. Returns whatever it says about the run as a whole.
    fn handle_observation(&mut self, ctx: &mut RunContext, observation: Self::Observation) -> Option<Incident>;

    /// Stops all traffic.
    fn stop(&mut self);

    /// Reports every message that is left in the broker, or says why it could not within `limit`.
    fn drain(&mut self, limit: Duration) -> Result<(), String>;

    /// Takes the observations from after the end. If the drain was complete, a message that it missed is lost.
    fn reconcile(&mut self, ctx: &mut RunContext, late: impl Iterator<Item = Self::Observation>, is_drained: bool);

    /// Counts from its own records, and not from the meters that the audit checks against them.
    fn recount(&self) -> Recount;
}

/// Something that happened to the run, and not to one message.
#[derive(Debug)]
pub enum Incident {
    /// The broker takes no publishes at the moment.
    Blocked,
    Reconnecting(String),
    /// The run cannot go on.
    Fatal(String),
    Interrupted,
}

/// What the broker holds at the end of a run.
pub struct Recount {
    /// All copies of messages: ready, unacked, parked or on their way.
    pub copies: u64,
    /// For each lane.
    pub unacked: Vec<u64>,
}

/// Batches of observations, each with the moment at which it was seen.
pub type Observations<O> = Receiver<(Instant, Vec<O>)>;

/// Carries observations from any thread to the driver.
pub struct Reporter<O>(Sender<(Instant, Vec<O>)>);

impl<O> Reporter<O> {
    pub fn channel() -> (Self, Observations<O>) {
        let (sender, receiver) = channel();
        (Self(sender), receiver)
    }

    pub fn report(&self, observation: impl Into<O>) {
        self.report_all(vec![observation.into()]);
    }

    /// Once the driver has gone, nobody needs to know.
    pub fn report_all(&self, observations: Vec<O>) {
        if !observations.is_empty() {
            let _ = self.0.send((Instant::now(), observations));
        }
    }
}

/// Deriving it would require `O: Clone`.
impl<O> Clone for Reporter<O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
