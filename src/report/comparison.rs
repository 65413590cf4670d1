//! How the variants differ, on paired runs.

use indexmap::IndexMap;

use super::section::Section;
use super::table::{Cell, Column, Row, Table, Tone};
use super::text::{clip, listed};
use super::words::caption;
use crate::base::units::Unit;
use crate::results::{Comparison, Difference, Inquiry, Study, Verdict};

pub fn section(study: &Study) -> Option<Section> {
    if study.variants.len() < 2 || !matches!(study.inquiry, Inquiry::Run) {
        return None;
    }
    let title = "Comparison".into();
    if study.variants.iter().any(|variant| variant.runs() < 2) {
        let note = "One run names no winner, as a difference may be chance. Add --runs 10 to compare the variants.";
        return Some(Section { title, note: note.into(), ..Section::default() });
    }
    let note = "Variants share their random numbers, so they are compared run by run. A difference is real if its 95% \
                interval (±) leaves out zero and, for a time, a rate or amplification, it is at least 1%. The best is \
                really better than every other. A figure does not count as better if that is because more \
                messages were lost, parked or left unfinished.";
    (!study.comparisons.is_empty()).then(|| Section {
        title,
        facts: winners(study),
        tables: vec![differences(study)],
        note: note.into(),
    })
}

fn winners(study: &Study) -> Vec<(String, String)> {
    let mut wins: IndexMap<usize, Vec<String>> = IndexMap::new();
    for comparison in &study.comparisons {
        if let Some(best) = comparison.best {
            wins.entry(best).or_default().push(caption(&comparison.path));
        }
    }
    let name = |index: usize| clip(&study.variants[index].name, 60);
    let mut facts: Vec<_> = wins.iter().map(|(&best, won)| (name(best), format!("Best in {}.", listed(won)))).collect();
    for index in 1..study.variants.len() {
        if study.comparisons.iter().all(|c| c.differences[index - 1].verdict == Verdict::NoRealDifference) {
            facts.push((name(index), format!("No real difference from {} in any result compared.", name(0))));
        }
    }
    facts
}

fn differences(study: &Study) -> Table {
    let column = |heading: &str, numeric, cell: &dyn Fn(&Comparison) -> Cell| Column {
        heading: clip(heading, 24),
        numeric,
        cells: study.comparisons.iter().map(cell).collect(),
    };
    let first = &study.variants[0];
    let mut columns = vec![column(&first.name, true, &|c| Cell::at(first, &c.path, c.unit))];
    for (index, variant) in study.variants[1..].iter().enumerate() {
        columns.push(column(&variant.name, true, &|c| difference(c.differences[index], c.unit)));
    }
    if study.comparisons.iter().any(|comparison| comparison.best.is_some()) {
        let best = |c: &Comparison| c.best.map_or("-".into(), |best| clip(&study.variants[best].name, 24)).into();
        columns.push(column("best", false, &best));
    }
    Table {
        title: format!("Differences from {}", clip(&first.name, 60)),
        note: String::new(),
        key: "result".into(),
        rows: study.comparisons.iter().map(|c| Row { label: caption(&c.path), pen: None }).collect(),
        columns,
    }
}

fn difference(Difference { mean, interval, verdict }: Difference, unit: Unit) -> Cell {
    let (word, tone) = match verdict {
        _ if mean.is_nan() => return Cell::toned("n/a", Tone::Faint),
        Verdict::NoRealDifference => return Cell::toned("no real difference", Tone::Faint),
        Verdict::Better => ("better", Tone::Good),
        Verdict::Worse => ("worse", Tone::Bad),
        Verdict::DropsWork => ("by doing less", Tone::Bad),
    };
    let size = match mean {
        f64::INFINITY => "never".into(),
        f64::NEG_INFINITY => "not never".into(),
        _ => format!("{}{}", if mean < 0.0 { "-" } else { "+" }, unit.show(mean.abs())),
    };
    Cell { text: format!("{size} {word}"), tone, ..Cell::figure(mean, Some(interval), unit) }
}
