//! Splits a YAML or a properties file into its documents.

use std::path::Path;

use fancy_regex::Regex;
use java_properties::{LineContent, PropertiesIter};
use serde_json::Value;

use super::Properties;
use crate::base::problem::{Problem, Source};

type Pairs = Vec<(String, String)>;

pub fn extension(source: &Source) -> String {
    Path::new(&source.name).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn is_settings(source: &Source) -> bool {
    matches!(&*extension(source), "yml" | "yaml" | "properties")
}

pub fn documents(source: &Source) -> Result<Vec<Properties>, Problem> {
    let documents = match &*extension(source) {
        "properties" => java(source)?,
        _ => yaml_documents(source)?.iter().map(|document| flattened("", document)).collect(),
    };
    Ok(documents.into_iter().map(|pairs| Properties::new(&source.name, pairs)).collect())
}

fn malformed(source: &Source, format: &str, line: Option<u64>) -> Problem {
    let place = line.map(|line| format!(" at line {line}")).unwrap_or_default();
    Problem::new(format!("{} is not valid {format}{place}", source.name))
        .help("look for tabs, stray characters and repeated keys; the line is not shown, as it may hold a password")
}

pub fn yaml_documents(source: &Source) -> Result<Vec<Value>, Problem> {
    // A file from a source tree has tokens such as `@project.version@`, which Maven fills in and YAML refuses.
    let maven_token = Regex::new(r"(?<=:\s)@([\w.-]+)@").expect("the pattern is valid");
    serde_saphyr::from_multiple(&maven_token.replace_all(&source.text, "$${$1}"))
        .map_err(|error| malformed(source, "YAML", error.location().map(|location| location.line())))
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

/// `#---` starts a document, but not in the middle of a comment.
fn java(source: &Source) -> Result<Vec<Pairs>, Problem> {
    let (lines, mut documents) = (Vec::from_iter(source.text.lines()), vec![Pairs::new()]);
    let mut above = None;
    for line in PropertiesIter::new_with_encoding(source.text.as_bytes(), encoding_rs::UTF_8) {
        let line = line.map_err(|error| malformed(source, "properties text", error.line_number().map(|n| n as u64)))?;
        let written = lines.get(line.line_number() - 1).map_or("", |line| line.trim_end());
        match line.consume_content() {
            LineContent::Comment(_) if matches!(written, "#---" | "!---") && above != written.chars().next() => {
                documents.retain(|document| !document.is_empty());
                documents.push(Pairs::new());
            }
            LineContent::Comment(_) => {
                if documents.len() > 1 {
                    documents.pop_if(|document| document.is_empty());
                }
                above = written.trim_start().chars().next();
            }
            LineContent::KVPair(key, text) => {
                above = None;
                documents.last_mut().expect("one is open").push((key, text));
            }
        }
    }
    Ok(documents)
}
