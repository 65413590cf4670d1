//! Reads the answer to a Prometheus `query_range` request.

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
struct Entry {
    metric: Option<BTreeMap<String, Value>>,
    values: Option<Vec<(Value, Value)>>,
}

pub fn read(source: &Arc<Source>, choice: &Choice) -> Result<Series, Problem> {
    let refuse = |complaint: &str| Problem::new(format!("{} {complaint}", source.name)).help(HOW_TO_GET);
    let answer: Answer = serde_json::from_str(&source.text).map_err(|error| {
        let start = source.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let origin = Origin { source: source.clone(), span: start..source.text.len() };
        Problem { origin: Some(origin), ..refuse(&format!("is not the JSON of a range query: {error}")) }
    })?;
    let entries = match (answer.data, answer.error) {
        (Some(data), _) => data.result,
        (None, Some(error)) => return Err(refuse(&format!("holds a failed query: {error}"))),
        (None, None) => return Err(refuse("has no `data.result`")),
    };
    let names = Vec::from_iter(entries.iter().map(name));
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
fn name(entry: &Entry) -> Name {
    let (metric, labels): (Vec<_>, Vec<_>) = entry.metric.iter().flatten().partition(|(key, _)| *key == "__name__");
    let pairs = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}=\"{}\"", text(value))));
    let braced = format!("{{{}}}", pairs.join(","));
    let full = format!("{}{braced}", metric.first().map_or(String::new(), |(_, name)| text(name)));
    let values = metric.iter().chain(&labels).map(|(_, value)| text(value));
    Name { full, parts: values.chain(pairs).chain([braced]).collect() }
}
