//! Runs a scenario against the wall clock and a real broker, with the same clients and metrics as the simulator.
//!
//! A broker provides a [`Session`], which sets up each run and hands [`run`] a [`Transport`].

mod backlog;
mod driver;
pub mod external;
mod finish;
#[cfg(feature = "live")]
pub mod journal;
mod notes;
mod session;
mod status;
pub mod support;
mod transport;

pub use self::backlog::BacklogLimit;
pub use self::driver::run;
pub use self::session::{Connector, Credentials, LiveMode, LiveRun, Obstacle, RunOptions, Session};
pub use self::status::Status;
pub use self::transport::{Incident, Observations, Reporter, Transport};
