//! Reads values as dashboards format them, such as `1.80K msg/s`.

use std::sync::LazyLock;

use regex::Regex;

use super::numbers;
use super::sheet::Column;
use crate::base::problem::Problem;

/// Above any 64-bit counter, and small enough for its squares to stay finite.
const AMOUNT_MAX: f64 = 1e20;
const THINGS: &str =
    "c|counts?|ops?|reqs?|requests?|msgs?|messages?|evts?|events?|recs?|records?|rows?|jobs?|rd|wr|io|p";
const PERIODS: &str = "s|sec|second|m|min|minute|h|hr|hour|d|day";

static COUNTED: LazyLock<Regex> = LazyLock::new(|| {
    let per = format!(r"(?i:(?:{THINGS})?(?:\s*(?:/|per )\s*(?<per>{PERIODS}))?|[cmor]p(?<short>[sm]))");
    Regex::new(&format!(r"^(?<size>[kK]|Mil|M|Bil|G)??\s*{per}$")).unwrap()
});
static UNIT_IN_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let spans = "ns|us|ms|millis|milliseconds?|s|secs?|seconds?|min|minutes?|h|hours?";
    let per = format!(r"(?:/|(?:\b|_)per[ _-])(?<per>{PERIODS})[)\]]?$");
    Regex::new(&format!(r"(?i){per}|(?:^|[ _])(?<span>{spans}|rpm)$")).unwrap()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Plain,
    PerSecond,
    Seconds,
    Share,
}

/// A number in this unit, times `size` and divided by `per`, is a plain `quantity`.
#[derive(Clone, Copy)]
pub struct Unit {
    pub quantity: Quantity,
    size: f64,
    per: f64,
}

impl Unit {
    pub fn parse(text: &str) -> Option<Self> {
        let seconds = |size, per| Some(Self { quantity: Quantity::Seconds, size, per });
        match &*text.to_lowercase() {
            "%" => Some(Self { quantity: Quantity::Share, size: 1.0, per: 100.0 }),
            "ns" => seconds(1.0, 1e9),
            "us" | "µs" | "μs" => seconds(1.0, 1e6),
            "ms" | "millis" | "millisecond" | "milliseconds" => seconds(1.0, 1e3),
            "s" | "sec" | "secs" | "second" | "seconds" => seconds(1.0, 1.0),
            "min" | "mins" | "minute" | "minutes" => seconds(60.0, 1.0),
            "h" | "hour" | "hours" => seconds(3600.0, 1.0),
            _ => Self::counted(text),
        }
    }

    fn counted(text: &str) -> Option<Self> {
        let parts = COUNTED.captures(text)?;
        let size = parts.name("size").map_or(1.0, |size| match size.as_str() {
            "k" | "K" => 1e3,
            "M" | "Mil" => 1e6,
            _ => 1e9,
        });
        let Some(period) = parts.name("per").or(parts.name("short")) else {
            return Some(Self { quantity: Quantity::Plain, size, per: 1.0 });
        };
        let per = match &period.as_str().to_lowercase()[..] {
            "m" | "min" | "minute" => 60.0,
            "h" | "hr" | "hour" => 3600.0,
            "d" | "day" => 86400.0,
            _ => 1.0,
        };
        Some(Self { quantity: Quantity::PerSecond, size, per })
    }

    /// From a heading such as `rate (req/min)`, `orders per minute` or `time_ms`.
    pub fn in_heading(heading: &str) -> Option<Self> {
        let bracketed = heading.strip_suffix([')', ']']).and_then(|heading| heading.rsplit_once(['(', '[']));
        if let Some(unit) = bracketed.and_then(|(_, unit)| Self::parse(unit)) {
            return Some(unit);
        }
        let parts = UNIT_IN_HEADING.captures(heading)?;
        match parts.name("per") {
            Some(period) => Self::parse(&format!("/{}", period.as_str())),
            None => Self::parse(parts.name("span")?.as_str()),
        }
    }

    pub fn convert(self, number: f64) -> f64 {
        number * self.size / self.per
    }
}

pub struct Amounts {
    /// Rates are per second, times in seconds, and percentages are shares.
    pub values: Vec<f64>,
    pub quantity: Quantity,
    /// The most by which each value may be off, where it is rounded to thousands or millions as in `1 K`.
    pub rounding: Vec<f64>,
}

/// A unit at the end of the heading counts only if it fits what is `wanted`, as a legend may be a name like `payment_ms`.
pub fn read(column: &Column, wanted: Quantity) -> Result<Amounts, Problem> {
    let fits = |unit: &Unit| match unit.quantity {
        Quantity::Plain => true,
        // At the end of a legend, `min` is a minimum.
        Quantity::Seconds if unit.size > 1.0 => false,
        quantity => quantity == wanted || column.heading.ends_with([')', ']']),
    };
    let stated = Unit::in_heading(&column.heading).filter(fits);
    let mut amounts = Vec::new();
    for (index, (number, unit)) in numbers::read(column)?.into_iter().enumerate() {
        let unit = Unit::parse(unit).ok_or_else(|| {
            let problem = column.problem(index, "has an unknown or ambiguous unit");
            problem.help("write it like 1800, 1.8K msg/s or 90 req/min, or export without formatting")
        })?;
        amounts.push(match stated {
            Some(stated) if unit.quantity == Quantity::Plain => (stated.convert(unit.convert(number)), stated),
            _ => (unit.convert(number), unit),
        });
    }
    let mut units = amounts.iter().map(|(_, unit)| unit.quantity);
    let quantity = units.find(|quantity| *quantity != Quantity::Plain).unwrap_or(Quantity::Plain);
    // A bare number is safe among rates per second, and 0 is the same in every unit.
    let all_per_second = quantity == Quantity::PerSecond && amounts.iter().all(|(_, unit)| unit.per == 1.0);
    let is_odd = |&(amount, unit): &(f64, Unit)| {
        unit.quantity != quantity && !(unit.quantity == Quantity::Plain && (amount == 0.0 || all_per_second))
    };
    if let Some(index) = amounts.iter().position(is_odd) {
        return Err(column.problem(index, "is ambiguous, because other rows have another unit").help("give it theirs"));
    }
    if let Some(index) = amounts.iter().position(|(amount, _)| *amount > AMOUNT_MAX) {
        return Err(column.problem(index, "is too large"));
    }
    let rounding = rounding(column, stated);
    Ok(Amounts { values: amounts.into_iter().map(|(amount, _)| amount).collect(), quantity, rounding })
}

fn rounding(column: &Column, stated: Option<Unit>) -> Vec<f64> {
    let cells = column.cells.iter().map(|cell| {
        let (number, unit) = numbers::split(&cell.text)?;
        let unit = Unit::parse(unit).filter(|unit| unit.size >= 1e3 && unit.quantity != Quantity::Seconds)?;
        Some((number.rsplit_once(['.', ',']).map_or(0, |parts| parts.1.len().min(20)), unit))
    });
    let cells = Vec::from_iter(cells);
    // Some formats drop the zeros at the end, so the longest number shows how many decimals all have.
    let decimals = cells.iter().flatten().map(|cell| cell.0).max().unwrap_or(0);
    let half_step = |unit: Unit| {
        let step = unit.convert(libm::exp10(-(decimals as f64)));
        stated.filter(|_| unit.quantity == Quantity::Plain).map_or(step, |stated| stated.convert(step)) / 2.0
    };
    cells.iter().map(|cell| cell.map_or(0.0, |(_, unit)| half_step(unit))).collect()
}
