//! A chart as SVG. plotters draws the axes and each line as a layer of its own, so that the page can hide a variant.
//! Headings are laid out here, because plotters measures text by its bytes.

use indexmap::IndexMap;
use maud::{Markup, PreEscaped, html};
use plotters::coord::ranged1d::Ranged;
use plotters::prelude::*;

use super::axis::Axis;
use super::readings::readings;
use super::{Chart, Line, Mark, MarkKind, Panel};
use crate::report::svg::{Drawing, Heading, MUTED, Pen, text_width};
use crate::report::text::{clip, printable};

const WIDTH: i32 = 1040;
const PHONE_WIDTH: i32 = 420;
const LEFT: i32 = 84;
const RIGHT: i32 = 32;
const TITLE_HEIGHT: i32 = 26;
const MARKS_HEIGHT: i32 = 18;
const TICKS_HEIGHT: i32 = 24;
/// Room above the plot for half of the top label.
const HEADROOM: i32 = 8;
/// plotters rounds to whole pixels, so it draws this many times too large.
const ZOOM: i32 = 4;
/// Names of marks that would collide take further rows, up to this many.
const MARK_ROWS: usize = 5;
/// More points than this would merge.
const DOTS: usize = 70;

type Plot<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;

pub fn draw(chart: &Chart) -> Drawing {
    draw_at(chart, WIDTH)
}

pub fn draw_for_a_phone(chart: &Chart) -> Drawing {
    let x = chart.x.with_ticks_apart(70.0 / f64::from(PHONE_WIDTH - LEFT - RIGHT));
    let panels = chart
        .panels
        .iter()
        .map(|panel| Panel { title: clip(&panel.title, 38), remark: String::new(), ..panel.clone() })
        .collect();
    draw_at(
        &Chart {
            x,
            x_title: clip(&chart.x_title, 50),
            panels,
            columns: 1,
            panel_height: chart.panel_height.min(180),
            ..chart.clone()
        },
        PHONE_WIDTH,
    )
}

fn draw_at(chart: &Chart, width: i32) -> Drawing {
    let size = (width / chart.columns as i32 - LEFT - RIGHT, chart.panel_height);
    let (labels, rows) = mark_labels(chart, size.0);
    let top = rows * MARKS_HEIGHT;
    let pitch = TITLE_HEIGHT + chart.panel_height + TICKS_HEIGHT;
    let height = top + pitch * chart.panels.len().div_ceil(chart.columns) as i32 + 26;
    let left = |index: usize| width / chart.columns as i32 * (index % chart.columns) as i32 + LEFT;
    let body = html! {
        @for column in 0..chart.columns {
            g transform={ "translate(" (left(column)) " 0)" } {
                (labels)
                @let bare_rows = i32::from(column > (chart.panels.len() - 1) % chart.columns);
                @let y = height - 12 - bare_rows * pitch;
                text x=(size.0 / 2) y=(y) text-anchor="middle" font-size="12" fill=(MUTED) { (chart.x_title) }
            }
        }
        @for (index, panel) in chart.panels.iter().enumerate() {
            @let y = top + pitch * (index / chart.columns) as i32 + TITLE_HEIGHT;
            g transform={ "translate(" (left(index)) " " (y) ")" } { (draw_panel(&chart.x, panel, size)) }
        }
    };
    let lines = chart.panels.iter().flat_map(|panel| &panel.lines);
    let legend: IndexMap<&str, Pen> = lines.filter_map(|line| Some((line.label.as_deref()?, line.pen))).collect();
    let heading = Heading { title: &chart.title, note: &chart.note, legend: legend.into_iter().collect() };
    let svg = heading.above((width, height), body);
    Drawing { stem: chart.stem.clone(), title: chart.title.clone(), svg, readings: Some(readings(chart)) }
}

fn draw_panel(x: &Axis, panel: &Panel, size: (i32, i32)) -> Markup {
    let marks = html! { @for mark in &panel.marks { (draw_mark(x, mark, size)) } };
    // A stack would hide marks beneath it.
    let is_stack = panel.lines.iter().any(|line| !line.layer.is_empty());
    html! {
        @if !is_stack { (marks) }
        text y="-9" font-weight="600" {
            (printable(&panel.title))
            tspan font-weight="400" fill=(MUTED) {
                @if panel.y.logarithmic { " · log scale" }
                @if !panel.remark.is_empty() { " · " (panel.remark) }
            }
        }
        (layer(x, &panel.y, size, draw_axes))
        g stroke-linejoin="round" {
            @for line in &panel.lines {
                g class=[line.variant.map(|index| format!("v{index}"))] stroke-dasharray=[line.pen.dashes.map(zoomed)] {
                    (layer(x, &panel.y, size, |plot| draw_line(plot, line, panel.y.range().start)))
                }
            }
        }
        @if is_stack { (marks) }
        (draw_knees(x, panel, size))
        rect.plot width=(size.0) height=(size.1) fill="none" pointer-events="all" {}
    }
}

