//! Compares variants on paired differences.

use crate::base::path::Path;
use crate::base::statistics::{Moments, Quantiles};
use crate::base::units::Unit;
use crate::engine::metrics::{Better, Row};
use crate::results::{Comparison, Difference, Outcome, Verdict};

/// Shared random numbers make even a trivial difference certain. Below this share, a time, a rate or an
/// amplification counts as equal.
const NEGLIGIBLE: f64 = 0.01;

/// The results that are compared.
const COMPARED: &[(&str, &str)] = &[
    ("total", "success_rate"),
    ("total", "goodput"),
    ("total", "latency.p50"),
    ("total", "latency.p99"),
    ("total", "backlog_max"),
    ("total", "recovery_time"),
    ("total", "amplification"),
    ("total", "lost"),
    ("total", "parked"),
    ("total", "duplicates"),
    ("service", "rate_max"),
    ("service", "timeouts"),
    ("consumer", "stale_keys"),
];
/// Under `total`, the results that dropping messages makes look better.
const FLATTERED: [&str; 4] = ["latency.p50", "latency.p99", "backlog_max", "recovery_time"];
/// Those that look better when messages are left unfinished.
const OF_THE_FINISHED: [&str; 3] = ["success_rate", "lost", "parked"];
/// Dropping explains a lower latency or backlog from this share of all messages, or of the other variant's backlog.
const DROPPED_OF_MESSAGES: f64 = 0.001;
const DROPPED_OF_BACKLOG: f64 = 0.1;
const NAMES_COMPARED: usize = 4;

/// Nothing, unless there are several variants and each has several runs: one run cannot tell a difference from luck.
pub fn compare(variants: &[Outcome]) -> Vec<Comparison> {
    if variants.len() < 2 || variants.iter().any(|variant| variant.runs() < 2) {
        return Vec::new();
    }
    let quantiles = &mut Quantiles::default();
    let known = &variants[0].measured.results.0;
    let mut comparisons = Vec::new();
    for &(section, key) in COMPARED {
        let suffix = Path::default().join(key).0;
        let length = suffix.len() + if section == "total" { 1 } else { 2 };
        let matching = known
            .iter()
            .filter(|(path, _)| path.0.len() == length && path.0[0] == section && path.0.ends_with(&suffix));
        for (path, figure) in matching.take(NAMES_COMPARED) {
            let runs: Vec<Vec<f64>> = variants.iter().map(|variant| variant.each_run(path)).collect();
            if !runs.iter().flatten().any(|value| *value != 0.0 && !value.is_nan()) {
                continue;
            }
            let more_is_better = Row::of(path).is_some_and(|row| row.better == Better::More);
            let mut less = |a: usize, b: usize| {
                let (variant, other) = (&variants[a], &variants[b]);
                let (mean, interval, is_real) = match pooled_difference(variant, other, path, quantiles) {
                    Some(difference) => difference,
                    None => paired_difference(&runs[a], &runs[b], quantiles),
                };
                let scale = other.measured.results.at(path);
                let is_negligible = matches!(figure.unit, Unit::Seconds | Unit::PerSecond | Unit::Factor)
                    && scale.is_finite()
                    && mean.abs() < NEGLIGIBLE * scale;
                let verdict = match (is_real && !is_negligible, (mean > 0.0) == more_is_better) {
                    (false, _) => Verdict::NoRealDifference,
                    (true, true) if FLATTERED.contains(&key) && drops_more(variant, other) => Verdict::DropsWork,
                    (true, true) if OF_THE_FINISHED.contains(&key) && finishes_less(variant, other) => {
                        Verdict::DropsWork
                    }
                    (true, true) => Verdict::Better,
                    (true, false) => Verdict::Worse,
                };
                Difference { mean, interval, verdict }
            };
            let differences = (1..runs.len()).map(|variant| less(variant, 0)).collect();
            let others = |variant| (0..runs.len()).filter(move |&other| other != variant);
            let best = (0..runs.len())
                .find(|&variant| others(variant).all(|other| less(variant, other).verdict == Verdict::Better));
            comparisons.push(Comparison { path: path.clone(), unit: figure.unit, differences, best });
        }
    }
    comparisons
}

fn finishes_less(variant: &Outcome, other: &Outcome) -> bool {
    let share = |outcome: &Outcome, path| {
        outcome.measured.results.value(path) / outcome.measured.results.value("total.messages")
    };
    let extra = |path| share(variant, path) - share(other, path);
    extra("total.unfinished") > NEGLIGIBLE && extra("total.succeeded") < NEGLIGIBLE
}

fn drops_more(variant: &Outcome, other: &Outcome) -> bool {
    let figure = |outcome: &Outcome, path| outcome.measured.results.value(path);
    let dropped = |outcome| figure(outcome, "total.healthy.lost") + figure(outcome, "total.healthy.parked");
    let messages = figure(variant, "total.messages");
    let extra = dropped(variant) - dropped(other) * messages / figure(other, "total.messages");
    extra >= (DROPPED_OF_MESSAGES * messages).min(DROPPED_OF_BACKLOG * figure(other, "total.backlog_max")).max(1.0)
}

/// A difference, its 95% interval, and whether it is more than chance.
type Estimate = (f64, (f64, f64), bool);

/// For a figure that comes from merged histograms. The jackknife leaves the same runs out of both sides.
fn pooled_difference(variant: &Outcome, other: &Outcome, path: &Path, quantiles: &mut Quantiles) -> Option<Estimate> {
    let (own, others) = (variant.measured.pseudo_values.get(path)?, other.measured.pseudo_values.get(path)?);
    let mean = variant.measured.results.at(path) - other.measured.results.at(path);
    let margin = if variant.runs() == other.runs() {
        Moments::from_iter(own.iter().zip(others).map(|(a, b)| a - b)).margin(quantiles)
    } else {
        let [own, others] = [own, others].map(|values| Moments::from_iter(values.iter().copied()).margin(quantiles));
        libm::hypot(own, others)
    };
    Some((mean, (mean - margin, mean + margin), mean.abs() > margin))
}

fn paired_difference(runs: &[f64], others: &[f64], quantiles: &mut Quantiles) -> Estimate {
    let pairs = || runs.iter().zip(others);
    let moments: Moments = pairs().map(|(a, b)| if a == b { 0.0 } else { a - b }).collect();
    let (mean, interval) = (moments.mean(), moments.interval(quantiles));
    // `never` has no size, so only the direction of each pair can be judged.
    let (low, high) = match pairs().any(|(a, b)| a.is_infinite() != b.is_infinite()) {
        true => Moments::from_iter(pairs().map(|(a, b)| f64::from(a.total_cmp(b) as i8))).interval(quantiles),
        false => interval,
    };
    (mean, interval, (low > 0.0 && mean > 0.0) || (high < 0.0 && mean < 0.0))
}
