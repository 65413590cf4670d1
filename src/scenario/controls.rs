//! A scenario's settings as the controls of a form, made from the keys' rows.

use serde::Serialize;

use super::key::{KeyRow, KeyTable};
use super::keys::{broker, top};
use super::tree::{Node, Value};
use super::types::Syntax;
use super::{Dialect, Override, ScenarioFile, reference, schema};
use crate::base::path::Path;
use crate::base::problem::Problem;

/// The sections that have controls. Variants and recorded graphs are edited in the file.
const SECTIONS: [&str; 9] =
    ["producer", "exchange", "queue", "topic", "consumer", "service", "event", "window", "alert"];
/// Stands for the top level of the file.
pub const RUN: &str = "run";

#[derive(Serialize)]
pub struct FormField {
    pub path: String,
    /// The path within its table.
    pub label: String,
    pub help: String,
    /// As `--set` takes it. Absent if it is not written.
    pub value: Option<String>,
    pub default: Option<String>,
    pub choices: Vec<&'static str>,
}

struct Form<'a> {
    file: &'a ScenarioFile,
    dialect: &'static Dialect,
    /// The number of parts in the table's own path.
    depth: usize,
    controls: Vec<FormField>,
}

impl ScenarioFile {
    /// The paths of its tables, and the controls of the one that is `chosen`. It works even if a value is wrong.
    pub fn controls(
        &self,
        variant: &str,
        overrides: &[Override],
        chosen: &str,
    ) -> Result<(Vec<String>, Vec<FormField>), Problem> {
        let root = self.edited(variant, overrides)?;
        let kind = root.get(top::BROKER.name).and_then(|table| table.get(broker::KIND.name));
        let dialect = kind.and_then(|kind| self.dialects.named(kind).ok()).unwrap_or(self.dialects.default_dialect());
        let named = SECTIONS.iter().flat_map(|section| {
            root.get(section)
                .and_then(Node::entries)
                .into_iter()
                .flatten()
                .map(move |(name, _)| Path::new(&[section, name]))
        });
        let tables = Vec::from_iter(named.chain([Path::new(&[top::BROKER.name]), Path::default()]));
        let name = |path: &Path| if path.0.is_empty() { RUN.into() } else { path.to_string() };
        let mut form = Form { file: self, dialect, depth: 0, controls: Vec::new() };
        if let Some(path) = tables.iter().find(|path| name(path) == chosen) {
            let row = dialect.rows(&top::TABLE).find(|row| path.0.first().is_some_and(|section| section == row.name));
            form.depth = path.0.len();
            form.add_table(path, row.and_then(KeyRow::inner).unwrap_or(&top::TABLE), root.at(&path.0));
        }
        Ok((tables.iter().map(name).collect(), form.controls))
    }
}

impl Form<'_> {
    fn add_table(&mut self, table: &Path, keys: &'static KeyTable, written: Option<&Node>) {
        for row in self.dialect.rows(keys) {
            let (path, node) = (table.child(row.name), written.and_then(|table| table.get(row.name)));
            match (row.syntax(), node.map(|node| &node.value)) {
                (Syntax::NamedTables(_), _) => {}
                (Syntax::Table(_), _) if table.0.is_empty() => {}
                (Syntax::Table(keys), Some(Value::Table(_))) => self.add_table(&path, keys, node),
                (Syntax::Tables(keys), Some(Value::List(items))) => {
                    items
                        .iter()
                        .enumerate()
                        .for_each(|(index, item)| self.add_table(&path.child(&index.to_string()), keys, Some(item)));
                }
                (Syntax::Settings, Some(_)) => {
                    for (setting, node) in node.into_iter().flat_map(|node| node.settings(&Path::default())) {
                        self.add(&path.followed_by(&setting), row, Some(node));
                    }
                }
                _ => self.add(&path, row, node),
            }
        }
    }

    fn add(&mut self, path: &Path, row: &KeyRow, node: Option<&Node>) {
        let typed = |node: &Node| match &node.value {
            // Text needs its quotes only if it would read as something else.
            Value::Text(text)
                if text.parse::<toml::Value>().is_err() && text.trim() == text && !text.contains('\n') =>
            {
                text.clone()
            }
            _ => node.to_string(),
        };
        let dialects = &self.file.dialects;
        let control = |path: &Path, node: Option<&Node>| FormField {
            path: path.to_string(),
            label: path.0[self.depth..].join("."),
            help: schema::description(dialects, row),
            value: node.map(typed),
            default: reference::default(dialects, row).map(|toml| toml.trim_matches('\'').into()),
            choices: reference::choices(dialects, row),
        };
        self.controls.push(control(path, node));
        // The parts of a distribution, so that each can be dragged.
        let parts =
            node.and_then(Node::entries).into_iter().flatten().filter(|(_, part)| matches!(part.value, Value::Text(_)));
        self.controls.extend(parts.map(|(key, part)| FormField {
            help: String::new(),
            default: None,
            ..control(&path.child(key), Some(part))
        }));
    }
}
