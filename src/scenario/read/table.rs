//! Reads one table of settings: refuses unknown keys, applies defaults and notes which were relied on.

use std::cell::RefCell;

use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::base::random::TimeTaken;
use crate::scenario::data::DataFiles;
use crate::scenario::keys::{self, Keys};
use crate::scenario::tree::{Node, Position, Value};
use crate::scenario::{Kind, values};

pub type Read<T> = Result<T, Problem>;

const NAME_BYTES_MAX: usize = 255;
const NAMES_MAX: usize = 10_000;

/// What all the tables of one scenario share.
pub struct Context<'a> {
    pub root: &'a Node,
    pub data: &'a DataFiles,
    pub defaults: RefCell<Vec<(Path, String)>>,
    pub kind: Kind,
    restarts_broker: bool,
}

pub struct Table<'a> {
    pub path: Path,
    node: Option<&'a Node>,
    keys: &'static Keys,
    pub context: &'a Context<'a>,
}

impl<'a> Table<'a> {
    /// A table that is absent has all its defaults.
    pub fn open(context: &'a Context<'a>, path: Path, node: Option<&'a Node>, keys: &'static Keys) -> Read<Self> {
        let table = Self { path, node, keys, context };
        let Some(node) = node else { return Ok(table) };
        let entries = node.entries().ok_or_else(|| node.problem(format!("`{}` must be a table", table.path)))?;
        if let Some((key, node)) = entries.iter().find(|(key, _)| !keys.names().any(|known| known == *key)) {
            return Err(table.unknown(key, node));
        }
        entries.keys().find(|key| !keys.offers(key, context.kind)).map_or(Ok(()), |key| Err(table.foreign(key)))?;
        Ok(table)
    }

    fn foreign(&self, key: &str) -> Problem {
        let owners = Kind::NAMES.iter().filter(|kind| self.keys.offers(key, kind.1));
        let owners = Vec::from_iter(owners.map(|kind| format!("kind = \"{}\"", kind.0))).join(" or ");
        let problem = self.problem(key, format!("{} has no such setting", self.context.kind.product()));
        problem.help(format!("remove or `unset` it, or write {owners} in [broker]"))
    }

    fn unknown(&self, key: &str, node: &Node) -> Problem {
        let place = if self.path.0.is_empty() { "at the top level".into() } else { format!("in [{}]", self.path) };
        let problem = node.key_origin.problem(format!("unknown key `{key}` {place}"));
        if let Some(ours) = self.keys.translate(key) {
            return problem.help(match node.value {
                Value::Integer(millis @ 1..) if ["ttl", "expires", "base", "cap"].contains(&ours) => {
                    let span = std::time::Duration::from_millis(millis as u64);
                    format!("write {ours} = \"{}\"", humantime::format_duration(span))
                }
                _ => format!("write {ours} = {node}"),
            });
        }
        if let Some(name) = self.dotted_name(key, node) {
            return problem.help(format!("a name with dots in it needs quotes: [{name}]"));
        }
        if !self.path.0.is_empty() && keys::TOP.names().any(|name| name == key) {
            return problem.help(format!("`{key}` belongs at the top of the file, before the first [table]"));
        }
        if self.keys.names().any(|name| name == "set") && keys::TOP.names().any(|name| key.starts_with(name)) {
            return problem.help("changes go under `set`, as in set.consumer.NAME.instances = 4");
        }
        problem.suggest(key, self.keys.names())
    }

    /// The table header that was probably meant, when TOML has split a dotted name into nested tables.
    fn dotted_name(&self, key: &str, mut node: &Node) -> Option<Path> {
        let [section, name] = &self.path.0[..] else { return None };
        let mut name = format!("{name}.{key}");
        node.entries().filter(|_| !self.keys.names().any(|known| strsim::damerau_levenshtein(known, key) <= 1))?;
        while let Some((key, inner)) = node.entries()?.first()
            && inner.entries().is_some()
            && !self.keys.names().any(|known| known == key)
        {
            name = format!("{name}.{key}");
            node = inner;
        }
        Some(Path::new(&[section, &name]))
    }

