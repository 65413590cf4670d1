//! RabbitMQ, with classic and quorum queues.

pub mod import;
pub mod live;
pub mod server;

use super::Definition;
use crate::engine::broker::PassThrough;
use crate::engine::sim::simulate;

pub static DEFINITION: Definition = Definition {
    simulate: |scenario, watch, diagnose| {
        simulate(scenario, |ctx| (PassThrough::default(), server::RabbitMq::new(ctx)), watch, diagnose)
    },
};
