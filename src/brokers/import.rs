//! What the `import` command passes to a broker that can turn its own configuration into a scenario.

use std::sync::Arc;

use crate::base::problem::{Problem, Source};

/// From the files, the virtual host to take and the version of Spring Boot, to the text of a scenario.
pub type Importer = fn(&[Arc<Source>], Option<&str>, Option<Boot>) -> Result<String, Problem>;

/// The major version of Spring Boot, which decides how retries are counted.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Boot {
    #[value(name = "3")]
    Three,
    #[value(name = "4")]
    Four,
}
