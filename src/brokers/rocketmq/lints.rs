//! RocketMQ's own lints.

use super::settings::RocketMqGroup;
use crate::brokers::lint::{Flaw, Rule, requeuers};
use crate::brokers::log::lints;
use crate::scenario::{Consumer, Scenario, UNLIMITED};

pub const RULES: &[Rule] = &[
    ("dead-letter-cycle-endless", lints::endless_cycles),
    ("unlimited-requeue", unlimited_retries),
    ("more-consumers-than-partitions", lints::too_many_members),
];

fn unlimited_retries(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |(consumer, key): (&Consumer, &str)| {
        let (name, group) = (&consumer.name, consumer.own::<RocketMqGroup>());
        let harm = if group.orderly { "blocks its queue" } else { "never leaves" };
        let cause = format!("`{name}` retries with no limit, so a message that keeps failing {harm}");
        let flaw = Flaw::new(&["consumer", name, key], cause, "set `max_reconsume_times`");
        (group.max_reconsume_times == UNLIMITED).then_some(flaw)
    };
    requeuers(scenario).filter_map(flaw).collect()
}
