//! Splits delimited text into rows, and holds a column with the place of each cell.

use std::sync::Arc;

use super::amounts::{Quantity, Unit};
use crate::base::problem::{Origin, Problem, Source};

/// In order of preference: a comma also turns up inside numbers, dates and names.
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// The rows that are looked at to find the separator.
const ROWS_PROBED: usize = 200;
/// Labels of the rows that a spreadsheet puts under its data.
const SUMMARIES: [&str; 9] = ["total", "totals", "grandtotal", "sum", "average", "mean", "median", "min", "max"];

pub struct Sheet {
    pub source: Arc<Source>,
    /// Without empty rows and comments.
    pub rows: Vec<Row>,
    separator: u8,
}

pub struct Row {
    pub cells: Vec<String>,
    start: usize,
}

#[derive(Clone)]
pub struct Column {
    pub source: Arc<Source>,
    pub heading: String,
    pub cells: Vec<Cell>,
    /// Whether the kind of file settles that `1.234` is a little over 1, and `1,234` over a thousand.
    pub has_decimal_point: bool,
}

#[derive(Clone)]
pub struct Cell {
    pub text: String,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub enum Place {
    /// The offset of its row in the text.
    Row(usize),
    /// Its index and its time in a JSON series, which may all be on one line.
    Sample(usize, f64),
}

impl Row {
    pub fn cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", String::as_str)
    }

    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells.iter().map(String::as_str).enumerate().filter(|(_, cell)| !cell.is_empty())
    }

    /// Up to its last cell that is not empty.
    pub fn width(&self) -> usize {
        self.filled().last().map_or(0, |(index, _)| index + 1)
    }
}

impl Sheet {
    pub fn read(source: &Arc<Source>) -> Result<Self, Problem> {
        let first = source.text.lines().next().unwrap_or_default();
        let (separator, from) = match first.trim_matches('"').as_bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] => (*separator, first.len()),
            _ => (likeliest_separator(&source.text), 0),
        };
        let rows = split(&source.text, from, separator).collect::<Result<_, _>>();
        let mut rows = rows.map_err(|error| Problem::new(format!("cannot read {}: {error}", source.name)))?;
        join_units_to_header(&mut rows);
        Ok(Self { source: source.clone(), rows, separator })
    }

    /// The rows under a header, less its repeats and any totals. A row that is too wide has had a value split in two.
    pub fn body(&self, header: Option<usize>, first: usize) -> Result<Vec<&Row>, Problem> {
        let header = header.map(|header| &self.rows[header]);
        let is_header = |row: &Row| header.is_some_and(|header| header.cells == row.cells);
        let mut body: Vec<&Row> = self.rows[first..].iter().filter(|row| !is_header(row)).collect();
        let label = |row: &Row| plain(row.filled().next().map_or("", |(_, cell)| cell.trim_end_matches(':')));
        // A label that also occurs further up is the name of a series.
        while let [above @ .., last] = &body[..]
            && SUMMARIES.contains(&&*label(last))
            && above.iter().all(|row| label(row) != label(last))
        {
            body.pop();
        }
        let width = header.or(body.first().copied()).map_or(0, |row| row.cells.len());
        if let Some(row) = body.iter().find(|row| row.width() > width) {
            let problem = self.problem(row, &format!("has {} cells, against {width} above it", row.width()));
            return Err(problem.help("write numbers as in 1234.5, and quote any text that holds the separator"));
        }
        // An open quote takes the rows after it into one cell.
        match body
            .iter()
            .find(|row| row.cells.iter().any(|cell| cell.contains('\n') && cell.contains(self.separator as char)))
        {
            Some(row) if row.cells.len() < width => Err(self.problem(row, "has a quote that is not closed")),
            _ => Ok(body),
        }
    }

    pub fn column(&self, heading: &str, rows: &[&Row], text: impl Fn(&Row) -> String) -> Column {
        let cells = rows.iter().map(|row| Cell { text: text(row), place: Place::Row(row.start) }).collect();
        Column {
            source: self.source.clone(),
            heading: heading.into(),
            cells,
            has_decimal_point: self.separator == b',',
        }
    }

    pub fn problem(&self, row: &Row, complaint: &str) -> Problem {
        let origin = origin(&self.source, row.start);
        origin.problem(format!("row {} {complaint}", origin.line()))
    }
}

