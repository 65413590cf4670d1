//! The few figures under a verdict.

use super::KeyFigure;
use super::run::missed;
use crate::base::units::Unit;
use crate::report::fleet::stated_price;
use crate::report::text::clip;
use crate::report::totals::{overall, unfinished_share};
use crate::report::words;
use crate::results::{Outcome, Performance, Study};

const USUAL_FIGURES: [&str; 6] = ["success_rate", "lost", "parked", "unfinished", "latency.p99", "backlog_max"];

/// Those of the first variant, each with that of the second beside it.
pub fn figures(study: &Study, variants: &[usize]) -> Vec<KeyFigure> {
    let shown = Vec::from_iter(variants.iter().take(2).map(|&index| &study.variants[index]));
    let mut figures = Vec::new();
    let mut add = |label: &str, unit, read: &dyn Fn(&Outcome) -> f64, is_wanted: fn(f64) -> bool| {
        if shown.iter().any(|variant| is_wanted(read(variant))) {
            let beside =
                shown.get(1).map(|other| format!("{}: {}", clip(&other.name, 24), words::figure(read(other), unit)));
            figures.push(KeyFigure {
                remark: beside.unwrap_or_default(),
                ..KeyFigure::new(label, words::figure(read(shown[0]), unit))
            });
        }
    };
    let of = |key: &'static str| move |variant: &Outcome| variant.measured.results.at(&overall(variant, key));
    let is_known: fn(f64) -> bool = |value| !value.is_nan();
    let is_some: fn(f64) -> bool = |value| value > 0.0;
    let is_stuck = shown.iter().any(|variant| unfinished_share(&variant.measured.results).is_some());
    add(
        "chance to meet the target",
        Unit::Share,
        &|it| it.uncertainty.as_ref().map_or(f64::NAN, |it| it.chance),
        is_known,
    );
    // The figure that the target turns on, unless it is one of the usual ones below.
    if let Some(check) = missed(shown[0])
        && USUAL_FIGURES.iter().all(|key| check.path != overall(shown[0], key))
        && !["finding", "stale_keys"].iter().any(|part| check.path.0.contains(&part.to_string()))
    {
        add(&words::caption(&check.path), check.actual.unit, &|it| it.measured.results.at(&check.path), is_known);
    }
    add(if is_stuck { "success of finished" } else { "success" }, Unit::Share, &of("success_rate"), is_known);
    add("lost", Unit::Count, &of("lost"), is_some);
    add("dead-lettered", Unit::Count, &of("parked"), is_some);
    add("stale keys", Unit::Count, &|it| it.measured.results.sum_over("consumer", "stale_keys"), is_some);
    add("unfinished", Unit::Count, &of("unfinished"), if is_stuck { is_some } else { |_| false });
    add("price an hour", Unit::Factor, &|it| stated_price(it).unwrap_or(f64::NAN), is_known);
    add("p99 latency", Unit::Seconds, &of("latency.p99"), is_known);
    add("max backlog", Unit::Count, &of("backlog_max"), is_known);
    add("throughput", Unit::PerSecond, &|it| Performance::of(&it.measured.results).throughput, is_known);
    figures.truncate(5);
    figures
}
