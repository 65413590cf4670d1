//! `report.html`: one file, with nothing to fetch. Its one script only reads out charts under the pointer.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::figures::{expectations, tables};
use super::findings::notices;
use super::section::{Section, answer, judgements};
use super::svg::{Drawing, FONTS, Pen};
use super::table::{Cell, Table, Tone};
use super::text::{printable, prose, quoted_pieces};
use super::verdict::{self, Standing, Verdict, defaults, failures, setup, story, unfinished_share};
use super::{Drawings, told_one_by_one};
use crate::base::path::Path;
use crate::base::units::Unit;
use crate::results::{Outcome, Study};

/// The results that add up to `total.messages`. Each is also a class in the style sheet.
const FATES: [&str; 4] = ["succeeded", "unfinished", "parked", "lost"];

pub fn page(study: &Study, drawings: &Drawings) -> String {
    let told = told_one_by_one(study);
    let description = &study.variants[0].scenario.description;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="generator" content="queuelab";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (prose(&study.title)) }
                style { (PreEscaped(style_sheet(study))) }
            }
            body { main {
                header {
                    p.kicker { "queuelab report · " (setup(study).join(" · ")) }
                    h1 { (prose(&study.title)) }
                    @if !description.is_empty() { p.lead { (prose(description)) } }
                }
                (verdict(study))
                @for part in answer(study) { (section(&part)) }
                (findings(study))
                @if !drawings.answer.is_empty() { section.answer { @for chart in &drawings.answer { (figure(chart)) } } }
                @if !told.is_empty() { (overview(study)) }
                @for part in judgements(study) { (section(&part)) }
                @if !drawings.over_time.is_empty() {
                    section {
                        h2 { "Charts" }
                        @if told.len() > 1 { (switches(study)) }
                        @for chart in &drawings.over_time { (figure(chart)) }
                    }
                }
                section { h2 { "Figures" } @for table in tables(study) { (figures(&table)) } }
                @if !told.is_empty() { section { h2 { "Topology" } (topology(study, &drawings.topologies)) } }
                @if let Some(table) = expectations(told) { section { h2 { "Expectations" } (figures(&table)) } }
                (assumptions(study))
                section {
                    h2 { "Reproduce" }
                    pre { code { (printable(&study.command)) } }
                    p.note {
                        "Made by queuelab " (env!("CARGO_PKG_VERSION")) ". "
                        "Every figure is in results.json, and " (if told.is_empty() { "the table in sweep.csv." } else { "every curve in series.csv." })
                    }
                }
            } script { (PreEscaped(include_str!("hover.js"))) } }
        }
    };
    page.into_string() + "\n"
}

fn style_sheet(study: &Study) -> String {
    let hide = |index| format!("main:has(#show{index}:not(:checked)) .v{index} {{ display: none }}\n");
    let switches: String = (0..told_one_by_one(study).len()).map(hide).collect();
    format!("body {{ font-family: {FONTS} }}\n{}{switches}", include_str!("page.css"))
}

/// A variant's name, beside the stroke that charts draw it with.
fn name(index: usize, name: &str) -> Markup {
    html! {
        svg.swatch width="20" height="10" aria-hidden="true" { (Pen::nth(index).sample(0, 5)) }
        (printable(name))
    }
}

fn verdict(study: &Study) -> Markup {
    let verdict = Verdict::of(study);
    html! {
        section.verdict.failed[verdict.standing == Standing::Failed] {
            h2 { (verdict.headline) }
            @if let Some(caveat) = verdict.caveat { p { (caveat) } }
            @if let Some(options) = super::fix::options(study) { pre { code { (options) } } }
            @for notice in super::cautions::cautions(study) { p { b { (notice) } } }
            @if let Some(notice) = super::placeholders::notice(study) { p { b { (notice) } } }
            @for (variant, failure) in failures(study) { p { b { (variant) } ": " (failure) } }
        }
    }
}

fn findings(study: &Study) -> Markup {
    let notices = notices(study);
    html! {
        @if !notices.is_empty() {
            section {
                h2 { "Findings" }
                @if let Some(pointer) = super::findings::pointer(study) { p.note { (with_names(pointer)) } }
                div.card.findings {
                    @for notice in notices {
                        article {
                            h3 { (notice.title) " " span.note { (notice.scope) } }
                            p { span.note { "Seen" } span { (with_names(&notice.evidence)) } }
                            @if !notice.role.is_empty() { p { span.note { "Harm" } span { (notice.role) } } }
                            @if !notice.advice.is_empty() {
                                p { span.note { "Advice" } span { (with_names(&notice.advice)) } }
                            }
                            @for options in &notice.options { p { span.note { "Try" } span { code { (options) } } } }
                        }
                    }
                }
            }
        }
    }
}

fn with_names(text: &str) -> Markup {
    html! { @for (piece, is_name) in quoted_pieces(text) { @if is_name { code { (piece) } } @else { (piece) } } }
}

fn section(section: &Section) -> Markup {
    html! {
        section {
            h2 { (section.title) }
            @if !section.facts.is_empty() {
                dl.card { @for (label, text) in &section.facts { dt { (label) } dd { (with_names(text)) } } }
            }
            @for table in &section.tables { (figures(table)) }
            p.note { (section.note) }
        }
    }
}

