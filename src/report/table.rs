//! A table as plain data, and the headings and rows that several tables share.

use indexmap::IndexMap;

use super::totals::has_several_runs;
use super::words::figure;
use crate::base::path::Path;
use crate::base::units::Unit;
use crate::results::{Outcome, Study};

pub struct Table {
    pub title: String,
    pub note: String,
    /// The heading above the rows' labels.
    pub key: String,
    pub rows: Vec<Row>,
    pub columns: Vec<Column>,
}

pub struct Row {
    pub label: String,
    /// Which pen the charts draw it with.
    pub pen: Option<usize>,
}

impl Row {
    pub fn variant(index: usize, variant: &Outcome) -> Self {
        Self { label: variant.name.clone(), pen: Some(index) }
    }
}

pub struct Column {
    pub heading: String,
    pub numeric: bool,
    /// One for each row.
    pub cells: Vec<Cell>,
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// How far the 95% interval reaches, such as `±2ms`. Empty if it is too narrow to touch the digits shown.
    pub spread: String,
    pub tone: Tone,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    /// It tells the row from the others.
    Key,
    Good,
    Bad,
    Faint,
}

impl Cell {
    pub fn figure(value: f64, interval: Option<(f64, f64)>, unit: Unit) -> Self {
        // An interval is cut off at what is possible, so its longer side is the true one.
        let reach = interval.map(|(low, high)| (high - value).max(value - low));
        let spread = reach.filter(|reach| reach.is_finite() && *reach > 5e-4 * value.abs());
        let spread = spread
            .map(|reach| format!("±{}", unit.show(two_digits(if unit == Unit::Count { reach.ceil() } else { reach }))))
            .unwrap_or_default();
        Self { text: figure(value, unit), spread, tone: Tone::Plain }
    }

    pub fn at(variant: &Outcome, path: &Path, unit: Unit) -> Self {
        Self::figure(variant.measured.results.at(path), variant.measured.intervals.get(path).copied(), unit)
    }

    pub fn toned(text: &str, tone: Tone) -> Self {
        Self { text: text.into(), spread: String::new(), tone }
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

fn two_digits(value: f64) -> f64 {
    let step = libm::exp10(libm::floor(libm::log10(value)) - 1.0);
    (value / step).round() * step
}

pub fn with_intervals(study: &Study, note: &str) -> String {
    if has_several_runs(study) {
        format!("{note} ± is the 95% interval of the mean, from luck only.")
    } else {
        note.into()
    }
}

/// The queues or services whose result `key` is above zero in some variant, largest first. Shards count in their sum.
pub fn busiest<'a>(study: &'a Study, kind: &str, key: &str) -> Vec<&'a str> {
    let mut peaks: IndexMap<&str, f64> = IndexMap::new();
    for variant in &study.variants {
        let names: Vec<&str> = match kind {
            "queue" => variant.scenario.queues.iter().map(|queue| queue.name.as_str()).collect(),
            "consumer" => variant.scenario.consumers.iter().map(|consumer| consumer.name.as_str()).collect(),
            _ => variant.scenario.services.iter().map(|service| service.name.as_str()).collect(),
        };
        for name in names {
            let peak = peaks.entry(name).or_default();
            *peak = peak.max(variant.measured.results.at(&Path::new(&[kind, name, key])));
        }
    }
    peaks.sorted_by(|_, a, _, b| b.total_cmp(a)).filter(|&(_, peak)| peak > 0.0).map(|(name, _)| name).collect()
}
