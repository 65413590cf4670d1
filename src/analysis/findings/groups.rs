//! Finds what goes wrong in the consumer groups of Kafka and RocketMQ.

use super::run::*;
use crate::base::time::{from_nanos, seconds};
use crate::results::Finding;
use crate::scenario::Disposal;

/// A hot partition gets this multiple of the mean of the others, and holds this multiple of their mean lag.
const HOT_RECORDS: f64 = 2.0;
const HOT_LAG: f64 = 4.0;
/// Members must drop out in so many steps to make a loop.
const LOOP_TURNS: usize = 3;

/// The partition that keys gave more than its part of a stretch's records, by more than chance, and its share of them.
pub fn busiest_partition(run: &Run, index: usize, rows: &Rows) -> Option<(usize, f64)> {
    let (consumer, settings) = (run.consumer(index), run.settings_in(rows));
    let partitions =
        settings.partitions_of(&settings.consumers[index]).filter(|_| settings.consumers[index].sees_keys)?;
    let numbers = 0..run.scenario.partitions_read_by(index);
    let entered = Vec::from_iter(numbers.map(|number| consumer.gain(&format!("partition.{number}.entered"), rows)));
    let (number, &most) = entered.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
    let total: f64 = entered.iter().sum();
    let even = total / partitions.min(entered.len() as f64);
    (most > even + 4.0 * even.sqrt()).then_some((number, most / total))
}

/// For a pile-up that sits in the partition which gets the most records.
pub fn hot_partition(run: &Run, index: usize, rows: &Rows) -> Option<Finding> {
    let (number, part) = busiest_partition(run, index, rows)?;
    let (consumer, settings) = (run.consumer(index), run.settings_in(rows));
    let own = &settings.consumers[index];
    let others = settings.partitions_of(own)?.min(run.scenario.partitions_read_by(index) as f64) - 1.0;
    let lag = consumer.column(&format!("partition.{number}.lag"))[rows.end - 1];
    let whole = consumer.column("lag")[rows.end - 1];
    let is_hot = part * others >= HOT_RECORDS * (1.0 - part) && lag * others >= HOT_LAG * (whole - lag) && lag > 0.0;
    // With every thread busy, an even spread would not have helped.
    let busy = consumer.mean("utilization", &tail(rows, 2));
    let arriving = consumer.gain(&format!("partition.{number}.entered"), rows) / run.seconds(rows);
    let keeps_working = consumer.gain("attempts", rows) > 0.0 && !run.breaker_is_open(index, rows);
    let onset = rows.start..rows.start + rows.len().div_ceil(4);
    let can_spread = run.scenario.limits_of(own).is_orderly || peak(consumer.column("instances"), rows) > 1.0;
    (is_hot && keeps_working && can_spread && busy < 0.95 && !is_interrupted(run, index, &onset)).then(|| {
        let evidence = format!(
            "partition {number} of {} got {} of the records, or {}, and held {} of a lag of {}, while the threads were {} busy",
            consumer.name(),
            share(part),
            rate(arriving),
            share((lag / whole).min(1.0)),
            count(whole),
            share(busy),
        );
        let advice = "a partition has one reader, so more instances will not help; split the hot key, or speed up the handler";
        run.finding("hot-partition", &consumer, rows.start, evidence, advice)
    })
}

/// Whether a crash, a restart or a rewind came into a stretch. Lag then follows the traffic, whatever the capacity.
fn is_interrupted(run: &Run, index: usize, rows: &Rows) -> bool {
    let mut crashes =
        run.scenario.events.iter().filter(|event| event.crash.is_some_and(|crash| crash.consumer == index));
    crashes.any(|event| starts_in(run, event, rows))
        || is_rewound(run, index, rows)
        || super::causes::began_in_restart(run, index, rows)
}

/// Takes in the step before, since a pile-up may show only in the next.
fn starts_in(run: &Run, event: &crate::scenario::Event, rows: &Rows) -> bool {
    event.starts(run.start_of(rows.end) + 1).any(|start| start >= run.start_of(rows.start.saturating_sub(1)))
}

pub fn is_rewound(run: &Run, index: usize, rows: &Rows) -> bool {
    let mut rewinds = run.scenario.events.iter().filter(|event| event.rewind.is_some_and(|to| to.consumer == index));
    rewinds.any(|event| starts_in(run, event, rows))
}

/// Whether a group lost time in a way that its capacity on paper leaves out.
pub fn is_held_up(run: &Run, index: usize, rows: &Rows) -> bool {
    let consumer = run.consumer(index);
    run.scenario.has_topics()
        && (consumer.gain("rebalances", rows) > 0.0
            || is_interrupted(run, index, rows)
            || run.scenario.limits_of(&run.scenario.consumers[index]).is_orderly && consumer.gain("failed", rows) > 0.0)
}

/// Whether a loop of rebalances was turning in a stretch, or the poll that began it was running.
pub fn loops_in(run: &Run, index: usize, rows: &Rows) -> bool {
    let consumer = run.consumer(index);
    rebalance_loop(run, index).is_some_and(|finding| {
        let began = from_nanos(finding.since * 1e9)
            .saturating_sub(run.scenario.limits_of(&run.scenario.consumers[index]).poll_interval);
        began < run.start_of(rows.end) && consumer.gain("rebalances", &(rows.start..run.all().end)) > 0.0
    })
}

pub fn rebalance_loop(run: &Run, index: usize) -> Option<Finding> {
    let (consumer, settings) = (run.consumer(index), &run.scenario.consumers[index]);
    let turns = |name| run.all().filter(|&row| consumer.gain(name, &(row..row + 1)) > 0.0).count();
    if turns("rebalances") < LOOP_TURNS {
        return None;
    }
    let interval = seconds(run.scenario.limits_of(settings).poll_interval);
    // Members that one stall puts out leave within an interval of each other.
    let evicted =
        consumer.active("evictions").filter(|rows| turns("evictions") >= LOOP_TURNS && run.seconds(rows) > interval);
    let crashes = [Some(settings.on_failure), settings.on_poison].contains(&Some(Disposal::Crash));
    let (rows, cause, advice) = match evicted {
        Some(rows) => {
            let evictions = some(consumer.gain("evictions", &rows), "eviction");
            let advice = match consumer.mean("retrying", &rows) > super::load::threads(run, index, &rows) / 4.0 {
                true => "sleeps count towards the interval, so retry via \"retry-topics\" or raise `max_poll_interval`",
                false => "an evicted member cannot commit, so lower `max_poll_records` or raise `max_poll_interval`",
            };
            (rows, format!("{evictions} for polls that took over {}", span(interval)), advice)
        }
        None => {
            let rows = consumer.active("disconnects").filter(|_| crashes && turns("disconnects") >= LOOP_TURNS)?;
            let cause = format!("{} crashes by a failure", count(consumer.gain("disconnects", &rows)));
            (rows, cause, "the record that kills a member goes to the next, so reject it to a dead-letter topic")
        }
    };
    let evidence = format!(
        "{} rebalanced {} after {cause}, and repeated {}",
        consumer.name(),
        some(consumer.gain("rebalances", &(rows.start..run.all().end)), "time"),
        some(consumer.gain("duplicates", &run.all()), "finished record"),
    );
    Some(run.finding("rebalance-loop", &consumer, rows.start, evidence, advice))
}
