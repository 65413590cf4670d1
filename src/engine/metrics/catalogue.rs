//! Every result: its path, its unit, and how it is read from the meters.

use super::ledger::Loss;
use super::meters::{ConsumerMeter, Meters, ProducerMeter, QueueMeter, ServiceMeter};
use crate::base::path::Path;
use crate::base::time::{NEVER, Time, seconds};
use crate::base::units::Unit;
use crate::scenario::lanes::Lanes;
use crate::scenario::{Scenario, UNLIMITED};

/// How a result over a span of time comes from readings at its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The growth of a running total.
    Total,
    /// The reading at the end.
    Level,
    /// The highest reading within.
    Peak,
    /// One total's growth over another's.
    Ratio,
    /// The same, but for the whole run it starts at `warmup`.
    WarmRatio,
    /// A time that only the whole run has.
    Moment,
}

/// What a longer run does to a result, under a steady load.
pub enum Accumulation {
    /// It grows in step with the run.
    Total,
    /// It settles.
    Steady,
    /// It says when something happened.
    Moment,
}

pub fn accumulation(scenario: &Scenario, path: &Path) -> Accumulation {
    let path = if path.0[0] == "window" { &path.0[2..] } else { &path.0[..] };
    let metrics = metrics(scenario, &Lanes::new(scenario));
    match metrics.iter().find(|metric| *metric.path.0 == *path).map(|metric| metric.kind) {
        Some(Kind::Total) => Accumulation::Total,
        Some(Kind::Moment) => Accumulation::Moment,
        None if path[0] == "alert" || path == ["total", "recovery_time"] => Accumulation::Moment,
        _ => Accumulation::Steady,
    }
}

/// A value, and for ratios its denominator.
pub type Reading = (f64, f64);

pub struct Metric {
    pub path: Path,
    pub unit: Unit,
    pub kind: Kind,
    pub read: Box<dyn Fn(&Meters) -> Reading + Send>,
}

/// Adds metrics under one prefix, all read from one part of the meters.
struct Section<'a, Select> {
    metrics: &'a mut Vec<Metric>,
    prefix: Path,
    select: Select,
}

impl<Part: 'static, Select: Fn(&Meters) -> &Part + Copy + Send + 'static> Section<'_, Select> {
    fn add(&mut self, name: &str, unit: Unit, kind: Kind, read: impl Fn(&Part, &Meters) -> Reading + Send + 'static) {
        let select = self.select;
        let read = Box::new(move |meters: &Meters| read(select(meters), meters));
        self.metrics.push(Metric { path: self.prefix.join(name), unit, kind, read });
    }

    fn count(&mut self, name: &str, kind: Kind, read: impl Fn(&Part) -> u64 + Send + 'static) {
        self.add(name, Unit::Count, kind, move |part, _| (read(part) as f64, 0.0));
    }

    fn time(&mut self, name: &str, kind: Kind, read: impl Fn(&Part) -> Time + Send + 'static) {
        let in_seconds = |time| if time == NEVER { f64::INFINITY } else { seconds(time) };
        self.add(name, Unit::Seconds, kind, move |part, _| (in_seconds(read(part)), 0.0));
    }

    fn goodput(&mut self, successes: fn(&Part) -> u64) {
        self.add("goodput", Unit::PerSecond, Kind::WarmRatio, move |part, all| {
            (successes(part) as f64, seconds(all.now))
        });
    }
}

fn section<'a, Part, Select: Fn(&Meters) -> &Part>(
    metrics: &'a mut Vec<Metric>,
    prefix: &[&str],
    select: Select,
) -> Section<'a, Select> {
    Section { metrics, prefix: Path::new(prefix), select }
}

pub fn metrics(scenario: &Scenario, lanes: &Lanes) -> Vec<Metric> {
    let mut metrics = Vec::new();
    totals(&mut metrics, scenario, lanes);
    for (index, settings) in scenario.producers.iter().enumerate() {
        let mut producer = section(&mut metrics, &["producer", &settings.name], move |all| &all.producers[index]);
        producer.count("created", Kind::Total, |meter: &ProducerMeter| meter.created);
        producer.count("refused", Kind::Total, |meter| meter.refused);
        producer.count("unroutable", Kind::Total, |meter| meter.unroutable);
        let (confirm, mandatory) = (u64::from(settings.confirm), u64::from(settings.mandatory));
        producer.count("nacked", Kind::Total, move |meter| confirm * meter.refused);
        producer.count("returned", Kind::Total, move |meter| mandatory * meter.unroutable);
        producer.count("resent", Kind::Total, |meter| meter.resent);
        producer.count("waiting", Kind::Level, |meter| meter.waiting);
        producer.count("succeeded", Kind::Total, |meter| meter.succeeded);
    }
    let mut sums = lanes.all.len()..;
    for (index, settings) in scenario.queues.iter().enumerate() {
        if let Some(sum) = settings.shards_declared.and_then(|_| sums.next()) {
            queue(&mut metrics, &settings.name, sum);
        }
        lanes.of(index).for_each(|lane| queue(&mut metrics, &lanes.all[lane].name, lane));
    }
    (0..scenario.consumers.len()).for_each(|index| consumer(&mut metrics, scenario, index));
    (0..scenario.services.len()).for_each(|index| service(&mut metrics, scenario, index));
    metrics
}

