//! The verdict on a run: what happens, and why.

use super::advice::{best, changes, recommendation, remedy};
use super::fairness::face_the_same;
use super::figures::figures;
use super::harm::Harm;
use super::{Standing, Verdict, joined, quoted};
use crate::base::path::Path;
use crate::base::units::{Unit, whole};
use crate::brokers::Cause;
use crate::report::text::{clip, counted, printable, sentence};
use crate::report::totals::overall_p99;
use crate::report::{uncertainty, words};
use crate::results::{Check, Finding, Outcome, Performance, Study};
use crate::scenario::BASE;

/// With a lower chance than this over the uncertain inputs, a target that is met is still in doubt.
const SURE: f64 = 0.95;
/// A backlog from this size on is worth the headline.
const LARGE_BACKLOG: f64 = 100.0;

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
        why: joined([
            doubt(variant)
                .and(variant.uncertainty.as_ref())
                .map(uncertainty::reason)
                .or_else(|| cause(variant))
                .or_else(|| busiest(variant))
                .or_else(|| seen_from_outside(variant)),
            milder,
        ]),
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
pub fn missed(variant: &Outcome) -> Option<&Check> {
    let check = &variant.checks[words::deciding(&variant.checks)?];
    (!check.passed && variant.checks.iter().all(|check| !check.is_too_good)).then_some(check)
}

/// The result that the verdict is about: that of the missed condition, or else the worst harm.
fn at_stake(variant: &Outcome) -> Option<&str> {
    let harm = Harm::of(variant).map(|harm| harm.result);
    missed(variant).map_or(harm, |check| match check.path.last() {
        _ if check.objection.is_some() => harm,
        _ if check.path.0.iter().any(|part| part == "lost_by") => Some("lost"),
        _ if check.path.0.iter().any(|part| part == "latency") => Some("latency"),
        "success_rate" | "succeeded" => harm,
        result => Some(result),
    })
}

/// The finding about that result itself, if waiting does not explain it.
pub fn damage(variant: &Outcome) -> Option<&Finding> {
    let kind = match at_stake(variant)? {
        "lost" => "silent-loss",
        "parked" => "healthy-dead-lettered",
        "stale_keys" | "stale_writes" => "stale-writes",
        "duplicates" => "repeated-work",
        _ => return None,
    };
    variant.measured.findings.iter().find(|finding| finding.kind == kind)
}

/// The finding that explains that result.
pub fn main_finding(variant: &Outcome) -> Option<&Finding> {
    let findings = &variant.measured.findings;
    match (damage(variant), at_stake(variant)) {
        (Some(damage), _) => followed(findings, damage).or(Some(damage)),
        (None, Some("latency")) => findings.iter().find(|it| it.explains.is_some() || it.kind == "growing-backlog"),
        (None, _) => findings.first(),
    }
}

/// The finding that set this one off or led to it.
fn followed<'a>(findings: &'a [Finding], finding: &Finding) -> Option<&'a Finding> {
    let (kind, since) = finding.follows.as_ref()?;
    let alike = findings.iter().filter(|it| it.kind == kind && !std::ptr::eq(*it, finding));
    alike.min_by(|a, b| (a.since - since).abs().total_cmp(&(b.since - since).abs()))
}

/// What happens and why, as one clause.
pub fn outcome(variant: &Outcome) -> String {
    let results = &variant.measured.results;
    let p99 = overall_p99(variant);
    let because = main_finding(variant).map(|finding| format!(", because {}", clip(&finding.summary, 160)));
    let is_unseen = results.value("total.lost").is_nan();
    match (missed(variant), Harm::of(variant), because) {
        (Some(check), _, Some(because)) => format!("the target is missed{because}: {}", words::miss(check)),
        (Some(check), _, None) => format!("the target is missed: {}", words::miss(check)),
        // Its cause would only say the same again.
        (None, Some(harm), _)
            if harm.result == "duplicates"
                && main_finding(variant).is_some_and(|it| it.cause == Cause::RepeatedWork.name()) =>
        {
            harm.clause
        }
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
    let main = main_finding(variant)?;
    let trigger = followed(&variant.measured.findings, main);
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
    let is_well = variant.measured.findings.is_empty() && Harm::of(variant).is_none();
    let rest = if is_well { ", and the run shows no fault" } else { "" };
    Some(format!("{subject} is busy {} of the time{rest}.", Unit::Share.show(busy(name))))
}

/// The user's own service has no findings and no utilization.
fn seen_from_outside(variant: &Outcome) -> Option<String> {
    let Performance { throughput, p50, .. } = Performance::of(&variant.measured.results);
    let backlog = variant.measured.results.value("total.backlog_max");
    (variant.scenario.is_external() && p50.is_finite() && backlog.is_finite()).then(|| {
        format!(
            "It finished {}, and half of the answers came within {}. The backlog peaked at {}.",
            Unit::PerSecond.show(throughput),
            Unit::Seconds.show(p50),
            counted(backlog, "message")
        )
    })
}
