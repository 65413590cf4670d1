//! `report.md`, for a wiki or a pull request. It shows the SVG files beside it.

use super::figures::{expectations, tables};
use super::findings::notices;
use super::section::{Section, answer, judgements};
use super::svg::Drawing;
use super::table::{Cell, Table, Tone};
use super::text::{printable, prose, quoted_pieces};
use super::verdict::{Verdict, assumptions, defaults, failures, setup, story};
use super::{Drawings, told_one_by_one};
use crate::results::Study;

pub const SIGNATURE: &str = "<!-- Made by queuelab -->";

pub fn page(study: &Study, drawings: &Drawings) -> String {
    let (verdict, told) = (Verdict::of(study), told_one_by_one(study));
    let mut blocks = vec![
        SIGNATURE.into(),
        format!("# {}", escaped(&prose(&study.title))),
        escaped(&prose(&study.variants[0].scenario.description)),
        format!("**{}**", escaped(&verdict.headline)),
        escaped(&verdict.caveat.unwrap_or_default()),
        super::fix::options(study).map(|options| format!("    {options}")).unwrap_or_default(),
        escaped(&super::cautions::cautions(study).join(" ")),
        escaped(&super::placeholders::notice(study).unwrap_or_default()),
        facts(failures(study)),
    ];
    blocks.extend(answer(study).iter().flat_map(section));
    let found = notices(study).into_iter().map(|notice| {
        let scope = if notice.scope.is_empty() { String::new() } else { format!(" ({})", escaped(&notice.scope)) };
        let [title, evidence, advice] = [notice.title, notice.evidence, notice.advice].map(|text| with_names(&text));
        let options = String::from_iter(
            notice
                .options
                .iter()
                .map(|options| format!("\n  - {}", with_names(&format!("`{}`", options.replace('`', "'"))))),
        );
        let advice = if advice.is_empty() { advice } else { format!(" **Advice:** {advice}") };
        format!("- **{title}**{scope}: {}{advice}{options}", format!("{evidence} {}", notice.role).trim_end())
    });
    blocks.extend(headed(
        "Findings",
        [found.collect::<Vec<_>>().join("\n")]
            .into_iter()
            .chain(super::findings::pointer(study).map(with_names))
            .collect(),
    ));
    blocks.extend(headed("Results against the settings", drawings.answer.iter().map(image).collect()));
    let stories = told.iter().map(|variant| {
        (variant.name.clone(), format!("{} {}", prose(&variant.scenario.variant_description), story(variant)))
    });
    blocks.extend(headed("What happened", vec![facts(stories)]));
    blocks.extend(judgements(study).iter().flat_map(section));
    blocks.extend(headed("Charts", drawings.over_time.iter().map(image).collect()));
    blocks.extend(headed("Figures", tables(study).iter().flat_map(table).collect()));
    blocks.extend(headed("Topology", drawings.topologies.iter().take(1).map(image).collect()));
    blocks.extend(headed("Expectations", expectations(told).iter().flat_map(table).collect()));
    let mut basis = vec![format!("{}.", setup(study).join("; "))];
    basis.extend(assumptions(study));
    let relied_on: Vec<String> =
        defaults(study).into_iter().map(|(setting, remark)| format!("{setting} {remark}").trim_end().into()).collect();
    basis.extend((!relied_on.is_empty()).then(|| format!("Defaults used: {}.", relied_on.join("; "))));
    blocks.extend(headed("Assumptions", vec![basis.iter().map(|line| format!("- {}\n", escaped(line))).collect()]));
    blocks.extend(headed("Reproduce", vec![format!("    {}", printable(&study.command))]));
    let blocks = blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty());
    blocks.collect::<Vec<_>>().join("\n\n") + "\n"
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

/// Quoted names become code, unless they look like a tag, which some wikis let through even there.
fn with_names(text: &str) -> String {
    let piece = |(piece, is_name): (&str, bool)| {
        if is_name && !piece.contains('<') {
            format!("`{piece}`")
        } else {
            piece.replacen(piece.trim(), &escaped(piece), 1)
        }
    };
    quoted_pieces(text).into_iter().map(piece).collect()
}

/// The blocks under a heading, or nothing if they are all empty.
fn headed(title: &str, mut blocks: Vec<String>) -> Vec<String> {
    if blocks.iter().any(|block| !block.is_empty()) {
        blocks.insert(0, format!("## {}", escaped(title)));
    }
    blocks
}

fn facts(facts: impl IntoIterator<Item = (String, String)>) -> String {
    facts.into_iter().map(|(label, text)| format!("- **{}:** {}\n", escaped(&label), escaped(&text))).collect()
}

fn section(section: &Section) -> Vec<String> {
    let mut blocks = vec![facts(section.facts.iter().cloned())];
    blocks.extend(section.tables.iter().flat_map(table));
    blocks.push(escaped(&section.note));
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
    use super::escaped;

    #[test]
    fn markup_is_escaped_and_ordinary_text_is_left_readable() {
        assert_eq!(escaped("full_jitter: -1.5s (99%)"), "full_jitter: -1.5s (99%)");
        assert_eq!(escaped("![a](http://b) | <i>\n _c_"), r"!\[a\](http\://b) \| &lt;i\>\\n \_c\_");
        assert_eq!([escaped("- a"), escaped("12. a"), escaped("    # a")], [r"\- a", r"12\. a", r"\# a"]);
    }
}
