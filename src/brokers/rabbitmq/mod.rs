//! RabbitMQ, with classic and quorum queues.

mod advice;
mod capacity;
pub mod import;
mod lints;
pub mod live;
pub mod server;

use super::{Definition, GroupLimits};
use crate::engine::sim::simulate;

pub static DEFINITION: Definition = Definition {
    simulate: |scenario, watch, diagnose| simulate(scenario, server::RabbitMq::new, watch, diagnose),
    capacity: capacity::capacity,
    group_limits: |_, _| GroupLimits::NONE,
    lints: lints::RULES,
    advice: advice::advice,
    partition: "shard",
    is_measured: true,
};
