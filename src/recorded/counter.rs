//! Running totals, which fall only when a process restarts.

use crate::base::time::{Time, seconds};

/// Whether the values could be a counter's: whole, rising in most steps, and with few falls.
pub fn has_its_shape(values: &[f64]) -> bool {
    let steps = |test: fn(f64, f64) -> bool| values.windows(2).filter(|pair| test(pair[0], pair[1])).count();
    let (rises, falls) = (steps(|old, new| new > old), steps(|old, new| new < old));
    values.iter().all(|value| value.fract() == 0.0)
        && 2 * rises >= values.len()
        && falls <= 1 + values.len() / 20
        && falls == steps(|old, new| new < 0.9 * old)
}

/// The rate from each row to the next.
pub fn rates(times: &[Time], totals: &[f64]) -> Vec<f64> {
    let span = |row: usize| seconds(times[row + 1] - times[row]);
    let gain = |row: usize| Some(totals.get(row + 1)? - totals[row]).filter(|gain| *gain >= 0.0);
    let rate = |row: usize| gain(row).map(|gain| gain / span(row));
    let after_a_fall = |row: usize| {
        let from_zero = totals[row + 1] / span(row);
        let beside = Vec::from_iter([row.checked_sub(1), Some(row + 1)].into_iter().flatten().filter_map(rate));
        // In a sum over several processes, one restart does not take the total to 0.
        match beside.iter().all(|beside| from_zero > 2.0 * beside) && !beside.is_empty() {
            true => beside.iter().sum::<f64>() / beside.len() as f64,
            false => from_zero,
        }
    };
    (0..totals.len() - 1).map(|row| rate(row).unwrap_or_else(|| after_a_fall(row))).collect()
}
