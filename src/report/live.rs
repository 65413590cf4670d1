//! What a live run adds to a report: notes on how it went, and how close the simulation came.

use super::section::Section;
use super::table::{Cell, Column, Row, Table, Tone};
use super::text::{clip, counted};
use super::words::caption;
use crate::base::units::{Unit, rough_share, show_time, whole};
use crate::results::{Agreement, Gap, Live, Performance, Results, Study};

pub fn sections(study: &Study, live: &Live) -> Vec<Section> {
    let scenario = &study.variants[0].scenario;
    let unseen = match scenario.is_external() {
        true if scenario.replies().is_none() && !scenario.has_topics() => {
            "The broker shows only what leaves the queue. That includes what waits in a large prefetch, and what a TTL or a length limit drops. To measure your service itself, give it `replies`."
        }
        true => "What happens inside your service cannot be seen. Those results are n/a, and there are no findings.",
        false => "A client cannot see the age of the oldest message, so that is n/a.",
    };
    let notes = Section {
        title: format!("Measured on {}", clip(&live.broker, 60)),
        facts: live.notes.iter().map(|note| ("note".into(), note.clone())).collect(),
        note: format!(
            "Latency runs from when a message was due to be sent. Depths are polled, so a short peak can be missed. {unseen}"
        ),
        ..Section::default()
    };
    let agreements = live.agreements.iter().map(|agreement| errors(study, agreement));
    live.limit.iter().flat_map(super::limit::sections).chain([notes]).chain(agreements).collect()
}

/// What became of the messages to the user's own service.
pub fn story(results: &Results) -> String {
    let (sent, answered) = (results.value("total.messages"), results.value("total.succeeded"));
    let count = whole;
    let mut story = format!("Sent {}.", counted(sent, "message"));
    let turned_away = results.sum_over("producer", "refused") + results.sum_over("producer", "unroutable");
    if turned_away > 0.0 {
        story += &format!(" The broker refused or could not route {}.", count(turned_away));
    }
    if answered.is_nan() {
        let Performance { throughput, mean, .. } = Performance::of(results);
        let (throughput, wait) = (Unit::PerSecond.show(throughput), Unit::Seconds.show(mean));
        return story + &format!(" They left the queue at {throughput}, after a mean wait of {wait}.");
    }
    let (unanswered, open) = (results.sum_over("consumer", "unanswered"), results.value("total.unfinished"));
    story += &format!(" Your service answered {} within the run.", count(answered));
    if open > unanswered {
        story += &format!(" It was still at work on {}.", count(open - unanswered));
    }
    if unanswered > 0.0 {
        story += &format!(" {} never got a reply.", count(unanswered));
    }
    story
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
