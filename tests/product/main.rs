//! The binary, used as its users use it.

mod cases;
mod check;
mod cli;
mod decisions;
mod docs;
mod fit;
mod fix;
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
mod shell;
mod support;
mod upheavals;
