//! Paragraphs and tables, laid out for a terminal.

use anstyle::Style;
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};
use unicode_width::UnicodeWidthStr;

use crate::report::table::{Column, Table, Tone};
use crate::report::text::clip;

pub const WIDTH: u16 = 100;
const NAME_WIDTH: usize = 22;
/// For rows that are results or formulas.
const CAPTION_WIDTH: usize = 50;
/// A longer table is left to the files.
const ROWS_LISTED: usize = 200;
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

pub fn table(table: &Table) -> String {
    let mut out = format!("\n{}{}\n", styled(BOLD, &table.title), grids(table).join("\n\n"));
    if table.rows.len() > ROWS_LISTED {
        out += &styled(DIM, &format!("  The other {} rows are in the report.", table.rows.len() - ROWS_LISTED));
    }
    out
}

/// Styles whole lines, as the tables cannot measure text with escapes in it.
pub fn styled(style: Style, text: &str) -> String {
    text.lines().map(|line| format!("{style}{line}{style:#}\n")).collect()
}

fn borderless() -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH);
    table
}

pub fn paragraph(text: &str) -> String {
    wrapped(text, 0)
}

pub fn indented(text: &str) -> String {
    wrapped(text, 2)
}

fn wrapped(text: &str, indent: u16) -> String {
    let mut table = borderless();
    table.add_row([text]).column_iter_mut().for_each(|column| _ = column.set_padding((indent, 0)));
    table.trim_fmt()
}

pub fn labelled(rows: impl IntoIterator<Item = (String, String)>) -> String {
    let mut table = borderless();
    table.add_rows(rows.into_iter().map(|(name, text)| [clip(&name, NAME_WIDTH), text]));
    table.set_constraints([ColumnConstraint::ContentWidth]);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((2, 0)));
    table.trim_fmt()
}

/// A column as the terminal shows it.
struct Strip {
    /// On as many lines as the width needs.
    heading: Vec<String>,
    cells: Vec<String>,
    numeric: bool,
    width: usize,
}

impl Strip {
    /// A narrow strip puts an interval beneath its figure, and each word of its heading on a line of its own.
    fn of(column: &Column, narrow: bool) -> Self {
        let gap = if narrow { "\n" } else { " " };
        let cells = column.cells.iter().take(ROWS_LISTED).map(|cell| match cell.tone {
            Tone::Faint if narrow => cell.text.replace(" difference", "\ndifference"),
            _ if cell.spread.is_empty() => cell.text.clone(),
            _ => format!("{}{gap}{}", cell.text, cell.spread),
        });
        let cells: Vec<String> = cells.collect();
        let widest = cells.iter().flat_map(|cell| cell.lines()).map(UnicodeWidthStr::width).max().unwrap_or(0);
        let mut heading: Vec<String> = Vec::new();
        for word in column.heading.split_inclusive([' ', '.']) {
            match heading.last_mut() {
                Some(line) if !narrow || line.width() + word.trim_end().width() <= widest => *line += word,
                _ => heading.push(word.into()),
            }
        }
        heading.iter_mut().for_each(|line| line.truncate(line.trim_end().len()));
        let widest = if column.numeric { widest } else { widest.min(NAME_WIDTH) };
        let width = 2 + heading.iter().map(|line| line.width()).fold(widest, usize::max);
        Self { heading, cells, numeric: column.numeric, width }
    }
}

/// The table in one piece if it can be made to fit, and otherwise in several. A sweep's table is never cut, as its
/// rows mean nothing without their settings.
fn grids(table: &Table) -> Vec<String> {
    let room = if table.rows.iter().all(|row| row.pen.is_none()) { CAPTION_WIDTH } else { NAME_WIDTH };
    let labels: Vec<String> = table.rows.iter().take(ROWS_LISTED).map(|row| clip(&row.label, room)).collect();
    let room = usize::from(WIDTH) - 2 - labels.iter().map(|label| label.width()).max().unwrap_or(0);
    let strips = |narrow| table.columns.iter().map(|column| Strip::of(column, narrow)).collect::<Vec<_>>();
    let width = |strips: &[Strip]| strips.iter().map(|strip| strip.width).sum::<usize>();
    let strips = Some(strips(false)).filter(|wide| width(wide) <= room).unwrap_or_else(|| strips(true));
    let whole = table.columns.iter().take(1).flat_map(|first| &first.cells).any(|cell| cell.tone == Tone::Key);
    let (mut rest, mut grids) = (&strips[..], Vec::new());
    while !rest.is_empty() {
        let fitting = (2..=rest.len()).rfind(|&count| whole || width(&rest[..count]) <= room).unwrap_or(1);
        grids.push(grid(&labels, &rest[..fitting]));
        rest = &rest[fitting..];
    }
    grids
}

fn grid(labels: &[String], strips: &[Strip]) -> String {
    let depth = strips.iter().map(|strip| strip.heading.len()).max().unwrap_or(1);
    let heading = |strip: &Strip| "\n".repeat(depth - strip.heading.len()) + &strip.heading.join("\n");
    let mut grid = borderless();
    grid.set_header([String::new()].into_iter().chain(strips.iter().map(heading)));
    for (row, label) in labels.iter().enumerate() {
        grid.add_row([label].into_iter().chain(strips.iter().map(|strip| &strip.cells[row])));
    }
    grid.set_constraints([ColumnConstraint::ContentWidth]);
    grid.column_iter_mut().for_each(|column| _ = column.set_padding((2, 0)));
    for (column, _) in grid.column_iter_mut().skip(1).zip(strips).filter(|(_, strip)| strip.numeric) {
        column.set_constraint(ColumnConstraint::ContentWidth).set_cell_alignment(CellAlignment::Right);
    }
    let text = grid.trim_fmt();
    let lines: Vec<&str> = text.lines().collect();
    let (header, body) = lines.split_at(depth.min(lines.len()));
    styled(DIM, &header.join("\n")) + &body.join("\n")
}