fn zoomed(dashes: &str) -> String {
    dashes
        .split(' ')
        .flat_map(str::parse::<i32>)
        .map(|length| (length * ZOOM).to_string())
        .collect::<Vec<_>>()
        .join(" ")
}

fn across(x: &Axis, value: f64, width: i32) -> i32 {
    (x.share(value) * f64::from(width)).round() as i32
}

/// A ring on each knee, named where no other name is in the way.
fn draw_knees(x: &Axis, panel: &Panel, (width, height): (i32, i32)) -> Markup {
    let mut named: Vec<(i32, i32)> = Vec::new();
    let mut rings = Vec::new();
    for line in &panel.lines {
        let Some(((at, value), label)) = &line.knee else { continue };
        let (cx, cy) = (across(x, *at, width), height - across(&panel.y, *value, height));
        let length = text_width(label, 12);
        let left = if cx + 9 + length > width { cx - 9 - length } else { cx + 9 };
        let y = if cy < height / 2 { cy + 20 } else { cy - 11 };
        let free = named.iter().all(|other| (other.0 - left).abs() > length || (other.1 - y).abs() > 14);
        named.extend(free.then_some((left, y)));
        rings.push(html! {
            circle cx=(cx) cy=(cy) r="7" fill="none" stroke=(line.pen.css()) stroke-width="2" {}
            @if free { text x=(left) y=(y) font-size="12" stroke="#fff" stroke-width="3" paint-order="stroke" { (label) } }
        });
    }
    html! { @for ring in rings { (ring) } }
}

fn colour(kind: MarkKind) -> &'static str {
    match kind {
        MarkKind::Event => "#7a5c9e",
        MarkKind::Window => "#5b6675",
        MarkKind::Trouble => "#9a6700",
        MarkKind::Alert => "#c2261d",
        MarkKind::Rebalance => "#0b7285",
        MarkKind::Passing => "#00805a",
    }
}

/// Events and passing ranges are shaded. An alert is a bar along the top and a window one along the bottom, so that
/// all can overlap.
fn draw_mark(x: &Axis, mark: &Mark, (width, height): (i32, i32)) -> Markup {
    let (from, to) = (across(x, mark.from, width), across(x, mark.to, width));
    let (y, depth, opacity, dashes) = match mark.kind {
        MarkKind::Event | MarkKind::Passing => (0, height, "0.1", None),
        MarkKind::Alert => (0, 4, "0.55", None),
        MarkKind::Window => (height, 4, "0.45", Some("2 3")),
        MarkKind::Trouble => (0, 0, "0", Some("5 3")),
        MarkKind::Rebalance => (0, 4, "0.55", Some("1 4")),
    };
    html! {
        @if to > from { rect x=(from) y=(y) width=(to - from) height=(depth) fill=(colour(mark.kind)) opacity=(opacity) {} }
        path d={ "M" (from) " 0v" (height) } stroke=(colour(mark.kind)) stroke-dasharray=[dashes] opacity="0.7" {}
    }
}

/// Names each mark once, at the first of its starts where a row has room. Also gives the number of rows.
fn mark_labels(chart: &Chart, width: i32) -> (Markup, i32) {
    let mut marks: Vec<&Mark> = chart.panels.iter().flat_map(|panel| &panel.marks).collect();
    marks.sort_by(|a, b| a.from.total_cmp(&b.from));
    let (mut named, mut labels, mut free_from) = (Vec::new(), Vec::new(), [i32::MIN; MARK_ROWS]);
    for mark in marks {
        let label = clip(&mark.label, 64.min(width as usize / 12));
        let (x, length) = (across(&chart.x, mark.from, width), text_width(&label, 12) + 8);
        let (left, text_x, anchor) =
            if x + length > width + RIGHT { (x - length, x - 8, "end") } else { (x, x + 8, "start") };
        if let Some(row) = free_from.iter().position(|&free| left >= free)
            && !named.contains(&&mark.label)
        {
            free_from[row] = left + length + 6;
            named.push(&mark.label);
            let y = row as i32 * MARKS_HEIGHT;
            labels.push(html! {
                g fill=(colour(mark.kind)) {
                    path d={ "M" (x - 4) " " (y + 7) "h8l-4 7z" } {}
                    text x=(text_x) y=(y + 14) text-anchor=(anchor) { (label) }
                }
            });
        }
    }
    let rows = free_from.iter().filter(|&&free| free > i32::MIN).count();
    (html! { g font-size="12" { @for label in labels { (label) } } }, rows as i32)
}

