//! A live run against the user's own queue and consumer. It sends, listens for replies, and watches the backlog.
//!
//! A broker provides a [`Link`]. The consumer's settings are only its model, so they play no part here.

mod ids;
mod obstacle;
mod transport;

pub use self::ids::MessageIds;
pub use self::obstacle::obstacle;
use self::transport::ExternalTransport;
use super::{Incident, LiveRun, Reporter, RunOptions};
use crate::results::Measured;
use crate::scenario::{Producer, Scenario};

/// The connections to a broker. It reports what it sees, and stops when it is dropped.
pub trait Link {
    /// Must not block.
    fn send(&mut self, producer: &Producer, message: Outgoing);
}

pub struct Outgoing {
    /// An index into the scenario's producers.
    pub producer: usize,
    /// Counts the run's messages from 0.
    pub serial: u64,
    pub id: String,
    pub key: Option<u32>,
    pub body: String,
}

impl Outgoing {
    /// Puts this message's id and key into a text of the scenario.
    pub fn fill(&self, text: &str) -> String {
        text.replace("{{id}}", &self.id).replace("{{key}}", &self.key.unwrap_or(0).to_string())
    }
}

/// Something that a link saw. Messages go by their serial numbers.
#[derive(Debug)]
pub enum Sighting {
    Accepted(u64),
    Refused(u64),
    Unroutable(u64),
    Reply(u64),
    /// `taken` counts what has left the queue since the start, if the broker says that.
    Depth {
        queue: usize,
        waiting: u64,
        taken: Option<u64>,
    },
    Incident(Incident),
}

impl From<Incident> for Sighting {
    fn from(incident: Incident) -> Self {
        Self::Incident(incident)
    }
}

/// Makes one run. It has no findings, because they need to see inside the consumer.
pub fn run<L: Link>(
    scenario: &Scenario,
    options: RunOptions,
    connect: impl FnOnce(&MessageIds, Reporter<Sighting>) -> Result<L, String>,
) -> Result<LiveRun<Measured>, String> {
    let ((reporter, sightings), ids) = (Reporter::channel(), MessageIds::random());
    let options = RunOptions { diagnose: |_, _| Vec::new(), ..options };
    super::run(scenario, options, &sightings, |ctx| {
        Ok(ExternalTransport::new(&ctx.settings, connect(&ids, reporter)?, ids, &sightings))
    })
}
