//! What a plan found, in words.

use super::section::Section;
use super::sweep::label;
use super::table::{Cell, Column, Row, Table};
use super::text::{capitalised, clip, counted, listed, printable};
use crate::base::units::{Unit, show_time};
use crate::results::{Bottleneck, Formula, Plan, Probe, Search, Steadiness, Study};

/// The answers of the other variants.
pub fn others(study: &Study, plan: &Plan) -> Option<String> {
    let answers = study.variants.iter().zip(&plan.searches).skip(1).map(|(variant, search)| {
        let answer = search.answer.map_or("no value passes".into(), |index| label(&search.tried[index].setting));
        format!("{}: {answer}", clip(&variant.name, 40))
    });
    (plan.searches.len() > 1).then(|| format!("For {}.", answers.collect::<Vec<_>>().join("; for ")))
}

pub fn sections(study: &Study, plan: &Plan) -> Vec<Section> {
    let section = |(variant, search): (&crate::results::Outcome, &Search)| {
        let mut facts = if search.answer.is_some() { ranges(search) } else { Vec::new() };
        let shown = &search.tried[search.shown];
        if search.answer.is_none() {
            facts.push(("Nearest miss".into(), failure(shown)));
        }
        facts.extend(search.bottleneck.iter().map(bottleneck));
        facts.extend(search.margins.iter().map(super::uncertainty::margins));
        for fleet in &search.fleets {
            let [mean, most, last] = [fleet.mean, fleet.most, fleet.at_the_end].map(|count| Unit::Factor.show(count));
            let name = clip(&fleet.consumer, 60);
            let text = format!("The autoscaler of {name} ran {mean} on average, {most} at most and {last} at the end.");
            facts.push(("Instances".into(), text));
        }
        facts.extend(search.steadiness.map(long_run));
        facts.push(("Tried".into(), effort(search)));
        Section {
            title: if plan.searches.len() > 1 {
                format!("Plan for {}", clip(&variant.name, 60))
            } else {
                "Plan".into()
            },
            facts,
            tables: Vec::from_iter(formulas(&search.formulas)),
            note: format!(
                "The findings and figures below are for {} = {}.",
                clip(&plan.path, 80),
                label(&shown.setting)
            ),
        }
    };
    study.variants.iter().zip(&plan.searches).map(section).collect()
}

pub fn bottleneck(bottleneck: &Bottleneck) -> (String, String) {
    let (resource, busy) = (capitalised(&printable(&bottleneck.resource)), Unit::Share.show(bottleneck.utilization));
    ("Bottleneck".into(), format!("{resource}, {busy} busy at the peak."))
}

pub fn long_run(steadiness: Steadiness) -> (String, String) {
    let text = match steadiness {
        Steadiness::LoadEnds => "The load ends within the run, so no longer run was needed.".into(),
        Steadiness::AmpleRoom => {
            "The run ends with room to spare. A peak or a fault that lasts longer than the scenario's was not tried."
                .into()
        }
        Steadiness::Settled(duration) => {
            format!("The answer also passes in runs of {}, where the backlog has settled.", show_time(duration))
        }
    };
    ("In the long run".into(), text)
}

fn span(search: &Search, first: usize, last: usize) -> String {
    let at = |index: usize| label(&search.tried[index].setting);
    if first == last { at(first) } else { format!("{} to {}", at(first), at(last)) }
}

fn failure(probe: &Probe) -> String {
    format!("At {}: {}.", label(&probe.setting), printable(&probe.failures.join("; ")))
}

fn ranges(search: &Search) -> Vec<(String, String)> {
    const EDGES_EXPLAINED: usize = 3;
    let (mut ranges, end) = (search.passing_ranges(), search.tried.len() - 1);
    let described = ranges.iter().map(|&(first, last)| {
        let remark = match (first == 0, last == end) {
            (true, true) => " (the whole range searched; values beyond either end may pass too)",
            (true, false) => " (from the start of the range searched; lower values may pass too)",
            (false, true) => " (to the end of the range searched; higher values may pass too)",
            (false, false) => "",
        };
        format!("{}{remark}", span(search, first, last))
    });
    let mut facts = vec![("Passes".into(), format!("{}.", listed(&described.collect::<Vec<_>>())))];
    // The answer's own range comes first.
    if search.answer.is_some_and(|answer| answer > ranges[0].1) {
        ranges.reverse();
    }
    for &(first, last) in ranges.iter().take(EDGES_EXPLAINED) {
        facts.extend(first.checked_sub(1).map(|below| ("Just below".into(), failure(&search.tried[below]))));
        facts.extend(search.tried.get(last + 1).map(|above| ("Just above".into(), failure(above))));
    }
    facts
}

fn effort(search: &Search) -> String {
    let (all, range) = (counted(search.candidates as f64, "value"), span(search, 0, search.tried.len() - 1));
    let text = format!(
        "{} of {all} from {range}. The answer and the values near the limit had {} or more, and the others one or two.",
        search.tried.len(),
        counted(search.runs as f64, "run")
    );
    if search.tried.len() < search.candidates {
        text + " A value that was not tried may differ from its neighbours."
    } else {
        text
    }
}

fn formulas(formulas: &[Formula]) -> Option<Table> {
    let column = |heading: &str, numeric, text: fn(&Formula) -> String| Column {
        heading: heading.into(),
        numeric,
        cells: formulas.iter().map(|formula| Cell::from(text(formula))).collect(),
    };
    (!formulas.is_empty()).then(|| Table {
        title: "By hand".into(),
        note: String::new(),
        key: "formula".into(),
        rows: formulas.iter().map(|formula| Row { label: formula.name.clone(), pen: None }).collect(),
        columns: vec![
            column("on paper", true, |formula| formula.on_paper.to_string()),
            column("simulated", true, |formula| formula.simulated.to_string()),
            column("from", false, |formula| printable(&formula.working)),
        ],
    })
}
