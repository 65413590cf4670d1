//! One process's part of a load test, and the sum of all parts.

use std::cell::Cell;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::failure::Failure;
use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::base::time::seconds;
use crate::base::units::Unit;
use crate::engine::live::{RunOptions, Session};
use crate::engine::metrics::{ResultKind, Row};
use crate::results::{Live, Measured, Outcome};
use crate::study::live::{Oversight, announcements, service_note};
use crate::study::{Summary, Trial};

/// The parts must start within this share of the run, or within a second. Otherwise they are not one load.
const SKEW_SHARE: f64 = 0.05;

#[derive(Clone, Serialize, Deserialize)]
pub struct LivePart {
    pub measured: Measured,
    broker: String,
    notes: Vec<String>,
    pub cut_short: Option<String>,
    /// In seconds since 1970.
    started: f64,
}

/// Waits until `start`, if there is one. The trial's scenario has the shard.
pub fn run_live_part(
    session: &dyn Session,
    trial: &Trial,
    start: Option<Timestamp>,
    oversight: Oversight,
) -> Result<LivePart, Failure> {
    session.check_topology(&trial.scenario)?;
    announcements(&trial.scenario).iter().for_each(|sentence| (oversight.announce)(sentence));
    let started = Cell::new(Timestamp::now());
    let time_to_start = &|| {
        started.set(Timestamp::now());
        start.and_then(|start| start.duration_since(started.get()).try_into().ok()).unwrap_or_default()
    };
    let Oversight { progress, status, max_backlog, .. } = oversight;
    let run = session
        .run(&trial.scenario, RunOptions { progress, status, max_backlog, time_to_start, ..RunOptions::default() })?;
    let broker = format!("{} {}", session.product(), session.version()).trim_end().into();
    Ok(LivePart {
        measured: run.measured,
        broker,
        notes: run.notes,
        cut_short: run.cut_short,
        started: started.get().as_duration().as_secs_f64(),
    })
}

pub(super) fn merge(trial: &Trial, parts: Vec<(String, LivePart)>) -> Result<(Outcome, Live), Problem> {
    if let Some((name, cause)) = parts.iter().find_map(|(name, part)| Some((name, part.cut_short.as_ref()?))) {
        return Err(Problem::new(format!("{name} was cut short: {cause}")).help("run all the parts again"));
    }
    let starts = || parts.iter().map(|part| part.1.started);
    let skew = starts().fold(f64::MIN, f64::max) - starts().fold(f64::MAX, f64::min);
    if skew > (SKEW_SHARE * seconds(trial.scenario.duration)).max(1.0) {
        let problem = Problem::new(format!(
            "the parts started {} apart, so they did not make one load",
            Unit::Seconds.show(skew)
        ));
        return Err(problem.help("give them the same --start-at, late enough for all to be ready"));
    }
    let mut notes = vec![format!(
        "This adds up {} parts, which started within {}. The peak of the backlog is the sum of their peaks, so it may be a little high.",
        parts.len(),
        Unit::Seconds.show(skew)
    )];
    notes.extend(
        parts
            .iter()
            .enumerate()
            .flat_map(|(index, part)| part.1.notes.iter().map(move |note| format!("Part {index}: {note}"))),
    );
    let broker = parts[0].1.broker.clone();
    let measured = sum(parts.into_iter().map(|part| part.1.measured).collect());
    let outcome = trial.judged(Summary::new(measured));
    notes.extend(service_note(&outcome.scenario, &outcome.measured));
    Ok((outcome, Live { broker, notes, ..Live::default() }))
}

/// Each part counts its own messages, but all see the same queue.
fn combine(path: &Path, values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let (count, kind) = (values.len() as f64, Row::of(path).map(|row| row.kind));
    let section = &path.0[if path.0[0] == "window" { 2 } else { 0 }];
    let is_shared = section == "queue" || matches!(path.last(), "ready" | "lag" | "lag_max");
    match kind {
        Some(ResultKind::Moment) => values.fold(f64::NAN, f64::max),
        Some(ResultKind::Peak) if is_shared => values.fold(f64::NAN, f64::max),
        _ if is_shared => values.sum::<f64>() / count,
        _ => values.sum(),
    }
}

fn sum(parts: Vec<Measured>) -> Measured {
    let mut whole = parts[0].clone();
    for (path, figure) in &mut whole.results.0 {
        figure.value = combine(path, parts.iter().map(|part| part.results.at(path)));
    }
    for (path, column) in &mut whole.series.columns {
        for (row, value) in column.values.iter_mut().enumerate() {
            *value = combine(path, parts.iter().map(|part| part.series.at(path)[row]));
        }
    }
    for part in &parts[1..] {
        whole.samples.values_mut().zip(part.samples.values()).for_each(|(sum, own)| sum.add(own));
        whole.step_latencies.iter_mut().zip(&part.step_latencies).for_each(|(sum, own)| sum.add(own));
        whole.stretches.iter_mut().zip(&part.stretches).for_each(|(sum, own)| sum.1.add(&own.1));
    }
    // Without replies no part has a latency, and then the whole has none.
    if parts[0].results.value("total.succeeded").is_nan() {
        return whole;
    }
    for (owner, sample) in &whole.samples {
        for (name, value) in sample.latencies.figures() {
            whole.results.0[&owner.child("latency").child(name)].value = value;
        }
    }
    for (row, step) in whole.step_latencies.iter().enumerate() {
        for (name, value) in step.step_figures() {
            whole.series.columns[&Path::new(&["total", "latency", name])].values[row] = value;
        }
    }
    whole.latency_curve = whole.samples[0].latencies.curve();
    whole
}
