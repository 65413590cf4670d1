//! What happened, in plain words.

use indexmap::{IndexMap, IndexSet};

use super::text::{clip, counted, listed, printable};
use super::{plan, told_one_by_one};
use crate::base::path::Path;
use crate::base::statistics::{Moments, Quantiles};
use crate::base::units::{Unit, show_time};
use crate::results::{Inquiry, Live, Outcome, Results, Study, Sweep};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Met,
    Failed,
    /// The scenario expects nothing.
    Unjudged,
}

pub struct Verdict {
    pub standing: Standing,
    pub headline: String,
    /// Keeps "met" from reading as "healthy": a scenario about an incident expects the damage.
    pub caveat: Option<String>,
}

impl Verdict {
    pub fn of(study: &Study) -> Self {
        let verdict = Self::of_inquiry(study);
        Self {
            caveat: super::uncertainty::summary(study)
                .into_iter()
                .chain(verdict.caveat)
                .reduce(|a, b| format!("{a} {b}")),
            ..verdict
        }
    }

    fn of_inquiry(study: &Study) -> Self {
        match &study.inquiry {
            Inquiry::Fleet(plans) => super::fleet::verdict(study, plans),
            Inquiry::Live(Live { limit: Some(limit), .. }) => super::limit::verdict(limit),
            Inquiry::Run | Inquiry::Live(_) => Self::of_run(study),
            Inquiry::Sweep(sweep) => Self::of_sweep(study, sweep),
            Inquiry::Fix(fix) => super::fix::verdict(study, fix),
            Inquiry::Fit(fits) => {
                let (best, variant) = fits
                    .iter()
                    .zip(&study.variants)
                    .min_by(|a, b| a.0.error.total_cmp(&b.0.error))
                    .expect("there is a variant");
                let standing = if best.fits { Standing::Met } else { Standing::Failed };
                Self { standing, headline: super::fit::headline(best, variant), caveat: super::fit::caveat(best) }
            }
            Inquiry::Plan(searches) => Self {
                standing: if study.passed() { Standing::Met } else { Standing::Failed },
                headline: plan::headline(study, searches),
                caveat: plan::others(study, searches),
            },
        }
    }

    fn of_sweep(study: &Study, sweep: &Sweep) -> Self {
        let judged = || study.variants.iter().filter(|point| !point.checks.is_empty());
        let (all, passed) = (judged().count(), judged().filter(|point| point.passed()).count());
        let axes = listed(&sweep.axes.iter().map(|axis| clip(&axis.path, 60)).collect::<Vec<_>>());
        let swept = format!("{} over {axes}", counted(study.variants.len() as f64, "point"));
        let caveat = (!has_several_runs(study))
            .then(|| "One run at each point names no winner, as a difference may be chance. Add --runs 5.".into());
        let count = |points: usize| Unit::Count.show(points as f64);
        let (standing, headline) = match all {
            0 => (Standing::Unjudged, swept),
            _ if passed == all => (Standing::Met, format!("{swept}: every expectation met")),
            _ => (Standing::Failed, format!("{swept}: {} passed, {} failed", count(passed), count(all - passed))),
        };
        Self { standing, headline, caveat }
    }

    fn of_run(study: &Study) -> Self {
        let checks = || study.variants.iter().flat_map(|variant| &variant.checks);
        let (all, failed) = (checks().count(), checks().filter(|check| !check.passed).count());
        let expectations = counted(all as f64, "expectation");
        let (standing, headline) = match (all, failed) {
            (0, _) => (Standing::Unjudged, "Finished; the scenario states no expectations".into()),
            (_, 0) => (Standing::Met, format!("{all} of {expectations} met")),
            _ => (Standing::Failed, format!("{failed} of {expectations} failed")),
        };
        Self { standing, headline, caveat: (standing == Standing::Met).then(|| caveat(study)) }
    }
}

/// The expectations that failed, by variant. A plan and a sweep say so in their own way.
pub fn failures(study: &Study) -> Vec<(String, String)> {
    let variants = study.variants.iter().filter(|_| matches!(study.inquiry, Inquiry::Run | Inquiry::Live(_)));
    let checks = variants.flat_map(|variant| variant.checks.iter().map(move |check| (variant, check)));
    let failed = checks.filter(|(_, check)| !check.passed);
    failed
        .map(|(v, c)| (printable(&v.name), format!("expected {}, got {}", printable(&c.condition), c.found())))
        .collect()
}

pub fn has_several_runs(study: &Study) -> bool {
    study.variants.iter().any(|variant| variant.runs() > 1)
}

