//! Finds the result that a user's text names.

use crate::base::path::Path;
use crate::base::problem::{Origin, Problem};

/// Quotes around a dotted name may be left out where only one reading exists.
pub fn find_result<'a>(
    text: &str,
    known: impl Iterator<Item = &'a Path> + Clone,
    origin: &Origin,
) -> Result<&'a Path, Problem> {
    let path = Path::parse(text).map_err(|message| origin.problem(message))?;
    if let Some(exact) = known.clone().find(|known| **known == path) {
        return Ok(exact);
    }
    let unquoted = path.unquoted();
    let readings: Vec<&Path> = known.clone().filter(|known| known.unquoted().eq_ignore_ascii_case(&unquoted)).collect();
    let unknown = origin.problem(format!("there is no result `{text}`"));
    let sibling = |name| Path(path.0[..path.0.len() - 1].into()).child(name);
    match (&readings[..], path.last()) {
        ([only], _) => Ok(only),
        ([first, second, ..], _) => {
            Err(origin.problem(format!("`{text}` could be {first} or {second}")).help("write one of those"))
        }
        ([], "out_of_order" | "stale_keys") if known.clone().any(|known| *known == sibling("scalings")) => Err(origin
            .problem(format!("`{text}` cannot be measured, because no message has a key there"))
            .help("give a producer `keys`, as in keys = 1000")),
        ([], "utilization") if path.0[0] == "service" => {
            Err(unknown.help("only a service with a `concurrency` has one"))
        }
        ([], "recovery_time") if path.0.len() == 2 => {
            Err(unknown.help("it runs from the end of an event with a `for`"))
        }
        ([], _) => {
            let below: Vec<&str> = known.clone().filter(|known| known.0.starts_with(&path.0)).map(Path::last).collect();
            match below.is_empty() {
                true => Err(unknown.suggest(text, known.map(Path::to_string))),
                false => Err(unknown.help(format!("add one of {}", below.join(", ")))),
            }
        }
    }
}
