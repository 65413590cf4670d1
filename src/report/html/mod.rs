//! `report.html`: one file, with nothing to fetch. Its one script reads out charts under the pointer.

pub mod blocks;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::blocks::{figure, name, section, table, with_names};
use super::assumptions::{self, defaults, setup};
use super::figures::{expectations, overview, tables};
use super::findings::{notices, pointer};
use super::section::{answer, judgements, parts};
use super::story::story;
use super::svg::{Drawing, FONTS};
use super::text::{counted, printable, prose};
use super::verdict::{Verdict, failures, tally};
use super::{Drawings, told_one_by_one};
use crate::results::{Outcome, Study};

pub const STYLE: &str = include_str!("page.css");

pub fn page(study: &Study, verdict: &Verdict, drawings: &Drawings) -> String {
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
            body {
                main {
                    (first_screen(study, verdict, drawings))
                    (explanation(study, drawings))
                    (detail(study, drawings))
                }
                script { (PreEscaped(include_str!("hover.js"))) }
            }
        }
    };
    page.into_string() + "\n"
}

fn style_sheet(study: &Study) -> String {
    let hide = |index| format!("main:has(#show{index}:not(:checked)) .v{index} {{ display: none }}\n");
    let switches: String = (0..told_one_by_one(study).len()).map(hide).collect();
    format!("body {{ font-family: {FONTS} }}\n{STYLE}{switches}")
}

fn first_screen(study: &Study, verdict: &Verdict, drawings: &Drawings) -> Markup {
    let (description, warnings) = (&study.variants[0].scenario.description, assumptions::warnings(study));
    html! {
        header {
            h1 { (prose(&study.title)) }
            p.note { @if !description.is_empty() { (prose(description)) " · " } (setup(study).join(" · ")) }
        }
        (blocks::verdict(verdict))
        @if warnings.iter().any(|warning| warning.0 != "Uncertain") {
            p.warning { "Read " a href="#basis" { "what this rests on" } " before you trust it: it has " (counted(warnings.len() as f64, "warning")) "." }
        }
        @if let Some(chart) = drawings.answer.drawings.first() {
            div.desktop[drawings.answer.for_a_phone.is_some()] { (figure(chart)) }
        }
        @if let Some(chart) = &drawings.answer.for_a_phone { div.phone { figure { (chart.svg) } } }
    }
}

fn explanation(study: &Study, drawings: &Drawings) -> Markup {
    let (told, mut basis, notices) = (told_one_by_one(study), assumptions::section(study), notices(study));
    basis.facts.extend(tally(study).map(|tally| ("Expectations".into(), tally)));
    basis.facts.extend(failures(study).into_iter().map(|(variant, text)| (format!("In {variant}"), text)));
    html! {
        section #basis { h2 { (basis.title) } (section(&basis)) }
        @for part in answer(study) { section { h2 { (part.title) } (section(&part)) } }
        @for chart in drawings.answer.drawings.iter().skip(1) { (figure(chart)) }
        @if told.is_empty() { @for part in tables(study) { (table(&part)) } } @else {
            section {
                h2 { "What happened" }
                @if told.len() > 1 { (table(&overview(study))) }
                div.card.accounts { @for (index, variant) in told.iter().enumerate() { (account(index, variant, told.len() > 1)) } }
                @for part in parts(study, true) { (table(&part)) }
            }
        }
        @if !notices.is_empty() {
            section {
                h2 { "Findings" }
                (blocks::findings(&notices))
                @if let Some(pointer) = pointer(study) { p.note { (with_names(pointer)) } }
            }
        }
    }
}

/// What a variant changes, and what came of it.
fn account(index: usize, variant: &Outcome, has_others: bool) -> Markup {
    let scenario = &variant.scenario;
    let changes = scenario.overrides.iter().filter(|(path, _)| path.0[0] != "observed");
    html! {
        article {
            @if has_others || !scenario.variant_description.is_empty() {
                p { b { (name(index, &variant.name)) } " " (prose(&scenario.variant_description)) }
            }
            p.faint[has_others] { (story(variant)) }
            p.changes { @for (path, value) in changes { code { (printable(&format!("{path} = {value}"))) } " " } }
        }
    }
}

fn detail(study: &Study, drawings: &Drawings) -> Markup {
    let (told, defaults) = (told_one_by_one(study), defaults(study));
    let folded = |title: &str, body: Markup| html! { details.fold { summary { (title) } (body) } };
    html! {
        h2 { "Details" }
        @for part in judgements(study) { (folded(&part.title, section(&part))) }
        @if !drawings.over_time.is_empty() {
            (folded("Charts over time", html! {
                @if told.len() > 1 { (switches(study)) }
                @for chart in &drawings.over_time { (figure(chart)) }
            }))
        }
        @if !told.is_empty() {
            (folded("All figures", html! { @for part in tables(study).iter().chain(&parts(study, false)) { (table(part)) } }))
            (folded("Topology", topology(study, &drawings.topologies)))
        }
        @if let Some(part) = expectations(told) { (folded("Expectations", table(&part))) }
        @if !defaults.is_empty() {
            (folded("Defaults that the scenario relies on", html! {
                ul.card.defaults { @for (setting, remark) in defaults { li { code { (setting) } " " span.note { (remark) } } } }
            }))
        }
        section {
            h2 { "Reproduce" }
            pre { code { (printable(&study.command)) } }
            p.note {
                "Made by queuelab " (env!("CARGO_PKG_VERSION")) ". Every figure is in results.json, and "
                (if told.is_empty() { "the table in sweep.csv." } else { "every curve in series.csv." })
            }
        }
    }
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
