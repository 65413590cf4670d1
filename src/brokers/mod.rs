//! Everything that is known about each kind of broker.

mod capacity;
mod cause;
#[cfg(test)]
#[path = "../../tests/fourth_broker/mod.rs"]
mod fifo;
pub mod import;
pub mod kafka;
pub mod lint;
pub mod log;
mod node_load;
pub mod rabbitmq;
pub mod remedy;
pub mod rocketmq;
pub mod terms;

pub use self::capacity::GroupLimits;
pub use self::cause::Cause;
use self::import::Importer;
use crate::base::failure::Stopped;
use crate::base::problem::Problem;
use crate::engine::live::LiveMode;
use crate::engine::metrics::Diagnose;
use crate::engine::sim::Watch;
use crate::results::{Measured, Remedy};
use crate::scenario::{Consumer, Dialect, Dialects, NodeCapacity, Scenario, ScenarioFile};

/// One kind of broker. The rest of queuelab knows a broker only through this.
pub struct Definition {
    pub dialect: &'static Dialect,
    pub simulate: fn(&Scenario, Watch, Diagnose) -> Result<Measured, Stopped>,
    /// The most attempts a second that a consumer with at least one instance can make.
    pub capacity: fn(&Scenario, &Consumer) -> f64,
    pub group_limits: fn(&Scenario, &Consumer) -> GroupLimits,
    /// What a small real node passes. `docs/clusters.md` has the measurements.
    pub usual_node: fn(&Scenario) -> NodeCapacity,
    pub lints: &'static [lint::Rule],
    /// Its own remedies for a cause, the likeliest cure first. One that does not fit the case is `None`.
    pub remedies: fn(&remedy::Case) -> Vec<Option<Remedy>>,
    /// What it and its client libraries call the settings that remedies change.
    pub terms: &'static [terms::Term],
    /// What it calls a part of a topic.
    pub partition: &'static str,

    pub live: LiveSupport,
    pub import: Option<&'static Importer>,
}

/// Whether scenarios can run on a real broker of this kind.
pub enum LiveSupport {
    None,
    /// This build leaves out the Cargo feature that handles URLs of these schemes.
    NeedsFeature {
        feature: &'static str,
        schemes: &'static [&'static str],
    },
    Built(&'static LiveMode),
}

/// Every kind of broker. The first is the default.
pub static ALL: &[&Definition] = &[
    &rabbitmq::DEFINITION,
    &kafka::DEFINITION,
    &rocketmq::DEFINITION,
    #[cfg(test)]
    &fifo::DEFINITION,
];

/// A scenario that was not read from a file has no kind, and gets the default.
pub fn of(scenario: &Scenario) -> &'static Definition {
    ALL.iter().find(|broker| broker.dialect.kind == scenario.broker.kind).unwrap_or(&ALL[0])
}

/// How the URLs of real brokers begin, whether or not this build can connect to them.
pub fn url_schemes() -> impl Iterator<Item = &'static str> {
    let schemes = ALL.iter().flat_map(|broker| match broker.live {
        LiveSupport::None => &[],
        LiveSupport::NeedsFeature { schemes, .. } => schemes,
        LiveSupport::Built(mode) => mode.schemes,
    });
    schemes.copied()
}

pub fn dialects() -> Dialects {
    Dialects::new(ALL.iter().map(|broker| broker.dialect))
}

impl ScenarioFile {
    /// Reads a file, or standard input for `-`.
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Self, Problem> {
        Self::open_in(dialects(), path)
    }

    /// Reads TOML text. The paths of any data files start at the current directory.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        Self::parse_in(dialects(), text)
    }
}
