//! The lag of a group's partitions, in a panel for each variant.

use super::axis::Axis;
use super::catalogue::over_time;
use super::marks::marks;
use super::{Chart, Line, Panel, Reading};
use crate::base::path::Path;
use crate::base::units::Unit;
use crate::report::svg::Pen;
use crate::report::text::{clip, counted, slug};
use crate::results::{Outcome, Study};

/// More partitions than this are summed up by their highest, median and lowest.
const PARTITIONS_DRAWN: usize = 6;

pub fn by_partition(study: &Study, group: &str) -> Chart {
    let one_by_one = study.variants.iter().all(|variant| lags(variant, group).len() <= PARTITIONS_DRAWN);
    let panels = Vec::from_iter(study.variants.iter().filter_map(|variant| panel(variant, group, one_by_one)));
    let note = format!(
        "The end of the log less the committed offset.{}{}",
        if one_by_one { "" } else { " Partitions are ranked at each moment." },
        if panels.len() > 1 { " Each panel has its own scale." } else { "" },
    );
    let (stem, title) = (format!("lag-{}", slug(group)), format!("Lag of {group} by partition"));
    let panel_height = if panels.len() > 2 { 90 } else { 170 };
    Chart { panel_height, ..over_time(study, &stem, &title, &note, panels) }
}

fn lags<'a>(variant: &'a Outcome, group: &str) -> Vec<&'a [f64]> {
    let path = |number: usize| Path::new(&["consumer", group, "partition", &number.to_string(), "lag"]);
    (0..).map(|number| variant.measured.series.at(&path(number))).take_while(|lag| !lag.is_empty()).collect()
}

fn panel(variant: &Outcome, group: &str, one_by_one: bool) -> Option<Panel> {
    let (lags, times) = (lags(variant, group), &variant.measured.series.times);
    let peaks = lags.iter().map(|lag| lag.iter().copied().fold(0.0, f64::max));
    let (worst, peak) = peaks.enumerate().min_by(|a, b| b.1.total_cmp(&a.1))?;
    let line = |label: &str, pen: usize, value: &dyn Fn(usize) -> f64| {
        let readings = times.iter().enumerate().map(|(row, &x)| Reading { x, value: value(row), interval: None });
        Line::new(Some(label), Pen::nth(pen), readings.collect())
    };
    let lines: Vec<Line> = if one_by_one {
        (0..lags.len()).map(|number| line(&format!("partition {number}"), number, &|row| lags[number][row])).collect()
    } else {
        let ranked = |row: usize, rank: usize| {
            *Vec::from_iter(lags.iter().map(|lag| lag[row])).select_nth_unstable_by(rank, f64::total_cmp).1
        };
        let ranks = [("highest", lags.len() - 1), ("median", (lags.len() - 1) / 2), ("lowest", 0)];
        (0..).zip(ranks).map(|(pen, (label, rank))| line(label, pen, &|row| ranked(row, rank))).collect()
    };
    let partitions = counted(lags.len() as f64, "partition");
    Some(Panel {
        title: clip(&variant.name, 24),
        remark: format!("{partitions}, peak {} in partition {worst}", Unit::Count.show(peak)),
        y: Axis::covering([peak.max(1.0)].into_iter(), Unit::Count),
        marks: marks(std::slice::from_ref(variant)),
        lines,
    })
}
