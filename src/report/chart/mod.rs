//! Charts as plain data: `catalogue` and `curves` choose them, and `draw` turns them into SVG.

mod axis;
mod catalogue;
mod curves;
mod draw;
mod heat;
mod lag;
mod main;
mod marks;
mod overlay;
mod readings;
mod stacked;
mod tornado;

pub use catalogue::catalogue;
pub use draw::draw;
pub use stacked::{THREAD_STATES, label};

use super::svg::{Drawing, Pen};
use super::sweep::{Metric, metrics};
use super::totals::has_several_runs;
use super::verdict::{Verdict, doubt};
use crate::base::units::Unit;
use crate::results::{Inquiry, Live, Study};
use axis::Axis;
use rayon::prelude::*;

/// Heat maps are drawn, the most telling first, until they hold this many cells or are this many.
const HEAT_CELLS: usize = 4000;
const HEAT_MAPS: usize = 6;
const MAIN_HEIGHT: i32 = 220;

/// The charts that show the answer to a study's question.
pub struct Answer {
    /// The one for the first screen comes first.
    pub drawings: Vec<Drawing>,
    /// That one again, for a narrow screen.
    pub for_a_phone: Option<Drawing>,
}

pub fn of_answer(study: &Study, verdict: &Verdict) -> Answer {
    let shown = &verdict.variants;
    let mut charts = match &study.inquiry {
        Inquiry::Live(Live { limit: Some(limit), .. }) => curves::limit(limit),
        Inquiry::Run | Inquiry::Live(_) | Inquiry::Fix(_) | Inquiry::Fit(_) => main::charts(study, shown),
        Inquiry::Plan(plan) => curves::plan(study, plan),
        Inquiry::Fleet(plans) => curves::offers(study, plans),
        Inquiry::Sweep(sweep) if sweep.axes.len() == 1 => curves::sweep(study, sweep, &telling(study)),
        Inquiry::Sweep(sweep) => {
            let maps = if sweep.axes.len() == 2 { (HEAT_CELLS / sweep.points.len()).clamp(2, HEAT_MAPS) } else { 0 };
            let drawings = telling(study).iter().take(maps).map(|metric| heat::draw(study, sweep, metric)).collect();
            return Answer { drawings, for_a_phone: None };
        }
    };
    charts.retain(|chart| !chart.panels.is_empty());
    if charts.is_empty() && !matches!(study.inquiry, Inquiry::Sweep(_)) {
        charts = main::charts(study, shown);
    }
    // The inputs that decide a doubtful verdict are its chart.
    let leading = shown
        .first()
        .filter(|&&index| matches!(study.inquiry, Inquiry::Run) && doubt(&study.variants[index]).is_some());
    let tornado = |index: usize| tornado::draw(study, &study.variants[index]);
    let others = (0..study.variants.len()).filter(|index| Some(index) != leading).filter_map(tornado);
    Answer {
        for_a_phone: charts.first().map(draw::draw_for_a_phone),
        drawings: leading.copied().and_then(tornado).into_iter().chain(charts.iter().map(draw)).chain(others).collect(),
    }
}

/// The first `count` charts over time, for the seconds in `zoom` if there is one.
pub fn for_the_workbench(study: &Study, verdict: &Verdict, count: usize, zoom: Option<(f64, f64)>) -> Vec<Drawing> {
    // The baseline chooses the first chart, so that it stays in place while a setting is dragged.
    let charts = main::charts_on(study, &verdict.variants, study.variants.len() - 1)
        .into_iter()
        .chain(catalogue(study))
        .filter(|chart| chart.x.unit == Unit::Seconds);
    let zoomed = |chart: Chart| if let Some((from, to)) = zoom { chart.between(from, to) } else { chart };
    Vec::from_iter(charts.take(count).map(zoomed)).par_iter().map(draw).collect()
}

/// The results that change over a sweep. Those that an expectation fails on come first, and then those that it names.
fn telling(study: &Study) -> Vec<Metric> {
    let mut metrics = metrics(study);
    metrics.retain(|metric| {
        let shown = |point| metric.unit.show(metric.value(point));
        let first = shown(&study.variants[0]);
        *metric.path.0 == ["total", "latency", "p99"] || study.variants.iter().any(|point| shown(point) != first)
    });
    let lead = |metric: &Metric| ["p99", "success_rate", "goodput"].iter().position(|&key| key == metric.path.last());
    let fails = |metric: &Metric| {
        study.variants.iter().flat_map(|it| &it.checks).any(|it| !it.passed && it.path == metric.path)
    };
    metrics.sort_by_cached_key(|metric| (!fails(metric), !metric.expected, lead(metric).unwrap_or(usize::MAX)));
    metrics
}

/// The end of a chart's note.
fn bands(study: &Study) -> &'static str {
    if has_several_runs(study) { " Bands are 95% intervals." } else { "" }
}

/// Panels that share one horizontal axis.
#[derive(Clone)]
pub struct Chart {
    stem: String,
    title: String,
    note: String,
    x: Axis,
    x_title: String,
    panels: Vec<Panel>,
    panel_height: i32,
    columns: usize,
}

#[derive(Clone)]
struct Panel {
    title: String,
    remark: String,
    y: Axis,
    lines: Vec<Line>,
    marks: Vec<Mark>,
}

