//! Explains a key that a table does not have, and guesses what was meant.

use super::Table;
use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::scenario::key::KeyRow;
use crate::scenario::keys::top;
use crate::scenario::tree::{Node, Value};

/// A key that only other brokers have.
pub fn foreign(table: &Table, key: &str) -> Option<Problem> {
    let owners = table.context.dialects.kinds_with(table.keys, |row| row.name == key);
    let owners = Vec::from_iter(owners.iter().map(|kind| format!("kind = \"{}\"", kind.name()))).join(" or ");
    let problem = table.problem_at(key, format!("{} has no such setting", table.context.dialect.kind.product()));
    (!owners.is_empty()).then(|| problem.help(format!("remove or `unset` it, or write {owners} in [broker]")))
}

/// A key that no broker has.
pub fn unknown(table: &Table, key: &str, node: &Node) -> Problem {
    let place = if table.path.0.is_empty() { "at the top level".into() } else { format!("in [{}]", table.path) };
    let problem = node.key_origin.problem(format!("unknown key `{key}` {place}"));
    let (rows, top) = (table.context.dialects.rows(table.keys), table.context.dialects.rows(&top::TABLE));
    if let Some(ours) = translate(&rows, key) {
        return problem.help(match node.value {
            Value::Integer(millis @ 1..) if ours.aliases_in_millis => {
                let span = std::time::Duration::from_millis(millis as u64);
                format!("write {} = \"{}\"", ours.name, humantime::format_duration(span))
            }
            _ => format!("write {} = {node}", ours.name),
        });
    }
    let names = indexmap::IndexSet::<_>::from_iter(rows.iter().map(|row| row.name));
    if let Some(name) = dotted_name(&table.path, &rows, key, node) {
        return problem.help(format!("a name with dots in it needs quotes: [{name}]"));
    }
    if !table.path.0.is_empty() && top.iter().any(|row| row.name == key) {
        return problem.help(format!("`{key}` belongs at the top of the file, before the first [table]"));
    }
    if names.contains("set") && top.iter().any(|row| key.starts_with(row.name)) {
        return problem.help("changes go under `set`, as in set.consumer.NAME.instances = 4");
    }
    problem.suggest(key, names)
}

/// Our key for a name that brokers and client libraries use.
fn translate(rows: &[&'static KeyRow], foreign: &str) -> Option<&'static KeyRow> {
    let foreign = foreign.replace(['-', '.'], "_");
    let foreign = foreign.strip_prefix("x_").unwrap_or(&foreign);
    rows.iter().copied().find(|row| row.name == foreign || row.aliases.contains(&foreign))
}

/// The table header that was probably meant, when TOML has split a dotted name into nested tables.
fn dotted_name(path: &Path, rows: &[&KeyRow], key: &str, mut node: &Node) -> Option<Path> {
    let [section, name] = &path.0[..] else { return None };
    let mut name = format!("{name}.{key}");
    node.entries().filter(|_| !rows.iter().any(|row| strsim::damerau_levenshtein(row.name, key) <= 1))?;
    while let Some((key, inner)) = node.entries()?.first()
        && inner.entries().is_some()
        && !rows.iter().any(|row| row.name == key)
    {
        name = format!("{name}.{key}");
        node = inner;
    }
    Some(Path::new(&[section, &name]))
}
