//! An application's settings files, as one table of properties. No value is ever quoted in a message.

mod profiles;
mod properties;
pub mod stream;
mod syntax;
pub mod types;

use std::sync::Arc;

pub use self::properties::{Found, Properties};
pub use self::syntax::{is_settings, yaml_documents};
use super::Options;
use super::draft::Draft;
use super::kubernetes::Workload;
use crate::base::problem::{Problem, Source};

/// What Spring would make of these files. The environment of the only workload overrides them.
pub fn read(
    sources: &[Arc<Source>],
    workloads: &[Workload],
    options: &Options,
    draft: &mut Draft,
) -> Result<Option<Properties>, Problem> {
    let environment = if let [only] = workloads { only.environment() } else { Properties::default() };
    for workload in workloads {
        let own = workload.environment();
        if workloads.len() > 1
            && (own.under("spring.").next().is_some() || !sources.is_empty() && own.under("").next().is_some())
        {
            draft.ignore(format!("the variables and arguments of `{}`: import it alone to apply them", workload.name));
        } else if own.has("SPRING_APPLICATION_JSON") {
            draft.ignore(format!(
                "`SPRING_APPLICATION_JSON` of `{}`, which overrides the application's settings",
                workload.name
            ));
        }
    }
    if sources.is_empty() && environment.under("spring.").next().is_none() {
        let idle = [("--boot", options.boot.is_some()), ("--profile", !options.profiles.is_empty())];
        return match idle.into_iter().find(|option| option.1) {
            Some((option, _)) => Err(Problem::new(format!("{option} has no effect without a Spring file"))),
            None => Ok(None),
        };
    }
    let merged = profiles::merged(sources, environment, &options.profiles, !workloads.is_empty(), draft)?;
    if merged.has("spring.config.import") {
        draft.ignore("`spring.config.import`: give the files that it names to `import` too");
    }
    Ok(Some(merged))
}
