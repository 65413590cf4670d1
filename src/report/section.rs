//! The parts of a report that every format lays out alike.

use super::table::Table;
use super::{comparison, findings, fit, fix, live, parts, plan, sweep, told_one_by_one};
use crate::results::{Inquiry, Study};

#[derive(Default)]
pub struct Section {
    pub title: String,
    /// Each a label and a sentence or two.
    pub facts: Vec<(String, String)>,
    pub tables: Vec<Table>,
    pub note: String,
}

/// What the command found beyond its verdict, such as a plan's range or when the alerts fired.
pub fn answer(study: &Study) -> Vec<Section> {
    let own = match &study.inquiry {
        Inquiry::Fleet(plans) => super::fleet::sections(study, plans),
        Inquiry::Run => Vec::new(),
        Inquiry::Sweep(grid) => Vec::from_iter(sweep::knees(study, grid)),
        Inquiry::Plan(searches) => plan::sections(study, searches),
        Inquiry::Live(run) => live::sections(study, run),
        Inquiry::Fit(fits) => fit::sections(study, fits),
        Inquiry::Fix(found) => fix::sections(study, found),
    };
    own.into_iter().chain(super::uncertainty::sections(study)).chain(findings::alerts(told_one_by_one(study))).collect()
}

/// How the variants compare, and what else a fix tried.
pub fn judgements(study: &Study) -> Vec<Section> {
    comparison::section(study).into_iter().chain(fix::others(study)).collect()
}

/// The tables of consumers and services, if there are `several` of them or if there are not.
pub fn parts(study: &Study, several: bool) -> Vec<Table> {
    let is_told = !told_one_by_one(study).is_empty();
    let has_several = study
        .variants
        .iter()
        .any(|variant| variant.scenario.consumers.len() > 1 || variant.scenario.services.len() > 1);
    let tables = (is_told && has_several == several).then(|| [parts::consumers(study), parts::services(study)]);
    tables.into_iter().flatten().flatten().collect()
}
