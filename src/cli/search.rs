//! The `sweep` and `plan` commands, which run one file at many settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use queuelab::base::failure::{Failure, Stopped};
use queuelab::base::problem::{Origin, Problem, Source};
use queuelab::results::{Inquiry, Outcome, Plan, Study};
use queuelab::scenario::range::Range;
use queuelab::scenario::tree::{Node, Value};
use queuelab::scenario::{Override, ScenarioFile, Shard, values};
use queuelab::study::shard::{Part, Recipe, Work};
use queuelab::study::{Question, grid, run_grid};

use super::Passed;
use super::args::{Goal, Shared};
use super::inputs::command_line;
use super::outputs::{Outputs, with_progress};
use super::shard::PartFile;

pub fn study(file: &ScenarioFile, variants: Vec<Outcome>, inquiry: Inquiry) -> Study {
    let title = Some(&variants[0].scenario.name).filter(|name| !name.is_empty()).unwrap_or(&file.stem).clone();
    Study { title, command: command_line(), variants, inquiry, comparisons: Vec::new() }
}

pub fn sweep(path: PathBuf, vary: &[String], shard: Option<Shard>, shared: &Shared) -> Result<Passed, Failure> {
    let file = ScenarioFile::open(&path)?;
    let varied = vary.iter().map(|text| Override::parse("--vary", text)).collect::<Result<Vec<_>, _>>()?;
    let (variants, overrides) = (shared.variants(&file, false), shared.overrides()?);
    let (mut sweep, trials) = grid(&file, &variants, &overrides, &varied)?;
    shared.start_threads()?;
    if let Some(shard) = shard {
        let recipe = Recipe::new(&file, &variants, [&overrides, &varied], command_line());
        let (saved, all) = (PartFile::new(shared, &file.stem, shard)?, trials.len());
        let outcomes = with_progress(|progress| {
            run_grid(&mut sweep, trials, Some(shard), None, progress, &AtomicBool::new(false))
        })?;
        let summary = format!("{} of {all} points", outcomes.len());
        return saved.save(&Part { shard, recipe, work: Work::of_sweep(outcomes) }, &summary);
    }
    let outputs = Outputs::new(shared, &file.stem, &[path])?;
    let (trace, all) = (outputs.open_trace(&trials[0].scenario)?, trials.len());
    let interrupted = watch_for_interruption()?;
    let variants = with_progress(|progress| run_grid(&mut sweep, trials, None, trace, progress, &interrupted))?;
    let finished = variants.len();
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

fn read_confidence(text: &str) -> Result<f64, Problem> {
    let origin = Origin::whole(&Source::new("--confidence", text));
    let share = values::share(&Node::new(Value::Text(text.into()), &origin)).ok();
    share.filter(|share| (0.5..=0.99).contains(share)).ok_or_else(|| origin.problem("expected a share from 50% to 99%"))
}

pub fn plan(path: PathBuf, goal: &Goal, confidence: Option<&str>, shared: &Shared) -> Result<Passed, Failure> {
    let file = ScenarioFile::open(&path)?;
    let options = goal.min.iter().map(|text| ("--min", text)).chain(goal.max.iter().map(|text| ("--max", text)));
    let options = &options.map(|(flag, text)| Override::parse(flag, text)).collect::<Result<Vec<_>, _>>()?;
    let (least, confidence) = (goal.max.is_none(), confidence.map(read_confidence).transpose()?);
    let question = Question { file: &file, overrides: &shared.overrides()?, options, least, confidence };
    let variants = shared.variants(&file, false);
    variants.iter().try_for_each(|variant| question.check(variant))?;
    if shared.trace.is_some() {
        let problem = Problem::new("a plan is many runs, so it has no one trace");
        return Err(problem.help("trace its answer with `run --set PATH=VALUE --trace FILE`").into());
    }
    let outputs = Outputs::new(shared, &file.stem, &[path])?;
    shared.start_threads()?;
    let (inquiry, outcomes) = with_progress(|progress| -> Result<_, Failure> {
        let progress = &|share: f64| progress(share / variants.len() as f64);
        if question.is_about_a_fleet() {
            let (plans, outcomes) =
                variants.iter().map(|variant| question.cheapest(variant, progress)).collect::<Result<_, _>>()?;
            return Ok((Inquiry::Fleet(plans), outcomes));
        }
        let (searches, outcomes) =
            variants.iter().map(|variant| question.answer(variant, progress)).collect::<Result<_, _>>()?;
        let (path, unit) = (options[0].path.clone(), Range::parse(&options[0])?.unit());
        Ok((Inquiry::Plan(Plan { path, unit, least, searches }), outcomes))
    })?;
    outputs.deliver(&study(&file, outcomes, inquiry))
}
