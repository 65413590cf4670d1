//! Keeps a gate from passing only because healthy messages never succeeded. A queue that drops its messages is always
//! fast, and a success rate leaves out the messages that are stuck.

use super::Expectation;
use crate::base::path::Path;
use crate::base::units::{Unit, rough_share};
use crate::engine::metrics::ledger::Loss;
use crate::engine::metrics::{Better, Row};
use crate::results::{Objection, Outcome, PERCENTILES, rank};
use crate::scenario::condition::Operator::{Above, AtLeast, AtMost, Below};

/// What became of a healthy message that did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Lost,
    Parked,
    Stuck,
}

impl Fate {
    /// The word for it, and the result under `total` that counts it.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Lost => ("lost", "lost"),
            Self::Parked => ("parked", "parked"),
            Self::Stuck => ("stuck in a backlog", "unfinished"),
        }
    }
}

/// Why a gate that the figure meets must fail all the same. It is judged again with each of those messages as slower
/// than any bound, unless `all` has a condition on its fate.
pub fn objection(gate: &Expectation, all: &[Expectation], outcome: &Outcome) -> Option<Objection> {
    let (owner, fates): (&[String], &[Fate]) = match (&gate.path.0[..], gate.operator) {
        ([owner @ .., latency, _], Below | AtMost) if latency == "latency" => {
            (owner, &[Fate::Lost, Fate::Parked, Fate::Stuck])
        }
        ([owner @ .., last], Above | AtLeast) if last == "success_rate" => (owner, &[Fate::Stuck]),
        ([owner @ .., last], Above | AtLeast) if last == "answer_rate" && waits_for_ever(owner, outcome) => {
            (owner, &[Fate::Stuck])
        }
        _ => return None,
    };
    let owner = Path(owner.into());
    let sample = outcome.measured.samples.get(&owner)?;
    let window = if owner.0[0] == "window" { &owner.0[..2] } else { &[] };
    let conditions = Conditions { outcome, window, all: all.iter().collect() };
    let counts = [(Fate::Lost, sample.lost), (Fate::Parked, sample.parked), (Fate::Stuck, sample.stuck.count())];
    let [lost, parked, stuck] =
        counts.map(|(fate, count)| if fates.contains(&fate) && !conditions.cover(fate) { count } else { 0 });
    let (fate, count) = counts.map(|count| count.0).into_iter().zip([lost, parked, stuck]).max_by_key(|fate| fate.1)?;
    if count == 0 {
        return None;
    }

    let runs = outcome.runs() as f64;
    let holds = match PERCENTILES.iter().find(|percentile| percentile.0 == gate.path.last()) {
        Some(&(_, quantile)) => {
            let quick = sample.latencies.count_within(gate.bounds.high);
            let quick = quick.saturating_sub(sample.stuck.count_within(gate.bounds.high).min(stuck));
            quick >= rank(quantile, sample.latencies.count() + lost + parked)
        }
        None if gate.path.last() == "success_rate" => {
            let figure = |name| outcome.measured.results.at(&owner.child(name));
            let succeeded = figure("succeeded");
            gate.bounds.hold(succeeded / (succeeded + figure("lost") + figure("parked") + stuck as f64 / runs))
        }
        None => false,
    };
    let share = count as f64 / (sample.latencies.count() + sample.lost + sample.parked) as f64;
    let (number, (word, result)) = (Unit::Count.show((count as f64 / runs).ceil()), fate.words());
    let messages = if number == "1" { "message that was" } else { "messages that were" };
    let part = if share >= 0.001 { format!(" ({})", rough_share(share)) } else { String::new() };
    let text = format!("but that leaves out {number} healthy {messages} {word}{part}");
    (!holds).then_some(Objection { text, allowed_by: format!("total.{result}"), share })
}

/// A client with no timeout never gives up, so one that is stuck leaves no trace in the share of calls that were answered.
fn waits_for_ever(owner: &[String], outcome: &Outcome) -> bool {
    let producer = outcome.scenario.producers.iter().find(|producer| Some(&producer.name) == owner.last());
    producer.and_then(|it| it.callers.as_ref()).is_some_and(|callers| callers.timeout == crate::base::time::NEVER)
}

