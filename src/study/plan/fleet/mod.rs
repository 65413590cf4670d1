//! Plans several settings at once, or one for a stated confidence.

mod lab;
mod odds;
mod search;

use self::lab::{Lab, Point, moved};
use super::{Question, bottleneck, margins};
use crate::base::problem::Problem;
use crate::base::units::Unit;
use crate::results::{Check, Choice, FleetPlan, Offer, Outcome};
use crate::scenario::Override;
use crate::study::{Failure, Progress};

/// The trade between price and latency has so many points on each side of the answer.
const OFFERS_BESIDE: usize = 3;

impl Question<'_> {
    /// The cheapest combination that was found to pass, and its runs.
    pub fn cheapest(&self, variant: &str, progress: Progress) -> Result<(FleetPlan, Outcome), Failure> {
        let lab = &mut Lab::new(self, variant, progress)?;
        let (point, tried, failures) = lab.cheapest()?;
        let (steadiness, mut outcome, values) = (tried.steadiness, tried.outcome?, lab.settings(&point));
        let has_answer = failures.is_empty();
        let weight = |check: &Check| (!check.passed, check.actual.unit == Unit::Seconds, check.strain());
        let checks = outcome.checks.iter().enumerate().rev();
        let deciding = checks
            .max_by(|a, b| weight(a.1).partial_cmp(&weight(b.1)).expect("a strain is a number"))
            .expect("a plan has a condition")
            .0;
        let mut choices = Vec::new();
        for (axis, option) in self.options.iter().enumerate() {
            let mut bolder = None;
            if let Some(index) = point[axis].checked_sub(1).filter(|_| has_answer) {
                let failures = lab.failures(&moved(&point, axis, index), Some(axis))?;
                let reason = if failures.is_empty() { "it passes, but costs more".into() } else { failures.join("; ") };
                bolder = Some((lab.values[axis][index].clone(), reason));
            }
            let is_at_the_limit = point[axis] > 0 && point[axis] + 1 == lab.values[axis].len();
            choices.push(Choice { path: option.path.clone(), setting: values[axis].clone(), bolder, is_at_the_limit });
        }
        let offers = if has_answer { offers(lab, &point, deciding)? } else { Vec::new() };
        let glimpses = lab
            .odds
            .as_ref()
            .and_then(|odds| odds.seen.iter().map(|seen| seen.get(&point).cloned()).collect::<Option<Vec<_>>>());
        match lab.odds.as_ref().zip(glimpses) {
            Some((odds, glimpses)) => {
                let run_once = |more: &[Override], run| self.glimpse(variant, &values, more, run);
                outcome.uncertainty = Some(odds.sample.assess(&glimpses, &run_once, &outcome)?);
            }
            None if has_answer => self.assess(variant, &values, &mut outcome)?,
            None => {}
        }
        let sampled = lab.odds.iter().flat_map(|odds| &odds.seen).flat_map(|seen| seen.keys());
        let plan = FleetPlan {
            choices,
            failures,
            least: self.least,
            confidence: self.confidence,
            offers,
            deciding: outcome.checks[deciding].clone(),
            bottleneck: bottleneck::bottleneck(&outcome),
            steadiness: steadiness.filter(|_| has_answer),
            margins: has_answer
                .then(|| lab.trial(&point, &[]))
                .transpose()?
                .as_ref()
                .map(|trial| margins::margins(trial, 1)),
            tried: std::collections::BTreeSet::from_iter(lab.first_runs.keys().chain(sampled)).len(),
            combinations: lab.values.iter().map(|values| values.len() as f64).product(),
            runs: lab.runs,
        };
        Ok((plan, outcome))
    }
}

/// The answer, and the nearest points that lower the deciding figure for their price.
fn offers(lab: &mut Lab, answer: &Point, deciding: usize) -> Result<Vec<Offer>, Problem> {
    let (mut dearer, safest) = (answer.clone(), lab.safest());
    for _ in 0..OFFERS_BESIDE {
        dearer = lab.step_up(&dearer, &safest, None)?;
    }
    let (own, most) = (lab.price(answer)?, lab.price(&dearer)?);
    let strain =
        |point: &Point| lab.first_runs[point].glimpse.checks.get(deciding).map_or(f64::INFINITY, Check::strain);
    let price = |point: &Point| lab.first_runs[point].price_an_hour;
    let mut points = Vec::from_iter(
        lab.first_runs.keys().filter(|point| price(point) != own && price(point) <= most || *point == answer),
    );
    points.sort_by(|a, b| price(a).total_cmp(&price(b)).then(strain(a).total_cmp(&strain(b))));
    let mut best = f64::INFINITY;
    points.retain(|point| {
        let improves = strain(point) < best;
        best = best.min(strain(point));
        improves || *point == answer
    });
    let place = points.iter().position(|point| *point == answer).expect("the answer stays");
    let shown = &points[place.saturating_sub(OFFERS_BESIDE)..points.len().min(place + OFFERS_BESIDE + 1)];
    let shown = Vec::from_iter(shown.iter().map(|&point| (point.clone(), price(point))));
    let offer = |(point, price_an_hour): (Point, f64)| {
        Ok(Offer {
            settings: lab.settings(&point),
            price_an_hour,
            figure: lab.first_runs[&point].glimpse.figure(deciding),
            is_answer: point == *answer,
            falls_short: price_an_hour < own && !lab.passes(&point, None)?,
        })
    };
    shown.into_iter().map(offer).collect()
}
