//! The chance that `expect` holds when inputs are uncertain, and the inputs that decide it.

use rayon::prelude::*;

use super::{Progress, Trial, seed_of_run};
use crate::base::problem::Problem;
use crate::base::random::Draw;
use crate::base::statistics::chance_interval;
use crate::results::{Check, Driver, DriverEnd, Outcome, Uncertainty};
use crate::scenario::uncertain::UncertainInput;
use crate::scenario::{Override, ScenarioFile};

const SAMPLES: usize = 100;
/// A sample is large enough for so many failures at the wanted confidence.
const FAILURES_LEAST: f64 = 10.0;
/// This finds where an input flips the verdict to within 1% of its range.
const HALVINGS: usize = 7;

/// What one run showed.
#[derive(Clone, Debug)]
pub struct Glimpse {
    /// Why it fails, in words. Empty for a pass.
    pub failures: Vec<String>,
    /// Empty if the run could not finish.
    pub checks: Vec<Check>,
}

impl Glimpse {
    pub fn passes(&self) -> bool {
        self.failures.is_empty()
    }

    pub fn figure(&self, condition: usize) -> f64 {
        self.checks.get(condition).map_or(f64::NAN, |check| check.actual.value)
    }

    /// Of the condition that is nearest to failing, or furthest past that.
    pub fn strain(&self) -> f64 {
        let most = self.checks.iter().map(Check::strain).reduce(f64::max).unwrap_or(f64::INFINITY);
        if self.passes() { most } else { most.max(1.0) }.clamp(1e-9, 1e18)
    }
}

/// Makes one run with further settings, on the random numbers of the run that has this number.
pub type RunOnce<'a> = &'a (dyn Fn(&[Override], u64) -> Result<Glimpse, Problem> + Sync);

/// Combinations of the uncertain inputs, as a Latin hypercube: each input has one value in each of `len` equal parts of
/// its range.
pub struct Sample {
    pub inputs: Vec<UncertainInput>,
    /// For each input, its position in each combination.
    positions: Vec<Vec<f64>>,
}

impl Sample {
    /// `None` if no input is uncertain.
    pub fn of(
        file: &ScenarioFile,
        variant: &str,
        overrides: &[Override],
        confidence: Option<f64>,
    ) -> Result<Option<Self>, Problem> {
        let inputs = file.uncertain_inputs(variant, overrides)?;
        let Some(first) = inputs.first() else { return Ok(None) };
        let scenario = file.scenario(variant, overrides)?;
        if scenario.expect.is_empty() {
            let problem = first
                .option
                .origin
                .problem(format!("[uncertain] gives the chance that `expect` holds, and `{variant}` has none"));
            return Err(problem.help("add a line such as expect = [\"total.latency.p99 < 1s\"] at the top of the file"));
        }
        let size = confidence.map_or(0.0, |confidence| (FAILURES_LEAST / (1.0 - confidence)).round()) as usize;
        let positions = inputs.iter().map(|input| {
            let (stream, size) = (Draw::named(scenario.seed, &["uncertain", &input.option.path]), size.max(SAMPLES));
            let mut parts = Vec::from_iter(0..size as u64);
            parts.sort_by_key(|&part| stream.and(part).0);
            parts.into_iter().map(|part| (part as f64 + 0.5) / size as f64).collect()
        });
        let sample = Self { positions: positions.collect(), inputs };
        // Two inputs may each be valid at both ends, and yet not together.
        (0..sample.size()).try_for_each(|index| {
            file.scenario(variant, &[overrides, &sample.combination(index)].concat()).map(drop)
        })?;
        Ok(Some(sample))
    }

    pub fn size(&self) -> usize {
        self.positions[0].len()
    }

    pub fn combination(&self, index: usize) -> Vec<Override> {
        self.inputs.iter().zip(&self.positions).map(|(input, positions)| input.at(positions[index])).collect()
    }

    /// Each combination has its own random numbers, so the chance covers luck too.
    pub fn run(&self, index: usize, run_once: RunOnce) -> Result<Glimpse, Problem> {
        run_once(&self.combination(index), index as u64 + 1)
    }

