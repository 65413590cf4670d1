//! A result over a sweep's two axes, as a heat map for each variant.

use maud::{Markup, html};

use crate::base::units::Unit;
use crate::report::svg::{Drawing, Heading, INK, MUTED, text_width};
use crate::report::sweep::{Metric, label, variants};
use crate::report::text::{clip, slug};
use crate::report::words::caption;
use crate::results::{Axis, Outcome, Study, Sweep};

const WIDTH: i32 = 1040;
const LEFT: i32 = 110;
const RIGHT: i32 = 28;
const SCALE_HEIGHT: i32 = 30;
/// Light to dark, which reads the same without colour vision.
const SHADES: [&str; 9] =
    ["#f4f9fd", "#deebf7", "#c6dbef", "#9ecae1", "#6baed6", "#3f8cc4", "#2171b5", "#08519c", "#08306b"];
const FIRST_DARK: usize = 5;
const NEVER_SHADE: &str = "#3b2a4d";
const UNKNOWN_SHADE: &str = "#e4e4e4";
const FAILED: &str = "#f07818";

struct Scale {
    low: f64,
    high: f64,
    logarithmic: bool,
}

impl Scale {
    fn of(values: &[f64], unit: Unit) -> Self {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let (low, high) = (finite().fold(f64::INFINITY, f64::min), finite().fold(0.0, f64::max));
        Self { low: low.min(high), high, logarithmic: unit != Unit::Share && low > 0.0 && high > 30.0 * low }
    }

    /// The fill, and whether it is dark.
    fn shade(&self, value: f64) -> (&'static str, bool) {
        let share = match value {
            f64::INFINITY => return (NEVER_SHADE, true),
            _ if value.is_nan() => return (UNKNOWN_SHADE, false),
            _ if self.logarithmic => libm::log(value / self.low) / libm::log(self.high / self.low),
            _ => (value - self.low) / (self.high - self.low),
        };
        let index = ((share * SHADES.len() as f64) as usize).min(SHADES.len() - 1);
        (SHADES[index], index >= FIRST_DARK)
    }

    fn draw(&self, unit: Unit) -> Markup {
        html! {
            text x=(LEFT - 8) y="14" text-anchor="end" { (unit.show(self.low)) }
            @for (index, shade) in (0..).zip(SHADES) { rect x=(LEFT + 22 * index) y="4" width="22" height="12" fill=(shade) {} }
            text x=(LEFT + 22 * SHADES.len() as i32 + 8) y="14" {
                (unit.show(self.high)) @if self.logarithmic { " · log scale" }
            }
        }
    }
}

/// The axis with more values runs across.
struct Grid<'a> {
    across: &'a Axis,
    down: &'a Axis,
    transposed: bool,
    cell: (f64, f64),
}

pub fn draw(study: &Study, sweep: &Sweep, metric: &Metric) -> Drawing {
    let transposed = sweep.axes[1].values.len() > sweep.axes[0].values.len();
    let (across, down) = (&sweep.axes[usize::from(transposed)], &sweep.axes[usize::from(!transposed)]);
    let variants = variants(sweep);
    let columns = if variants.len() > 1 && across.values.len() <= 6 { 2 } else { 1 };
    let width = f64::from(WIDTH / columns - LEFT - RIGHT) / across.values.len() as f64;
    let cell = (width, (420.0 / down.values.len() as f64).clamp(6.0, 30.0).floor());
    let grid = Grid { across, down, transposed, cell };
    let pitch = cell.1 as i32 * down.values.len() as i32 + 84;
    let scale = Scale::of(&study.variants.iter().map(|point| metric.value(point)).collect::<Vec<_>>(), metric.unit);
    let body = html! {
        g font-size="12" fill=(MUTED) { (scale.draw(metric.unit)) }
        @for (index, &variant) in (0..).zip(&variants) {
            @let (x, y) = (WIDTH / columns * (index % columns) + LEFT, SCALE_HEIGHT + 28 + pitch * (index / columns));
            g transform={ "translate(" (x) " " (y) ")" } font-size="12" text-anchor="middle" {
                (grid.draw_axes((variants.len() > 1).then_some(variant)))
                @for (point, outcome) in sweep.points.iter().zip(&study.variants).filter(|p| p.0.variant == variant) {
                    (grid.draw_cell(&point.at, outcome, metric, &scale))
                }
            }
        }
    };
    let failures = study.variants.iter().any(|point| !point.passed());
    let note = format!(
        "Darker is more.{}",
        if failures { " An orange corner marks a point that fails an expectation." } else { "" }
    );
    let title = format!("Heat map of {}", caption(&metric.path));
    let height = SCALE_HEIGHT + pitch * variants.len().div_ceil(columns as usize) as i32;
    let svg = Heading { title: &title, note: &note, legend: Vec::new() }.above((WIDTH, height), body);
    Drawing { stem: format!("sweep-{}", slug(&metric.path.0.join("-"))), title, svg, readings: None }
}

impl Grid<'_> {
    fn draw_axes(&self, variant: Option<&str>) -> Markup {
        let ((width, height), across, down) = (self.cell, &self.across.values, &self.down.values);
        let bottom = height * down.len() as f64;
        let widest = across.iter().map(|value| text_width(&clip(&label(value), 18), 12)).max().unwrap_or(0) + 8;
        html! {
            text y="-9" text-anchor="start" font-size="13" {
                @if let Some(variant) = variant { tspan font-weight="600" { (clip(variant, 24)) " " } }
                tspan fill=(MUTED) font-size="12" { "rows: " (clip(&self.down.path, 44)) }
            }
            g fill=(MUTED) {
                @for (index, value) in across.iter().enumerate().step_by((f64::from(widest) / width).ceil() as usize) {
                    text x=(((index as f64 + 0.5) * width).round()) y=(bottom + 16.0) { (clip(&label(value), 18)) }
                }
                @for (index, value) in down.iter().enumerate().step_by((15.0 / height).ceil() as usize) {
                    text x="-8" y=((index as f64 + 0.5) * height + 4.0) text-anchor="end" { (clip(&label(value), 14)) }
                }
                text x=((width * across.len() as f64 / 2.0).round()) y=(bottom + 35.0) { (clip(&self.across.path, 56)) }
            }
        }
    }

    fn draw_cell(&self, at: &[usize], outcome: &Outcome, metric: &Metric, scale: &Scale) -> Markup {
        let (column, row) = (at[usize::from(self.transposed)], at[usize::from(!self.transposed)]);
        let edge = |column: usize| (column as f64 * self.cell.0).round() as i32;
        let (x, y, height) = (edge(column), row as i32 * self.cell.1 as i32, self.cell.1 as i32);
        let width = (edge(column + 1) - x).max(2);
        let (figure, (fill, dark)) = (metric.cell(outcome), scale.shade(metric.value(outcome)));
        let corner = (height.min(width) / 2).min(9);
        html! {
            g {
                title {
                    (label(&self.across.values[column])) ", " (label(&self.down.values[row])) ": "
                    (figure.text) " " (figure.spread)
                }
                rect x=(x) y=(y) width=(width - 1) height=(height - 1) fill=(fill) {}
                @if !outcome.passed() { path d={ "M" (x) " " (y) "h" (corner) "L" (x) " " (y + corner) "z" } fill=(FAILED) {} }
                @if height >= 16 && text_width(&figure.text, 12) < width {
                    text x=(x + width / 2) y=(y + height / 2 + 4) fill=(if dark { "#fff" } else { INK }) { (figure.text) }
                }
            }
        }
    }
}
