//! The change that cures a scenario, and what else was tried.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::section::Section;
use super::text::{capitalised, clip, counted, listed, printable, sentence};
use super::words::figure;
use crate::base::path::Path;
use crate::brokers::terms::translate;
use crate::results::{Assignment, Cure, Effect, Fix, Goal, Inquiry, KEY_FIGURES, Study, Tryout};

/// A remedy for many places would fill the page. The `--set` line and `results.json` have them all.
const SETTINGS_SHOWN: usize = 12;
const SETTINGS_IN_PASSING: usize = 3;
const REMEDIES_SHOWN: usize = 12;
/// A figure is mentioned if it changes by this share.
const WORTH_TELLING: f64 = 0.1;

pub fn aim(study: &Study, fix: &Fix) -> String {
    let findings = study.variants[0].measured.findings.iter();
    let wanted = findings.filter(|finding| fix.goal == Goal::Faults || !finding.is_fault);
    match Vec::from_iter(IndexSet::<_>::from_iter(wanted.map(|finding| finding.kind.replace('-', " ")))) {
        _ if fix.goal == Goal::Expect => "meet the target".into(),
        kinds if kinds.len() == 1 => format!("remove the {} finding", kinds[0]),
        _ => "remove all that goes wrong".into(),
    }
}

pub fn order(tryout: &Tryout) -> String {
    tryout.titles.join(", and ")
}

pub fn sections(study: &Study, fix: &Fix) -> Vec<Section> {
    let Some(cure) = &fix.answer else {
        let facts = fix.nearest.map(|nearest| &fix.tried[nearest]).map(|nearest| {
            vec![
                ("result".into(), changes(fix, nearest)),
                ("not enough".into(), sentence(&clip(&nearest.shortfall, 300))),
            ]
        });
        return Vec::from_iter(facts.map(|facts| Section {
            title: "What helps most".into(),
            facts,
            ..Section::default()
        }));
    };
    let tryout = &fix.tried[cure.tryout];
    let mut facts = Vec::from_iter(tryout.settings.iter().take(SETTINGS_SHOWN).map(|it| in_own_terms(study, cure, it)));
    if tryout.settings.len() > SETTINGS_SHOWN {
        facts.push(("and".into(), counted((tryout.settings.len() - SETTINGS_SHOWN) as f64, "more setting")));
    }
    let change = Section { title: "What to change".into(), facts, ..Section::default() };
    let mut facts = vec![
        ("result".into(), changes(fix, tryout)),
        ("confirmed".into(), format!("It also holds on {}.", counted(cure.seeds as f64, "fresh seed"))),
    ];
    if let [before, after] = &study.variants[..] {
        let missed =
            before.checks.iter().zip(&after.checks).filter(|(old, _)| !old.passed && old.path.0[0] != "finding");
        let told = missed.take(SETTINGS_IN_PASSING).map(|(old, new)| {
            let [from, to] = [old, new].map(|check| figure(check.actual.value, check.actual.unit));
            format!("`{}` now holds: the result goes from {from} to {to}.", clip(&old.condition, 80))
        });
        facts.splice(..0, told.map(|text| ("target".into(), text)));
    }
    if !cure.no_longer_met.is_empty() {
        let conditions = listed(&Vec::from_iter(cure.no_longer_met.iter().map(|text| format!("`{}`", clip(text, 80)))));
        let text = format!("These no longer hold: {conditions}. That is right if they describe the damage.");
        facts.push(("expectations".into(), text));
    }
    vec![change, Section { title: "What it does".into(), facts, ..Section::default() }]
}

fn in_own_terms(study: &Study, cure: &Cure, setting: &Assignment) -> (String, String) {
    let path = Path::parse(&setting.path).unwrap_or_default();
    let (place, text) = translate(&study.variants[0].scenario, setting).unwrap_or(("Scenario", setting.to_string()));
    let owner =
        if path.0.len() > 2 { format!("For {} `{}`: ", path.0[0], clip(&path.0[1], 60)) } else { String::new() };
    let today = cure.replaces.iter().find(|old| old.0 == path).map(|old| old.1.trim_matches('"'));
    let today = today.map(|old| if old == setting.value { " (as today)".into() } else { format!(" (today: {old})") });
    (place.into(), printable(&format!("{owner}{text}{}", today.unwrap_or_default())))
}

