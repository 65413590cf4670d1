//! What a fit found, and how far to trust it.

use serde_json::{Value, json};

use super::section::Section;
use super::table::{Cell, Column, Row, Table};
use super::text::clip;
use crate::base::units::rough_share;
use crate::results::{Estimate, Fit, Outcome, Study};

/// A clock time if it can be one.
fn value(estimate: &Estimate, number: f64, variant: &Outcome) -> Option<String> {
    let start = variant.scenario.start_time;
    (estimate.is_moment && start.0.is_some()).then(|| start.show(number))
}

pub fn best(estimate: &Estimate, variant: &Outcome) -> String {
    value(estimate, estimate.setting.number, variant).unwrap_or_else(|| estimate.setting.text.clone())
}

/// What the ranges alone do not say.
fn warnings(fit: &Fit) -> Vec<String> {
    let name = |index: usize| format!("`{}`", clip(&fit.estimates[index].path, 60));
    let mut warnings = indexmap::IndexSet::new();
    for (index, estimate) in fit.estimates.iter().enumerate() {
        if estimate.is_uninformed {
            warnings.insert(format!(
                "The data says nothing about {}: every value in its range does about as well.",
                name(index)
            ));
        } else if let Some(other) = estimate.trades_with.filter(|_| fit.fits) {
            let (first, second) = (name(index.min(other)), name(index.max(other)));
            warnings.insert(format!("The data cannot tell {first} and {second} apart: a change in one makes up for the other. Fix one with --set, or add a curve."));
        } else if estimate.is_at_edge {
            warnings.insert(format!("{} is at the end of its range, so a better value may lie beyond.", name(index)));
        }
    }
    warnings.into_iter().collect()
}

pub fn sections(study: &Study, fits: &[Fit]) -> Vec<Section> {
    let section = |(fit, variant): (&Fit, &Outcome)| {
        let misses = variant.overlays.iter().map(|overlay| {
            let miss = overlay.unit.show(overlay.typical_miss);
            (
                "error".into(),
                format!(
                    "`{}` is typically off by {miss}, which is {} of how much it varies.",
                    clip(&overlay.label, 60),
                    rough_share(overlay.error)
                ),
            )
        });
        let chance =
            ("chance".into(), format!("Another seed alone would give an error of {}.", rough_share(fit.chance)));
        let verb = if fit.fits { "fits" } else { "does not fit" };
        let verdict = (fits.len() > 1)
            .then(|| ("verdict".into(), format!("It {verb}, with an error of {}.", rough_share(fit.error))));
        let warnings = warnings(fit).into_iter().map(|warning| ("warning".into(), warning));
        Section {
            title: if fits.len() > 1 { format!("The fit of {}", clip(&variant.name, 60)) } else { "The fit".into() },
            facts: verdict.into_iter().chain(misses).chain([chance]).chain(warnings).collect(),
            tables: vec![table(fit, variant)],
            note: "A range holds the values that fit nearly as well when the other unknowns are readjusted. \
                   It assumes that the rest of the scenario is right."
                .into(),
        }
    };
    fits.iter().zip(&study.variants).map(section).collect()
}

fn table(fit: &Fit, variant: &Outcome) -> Table {
    let end =
        |estimate: &Estimate, end| Cell::from(value(estimate, end, variant).unwrap_or_else(|| estimate.unit.show(end)));
    let column = |heading: &str, cell: &dyn Fn(&Estimate) -> Cell| Column {
        heading: heading.into(),
        numeric: true,
        cells: fit.estimates.iter().map(cell).collect(),
    };
    Table {
        title: if fit.fits { "Unknowns" } else { "The nearest values" }.into(),
        note: String::new(),
        key: "setting".into(),
        rows: fit.estimates.iter().map(|estimate| Row { label: estimate.path.clone(), pen: None }).collect(),
        columns: vec![
            column("best", &|estimate| best(estimate, variant).into()),
            column("from", &|estimate| end(estimate, estimate.range.0)),
            column("to", &|estimate| end(estimate, estimate.range.1)),
        ],
    }
}

pub fn as_json(fit: &Fit, variant: &Outcome) -> Value {
    let unknown = |estimate: &Estimate| {
        let trades_with = estimate.trades_with.map(|other| &fit.estimates[other].path);
        let about = json!({ "range": estimate.range, "at_edge": estimate.is_at_edge, "uninformed": estimate.is_uninformed, "trades_with": trades_with });
        (estimate.path.clone(), about)
    };
    let curves = variant.overlays.iter().map(|overlay| {
        json!({
            "path": overlay.label,
            "error": overlay.error,
            "times": overlay.times,
            "observed": overlay.observed,
            "simulated": overlay.simulated,
        })
    });
    json!({
        "error": fit.error,
        "chance": fit.chance,
        "warnings": warnings(fit),
        "unknowns": Value::from_iter(fit.estimates.iter().map(unknown)),
        "curves": Vec::from_iter(curves),
    })
}