    /// For a variant of `run`, which `outcome` has at the stated values.
    pub fn assess_variant(
        &self,
        file: &ScenarioFile,
        variant: &str,
        overrides: &[Override],
        outcome: &Outcome,
        progress: Progress,
    ) -> Result<Uncertainty, Problem> {
        let run_once = |more: &[Override], run| {
            let mut trial = Trial::new(variant, file.scenario(variant, &[overrides, more].concat())?)?;
            (trial.scenario.seed, trial.scenario.runs) = (seed_of_run(trial.scenario.seed, run), 1);
            progress(1.0 / (self.size() + 4 * self.inputs.len()) as f64);
            Ok(match trial.run() {
                Ok(Outcome { checks, .. }) => Glimpse {
                    failures: checks.iter().filter(|it| !it.passed).map(|it| it.condition.clone()).collect(),
                    checks,
                },
                Err(stopped) => Glimpse { failures: vec![stopped.cause], checks: Vec::new() },
            })
        };
        self.assess(&self.run_all(&run_once)?, &run_once, outcome)
    }

    pub fn run_all(&self, run_once: RunOnce) -> Result<Vec<Glimpse>, Problem> {
        (0..self.size()).into_par_iter().with_max_len(1).map(|index| self.run(index, run_once)).collect()
    }

    /// `glimpses` has each combination, and `outcome` the stated values.
    pub fn assess(&self, glimpses: &[Glimpse], run_once: RunOnce, outcome: &Outcome) -> Result<Uncertainty, Problem> {
        let weight = |condition: &usize| {
            let checks = glimpses.iter().filter_map(|glimpse| glimpse.checks.get(*condition));
            checks.clone().filter(|check| !check.passed).count() as f64
                + checks.map(Check::strain).fold(0.0, f64::max).min(0.999)
        };
        let deciding = (0..outcome.checks.len())
            .rev()
            .max_by(|a, b| weight(a).total_cmp(&weight(b)))
            .expect("a sample needs a condition");
        let drivers = self.inputs.par_iter().with_max_len(1).map(|input| drive(input, deciding, run_once));
        let mut drivers = drivers.collect::<Result<Vec<_>, _>>()?;
        drivers.sort_by(|a, b| b.1.0.total_cmp(&a.1.0).then(b.1.1.total_cmp(&a.1.1)));
        let passes = glimpses.iter().filter(|glimpse| glimpse.passes()).count();
        Ok(Uncertainty {
            chance: passes as f64 / glimpses.len() as f64,
            interval: chance_interval(passes, glimpses.len()),
            samples: glimpses.len(),
            deciding: outcome.checks[deciding].clone(),
            drivers: drivers.into_iter().map(|driver| driver.0).collect(),
        })
    }
}

/// Moves one input alone. Also gives how decisive it is: the share of its range that changes the verdict, and then how far
/// it moves the figure.
fn drive(input: &UncertainInput, deciding: usize, run_once: RunOnce) -> Result<(Driver, (f64, f64)), Problem> {
    let at = |position| run_once(&[input.at(position)], 0);
    let (low, high) = (at(0.0)?, at(1.0)?);
    let (mut passing, mut failing) = if low.passes() { (0.0, 1.0) } else { (1.0, 0.0_f64) };
    let flips = low.passes() != high.passes();
    for _ in 0..if flips { HALVINGS } else { 0 } {
        let middle = failing.midpoint(passing);
        *(if at(middle)?.passes() { &mut passing } else { &mut failing }) = middle;
    }
    let end = |glimpse: &Glimpse, position| DriverEnd {
        setting: input.setting(position),
        figure: glimpse.figure(deciding),
        passes: glimpse.passes(),
    };
    let swing = Some((high.figure(deciding) - low.figure(deciding)).abs()).filter(|swing| !swing.is_nan());
    let weight = (if flips { 1.0 + failing.min(1.0 - failing) } else { 0.0 }, swing.unwrap_or(0.0));
    let flips_at = flips.then(|| input.setting(failing));
    Ok((Driver { path: input.option.path.clone(), ends: [end(&low, 0.0), end(&high, 1.0)], flips_at }, weight))
}
