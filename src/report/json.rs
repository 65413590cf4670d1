//! `results.json`.

use rayon::prelude::*;
use serde_json::{Map, Value, json};

use super::sweep::find_knees;
use crate::base::path::Path;
use crate::base::units::Unit;
use crate::results::{
    Agreement, Check, Comparison, Finding, Inquiry, Outcome, Plan, Probe, Search, Setting, Steadiness, Study, Verdict,
};

/// How many variants are printed at once.
const BATCH: usize = 32;

/// The study as `results.json`, with a final newline.
pub fn json(study: &Study) -> String {
    let mut head = json!({ "format": 1, "name": study.title, "passed": study.passed() });
    head["rests_on_placeholders"] = json!(study.variants.iter().any(|v| !v.scenario.placeholders.is_empty()));
    match &study.inquiry {
        Inquiry::Run => head["comparisons"] = study.comparisons.iter().map(|c| comparison(study, c)).collect(),
        Inquiry::Live(live) => {
            let agreements: Value = live.agreements.iter().map(|a| agreement(study, a)).collect();
            head["live"] = json!({ "broker": live.broker, "notes": live.notes, "agreements": agreements });
            live.limit.iter().for_each(|limit| super::limit::describe(limit, &mut head));
        }
        Inquiry::Fit(fits) => head["answer"] = fitted(&fits[0]),
        Inquiry::Fleet(plans) => head["answer"] = super::fleet::answer_as_json(&plans[0]),
        Inquiry::Fix(fix) => super::fix::describe(fix, &mut head),
        Inquiry::Plan(plan) => head["answer"] = answer(plan, &plan.searches[0]),
        Inquiry::Sweep(sweep) => {
            let knees = find_knees(study, sweep).into_iter().map(|knee| {
                let at = json!({ &sweep.axes[0].path: setting(knee.setting) });
                json!({ "variant": knee.variant, "result": knee.result.to_string(), "at": at })
            });
            head["knees"] = knees.collect();
            head["unfinished_points"] = json!(sweep.unfinished);
        }
    }
    // A sweep's points are most of the work, so each is printed by itself and then set into the list.
    let printed = |index| format!("    {:#}", variant(study, index)).replace('\n', "\n    ");
    let mut text = format!("{},\n  \"variants\": [\n", format!("{head:#}").trim_end_matches("\n}"));
    for batch in Vec::from_iter(0..study.variants.len()).chunks(BATCH) {
        let variants: Vec<String> = batch.par_iter().copied().map(printed).collect();
        text += if batch[0] == 0 { "" } else { ",\n" };
        text += &variants.join(",\n");
    }
    text + "\n  ]\n}\n"
}

fn variant(study: &Study, index: usize) -> Value {
    let outcome = &study.variants[index];
    let mut object = json!({ "name": outcome.name, "passed": outcome.passed() });
    match &study.inquiry {
        Inquiry::Run | Inquiry::Live(_) | Inquiry::Fix(_) => {}
        Inquiry::Fleet(plans) => super::fleet::describe(&plans[index], &mut object),
        Inquiry::Fit(fits) => {
            object["passed"] = json!(fits[index].fits);
            object["answer"] = fitted(&fits[index]);
            object["fit"] = super::fit::as_json(&fits[index], outcome);
        }
        Inquiry::Sweep(sweep) => {
            let point = &sweep.points[index];
            let settings = sweep.axes.iter().zip(&point.at);
            object["variant"] = json!(point.variant);
            object["settings"] = settings.map(|(axis, &at)| (axis.path.as_str(), setting(&axis.values[at]))).collect();
        }
        Inquiry::Plan(plan) => {
            let search = &plan.searches[index];
            object["passed"] = json!(search.answer.is_some());
            object["answer"] = answer(plan, search);
            describe_search(search, &mut object);
        }
    }
    describe_outcome(outcome, &mut object);
    object
}

fn describe_outcome(outcome: &Outcome, object: &mut Value) {
    let settings = |pairs: &[(Path, String)]| -> Value {
        pairs.iter().map(|(path, value)| (path.to_string(), value.as_str())).collect()
    };
    let measured = &outcome.measured;
    object["seed"] = json!(outcome.scenario.seed);
    object["runs"] = json!(outcome.runs());
    object["too_short"] = json!(super::cautions::is_too_short(outcome));
    object["placeholders"] = settings(&outcome.scenario.placeholders);
    object["start_time"] = json!(outcome.scenario.start_time.0.map(|start| start.to_string()));
    object["notes"] = super::cautions::on_data(outcome).map(String::as_str).collect();
    object["checks"] = outcome.checks.iter().map(check).collect();
    object["findings"] = measured.findings.iter().map(finding).collect();
    outcome.uncertainty.iter().for_each(|it| object["uncertainty"] = super::uncertainty::as_json(it));
    object["worst_stretch"] = json!(measured.worst_stretch);
    object["firings"] = (measured.firings.iter())
        .map(|firing| json!({ "alert": firing.alert, "fired_at": firing.fired_at, "cleared_at": firing.cleared_at }))
        .collect();
    let sections = ["total", "producer", "queue", "consumer", "service"].map(|key| (key, Map::new()));
    let results = measured.results.0.iter().map(|(path, figure)| (path, number(figure.value, figure.unit)));
    object["results"] = nested(sections.into_iter().collect(), results);
    object["intervals"] = nested(json!({}), measured.intervals.iter().map(|(path, ends)| (path, json!(ends))));
    object["overrides"] = settings(&outcome.scenario.overrides);
    object["defaults"] = settings(&outcome.scenario.defaults);
}

