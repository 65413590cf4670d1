//! Reads a column of times: timestamps, which count from the first row, or relative times, which stay as written.

use std::sync::LazyLock;

use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use regex::Regex;

use super::amounts::{Quantity, Unit};
use super::numbers;
use super::sheet::Column;
use crate::base::problem::Problem;
use crate::base::stamp::Stamp;
use crate::base::time::{LONGEST, SECOND, Time, from_nanos};

#[rustfmt::skip]
const DATES: [&str; 16] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y年%m月%d日",
    "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d %Y", "%B %d %Y", "%a %b %d %Y", "%a %d %b %Y",
];
const CLOCKS: [&str; 5] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", ""];
/// Seconds since 1970 that are taken for a timestamp: 1982 to 2128.
const EPOCH_SECONDS: std::ops::Range<f64> = 4e8..5e9;
/// A larger bare number may be a date such as 20240301.
const BARE_SECONDS_MAX: f64 = 1e7;
/// The days since 1900 by which spreadsheets hold the dates of our time.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 36_000.0..60_000.0;
const FORMS: &str = "write times as 2024-03-01 12:00:00, as epoch seconds or milliseconds, or as 90s";

type Nanos = i128;
type Reader = Box<dyn Fn(&str) -> Option<Nanos>>;

/// The times, and the first of them as a timestamp if it is one.
pub fn read(column: &Column) -> Result<(Vec<Time>, Option<Stamp>), Problem> {
    let first = &column.cells[0].text;
    let is_bare = |text: &str| numbers::split(text).is_some_and(|(_, unit)| unit.is_empty());
    let is_date = readers().any(|read| read(&tidy(first)).is_some());
    let (moments, start) = if is_date && first.parse::<f64>().is_err() {
        dates(column)?
    } else if is_bare(first) && !column.cells.iter().any(|cell| !is_bare(&cell.text) && duration(&cell.text).is_some())
    {
        bare(column)?
    } else {
        (each(column, duration).map_err(|index| unreadable(column, index))?, None)
    };
    if let Some(index) = (1..moments.len()).find(|&index| moments[index] <= moments[index - 1]) {
        let relation = if moments[index] == moments[index - 1] { "repeats" } else { "is earlier than" };
        let problem = column.problem(index, &format!("{relation} the time of the row before it"));
        return Err(
            problem.help("sort the rows from oldest to newest, one for each time; use UTC if the clocks changed")
        );
    }
    let zero = if start.is_some() { moments[0] } else { 0 };
    if let Some(index) = moments.iter().position(|moment| moment - zero > LONGEST.into()) {
        return Err(column.problem(index, "is past the limit of 3650 days from the start"));
    }
    Ok((Vec::from_iter(moments.iter().map(|moment| (moment - zero) as Time)), start))
}

/// One date and time, or a time of day. A date that has two readings is none.
pub fn stamp(text: &str) -> Option<Stamp> {
    // Here `14:09` is a time of day. In a column it might be minutes and seconds.
    let whole =
        if civil::Time::strptime("%H:%M", text.trim()).is_ok() { format!("{}:00", text.trim()) } else { tidy(text) };
    let readings = Vec::from_iter(readers().filter_map(|read| read(&whole)));
    let is_plain = text.contains([':', '-', '/']) && readings.iter().all(|other| *other == readings[0]);
    readings.first().filter(|_| is_plain).map(|&moment| in_its_zone(text, moment))
}

fn in_its_zone(text: &str, moment: Nanos) -> Stamp {
    static ZONE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i):[0-9]{2}(?:[.,][0-9]+)?\s*(?:(?:UTC|GMT)?([+-][0-9]{2}):?([0-9]{2})?|Z|UTC|GMT)(?:\[.*\])?$")
            .unwrap()
    });
    let zone = ZONE.captures(text.trim()).map(|parts| {
        let number = |index| parts.get(index).map_or(0, |part| part.as_str().parse::<i32>().unwrap_or(0).abs());
        let sign = if parts.get(1).is_some_and(|hours| hours.as_str().starts_with('-')) { -60 } else { 60 };
        sign * (60 * number(1) + number(2))
    });
    Stamp { local: moment + Nanos::from(zone.unwrap_or(0)) * Nanos::from(SECOND), zone }
}

fn unreadable(column: &Column, index: usize) -> Problem {
    let complaint = if index == 0 { "is not a time, or is ambiguous" } else { "is not a time like those above it" };
    column.problem(index, complaint).help(FORMS)
}

/// Every cell, or the index of the first that cannot be read.
fn each(column: &Column, read: impl Fn(&str) -> Option<Nanos>) -> Result<Vec<Nanos>, usize> {
    column.cells.iter().enumerate().map(|(index, cell)| read(&cell.text).ok_or(index)).collect()
}

