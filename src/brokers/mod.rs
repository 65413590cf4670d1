//! Everything that is known about each kind of broker.

pub mod import;
pub mod kafka;
pub mod log;
pub mod rabbitmq;
pub mod rocketmq;

use self::import::Importer;
use crate::base::failure::Stopped;
use crate::engine::live::LiveMode;
use crate::engine::metrics::Diagnose;
use crate::engine::sim::Watch;
use crate::results::Measured;
use crate::scenario::{Kind, Scenario};

/// One kind of broker. The rest of queuelab knows a broker only through this.
pub struct Definition {
    pub simulate: fn(&Scenario, Watch, Diagnose) -> Result<Measured, Stopped>,
    pub live: LiveSupport,
    pub import: Option<Importer>,
}

/// Whether scenarios can run on a real broker of this kind.
pub enum LiveSupport {
    None,
    /// This build leaves out the Cargo feature of this name.
    NeedsFeature(&'static str),
    Built(&'static LiveMode),
}

pub static ALL: [&Definition; 3] = [&rabbitmq::DEFINITION, &kafka::DEFINITION, &rocketmq::DEFINITION];

pub fn of(scenario: &Scenario) -> &'static Definition {
    match scenario.broker.kind {
        Kind::RabbitMq => &rabbitmq::DEFINITION,
        Kind::Kafka => &kafka::DEFINITION,
        Kind::RocketMq => &rocketmq::DEFINITION,
    }
}
