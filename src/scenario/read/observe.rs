//! Reads windows and alerts, which watch a run without changing it.

use super::table::{Read, Table};
use crate::base::time::Time;
use crate::scenario::condition::Condition;
use crate::scenario::tree::{Node, Value};
use crate::scenario::*;

const WINDOWS_MAX: usize = 100;
const CHECKS_MAX: u64 = 10_000_000;

pub fn windows(top: &Table, duration: Time) -> Read<Vec<Window>> {
    let window = |table: &Table| {
        let (from, to) =
            (table.get("from", values::duration)?, table.optional("to", values::duration)?.unwrap_or(duration));
        match (from < to, to <= duration) {
            (true, true) => Ok(Window { name: table.name(), from, to }),
            (false, _) => Err(table.problem("from", "this must be earlier than `to` and the end of the run")),
            (_, false) => Err(table.problem("to", "this is past the end of the run")),
        }
    };
    let tables = top.section("window", &keys::WINDOW)?;
    if tables.len() > WINDOWS_MAX {
        return Err(top.problem("window", format!("the limit is {WINDOWS_MAX} of these")));
    }
    tables.iter().map(window).collect()
}

pub fn alerts(top: &Table, duration: Time) -> Read<Vec<Alert>> {
    let mut checks = 0;
    let alert = |table: &Table| {
        let (when, trend) = table.get("when", |node| with_trend(Condition::parse(node)?))?;
        let every = table.get("every", values::positive_duration)?;
        checks += duration / every;
        if checks > CHECKS_MAX {
            return Err(
                table.problem("every", format!("alerts would be checked more than the limit of {CHECKS_MAX} times"))
            );
        }
        Ok(Alert { name: table.name(), when, trend, lasts: table.get("for", values::duration)?, every })
    };
    top.section("alert", &keys::ALERT)?.iter().map(alert).collect()
}

/// Takes `increase(PATH, 5m)` or `rate(PATH, 1m)` apart, leaving the path as the subject.
fn with_trend(mut condition: Condition) -> Read<(Condition, Trend)> {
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