/// Whatever `paint` draws, placed so that the plot's top left corner is at the origin.
fn layer(x: &Axis, y: &Axis, (width, height): (i32, i32), paint: impl FnOnce(&mut Plot)) -> Markup {
    let mut svg = String::new();
    let size = (((LEFT + width + RIGHT) * ZOOM) as u32, ((HEADROOM + height + TICKS_HEIGHT) * ZOOM) as u32);
    {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder.margin_top(HEADROOM * ZOOM).margin_right(RIGHT * ZOOM);
        builder.y_label_area_size(LEFT * ZOOM).x_label_area_size(TICKS_HEIGHT * ZOOM);
        paint(&mut builder.build_cartesian_2d(x.clone(), y.clone()).expect(INFALLIBLE));
    }
    let transform = format!("translate(-{LEFT} -{HEADROOM}) scale({})", 1.0 / f64::from(ZOOM));
    html! { g transform=(transform) { (PreEscaped(svg)) } }
}

const INFALLIBLE: &str = "drawing into a string cannot fail";

fn rgb(colour: u32) -> RGBColor {
    let [_, red, green, blue] = colour.to_be_bytes();
    RGBColor(red, green, blue)
}

fn draw_axes(plot: &mut Plot) {
    plot.configure_mesh()
        .disable_x_mesh()
        .bold_line_style(rgb(0xe6e9ee).stroke_width(ZOOM as u32))
        .axis_style(rgb(0xb4bcc8).stroke_width(ZOOM as u32))
        .set_all_tick_mark_size(4 * ZOOM)
        .label_style(("inherit", 14 * ZOOM).into_font().color(&rgb(Pen::NEUTRAL.colour)))
        .draw()
        .expect(INFALLIBLE);
}

/// Leaves out the points in the middle of a flat stretch.
fn corners(run: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let on_a_flat = |index: usize| {
        index > 0 && run.get(index + 1).is_some_and(|next| next.1 == run[index].1 && next.1 == run[index - 1].1)
    };
    (0..run.len()).filter(|&index| !on_a_flat(index)).map(|index| run[index]).collect()
}

fn draw_line(plot: &mut Plot, line: &Line, floor: f64) {
    let colour = rgb(line.pen.colour);
    let stroke = colour.stroke_width(if line.pen == Pen::LIMIT { ZOOM } else { ZOOM * 7 / 4 } as u32);
    let known = line.band.split(|point| !(point.1 + point.2).is_finite());
    for run in known.filter(|run| run.iter().any(|point| point.1 < point.2)) {
        let outline =
            run.iter().map(|point| (point.0, point.2)).chain(run.iter().rev().map(|point| (point.0, point.1)));
        plot.draw_series([Polygon::new(outline.collect::<Vec<_>>(), colour.mix(0.2))]).expect(INFALLIBLE);
    }
    if line.layer.iter().any(|point| point.1 < point.2) {
        let edge = |height: fn(&(f64, f64, f64)) -> f64| {
            corners(&Vec::from_iter(line.layer.iter().map(|point| (point.0, height(point)))))
        };
        let outline = edge(|point| point.2).into_iter().chain(edge(|point| point.1).into_iter().rev());
        plot.draw_series([Polygon::new(outline.collect::<Vec<_>>(), colour.filled())]).expect(INFALLIBLE);
    }
    if line.dotted && line.points.len() <= DOTS {
        let known = line.points.iter().filter(|point| point.1.is_finite());
        plot.draw_series(known.map(|&point| Circle::new(point, ZOOM * 11 / 4, colour.filled()))).expect(INFALLIBLE);
    }
    for run in line.points.split(|point| !point.1.is_finite()).filter(|run| !run.is_empty()) {
        let corners = corners(run);
        match run {
            [lone] => plot.draw_series([Circle::new(*lone, ZOOM * 7 / 4, colour.filled())]),
            _ if line.filled => {
                plot.draw_series(AreaSeries::new(corners, floor, colour.mix(0.16)).border_style(stroke))
            }
            _ => plot.draw_series(LineSeries::new(corners, stroke)),
        }
        .expect(INFALLIBLE);
    }
}
