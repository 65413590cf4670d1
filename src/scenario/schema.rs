//! A JSON Schema for editors, made from the keys' rows.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::key::{KeyRow, KeyTable};
use super::types::Syntax;
use super::{Dialects, keys, reference};

/// No key is required, since a variant or `--set` may supply it.
pub fn json_schema(dialects: &Dialects) -> Value {
    let mut schema = table(dialects, &keys::top::TABLE);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("queuelab scenario");
    schema["type"] = json!("object");
    schema
}

/// This constrains tables only, so it leaves room for short forms such as `keys = 1000`.
fn table(dialects: &Dialects, keys: &'static KeyTable) -> Value {
    let (rows, mut properties) = (dialects.rows(keys), Map::new());
    for row in &rows {
        // Two brokers may each have a key of this name.
        let namesakes = rows.iter().filter(|other| other.name == row.name);
        let only_on = reference::only_on(dialects, keys, |other| other.name == row.name).map(|text| text + ".");
        let paragraphs = Vec::from_iter(namesakes.map(|row| description(dialects, row)).chain(only_on));
        let schema = properties.entry(row.name).or_insert_with(|| setting(dialects, row));
        schema["description"] = json!(paragraphs.join("\n\n"));
    }
    json!({ "properties": properties, "additionalProperties": false })
}

fn setting(dialects: &Dialects, row: &KeyRow) -> Value {
    let mut schema = match row.syntax() {
        Syntax::NamedTables(keys) => {
            let mut named = table(dialects, keys);
            named["type"] = json!("object");
            json!({ "type": "object", "additionalProperties": named })
        }
        // One item may stand for a list of one, and `set` reaches an item by its number.
        Syntax::Tables(keys) => {
            let item = table(dialects, keys);
            let mut list = item.clone();
            list["patternProperties"] = json!({ "^[0-9]+$": item });
            list["items"] = item;
            list
        }
        Syntax::Table(keys) => table(dialects, keys),
        Syntax::Settings => json!({ "allOf": [{ "$ref": "#" }] }),
        Syntax::OpenChoice(words) => json!({ "anyOf": [{ "enum": words }, { "type": ["string", "number"] }] }),
        Syntax::Choice(_) | Syntax::BrokerKind => json!({ "enum": reference::choices(dialects, row) }),
        Syntax::Value => json!({}),
    };
    if let Some(default) = reference::default(dialects, row) {
        schema["default"] = json!(default.parse::<toml::Value>().expect("defaults are TOML"));
        if schema["default"].is_boolean() {
            schema["type"] = json!("boolean");
        }
    }
    schema
}

/// Without the links, which lead nowhere from an editor.
pub(super) fn description(dialects: &Dialects, row: &KeyRow) -> String {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[([^\]]+)\]\([^)]+\)").expect("the pattern is valid"));
    let default = match reference::default_in_words(dialects, row).as_str() {
        "" => String::new(),
        "required" => " Required.".into(),
        default => format!(" Default: {default}."),
    };
    let meaning = reference::meaning(dialects, row);
    LINK.replace_all(&format!("{}.{default}", meaning.trim_end_matches('.')), "$1").into()
}
