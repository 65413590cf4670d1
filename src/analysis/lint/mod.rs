//! Settings that are valid but unwise, found without a run.
//!
//! To add a lint, write a [`Rule`], name it in [`RULES`], and describe it in `docs/findings.md`.

mod capacity;
mod dead_letters;
mod groups;
mod handling;
mod idle;
mod topology;
mod windows;

use crate::base::path::Path;
use crate::base::problem::{Origin, Problem};
use crate::scenario::{Override, Scenario, ScenarioFile};
use crate::study::{Size, Trial};

type Rule = fn(&Scenario) -> Vec<Flaw>;

/// Users' scripts depend on these names.
pub const RULES: &[(&str, Rule)] = &[
    ("no-dead-letter", dead_letters::missing_target),
    ("dead-letter-cycle-drops", dead_letters::dropping_cycles),
    ("dead-letter-cycle-endless", dead_letters::endless_cycles),
    ("retry-reenters-loop", dead_letters::retries_without_exit),
    ("unbounded-dead-letter-queue", dead_letters::unbounded),
    ("unlimited-requeue", handling::unlimited_requeue),
    ("retry-without-jitter", handling::no_jitter),
    ("mixed-ttl", topology::mixed_ttls),
    ("unroutable", topology::unroutable),
    ("archived-plugin", topology::archived_plugin),
    ("quorum-reject-publish-dlx", topology::quorum_reject_publish_dlx),
    ("at-least-once-without-reject-publish", dead_letters::weakened_strategy),
    ("batch-over-prefetch", windows::batch_over_prefetch),
    ("work-outlasts-timeout", windows::outlasts_timeout),
    ("more-consumers-than-partitions", groups::too_many_members),
    ("poll-outlasts-interval", groups::slow_poll),
    ("over-capacity", capacity::overload),
    ("no-stated-capacity", capacity::unstated),
    ("event-past-end", capacity::events_past_end),
    ("idle-setting", idle::settings),
];

/// What a rule finds in one scenario.
#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    /// The setting to look at, which may be one that is missing.
    pub path: Path,
    pub cause: String,
    pub fix: String,
}

impl Flaw {
    fn new(path: &[&str], cause: String, fix: &str) -> Self {
        Self { path: Path::new(path), cause, fix: fix.into() }
    }
}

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
        let scenario = trial.scenario;
        let locate = file.locator(variant, overrides)?;
        for &(name, rule) in RULES {
            for flaw in rule(&scenario) {
                let key = (name, flaw.path.clone(), flaw.cause.clone());
                let new = || Lint { name, origin: locate(&flaw.path), flaw, variants: Vec::new() };
                lints.entry(key).or_insert_with(new).variants.push(variant.clone());
            }
        }
    }
    Ok(lints.into_values().collect())
}
