//! Whether a point passes in enough combinations of the uncertain inputs.
//!
//! To save runs, a combination that has passed at a bolder point counts as passing, and one that has failed at a safer
//! point as failing. The rest run hardest first, until the verdict is certain.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::lab::{Lab, Point, is_within};
use crate::base::problem::Problem;
use crate::base::units::Unit;
use crate::scenario::Scenario;
use crate::study::Sample;
use crate::study::uncertainty::Glimpse;

/// So many run at once. It is fixed, so that the answer does not depend on the number of threads.
const BATCH: usize = 4;
/// The load of a combination is read at so many changes of the settings.
const MOMENTS_MAX: usize = 30;

pub struct Odds {
    pub sample: Sample,
    confidence: f64,
    /// How many combinations may fail.
    allowed: usize,
    /// For each setting, the combinations in falling order of their load on its consumer.
    hardest: Vec<Vec<usize>>,
    /// For each combination, the points at which it has run.
    pub seen: Vec<BTreeMap<Point, Glimpse>>,
}

impl Odds {
    pub fn new(lab: &Lab, confidence: f64) -> Result<Self, Problem> {
        let safest = lab.safest();
        let sample = lab.question.sample(lab.variant, &lab.settings(&safest))?.expect("the question has been checked");
        let loads = |index| {
            let scenario = lab.trial(&safest, &sample.combination(index))?.scenario;
            Ok(Vec::from_iter(lab.question.options.iter().map(|option| peak_load(&scenario, &option.path))))
        };
        let loads = (0..sample.size()).into_par_iter().map(loads).collect::<Result<Vec<_>, Problem>>()?;
        let hardest = |axis: usize| {
            let mut order = Vec::from_iter(0..sample.size());
            order.sort_by(|&a, &b| loads[b][axis].total_cmp(&loads[a][axis]));
            order
        };
        Ok(Self {
            allowed: ((1.0 - confidence) * sample.size() as f64 + 1e-9) as usize,
            hardest: (0..safest.len()).map(hardest).collect(),
            seen: vec![BTreeMap::new(); sample.size()],
            sample,
            confidence,
        })
    }

    /// The hardest combination that a setting must cope with, if only its own consumer decides.
    pub fn borderline(&self, axis: usize) -> usize {
        self.hardest[axis][self.allowed]
    }

    fn known(&self, index: usize, point: &Point) -> Option<&Glimpse> {
        let implies = |(other, glimpse): &(&Point, &Glimpse)| {
            if glimpse.passes() { is_within(other, point) } else { is_within(point, other) }
        };
        self.seen[index].get(point).or_else(|| Some(self.seen[index].iter().rfind(implies)?.1))
    }

    /// The combinations that are known to fail at a point.
    pub fn failing(&self, point: &Point) -> Vec<usize> {
        (0..self.seen.len()).filter(|&index| self.known(index, point).is_some_and(|it| !it.passes())).collect()
    }
}

/// By the settings alone: of the consumer that `path` belongs to, or else of the busiest.
fn peak_load(scenario: &Scenario, path: &str) -> f64 {
    let is_named = |name: &str| path.replace(['"', '\''], "").contains(&format!("consumer.{name}."));
    let has_own = scenario.consumers.iter().any(|consumer| is_named(&consumer.name));
    let at = |moment| {
        let settings = scenario.settings_at(moment, |_| true);
        let (load, consumers) =
            (settings.offered_load(), settings.consumers.iter().filter(|it| !has_own || is_named(&it.name)));
        consumers
            .map(|it| it.from.iter().map(|&queue| load[queue]).sum::<f64>() / settings.capacity_of(it))
            .filter(|load| load.is_finite())
            .fold(0.0, f64::max)
    };
    scenario.changes().take(MOMENTS_MAX).chain([0]).map(at).fold(0.0, f64::max)
}

impl Lab<'_> {
    pub fn run_combinations(&mut self, mut wanted: Vec<(Point, usize)>) -> Result<(), Problem> {
        let Some(odds) = &self.odds else { return Ok(()) };
        wanted.retain(|(point, index)| !odds.seen[*index].contains_key(point));
        let run = |(point, index): &(Point, usize)| {
            odds.sample.run(*index, &|more, run| self.question.glimpse(self.variant, &self.settings(point), more, run))
        };
        let glimpses = wanted.par_iter().with_max_len(1).map(run).collect::<Result<Vec<_>, _>>()?;
        self.count_runs(glimpses.len() as u64);
        for ((point, index), glimpse) in wanted.into_iter().zip(glimpses) {
            self.odds.iter_mut().for_each(|odds| _ = odds.seen[index].insert(point.clone(), glimpse.clone()));
        }
        Ok(())
    }

    /// Why a point misses the confidence, or nothing if it has it.
    pub fn shortfall(&mut self, point: &Point, lowered: Option<usize>) -> Result<Vec<String>, Problem> {
        while let Some(odds) = &self.odds {
            let failing = odds.failing(point);
            if failing.len() > odds.allowed {
                // A failure that is inferred from a safer point has that point's figures, so it is not quoted.
                let glimpses = failing.iter().filter_map(|&index| odds.seen[index].get(point));
                let example = glimpses.max_by(|a, b| a.strain().total_cmp(&b.strain()));
                let example = example.map(|it| format!(" (in one, {})", it.failures[0])).unwrap_or_default();
                let (wanted, size, count) = (Unit::Share.show(odds.confidence), odds.sample.size(), failing.len());
                return Ok(vec![format!(
                    "the chance is below {wanted}, as at least {count} of {size} combinations fail{example}"
                )]);
            }
            let mut unknown = odds.hardest[lowered.unwrap_or(0)].clone();
            unknown.retain(|&index| odds.known(index, point).is_none());
            if lowered.is_none() {
                unknown.sort_by_key(|&index| odds.seen[index].values().all(Glimpse::passes));
            }
            if failing.len() + unknown.len() <= odds.allowed {
                break;
            }
            self.run_combinations(unknown.into_iter().take(BATCH).map(|index| (point.clone(), index)).collect())?;
        }
        Ok(Vec::new())
    }
}
