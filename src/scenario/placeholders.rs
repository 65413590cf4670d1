//! The settings that still have the values that were invented for them.

use super::file::{KeyNames, resolve};
use super::keys::top;
use super::tree::Node;
use crate::base::path::Path;
use crate::base::problem::Problem;

/// Each with its value as TOML.
pub fn in_force(root: &Node, key_names: &KeyNames) -> Result<Vec<(Path, String)>, Problem> {
    let Some(table) = root.get(top::PLACEHOLDERS.name) else { return Ok(Vec::new()) };
    let example = "write \"producer.NAME.rate\" = \"10/s\" under [placeholders]";
    let entries = table.entries().ok_or_else(|| table.problem("`placeholders` must be a table").help(example))?;
    let mut found = Vec::new();
    for (key, invented) in entries {
        let path = resolve(root, key_names, key, &invented.key_origin)?.0;
        if path.0.len() == 1 && invented.entries().is_some() {
            return Err(invented.key_origin.problem("the path of a placeholder needs quotes").help(example));
        }
        let value = root.at(&path.0).map(Node::to_string);
        found.extend(value.filter(|value| *value == invented.to_string()).map(|value| (path, value)));
    }
    Ok(found)
}
