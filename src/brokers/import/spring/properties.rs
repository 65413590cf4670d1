//! A table of properties, with Spring's relaxed names and its `${NAME:default}` references.

use indexmap::IndexMap;

use super::types::PropertyType;
use crate::base::problem::Problem;

/// References that one value may need, which also ends a loop of them.
const REFERENCES_MAX: usize = 20;

#[derive(Clone)]
struct Property {
    key: String,
    text: String,
    file: String,
    is_used: bool,
}

/// By their relaxed keys.
#[derive(Clone, Default)]
pub struct Properties(IndexMap<String, Property>);

pub struct Found<T> {
    pub value: Option<T>,
    /// Whether the environment supplies the value, and the files have no default for it.
    pub is_unknown: bool,
    /// Where the value comes from.
    pub remark: String,
}

impl<T> Found<T> {
    pub fn is_stated(&self) -> bool {
        self.value.is_some() || self.is_unknown
    }
}

/// Spring takes kebab, camel and snake case alike, and also the spelling of an environment variable.
fn relaxed(key: &str) -> String {
    key.trim().to_lowercase().replace(['-', '_', '.', '[', ']'], "")
}

impl Properties {
    pub fn new(file: &str, pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let property =
            |(key, text): (String, String)| (relaxed(&key), Property { key, text, file: file.into(), is_used: false });
        Self(pairs.into_iter().map(property).collect())
    }

    pub fn override_with(&mut self, later: &Self) {
        self.0.extend(later.0.clone());
    }

    /// The items of `a,b`, or of `KEY[0]`, `KEY[1]` and so on.
    pub fn list(&self, key: &str) -> Vec<String> {
        let numbered = (0..).map_while(|index| self.0.get(&relaxed(&format!("{key}{index}"))));
        let texts =
            self.0.get(&relaxed(key)).into_iter().chain(numbered).filter_map(|property| self.expand(&property.text));
        let items = |text: String| Vec::from_iter(text.split(',').map(|item| item.trim().to_string()));
        texts.flat_map(items).filter(|item| !item.is_empty()).collect()
    }

    /// Replaces each `${NAME}` or `${NAME:default}`, innermost first.
    fn expand(&self, text: &str) -> Option<String> {
        let mut text = text.to_string();
        for _ in 0..REFERENCES_MAX {
            let Some((before, rest)) = text.rsplit_once("${") else { return Some(text.trim().into()) };
            let (reference, after) = rest.split_once('}')?;
            let (name, default) = reference.split_once(':').map_or((reference, None), |(name, d)| (name, Some(d)));
            let value = self.0.get(&relaxed(name)).map(|property| property.text.as_str()).or(default)?;
            text = format!("{before}{value}{after}");
        }
        None
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(&relaxed(key))
    }

    pub fn take<T>(&mut self, key: &str, (what, parse): PropertyType<T>) -> Result<Found<T>, Problem> {
        let name = match key.rsplit_once(".properties.") {
            _ if !key.starts_with("spring.") => key.into(),
            Some((_, name)) => name.into(),
            None => format!("Spring's {}", key.rsplit('.').next().unwrap_or(key)),
        };
        let unset = Found { value: None, is_unknown: false, remark: format!("the default of {name}") };
        let Some(property) = self.0.get_mut(&relaxed(key)) else { return Ok(unset) };
        property.is_used = true;
        let Property { key, text, file, .. } = property.clone();
        let remark = if text.contains("${") { format!("{name}, unless the environment sets it") } else { name.clone() };
        match self.expand(&text).as_deref() {
            None => Ok(Found { is_unknown: true, remark: format!("the environment sets {name}"), ..unset }),
            Some("") => Ok(unset),
            Some(text) => match parse(text) {
                None => Err(Problem::new(format!("{file}: {key} must be {what}"))),
                value => Ok(Found { value, is_unknown: false, remark }),
            },
        }
    }

    /// Takes all of `keys`, and gives the first that is set.
    pub fn take_first<T>(&mut self, keys: &[String], kind: PropertyType<T>) -> Result<Found<T>, Problem> {
        let mut found = keys.iter().map(|key| self.take(key, kind)).collect::<Result<Vec<_>, _>>()?;
        Ok(found.swap_remove(found.iter().position(Found::is_stated).unwrap_or(keys.len() - 1)))
    }

    /// The keys that start with `prefix`, as they were written, each with whether something took it.
    pub fn under(&self, prefix: &str) -> impl Iterator<Item = (&str, bool)> + use<'_> {
        let prefix = relaxed(prefix);
        let below = self.0.iter().filter(move |(key, _)| key.starts_with(&prefix));
        below.map(|(_, property)| (property.key.as_str(), property.is_used))
    }

    /// The keys under `prefix` that nothing took, in backticks.
    pub fn unused(&self, prefix: &str) -> Vec<String> {
        self.under(prefix).filter(|key| !key.1).map(|key| format!("`{}`", key.0)).collect()
    }
}
