//! Finds the least or the greatest value of a setting that meets `expect`.

mod bottleneck;
mod formulas;
mod guards;
mod search;
mod steady;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use self::guards::Miss;
pub(super) use self::guards::unmet;
use super::{Failure, Progress, Trial};
use crate::base::failure::Stopped;
use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::results::{Fleet, Outcome, Probe, Search, Steadiness};
use crate::scenario::range::{Range, Setting};
use crate::scenario::{Override, Scenario, ScenarioFile};

/// Fewer runs give an interval too wide, and too uncertain itself, to plan on.
const RUNS_LEAST: u64 = 5;
/// A value that misses only by the width of an interval gets this many runs. To refuse it would be needless margin.
const RUNS_IN_DOUBT: u64 = 25;

/// What to search for.
pub struct Question<'a> {
    pub file: &'a ScenarioFile,
    pub overrides: &'a [Override],
    /// `PATH=LO..HI`.
    pub option: &'a Override,
    pub least: bool,
}

/// What the runs at one value showed.
struct Tried {
    outcome: Result<Outcome, Stopped>,
    /// Empty for a pass.
    misses: Vec<Miss>,
    /// Known once a pass has been confirmed.
    steadiness: Option<Steadiness>,
}

impl Tried {
    /// 0 for a pass.
    fn distance(&self) -> f64 {
        self.misses.iter().fold(0.0, |sum, miss| sum + miss.distance)
    }
}

