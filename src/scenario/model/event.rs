//! What happens to the system during a run.

use super::Rewind;
use crate::base::time::Time;
use crate::scenario::variable::Change;

#[derive(Clone, Debug)]
pub struct Event {
    pub name: String,
    pub at: Time,
    /// `NEVER` if it is not undone.
    pub lasts: Time,
    /// `NEVER` if it happens once.
    pub every: Time,
    pub until: Time,
    /// The length of the ramp to the new settings.
    pub over: Time,
    pub changes: Vec<Change>,
    pub crash: Option<Crash>,
    pub restart: Option<Restart>,
    pub replay: Option<Replay>,
    pub purge: Option<usize>,
    pub rewind: Option<Rewind>,
}

impl Event {
    /// The moments at which it starts in a run that lasts `duration`.
    pub fn starts(&self, duration: Time) -> impl Iterator<Item = Time> + '_ {
        std::iter::successors(Some(self.at), |start| start.checked_add(self.every))
            .take_while(move |&start| start < duration && start < self.until)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Crash {
    pub consumer: usize,
    pub instances: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    Clean,
    Kill,
    PowerLoss,
}

#[derive(Clone, Copy, Debug)]
pub struct Replay {
    pub from: usize,
    pub to: usize,
    pub rate: f64,
    /// How many stages of a pipeline its messages have passed between `to` and where they died, and so pass again.
    pub stages_back: u8,
}
