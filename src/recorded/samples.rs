//! Reads measured times, from a column or a histogram.

use std::sync::Arc;

use super::amounts::{Quantity, Unit};
use super::sheet::{Row, Sheet, plain, starts_like_number, without_unit};
use super::{Noted, histogram, numbers};
use crate::base::problem::{Problem, Source};
use crate::base::time::{LONGEST, Time, from_nanos};

/// `unit` is what a bare number counts. The column may be shorter than those beside it.
pub fn samples(source: &Arc<Source>, column: Option<&str>, unit: Option<Time>) -> Result<Noted<Vec<Time>>, Problem> {
    match histogram::samples(source, column, unit)? {
        Some(spread) => Ok(spread),
        None => Ok(Noted { value: listed(source, column, unit)?, notes: Vec::new() }),
    }
}

fn listed(source: &Arc<Source>, column: Option<&str>, unit: Option<Time>) -> Result<Vec<Time>, Problem> {
    let sheet = Sheet::read(source)?;
    let empty = || Problem::new(format!("{} holds no times", sheet.source.name));
    let has_figure = |row: &Row| row.cells.iter().any(|cell| starts_like_number(cell));
    let first = sheet.rows.iter().position(has_figure).ok_or_else(empty)?;
    let above = sheet.rows[..first].iter().rposition(|row| !row.cells.iter().all(|cell| numbers::is_gap(cell)));
    let (header, first, index) = match column {
        Some(wanted) => {
            let named = |row: &Row| {
                row.cells.iter().position(|cell| [cell, without_unit(cell)].map(plain).contains(&plain(wanted)))
            };
            let found = sheet.rows.iter().enumerate().find_map(|(at, row)| Some((Some(at), at + 1, named(row)?)));
            found.ok_or_else(|| {
                Problem::new(format!("{} has no column named `{wanted}`", sheet.source.name))
                    .suggest(wanted, above.iter().flat_map(|&header| &sheet.rows[header].cells))
            })?
        }
        None => {
            let index = sheet.rows[first].filled().next().map_or(0, |(index, _)| index);
            if let Some(row) = sheet.rows[first..].iter().find(|row| row.filled().any(|cell| cell.0 != index)) {
                return Err(sheet
                    .problem(row, "has several columns, or a comma inside a number")
                    .help("add column = \"NAME\" beside `samples`, or write numbers as in 1234.5"));
            }
            (above.filter(|&above| sheet.rows[above].width() > index), above.map_or(0, |above| above + 1), index)
        }
    };
    let mut rows = sheet.body(header, first)?;
    rows.truncate(rows.iter().rposition(|row| !row.cell(index).is_empty()).map_or(0, |last| last + 1));
    let heading = header.map_or("", |header| sheet.rows[header].cell(index));
    let spelt = |row: &Row| {
        // "1m 30s" and "5m" are durations as a scenario writes them.
        let is_simple = numbers::split(row.cell(index)).is_some_and(|(_, unit)| Unit::parse(unit).is_some());
        let span = if is_simple { None } else { humantime::parse_duration(&row.cell(index).to_lowercase()).ok() };
        span.map_or_else(|| row.cell(index).into(), |span| format!("{}ns", span.as_nanos()))
    };
    let column = sheet.column(heading, &rows, spelt);
    let is_span = |unit: &Unit| unit.quantity == Quantity::Seconds;
    let stated = Unit::in_heading(heading).filter(is_span).map(|unit| unit.convert(1e9));
    let bare = unit.map(|unit| unit as f64).or(stated);
    let time = |(index, (number, suffix)): (usize, (f64, &str))| {
        let nanos = match (suffix, bare) {
            ("", Some(bare)) => number * bare,
            ("", None) if number == 0.0 => 0.0,
            ("", None) => {
                let problem = column.problem(index, "has no unit");
                return Err(problem.help("for plain numbers, add unit = \"ms\" beside `samples`"));
            }
            _ => Unit::parse(suffix)
                .filter(is_span)
                .ok_or_else(|| column.problem(index, "is not a duration"))?
                .convert(number * 1e9),
        };
        Some(from_nanos(nanos))
            .filter(|time| *time <= LONGEST)
            .ok_or_else(|| column.problem(index, "is longer than the limit of 3650 days"))
    };
    let times: Vec<Time> = numbers::read(&column)?.into_iter().enumerate().map(time).collect::<Result<_, _>>()?;
    if times.is_empty() { Err(empty()) } else { Ok(times) }
}
