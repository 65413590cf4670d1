//! Finds the change that cures a scenario, by trying the remedies that its findings propose.
//!
//! `explore` looks for cures, `shrink` makes them as small as they can be, and `confirm` picks one that holds on other
//! seeds. All three run their `candidate`s in the `lab`, which reads each run against the `goal`.

mod allowed;
mod candidate;
mod confirm;
mod cost;
mod explore;
mod goal;
mod lab;
mod proposals;
mod shrink;

use std::sync::atomic::AtomicBool;

use self::candidate::Candidate;
use self::lab::Lab;
use super::{Failure, Progress, Trial};
use crate::base::path::Path;
use crate::base::problem::{Origin, Problem, Source};
use crate::results::{Assignment, Cure, Effect, Fix, Goal, Outcome};
use crate::scenario::{Override, ScenarioFile};

/// For one remedy, two together and so on: the count of trials at which the search for them stops, and how many of
/// the most helpful are then built on.
const DEPTHS: [(usize, usize); 4] = [(32, 3), (52, 2), (64, 1), (72, 0)];
/// About the cost of five times the instances.
const COSTLY: f64 = 3.2;
/// The counts of trials at which shrinking stops, and all work does.
const SHRUNK_BY: usize = 82;
const TRIALS_MAX: usize = 100;

/// A scenario to cure.
pub struct Fixing<'a> {
    file: &'a ScenarioFile,
    variant: &'a str,
    overrides: &'a [Override],
    /// The settings that no remedy may touch, with all that is below them.
    kept: Vec<Path>,
    today: Trial,
    /// Once this is set, every further run stops at once.
    pub cancel: Option<&'a AtomicBool>,
}

impl<'a> Fixing<'a> {
    pub fn new(
        file: &'a ScenarioFile,
        variant: &'a str,
        overrides: &'a [Override],
        keep: &[String],
    ) -> Result<Self, Problem> {
        let today = Trial::new(variant, file.scenario(variant, overrides)?)?;
        let dialect = crate::brokers::of(&today.scenario).dialect;
        let find =
            |text| file.find_setting((variant, overrides), dialect, &Origin::whole(&Source::new("--keep", text)));
        Ok(Self {
            file,
            variant,
            overrides,
            kept: keep.iter().map(find).collect::<Result<_, _>>()?,
            today,
            cancel: None,
        })
    }

    /// What was found, with the run of today and then that of the answer, or else of what helped most.
    pub fn solve(&self, progress: Progress) -> Result<(Fix, Vec<Outcome>), Failure> {
        let (mut lab, mut before) = Lab::open(self, progress)?;
        let (mut parents, mut cures, mut answer) = (vec![Candidate::default()], Vec::new(), None);
        let mut costly = Vec::new();
        for (depth, (trials, built_on)) in DEPTHS.into_iter().enumerate() {
            if lab.goal() == Goal::Nothing || answer.is_some() {
                break;
            }
            let trials = if costly.is_empty() { trials } else { DEPTHS[depth + 1].0 };
            let (mut found, mut others) = explore::on_top_of(&mut lab, &parents, trials);
            found.append(&mut costly);
            cures = shrink::smallest(&mut lab, found, SHRUNK_BY);
            // Two small changes may do what one does only at a great size, so a costly cure waits for the pairs.
            let cheap;
            (costly, cheap) = cures.iter().cloned().partition(|cure| depth == 0 && lab.cost(cure) > COSTLY);
            answer = confirm::best(&mut lab, &cheap, TRIALS_MAX);
            others.splice(..0, cheap.into_iter().take(1));
            others.truncate(built_on);
            parents = others;
        }

        let mut fix = lab.account();
        let chosen = answer.as_ref().map(|answer| lab.index_of(&answer.candidate));
        let is_other = |&index: &usize| {
            fix.tried[index].effect == Effect::Cured
                && chosen.is_some_and(|chosen| fix.tried[chosen].titles != fix.tried[index].titles)
        };
        fix.other_cures = cures.iter().map(|cure| lab.index_of(cure)).filter(is_other).collect();
        let helpful =
            (0..fix.tried.len()).filter(|&index| chosen.is_none() && fix.tried[index].effect <= Effect::Helped);
        fix.nearest = helpful.min_by(|&a, &b| fix.tried[a].harm.total_cmp(&fix.tried[b].harm));
        let Some(shown) = chosen.or(fix.nearest) else { return Ok((fix, vec![before])) };

        // It runs again, because the series of all that was tried would take too much memory to keep.
        let settings = &fix.tried[shown].settings;
        let mut after = self.trial(settings)?.run_watched(None, &|_| {}, self.cancel)?;
        fix.trials += 1;
        let paths = settings.iter().filter_map(|setting| Path::parse(&setting.path).ok());
        let replaces = self.file.values_at((self.variant, self.overrides), &before.scenario, paths)?;
        let unmet = after.checks.iter().filter(|check| !check.passed).map(|check| check.condition.clone());
        fix.answer = answer.map(|answer| Cure {
            tryout: shown,
            seeds: answer.seeds,
            is_narrow: answer.is_narrow(),
            replaces,
            no_longer_met: unmet.collect(),
        });
        if fix.goal != Goal::Expect {
            // They may assert the damage, and the cure would then be shown as a failure.
            (before.checks, after.checks) = (Vec::new(), Vec::new());
        }
        before.name = "before".into();
        after.name = if chosen.is_some() { "after" } else { "nearest" }.into();
        after.scenario.variant_description = String::new();
        Ok((fix, vec![before, after]))
    }

    fn trial(&self, settings: &[Assignment]) -> Result<Trial, Problem> {
        let changes = settings.iter().map(|setting| Override::parse("--set", &setting.to_string()));
        let overrides = self.overrides.iter().cloned().map(Ok).chain(changes).collect::<Result<Vec<_>, _>>()?;
        Trial::new(self.variant, self.file.scenario(self.variant, &overrides)?)
    }
}
