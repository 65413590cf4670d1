//! The findings against causes that were planted in random systems.

use queuelab::results::Finding;
use queuelab::scenario::{Override, ScenarioFile};
use queuelab::study::{Fixing, Watch, simulate};
use rayon::prelude::*;

use crate::planted::{Planted, generate};
use crate::properties::cases;

fn overrides(settings: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Override> {
    settings.into_iter().map(|setting| Override::parse("--set", setting.as_ref()).unwrap()).collect()
}

fn findings(planted: &Planted) -> Vec<Finding> {
    let (file, own) = (ScenarioFile::parse("").unwrap(), overrides(&planted.settings));
    let read = |all: &[Override]| {
        file.scenario("base", all).unwrap_or_else(|problem| panic!("{problem}\n{:?}", planted.settings))
    };
    let found = simulate(&read(&own), Watch::default()).unwrap().findings;
    // Advice that the reader refuses would be no advice.
    for remedy in found.iter().flat_map(|finding| &finding.remedies) {
        read(&[own.clone(), overrides(remedy.suggestion().iter().map(ToString::to_string))].concat());
    }
    found
}

/// Asserts that at most this share of the systems with so many causes is `wrong`.
fn assert_rare(most: f64, causes: usize, is_wrong: impl Fn(&Planted, &[Finding]) -> bool + Sync) {
    let describe = |seed: u64| {
        let planted = generate(seed + 1_000_000 * causes as u64, causes);
        let found = findings(&planted);
        let named = Vec::from_iter(found.iter().map(|it| format!("{} {:.2}", it.cause, it.explains.unwrap_or(0.0))));
        let names = Vec::from_iter(planted.causes.iter().map(|plant| plant.name));
        is_wrong(&planted, &found).then(|| format!("{seed} {} {names:?}: {named:?}", planted.settings[2]))
    };
    let wrong: Vec<String> = (0..cases()).into_par_iter().filter_map(describe).collect();
    println!("{} of {} are wrong\n{}", wrong.len(), cases(), wrong.join("\n"));
    assert!(wrong.len() as f64 <= most * cases() as f64);
}

fn leads(planted: &Planted, found: &[Finding]) -> bool {
    found.first().is_some_and(|first| planted.causes.iter().any(|plant| plant.kind == first.kind))
}

#[test]
fn healthy_systems_have_no_finding() {
    assert_rare(0.01, 0, |_, found| !found.is_empty());
}

#[test]
fn the_first_finding_names_a_planted_cause() {
    assert_rare(0.05, 1, |planted, found| !leads(planted, found));
}

#[test]
fn so_it_does_of_two() {
    assert_rare(0.05, 2, |planted, found| !leads(planted, found));
}

#[test]
fn fix_cures_what_a_setting_can_cure() {
    let systems = (0..).map(|seed| (seed, generate(seed, 1 + usize::from(seed % 4 == 3))));
    let curable = systems.filter(|(_, planted)| planted.causes.iter().all(|plant| plant.is_curable));
    let systems = Vec::from_iter(curable.take(cases() as usize / 10));
    let uncured = |(seed, planted): &(u64, Planted)| {
        let (file, own) = (ScenarioFile::parse("").unwrap(), overrides(&planted.settings));
        let (fix, _) = Fixing::new(&file, "base", &own, &[]).unwrap().solve(&|_| {}).unwrap();
        let names = Vec::from_iter(planted.causes.iter().map(|plant| plant.name));
        fix.answer.is_none().then(|| format!("{seed} {} {names:?}", planted.settings[2]))
    };
    let uncured: Vec<String> = systems.par_iter().filter_map(uncured).collect();
    println!("{} of {} are not cured\n{}", uncured.len(), systems.len(), uncured.join("\n"));
    assert!(10 * uncured.len() <= systems.len());
}
