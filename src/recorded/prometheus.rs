//! Reads the JSON with which Prometheus answers a query.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::series::{Choice, Name, Series};
use super::sheet::{Cell, Column, Place};
use crate::base::problem::{Origin, Problem, Source};

const HOW_TO_GET: &str = "save the answer of Prometheus's /api/v1/query_range, or export CSV";

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Entry>,
}

#[derive(Deserialize)]
pub struct Entry {
    metric: Option<BTreeMap<String, Value>>,
    values: Option<Vec<(Value, Value)>>,
    /// An instant query has this in place of `values`.
    value: Option<(Value, Value)>,
}

impl Entry {
    pub fn labels(&self) -> Labels {
        self.metric.iter().flatten().map(|(key, value)| (key.clone(), text(value))).collect()
    }

    pub fn numbers(&self) -> Vec<f64> {
        self.values
            .iter()
            .flatten()
            .chain(&self.value)
            .map(|sample| text(&sample.1).parse().unwrap_or(f64::NAN))
            .collect()
    }
}

/// With the metric's name as `__name__`.
pub type Labels = BTreeMap<String, String>;

/// JSON allows no comment, but its parser says so better than a search for a header would.
pub fn is_json(source: &Source) -> bool {
    let mut lines = source.text.lines().map(str::trim);
    lines.find(|line| !line.is_empty() && !line.starts_with("//")).is_some_and(|line| line.starts_with('{'))
}

fn refusal(source: &Source, complaint: &str) -> Problem {
    Problem::new(format!("{} {complaint}", source.name)).help(HOW_TO_GET)
}

pub fn entries(source: &Arc<Source>) -> Result<Vec<Entry>, Problem> {
    let refuse = |complaint: &str| refusal(source, complaint);
    let answer: Answer = serde_json::from_str(&source.text).map_err(|error| {
        let start = source.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let origin = Origin { source: source.clone(), span: start..source.text.len() };
        Problem { origin: Some(origin), ..refuse(&format!("is not the JSON of a range query: {error}")) }
    })?;
    match (answer.data, answer.error) {
        (Some(data), _) => Ok(data.result),
        (None, Some(error)) => Err(refuse(&format!("holds a failed query: {error}"))),
        (None, None) => Err(refuse("has no `data.result`")),
    }
}

pub fn read(source: &Arc<Source>, choice: &Choice) -> Result<Series, Problem> {
    let (entries, refuse) = (entries(source)?, |complaint: &str| refusal(source, complaint));
    let names = Vec::from_iter(entries.iter().map(|entry| name(&entry.labels())));
    let picked = choice.pick(source, &names)?;
    let samples = entries[picked].values.as_ref().filter(|samples| !samples.is_empty());
    let samples = samples.ok_or_else(|| refuse("has no `values`; an instant query gives one moment and no curve"))?;
    let column = |heading: &str, part: fn(&(Value, Value)) -> &Value| {
        let cell = |(index, sample): (usize, &(Value, Value))| Cell {
            text: text(part(sample)),
            place: Place::Sample(index, text(&sample.0).parse().unwrap_or(f64::NAN)),
        };
        let cells = samples.iter().enumerate().map(cell).collect();
        Column { source: source.clone(), heading: heading.into(), cells, has_decimal_point: true }
    };
    Ok(Series { times: column("time", |sample| &sample.0), values: column(&names[picked].full, |sample| &sample.1) })
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())
}

/// As Prometheus shows it. The metric, one label or one label's value is enough to pick it.
pub fn name(labels: &Labels) -> Name {
    let (metric, labels): (Vec<_>, Vec<_>) = labels.iter().partition(|(key, _)| *key == "__name__");
    let pairs = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}=\"{value}\"")));
    let braced = format!("{{{}}}", pairs.join(","));
    let full = format!("{}{braced}", metric.first().map_or("", |(_, name)| name));
    let values = metric.iter().chain(&labels).map(|(_, value)| value.to_string());
    Name { full, parts: values.chain(pairs).chain([braced]).collect() }
}
