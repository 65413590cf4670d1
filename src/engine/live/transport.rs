//! What the wall-clock driver needs from a connection to a real broker.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crate::base::time::{NEVER, Time};
use crate::engine::client::Backlog;
use crate::engine::metrics::Census;
use crate::engine::port::Command;
use crate::engine::world::RunContext;
use crate::scenario::timeline::DueEvents;

/// Stands where the simulator has its model of the broker.
///
/// Only `start` and `drain` may block. The rest leave their I/O to other threads, which answer through a [`Reporter`].
pub trait Transport {
    /// Something that those threads saw.
    type Observation;
    const BACKLOG: Backlog = Backlog::Depth;

    fn handle_command(&mut self, ctx: &mut RunContext, command: Command);

    /// Waits until the first subscriptions have been made. The clock starts when it returns.
    fn start(&mut self);

    /// When a timer of its client library is next due.
    fn next_due(&self) -> Time {
        NEVER
    }

    fn fire(&mut self, _ctx: &mut RunContext) {}

    /// Does what the scenario's events ask of the broker.
    fn apply_events(&mut self, ctx: &mut RunContext, events: &DueEvents);

    /// Records it and notifies the clients. Returns whatever it says about the run as a whole.
    fn handle_observation(&mut self, ctx: &mut RunContext, observation: Self::Observation) -> Option<Incident>;

    /// Stops all traffic.
    fn stop(&mut self);

    /// Reports every message that is left in the broker, or says why it could not within `limit`.
    /// A log needs no drain, because its offsets say what is left.
    fn drain(&mut self, _limit: Duration) -> Result<(), String> {
        Ok(())
    }

    /// Takes the observations from after the end. If the drain was complete, a message that it missed is lost.
    fn reconcile(&mut self, _ctx: &mut RunContext, _late: impl Iterator<Item = Self::Observation>, _is_drained: bool) {}

    /// Counts from its own records, and not from the meters that the audit checks against them.
    fn census(&self, ctx: &RunContext, census: &mut Census);
}

/// Something that happened to the run, and not to one message.
#[derive(Debug)]
pub enum Incident {
    /// The broker has raised an alarm, and takes no publishes.
    Blocked,
    /// It takes publishes, and has not confirmed any for a while.
    Unconfirmed,
    Reconnecting(String),
    /// A publish that was due at this time has been written to its connection.
    Written(Time),
    /// The run cannot go on.
    Fatal(String),
    Interrupted,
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
