//! `report.md`, for a wiki or a pull request. It shows the SVG files beside it.

use super::assumptions::{self, defaults, setup};
use super::figures::{expectations, overview, tables};
use super::findings::{Notice, notices, pointer};
use super::section::{Section, answer, judgements, parts};
use super::story::story;
use super::svg::Drawing;
use super::table::{Cell, Table, Tone};
use super::text::{printable, prose, quoted_pieces};
use super::verdict::{Verdict, failures, tally};
use super::{Drawings, told_one_by_one};
use crate::results::Study;

pub const SIGNATURE: &str = "<!-- Made by queuelab -->";

pub fn page(study: &Study, verdict: &Verdict, drawings: &Drawings) -> String {
    let (told, mut charts) = (told_one_by_one(study), drawings.answer.drawings.iter().map(image));
    let reasons = [("Why", &verdict.why), ("What to do", &verdict.advice)].into_iter();
    let figures = verdict.figures.iter().map(|figure| {
        let remark = if figure.remark.is_empty() { String::new() } else { format!(" ({})", figure.remark) };
        (figure.label.clone(), format!("{}{remark}", figure.value))
    });
    let mut blocks = vec![
        SIGNATURE.into(),
        format!("# {}", escaped(&prose(&study.title))),
        escaped(&prose(&study.variants[0].scenario.description)),
        format!("**{}**", with_names(&verdict.headline)),
        facts(reasons.filter_map(|(label, text)| Some((label.into(), text.clone()?)))),
        verdict.options.as_deref().map(code).unwrap_or_default(),
        charts.next().unwrap_or_default(),
        facts(figures),
        escaped(&tally(study).unwrap_or_default()),
        facts(failures(study).into_iter().map(|(variant, text)| (format!("In {variant}"), text))),
    ];
    blocks.extend(section(&assumptions::section(study)));
    blocks.extend(answer(study).iter().flat_map(section).chain(charts));
    let stories =
        told.iter().map(|it| (it.name.clone(), format!("{} {}", prose(&it.scenario.variant_description), story(it))));
    let rows = (told.len() > 1).then(|| table(&overview(study))).into_iter().flatten();
    blocks.extend(headed("What happened", rows.chain([facts(stories)]).collect()));
    blocks.extend(headed(
        "Findings",
        [notices(study).iter().map(finding).collect()].into_iter().chain(pointer(study).map(with_names)).collect(),
    ));
    blocks.extend(judgements(study).iter().flat_map(section));
    blocks.extend(headed("Charts", drawings.over_time.iter().map(image).collect()));
    blocks.extend(headed(
        "Figures",
        [parts(study, true), tables(study), parts(study, false)].iter().flatten().flat_map(table).collect(),
    ));
    blocks.extend(headed("Topology", drawings.topologies.iter().take(1).map(image).collect()));
    blocks.extend(headed("Expectations", expectations(told).iter().flat_map(table).collect()));
    let relied_on = defaults(study)
        .into_iter()
        .map(|(setting, remark)| format!("{} {}", code(&setting), escaped(&remark)).trim_end().into());
    blocks.extend(headed("Defaults used", vec![Vec::<String>::from_iter(relied_on).join("; ")]));
    blocks.extend(headed(
        "Reproduce",
        vec![format!("    {}", printable(&study.command)), escaped(&format!("{}.", setup(study).join("; ")))],
    ));
    let blocks = blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty());
    blocks.collect::<Vec<_>>().join("\n\n") + "\n"
}

fn finding(notice: &Notice) -> String {
    let scope = if notice.scope.is_empty() { String::new() } else { format!(" ({})", escaped(&notice.scope)) };
    let text = with_names(format!("{} {} {}", notice.summary, notice.evidence, notice.role).trim_end());
    let advice =
        if notice.advice.is_empty() { String::new() } else { format!(" **Advice:** {}", with_names(&notice.advice)) };
    let options = String::from_iter(notice.options.iter().map(|options| format!("\n  - {}", code(options))));
    format!("- **{}**{scope}: {text}{advice}{options}\n", escaped(&notice.title))
}

