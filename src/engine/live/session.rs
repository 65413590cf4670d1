//! What a kind of broker provides so that studies and the command line can use a real one.

use std::path::Path;

use super::notes::GeneratorDelay;
use super::{BacklogLimit, Status};
use crate::base::failure::{Failure, Stopped};
use crate::base::problem::Problem;
use crate::base::time::Time;
use crate::engine::metrics::{Diagnose, TraceWriter};
use crate::results::Measured;
use crate::scenario::{Override, Scenario};

pub struct LiveMode {
    /// The broker's name, for reports and errors.
    pub product: &'static str,
    /// How its URLs begin.
    pub schemes: &'static [&'static str],
    /// The first thing in a scenario that a client of this broker cannot do.
    pub obstacle: fn(&Scenario) -> Option<Obstacle>,
    pub example_url: &'static str,
    /// Checks a URL and the credentials without connecting. Its errors never repeat the URL.
    pub connector: fn(&str, Credentials) -> Result<Connector, Problem>,
}

#[derive(Clone, Copy, Default)]
pub struct Credentials<'a> {
    /// A file of certificates to trust.
    pub authorities: Option<&'a Path>,
    /// A file of settings for the client library.
    pub client_config: Option<&'a Path>,
}

/// What is in the way, and what to do about it.
pub type Obstacle = (String, &'static str);

/// Logs in. From then on, Ctrl-C and SIGTERM end a run tidily and do not kill the process.
pub type Connector = Box<dyn FnOnce() -> Result<Box<dyn Session>, Stopped>>;

/// A broker that has answered and accepted the login.
pub trait Session {
    /// Its name, by its own account.
    fn product(&self) -> &str;

    fn version(&self) -> &str;

    /// What makes a scenario describe this broker.
    fn overrides(&self, rtt: Option<Time>) -> Result<Vec<Override>, Problem>;

    /// Declares and removes a scenario's topology, to learn whether this broker can provide it. For the user's own
    /// service it checks that the targets exist and have a consumer.
    fn check_topology(&self, scenario: &Scenario) -> Result<(), Failure>;

    /// One run, on new queues that are removed afterwards, or on existing ones.
    fn run(&self, scenario: &Scenario, options: RunOptions) -> Result<LiveRun<Measured>, Failure>;

    /// The round trip that this scenario's consumers would see.
    fn measure_rtt(&self, scenario: &Scenario) -> Result<Time, Failure>;

    /// A measured `[broker]` table, for one scenario or for any.
    fn calibrate(&self, scenario: Option<&Scenario>, limit: BacklogLimit) -> Result<String, Failure>;

    /// Removes what earlier runs against this broker left behind. Returns how many there were.
    fn clean_up(&self) -> Result<usize, Stopped>;
}

pub struct RunOptions<'a> {
    pub trace: Option<TraceWriter>,
    /// Gets each share of the run as it passes.
    pub progress: &'a dyn Fn(f64),
    pub status: &'a dyn Fn(Status),
    /// The run stops when the backlog passes it.
    pub max_backlog: BacklogLimit,
    pub diagnose: Diagnose,
    /// Whether to drain the queues at the end, to learn which messages have vanished.
    pub drains: bool,
    /// Is asked, once all is connected, how much longer to wait. The run's clock starts when it says zero.
    pub time_to_start: &'a dyn Fn() -> std::time::Duration,
}

impl Default for RunOptions<'_> {
    fn default() -> Self {
        Self {
            trace: None,
            progress: &|_| {},
            status: &|_| {},
            max_backlog: BacklogLimit::default(),
            diagnose: |_, _| Vec::new(),
            drains: true,
            time_to_start: &std::time::Duration::default,
        }
    }
}

/// What a live run measured, and what a reader should know about it.
pub struct LiveRun<T> {
    pub measured: T,
    pub notes: Vec<String>,
    /// Why it did not end as it should. The results then cover the part that ran.
    pub cut_short: Option<String>,
    /// If the transport can tell.
    pub generator_delay: Option<GeneratorDelay>,
}
