//! The rules of ARCHITECTURE.md that a compiler does not enforce.

use std::collections::BTreeMap;

use crate::support::*;

/// Each may use only itself and those before it.
const LAYERS: [&str; 10] =
    ["base", "recorded", "scenario", "results", "engine", "brokers", "analysis", "study", "report", "serve"];
const BROKERS: [&str; 3] = ["rabbitmq", "kafka", "rocketmq"];

/// Each source file's path below `src`, with its code but not its comments or its unit tests.
fn sources() -> impl Iterator<Item = (String, String)> {
    files_in("src", "rs").into_iter().map(|file| {
        let text = std::fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
        let name = file.strip_prefix(repository().join("src")).unwrap().to_str().unwrap().replace('\\', "/");
        (name, Vec::from_iter(code.filter(|line| !line.trim_start().starts_with("//"))).join("\n"))
    })
}

#[test]
fn a_layer_uses_only_those_before_it() {
    for (name, code) in sources() {
        let Some(own) = LAYERS.iter().position(|layer| name.starts_with(&format!("{layer}/"))) else { continue };
        assert!(!code.contains("crate::{"), "{name} hides the layers that it uses");
        for later in &LAYERS[own + 1..] {
            assert!(!code.contains(&format!("crate::{later}")), "{name} uses {later}");
        }
    }
    assert!(sources().filter(|(name, _)| !name.contains('/')).count() <= 6);
}

#[test]
fn only_the_list_of_brokers_names_one_outside_its_folder() {
    for (name, code) in sources().filter(|(name, _)| name != "brokers/mod.rs") {
        for broker in BROKERS.iter().filter(|broker| !name.starts_with(&format!("brokers/{broker}/"))) {
            for mention in [format!("{broker}::"), format!("::{broker}"), format!("\"{broker}\"")] {
                assert!(!code.to_lowercase().contains(&mention), "{name} has {mention}");
            }
        }
        let compares_kinds = ["broker.kind ==", "broker.kind !=", "match scenario.broker.kind", "kind.name() =="];
        assert!(!compares_kinds.iter().any(|test| code.contains(test)), "{name} tests the kind of broker");
    }
}

#[test]
fn no_two_core_types_share_a_name() {
    let mut homes = BTreeMap::new();
    let is_core =
        |name: &str| ["base/", "scenario/", "results/", "engine/"].iter().any(|layer| name.starts_with(layer));
    for (name, code) in sources().filter(|(name, _)| is_core(name)) {
        let declared = code.lines().filter_map(|line| {
            ["pub struct ", "pub enum ", "pub trait "].iter().find_map(|kind| line.strip_prefix(kind))
        });
        for declaration in declared {
            let own = declaration.split(|c: char| !c.is_alphanumeric()).next().unwrap().to_string();
            homes.entry(own).or_insert_with(Vec::new).push(name.clone());
        }
    }
    homes.retain(|_, files| files.len() > 1);
    assert!(homes.is_empty(), "{homes:?}");
}
