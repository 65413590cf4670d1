//! What an answer rests on: what was invented, what is uncertain, and what is not modelled.

use indexmap::{IndexMap, IndexSet};

use super::section::Section;
use super::text::{clip, counted, first_few, printable};
use super::totals::{distinct, has_several_runs};
use super::{cautions, placeholders, uncertainty};
use crate::base::path::Path;
use crate::base::units::show_time;
use crate::results::{Inquiry, Study};
use crate::scenario::UNLIMITED;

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

/// What may make this answer wrong, each with a label.
pub fn warnings(study: &Study) -> Vec<(String, String)> {
    let invented = placeholders::notice(study).map(|text| ("Invented", text));
    let cautions = cautions::cautions(study).into_iter().map(|text| ("Caution", text));
    let uncertain = uncertainty::summary(study).map(|text| ("Uncertain", text));
    invented.into_iter().chain(cautions).chain(uncertain).map(|(label, text)| (label.into(), text)).collect()
}

pub fn section(study: &Study) -> Section {
    let mut facts = warnings(study);
    let is_measured = matches!(study.inquiry, Inquiry::Live(_));
    if !is_measured && facts.iter().all(|fact| fact.0 != "Uncertain") {
        facts.push(("Inputs".into(), "The scenario's rates, handler times and failures are taken as exact. `[uncertain]` tests how much they matter.".into()));
    }
    facts.push(("Luck".into(), luck(study)));
    if !is_measured {
        facts.push(("Not modelled".into(), not_modelled(study)));
    }
    if study.variants.iter().any(|variant| variant.scenario.warmup > 0) {
        let warmup = distinct(study, |variant| show_time(variant.scenario.warmup));
        facts.push((
            "Warm-up".into(),
            format!("Latency, goodput and utilization leave out the first {warmup}. Counts cover the whole run."),
        ));
    }
    Section { title: "What this rests on".into(), facts, ..Section::default() }
}

fn luck(study: &Study) -> String {
    match has_several_runs(study) {
        true => format!(
            "Latencies cover all {}, and other figures are means. Each band and ± is a 95% interval. It covers luck only, and not errors in the inputs.",
            runs(study)
        ),
        false if matches!(&study.inquiry, Inquiry::Fix(fix) if fix.answer.is_some()) => {
            "The figures are from one run. The remedy was also tried on fresh seeds.".into()
        }
        false => "It ran once, so a small difference may be chance. `--runs 10` shows how much.".into(),
    }
}

fn not_modelled(study: &Study) -> String {
    let scenarios = || study.variants.iter().map(|variant| &variant.scenario);
    let endless =
        scenarios().flat_map(|it| &it.services).filter(|it| it.concurrency == UNLIMITED && it.rate_limit.is_infinite());
    let endless =
        Vec::from_iter(IndexSet::<_>::from_iter(endless.map(|service| format!("`{}`", clip(&service.name, 40)))));
    let sentences = [
        (!endless.is_empty()).then(|| format!("There is no limit on the calls to {}.", first_few(endless))),
        scenarios()
            .any(|it| it.broker.node_capacity.is_none())
            .then(|| "The broker's machine has no limit on its speed.".into()),
        Some("Threads do not compete for CPU, and the network does not split.".into()),
    ];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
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
