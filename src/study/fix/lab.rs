//! Runs candidates, each once and all on the same random numbers, and counts the trials.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::candidate::Candidate;
use super::cost::{Footprint, size_of_change};
use super::goal::{self, Reading};
use super::proposals::proposals;
use super::{Fixing, TRIALS_MAX, allowed};
use crate::base::failure::Stopped;
use crate::base::random::Draw;
use crate::results::{Effect, Fix, Goal, Outcome, Remedy, Tryout};
use crate::study::{Progress, Trial};

/// A candidate is stopped once it has taken this many times today's work, and a few million steps more. Work is
/// counted in the engine's reports of progress. A clock would give another answer on another machine.
const WORK_FACTOR: u64 = 8;
const WORK_SPARE: u64 = 1000;

pub struct Lab<'a> {
    fixing: &'a Fixing<'a>,
    progress: Progress<'a>,
    goal: Goal,
    today: Run,
    work_max: u64,
    /// By [`Candidate::key`].
    tried: IndexMap<Vec<String>, (Tryout, Option<Run>)>,
    /// Today's healthy losses, by the number of the fresh seed.
    lost_today: BTreeMap<usize, f64>,
    ruled_out: IndexSet<String>,
    trials: usize,
}

struct Run {
    reading: Reading,
    footprint: Footprint,
    proposals: Vec<Remedy>,
}

impl Run {
    fn new(goal: Goal, outcome: &Outcome) -> Self {
        let (reading, footprint) = (Reading::new(goal, outcome), Footprint::of(outcome));
        Self { reading, footprint, proposals: proposals(goal, outcome) }
    }
}

/// The outcome, and the work that it took.
fn run_within(fixing: &Fixing, trial: &Trial, work_max: u64, progress: Progress) -> Result<(Outcome, u64), Stopped> {
    let (work, cancel) = (AtomicU64::new(0), AtomicBool::new(false));
    let watch = |share: f64| {
        progress(share / TRIALS_MAX as f64);
        cancel.fetch_or(
            work.fetch_add(1, Relaxed) >= work_max || fixing.cancel.is_some_and(|it| it.load(Relaxed)),
            Relaxed,
        );
    };
    match trial.run_watched(None, &watch, Some(&cancel)) {
        _ if cancel.load(Relaxed) => {
            Err(Stopped { cause: "it takes far more work to simulate than today".into(), fix: String::new() })
        }
        outcome => Ok((outcome?, work.load(Relaxed))),
    }
}

impl<'a> Lab<'a> {
    /// Runs the scenario as it is today.
    pub fn open(fixing: &'a Fixing, progress: Progress<'a>) -> Result<(Self, Outcome), Stopped> {
        let (outcome, work) = run_within(fixing, &fixing.today, u64::MAX, progress)?;
        let goal = goal::of(&outcome);
        let lab = Self {
            fixing,
            progress,
            goal,
            today: Run::new(goal, &outcome),
            work_max: WORK_FACTOR * work + WORK_SPARE * outcome.scenario.runs,
            tried: IndexMap::new(),
            lost_today: BTreeMap::new(),
            ruled_out: IndexSet::new(),
            trials: 1,
        };
        Ok((lab, outcome))
    }

    pub fn goal(&self) -> Goal {
        self.goal
    }

    /// How many more trials there may be before the count reaches `limit`.
    pub fn room(&self, limit: usize) -> usize {
        limit.saturating_sub(self.trials)
    }

