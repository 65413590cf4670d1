//! What a plan refuses even though `expect` is met: a backlog that grows, and speed bought by dropping messages.

use crate::analysis::expect::{Conditions, Expectation, Fate};
use crate::base::failure::Stopped;
use crate::base::path::Path;
use crate::base::units::Unit;
use crate::results::{Check, Outcome};

/// One run decides a value if a figure is this many times its limit, or if each is this many times within its limit.
pub const CLEAR_FACTOR: f64 = 3.0;
const CLEAR_COUNT: f64 = 10.0;
/// It also does if this share of its messages is left or dropped.
const CLEAR_SHARE: f64 = 0.05;

/// One reason why a value does not pass, and how far from passing it is. The distance is above 0.
pub struct Miss {
    pub reason: String,
    pub distance: f64,
    /// Whether one run that misses so shows that more runs would too.
    pub is_clear: bool,
}

pub fn misses(ran: &Result<Outcome, Stopped>, expectations: &[Expectation]) -> Vec<Miss> {
    let outcome = match ran {
        Ok(outcome) => outcome,
        Err(stopped) => return vec![Miss { reason: stopped.cause.clone(), distance: f64::INFINITY, is_clear: true }],
    };
    let results = &outcome.measured.results;
    let share = |count: f64| count / results.value("total.messages");
    let mut misses: Vec<Miss> = outcome.checks.iter().filter(|check| !check.passed).map(unmet).collect();
    if backlog_grows(outcome) {
        let unfinished = results.value("total.unfinished");
        let reason = format!("the backlog is still growing at the end, at {}", Unit::Count.show(unfinished));
        misses.push(Miss {
            reason,
            distance: share(unfinished) + f64::EPSILON,
            is_clear: share(unfinished) > CLEAR_SHARE,
        });
    }
    let limits = Conditions::limits(outcome, expectations);
    for (fate, bounded) in [Fate::Lost, Fate::Parked].map(|fate| (fate.words().1, limits.cover(fate))) {
        let healthy = results.value(&format!("total.healthy.{fate}"));
        if healthy > 0.0 && !bounded {
            let count = Unit::Count.show(healthy);
            let reason = format!("{count} healthy messages are {fate}; to allow some, expect `total.{fate} <= N`");
            misses.push(Miss { reason, distance: share(healthy), is_clear: true });
        }
    }
    misses
}

/// Whether conditions fail, but only because their intervals are wide: each figure itself meets its condition.
pub fn is_in_doubt(outcome: &Outcome) -> bool {
    let is_doubtful = |check: &Check| {
        !check.in_every_run
            && check.objection.is_none()
            && (check.allowed.0..=check.allowed.1).contains(&check.actual.value)
    };
    !outcome.passed()
        && !backlog_grows(outcome)
        && outcome.checks.iter().all(|check| check.passed || is_doubtful(check))
}

pub fn unmet(check: &Check) -> Miss {
    let (found, limit) = if check.judged.0 < check.allowed.0 {
        (check.judged.0, check.allowed.0)
    } else {
        (check.judged.1, check.allowed.1)
    };
    let distance = (found - limit).abs() / (found.abs() + limit.abs());
    // Against a limit of 0 every miss is total, so the size of the miss itself has to rank them.
    let distance = if limit.abs() < f64::MIN_POSITIVE { libm::log1p(found.abs()) / 20.0 } else { distance };
    let distance = if distance.is_finite() { distance + f64::EPSILON } else { 1.0 };
    let distance = check.objection.as_ref().map_or(distance, |objection| objection.share);
    // A few more of something rare are chance, however many times the limit they are.
    let is_far =
        check.strain() > CLEAR_FACTOR && (check.actual.unit != Unit::Count || (found - limit).abs() > CLEAR_COUNT);
    let is_clear =
        check.objection.as_ref().map_or(check.in_every_run || is_far, |objection| objection.share > CLEAR_SHARE);
    Miss { reason: format!("expected {}, got {}", check.condition, check.found()), distance, is_clear }
}

/// Either most runs show it, or the mean backlog rises to the end while a consumer has no time to spare. The second
/// catches a load of exactly 100%, whose backlog wanders upwards too unsteadily for one run to tell.
fn backlog_grows(outcome: &Outcome) -> bool {
    let (results, series) = (&outcome.measured.results, &outcome.measured.series);
    let quarter = |path: &Path, index: usize| {
        let values = series.at(path);
        let rows = &values[values.len() * index / 4..values.len() * (index + 1) / 4];
        rows.iter().sum::<f64>() / rows.len() as f64
    };
    let (backlog, created) = (Path::new(&["total", "unfinished"]), Path::new(&["total", "created"]));
    let flat_out = outcome.scenario.consumers.iter().any(|consumer| {
        let busy = Path::new(&["consumer", &consumer.name, "utilization"]);
        // Threads that no partition feeds are never busy.
        let instances = quarter(&Path::new(&["consumer", &consumer.name, "instances"]), 3);
        let settings = outcome.scenario.settings_at(outcome.scenario.duration - 1, |_| true);
        let usable = settings.usable_threads(consumer, instances);
        let most = usable.map_or(1.0, |usable| usable / (instances * consumer.threads as f64));
        quarter(&busy, 2).min(quarter(&busy, 3)) > 0.99 * most
    });
    let rises =
        quarter(&backlog, 3) > 1.2 * quarter(&backlog, 0) + 1.0 && quarter(&backlog, 3) > 0.9 * quarter(&backlog, 2);
    let still_arriving = quarter(&created, 3) > quarter(&created, 2);
    results.value("finding.growing-backlog") >= 0.5 || flat_out && rises && still_arriving
}
