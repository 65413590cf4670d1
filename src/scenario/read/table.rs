//! Reads one table of settings: refuses unknown keys, applies defaults and notes which were relied on.

use std::cell::RefCell;
use std::fmt::Display;

use super::{Context, Read, unknown};
use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::scenario::key::{Absent, Key, KeyRow, KeyTable};
use crate::scenario::tree::{Node, Position};
use crate::scenario::types::ValueType;
use crate::scenario::values;

const NAME_BYTES_MAX: usize = 255;
const NAMES_MAX: usize = 10_000;

pub struct Table<'a> {
    pub path: Path,
    /// `None` if the file leaves the table out.
    pub written: Option<&'a Node>,
    pub context: &'a Context<'a>,
    pub(super) keys: &'static KeyTable,
    /// The keys read so far, and where each stands in the list of defaults.
    positions: RefCell<Vec<(&'static str, usize)>>,
}

impl<'a> Table<'a> {
    /// A table that is absent has all its defaults.
    pub fn open(
        context: &'a Context<'a>,
        path: Path,
        written: Option<&'a Node>,
        keys: &'static KeyTable,
    ) -> Read<Self> {
        let table = Self { path, written, context, keys, positions: RefCell::default() };
        let Some(node) = written else { return Ok(table) };
        let entries = node.entries().ok_or_else(|| node.problem(format!("`{}` must be a table", table.path)))?;
        let mut first_foreign = None;
        for (key, node) in entries.iter().filter(|(key, _)| !context.dialect.rows(keys).any(|row| row.name == *key)) {
            let foreign = unknown::foreign(&table, key).ok_or_else(|| unknown::unknown(&table, key, node))?;
            first_foreign.get_or_insert(foreign);
        }
        first_foreign.map_or(Ok(table), Err)
    }

    pub fn name(&self) -> String {
        self.path.last().into()
    }

