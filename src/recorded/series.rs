//! Finds the series in a file, and picks one.

use std::sync::{Arc, LazyLock};

use indexmap::IndexSet;
use regex::Regex;

use super::prometheus;
use super::sheet::{Column, Row, Sheet, plain, starts_like_number, without_unit};
use crate::base::problem::{Problem, Source};

const NAMES_LISTED: usize = 20;
/// Headings of the column that says which series a row belongs to.
const GROUP_HEADINGS: [&str; 3] = ["series", "variant", "metric"];

static TIME_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let names = "t|ts|time|timestamp|day|date|date.?time|epoch|elapsed|offset|seconds?|minutes?|hours?";
    Regex::new(&format!(r"(?i)^[_@]?({names})(\s*[(\[].*|[ _](ms|s|sec|seconds|min|minutes|h|utc))?$")).unwrap()
});

pub struct Series {
    pub times: Column,
    pub values: Column,
}

/// What a series is listed as, and the parts of that which also pick it.
pub struct Name {
    pub full: String,
    pub parts: Vec<String>,
}

/// How the user asked for a series.
pub struct Choice<'a> {
    pub column: Option<&'a str>,
    /// Decides among the series that `column` leaves.
    pub preferred: Option<&'a str>,
    /// Tells the user how to name a series.
    pub how: &'a str,
}

impl Series {
    pub fn read(source: &Arc<Source>, choice: &Choice) -> Result<Self, Problem> {
        match prometheus::is_json(source) {
            true => prometheus::read(source, choice),
            false => from_sheet(&Sheet::read(source)?, choice),
        }
    }
}

impl Choice<'_> {
    pub fn pick(&self, source: &Source, names: &[Name]) -> Result<usize, Problem> {
        let named = |among: &[usize], wanted: &str| {
            let tests: [&dyn Fn(&Name) -> bool; 3] =
                [&|name| name.full == wanted, &|name| plain(&name.full) == plain(wanted), &|name| {
                    name.parts.iter().any(|part| plain(part) == plain(wanted))
                }];
            let passing =
                |test: &dyn Fn(&Name) -> bool| Vec::from_iter(among.iter().copied().filter(|&i| test(&names[i])));
            tests.into_iter().map(passing).find(|found| !found.is_empty())
        };
        let refuse = |complaint: String, among: &[usize]| {
            let listed = among.iter().take(NAMES_LISTED).map(|&index| format!("there is `{}`", names[index].full));
            let rest = (among.len() > NAMES_LISTED).then(|| format!("and {} more", among.len() - NAMES_LISTED));
            listed.chain(rest).fold(Problem::new(format!("{} {complaint}", source.name)).help(self.how), Problem::help)
        };
        let mut left = Vec::from_iter(0..names.len());
        if let Some(column) = self.column {
            left = named(&left, column).ok_or_else(|| refuse(format!("has no series named `{column}`"), &left))?;
        }
        match self.preferred.and_then(|preferred| named(&left, preferred)).unwrap_or(left)[..] {
            [] => Err(Problem::new(format!("{} holds no series", source.name))),
            [only] => Ok(only),
            ref several => Err(refuse(format!("holds {} series to choose from", several.len()), several)),
        }
    }
}

fn from_sheet(sheet: &Sheet, choice: &Choice) -> Result<Series, Problem> {
    let (header, first, time) = layout(sheet).ok_or_else(|| {
        Problem::new(format!("{} has no rows with a time and a value", sheet.source.name))
            .help("write a header such as time,rate and then rows such as 60,1800")
    })?;
    let body = sheet.body(header, first)?;
    if body.is_empty() {
        return Err(Problem::new(format!("{} has no rows of figures", sheet.source.name)));
    }
    let heading = |index: usize| match header.map_or("", |header| sheet.rows[header].cell(index)) {
        "" => format!("column {}", index + 1),
        heading => heading.to_string(),
    };
    let width = body.iter().map(|row| row.width()).chain(header.map(|header| sheet.rows[header].width())).max();
    let is_used = |&index: &usize| {
        header.is_some_and(|header| !sheet.rows[header].cell(index).is_empty())
            || body.iter().any(|row| !row.cell(index).is_empty())
    };
    let mut columns = Vec::from_iter((0..width.unwrap_or(0)).filter(is_used).filter(|&index| index != time));
    let mut take = |is_wanted: &dyn Fn(usize) -> bool| {
        columns.iter().position(|&index| is_wanted(index)).map(|position| columns.remove(position))
    };
    let time_of_day = take(&|index| plain(&heading(time)) == "date" && plain(&heading(index)) == "time");
    let is_text = |index: usize| !starts_like_number(body[0].cell(index));
    let group = take(&|index| GROUP_HEADINGS.contains(&&*plain(&heading(index))) && (index < time || is_text(index)));
    let group_of = |row: &Row| group.map_or("", |group| row.cell(group)).to_string();
    let groups: IndexSet<String> = body.iter().map(|row| group_of(row)).collect();

    let all = Vec::from_iter(groups.iter().flat_map(|group| columns.iter().map(move |&column| (group, column))));
    let name = |&(group, column): &(&String, usize)| {
        let full = match (groups.len(), columns.len()) {
            (_, 1) if !group.is_empty() => group.clone(),
            (1, _) => heading(column),
            _ => format!("{group}:{}", heading(column)),
        };
        let heading = heading(column);
        Name { full, parts: vec![group.clone(), format!("{group}:{heading}"), without_unit(&heading).into(), heading] }
    };
    let names = Vec::from_iter(all.iter().map(name));
    let picked = choice.pick(&sheet.source, &names)?;
    let (group, column) = all[picked];
    let rows = Vec::from_iter(body.iter().copied().filter(|row| group_of(row) == *group));
    let moment = |row: &Row| match time_of_day {
        Some(time_of_day) => format!("{} {}", row.cell(time), row.cell(time_of_day)),
        None => row.cell(time).into(),
    };
    Ok(Series {
        times: sheet.column(&heading(time), &rows, moment),
        values: sheet.column(&names[picked].full, &rows, |row| row.cell(column).into()),
    })
}

/// The header if there is one, the first row of figures, and the column of times. Rows above these are titles.
fn layout(sheet: &Sheet) -> Option<(Option<usize>, usize, usize)> {
    let rows = &sheet.rows;
    let titled = rows.windows(2).enumerate().find_map(|(index, pair)| {
        let (time, _) = pair[0].filled().find(|(_, cell)| TIME_HEADING.is_match(cell))?;
        let has_figure = pair[1].cell(time).contains(|c: char| c.is_ascii_digit());
        (has_figure && pair[0].cells.len() > 1 && pair[0].cells != pair[1].cells).then_some((
            Some(index),
            index + 1,
            time,
        ))
    });
    titled.or_else(|| {
        let time_of = |row: &Row| row.filled().next().filter(|(_, cell)| starts_like_number(cell)).map(|cell| cell.0);
        let (first, time) = rows
            .iter()
            .enumerate()
            .filter(|(_, row)| row.cells.len() > 1)
            .find_map(|(i, row)| Some((i, time_of(row)?)))?;
        Some((first.checked_sub(1).filter(|&above| rows[above].width() > time + 1), first, time))
    })
}
