//! Holds the JSON Schema against the reader.

use std::collections::BTreeSet;

use queuelab::brokers::{self, log};
use queuelab::scenario::types::Syntax;
use queuelab::scenario::variable::{Owner, Variable};
use queuelab::scenario::{BASE, Dialect, Dialects, Kind, Override, ScenarioFile, keys, reference, tree};
use serde_json::{Value, json};

use crate::support::*;

fn assert_described(schema: &Value) {
    for (key, setting) in schema["properties"].as_object().into_iter().flatten() {
        assert!(setting["description"].as_str().is_some_and(|text| !text.is_empty() && !text.contains("](")), "{key}");
        assert_described(setting);
        assert_described(&setting["additionalProperties"]);
    }
}

#[test]
fn the_schema_describes_every_key() {
    let schema = Desk::new().run(&["schema"]).json();
    assert_described(&schema);
    let section = |name: &str| &schema["properties"][name]["additionalProperties"]["properties"];
    assert_eq!(section("queue")["type"]["enum"], json!(["classic", "quorum"]));
    assert_eq!(section("consumer")["retry"]["properties"]["budget"]["properties"]["tokens"]["default"], 10);
    assert_eq!(section("consumer")["retry"]["additionalProperties"], false);
    assert!(section("event")["replay"]["properties"]["rate"]["properties"].is_null());
}

/// Every table that has a choice is in use here.
const RABBITMQ: &str = r#"duration = "10s"
exchange.x = { type = "delayed" }
exchange.h = { type = "headers" }
queue.x = { type = "quorum", max_length = 10, dead_letter = "dead", bind = [{ exchange = "h", headers = { a = 1 } }] }
queue.y = {}
queue.dead = {}
producer.x = { to = "x", rate = "1/s", keys = 5 }
service.x = {}
event.x = { at = "1s", for = "1s", fail_node = { node = 0 } }
[consumer.x]
from = ["x", "y"]
prefetch = 1
retry = { attempts = 2, via = "sleep" }
store = { write = "compare-and-set" }
autoscale = { max = 2, target = 1 }
"#;
const KAFKA: &str = r#"duration = "10s"
broker.kind = "kafka"
topic.x = { partitions = 1 }
producer.x = { to = "x", rate = "1/s", keys = 5 }
consumer.x = { from = "x" }
"#;

#[test]
fn the_choices_offered_are_those_that_the_reader_takes() {
    let dialects = brokers::dialects();
    for table in dialects.tables() {
        for row in dialects.rows(table).into_iter().filter(|row| !reference::choices(&dialects, row).is_empty()) {
            let key = row.name;
            let path = match table.name {
                "broker" => format!("broker.{key}"),
                "bind" => format!("queue.x.bind.0.{key}"),
                inner @ ("retry" | "store" | "breaker" | "autoscale") => format!("consumer.x.{inner}.{key}"),
                "fail_node" => format!("event.x.fail_node.{key}"),
                section => format!("{section}.x.{key}"),
            };
            let is_rabbitmq = dialects.default_dialect().rows(table).any(|own| own.is(row));
            let file = ScenarioFile::parse(if is_rabbitmq { RABBITMQ } else { KAFKA }).unwrap();
            let problem =
                file.scenario(BASE, &[Override::parse("--set", &format!("{path}=zzz")).unwrap()]).unwrap_err();
            let listed = problem.hints.iter().find_map(|hint| hint.strip_prefix("the choices are "));
            let listed = BTreeSet::from_iter(listed.unwrap_or_else(|| panic!("{path}: {problem}")).split(", "));
            assert_eq!(listed, BTreeSet::from_iter(reference::choices(&dialects, row)), "{path}");
        }
    }
}

#[test]
fn every_declared_key_can_be_reached() {
    let dialects = brokers::dialects();
    let tables = dialects.tables();
    for added in dialects.all().iter().flat_map(|dialect| dialect.keys) {
        assert!(tables.iter().any(|table| table.name == added.name), "there is no table `{}`", added.name);
    }
    let changeable = Vec::from_iter(Owner::ALL.into_iter().flat_map(|owner| Variable::all(&dialects, owner, 0)));
    for row in tables.iter().flat_map(|table| dialects.rows(table)).filter(|row| row.locate.is_some()) {
        assert!(changeable.iter().any(|variable| variable.is(row)), "no event can reach {row:?}");
    }
    // The tree is built before the dialect is known, so it has its own list of sections.
    let sections =
        dialects.rows(&keys::top::TABLE).into_iter().filter(|row| matches!(row.syntax(), Syntax::NamedTables(_)));
    assert_eq!(BTreeSet::from_iter(sections.map(|row| row.name)), tree::NAMED_SECTIONS.iter().copied().collect());
}

#[test]
fn a_dialect_with_no_keys_of_its_own_is_one_line() {
    static PLAIN: Dialect = log::settings::dialect(Kind::new("plain", "Plain"));
    let read = |text: &str| {
        let dialects = Dialects::new(brokers::dialects().all().iter().copied().chain([&PLAIN]));
        ScenarioFile::parse_in(dialects, &text.replace("kafka", "plain")).unwrap().scenario(BASE, &[])
    };
    let scenario = read(KAFKA).unwrap();
    assert_eq!((scenario.broker.to_string().as_str(), scenario.topics.len()), ("Plain", 1));
    let problem = read(&KAFKA.replace("from =", "commit = 'auto', from =")).unwrap_err();
    assert_eq!(problem.message, "consumer.x.commit: Plain has no such setting");
}
