//! Describes the keys in Markdown, for the reference and the schema.

use super::Dialects;
use super::key::{Absent, KeyRow, KeyTable};
use super::types::Syntax;

/// One Markdown table for the tables of these names. A table inside one of them follows its key, unless it is among
/// those that are `listed_apart`.
pub fn markdown(dialects: &Dialects, names: &[&str], listed_apart: &[&str]) -> String {
    let (tables, sections) = (dialects.tables(), dialects.rows(&super::keys::top::TABLE));
    let mut text = String::from("| Key | Default | An event can set it | Meaning |\n|---|---|---|---|\n");
    for table in names.iter().filter_map(|name| tables.iter().find(|table| table.name == *name)) {
        let is_inner = table.name != super::keys::top::TABLE.name && !sections.iter().any(|row| row.name == table.name);
        add_rows(&mut text, dialects, table, is_inner, listed_apart);
    }
    text
}

fn add_rows(text: &mut String, dialects: &Dialects, table: &'static KeyTable, is_inner: bool, listed_apart: &[&str]) {
    let is_top = table.name == super::keys::top::TABLE.name;
    for row in dialects.rows(table).into_iter().filter(|row| !is_top || row.inner().is_none()) {
        let meaning =
            Vec::from_iter([meaning(dialects, row)].into_iter().chain(only_on(dialects, table, |r| r.is(row))));
        let cells = [
            format!("`{}`", if is_inner { row.dotted_name } else { row.name }),
            default_in_words(dialects, row),
            if row.locate.is_some() { "yes" } else { "" }.into(),
            meaning.join(". "),
        ];
        cells.iter().for_each(|cell| *text += &if cell.is_empty() { "| ".into() } else { format!("| {cell} ") });
        *text += "|\n";
        if let Some(inner) = row.inner().filter(|inner| !listed_apart.contains(&inner.name)) {
            add_rows(text, dialects, inner, true, listed_apart);
        }
    }
}

pub fn choices(dialects: &Dialects, row: &KeyRow) -> Vec<&'static str> {
    match row.syntax() {
        Syntax::Choice(words) | Syntax::OpenChoice(words) => words,
        Syntax::BrokerKind => dialects.all().iter().map(|dialect| dialect.kind.name()).collect(),
        _ => Vec::new(),
    }
}

/// The fixed default, as TOML.
pub(super) fn default(dialects: &Dialects, row: &KeyRow) -> Option<String> {
    match (row.absent, row.syntax()) {
        (_, Syntax::BrokerKind) => Some(format!("'{}'", dialects.default_dialect().kind.name())),
        (Absent::Default(toml), _) => Some(toml.into()),
        _ => None,
    }
}

pub(super) fn default_in_words(dialects: &Dialects, row: &KeyRow) -> String {
    let shared = match (row.default_in_words, default(dialects, row)) {
        (Some(words), _) => Some(words.into()),
        (None, Some(toml)) if choices(dialects, row).is_empty() => Some(toml.trim_matches('\'').into()),
        (None, Some(toml)) => Some(toml.replace('\'', "`")),
        (None, None) => matches!(row.absent, Absent::Required).then(|| "required".into()),
    };
    let own = dialects.all().iter().flat_map(|dialect| {
        let defaults = dialect.defaults.iter().filter(|default| default.key.is(row));
        defaults.map(|default| format!("on {}, {}", dialect.kind.product(), default.in_words))
    });
    Vec::from_iter(shared.into_iter().chain(own)).join("; ")
}

/// The help, and the choices unless the help explains each that is not the default.
pub(super) fn meaning(dialects: &Dialects, row: &KeyRow) -> String {
    let choices = Vec::from_iter(choices(dialects, row).iter().map(|word| format!("`{word}`")));
    let default = default_in_words(dialects, row);
    if choices.iter().all(|choice| *choice == default || row.help.contains(choice)) {
        return row.help.into();
    }
    format!("{}. The choices are {}", row.help, choices.join(", "))
}

/// Names the brokers that have a key for which `test` holds, unless all do.
pub(super) fn only_on(dialects: &Dialects, table: &'static KeyTable, test: impl Fn(&KeyRow) -> bool) -> Option<String> {
    let products = Vec::from_iter(dialects.kinds_with(table, test).iter().map(|kind| kind.product()));
    (products.len() < dialects.all().len()).then(|| format!("Only on {}", products.join(" and ")))
}
