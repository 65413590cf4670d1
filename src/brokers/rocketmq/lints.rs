//! RocketMQ's own lints.

use super::settings::RocketMqGroup;
use crate::brokers::lint::{Flaw, Rule, requeuers};
use crate::brokers::log::lints;
use crate::scenario::variable::Owner;
use crate::scenario::{Consumer, Scenario, UNLIMITED};

pub const RULES: &[Rule] = &[
    ("dead-letter-cycle-endless", lints::endless_cycles),
    ("unlimited-requeue", unlimited_retries),
    ("more-consumers-than-partitions", lints::too_many_members),
    ("idle-setting", idle_batch_waits),
    ("batch-over-pull", batches_over_pulls),
];

fn idle_batch_waits(scenario: &Scenario) -> Vec<Flaw> {
    let waits = |(index, consumer): &(usize, &Consumer)| {
        consumer.own::<RocketMqGroup>().states_batch_wait || scenario.is_changed(Owner::Consumer, *index, "batch.wait")
    };
    let flaw = |(_, Consumer { name, .. }): (usize, &Consumer)| {
        let reason = "the push consumer never waits for a batch to fill";
        Flaw::idle(&["consumer", name, "batch", "wait"], reason, "set it to 0")
    };
    scenario.consumers.iter().enumerate().filter(waits).map(flaw).collect()
}

fn batches_over_pulls(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |consumer: &Consumer| {
        let (name, pull) = (&consumer.name, consumer.own::<RocketMqGroup>().pull_batch_size);

        let cause = format!("a batch of `{name}` comes from one pull, so it never has more than {pull} messages");
        let flaw = Flaw::new(&["consumer", name, "batch", "size"], cause, "lower it, or raise `pull_batch_size`");
        (consumer.own::<RocketMqGroup>().stated_batch_size > pull).then_some(flaw)
    };
    scenario.consumers.iter().filter_map(flaw).collect()
}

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
