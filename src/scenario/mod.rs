//! From a scenario file to a checked [`Scenario`].

pub mod condition;
mod data;
pub mod dial;
pub mod examples;
mod file;
mod index;
pub mod keys;
pub mod lanes;
mod load;
mod model;
mod placeholders;
pub mod range;
mod read;
mod rewrite;
pub mod routing;
pub mod schema;
pub mod timeline;
mod tree;
mod values;

pub use file::{BASE, Override, ScenarioFile};
pub use model::*;
