//! Counts what happens in a run, and turns the counts into results.

mod alerts;
mod audit;
mod catalogue;
mod cohort;
mod latency;
pub mod ledger;
pub mod meters;
mod recorder;
mod recovery;
mod sampler;
mod span;
mod trace;

pub use audit::Census;
pub use catalogue::{Accumulation, accumulation};
pub use recorder::{Recorder, Worker};
pub use sampler::{Diagnose, Sampler, blank_results, result_over_time};
pub use trace::{TraceWriter, TraceWriter as Trace};