    /// Runs those that are new, in parallel. The last are left out if the count of trials would pass `limit`.
    pub fn try_all<'c>(&mut self, candidates: impl IntoIterator<Item = &'c Candidate>, limit: usize) {
        let mut new = IndexMap::new();
        for (key, candidate) in candidates.into_iter().map(|candidate| (candidate.key(), candidate)) {
            if !self.tried.contains_key(&key) && new.len() < self.room(limit) {
                new.entry(key).or_insert(candidate);
            }
        }
        let candidates = Vec::from_iter(new.values());
        let tried: Vec<_> = candidates.par_iter().with_max_len(1).map(|candidate| self.try_one(candidate)).collect();
        self.trials += tried.len();
        self.tried.extend(new.into_keys().zip(tried));
    }

    fn try_one(&self, candidate: &Candidate) -> (Tryout, Option<Run>) {
        let (titles, settings, today) = (candidate.titles(), candidate.settings(), &self.today.reading);
        match self.simulate(candidate, None).map(|outcome| Run::new(self.goal, &outcome)) {
            Ok(run) => {
                let (effect, harm) = (run.reading.effect(today), run.reading.harm(today));
                let shortfall = run.reading.shortfall(today.lost).unwrap_or_default();
                (Tryout { titles, settings, effect, shortfall, harm, figures: Some(run.reading.figures) }, Some(run))
            }
            Err(shortfall) => (
                Tryout { titles, settings, effect: Effect::Skipped, shortfall, harm: f64::INFINITY, figures: None },
                None,
            ),
        }
    }

    /// On the scenario's own seed, or on the fresh seed of this number.
    fn simulate(&self, candidate: &Candidate, fresh: Option<usize>) -> Result<Outcome, String> {
        let mut trial = self.fixing.trial(&candidate.settings()).map_err(|problem| problem.message)?;
        if let Some(number) = fresh {
            trial.scenario.seed = Draw::named(trial.scenario.seed, &["fix"]).and(number as u64).0;
        }
        run_within(self.fixing, &trial, self.work_max, self.progress).map(|ran| ran.0).map_err(|stopped| stopped.cause)
    }

    /// Its readings on the fresh seeds of these numbers, or why it is no cure on one of them.
    pub fn on_fresh_seeds(&mut self, candidate: &Candidate, seeds: Vec<usize>) -> Result<Vec<Reading>, String> {
        let readings = self.read_each(candidate, &seeds)?;
        // Today's losses matter only where the candidate has some, and meets the goal.
        if let Some(miss) = readings.iter().find_map(|reading| reading.miss.clone()) {
            return Err(miss);
        }
        let lossy = seeds.iter().zip(&readings).filter(|(_, reading)| reading.lost > 0.0).map(|(seed, _)| *seed);
        let unknown = Vec::from_iter(lossy.filter(|seed| !self.lost_today.contains_key(seed)));
        let today = self.read_each(&Candidate::default(), &unknown)?;
        self.lost_today.extend(unknown.into_iter().zip(today.iter().map(|reading| reading.lost)));
        let lost_today = |seed| self.lost_today.get(seed).copied().unwrap_or(0.0);
        let shortfall = seeds.iter().zip(&readings).find_map(|(seed, reading)| reading.shortfall(lost_today(seed)));
        shortfall.map_or(Ok(readings), Err)
    }

    fn read_each(&mut self, candidate: &Candidate, seeds: &[usize]) -> Result<Vec<Reading>, String> {
        self.trials += seeds.len();
        let read = |&seed: &usize| Ok(Reading::new(self.goal, &self.simulate(candidate, Some(seed))?));
        seeds.par_iter().with_max_len(1).map(read).collect::<Vec<_>>().into_iter().collect()
    }

    /// Notes that a cure did not hold on a fresh seed.
    pub fn refute(&mut self, candidate: &Candidate, reason: &str) {
        let tryout = &mut self.tried[&candidate.key()].0;
        (tryout.effect, tryout.shortfall) = (Effect::Helped, format!("it cures on one seed, but on another {reason}"));
    }

    fn run_of(&self, candidate: &Candidate) -> Option<&Run> {
        if candidate.parts.is_empty() { Some(&self.today) } else { self.tried.get(&candidate.key())?.1.as_ref() }
    }

    /// The remedies that the candidate's own run calls for, and that are allowed.
    pub fn proposals_after(&mut self, candidate: &Candidate) -> Vec<Arc<Remedy>> {
        let proposed = self.run_of(candidate).into_iter().flat_map(|run| run.proposals.clone());
        let (kept, free): (Vec<_>, Vec<_>) =
            proposed.filter(allowed::is_a_choice).partition(|remedy| allowed::touches(remedy, &self.fixing.kept));
        self.ruled_out.extend(kept.into_iter().map(|remedy| remedy.title));
        free.into_iter().map(Arc::new).collect()
    }

    pub fn has_tried(&self, candidate: &Candidate) -> bool {
        self.tried.contains_key(&candidate.key())
    }

    pub fn cures(&self, candidate: &Candidate) -> bool {
        self.tried.get(&candidate.key()).is_some_and(|tried| tried.0.effect == Effect::Cured)
    }

    pub fn reading(&self, candidate: &Candidate) -> Option<&Reading> {
        self.run_of(candidate).map(|run| &run.reading)
    }

    /// Infinite if it has not run to its end.
    pub fn harm(&self, candidate: &Candidate) -> f64 {
        self.reading(candidate).map_or(f64::INFINITY, |reading| reading.harm(&self.today.reading))
    }

    /// The size of the change, its cost and the harm that it leaves, together. Lower is better.
    pub fn price(&self, candidate: &Candidate) -> f64 {
        size_of_change(candidate) + self.cost(candidate) + self.harm(candidate)
    }

    pub fn cost(&self, candidate: &Candidate) -> f64 {
        self.run_of(candidate).map_or(f64::INFINITY, |run| run.footprint.cost(&self.today.footprint))
    }

    pub fn index_of(&self, candidate: &Candidate) -> usize {
        self.tried.get_index_of(&candidate.key()).expect("it was tried")
    }

    /// All that was tried, with no answer yet.
    pub fn account(&self) -> Fix {
        Fix {
            goal: self.goal,
            today: self.today.reading.figures,
            tried: self.tried.values().map(|tried| tried.0.clone()).collect(),
            answer: None,
            other_cures: Vec::new(),
            nearest: None,
            ruled_out: self.ruled_out.iter().cloned().collect(),
            trials: self.trials,
        }
    }
}