    pub fn node(&self, key: &KeyRow) -> Option<&'a Node> {
        debug_assert!(self.context.dialect.rows(self.keys).any(|row| row.is(key)), "{key:?} is not in {}", self.path);
        self.written?.get(key.name)
    }

    pub fn has(&self, key: &KeyRow) -> bool {
        self.node(key).is_some()
    }

    /// A problem with `key`, shown on its line, or on the table's if it is absent.
    pub fn problem(&self, key: &KeyRow, message: impl Display) -> Problem {
        self.problem_at(key.name, message)
    }

    pub(super) fn problem_at(&self, key: &str, message: impl Display) -> Problem {
        let node = self.written.map_or(self.context.root, |table| table.get(key).unwrap_or(table));
        node.key_origin.problem(format!("{}: {message}", self.path.child(key)))
    }

    /// As [`Self::problem`], but it marks the value and not the key.
    pub fn invalid(&self, key: &KeyRow, message: impl Display) -> Problem {
        let problem = self.problem(key, message);
        Problem { origin: self.node(key).map(|node| node.origin.clone()).or(problem.origin), ..problem }
    }

    /// The value of `key`, or its default. A key with no default is required.
    pub fn get<T>(&self, key: &Key<T>) -> Read<T> {
        self.get_as(key, key.value_type, None)
    }

    /// The value of `key`, or a default, written as TOML, that depends on other settings.
    pub fn get_or<T>(&self, key: &Key<T>, default: &str) -> Read<T> {
        self.get_as(key, key.value_type, Some(default))
    }

    /// As [`Self::get`], but a default is listed only if the run `relies` on it.
    pub fn get_if<T>(&self, relies: bool, key: &Key<T>) -> Read<T> {
        if relies { self.get(key) } else { self.context.without_listing(|| self.get(key)) }
    }

    /// For a key whose range depends on other settings.
    pub fn get_as<T>(&self, key: &KeyRow, value_type: &dyn ValueType<Value = T>, default: Option<&str>) -> Read<T> {
        self.note_position(key);
        if let Some(value) = self.optional_as(key, value_type)? {
            return Ok(value);
        }
        let node = match (self.own_default(key).or(default), key.absent) {
            (Some(default), _) | (None, Absent::Default(default)) => self.list_default(key, default)?,
            (None, Absent::Off(value)) => self.parse(value)?,
            (None, Absent::Optional | Absent::Required) => return Err(self.problem(key, "this setting is required")),
        };
        value_type.read(&node, self.context)
    }

    /// The value of `key`, if it is written.
    pub fn optional<T>(&self, key: &Key<T>) -> Read<Option<T>> {
        self.optional_as(key, key.value_type)
    }

    pub fn optional_as<T>(&self, key: &KeyRow, value_type: &dyn ValueType<Value = T>) -> Read<Option<T>> {
        let path = || self.path.child(key.name);
        let name = |problem: Problem| Problem { message: format!("{}: {}", path(), problem.message), ..problem };
        self.node(key).map(|node| value_type.read(node, self.context).map_err(name)).transpose()
    }

    fn own_default(&self, key: &KeyRow) -> Option<&'static str> {
        (self.context.dialect.defaults.iter().find(|default| default.key.is(key))?.value)(self)
    }

    fn parse(&self, toml: &str) -> Read<Node> {
        Node::parse_value(toml, Position::Settings, &self.context.root.origin)
    }

    fn list_default(&self, key: &KeyRow, toml: &str) -> Read<Node> {
        let node = self.parse(toml)?;
        self.context.defaults.borrow_mut().push((self.path.child(key.name), node.to_string()));
        Ok(node)
    }

    fn note_position(&self, key: &KeyRow) {
        self.positions.borrow_mut().push((key.name, self.context.defaults.borrow().len()));
    }

    /// Lists the defaults that `read` uses ahead of a key that has been read. Reports list defaults in the order of
    /// reading, which would otherwise put a broker's own keys after all the shared ones.
    pub fn listing_before<T>(&self, key: &KeyRow, read: impl FnOnce() -> Read<T>) -> Read<T> {
        let start = self.context.defaults.borrow().len();
        let value = read()?;
        let (mut defaults, mut positions) = (self.context.defaults.borrow_mut(), self.positions.borrow_mut());
        let index = positions.iter().position(|read| read.0 == key.name).expect("the key has been read");
        let added = defaults.len() - start;
        defaults[positions[index].1..].rotate_right(added);
        positions[index..].iter_mut().for_each(|later| later.1 += added);
        Ok(value)
    }

    pub fn refuse(&self, keys: &[&KeyRow], reason: &str) -> Read<()> {
        keys.iter().find(|key| self.has(key)).map_or(Ok(()), |key| Err(self.problem(key, reason)))
    }

    /// Refuses `keys`, which the value of `cause` leaves without effect. A variant may change `cause` and leave behind
    /// keys that the base needs.
    pub fn refuse_idle(&self, keys: &[&KeyRow], cause: &KeyRow, reason: &str) -> Read<()> {
        let cause_overrides = self.node(cause).is_some_and(|node| node.overriding);
        let idle = keys.iter().find(|key| self.node(key).is_some_and(|node| node.overriding || !cause_overrides));
        let written = keys.iter().filter(|key| self.has(key));
        self.context.idle.borrow_mut().extend(written.map(|key| self.path.child(key.name)));
        idle.map_or(Ok(()), |key| Err(self.problem(key, format!("this has no effect, because {reason}"))))
    }

    pub fn child(&self, key: &KeyRow) -> Read<Table<'a>> {
        Self::open(self.context, self.path.child(key.name), self.node(key), inner(key))
    }

    /// Reads the table at `key`, if there is one or the broker has a default for it.
    pub fn nested<T>(&self, key: &KeyRow, read: impl FnOnce(&Table) -> Read<T>) -> Read<Option<T>> {
        self.note_position(key);
        if self.has(key) {
            return read(&self.child(key)?).map(Some);
        }
        let Some(default) = self.own_default(key) else { return Ok(None) };
        let node = self.list_default(key, default)?;
        let table = Table::open(self.context, self.path.child(key.name), Some(&node), inner(key))?;
        self.context.without_listing(|| read(&table)).map(Some)
    }

    /// The tables in the list at `key`.
    pub fn items(&self, key: &KeyRow) -> Read<Vec<Table<'a>>> {
        let items = self.node(key).map_or(&[][..], values::list).iter().enumerate();
        let path = |index: usize| self.path.child(key.name).join(&index.to_string());
        items.map(|(index, item)| Self::open(self.context, path(index), Some(item), inner(key))).collect()
    }

    /// The named tables of a section, in file order.
    pub fn section(&self, key: &KeyRow) -> Read<Vec<Table<'a>>> {
        let (section, Some(node)) = (key.name, self.node(key)) else { return Ok(Vec::new()) };
        let unnamed = |node: &Node| {
            node.key_origin.problem(format!("each {section} needs a name")).help(format!("write [{section}.NAME]"))
        };
        let entries = node.entries().ok_or_else(|| unnamed(node))?;
        if entries.len() > NAMES_MAX {
            return Err(self.problem(key, format!("the limit is {NAMES_MAX} of these")));
        }
        let open = |(name, node): (&String, &'a Node)| match name.len() {
            _ if node.entries().is_none() => Err(unnamed(node)),
            1..=NAME_BYTES_MAX => Self::open(self.context, Path::new(&[section, name]), Some(node), inner(key)),
            _ => Err(node.key_origin.problem(format!("a name must be 1 to {NAME_BYTES_MAX} bytes long"))),
        };
        entries.iter().map(open).collect()
    }
}

fn inner(key: &KeyRow) -> &'static KeyTable {
    key.inner().expect("the key holds a table")
}
