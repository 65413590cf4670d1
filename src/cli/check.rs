//! The `check` command.

use std::path::PathBuf;

use queuelab::base::problem::Problem;
use queuelab::report::named_placeholders;
use queuelab::scenario::{Scenario, ScenarioFile};
use queuelab::study::{self, Lint};
use serde_json::{Value, json};

use super::args::Shared;
use super::outputs::print;
use super::{Failure, Passed};

#[derive(clap::Args)]
pub struct Options {
    /// A scenario file, or - for standard input
    scenario: PathBuf,
    /// Exit with status 1 if there is a lint
    #[arg(long)]
    strict: bool,
    /// Print the lints as JSON
    #[arg(long)]
    json: bool,
    /// Change a setting, after the variant's own changes; repeats
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Check only this variant; repeats [default: all]
    #[arg(long, value_name = "NAME")]
    variant: Vec<String>,
}

pub fn check(options: Options) -> Result<Passed, Failure> {
    let file = ScenarioFile::open(&options.scenario)?;
    let shared = Shared { set: options.set, variant: options.variant, ..Shared::default() };
    let variants = shared.variants(&file, true);
    let lints = study::check(&file, &variants, &shared.overrides()?)?;
    let scenarios = variants.iter().map(|variant| file.scenario(variant, &shared.overrides()?));
    let scenarios = scenarios.collect::<Result<Vec<_>, _>>()?;
    print(&if options.json { as_json(&lints, &scenarios) } else { as_text(&lints, &scenarios) })?;
    Ok(!options.strict || lints.is_empty())
}

fn as_json(lints: &[Lint], scenarios: &[Scenario]) -> String {
    let lints = lints.iter().map(|Lint { name, flaw, origin, variants }| {
        json!({
            "name": name,
            "path": flaw.path.to_string(),
            "source": origin.as_ref().map(|origin| &origin.source.name),
            "line": origin.as_ref().map(|origin| origin.line()),
            "cause": flaw.cause,
            "fix": flaw.fix,
            "variants": variants,
        })
    });
    let placeholders = scenarios.iter().flat_map(|scenario| &scenario.placeholders);
    let placeholders: Value = placeholders.map(|(path, value)| (path.to_string(), value.as_str())).collect();
    format!("{:#}\n", json!({ "format": 1, "lints": Vec::from_iter(lints), "placeholders": placeholders }))
}

fn as_text(lints: &[Lint], scenarios: &[Scenario]) -> String {
    let variants = scenarios.len();
    let warnings = lints.iter().map(|lint| {
        let problem = Problem { origin: lint.origin.clone(), ..Problem::new(&lint.flaw.cause) }.help(&lint.flaw.fix);
        let problem = match lint.variants.len() {
            _ if variants == 1 => problem,
            count if count == variants => problem.help("this applies to every variant"),
            _ => problem.help(format!("this applies to `{}`", lint.variants.join("`, `"))),
        };
        problem.styled_warning(lint.name) + "\n\n"
    });
    let verdict = match lints.len() {
        0 => "no lints".into(),
        1 => "1 lint".into(),
        count => format!("{count} lints"),
    };
    let placeholders = named_placeholders(scenarios.iter()).map(|named| format!("It has {named}.\n"));
    let notes = indexmap::IndexSet::<_>::from_iter(scenarios.iter().flat_map(|scenario| &scenario.notes));
    let notes = notes.into_iter().map(|note| queuelab::base::text::printable(note) + "\n");
    warnings.chain([format!("The scenario is valid, with {verdict}.\n")]).chain(placeholders).chain(notes).collect()
}
