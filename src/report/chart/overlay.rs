//! Simulated curves over the recorded ones.

use super::axis::Axis;
use super::{Chart, Line, MarkKind, Panel, Reading, marks};
use crate::base::time::seconds;
use crate::base::units::rough_share;
use crate::report::svg::Pen;
use crate::report::text::clip;
use crate::results::{Outcome, Overlay};

const OBSERVED: Pen = Pen { colour: 0x1c2430, dashes: Some("2 3") };

/// A panel for each recorded graph of the first variant `shown`, with a line for each that has that graph.
pub fn chart(variants: &[Outcome], shown: &[usize]) -> Option<Chart> {
    let first = Some(&variants[shown[0]]).filter(|first| !first.overlays.is_empty())?;
    let mut events = marks::marks(std::slice::from_ref(first));
    events.retain(|mark| mark.kind == MarkKind::Event);
    let panel = |overlay: &Overlay| {
        let readings = |times: &[f64], values: &[f64]| {
            times.iter().zip(values).map(|(&x, &value)| Reading { x, value, interval: None }).collect()
        };
        let simulated = shown.iter().filter_map(|&index| {
            let variant = &variants[index];
            let own = variant.overlays.iter().find(|own| own.label == overlay.label)?;
            let label = if variants.len() > 1 { format!("simulated: {}", variant.name) } else { "simulated".into() };
            Some(Line::new(Some(&label), Pen::nth(index), readings(&own.times, &own.simulated)))
        });
        let observed = Line::new(Some("observed"), OBSERVED, readings(&overlay.times, &overlay.observed));
        let lines = Vec::from_iter(simulated.chain([observed]));
        let owner = if variants.len() > 1 { format!(" of {}", clip(&first.name, 30)) } else { String::new() };
        Panel {
            title: clip(&overlay.label, 70),
            remark: format!("the error{owner} is {}", rough_share(overlay.error)),
            y: Axis::covering(lines.iter().flat_map(Line::extent), overlay.unit),
            lines,
            marks: events.clone(),
        }
    };
    Some(Chart {
        stem: "fit".into(),
        title: "The simulation over the recorded graph".into(),
        note: "The error is their typical difference, as a share of how much the recorded graph varies.".into(),
        x: Axis::time(seconds(first.scenario.duration), first.scenario.start_time),
        x_title: first.scenario.start_time.caption(),
        panel_height: if first.overlays.len() == 1 { 240 } else { 160 },
        panels: first.overlays.iter().map(panel).collect(),
        columns: 1,
    })
}
