//! Fits the model of an external consumer to the steps of a search.
//!
//! A simulation with the same seed has the same arrivals as the step, so little of the difference between them is chance.

use rayon::prelude::*;

use super::limit::{LimitSearch, Step};
use crate::base::failure::Failure;
use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::results::Performance;
use crate::scenario::{Override, Scenario};
use crate::study::{Watch, simulate};

/// The search tries changes of these sizes, each until it helps no more.
const FACTORS: [f64; 5] = [1.3, 1.12, 1.05, 1.02, 1.01];
const MOVES_MAX: usize = 12;

pub(super) struct Fitted {
    pub settings: Vec<Override>,
    pub at_steps: Vec<Performance>,
}

/// Times are in seconds.
#[derive(Clone, Copy)]
struct Guess {
    instances: u64,
    mean: f64,
    /// The standard deviation, as a share of the mean.
    spread: f64,
    rtt: f64,
}

impl Guess {
    fn settings(self, consumer: &str) -> Result<Vec<Override>, Problem> {
        let micros = |seconds: f64| format!("\"{}us\"", (seconds * 1e6).round().max(1.0));
        let own = Path::new(&["consumer", consumer]);
        let settings = [
            format!("{own}.instances={}", self.instances),
            format!("{own}.processing={{ mean = {}, sd = {} }}", micros(self.mean), micros(self.mean * self.spread)),
            format!("broker.rtt={}", micros(self.rtt)),
        ];
        settings.iter().map(|setting| Override::parse("the fit", setting)).collect()
    }

    fn neighbours(self, factor: f64) -> Vec<Self> {
        let changed = |factor: f64| {
            let instances = ((self.instances as f64 * factor).round() as u64).max(1);
            let instances = if instances != self.instances {
                instances
            } else if factor > 1.0 {
                instances + 1
            } else {
                (instances - 1).max(1)
            };
            let (mean, wide) = (self.mean * factor, factor * factor * factor);
            [
                Self { mean, ..self },
                // The same latency when nothing waits, and another capacity.
                Self { mean, rtt: (self.rtt + self.mean - mean).max(0.0), ..self },
                Self { spread: (self.spread * wide).min(10.0), ..self },
                Self { rtt: self.rtt * wide, ..self },
                Self { instances, ..self },
            ]
        };
        [changed(factor), changed(1.0 / factor)].concat()
    }
}

/// The capacity and the latency at the lowest load give a first guess.
fn first_guess(scenario: &Scenario, measured: &[Performance], is_saturated: bool) -> Guess {
    let (consumer, lowest) = (&scenario.consumers[0], measured[0]);
    let (capacity, threads) =
        (measured.iter().map(|step| step.throughput).fold(0.0, f64::max), consumer.threads as f64);
    let needed = (capacity * lowest.p50 / threads).floor().max(1.0) as u64;
    let instances = if is_saturated { needed } else { needed.max(consumer.instances) };
    let mean = (instances as f64 * threads / capacity).min(0.95 * lowest.p50);
    Guess { instances, mean, spread: 0.2, rtt: (lowest.p50 - mean).min(0.1 * mean) }
}

/// Errors count by their ratio. Throughput counts most, because near the limit all else follows from it.
fn error(measured: &[Performance], modelled: &[Performance]) -> f64 {
    let of_step = |(real, model): (&Performance, &Performance)| {
        let pairs = [
            (real.throughput, model.throughput, 5.0),
            (real.mean, model.mean, 1.0),
            (real.p50, model.p50, 1.0),
            (real.p99, model.p99, 0.5),
        ];
        // `min` also turns a figure that the model lacks into a large error.
        pairs.map(|(real, model, weight)| weight * libm::log(model / real).abs().min(10.0)).iter().sum::<f64>()
    };
    measured.iter().zip(modelled).map(of_step).sum()
}

/// `None` unless the consumer is external, and has replied to every message.
pub(super) fn fit(search: &LimitSearch, broker: &[Override], steps: &[Step]) -> Result<Option<Fitted>, Failure> {
    let scenario = &steps[0].outcome.scenario;
    let measured = Vec::from_iter(steps.iter().map(|step| Performance::of(&step.outcome.measured.results)));
    let unanswered = || Path::new(&["consumer", &scenario.consumers[0].name, "unanswered"]);
    if scenario.replies().is_none()
        || steps.iter().any(|step| step.outcome.measured.results.at(&unanswered()) > 0.0)
        || measured.iter().any(|step| step.throughput == 0.0)
    {
        return Ok(None);
    }
    let judge = |guess: Guess| -> Result<(f64, Guess, Fitted), Failure> {
        let settings = guess.settings(&scenario.consumers[0].name)?;
        let trials = steps.iter().map(|step| search.trial(&step.setting, &[broker, &settings].concat()));
        let runs = trials
            .collect::<Result<Vec<_>, _>>()?
            .into_par_iter()
            .map(|trial| simulate(&trial.scenario, Watch::default()));
        let at_steps: Vec<_> =
            runs.map(|run| run.map(|run| Performance::of(&run.results))).collect::<Result<_, _>>()?;
        Ok((error(&measured, &at_steps), guess, Fitted { settings, at_steps }))
    };
    let is_saturated =
        steps.iter().any(|step| super::limit::growth(&step.outcome.scenario, &step.outcome.measured).is_some());
    let mut best = judge(first_guess(scenario, &measured, is_saturated))?;
    for factor in FACTORS {
        for _ in 0..MOVES_MAX {
            let tried = best.1.neighbours(factor).into_iter().filter_map(|guess| judge(guess).ok());
            let Some(better) = tried.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|tried| tried.0 < 0.995 * best.0) else {
                break;
            };
            best = better;
        }
    }
    Ok(Some(best.2))
}
