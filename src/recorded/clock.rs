//! Reads a column of times: timestamps, which count from the first row, or relative times, which stay as written.

use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;
use jiff::{Timestamp, civil};

use super::amounts::{Quantity, Unit};
use super::numbers;
use super::sheet::Column;
use crate::base::problem::Problem;
use crate::base::time::{LONGEST, Time, from_nanos};
use crate::base::units::show_time;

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

pub fn read(column: &Column) -> Result<Vec<Time>, Problem> {
    let first = &column.cells[0].text;
    let is_bare = |text: &str| numbers::split(text).is_some_and(|(_, unit)| unit.is_empty());
    let is_date = readers().any(|read| read(&tidy(first)).is_some());
    let (moments, are_stamps) = if is_date && first.parse::<f64>().is_err() {
        (dates(column)?, true)
    } else if is_bare(first) && !column.cells.iter().any(|cell| !is_bare(&cell.text) && duration(&cell.text).is_some())
    {
        bare(column)?
    } else {
        (each(column, duration).map_err(|index| unreadable(column, index))?, false)
    };
    if let Some(index) = (1..moments.len()).find(|&index| moments[index] <= moments[index - 1]) {
        let relation = if moments[index] == moments[index - 1] { "repeats" } else { "is earlier than" };
        let problem = column.problem(index, &format!("{relation} the time of the row before it"));
        return Err(
            problem.help("sort the rows from oldest to newest, one for each time; use UTC if the clocks changed")
        );
    }
    let zero = if are_stamps { moments[0] } else { 0 };
    if let Some(index) = moments.iter().position(|moment| moment - zero > LONGEST.into()) {
        return Err(column.problem(index, "is past the limit of 3650 days from the start"));
    }
    let times = Vec::from_iter(moments.iter().map(|moment| (moment - zero) as Time));
    if are_stamps {
        refuse_missing_rows(column, &times)?;
    }
    Ok(times)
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

/// The times, and whether they are timestamps.
fn bare(column: &Column) -> Result<(Vec<Nanos>, bool), Problem> {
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
        return Ok((numbers.iter().map(|number| (number * 1e6 / ticks).round() as Nanos * 1000).collect(), true));
    }
    let unit = Unit::in_heading(&column.heading).filter(|unit| unit.quantity == Quantity::Seconds);
    let may_be_days =
        SPREADSHEET_DAYS.contains(&numbers[0]) && numbers.get(1).is_some_and(|next| next - numbers[0] <= 31.0);
    if unit.is_none() && (may_be_days || numbers[0] > BARE_SECONDS_MAX) {
        return Err(column.problem(0, "is ambiguous: it may be seconds, or a date written as a number").help(FORMS));
    }
    let seconds = numbers.iter().map(|&number| unit.map_or(number, |unit| unit.convert(number)));
    Ok((seconds.map(|seconds| from_nanos(seconds * 1e9).into()).collect(), false))
}

/// One format must read every row, and all that do must agree on the time between rows.
fn dates(column: &Column) -> Result<Vec<Nanos>, Problem> {
    let results = Vec::from_iter(readers().map(|read| each(column, |text| read(&tidy(text)))));
    let readings = Vec::from_iter(results.iter().flatten());
    let Some(&first) = readings.first() else {
        return Err(unreadable(column, results.iter().filter_map(|result| result.clone().err()).max().unwrap_or(0)));
    };
    let is_disputed = |&row: &usize| readings.iter().any(|other| other[row] - other[0] != first[row] - first[0]);
    match (0..first.len()).find(is_disputed) {
        Some(row) => Err(column.problem(row, "is ambiguous: the day or the month may come first").help(FORMS)),
        None => Ok(first.clone()),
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

/// Exports leave out the rows for which there was no data. That shows where most rows are evenly spaced.
fn refuse_missing_rows(column: &Column, times: &[Time]) -> Result<(), Problem> {
    let steps = Vec::from_iter(times.windows(2).map(|pair| pair[1] - pair[0]));
    let mut sorted = steps.clone();
    sorted.sort_unstable();
    let Some(&usual) = sorted.get(steps.len().saturating_sub(1) / 2) else { return Ok(()) };
    let is_even = 2 * steps.iter().filter(|step| step.abs_diff(usual) <= usual / 10).count() > steps.len();
    match steps.iter().position(|&step| is_even && step > usual * 7 / 4) {
        Some(index) => {
            let (step, usual) = (show_time(steps[index]), show_time(usual));
            let problem = column.problem(index + 1, &format!("follows a gap of {step}, where rows are {usual} apart"));
            Err(problem.help("add the missing rows, or export a range without gaps"))
        }
        None => Ok(()),
    }
}
