//! The parts of a report that the workbench shows, as pieces of HTML and data.

use maud::html;
use serde_json::{Value, json};

use super::chart::{self, THREAD_STATES, label};
use super::findings::{notices, set_options};
use super::html::{STYLE, blocks};
use super::svg::FONTS;
use super::text::{capitalised, counted, printable};
use super::verdict::{Verdict, failures, tally};
use super::{assumptions, fix, topology};
use crate::base::path::Path;
use crate::base::time::seconds;
use crate::base::units::{rough_share, whole};
use crate::results::{Fix, Inquiry, Outcome, Study};

/// More would not be drawn in the time that a hand takes to let go.
const CHARTS: usize = 6;
const FRAMES_MAX: usize = 400;

pub fn style() -> String {
    format!("body {{ font-family: {FONTS} }}\n{STYLE}")
}

/// `study` has one variant. `zoom` is in seconds.
pub fn view(study: &Study, baseline: Option<&Outcome>, zoom: Option<(f64, f64)>) -> Value {
    let now = &study.variants[0];
    let named = |name: &str, outcome: &Outcome| Outcome { name: name.into(), ..outcome.clone() };
    let variants = Vec::from_iter([named("now", now)].into_iter().chain(baseline.map(|it| named("baseline", it))));
    let both = Study {
        title: String::new(),
        command: String::new(),
        variants,
        inquiry: Inquiry::Run,
        comparisons: Vec::new(),
    };
    let verdict = Verdict::of_first(&both, &Vec::from_iter(0..both.variants.len()));
    let end = both.variants.iter().map(|it| seconds(it.scenario.duration)).fold(0.0, f64::max);
    let zoom = zoom.map(|(from, to)| (from.max(0.0), to.max(from + end / 1e4).min(end))).filter(|(from, to)| from < to);
    let notes = assumptions::warnings(study).into_iter().map(|warning| warning.1);
    let findings = notices(study);
    json!({
        "verdict": html! {
            (blocks::verdict(&verdict))
            @for note in notes { p.note { (blocks::with_names(&note)) } }
        }.0,
        "expectations": html! {
            @for note in tally(study).into_iter().chain(failures(study).iter().map(|failure| capitalised(&failure.1))) { p { (blocks::with_names(&note)) } }
        }.0,
        "findings": html! { @if findings.is_empty() { p.note { "The run has no finding." } } @else { (blocks::findings(&findings)) } }.0,
        "charts": html! { @for chart in chart::for_the_workbench(&both, &verdict, CHARTS, zoom) { (blocks::figure(&chart)) } }.0,
        "topology": topology::bare(now).0,
        "span": zoom.unwrap_or((0.0, end)),
        "frames": frames(now),
    })
}

/// For some moments, what each part of the topology holds or does.
fn frames(outcome: &Outcome) -> Value {
    let (series, parts) = (&outcome.measured.series, topology::parts(outcome));
    let frame = |row: usize| {
        let state = |part: &Path| {
            let at = |key: &str| series.at(&part.join(key)).get(row).copied().filter(|value| value.is_finite());
            let counts = |keys: &[&str]| {
                Vec::from_iter(keys.iter().filter_map(|key| Some(format!("{} {key}", whole(at(key)?)))))
            };
            let shares = THREAD_STATES
                .iter()
                .filter_map(|(state, colour)| Some((*state, *colour, at(&format!("time.{state}"))?)));
            let mut shares = Vec::from_iter(shares.filter(|share| share.2 >= 0.005));
            let bar = Vec::from_iter(
                shares.iter().map(|(_, colour, share)| json!([format!("#{colour:06x}"), (share * 1e3).round() / 1e3])),
            );
            shares.sort_by(|a, b| b.2.total_cmp(&a.2));
            let lines = match &*part.0[0] {
                "queue" => counts(&["ready", "unacked"]),
                "service" => counts(&["running", "waiting"]),
                "producer" => counts(&["created"]),
                _ => shares
                    .iter()
                    .take(2)
                    .map(|(state, _, share)| format!("{} {}", rough_share(*share), label(state)))
                    .collect(),
            };
            (printable(&part.to_string()), json!({ "lines": lines, "bar": bar }))
        };
        let time = series.times[row];
        json!({ "time": time, "label": outcome.scenario.start_time.show(time), "parts": Value::from_iter(parts.iter().map(state)) })
    };
    (0..series.times.len()).step_by(series.times.len().div_ceil(FRAMES_MAX).max(1)).map(frame).collect()
}

/// What `fix` found, with the changes that apply each cure. The answer comes first.
pub fn remedies(study: &Study, found: &Fix) -> Value {
    let answer = found
        .answer
        .iter()
        .map(|cure| (cure.tryout, format!("It also holds on {}.", counted(cure.seeds as f64, "fresh seed"))));
    let others = found.other_cures.iter().map(|&index| (index, "It was tried on this seed only.".into()));
    let remedy = |(index, proof): (usize, String)| {
        let tryout = &found.tried[index];
        json!({
            "title": capitalised(&fix::order(tryout)),
            "text": format!("{} {proof}", fix::changes(found, tryout)),
            "options": set_options(&tryout.settings),
            "changes": Vec::from_iter(tryout.settings.iter().map(|it| [&it.path, &it.value])),
        })
    };
    let verdict = Verdict::of(study);
    let advice = verdict.advice.filter(|_| found.answer.is_none()).unwrap_or_default();
    json!({ "summary": format!("{} {advice}", verdict.headline), "remedies": Vec::from_iter(answer.chain(others).map(remedy)) })
}
