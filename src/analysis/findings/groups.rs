//! Finds what goes wrong in consumer groups: loops of rebalances, and partitions that fall behind alone.

use super::incident::{Incident, Subject};
use super::run::*;
use crate::base::time::seconds;
use crate::brokers::{self, Cause};
use crate::scenario::Disposal;

/// A hot partition holds this multiple of the others' mean backlog. It also gets this multiple of their mean records,
/// or holds this share of the whole backlog.
const HOT_BACKLOG: f64 = 4.0;
const HOT_RECORDS: f64 = 1.5;
const HOT_SHARE: f64 = 0.7;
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

/// The partition or shard that had most of the backlog to itself, and its share of that backlog.
pub fn hot_spot(run: &Run, index: usize, queue: usize, rows: &Rows) -> Option<(String, f64)> {
    let (consumer, settings, word) =
        (run.consumer(index), &run.scenario.queues[queue], brokers::of(run.scenario).partition);
    let partitions = (0..run.scenario.partitions_read_by(index)).map(|number| {
        let column = |name| format!("partition.{number}.{name}");
        (consumer.mean(&column("lag"), rows), consumer.gain(&column("entered"), rows))
    });
    let shards = (0..settings.shards_declared.unwrap_or(0)).map(|shard| {
        let shard = run.part(&["queue", &format!("{}.{shard}", settings.name)]);
        (shard.mean("depth", rows), shard.gain("entered", rows))
    });
    let lines = Vec::from_iter(partitions.chain(shards));
    let (number, &(backlog, records)) = lines.iter().enumerate().max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
    let (all_backlog, all_records) = lines.iter().fold((0.0, 0.0), |sum, line| (sum.0 + line.0, sum.1 + line.1));
    let others = lines.len() as f64 - 1.0;
    let is_hot = backlog * others > HOT_BACKLOG * (all_backlog - backlog)
        && (records * others >= HOT_RECORDS * (all_records - records) || backlog >= HOT_SHARE * all_backlog);
    let can_spread =
        run.scenario.limits_of(&run.scenario.consumers[index]).is_orderly || consumer.mean("instances", rows) > 1.0;
    (is_hot && can_spread).then(|| (format!("{word} {number}"), backlog / all_backlog))
}

/// Whether a group lost time in a way that its capacity by formula leaves out.
pub fn is_held_up(run: &Run, index: usize, rows: &Rows) -> bool {
    let (consumer, is_orderly) =
        (run.consumer(index), run.scenario.limits_of(&run.scenario.consumers[index]).is_orderly);
    consumer.gain("duplicates", rows) > 0.0
        || run.thread_seconds(index, "rebalancing", rows) + run.thread_seconds(index, "down", rows) > 0.0
        || is_orderly && consumer.gain("failed", rows) > 0.0
}

/// Whether a loop of rebalances was turning in a stretch, or the poll that began it was running.
pub fn loops_in(run: &Run, index: usize, rows: &Rows) -> bool {
    let interval = run.scenario.limits_of(&run.scenario.consumers[index]).poll_interval;
    looping(run, index).is_some_and(|(turning, is_evicted)| {
        let began = run.start_of(turning.start).saturating_sub(if is_evicted { interval } else { 0 });
        began < run.start_of(rows.end) && run.consumer(index).gain("rebalances", &(rows.start..run.all().end)) > 0.0
    })
}

/// When members kept dropping out, and whether by evictions or else by crashes.
pub fn looping(run: &Run, index: usize) -> Option<(Rows, bool)> {
    let (consumer, settings) = (run.consumer(index), &run.scenario.consumers[index]);
    let turns = |name| consumer.column(name).windows(2).filter(|pair| pair[1] > pair[0]).count();
    if turns("rebalances") < LOOP_TURNS {
        return None;
    }
    // Members that one stall puts out leave within an interval of each other.
    let interval = seconds(run.scenario.limits_of(settings).poll_interval);
    let evicted =
        consumer.active("evictions").filter(|rows| turns("evictions") >= LOOP_TURNS && run.seconds(rows) > interval);
    let crashes = [Some(settings.on_failure), settings.on_poison].contains(&Some(Disposal::Crash));
    let crashed = || consumer.active("disconnects").filter(|_| crashes && turns("disconnects") >= LOOP_TURNS);
    evicted.map(|rows| (rows, true)).or_else(|| crashed().map(|rows| (rows, false)))
}

pub fn rebalance_loop(run: &Run, index: usize) -> Option<Incident> {
    let (rows, is_evicted) = looping(run, index)?;
    let (name, interval) =
        (run.consumer(index).name(), run.scenario.limits_of(&run.scenario.consumers[index]).poll_interval);
    let evidence = match is_evicted {
        true => format!(
            "Members of {name} were evicted for polls that took over {}. The next owner did the same work again",
            span(seconds(interval))
        ),
        false => format!("A record crashed a member of {name}, and then the member that took over from it"),
    };
    let totals = [("rebalances", "rebalances"), ("evictions", "evictions"), ("duplicates", "duplicates")];
    Some(run.incident(Cause::RebalanceLoop, Subject::Consumer(index), &rows, evidence).with_totals(&totals))
}
