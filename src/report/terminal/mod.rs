//! What a command prints.

mod grid;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use self::grid::{BOLD, DIM, WIDTH, indented, labelled, paragraph, styled, table};
use super::figures::{overview, tables};
use super::findings::{Notice, notices, pointer};
use super::section::{Section, answer, judgements, parts};
use super::story::story;
use super::text::{clip, prose};
use super::verdict::{Standing, Verdict, failures, tally};
use super::{assumptions, told_one_by_one};
use crate::results::{Inquiry, Study};

/// One screen, less the lines on which a command names its files.
const LINES: usize = 37;
const ITEMS_LISTED: usize = 5;
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    OneScreen,
    All,
}

/// With ANSI styles.
pub fn terminal(study: &Study, detail: Detail) -> String {
    let head = head(study, &Verdict::of(study));
    head.clone()
        + &if detail == Detail::All {
            everything(study)
        } else {
            summary(study, LINES.saturating_sub(head.lines().count()))
        }
}

fn head(study: &Study, verdict: &Verdict) -> String {
    let colour = match verdict.standing {
        Standing::Good => AnsiColor::Cyan.on_default(),
        Standing::Trouble => YELLOW,
        Standing::Failed => RED,
    };
    let mut out =
        styled(DIM, &clip(&prose(&study.title), WIDTH.into())) + &styled(colour.bold(), &paragraph(&verdict.headline));
    let facts = [("Why", &verdict.why), ("Do", &verdict.advice)].into_iter();
    out += &styled(Style::new(), &labelled(facts.filter_map(|(label, text)| Some((label.into(), text.clone()?)))));
    // Options are never wrapped, so that they can be copied.
    out.extend(verdict.options.iter().map(|options| format!("       {options}\n")));
    out
}

/// The blocks that fit. They get room in the order of their rank, and keep their places.
fn summary(study: &Study, room: usize) -> String {
    let figures = match study.inquiry {
        Inquiry::Sweep(_) => tables(study).iter().map(table).collect(),
        _ => table(&overview(study)),
    };
    let warnings = assumptions::warnings(study);
    let warnings = warnings.iter().map(|warning| (0, spaced(styled(YELLOW, &paragraph(&warning.1)))));
    let heading = |notice: &Notice| {
        let room = usize::from(WIDTH) - 2;
        format!(
            "  {}",
            Some(heading(notice)).filter(|it| it.width() <= room).unwrap_or_else(|| clip(&notice.title, room))
        )
    };
    let findings = at_most(ITEMS_LISTED, notices(study).iter().map(heading).collect());
    let findings = if findings.is_empty() { findings } else { spaced(styled(BOLD, "Findings") + &findings) };
    let mut blocks = Vec::from_iter(warnings.chain([(1, figures), (0, expectations(study, ITEMS_LISTED))]));
    let sections = answer(study);
    blocks.extend(
        sections
            .iter()
            .map(|it| (2, spaced(styled(BOLD, &it.title) + &facts(it))))
            .filter(|it| it.1.lines().count() > 2),
    );
    blocks.extend(sections.iter().flat_map(|it| &it.tables).map(|it| (4, table(it))));
    blocks.extend([(3, findings)].into_iter().chain(parts(study, true).iter().map(|it| (5, table(it)))));
    let last = spaced(styled(
        DIM,
        &clip(&format!("{}. Add --verbose for the rest.", assumptions::setup(study).join("; ")), WIDTH.into()),
    ));
    let (mut room, mut order) = (room.saturating_sub(2), Vec::from_iter(0..blocks.len()));
    order.sort_by_key(|&index| blocks[index].0);
    for index in order {
        let (rank, block) = &mut blocks[index];
        match room.checked_sub(block.lines().count()) {
            Some(left) => room = left,
            // A warning is never left out.
            None if *rank == 0 => room = 0,
            None => block.clear(),
        }
    }
    String::from_iter(blocks.into_iter().map(|block| block.1)) + &last
}

fn everything(study: &Study) -> String {
    let mut out = expectations(study, usize::MAX) + &section(&assumptions::section(study));
    out.extend(answer(study).iter().map(section));
    for notice in notices(study) {
        let rows = [
            ("cause", &notice.summary),
            ("seen", &notice.evidence),
            ("harm", &notice.role),
            ("advice", &notice.advice),
        ];
        let details = labelled(
            rows.into_iter().filter(|row| !row.1.is_empty()).map(|(label, text)| (label.into(), text.clone())),
        );
        let details = notice.options.iter().fold(details, |lines, options| format!("{lines}\n  try     {options}"));
        out += &format!("\n{}{details}\n", styled(YELLOW.bold(), &paragraph(&heading(&notice))));
    }
    out.extend(pointer(study).map(|pointer| spaced(styled(DIM, &paragraph(pointer)))));
    let stories = labelled(told_one_by_one(study).iter().map(|variant| (variant.name.clone(), story(variant))));
    out += &spaced(styled(Style::new(), &stories));
    out.extend(judgements(study).iter().map(section));
    out.extend(tables(study).iter().chain(&parts(study, true)).chain(&parts(study, false)).map(table));
    let defaults = assumptions::defaults(study)
        .into_iter()
        .map(|(setting, remark)| format!("{setting} {remark}").trim_end().to_string());
    let basis =
        format!("{}. Defaults used: {}.", assumptions::setup(study).join("; "), Vec::from_iter(defaults).join("; "));
    out + &spaced(styled(DIM, &paragraph(&basis)))
}

fn heading(notice: &Notice) -> String {
    if notice.scope.is_empty() { notice.title.clone() } else { format!("{} ({})", notice.title, notice.scope) }
}

fn expectations(study: &Study, most: usize) -> String {
    let failed =
        failures(study).into_iter().map(|(variant, text)| indented(&format!("{}: {text}", clip(&variant, 30))));
    spaced(
        styled(Style::new(), &paragraph(&tally(study).unwrap_or_default()))
            + &styled(RED, &at_most(most, failed.collect())),
    )
}

fn at_most(most: usize, mut lines: Vec<String>) -> String {
    if lines.len() > most {
        let rest = lines.split_off(most - 1).len();
        lines.push(format!("  and {rest} more"));
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

/// With an empty line above it, if it has any text.
fn spaced(block: String) -> String {
    if block.is_empty() { block } else { format!("\n{block}") }
}

fn facts(section: &Section) -> String {
    styled(Style::new(), &labelled(section.facts.iter().cloned()))
}

fn section(section: &Section) -> String {
    let tables = String::from_iter(section.tables.iter().map(table));
    spaced(styled(BOLD, &section.title) + &facts(section) + &tables + &styled(DIM, &paragraph(&section.note)))
}
