//! The hand formulas that apply to a plan's answer.

use crate::base::path::Path;
use crate::base::random::TimeTaken;
use crate::base::time::{NEVER, from_nanos, seconds};
use crate::base::units::Unit::{self, Count, PerSecond, Seconds};
use crate::results::{Figure, Formula, Outcome};
use crate::scenario::{Consumer, Scenario, UNLIMITED};

pub fn formulas(outcome: &Outcome) -> Vec<Formula> {
    let [consumer] = &outcome.scenario.consumers[..] else { return Vec::new() };
    // Each formula is for a fixed pool that works steadily on one queue.
    let is_fixed = consumer.autoscale.is_none()
        && consumer.breaker.is_none()
        && consumer.rate_limit.is_infinite()
        && consumer.from.len() == 1;
    let figure = |name| outcome.measured.results.at(&Path::new(&["consumer", &consumer.name, name]));
    let is_disturbed = ["deduplicated", "forgotten"].into_iter().any(|name| figure(name) > 0.0)
        || outcome.scenario.limits_memory() && outcome.measured.results.value("total.alarm_time") > 0.0;
    if !is_fixed || is_disturbed {
        return Vec::new();
    }
    let mut formulas = erlang(outcome, consumer).unwrap_or_default();
    formulas.extend(drain(outcome, consumer));
    formulas.extend(round_trip(outcome, consumer));
    formulas
}

fn formula(name: &str, working: String, unit: Unit, on_paper: f64, simulated: f64) -> Formula {
    Formula {
        name: name.into(),
        working,
        on_paper: Figure { value: on_paper, unit },
        simulated: Figure { value: simulated, unit },
    }
}

/// The chance that an arrival has to wait, with `servers` servers and `load` of them busy on average.
fn erlang_c(servers: u64, load: f64) -> f64 {
    let blocking = (1..=servers).fold(1.0, |blocking, server| load * blocking / (server as f64 + load * blocking));
    blocking / (1.0 - load / servers as f64 * (1.0 - blocking))
}

/// For steady Poisson arrivals, exponential work and one line that all the servers share.
fn erlang(outcome: &Outcome, consumer: &Consumer) -> Option<Vec<Formula>> {
    let (scenario, results) = (&outcome.scenario, &outcome.measured.results);
    let steady = scenario.events.is_empty()
        && scenario.producers.iter().all(|producer| {
            producer.poisson
                && producer.trace.is_none()
                && producer.rate_limit.is_infinite()
                && (producer.burst, producer.count, producer.stop, producer.cost) == (1, UNLIMITED, NEVER, 1.0)
        });
    let queue = &scenario.queues[consumer.from[0]];
    let instances = if queue.single_active_consumer { consumer.instances.min(1) } else { consumer.instances };
    let one_line =
        queue.topic.is_none() && queue.shards == 1 && (instances == 1 || consumer.prefetch <= consumer.threads);
    let plain = matches!(consumer.processing, TimeTaken::Exponential(_))
        && consumer.batch.is_none()
        && scenario.attempt_seconds(consumer) == consumer.processing.mean_seconds()
        && results.value("total.amplification") == 1.0
        && results.value("total.lost") + results.value("total.parked") == 0.0;
    let rtt = seconds(scenario.broker.rtt);
    // With no spare prefetch, a server also waits for its ack to arrive and its next message to come back.
    let idle = if consumer.prefetch <= consumer.threads { rtt } else { 0.0 };
    let (servers, work) = (instances * consumer.threads.min(consumer.prefetch), scenario.attempt_seconds(consumer));
    let rate: f64 = consumer.from.iter().map(|&queue| scenario.offered_load()[queue]).sum();
    let spare = servers as f64 / (work + idle) - rate;
    if !(steady && one_line && plain && spare > 0.0 && servers < 1_000_000) {
        return None;
    }
    let waits = erlang_c(servers, rate * (work + idle));
    let working = format!(
        "{} at {} each on {servers} threads; {} wait",
        PerSecond.show(rate),
        Seconds.show(work + idle),
        Unit::Share.show(waits)
    );
    let slower_than = |time: f64| {
        let (served, queued) = (libm::exp(-time / work), libm::exp(-time * spare));
        let gap = spare * work - 1.0;
        served + waits * if gap.abs() < 1e-9 { served * time / work } else { (served - queued) / gap }
    };
    let (mut low, mut high) = (0.0, 20.0 * (work + 1.0 / spare));
    for _ in 0..60 {
        let middle = (low + high) / 2.0;
        *(if slower_than(middle) > 0.01 { &mut low } else { &mut high }) = middle;
    }
    Some(vec![
        formula(
            "Mean latency by Erlang C",
            working.clone(),
            Seconds,
            rtt + work + waits / spare,
            results.value("total.latency.mean"),
        ),
        formula("p99 latency by Erlang C", working, Seconds, rtt + low, results.value("total.latency.p99")),
    ])
}

