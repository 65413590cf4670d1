//! Reads a column of numbers, whose decimal mark is settled by the column as a whole.

use std::sync::LazyLock;

use regex::Regex;

use super::sheet::Column;
use crate::base::problem::Problem;

static NUMBER_AND_UNIT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^([+\-−]?[.,]?[0-9](?:[0-9.,'’_\s]*[0-9])?(?:[eE][+-]?[0-9]+)?)\s*(.*)$").unwrap());
static WITH_POINT: LazyLock<Regex> = LazyLock::new(|| notation(',', '.'));
static WITH_COMMA: LazyLock<Regex> = LazyLock::new(|| notation('.', ','));

fn notation(group: char, mark: char) -> Regex {
    let whole = format!(r"[0-9]*|[1-9][0-9]{{0,2}}([{group}'’_\s][0-9]{{3}})+");
    Regex::new(&format!(r"^[+\-−]?({whole})([{mark}][0-9]+)?([eE][+-]?[0-9]+)?$")).unwrap()
}

/// The number that a cell starts with, and the rest of it.
pub fn split(text: &str) -> Option<(&str, &str)> {
    NUMBER_AND_UNIT.captures(text).map(|parts| parts.extract()).map(|(_, [number, unit])| (number, unit))
}

pub fn is_gap(text: &str) -> bool {
    ["", "-", "null", "nan", "na", "n/a", "#n/a", "none", "undefined", "no data"].contains(&&*text.to_lowercase())
}

fn parse(number: &str, notation: &Regex, mark: char) -> Option<f64> {
    let kept = number.chars().filter_map(|c| match c {
        _ if c == mark => Some('.'),
        '−' => Some('-'),
        '0'..='9' | 'e' | 'E' | '+' | '-' => Some(c),
        _ => None,
    });
    notation.is_match(number).then(|| String::from_iter(kept).parse().ok())?.filter(|number: &f64| number.is_finite())
}

/// Each cell's number, which is not negative, and the text after it.
pub fn read(column: &Column) -> Result<Vec<(f64, &str)>, Problem> {
    let (mut with_point, mut with_comma, mut units) = (Vec::new(), Vec::new(), Vec::new());
    for (index, cell) in column.cells.iter().enumerate() {
        if is_gap(&cell.text) {
            return Err(column.problem(index, "is a gap").help("fill in the value, or remove the row"));
        }
        let (number, unit) = split(&cell.text).unwrap_or_default();
        let (point, comma) = (parse(number, &WITH_POINT, '.'), parse(number, &WITH_COMMA, ','));
        match point.or(comma) {
            None => return Err(column.problem(index, "is not a number")),
            Some(..0.0) => return Err(column.problem(index, "is negative")),
            _ => {}
        }
        with_point.push(point);
        with_comma.push(comma);
        units.push(unit);
    }
    let fix = "write the column with a decimal point and no thousands mark, as in 1234 or 1.2340";
    let unread = |numbers: &[Option<f64>]| numbers.iter().position(Option::is_none);
    let numbers = match (unread(&with_point), unread(&with_comma)) {
        (Some(one), Some(other)) => {
            return Err(column.problem(one.max(other), "has another decimal mark than the rows above").help(fix));
        }
        (Some(_), None) => with_comma,
        (None, Some(_)) => with_point,
        (None, None) => {
            let is_open = |&index: &usize| with_point[index] != with_comma[index] && !column.has_decimal_point;
            if let Some(index) = (0..units.len()).find(is_open) {
                return Err(column.problem(index, "is ambiguous: its mark may be for decimals or thousands").help(fix));
            }
            with_point
        }
    };
    // `abs` turns -0 into 0.
    Ok(numbers.into_iter().flatten().map(f64::abs).zip(units).collect())
}
