//! How much slower the handlers, or higher the load, could be before a plan's answer fails.

use super::tried::Tried;
use crate::results::{Margin, Margins};
use crate::scenario::Scenario;
use crate::study::Trial;

/// Two to five runs bisect these.
const FACTORS: [f64; 12] = [1.02, 1.05, 1.1, 1.15, 1.2, 1.25, 1.3, 1.4, 1.5, 1.75, 2.0, 3.0];

pub fn margins(trial: &Trial) -> Margins {
    let (slower_handlers, more_load) =
        rayon::join(|| margin(trial, Scenario::slow_down), || margin(trial, Scenario::raise_load));
    Margins { slower_handlers, more_load }
}

fn margin(trial: &Trial, stress: fn(&mut Scenario, f64)) -> Margin {
    let passes = |factor: f64| {
        let mut trial = trial.clone();
        stress(&mut trial.scenario, factor);
        Tried::once(trial, &|_| {}).misses.is_empty()
    };
    let (mut passed, mut failed) = (0, FACTORS.len());
    while passed < failed {
        // The first tried is a low one, because an answer is near its limit by design.
        let middle = if failed - passed == FACTORS.len() { 1 } else { (passed + failed - 1) / 2 };
        if passes(FACTORS[middle]) { passed = middle + 1 } else { failed = middle }
    }
    Margin {
        passes_at: passed.checked_sub(1).map_or(1.0, |last| FACTORS[last]),
        fails_at: FACTORS.get(passed).copied(),
    }
}