impl Column {
    /// `complaint` continues a sentence that starts with the cell.
    pub fn problem(&self, index: usize, complaint: &str) -> Problem {
        let Cell { text, place } = &self.cells[index];
        let cell = if text.is_empty() { "an empty cell".into() } else { format!("`{text}`") };
        match *place {
            Place::Row(start) => {
                let origin = origin(&self.source, start);
                origin.problem(format!("row {}: {cell} {complaint}", origin.line()))
            }
            Place::Sample(index, time) => {
                Problem::new(format!("{}, row {} (time {time}): {cell} {complaint}", self.source.name, index + 1))
            }
        }
    }
}

pub fn starts_like_number(cell: &str) -> bool {
    cell.trim_start_matches(['+', '-', '−', '.', ',']).starts_with(|c: char| c.is_ascii_digit())
}

/// Names are compared without their quotes, letter case and spacing.
pub fn plain(name: &str) -> String {
    name.chars().filter(|c| !c.is_whitespace() && !"\"'".contains(*c)).flat_map(char::to_lowercase).collect()
}

/// A row of units under the header becomes part of the headings, as in `rate (req/min)`.
fn join_units_to_header(rows: &mut Vec<Row>) {
    let first = rows.iter().position(|row| row.cells.iter().any(|cell| starts_like_number(cell))).unwrap_or(0);
    let [.., header, units] = &mut rows[..first] else { return };
    let named = units.filled().map(|(index, cell)| (index, cell.trim_matches(['(', ')', '[', ']'])));
    let named = Vec::from_iter(named.filter(|(_, unit)| *unit != "-"));
    let is_unit = |text| Unit::in_heading(&format!("({text})")).is_some_and(|unit| unit.quantity != Quantity::Plain);
    if units.width() <= header.width() && named.iter().all(|(_, unit)| is_unit(unit)) {
        named.iter().for_each(|(index, unit)| header.cells[*index] += &format!(" ({unit})"));
        rows.remove(first - 1);
    }
}

/// A heading less the unit in brackets at its end.
pub fn without_unit(heading: &str) -> &str {
    heading.rsplit_once(['(', '[']).filter(|_| Unit::in_heading(heading).is_some()).map_or(heading, |parts| parts.0)
}

fn origin(source: &Arc<Source>, start: usize) -> Origin {
    let text = &source.text;
    let start = text.len() - text[text.floor_char_boundary(start)..].trim_start().len();
    Origin { source: source.clone(), span: start..text.len() }
}

fn split(text: &str, from: usize, separator: u8) -> impl Iterator<Item = csv::Result<Row>> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.has_headers(false).flexible(true).delimiter(separator).from_reader(&text.as_bytes()[from..]);
    let row = move |record: csv::StringRecord| {
        let bare = |cell: &str| {
            let cell = cell.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{200b}".contains(c));
            // Quotes after a space are not CSV's own.
            cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell).to_string()
        };
        let start = from + record.position().map_or(0, |position| position.byte() as usize);
        Row { cells: record.iter().map(bare).collect(), start }
    };
    let is_content = |row: &Row| row.width() > 0 && !row.cell(0).starts_with("# ");
    reader.into_records().map(move |record| record.map(row)).filter(move |row| row.as_ref().map_or(true, is_content))
}

/// The separator that splits the most rows with figures in them.
fn likeliest_separator(text: &str) -> u8 {
    let rows_split = |separator: &u8| {
        let rows = split(text, 0, *separator).take(ROWS_PROBED).flatten();
        rows.filter(|row| row.cells.len() > 1 && row.cells.iter().any(|cell| starts_like_number(cell))).count()
    };
    SEPARATORS.into_iter().rev().max_by_key(rows_split).filter(|separator| rows_split(separator) > 0).unwrap_or(b',')
}