fn totals(metrics: &mut Vec<Metric>, scenario: &Scenario, lanes: &Lanes) {
    use Kind::*;
    let mut total = section(metrics, &["total"], |all| all);
    let consumers = |all: &Meters, read: fn(&ConsumerMeter) -> u64| all.consumers.iter().map(read).sum::<u64>();
    total.count("messages", Total, |all| all.ledger.total);
    total.count("succeeded", Total, |all| all.ledger.fates.succeeded);
    total.count("parked", Total, |all| all.ledger.fates.parked);
    total.count("lost", Total, |all| all.ledger.fates.lost());
    total.count("unfinished", Level, |all| all.ledger.fates.unfinished);
    for (index, name) in Loss::NAMES.iter().enumerate() {
        total.count(&format!("lost_by.{name}"), Total, move |all| all.ledger.fates.lost_by[index]);
    }
    total.count("healthy.parked", Total, |all| all.ledger.healthy_parked);
    total.count("healthy.lost", Total, |all| all.ledger.healthy_lost);
    total.add("success_rate", Unit::Share, Ratio, |all, _| {
        (all.ledger.fates.succeeded as f64, (all.ledger.total - all.ledger.fates.unfinished) as f64)
    });
    total.count("duplicates", Total, move |all| consumers(all, |meter| meter.duplicates));
    total.goodput(|all| all.ledger.fates.succeeded);
    total.count("backlog_max", Peak, |all| all.ledger.unfinished_peak);
    total.time("finished_at", Moment, |all| if all.ledger.fates.unfinished > 0 { NEVER } else { all.last_success });
    total.count("created", Total, |all| all.producers.iter().map(|meter| meter.created).sum());
    total.count("attempts", Total, move |all| consumers(all, |meter| meter.attempts));
    total.add("amplification", Unit::Factor, Ratio, move |all, _| {
        (consumers(all, |meter| meter.attempts) as f64, consumers(all, |meter| meter.distinct) as f64)
    });

    if scenario.limits_memory() {
        total.add("alarm_time", Unit::Seconds, Total, |all, _| (all.alarm.integral(all.now), 0.0));
    }
    let count = lanes.all.len();
    total.count("delivered", Total, move |all| all.queues[..count].iter().map(|meter| meter.delivered).sum());
    total.count("ready", Level, move |all| all.queues[..count].iter().map(|meter| meter.ready).sum());
    total.count("unacked", Level, move |all| all.queues[..count].iter().map(|meter| meter.unacked).sum());
    // Leaving a wait queue is a retry, not a death. Wait queues come last.
    let count = lanes.all.iter().take_while(|lane| scenario.queues[lane.queue].waits_for.is_none()).count();
    for (index, name) in Loss::NAMES[..Loss::DEATHS].iter().enumerate() {
        total.count(&format!("dead.{name}"), Total, move |all| all.queues[..count].iter().map(|m| m.dead[index]).sum());
    }
}

fn queue(metrics: &mut Vec<Metric>, name: &str, index: usize) {
    use Kind::*;
    let mut queue = section(metrics, &["queue", name], move |all| &all.queues[index]);
    queue.count("entered", Total, |meter: &QueueMeter| meter.entered);
    queue.count("delivered", Total, |meter| meter.delivered);
    queue.count("acked", Total, |meter| meter.acked);
    queue.count("requeued", Total, |meter| meter.requeued);
    queue.count("looping", Total, |meter| meter.looping);
    queue.count("loops", Total, |meter| meter.loops);
    queue.count("overdue", Total, |meter| meter.overdue);
    for (index, name) in Loss::NAMES[..Loss::DEATHS].iter().enumerate() {
        queue.count(&format!("dead.{name}"), Total, move |meter| meter.dead[index]);
    }
    queue.count("removed", Total, |meter| meter.removed);
    queue.count("ready", Level, |meter| meter.ready);
    queue.count("unacked", Level, |meter| meter.unacked);
    queue.count("prefetched", Level, |meter| meter.prefetched);
    queue.count("incoming", Level, |meter| meter.incoming);
    queue.count("depth", Level, |meter| meter.ready + meter.unacked);
    queue.time("oldest", Level, |meter| meter.oldest);
    queue.count("ready_max", Peak, |meter| meter.ready_peak);
    queue.count("unacked_max", Peak, |meter| meter.unacked_peak);
    queue.count("depth_max", Peak, |meter| meter.depth_peak);
    queue.time("oldest_max", Peak, |meter| meter.oldest_peak);
    queue.time("drained_at", Moment, |meter| meter.drained_at);
}

