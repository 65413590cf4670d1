//! Simulated curves over the recorded ones that they were fitted to.

use super::axis::Axis;
use super::{Chart, Line, MarkKind, Panel, Reading, marks};
use crate::base::time::seconds;
use crate::base::units::rough_share;
use crate::report::svg::Pen;
use crate::report::text::{clip, slug};
use crate::results::{Fit, Outcome, Overlay, Study};

pub fn charts(study: &Study, fits: &[Fit]) -> Vec<Chart> {
    let chart = |(fit, variant): (&Fit, &Outcome)| {
        let mut events = marks::marks(std::slice::from_ref(variant));
        events.retain(|mark| mark.kind == MarkKind::Event);
        let panel = |overlay: &Overlay| {
            let line = |(index, (label, values)): (usize, (&str, &Vec<f64>))| {
                let readings =
                    overlay.times.iter().zip(values).map(|(&x, &value)| Reading { x, value, interval: None });
                Line::new(Some(label), Pen::nth(index), readings.collect())
            };
            let lines: Vec<Line> = [("observed", &overlay.observed), ("simulated", &overlay.simulated)]
                .into_iter()
                .enumerate()
                .map(line)
                .collect();
            Panel {
                title: clip(&overlay.label, 70),
                remark: format!("error {}", rough_share(overlay.error)),
                y: Axis::covering(lines.iter().flat_map(Line::extent), overlay.unit),
                lines,
                marks: events.clone(),
            }
        };
        let several = fits.len() > 1;
        Chart {
            stem: if several { format!("fit-{}", slug(&variant.name)) } else { "fit".into() },
            title: if several {
                format!("Simulated on observed: {}", variant.name)
            } else {
                "Simulated on observed".into()
            },
            note: "The simulation ran with the best values found.".into(),
            x: Axis::time(seconds(variant.scenario.duration)),
            x_title: "Time since the start".into(),
            panel_height: if fit.overlays.len() == 1 { 240 } else { 160 },
            panels: fit.overlays.iter().map(panel).collect(),
            columns: 1,
        }
    };
    fits.iter().zip(&study.variants).map(chart).collect()
}
