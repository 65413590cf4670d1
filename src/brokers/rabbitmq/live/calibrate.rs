//! Measures a broker by running small scenarios, so that the figures include all that a live run's path does.

use super::AmqpSession;
use crate::base::failure::{Failure, Stopped};
use crate::base::time::{MICROSECOND, SECOND, Time, from_nanos};
use crate::base::units::show_time;
use crate::engine::live::{BacklogLimit, LiveRun, RunOptions, Session};
use crate::engine::sim::Watch;
use crate::results::Measured;
use crate::scenario::{BASE, NodeCapacity, Scenario, ScenarioFile};

/// The handler's pause lets the broker go idle between deliveries, as it does in a real run.
const PAUSE_SECONDS: f64 = 0.002;
/// A few seconds of work for one queue.
const BURST_MAX: u64 = 50_000;
/// A node is probed with messages of these two sizes, or with the scenario's own in place of the nearer one.
const SIZES: (u64, u64) = (1 << 10, 256 << 10);
/// One queue cannot keep a node busy, and more than so many take too long to declare.
const QUEUES: (usize, usize) = (4, 32);
/// The most messages, and bytes, that are under way at once in a probe of the node. More would change its speed.
const IN_FLIGHT: (u64, u64) = (1000, 16 << 20);
/// A handler's time in a probe. A longer one would hide the round trip.
const WORK_SECONDS_MAX: f64 = 0.01;
const PERCENTILES: [&str; 3] = ["p50", "p90", "p99"];
const FIT_ROUNDS: usize = 8;
/// The round trip is measured at no more than this share of the node's capacity.
const LOAD_MAX: f64 = 0.9;

/// What the broker sees of a scenario's traffic.
#[derive(Clone, Copy)]
struct Traffic {
    quorum: bool,
    queues: usize,
    /// The queues that one publish reaches.
    fan_out: usize,
    size: u64,
    /// Into all queues together.
    rate: f64,
}

impl Traffic {
    /// At its peak, as far as the starts of its events show.
    fn of(scenario: &Scenario) -> Self {
        let moments = scenario.changes().take(100).chain([0]).map(|time| scenario.settings_at(time, |_| true));
        let total = |settings: &Scenario| settings.offered_load().iter().sum::<f64>();
        let peak = moments.max_by(|a, b| total(a).total_cmp(&total(b))).expect("there is time 0");
        let sent: f64 = peak.producers.iter().map(|producer| producer.sending_rate()).sum();
        let queues =
            peak.offered_load().into_iter().zip(&peak.queues).filter(|it| it.0 > 0.0).map(|it| it.1.shards as usize);
        let queues = queues.sum::<usize>().clamp(1, QUEUES.1);
        Self {
            quorum: scenario.queues.iter().any(|queue| queue.quorum),
            queues,
            fan_out: if scenario.fans_out() { ((total(&peak) / sent).round() as usize).clamp(1, queues) } else { 1 },
            size: peak.mean_size(),
            rate: total(&peak),
        }
    }

    fn producers(self) -> usize {
        self.queues / self.fan_out
    }

    /// A scenario in which each producer has these settings.
    fn scenario(self, top: &str, producer: &str, consumer: &str) -> String {
        let (kind, size) = (if self.quorum { "quorum" } else { "classic" }, self.size);
        let mut text = format!("{top}\n");
        for x in 0..self.producers() {
            text += &format!(
                "exchange.x{x}.type = 'fanout'\nproducer.p{x} = {{ exchange = 'x{x}', size = {size}, {producer} }}\n"
            );
        }
        for q in 0..self.producers() * self.fan_out {
            text += &format!("queue.q{q} = {{ type = '{kind}', bind = [{{ exchange = 'x{}' }}] }}\n", q / self.fan_out);
            text += &format!("consumer.c{q} = {{ from = 'q{q}', {consumer} }}\n");
        }
        text
    }

