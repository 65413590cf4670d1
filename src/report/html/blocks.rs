//! The pieces of a page: the verdict, findings, sections, charts and tables.

use maud::{Markup, html};

use crate::report::findings::Notice;
use crate::report::section::Section;
use crate::report::svg::{Drawing, Pen};
use crate::report::table::{Cell, Table, Tone};
use crate::report::text::{capitalised, printable, quoted_pieces};
use crate::report::verdict::{Standing, Verdict};

/// A table with more columns is too wide for a page, and shows each row as a block, as all do on a phone.
const COLUMNS_MAX: usize = 14;

/// A variant's name, beside the stroke that charts draw it with.
pub fn name(index: usize, name: &str) -> Markup {
    html! {
        svg.swatch width="20" height="10" aria-hidden="true" { (Pen::nth(index).sample(0, 5)) }
        (printable(name))
    }
}

pub fn verdict(verdict: &Verdict) -> Markup {
    html! {
        div.verdict.trouble[verdict.standing == Standing::Trouble].failed[verdict.standing == Standing::Failed] {
            h2 { (with_names(&verdict.headline)) }
            dl {
                @if let Some(why) = &verdict.why { dt { "Why" } dd { (with_names(why)) } }
                @if let Some(advice) = &verdict.advice {
                    dt { "What to do" }
                    dd { b { (with_names(advice)) } @if let Some(options) = &verdict.options { " " code.options { (options) } } }
                }
            }
        }
        div.tiles {
            @for figure in &verdict.figures {
                p { span.note { (figure.label) } b { (figure.value) } @if !figure.remark.is_empty() { span.note { (figure.remark) } } }
            }
        }
    }
}

pub fn findings(notices: &[Notice]) -> Markup {
    html! {
        div.card.findings {
            @for notice in notices {
                details {
                    summary { b { (notice.title) } " " span.note { (notice.scope) } br; (with_names(&notice.summary)) }
                    @for (label, text) in [("Seen", &notice.evidence), ("Harm", &notice.role), ("Advice", &notice.advice)] {
                        @if !text.is_empty() { p { span.note { (label) } span { (with_names(text)) } } }
                    }
                    @for options in &notice.options { p { span.note { "Try" } span { code { (options) } } } }
                }
            }
        }
    }
}

pub fn with_names(text: &str) -> Markup {
    html! { @for (piece, is_name) in quoted_pieces(text) { @if is_name { code { (piece) } } @else { (piece) } } }
}

/// Without its title.
pub fn section(section: &Section) -> Markup {
    html! {
        @if !section.facts.is_empty() {
            dl.card { @for (label, text) in &section.facts { dt { (capitalised(label)) } dd { (with_names(text)) } } }
        }
        @for part in &section.tables { (table(part)) }
        @if !section.note.is_empty() { p.note { (with_names(&section.note)) } }
    }
}

pub fn figure(chart: &Drawing) -> Markup {
    html! { figure data-chart=(chart.stem) data-readings=[&chart.readings] { (chart.svg) } }
}

pub fn table(table: &Table) -> Markup {
    html! {
        @if !table.title.is_empty() { h3 { (table.title) } }
        div.card { table.dense[table.columns.len() > 8].stacked[table.columns.len() > COLUMNS_MAX] {
            thead { tr {
                th { (table.key) }
                @for column in &table.columns {
                    th.number[column.numeric].long[column.heading.split([' ', '.']).any(|word| word.len() > 14)] { @for part in column.heading.split_inclusive('.') { (part) wbr; } }
                }
            } }
            tbody {
                @for (index, row) in table.rows.iter().enumerate() {
                    tr {
                        @match row.pen {
                            Some(pen) => th scope="row" { (name(pen, &row.label)) },
                            None => th.plain scope="row" { (printable(&row.label)) },
                        }
                        @for column in &table.columns { (cell(&column.cells[index], &column.heading, column.numeric)) }
                    }
                }
            }
        } }
        @if !table.note.is_empty() { p.note { (table.note) } }
    }
}

fn cell(cell: &Cell, heading: &str, numeric: bool) -> Markup {
    let is = |tone| cell.tone == tone;
    html! {
        td.number[numeric].setting[is(Tone::Key)].good[is(Tone::Good)].miss[is(Tone::Bad)].faint[is(Tone::Faint)] data-label=(heading) {
            (cell.text) (spread(cell))
        }
    }
}

fn spread(cell: &Cell) -> Markup {
    html! { @if !cell.spread.is_empty() { " " small.spread { (cell.spread) } } }
}
