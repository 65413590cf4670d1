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
    pub crashes: Vec<Crash>,
    pub deploy: Option<Deploy>,
    pub fail_node: Option<NodeFailure>,
    pub restart: Option<Restart>,
    pub replay: Option<Replay>,
    pub purge: Option<usize>,
    pub rewind: Option<Rewind>,
}

impl Event {
    /// Whether it does more than change settings.
    pub fn acts(&self) -> bool {
        self.can_be_undone() || self.deploy.is_some() || self.purge.is_some() || self.rewind.is_some()
    }

    /// Whether it does something besides changing settings that `for` would end.
    pub fn can_be_undone(&self) -> bool {
        !self.crashes.is_empty() || self.takes_broker_down() || self.replay.is_some()
    }

    /// Whether the broker, or one of its nodes, goes away.
    pub fn takes_broker_down(&self) -> bool {
        self.restart.is_some() || self.fail_node.is_some()
    }

    pub fn crash_of(&self, consumer: usize) -> Option<Portion> {
        self.crashes.iter().find(|crash| crash.consumer == consumer).map(|crash| crash.instances)
    }

    pub fn deploy_of(&self, consumer: usize) -> Option<Deploy> {
        self.deploy.filter(|deploy| deploy.consumer == consumer)
    }

    /// The moments at which it starts in a run that lasts `duration`.
    pub fn starts(&self, duration: Time) -> impl Iterator<Item = Time> + '_ {
        std::iter::successors(Some(self.at), |start| start.checked_add(self.every))
            .take_while(move |&start| start < duration && start < self.until)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Crash {
    pub consumer: usize,
    pub instances: Portion,
}

/// Some of a consumer's instances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Portion {
    Count(u64),
    Share(f64),
}

impl Portion {
    pub const ALL: Self = Self::Count(super::UNLIMITED);

    pub fn rounded_up(self, all: u64) -> u64 {
        match self {
            Self::Count(count) => count,
            Self::Share(share) => (share * all as f64 - 1e-9).ceil() as u64,
        }
    }

    pub fn rounded_down(self, all: u64) -> u64 {
        match self {
            Self::Count(count) => count,
            Self::Share(share) => (share * all as f64 + 1e-9) as u64,
        }
    }
}

/// Kubernetes' rolling update.
#[derive(Clone, Copy, Debug)]
pub struct Deploy {
    pub consumer: usize,
    pub surge: Portion,
    pub unavailable: Portion,
}

impl Deploy {
    /// The most extra instances, and the most missing ones, for a fleet of this size. Kubernetes never lets both be 0.
    pub fn limits(self, instances: u64) -> (u64, u64) {
        let surge = self.surge.rounded_up(instances);
        (surge, self.unavailable.rounded_down(instances).max(u64::from(surge == 0)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeFailure {
    pub node: usize,
    pub how: NodeFault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeFault {
    Stop,
    Kill,
    /// It goes silent, and its connections stay open.
    Freeze,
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
