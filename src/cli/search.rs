//! The `sweep` and `plan` commands, which run one file at many settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use queuelab::base::failure::{Failure, Stopped};
use queuelab::base::problem::Problem;
use queuelab::results::{Inquiry, Outcome, Plan, Study};
use queuelab::scenario::range::Range;
use queuelab::scenario::{Override, ScenarioFile};
use queuelab::study::{Question, grid, run_grid};

use super::Passed;
use super::args::{Goal, Shared};
use super::inputs::command_line;
use super::outputs::{Outputs, with_progress};

pub fn study(file: &ScenarioFile, variants: Vec<Outcome>, inquiry: Inquiry) -> Study {
    let title = Some(&variants[0].scenario.name).filter(|name| !name.is_empty()).unwrap_or(&file.stem).clone();
    Study { title, command: command_line(), variants, inquiry, comparisons: Vec::new() }
}

pub fn sweep(path: PathBuf, vary: &[String], shared: &Shared) -> Result<Passed, Failure> {
    let file = ScenarioFile::open(&path)?;
    let varied = vary.iter().map(|text| Override::parse("--vary", text)).collect::<Result<Vec<_>, _>>()?;
    let (mut sweep, trials) = grid(&file, &shared.variants(&file, false), &shared.overrides()?, &varied)?;
    let outputs = Outputs::new(shared, &file.stem, &[path])?;
    let trace = outputs.open_trace(&trials[0].scenario)?;
    shared.start_threads()?;
    let interrupted = watch_for_interruption()?;
    let variants = with_progress(|progress| run_grid(&mut sweep, &trials, trace, progress, &interrupted))?;
    let (finished, all) = (variants.len(), trials.len());
    drop(trials);
    let passed = outputs.deliver(&study(&file, variants, Inquiry::Sweep(sweep)))?;
    let cause = format!("the sweep was interrupted after {finished} of {all} points");
    if finished < all {
        Err(Stopped { cause, fix: "the report covers those points".into() }.into())
    } else {
        Ok(passed)
    }
}

/// A flag that the first Ctrl-C or SIGTERM sets. The second ends the process.
fn watch_for_interruption() -> Result<Arc<AtomicBool>, Problem> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 3, interrupted.clone())
            .and_then(|_| signal_hook::flag::register(signal, interrupted.clone()))
            .map_err(|error| Problem::new(format!("cannot listen for Ctrl-C: {error}")))?;
    }
    Ok(interrupted)
}

pub fn plan(path: PathBuf, goal: &Goal, shared: &Shared) -> Result<Passed, Failure> {
    let file = ScenarioFile::open(&path)?;
    let option = match (&goal.min, &goal.max) {
        (Some(text), _) => Override::parse("--min", text)?,
        (_, text) => Override::parse("--max", text.as_deref().unwrap_or_default())?,
    };
    let question =
        Question { file: &file, overrides: &shared.overrides()?, option: &option, least: goal.min.is_some() };
    let variants = shared.variants(&file, false);
    variants.iter().try_for_each(|variant| question.first_trial(variant).map(drop))?;
    if shared.trace.is_some() {
        let problem = Problem::new("a plan is many runs, so it has no one trace");
        return Err(problem.help("trace its answer with `run --set PATH=VALUE --trace FILE`").into());
    }
    let outputs = Outputs::new(shared, &file.stem, &[path])?;
    shared.start_threads()?;
    let answers = with_progress(|progress| {
        let progress = |share: f64| progress(share / variants.len() as f64);
        variants.iter().map(|variant| question.answer(variant, &progress)).collect::<Result<Vec<_>, _>>()
    });
    let (searches, outcomes) = answers?.into_iter().unzip();
    let plan = Plan { path: option.path.clone(), unit: Range::parse(&option)?.unit(), least: question.least, searches };
    outputs.deliver(&study(&file, outcomes, Inquiry::Plan(plan)))
}
