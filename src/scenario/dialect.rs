//! What one kind of broker adds to the scenario format.

use std::collections::BTreeSet;

use super::key::{KeyRow, KeyTable};
use super::read::{Read, Table};
use super::tree::Node;
use super::variable::Owner;
use super::*;

/// Reads a broker's own keys into something whose shared keys have been read, and applies the broker's own rules.
pub type Complete<T> = fn(&Table, &mut T, &Scenario) -> Read<()>;
/// Works on the whole scenario, given the file's top level.
pub type Stage = fn(&Table, &mut Scenario) -> Read<()>;
/// Where a producer sends, and with which routing key.
pub type ProducerRoute = (Place, String);

/// One broker's keys, defaults and limits. Its functions are called in the order in which they are listed.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub kind: Kind,
    /// The keys that it adds to shared tables. Tables of its own hang from these.
    pub keys: &'static [&'static KeyTable],
    pub defaults: &'static [OwnDefault],
    /// The section that `to` and `from` refer to.
    pub destinations: &'static str,
    /// Given the file and a name, the index of a destination that the broker makes itself.
    pub implicit_destination: fn(&Node, &str) -> Option<usize>,
    pub retries_via: &'static [Via],
    pub message_mebibytes_max: fn(&Broker) -> u64,

    pub broker: fn(&Table, &mut Broker) -> Read<()>,
    /// Reads its queues, exchanges or topics.
    pub topology: Stage,
    /// A producer's route, if it has one other than `to`.
    pub route: fn(&Table) -> Read<Option<ProducerRoute>>,
    pub producer: Complete<Producer>,
    pub consumer: Complete<Consumer>,
    /// Reads the rule in an `autoscale` table.
    pub scaling_rule: fn(&Table, &Consumer, &Scenario) -> Read<ScalingRule>,
    /// Adds the queues that the consumers need.
    pub after_consumers: Stage,
    /// Reads again the queue or topic of this index, as an event has changed it.
    pub reread: fn(&Table, Owner, usize, &mut Scenario) -> Read<()>,
    pub event: Complete<Event>,
    /// Makes room for what events add.
    pub after_events: Stage,
}

/// A broker's own default for a shared key.
pub struct OwnDefault {
    pub key: &'static KeyRow,
    /// For the reference.
    pub in_words: &'static str,
    /// As TOML, or `None` where the shared default applies.
    pub value: fn(&Table) -> Option<&'static str>,
}

impl Dialect {
    /// The shared keys of a table, and its own.
    pub fn rows(&self, table: &'static KeyTable) -> impl Iterator<Item = &'static KeyRow> + use<> {
        table.rows.iter().copied().chain(self.own_rows(table))
    }

    fn own_rows(&self, table: &'static KeyTable) -> impl Iterator<Item = &'static KeyRow> + use<> {
        self.keys.iter().filter(move |own| own.name == table.name).flat_map(|own| own.rows).copied()
    }
}

/// Every dialect that a file may be written in. The first is the default.
#[derive(Clone)]
pub struct Dialects(Vec<&'static Dialect>);

impl Dialects {
    pub fn new(dialects: impl IntoIterator<Item = &'static Dialect>) -> Self {
        Self(dialects.into_iter().collect())
    }

    pub fn all(&self) -> &[&'static Dialect] {
        &self.0
    }

    pub fn default_dialect(&self) -> &'static Dialect {
        self.0[0]
    }

    pub fn named(&self, node: &Node) -> Read<&'static Dialect> {
        values::choice(node, &Vec::from_iter(self.0.iter().map(|&dialect| (dialect.kind.name(), dialect))))
    }

    /// The keys that a table has in any dialect, each once.
    pub fn rows(&self, table: &'static KeyTable) -> Vec<&'static KeyRow> {
        let mut rows = table.rows.to_vec();
        for row in self.0.iter().flat_map(|dialect| dialect.own_rows(table)) {
            if !rows.iter().any(|known| known.is(row)) {
                rows.push(row);
            }
        }
        rows
    }

    /// The brokers that have a key of this table for which `test` holds.
    pub fn kinds_with(&self, table: &'static KeyTable, test: impl Fn(&KeyRow) -> bool) -> Vec<Kind> {
        self.0.iter().filter(|dialect| dialect.rows(table).any(&test)).map(|dialect| dialect.kind).collect()
    }

    /// Every kind of table in any dialect, each once.
    pub fn tables(&self) -> Vec<&'static KeyTable> {
        let (mut tables, mut names, mut next) = (vec![&keys::top::TABLE], BTreeSet::new(), 0);
        while let Some(&table) = tables.get(next) {
            let inner = self.rows(table).into_iter().filter_map(KeyRow::inner);
            tables.extend(inner.filter(|inner| names.insert(inner.name)));
            next += 1;
        }
        tables
    }

    /// The names of all keys of all tables.
    pub fn key_names(&self) -> BTreeSet<&'static str> {
        self.tables().into_iter().flat_map(|table| self.rows(table)).map(|row| row.name).collect()
    }
}

impl std::fmt::Debug for Dialects {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(|dialect| dialect.kind.name())).finish()
    }
}
