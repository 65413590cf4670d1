//! The verdict on a run: what happens, why, and which variant or remedy to take.

use super::fairness::face_the_same;
use super::harm::{Harm, is_clearly_better};
use super::{KeyFigure, Standing, Verdict, joined, quoted};
use crate::base::path::Path;
use crate::base::units::{Unit, whole};
use crate::report::findings::{options, set_options};
use crate::report::fleet::stated_price;
use crate::report::text::{clip, counted, first_few, printable, prose, sentence};
use crate::report::totals::{overall, unfinished_share};
use crate::report::{uncertainty, words};
use crate::results::{Assignment, Check, Finding, Inquiry, Outcome, Performance, Study};
use crate::scenario::variable::Owner;
use crate::scenario::{BASE, UNSET};

/// With a lower chance than this over the uncertain inputs, a target that is met is still in doubt.
const SURE: f64 = 0.95;
/// A backlog from this size on is worth the headline.
const LARGE_BACKLOG: f64 = 100.0;
/// A variant with more changes than this is not spelt out as options.
const OPTIONS_MAX: usize = 4;
const USUAL_FIGURES: [&str; 6] = ["success_rate", "lost", "parked", "unfinished", "latency.p99", "backlog_max"];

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
    let is_rival = |other: &usize| face_the_same(&variant.scenario, &study.variants[*other].scenario);
    let rivals = Vec::from_iter(among.iter().copied().filter(is_rival));
    let best = best(study, &rivals, index);
    let variants = Vec::from_iter([index].into_iter().chain(best.first().copied()));
    let (advice, options) = match &best[..] {
        [] if doubt(variant).is_some() => {
            ("`queuelab plan --confidence 90%` sizes the system for these inputs.".into(), None)
        }
        [] => remedy(study, variant, is_troubled, rivals.len() > 1),
        best => (recommendation(study, best), changes(variant, &study.variants[best[0]])),
    };
    let headline = doubt(variant).map_or_else(
        || outcome(variant),
        |chance| {
            format!(
                "the target is met at the stated values, but the chance is only {} with the uncertain inputs",
                uncertainty::percent(chance)
            )
        },
    );
    let milder = variant
        .checks
        .iter()
        .find(|check| check.is_too_good)
        .map(|check| format!("`expect` describes another incident, so `{}` fails.", clip(&check.condition, 80)));
    Verdict {
        standing: match missed(variant) {
            Some(_) => Standing::Failed,
            None if is_troubled || !variant.passed() || doubt(variant).is_some() => Standing::Trouble,
            None => Standing::Good,
        },
        headline: sentence(&(opening + &headline)),
        why: joined([cause(variant).or_else(|| busiest(variant)), milder]),
        advice: Some(
            variant.uncertainty.iter().fold(advice, |advice, it| format!("{} {advice}", uncertainty::advice(it))),
        ),
        options,
        figures: figures(study, &variants),
        variants,
    }
}

/// The chance to meet the target, if the stated values meet it but the uncertain inputs may not.
pub fn doubt(variant: &Outcome) -> Option<f64> {
    variant.uncertainty.as_ref().map(|it| it.chance).filter(|&chance| variant.passed() && chance < SURE)
}

/// The condition by which the target is missed. Conditions that describe an incident are no target.
fn missed(variant: &Outcome) -> Option<&Check> {
    let check = &variant.checks[words::deciding(&variant.checks)?];
    (!check.passed && variant.checks.iter().all(|check| !check.is_too_good)).then_some(check)
}

/// The first finding, unless the harm is one that waiting does not explain and that has a finding of its own.
fn main_finding(variant: &Outcome) -> Option<&Finding> {
    let findings = &variant.measured.findings;
    let kind = match missed(variant).map(|check| check.path.last()).or(Harm::of(variant).map(|harm| harm.result)) {
        Some("stale_keys" | "stale_writes") => "stale-writes",
        Some("duplicates") => "repeated-work",
        _ => "",
    };
    findings.iter().find(|finding| finding.kind == kind).or(findings.first())
}

/// What happens and why, as one clause.
pub fn outcome(variant: &Outcome) -> String {
    let results = &variant.measured.results;
    let p99 = results.at(&overall(variant, "latency.p99"));
    let because = main_finding(variant).map(|finding| format!(", because {}", clip(&finding.summary, 160)));
    let is_unseen = results.value("total.lost").is_nan();
    match (missed(variant), Harm::of(variant), because) {
        (Some(check), _, Some(because)) => format!("the target is missed{because}: {}", words::miss(check)),
        (Some(check), _, None) => format!("the target is missed: {}", words::miss(check)),
        (None, Some(harm), because) => harm.clause + &because.unwrap_or_default(),
        _ if results.value("total.messages") == 0.0 => "no message is sent".into(),
        (None, None, Some(because)) => match results.value("total.backlog_max") {
            backlog if backlog >= LARGE_BACKLOG => {
                format!("nothing is lost, but the backlog reaches {} messages{because}", whole(backlog))
            }
            _ => because.replacen(", because", "nothing is lost, but", 1),
        },
        _ if results.value("total.parked") > 0.0 => {
            format!(
                "the system keeps up, and dead-letters {}",
                counted(results.value("total.parked"), "poison message")
            )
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
    let main = main_finding(variant)?;
    let trigger = main.follows.as_ref().and_then(|(kind, since)| {
        findings
            .iter()
            .filter(|it| it.kind == kind && !std::ptr::eq(*it, main))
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
    let description = prose(&variant.scenario.variant_description);
    let change = if description.is_empty() {
        description
    } else {
        format!(" {}.", clip(description.trim_end_matches('.'), 200))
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

/// The options that turn `from` into `to`, if a few `--set` can do that.
fn changes(from: &Outcome, to: &Outcome) -> Option<String> {
    let (from, to) = (&from.scenario.overrides, &to.scenario.overrides);
    let is_undone = from.iter().any(|(path, _)| to.iter().all(|change| change.0 != *path));
    let is_of_the_system = |path: &Path| {
        Owner::ALL.iter().map(|owner| owner.section()).chain(["exchange", "event"]).any(|it| it == path.0[0])
    };
    let added = to.iter().filter(|change| !from.contains(change) && is_of_the_system(&change.0));
    let added = Vec::from_iter(added.map(|(path, value)| Assignment { path: path.to_string(), value: value.clone() }));
    let is_plain = added.iter().all(|it| it.value != UNSET && it.value.len() <= 60);
    (!is_undone && is_plain && (1..=OPTIONS_MAX).contains(&added.len())).then(|| set_options(&added))
}

/// What to do if no variant is better, with its options.
fn remedy(study: &Study, variant: &Outcome, is_troubled: bool, has_rivals: bool) -> (String, Option<String>) {
    let lead = if has_rivals { "No other variant does clearly better. " } else { "" };
    let mut findings = main_finding(variant).into_iter().chain(&variant.measured.findings);
    let advice = match findings.find_map(|finding| finding.advised().first()) {
        Some(remedy) => {
            let text = format!(
                "{lead}{} This has not been tried: `queuelab fix` tries each remedy and sizes it.",
                sentence(&remedy.title)
            );
            return (text, Some(options(remedy)));
        }
        None if variant.scenario.is_external() && matches!(study.inquiry, Inquiry::Live(_)) => {
            "`queuelab live --max` finds the greatest load that your service takes."
        }
        None if is_troubled || missed(variant).is_some() => "`queuelab fix` tries remedies, and shows which one works.",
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
