//! The figures of one run. They come from its trace in the same way, whether it was real or simulated.

use std::collections::BTreeMap;

use queuelab::base::random::Draw;
use queuelab::engine::metrics::TraceWriter;
use queuelab::scenario::Scenario;
use queuelab::study::Watch;
use serde::{Deserialize, Serialize};

use crate::AnyError;

#[derive(Deserialize, Serialize)]
pub struct TraceLine {
    pub t: f64,
    pub event: String,
    pub message: String,
    pub instance: Option<usize>,
    pub key: Option<u32>,
}

/// Times are in seconds.
#[derive(Deserialize, Serialize)]
pub struct Summary {
    /// A hash of the order in which the messages of each key were tried.
    pub order: String,
    pub succeeded: f64,
    pub parked: f64,
    /// Lost or still waiting.
    pub missing: f64,
    /// Successes, repeats included.
    pub handled: f64,
    pub attempts: f64,
    /// The longest wait of a message for its first attempt.
    pub pause: f64,
    pub lag: Option<f64>,
    pub p99: f64,
}

impl Summary {
    pub fn new(trace: &[TraceLine], parked: f64, lag: Option<f64>) -> Self {
        let all = |event: &'static str| trace.iter().filter(move |line| line.event == event);
        let first = |event| BTreeMap::from_iter(all(event).rev().map(|line| (&line.message, line)));
        let sent = first("publish");
        let waits = |event| {
            let mut waits = Vec::from_iter(first(event).into_iter().map(|(message, line)| line.t - sent[message].t));
            waits.sort_by(f64::total_cmp);
            waits
        };
        let mut tried = Vec::from_iter(all("start").map(|line| line.message.as_str()));
        tried.sort_by_key(|message| sent[&message.to_string()].key);
        let latencies = waits("succeed");
        let percentile = |waits: &[f64], share: f64| {
            let rank = (share * waits.len() as f64).ceil() as usize;
            waits.get(rank.wrapping_sub(1)).map_or(0.0, |wait| (wait * 1e3).round() / 1e3)
        };
        Self {
            order: format!("{:016x}", Draw::named(0, &tried).0),
            succeeded: latencies.len() as f64,
            parked,
            missing: (sent.len() - latencies.len()) as f64 - parked,
            handled: all("succeed").count() as f64,
            attempts: tried.len() as f64,
            pause: percentile(&waits("start"), 1.0),
            lag,
            p99: percentile(&latencies, 0.99),
        }
    }
}

pub fn simulate(scenario: &Scenario) -> Result<(Summary, Vec<TraceLine>), AnyError> {
    let file = tempfile::NamedTempFile::new()?;
    let trace = Some(TraceWriter::new(Box::new(file.reopen()?), scenario));
    let results = queuelab::study::simulate(scenario, Watch { trace, ..Watch::default() })?.results;
    let trace =
        std::fs::read_to_string(file.path())?.lines().map(serde_json::from_str).collect::<Result<Vec<_>, _>>()?;
    let lag = scenario.has_topics().then(|| results.value(&format!("consumer.{}.lag_max", scenario.consumers[0].name)));
    Ok((Summary::new(&trace, results.value("total.parked"), lag), trace))
}