impl Chart {
    fn between(mut self, from: f64, to: f64) -> Self {
        let span = from..=to;
        self.x = Axis::time_between(from, to, self.x.start);
        for panel in &mut self.panels {
            panel.marks.retain(|mark| mark.from <= to && from <= mark.to);
            for line in &mut panel.lines {
                line.points.retain(|point| span.contains(&point.0));
                line.band.retain(|point| span.contains(&point.0));
                line.layer.retain(|point| span.contains(&point.0));
                line.readings.retain(|reading| span.contains(&reading.x));
            }
            if panel.y.unit != Unit::Share {
                panel.y = Axis::covering(panel.lines.iter().flat_map(Line::extent), panel.y.unit);
            }
        }
        self
    }

    /// One panel by itself, for the first screen, and then the others. `title` is for the first.
    fn led_by(mut self, panel: usize, title: String) -> Vec<Self> {
        if self.panels.is_empty() {
            return Vec::new();
        }
        let panels = vec![self.panels.remove(panel)];
        let first = Self { title, panels, columns: 1, panel_height: MAIN_HEIGHT, ..self.clone() };
        let others = Self { stem: format!("{}-others", self.stem), ..self };
        [first, others].into_iter().filter(|chart| !chart.panels.is_empty()).collect()
    }
}

#[derive(Clone)]
struct Line {
    /// Its entry in the legend, if it needs one.
    label: Option<String>,
    pen: Pen,
    /// The variant whose switch on the page hides it.
    variant: Option<usize>,
    /// Whether the area beneath is tinted.
    filled: bool,
    /// Whether each point is shown, if there is room.
    dotted: bool,
    /// What is drawn. A value that is not finite makes a gap.
    points: Vec<(f64, f64)>,
    /// The 95% interval, as (x, low, high).
    band: Vec<(f64, f64, f64)>,
    /// Its part of a stack, in the same form.
    layer: Vec<(f64, f64, f64)>,
    /// What the pointer reads out, ascending in x.
    readings: Vec<Reading>,
    knee: Option<((f64, f64), String)>,
}

#[derive(Clone, Copy)]
struct Reading {
    x: f64,
    value: f64,
    interval: Option<(f64, f64)>,
}

impl Line {
    fn new(label: Option<&str>, pen: Pen, readings: Vec<Reading>) -> Self {
        let points = thinned(readings.iter().map(|reading| (reading.x, reading.value)).collect());
        let envelope = |stretch: &[Reading]| {
            let ends = || stretch.iter().filter_map(|reading| reading.interval);
            let (low, high) = ends().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
            Some((stretch[stretch.len() / 2].x, low, high))
        };
        let band = readings.chunks(readings.len().div_ceil(STRETCHES).max(1)).filter_map(envelope).collect();
        let label = label.map(String::from);
        Self {
            label,
            pen,
            variant: None,
            filled: false,
            dotted: false,
            points,
            band,
            layer: Vec::new(),
            readings,
            knee: None,
        }
    }

    /// The values that an axis should cover. A band may reach far beyond its line, and is then cut off.
    fn extent(&self) -> impl Iterator<Item = f64> + '_ {
        let most = 1.5 * self.values().fold(0.0, f64::max);
        self.values().chain(self.band.iter().map(move |point| point.2.min(most)))
    }

    fn values(&self) -> impl Iterator<Item = f64> + Clone + '_ {
        self.points.iter().map(|point| point.1).filter(|value| value.is_finite())
    }

    fn coincides(&self, other: &Self) -> bool {
        let bits = |&(x, y): &(f64, f64)| (x.to_bits(), y.is_finite().then(|| y.to_bits()));
        self.points.iter().map(bits).eq(other.points.iter().map(bits))
    }

    fn is_blank(&self) -> bool {
        self.values().all(|value| value == 0.0)
    }
}

/// A moment, or a span of time, to point out.
#[derive(Clone, PartialEq)]
struct Mark {
    kind: MarkKind,
    label: String,
    from: f64,
    to: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum MarkKind {
    Event,
    Window,
    Trouble,
    Alert,
    Rebalance,
    /// The values of a setting that meet the expectations.
    Passing,
}

const STRETCHES: usize = 600;

/// No more points than a chart can show. Each stretch keeps its lowest and highest, so no spike is lost.
fn thinned(points: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    if points.len() <= 2 * STRETCHES {
        return points;
    }
    let extremes = |stretch: &[(f64, f64)]| {
        let known = || stretch.iter().copied().filter(|point| point.1.is_finite());
        let low = known().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or(stretch[0]);
        let high = known().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or(stretch[0]);
        if low.0 < high.0 { [low, high] } else { [high, low] }
    };
    points.chunks(points.len().div_ceil(STRETCHES)).flat_map(extremes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_spikes_and_gaps() {
        let value = |row| match row {
            777 => 900.0,
            50_000..60_000 => f64::NAN,
            _ => 5.0,
        };
        let points = thinned((0..100_000).map(|row| (f64::from(row), value(row))).collect());
        assert!(points.len() <= 1200);
        assert!(points.contains(&(777.0, 900.0)));
        assert!(points.iter().any(|point| point.1.is_nan()));
        assert!(points.is_sorted_by(|a, b| a.0 <= b.0));
    }
}
