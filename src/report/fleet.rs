//! What a plan for a whole fleet found, in words.

use serde_json::{Value, json};

use super::json::setting;
use super::section::Section;
use super::sweep::label;
use super::table::{Cell, Column, Row, Table, Tone};
use super::text::{clip, counted, listed, printable};

use super::{plan, uncertainty};
use crate::base::path::Path;
use crate::base::time::seconds;
use crate::base::units::Unit;
use crate::results::{Choice, FleetPlan, Offer, Outcome, Setting, Study};

/// `8 payment` for instances, and the name of any other setting.
pub fn chosen(path: &str, setting: &Setting) -> String {
    match path.strip_prefix("consumer.").and_then(|rest| rest.strip_suffix(".instances")) {
        Some(name) => format!("{} `{}`", label(setting), clip(name.trim_matches('"'), 30)),
        None => format!("{} at {}", super::words::setting(path), label(setting)),
    }
}

fn fleet<'a>(plan: &FleetPlan, settings: impl Iterator<Item = &'a Setting>) -> Vec<String> {
    plan.choices.iter().zip(settings).map(|(choice, setting)| chosen(&choice.path, setting)).collect()
}

pub fn price_an_hour(variant: &Outcome) -> f64 {
    variant.measured.results.value("total.price") * 3600.0 / seconds(variant.scenario.duration)
}

/// The same, if the scenario gives any consumer a price.
pub fn stated_price(variant: &Outcome) -> Option<f64> {
    variant.scenario.consumers.iter().any(|consumer| consumer.price != 1.0).then(|| price_an_hour(variant))
}

/// As a clause.
pub fn answer(variant: &Outcome, plan: &FleetPlan) -> String {
    let confidence =
        plan.confidence.map(|share| format!(" with {} confidence", Unit::Share.show(share))).unwrap_or_default();
    if !plan.failures.is_empty() {
        return format!("nothing that was tried in these ranges meets the target{confidence}");
    }
    let values = listed(&fleet(plan, plan.choices.iter().map(|choice| &choice.setting)));
    let price = Unit::Factor.show(price_an_hour(variant));
    match (plan.choices.len(), plan.least) {
        (1, false) => format!("{values} is the most that meets the target{confidence}"),
        _ => format!(
            "the cheapest fleet found to meet the target{confidence} has {values}, at a price of {price} an hour"
        ),
    }
}

pub fn sections(study: &Study, plans: &[FleetPlan]) -> Vec<Section> {
    let section = |(variant, plan): (&Outcome, &FleetPlan)| {
        let values = listed(&fleet(plan, plan.choices.iter().map(|choice| &choice.setting)));
        let mut facts = Vec::new();
        if !plan.failures.is_empty() {
            facts.push(("Why not".into(), format!("With {values}: {}.", printable(&plan.failures.join("; ")))));
        }
        for Choice { path, bolder, .. } in &plan.choices {
            let step = if plan.least { "One less" } else { "One more" };
            facts.extend(bolder.iter().map(|(setting, reason)| {
                (step.into(), format!("With {}: {}.", chosen(path, setting), printable(reason)))
            }));
        }
        facts.extend(plan.bottleneck.iter().map(plan::bottleneck));
        facts.extend(plan.margins.iter().map(uncertainty::margins));
        facts.extend(plan.steadiness.map(plan::long_run));
        facts.push(("Search".into(), effort(plan)));
        Section {
            title: if plans.len() > 1 { format!("Plan for {}", clip(&variant.name, 60)) } else { "Plan".into() },
            facts,
            tables: [services(variant)].into_iter().chain((plan.offers.len() > 1).then(|| offers(plan))).collect(),
            note: format!("The findings and figures below are for {values}."),
        }
    };
    study.variants.iter().zip(plans).map(section).collect()
}

/// What the search has and has not shown.
fn effort(plan: &FleetPlan) -> String {
    let (all, runs) = (counted(plan.combinations, "combination"), counted(plan.runs as f64, "run"));
    let mut text = format!("It tried {} of {all}, in {runs}. ", plan.tried);
    text += match plan.failures.is_empty() {
        true => {
            "No single step, and no swap of one step for more of another setting, gave a cheaper pass. It assumes that a safer value never fails where a bolder one passes. A cheaper combination that differs in more ways may exist."
        }
        false => "It assumes that a safer value never fails where a bolder one passes.",
    };
    let limited = Vec::from_iter(
        plan.choices.iter().filter(|it| it.is_at_the_limit && plan.failures.is_empty()).map(|it| clip(&it.path, 60)),
    );
    if limited.is_empty() {
        text
    } else {
        format!("{text} The range of {} is used up, so a wider one may be cheaper.", listed(&limited))
    }
}

