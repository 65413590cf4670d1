//! Everything that is known about each kind of broker.

mod capacity;
pub mod import;
pub mod kafka;
pub mod lint;
pub mod log;
pub mod rabbitmq;
pub mod rocketmq;

pub use self::capacity::GroupLimits;
use self::import::Importer;
use crate::base::failure::Stopped;
use crate::engine::live::LiveMode;
use crate::engine::metrics::Diagnose;
use crate::engine::sim::Watch;
use crate::results::Measured;
use crate::scenario::{Consumer, Kind, Scenario};

/// One kind of broker. The rest of queuelab knows a broker only through this.
pub struct Definition {
    pub simulate: fn(&Scenario, Watch, Diagnose) -> Result<Measured, Stopped>,
    /// The most attempts a second that a consumer with at least one instance can make.
    pub capacity: fn(&Scenario, &Consumer) -> f64,
    pub group_limits: fn(&Scenario, &Consumer) -> GroupLimits,
    pub lints: &'static [lint::Rule],
    /// What to try, where this broker has a remedy of its own.
    pub advice: fn(Trouble) -> Option<&'static str>,
    /// What it calls a part of a topic.
    pub partition: &'static str,
    /// Whether its model has been measured against a running broker.
    pub is_measured: bool,
    pub live: LiveSupport,
    pub import: Option<Importer>,
}

/// Something that went wrong, and whose remedy depends on the broker.
#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    SleepingRetries,
    LostSubscriptions,
    /// By the name under `total.lost_by`.
    Loss(&'static str),
    /// Failures come back at once, because a service is out or because they are poison.
    SpinInAnOutage,
    SpinOnPoison,
    /// The broker's own retries overload a service.
    StormOfItsRetries,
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
