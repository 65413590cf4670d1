//! RabbitMQ, with classic and quorum queues.

pub mod import;
pub mod live;
pub mod server;
pub mod settings;

use super::Definition;
use crate::engine::sim::simulate;

pub static DEFINITION: Definition = Definition {
    dialect: &settings::DIALECT,
    simulate: |scenario, watch, diagnose| simulate(scenario, server::RabbitMq::new, watch, diagnose),
};
