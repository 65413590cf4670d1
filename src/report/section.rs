//! The parts of a report that every format lays out alike.

use super::table::Table;
use super::{comparison, findings, fit, fix, live, plan, sweep, told_one_by_one};
use crate::results::{Inquiry, Study};

#[derive(Default)]
pub struct Section {
    pub title: String,
    /// Each a label and a sentence or two.
    pub facts: Vec<(String, String)>,
    pub tables: Vec<Table>,
    pub note: String,
}

/// What a plan found, for each variant; or where a sweep's curves bend.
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
    own.into_iter().chain(super::uncertainty::sections(study)).collect()
}

/// How the variants compare, what else a fix tried, and how the alerts did.
pub fn judgements(study: &Study) -> Vec<Section> {
    comparison::section(study)
        .into_iter()
        .chain(fix::others(study))
        .chain(findings::alerts(told_one_by_one(study)))
        .collect()
}
