//! The binary, used as its users use it.

mod cases;
mod check;
mod cli;
mod clock;
mod decisions;
mod docs;
mod exports;
mod fit;
mod fix;
mod fleets;
mod fuzz;
mod gates;
mod import;
mod import_kafka;
mod import_kubernetes;
mod input;
mod layers;
mod library;
mod limits;
mod recorded;
mod results;
mod schema;
#[cfg(feature = "serve")]
mod serve;
mod shards;
mod shell;
mod support;
mod uncertain;
mod upheavals;
