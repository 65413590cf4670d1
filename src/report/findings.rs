//! What went wrong, and how soon the alerts said so.

use indexmap::IndexMap;

use super::section::Section;
use super::table::{Cell, Column, Row, Table, Tone};
use super::text::{capitalised, clip, counted, first_few, printable, sentence};
use crate::base::units::{Unit, show_time};
use crate::results::{Assignment, Finding, Inquiry, Outcome, Remedy, Study};
use crate::scenario::Alert;

/// Of each alert in each variant.
const FIRINGS_SHOWN: usize = 5;

/// A finding, ready to show.
pub struct Notice {
    /// Such as "Requeue spin from 2m10s to 5m".
    pub title: String,
    /// Where, and how often.
    pub scope: String,
    /// The cause, in one sentence.
    pub summary: String,
    pub evidence: String,
    /// How much it explains, and what set it off. Empty for an effect.
    pub role: String,
    pub advice: String,
    /// The options that try each advised remedy.
    pub options: Vec<String>,
}

/// Says how to test the advice, if there is any.
pub fn pointer(study: &Study) -> Option<&'static str> {
    let mut findings = study.variants.iter().flat_map(|variant| &variant.measured.findings);
    let text = "This advice has not been tried. `queuelab fix` tries each remedy, sizes it and shows which one works.";
    (matches!(study.inquiry, Inquiry::Run | Inquiry::Live(_)) && findings.any(|finding| !finding.remedies.is_empty()))
        .then_some(text)
}

pub fn options(remedy: &Remedy) -> String {
    /// A remedy for many places would fill the screen.
    const SHOWN: usize = 8;
    let settings = remedy.suggestion();
    set_options(&settings[..settings.len().min(SHOWN)]) + if settings.len() > SHOWN { " ..." } else { "" }
}

/// The settings as options, ready for a shell.
pub fn set_options(settings: &[Assignment]) -> String {
    // Most settings need no quotes in a shell, and read better without.
    let quoted = |text: String| match text.chars().all(|c| c.is_ascii_alphanumeric() || "=._-/%".contains(c)) {
        true => text,
        false => shlex::try_quote(&printable(&text)).expect("printable text has no NUL").into_owned(),
    };
    Vec::from_iter(settings.iter().map(|setting| format!("--set {}", quoted(setting.to_string())))).join(" ")
}

/// A finding that several variants or points share is told once, from the first of them.
pub fn notices(study: &Study) -> Vec<Notice> {
    let is_sweep = matches!(study.inquiry, Inquiry::Sweep(_));
    let mut shared = IndexMap::<_, (&Finding, Vec<&Outcome>)>::new();
    for variant in &study.variants {
        for finding in &variant.measured.findings {
            let key = (finding.kind, (!is_sweep).then_some((&finding.cause, &finding.subject)));
            let sharers = &mut shared.entry(key).or_insert((finding, Vec::new())).1;
            sharers.extend(sharers.last().is_none_or(|last| !std::ptr::eq(*last, variant)).then_some(variant));
        }
    }
    let told = |(finding, sharers): (&Finding, Vec<&Outcome>)| {
        let (first, all) = (clip(&sharers[0].name, 60), study.variants.len());
        let place = match sharers.len() {
            count if is_sweep => Some(format!("at {count} of {}", counted(all as f64, "point"))),
            _ if all == 1 => None,
            count if count == all => Some("in every variant".into()),
            _ => Some(format!("in {}", first_few(sharers.iter().map(|variant| clip(&variant.name, 24)).collect()))),
        };
        let mut notice = notice(finding, sharers[0], place);
        if sharers.len() > 1 || is_sweep {
            notice.evidence += &format!(" These figures are from {first}.");
        }
        // Advice that has not been tried has no place beside remedies that have.
        if matches!(study.inquiry, Inquiry::Fix(_)) {
            (notice.advice, notice.options) = Default::default();
        }
        notice
    };
    shared.into_values().map(told).collect()
}

fn name(finding: &Finding) -> String {
    if finding.cause == crate::brokers::Cause::LostInstances.name() {
        return "Lost instances".into();
    }
    capitalised(
        &finding.kind.replace('-', " ").replace("dead lettered", "messages dead-lettered").replace("ttl", "TTL"),
    )
}