    /// The settings of a consumer like the scenario's busiest, with room to spare. Its window decides what a slow trip holds up.
    fn consumer(self, scenario: Option<&Scenario>) -> String {
        let busiest = scenario.and_then(|scenario| {
            let load = scenario.offered_load();
            Some((scenario, scenario.consumers.iter().max_by(|a, b| load[a.from[0]].total_cmp(&load[b.from[0]]))?))
        });
        let Some((scenario, consumer)) = busiest else { return "prefetch = 200, threads = 200".into() };
        let (work, instances) =
            (scenario.attempt_seconds(consumer).min(WORK_SECONDS_MAX), consumer.instances.clamp(1, 8));
        let needed = (1.5 * self.rate * work / (self.queues as u64 * instances) as f64).ceil() as u64;
        let threads = consumer.threads.max(needed).min(1000);
        format!(
            "instances = {instances}, threads = {threads}, prefetch = {}, processing = '{work:.6}s'",
            consumer.prefetch.clamp(threads, 1000)
        )
    }

    fn one_queue(quorum: bool) -> Self {
        Self { quorum, queues: 1, fan_out: 1, size: SIZES.0, rate: 0.0 }
    }
}

/// From the seconds at each of [`PERCENTILES`].
fn distribution(seconds: [f64; 3]) -> String {
    let mut least = 10 * MICROSECOND;
    let percentiles = PERCENTILES.iter().zip(seconds).map(|(name, seconds)| {
        least = least.max(from_nanos(seconds * SECOND as f64));
        format!("{name} = {}", micros(least))
    });
    format!("{{ {} }}", Vec::from_iter(percentiles).join(", "))
}

fn micros(time: Time) -> String {
    format!("\"{}us\"", time / MICROSECOND)
}

