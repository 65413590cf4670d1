//! From the configuration of a broker, an application and its deployment to the text of a scenario.
//!
//! These files hold passwords, so a problem names its line and never shows it.

pub mod draft;
pub mod kubernetes;
pub mod spring;

use std::sync::Arc;

use regex::Regex;

use self::draft::Draft;
use self::kubernetes::{Trigger, Workload};
use self::spring::Properties;
use crate::base::problem::{Problem, Source};
use crate::scenario::{Scenario, ScenarioFile};

/// What one kind of broker makes of the files.
pub struct Importer {
    /// How surely the files are about this broker.
    pub claim: fn(&Files) -> Claim,
    /// Writes the broker, its queues or topics, and producers and consumers for one copy of the application.
    pub write: fn(&mut Files, &Options, &mut Draft) -> Result<(), Problem>,
    /// Reads a trigger of a KEDA ScaledObject, if it is for this broker.
    pub trigger: fn(&serde_json::Value) -> Vec<Trigger>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    None,
    /// An application's settings or an autoscaler mention it.
    Mentioned,
    /// One of the files comes from the broker.
    Exported,
}

#[derive(Default)]
pub struct Options {
    pub vhost: Option<String>,
    pub boot: Option<Boot>,
    /// Spring's active profiles, in place of those that the files name.
    pub profiles: Vec<String>,
}

/// The major version of Spring Boot, which decides how retries are counted.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Boot {
    #[value(name = "3")]
    Three,
    #[value(name = "4")]
    Four,
}

pub struct Files {
    /// Those that are neither an application's settings nor manifests.
    pub exports: Vec<Arc<Source>>,
    /// `None` if there is no file of settings.
    pub properties: Option<Properties>,
    pub workloads: Vec<Workload>,
}

impl Files {
    /// The queues or topics that the autoscalers follow.
    pub fn followed(&self, importer: &Importer) -> Vec<Trigger> {
        self.workloads.iter().flat_map(Workload::triggers).flat_map(importer.trigger).collect()
    }
}

/// Reads a file in the encoding of its format.
pub fn read(path: &std::path::Path) -> Result<Arc<Source>, Problem> {
    let is_properties = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("properties"));
    Source::read_as(path, if is_properties { encoding_rs::WINDOWS_1252 } else { encoding_rs::UTF_8 })
}

/// A commented scenario.
pub fn import(sources: &[Arc<Source>], options: &Options) -> Result<String, Problem> {
    let login = Regex::new(r#"://[^\n"]*@"#).expect("the pattern is valid");
    let without_logins = |text: &String| login.replace_all(text, "://").into_owned();
    let text = convert(sources, options).map(|text| without_logins(&text));
    text.and_then(|text| checked(&text).map(|_| text)).map_err(|problem| Problem {
        message: without_logins(&problem.message),
        origin: None,
        hints: problem.hints.iter().map(without_logins).collect(),
    })
}

fn convert(sources: &[Arc<Source>], options: &Options) -> Result<String, Problem> {
    if let Some(empty) = sources.iter().find(|source| source.text.trim().is_empty() && !spring::is_settings(source)) {
        return Err(Problem::new(format!("{} is empty", empty.name)));
    }
    let mut draft = Draft::default();
    let (manifests, others): (Vec<_>, Vec<_>) =
        sources.iter().cloned().partition(|source| kubernetes::is_manifest(source));
    let (settings, exports): (Vec<_>, Vec<_>) = others.into_iter().partition(|source| spring::is_settings(source));
    let workloads = kubernetes::read(&manifests, &mut draft)?;
    let properties = spring::read(&settings, &workloads, options, &mut draft)?;
    let mut files = Files { exports, properties, workloads };
    let importers = super::ALL.iter().rev().filter_map(|broker| broker.import);
    let importer = importers.max_by_key(|importer| (importer.claim)(&files)).expect("a broker has an importer");
    (importer.write)(&mut files, options, &mut draft)?;
    kubernetes::apply(&files.workloads, importer, &mut draft);
    Ok(draft.to_string())
}

/// The base scenario, if it and all its variants are valid.
pub fn checked(text: &str) -> Result<Scenario, Problem> {
    let all = |file: ScenarioFile| file.variants().iter().map(|variant| file.scenario(variant, &[])).collect();
    let scenarios: Result<Vec<Scenario>, Problem> = ScenarioFile::parse(text).and_then(all);
    let invalid = |problem: Problem| Problem::new(format!("these files make no valid scenario: {}", problem.message));
    Ok(scenarios.map_err(invalid)?.swap_remove(0))
}
