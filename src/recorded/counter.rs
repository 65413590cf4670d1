//! Running totals, which fall only when a process restarts.

use crate::base::time::{Time, seconds};

/// A process may be missing from a sum for this many rows.
const DIP_ROWS_MAX: usize = 4;
/// The step that ends a dip is this many times as steep as the steps around the dip.
const REBOUND: f64 = 5.0;

/// Whether the values could be a counter's: they rise several times, and seldom fall.
pub fn has_its_shape(values: &[f64]) -> bool {
    let steps = |test: fn(f64, f64) -> bool| values.windows(2).filter(|pair| test(pair[0], pair[1])).count();
    let (rises, falls) = (steps(|old, new| new > old), steps(|old, new| new < old));
    (rises >= 3 || 2 * rises >= values.len()) && falls <= 1 + values.len() / 20 && 2 * falls <= rises
}

/// A sum dips while one of its processes misses a scrape. The way back up is no traffic, so a line replaces the dip.
fn without_dips(times: &[Time], totals: &[f64]) -> Vec<f64> {
    let slope = |from: usize, to: usize| Some((totals.get(to)? - totals[from]) / seconds(times[to] - times[from]));
    let mut mended = totals.to_vec();
    for top in (0..totals.len() - 1).filter(|&row| totals[row + 1] < totals[row]) {
        let Some(back) = (top + 2..totals.len()).take(DIP_ROWS_MAX).find(|&row| totals[row] >= totals[top]) else {
            continue;
        };
        let around = [top.checked_sub(1).and_then(|row| slope(row, top)), slope(back, back + 1)];
        let usual = around.into_iter().flatten().reduce(f64::max);
        if let (Some(usual), Some(rebound), Some(rate)) = (usual, slope(back - 1, back), slope(top, back))
            && rebound > REBOUND * usual
        {
            (top + 1..back).for_each(|row| mended[row] = totals[top] + rate * seconds(times[row] - times[top]));
        }
    }
    mended
}

/// The rate from each row to the next.
pub fn rates(times: &[Time], totals: &[f64]) -> Vec<f64> {
    let totals = &without_dips(times, totals);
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