    pub fn name(&self) -> String {
        self.path.last().into()
    }

    pub fn node(&self, key: &str) -> Option<&'a Node> {
        debug_assert!(self.keys.names().any(|name| name == key), "{key} is not declared");
        self.node?.get(key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.node(key).is_some()
    }

    /// A problem with `key`, shown on its line, or on the table's if it is absent.
    pub fn problem(&self, key: &str, message: impl std::fmt::Display) -> Problem {
        let node = self.node(key).or(self.node).unwrap_or(self.context.root);
        node.key_origin.problem(format!("{}: {message}", self.path.child(key)))
    }

    pub fn optional<T>(&self, key: &str, read: impl FnOnce(&Node) -> Read<T>) -> Read<Option<T>> {
        let name =
            |problem: Problem| Problem { message: format!("{}: {}", self.path.child(key), problem.message), ..problem };
        self.node(key).map(|node| read(node).map_err(name)).transpose()
    }

    /// The value of `key`, or its declared default. A key with no default is required.
    pub fn get<T>(&self, key: &str, read: impl Fn(&Node) -> Read<T>) -> Read<T> {
        match self.keys.default_of(key) {
            Some(default) => self.get_or(key, default, read),
            None => self.optional(key, read)?.ok_or_else(|| self.problem(key, "this setting is required")),
        }
    }

    /// The value of `key`, or a default, written as TOML, that depends on other settings.
    pub fn get_or<T>(&self, key: &str, default: &str, read: impl Fn(&Node) -> Read<T>) -> Read<T> {
        if let Some(value) = self.optional(key, &read)? {
            return Ok(value);
        }
        let node = Node::parse_value(default, Position::Settings, &self.context.root.origin)?;
        if self.keys.offers(key, self.context.kind) {
            self.context.defaults.borrow_mut().push((self.path.child(key), node.to_string()));
        }
        read(&node)
    }

    /// As [`Self::get`], but a default is listed only if the run `relies` on it.
    pub fn get_if<T>(&self, relies: bool, key: &str, read: impl Fn(&Node) -> Read<T>) -> Read<T> {
        if relies { self.get(key, read) } else { self.context.without_listing(|| self.get(key, read)) }
    }

    pub fn choice<T: Copy>(&self, key: &str, options: &[(&str, T)]) -> Read<T> {
        self.get(key, |node| values::choice(node, options))
    }

    /// A share that is 0 unless set.
    pub fn chance(&self, key: &str) -> Read<f64> {
        Ok(self.optional(key, values::share)?.unwrap_or(0.0))
    }

    /// A flag that is off unless set.
    pub fn switch(&self, key: &str) -> Read<bool> {
        Ok(self.optional(key, values::flag)?.unwrap_or(false))
    }

    pub fn time_taken(&self, key: &str) -> Read<TimeTaken> {
        self.get(key, |node| values::time_taken(node, |setting| self.context.data.samples(setting)))
    }

    /// The index of the `section` table that `key` names.
    pub fn reference(&self, key: &str, section: &str) -> Read<Option<usize>> {
        self.optional(key, |node| self.context.find(section, node))
    }

    pub fn refuse(&self, keys: &[&str], reason: &str) -> Read<()> {
        keys.iter().find(|key| self.has(key)).map_or(Ok(()), |key| Err(self.problem(key, reason)))
    }

    /// Refuses `keys`, which the value of `cause` leaves without effect. A variant may change `cause` and leave behind
    /// keys that the base needs.
    pub fn refuse_idle(&self, keys: &[&str], cause: &str, reason: &str) -> Read<()> {
        let cause_overrides = self.node(cause).is_some_and(|node| node.overriding);
        let idle = keys.iter().find(|key| self.node(key).is_some_and(|node| node.overriding || !cause_overrides));
        idle.map_or(Ok(()), |key| Err(self.problem(key, format!("this has no effect, because {reason}"))))
    }

