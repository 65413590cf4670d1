//! Figures and facts that several parts of a report read from a study.

use indexmap::IndexSet;

use super::text::listed;
use crate::base::path::Path;
use crate::base::statistics::{Moments, Quantiles};
use crate::base::units::{Unit, whole};
use crate::results::{Outcome, Results, Study};

pub fn has_several_runs(study: &Study) -> bool {
    study.variants.iter().any(|variant| variant.runs() > 1)
}

/// A result such as `success_rate`. If messages fan out it is that of the originals, so that branches do not dilute a loss.
pub fn overall(variant: &Outcome, key: &str) -> Path {
    let original = Path::new(&["original"]).join(key);
    if variant.measured.results.at(&original).is_nan() { Path::new(&["total"]).join(key) } else { original }
}

pub fn overall_p99(variant: &Outcome) -> f64 {
    variant.measured.results.at(&overall(variant, "latency.p99"))
}

/// The share of messages left unfinished, if it is more than the few that any run under load has in flight.
pub fn unfinished_share(results: &Results) -> Option<f64> {
    Some(results.value("total.unfinished") / results.value("total.messages")).filter(|&share| share > 0.01)
}

/// The sum of the results that `wanted` picks, with the interval of that sum if there are several runs.
pub fn summed(outcome: &Outcome, wanted: impl Fn(&[String]) -> bool) -> (f64, Option<(f64, f64)>) {
    let results = &outcome.measured.results.0;
    let picked: Vec<usize> = results.keys().enumerate().filter(|(_, path)| wanted(&path.0)).map(|(i, _)| i).collect();
    let sum = picked.iter().map(|&index| results[index].value).reduce(|sum, value| sum + value).unwrap_or(f64::NAN);
    let each_run = outcome.per_run.iter().map(|run| picked.iter().map(|&index| run[index]).sum::<f64>());
    let interval = || match picked.iter().filter(|&&index| results[index].value != 0.0).collect::<Vec<_>>()[..] {
        [] => None,
        [&only] => outcome.measured.intervals.get(results.get_index(only)?.0).copied(),
        _ => Some(each_run.collect::<Moments>().bounded_interval(Unit::Count, &mut Quantiles::default())),
    };
    (sum, (outcome.runs() > 1).then(interval).flatten())
}

pub fn dead_letters(outcome: &Outcome) -> (f64, Option<(f64, f64)>) {
    summed(outcome, |path| matches!(path, [total, dead, _] if total == "total" && dead == "dead"))
}

/// The parts of `total.GROUP` that are not zero, largest first: `120 expired, 3 maxlen`.
pub fn causes(results: &Results, group: &str) -> String {
    let mut parts: Vec<(&str, f64)> = (results.0.iter())
        .filter(|(path, figure)| matches!(&path.0[..], [t, g, _] if t == "total" && g == group) && figure.value > 0.0)
        .map(|(path, figure)| (path.last(), figure.value))
        .collect();
    parts.sort_by(|a, b| b.1.total_cmp(&a.1));
    parts.iter().map(|(cause, count)| format!("{} {cause}", whole(*count))).collect::<Vec<_>>().join(", ")
}

/// The values that the variants give, each once.
pub fn distinct(study: &Study, value: impl Fn(&Outcome) -> String) -> String {
    let values: IndexSet<String> = study.variants.iter().map(value).collect();
    match Vec::from_iter(values) {
        values if values.len() > 5 => format!("{} to {}", values[0], values[values.len() - 1]),
        values => listed(&values),
    }
}

/// The word for RabbitMQ, the one for a log broker, or the one for a study that has both.
pub fn by_broker<T>(study: &Study, [rabbitmq, log, both]: [T; 3]) -> T {
    match study.variants.iter().filter(|variant| variant.scenario.has_topics()).count() {
        0 => rabbitmq,
        logs if logs == study.variants.len() => log,
        _ => both,
    }
}
