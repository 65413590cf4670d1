//! The first screen of every report: the answer, the reason, what to do, and the few figures that matter.

mod advice;
mod fairness;
mod figures;
mod harm;
mod run;
mod search;

use super::text::{clip, counted, printable};
use crate::results::{Inquiry, Live, Study};

pub use self::harm::Harm;
pub use self::run::doubt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Good,
    /// No expectation failed, but something went wrong.
    Trouble,
    Failed,
}

#[derive(Default)]
pub struct Verdict {
    pub standing: Standing,
    /// One sentence. Like the next two, it has names in backticks.
    pub headline: String,
    pub why: Option<String>,
    pub advice: Option<String>,
    /// The options that follow the advice.
    pub options: Option<String>,
    pub figures: Vec<KeyFigure>,
    /// The variant that it is about, and then any that it recommends.
    pub variants: Vec<usize>,
}

pub struct KeyFigure {
    pub label: String,
    pub value: String,
    pub remark: String,
}

impl KeyFigure {
    fn new(label: impl Into<String>, value: impl Into<String>) -> Self {
        Self { label: label.into(), value: value.into(), remark: String::new() }
    }
}

impl Verdict {
    pub fn of(study: &Study) -> Self {
        match &study.inquiry {
            Inquiry::Live(Live { limit: Some(limit), .. }) => search::limit(limit),
            // A simulation beside a live run is no rival to it.
            Inquiry::Live(live) => {
                let is_live = |index: &usize| live.agreements.iter().all(|it| it.simulated != *index);
                run::verdict(study, &Vec::from_iter((0..study.variants.len()).filter(is_live)))
            }
            Inquiry::Run => run::verdict(study, &Vec::from_iter(0..study.variants.len())),
            Inquiry::Sweep(sweep) => search::sweep(study, sweep),
            Inquiry::Plan(plan) => search::plan(study, plan),
            Inquiry::Fleet(plans) => search::fleet(study, plans),
            Inquiry::Fit(fits) => search::fit(study, fits),
            Inquiry::Fix(fix) => search::fix(study, fix),
        }
    }

    /// About the first of these variants. The second, if there is one, is shown beside it.
    pub fn of_first(study: &Study, variants: &[usize]) -> Self {
        Self {
            figures: figures::figures(study, variants),
            variants: variants.into(),
            ..run::verdict(study, &variants[..1])
        }
    }
}

/// How many expectations were met. A plan, a sweep and a fix say so in their own way.
pub fn tally(study: &Study) -> Option<String> {
    let checks = || study.variants.iter().flat_map(|variant| &variant.checks);
    let (all, failed) = (checks().count(), checks().filter(|check| !check.passed).count());
    let expectations = counted(all as f64, "expectation");
    match study.inquiry {
        Inquiry::Run | Inquiry::Live(Live { limit: None, .. }) if all > 0 => Some(match failed {
            0 if study.variants.iter().any(|variant| Harm::of(variant).is_some()) => {
                format!(
                    "{all} of {expectations} met. That says only what they ask about, and they may describe the damage."
                )
            }
            0 => format!("{all} of {expectations} met."),
            _ => format!("{failed} of {expectations} failed."),
        }),
        _ => None,
    }
}

/// The expectations that failed, by variant.
pub fn failures(study: &Study) -> Vec<(String, String)> {
    let is_tallied = tally(study).is_some();
    let variants = study.variants.iter().filter(|_| is_tallied);
    let checks = variants.flat_map(|variant| variant.checks.iter().map(move |check| (variant, check)));
    let failed = checks.filter(|(_, check)| !check.passed);
    failed
        .map(|(v, c)| (printable(&v.name), format!("expected {}, got {}", printable(&c.condition), c.found())))
        .collect()
}

fn quoted(name: &str) -> String {
    format!("`{}`", clip(name, 40))
}

fn joined(sentences: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    sentences.into_iter().flatten().reduce(|a, b| format!("{a} {b}"))
}
