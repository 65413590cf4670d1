//! A scenario as a tree of TOML values that remember where they were written, and the edits that variants make to it.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::base::path::Path;
use crate::base::problem::{Origin, Problem, Source};

/// The top-level tables whose keys are names that the user chose.
pub const NAMED_SECTIONS: &[&str] = &[
    "exchange", "queue", "topic", "producer", "consumer", "service", "event", "variant", "window", "alert", "observed",
];

/// Settings whose table is one value, so that an override replaces it whole.
const TIME_TAKEN_KEYS: &[&str] = &["processing", "latency", "hop", "overhead", "think", "backoff"];

/// The most parts in a path, and levels in a value. A name with dots in it may have 128 parts.
pub const DEPTH_MAX: usize = 160;
/// Parsing takes up to about 200 bytes for each unit of [`parsing_cost`].
const PARSING_COST_MAX: usize = 10_000_000;

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub origin: Origin,
    /// Where the key that holds this value was written.
    pub key_origin: Origin,
    /// Whether a variant or `--set` put it here.
    pub overriding: bool,
}

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Integer(i128),
    Float(f64),
    Flag(bool),
    List(Vec<Node>),
    Table(Entries),
}

pub type Entries = IndexMap<String, Node>;

/// Which keys of a table are ours, and so may be typed in any letter case, and which are the user's names.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    Top,
    Names,
    Settings,
    Verbatim,
}

impl Position {
    pub fn normalise(self, key: &str) -> String {
        if matches!(self, Self::Top | Self::Settings) { key.to_lowercase() } else { key.into() }
    }

    pub fn below(self, key: &str) -> Self {
        match self {
            Self::Top if NAMED_SECTIONS.contains(&key) => Self::Names,
            Self::Top if key == "placeholders" => Self::Names,
            Self::Top if key == "uncertain" => Self::Verbatim,
            Self::Settings if key == "set" => Self::Top,
            Self::Settings if key == "headers" => Self::Verbatim,
            Self::Verbatim => Self::Verbatim,
            _ => Self::Settings,
        }
    }
}

impl Node {
    pub fn new(value: Value, origin: &Origin) -> Self {
        Self { value, origin: origin.clone(), key_origin: origin.clone(), overriding: false }
    }

