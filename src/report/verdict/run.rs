//! The verdict on a run: what happens, why, and which variant or remedy to take.

use super::harm::{Harm, is_clearly_better};
use super::{KeyFigure, Standing, Verdict, quoted};
use crate::base::path::Path;
use crate::base::units::{Unit, whole};
use crate::report::findings::options;
use crate::report::text::{clip, first_few, printable, prose, sentence};
use crate::report::totals::{overall, unfinished_share};
use crate::report::{uncertainty, words};
use crate::results::{Finding, Outcome, Performance, Study};
use crate::scenario::BASE;

/// About the first of these variants that misses an expectation, or else the first of all.
pub fn verdict(study: &Study, among: &[usize]) -> Verdict {
    let index = among.iter().copied().find(|&index| !study.variants[index].passed()).unwrap_or(among[0]);
    let variant = &study.variants[index];
    let is_troubled = Harm::of(variant).is_some() || !variant.measured.findings.is_empty();
    let opening = match (among.len(), &*variant.name) {
        (1, _) => String::new(),
        (_, BASE) => "as written, ".into(),
        (_, name) => format!("in {}, ", quoted(name)),
    };
    let best = best(study, among, index);
    let variants = Vec::from_iter([index].into_iter().chain(best.first().copied()));
    let (advice, options) = match &best[..] {
        [] => remedy(variant, is_troubled, among.len() > 1),
        best => (recommendation(study, best), None),
    };
    Verdict {
        standing: match (variant.passed(), is_troubled) {
            (false, _) => Standing::Failed,
            (true, true) => Standing::Trouble,
            (true, false) => Standing::Good,
        },
        headline: sentence(&(opening + &outcome(variant))),
        why: cause(variant).or_else(|| busiest(variant)),
        advice: Some(
            variant.uncertainty.iter().fold(advice, |advice, it| format!("{advice} {}", uncertainty::advice(it))),
        ),
        options,
        figures: figures(study, &variants),
        variants,
    }
}

/// What happens and why, as one clause.
pub fn outcome(variant: &Outcome) -> String {
    let results = &variant.measured.results;
    let p99 = results.at(&overall(variant, "latency.p99"));
    let missed = words::deciding(&variant.checks).map(|index| &variant.checks[index]).filter(|check| !check.passed);
    let because = variant.measured.findings.first().map(|finding| format!(", because {}", clip(&finding.summary, 160)));
    let is_unseen = results.value("total.lost").is_nan();
    match (missed, Harm::of(variant), because) {
        (Some(check), _, Some(because)) => format!("the target is missed{because}: {}", words::miss(check)),
        (Some(check), _, None) => format!("the target is missed: {}", words::miss(check)),
        (None, Some(harm), because) => harm.clause + &because.unwrap_or_default(),
        _ if results.value("total.messages") == 0.0 => "no message is sent".into(),
        (None, None, Some(because)) => {
            let backlog = whole(results.value("total.backlog_max"));
            format!("nothing is lost, but the backlog reaches {backlog} messages{because}")
        }
        _ if is_unseen && p99.is_nan() => {
            let Performance { throughput, mean, .. } = Performance::of(results);
            format!(
                "your service takes {} from its queue, after a mean wait of {}",
                Unit::PerSecond.show(throughput),
                Unit::Seconds.show(mean)
            )
        }
        _ if is_unseen => format!("your service answers 99% of the messages within {}", Unit::Seconds.show(p99)),
        _ if !p99.is_finite() => "no message is handled".into(),
        _ => format!(
            "the system keeps up: nothing is lost, and 99% of the messages finish within {}",
            Unit::Seconds.show(p99)
        ),
    }
}

/// The evidence for the main finding, after what set it off.
pub fn cause(variant: &Outcome) -> Option<String> {
    let findings = &variant.measured.findings;
    let main = findings.first()?;
    let trigger = main.follows.as_ref().and_then(|(kind, since)| {
        findings[1..]
            .iter()
            .filter(|it| it.kind == kind)
            .min_by(|a, b| (a.since - since).abs().total_cmp(&(b.since - since).abs()))
    });
    let told = |finding: &Finding| sentence(&format!("{}: {}", finding.dates(), clip(&finding.evidence, 260)));
    Some(trigger.map_or(told(main), |trigger| {
        format!("{} {}", sentence(&format!("{}, {}", trigger.dates(), printable(&trigger.summary))), told(main))
    }))
}

