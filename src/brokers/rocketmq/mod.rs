//! RocketMQ, with its classic push consumer.

pub mod client;
pub mod protocol;
pub mod server;
pub mod settings;

use super::Definition;
use crate::engine::sim::simulate;

pub static DEFINITION: Definition = Definition {
    simulate: |scenario, watch, diagnose| {
        simulate(
            scenario,
            |ctx| (client::RocketMqClient::new(ctx), server::RocketMq::new(ctx, client::PRODUCER)),
            watch,
            diagnose,
        )
    },
};
