//! The rows that a recording lacks, as when a scrape was missed.

use super::Curve;
use super::numbers::is_gap;
use super::series::Series;
use crate::base::problem::Problem;
use crate::base::time::Time;
use crate::base::units::show_time;

/// The most rows that may be missing together.
const ROWS_MAX: u64 = 4;

/// The times of the rows that are empty or left out. An export leaves rows out, which shows only among timestamps.
pub fn find(series: &Series, times: &[Time], are_stamps: bool) -> Result<Vec<Time>, Problem> {
    let step = even_step(times).filter(|_| are_stamps);
    let help = "export a range without this gap, or fill in the rows";
    let (mut missing, mut together) = (Vec::new(), 0);
    for (row, &time) in times.iter().enumerate() {
        let distance = time - times[row.saturating_sub(1)];
        let absent = step.map_or(0, |step| ((distance + step / 4) / step).saturating_sub(1));
        together += absent;
        if together > ROWS_MAX {
            let complaint = format!("follows a gap of {}, with more than {ROWS_MAX} rows missing", show_time(distance));
            return Err(series.times.problem(row, &complaint).help(help));
        }
        missing.extend((1..=absent).map(|nth| time - distance + nth * (distance / (absent + 1))));
        together = if is_gap(&series.values.cells[row].text) { together + 1 } else { 0 };
        if together > ROWS_MAX {
            return Err(series.values.problem(row, &format!("is in a gap of more than {ROWS_MAX} rows")).help(help));
        }
        missing.extend((together > 0).then_some(time));
    }
    Ok(missing)
}

/// The step between rows, if most rows are evenly spaced.
fn even_step(times: &[Time]) -> Option<Time> {
    let mut steps = Vec::from_iter(times.windows(2).map(|pair| pair[1] - pair[0]));
    steps.sort_unstable();
    let usual = *steps.get(steps.len().saturating_sub(1) / 2)?;
    (2 * steps.iter().filter(|step| step.abs_diff(usual) <= usual / 10).count() > steps.len()).then_some(usual)
}

/// With a row at each `missing` time, on the straight line between its neighbours.
pub fn bridged(known: &Curve, missing: &[Time]) -> Curve {
    let between = |&time: &Time| {
        let next = known.times.partition_point(|&earlier| earlier < time);
        let (before, after) = (next.saturating_sub(1), next.min(known.times.len() - 1));
        let span = known.times[after] - known.times[before];
        let share = if span == 0 { 0.0 } else { (time - known.times[before]) as f64 / span as f64 };
        (time, known.values[before] + share * (known.values[after] - known.values[before]))
    };
    let rows = known.times.iter().copied().zip(known.values.iter().copied());
    let mut rows = Vec::from_iter(rows.chain(missing.iter().map(between)));
    rows.sort_by_key(|row| row.0);
    let (times, values) = rows.into_iter().unzip();
    Curve { times, values }
}
