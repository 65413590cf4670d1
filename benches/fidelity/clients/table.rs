//! Judges each run against its goals, and writes the first part of the page.

use std::collections::BTreeMap;

use queuelab::base::time::{MILLISECOND, Time};
use queuelab::scenario::Scenario;

use crate::AnyError;
use crate::cases::{Goal, Run};
use crate::summary::{Summary, simulate};

pub const NEXT_HEADING: &str = "## RabbitMQ, with live mode's clients";

/// A time that is this close counts as the same, because a JVM's pauses are that long.
const JVM_NOISE: f64 = 0.05;
/// The real lag is read five times a second, so it can miss this much of a peak at a light load.
const LAG_NOISE: f64 = 3.0;
/// To test whether a miss is a matter of timing, its events are moved by so many steps of this size.
const SHIFTS: (u64, Time) = (20, 250 * MILLISECOND);

struct Column {
    name: &'static str,
    read: fn(&Summary) -> Option<f64>,
    /// The error that is allowed: as a share, and in any case.
    goal: (f64, f64),
    is_fate: bool,
}

const fn count(name: &'static str, read: fn(&Summary) -> Option<f64>, is_fate: bool) -> Column {
    Column { name, read, goal: (0.05, 0.0), is_fate }
}

const COLUMNS: [Column; 8] = [
    count("succeeded", |run| Some(run.succeeded), true),
    count("parked", |run| Some(run.parked), true),
    count("missing", |run| Some(run.missing), true),
    count("handled", |run| Some(run.handled), false),
    count("attempts", |run| Some(run.attempts), false),
    Column { name: "pause", read: |run| Some(run.pause), goal: (0.15, JVM_NOISE), is_fate: false },
    Column { name: "peak lag", read: |run| run.lag, goal: (0.15, LAG_NOISE), is_fate: false },
    Column { name: "p99", read: |run| Some(run.p99), goal: (0.15, JVM_NOISE), is_fate: false },
];

fn shown(value: f64) -> String {
    ((value * 100.0).round() / 100.0).to_string()
}

/// The text of each cell, and whether it meets its goal.
fn cells(goal: Goal, simulated: &Summary, real: &Summary) -> Vec<(String, bool)> {
    let order = match (goal, simulated.order == real.order) {
        (Goal::Order, true) => ("exact".into(), true),
        (Goal::Order, false) => ("differs".into(), false),
        _ => ("-".into(), true),
    };
    let figures = COLUMNS.iter().map(|column| match (column.read)(simulated).zip((column.read)(real)) {
        None => ("-".into(), true),
        Some((simulated, real)) if simulated == real => (shown(real), true),
        Some((simulated, real)) => {
            let may_differ = !column.is_fate || goal == Goal::Close;
            let is_close = (simulated - real).abs() <= (column.goal.0 * real).max(column.goal.1);
            (format!("{} / {}", shown(simulated), shown(real)), may_differ && is_close)
        }
    });
    [order].into_iter().chain(figures).collect()
}

/// What the model gives for the figures that missed, when the events meet the clients' timers at other moments.
fn other_timings(scenario: &Scenario, cells: &[(String, bool)]) -> Result<String, AnyError> {
    let shifted = |step: u64| {
        let mut scenario = Scenario { seed: scenario.seed + step, ..scenario.clone() };
        scenario.events.iter_mut().for_each(|event| event.at += step * SHIFTS.1);
        simulate(&scenario).map(|run| run.0)
    };
    let runs = (0..SHIFTS.0).map(shifted).collect::<Result<Vec<_>, _>>()?;
    let ranges = COLUMNS.iter().zip(&cells[1..]).filter(|(_, cell)| !cell.1).map(|(column, _)| {
        let values = || runs.iter().filter_map(column.read);
        format!(
            "{} {} to {}",
            column.name,
            shown(values().fold(f64::MAX, f64::min)),
            shown(values().fold(0.0, f64::max))
        )
    });
    Ok(Vec::from_iter(ranges).join(", "))
}

pub fn page(runs: &[Run], measured: &BTreeMap<String, Summary>) -> Result<String, AnyError> {
    let (mut rows, mut misses, mut scores) = (String::new(), String::new(), BTreeMap::new());
    for (run, real) in runs.iter().filter_map(|run| Some((run, measured.get(&run.name)?))) {
        let cells = cells(run.case.goal, &simulate(&run.scenario)?.0, real);
        let meets_goals = cells.iter().all(|cell| cell.1);
        let score = scores.entry(run.scenario.broker.kind.product()).or_insert((0, 0));
        *score = (score.0 + u32::from(meets_goals), score.1 + 1);
        let texts = cells.iter().map(|(text, met)| if *met { text.clone() } else { format!("**{text}**") });
        rows += &format!("| {} | {} |\n", run.name, Vec::from_iter(texts).join(" | "));
        if !meets_goals {
            let reason = if run.case.reason.is_empty() { "Not explained." } else { run.case.reason };
            misses += &format!("| {} | {reason} | {} |\n", run.name, other_timings(&run.scenario, &cells)?);
        }
    }
    let scores = Vec::from_iter(scores.iter().map(|(broker, (met, all))| format!("{met} of {all} on {broker}")));
    Ok(format!(include_str!("page.md"), scores = scores.join(", "), rows = rows, misses = misses))
}