impl Question<'_> {
    fn trial(&self, variant: &str, setting: &Setting) -> Result<Trial, Problem> {
        let mut scenario =
            self.file.scenario(variant, &[self.overrides, &[self.option.with(&setting.text)]].concat())?;
        scenario.runs = scenario.runs.max(RUNS_LEAST);
        scenario.defaults.retain(|default| *default.0.0 != ["runs"]);
        assume_a_real_node(&mut scenario);
        if scenario.expect.is_empty() {
            let problem =
                Problem::new(format!("plan needs something to meet, and the variant `{variant}` has no `expect`"));
            return Err(problem.help("add a line such as expect = [\"total.latency.p99 < 1s\"] at the top of the file"));
        }
        Trial::new(variant, scenario)
    }

    /// The first trial of a search, having checked both ends of the range.
    pub fn first_trial(&self, variant: &str) -> Result<Trial, Problem> {
        let range = Range::parse(self.option)?;
        self.trial(variant, &range.setting(range.high))?;
        self.trial(variant, &range.setting(range.low))
    }

    /// The search, and the runs at its answer or else at its nearest miss.
    pub fn answer(&self, variant: &str, progress: Progress) -> Result<(Search, Outcome), Failure> {
        let candidates = Range::parse(self.option)?.candidates()?;
        let mut tried = self.search(variant, &candidates, progress)?;
        let nearest = |a: &usize, b: &usize| tried[a].distance().total_cmp(&tried[b].distance());
        let best = self.preferred_first(&tried).into_iter().min_by(nearest).expect("a range has a value");
        let probe = |(index, tried): (&usize, &Tried)| Probe {
            setting: candidates[*index].clone(),
            failures: tried.misses.iter().map(|miss| miss.reason.clone()).collect(),
            checks: tried.outcome.as_ref().map(|outcome| outcome.checks.clone()).unwrap_or_default(),
        };
        let (probes, shown) = (tried.iter().map(probe).collect(), tried.range(..best).count());
        let Tried { outcome, steadiness, .. } = tried.remove(&best).expect("it was tried");
        let outcome = outcome?;
        let search = Search {
            answer: steadiness.map(|_| shown),
            tried: probes,
            candidates: candidates.len(),
            runs: self.first_trial(variant)?.scenario.runs,
            shown,
            bottleneck: bottleneck::bottleneck(&outcome),
            formulas: formulas::formulas(&outcome),
            steadiness,
            fleets: fleets(&outcome),
        };
        Ok((search, outcome))
    }

    fn preferred_first(&self, tried: &BTreeMap<usize, Tried>) -> Vec<usize> {
        if self.least { tried.keys().copied().collect() } else { tried.keys().copied().rev().collect() }
    }

    /// Tries values until the best that passes has been confirmed, and has a neighbour that does not pass.
    fn search(
        &self,
        variant: &str,
        candidates: &[Setting],
        progress: Progress,
    ) -> Result<BTreeMap<usize, Tried>, Problem> {
        let numbers: Vec<f64> = candidates.iter().map(|setting| setting.number).collect();
        let next_round = |tried: &BTreeMap<usize, Tried>| {
            search::next_round(&numbers, &tried.iter().map(|(&index, tried)| (index, tried.distance())).collect())
        };
        let trial = |index: usize| self.trial(variant, &candidates[index]);
        let (mut tried, mut is_refuted) = (BTreeMap::new(), false);
        // The number of rounds is not known, so each claims a part of what is left.
        let mut left = 1.0;
        let mut claim = |part: f64| {
            left *= 1.0 - part;
            left * part / (1.0 - part)
        };
        let mut round: BTreeSet<usize> = next_round(&tried);
        while !round.is_empty() {
            let part = claim(if tried.is_empty() { 0.5 } else { 0.2 }) / round.len() as f64;
            let trials = round.iter().map(|&index| trial(index)).collect::<Result<Vec<_>, _>>()?;
            let try_out = |trial: &Trial| {
                let mut outcome = trial.run_watched(None, &|share| progress(share * part), None);
                if trial.scenario.runs < RUNS_IN_DOUBT && outcome.as_ref().is_ok_and(guards::is_in_doubt) {
                    let scenario = Scenario { runs: RUNS_IN_DOUBT, ..trial.scenario.clone() };
                    outcome = Trial { scenario, ..trial.clone() }.run();
                }
                Tried { misses: guards::misses(&outcome, &trial.expectations), outcome, steadiness: None }
            };
            tried.extend(round.into_iter().zip(trials.par_iter().with_max_len(1).map(try_out).collect::<Vec<_>>()));
            round = next_round(&tried);
            // Once a longer run has refuted a value, the edge is where longer runs put it, so each round needs them.
            if !round.is_empty() && !is_refuted {
                continue;
            }
            for index in self.preferred_first(&tried) {
                let tried = tried.get_mut(&index).expect("it was tried");
                if let (Ok(outcome), [], None) = (&tried.outcome, &tried.misses[..], tried.steadiness) {
                    let part = claim(0.2);
                    match steady::confirm(&trial(index)?, outcome, &|share| progress(share * part)) {
                        Ok(steadiness) => tried.steadiness = Some(steadiness),
                        Err(misses) => (tried.misses, is_refuted) = (misses, true),
                    }
                }
                if tried.steadiness.is_some() {
                    break;
                }
            }
            // If longer runs refute every value that passed, the values between those would fare no better.
            let has_answer = tried.values().any(|tried| tried.steadiness.is_some());
            round = if has_answer { next_round(&tried) } else { BTreeSet::new() };
        }
        Ok(tried)
    }
}

/// A search would otherwise find loads that no real broker can take.
fn assume_a_real_node(scenario: &mut Scenario) {
    let node = scenario.node_or_usual();
    if scenario.broker.node_capacity.is_none() && node.messages.is_finite() {
        scenario.broker.node_capacity = Some(node);
        let assumed = [
            ("node_rate", format!("\"{}/s\"", node.messages)),
            ("node_bandwidth", format!("\"{}MiB/s\"", (node.bytes / 1048576.0).round())),
        ];
        scenario.defaults.extend(assumed.map(|(key, value)| (Path::new(&["broker", key]), value)));
    }
}

fn fleets(outcome: &Outcome) -> Vec<Fleet> {
    let autoscaled = outcome.scenario.consumers.iter().filter(|consumer| consumer.autoscale.is_some());
    let fleet = |name: &String| {
        let path = |result| Path::new(&["consumer", name, result]);
        let over_time = outcome.measured.series.at(&path("instances"));
        Fleet {
            consumer: name.clone(),
            mean: over_time.iter().sum::<f64>() / over_time.len() as f64,
            most: outcome.each_run(&path("instances_max")).into_iter().fold(0.0, f64::max),
            at_the_end: outcome.measured.results.at(&path("instances")),
        }
    };
    autoscaled.map(|consumer| fleet(&consumer.name)).collect()
}