fn caveat(study: &Study) -> String {
    const NAMED: usize = 3;
    let harmed = |variant: &Outcome| Some(format!("{} {}", clip(&variant.name, 30), harm(&variant.measured.results)?));
    let mut harms: Vec<String> = study.variants.iter().filter_map(harmed).collect();
    if harms.len() > NAMED {
        harms.truncate(NAMED);
        harms.push("others follow below".into());
    }
    let lead = "That need not mean a healthy system";
    if harms.is_empty() {
        "That says only what the expectations ask about.".into()
    } else {
        format!("{lead}: {}.", harms.join("; "))
    }
}

/// The worst that befell a variant's messages, if anything did.
fn harm(results: &Results) -> Option<String> {
    // Fan-out must not dilute the harm.
    let share = |fate: &str| {
        (results.value(&format!("total.{fate}")) / results.value("total.messages"))
            .max(results.value(&format!("original.{fate}")) / results.value("total.created"))
    };
    let harms = [
        ("lost", share("lost")),
        ("dead-lettered", share("parked")),
        ("did not finish", unfinished_share(results).unwrap_or(0.0)),
    ];
    let stale = results.sum_over("consumer", "stale_keys");
    match harms.into_iter().filter(|harm| harm.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)) {
        Some((verb, share)) => Some(format!("{verb} {} of its messages", Unit::Share.show(share))),
        None => (stale > 0.0).then(|| format!("left {} stale", counted(stale, "key"))),
    }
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
    parts.iter().map(|(cause, count)| format!("{} {cause}", Unit::Count.show(*count))).collect::<Vec<_>>().join(", ")
}

/// The values that the variants give, each once.
pub fn distinct(study: &Study, value: impl Fn(&Outcome) -> String) -> String {
    let values: IndexSet<String> = study.variants.iter().map(value).collect();
    match Vec::from_iter(values) {
        values if values.len() > 5 => format!("{} to {}", values[0], values[values.len() - 1]),
        values => listed(&values),
    }
}

/// The broker, the length of the run and the seed.
pub fn setup(study: &Study) -> [String; 3] {
    [
        match &study.inquiry {
            Inquiry::Live(live) => format!("{}, live", live.broker),
            _ => distinct(study, |variant| variant.scenario.broker.to_string()),
        },
        format!("{} of {}", runs(study), distinct(study, |variant| show_time(variant.scenario.duration))),
        format!("seed {}", distinct(study, |variant| variant.scenario.seed.to_string())),
    ]
}

fn runs(study: &Study) -> String {
    if has_several_runs(study) { format!("{} runs", distinct(study, |v| v.runs().to_string())) } else { "run".into() }
}

/// The word for RabbitMQ, the one for a log broker, or the one for a study that has both.
pub fn by_broker<T>(study: &Study, [rabbitmq, log, both]: [T; 3]) -> T {
    match study.variants.iter().filter(|variant| variant.scenario.has_topics()).count() {
        0 => rabbitmq,
        logs if logs == study.variants.len() => log,
        _ => both,
    }
}

/// What a reader must know to trust the figures.
pub fn assumptions(study: &Study) -> Vec<String> {
    let mut lines =
        vec!["The figures are only as good as the rates, handler times and failures that the scenario states.".into()];
    lines.push(if has_several_runs(study) {
        format!("Latencies are those of all the messages of {}, and other figures are means. Bands and ± are 95% intervals. They cover luck only, and not errors in the inputs.", runs(study))
    } else {
        "Each variant ran once, so a small difference may be chance.".into()
    });
    if study.variants.iter().any(|variant| variant.scenario.warmup > 0) {
        let warmup = distinct(study, |variant| show_time(variant.scenario.warmup));
        lines.push(format!(
            "Latency, goodput and utilization leave out a warm-up of {warmup}. Counts cover the whole run."
        ));
    }
    if !told_one_by_one(study).is_empty() {
        let step = distinct(study, |variant| show_time(variant.scenario.interval));
        lines.push(format!("Charts have a step of {step}; a rate is the mean over its step."));
    }
    lines
}

/// The defaults of all variants, each once, with a remark on who relies on it.
pub fn defaults(study: &Study) -> Vec<(String, String)> {
    /// A default that more parts than this share is listed once, with their number.
    const OWNERS_NAMED: usize = 4;
    let mut users: IndexMap<&(Path, String), usize> = IndexMap::new();
    for default in study.variants.iter().flat_map(|variant| &variant.scenario.defaults) {
        *users.entry(default).or_default() += 1;
    }
    let mut alike: IndexMap<(Path, &str), Vec<(&Path, usize)>> = IndexMap::new();
    for ((path, value), variants) in users {
        let mut pattern = path.clone();
        if let [_, name, _, ..] = std::sync::Arc::make_mut(&mut pattern.0) {
            *name = "NAME".into();
        }
        alike.entry((pattern, value)).or_default().push((path, variants));
    }
    let mut entries = Vec::new();
    for ((pattern, value), owners) in alike {
        let entry = |path: &Path, remark| (printable(&format!("{path} = {value}")), remark);
        if owners.len() > OWNERS_NAMED {
            entries.push(entry(&pattern, format!("for {}", counted(owners.len() as f64, &pattern.0[0]))));
        } else {
            let remark = |variants| {
                (variants < study.variants.len()).then(|| format!("in {}", counted(variants as f64, "variant")))
            };
            entries
                .extend(owners.into_iter().map(|(path, variants)| entry(path, remark(variants).unwrap_or_default())));
        }
    }
    entries
}

