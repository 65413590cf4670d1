//! The `import` command.

use std::path::PathBuf;

use queuelab::brokers::import::{self, Boot};

use super::outputs::print;
use super::{Failure, Passed};

#[derive(clap::Args)]
pub struct Options {
    /// RabbitMQ's definitions, the output of `kafka-topics --describe`, .yml or .properties settings, and Kubernetes manifests; - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The vhost to import, if several have queues
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,
    /// The Spring Boot version, which decides how retries are counted
    #[arg(long, value_name = "VERSION")]
    boot: Option<Boot>,
    /// An active Spring profile, in place of spring.profiles.active; repeats
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    profile: Vec<String>,
}

pub fn import(options: &Options) -> Result<Passed, Failure> {
    let sources = options.files.iter().map(|file| import::read(file)).collect::<Result<Vec<_>, _>>()?;
    let options =
        import::Options { vhost: options.vhost.clone(), boot: options.boot, profiles: options.profile.clone() };
    print(&import::import(&sources, &options)?)?;
    Ok(true)
}