/// Some of a scenario's conditions, and the fates that they speak of.
pub struct Conditions<'a> {
    outcome: &'a Outcome,
    /// `window.NAME` if that window's conditions count too.
    window: &'a [String],
    all: Vec<&'a Expectation>,
}

impl<'a> Conditions<'a> {
    /// Only those that put a limit on harm: a floor under successes, or a ceiling on anything else.
    pub fn limits(outcome: &'a Outcome, all: &'a [Expectation]) -> Self {
        let is_limit = |condition: &&Expectation| match Row::of(&condition.path).map(|row| row.better) {
            Some(Better::More) => condition.bounds.low > f64::MIN_POSITIVE,
            _ => condition.bounds.high.is_finite() && condition.path.0[0] != "finding",
        };
        Self { outcome, window: &[], all: all.iter().filter(is_limit).collect() }
    }

    pub fn cover(&self, fate: Fate) -> bool {
        let is_depth = |last: &str| matches!(last, "ready" | "depth" | "ready_max" | "depth_max");
        let has_one_producer = self.outcome.scenario.producers.len() == 1;
        let names_it = self.any(|path, condition| match (fate, path) {
            (_, ["total", "succeeded"]) => true,
            (_, ["producer", _, "succeeded"]) => has_one_producer,
            (Fate::Lost | Fate::Parked, ["total", "success_rate"]) => true,
            (Fate::Lost, ["total", "lost"] | ["total", "healthy", "lost"]) => true,
            (Fate::Parked, ["total", "parked"] | ["total", "healthy", "parked"]) => true,
            (Fate::Parked, ["queue", name, last]) => (is_depth(last) || *last == "entered") && self.parks(name),
            (Fate::Stuck, ["total", "unfinished" | "backlog_max" | "finished_at" | "ready"]) => true,
            (Fate::Stuck, ["queue", name, last]) => is_depth(last) && self.holds_the_backlog(&["queue", name, "depth"]),
            (Fate::Stuck, ["consumer", name, "lag" | "lag_max"]) => self.holds_the_backlog(&["consumer", name, "lag"]),
            // To expect a finding is to accept what it reports. To expect none says nothing of other ways to fail.
            (Fate::Lost, ["finding", "silent-loss"]) | (Fate::Stuck, ["finding", "growing-backlog"]) => {
                condition.bounds.low > 0.0
            }
            _ => false,
        });
        names_it
            || fate == Fate::Lost && self.cover_each_cause("lost_by")
            || fate == Fate::Parked && self.cover_each_cause("dead")
    }

    fn any(&self, wanted: impl Fn(&[&str], &Expectation) -> bool) -> bool {
        self.all.iter().any(|condition| {
            let path = condition.path.0.strip_prefix(self.window).unwrap_or(&condition.path.0);
            wanted(&Vec::from_iter(path.iter().map(String::as_str)), condition)
        })
    }

    fn parks(&self, name: &str) -> bool {
        self.outcome.scenario.queues.iter().any(|queue| queue.name == name && queue.parks)
    }

    fn holds_the_backlog(&self, path: &[&str]) -> bool {
        let results = &self.outcome.measured.results;
        !(path[0] == "queue" && self.parks(path[1]))
            && results.at(&Path::new(path)) >= results.value("total.unfinished") / 2.0
    }

    /// Whether every cause that occurred under `total.GROUP` has a condition.
    fn cover_each_cause(&self, group: &str) -> bool {
        let occurred = |cause: &&&str| self.outcome.measured.results.at(&Path::new(&["total", group, cause])) > 0.0;
        let mut causes = Loss::NAMES.iter().filter(occurred).peekable();
        causes.peek().is_some()
            && causes.all(|cause| {
                self.any(|path, _| match path {
                    ["total", "dead", named] | ["queue", _, "dead", named] => named == cause,
                    ["total", "lost_by", named] => named == cause && group == "lost_by",
                    ["producer", _, named @ ("refused" | "unroutable")] => named == cause,
                    _ => false,
                })
            })
    }
}
