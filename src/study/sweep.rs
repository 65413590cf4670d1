//! A grid of settings, across variants.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use indexmap::IndexSet;

use super::size::Size;
use super::{Progress, Trial, run_each};
use crate::base::failure::Stopped;
use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::engine::metrics::TraceWriter;
use crate::results::{Axis, Outcome, Point, Sweep};
use crate::scenario::range::sweep_values;
use crate::scenario::{Override, ScenarioFile, Shard};

const POINTS_MAX: usize = 10_000;
/// A larger sweep keeps no series. They would take megabytes for each point, and longer to write than to simulate.
const POINTS_WITH_SERIES: usize = 50;

/// One trial for each variant and combination of values. The last axis changes fastest.
pub fn grid(
    file: &ScenarioFile,
    variants: &[String],
    overrides: &[Override],
    varied: &[Override],
) -> Result<(Sweep, Vec<Trial>), Problem> {
    let mut axes: Vec<Axis> = Vec::new();
    let mut points: Vec<Point> =
        variants.iter().map(|variant| Point { variant: variant.clone(), at: Vec::new() }).collect();
    for option in varied {
        let (values, unit) = sweep_values(option)?;
        if axes.iter().any(|axis| axis.path == option.path) {
            return Err(option.origin.problem("this setting is varied twice").help("list its values in one --vary"));
        }
        if points.len() * values.len() > POINTS_MAX {
            return Err(option.origin.problem(format!("the sweep has more than the limit of {POINTS_MAX} points")));
        }
        let extend = |point: Point| {
            (0..values.len())
                .map(move |index| Point { variant: point.variant.clone(), at: [&point.at[..], &[index]].concat() })
        };
        points = points.into_iter().flat_map(extend).collect();
        axes.push(Axis { path: option.path.clone(), unit, values });
    }
    let mut size = Size::default();
    let trial = |point: &Point| {
        let chosen = varied
            .iter()
            .zip(&axes)
            .zip(&point.at)
            .map(|((option, axis), &index)| option.with(&axis.values[index].text));
        let chosen: Vec<Override> = chosen.collect();
        let label =
            chosen.iter().map(|option| format!("{}={}", option.path, option.value)).collect::<Vec<_>>().join(", ");
        let name = if variants.len() == 1 { label } else { format!("{}: {label}", point.variant) };
        let trial = Trial::new(name, file.scenario(&point.variant, &[overrides, &chosen].concat())?)?;
        size.add(&trial, points.len() <= POINTS_WITH_SERIES).map(|()| trial)
    };
    let trials = points.iter().map(trial).collect::<Result<_, _>>()?;
    Ok((Sweep { axes, points, unfinished: 0 }, trials))
}

/// Runs the trials of a [`grid`], or those of one `shard`. The sweep keeps only the points that have finished, which are
/// fewer once `cancel` is set.
pub fn run_grid(
    sweep: &mut Sweep,
    mut trials: Vec<Trial>,
    shard: Option<Shard>,
    trace: Option<TraceWriter>,
    progress: Progress,
    cancel: &AtomicBool,
) -> Result<Vec<Outcome>, Stopped> {
    let keeps_series = trials.len() <= POINTS_WITH_SERIES;
    if let Some(shard) = shard {
        let own = (0..).zip(sweep.points.drain(..).zip(trials)).filter(|point| shard.takes(point.0));
        (sweep.points, trials) = own.map(|point| point.1).unzip();
    }
    let paths = Mutex::new(IndexSet::<Path>::new());
    let trim = |index: usize, outcome: &mut Outcome| {
        let measured = &mut outcome.measured;
        if !keeps_series {
            // The first point's columns still give the header of `series.csv`.
            measured.series.times = Vec::new();
            measured.series.columns.retain(|_, column| {
                (column.values, column.band) = (Vec::new(), Vec::new());
                index == 0 && shard.is_none_or(|shard| shard.index == 0)
            });
            measured.series.columns.shrink_to_fit();
        }
        // Points have the same paths, which would otherwise take most of the memory.
        let mut paths = paths.lock().expect("no holder panics");
        let mut shared = |path: Path| {
            let index = paths.insert_full(path).0;
            paths[index].clone()
        };
        measured.results.0 = measured.results.0.drain(..).map(|(path, figure)| (shared(path), figure)).collect();
        measured.intervals = measured.intervals.drain(..).map(|(path, ends)| (shared(path), ends)).collect();
    };
    let outcomes = run_each(&trials, trace, progress, Some(cancel), trim);
    if !cancel.load(Ordering::Relaxed) || outcomes.iter().all(Result::is_err) {
        return outcomes.into_iter().collect();
    }
    let finished = sweep.points.drain(..).zip(outcomes).filter_map(|(point, outcome)| Some((point, outcome.ok()?)));
    let (points, outcomes): (Vec<_>, Vec<_>) = finished.unzip();
    (sweep.points, sweep.unfinished) = (points, trials.len() - outcomes.len());
    Ok(outcomes)
}
