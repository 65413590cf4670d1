//! A plain in-memory FIFO. It shows that a broker costs one folder and one entry in `brokers::ALL`.
//!
//! `src/brokers/mod.rs` includes it in the library's unit tests only.

mod server;
mod settings;
mod tests;

use crate::brokers::lint::{Flaw, requeuers};
use crate::brokers::{Definition, GroupLimits, LiveSupport};
use crate::engine::broker::PassThrough;
use crate::engine::sim::simulate;
use crate::scenario::Scenario;

pub static DEFINITION: Definition = Definition {
    dialect: &settings::DIALECT,
    simulate: |scenario, watch, diagnose| {
        simulate(scenario, |ctx| (PassThrough::default(), server::Fifo::new(ctx)), watch, diagnose)
    },
    capacity: |scenario, consumer| {
        let each = consumer.threads.min(consumer.prefetch) as f64 / scenario.attempt_seconds(consumer);
        scenario.instances_of(consumer) * each
    },
    group_limits: |_, _| GroupLimits::NONE,
    usual_node: crate::brokers::log::capacity::usual_node,
    lints: &[("unlimited-requeue", unlimited_requeue)],
    remedies: |_| Vec::new(),
    terms: &[],
    partition: "queue",
    live: LiveSupport::None,
    import: None,
};

fn unlimited_requeue(scenario: &Scenario) -> Vec<Flaw> {
    let flaws = requeuers(scenario).map(|(consumer, key)| {
        let cause = format!("a FIFO gives `{}` a failing message for ever", consumer.name);
        Flaw::new(&["consumer", &consumer.name, key], cause, "reject it")
    });
    flaws.collect()
}
