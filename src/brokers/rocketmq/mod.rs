//! RocketMQ, with its classic push consumer.

pub mod server;
pub mod settings;

use super::Definition;
use crate::engine::sim::simulate;

pub static DEFINITION: Definition = Definition {
    dialect: &settings::DIALECT,
    simulate: |scenario, watch, diagnose| simulate(scenario, server::RocketMq::new, watch, diagnose),
};
