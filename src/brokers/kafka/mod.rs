//! Kafka, with the Java client and Spring Kafka.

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
            |ctx| (client::KafkaClient::default(), server::Kafka::new(ctx, client::PRODUCER)),
            watch,
            diagnose,
        )
    },
};