fn busiest(variant: &Outcome) -> Option<String> {
    let busy = |name: &str| variant.measured.results.at(&Path::new(&["consumer", name, "utilization"]));
    let names = variant.scenario.consumers.iter().map(|consumer| &*consumer.name);
    let name = names.clone().filter(|name| busy(name) > 0.0).max_by(|a, b| busy(a).total_cmp(&busy(b)))?;
    let subject = if names.count() > 1 { format!("The busiest consumer, {},", quoted(name)) } else { quoted(name) };
    Some(format!("{subject} is busy {} of the time, and the run shows no fault.", Unit::Share.show(busy(name))))
}

/// The variants that clearly beat `subject` and that no other clearly beats, the fastest first.
fn best(study: &Study, among: &[usize], subject: usize) -> Vec<usize> {
    let beats = |one: usize, other: usize| is_clearly_better(&study.variants[one], &study.variants[other]);
    let is_best = |&index: &usize| beats(index, subject) && !among.iter().any(|&other| beats(other, index));
    let p99 = |index: usize| study.variants[index].measured.results.at(&overall(&study.variants[index], "latency.p99"));
    let mut best = Vec::from_iter(among.iter().copied().filter(is_best));
    best.sort_by(|&a, &b| p99(a).total_cmp(&p99(b)));
    best
}

fn recommendation(study: &Study, best: &[usize]) -> String {
    let variant = &study.variants[best[0]];
    let rivals = Vec::from_iter(best[1..].iter().map(|&index| quoted(&study.variants[index].name)));
    let changes =
        variant.scenario.overrides.iter().map(|(path, value)| format!("`{}`", clip(&format!("{path} = {value}"), 60)));
    let change = match (prose(&variant.scenario.variant_description), Vec::from_iter(changes)) {
        (description, _) if !description.is_empty() => format!(" {}.", clip(description.trim_end_matches('.'), 200)),
        (_, changes) if changes.is_empty() => String::new(),
        (_, changes) => format!(" It sets {}.", first_few(changes)),
    };
    let mut text = match Harm::of(variant) {
        Some(harm) => format!("The variant {} does best, but {}.{change}", quoted(&variant.name), harm.clause),
        None => format!("Use the variant {}.{change}", quoted(&variant.name)),
    };
    if !rivals.is_empty() {
        text += &format!(
            " {} cannot tell it from {}.",
            if variant.runs() > 1 { "These runs" } else { "One run" },
            first_few(rivals)
        );
    }
    text
}

/// What to do if no variant is better, with its options.
fn remedy(variant: &Outcome, is_troubled: bool, has_rivals: bool) -> (String, Option<String>) {
    let lead = if has_rivals { "No other variant does clearly better. " } else { "" };
    let findings = &variant.measured.findings;
    let advice = match findings.iter().find_map(|finding| finding.advised().first()) {
        Some(remedy) => {
            let text = format!(
                "{lead}{} This has not been tried: `queuelab fix` tries each remedy and sizes it.",
                sentence(&remedy.title)
            );
            return (text, Some(options(remedy)));
        }
        None if variant.scenario.is_external() => {
            "`queuelab live --max` finds the greatest load that your service takes."
        }
        None if is_troubled || !variant.passed() => "`queuelab fix` tries remedies, and shows which one works.",
        None => "No change is needed at this load. `queuelab plan` finds how much room there is.",
    };
    (format!("{lead}{advice}"), None)
}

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
    let (is_known, is_some): (fn(f64) -> bool, fn(f64) -> bool) = (|value| !value.is_nan(), |value| value > 0.0);
    let is_stuck = shown.iter().any(|variant| unfinished_share(&variant.measured.results).is_some());
    add(
        "chance to meet the target",
        Unit::Share,
        &|it| it.uncertainty.as_ref().map_or(f64::NAN, |it| it.chance),
        is_known,
    );
    add(if is_stuck { "success, of those finished" } else { "success" }, Unit::Share, &of("success_rate"), is_known);
    add("lost", Unit::Count, &of("lost"), is_some);
    add("dead-lettered", Unit::Count, &of("parked"), is_some);
    add("stale keys", Unit::Count, &|it| it.measured.results.sum_over("consumer", "stale_keys"), is_some);
    add("unfinished", Unit::Count, &of("unfinished"), if is_stuck { is_some } else { |_| false });
    add("p99 latency", Unit::Seconds, &of("latency.p99"), is_known);
    add("max backlog", Unit::Count, &of("backlog_max"), is_known);
    add("throughput", Unit::PerSecond, &|it| Performance::of(&it.measured.results).throughput, is_known);
    figures.truncate(5);
    figures
}
