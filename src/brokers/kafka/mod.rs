//! Kafka, with the Java client and Spring Kafka.

mod capacity;
pub mod client;
mod import;
mod lints;
#[cfg(feature = "kafka")]
pub mod live;
pub mod protocol;
mod remedies;
pub mod server;
pub mod settings;
mod terms;

use super::{Definition, LiveSupport, log};

use crate::engine::sim::simulate;

const URL_SCHEMES: &[&str] = &["kafka://"];

pub static DEFINITION: Definition = Definition {
    dialect: &settings::DIALECT,
    simulate: |scenario, watch, diagnose| {
        simulate(
            scenario,
            |ctx| (client::KafkaClient::default(), server::Kafka::new(ctx, client::PRODUCER)),
            watch,
            diagnose,
        )
    },
    capacity: log::capacity::capacity,
    group_limits: capacity::group_limits,
    usual_node: log::capacity::usual_node,
    lints: lints::RULES,
    remedies: remedies::remedies,
    terms: terms::TERMS,
    partition: "partition",
    #[cfg(feature = "kafka")]
    live: LiveSupport::Built(&live::MODE),
    #[cfg(not(feature = "kafka"))]
    live: LiveSupport::NeedsFeature { feature: "kafka", schemes: URL_SCHEMES },
    import: Some(&import::IMPORTER),
};
