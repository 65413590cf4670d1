//! The `live` command.

use std::path::Path;

use queuelab::base::failure::{Failure, Stopped};
use queuelab::base::problem::Problem;
use queuelab::engine::live::{BacklogLimit, Connector, Credentials, LiveMode};
use queuelab::report::SavedScenario;
use queuelab::results::Inquiry;
use queuelab::scenario::{Override, Scenario, ScenarioFile, Shard};
use queuelab::study::Trial;
use queuelab::study::live::{
    LimitSearch, LoadTest, LoadTestResults, Oversight, check, check_backlog, example_urls, mode_for,
};
use queuelab::study::shard::{Part, Recipe, Work, run_live_part};

use super::Passed;
use super::args::{LiveOptions, Shared};
use super::inputs::command_line;
use super::outputs::{Outputs, complain, print, unwritable, with_bar};
use super::search::study;
use super::shard::PartFile;

/// In seconds. A longer wait is more likely a wrong date or time zone.
const WAIT_MAX: f64 = 3600.0;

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
    let limit = BacklogLimit(options.max_backlog.0);
    if limit.0 < 1 << 20 {
        return Err(Problem::new("--max-backlog must be at least 1MiB").help("give a unit, as in 500MiB").into());
    }
    match &options.scenario {
        _ if options.calibrate => calibrate(connect, options.scenario.as_deref(), limit, shared),
        Some(path) if let Some(shard) = options.shard => send_part(mode, connect, path, shard, options, shared),
        Some(path) => load_test(mode, connect, path, options, shared),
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

fn calibrate(connect: Connector, path: Option<&Path>, limit: BacklogLimit, shared: &Shared) -> Result<Passed, Failure> {
    let read = |path| {
        let file = ScenarioFile::open(path)?;
        file.scenario(&shared.variants(&file, false)[0], &shared.overrides()?)
    };
    let scenario = path.map(read).transpose()?;
    print(&connect()?.calibrate(scenario.as_ref(), limit)?)?;
    Ok(true)
}

/// Shows each second's status on a terminal.
fn overseen<T>(max_backlog: BacklogLimit, work: impl FnOnce(Oversight) -> T) -> T {
    with_bar("{bar:12} {percent:>3}%  {wide_msg}", |progress, bar| {
        work(Oversight {
            progress,
            status: &|status| bar.set_message(status.to_string()),
            announce: &|sentence| bar.suspend(|| complain(sentence)),
            max_backlog,
        })
    })
}

fn send_part(
    mode: &LiveMode,
    connect: Connector,
    path: &Path,
    shard: Shard,
    options: &LiveOptions,
    shared: &Shared,
) -> Result<Passed, Failure> {
    let (file, limit) = (ScenarioFile::open(path)?, BacklogLimit(options.max_backlog.0));
    let (variants, mut overrides) = (shared.variants(&file, false), shared.overrides()?);
    let whole = |overrides: &[Override]| Trial::new(&variants[0], file.scenario(&variants[0], overrides)?);
    let own = |whole: &Trial| Trial::new(&whole.name, Scenario { shard: Some(shard), ..whole.scenario.clone() });
    let trial = whole(&overrides)?;
    if variants.len() > 1 || !trial.scenario.is_external() {
        let problem = Problem::new("--shard splits the load of one variant whose consumer is `external`");
        return Err(problem.help("queuelab's own consumers run in one process; see docs/your-service.md").into());
    }
    let wait = options.start_at.map_or(0.0, |start| start.duration_since(jiff::Timestamp::now()).as_secs_f64());
    if !(0.0..=WAIT_MAX).contains(&wait) {
        return Err(Problem::new("--start-at must be in the future, and within an hour")
            .help(format!("it is now {:.0}", jiff::Timestamp::now()))
            .into());
    }
    check(mode, &own(&trial)?)?;
    check_backlog(&trial, limit)?;
    let (saved, session) = (PartFile::new(shared, &format!("{}-live", file.stem), shard)?, connect()?);
    overrides.extend(session.overrides(None)?);
    let trial = whole(&overrides)?;
    let recipe = Recipe::new(&file, &variants, [&overrides, &[]], command_line());
    let run = overseen(limit, |oversight| run_live_part(&*session, &own(&trial)?, options.start_at, oversight))?;
    let (cut_short, summary) = (
        run.cut_short.clone(),
        format!("sent {} messages", run.measured.results.0[&queuelab::base::path::Path::new(&["total", "created"])]),
    );
    let passed = saved.save(&Part { shard, recipe, work: Work::Live(run.into()) }, &summary)?;
    cut_short.map_or(Ok(passed), |cause| Err(Stopped { cause, fix: "this part cannot be merged".into() }.into()))
}

fn load_test(
    mode: &LiveMode,
    connect: Connector,
    path: &Path,
    options: &LiveOptions,
    shared: &Shared,
) -> Result<Passed, Failure> {
    let (file, limit) = (ScenarioFile::open(path)?, BacklogLimit(options.max_backlog.0));
    let (variants, overrides) = (shared.variants(&file, false), shared.overrides()?);
    let trial =
        |variant: &str, more: &[Override]| Trial::new(variant, file.scenario(variant, &[&overrides, more].concat())?);
    let max = options.max.as_ref().map(|text| Override::parse("--max", text)).transpose()?;
    if max.is_some() && variants.len() > 1 {
        return Err(Problem::new("--max searches one variant at a time").into());
    }
    let search = max.as_ref().map(|max| LimitSearch::new(&trial, &variants[0], max)).transpose()?;
    shared.start_threads()?;
    for variant in &variants {
        let first = search.as_ref().map_or_else(|| trial(variant, &[]), LimitSearch::first_trial)?;
        check(mode, &first)?;
        check_backlog(&first, limit)?;
    }
    let outputs = Outputs::new(shared, &format!("{}-live", file.stem), &[path.into()])?;
    let saved = outputs.folder().filter(|_| search.is_some()).map(|folder| (SavedScenario::measured(folder), folder));
    saved.iter().try_for_each(|saved| saved.0.check()).map_err(|error| Problem::new(error.to_string()))?;

    let session = connect()?;
    let (LoadTestResults { outcomes, live, cut_short }, fitted) = match search {
        Some(search) => overseen(limit, |oversight| search.run(&*session, oversight))?,
        None => {
            let test = LoadTest::new(&*session, &variants, &trial, options.compare)?;
            let trace = outputs.open_trace(&test.trials[0].scenario)?;
            (overseen(limit, |oversight| test.run(trace, oversight))?, None)
        }
    };
    let passed = outputs.deliver(&study(&file, outcomes, Inquiry::Live(live)))?;
    match (saved, fitted) {
        (Some((saved, folder)), Some(scenario)) => {
            let written = file.rewritten_alone(&variants[0], &scenario, folder).and_then(|text| saved.write(&text));
            let path = written.map_err(|error| unwritable(folder, error))?;
            if !shared.json {
                print(&format!("Fitted scenario: {}\n", path.display()))?;
            }
        }
        (Some((saved, folder)), None) => saved.remove().map_err(|error| unwritable(folder, error))?,
        (None, _) => {}
    }
    cut_short
        .map_or(Ok(passed), |cause| Err(Stopped { cause, fix: "the report covers the part that ran".into() }.into()))
}
