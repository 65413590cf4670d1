//! Reads a Prometheus histogram of times, and spreads samples over its buckets.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use regex::Regex;

use super::Noted;
use super::amounts::{self, Quantity};
use super::numbers::is_gap;
use super::prometheus::{self, Labels};
use super::series::Choice;
use super::sheet::{Row, Sheet};
use crate::base::problem::{Problem, Source};
use crate::base::time::{LONGEST, Time, from_nanos};
use crate::base::units::{Unit, rough_share};

const SAMPLES: usize = 10_000;
/// The share of the times that may be above the last bound.
const BEYOND_MAX: f64 = 0.01;
/// Series that differ only in these are copies of one program, and are added up.
const COPY_LABELS: [&str; 7] = ["instance", "pod", "pod_name", "kubernetes_pod_name", "node", "host", "container_id"];
const NAME: &str = "__name__";

static LABEL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(\w+)\s*=\s*"((?:[^"\\]|\\.)*)""#).unwrap());
static EXPOSED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[ \t]*([A-Za-z_][\w:]*(?:\{.*?\})?)[ \t]+([0-9][0-9.eE+-]*)(?:[ \t].*)?\r?$").unwrap()
});

/// Its labels, and its values over time.
type Metric = (Labels, Vec<f64>);

#[derive(Default)]
struct Histogram {
    /// Each upper bound, with the count of all times up to it.
    buckets: Vec<(f64, f64)>,
    /// Of all the times.
    sum: Option<f64>,
}

/// `None` if the file holds no histogram. `unit` is what a bound counts.
pub fn samples(
    source: &Arc<Source>,
    column: Option<&str>,
    unit: Option<Time>,
) -> Result<Option<Noted<Vec<Time>>>, Problem> {
    let Some(metrics) = metrics(source)? else { return Ok(None) };
    let histograms = grouped(metrics);
    let names = Vec::from_iter(histograms.keys().map(prometheus::name));
    if names.is_empty() {
        let problem = Problem::new(format!("{} has no series with an `le` label, so it is no histogram", source.name));
        return Err(problem.help("query sum by (le) (increase(NAME_bucket[1h]))"));
    }
    let choice = Choice { column, preferred: None, how: "choose one with column = \"...\" beside `samples`" };
    let (labels, histogram) = histograms.get_index(choice.pick(source, &names)?).expect("it was picked from them");
    let refuse = |complaint: String| Problem::new(format!("the histogram in {} {complaint}", source.name));
    let buckets = &histogram.buckets;
    let Some(&(f64::INFINITY, all @ f64::MIN_POSITIVE..f64::INFINITY)) = buckets.last() else {
        return Err(refuse("has no count in a bucket with le=\"+Inf\"".into()).help("export all of its buckets"));
    };
    // Rates that were rounded may fall a little.
    if buckets.windows(2).any(|pair| pair[1].1 < pair[0].1 - 1e-3 * all) {
        let help =
            "each bucket must include those below it, as in Prometheus. In Grafana, do not use the Heatmap format";
        return Err(refuse("has counts that fall from one bucket to the next".into()).help(help));
    }
    let (last_bound, within) = buckets.iter().rev().nth(1).copied().unwrap_or_default();
    let beyond = (1.0 - within / all).max(0.0);
    if beyond > BEYOND_MAX {
        let problem = refuse(format!("does not say how long {} of the times are", rough_share(beyond)));
        return Err(problem.help(format!("they are above its last bound, {last_bound}; add larger buckets")));
    }
    let nanos = unit.map(|unit| unit as f64).or_else(|| nanos_in_a_unit(labels, buckets)).ok_or_else(|| {
        refuse("has bounds that may be seconds or milliseconds".into())
            .help("add unit = \"s\" or unit = \"ms\" beside `samples`")
    })?;
    if 2.0 * last_bound * nanos > LONGEST as f64 {
        return Err(refuse("has a bound above the limit of 3650 days".into()));
    }
    let times = histogram.spread(all);
    let mean = Unit::Seconds.show(times.iter().sum::<f64>() / SAMPLES as f64 * nanos / 1e9);
    let mut note = match histogram.sum {
        Some(_) => {
            format!("The times from the histogram in {} have a mean of {mean}, fitted to its `_sum`.", source.name)
        }
        None => format!(
            "The times from the histogram in {} are spread evenly in each bucket, for a mean of {mean}. Add its `_sum` series to get the true mean.",
            source.name
        ),
    };
    if beyond > 0.0 {
        note += &format!(" {} are above its last bound, and count as up to twice that.", Unit::Share.show(beyond));
    }
    Ok(Some(Noted { value: times.iter().map(|time| from_nanos(time * nanos)).collect(), notes: vec![note] }))
}

