//! The settings that an event can change while a scenario runs.

use std::sync::Arc;

use super::key::KeyRow;
use super::model::{Scenario, ServiceState, UNLIMITED};
use super::types::Syntax;
use super::{Dialects, keys};
use crate::base::random::TimeTaken;

/// One changeable setting of one producer, queue, consumer or service.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub owner: Owner,
    /// Which producer, queue, consumer or service.
    pub index: usize,
    key: &'static str,
    row: &'static KeyRow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Broker,
    Queue,
    Topic,
    Producer,
    Consumer,
    Service,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub variable: Variable,
    pub value: VariableValue,
}

/// The value of a variable.
#[derive(Clone, Debug, PartialEq)]
pub enum VariableValue {
    Whole(u64),
    Real(f64),
    Taken(TimeTaken),
    State(ServiceState),
}

/// A variable's field inside a scenario.
pub enum Field<'a> {
    Whole(&'a mut u64),
    Real(&'a mut f64),
    Taken(&'a mut TimeTaken),
    State(&'a mut ServiceState),
}

/// Finds a key's field in the owner of this index. `None` if the table that holds the setting is absent.
pub type Locate = for<'a> fn(&'a mut Scenario, usize) -> Option<Field<'a>>;
/// Why an event may not make this change, if it may not.
pub type ChangeCheck = fn(&Proposal) -> Option<&'static str>;

/// A change that an event asks for.
pub struct Proposal<'a> {
    pub index: usize,
    pub ramps: bool,
    pub before: &'a Scenario,
    pub after: &'a Scenario,
}

/// The result of a [`Locate`].
pub fn field<'a>(place: impl Into<Field<'a>>) -> Option<Field<'a>> {
    Some(place.into())
}

macro_rules! field_from {
    ($($variant:ident($type:ty)),*) => {
        $(impl<'a> From<&'a mut $type> for Field<'a> {
            fn from(place: &'a mut $type) -> Self {
                Self::$variant(place)
            }
        })*
    };
}

field_from!(Whole(u64), Real(f64), Taken(TimeTaken), State(ServiceState));

impl Owner {
    pub const ALL: [Self; 6] = [Self::Broker, Self::Queue, Self::Topic, Self::Producer, Self::Consumer, Self::Service];

    /// Its key at the top level of a file.
    pub fn section(self) -> &'static str {
        ["broker", "queue", "topic", "producer", "consumer", "service"][self as usize]
    }

    /// The keys of its table, if any of the dialects has one.
    pub fn keys(self, dialects: &Dialects) -> Option<&'static super::key::KeyTable> {
        dialects.rows(&keys::top::TABLE).iter().find(|row| row.name == self.section())?.inner()
    }
}

impl Variable {
    /// Every setting of one owner that an event may change, in any dialect.
    pub fn all(dialects: &Dialects, owner: Owner, index: usize) -> Vec<Self> {
        let mut all = Vec::new();
        for row in owner.keys(dialects).map_or(Vec::new(), |keys| dialects.rows(keys)) {
            all.push(Self { owner, index, key: row.name, row });
            if let Syntax::Table(inner) = row.syntax() {
                all.extend(dialects.rows(inner).into_iter().map(|row| Self {
                    owner,
                    index,
                    key: row.dotted_name,
                    row,
                }));
            }
        }
        all.retain(|variable| variable.row.locate.is_some());
        all
    }

    /// Its path inside its owner's table.
    pub fn key(&self) -> &'static str {
        self.key
    }

    pub fn row(&self) -> &'static KeyRow {
        self.row
    }

    pub fn is(&self, key: &KeyRow) -> bool {
        self.row.is(key)
    }

    fn field<'a>(&self, scenario: &'a mut Scenario) -> Option<Field<'a>> {
        self.row.locate?(scenario, self.index)
    }

    pub fn get(&self, scenario: &mut Scenario) -> Option<VariableValue> {
        Some(match self.field(scenario)? {
            Field::Whole(value) => VariableValue::Whole(*value),
            Field::Real(value) => VariableValue::Real(*value),
            Field::Taken(value) => VariableValue::Taken(value.clone()),
            Field::State(value) => VariableValue::State(*value),
        })
    }

    pub fn set(&self, scenario: &mut Scenario, value: VariableValue) {
        match (self.field(scenario), value) {
            (Some(Field::Whole(field)), VariableValue::Whole(value)) => *field = value,
            (Some(Field::Real(field)), VariableValue::Real(value)) => *field = value,
            (Some(Field::Taken(field)), VariableValue::Taken(value)) => *field = value,
            (Some(Field::State(field)), VariableValue::State(value)) => *field = value,
            _ => unreachable!("a value comes from the variable that it is set on"),
        }
        if let Some(update) = self.row.after_change {
            update(scenario);
        }
    }
}

impl PartialEq for Variable {
    fn eq(&self, other: &Self) -> bool {
        (self.owner, self.index, self.key()) == (other.owner, other.index, other.key())
    }
}

impl VariableValue {
    /// Whether a ramp can start or end here.
    pub fn can_ramp(&self) -> bool {
        match self {
            Self::Whole(value) => *value != UNLIMITED,
            Self::Real(value) => value.is_finite(),
            Self::Taken(_) => true,
            Self::State(_) => false,
        }
    }

    /// The same value with at most one blend in it, so that ramps which interrupt each other cannot nest without end.
    pub fn flattened(self) -> Self {
        let Self::Taken(TimeTaken::Between(ends, share)) = &self else { return self };
        let TimeTaken::Between(inner, inner_share) = &ends.0 else { return self };
        let start = if inner.1 == ends.1 || *inner_share < 0.5 { &inner.0 } else { &inner.1 };
        let share = if inner.1 == ends.1 { inner_share + (1.0 - inner_share) * share } else { *share };
        Self::Taken(TimeTaken::Between(Arc::new((start.clone(), ends.1.clone())), share))
    }

    /// The value a `share` of the way to `end`.
    pub fn towards(&self, end: &Self, share: f64) -> Self {
        match (self, end) {
            _ if share >= 1.0 || !self.can_ramp() => end.clone(),
            (&Self::Whole(from), &Self::Whole(to)) => {
                Self::Whole((from as f64 + (to as f64 - from as f64) * share).round() as u64)
            }
            (Self::Real(from), Self::Real(to)) => Self::Real(from + (to - from) * share),
            (Self::Taken(from), Self::Taken(to)) => {
                Self::Taken(TimeTaken::Between(Arc::new((from.clone(), to.clone())), share))
            }
            _ => end.clone(),
        }
    }
}