fn agreement(study: &Study, agreement: &Agreement) -> Value {
    let gaps = agreement.gaps.iter().map(|gap| {
        json!({ "path": gap.path.to_string(), "live": gap.live, "simulated": gap.simulated, "error": gap.error() })
    });
    let name = |index: usize| &study.variants[index].name;
    json!({ "live": name(agreement.live), "simulated": name(agreement.simulated), "gaps": Vec::from_iter(gaps) })
}

fn fitted(fit: &crate::results::Fit) -> Value {
    fit.estimates.iter().map(|estimate| (estimate.path.as_str(), setting(&estimate.setting))).collect()
}

fn describe_search(search: &Search, object: &mut Value) {
    let at = |index: usize| setting(&search.tried[index].setting);
    let probe = |probe: &Probe| json!({ "value": setting(&probe.setting), "passed": probe.failures.is_empty(), "failures": probe.failures });
    object["ranges"] = search.passing_ranges().into_iter().map(|(first, last)| json!([at(first), at(last)])).collect();
    object["results_at"] = at(search.shown);
    object["bottleneck"] = (search.bottleneck.as_ref())
        .map(|b| json!({ "resource": b.resource, "utilization": b.utilization, "headroom": b.headroom() }))
        .into();
    object["formulas"] = (search.formulas.iter())
        .map(|f| {
            json!({ "name": f.name, "working": f.working, "on_paper": f.on_paper.value, "simulated": f.simulated.value })
        })
        .collect();
    object["confirmed_for"] = match search.steadiness {
        Some(Steadiness::Settled(duration)) => json!(crate::base::time::seconds(duration)),
        _ => Value::Null,
    };
    object["autoscaled"] = (search.fleets.iter())
        .map(|fleet| json!({ "consumer": fleet.consumer, "mean": fleet.mean, "max": fleet.most, "at_end": fleet.at_the_end }))
        .collect();
    object["margins"] = json!(search.margins.as_ref().map(super::uncertainty::margins_as_json));
    object["tried"] = search.tried.iter().map(probe).collect();
}

fn answer(plan: &Plan, search: &Search) -> Value {
    json!({ &plan.path: search.answer.map(|index| setting(&search.tried[index].setting)) })
}

pub(super) fn setting(setting: &Setting) -> Value {
    if setting.number.is_finite() { number(setting.number, Unit::Count) } else { json!(setting.text.trim_matches('"')) }
}

fn comparison(study: &Study, comparison: &Comparison) -> Value {
    let differences = study.variants[1..].iter().zip(&comparison.differences).map(|(variant, difference)| {
        let verdict = match difference.verdict {
            Verdict::Better => "better",
            Verdict::Worse => "worse",
            Verdict::DropsWork => "drops work",
            Verdict::NoRealDifference => "no real difference",
        };
        json!({ "variant": variant.name, "mean": difference.mean, "interval": difference.interval, "verdict": verdict })
    });
    json!({
        "result": comparison.path.to_string(),
        "against": study.variants[0].name,
        "best": comparison.best.map(|best| &study.variants[best].name),
        "differences": differences.collect::<Value>(),
    })
}

fn finding(finding: &Finding) -> Value {
    json!({
        "kind": finding.kind,
        "text": finding.to_string(),
        "since": finding.since,
        "subject": finding.subject.to_string(),
        "until": finding.until,
        "others": Vec::from_iter(finding.others.iter().map(Path::to_string)),
        "explains": finding.explains,
        "follows": finding.follows.as_ref().map(|follows| &follows.0),
        "fault": finding.is_fault,
        "evidence": finding.seen(),
        "advice": finding.advice(),
        "remedies": Vec::from_iter(finding.advised().iter().map(|remedy| {
            json!({ "title": remedy.title, "set": Vec::from_iter(remedy.suggestion().iter().map(ToString::to_string)) })
        })),
        "runs": finding.runs,
    })
}

fn check(check: &Check) -> Value {
    json!({
        "condition": check.condition,
        "path": check.path.to_string(),
        "actual": number(check.actual.value, check.actual.unit),
        "judged": check.judged,
        "passed": check.passed,
        "objection": check.objection.as_ref().map(|objection| objection.in_full()),
    })
}

fn nested<'a>(mut root: Value, leaves: impl Iterator<Item = (&'a Path, Value)>) -> Value {
    for (path, leaf) in leaves {
        *path.0.iter().fold(&mut root, |parent, part| &mut parent[part]) = leaf;
    }
    root
}

fn number(value: f64, unit: Unit) -> Value {
    if unit == Unit::Count && value as i64 as f64 == value { json!(value as i64) } else { json!(value) }
}
