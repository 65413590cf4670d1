//! RocketMQ, with its classic push consumer.

pub mod client;
mod lints;
pub mod protocol;
mod remedies;
pub mod server;
pub mod settings;
mod terms;

use self::settings::RocketMqGroup;
use super::{Definition, GroupLimits, LiveSupport, log};

use crate::engine::sim::simulate;

pub static DEFINITION: Definition = Definition {
    dialect: &settings::DIALECT,
    simulate: |scenario, watch, diagnose| {
        simulate(
            scenario,
            |ctx| (client::RocketMqClient::new(ctx), server::RocketMq::new(ctx, client::PRODUCER)),
            watch,
            diagnose,
        )
    },
    capacity: log::capacity::capacity,
    group_limits: |_, consumer| GroupLimits {
        is_orderly: consumer.own::<RocketMqGroup>().orderly,
        sets_failures_aside: !consumer.own::<RocketMqGroup>().orderly,
        ..GroupLimits::NONE
    },
    usual_node: log::capacity::usual_node,
    lints: lints::RULES,
    remedies: remedies::remedies,
    terms: terms::TERMS,
    partition: "queue",
    live: LiveSupport::None,
    import: None,
};
