//! Counts what happens in a run, and turns the counts into results.

mod alerts;
mod audit;
mod catalogue;
mod cohort;
mod detail;
mod latency;
pub mod ledger;
pub mod meters;
mod metric;
mod originals;
mod places;
mod recorder;
mod recovery;
mod row;
mod sampler;
mod span;
mod threads;
mod trace;

pub use audit::Census;
pub use catalogue::SECTIONS;
pub use originals::Ended;
pub use places::MessagePlace;
pub use recorder::{Recorder, Worker};
pub use row::{Better, Outside, OverRuns, ResultKind, Row};
pub use sampler::{Diagnose, Evidence, Sampler, blank_results, result_over_time};
pub use threads::ThreadState;
pub use trace::TraceWriter;
