//! Reads windows and alerts, which watch a run without changing it.

use super::{Read, Table};
use crate::base::time::Time;
use crate::scenario::condition::Condition;
use crate::scenario::keys::{alert, observed, top, window};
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

pub fn observed(top: &Table) -> Read<Vec<ObservedCurve>> {
    let curve = |table: &Table| {
        let (label, setting) = (table.name(), table.written.expect("a named table is written"));
        let window = |text: &str| values::positive_duration(&Node::new(Value::Text(text.into()), &setting.key_origin));
        let form = match (arguments(&label, "rate("), arguments(&label, "counter(")) {
            (Some((_, stated)), _) => CurveForm::Rate(stated.map(window).transpose()?),
            (_, Some((_, Some(_)))) => return Err(setting.key_origin.problem("a counter has no window")),
            (_, Some(_)) => CurveForm::Counter,
            _ => CurveForm::Level,
        };
        table.get(&observed::TRACE)?;
        let recording = top.context.data.recording(setting, Some(subject_of(&label)))?;
        let offset =
            if table.get(&observed::ALIGN)? { super::clock::place(&recording, setting, top.context)? } else { 0 };
        Ok(ObservedCurve {
            subject: subject_of(&label).into(),
            label,
            form,
            recording,
            offset,
            origin: setting.key_origin.clone(),
        })
    };
    top.section(&top::OBSERVED)?.iter().map(curve).collect()
}

/// The path in `PATH`, `rate(PATH)`, `rate(PATH, 1m)` or `counter(PATH)`.
pub fn subject_of(label: &str) -> &str {
    arguments(label, "rate(").or(arguments(label, "counter(")).map_or(label, |arguments| arguments.0)
}

fn arguments<'a>(label: &'a str, function: &str) -> Option<(&'a str, Option<&'a str>)> {
    let inner = label.strip_prefix(function)?.strip_suffix(')')?;
    Some(inner.rsplit_once(',').map_or((inner.trim(), None), |(path, window)| (path.trim(), Some(window))))
}
