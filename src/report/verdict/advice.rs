//! What to do after a run: which variant or remedy to take.

use super::harm::{Harm, is_clearly_better};
use super::quoted;
use super::run::{damage, main_finding, missed};
use crate::base::path::Path;
use crate::report::findings::{options, set_options};
use crate::report::text::{clip, first_few, prose, sentence};
use crate::report::totals::overall_p99;
use crate::results::{Assignment, Inquiry, Outcome, Study};
use crate::scenario::UNSET;
use crate::scenario::variable::Owner;

/// A variant with more changes than this is not spelt out as options.
const OPTIONS_MAX: usize = 4;

/// The variants that clearly beat `subject` and that no other clearly beats, the fastest first.
pub fn best(study: &Study, among: &[usize], subject: usize) -> Vec<usize> {
    let beats = |one: usize, other: usize| is_clearly_better(&study.variants[one], &study.variants[other]);
    let is_best = |&index: &usize| beats(index, subject) && !among.iter().any(|&other| beats(other, index));
    let p99 = |index: usize| overall_p99(&study.variants[index]);
    let mut best = Vec::from_iter(among.iter().copied().filter(is_best));
    best.sort_by(|&a, &b| p99(a).total_cmp(&p99(b)));
    best
}

pub fn recommendation(study: &Study, best: &[usize]) -> String {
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
            " About as good{}: {}.",
            if variant.runs() > 1 { "" } else { " in this one run" },
            first_few(rivals)
        );
    }
    text
}

/// The options that turn `from` into `to`, if a few `--set` can do that.
pub fn changes(from: &Outcome, to: &Outcome) -> Option<String> {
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
pub fn remedy(study: &Study, variant: &Outcome, is_troubled: bool, has_rivals: bool) -> (String, Option<String>) {
    let lead = if has_rivals { "No other variant does clearly better. " } else { "" };
    let (main, damage) = (main_finding(variant), damage(variant));
    // Nobody can prevent a fault, so the change must be to the damage that it does.
    let to_the_point = [main.filter(|main| !main.is_fault), damage, main].into_iter().flatten().map(|it| (it, true));
    let mut findings = to_the_point.chain(variant.measured.findings.iter().map(|it| (it, false)));
    let advice = match findings.find_map(|(it, is_direct)| Some((it.advised().first()?, it.kind, is_direct))) {
        Some((remedy, kind, is_direct)) => {
            let other = format!("no setting is known to prevent that. For the {} finding, ", kind.replace('-', " "));
            let text = format!(
                "{lead}{} This has not been tried: `queuelab fix` tries each remedy and sizes it.",
                sentence(&format!("{}{}", if is_direct { "" } else { &other }, remedy.title))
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
