//! Says in words what a pile-up's cause did to the capacity.

use super::incident::{Incident, Subject};
use super::pool::Pool;
use super::run::*;
use super::{groups, services};
use crate::brokers::{self, Cause};

pub fn of_pile_up(pool: &Pool, cause: Cause, subject: Subject, rows: &Rows, usual_rate: f64) -> Incident {
    use Cause::*;
    let (run, backlog) = (pool.run, pool.deepest(rows));
    let rows = &match (cause, subject) {
        (ServiceOut | ServiceDegraded, Subject::Service(service)) => services::faulty_part(run, service, rows),
        (LostInstances, Subject::Consumer(consumer)) => first_loss(run, consumer, rows.start)..rows.end,
        _ => rows.clone(),
    };

    let index = if let Subject::Consumer(index) = subject { index } else { pool.most("processing", rows) };
    let (consumer, queue, word) =
        (run.consumer(index).name(), backlog.part.name(), brokers::of(run.scenario).partition);
    let (arriving, handled) = (pool.arrival_rate(rows), pool.gain("tried", rows) / run.seconds(rows));
    let of_threads = |states: &[&str]| {
        share(states.iter().map(|state| pool.time(state, rows)).sum::<f64>() / pool.gain("thread_time", rows).max(1e-9))
    };
    let spent =
        |states: &[&str], doing: &str| format!("{consumer} spent {} of its thread time {doing}", of_threads(states));
    let threads = |rows: &Rows| (pool.gain("thread_time", rows) - pool.time("down", rows)) / run.seconds(rows);
    let what = match (cause, subject) {
        (Surge, _) => format!("The load on {queue} rose from its usual {}", rate(usual_rate)),
        (_, Subject::Service(service)) => services::describe(run, service, cause, rows),
        (SlowerHandler, _) => {
            let attempt = |rows: &Rows| pool.time("processing", rows) / pool.gain("attempts", rows);
            let before = Some(attempt(&(0..rows.start))).filter(|time| time.is_finite());
            let before = before.map(|time| format!(", up from {}", span(time))).unwrap_or_default();
            format!("The handler of {consumer} took {}{before}", span(attempt(rows).min(run.seconds(rows))))
        }
        (LostInstances, _) if threads(rows) < 0.05 => format!("No instance of {consumer} was running"),
        (LostInstances, _) => {
            let usual = pool.consumers.iter().map(|&index| &run.scenario.consumers[index]);
            let usual: f64 = usual.map(|consumer| run.scenario.instances_of(consumer) * consumer.threads as f64).sum();
            format!(
                "{consumer} had {} of its usual {}",
                count(threads(rows)),
                some(usual.max(threads(&(0..rows.start))).round(), "thread")
            )
        }
        (Deploy, _) => format!("A deploy left {consumer} without {} of its threads", of_threads(&["down"])),
        (ColdStart, _) => format!(
            "New instances of {consumer} were slow, which took {} of its thread time",
            share(pool.gain("cold_time", rows) / pool.gain("thread_time", rows))
        ),
        (RateLimited, _) => spent(&["rate_limited", "sleeping"], "waiting for its `rate_limit`"),
        (NodeLost, _) => "A node was lost, so a queue stood still or consumers had to connect again".into(),
        (NodeFull, _) => super::outages::NODE_IS_FULL.into(),
        (Crashes, _) => format!(
            "Failures crashed the instances of {consumer}, which were down {} of the time",
            of_threads(&["down"])
        ),
        (RepeatedWork, _) if pool.time("down", rows) > pool.gain("thread_time", rows) / 2.0 => {
            spent(&["down"], "without a connection, which the broker closed after a timeout")
        }
        (Retries | RetryStorm | SpinOnPoison | SpinOnFailures | RepeatedWork | RebalanceLoop, _) => {
            format!(
                "{} of the attempts of {consumer} were repeats",
                share((pool.gain("attempts", rows) - pool.gain("tried", rows)) / pool.gain("attempts", rows).max(1.0))
            )
        }
        (Sleeping, _) => spent(&["sleeping"], "asleep between retries"),
        (BreakerOpen, _) => spent(&["breaker_open"], "behind its open breaker"),
        (PrefetchFull, _) if pool.time("batching", rows) > pool.time("prefetch_full", rows) => {
            spent(&["batching"], "waiting for batches that are larger than its prefetch window")
        }
        (PrefetchFull | UnackedLeak, _) => spent(&["prefetch_full"], "waiting with a full prefetch window"),
        (AcksBlocked, _) => {
            format!(
                "{consumer} also publishes, so the memory alarm held up its acks. Without them the queue cannot drain and end the alarm"
            )
        }
        (Hoarding, _) => spent(&["idle"], "idle, while messages sat in the windows of its busy instances"),
        (BrokerDown, _) => "The broker was down, or the consumers had not yet reconnected".into(),
        (QueueRate, _) => {
            format!("{queue} was at its limit of {}", rate(run.settings_in(rows).queues[backlog.queue].rate))
        }
        (MemoryAlarm, _) => format!("The memory alarm blocked publishers for {}", span(run.alarm_seconds(rows))),
        (HotPartition, _) => {
            let (name, part) =
                groups::hot_spot(run, index, backlog.queue, rows).unwrap_or((format!("one {word}"), f64::NAN));
            let part = if part.is_finite() { share(part) } else { "most".into() };
            format!("{part} of the backlog of {consumer} was in {name}, and the other threads could not help")
        }
        (Unassigned, _) if run.scenario.has_topics() => {
            spent(&["unassigned"], &format!("in members that had no {word}"))
        }
        (Unassigned, _) => format!("Only one instance of {consumer} is active at a time"),
        (RebalancePause, _) if run.consumer(index).gain("deploy_time", rows) > 0.0 => {
            spent(&["rebalancing"], "in the rebalances of a deploy")
        }
        (RebalancePause, _) => {
            spent(&["rebalancing"], "in a rebalance, or waiting for a crashed member's session to end")
        }
        (Commits, _) => spent(&["committing"], "waiting for commits"),
        (FillingBatches, _) => spent(&["batching"], "waiting for batches to fill"),
        (SlowestOfPoll, _) => spent(&["polling"], "waiting for the slowest record of a poll"),
        _ if run.scenario.consumers[index].autoscale.is_some() => {
            let most = some(peak(run.consumer(index).column("instances"), rows), "instance");
            format!(
                "The autoscaler gave {consumer} up to {most}, which were {} busy",
                of_threads(&["processing", "calling"])
            )
        }
        _ => format!("The threads of {consumer} were {} busy", of_threads(&["processing", "calling"])),
    };
    let evidence = format!("{what}. Messages arrived at {}, and were started at {}", rate(arriving), rate(handled));
    // The worst tenth says how much more capacity it takes.
    let tenths =
        rows.clone().step_by(rows.len().div_ceil(10)).map(|start| start..rows.end.min(start + rows.len().div_ceil(10)));
    let peak_rate = tenths.map(|rows| pool.arrival_rate(&rows)).fold(arriving, f64::max);
    let incident =
        Incident { shortfall: peak_rate.min(1.5 * arriving) / handled, ..run.incident(cause, subject, rows, evidence) };
    match subject {
        Subject::Service(_) => incident.with_totals(services::TOTALS),
        _ => Incident {
            consumer: Some(index),
            totals: vec![(backlog.part.path.join("depth_max"), "messages in the queue at its deepest".into())],
            ..incident
        },
    }
}

/// Instances may have been missing for some time before that added to the backlog.
fn first_loss(run: &Run, index: usize, row: usize) -> usize {
    let (settings, instances) = (&run.scenario.consumers[index], run.consumer(index).column("instances"));
    let is_short = |row: &usize| settings.autoscale.is_none() && instances[*row] < run.scenario.instances_of(settings);
    (0..row).rev().take_while(is_short).last().unwrap_or(row)
}
