//! How far each uncertain input moves the result that decides the verdict.

use maud::html;

use super::axis::Axis;
use crate::report::svg::{Drawing, Heading, MARGIN, MUTED, Pen, text_width};
use crate::report::sweep::label;
use crate::report::text::{clip, slug};
use crate::results::{Outcome, Study};

const WIDTH: i32 = 1040;
const ROW: i32 = 34;
const INPUTS_SHOWN: usize = 12;
/// Room for the value at the end of a bar.
const END_ROOM: i32 = 70;

pub fn draw(study: &Study, variant: &Outcome) -> Option<Drawing> {
    let uncertainty = variant.uncertainty.as_ref()?;
    let (check, drivers) = (&uncertainty.deciding, &uncertainty.drivers[..uncertainty.drivers.len().min(INPUTS_SHOWN)]);
    let limits =
        Vec::from_iter([check.allowed.0, check.allowed.1].into_iter().filter(|limit| (0.0..f64::MAX).contains(limit)));
    let figures = drivers.iter().flat_map(|driver| &driver.ends).map(|end| end.figure);
    let axis = Axis::covering(figures.chain(limits.iter().copied()).chain([check.actual.value]), check.actual.unit);
    let left = MARGIN + END_ROOM + drivers.iter().map(|driver| text_width(&clip(&driver.path, 48), 13)).max()?;
    // What never finishes, or has no figure, is off the scale.
    let x = |value: f64| {
        left + (f64::from(WIDTH - left - END_ROOM)
            * if value.is_finite() { axis.share(value).clamp(0.0, 1.0) } else { 1.0 }) as i32
    };
    let (middle, height, pens) = (x(check.actual.value), ROW * drivers.len() as i32, [Pen::nth(0), Pen::nth(1)]);
    let body = html! {
        @for (tick, name) in axis.ticks() {
            path d={ "M" (x(*tick)) " 0v" (height) } stroke="#e6e9ee" {}
            text x=(x(*tick)) y=(height + 18) text-anchor="middle" fill=(MUTED) { (name) }
        }
        @for (row, driver) in (0..).zip(drivers) {
            text x=(MARGIN) y=(row * ROW + 21) { (clip(&driver.path, 48)) }
            @for (half, end) in (0..).zip(&driver.ends) {
                @let (to, y) = (x(end.figure), row * ROW + 4 + 13 * half);
                rect x=(to.min(middle)) y=(y) width=((to - middle).abs().max(2)) height="12" fill=(pens[half as usize].css()) {}
                text x=(if to < middle { to - 5 } else { to + 7 }) y=(y + 10) font-size="11" text-anchor=(if to < middle { "end" } else { "start" }) { (label(&end.setting)) }
            }
        }
        path d={ "M" (middle) " 0v" (height) } stroke=(MUTED) {}
        @for limit in &limits { path d={ "M" (x(*limit)) " 0v" (height) } stroke=(Pen::LIMIT.css()) stroke-dasharray=[Pen::LIMIT.dashes] {} }
        text x=((left + WIDTH - END_ROOM) / 2) y=(height + 38) text-anchor="middle" font-size="12" fill=(MUTED) {
            (clip(&check.path.to_string(), 80)) @if axis.logarithmic { " · log scale" }
        }
    };
    let (stem, owner) = match study.variants.len() {
        1 => ("uncertain".into(), String::new()),
        _ => (format!("uncertain-{}", slug(&variant.name)), format!(", in {}", variant.name)),
    };
    let title = format!("What decides {}{owner}", check.condition);
    let heading = Heading {
        title: &title,
        note: "Each bar runs from the result at the stated values to the result at one end of an input's range.",
        legend: vec![("input at its low end", pens[0]), ("at its high end", pens[1]), ("limit", Pen::LIMIT)],
    };
    Some(Drawing { svg: heading.above((WIDTH, height + 52), body), stem, title, readings: None })
}
