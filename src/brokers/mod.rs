//! Everything that is known about each kind of broker.

pub mod kafka;
pub mod log;
pub mod rabbitmq;
pub mod rocketmq;

use crate::base::failure::Stopped;
use crate::base::problem::Problem;
use crate::engine::metrics::Diagnose;
use crate::engine::sim::Watch;
use crate::results::Measured;
use crate::scenario::{Dialect, Dialects, Kind, Scenario, ScenarioFile};

/// One kind of broker. The rest of queuelab knows a broker only through this.
pub struct Definition {
    pub dialect: &'static Dialect,
    pub simulate: fn(&Scenario, Watch, Diagnose) -> Result<Measured, Stopped>,
}

/// Every kind of broker. The first is the default.
pub static ALL: &[&Definition] = &[&rabbitmq::DEFINITION, &kafka::DEFINITION, &rocketmq::DEFINITION];

/// A scenario that was not read from a file has no kind, and gets the default.
pub fn of(scenario: &Scenario) -> &'static Definition {
    ALL.iter().find(|broker| broker.dialect.kind == scenario.broker.kind).unwrap_or(&ALL[0])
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

// Temporary: for the code that still tests the kind.
#[allow(non_upper_case_globals)]
impl Kind {
    pub const RabbitMq: Self = rabbitmq::settings::KIND;
    pub const Kafka: Self = kafka::settings::KIND;
    pub const RocketMq: Self = rocketmq::settings::KIND;

    pub fn is_log(self) -> bool {
        self == Self::Kafka || self == Self::RocketMq
    }
}
