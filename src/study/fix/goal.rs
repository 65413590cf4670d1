//! Reads a run against the goal: whether it is cured, and how much is still wrong.

use indexmap::IndexSet;

use crate::base::path::Path;
use crate::base::units::Unit;
use crate::results::{Check, Effect, Finding, Goal, KEY_FIGURES, KeyFigures, Outcome};
use crate::study::plan::unmet;

/// A smaller change in harm is no change. It is what about a tenth less waiting makes.
pub const NOTICEABLE: f64 = 0.025;

pub fn of(today: &Outcome) -> Goal {
    match &today.measured.findings[..] {
        _ if !today.passed() => Goal::Expect,
        [] => Goal::Nothing,
        findings if findings.iter().all(|finding| finding.is_fault) => Goal::Faults,
        _ => Goal::Findings,
    }
}

/// What is kept of a run to judge it.
#[derive(Clone)]
pub struct Reading {
    pub figures: KeyFigures,
    /// Empty unless the goal is `expect`.
    pub checks: Vec<Check>,
    /// Why it does not meet the goal, if it does not.
    pub miss: Option<String>,
    /// Healthy messages only.
    pub lost: f64,
    parked: f64,
    messages: f64,
    duplicates: f64,
    findings: f64,
    /// The mean number of unfinished messages, which by Little's law stands for all the waiting.
    waiting: f64,
}

impl Reading {
    pub fn new(goal: Goal, outcome: &Outcome) -> Self {
        let measured = &outcome.measured;
        let counts = |finding: &&Finding| goal == Goal::Faults || !finding.is_fault;
        let findings = || measured.findings.iter().filter(counts);
        let checks = if goal == Goal::Expect { outcome.checks.clone() } else { Vec::new() };
        let kinds = IndexSet::<_>::from_iter(findings().map(|finding| finding.kind.replace('-', " ")));
        let miss = match goal {
            Goal::Expect => checks.iter().find(|check| !check.passed).map(|check| unmet(check).reason),
            _ => (!kinds.is_empty()).then(|| format!("these findings are left: {}", Vec::from_iter(kinds).join(", "))),
        };
        let unfinished = measured.series.at(&Path::new(&["total", "unfinished"]));
        Self {
            figures: KEY_FIGURES.map(|figure| measured.results.value(figure.0)),
            checks,
            miss,
            lost: measured.results.value("total.healthy.lost"),
            parked: measured.results.value("total.healthy.parked"),
            messages: measured.results.value("total.messages"),
            duplicates: measured.results.value("total.duplicates"),
            findings: findings().map(|finding| finding.runs as f64 / outcome.runs() as f64).sum(),
            waiting: unfinished.iter().sum::<f64>() / unfinished.len().max(1) as f64,
        }
    }

    /// Why it is no cure, if it is none. `lost_today` is from the same seed.
    pub fn shortfall(&self, lost_today: f64) -> Option<String> {
        let [lost, today] = [self.lost, lost_today].map(|count| Unit::Count.show(count));
        let loses_more =
            (self.lost > lost_today).then(|| format!("it loses {lost} healthy messages, and today {today}"));
        loses_more.or(self.miss.clone())
    }

    /// How much is wrong. It is 0 for today, and below 0 for what is better.
    pub fn harm(&self, today: &Self) -> f64 {
        // Each term lies between -0.5 and 0.5, so that no one figure drowns the others. `few` is too little to matter.
        let term = |of: fn(&Self) -> f64, few: f64| (of(self) + few) / (of(self) + of(today) + 2.0 * few) - 0.5;
        let few = 1.0 + today.messages / 1000.0;
        2.0 * term(Self::distance_from_expect, 0.01)
            + 0.5 * term(|run| run.findings, 0.5)
            + term(|run| run.waiting, 1.0)
            + term(|run| run.lost + run.parked, few)
            + term(|run| run.lost, few)
            + 0.5 * term(|run| run.duplicates, few)
    }

    pub fn effect(&self, today: &Self) -> Effect {
        match self.harm(today) {
            _ if self.shortfall(today.lost).is_none() => Effect::Cured,
            // A few more among many losses are chance.
            harm if harm > NOTICEABLE || self.lost > 1.1 * today.lost => Effect::Worse,
            harm if harm < -NOTICEABLE => Effect::Helped,
            _ => Effect::NoHelp,
        }
    }

    fn distance_from_expect(&self) -> f64 {
        self.checks.iter().filter(|check| !check.passed).map(|check| unmet(check).distance).sum()
    }
}
