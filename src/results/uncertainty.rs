//! What the doubt about a scenario's inputs does to its verdict.

use super::{Check, Setting};

#[derive(Clone, Debug)]
pub struct Uncertainty {
    /// That `expect` holds, with its 95% interval.
    pub chance: f64,
    pub interval: (f64, f64),
    /// How many combinations of the inputs were run.
    pub samples: usize,
    /// The condition that fails most often or comes nearest to it, as judged at the stated values.
    pub deciding: Check,
    /// The most decisive first.
    pub drivers: Vec<Driver>,
}

/// One input, moved over its range while the others keep their stated values.
#[derive(Clone, Debug)]
pub struct Driver {
    pub path: String,
    /// The low end of its range, and the high one.
    pub ends: [DriverEnd; 2],
    /// The failing value that is nearest to those that pass, if only one end passes.
    pub flips_at: Option<Setting>,
}

#[derive(Clone, Debug)]
pub struct DriverEnd {
    pub setting: Setting,
    /// Of the deciding condition. NaN if the run could not finish.
    pub figure: f64,
    pub passes: bool,
}

/// How far an input may be off before a plan's answer fails. Both are factors, such as 1.2.
#[derive(Clone, Copy, Debug)]
pub struct Margin {
    pub passes_at: f64,
    /// `None` if it passed at the greatest factor that was tried.
    pub fails_at: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Margins {
    pub slower_handlers: Margin,
    pub more_load: Margin,
}