fn services(variant: &Outcome) -> Table {
    let consumers = &variant.scenario.consumers;
    let path = |name: &str, key| Path::new(&["consumer", name]).join(key);
    let figures = [
        ("instances", "instances_mean", Unit::Factor),
        ("at most", "instances_max", Unit::Count),
        ("utilization", "utilization", Unit::Share),
        ("p99", "latency.p99", Unit::Seconds),
    ];
    let column = |(heading, key, unit): (&str, _, _)| Column {
        heading: heading.into(),
        numeric: true,
        cells: consumers.iter().map(|it| Cell::at(variant, &path(&it.name, key), unit)).collect(),
    };
    let prices = consumers.iter().map(|it| it.price * variant.measured.results.at(&path(&it.name, "instances_mean")));
    let price = Column {
        heading: "price an hour".into(),
        numeric: true,
        cells: prices.map(|price| Unit::Factor.show(price).into()).collect(),
    };
    Table {
        title: "Each service".into(),
        note: "Instances are the mean of those that ran, so a crash lowers them. The p99 runs from a message's creation. ± covers luck only.".into(),
        key: "consumer".into(),
        rows: consumers.iter().map(|it| Row { label: it.name.clone(), pen: None }).collect(),
        columns: figures.map(column).into_iter().chain([price]).collect(),
    }
}

fn offers(plan: &FleetPlan) -> Table {
    let column = |heading: String, cell: &dyn Fn(&Offer) -> Cell| Column {
        heading,
        numeric: true,
        cells: plan.offers.iter().map(cell).collect(),
    };
    let name = |path: &str| clip(path.trim_start_matches("consumer.").trim_end_matches(".instances"), 30);
    let settings = plan
        .choices
        .iter()
        .enumerate()
        .map(|(axis, choice)| column(name(&choice.path), &|offer| label(&offer.settings[axis]).into()));
    let (low, high) = plan.deciding.allowed;
    let figure = column(super::words::caption(&plan.deciding.path), &|offer| {
        Cell::toned(
            &plan.deciding.actual.unit.show(offer.figure),
            if (low..=high).contains(&offer.figure) { Tone::Plain } else { Tone::Bad },
        )
    });
    let row = |offer: &Offer| Row {
        label: Unit::Factor.show(offer.price_an_hour)
            + if offer.is_answer {
                " (the answer)"
            } else if offer.falls_short {
                " (not enough)"
            } else {
                ""
            },
        pen: None,
    };
    Table {
        title: "What each price an hour buys".into(),
        note: "Each row is one run at the stated values. So a row can look good, and still be not enough in the full test."
            .into(),
        key: "price an hour".into(),
        rows: plan.offers.iter().map(row).collect(),
        columns: settings.chain([figure]).collect(),
    }
}

pub fn answer_as_json(plan: &FleetPlan) -> Value {
    plan.choices.iter().map(|it| (it.path.as_str(), plan.failures.is_empty().then(|| setting(&it.setting)))).collect()
}

pub fn describe(plan: &FleetPlan, object: &mut Value) {
    let by_path = |settings: Vec<&Setting>| -> Value {
        plan.choices.iter().zip(settings).map(|(it, own)| (it.path.as_str(), setting(own))).collect()
    };
    let bolder = |it: &Choice| {
        it.bolder.as_ref().map(|bolder| json!({ "path": it.path, "value": setting(&bolder.0), "reason": bolder.1 }))
    };
    let offer = |it: &Offer| json!({ "settings": by_path(it.settings.iter().collect()), "price_an_hour": it.price_an_hour, "result": it.figure });
    object["passed"] = json!(plan.failures.is_empty());
    object["answer"] = answer_as_json(plan);
    object["results_at"] = by_path(plan.choices.iter().map(|it| &it.setting).collect());
    object["margins"] = json!(plan.margins.as_ref().map(uncertainty::margins_as_json));
    object["fleet"] = json!({
        "failures": plan.failures,
        "confidence": plan.confidence,
        "one_step_bolder": Vec::from_iter(plan.choices.iter().filter_map(bolder)),
        "condition": plan.deciding.condition,
        "offers": Vec::from_iter(plan.offers.iter().map(offer)),
        "tried": plan.tried,
        "combinations": plan.combinations,
        "search_runs": plan.runs,
    });
}
