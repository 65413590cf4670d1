//! Everything that is known about each kind of broker.

pub mod kafka;
pub mod log;
pub mod rabbitmq;
pub mod rocketmq;

use crate::base::failure::Stopped;
use crate::engine::metrics::Diagnose;
use crate::engine::sim::Watch;
use crate::results::Measured;
use crate::scenario::{Kind, Scenario};

/// One kind of broker. The rest of queuelab knows a broker only through this.
pub struct Definition {
    pub simulate: fn(&Scenario, Watch, Diagnose) -> Result<Measured, Stopped>,
}

pub fn of(scenario: &Scenario) -> &'static Definition {
    match scenario.broker.kind {
        Kind::RabbitMq => &rabbitmq::DEFINITION,
        Kind::Kafka => &kafka::DEFINITION,
        Kind::RocketMq => &rocketmq::DEFINITION,
    }
}