impl AmqpSession {
    /// For a scenario's own traffic, or without one the slower figures of both queue types.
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
        let traffic = scenario.map_or(Traffic::one_queue(true), Traffic::of);
        let node = self.probe_node(traffic, limit)?;
        let (messages, mebibytes) = (node.messages.round(), (node.bytes / f64::from(1 << 20)).ceil());
        table += &format!(
            "queue_rate = \"{rate}/s\"\nnode_rate = \"{messages}/s\"\nnode_bandwidth = \"{mebibytes}MiB/s\"\n"
        );
        let rate = traffic.rate.min(LOAD_MAX / node.seconds_for(traffic.size));
        let rtt = match rate >= 20.0 {
            true => self.probe_rtt_under_load(Traffic { rate, ..traffic }, scenario, &table, limit)?,
            false => format!("rtt = {}\n", micros(rtt)),
        };
        Ok(table + &rtt)
    }

    fn probe(&self, text: &str, limit: BacklogLimit) -> Result<LiveRun<Measured>, Failure> {
        let scenario = ScenarioFile::parse(text)?.scenario(BASE, &self.overrides(None)?)?;
        let mut run = self.run(&scenario, RunOptions { drains: false, max_backlog: limit, ..RunOptions::default() })?;
        run.cut_short.take().map_or(Ok(run), |cause| Err(Stopped { cause, fix: String::new() }.into()))
    }

    /// From an ack to the next delivery, at a prefetch of 1.
    pub fn probe_rtt(&self, quorum: bool) -> Result<Time, Failure> {
        let consumer = format!("prefetch = 1, processing = '{PAUSE_SECONDS}s'");
        let text =
            Traffic::one_queue(quorum).scenario("duration = '1500ms'\nwarmup = '500ms'", "count = 800", &consumer);
        let rtt =
            1.0 / self.probe(&text, BacklogLimit::default())?.measured.results.value("total.goodput") - PAUSE_SECONDS;
        Ok(from_nanos(rtt.clamp(0.0, 1.0) * SECOND as f64).next_multiple_of(10 * MICROSECOND))
    }

    /// The 1 KiB messages a second that one queue passes, of a burst that fits the limit on the backlog.
    fn probe_queue_rate(&self, quorum: bool, limit: BacklogLimit) -> Result<f64, Failure> {
        let producer = format!("count = {}", (limit.0 / 1024).min(BURST_MAX));
        let text = Traffic::one_queue(quorum).scenario("duration = '5s'", &producer, "prefetch = 200, threads = 200");
        let mut rates = [0.0; 3];
        for rate in &mut rates {
            let results = self.probe(&text, limit)?.measured.results;
            *rate = results.value("total.succeeded") / results.value("total.finished_at").min(5.0);
        }
        rates.sort_by(f64::total_cmp);
        Ok((rates[1] / 100.0).floor().max(1.0) * 100.0)
    }

    /// Two sizes tell the cost of a message from that of its bytes.
    fn probe_node(&self, traffic: Traffic, limit: BacklogLimit) -> Result<NodeCapacity, Failure> {
        let is_small = traffic.size.saturating_mul(traffic.size) < SIZES.0 * SIZES.1;
        let (small, large) = if is_small { (traffic.size, SIZES.1) } else { (SIZES.0, traffic.size) };
        let seconds_for = |size: u64| -> Result<f64, Failure> {
            let traffic = Traffic { size, queues: traffic.queues.max(QUEUES.0), ..traffic };
            // Clients that wait keep the node busy, and cannot fill it.
            let clients =
                ((IN_FLIGHT.1.min(limit.0 / 2) / size.max(SIZES.0)).min(IN_FLIGHT.0) / traffic.queues as u64).max(1);
            let text = traffic.scenario(
                "duration = '6s'\nwarmup = '1s'",
                &format!("clients = {clients}"),
                &format!("prefetch = 200, threads = 200, processing = '{PAUSE_SECONDS}s'"),
            );
            let room = BacklogLimit(limit.0.max(2 * size * traffic.queues as u64));
            Ok(1.0 / self.probe(&text, room)?.measured.results.value("total.goodput").max(1.0))
        };
        let (quick, slow) = (seconds_for(small)?, seconds_for(large)?);
        let each_byte = ((slow - quick) / (large - small) as f64).max(1e-11);
        Ok(NodeCapacity {
            messages: 1.0 / (quick - each_byte * small as f64).max(quick / 10.0),
            bytes: 1.0 / each_byte,
        })
    }

    /// The round trip with which a model that has the same `table` gives the real latencies.
    fn probe_rtt_under_load(
        &self,
        traffic: Traffic,
        scenario: Option<&Scenario>,
        table: &str,
        limit: BacklogLimit,
    ) -> Result<String, Failure> {
        let producer = format!("rate = {}", traffic.rate / (traffic.producers() * traffic.fan_out) as f64);
        let text =
            |duration| traffic.scenario(&format!("duration = '{duration}'"), &producer, &traffic.consumer(scenario));
        // One stall decides the p99 of a probe, so each percentile is the median of three.
        let probe = || self.probe(&text("10s"), limit);
        let real = [probe()?, probe()?, probe()?];
        let latencies = |run: &Measured| PERCENTILES.map(|name| run.results.value(&format!("total.latency.{name}")));
        let simulate = |rtt: &str| -> Result<_, Failure> {
            let model = ScenarioFile::parse(&format!("{}{table}rtt = {rtt}", text("1m")))?.scenario(BASE, &[])?;
            Ok(latencies(&(crate::brokers::of(&model).simulate)(&model, Watch::default(), |_, _| Vec::new())?))
        };
        let base = simulate("0")?;
        let added = |latencies: [f64; 3]| [0, 1, 2].map(|index| (latencies[index] - base[index]).max(1e-5));
        let median = |index: usize| {
            let mut seconds = real.each_ref().map(|run| latencies(&run.measured)[index]);
            seconds.sort_by(f64::total_cmp);
            seconds[1]
        };
        let wanted = added([0, 1, 2].map(median));
        // A slow trip also holds up the acks that free the window, so it adds more to the latency than its own length.
        let mut rtt = wanted;
        for _ in 0..FIT_ROUNDS {
            let found = added(simulate(&distribution(rtt))?);
            rtt = [0, 1, 2].map(|index| wanted[index].min(rtt[index] * libm::sqrt(wanted[index] / found[index])));
        }
        let own = real[1].generator_delay.as_ref().map(|delay| format!("# {delay}\n")).unwrap_or_default();
        Ok(format!(
            "# At {:.0} messages a second, so it holds only near that load.\n{own}rtt = {}\n",
            traffic.rate,
            distribution(rtt)
        ))
    }
}
