//! The catalogue of results, against the reference and against what runs give.

use queuelab::engine::metrics::{Row, SECTIONS, blank_results};
use queuelab::results::{FINDING_KINDS, Measured};
use queuelab::scenario::{Scenario, ScenarioFile, examples};
use queuelab::study::{Summary, Watch, simulate};

use crate::support::*;

/// The first table under a section's heading is made from its rows. `UPDATE_DOCS=1` writes it again.
#[test]
fn the_reference_has_every_row() {
    let path = repository().join("docs/results.md");
    let written = std::fs::read_to_string(&path).unwrap();
    let mut page = written.clone();
    for section in SECTIONS {
        let line = |row: &Row| {
            let live = if row.is_live { "" } else { ". Not in live mode" };
            format!("| `{}` | {}{live} |\n", row.name, row.help)
        };
        let shared = if section.name == "total" { section.shared_rows } else { &[] };
        let table = String::from_iter(section.own_rows.iter().chain(shared).map(line));
        let heading = page.find(&format!("\n## `{}", section.name)).unwrap();
        let start = heading + page[heading..].find("|---|---|\n").unwrap() + "|---|---|\n".len();
        let end = start + page[start - 1..].find("\n\n").unwrap();
        page.replace_range(start..end, &table);
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    } else {
        assert!(page == written, "docs/results.md is out of date; run this test with UPDATE_DOCS=1");
    }
}

#[test]
fn every_kind_of_finding_is_documented() {
    let page = std::fs::read_to_string(repository().join("docs/findings.md")).unwrap();
    for kind in FINDING_KINDS {
        assert!(page.contains(&format!("`{kind}`")), "docs/findings.md lacks `{kind}`");
    }
}

#[test]
fn every_result_has_a_row_with_its_unit() {
    for file in examples::ALL.iter().map(|example| ScenarioFile::parse(example.text).unwrap()) {
        for scenario in file.variants().iter().map(|variant| file.scenario(variant, &[]).unwrap()) {
            for (path, figure) in blank_results(&scenario).unwrap().0 {
                assert_eq!(Row::of(&path).map(|row| row.unit), Some(figure.unit), "{path}");
            }
        }
    }
}

#[test]
fn runs_that_were_stored_merge_to_the_same_figures() {
    let file = ScenarioFile::open(repository().join("tests/snapshots/known.toml")).unwrap();
    let run = |seed| simulate(&Scenario { seed, ..file.scenario("base", &[]).unwrap() }, Watch::default()).unwrap();
    let merged = |pass: fn(Measured) -> Measured| {
        let mut summary = Summary::new(pass(run(1)));
        (2..5).for_each(|seed| summary.add(pass(run(seed))));
        format!("{:?}", summary.finish())
    };
    assert!(merged(|run| run) == merged(|run| postcard::from_bytes(&postcard::to_allocvec(&run).unwrap()).unwrap()));
}
