//! The verdicts of the commands that search: `sweep`, `plan`, `fit`, `fix` and `live --max`.

use super::figures::figures;
use super::harm::is_clearly_better;
use super::run::{cause, outcome};
use super::{KeyFigure, Standing, Verdict, joined, quoted};
use crate::base::units::{Unit, rough_share};
use crate::report::findings::set_options;
use crate::report::sweep::label;
use crate::report::text::{clip, counted, first_few, listed, printable, sentence};
use crate::report::totals::overall_p99;
use crate::report::{fit, fix, fleet, plan, uncertainty, words};
use crate::results::{
    Assignment, Bottleneck, Fit, Fix, FleetPlan, Goal, LoadLimit, LoadStep, Plan, Probe, Setting, Steadiness, Study,
    Sweep,
};

const FULLY_BUSY: f64 = 0.99;

fn standing(passed: bool) -> Standing {
    if passed { Standing::Good } else { Standing::Failed }
}

fn assignment(path: &str, setting: &Setting) -> Assignment {
    Assignment { path: path.into(), value: setting.text.clone() }
}

pub fn sweep(study: &Study, sweep: &Sweep) -> Verdict {
    let points = &study.variants;
    let settings =
        |point: usize| sweep.axes.iter().zip(&sweep.points[point].at).map(|(axis, &at)| (axis, &axis.values[at]));
    let values = |point| listed(&Vec::from_iter(settings(point).map(|(_, value)| label(value))));
    let has_variants = sweep.points.iter().any(|point| point.variant != sweep.points[0].variant);
    let place = |point: usize| {
        values(point)
            + &if has_variants { format!(" in {}", quoted(&sweep.points[point].variant)) } else { String::new() }
    };
    let axes = listed(&Vec::from_iter(sweep.axes.iter().map(|axis| words::setting(&axis.path))));
    let beats = |one: usize, other: usize| is_clearly_better(&points[one], &points[other]);
    let best = (0..points.len()).fold(0, |best, point| if beats(point, best) { point } else { best });
    let worst = (0..points.len()).fold(0, |worst, point| if beats(worst, point) { point } else { worst });
    let passing = Vec::from_iter((0..points.len()).filter(|&point| points[point].passed()));
    let tried =
        counted(points.len() as f64, if sweep.axes.len() == 1 && !has_variants { "value" } else { "combination" });
    let p99 = |point: usize| Unit::Seconds.show(overall_p99(&points[point]));
    let is_judged = points.iter().any(|point| !point.checks.is_empty());
    let headline = match passing[..] {
        _ if !is_judged && best == worst => format!("over {tried}, {axes} makes no clear difference"),
        _ if !is_judged => format!("{axes} does best at {}, and worst at {}", place(best), place(worst)),
        [] => format!("the target is missed at all {tried} of {axes}"),
        _ if passing.len() == points.len() => format!("the target is met at all {tried} of {axes}"),
        [first, .., last] if sweep.axes.len() == 1 && !has_variants && last - first + 1 == passing.len() => {
            format!("the target is met when {axes} is from {} to {}", values(first), values(last))
        }
        _ => format!("the target is met at {} of {tried} of {axes}", passing.len()),
    };
    // More load is no choice to make, so the point of interest is the most that passes.
    let is_load = sweep.axes[0].unit == Unit::PerSecond && sweep.axes[0].path.contains("producer.");
    let chosen = passing.last().copied().filter(|_| is_load && is_judged).unwrap_or(best);
    let advice = match (points[chosen].passed(), is_load && is_judged) {
        (false, _) => "Widen the range, or let `queuelab fix` look for another change.".into(),
        (true, true) => {
            format!("The highest load that passes is {}. `queuelab plan --max` finds the exact limit.", place(chosen))
        }
        (true, false) => format!(
            "Set {axes} to {}. The p99 latency is then {}, and no other value does clearly better.",
            place(chosen),
            p99(chosen)
        ),
    };
    let mut figures = figures(study, &[chosen]);
    figures.iter_mut().for_each(|figure| figure.remark = format!("at {}", clip(&place(chosen), 30)));
    let options = Vec::from_iter(settings(chosen).map(|(axis, value)| assignment(&axis.path, value)));
    Verdict {
        standing: if (1..points.len()).contains(&passing.len()) {
            Standing::Trouble
        } else {
            standing(!passing.is_empty())
        },
        headline: sentence(&headline),
        why: Some(sentence(&format!("at {}, {}", place(worst), outcome(&points[worst])))),
        advice: Some(advice),
        options: points[chosen].passed().then(|| set_options(&options)),
        figures,
        variants: vec![chosen],
    }
}

