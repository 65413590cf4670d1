//! What a study asked, beyond what happened in each variant: comparisons, sweeps and plans.

use super::Figure;
use crate::base::path::Path;
use crate::base::units::Unit;
pub use crate::scenario::range::Setting;

#[derive(Clone, Debug, Default)]
pub enum Inquiry {
    #[default]
    Run,
    Sweep(Sweep),
    Plan(Plan),
    /// One for each of the study's variants, which holds the runs at its choices.
    Fleet(Vec<super::FleetPlan>),
    Live(Live),
    /// One for each of the study's variants, which holds the run at the fitted values.
    Fit(Vec<super::Fit>),
    /// The study's variants are today, and then the answer or what helped most, if there is either.
    Fix(super::Fix),
}

/// A run against a real broker.
#[derive(Clone, Debug, Default)]
pub struct Live {
    /// Its product and version.
    pub broker: String,
    /// What a reader should know about how the run went.
    pub notes: Vec<String>,
    pub agreements: Vec<Agreement>,
    /// The study's variant is then the step with the answer, or else the lowest.
    pub limit: Option<LoadLimit>,
}

/// A search on a real system for the greatest load that it can take.
#[derive(Clone, Debug)]
pub struct LoadLimit {
    pub path: String,
    pub unit: Unit,
    /// Ascending.
    pub steps: Vec<LoadStep>,
    /// An index into `steps`.
    pub answer: Option<usize>,
    /// The settings of the fitted model as `PATH=VALUE`, if there is one.
    pub model: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct LoadStep {
    pub setting: Setting,
    /// Why it does not pass, in words. Empty if it does.
    pub failures: Vec<String>,
    pub measured: Performance,
    pub modelled: Option<Performance>,
}

/// Messages a second, and latencies in seconds.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Performance {
    pub throughput: f64,
    pub mean: f64,
    pub p50: f64,
    pub p99: f64,
}

impl Performance {
    /// Without replies, it has what the queues show.
    pub fn of(results: &super::Results) -> Self {
        let of_queues = |key: &'static str| {
            let figures = results.0.iter().filter(move |(path, _)| path.0[0] == "queue" && path.last() == key);
            figures.map(|(_, figure)| figure.value).filter(|value| !value.is_nan())
        };
        let [goodput, mean, p50, p99] =
            ["goodput", "latency.mean", "latency.p50", "latency.p99"].map(|key| results.value(&format!("total.{key}")));
        match goodput.is_nan() {
            true => Self {
                throughput: of_queues("throughput").sum(),
                mean: of_queues("wait_mean").fold(f64::NAN, f64::max),
                p50,
                p99,
            },
            false => Self { throughput: goodput, mean, p50, p99 },
        }
    }
}

/// A live run beside its simulation. Both are indices into the study's variants.
#[derive(Clone, Debug)]
pub struct Agreement {
    pub live: usize,
    pub simulated: usize,
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Debug)]
pub struct Gap {
    pub path: Path,
    pub unit: Unit,
    pub live: f64,
    pub simulated: f64,
}

impl Gap {
    /// How far the simulation is off, as a signed share of the live figure.
    pub fn error(&self) -> f64 {
        if self.live == self.simulated { 0.0 } else { self.simulated / self.live - 1.0 }
    }

    /// Within 5%, or 10% for a time.
    pub fn is_close(&self) -> bool {
        self.error().abs() <= if self.unit == Unit::Seconds { 0.1 } else { 0.05 }
    }
}

/// How the variants differ in one result, judged on the differences between runs that shared their random numbers.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub path: Path,
    pub unit: Unit,
    /// Each variant after the first, less the first.
    pub differences: Vec<Difference>,
    /// The variant that is really better than every other, if there is one.
    pub best: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Difference {
    /// Infinite if only one side is ever `never`, and NaN if a side lacks the result.
    pub mean: f64,
    /// The 95% interval.
    pub interval: (f64, f64),
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Better,
    Worse,
    NoRealDifference,
    /// It only looks better, because more messages were lost, parked or left unfinished.
    DropsWork,
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub path: String,
    pub unit: Unit,
    pub values: Vec<Setting>,
}

