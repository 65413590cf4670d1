//! The summary that a run prints.

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};
use indexmap::{IndexMap, IndexSet};
use unicode_width::UnicodeWidthStr;

use super::figures::tables;
use super::findings::notices;
use super::section::{Section, answer, judgements};
use super::table::{Column, Table, Tone};
use super::text::{clip, printable, prose};
use super::told_one_by_one;
use super::verdict::{Standing, Verdict, distinct, failures, has_several_runs, setup, story};
use crate::base::path::Path;
use crate::base::units::show_time;
use crate::results::Study;

const WIDTH: u16 = 100;
const NAME_WIDTH: usize = 22;
/// For rows that are results or formulas.
const CAPTION_WIDTH: usize = 50;
/// How many queues, consumers and so on have their defaults listed.
const OWNERS_LISTED: usize = 10;
/// A longer table is left to the files.
const ROWS_LISTED: usize = 200;
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();

/// The verdict and the variants side by side, with ANSI styles.
pub fn terminal(study: &Study) -> String {
    let verdict = Verdict::of(study);
    // Green would say "healthy", which a met expectation does not.
    let style = match verdict.standing {
        Standing::Met => AnsiColor::Cyan.on_default().bold(),
        Standing::Failed => RED.bold(),
        Standing::Unjudged => BOLD,
    };
    let mut out = styled(BOLD, &paragraph(&prose(&study.title)));
    out += &styled(style, &paragraph(&verdict.headline));
    out += &styled(DIM, &verdict.caveat.as_deref().map(paragraph).unwrap_or_default());
    out.extend(super::fix::options(study).map(|options| format!("  {options}\n")));
    out.extend(super::cautions::cautions(study).iter().map(|caution| styled(YELLOW, &paragraph(caution))));
    out += &styled(YELLOW, &super::placeholders::notice(study).as_deref().map(paragraph).unwrap_or_default());
    out += &styled(RED, &labelled(failures(study)));
    out.extend(answer(study).iter().map(section));
    for notice in notices(study) {
        let scope = if notice.scope.is_empty() { String::new() } else { format!(" ({})", notice.scope) };
        let rows = [("seen", notice.evidence), ("harm", notice.role), ("advice", notice.advice)].into_iter();
        let details = labelled(rows.filter(|row| !row.1.is_empty()).map(|(label, text)| (label.into(), text)));
        // Options are never wrapped, so that they can be copied.
        let details = notice.options.iter().fold(details, |lines, options| format!("{lines}\n  try     {options}"));
        out += &format!("\n{}{details}\n", styled(YELLOW.bold(), &paragraph(&(notice.title + &scope))));
    }
    out.extend(super::findings::pointer(study).map(|pointer| format!("\n{}", styled(DIM, &paragraph(pointer)))));
    let stories = labelled(told_one_by_one(study).iter().map(|variant| (variant.name.clone(), story(variant))));
    if !stories.is_empty() {
        out += &format!("\n{stories}\n");
    }
    out.extend(judgements(study).iter().map(section));
    out.extend(tables(study).iter().map(table));
    out + "\n" + &styled(DIM, &paragraph(&basis(study)))
}

fn section(section: &Section) -> String {
    let mut out = format!("\n{}", styled(BOLD, &section.title));
    out += &styled(Style::new(), &labelled(section.facts.iter().cloned()));
    out.extend(section.tables.iter().map(table));
    out + &styled(DIM, &paragraph(&section.note))
}

fn table(table: &Table) -> String {
    let mut out = format!("\n{}{}\n", styled(BOLD, &table.title), grids(table).join("\n\n"));
    if table.rows.len() > ROWS_LISTED {
        out += &styled(DIM, &format!("  The other {} rows are in the report.", table.rows.len() - ROWS_LISTED));
    }
    out
}

/// Styles whole lines, as the tables cannot measure text with escapes in it.
fn styled(style: Style, text: &str) -> String {
    text.lines().map(|line| format!("{style}{line}{style:#}\n")).collect()
}

/// What the figures rest on.
fn basis(study: &Study) -> String {
    let mut text = format!("{}.", setup(study).join("; "));
    if has_several_runs(study) {
        text += " Latencies cover all the runs, other figures are means, and ± is a 95% interval. It covers luck only, and not errors in the inputs.";
    }
    if study.variants.iter().any(|variant| variant.scenario.warmup > 0) {
        let warmup = distinct(study, |variant| show_time(variant.scenario.warmup));
        text += &format!(" Latency and goodput leave out a warm-up of {warmup}.");
    }
    let mut owners: IndexMap<Path, IndexSet<String>> = IndexMap::new();
    for (path, value) in study.variants.iter().flat_map(|variant| &variant.scenario.defaults) {
        let (owner, key) = path.0.split_at(path.0.len().saturating_sub(1).min(2));
        owners.entry(Path(owner.into())).or_default().insert(format!("{}={}", key.join("."), value.trim_matches('"')));
    }
    owners.sort_by_key(|owner, _| !owner.0.is_empty());
    let group = |(owner, keys): (&Path, &IndexSet<String>)| {
        printable(format!("{owner} {}", Vec::from_iter(keys.iter().map(String::as_str)).join(" ")).trim_start())
    };
    let mut groups: Vec<String> = owners.iter().take(OWNERS_LISTED).map(group).collect();
    if owners.len() > OWNERS_LISTED {
        groups.push("the rest are in the report".into());
    }
    if groups.is_empty() { text } else { format!("{text} Defaults used: {}.", groups.join("; ")) }
}

fn borderless() -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH);
    table
}

fn paragraph(text: &str) -> String {
    let mut table = borderless();
    table.add_row([text]).column_iter_mut().for_each(|column| _ = column.set_padding((0, 0)));
    table.trim_fmt()
}

fn labelled(rows: impl IntoIterator<Item = (String, String)>) -> String {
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
    let whole = table.columns[0].cells.iter().any(|cell| cell.tone == Tone::Key);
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
