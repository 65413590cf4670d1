//! The warning that results rest on invented values.

use indexmap::IndexSet;

use super::text::{clip, counted, first_few};
use crate::results::Study;
use crate::scenario::Scenario;

pub fn notice(study: &Study) -> Option<String> {
    let settings = named(study.variants.iter().map(|variant| &variant.scenario))?;
    let affected = study.variants.iter().filter(|variant| !variant.scenario.placeholders.is_empty());
    let results = match Vec::from_iter(affected.map(|variant| clip(&variant.name, 30))) {
        names if names.len() == study.variants.len() => "These results".into(),
        names => format!("The results of {}", first_few(names)),
    };
    Some(format!("{results} rest on {settings}. Put in real values before you trust a rate, a depth or a latency."))
}

/// How many placeholders these scenarios have and which, if they have any.
pub fn named<'a>(scenarios: impl Iterator<Item = &'a Scenario>) -> Option<String> {
    let paths: IndexSet<_> = scenarios.flat_map(|scenario| &scenario.placeholders).map(|(path, _)| path).collect();
    let names = first_few(paths.iter().map(|path| clip(&path.to_string(), 60)).collect());
    (!paths.is_empty()).then(|| format!("{}: {names}", counted(paths.len() as f64, "placeholder")))
}
