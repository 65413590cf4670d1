//! Measures `rtt` and `queue_rate` by running small scenarios, so that they include all that a live run's path does.

use super::AmqpSession;
use crate::base::failure::{Failure, Stopped};
use crate::base::time::{MICROSECOND, SECOND, Time, from_nanos};
use crate::base::units::show_time;
use crate::engine::live::{BacklogLimit, RunOptions, Session};
use crate::results::Measured;
use crate::scenario::{BASE, Scenario, ScenarioFile};

/// The handler's pause lets the broker go idle between deliveries, as it does in a real run.
const PAUSE_SECONDS: f64 = 0.002;
/// A few seconds of work for one queue.
const BURST_MAX: u64 = 50_000;

impl AmqpSession {
    /// The slower figures of the queue types that the scenario uses, or without one of both.
    pub(super) fn broker_table(&self, scenario: Option<&Scenario>, limit: BacklogLimit) -> Result<String, Failure> {
        let is_used = |&quorum: &bool| scenario.is_none_or(|it| it.queues.iter().any(|queue| queue.quorum == quorum));
        let mut table = format!("[broker]\nversion = \"{}\"\n", self.modelled_version());
        let (mut rtt, mut rate) = (0, f64::INFINITY);
        for quorum in [false, true].into_iter().filter(is_used) {
            let measured = (self.probe_rtt(quorum)?, self.probe_queue_rate(quorum, limit)?);
            let kind = if quorum { "quorum" } else { "classic" };
            table += &format!("# A {kind} queue: rtt {}, queue_rate {}/s.\n", show_time(measured.0), measured.1);
            (rtt, rate) = (measured.0.max(rtt), measured.1.min(rate));
        }
        Ok(format!("{table}rtt = \"{}us\"\nqueue_rate = \"{rate}/s\"\n", rtt / 1000))
    }

    fn probe(&self, duration: &str, quorum: bool, producer: &str, consumer: &str) -> Result<Measured, Failure> {
        let kind = if quorum { "quorum" } else { "classic" };
        let text = format!(
            "{duration}\nqueue.probe.type = '{kind}'\nproducer.probe = {{ to = 'probe', {producer} }}\n\
             consumer.probe = {{ from = 'probe', {consumer} }}"
        );
        let scenario = ScenarioFile::parse(&text)?.scenario(BASE, &self.overrides(None)?)?;
        let run = self.run(&scenario, RunOptions { drains: false, ..RunOptions::default() })?;
        run.cut_short.map_or(Ok(run.measured), |cause| Err(Stopped { cause, fix: String::new() }.into()))
    }

    /// From an ack to the next delivery, at a prefetch of 1.
    pub fn probe_rtt(&self, quorum: bool) -> Result<Time, Failure> {
        let consumer = format!("prefetch = 1, processing = '{PAUSE_SECONDS}s'");
        let measured = self.probe("duration = '1500ms'\nwarmup = '500ms'", quorum, "count = 800", &consumer)?;
        let rtt = 1.0 / measured.results.value("total.goodput") - PAUSE_SECONDS;
        Ok(from_nanos(rtt.clamp(0.0, 1.0) * SECOND as f64).next_multiple_of(10 * MICROSECOND))
    }

    /// The 1 KiB messages a second that one queue passes, of a burst that fits the limit on the backlog.
    fn probe_queue_rate(&self, quorum: bool, limit: BacklogLimit) -> Result<f64, Failure> {
        let producer = format!("count = {}", (limit.0 / 1024).min(BURST_MAX));
        let results = self.probe("duration = '5s'", quorum, &producer, "prefetch = 200, threads = 200")?.results;
        let rate = results.value("total.succeeded") / results.value("total.finished_at").min(5.0);
        Ok((rate / 100.0).floor().max(1.0) * 100.0)
    }
}