#[derive(Clone, Debug)]
pub struct Sweep {
    pub axes: Vec<Axis>,
    /// One for each of the study's variants.
    pub points: Vec<Point>,
    /// How many more were left out because the sweep was interrupted.
    pub unfinished: usize,
}

#[derive(Clone, Debug)]
pub struct Point {
    /// The variant of the file that the settings were applied to.
    pub variant: String,
    /// An index into each axis.
    pub at: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub path: String,
    pub unit: Unit,
    /// Whether the least passing value is wanted, and not the greatest.
    pub least: bool,
    /// One for each of the study's variants, which holds the runs at the answer or else at the nearest miss.
    pub searches: Vec<Search>,
}

impl Plan {
    /// The value that was tried just beyond a search's answer, and failed.
    pub fn bolder<'a>(&self, search: &'a Search) -> Option<&'a Probe> {
        search.tried.get(if self.least { search.answer?.checked_sub(1)? } else { search.answer? + 1 })
    }
}

#[derive(Clone, Debug)]
pub struct Search {
    /// Every value that was run, ascending. The first and the last are the ends of the range.
    pub tried: Vec<Probe>,
    /// How many values the range has at the search's resolution.
    pub candidates: usize,
    /// The fewest runs that a value got.
    pub runs: u64,
    /// An index into `tried`.
    pub answer: Option<usize>,
    /// The index of the value that the study's variant was run at.
    pub shown: usize,
    pub bottleneck: Option<Bottleneck>,
    pub formulas: Vec<Formula>,
    /// `None` if there is no answer.
    pub steadiness: Option<Steadiness>,
    pub fleets: Vec<Fleet>,
    pub margins: Option<super::Margins>,
}

/// How a plan's answer is known to hold beyond the end of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steadiness {
    /// No producer is still sending, so the run has the whole story.
    LoadEnds,
    /// The run ends with capacity to spare and no backlog.
    AmpleRoom,
    /// It also passed in runs of this length, in which the backlog had settled.
    Settled(crate::base::time::Time),
}

/// The instances that an autoscaler really ran.
#[derive(Clone, Debug)]
pub struct Fleet {
    pub consumer: String,
    pub mean: f64,
    /// In any run.
    pub most: f64,
    pub at_the_end: f64,
}

impl Search {
    /// The first and last index of each unbroken stretch of passing values. The values beside a stretch are its
    /// neighbours at the search's resolution.
    pub fn passing_ranges(&self) -> Vec<(usize, usize)> {
        let indices: Vec<usize> =
            (0..self.tried.len()).filter(|&index| self.tried[index].failures.is_empty()).collect();
        indices.chunk_by(|a, b| a + 1 == *b).map(|stretch| (stretch[0], stretch[stretch.len() - 1])).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Probe {
    pub setting: Setting,
    /// Why the value does not pass, in words. Empty if it does.
    pub failures: Vec<String>,
    /// The expectations, judged. Empty if the run could not finish.
    pub checks: Vec<super::Check>,
}

/// The resource that is nearest to its limit.
#[derive(Clone, Debug)]
pub struct Bottleneck {
    /// Such as "the threads of consumer workers".
    pub resource: String,
    /// Its use in its busiest stretch.
    pub utilization: f64,
}

impl Bottleneck {
    /// How much more load it could take before it is always busy, as a share of the present load.
    pub fn headroom(&self) -> f64 {
        (1.0 / self.utilization - 1.0).max(0.0)
    }
}

/// A figure worked out by hand, beside the simulated one.
#[derive(Clone, Debug)]
pub struct Formula {
    /// Such as "Mean latency by Erlang C".
    pub name: String,
    /// The numbers that went into it.
    pub working: String,
    pub on_paper: Figure,
    pub simulated: Figure,
}