/// Text that Markdown shows as it stands, in a paragraph, a heading or a table's cell.
fn escaped(text: &str) -> String {
    let chars: Vec<char> = printable(text.trim()).chars().collect();
    let leading_digits = chars.iter().take_while(|c| c.is_ascii_digit()).count();
    let mut out = String::with_capacity(chars.len());
    for (index, &c) in chars.iter().enumerate() {
        let (before, after) = (index.checked_sub(1).map(|before| chars[before]), chars.get(index + 1).copied());
        let is_markup = match c {
            '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '#' | '$' | '&' | '<' | '>' | '@' => true,
            '_' => !(before.is_some_and(char::is_alphanumeric) && after.is_some_and(char::is_alphanumeric)),
            ':' => after.is_some_and(|after| after != ' '),
            '-' | '+' => index == 0 && !after.is_some_and(|after| after.is_ascii_digit()),
            '.' | ')' => index == leading_digits && after.is_none_or(|after| after == ' '),
            _ => false,
        };
        match c {
            // Some wikis let a tag through even after a backslash.
            '<' => out += "&lt;",
            _ if is_markup => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out
}

/// A code span. Nothing in one is escaped, so its fence is longer than any run of backticks inside.
fn code(text: &str) -> String {
    let text = printable(text);
    // Some wikis let a tag through even here.
    if text.split('<').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c))) {
        return format!("<code>{}</code>", escaped(&text));
    }
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let pad = if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// Names in backticks become code.
fn with_names(text: &str) -> String {
    let piece = |(piece, is_name): (&str, bool)| {
        if is_name { code(piece) } else { piece.replacen(piece.trim(), &escaped(piece), 1) }
    };
    quoted_pieces(text.trim()).into_iter().map(piece).collect()
}

/// The blocks under a heading, or nothing if they are all empty.
fn headed(title: &str, mut blocks: Vec<String>) -> Vec<String> {
    if blocks.iter().any(|block| !block.is_empty()) {
        blocks.insert(0, format!("## {}", escaped(title)));
    }
    blocks
}

fn facts(facts: impl IntoIterator<Item = (String, String)>) -> String {
    facts.into_iter().map(|(label, text)| format!("- **{}:** {}\n", escaped(&label), with_names(&text))).collect()
}

fn section(section: &Section) -> Vec<String> {
    let mut blocks = vec![facts(section.facts.iter().cloned())];
    blocks.extend(section.tables.iter().flat_map(table));
    blocks.push(with_names(&section.note));
    headed(&section.title, blocks)
}

fn image(drawing: &Drawing) -> String {
    format!("![{}](charts/{}.svg)", escaped(&drawing.title), drawing.stem)
}

fn table(table: &Table) -> [String; 3] {
    let line = |first: String, rest: Vec<String>| format!("| {first} | {} |\n", rest.join(" | "));
    let columns = || table.columns.iter();
    let mut grid = line(escaped(&table.key), columns().map(|column| escaped(&column.heading)).collect());
    grid += &line("---".into(), columns().map(|column| if column.numeric { "--:" } else { "---" }.into()).collect());
    for (index, row) in table.rows.iter().enumerate() {
        grid += &line(escaped(&row.label), columns().map(|column| cell(&column.cells[index])).collect());
    }
    let title = if table.title.is_empty() { String::new() } else { format!("### {}", escaped(&table.title)) };
    [title, grid, escaped(&table.note)]
}

fn cell(cell: &Cell) -> String {
    let text = if cell.tone == Tone::Bad { format!("**{}**", escaped(&cell.text)) } else { escaped(&cell.text) };
    if cell.spread.is_empty() { text } else { format!("{text} {}", cell.spread) }
}

#[cfg(test)]
mod tests {
    use super::{code, escaped, with_names};

    #[test]
    fn a_code_span_holds_its_text_as_it_is() {
        assert_eq!(with_names("`a_*b < 1` is *"), r"`a_*b < 1` is \*");
        assert_eq!([code("a`b"), code("`"), code("<b>*")], ["``a`b``", "`` ` ``", r"<code>&lt;b\>\*</code>"]);
    }

    #[test]
    fn markup_is_escaped_and_ordinary_text_is_left_readable() {
        assert_eq!(escaped("full_jitter: -1.5s (99%)"), "full_jitter: -1.5s (99%)");
        assert_eq!(escaped("![a](http://b) | <i>\n _c_"), r"!\[a\](http\://b) \| &lt;i\>\\n \_c\_");
        assert_eq!([escaped("- a"), escaped("12. a"), escaped("    # a")], [r"\- a", r"12\. a", r"\# a"]);
    }
}
