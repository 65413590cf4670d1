//! Validates and lints a file's variants without running them.

use super::{Size, Trial};
use crate::analysis::lint::rules;
use crate::base::problem::{Origin, Problem};
use crate::brokers::{self, lint::Flaw};
use crate::scenario::{Override, ScenarioFile};

#[derive(Clone, Debug)]
pub struct Lint {
    pub name: &'static str,
    pub flaw: Flaw,
    /// Where the setting is written in the first of its variants.
    pub origin: Option<Origin>,
    pub variants: Vec<String>,
}

/// Validates each variant as a run would, and gives each of their lints once.
pub fn check(file: &ScenarioFile, variants: &[String], overrides: &[Override]) -> Result<Vec<Lint>, Problem> {
    let (mut lints, mut size) = (indexmap::IndexMap::new(), Size::default());
    for variant in variants {
        let scenario = file.scenario(variant, overrides)?;
        let trial = Trial::new(variant, scenario)?;
        size.add(&trial, true)?;
        file.uncertain_inputs(variant, overrides)?;
        let scenario = trial.scenario;
        let locate = file.locator(variant, overrides)?;
        for &(name, rule) in rules(brokers::of(&scenario)) {
            for flaw in rule(&scenario) {
                let key = (name, flaw.path.clone(), flaw.cause.clone());
                let new = || Lint { name, origin: locate(&flaw.path), flaw, variants: Vec::new() };
                lints.entry(key).or_insert_with(new).variants.push(variant.clone());
            }
        }
    }
    Ok(lints.into_values().collect())
}
