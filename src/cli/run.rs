//! The `run` command.

use std::path::PathBuf;

use queuelab::base::failure::Failure;
use queuelab::results::{Inquiry, Study};
use queuelab::scenario::{BASE, ScenarioFile};
use queuelab::study::{Sample, Size, Trial, compare, run_all};

use super::Passed;
use super::args::Shared;
use super::inputs::command_line;
use super::outputs::{Outputs, with_progress};

pub fn run(paths: &[PathBuf], shared: &Shared) -> Result<Passed, Failure> {
    let files = paths.iter().map(ScenarioFile::open).collect::<Result<Vec<_>, _>>()?;
    let overrides = shared.overrides()?;
    let (mut trials, mut titles, mut size) = (Vec::new(), Vec::new(), Size::default());
    let mut samples = Vec::new();
    for (file, path) in files.iter().zip(paths) {
        let namesakes = files.iter().filter(|other| other.stem == file.stem).count();
        let label = if namesakes == 1 { file.stem.clone() } else { path.with_extension("").display().to_string() };
        let first = trials.len();
        for variant in shared.variants(file, true) {
            let name = match (files.len(), variant == BASE) {
                (1, _) => variant.clone(),
                (_, true) => label.clone(),
                (_, false) => format!("{label}/{variant}"),
            };
            let trial = Trial::new(name, file.scenario(&variant, &overrides)?)?;
            size.add(&trial, true)?;
            samples.extend(
                Sample::of(file, &variant, &overrides, None)?.map(|sample| (trials.len(), sample, file, variant)),
            );
            trials.push(trial);
        }
        titles.push(Some(trials[first].scenario.name.clone()).filter(|name| !name.is_empty()).unwrap_or(label));
    }

    let outputs = Outputs::new(shared, if files.len() == 1 { &files[0].stem } else { "comparison" }, paths)?;
    let trace = outputs.open_trace(&trials[0].scenario)?;
    shared.start_threads()?;
    let mut variants = with_progress(|progress| run_all(&trials, trace, progress))?;
    with_progress(|progress| {
        let progress = &|share: f64| progress(share / samples.len() as f64);
        samples.iter().try_for_each(|(index, sample, file, variant)| {
            let assessed = sample.assess_variant(file, variant, &overrides, &variants[*index], progress);
            assessed.map(|uncertainty| variants[*index].uncertainty = Some(uncertainty))
        })
    })?;
    let (title, comparisons) = (titles.join(" against "), compare(&variants));
    outputs.deliver(&Study { title, command: command_line(), variants, inquiry: Inquiry::Run, comparisons })
}
