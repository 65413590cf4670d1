//! RabbitMQ, with classic and quorum queues.

pub mod import;
#[cfg(feature = "amqp")]
pub mod live;
pub mod server;

use super::{Definition, LiveSupport};
use crate::engine::sim::simulate;

pub static DEFINITION: Definition = Definition {
    simulate: |scenario, watch, diagnose| simulate(scenario, server::RabbitMq::new, watch, diagnose),
    #[cfg(feature = "amqp")]
    live: LiveSupport::Built(&live::MODE),
    #[cfg(not(feature = "amqp"))]
    live: LiveSupport::NeedsFeature("amqp"),
    import: Some(import::import),
};
