//! From a broker's definitions and an application's Spring settings to the text of a scenario.
//!
//! These files hold passwords, so a problem names its line and never shows it.

mod definitions;
mod draft;
mod listener;
mod policy;
mod properties;
mod topology;
mod traffic;

use std::sync::Arc;

use regex::Regex;

use self::definitions::Definitions;
use self::draft::Draft;
use self::properties::{Format, Properties};
use crate::base::problem::{Problem, Source};
use crate::brokers::import::Boot;
use crate::scenario::{BASE, Scenario, ScenarioFile};

/// A commented scenario. Of the `sources`, one holds definitions, and later Spring files override earlier ones.
pub fn import(sources: &[Arc<Source>], vhost: Option<&str>, boot: Option<Boot>) -> Result<String, Problem> {
    let login = Regex::new(r#"://[^\n"]*@"#).expect("the pattern is valid");
    let without_logins = |text: &String| login.replace_all(text, "://").into_owned();
    let text = convert(sources, vhost, boot).map(|text| without_logins(&text));
    text.and_then(|text| checked(&text).map(|_| text)).map_err(|problem| Problem {
        message: without_logins(&problem.message),
        origin: None,
        hints: problem.hints.iter().map(without_logins).collect(),
    })
}

fn convert(sources: &[Arc<Source>], vhost: Option<&str>, boot: Option<Boot>) -> Result<String, Problem> {
    let exports = Vec::from_iter(sources.iter().filter(|source| Format::of(source).is_none()));
    let [export] = exports[..] else {
        let problem = Problem::new(format!("expected one definitions file, found {}", exports.len()));
        return Err(problem
            .help("`rabbitmqctl export_definitions definitions.json` writes it")
            .help("Spring files end in .yml, .yaml or .properties"));
    };
    let definitions = Definitions::read(export, vhost)?;
    let mut draft = Draft::default();
    topology::add(&definitions, &mut draft)?;
    let consumer = match Properties::read(sources, &mut draft.ignored)? {
        Some(properties) => listener::consumer(properties, boot, &mut draft.ignored)?,
        None if boot.is_some() => return Err(Problem::new("--boot has no effect without a Spring file")),
        None => traffic::unknown_consumer(),
    };
    // Routing is worked out on a checked scenario, and that needs a producer.
    let mut bare = draft.clone();
    let first_queue = draft.names("queue").next().ok_or_else(|| {
        Problem::new(format!("{} has no classic or quorum queue to simulate", export.name))
            .help("an export leaves out exclusive queues, and streams are not modelled")
    })?;
    bare.table("producer", first_queue).set("to", first_queue).set("count", 1);
    traffic::add(&checked(&bare.to_string())?, &definitions, &consumer, &mut draft);
    Ok(draft.to_string())
}

fn checked(text: &str) -> Result<Scenario, Problem> {
    let scenario = ScenarioFile::parse(text).and_then(|file| file.scenario(BASE, &[]));
    scenario.map_err(|problem| Problem::new(format!("these files make no valid scenario: {}", problem.message)))
}
