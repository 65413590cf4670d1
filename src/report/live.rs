//! What a live run adds to a report: notes on how it went, and how close the simulation came.

use super::section::Section;
use super::table::{Cell, Column, Row, Table, Tone, caption};
use super::text::clip;
use crate::base::units::{rough_share, show_time};
use crate::results::{Agreement, Gap, Live, Study};

pub fn sections(study: &Study, live: &Live) -> Vec<Section> {
    let notes = Section {
title: format!("Measured on {}", live.broker),
facts: live.notes.iter().map(|note| ("note".into(), note.clone())).collect(),
note: "Latency runs from when a message was due to be sent. Depths are polled, so a short peak can be missed. A client cannot see the age of the oldest message, which shows as n/a.".into(),
..Section::default()
};
    [notes].into_iter().chain(live.agreements.iter().map(|agreement| errors(study, agreement))).collect()
}

fn errors(study: &Study, agreement: &Agreement) -> Section {
    let (live, simulated) = (&study.variants[agreement.live], &study.variants[agreement.simulated]);
    let column = |heading: &str, cell: fn(&Gap) -> Cell| Column {
        heading: clip(heading, 24),
        numeric: true,
        cells: agreement.gaps.iter().map(cell).collect(),
    };
    let table = Table {
        title: format!("{} against {}", clip(&simulated.name, 60), clip(&live.name, 60)),
        note: String::new(),
        key: "result".into(),
        rows: agreement.gaps.iter().map(|gap| Row { label: caption(&gap.path), pen: None }).collect(),
        columns: vec![
            column("live", |gap| Cell::figure(gap.live, None, gap.unit)),
            column("simulated", |gap| Cell::figure(gap.simulated, None, gap.unit)),
            column("error", error),
        ],
    };
    let close = agreement.gaps.iter().filter(|gap| gap.is_close()).count();
    let summary = format!("{close} of {} results are within 5%, or 10% for a time.", agreement.gaps.len());
    Section {
        title: "How close the simulation came".into(),
        facts: vec![("agreement".into(), summary)],
        tables: vec![table],
        note: format!(
            "The simulation used a round trip of {}, measured on this broker.",
            show_time(simulated.scenario.broker.rtt)
        ),
    }
}

fn error(gap: &Gap) -> Cell {
    match gap.error() {
        0.0 => Cell::toned("exact", Tone::Good),
        error if !error.is_finite() => Cell::toned("differs", Tone::Bad),
        error => {
            let text = format!("{}{}", if error < 0.0 { "-" } else { "+" }, rough_share(error.abs()));
            Cell::toned(&text, if gap.is_close() { Tone::Good } else { Tone::Bad })
        }
    }
}
