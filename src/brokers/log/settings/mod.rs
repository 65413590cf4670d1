//! The settings that every broker with topics has.

pub mod keys;
mod topics;

pub use self::topics::{add_topic, form_groups, reread, topics};
use crate::brokers::log::LogProducer;
use crate::scenario::keys::consumer::{ON_FAILURE, ON_POISON};
use crate::scenario::keys::event::{REPLAY, RESTART};
use crate::scenario::keys::{Autoscaler, autoscale};
use crate::scenario::read::{Read, Table, pacing};
use crate::scenario::*;

static KEYS: [&key::KeyTable; 3] = [&keys::top::TABLE, &keys::producer::TABLE, &keys::event::TABLE];

/// The dialect of a broker that has topics and no keys of its own.
pub const fn dialect(kind: Kind) -> Dialect {
    Dialect {
        kind,
        keys: &KEYS,
        defaults: &[],
        destinations: "topic",
        implicit_destination: |_, _| None,
        retries_via: &[Via::Sleep, Via::Republish],
        message_mebibytes_max: |_| 1,
        broker: |_, _| Ok(()),
        topology: topics,
        route: |_| Ok(None),
        producer: |table, settings, _| producer(table, settings, LogProducer::default()),
        consumer,
        scaling_rule,
        after_consumers: |top, scenario| form_groups(top, scenario, |_, _| Ok(None)),
        reread,
        event,
        after_events: topics::declare_added_partitions,
    }
}

/// Adds the shared keys to a broker's `own`.
pub fn producer(table: &Table, producer: &mut Producer, own: LogProducer) -> Read<()> {
    if producer.keys.is_none() {
        table.refuse_idle(
            &[&keys::producer::ROUTE],
            &crate::scenario::keys::producer::KEYS,
            "its messages have no `keys`",
        )?;
    }
    producer.own =
        Own::new(LogProducer { spreads: table.get_if(producer.keys.is_some(), &keys::producer::ROUTE)?, ..own });
    Ok(())
}

pub fn consumer(table: &Table, consumer: &mut Consumer, _: &Scenario) -> Read<()> {
    (consumer.finishes_fetched, consumer.events_kill) = (true, true);
    for (key, disposal) in [(&ON_FAILURE, Some(consumer.on_failure)), (&ON_POISON, consumer.on_poison)] {
        if disposal == Some(Disposal::Forget) {
            let problem = table.invalid(key, "on a log, a later commit covers a record that was never acked");
            return Err(problem.help("write \"ack\" to skip it"));
        }
    }
    Ok(())
}

pub fn scaling_rule(table: &Table, consumer: &Consumer, scenario: &Scenario) -> Read<ScalingRule> {
    match table.get(&autoscale::KIND)? {
        Autoscaler::Kubernetes => match pacing::kubernetes(table, consumer, scenario)? {
            rule if rule.metric == ScalingMetric::Ready => {
                Err(table.invalid(&autoscale::METRIC, "a group's lag does not tell ready records from those in hand"))
            }
            rule => Ok(ScalingRule::Kubernetes(rule)),
        },
        Autoscaler::Spring => Err(table.problem(&autoscale::KIND, "this is Spring AMQP's rule, for RabbitMQ")),
    }
}

pub fn event(table: &Table, event: &mut Event, scenario: &Scenario) -> Read<()> {
    use keys::event::REWIND;
    use keys::rewind::{CONSUMER, TO};
    event.rewind =
        table.nested(&REWIND, |table| Ok(Rewind { consumer: table.get(&CONSUMER)?, to: table.get(&TO)? }))?;
    if event.rewind.is_some_and(|rewind| rewind.to > event.at) {
        return Err(
            table.problem(&REWIND, "`to` is a time since the start of the run, and must not be later than `at`")
        );
    }
    if event.restart == Some(Restart::PowerLoss) {
        let message = "what a log loses with the power depends on what is on disk, which is not modelled";
        return Err(table.problem(&RESTART, message));
    }
    if event.replay.is_some_and(|replay| scenario.consumers_of(replay.from).next().is_some()) {
        return Err(table.problem(&REPLAY, "a group reads this topic").help("to have it read again, use `rewind`"));
    }
    Ok(())
}
