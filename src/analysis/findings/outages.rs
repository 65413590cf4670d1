//! Finds the times at which the broker took nothing in, or less than was sent: restarts, lost or full nodes, and alarms.

use super::backlog::TROUBLE_MESSAGES;
use super::incident::{Incident, Subject};
use super::run::*;
use crate::base::time::seconds;
use crate::brokers::Cause;
use crate::scenario::{NodeFailure, NodeFault};

/// In seconds. A shorter stop is a failover that went well.
const STOP_LEAST: f64 = 1.0;

pub const NODE_IS_FULL: &str = "A node was at the limit that `node_rate` and `node_bandwidth` give it";

/// What is sent to a broker that is down waits at its producer or is lost, so no queue shows it.
pub fn broker_outages(run: &Run) -> Vec<Incident> {
    let restarts = run.scenario.events.iter().filter(|event| event.restart.is_some());
    let spans = restarts.flat_map(|event| {
        event.starts(run.scenario.duration).take(100).map(|start| (start, start.saturating_add(event.lasts)))
    });
    let outage = |(from, to): (u64, u64)| {
        let rows = run.rows_between(seconds(from), seconds(to));
        let down = seconds(to.min(run.scenario.duration) - from);
        let sent = run.part(&["total"]).gain("created", &rows) * down / run.seconds(&rows);
        let incident =
            run.incident(Cause::BrokerDown, Subject::Run, &rows, format!("The broker was down for {}", span(down)));
        (sent >= TROUBLE_MESSAGES).then(|| incident.with_harm(sent * down / 2.0))
    };
    spans.filter(|span| span.1 != crate::base::time::NEVER).filter_map(outage).collect()
}

/// The alarm follows from a backlog, and then blocks every publisher.
pub fn memory_alarm(run: &Run) -> Option<Incident> {
    let rows = run.scenario.limits_memory().then(|| run.part(&["total"]).active("alarm_time")).flatten()?;
    let evidence = "The memory alarm was on, so the broker took in no publishes".into();
    Some(
        run.incident(Cause::MemoryAlarm, Subject::Run, &rows, evidence)
            .with_totals(&[("alarm_time", "the time that it was on")]),
    )
}

/// The queue that a lost node stopped for the most messages.
pub fn lost_node(run: &Run) -> Option<Incident> {
    let stop = |index: usize| {
        let (queue, all) = (run.queue(index), run.all());
        let rows = queue.active("unavailable_time")?;
        let stopped = queue.gain("unavailable_time", &rows) / run.scenario.queues[index].shards as f64;
        let refused =
            run.scenario.producers_of(index).map(|it| run.part(&["producer", &it.name]).gain("refused", &all));
        let sent = (queue.gain("entered", &all) + refused.sum::<f64>()) / run.seconds(&all) * stopped;
        let evidence = format!("A lost node stopped {} for {}", queue.name(), span(stopped));
        let incident = run.incident(Cause::NodeLost, Subject::Queue(index), &rows, evidence);
        (sent >= TROUBLE_MESSAGES && stopped >= STOP_LEAST)
            .then(|| Incident { subject: Default::default(), ..incident }.with_harm(sent * stopped / 2.0))
    };
    let cut_off = (0..run.scenario.producers.len()).filter_map(|producer| cut_off_producer(run, producer));
    (0..run.scenario.queues.len()).filter_map(stop).chain(cut_off).max_by(|a, b| a.harm.total_cmp(&b.harm))
}

/// A producer writes on into a frozen node, until two heartbeats have failed.
fn cut_off_producer(run: &Run, index: usize) -> Option<Incident> {
    let (scenario, producer) = (run.scenario, &run.scenario.producers[index]);
    let own = NodeFailure { node: producer.node.unwrap_or(index % scenario.broker.nodes), how: NodeFault::Freeze };
    let event = scenario
        .events
        .iter()
        .find(|event| event.fail_node == Some(own) && event.at < scenario.duration && !scenario.has_topics())?;
    let end =
        event.at.saturating_add(event.lasts.min(scenario.broker.heartbeat.saturating_mul(2))).min(scenario.duration);
    let (rows, part) = (run.rows_between(seconds(event.at), seconds(end)), run.part(&["producer", &producer.name]));
    let (sent, lasted) = (part.gain("created", &rows), seconds(end - event.at));
    let evidence = format!(
        "{} wrote into a frozen node for {}, and no queue got those messages meanwhile",
        part.name(),
        span(lasted)
    );
    (sent >= TROUBLE_MESSAGES && lasted >= STOP_LEAST)
        .then(|| run.incident(Cause::NodeLost, Subject::Run, &rows, evidence).with_harm(sent * lasted / 2.0))
}

/// What a full node has yet to take waits outside the partitions of a log, where no pile-up shows it.
pub fn full_node(run: &Run) -> Option<Incident> {
    let (total, full) = (run.part(&["total"]), run.stretches(|row| run.scenario.has_topics() && run.node_is_full(row)));
    let rows = full.first()?.start..full.last()?.end;
    let harm =
        (total.mean("time.sending", &rows) + total.mean("time.delayed", &rows)) * total.gain("message_time", &rows);
    let incident = run.incident(Cause::NodeFull, Subject::Run, &rows, NODE_IS_FULL.into());
    (harm >= TROUBLE_MESSAGES * run.seconds(&rows)).then(|| incident.with_harm(harm))
}
