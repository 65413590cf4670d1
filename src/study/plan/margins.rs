//! How much slower the handlers, or higher the load, could be before a plan's answer fails.

use std::collections::BTreeMap;

use super::tried::Tried;
use crate::results::{Margin, Margins};
use crate::scenario::Scenario;
use crate::study::Trial;

/// Two to five runs bisect these.
const FACTORS: [f64; 12] = [1.02, 1.05, 1.1, 1.15, 1.2, 1.25, 1.3, 1.4, 1.5, 1.75, 2.0, 3.0];

/// A margin is confirmed with `runs` runs, and with longer ones where the answer would need them.
pub fn margins(trial: &Trial, runs: u64) -> Margins {
    let mut trial = trial.clone();
    trial.scenario.runs = runs;
    let trial = &trial;
    let (slower_handlers, more_load) =
        rayon::join(|| margin(trial, Scenario::slow_down), || margin(trial, Scenario::raise_load));
    Margins { slower_handlers, more_load }
}

fn margin(trial: &Trial, stress: fn(&mut Scenario, f64)) -> Margin {
    let stressed = |factor: f64| {
        let mut trial = trial.clone();
        stress(&mut trial.scenario, factor);
        trial
    };
    let (mut passed, mut failed, mut passes) = (0, FACTORS.len(), BTreeMap::new());
    while passed < failed {
        // The first tried is a low one, because an answer is near its limit by design.
        let middle = if failed - passed == FACTORS.len() { 1 } else { (passed + failed - 1) / 2 };
        let tried = Tried::once(stressed(FACTORS[middle]), &|_| {});
        if tried.misses.is_empty() {
            passed = middle + 1;
            passes.insert(middle, tried);
        } else {
            failed = middle;
        }
    }
    // One run can pass only because it is short.
    while let Some(last) = passed.checked_sub(1) {
        let tried = passes.remove(&last).unwrap_or_else(|| Tried::once(stressed(FACTORS[last]), &|_| {}));
        if tried.confirmed(&|_| {}).misses.is_empty() {
            break;
        }
        passed = last;
    }
    Margin {
        passes_at: passed.checked_sub(1).map_or(1.0, |last| FACTORS[last]),
        fails_at: FACTORS.get(passed).copied(),
    }
}
