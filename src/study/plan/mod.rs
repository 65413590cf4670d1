//! Finds the least or the greatest value of a setting that meets `expect`, or the cheapest values of several.

mod bottleneck;
mod fleet;
mod formulas;
mod guards;
mod margins;
mod search;
mod steady;
mod tried;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

pub(super) use self::guards::unmet;
use self::tried::Tried;
use super::uncertainty::Glimpse;
use super::{Failure, Progress, Sample, Trial, seed_of_run};
use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::results::{Fleet, Outcome, Probe, Search};
use crate::scenario::range::{Range, Setting};
use crate::scenario::{Override, Scenario, ScenarioFile};

/// Fewer runs give an interval too wide, and too uncertain itself, to plan on.
const RUNS_LEAST: u64 = 5;
const SETTINGS_MAX: usize = 20;

/// What to search for.
pub struct Question<'a> {
    pub file: &'a ScenarioFile,
    pub overrides: &'a [Override],
    /// Each is `PATH=LO..HI`.
    pub options: &'a [Override],
    pub least: bool,
    /// The chance with which the answer must hold, over the uncertain inputs.
    pub confidence: Option<f64>,
}

impl Question<'_> {
    /// The user's own settings, and then a value for each option.
    fn settings(&self, values: &[Setting]) -> Vec<Override> {
        let chosen = self.options.iter().zip(values).map(|(option, value)| option.with(&value.text));
        self.overrides.iter().cloned().chain(chosen).collect()
    }

    fn trial(&self, variant: &str, values: &[Setting], more: &[Override]) -> Result<Trial, Problem> {
        let mut scenario = self.file.scenario(variant, &[&self.settings(values), more].concat())?;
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

    /// One run, on the random numbers of the run that has this number.
    fn glimpse(&self, variant: &str, values: &[Setting], more: &[Override], run: u64) -> Result<Glimpse, Problem> {
        let mut trial = self.trial(variant, values, more)?;
        (trial.scenario.seed, trial.scenario.runs) = (seed_of_run(trial.scenario.seed, run), 1);
        Ok(Tried::once(trial, &|_| {}).glimpse())
    }

    /// Fails on all that can be told to be bad input without a run.
    pub fn check(&self, variant: &str) -> Result<(), Problem> {
        for (index, option) in self.options.iter().enumerate() {
            if index == SETTINGS_MAX {
                return Err(option.origin.problem(format!("the limit is {SETTINGS_MAX} settings in one plan")));
            } else if self.options[..index].iter().any(|earlier| earlier.path == option.path) {
                return Err(option.origin.problem("this setting is planned twice"));
            }
        }
        let ranges = self.options.iter().map(Range::parse).collect::<Result<Vec<_>, _>>()?;
        let ends = |end: fn(&Range) -> f64| Vec::from_iter(ranges.iter().map(|range| range.setting(end(range))));
        self.trial(variant, &ends(|range| range.high), &[])?;
        self.trial(variant, &ends(|range| range.low), &[])?;
        let Some(sample) = self.sample(variant, &ends(|range| range.high))? else {
            let problem =
                Problem::new(format!("--confidence needs uncertain inputs, and the variant `{variant}` has none"));
            return self.confidence.map_or(Ok(()), |_| {
                Err(problem.help("add [uncertain], with a line such as \"consumer.*.processing\" = \"30%\""))
            });
        };
        match sample.inputs.iter().find(|input| self.options.iter().any(|option| option.path == input.option.path)) {
            Some(input) => {
                Err(input.option.origin.problem("the plan chooses this setting, so it cannot also be uncertain"))
            }
            None => Ok(()),
        }
    }

    fn sample(&self, variant: &str, values: &[Setting]) -> Result<Option<Sample>, Problem> {
        Sample::of(self.file, variant, &self.settings(values), self.confidence)
    }

    /// Adds the chance that these values pass, if any input is uncertain.
    fn assess(&self, variant: &str, values: &[Setting], outcome: &mut Outcome) -> Result<(), Problem> {
        let Some(sample) = self.sample(variant, values)? else { return Ok(()) };
        let run_once = |more: &[Override], run| self.glimpse(variant, values, more, run);
        outcome.uncertainty = Some(sample.assess(&sample.run_all(&run_once)?, &run_once, outcome)?);
        Ok(())
    }

    /// Whether [`Self::cheapest`] answers it, and not [`Self::answer`].
    pub fn is_about_a_fleet(&self) -> bool {
        self.options.len() > 1 || self.confidence.is_some()
    }

    /// The search for one setting, and the runs at its answer or else at its nearest miss.
    pub fn answer(&self, variant: &str, progress: Progress) -> Result<(Search, Outcome), Failure> {
        let candidates = Range::parse(&self.options[0])?.candidates()?;
        let mut tried = self.search(variant, &candidates, progress)?;
        let nearest = |a: &usize, b: &usize| tried[a].distance().total_cmp(&tried[b].distance());
        let best = self.preferred_first(&tried).into_iter().min_by(nearest).expect("a range has a value");
        let probe = |(index, tried): (&usize, &Tried)| {
            let Glimpse { failures, checks } = tried.glimpse();
            Probe { setting: candidates[*index].clone(), failures, checks }
        };
        let (probes, shown) = (tried.iter().map(probe).collect(), tried.range(..best).count());
        let Tried { outcome, steadiness, .. } = tried.remove(&best).expect("it was tried").completed(&|_| {});
        let (mut outcome, values) = (outcome?, &candidates[best..=best]);
        let trial = self.trial(variant, values, &[])?;
        steadiness.map_or(Ok(()), |_| self.assess(variant, values, &mut outcome))?;
        let search = Search {
            answer: steadiness.map(|_| shown),
            tried: probes,
            candidates: candidates.len(),
            runs: trial.scenario.runs,
            shown,
            bottleneck: bottleneck::bottleneck(&outcome),
            formulas: formulas::formulas(&outcome),
            steadiness,
            fleets: fleets(&outcome),
            // A lucky run must not claim room beyond the greatest value that was found to pass.
            margins: steadiness.map(|_| margins::margins(&trial, if self.least { 1 } else { trial.scenario.runs })),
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
        let (mut tried, mut is_refuted) = (BTreeMap::new(), false);
        // The number of rounds is not known, so each claims a part of what is left.
        let mut left = 1.0;
        let mut claim = |part: f64| {
            left *= 1.0 - part;
            left * part / (1.0 - part)
        };
        let mut round: BTreeSet<usize> = next_round(&tried);
        while !round.is_empty() {
            let part = claim(0.2) / round.len() as f64;
            let trials = round.iter().map(|&index| self.trial(variant, &candidates[index..=index], &[]));
            let trials = trials.collect::<Result<Vec<_>, _>>()?.into_par_iter().with_max_len(1);
            let results = trials.map(|trial| Tried::surely(trial, &|share| progress(share * part)));
            tried.extend(round.into_iter().zip(results.collect::<Vec<_>>()));
            round = next_round(&tried);
            // Once a longer run has refuted a value, the edge is where longer runs put it, so each round needs them.
            if !round.is_empty() && !is_refuted {
                continue;
            }
            for index in self.preferred_first(&tried) {
                if tried[&index].misses.is_empty() {
                    let part = claim(0.2);
                    let confirmed =
                        tried.remove(&index).expect("it was tried").confirmed(&|share| progress(share * part));
                    is_refuted |= confirmed.steadiness.is_none();
                    tried.insert(index, confirmed);
                }
                if tried[&index].steadiness.is_some() {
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
        Fleet {
            consumer: name.clone(),
            mean: outcome.measured.results.at(&path("instances_mean")),
            most: outcome.each_run(&path("instances_max")).into_iter().fold(0.0, f64::max),
            at_the_end: outcome.measured.results.at(&path("instances")),
        }
    };
    autoscaled.map(|consumer| fleet(&consumer.name)).collect()
}