    pub fn child(&self, key: &str, keys: &'static Keys) -> Read<Table<'a>> {
        Self::open(self.context, self.path.child(key), self.node(key), keys)
    }

    /// Reads the table at `key`, if there is one.
    pub fn nested<T>(&self, key: &str, keys: &'static Keys, read: impl FnOnce(&Self) -> Read<T>) -> Read<Option<T>> {
        self.has(key).then(|| read(&self.child(key, keys)?)).transpose()
    }

    /// The tables in the list at `key`.
    pub fn items(&self, key: &str, keys: &'static Keys) -> Read<Vec<Table<'a>>> {
        let items = self.node(key).map_or(&[][..], values::list).iter().enumerate();
        let open =
            |(index, item)| Self::open(self.context, self.path.child(key).join(&format!("{index}")), Some(item), keys);
        items.map(open).collect()
    }

    /// The named tables of a section, in file order.
    pub fn section(&self, section: &str, keys: &'static Keys) -> Read<Vec<Table<'a>>> {
        let Some(node) = self.node(section) else { return Ok(Vec::new()) };
        let unnamed = |node: &Node| {
            node.key_origin.problem(format!("each {section} needs a name")).help(format!("write [{section}.NAME]"))
        };
        let entries = node.entries().ok_or_else(|| unnamed(node))?;
        if entries.len() > NAMES_MAX {
            return Err(self.problem(section, format!("the limit is {NAMES_MAX} of these")));
        }
        let open = |(name, node): (&String, &'a Node)| match name.len() {
            _ if node.entries().is_none() => Err(unnamed(node)),
            1..=NAME_BYTES_MAX => Self::open(self.context, Path::new(&[section, name]), Some(node), keys),
            _ => Err(node.key_origin.problem(format!("a name must be 1 to {NAME_BYTES_MAX} bytes long"))),
        };
        entries.iter().map(open).collect()
    }
}

impl<'a> Context<'a> {
    pub fn new(root: &'a Node, data: &'a DataFiles) -> Read<Self> {
        let kind = root.get("broker").and_then(|broker| broker.get("kind"));
        let kind = kind.map(|node| values::choice(node, &Kind::NAMES)).transpose()?.unwrap_or_default();
        let events = root.get("event").and_then(Node::entries);
        let restarts_broker = events.is_some_and(|events| events.values().any(|event| event.get("restart").is_some()));
        Ok(Self { root, data, defaults: RefCell::default(), kind, restarts_broker })
    }

    /// Leaves the defaults that `read` uses out of the list.
    pub fn without_listing<T>(&self, read: impl FnOnce() -> T) -> T {
        let listed = self.defaults.borrow().len();
        let value = read();
        self.defaults.borrow_mut().truncate(listed);
        value
    }

    /// RocketMQ's dead-letter topics come after the file's own, in the order of their consumers.
    fn find_dead_letter_topic(&self, name: &str) -> Option<usize> {
        let consumer = name.strip_prefix("%DLQ%").filter(|_| self.kind == Kind::RocketMq)?;
        let topics = self.root.get("topic").and_then(Node::entries).map_or(0, |topics| topics.len());
        Some(topics + self.root.get("consumer")?.entries()?.get_index_of(consumer)?)
    }

    pub fn restarts_broker(&self) -> bool {
        self.restarts_broker
    }

    /// The index of the `section` table whose name `node` holds.
    pub fn find(&self, section: &str, node: &Node) -> Read<usize> {
        let name = values::text(node)?;
        // A topic has the index of its first queue.
        let section = if section == "queue" && self.kind.is_log() { "topic" } else { section };
        if let Some(index) = self.find_dead_letter_topic(&name).filter(|_| section == "topic") {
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
