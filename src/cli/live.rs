//! The `live` command.

use std::path::Path;

use queuelab::base::failure::{Failure, Stopped};
use queuelab::base::problem::Problem;
use queuelab::engine::live::{Connector, Credentials, LiveMode};
use queuelab::results::Inquiry;
use queuelab::scenario::{Override, ScenarioFile};
use queuelab::study::Trial;
use queuelab::study::live::{LoadTest, LoadTestResults, check, example_urls, mode_for};

use super::Passed;
use super::args::{LiveOptions, Shared};
use super::outputs::{Outputs, print, with_progress};
use super::search::study;

pub fn live(options: &LiveOptions, shared: &Shared) -> Result<Passed, Failure> {
    let url = options.url.as_deref().unwrap_or_default();
    let mode = mode_for(url)?;
    if url.is_empty() {
        let help = format!("give --url {}, or set QUEUELAB_URL", example_urls().join(" or "));
        return Err(Problem::new("live mode needs a broker, and has no default").help(help).into());
    }
    let connect = (mode.connector)(
        url,
        Credentials { authorities: options.ca.as_deref(), client_config: options.client_config.as_deref() },
    )?;
    match &options.scenario {
        _ if options.calibrate => calibrate(connect, options.scenario.as_deref(), shared),
        Some(path) => load_test(mode, connect, path, options.compare, shared),
        None => {
            let count = connect()?.clean_up()?;
            print(&format!(
                "Removed what {count} unfinished {} left behind.\n",
                if count == 1 { "run" } else { "runs" }
            ))?;
            Ok(true)
        }
    }
}

fn calibrate(connect: Connector, path: Option<&Path>, shared: &Shared) -> Result<Passed, Failure> {
    let read = |path| {
        let file = ScenarioFile::open(path)?;
        file.scenario(&shared.variants(&file, false)[0], &shared.overrides()?)
    };
    let scenario = path.map(read).transpose()?;
    print(&connect()?.calibrate(scenario.as_ref())?)?;
    Ok(true)
}

fn load_test(
    mode: &LiveMode,
    connect: Connector,
    path: &Path,
    compare: bool,
    shared: &Shared,
) -> Result<Passed, Failure> {
    let file = ScenarioFile::open(path)?;
    let (variants, overrides) = (shared.variants(&file, false), shared.overrides()?);
    let trial =
        |variant: &str, more: &[Override]| Trial::new(variant, file.scenario(variant, &[&overrides, more].concat())?);
    variants.iter().try_for_each(|variant| check(mode, &trial(variant, &[])?))?;
    let outputs = Outputs::new(shared, &format!("{}-live", file.stem), &[path.into()])?;
    shared.start_threads()?;

    let session = connect()?;
    let test = LoadTest::new(mode, &*session, &variants, &trial, compare)?;
    let trace = outputs.open_trace(&test.trials[0].scenario)?;
    let LoadTestResults { outcomes, live, cut_short } = with_progress(|progress| test.run(trace, progress))?;
    let passed = outputs.deliver(&study(&file, outcomes, Inquiry::Live(live)))?;
    cut_short
        .map_or(Ok(passed), |cause| Err(Stopped { cause, fix: "the report covers the part that ran".into() }.into()))
}
