//! The windows and alerts that watch a run, and the recorded graphs that it is compared with.

use std::sync::Arc;

use crate::base::problem::Origin;
use crate::base::time::Time;
use crate::recorded::Recording;
use crate::scenario::condition::Condition;

#[derive(Clone, Debug)]
pub struct Window {
    pub name: String,
    pub from: Time,
    pub to: Time,
}

#[derive(Clone, Debug)]
pub struct Alert {
    pub name: String,
    /// Its subject is the path alone.
    pub when: Condition,
    pub trend: Trend,
    /// How long the condition must hold before it fires.
    pub lasts: Time,
    pub every: Time,
}

/// What an alert compares: a result, or its change over a window.
#[derive(Clone, Copy, Debug)]
pub enum Trend {
    Level,
    Increase(Time),
    Rate(Time),
}

#[derive(Clone, Debug)]
pub struct ObservedCurve {
    /// As typed, with any function around it.
    pub label: String,
    /// The path of the result.
    pub subject: String,
    pub form: CurveForm,
    pub recording: Arc<Recording>,
    /// The time in the run of the recording's time 0, in nanoseconds.
    pub offset: i128,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CurveForm {
    Level,
    /// How fast a running total grew up to each row, as a dashboard shows it, over this window if one is stated.
    Rate(Option<Time>),
    /// The total itself, which is compared by how fast it grew from each row on.
    Counter,
}
