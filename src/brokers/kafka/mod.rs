//! Kafka, with the Java client and Spring Kafka.

pub mod server;
pub mod settings;

use super::{Definition, LiveSupport};
use crate::engine::sim::simulate;

pub static DEFINITION: Definition = Definition {
    simulate: |scenario, watch, diagnose| simulate(scenario, server::Kafka::new, watch, diagnose),
    live: LiveSupport::None,
    import: None,
};
