//! Tables with a row for each consumer or service, in each variant.

use super::chart::{THREAD_STATES, label};
use super::table::{Cell, Column, Row, Table, busiest};
use super::text::clip;
use crate::base::path::Path;
use crate::base::units::Unit::{self, Count, Factor, PerSecond, Seconds, Share};
use crate::results::{Outcome, Study};

/// The busiest so many. `results.json` has them all.
const SHOWN: usize = 100;
/// A thread state with less than this share in every row is left out.
const NOTABLE_STATE: f64 = 0.001;

pub fn consumers(study: &Study) -> Option<Table> {
    let columns = [
        ("instances", "instances_mean", Factor),
        ("utilization", "utilization", Share),
        ("succeeded", "succeeded", Count),
        ("failed attempts", "failed", Count),
        ("duplicates", "duplicates", Count),
        ("p50", "latency.p50", Seconds),
        ("p99", "latency.p99", Seconds),
    ];
    let share = study.variants.iter().any(|it| it.scenario.fans_out()).then_some(("share of messages", "share", Share));
    let note = "Instances are the mean of those that ran. Latency runs from a message's creation until this consumer has handled it.";
    let columns = columns.into_iter().chain(share).map(|(heading, key, unit)| (heading.into(), key.into(), unit));
    table(study, ("consumer", "attempts"), ["Each consumer", note], columns, f64::MIN_POSITIVE)
}

pub fn threads(study: &Study) -> Option<Table> {
    let columns = THREAD_STATES.iter().map(|(state, _)| (label(state), format!("time.{state}"), Share));
    let note = "The share of their time in each state. Idle threads were free, with nothing else to blame. States under 0.1% are left out.";
    table(study, ("consumer", "attempts"), ["What the threads did", note], columns, NOTABLE_STATE)
}

pub fn services(study: &Study) -> Option<Table> {
    let columns = [
        ("calls", "calls", Count),
        ("peak load", "rate_max", PerSecond),
        ("utilization", "utilization", Share),
        ("timeouts", "timeouts", Count),
        ("refused", "refused", Count),
        ("wasted", "wasted", Count),
    ];
    let note = "Peak load is the busiest whole second. A wasted call was served after its caller had given up.";
    let columns = columns.into_iter().map(|(heading, key, unit)| (heading.into(), key.into(), unit));
    table(study, ("service", "calls"), ["Each service that is called", note], columns, f64::MIN_POSITIVE)
}

/// Each column is a heading, a result and its unit. One with no value of `least` or more is left out.
fn table(
    study: &Study,
    (kind, load): (&str, &str),
    [title, note]: [&str; 2],
    columns: impl Iterator<Item = (String, String, Unit)>,
    least: f64,
) -> Option<Table> {
    let names = busiest(study, kind, load);
    let has = |variant: &Outcome, name| !variant.measured.results.at(&Path::new(&[kind, name, load])).is_nan();
    let rows = names
        .iter()
        .take(SHOWN)
        .flat_map(|&name| study.variants.iter().enumerate().map(move |(index, variant)| (index, variant, name)));
    let rows = Vec::from_iter(rows.filter(|(_, variant, name)| has(variant, name)));
    let column = |(heading, key, unit): (String, String, Unit)| {
        let path = |name| Path::new(&[kind, name]).join(&key);
        let cells = || rows.iter().map(|(_, variant, name)| Cell::at(variant, &path(name), unit)).collect();
        let is_notable = rows.iter().any(|(_, variant, name)| variant.measured.results.at(&path(name)) >= least);
        is_notable.then(|| Column { heading, numeric: true, cells: cells() })
    };
    let mut columns = Vec::from_iter(columns.filter_map(column));
    let (is_empty, has_variants) = (columns.is_empty(), study.variants.len() > 1);
    if has_variants {
        columns.insert(
            0,
            Column {
                heading: kind.into(),
                numeric: false,
                cells: rows.iter().map(|row| clip(row.2, 30).into()).collect(),
            },
        );
    }
    let row = |&(index, variant, name): &(usize, &Outcome, &str)| {
        if has_variants { Row::variant(index, variant) } else { Row { label: name.into(), pen: None } }
    };
    let rest =
        if names.len() > SHOWN { format!(" These are the {SHOWN} busiest of {}.", names.len()) } else { String::new() };
    (!is_empty).then(|| Table {
        title: title.into(),
        note: format!("{note}{rest}"),
        key: if has_variants { "variant" } else { kind }.into(),
        rows: rows.iter().map(row).collect(),
        columns,
    })
}