fn notice(finding: &Finding, variant: &Outcome, place: Option<String>) -> Notice {
    let subject = match &finding.subject.0[..] {
        [] => None,
        [kind, name] if kind == "queue" && variant.scenario.has_topics() => Some(clip(&format!("topic {name}"), 60)),
        parts => Some(clip(&parts.join(" "), 60)),
    };
    let subject = subject.map(|first| match finding.others.len() {
        0 => first,
        more => format!("{first} and {more} more"),
    });
    let runs = (variant.runs() > 1).then(|| format!("in {} of {} runs", finding.runs, variant.runs()));
    Notice {
        title: format!("{} {}", name(finding), finding.dates()),
        scope: [place, subject, runs].into_iter().flatten().collect::<Vec<_>>().join(" · "),
        summary: sentence(&clip(&finding.summary, 160)),
        evidence: format!("{}.", printable(&finding.seen())),
        role: finding.role().map(|role| format!("{role}.")).unwrap_or_default(),
        advice: format!("{}.", capitalised(&finding.advice())),
        options: finding.advised().iter().map(options).collect(),
    }
}

/// When the earliest finding began.
pub fn trouble_began(variant: &Outcome) -> Option<f64> {
    variant.measured.findings.iter().map(|finding| finding.since).reduce(f64::min)
}

/// How a moment stands to the start of the trouble: `45s after`.
pub fn delay(moment: f64, began: f64) -> String {
    format!("{} {}", Unit::Seconds.show((moment - began).abs()), if moment < began { "before" } else { "after" })
}

pub fn alerts(variants: &[Outcome]) -> Option<Section> {
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    let mut rules = IndexMap::new();
    for (index, variant) in variants.iter().enumerate() {
        for alert in &variant.scenario.alerts {
            rules.insert((clip(&alert.name, 60), rule(alert)), ());
            for line in firings(variant, alert) {
                rows.push(Row::variant(index, variant));
                lines.push(line);
            }
        }
    }
    let headings = ["alert", "trouble began", "fired", "delay", "cleared"].into_iter().enumerate();
    let column = |(index, heading): (usize, &str)| Column {
        heading: heading.into(),
        numeric: index > 0,
        cells: lines.iter().map(|line| line[index].clone()).collect(),
    };
    let mut note = String::from("The trouble began with the earliest finding.");
    if variants.iter().any(|variant| variant.runs() > 1) {
        note += " Firings are those of the first run; results.json has their means and intervals.";
    }
    let columns = headings.map(column).collect();
    let table = Table { title: String::new(), note: String::new(), key: "variant".into(), rows, columns };
    let facts = rules.into_keys().collect();
    (!lines.is_empty()).then(|| Section { title: "Alerts".into(), facts, tables: vec![table], note })
}

fn rule(alert: &Alert) -> String {
    let lasting = if alert.lasts > 0 { format!(" for {}", show_time(alert.lasts)) } else { String::new() };
    format!("When {}{lasting}, checked every {}.", printable(&alert.when.text), show_time(alert.every))
}

fn firings(variant: &Outcome, alert: &Alert) -> Vec<[Cell; 5]> {
    let began = trouble_began(variant);
    let time = |moment| Cell::from(variant.scenario.start_time.show(moment));
    let (name, blank) = (Cell::from(clip(&alert.name, 30)), Cell::default);
    let start = began.map_or(Cell::toned("no finding", Tone::Faint), time);
    let all: Vec<_> = variant.measured.firings.iter().filter(|firing| firing.alert == alert.name).collect();
    let mut lines = Vec::new();
    for firing in all.iter().take(FIRINGS_SHOWN) {
        let late = began.filter(|_| lines.is_empty()).map(|began| delay(firing.fired_at, began)).unwrap_or_default();
        lines.push([name.clone(), start.clone(), time(firing.fired_at), late.into(), time(firing.cleared_at)]);
    }
    match all.last() {
        None => lines.push([name, start, time(f64::INFINITY), blank(), blank()]),
        Some(last) if all.len() > FIRINGS_SHOWN => {
            let more = counted((all.len() - FIRINGS_SHOWN) as f64, "more time");
            lines.push([name, start, more.into(), blank(), time(last.cleared_at)]);
        }
        Some(_) => {}
    }
    lines
}
