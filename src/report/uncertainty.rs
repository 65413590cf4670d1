//! The chance that `expect` holds, the inputs that decide it, and the margins of a plan.

use serde_json::{Value, json};

use super::section::Section;
use super::sweep::label;
use super::table::{Cell, Column, Row, Table, Tone};
use super::text::{clip, counted, first_few};
use crate::base::units::Unit;
use crate::results::{Driver, DriverEnd, Margin, Margins, Outcome, Study, Uncertainty};

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// The chance with its interval.
pub fn chance(uncertainty: &Uncertainty) -> String {
    let (low, high) = uncertainty.interval;
    format!("{} (95% interval {} to {})", Unit::Share.show(uncertainty.chance), percent(low), percent(high))
}

/// One sentence for the verdict.
pub fn summary(study: &Study) -> Option<String> {
    let of = |variant: &Outcome| {
        let owner = if study.variants.len() > 1 { format!(" for {}", clip(&variant.name, 40)) } else { String::new() };
        Some(chance(variant.uncertainty.as_ref()?) + &owner)
    };
    let chances = Vec::from_iter(study.variants.iter().filter_map(of));
    (!chances.is_empty())
        .then(|| format!("With the uncertain inputs, the chance that the expectations hold is {}.", chances.join("; ")))
}

fn flip(driver: &Driver) -> String {
    match (&driver.flips_at, driver.ends[0].passes) {
        (Some(value), true) => format!("from {} up", label(value)),
        (Some(value), false) => format!("from {} down", label(value)),
        (None, true) => "at neither end".into(),
        (None, false) => "at both ends".into(),
    }
}

/// Why the chance is not higher.
pub fn reason(uncertainty: &Uncertainty) -> String {
    let flipping = uncertainty.drivers.iter().filter(|driver| driver.flips_at.is_some());
    match Vec::from_iter(
        flipping.map(|driver| format!("with {} {}", super::words::setting(&driver.path), flip(driver))),
    ) {
        inputs if inputs.is_empty() => {
            "It fails when several inputs are at the bad end of their ranges together.".into()
        }
        inputs => format!("It fails {}.", first_few(inputs)),
    }
}

/// What to measure first.
pub fn advice(uncertainty: &Uncertainty) -> String {
    let first = &uncertainty.drivers[0];
    let input = super::words::setting(&first.path);
    match first.flips_at {
        Some(_) => format!("Measure {input} first. By itself, it makes the target fail {}.", flip(first)),
        None => format!("No uncertain input changes the verdict by itself. The one that matters most is {input}."),
    }
}

pub fn sections(study: &Study) -> Vec<Section> {
    let section = |variant: &Outcome| {
        let uncertainty = variant.uncertainty.as_ref()?;
        let (drivers, unit) = (&uncertainty.drivers, uncertainty.deciding.actual.unit);
        let column = |heading: &str, cell: &dyn Fn(&Driver) -> Cell| Column {
            heading: heading.into(),
            numeric: true,
            cells: drivers.iter().map(cell).collect(),
        };
        let figure =
            |end: &DriverEnd| Cell::toned(&unit.show(end.figure), if end.passes { Tone::Plain } else { Tone::Bad });
        let table = Table {
            title: String::new(),
            note: format!(
                "Each input moves alone, in one run at each value. The result is {}.",
                clip(&uncertainty.deciding.path.to_string(), 80)
            ),
            key: "input".into(),
            rows: drivers.iter().map(|driver| Row { label: driver.path.clone(), pen: None }).collect(),
            columns: vec![
                column("range", &|driver| {
                    format!("{} to {}", label(&driver.ends[0].setting), label(&driver.ends[1].setting)).into()
                }),
                column("result at the low end", &|driver| figure(&driver.ends[0])),
                column("at the high end", &|driver| figure(&driver.ends[1])),
                column("fails", &|driver| flip(driver).into()),
            ],
        };
        let tried = counted(uncertainty.samples as f64, "combination");
        Some(Section {
            title: if study.variants.len() > 1 {
                format!("Uncertain inputs of {}", clip(&variant.name, 60))
            } else {
                "Uncertain inputs".into()
            },
            facts: vec![
                (
                    "Chance".into(),
                    format!(
                        "{}, from {tried} of the inputs. It covers the stated ranges and luck.",
                        chance(uncertainty)
                    ),
                ),
                ("What decides".into(), advice(uncertainty)),
            ],
            tables: vec![table],
            note: "All other figures are for the stated values. Their ± covers luck only.".into(),
        })
    };
    study.variants.iter().filter_map(section).collect()
}

pub fn margins(margins: &Margins) -> (String, String) {
    ("Margin".into(), margin_in_words(margins))
}

pub fn margin_in_words(margins: &Margins) -> String {
    let told = |Margin { passes_at, fails_at }: Margin, what: &str| match (
        percent(passes_at - 1.0),
        fails_at.map(|factor| percent(factor - 1.0)),
    ) {
        (_, Some(fails)) if passes_at == 1.0 => format!("With {fails} {what}, it misses the target."),
        (passes, Some(fails)) => format!("It has room for {passes} {what}, but not for {fails} more."),
        (passes, None) => format!("It has room for at least {passes} {what}."),
    };
    let (slower, more) =
        (told(margins.slower_handlers, "more time in handlers and services"), told(margins.more_load, "more load"));
    format!("{slower} {more}")
}

pub fn margins_as_json(margins: &Margins) -> Value {
    let margin = |margin: Margin| json!({ "passes_at": margin.passes_at, "fails_at": margin.fails_at });
    json!({ "slower_handlers": margin(margins.slower_handlers), "more_load": margin(margins.more_load) })
}

pub fn as_json(uncertainty: &Uncertainty) -> Value {
    let end = |end: &DriverEnd| json!({ "value": super::json::setting(&end.setting), "result": end.figure, "passed": end.passes });
    let driver = |driver: &Driver| {
        let flips_at = driver.flips_at.as_ref().map(super::json::setting);
        json!({ "path": driver.path, "low": end(&driver.ends[0]), "high": end(&driver.ends[1]), "flips_at": flips_at })
    };
    json!({
        "chance": uncertainty.chance,
        "interval": uncertainty.interval,
        "samples": uncertainty.samples,
        "condition": uncertainty.deciding.condition,
        "drivers": Vec::from_iter(uncertainty.drivers.iter().map(driver)),
    })
}
