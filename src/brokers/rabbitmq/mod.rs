//! RabbitMQ, with classic and quorum queues.

mod capacity;
mod import;
mod lints;
mod remedies;

#[cfg(feature = "amqp")]
pub mod live;
pub mod server;
pub mod settings;
mod terms;

use super::{Definition, GroupLimits, LiveSupport};
use crate::engine::broker::PassThrough;
use crate::engine::sim::simulate;

const URL_SCHEMES: &[&str] = &["amqp://", "amqps://"];

pub static DEFINITION: Definition = Definition {
    dialect: &settings::DIALECT,
    simulate: |scenario, watch, diagnose| {
        simulate(scenario, |ctx| (PassThrough::default(), server::RabbitMq::new(ctx)), watch, diagnose)
    },
    capacity: capacity::capacity,
    group_limits: |_, _| GroupLimits::NONE,
    usual_node: capacity::usual_node,
    lints: lints::RULES,
    remedies: remedies::remedies,
    terms: terms::TERMS,
    partition: "shard",
    #[cfg(feature = "amqp")]
    live: LiveSupport::Built(&live::MODE),
    #[cfg(not(feature = "amqp"))]
    live: LiveSupport::NeedsFeature { feature: "amqp", schemes: URL_SCHEMES },
    import: Some(&import::IMPORTER),
};
