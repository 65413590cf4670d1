//! Measurements that users bring: CSV files, Grafana exports and Prometheus range queries.

mod amounts;
mod clock;
mod numbers;
mod prometheus;
mod samples;
mod series;
mod sheet;
mod trace;

use amounts::Quantity;
pub(crate) use samples::samples;
use series::Series;
pub use trace::Trace;

use crate::base::problem::{Problem, Source};
use crate::base::time::{Time, seconds};

/// Values at strictly ascending times.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    pub times: Vec<Time>,
    pub values: Vec<f64>,
}

/// The recorded curve of one result. Timestamps count from the first row, and relative times are kept as written.
///
/// `column` names a series, or a variant in `series.csv`. A `counter` becomes its rate from each row to the next.
pub fn observed(
    file: &std::path::Path,
    result_path: &str,
    column: Option<&str>,
    counter: bool,
) -> Result<Curve, Problem> {
    let source = Source::read(file)?;
    let how = format!("choose one with --column {result_path}=NAME");
    let series = Series::read(&source, column, Some(result_path), &how)?;
    let (mut curve, _) = curve(&series, counter)?;
    curve.times.truncate(curve.values.len());
    Ok(curve)
}

/// The rates of a producer, from time 0. The last is 0, and marks the end.
pub(crate) fn rates(file: &std::path::Path, column: Option<&str>, counter: Option<bool>) -> Result<Curve, Problem> {
    let series = Series::read(&Source::read(file)?, column, None, "choose one with column = \"...\" beside `trace`")?;
    let (Curve { mut times, mut values }, quantity) = curve(&series, counter == Some(true))?;
    if matches!(quantity, Quantity::Seconds | Quantity::Share) {
        return Err(series.values.problem(0, "is not a rate"));
    }
    let metric = series.values.heading.split('{').next().unwrap_or_default();
    if counter.is_none() && metric.ends_with("_total") && values.is_sorted() && values.first() < values.last() {
        let problem = series.values.problem(0, &format!("starts `{metric}`, which looks like a counter"));
        return Err(problem.help("add counter = true beside `trace`, or counter = false if these are rates"));
    }
    if let [.., before, last] = times[..]
        && times.len() == values.len()
    {
        times.push(last + (last - before));
    }
    values.push(0.0);
    Ok(Curve { times: times.iter().map(|time| time - times[0]).collect(), values })
}

/// A counter has one value fewer than it has times.
fn curve(series: &Series, counter: bool) -> Result<(Curve, Quantity), Problem> {
    let times = clock::read(&series.times)?;
    let (mut values, quantity) = amounts::read(&series.values)?;
    if times.len() < 2 {
        return Err(series.times.problem(0, "is the only time in the series").help("a curve needs two rows or more"));
    }
    if counter {
        if quantity != Quantity::Plain {
            return Err(series.values.problem(0, "is not a count, so the series cannot be a counter"));
        }
        // A counter that falls was reset, and has counted up from 0 since.
        let gains = values.windows(2).map(|pair| if pair[1] < pair[0] { pair[1] } else { pair[1] - pair[0] });
        values = gains.zip(times.windows(2)).map(|(gain, pair)| gain / seconds(pair[1] - pair[0])).collect();
    }
    Ok((Curve { times, values }, quantity))
}
