//! Holds the docs against the product.

use std::collections::BTreeSet;

use queuelab::brokers;
use queuelab::engine::metrics::blank_results;
use queuelab::scenario::{ScenarioFile, reference};

use crate::support::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(repository().join(name)).unwrap()
}

/// Runs each page's `queuelab` commands in order, in one folder. A TOML block whose first line is `# NAME` is saved
/// as that file, and a command that ends in `# exits N` must exit so. Commands for a real broker are left out.
#[test]
fn every_command_in_the_docs_works() {
    let mut commands = 0;
    for file in files_in("docs", "md").into_iter().chain([repository().join("README.md")]) {
        let desk = Desk::new();
        for data in files_under("scenarios") {
            desk.write(data.strip_prefix(repository()).unwrap().to_str().unwrap(), std::fs::read(&data).unwrap());
        }
        for block in std::fs::read_to_string(&file).unwrap().split("```").skip(1).step_by(2) {
            if let Some((name, _)) = block.strip_prefix("toml\n# ").and_then(|rest| rest.split_once(".toml\n")) {
                desk.write(&format!("{name}.toml"), &block["toml\n".len()..]);
            }
            let script = block.strip_prefix("sh\n").unwrap_or_default().replace("\\\n", " ");
            for line in script.replace("cargo run --release --", "queuelab").lines() {
                if line.starts_with("queuelab ") && !line.starts_with("queuelab live") {
                    let status = line.split_once("# exits ").map_or(0, |(_, status)| status[..1].parse().unwrap());
                    let ran = run_pipeline(&desk, line);
                    assert_eq!(ran.status, status, "{}: {line}\n{}{}", file.display(), ran.out, ran.err);
                    commands += 1;
                }
            }
        }
    }
    assert!(commands > 3);
}

fn run_pipeline(desk: &Desk, line: &str) -> Ran {
    let words = shlex::split(line).unwrap();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let mut redirected = words.split(|word| *word == ">");
    let stages = redirected.next().unwrap().split(|word| *word == "|");
    let start = Ran { status: 0, out: String::new(), err: String::new() };
    let ran = stages.fold(start, |before, stage| desk.run_with_input(&stage[1..], before.out));
    if let Some([file]) = redirected.next() {
        desk.write(file, &ran.out);
    }
    ran
}

/// Each `<!-- keys: TABLES -->` is followed by the keys of those tables. `UPDATE_DOCS=1` writes them there.
#[test]
fn the_scenario_reference_has_every_key_with_its_default() {
    let (dialects, written) = (brokers::dialects(), page("docs/scenario.md"));
    let marked = regex::Regex::new(r"(<!-- keys: (.*) -->\n\n)(?:\|.*\n)*").unwrap();
    let listed =
        Vec::from_iter(marked.captures_iter(&written).flat_map(|found| found.get(2).unwrap().as_str().split(' ')));
    let expected = marked.replace_all(&written, |found: &regex::Captures| {
        found[1].to_string() + &reference::markdown(&dialects, &Vec::from_iter(found[2].split(' ')), &listed)
    });
    for table in dialects.tables().into_iter().filter(|table| !listed.contains(&table.name)) {
        assert!(expected.contains(&format!("| `{}` |", table.rows[0].dotted_name)), "no table for `{}`", table.name);
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(repository().join("docs/scenario.md"), &*expected).unwrap();
    }
    let difference = written.lines().zip(expected.lines()).find(|(written, expected)| written != expected);
    assert!(written == expected, "run this test with UPDATE_DOCS=1 to rewrite docs/scenario.md: {difference:#?}");
}

/// The words in code style under one heading of the results reference.
fn documented_under(reference: &str, owner: &str) -> BTreeSet<String> {
    let is_owners = |section: &&str| [".", "`"].iter().any(|end| section.starts_with(&format!("`{owner}{end}")));
    let section = reference.split("\n## ").find(is_owners).unwrap_or_else(|| panic!("no section on `{owner}`"));
    section.split('`').skip(1).step_by(2).map(String::from).collect()
}

/// Has the results that depend on a setting which few scenarios use.
const RARE: &str = r#"breaker = {}
store.write = "compare-and-set"
[broker]
memory_limit = "1GiB"
[producer.keyed]
to = "jobs"
rate = "1/s"
keys = 10
"#;

#[test]
fn the_results_reference_has_every_result_of_every_broker() {
    let mut files = Vec::from_iter(queuelab::scenario::examples::ALL.iter().map(|example| example.text.to_string()));
    files.push(format!("{SMALL}{RARE}"));
    let (mut kinds, mut results) = (BTreeSet::new(), BTreeSet::new());
    for file in files.iter().map(|text| ScenarioFile::parse(text).unwrap()) {
        for scenario in file.variants().iter().map(|variant| file.scenario(variant, &[]).unwrap()) {
            kinds.insert(scenario.broker.kind.product());
            for path in blank_results(&scenario).unwrap().0.into_keys() {
                let path = &path.0[if path.0[0] == "window" { 2 } else { 0 }..];
                let name = &path[if ["total", "finding"].contains(&&*path[0]) { 1 } else { 2 }..];
                let name = name.iter().map(|part| if part.parse::<u32>().is_ok() { "N" } else { part });
                results.insert((path[0].clone(), Vec::from_iter(name).join(".")));
            }
        }
    }
    assert_eq!(kinds.len(), brokers::ALL.len());

    let (reference, findings) = (page("docs/results.md"), page("docs/findings.md"));
    let in_total = documented_under(&reference, "total");
    let is_documented = |(owner, name): &&(String, String)| {
        let words = documented_under(&reference, owner);
        // The parts of `latency`, `lost_by` and `dead` are listed once, under `total`.
        let by_parts =
            name.split_once('.').is_some_and(|(whole, part)| words.contains(whole) && in_total.contains(part));
        words.contains(name) || by_parts || owner == "finding" && findings.contains(&format!("`{name}`"))
    };
    let missing = Vec::from_iter(results.iter().filter(|result| !is_documented(result)));
    assert!(missing.is_empty(), "not documented: {missing:?}");

    for owner in ["total", "producer", "queue", "consumer", "service"] {
        let section = reference.split("\n## `").find(|section| section.starts_with(owner)).unwrap();
        let rows = section.split("\n## ").next().unwrap().lines().filter_map(|row| row.split('|').nth(1));
        for name in rows.flat_map(|cell| cell.split('`').skip(1).step_by(2)) {
            let exists = results
                .iter()
                .any(|result| result.0 == owner && format!("{}.", result.1).starts_with(&format!("{name}.")));
            assert!(exists, "no scenario has the result `{name}` under `{owner}`");
        }
    }
}

#[test]
fn links_lead_to_files_and_headings_that_exist() {
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let top = ["README.md", "ARCHITECTURE.md", "CHANGELOG.md"].map(|name| repository().join(name));
    for file in files_in("docs", "md").into_iter().chain(top) {
        for found in link.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            let target = if found[1].is_empty() { file.clone() } else { file.with_file_name(&found[1]) };
            let text = std::fs::read_to_string(&target).unwrap_or_else(|_| panic!("{}: {}", file.display(), &found[0]));
            let headings = text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
            let mut anchors =
                headings.map(|(_, title)| title.to_lowercase().replace(['`', '.', '[', ']'], "").replace(' ', "-"));
            let has_heading = found.get(2).is_none_or(|wanted| anchors.any(|anchor| anchor == wanted.as_str()));
            assert!(has_heading, "{}: {}", file.display(), &found[0]);
        }
    }
}
