//! How a key is declared. The reader, events, the schema and the reference all work from its one row.

use super::Scenario;
use super::types::{Described, Syntax, ValueType};
use super::variable::{ChangeCheck, Locate};

/// A key whose value is read as a `T`.
pub struct Key<T: 'static> {
    pub row: KeyRow,
    pub value_type: &'static dyn ValueType<Value = T>,
}

/// All that is known about a key, apart from the Rust type of its value.
pub struct KeyRow {
    pub name: &'static str,
    /// `TABLE.NAME`.
    pub dotted_name: &'static str,
    /// Markdown.
    pub help: &'static str,
    value_type: &'static dyn Described,
    pub absent: Absent,
    /// The default in words, where it is not one fixed value.
    pub default_in_words: Option<&'static str>,
    /// What brokers and client libraries call it.
    pub aliases: &'static [&'static str],
    /// Whether they write it as a number of milliseconds.
    pub aliases_in_millis: bool,
    /// Where it is in the model, if an event may change it.
    pub locate: Option<Locate>,
    pub objection: Option<ChangeCheck>,
    pub after_change: Option<fn(&mut Scenario)>,
}

/// What it means to leave a key out. Values are written as TOML.
#[derive(Clone, Copy)]
pub enum Absent {
    Optional,
    Required,
    /// Reports list it as a default that the run relied on.
    Default(&'static str),
    /// The value that turns the key off. Reports do not list it.
    Off(&'static str),
}

/// The keys of one kind of table, or those that a dialect adds to the table of that name.
pub struct KeyTable {
    pub name: &'static str,
    pub rows: &'static [&'static KeyRow],
}

/// Declares a module for each table, with a static for each key and `TABLE` for them all. A row is its help as a doc
/// comment, then `STATIC "name": RustType = VALUE_TYPE`, then any of [`Key`]'s options.
#[macro_export]
#[doc(hidden)]
macro_rules! keys {
    ($(mod $module:ident $table:literal {
        $($(#[doc = $help:literal])+ $key:ident $name:literal: $rust:ty = $value:expr $(, $option:ident $with:tt)*;)*
    })*) => {
        $(pub mod $module {
            use super::*;
            use $crate::scenario::key::{Key, KeyTable};

            $(pub static $key: Key<$rust> =
                Key::new($name, concat!($table, ".", $name), concat!($($help),+), &$value)$(.$option $with)*;)*
            pub static TABLE: KeyTable = KeyTable { name: $table, rows: &[$(&$key.row),*] };
        })*
    };
}

impl<T> Key<T> {
    pub const fn new<V: ValueType<Value = T>>(
        name: &'static str,
        dotted_name: &'static str,
        help: &'static str,
        value_type: &'static V,
    ) -> Self {
        let row = KeyRow {
            name,
            dotted_name,
            help: help.trim_ascii(),
            value_type,
            absent: Absent::Optional,
            default_in_words: None,
            aliases: &[],
            aliases_in_millis: false,
            locate: None,
            objection: None,
            after_change: None,
        };
        Self { row, value_type }
    }

    pub const fn required(mut self) -> Self {
        self.row.absent = Absent::Required;
        self
    }

    pub const fn default(mut self, toml: &'static str) -> Self {
        self.row.absent = Absent::Default(toml);
        self
    }

    pub const fn off(mut self, toml: &'static str) -> Self {
        self.row.absent = Absent::Off(toml);
        self
    }

    /// For the reference, where the reader works the default out.
    pub const fn default_in_words(mut self, words: &'static str) -> Self {
        self.row.default_in_words = Some(words);
        self
    }

    pub const fn aliases(mut self, aliases: &'static [&'static str]) -> Self {
        self.row.aliases = aliases;
        self
    }

    pub const fn aliases_in_millis(mut self, aliases: &'static [&'static str]) -> Self {
        self.row.aliases_in_millis = true;
        self.aliases(aliases)
    }

    /// Lets an event change the key.
    pub const fn event(mut self, locate: Locate) -> Self {
        self.row.locate = Some(locate);
        self
    }

    /// Says when an event may not change it after all.
    pub const fn unless(mut self, objection: ChangeCheck) -> Self {
        self.row.objection = Some(objection);
        self
    }

    /// Updates what the model derives from the key, after an event has changed it.
    pub const fn after_change(mut self, update: fn(&mut Scenario)) -> Self {
        self.row.after_change = Some(update);
        self
    }
}

impl<T> std::ops::Deref for Key<T> {
    type Target = KeyRow;

    fn deref(&self) -> &KeyRow {
        &self.row
    }
}

impl KeyRow {
    pub fn syntax(&self) -> Syntax {
        self.value_type.syntax()
    }

    /// The keys of the table or tables that it holds.
    pub fn inner(&self) -> Option<&'static KeyTable> {
        match self.syntax() {
            Syntax::Table(keys) | Syntax::Tables(keys) | Syntax::NamedTables(keys) => Some(keys),
            _ => None,
        }
    }

    /// Rows are statics, and two brokers may each have a key of one name.
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl std::fmt::Debug for KeyRow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.dotted_name)
    }
}
