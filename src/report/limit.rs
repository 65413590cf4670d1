//! What `live --max` adds to a report: the answer, each step, and how well the fitted model follows them.

use serde_json::{Value, json};

use super::section::Section;
use super::table::{Cell, Column, Row, Table, Tone};
use super::text::printable;

use crate::base::units::{Unit, rough_share};
use crate::results::{LoadLimit, LoadStep, Performance};

pub type Figure = (&'static str, Unit, fn(&Performance) -> f64);

pub const FIGURES: [Figure; 4] = [
    ("throughput", Unit::PerSecond, |it| it.throughput),
    ("mean", Unit::Seconds, |it| it.mean),
    ("p50", Unit::Seconds, |it| it.p50),
    ("p99", Unit::Seconds, |it| it.p99),
];

pub fn sections(limit: &LoadLimit) -> Vec<Section> {
    let column = |heading: &str, numeric, cell: &dyn Fn(&LoadStep) -> Cell| Column {
        heading: heading.into(),
        numeric,
        cells: limit.steps.iter().map(cell).collect(),
    };
    let table = |columns| Table {
        title: String::new(),
        note: String::new(),
        key: "load".into(),
        rows: limit.steps.iter().map(|step| Row { label: limit.unit.show(step.setting.number), pen: None }).collect(),
        columns,
    };
    let seen = || FIGURES.iter().filter(|figure| limit.steps.iter().any(|step| !figure.2(&step.measured).is_nan()));
    let measured =
        seen().map(|(name, unit, read)| column(name, true, &|step| Cell::figure(read(&step.measured), None, *unit)));
    let result = column("result", false, &|step| match step.failures.first() {
        Some(failure) => Cell::toned(&format!("✗ {}", printable(failure)), Tone::Bad),
        None => Cell::toned("✓ passes", Tone::Plain),
    });
    let mut sections = vec![Section {
        title: "Latency against load".into(),
        tables: vec![table(measured.chain([result]).collect())],
        note: format!(
            "Each row is one run, and the system drained between them.{}",
            if limit.steps[0].measured.p50.is_nan() { " The mean is the wait in the queue." } else { "" }
        ),
        ..Section::default()
    }];
    if !limit.model.is_empty() {
        let errors = seen().map(|(name, unit, read)| {
            column(name, true, &|step| {
                let modelled = step.modelled.as_ref().map_or(f64::NAN, read);
                let error = modelled / read(&step.measured) - 1.0;
                let text = format!(
                    "{} ({}{})",
                    unit.show(modelled),
                    if error < 0.0 { "-" } else { "+" },
                    rough_share(error.abs())
                );
                Cell::toned(&text, if error.abs() <= 0.15 { Tone::Plain } else { Tone::Bad })
            })
        });
        sections.push(Section {
            title: "The fitted model".into(),
            facts: limit.model.iter().map(|setting| ("set".into(), printable(setting))).collect(),
            tables: vec![Table { title: "The model, and its error at each load".into(), ..table(errors.collect()) }],
            note:
                "What the model gives at each step, and how far that is from the measurement. Near the limit, a small \
                   error in capacity makes a large one in latency. The `sd` is rough, because it has little effect on the \
                   latencies."
                    .into(),
        });
    }
    sections
}

pub fn describe(limit: &LoadLimit, head: &mut Value) {
    let value = |step: &LoadStep| super::json::setting(&step.setting);
    let step = |step: &LoadStep| {
        let LoadStep { failures, measured, modelled, .. } = step;
        json!({ "value": value(step), "passed": failures.is_empty(), "failures": failures, "measured": measured, "modelled": modelled })
    };
    head["answer"] = json!({ &limit.path: limit.answer.map(|index| value(&limit.steps[index])) });
    head["live"]["steps"] = limit.steps.iter().map(step).collect();
    head["live"]["model"] = json!(limit.model);
}
