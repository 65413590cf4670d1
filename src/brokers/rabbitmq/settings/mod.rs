//! RabbitMQ's own settings.

mod autoscale;
mod consumer;
mod exchange;
pub mod keys;
mod producer;
mod queue;
mod wait_queues;

use self::keys::broker::*;
use crate::base::path::Path;
use crate::scenario::dialect::OwnDefault;
use crate::scenario::keys as shared;
use crate::scenario::read::{Read, Table, cluster, read_each};
use crate::scenario::variable::Owner;
use crate::scenario::{Broker, Dialect, Kind, Place, Scenario, Version, Via};

pub const KIND: Kind = Kind::new("rabbitmq", "RabbitMQ");

const NO_DELAY_PLUGIN: &str = "the delayed-message plugin is archived and does not run on RabbitMQ 4.3";

pub static DIALECT: Dialect = Dialect {
    kind: KIND,
    keys: &[
        &keys::top::TABLE,
        &keys::broker::TABLE,
        &shared::cluster::broker::TABLE,
        &shared::cluster::event::TABLE,
        &keys::producer::TABLE,
        &keys::consumer::TABLE,
        &keys::autoscale::TABLE,
    ],
    defaults: &[OwnDefault {
        key: &shared::consumer::ON_FAILURE.row,
        in_words: "`ack` with `auto_ack`",
        value: |table| table.get(&keys::consumer::AUTO_ACK).ok()?.then_some("'ack'"),
    }],
    destinations: "queue",
    implicit_destination: |_, _| None,
    retries_via: &[
        Via::Sleep,
        Via::Timer,
        Via::Republish,
        Via::DelayQueue,
        Via::DelayTiers,
        Via::DeadLetter,
        Via::DelayedExchange,
    ],
    message_mebibytes_max: |broker| if broker.version == Version::V3_13 { 128 } else { 16 },
    broker,
    topology,
    route: producer::route,
    producer: producer::producer,
    consumer: consumer::consumer,
    scaling_rule: autoscale::rule,
    after_consumers: |top, scenario| {
        wait_queues::add(top, scenario)?;
        autoscale::check_spring_starts(top, scenario)
    },
    reread,
    event: cluster::failure,
    after_events: |_, scenario| {
        queue::declare_added_shards(scenario);
        Ok(())
    },
};

fn broker(table: &Table, broker: &mut Broker) -> Read<()> {
    broker.version = table.listing_before(&shared::broker::RTT, || table.get(&VERSION))?;
    broker.release = keys::VERSIONS.iter().find(|known| known.1 == broker.version).map(|known| known.0);
    broker.queue_rate = table.optional(&QUEUE_RATE)?;
    broker.consumer_timeout = table.get(&CONSUMER_TIMEOUT)?;
    broker.memory_limit = table.get(&MEMORY_LIMIT)?;
    broker.sync_interval = table.get_if(table.context.restarts_broker(), &SYNC_INTERVAL)?;
    broker.heartbeat = table.get(&HEARTBEAT)?;
    cluster::nodes(table, broker)
}

fn topology(top: &Table, scenario: &mut Scenario) -> Read<()> {
    let broker = top.child(&shared::top::BROKER)?;
    let (exchanges, queues) = (top.section(&keys::top::EXCHANGE)?, top.section(&keys::top::QUEUE)?);
    scenario.exchanges = read_each(&exchanges, |table| exchange::exchange(table, &scenario.broker))?;
    scenario.queues = read_each(&queues, |table| queue::queue(table, &broker, &scenario.broker))?;
    for (index, table) in queues.iter().enumerate() {
        exchange::bind(&table.items(&keys::queue::BIND)?, Place::Queue(index), &mut scenario.exchanges)?;
    }
    for (index, table) in exchanges.iter().enumerate() {
        exchange::bind(&table.items(&keys::exchange::BIND)?, Place::Exchange(index), &mut scenario.exchanges)?;
    }
    Ok(())
}

fn reread(table: &Table, _: Owner, index: usize, scenario: &mut Scenario) -> Read<()> {
    let (context, name) = (table.context, shared::top::BROKER.name);
    let broker = Table::open(context, Path::new(&[name]), context.root.get(name), &shared::broker::TABLE)?;
    scenario.queues[index] = queue::queue(table, &broker, &scenario.broker)?;
    Ok(())
}
