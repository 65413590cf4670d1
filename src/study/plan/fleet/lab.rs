//! Runs combinations of a plan's values, and remembers what each showed.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::odds::Odds;
use crate::base::problem::Problem;
use crate::base::time::seconds;
use crate::results::Setting;
use crate::scenario::Override;
use crate::scenario::range::Range;
use crate::study::plan::Question;
use crate::study::plan::tried::Tried;
use crate::study::uncertainty::Glimpse;
use crate::study::{Progress, Trial};

/// For each setting, an index into its values. A higher one is taken to be safer.
pub type Point = Vec<usize>;

pub fn is_within(point: &Point, other: &Point) -> bool {
    point.iter().zip(other).all(|(own, other)| own <= other)
}

pub fn moved(point: &Point, axis: usize, to: usize) -> Point {
    [&point[..axis], &[to], &point[axis + 1..]].concat()
}

/// The first run of a point, at the stated values.
pub struct FirstRun {
    pub glimpse: Glimpse,
    pub price_an_hour: f64,
    is_clear: bool,
}

pub struct Lab<'a> {
    pub question: &'a Question<'a>,
    pub variant: &'a str,
    /// For each setting, from the boldest value to the safest.
    pub values: Vec<Vec<Setting>>,
    pub first_runs: BTreeMap<Point, FirstRun>,
    /// Why each point that has had all its runs fails. Empty for a pass.
    verdicts: BTreeMap<Point, Vec<String>>,
    /// The points that passed, until a closer look refuted them.
    refuted: Vec<Point>,
    pub odds: Option<Odds>,
    pub runs: u64,
    progress: Progress<'a>,
}

impl<'a> Lab<'a> {
    pub fn new(question: &'a Question<'a>, variant: &'a str, progress: Progress<'a>) -> Result<Self, Problem> {
        let mut values =
            question.options.iter().map(|option| Range::parse(option)?.candidates()).collect::<Result<Vec<_>, _>>()?;
        values.iter_mut().filter(|_| !question.least).for_each(|values| values.reverse());
        let (first_runs, verdicts) = Default::default();
        let mut lab = Self {
            question,
            variant,
            values,
            first_runs,
            verdicts,
            refuted: Vec::new(),
            odds: None,
            runs: 0,
            progress,
        };
        lab.odds = question.confidence.map(|confidence| Odds::new(&lab, confidence)).transpose()?;
        Ok(lab)
    }

    pub fn safest(&self) -> Point {
        self.values.iter().map(|values| values.len() - 1).collect()
    }

    pub fn settings(&self, point: &Point) -> Vec<Setting> {
        self.values.iter().zip(point).map(|(values, &index)| values[index].clone()).collect()
    }

    pub fn trial(&self, point: &Point, more: &[Override]) -> Result<Trial, Problem> {
        self.question.trial(self.variant, &self.settings(point), more)
    }

    /// The number of runs is not known, so each claims a part of what is left.
    pub fn count_runs(&mut self, runs: u64) {
        let usual = self.values.len() as f64 * if self.question.confidence.is_some() { 150.0 } else { 30.0 };
        let left = |runs: u64| libm::exp(-(runs as f64) / usual);
        (self.progress)(left(self.runs) - left(self.runs + runs));
        self.runs += runs;
    }

    pub fn run_first(&mut self, points: &[Point]) -> Result<(), Problem> {
        let run = |point: &Point| {
            let mut trial = self.trial(point, &[])?;
            trial.scenario.runs = 1;
            let (hours, tried) = (seconds(trial.scenario.duration) / 3600.0, Tried::once(trial, &|_| {}));
            let price = tried.outcome.as_ref().map_or(f64::INFINITY, |it| it.measured.results.value("total.price"));
            Ok((
                point.clone(),
                FirstRun { glimpse: tried.glimpse(), price_an_hour: price / hours, is_clear: tried.is_clear() },
            ))
        };
        let new =
            std::collections::BTreeSet::from_iter(points.iter().filter(|point| !self.first_runs.contains_key(*point)));
        let runs = Vec::from_iter(new).into_par_iter().with_max_len(1).map(run).collect::<Result<Vec<_>, Problem>>()?;
        self.count_runs(runs.len() as u64);
        self.first_runs.extend(runs);
        Ok(())
    }

    pub fn price(&mut self, point: &Point) -> Result<f64, Problem> {
        self.run_first(std::slice::from_ref(point))?;
        Ok(self.first_runs[point].price_an_hour)
    }

    /// One run for each point: of a combination of the uncertain inputs, or with `None` of the stated values.
    pub fn glimpses(&mut self, wanted: &[(Point, Option<usize>)]) -> Result<Vec<Glimpse>, Problem> {
        self.run_first(&Vec::from_iter(wanted.iter().filter(|it| it.1.is_none()).map(|it| it.0.clone())))?;
        self.run_combinations(wanted.iter().filter_map(|(point, index)| Some((point.clone(), (*index)?))).collect())?;
        let glimpse = |(point, index): &(Point, Option<usize>)| match index.zip(self.odds.as_ref()) {
            Some((index, odds)) => odds.seen[index][point].clone(),
            None => self.first_runs[point].glimpse.clone(),
        };
        Ok(wanted.iter().map(glimpse).collect())
    }

    /// Why a point fails, or nothing if it passes. `lowered` is the setting in which it is bolder than one that passes.
    pub fn failures(&mut self, point: &Point, lowered: Option<usize>) -> Result<Vec<String>, Problem> {
        self.run_first(std::slice::from_ref(point))?;
        if let Some(safer) = self.refuted.iter().find(|refuted| is_within(point, refuted)) {
            return Ok(self.verdicts.get(point).filter(|own| !own.is_empty()).unwrap_or(&self.verdicts[safer]).clone());
        } else if self.odds.is_some() {
            return self.shortfall(point, lowered);
        } else if self.first_runs[point].is_clear {
            return Ok(self.first_runs[point].glimpse.failures.clone());
        } else if !self.verdicts.contains_key(point) {
            let tried = Tried::once(self.trial(point, &[])?, &|_| {}).completed(&|_| {});
            self.count_runs(tried.runs());
            self.verdicts.insert(point.clone(), tried.glimpse().failures);
        }
        Ok(self.verdicts[point].clone())
    }

    pub fn passes(&mut self, point: &Point, lowered: Option<usize>) -> Result<bool, Problem> {
        Ok(self.failures(point, lowered)?.is_empty())
    }

    /// Gives a point all its runs, the longer ones and the whole sample, with nothing inferred. Also says why it fails.
    pub fn confirm(&mut self, point: &Point) -> Result<(Tried, Vec<String>), Problem> {
        let tried = Tried::once(self.trial(point, &[])?, &|_| {}).confirmed(&|_| {});
        self.count_runs(tried.runs());
        let mut failures = tried.glimpse().failures;
        if failures.is_empty()
            && let Some(size) = self.odds.as_ref().map(|odds| odds.sample.size())
        {
            self.run_combinations((0..size).map(|index| (point.clone(), index)).collect())?;
            failures = self.shortfall(point, None)?;
        }
        self.refuted.extend((!failures.is_empty()).then(|| point.clone()));
        self.verdicts.insert(point.clone(), failures.clone());
        Ok((tried, failures))
    }
}
