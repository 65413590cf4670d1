//! What fitting a scenario to recorded curves found.

use super::Setting;
use crate::base::units::Unit;

#[derive(Clone, Debug)]
pub struct Fit {
    pub estimates: Vec<Estimate>,

    /// The root mean square difference between the curves, as a share of how much the recorded ones vary.
    pub error: f64,
    /// The same between runs that differ only in their seeds.
    pub chance: f64,
    /// Whether the best values reproduce the curves at all.
    pub fits: bool,
}

#[derive(Clone, Debug)]
pub struct Estimate {
    pub path: String,
    /// Whether it is a moment of the run, which a clock can show.
    pub is_moment: bool,
    pub unit: Unit,
    pub setting: Setting,
    /// The values that fit nearly as well, with the other unknowns readjusted.
    pub range: (f64, f64),
    /// Whether it lies at an end of the range that was searched.
    pub is_at_edge: bool,
    /// Whether every value that was searched fits nearly as well.
    pub is_uninformed: bool,
    /// The index of an estimate that the curves cannot tell from this one.
    pub trades_with: Option<usize>,
}

/// A recorded curve, and the simulated one at the same times.
#[derive(Clone, Debug)]
pub struct Overlay {
    pub label: String,
    pub unit: Unit,
    pub times: Vec<f64>,
    pub observed: Vec<f64>,
    pub simulated: Vec<f64>,
    pub error: f64,
    /// The root mean square difference, in the curve's own unit.
    pub typical_miss: f64,
    /// On how the file was read.
    pub notes: Vec<String>,
}
