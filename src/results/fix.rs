//! What `fix` tried, and which change cures the scenario.

use super::Assignment;
use crate::base::path::Path;
use crate::base::units::Unit;

/// The results that are kept of every change that was tried, with what a sentence calls them.
pub const KEY_FIGURES: [(&str, &str, Unit); 8] = [
    ("total.latency.p99", "p99 latency", Unit::Seconds),
    ("total.backlog_max", "max backlog", Unit::Count),
    ("total.recovery_time", "the recovery time", Unit::Seconds),
    ("total.goodput", "goodput", Unit::PerSecond),
    ("total.healthy.lost", "healthy messages lost", Unit::Count),
    ("total.healthy.parked", "healthy messages parked", Unit::Count),
    ("total.duplicates", "duplicates", Unit::Count),
    ("total.amplification", "attempts for each message", Unit::Factor),
];

pub type KeyFigures = [f64; KEY_FIGURES.len()];

#[derive(Clone, Debug)]
pub struct Fix {
    pub goal: Goal,
    /// The figures with no change.
    pub today: KeyFigures,
    /// In the order in which they were run.
    pub tried: Vec<Tryout>,
    pub answer: Option<Cure>,
    /// The other cures, the best first, as indices into `tried`. They have run on one seed only.
    pub other_cures: Vec<usize>,
    /// If there is no answer, the index of what helped most.
    pub nearest: Option<usize>,
    /// The titles of the remedies that `--keep` ruled out.
    pub ruled_out: Vec<String>,
    /// How many times the scenario was simulated, each time with all of its `runs`.
    pub trials: usize,
}

/// What a cure has to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// `expect` holds, and there is no finding.
    Nothing,
    Expect,
    /// Remove the findings, except those that only name a fault.
    Findings,
    /// Remove the findings, which all name a fault.
    Faults,
}

#[derive(Clone, Debug)]
pub struct Cure {
    /// An index into `tried`.
    pub tryout: usize,
    /// On how many fresh seeds it held.
    pub seeds: usize,
    /// Whether chance alone could still make it miss `expect`.
    pub is_narrow: bool,
    /// For each setting that it changes, the value today, if that is written or has a default.
    pub replaces: Vec<(Path, String)>,
    /// The conditions that hold today and not with the cure, such as those that assert an incident's damage.
    pub no_longer_met: Vec<String>,
}

/// One remedy or several together, at one size.
#[derive(Clone, Debug)]
pub struct Tryout {
    /// One for each remedy.
    pub titles: Vec<String>,
    pub settings: Vec<Assignment>,
    pub effect: Effect,
    /// Why it is no cure. Empty for one that is.
    pub shortfall: String,
    /// How much is wrong, to compare it with the others. Lower is better.
    pub harm: f64,
    /// Absent if it was skipped.
    pub figures: Option<KeyFigures>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Cured,
    Helped,
    NoHelp,
    Worse,
    /// The settings were refused, or the run did not finish.
    Skipped,
}

impl Fix {
    pub fn passed(&self) -> bool {
        self.goal == Goal::Nothing || self.answer.is_some()
    }

    /// The change that cures it.
    pub fn cure(&self) -> Option<&Tryout> {
        self.answer.as_ref().map(|cure| &self.tried[cure.tryout])
    }
}