/// Why a value that a plan tried does not pass.
fn shortfall(probe: &Probe) -> String {
    let missed = words::deciding(&probe.checks).map(|index| &probe.checks[index]).filter(|check| !check.passed);
    let reason = missed.map_or_else(|| clip(&probe.failures.join("; "), 240), words::miss);
    sentence(&format!("at {}, {reason}", label(&probe.setting)))
}

/// A plan can pass while it falls behind, if the run gives it time to catch up.
fn short_peak(steadiness: Option<Steadiness>, bottleneck: &Option<Bottleneck>) -> Option<String> {
    let is_full = bottleneck.as_ref().is_some_and(|it| it.utilization >= FULLY_BUSY);
    (is_full && matches!(steadiness, Some(Steadiness::AmpleRoom)))
        .then(|| "It is fully busy for a while, so a longer peak or fault would need more capacity.".into())
}

pub fn plan(study: &Study, plan: &Plan) -> Verdict {
    let (search, setting) = (&plan.searches[0], words::setting(&plan.path));
    let owner =
        if plan.searches.len() > 1 { format!("in {}, ", quoted(&study.variants[0].name)) } else { String::new() };
    let value = |index: usize| label(&search.tried[index].setting);
    let bottleneck = search
        .bottleneck
        .as_ref()
        .map(|it| format!("The bottleneck at {}: {}", value(search.shown), plan::bottleneck(it).1));
    let mut verdict = Verdict {
        standing: standing(study.passed()),
        figures: figures(study, &[0]),
        variants: vec![0],
        ..Verdict::default()
    };
    let Some(answer) = search.answer else {
        let range = format!("from {} to {}", value(0), value(search.tried.len() - 1));
        return Verdict {
            headline: sentence(&format!("{owner}the target is missed wherever {setting} was tried, {range}")),
            why: joined([Some(format!("The nearest miss: {}", shortfall(&search.tried[search.shown]))), bottleneck]),
            advice: joined([
                Some("Widen the range, or let `queuelab fix` look for another change.".into()),
                plan::others(study, plan),
            ]),
            ..verdict
        };
    };
    let (bound, bolder) = (if plan.least { "must be at least" } else { "can be at most" }, plan.bolder(search));
    verdict.figures.insert(0, KeyFigure::new("the answer", value(answer)));
    verdict.figures.truncate(5);
    let edge = bolder
        .map_or("This is the end of the range that was searched, so a value beyond it may pass too.".into(), shortfall);
    let price =
        fleet::stated_price(&study.variants[0]).map(|price| format!("It costs {} an hour.", Unit::Factor.show(price)));
    let margin = search.margins.as_ref().map(|it| {
        format!(
            "Take {}, or {} for a safety margin. {}",
            value(answer),
            if plan.least { "more" } else { "less" },
            uncertainty::margin_in_words(it)
        )
    });
    Verdict {
        headline: sentence(&match bolder {
            Some(_) => format!("{owner}{setting} {bound} {} to meet the target", value(answer)),
            None => format!("{owner}the target is met even when {setting} is {}", value(answer)),
        }),
        why: joined([Some(edge), bottleneck]),
        advice: joined([margin, short_peak(search.steadiness, &search.bottleneck), price, plan::others(study, plan)]),
        options: Some(set_options(&[assignment(&plan.path, &search.tried[answer].setting)])),
        ..verdict
    }
}

