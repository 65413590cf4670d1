//! The `fit` command.

use std::path::PathBuf;

use queuelab::base::failure::Failure;
use queuelab::base::problem::Problem;
use queuelab::report::SavedScenario;
use queuelab::results::Inquiry;
use queuelab::scenario::read::observe::subject_of;
use queuelab::scenario::{Override, ScenarioFile};
use queuelab::study::Fitting;

use super::Passed;
use super::args::Shared;
use super::outputs::{Outputs, print, unwritable, with_progress};
use super::search::study;

#[derive(clap::Args)]
pub struct Options {
    /// A scenario file, or - for standard input
    scenario: PathBuf,
    /// A result and the file that recorded it. Write rate(PATH) for a graph of a total's rate, and counter(PATH) for a counter; repeats
    #[arg(long, value_name = "PATH=FILE")]
    observed: Vec<String>,
    /// Which series of an observed file to use, if it has several; repeats
    #[arg(long, value_name = "PATH=NAME")]
    column: Vec<String>,
    /// An unknown setting, and where to look for it; repeats
    #[arg(long, required = true, value_name = "PATH=LO..HI")]
    free: Vec<String>,
}

fn parse_all(flag: &str, texts: &[String]) -> Result<Vec<Override>, Problem> {
    texts.iter().map(|text| Override::parse(flag, text)).collect()
}

/// The changes that add the `--observed` graphs to the scenario.
fn observing(file: &ScenarioFile, options: &Options) -> Result<Vec<Override>, Problem> {
    let (columns, observed) = (parse_all("--column", &options.column)?, parse_all("--observed", &options.observed)?);
    let names = |column: &Override, curve: &Override| [&*curve.path, subject_of(&curve.path)].contains(&&*column.path);
    if let Some(column) = columns.iter().find(|column| !observed.iter().any(|curve| names(column, curve))) {
        return Err(column.origin.problem("no --observed has this path"));
    }
    let column = |curve| columns.iter().find(|column| names(column, curve)).map(|column| &*column.value);
    Ok(observed.iter().map(|curve| file.observing(curve, column(curve))).collect())
}

pub fn fit(options: &Options, shared: &Shared) -> Result<Passed, Failure> {
    let file = ScenarioFile::open(&options.scenario)?;
    let (overrides, free) =
        ([shared.overrides()?, observing(&file, options)?].concat(), parse_all("--free", &options.free)?);
    let variants = shared.variants(&file, false);
    let fittings = variants.iter().map(|variant| Fitting::new(&file, variant, &overrides, &free));
    let fittings = fittings.collect::<Result<Vec<_>, _>>()?;
    if shared.trace.is_some() {
        return Err(Problem::new("a fit is many runs, so it has no one trace")
            .help("trace a run of fitted.toml")
            .into());
    }
    let outputs = Outputs::new(shared, &format!("{}-fit", file.stem), std::slice::from_ref(&options.scenario))?;
    if let Some(folder) = outputs.folder() {
        (0..variants.len())
            .try_for_each(|index| SavedScenario::fitted(folder, index).check())
            .map_err(|error| Problem::new(error.to_string()))?;
    }
    shared.start_threads()?;
    let solved = with_progress(|progress| {
        let progress = |share: f64| progress(share / fittings.len() as f64);
        fittings.iter().map(|fitting| fitting.solve(&progress)).collect::<Result<Vec<_>, _>>()
    });
    let (fits, outcomes) = solved?.into_iter().unzip();
    let study = study(&file, outcomes, Inquiry::Fit(fits));
    let passed = outputs.deliver(&study)?;
    let Some(folder) = outputs.folder() else { return Ok(passed) };
    for (index, outcome) in study.variants.iter().enumerate() {
        let path = file
            .rewritten(&variants[index], &outcome.scenario, folder)
            .and_then(|text| SavedScenario::fitted(folder, index).write(&text))
            .map_err(|error| unwritable(folder, error))?;
        if !shared.json {
            print(&format!("Fitted scenario: {}\n", path.display()))?;
        }
    }
    Ok(passed)
}
