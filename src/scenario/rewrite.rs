//! Writes a scenario's changes into its file's own text, which keeps its comments and its layout.

use std::io;
use std::path::Path as FilePath;

use toml_edit::{DocumentMut, Item, Table, Value};

use super::file::{Override, UNSET};
use super::relocate::relocate;
use super::tree::{self, NAMED_SECTIONS, Node, Position};
use super::{BASE, Scenario, ScenarioFile};
use crate::base::path::Path;
use crate::base::problem::Problem;

impl ScenarioFile {
    /// The text of a file, to be saved in `folder`, whose base is `scenario`, which was made from `variant`.
    /// The data files that it needs are copied there.
    pub fn rewritten(&self, variant: &str, scenario: &Scenario, folder: &FilePath) -> io::Result<String> {
        match variant {
            BASE => self.changed(self.document(), scenario, folder),
            _ => self.rewritten_alone(variant, scenario, folder),
        }
    }

    /// The same with no variants. They are changes to the old base, so they could undo the new values or clash with them.
    pub fn rewritten_alone(&self, variant: &str, scenario: &Scenario, folder: &FilePath) -> io::Result<String> {
        let mut document = self.document();
        let mut variants = std::mem::take(self.child(document.as_item_mut(), "variant"));
        let expect = std::mem::take(self.child(self.child(&mut variants, variant), "expect"));
        if !expect.is_none() {
            *self.child(document.as_item_mut(), "expect") = expect;
        }
        self.changed(document, scenario, folder)
    }

    /// A table to add at the end of the file: the variant `name`, which is `variant` with `overrides`.
    pub fn as_variant(&self, name: &str, variant: &str, overrides: &[Override]) -> Result<String, Problem> {
        let (scenario, edited) = (self.scenario(variant, overrides)?, self.edited(variant, overrides)?);
        let (origin, mut lines) = (&self.root.origin, vec![format!("[{}]", Path::new(&["variant", name]))]);
        let (unset, set): (Vec<_>, Vec<_>) = scenario.overrides.iter().partition(|change| change.1 == UNSET);
        if !unset.is_empty() {
            lines.push(format!(
                "unset = {}",
                toml_edit::Array::from_iter(unset.iter().map(|change| change.0.to_string()))
            ));
        }
        // A later change may lie inside an earlier one, which TOML cannot say on two lines.
        let mut merged = Node::new(tree::Value::Table(Default::default()), origin);
        for (path, value) in &set {
            merged.set(&path.0, Node::parse_value(value, Position::Verbatim, origin)?);
        }
        let settings = merged.settings(&Path::default()).into_iter().filter(|(path, _)| !path.0.is_empty());
        // A distribution replaces the whole old one, so it needs its unchanged parts too.
        lines.extend(settings.map(|(path, value)| format!("set.{path} = {}", edited.at(&path.0).unwrap_or(value))));
        let own =
            self.root.at(&["variant", variant, "expect"].map(String::from)).filter(|_| merged.get("expect").is_none());
        lines.extend(own.map(|expect| format!("expect = {expect}")));
        Ok(lines.join("\n") + "\n")
    }

    fn document(&self) -> DocumentMut {
        self.text().parse().expect("the file has been read once")
    }

    fn changed(&self, mut document: DocumentMut, scenario: &Scenario, folder: &FilePath) -> io::Result<String> {
        let changes = scenario.overrides.iter().map(|(path, value)| (path, value.as_str()));
        for (path, value) in changes.chain(scenario.idle.iter().map(|path| (path, UNSET))) {
            if let [section, name, ..] = &path.0[..]
                && NAMED_SECTIONS.contains(&section.as_str())
                && let Item::Table(tables) = self.child(document.as_item_mut(), section)
            {
                // An inline table would be printed ahead of the others, and their order decides ties in a run.
                let is_dotted = tables.is_dotted();
                tables.entry(name).or_insert_with(|| {
                    let mut table = Table::new();
                    table.set_dotted(is_dotted);
                    Item::Table(table)
                });
            }
            let slot = path.0.iter().fold(document.as_item_mut(), |item, key| self.child(item, key));
            let decor = slot.as_value().map(|old| old.decor().clone());
            *slot = value.parse::<Value>().ok().filter(|_| value != UNSET).map_or(Item::None, Item::Value);
            slot.as_value_mut().zip(decor).into_iter().for_each(|(new, decor)| *new.decor_mut() = decor);
        }
        // Reports would otherwise take their title from the new file's name.
        if scenario.name.is_empty() && !self.stem.is_empty() {
            *self.child(document.as_item_mut(), "name") = toml_edit::value(&self.stem);
        }
        relocate(&mut document, &self.data, folder)?;
        Ok(document.to_string())
    }

    /// Makes the entry if there is none. Our own keys may have been typed in another letter case.
    fn child<'a>(&self, item: &'a mut Item, key: &str) -> &'a mut Item {
        if let Some(index) = key.parse::<usize>().ok().filter(|&index| item.get(index).is_some()) {
            return &mut item[index];
        }
        if !item.is_table_like() {
            *item = Item::Value(Value::InlineTable(Default::default()));
        }
        let table = item.as_table_like_mut().expect("it has just been made one");
        let is_ours = self.key_names.contains(key);
        let typed = table
            .iter()
            .map(|entry| entry.0)
            .find(|typed| is_ours && !table.contains_key(key) && typed.eq_ignore_ascii_case(key));
        let key = typed.unwrap_or(key).to_string();
        &mut item[&key]
    }
}
