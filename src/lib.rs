//! A deterministic simulator and load-testing harness for message queues.
//!
//! Open a scenario as a [`Simulation`], change its settings, run it, and read the [`Run`]'s results:
//!
//! ```
//! let run = queuelab::Simulation::open("scenarios/launch.toml")?.set("consumer.workers.instances", 8)?.run()?;
//! assert!(run.result("total.latency.p99")? < 1.0);
//! # Ok::<(), queuelab::Error>(())
//! ```
//!
//! Those two types and [`Error`] are the whole API. `docs/scenario.md` lists the settings, and `docs/results.md` the
//! results.

mod api;

// These are public for the binary, the tests and the benchmarks. They are not part of the API, and change freely.
#[doc(hidden)]
pub mod analysis;
#[doc(hidden)]
pub mod base;
#[doc(hidden)]
pub mod brokers;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod recorded;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod results;
#[doc(hidden)]
pub mod scenario;
#[cfg(feature = "serve")]
#[doc(hidden)]
pub mod serve;
#[doc(hidden)]
pub mod study;

pub use api::{Error, Run, Simulation};