pub fn fleet(study: &Study, plans: &[FleetPlan]) -> Verdict {
    let (variant, plan, passed) = (&study.variants[0], &plans[0], plans[0].failures.is_empty());
    let answers = study.variants.iter().zip(plans).map(|(variant, plan)| match plans.len() {
        1 => sentence(&fleet::answer(variant, plan)),
        _ => format!("In {}, {}.", quoted(&variant.name), fleet::answer(variant, plan)),
    });
    let mut answers = Vec::from_iter(answers);
    let bolder = plan.choices.iter().find_map(|it| Some((&it.path, it.bolder.as_ref()?)));
    let bolder = bolder
        .map(|(path, (setting, reason))| format!("With {}, {}.", fleet::chosen(path, setting), clip(reason, 200)));
    let bottleneck = plan.bottleneck.as_ref().map(|it| {
        let (resource, busy) = (printable(&it.resource), Unit::Share.show(it.utilization));
        format!("The busiest part of the chosen fleet is {resource}, at {busy}.")
    });
    let mut figures = figures(study, &[0]);
    figures.retain(|figure| figure.label != "price an hour");
    figures.insert(0, KeyFigure::new("price an hour", Unit::Factor.show(fleet::price_an_hour(variant))));
    figures.truncate(5);
    let advice = match passed {
        true => {
            plan.margins.as_ref().map(|it| format!("Run at least this fleet. {}", uncertainty::margin_in_words(it)))
        }
        false => Some("Widen the ranges, or let `queuelab fix` look for another change.".into()),
    };
    Verdict {
        standing: standing(study.passed()),
        headline: answers.remove(0),
        why: joined([if passed { bolder } else { Some(sentence(&clip(&plan.failures.join("; "), 240))) }, bottleneck]),
        advice: joined(
            [
                advice,
                short_peak(plan.steadiness, &plan.bottleneck),
                variant.uncertainty.as_ref().map(uncertainty::advice),
            ]
            .into_iter()
            .chain(answers.into_iter().map(Some)),
        ),
        options: passed
            .then(|| set_options(&Vec::from_iter(plan.choices.iter().map(|it| assignment(&it.path, &it.setting))))),
        figures,
        variants: vec![0],
    }
}

pub fn fit(study: &Study, fits: &[Fit]) -> Verdict {
    let index = (0..fits.len()).min_by(|&a, &b| fits[a].error.total_cmp(&fits[b].error)).expect("there is a variant");
    let (found, variant) = (&fits[index], &study.variants[index]);
    let estimates = found.estimates.iter().map(|it| (words::setting(&it.path), fit::best(it, variant)));
    let values = first_few(estimates.clone().map(|(setting, value)| format!("{setting} is {value}")).collect());
    let is_vague = found.estimates.iter().any(|estimate| estimate.is_uninformed || estimate.trades_with.is_some());
    let is_depth = |label: &str| ["ready", "depth", "lag"].iter().any(|key| label.ends_with(&format!(".{key}")));
    let guesses_the_cause = variant.overlays.iter().all(|overlay| is_depth(&overlay.label))
        && found.estimates.iter().any(|estimate| estimate.path.starts_with("event."));
    let tiles = estimates
        .take(4)
        .map(|(setting, value)| KeyFigure::new(setting.trim_start_matches("the ").replace('`', ""), value));
    Verdict {
        standing: if found.fits && is_vague { Standing::Trouble } else { standing(found.fits) },
        headline: match found.fits {
            true => format!("The simulation matches the recorded graph when {values}."),
            false => format!(
                "Nothing in these ranges fits: the nearest values leave an error of {}.",
                rough_share(found.error)
            ),
        },
        why: found
            .fits
            .then(|| joined([Some(sentence(&format!("in that simulation, {}", outcome(variant)))), cause(variant)]))
            .flatten(),
        advice: Some(
            match (found.fits, is_vague) {
                (false, _) => "Widen the ranges, free another setting, or add what the scenario leaves out.",
                (true, true) => "Other values fit too. Set one of the unknowns with `--set`, or add a second graph.",
                (true, false) if guesses_the_cause => {
                    "Check that this is what happened: a surge, slower handlers and lost instances can draw the same \
                     depth. A graph of the acks tells them apart. Then run `queuelab fix` on `fitted.toml` for a remedy."
                }
                (true, false) => {
                    "Run `queuelab fix` on `fitted.toml`. It finds a remedy, and proves it on this incident."
                }
            }
            .into(),
        ),
        options: None,
        figures: [KeyFigure::new("error of the fit", rough_share(found.error))].into_iter().chain(tiles).collect(),
        variants: vec![index],
    }
}

