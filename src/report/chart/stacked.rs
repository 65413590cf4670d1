//! Where the time of threads and of messages went. Stacks cannot be overlaid, so each variant has a panel.

use super::axis::Axis;
use super::catalogue::over_time;
use super::marks::marks;
use super::{Chart, Line, Panel, Reading};
use crate::base::path::Path;
use crate::engine::metrics::Row;
use crate::report::svg::Pen;
use crate::report::text::{clip, slug};
use crate::results::{Outcome, Series, Study};

/// The last part of a result's path, and its colour.
type Layer = (&'static str, u32);

/// From the bottom up. Work is blue, and a thread with nothing to do is pale.
pub const THREAD_STATES: [Layer; 13] = [
    ("processing", 0x0072b2),
    ("calling", 0x56b4e9),
    ("sleeping", 0xe69f00),
    ("committing", 0x009e73),
    ("polling", 0x9ad9c0),
    ("batching", 0xf0e442),
    ("prefetch_full", 0xcc79a7),
    ("breaker_open", 0xd55e00),
    ("rate_limited", 0x6a4c9c),
    ("rebalancing", 0xc3a6f0),
    ("down", 0x333a45),
    ("unassigned", 0xb5a48b),
    ("idle", 0xdde2e9),
];

const MESSAGE_PLACES: [Layer; 7] = [
    ("processing", 0x0072b2),
    ("calling", 0x56b4e9),
    ("retrying", 0xe69f00),
    ("prefetched", 0xcc79a7),
    ("ready", 0x9ad9c0),
    ("delayed", 0x6a4c9c),
    ("sending", 0xb5a48b),
];

/// More steps than this are merged, because slivers of colour cannot be read.
const STEPS_DRAWN: usize = 150;

pub fn threads(study: &Study, consumer: &str) -> Chart {
    let owner = Path::new(&["consumer", consumer]);
    let (stem, title) = (format!("threads-{}", slug(consumer)), format!("What the threads of {consumer} did"));
    let note = "Every thread is always in one state.";
    chart(study, [&stem, &title, note], &owner, "thread_time", &THREAD_STATES)
}

pub fn messages(study: &Study) -> Chart {
    let words = ["message-time", "Where messages spent their time", "Every unfinished message is always in one place."];
    chart(study, words, &Path::new(&["total"]), "message_time", &MESSAGE_PLACES)
}

fn chart(study: &Study, [stem, title, note]: [&str; 3], owner: &Path, total: &str, layers: &[Layer]) -> Chart {
    let path = |layer: &Layer| owner.child("time").child(layer.0);
    let values = |layer: &Layer| {
        let path = path(layer);
        study.variants.iter().flat_map(move |variant| variant.measured.series.at(&path))
    };
    let occurring = layers.iter().filter(|layer| values(layer).any(|&share| share > 0.0));
    let occurring = Vec::from_iter(occurring.map(|layer| (*layer, path(layer))));
    let panels =
        Vec::from_iter(study.variants.iter().filter_map(|variant| panel(variant, &owner.child(total), &occurring)));
    let is_unseen = |layer: &&Layer| {
        Row::of(&path(layer)).is_some_and(|row| !row.is_live) && values(layer).all(|share| share.is_nan())
    };
    let note = match Vec::from_iter(layers.iter().filter(is_unseen).map(|layer| label(layer.0))) {
        unseen if unseen.is_empty() => note.into(),
        unseen => format!("{note} A client cannot tell these from the rest: {}.", unseen.join(", ")),
    };
    let (columns, panel_height) = match panels.len() {
        0..=1 => (1, 170),
        2..=3 => (1, 100),
        _ => (2, 90),
    };
    Chart { columns, panel_height, ..over_time(study, stem, title, &note, panels) }
}

pub fn label(name: &str) -> String {
    name.replace('_', " ")
}

fn panel(variant: &Outcome, total: &Path, layers: &[(Layer, Path)]) -> Option<Panel> {
    let series = &variant.measured.series;
    if series.at(total).is_empty() || layers.is_empty() {
        return None;
    }
    let rows = Vec::from_iter(0..series.times.len());
    let steps = Vec::from_iter(rows.chunks(rows.len().div_ceil(STEPS_DRAWN)));
    let mut tops = vec![0.0; steps.len()];
    let line = |((name, colour), path): &(Layer, Path)| {
        let (mut readings, mut layer) = (Vec::new(), Vec::new());
        for (rows, top) in steps.iter().zip(&mut tops) {
            let (from, to) = (series.start_of(rows[0]), series.times[rows[rows.len() - 1]]);
            let (value, low) = (merged_share(series, total, path, rows), *top);
            *top += if value.is_finite() { value } else { 0.0 };
            readings.push(Reading { x: (from + to) / 2.0, value, interval: None });
            layer.extend([from, to].map(|x| (x, low, *top)));
        }
        let pen = Pen { colour: *colour, dashes: None };
        Line { layer, points: Vec::new(), ..Line::new(Some(&label(name)), pen, readings) }
    };
    Some(Panel {
        title: clip(&variant.name, 24),
        remark: String::new(),
        y: Axis::whole(),
        marks: marks(std::slice::from_ref(variant)),
        lines: layers.iter().map(line).collect(),
    })
}

/// Each row weighs as much as `total` grew in it.
fn merged_share(series: &Series, total: &Path, share: &Path, rows: &[usize]) -> f64 {
    let (totals, shares) = (series.at(total), series.at(share));
    let known = rows.iter().filter_map(|&row| {
        let weight = totals[row] - row.checked_sub(1).map_or(0.0, |before| totals[before]);
        shares.get(row).filter(|share| share.is_finite()).map(|share| (share * weight, weight))
    });
    let (part, whole) = known.fold((0.0, 0.0), |sum, row| (sum.0 + row.0, sum.1 + row.1));
    part / whole
}
