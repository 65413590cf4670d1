//! The binary, used as its users use it.

mod cases;
mod check;
mod cli;
mod decisions;
mod docs;
mod fit;
mod fix;
mod fleets;
mod fuzz;
mod gates;
mod import;
mod input;
mod layers;
mod library;
mod limits;
mod recorded;
mod results;
mod schema;
mod shards;
mod shell;
mod support;
mod uncertain;
mod upheavals;