pub fn fix(study: &Study, found: &Fix) -> Verdict {
    let (today, aim) = (&study.variants[0], fix::aim(study, found));
    let nearest = found.nearest.map(|nearest| &found.tried[nearest]);
    let (headline, advice) = match (&found.answer, nearest) {
        _ if found.goal == Goal::Nothing => {
            ("There is nothing to fix: no expectation fails, and the run has no finding.".into(), None)
        }
        (Some(cure), _) => {
            let tryout = &found.tried[cure.tryout];
            let proof = format!(
                "It worked in the simulation, and in {} with other random numbers.",
                counted(cure.seeds as f64, "more run")
            );
            let narrow = cure.is_narrow.then(|| "It passes narrowly, so bad luck can still make it miss.".into());
            let changes = tryout.settings.iter().map(|it| {
                let today = cure.replaces.iter().find(|old| old.0.to_string() == it.path && old.1 != it.value);
                let today =
                    today.map(|old| format!(" (today {})", clip(old.1.trim_matches('"'), 30))).unwrap_or_default();
                format!("{} to {}{today}", words::setting(&it.path), clip(it.value.trim_matches('"'), 40))
            });
            (
                format!("To {aim}, {}.", fix::order(tryout)),
                joined([Some(format!("Set {}.", first_few(changes.collect()))), Some(proof), narrow]),
            )
        }
        (None, nearest) => {
            let advice = match nearest {
                Some(nearest) => format!("What helps most is to {}. It is not enough.", fix::order(nearest)),
                None if !found.tried.is_empty() => "Nothing that was tried helps.".into(),
                None if found.ruled_out.is_empty() => "queuelab knows no setting that would help here.".into(),
                None => "`--keep` rules out every remedy that queuelab knows for this.".into(),
            };
            (format!("Found no change to {aim}."), Some(advice))
        }
    };
    let variants = Vec::from_iter(0..study.variants.len());
    Verdict {
        standing: standing(found.passed()),
        headline,
        why: joined([Some(sentence(&format!("today, {}", outcome(today)))), cause(today)]),
        advice,
        options: found.cure().or(nearest).map(|tryout| set_options(&tryout.settings)),
        figures: figures(study, &variants),
        variants,
    }
}

pub fn limit(limit: &LoadLimit) -> Verdict {
    let (setting, load) = (words::setting(&limit.path), |step: &LoadStep| limit.unit.show(step.setting.number));
    let most = limit.steps.iter().map(|step| step.measured.throughput).fold(0.0, f64::max);
    let failure = |step: &LoadStep| {
        let reason = printable(&step.failures[0]);
        format!("It finished at most {} in any step. At {}, {reason}.", Unit::PerSecond.show(most), load(step))
    };
    let (step, above) =
        (&limit.steps[limit.answer.unwrap_or(0)], limit.answer.and_then(|answer| limit.steps.get(answer + 1)));
    let (headline, why, advice) = match (limit.answer, above) {
        (None, _) => (
            format!("the real system misses the target even at {}", load(step)),
            failure(step),
            "Try a lower range.".into(),
        ),
        (_, None) => (
            format!("the real system meets the target at every load up to {}", load(step)),
            "No higher load was tried, so the limit lies above it.".into(),
            "Try a higher range.".into(),
        ),
        (_, Some(above)) => (
            format!("the real system meets the target up to a load of {}", load(step)),
            failure(above),
            format!("Keep {setting} below {}, or add capacity.", load(step)),
        ),
    };
    let model = (!limit.model.is_empty())
        .then(|| "`queuelab plan` can size it for a higher load, from the model in `fitted.toml`.".into());
    let measured = crate::report::limit::FIGURES.iter().filter(|figure| !figure.2(&step.measured).is_nan());
    let figure = |(name, unit, read): &crate::report::limit::Figure| {
        let label = if *unit == Unit::Seconds { format!("{name} latency") } else { name.to_string() };
        KeyFigure { remark: format!("at {}", load(step)), ..KeyFigure::new(label, unit.show(read(&step.measured))) }
    };
    Verdict {
        standing: standing(limit.answer.is_some()),
        headline: sentence(&headline),
        why: Some(why),
        advice: joined([Some(advice), model]),
        options: None,
        figures: measured.map(figure).collect(),
        variants: vec![0],
    }
}
