//! RocketMQ, with its classic push consumer.

pub mod server;
pub mod settings;

use super::{Definition, LiveSupport};
use crate::engine::sim::simulate;

pub static DEFINITION: Definition = Definition {
    simulate: |scenario, watch, diagnose| simulate(scenario, server::RocketMq::new, watch, diagnose),
    live: LiveSupport::None,
    import: None,
};
