//! Clock time: when the run starts, where each recording lies in it, and moments written as `14:09:45`.

use super::{Context, Read, observe};
use crate::base::stamp::{Stamp, StartTime};
use crate::base::time::{DAY, MINUTE, Time, seconds};
use crate::recorded::{self, Recording};
use crate::scenario::keys::{producer, top, trace};
use crate::scenario::tree::{Node, Value};
use crate::scenario::values;

/// No two time zones are closer than this.
const LEAST_ZONE_STEP: Time = 15 * MINUTE;
/// The furthest zone from UTC, and an hour more for recordings that start at different times.
const MOST_ZONE_OFFSET: Time = 15 * 60 * MINUTE;

pub fn stamp(node: &Node) -> Read<Stamp> {
    recorded::stamp(&values::text(node)?).ok_or_else(|| {
        let problem = node.problem(format!("expected a date and time, found {node}"));
        problem.help("write it like \"2026-03-01 14:00:00\", \"2026-03-01T14:00:00+01:00\" or \"14:00:00\"")
    })
}

/// The setting, or else the first row of the earliest trace, or else that of the earliest observed curve.
pub(super) fn start_time(context: &Context) -> Read<StartTime> {
    if let Some(node) = context.root.get(top::START_TIME.name) {
        return stamp(node).map(|start| StartTime(Some(start)));
    }
    let tables = |section| context.root.get(section).and_then(Node::entries).into_iter().flatten();
    let is_aligned = |table: &&Node| {
        table.get(trace::TRACE.name).is_some()
            && table.get(trace::ALIGN.name).is_none_or(|it| values::flag(it).unwrap_or(true))
    };
    let earliest =
        |starts: Vec<Option<Stamp>>| starts.into_iter().flatten().reduce(|a, b| if b.since(a) < 0 { b } else { a });
    let traces = tables(top::PRODUCER.name).filter_map(|(_, table)| table.get(producer::RATE.name)).filter(is_aligned);
    let traces = traces.map(|table| Ok(context.data.recording(table, None)?.start));
    let observed = tables(top::OBSERVED.name).filter(|(_, table)| is_aligned(table));
    let observed =
        observed.map(|(label, table)| Ok(context.data.recording(table, Some(observe::subject_of(label)))?.start));
    Ok(StartTime(earliest(traces.collect::<Read<_>>()?).or(earliest(observed.collect::<Read<_>>()?))))
}

fn duration(context: &Context) -> Time {
    context.root.get(top::DURATION.name).and_then(|node| values::duration(node).ok()).unwrap_or(0)
}

/// A time since the start, or a clock time.
pub fn moment(node: &Node, context: &Context) -> Read<Time> {
    if !matches!(&node.value, Value::Text(text) if text.contains(':')) {
        return values::duration(node);
    }
    since_the_start(node, context.start_time()?, duration(context))
}

pub fn since_the_start(node: &Node, start_time: StartTime, duration: Time) -> Read<Time> {
    let then = stamp(node)?;
    let start = start_time.0.ok_or_else(|| {
        let problem = node.problem(format!("{node} is a clock time, but the run has no start time"));
        problem
            .help("add start_time = \"2026-03-01 14:00:00\" at the top, or write a time since the start, as in \"90s\"")
    })?;
    let since = if then.has_date() { then.since(start) } else { then.since(start).rem_euclid(DAY.into()) };
    Time::try_from(since).ok().filter(|since| *since <= duration).ok_or_else(|| {
        let end = start_time.show(seconds(duration));
        node.problem(format!("{node} is outside the run, which goes from {start} to {end}"))
    })
}

/// The time in the run, in nanoseconds, of a recording's first row. `setting` names the recording.
pub(super) fn place(recording: &Recording, setting: &Node, context: &Context) -> Read<i128> {
    let (Some(own), Some(start)) = (recording.start, context.start_time()?.0) else { return Ok(0) };
    let (name, since) = (recording.name(), own.since(start));
    let is_stated = context.root.get(top::START_TIME.name).is_some();
    let is_outside = since >= duration(context).into() || since + i128::from(recording.end()) <= 0;
    if !is_stated
        && own.zone.is_some() != start.zone.is_some()
        && since.abs() >= LEAST_ZONE_STEP.into()
        && (!is_outside || since.abs() <= MOST_ZONE_OFFSET.into())
    {
        return Err(setting
            .problem(format!("{name} starts at {own} and the run at {start}, but only one of them names a time zone"))
            .help("set `start_time` with the zone of the file that names none, as in \"2026-03-01T14:00:00+01:00\"")
            .help("or add align = false, to play this file from time 0"));
    }
    if is_outside {
        let apart = format!("{name} starts at {own}, and has no rows within the run, which starts at {start}");
        if is_stated {
            return Err(setting
                .problem(apart)
                .help("change `start_time`, or add align = false to play it from time 0"));
        }
        context.note(format!("{apart}. So its first row counts as time 0."));
        return Ok(0);
    }
    Ok(since)
}
