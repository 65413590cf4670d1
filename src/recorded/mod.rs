//! Measurements that users bring: CSV files, Grafana exports and Prometheus's answers.

mod amounts;
mod clock;
mod counter;
mod gaps;
mod histogram;
mod numbers;
mod prometheus;
mod query;
mod recording;
mod samples;
mod series;
mod sheet;
mod trace;

pub use amounts::Quantity;
pub(crate) use clock::stamp;
pub use recording::Recording;
pub(crate) use samples::samples;
pub use series::Choice;
pub use trace::Trace;

use crate::base::time::Time;

/// Values at strictly ascending times.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    pub times: Vec<Time>,
    pub values: Vec<f64>,
}

/// Something that was read, with what a report should say about how it was read.
#[derive(Clone, Debug)]
pub struct Noted<T> {
    pub value: T,
    pub notes: Vec<String>,
}
