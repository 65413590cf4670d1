//! Holds the docs against the product.

use queuelab::brokers;
use queuelab::scenario::reference;

use crate::support::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(repository().join(name)).unwrap()
}

/// Runs each page's `queuelab` commands in order, in one folder. A TOML block whose first line is `# NAME` is saved
/// as that file, and a command that ends in `# exits N` must exit so. Commands for a real broker are left out.
#[test]
fn every_command_in_the_docs_works() {
    let (mut commands, mut live) = (0, 0);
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
                live += usize::from(line.starts_with("queuelab live"));
            }
        }
    }
    // A command that the lines above fail to see would otherwise drop out of this test unnoticed.
    assert_eq!((commands, live), (62, 6));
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

#[test]
fn links_lead_to_files_and_headings_that_exist() {
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let top = ["README.md", "ARCHITECTURE.md", "CHANGELOG.md"].map(|name| repository().join(name));
    for file in files_in("docs", "md").into_iter().chain(top) {
        for found in link.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            let target = if found[1].is_empty() { file.clone() } else { file.with_file_name(&found[1]) };
            let bytes = std::fs::read(&target).unwrap_or_else(|_| panic!("{}: {}", file.display(), &found[0]));
            let text = String::from_utf8_lossy(&bytes);
            let headings = text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
            let mut anchors = headings
                .map(|(_, title)| title.to_lowercase().replace(['`', '.', ',', '\'', '[', ']'], "").replace(' ', "-"));
            let has_heading = found.get(2).is_none_or(|wanted| anchors.any(|anchor| anchor == wanted.as_str()));
            assert!(has_heading, "{}: {}", file.display(), &found[0]);
        }
    }
}