/// The worst stretch is named if its p99 is this multiple of the whole run's.
const WORTH_TELLING: f64 = 1.2;

/// A few sentences on one variant.
pub fn story(outcome: &Outcome) -> String {
    let results = &outcome.measured.results;
    let is_seen_from_outside = results.value("total.lost").is_nan();
    let mut sentences = vec![if is_seen_from_outside {
        super::live::story(results)
    } else {
        fates(results, outcome.scenario.has_topics())
    }];
    let harmed = results.value("original.lost") + results.value("original.parked");
    if harmed > 0.0 {
        let share = Unit::Share.show(harmed / results.value("total.created"));
        sentences.push(format!("{share} of the original messages had a branch that was lost or parked."));
    }
    let (answered, gave_up) = (results.sum_over("producer", "answered"), results.sum_over("producer", "gave_up"));
    if gave_up > 0.0 {
        sentences
            .push(format!("Callers gave up on {} of their calls.", Unit::Share.show(gave_up / (answered + gave_up))));
    }
    let amplification = results.value("total.amplification");
    if amplification >= 1.01 {
        sentences.push(format!("A message took {} attempts on average.", Unit::Factor.show(amplification)));
    }
    let duplicates = results.value("total.duplicates");
    if duplicates > 0.0 {
        sentences.push(format!("Work that had succeeded was repeated {}.", counted(duplicates, "time")));
    }
    let rebalances = results.sum_over("consumer", "rebalances");
    if rebalances > 0.0 {
        sentences.push(format!("Consumers rebalanced {}.", counted(rebalances, "time")));
    }
    let timeouts = results.sum_over("service", "timeouts");
    if timeouts > 0.0 {
        let share = Unit::Share.show(timeouts / results.sum_over("service", "calls"));
        sentences.push(format!("{share} of calls timed out."));
    }
    let (late, stale) = (results.sum_over("consumer", "out_of_order"), results.sum_over("consumer", "stale_keys"));
    if late > 0.0 || stale > 0.0 {
        let stale = if stale > 0.0 { counted(stale, "key") } else { "no key".into() };
        sentences.push(format!("{} ran out of order, leaving {stale} stale.", Unit::Count.show(late)));
    }
    let p99 = results.value("total.latency.p99");
    if p99.is_finite() && results.value("total.succeeded") > 0.0 {
        let backlog = Unit::Count.show(results.value("total.backlog_max"));
        sentences.push(format!("Backlog peaked at {backlog}; p99 latency {}.", Unit::Seconds.show(p99)));
        if let Some(worst) = outcome.measured.worst_stretch.filter(|worst| worst.p99 >= WORTH_TELLING * p99) {
            let (from, to) = (outcome.scenario.start_time.show(worst.from), outcome.scenario.start_time.show(worst.to));
            sentences.push(format!(
                "In the worst stretch, from {from} to {to}, the p99 was {}.",
                Unit::Seconds.show(worst.p99)
            ));
        }
    }
    sentences.join(" ")
}

fn fates(results: &Results, is_log: bool) -> String {
    let (messages, succeeded) = (results.value("total.messages"), results.value("total.succeeded"));
    if messages == 0.0 {
        return "No message was sent.".into();
    }
    if succeeded == messages {
        return if messages == 1.0 {
            "The one message succeeded.".into()
        } else {
            format!("All {} succeeded.", counted(messages, "message"))
        };
    }
    let share = if succeeded == 0.0 { "None".into() } else { Unit::Share.show(succeeded / messages) };
    let parked = if is_log { "parked in a dead-letter topic" } else { "parked in a dead-letter queue" };
    let others: Vec<String> = [("total.lost", "lost"), ("total.parked", parked), ("total.unfinished", "unfinished")]
        .iter()
        .filter(|(path, _)| results.value(path) > 0.0)
        .map(|(path, fate)| format!("{} {fate}", Unit::Count.show(results.value(path))))
        .collect();
    format!("{share} of {} succeeded, with {}.", counted(messages, "message"), listed(&others))
}