/// From a query's answer, the text of a `/metrics` page, or a table with a column for each bucket.
fn metrics(source: &Arc<Source>) -> Result<Option<Vec<Metric>>, Problem> {
    if prometheus::is_json(source) {
        return Ok(Some(prometheus::entries(source)?.iter().map(|entry| (entry.labels(), entry.numbers())).collect()));
    }
    if !source.text.to_lowercase().contains("+inf") {
        return Ok(None);
    }
    let exposed = EXPOSED.captures_iter(&source.text).map(|line| (labels(&line[1]), Vec::from_iter(line[2].parse())));
    let exposed = Vec::from_iter(exposed);
    if exposed.iter().any(|metric| metric.0.contains_key("le")) {
        return Ok(Some(exposed));
    }
    let sheet = Sheet::read(source)?;
    let is_header = |row: &Row| row.cells.iter().any(|cell| cell.to_lowercase().contains("+inf"));
    let Some(index) = sheet.rows.iter().position(is_header) else { return Ok(None) };
    let is_wanted =
        |labels: Labels| labels.contains_key("le") || labels.get(NAME).is_some_and(|name| name.ends_with("_sum"));
    let buckets = Vec::from_iter(sheet.rows[index].filled().filter(|(_, heading)| is_wanted(labels(heading))));
    let mut rows = sheet.body(Some(index), index + 1)?;
    // Without one of its buckets, a histogram would still look whole.
    let is_stray = |&column: &usize| {
        let heading = sheet.rows[index].cell(column);
        let is_known =
            is_wanted(labels(heading)) || heading.contains("_count") || heading.to_lowercase().contains("time");
        !is_known && rows.iter().any(|row| row.cell(column).replace(',', ".").parse::<f64>().is_ok())
    };
    if let Some(column) = (1..sheet.rows[index].width()).find(is_stray) {
        let complaint = format!("column {} has numbers, but its heading is no bucket's bound", column + 1);
        return Err(sheet
            .problem(&sheet.rows[index], &complaint)
            .help("write only the bound in the heading, as in 0.25, or remove the column"));
    }
    // A row that lacks one bucket would make that one look too small.
    rows.retain(|row| !buckets.iter().any(|(column, _)| is_gap(row.cell(*column))));
    let metric = |&(column, heading): &(usize, &str)| {
        let values = sheet.column(heading, &rows, |row| row.cell(column).into());
        Ok((labels(heading), amounts::read(&values, Quantity::PerSecond)?.values))
    };
    buckets.iter().map(metric).collect::<Result<_, _>>().map(Some)
}

/// From `NAME{le="0.5"}`, or from a legend that is the bound alone.
fn labels(text: &str) -> Labels {
    let bound = text.replace(',', ".");
    if bound.parse::<f64>().is_ok_and(|bound| bound >= 0.0) {
        return Labels::from([("le".into(), bound)]);
    }
    let name = text.split('{').next().filter(|name| !name.is_empty()).map(|name| (NAME.into(), name.into()));
    LABEL.captures_iter(text).map(|label| (label[1].into(), label[2].into())).chain(name).collect()
}

