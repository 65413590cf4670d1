//! The windows and alerts that watch a run.

use crate::base::time::Time;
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
