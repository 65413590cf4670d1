//! Kafka, with the Java client and Spring Kafka.

pub mod server;
pub mod settings;

use super::Definition;
use crate::engine::sim::simulate;

pub static DEFINITION: Definition = Definition {
    dialect: &settings::DIALECT,
    simulate: |scenario, watch, diagnose| simulate(scenario, server::Kafka::new, watch, diagnose),
};
