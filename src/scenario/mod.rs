//! From a scenario file to a checked [`Scenario`].

pub mod condition;
mod data;
pub mod dial;
mod file;
mod index;
pub mod keys;
pub mod lanes;
mod model;
mod paper;
mod placeholders;
pub mod range;
mod read;
mod rewrite;
pub mod routing;
pub mod schema;
mod tree;
mod values;

pub use file::{BASE, Override, ScenarioFile};
pub use model::*;
