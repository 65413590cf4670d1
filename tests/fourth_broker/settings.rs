//! The FIFO's keys, and the shared ones that it refuses.

use crate::base::time::NEVER;
use crate::scenario::key::KeyTable;
use crate::scenario::keys::autoscale::KIND;
use crate::scenario::keys::event::{PURGE, REPLAY, RESTART};
use crate::scenario::read::{Read, Table, read_each};
use crate::scenario::types::{Holds, Whole};
use crate::scenario::{Dialect, Kind, Queue, UNLIMITED, Via};

crate::keys! {
    mod top "top" {
        /// A queue with no limits.
        FIFO "fifo": () = Holds::NamedTables(&NO_KEYS);
    }

    mod consumer "consumer" {
        /// The most messages that an instance holds unacked
        WINDOW "window": u64 = Whole(1, 1000), default("1");
    }
}

static NO_KEYS: KeyTable = KeyTable { name: "fifo", rows: &[] };

pub static DIALECT: Dialect = Dialect {
    kind: Kind::new("fifo", "Plain FIFO"),
    keys: &[&top::TABLE, &consumer::TABLE],
    defaults: &[],
    destinations: "fifo",
    implicit_destination: |_, _| None,
    retries_via: &[Via::Sleep],
    message_mebibytes_max: |_| 1,
    broker: |_, _| Ok(()),
    topology: |top, scenario| read_each(&top.section(&top::FIFO)?, queue).map(|queues| scenario.queues = queues),
    route: |_| Ok(None),
    producer: |_, _, _| Ok(()),
    consumer: |table, consumer, _| table.get(&consumer::WINDOW).map(|window| consumer.prefetch = window),
    scaling_rule: |table, _, _| Err(table.problem(&KIND, "a FIFO has no autoscaler")),
    after_consumers: |_, _| Ok(()),
    reread: |_, _, _, _| Ok(()),
    event: |table, _, _| table.refuse(&[&RESTART, &PURGE, &REPLAY], "a FIFO cannot do this"),
    after_events: |_, _| Ok(()),
};

fn queue(table: &Table) -> Read<Queue> {
    Ok(Queue {
        name: table.name(),
        rate: f64::INFINITY,
        ttl: NEVER,
        expires: NEVER,
        max_length: UNLIMITED,
        max_bytes: UNLIMITED,
        shards: 1,
        ..Queue::default()
    })
}
