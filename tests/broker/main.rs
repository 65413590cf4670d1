//! Live mode, and the cases on which the model and a real broker must agree.
//!
//! The ignored tests need a broker: set `QUEUELAB_TEST_URL` to what `.ci/rabbitmq start DIR` prints.

mod audit;
mod cases;
mod conformance;
mod refusals;
mod safety;
mod support;
