//! Looks up one setting of a file by its path.

use super::file::resolve;
use super::keys::top;
use super::tree::{NAMED_SECTIONS, Node};
use super::{Dialect, Override, Scenario, ScenarioFile};
use crate::base::path::Path;
use crate::base::problem::{Origin, Problem};

impl ScenarioFile {
    /// The setting, or the table of settings, that the text of `origin` names. It need not be written in the file.
    pub fn find_setting(
        &self,
        (variant, overrides): (&str, &[Override]),
        dialect: &Dialect,
        origin: &Origin,
    ) -> Result<Path, Problem> {
        let root = self.edited(variant, overrides)?;
        let path = resolve(&root, &self.key_names, &origin.source.text, origin)?.0;
        let unknown = |part: &str, known: Vec<&str>| {
            Err(origin.problem(format!("there is no setting `{path}`")).suggest(part, known))
        };
        let mut table = Some(&top::TABLE);
        for (depth, part) in path.0.iter().enumerate() {
            let (above, is_written) = (root.at(&path.0[..depth]), root.at(&path.0[..=depth]).is_some());
            if depth == 1 && NAMED_SECTIONS.contains(&path.0[0].as_str()) {
                if !is_written {
                    let names = above.and_then(Node::entries).into_iter().flat_map(|entries| entries.keys());
                    return unknown(part, names.map(String::as_str).collect());
                }
                continue;
            }
            let rows = Vec::from_iter(table.into_iter().flat_map(|table| dialect.rows(table)));
            match rows.iter().find(|row| row.name == part) {
                Some(row) => table = row.inner(),
                // An item of a list, or a part of one value.
                None if is_written => {}
                None => return unknown(part, rows.iter().map(|row| row.name).collect()),
            }
        }
        Ok(path)
    }

    /// The value, as TOML, of each of `paths` that is written or has a listed default. `scenario` is the variant's.
    pub fn values_at(
        &self,
        (variant, overrides): (&str, &[Override]),
        scenario: &Scenario,
        paths: impl Iterator<Item = Path>,
    ) -> Result<Vec<(Path, String)>, Problem> {
        let root = self.edited(variant, overrides)?;
        let value = |path: Path| match root.at(&path.0) {
            Some(node) => Some((path, node.to_string())),
            None => scenario.defaults.iter().find(|default| default.0 == path).cloned(),
        };
        Ok(paths.filter_map(value).collect())
    }
}