fn duration(text: &str) -> Option<Nanos> {
    humantime::parse_duration(&text.to_lowercase()).ok().map(|span| span.as_nanos() as Nanos)
}

fn bare(column: &Column) -> Result<(Vec<Nanos>, Option<Stamp>), Problem> {
    let is_number = |text: &str| numbers::split(text).is_some_and(|(_, unit)| unit.is_empty());
    if let Some(index) = column.cells.iter().position(|cell| !is_number(&cell.text)) {
        return Err(unreadable(column, index));
    }
    let numbers = Vec::from_iter(numbers::read(column)?.into_iter().map(|(number, _)| number));
    if let Some(ticks) = [1.0, 1e3, 1e6, 1e9].into_iter().find(|ticks| EPOCH_SECONDS.contains(&(numbers[0] / ticks))) {
        if let Some(index) = numbers.iter().position(|number| !EPOCH_SECONDS.contains(&(number / ticks))) {
            return Err(unreadable(column, index));
        }
        // A float holds a timestamp to the microsecond.
        let moments = Vec::from_iter(numbers.iter().map(|number| (number * 1e6 / ticks).round() as Nanos * 1000));
        let start = Stamp { local: moments[0], zone: Some(0) };
        return Ok((moments, Some(start)));
    }
    let unit = Unit::in_heading(&column.heading).filter(|unit| unit.quantity == Quantity::Seconds);
    let may_be_days =
        SPREADSHEET_DAYS.contains(&numbers[0]) && numbers.get(1).is_some_and(|next| next - numbers[0] <= 31.0);
    if unit.is_none() && (may_be_days || numbers[0] > BARE_SECONDS_MAX) {
        return Err(column.problem(0, "is ambiguous: it may be seconds, or a date written as a number").help(FORMS));
    }
    let seconds = numbers.iter().map(|&number| unit.map_or(number, |unit| unit.convert(number)));
    Ok((seconds.map(|seconds| from_nanos(seconds * 1e9).into()).collect(), None))
}

/// One format must read every row, and all that do must agree on the time between rows.
fn dates(column: &Column) -> Result<(Vec<Nanos>, Option<Stamp>), Problem> {
    let results = Vec::from_iter(readers().map(|read| each(column, |text| read(&tidy(text)))));
    let readings = Vec::from_iter(results.iter().flatten());
    let Some(&first) = readings.first() else {
        return Err(unreadable(column, results.iter().filter_map(|result| result.clone().err()).max().unwrap_or(0)));
    };
    let is_disputed = |&row: &usize| readings.iter().any(|other| other[row] - other[0] != first[row] - first[0]);
    match (0..first.len()).find(is_disputed) {
        Some(row) => Err(column.problem(row, "is ambiguous: the day or the month may come first").help(FORMS)),
        None => {
            // Within one day, the order of day and month does not matter, but the date stays unknown.
            let start = in_its_zone(&column.cells[0].text, first[0]);
            let is_dated = start.has_date() && readings.iter().all(|other| other[0] == first[0]);
            Ok((first.clone(), Some(if is_dated { start } else { start.without_date() })))
        }
    }
}

fn tidy(text: &str) -> String {
    let words = text.split(char::is_whitespace).map(|word| word.trim_end_matches(','));
    Vec::from_iter(words.filter(|word| !["", "UTC", "GMT", "@"].contains(word))).join(" ")
}

fn readers() -> impl Iterator<Item = Reader> {
    fn in_utc(moment: civil::DateTime) -> Option<Nanos> {
        Some(Offset::UTC.to_timestamp(moment).ok()?.as_nanosecond())
    }
    let standard: [Reader; 4] = [
        Box::new(|text| match text.parse::<Timestamp>() {
            Ok(moment) => Some(moment.as_nanosecond()),
            Err(_) => in_utc(text.parse().ok()?),
        }),
        Box::new(|text| Some(rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?.as_nanosecond())),
        Box::new(|text| Some(Timestamp::strptime("%Y-%m-%d %H:%M:%S%.f %z", text).ok()?.as_nanosecond())),
        Box::new(|text| {
            let time =
                ["%H:%M:%S%.f", "%I:%M:%S%.f %p", "%I:%M %p"].iter().find_map(|f| civil::Time::strptime(f, text).ok());
            Some(time?.duration_since(civil::Time::midnight()).as_nanos())
        }),
    ];
    let local = DATES.into_iter().map(|date| -> Reader {
        let formats = CLOCKS.map(|clock| format!("{date}{clock}"));
        Box::new(move |text| {
            let moment = formats.iter().find_map(|format| strtime::parse(format, text).ok()?.to_datetime().ok())?;
            // A year of two digits leads only in ISO 8601, which has four.
            in_utc(moment).filter(|_| moment.year() >= 100 || !date.starts_with("%Y"))
        })
    });
    standard.into_iter().chain(local)
}
