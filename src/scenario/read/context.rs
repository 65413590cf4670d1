//! What all the tables of one scenario share while it is read.

use std::cell::{OnceCell, RefCell};

use super::Read;
use crate::base::path::Path;
use crate::base::stamp::StartTime;
use crate::recorded::Noted;
use crate::scenario::data::DataFiles;
use crate::scenario::keys::{broker, cluster, event, top};
use crate::scenario::tree::Node;
use crate::scenario::{Dialect, Dialects, values};

pub struct Context<'a> {
    pub root: &'a Node,
    pub data: &'a DataFiles,
    pub dialects: &'a Dialects,
    /// The one that the file is written in.
    pub dialect: &'static Dialect,
    pub(super) defaults: RefCell<Vec<(Path, String)>>,
    pub(super) idle: RefCell<Vec<Path>>,
    pub(super) notes: RefCell<indexmap::IndexSet<String>>,
    start_time: OnceCell<Read<StartTime>>,
    restarts_broker: bool,
}

impl<'a> Context<'a> {
    pub(super) fn new(root: &'a Node, data: &'a DataFiles, dialects: &'a Dialects) -> Read<Self> {
        let kind = root.get(top::BROKER.name).and_then(|table| table.get(broker::KIND.name));
        let dialect = kind.map_or(Ok(dialects.default_dialect()), |node| dialects.named(node))?;
        let events = root.get(top::EVENT.name).and_then(Node::entries);
        let takes_it_down = |table: &Node| {
            [event::RESTART.name, cluster::event::FAIL_NODE.name].iter().any(|key| table.get(key).is_some())
        };
        let restarts_broker = events.is_some_and(|events| events.values().any(takes_it_down));
        Ok(Self {
            root,
            data,
            dialects,
            dialect,
            defaults: RefCell::default(),
            idle: RefCell::default(),
            notes: RefCell::default(),
            start_time: OnceCell::new(),
            restarts_broker,
        })
    }

    /// Leaves the defaults that `read` uses out of the list.
    pub fn without_listing<T>(&self, read: impl FnOnce() -> T) -> T {
        let listed = self.defaults.borrow().len();
        let value = read();
        self.defaults.borrow_mut().truncate(listed);
        value
    }

    pub fn start_time(&self) -> Read<StartTime> {
        self.start_time.get_or_init(|| super::clock::start_time(self)).clone()
    }

    /// Adds a sentence for reports, on how a data file was read.
    pub(super) fn note(&self, note: String) {
        self.notes.borrow_mut().insert(note);
    }

    /// The value, once its notes have been added.
    pub fn noted<T>(&self, read: Noted<T>) -> T {
        read.notes.into_iter().for_each(|note| self.note(note));
        read.value
    }

    pub fn restarts_broker(&self) -> bool {
        self.restarts_broker
    }

    /// The index of the `section` table whose name `node` holds.
    pub fn find(&self, section: &str, node: &Node) -> Read<usize> {
        let name = values::text(node)?;
        // A topic has the index of its first queue.
        let section = if section == "queue" { self.dialect.destinations } else { section };
        if section == self.dialect.destinations
            && let Some(index) = (self.dialect.implicit_destination)(self.root, &name)
        {
            return Ok(index);
        }
        let entries = self.root.get(section).and_then(Node::entries);
        entries.and_then(|entries| entries.get_index_of(&name)).ok_or_else(|| {
            node.problem(format!("there is no {section} named `{name}`"))
                .suggest(&name, entries.into_iter().flat_map(|entries| entries.keys()))
                .help(format!("to add it, write [{}]", Path::new(&[section, &name])))
        })
    }
}