fn grouped(metrics: Vec<Metric>) -> IndexMap<Labels, Histogram> {
    // `rate()` and `increase()` drop the name, and so does `sum()`, after which only the shape tells.
    let is_top = |metric: &&Metric| metric.0.get("le").is_some_and(|bound| bound.parse() == Ok(f64::INFINITY));
    let are_counters = metrics.iter().filter(is_top).any(|(labels, values)| {
        labels.get(NAME).is_some_and(|name| name.ends_with("_bucket"))
            || values.iter().all(|value| value.fract() == 0.0) && super::counter::has_its_shape(values)
    });
    let mut histograms = IndexMap::<Labels, Histogram>::new();
    for (mut labels, mut values) in metrics {
        values.retain(|value| value.is_finite());
        let gain = |pair: &[f64]| if pair[1] < pair[0] { pair[1] } else { pair[1] - pair[0] };
        let count: f64 =
            if are_counters && values.len() > 1 { values.windows(2).map(gain).sum() } else { values.iter().sum() };
        let bound = labels.remove("le").and_then(|bound| bound.parse::<f64>().ok()).filter(|bound| *bound >= 0.0);
        let is_sum = labels.get(NAME).is_some_and(|name| name.ends_with("_sum"));
        labels.retain(|label, _| !COPY_LABELS.contains(&label.as_str()));
        labels
            .entry(NAME.into())
            .and_modify(|name| *name = name.trim_end_matches("_bucket").trim_end_matches("_sum").into());
        let histogram = histograms.entry(labels).or_default();
        match bound {
            Some(bound) => match histogram.buckets.binary_search_by(|bucket| bucket.0.total_cmp(&bound)) {
                Ok(index) => histogram.buckets[index].1 += count,
                Err(index) => histogram.buckets.insert(index, (bound, count)),
            },
            None if is_sum => histogram.sum = Some(histogram.sum.unwrap_or(0.0) + count),
            None => {}
        }
    }
    histograms.retain(|_, histogram| !histogram.buckets.is_empty());
    histograms
}

/// A query drops the name. Bounds in milliseconds then reach into the hundreds, and bounds in seconds start below 1.
fn nanos_in_a_unit(labels: &Labels, buckets: &[(f64, f64)]) -> Option<f64> {
    let named = labels.get(NAME).and_then(|name| amounts::Unit::parse(name.rsplit('_').next()?));
    let named = named.filter(|unit| unit.quantity == Quantity::Seconds).map(|unit| unit.convert(1e9));
    let mut bounds = buckets.iter().map(|bucket| bucket.0).filter(|bound| bound.is_normal());
    named.or((bounds.clone().all(|bound| bound < 100.0) && bounds.any(|bound| bound < 1.0)).then_some(1e9))
}

impl Histogram {
    /// Evenly spaced quantiles. With a `sum`, they lean to one end of their buckets, so that the mean is the true one.
    fn spread(&self, all: f64) -> Vec<f64> {
        let place = |nth: usize| {
            let rank = (nth as f64 + 0.5) / SAMPLES as f64 * all;
            let index = self.buckets.iter().position(|bucket| bucket.1 >= rank).expect("the last bucket holds all");
            let ((low, below), (high, up_to)) =
                (index.checked_sub(1).map_or((0.0, 0.0), |i| self.buckets[i]), self.buckets[index]);
            (low, if high.is_finite() { high - low } else { low }, (rank - below) / (up_to - below))
        };
        let places = Vec::from_iter((0..SAMPLES).map(place));
        let times = |power: f64| places.iter().map(move |(low, width, share)| low + width * libm::pow(*share, power));
        let Some(sum) = self.sum else { return times(1.0).collect() };
        let (mut low, mut high) = (-6.0, 6.0);
        for _ in 0..24 {
            let middle = (low + high) / 2.0;
            let is_too_long = times(libm::exp(middle)).sum::<f64>() / SAMPLES as f64 > sum / all;
            (low, high) = if is_too_long { (middle, high) } else { (low, middle) };
        }
        times(libm::exp(low)).collect()
    }
}