/// The most attempts a second that the consumer, its queue and its services allow.
fn capacity(scenario: &Scenario, consumer: &Consumer) -> f64 {
    let queues: f64 =
        consumer.from.iter().map(|&queue| scenario.queues[queue].rate * scenario.queues[queue].shards as f64).sum();
    let services = consumer.calls.iter().map(|call| scenario.services[call.service].capacity() * consumer.full_batch());
    services.fold(scenario.capacity_at(consumer.from[0]).min(queues), f64::min)
}

/// For a backlog that drains after every event is over.
fn drain(outcome: &Outcome, consumer: &Consumer) -> Option<Formula> {
    let (scenario, measured) = (&outcome.scenario, &outcome.measured);
    let queue = Path::new(&["queue", &scenario.queues[consumer.from[0]].name]);
    let (backlog, drained_at) =
        (measured.results.at(&queue.join("depth_max")), measured.results.at(&queue.join("drained_at")));
    let depths = measured.series.at(&queue.join("depth_max"));
    let peak = (0..depths.len()).min_by(|&a, &b| depths[b].total_cmp(&depths[a]))?;
    let calm = |event: &crate::scenario::Event| {
        event.starts(scenario.duration).last().map(|start| seconds(start.saturating_add(event.lasts)))
    };
    let calm_at = scenario.events.iter().filter_map(calm).fold(0.0, f64::max);
    let peak_at = calm_at.max(measured.series.start_of(peak));
    // A producer that built the backlog may have stopped by the time that it drains.
    let draining = (peak_at + drained_at.min(seconds(scenario.duration))) / 2.0;
    let load = scenario.settings_at(from_nanos(draining * 1e9), |_| false).offered_load();
    let arriving: f64 = consumer.from.iter().map(|&queue| load[queue]).sum();
    let capacity = capacity(scenario, consumer);
    let takes = backlog / (capacity - arriving);
    let is_real = backlog > 5.0 * capacity
        && capacity > arriving
        && measured.results.at(&queue.join("removed")) == 0.0
        && scenario
            .events
            .iter()
            .all(|event| event.replay.is_none() && !event.takes_broker_down() && event.deploy.is_none())
        && calm_at <= measured.series.times[(peak + 1).min(depths.len() - 1)];
    let working = format!(
        "{} / ({} - {}), from {}",
        Count.show(backlog),
        PerSecond.show(capacity),
        PerSecond.show(arriving),
        Seconds.show(peak_at)
    );
    is_real
        .then(|| formula("Time to drain: backlog over spare capacity", working, Seconds, takes, drained_at - peak_at))
}

/// For a consumer whose prefetch window, and not its threads, may set its pace.
fn round_trip(outcome: &Outcome, consumer: &Consumer) -> Option<Formula> {
    let scenario = &outcome.scenario;
    let (rtt, work) = (seconds(scenario.broker.rtt), scenario.attempt_seconds(consumer));
    let enough = (consumer.threads as f64 * (work + rtt) / work - 1e-9).ceil();
    if consumer.batch.is_some()
        || scenario.has_topics()
        || rtt < 0.1 * work
        || consumer.prefetch as f64 > 2.0 * enough
        || consumer.prefetch == UNLIMITED
    {
        return None;
    }
    let working = format!(
        "a slot is busy for {} of work and {} of round trip, so a prefetch of {} keeps the threads busy",
        Seconds.show(work),
        Seconds.show(rtt),
        Count.show(enough)
    );
    let goodput = outcome.measured.results.value("total.goodput");
    Some(formula(
        "Most goodput: prefetch against the round trip",
        working,
        PerSecond,
        scenario.capacity_at(consumer.from[0]),
        goodput,
    ))
}