fn figure(chart: &Drawing) -> Markup {
    html! { figure id=(chart.stem) data-readings=[&chart.readings] { (chart.svg) } }
}

fn overview(study: &Study) -> Markup {
    let columns = [
        ("Unfinished", "total.unfinished", Unit::Count),
        ("Parked", "total.parked", Unit::Count),
        ("Lost", "total.lost", Unit::Count),
        ("Success", "total.success_rate", Unit::Share),
        ("p50", "total.latency.p50", Unit::Seconds),
        ("p99", "total.latency.p99", Unit::Seconds),
        ("Goodput", "total.goodput", Unit::PerSecond),
    ];
    html! {
        section.summary {
            div.card { table.overview {
                thead { tr {
                    th { "Variant" } th { "Messages" } @for (heading, ..) in columns { th.number { (heading) } }
                } }
                @for (index, variant) in study.variants.iter().enumerate() {
                    @let results = &variant.measured.results;
                    tbody {
                        tr {
                            th scope="row" {
                                (name(index, &variant.name))
                                @if !variant.passed() { " " span.miss { "✗ failed" } }
                            }
                            td { (fate_bar(variant)) }
                            @for (_, path, unit) in columns {
                                td.number {
                                    @let figure = Cell::at(variant, &Path::default().join(path), unit);
                                    (figure.text)
                                    // A stuck system finishes little, and may succeed at all of that.
                                    @if unit == Unit::Share && unfinished_share(results).is_some() {
                                        small { " of finished" }
                                    }
                                    (spread(&figure))
                                }
                            }
                        }
                        tr { td.account colspan=(columns.len() + 2) { (account(variant)) } }
                    }
                }
            } }
            p.note {
                @for fate in FATES { span.key { i class=(fate) {} (fate) } }
                "Success is the share of finished messages that succeeded. p50 and p99 are latencies."
            }
        }
    }
}

fn fate_bar(variant: &Outcome) -> Markup {
    let count = |fate| variant.measured.results.at(&Path::new(&["total", fate]));
    html! {
        div.bar {
            @for fate in FATES.into_iter().filter(|&fate| count(fate) > 0.0) {
                @let title = format!("{} {fate}", Unit::Count.show(count(fate)));
                i class=(fate) style={ "flex-grow:" (count(fate)) } title=(title) {}
            }
        }
    }
}

/// What a variant changes, and what came of it.
fn account(variant: &Outcome) -> Markup {
    let scenario = &variant.scenario;
    html! {
        @if !scenario.variant_description.is_empty() { p.intent { (prose(&scenario.variant_description)) } }
        p { (story(variant)) }
        @if !scenario.overrides.is_empty() {
            p.changes { @for (path, value) in &scenario.overrides { (setting(path, value)) " " } }
        }
    }
}

fn setting(path: &Path, value: &str) -> Markup {
    html! { code { (printable(&format!("{path} = {value}"))) } }
}

fn switches(study: &Study) -> Markup {
    html! {
        div.switches {
            span.note { "Overlay" }
            @for (index, variant) in study.variants.iter().enumerate() {
                label { input type="checkbox" id={ "show" (index) } checked; (name(index, &variant.name)) }
            }
        }
    }
}

fn figures(table: &Table) -> Markup {
    html! {
        @if !table.title.is_empty() { h3 { (table.title) } }
        div.card { table.figures.dense[table.columns.len() > 8] {
            thead { tr {
                th { (table.key) }
                @for column in &table.columns {
                    th.number[column.numeric] { @for part in column.heading.split_inclusive('.') { (part) wbr; } }
                }
            } }
            tbody {
                @for (index, row) in table.rows.iter().enumerate() {
                    tr {
                        @match row.pen {
                            Some(pen) => th scope="row" { (name(pen, &row.label)) },
                            None => th.plain scope="row" { (printable(&row.label)) },
                        }
                        @for column in &table.columns { (cell(&column.cells[index], column.numeric)) }
                    }
                }
            }
        } }
        @if !table.note.is_empty() { p.note { (table.note) } }
    }
}

fn cell(cell: &Cell, numeric: bool) -> Markup {
    let is = |tone| cell.tone == tone;
    html! {
        td.number[numeric].setting[is(Tone::Key)].good[is(Tone::Good)].miss[is(Tone::Bad)].faint[is(Tone::Faint)] {
            (cell.text) (spread(cell))
        }
    }
}

fn spread(cell: &Cell) -> Markup {
    html! { @if !cell.spread.is_empty() { " " small.spread { (cell.spread) } } }
}

fn topology(study: &Study, drawings: &[Drawing]) -> Markup {
    html! {
        @for (index, (variant, drawing)) in study.variants.iter().zip(drawings).enumerate() {
            @if index == 0 {
                figure { (drawing.svg) }
            } @else {
                details { summary { (name(index, &variant.name)) } figure { (drawing.svg) } }
            }
        }
    }
}

fn assumptions(study: &Study) -> Markup {
    let defaults = defaults(study);
    html! {
        section {
            h2 { "Assumptions" }
            ul { @for assumption in verdict::assumptions(study) { li { (assumption) } } }
            @if !defaults.is_empty() {
                h3 { "Defaults that the scenario relies on" }
                div.card { ul.defaults {
                    @for (setting, remark) in defaults { li { code { (setting) } " " span.note { (remark) } } }
                } }
            }
        }
    }
}