    pub fn parse_file(source: &Arc<Source>) -> Result<Self, Problem> {
        if parsing_cost(&source.text) > PARSING_COST_MAX {
            let problem = Problem::new(format!("{} has too many values and tables to fit in memory", source.name));
            return Err(problem.help("split it into several scenarios"));
        }
        let table = DeTable::parse(&source.text).map_err(|error| {
            let origin = Origin { source: source.clone(), span: error.span().unwrap_or(0..0) };
            let problem = origin.problem(format!("{} is not valid TOML: {}", source.name, error.message()));
            let line = source.text.lines().nth(origin.line() - 1).unwrap_or_default();
            if let Some(space) = line.chars().find(|&c| !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}')) {
                let code = u32::from(space);
                return problem
                    .help(format!("this line has a no-break or other special space (U+{code:04X}); type a plain one"));
            }
            match source.text.get(origin.span).is_some_and(|text| text.starts_with(|c: char| c.is_alphanumeric())) {
                true if !error.message().contains("duplicate") => {
                    problem.help("text, and a value with a unit, needs straight quotes, as in \"30s\"")
                }
                _ => problem,
            }
        })?;
        let locate = |span| Origin { source: source.clone(), span };
        convert(&Spanned::new(0..0, DeValue::Table(table.into_inner())), Position::Top, 0, &locate)
    }

    /// A value from the command line: TOML if it reads as TOML, and otherwise text that was typed without quotes.
    pub fn parse_value(text: &str, position: Position, origin: &Origin) -> Result<Self, Problem> {
        match DeValue::parse(text.trim()) {
            Ok(value) => convert(&value, position, 0, &|_| origin.clone()),
            Err(_) => Ok(Self::new(Value::Text(text.trim().into()), origin)),
        }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        self.origin.problem(message)
    }

    pub fn entries(&self) -> Option<&Entries> {
        if let Value::Table(entries) = &self.value { Some(entries) } else { None }
    }

    /// A table's entry, or a list's item by its number.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.value {
            Value::Table(entries) => entries.get(key),
            Value::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        match &mut self.value {
            Value::Table(entries) => entries.get_mut(key),
            Value::List(items) => items.get_mut(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    pub fn at(&self, path: &[String]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn remove(&mut self, path: &[String]) -> Option<Self> {
        let (last, parents) = path.split_last()?;
        match &mut parents.iter().try_fold(self, |node, key| node.get_mut(key))?.value {
            Value::Table(entries) => entries.shift_remove(last),
            _ => None,
        }
    }

    /// Puts `value` at `path`, making any tables on the way. A table merges into one that is already there.
    pub fn set(&mut self, path: &[String], mut value: Self) {
        let Some((key, rest)) = path.split_first() else { return };
        if let Some(child) = self.get_mut(key) {
            return if rest.is_empty() { child.merge(value) } else { child.set(rest, value) };
        }
        if self.entries().is_none() {
            *self = Self::new(Value::Table(Entries::new()), &value.key_origin);
        }
        for key in rest.iter().rev() {
            let origin = value.key_origin.clone();
            value = Self::new(Value::Table(Entries::from([(key.clone(), value)])), &origin);
        }
        if let Value::Table(entries) = &mut self.value {
            entries.insert(key.clone(), value.into_override());
        }
    }

    fn merge(&mut self, value: Self) {
        match value.value {
            Value::Table(entries) if self.entries().is_some() && entries.is_empty() => {}
            _ => *self = value.into_override(),
        }
    }

    fn into_override(mut self) -> Self {
        self.overriding = true;
        if let Value::Table(entries) = &mut self.value {
            entries.values_mut().for_each(|node| *node = node.clone().into_override());
        }
        self
    }

    /// The single settings in a table of overrides that applies at `path`.
    pub fn settings(&self, path: &Path) -> Vec<(Path, &Self)> {
        let is_time_taken = path.0.len() > 2 && TIME_TAKEN_KEYS.contains(&path.last())
            || path.0.ends_with(&["broker".into(), "rtt".into()]);
        // Another file has its own columns and scale.
        let holds_a_file = matches!(&path.0[..], [_, _, .., key] if key == "rate")
            || matches!(&path.0[..], [key, _] if key == "observed");
        let is_trace = holds_a_file && self.get("trace").is_some();
        match self.entries() {
            Some(entries) if !entries.is_empty() && !is_time_taken && !is_trace => {
                entries.iter().flat_map(|(key, node)| node.settings(&path.child(key))).collect()
            }
            _ => vec![(path.clone(), self)],
        }
    }
}

/// An upper bound from the punctuation alone, because the parser cannot be stopped once it has begun.
fn parsing_cost(text: &str) -> usize {
    let cost = |byte| match byte {
        b'.' | b'{' | b'[' => 16,
        b',' | b'=' => 4,
        b']' | b'}' | b'\n' | b'\r' | b' ' | b'\t' | b'"' | b'\'' | b'#' => 1,
        _ => 0,
    };
    text.bytes().map(cost).sum::<usize>() / 2
}

fn convert(
    value: &Spanned<DeValue<'_>>,
    position: Position,
    depth: usize,
    locate: &dyn Fn(std::ops::Range<usize>) -> Origin,
) -> Result<Node, Problem> {
    let origin = locate(value.span());
    if depth > DEPTH_MAX {
        return Err(origin.problem(format!("this is nested more than the limit of {DEPTH_MAX} levels deep")));
    }
    let too_large = || origin.problem("this number is too large");
    let value = match value.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Datetime(moment) => Value::Text(moment.to_string()),
        DeValue::Boolean(flag) => Value::Flag(*flag),
        DeValue::Float(number) => Value::Float(number.as_str().parse().map_err(|_| too_large())?),
        DeValue::Integer(number) => {
            Value::Integer(i128::from_str_radix(number.as_str(), number.radix()).map_err(|_| too_large())?)
        }
        DeValue::Array(items) => {
            Value::List(items.iter().map(|item| convert(item, position, depth + 1, locate)).collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => {
            let mut in_file_order: Vec<_> = table.iter().collect();
            in_file_order.sort_by_key(|(key, _)| key.span().start);
            let mut entries = Entries::new();
            for (key, value) in in_file_order {
                let name = position.normalise(key.get_ref());
                let node = Node {
                    key_origin: locate(key.span()),
                    ..convert(value, position.below(&name), depth + 1, locate)?
                };
                add_entry(&mut entries, name, node)?;
            }
            Value::Table(entries)
        }
    };
    Ok(Node::new(value, &origin))
}

/// `[Queue.a]` and `[queue.b]` are two tables to TOML and one to us.
fn add_entry(entries: &mut Entries, key: String, node: Node) -> Result<(), Problem> {
    match (entries.get_mut(&key).map(|earlier| &mut earlier.value), node.value) {
        (None, value) => drop(entries.insert(key, Node { value, ..node })),
        (Some(Value::Table(earlier)), Value::Table(later)) => {
            later.into_iter().try_for_each(|(key, node)| add_entry(earlier, key, node))?;
        }
        _ => return Err(node.key_origin.problem(format!("`{key}` is set twice"))),
    }
    Ok(())
}

/// The value as inline TOML.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Text(text) => write!(f, "{}", serde_json::Value::from(text.as_str())),
            Value::Integer(number) => write!(f, "{number}"),
            Value::Float(number) => write!(f, "{}", toml::Value::Float(*number)),
            Value::Flag(flag) => write!(f, "{flag}"),
            Value::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
            Value::Table(entries) if entries.is_empty() => f.write_str("{}"),
            Value::Table(entries) => {
                let pairs: Vec<_> =
                    entries.iter().map(|(key, node)| format!("{} = {node}", Path::new(&[key]))).collect();
                write!(f, "{{ {} }}", pairs.join(", "))
            }
        }
    }
}
