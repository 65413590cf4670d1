//! The results that only a simulator can see. A live run shows them as unavailable, and never as zero.

use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::engine::metrics::{Outside, Row, blank_results};
use crate::results::{Measured, find_result};
use crate::scenario::Scenario;

/// Whether a client has no way to see this result.
fn unavailable_in(scenario: &Scenario) -> impl Fn(&Path) -> bool + Copy {
    let (is_external, has_replies) = (scenario.is_external(), scenario.replies().is_some());
    move |path| {
        let is_watched = || match &path.0[path.0.len().saturating_sub(3)..] {
            [section, name, _] if section == "queue" => {
                scenario.queues.iter().any(|it| it.existing && it.name == *name)
            }
            _ => true,
        };
        Row::of(path).is_some_and(|row| match row.outside {
            _ if !is_external || path.0[0] == "alert" => !row.is_live,
            Outside::Hidden => true,
            Outside::WithReplies => !has_replies,
            Outside::Seen => !is_watched(),
        })
    }
}

/// Refuses an expectation or an alert on such a result.
pub fn check_conditions(scenario: &Scenario) -> Result<(), Problem> {
    let mut conditions = scenario.alerts.iter().map(|alert| &alert.when).chain(&scenario.expect);
    let (known, is_unavailable) = (blank_results(scenario)?, unavailable_in(scenario));
    match conditions.find(|it| find_result(&it.subject, known.0.keys(), &it.origin).is_ok_and(is_unavailable)) {
        Some(condition) if scenario.is_external() => {
            let problem = condition
                .origin
                .problem(format!("live mode cannot see `{}` from outside your service", condition.subject));
            Err(problem.help(match scenario.replies() {
                Some(_) => "it sees latency, goodput, duplicates, and the messages that are `unanswered`",
                None => {
                    "it sees a queue's `ready`, `throughput` and `wait_mean`; for latency, give the consumer `replies`"
                }
            }))
        }
        Some(condition) => {
            Err(condition.origin.problem(format!("a client of a real broker cannot see `{}`", condition.subject)))
        }
        None => Ok(()),
    }
}

pub(super) fn blank_unavailable(scenario: &Scenario, measured: &mut Measured) {
    let is_unavailable = unavailable_in(scenario);
    if is_unavailable(&Path::new(&["total", "latency", "p99"])) {
        (measured.samples, measured.latency_curve, measured.worst_stretch) = Default::default();
    }
    for (_, figure) in measured.results.0.iter_mut().filter(|(path, _)| is_unavailable(path)) {
        figure.value = f64::NAN;
    }
    for (_, column) in measured.series.columns.iter_mut().filter(|(path, _)| is_unavailable(path)) {
        column.values.fill(f64::NAN);
    }
}