fn consumer(metrics: &mut Vec<Metric>, scenario: &Scenario, index: usize) {
    use Kind::*;
    let mut consumer =
        section(metrics, &["consumer", &scenario.consumers[index].name], move |all| &all.consumers[index]);
    consumer.count("attempts", Total, |meter: &ConsumerMeter| meter.attempts);
    consumer.count("succeeded", Total, |meter| meter.succeeded);
    consumer.count("failed", Total, |meter| meter.failed);
    consumer.count("tried", Total, |meter| meter.distinct);
    consumer.count("forgotten", Total, |meter| meter.forgotten);
    consumer.count("duplicates", Total, |meter| meter.duplicates);
    consumer.count("deduplicated", Total, |meter| meter.deduplicated);
    consumer.count("disconnects", Total, |meter| meter.disconnects);
    if scenario.consumers[index].store.write.can_conflict() {
        consumer.count("conflicts", Total, |meter| meter.conflicts);
    }
    if scenario.consumers[index].breaker.is_some() {
        consumer.count("breaker_opened", Total, |meter| meter.breaker_opened);
    }
    consumer.goodput(|meter| meter.succeeded);
    consumer.add("amplification", Unit::Factor, Ratio, |meter, _| (meter.attempts as f64, meter.distinct as f64));
    consumer.add("utilization", Unit::Share, WarmRatio, |meter, all| {
        (meter.busy.integral(all.now), meter.threads.integral(all.now))
    });
    consumer.add("retrying", Unit::Count, Level, move |_, all| (all.ledger.retrying[index] as f64, 0.0));
    consumer.count("instances", Level, |meter| meter.instances);
    consumer.count("instances_max", Peak, |meter| meter.instances_peak);
    consumer.count("scalings", Total, |meter| meter.scalings);
    if scenario.broker.kind.is_log() {
        consumer.count("lag", Level, |meter| meter.lag);
        consumer.count("lag_max", Peak, |meter| meter.lag_peak);
        consumer.count("rebalances", Total, |meter| meter.rebalances);
        consumer.count("evictions", Total, |meter| meter.evictions);
    }
    for number in 0..scenario.partitions_read_by(index) {
        consumer.count(&format!("partition.{number}.lag"), Level, move |meter| meter.partitions[number].lag);
        consumer.count(&format!("partition.{number}.entered"), Total, move |meter| meter.partitions[number].entered);
    }
    if scenario.consumers[index].sees_keys {
        consumer.count("out_of_order", Total, |meter| meter.out_of_order);
        consumer.count("stale_keys", Level, |meter| meter.stale_keys);
    }
}

fn service(metrics: &mut Vec<Metric>, scenario: &Scenario, index: usize) {
    use Kind::*;
    let settings = &scenario.services[index];
    let mut service = section(metrics, &["service", &settings.name], move |all| &all.services[index]);
    service.count("calls", Total, |meter: &ServiceMeter| meter.calls);
    service.count("timeouts", Total, |meter| meter.timeouts);
    service.count("refused", Total, |meter| meter.refused);
    service.count("failed", Total, |meter| meter.failed);
    service.count("wasted", Total, |meter| meter.wasted);
    service.count("running", Level, |meter| meter.running);
    service.add("running_mean", Unit::Factor, WarmRatio, |meter, all| {
        (meter.in_progress.integral(all.now), seconds(all.now))
    });
    service.count("waiting", Level, |meter| meter.waiting);
    service.add("rate_max", Unit::PerSecond, Peak, |meter, _| (meter.rate_peak as f64, 0.0));
    service.add("capacity", Unit::PerSecond, Level, |meter, _| (meter.capacity, 0.0));
    if settings.concurrency != UNLIMITED {
        service.add("utilization", Unit::Share, WarmRatio, |meter, all| {
            (meter.slots_used.integral(all.now), meter.slots.integral(all.now))
        });
    }
}
