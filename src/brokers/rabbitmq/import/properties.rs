//! Spring's settings files, as one table of properties. No value is ever quoted in a message.

use std::path::Path;
use std::sync::Arc;

use fancy_regex::Regex;
use indexmap::{IndexMap, IndexSet};
use java_properties::PropertiesIter;
use serde_json::Value;

use crate::base::problem::{Problem, Source};

/// References that one value may need, which also ends a loop of them.
const REFERENCES_MAX: usize = 20;

pub enum Format {
    Yaml,
    Properties,
}

impl Format {
    pub fn of(source: &Source) -> Option<Self> {
        match Path::new(&source.name).extension()?.to_str()?.to_lowercase().as_str() {
            "yml" | "yaml" => Some(Self::Yaml),
            "properties" => Some(Self::Properties),
            _ => None,
        }
    }
}

#[derive(Clone)]
struct Property {
    key: String,
    text: String,
    file: String,
    is_used: bool,
}

/// By their relaxed keys.
#[derive(Default)]
pub struct Properties(IndexMap<String, Property>);

pub struct Found<T> {
    pub value: Option<T>,
    /// Whether the environment supplies the value, and the files have no default for it.
    pub is_unknown: bool,
    /// Where the value comes from.
    pub remark: String,
}

/// Spring takes kebab, camel and snake case alike.
fn relaxed(key: &str) -> String {
    key.trim().to_lowercase().replace(['-', '_'], "")
}

impl Properties {
    /// The documents for no profile or for an active one, if any source is a Spring file.
    pub fn read(sources: &[Arc<Source>], ignored: &mut IndexSet<String>) -> Result<Option<Self>, Problem> {
        let mut documents = Vec::new();
        for (source, format) in sources.iter().filter_map(|source| Some((source, Format::of(source)?))) {
            let found = match format {
                Format::Yaml => yaml(source)?,
                Format::Properties => java(source)?,
            };
            if !found.iter().flatten().any(|(key, _)| relaxed(key).starts_with("spring.rabbitmq.")) {
                ignored.insert(format!("{}: it sets nothing under spring.rabbitmq", source.name));
            }
            let property = |(key, text): (String, String)| {
                (relaxed(&key), Property { key, text, file: source.name.clone(), is_used: false })
            };
            documents.extend(found.into_iter().map(|pairs| Self(pairs.into_iter().map(property).collect())));
        }
        if sources.iter().all(|source| Format::of(source).is_none()) {
            return Ok(None);
        }
        let common = documents.iter().filter(|document| document.profiles().is_empty());
        let active = Self(common.flat_map(|document| document.0.clone()).collect()).list("spring.profiles.active");
        let is_active =
            |name: &str| active.iter().any(|active| active == name) || (active.is_empty() && name == "default");
        let is_met = |term: &str| term.strip_prefix('!').map_or(is_active(term), |name| !is_active(name.trim()));
        let holds = |profile: &String| profile.split('|').any(|all| all.split('&').map(str::trim).all(is_met));
        let mut merged = Self::default();
        for document in documents {
            let profiles = document.profiles();
            if let Some(nested) = profiles.iter().find(|profile| profile.contains('(')) {
                ignored.insert(format!("the Spring profile `{nested}`: expressions with brackets are not read"));
            } else if profiles.is_empty() || profiles.iter().any(holds) {
                merged.0.extend(document.0);
            } else {
                let profiles = profiles.join(", ");
                ignored.insert(format!("the Spring profile `{profiles}`, which spring.profiles.active does not name"));
            }
        }
        Ok(Some(merged))
    }

    fn profiles(&self) -> Vec<String> {
        [self.list("spring.config.activate.on-profile"), self.list("spring.profiles")].concat()
    }

    fn list(&self, key: &str) -> Vec<String> {
        let text = self.0.get(&relaxed(key)).and_then(|property| self.expand(&property.text)).unwrap_or_default();
        text.split(',').map(|item| item.trim().to_string()).filter(|item| !item.is_empty()).collect()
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

    pub fn take<T>(&mut self, key: &str, (what, parse): (&str, fn(&str) -> Option<T>)) -> Result<Found<T>, Problem> {
        let name = key.splitn(5, '.').last().unwrap_or(key);
        let unset = Found { value: None, is_unknown: false, remark: format!("Spring's default {name}") };
        let Some(property) = self.0.get_mut(&relaxed(key)) else { return Ok(unset) };
        property.is_used = true;
        let Property { key, text, file, .. } = property.clone();
        let remark = match text.contains("${") {
            true => format!("Spring's {name}, unless the environment sets it"),
            false => format!("Spring's {name}"),
        };
        match self.expand(&text).map(|text| text.to_lowercase()).as_deref() {
            None => Ok(Found { is_unknown: true, remark: format!("the environment sets {name}"), ..unset }),
            Some("") => Ok(unset),
            Some(text) => match parse(text) {
                None => Err(Problem::new(format!("{file}: {key} must be {what}"))),
                value => Ok(Found { value, is_unknown: false, remark }),
            },
        }
    }

    /// The keys under `prefix` that nothing took.
    pub fn unused(&self, prefix: &str) -> impl Iterator<Item = &str> {
        let below = self.0.iter().filter(move |(key, property)| key.starts_with(prefix) && !property.is_used);
        below.map(|(_, property)| property.key.as_str())
    }
}

type Pairs = Vec<(String, String)>;

fn malformed(source: &Source, format: &str, line: Option<u64>) -> Problem {
    let place = line.map(|line| format!(" at line {line}")).unwrap_or_default();
    Problem::new(format!("{} is not valid {format}{place}", source.name))
        .help("look for tabs, stray characters and repeated keys; the line is not shown, as it may hold a password")
}

fn yaml(source: &Source) -> Result<Vec<Pairs>, Problem> {
    // A file from a source tree has tokens such as `@project.version@`, which Maven fills in and YAML refuses.
    let maven_token = Regex::new(r"(?<=:\s)@([\w.-]+)@").expect("the pattern is valid");
    let documents: Vec<Value> = serde_saphyr::from_multiple(&maven_token.replace_all(&source.text, "$${$1}"))
        .map_err(|error| malformed(source, "YAML", error.location().map(|location| location.line())))?;
    Ok(documents.iter().map(|document| flattened("", document)).collect())
}

fn flattened(key: &str, value: &Value) -> Pairs {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let text = match value {
        Value::Object(entries) => {
            let dot = if key.is_empty() { "" } else { "." };
            return entries.iter().flat_map(|(name, value)| flattened(&format!("{key}{dot}{name}"), value)).collect();
        }
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(","),
        Value::Null => String::new(),
        _ => plain(value),
    };
    vec![(key.into(), text)]
}

fn java(source: &Source) -> Result<Vec<Pairs>, Problem> {
    let mut documents = vec![Pairs::new()];
    for line in PropertiesIter::new_with_encoding(source.text.as_bytes(), encoding_rs::UTF_8) {
        let line = line.map_err(|error| malformed(source, "properties text", error.line_number().map(|n| n as u64)))?;
        match line.consume_content() {
            java_properties::LineContent::Comment(text) if text.trim() == "---" => documents.push(Pairs::new()),
            java_properties::LineContent::Comment(_) => {}
            java_properties::LineContent::KVPair(key, text) => {
                documents.last_mut().expect("one is open").push((key, text))
            }
        }
    }
    Ok(documents)
}
