//! The library's API: a thin, stable front on scenarios and trials.

use std::fmt;

use crate::base::failure::Failure;
use crate::base::problem::{Origin, Problem, Source};
use crate::results::{Outcome, find_result};
use crate::scenario::{BASE, Override, ScenarioFile};
use crate::study::Trial;

/// A scenario, one of its variants, and changes to it. Clone it to try several changes.
#[derive(Clone, Debug)]
pub struct Simulation {
    file: ScenarioFile,
    variant: String,
    overrides: Vec<Override>,
}

impl Simulation {
    /// Reads a scenario file. The paths of its data files start at its folder.
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        Ok(Self::of(ScenarioFile::open(path)?))
    }

    /// Reads a scenario from TOML text. The paths of its data files start at the current directory.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Ok(Self::of(ScenarioFile::parse(text)?))
    }

    fn of(file: ScenarioFile) -> Self {
        Self { file, variant: BASE.into(), overrides: Vec::new() }
    }

    /// Uses this variant in place of the file as written. [`run`](Self::run) reports an unknown name.
    #[must_use]
    pub fn variant(self, name: &str) -> Self {
        Self { variant: name.into(), ..self }
    }

    /// Changes a setting as `--set` does, after the variant's own changes. `seed` and `runs` are settings too.
    ///
    /// This fails if `path` is malformed. Settings depend on each other, so [`run`](Self::run) checks the rest.
    pub fn set(mut self, path: &str, value: impl fmt::Display) -> Result<Self, Error> {
        self.overrides.push(Override::parse("set", &format!("{path}={value}"))?);
        Ok(self)
    }

    /// Checks the scenario and simulates all of its `runs`, on rayon's current thread pool. It writes no files.
    ///
    /// A failed `expect` is not an error: see [`Run::failures`].
    pub fn run(&self) -> Result<Run, Error> {
        let trial = Trial::new(&self.variant, self.file.scenario(&self.variant, &self.overrides)?)?;
        Ok(Run(trial.run().map_err(|stopped| Problem::from(Failure::from(stopped)))?))
    }
}

/// What a [`Simulation`] measured.
#[derive(Clone, Debug)]
pub struct Run(Outcome);

impl Run {
    /// The result at a path such as `total.latency.p99`; with several `runs`, their mean.
    ///
    /// Times are seconds, rates are per second and shares run from 0 to 1. `never` is infinity, and a figure that does
    /// not exist, such as the latency of no messages, is NaN. A path that names no result is an error.
    pub fn result(&self, path: &str) -> Result<f64, Error> {
        let results = &self.0.measured.results;
        Ok(results.at(find_result(path, results.0.keys(), &Origin::whole(&Source::new("result", path)))?))
    }

    /// Each `expect` condition that failed, with what was found. Empty if all held.
    pub fn failures(&self) -> Vec<String> {
        let failed = self.0.checks.iter().filter(|check| !check.passed);
        failed.map(|check| format!("{}: found {}", check.condition, check.found())).collect()
    }
}

/// Bad input, or a run that could not finish. It reads as the command line's message does.
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Problem);

/// Tests show an error in this form, so it is the message and not the structure.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
