//! The `import` command.

use std::path::PathBuf;

use queuelab::base::problem::Source;
use queuelab::brokers::{self, import::Boot};

use super::outputs::print;
use super::{Failure, Passed};

#[derive(clap::Args)]
pub struct Options {
    /// A definitions file (- for standard input), and any Spring .yml or .properties files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The vhost to import, if several have queues
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,
    /// The Spring Boot version, which decides how retries are counted
    #[arg(long, value_name = "VERSION")]
    boot: Option<Boot>,
}

pub fn import(options: &Options) -> Result<Passed, Failure> {
    let sources = options.files.iter().map(|file| Source::read(file)).collect::<Result<Vec<_>, _>>()?;
    let import = brokers::ALL.iter().find_map(|definition| definition.import).expect("one broker has an importer");
    print(&import(&sources, options.vhost.as_deref(), options.boot)?)?;
    Ok(true)
}
