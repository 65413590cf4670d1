//! What is known about one result. The rows themselves are in [`catalogue`](super::catalogue).

use super::catalogue::SECTIONS;
use super::ledger::Loss;
use super::meters::Meters;
use crate::base::path::Path;
use crate::base::units::Unit;
use crate::scenario::Scenario;

/// A value, and for ratios its denominator.
pub type Reading = (f64, f64);

#[derive(Clone, Copy)]
pub struct Row {
    /// The path below its owner. A `*` stands for each of its `parts`.
    pub name: &'static str,
    pub unit: Unit,
    pub kind: ResultKind,
    pub better: Better,
    pub runs: OverRuns,
    /// Whether a client of a real broker can see it.
    pub is_live: bool,
    pub outside: Outside,
    pub help: &'static str,
    pub parts: Parts,
    /// Whether the owner with this index has it.
    pub applies: fn(&Scenario, usize) -> bool,
    /// Whether it can be other than 0 for that owner.
    pub counts: fn(&Scenario, usize) -> bool,
    /// `None` if it does not come from the meters.
    pub read: Option<fn(&Meters, At) -> Reading>,
}

/// Whether a live run can see a result when the queue and the consumer are the user's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    Hidden,
    WithReplies,
    Seen,
}

/// The meter to read: the index of the owner, and of the part. For `total`, `owner` is how many lanes to add up.
#[derive(Clone, Copy, Debug, Default)]
pub struct At {
    pub owner: usize,
    pub part: usize,
}

/// How a result over a span of time comes from readings at its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultKind {
    /// The growth of a running total.
    Total,
    /// The reading at the end.
    Level,
    /// The highest reading within.
    Peak,
    /// One total's growth over another's.
    Ratio,
    /// The same, but for the whole run it starts at `warmup`.
    WarmRatio,
    /// Only the whole run has it.
    Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Better {
    More,
    Less,
    Neither,
}

/// How several runs give one figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverRuns {
    Mean,
    /// From the merged histograms.
    Merged,
    /// It is a maximum, so a condition on it must hold in every run.
    EveryRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parts {
    One,
    Losses,
    /// The losses that are also reasons for dead-lettering.
    Deaths,
    Partitions,
    Findings,
}

impl Parts {
    pub fn names(self, scenario: &Scenario, owner: usize) -> Vec<String> {
        let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        match self {
            Self::One => words(&[""]),
            Self::Losses => words(&Loss::NAMES),
            Self::Deaths => words(&Loss::NAMES[..Loss::DEATHS]),
            Self::Partitions => (0..scenario.partitions_read_by(owner)).map(|number| number.to_string()).collect(),
            Self::Findings => words(crate::results::FINDING_KINDS),
        }
    }
}

impl Row {
    pub const fn new(name: &'static str, unit: Unit, kind: ResultKind, better: Better, help: &'static str) -> Self {
        let runs = if matches!(kind, ResultKind::Peak) { OverRuns::EveryRun } else { OverRuns::Mean };
        Self {
            name,
            unit,
            kind,
            better,
            runs,
            is_live: true,
            outside: Outside::Hidden,
            help,
            parts: Parts::One,
            applies: |_, _| true,
            counts: |_, _| true,
            read: None,
        }
    }

    pub const fn reads(self, read: fn(&Meters, At) -> Reading) -> Self {
        Self { read: Some(read), ..self }
    }

    pub const fn only_if(self, applies: fn(&Scenario, usize) -> bool) -> Self {
        Self { applies, ..self }
    }

    pub const fn zero_unless(self, counts: fn(&Scenario, usize) -> bool) -> Self {
        Self { counts, ..self }
    }

    pub const fn for_each(self, parts: Parts) -> Self {
        Self { parts, ..self }
    }

    pub const fn over_runs(self, runs: OverRuns) -> Self {
        Self { runs, ..self }
    }

    pub const fn not_live(self) -> Self {
        Self { is_live: false, ..self }
    }

    pub const fn outside(self, outside: Outside) -> Self {
        Self { outside, ..self }
    }

    /// The row of a result's path, in a window or not.
    pub fn of(path: &Path) -> Option<&'static Self> {
        let path = if path.0.first()? == "window" { path.0.get(2..)? } else { &path.0[..] };
        let section = SECTIONS.iter().find(|section| path.first().is_some_and(|first| first == section.name))?;
        let name = path.get(if section.has_names { 2 } else { 1 }..)?;
        section.rows().find(|row| {
            let parts = row.name.split('.');
            parts.clone().count() == name.len() && parts.zip(name).all(|(own, part)| own == "*" || own == part)
        })
    }
}

/// The results of one kind of owner.
pub struct Section {
    pub name: &'static str,
    /// Whether the owner's name comes next in a path.
    pub has_names: bool,
    pub own_rows: &'static [Row],
    /// Rows that several sections have.
    pub shared_rows: &'static [Row],
}

impl Section {
    pub fn rows(&self) -> impl Iterator<Item = &'static Row> + use<> {
        self.own_rows.iter().chain(self.shared_rows)
    }
}