/// The other cures, and each remedy that is none.
pub fn others(study: &Study) -> Vec<Section> {
    let Inquiry::Fix(fix) = &study.inquiry else { return Vec::new() };
    let line = |tryout: &Tryout| (word(tryout.effect).replace('-', " "), account(fix, tryout));
    let cures = Section {
        title: "Other cures".into(),
        facts: fix.other_cures.iter().take(REMEDIES_SHOWN).map(|&index| line(&fix.tried[index])).collect(),
        note: "The smallest and cheapest come first. They have not been confirmed on fresh seeds.".into(),
        ..Section::default()
    };
    // Each remedy is shown at its best size. If no size helps, it is shown at the first that was tried.
    let mut remedies: IndexMap<_, &Tryout> = IndexMap::new();
    for tryout in &fix.tried {
        let owner = Path::parse(&tryout.settings[0].path).unwrap_or_default().0.get(1).cloned();
        let shown = remedies.entry((&tryout.titles, owner)).or_insert(tryout);
        if tryout.effect < shown.effect
            || (tryout.effect, shown.effect) == (Effect::Helped, Effect::Helped) && tryout.harm < shown.harm
        {
            *shown = tryout;
        }
    }
    let mut failed = Vec::from_iter(remedies.into_values().filter(|tryout| tryout.effect != Effect::Cured));
    failed.sort_by_key(|tryout| (tryout.titles.len(), tryout.effect));
    let mut facts = Vec::from_iter(failed.into_iter().take(REMEDIES_SHOWN).map(line));
    if !fix.ruled_out.is_empty() {
        facts.push(("not tried".into(), format!("--keep rules out these: {}.", fix.ruled_out.join("; "))));
    }
    let failed = Section { title: "What does not cure it".into(), facts, ..Section::default() };
    let mut sections = Vec::from_iter([cures, failed].into_iter().filter(|section| !section.facts.is_empty()));
    if fix.goal != Goal::Nothing {
        let (changes, trials) = (counted(fix.tried.len() as f64, "change"), counted(fix.trials as f64, "simulation"));
        let note = format!("It tried {changes} in {trials}. results.json lists every change.");
        sections.push(Section { title: "The search".into(), note, ..Section::default() });
    }
    sections
}

fn account(fix: &Fix, tryout: &Tryout) -> String {
    let shown =
        tryout.settings.iter().take(SETTINGS_IN_PASSING).map(|setting| format!("`{}`", clip(&setting.to_string(), 80)));
    let more = (tryout.settings.len() > SETTINGS_IN_PASSING).then(|| "...".to_string());
    let lead = format!("{} ({}).", capitalised(&order(tryout)), Vec::from_iter(shown.chain(more)).join(", "));
    match tryout.effect {
        Effect::Skipped => format!("{lead} {}", sentence(&clip(&tryout.shortfall, 300))),
        Effect::Helped => format!("{lead} {} {}", changes(fix, tryout), sentence(&clip(&tryout.shortfall, 300))),
        _ => format!("{lead} {}", changes(fix, tryout)),
    }
}

/// The key figures that differ from today's.
pub fn changes(fix: &Fix, tryout: &Tryout) -> String {
    let pairs = KEY_FIGURES.iter().zip(fix.today).zip(tryout.figures.unwrap_or(fix.today));
    let changed = pairs.filter(|((_, old), new)| (new - old).abs() > WORTH_TELLING * old.min(*new));
    let told = changed
        .map(|(((_, name, unit), old), new)| format!("{name} from {} to {}", figure(old, *unit), figure(new, *unit)));
    match Vec::from_iter(told) {
        told if told.is_empty() => "The p99, the backlog and the losses hardly change.".into(),
        told => format!("It takes {}.", listed(&told)),
    }
}

fn word(effect: Effect) -> &'static str {
    match effect {
        Effect::Cured => "cured",
        Effect::Helped => "helped",
        Effect::NoHelp => "no-help",
        Effect::Worse => "worse",
        Effect::Skipped => "skipped",
    }
}

/// Adds its keys to the top of `results.json`.
pub fn describe(fix: &Fix, head: &mut Value) {
    let settings = |tryout: &Tryout| -> Value {
        let value = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
        tryout.settings.iter().map(|setting| (setting.path.as_str(), value(&setting.value))).collect()
    };
    let remedy = |tryout: &Tryout| {
        let figures = tryout.figures.map(|values| Value::from_iter(KEY_FIGURES.iter().map(|it| it.0).zip(values)));
        let reason = Some(&tryout.shortfall).filter(|reason| !reason.is_empty());
        json!({ "title": order(tryout), "settings": settings(tryout), "verdict": word(tryout.effect), "reason": reason, "figures": figures })
    };
    head["goal"] = match fix.goal {
        Goal::Nothing => Value::Null,
        Goal::Expect => json!("expect"),
        Goal::Findings | Goal::Faults => json!("findings"),
    };
    head["answer"] = fix.cure().map(settings).into();
    head["confirmed"] = fix.answer.as_ref().map(|cure| json!({ "seeds": cure.seeds, "narrow": cure.is_narrow })).into();
    head["trials"] = json!(fix.trials);
    head["remedies"] = fix.tried.iter().map(remedy).collect();
}
