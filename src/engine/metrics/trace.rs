//! Writes one JSON line for each thing that happens to a message.

use std::io::{self, BufWriter, Read, Write};

use serde::Serialize;

use super::ledger::Message;
use crate::base::time::{Time, seconds};
use crate::scenario::Scenario;
use crate::scenario::lanes::Lanes;

pub struct TraceWriter {
    output: BufWriter<Box<dyn Write + Send>>,
    /// The first failure to write. The run goes on, and reports it at the end.
    error: Option<io::Error>,
    producers: Vec<String>,
    consumers: Vec<String>,
    lanes: Vec<String>,
}

/// Where something happened, and why.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    pub lane: Option<usize>,
    /// A consumer's index and the instance's number.
    pub worker: Option<(usize, u32)>,
    pub attempt: Option<u32>,
    pub reason: Option<&'static str>,
}

#[derive(Serialize)]
struct TraceLine<'a> {
    t: f64,
    event: &'a str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    consumer: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instance: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<u32>,
}

impl TraceWriter {
    pub fn new(output: Box<dyn Write + Send>, scenario: &Scenario) -> Self {
        Self {
            output: BufWriter::new(output),
            error: None,
            producers: scenario.producers.iter().map(|producer| producer.name.clone()).collect(),
            consumers: scenario.consumers.iter().map(|consumer| consumer.name.clone()).collect(),
            lanes: Lanes::new(scenario).all.into_iter().map(|lane| lane.name).collect(),
        }
    }

    /// Whether writing to `path` would lose nothing but an earlier trace.
    pub fn may_replace(path: &std::path::Path) -> bool {
        let mut head = [0; 5];
        let holds_data = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        !holds_data
            || std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok() && &head == b"{\"t\":"
    }

    pub(super) fn write(&mut self, now: Time, event: &str, message: &Message, detail: Detail) {
        let entry = TraceLine {
            t: seconds(now),
            event,
            message: format!("{}#{}", self.producers[usize::from(message.producer)], message.number),
            queue: detail.lane.map(|lane| self.lanes[lane].as_str()),
            consumer: detail.worker.map(|worker| self.consumers[worker.0].as_str()),
            instance: detail.worker.map(|worker| worker.1),
            attempt: detail.attempt,
            reason: detail.reason,
            key: message.key(),
        };
        if self.error.is_none() {
            let written = serde_json::to_writer(&mut self.output, &entry).map_err(io::Error::from);
            self.error = written.and_then(|()| self.output.write_all(b"\n")).err();
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.error.map_or_else(|| self.output.flush(), Err)
    }
}
