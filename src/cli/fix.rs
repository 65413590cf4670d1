//! The `fix` command.

use std::path::PathBuf;

use queuelab::base::failure::Failure;
use queuelab::base::problem::Problem;
use queuelab::report::SavedScenario;
use queuelab::results::Inquiry;
use queuelab::scenario::ScenarioFile;
use queuelab::study::Fixing;

use super::Passed;
use super::args::Shared;
use super::outputs::{Outputs, print, unwritable, with_progress};
use super::search::study;

#[derive(clap::Args)]
pub struct Options {
    /// A scenario file, or - for standard input
    scenario: PathBuf,
    /// Leave this setting as it is, and all that are below it; repeats
    #[arg(long, value_name = "PATH")]
    keep: Vec<String>,
}

pub fn fix(options: &Options, shared: &Shared) -> Result<Passed, Failure> {
    let (file, overrides) = (ScenarioFile::open(&options.scenario)?, shared.overrides()?);
    let [variant] = &shared.variants(&file, false)[..] else {
        return Err(Problem::new("fix works on one variant at a time").help("name one with --variant").into());
    };
    let fixing = Fixing::new(&file, variant, &overrides, &options.keep)?;
    if shared.trace.is_some() {
        let problem = Problem::new("a fix is many runs, so it has no one trace");
        return Err(problem.help("trace a run of fixed.toml").into());
    }
    let outputs = Outputs::new(shared, &format!("{}-fix", file.stem), std::slice::from_ref(&options.scenario))?;
    if let Some(folder) = outputs.folder() {
        SavedScenario::fixed(folder).check().map_err(|error| Problem::new(error.to_string()))?;
        let own = folder.join("fixed.toml").canonicalize().ok();
        if own.is_some() && own == options.scenario.canonicalize().ok() {
            let problem = Problem::new("the new fixed.toml would replace the scenario itself");
            return Err(problem.help("choose another directory with --out").into());
        }
    }
    shared.start_threads()?;
    let (fix, outcomes) = with_progress(|progress| fixing.solve(progress))?;
    let is_cured = fix.answer.is_some();
    let study = study(&file, outcomes, Inquiry::Fix(fix));
    let passed = outputs.deliver(&study)?;
    let Some(folder) = outputs.folder() else { return Ok(passed) };
    let (saved, unwritable) = (SavedScenario::fixed(folder), |error| unwritable(folder, error));
    if !is_cured {
        saved.remove().map_err(unwritable)?;
        return Ok(passed);
    }
    let path = file
        .rewritten_alone(variant, &study.variants[1].scenario, folder)
        .and_then(|text| saved.write(&text))
        .map_err(unwritable)?;
    if !shared.json {
        print(&format!("Fixed scenario: {}\n", path.display()))?;
    }
    Ok(passed)
}
