//! Reads windows and alerts, which watch a run without changing it.

use super::{Read, Table};
use crate::base::time::Time;
use crate::scenario::condition::Condition;
use crate::scenario::keys::{alert, top, window};
use crate::scenario::tree::{Node, Value};
use crate::scenario::*;

const WINDOWS_MAX: usize = 100;
const CHECKS_MAX: u64 = 10_000_000;

pub fn windows(top: &Table, duration: Time) -> Read<Vec<Window>> {
    let window = |table: &Table| {
        let (from, to) = (table.get(&window::FROM)?, table.optional(&window::TO)?.unwrap_or(duration));
        match (from < to, to <= duration) {
            (true, true) => Ok(Window { name: table.name(), from, to }),
            (false, _) => Err(table.problem(&window::FROM, "this must be earlier than `to` and the end of the run")),
            (_, false) => Err(table.problem(&window::TO, "this is past the end of the run")),
        }
    };
    let tables = top.section(&top::WINDOW)?;
    if tables.len() > WINDOWS_MAX {
        return Err(top.problem(&top::WINDOW, format!("the limit is {WINDOWS_MAX} of these")));
    }
    tables.iter().map(window).collect()
}

pub fn alerts(top: &Table, duration: Time) -> Read<Vec<Alert>> {
    let mut checks = 0;
    let alert = |table: &Table| {
        let (when, trend) = table.get(&alert::WHEN)?;
        let every = table.get(&alert::EVERY)?;
        checks += duration / every;
        if checks > CHECKS_MAX {
            return Err(table
                .problem(&alert::EVERY, format!("alerts would be checked more than the limit of {CHECKS_MAX} times")));
        }
        Ok(Alert { name: table.name(), when, trend, lasts: table.get(&alert::FOR)?, every })
    };
    top.section(&top::ALERT)?.iter().map(alert).collect()
}

/// Takes `increase(PATH, 5m)` or `rate(PATH, 1m)` apart, leaving the path as the subject.
pub fn condition_with_trend(node: &Node) -> Read<(Condition, Trend)> {
    let mut condition = Condition::parse(node)?;
    let Some((function, arguments)) = condition.subject.strip_suffix(')').and_then(|call| call.split_once('(')) else {
        return Ok((condition, Trend::Level));
    };
    let node = |text: &str| Node::new(Value::Text(text.into()), &condition.origin);
    let trends = [("increase", Trend::Increase as fn(Time) -> Trend), ("rate", Trend::Rate)];
    let trend = values::choice(&node(function), &trends)?;
    let (path, window) =
        arguments.rsplit_once(',').ok_or_else(|| condition.origin.problem(format!("write {function}(PATH, 5m)")))?;
    let trend = trend(values::positive_duration(&node(window))?);
    condition.subject = path.trim().into();
    Ok((condition, trend))
}
