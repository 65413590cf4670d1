//! The results that only a simulator can see. A live run shows them as unavailable, and never as zero.

use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::engine::metrics::{Row, blank_results};
use crate::results::{Measured, find_result};
use crate::scenario::Scenario;

/// Whether a client has no way to see this result.
pub fn is_unavailable(path: &Path) -> bool {
    Row::of(path).is_some_and(|row| !row.is_live)
}

/// Refuses an expectation or an alert on such a result.
pub fn check_conditions(scenario: &Scenario) -> Result<(), Problem> {
    let mut conditions = scenario.alerts.iter().map(|alert| &alert.when).chain(&scenario.expect);
    let known = blank_results(scenario)?;
    match conditions.find(|it| find_result(&it.subject, known.0.keys(), &it.origin).is_ok_and(is_unavailable)) {
        Some(condition) => {
            Err(condition.origin.problem(format!("a client of a real broker cannot see `{}`", condition.subject)))
        }
        None => Ok(()),
    }
}

pub(super) fn blank_unavailable(measured: &mut Measured) {
    for (_, figure) in measured.results.0.iter_mut().filter(|(path, _)| is_unavailable(path)) {
        figure.value = f64::NAN;
    }
    for (_, column) in measured.series.columns.iter_mut().filter(|(path, _)| is_unavailable(path)) {
        column.values.fill(f64::NAN);
    }
}
