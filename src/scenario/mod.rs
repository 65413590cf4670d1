//! From a scenario file to a checked [`Scenario`].

pub mod condition;
pub mod controls;
mod data;
pub mod dialect;
pub mod examples;
mod file;
mod index;
pub mod key;
pub mod keys;
pub mod lanes;
mod load;
mod model;
mod placeholders;
pub mod range;
pub mod read;
pub mod reference;
mod relocate;
mod rewrite;
pub mod routing;
pub mod schema;
mod setting;
mod stress;
pub mod timeline;
pub mod tree;
pub mod types;
pub mod uncertain;
pub mod values;
pub mod variable;

pub use dialect::{Dialect, Dialects};
pub use file::{BASE, Override, ScenarioFile, StoredFile, UNSET};
pub use model::*;
