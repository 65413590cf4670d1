//! The types that a key's row can give it, with their ranges and choices.

use super::key::KeyTable;
use super::read::{Context, Read};
use super::tree::{Node, Value};
use super::{Kind, UNLIMITED, values};
use crate::base::random::TimeTaken;
use crate::base::time::{NEVER, Time};

pub trait ValueType: Described {
    type Value;

    fn read(&self, node: &Node, context: &Context) -> Read<Self::Value>;
}

/// What the schema and the reference need to know of a type.
pub trait Described: Sync {
    fn syntax(&self) -> Syntax {
        Syntax::Value
    }
}

pub enum Syntax {
    Value,
    Choice(Vec<&'static str>),
    /// One of these words, or a value in some other form.
    OpenChoice(Vec<&'static str>),
    /// The name of a dialect.
    BrokerKind,
    Table(&'static KeyTable),
    Tables(&'static KeyTable),
    NamedTables(&'static KeyTable),
    /// Any settings of the scenario, by their paths.
    Settings,
}

/// What a function reads from the value alone.
pub struct Plain<T>(pub fn(&Node) -> Read<T>);

pub const TEXT: Plain<String> = Plain(values::text);
pub const FLAG: Plain<bool> = Plain(values::flag);
pub const NUMBER: Plain<f64> = Plain(values::number);
pub const SHARE: Plain<f64> = Plain(values::share);
pub const RATE: Plain<f64> = Plain(values::rate);
pub const RATE_OR_UNLIMITED: Plain<f64> = Plain(values::rate_limit);
pub const BYTES: Plain<u64> = Plain(values::size);
pub const BYTES_OR_UNLIMITED: Plain<u64> = Plain(values::size_limit);
pub const TIME: Plain<Time> = Plain(values::duration);
pub const POSITIVE_TIME: Plain<Time> = Plain(values::positive_duration);
pub const TIME_OR_UNLIMITED: Plain<Time> = Plain(values::time_limit);
pub const POSITIVE_TIME_OR_UNLIMITED: Plain<Time> = Plain(values::positive_time_limit);

impl<T> Described for Plain<T> {}

impl<T> ValueType for Plain<T> {
    type Value = T;

    fn read(&self, node: &Node, _: &Context) -> Read<T> {
        self.0(node)
    }
}

/// What a function reads with the help of the rest of the file.
pub struct InContext<T>(pub fn(&Node, &Context) -> Read<T>);

pub const TIME_TAKEN: InContext<TimeTaken> =
    InContext(|node, context| values::time_taken(node, |setting| Ok(context.noted(context.data.samples(setting)?))));
/// A time since the start of the run, or a clock time.
pub const MOMENT: InContext<Time> = InContext(super::read::clock::moment);
pub const MOMENT_OR_NEVER: InContext<Time> =
    InContext(|node, context| if values::is_unlimited(node) { Ok(NEVER) } else { MOMENT.read(node, context) });
/// The name of a queue or a topic, whichever the broker has, read as the index of a queue.
pub const DESTINATION: InContext<usize> = InContext(|node, context| context.find("queue", node));

impl<T> Described for InContext<T> {}

impl<T> ValueType for InContext<T> {
    type Value = T;

    fn read(&self, node: &Node, context: &Context) -> Read<T> {
        self.0(node, context)
    }
}

/// The name of a table in this section, read as its index.
pub struct NameIn(pub &'static str);

impl Described for NameIn {}

impl ValueType for NameIn {
    type Value = usize;

    fn read(&self, node: &Node, context: &Context) -> Read<usize> {
        context.find(self.0, node)
    }
}

/// A whole number from the first to the second.
pub struct Whole(pub u64, pub u64);

impl Described for Whole {}

impl ValueType for Whole {
    type Value = u64;

    fn read(&self, node: &Node, _: &Context) -> Read<u64> {
        values::whole(node, self.0, self.1)
    }
}

/// As [`Whole`], or "unlimited".
pub struct WholeOrUnlimited(pub u64, pub u64);

pub const COUNT_OR_UNLIMITED: WholeOrUnlimited = WholeOrUnlimited(0, UNLIMITED - 1);

impl Described for WholeOrUnlimited {}

impl ValueType for WholeOrUnlimited {
    type Value = u64;

    fn read(&self, node: &Node, _: &Context) -> Read<u64> {
        if values::is_unlimited(node) { Ok(UNLIMITED) } else { values::whole(node, self.0, self.1) }
    }
}

pub type Choices<T> = &'static [(&'static str, T)];

pub struct OneOf<T: 'static>(pub Choices<T>);

impl<T: Sync> Described for OneOf<T> {
    fn syntax(&self) -> Syntax {
        Syntax::Choice(self.0.iter().map(|choice| choice.0).collect())
    }
}

impl<T: Copy + Sync> ValueType for OneOf<T> {
    type Value = T;

    fn read(&self, node: &Node, _: &Context) -> Read<T> {
        values::choice(node, self.0)
    }
}

/// Choices, and a function that reads both them and the other forms that the value may take.
pub struct OpenChoice<T: 'static>(pub Choices<T>, pub fn(&Node, Choices<T>) -> Read<T>);

impl<T: Sync> Described for OpenChoice<T> {
    fn syntax(&self) -> Syntax {
        Syntax::OpenChoice(self.0.iter().map(|choice| choice.0).collect())
    }
}

impl<T: Sync> ValueType for OpenChoice<T> {
    type Value = T;

    fn read(&self, node: &Node, _: &Context) -> Read<T> {
        self.1(node, self.0)
    }
}

/// Reads a version such as "4.2.5" as the choice "4.2".
pub fn without_patch<T: Copy>(node: &Node, versions: Choices<T>) -> Read<T> {
    let version = values::text(node)?.split('.').take(2).collect::<Vec<_>>().join(".");
    values::choice(&Node::new(Value::Text(version), &node.origin), versions)
}

pub struct BrokerKind;

impl Described for BrokerKind {
    fn syntax(&self) -> Syntax {
        Syntax::BrokerKind
    }
}

impl ValueType for BrokerKind {
    type Value = Kind;

    fn read(&self, node: &Node, context: &Context) -> Read<Kind> {
        Ok(context.dialects.named(node)?.kind)
    }
}

/// A plain value that may also be written as a table of these keys.
pub struct OrTable<V>(pub V, pub &'static KeyTable);

impl<V: Sync> Described for OrTable<V> {
    fn syntax(&self) -> Syntax {
        Syntax::Table(self.1)
    }
}

impl<V: ValueType> ValueType for OrTable<V> {
    type Value = V::Value;

    fn read(&self, node: &Node, context: &Context) -> Read<V::Value> {
        self.0.read(node, context)
    }
}

/// A value with parts, which the reader opens and reads one by one.
pub enum Holds {
    Table(&'static KeyTable),
    Tables(&'static KeyTable),
    NamedTables(&'static KeyTable),
    Settings,
    /// Items that have no declared keys.
    Items,
}

impl Described for Holds {
    fn syntax(&self) -> Syntax {
        match *self {
            Self::Table(keys) => Syntax::Table(keys),
            Self::Tables(keys) => Syntax::Tables(keys),
            Self::NamedTables(keys) => Syntax::NamedTables(keys),
            Self::Settings => Syntax::Settings,
            Self::Items => Syntax::Value,
        }
    }
}

impl ValueType for Holds {
    type Value = ();

    fn read(&self, _: &Node, _: &Context) -> Read<()> {
        Ok(())
    }
}
