//! Scenarios with known answers. Each file's first comment says where its numbers come from.

use crate::support::*;

fn assert_passes(file: &str) {
    let ran = Desk::new().run(&["run", file, "--json"]);
    for variant in ran.json()["variants"].as_array().unwrap() {
        assert!(!variant["checks"].as_array().unwrap().is_empty(), "{file} checks nothing");
        assert_eq!(variant["passed"], true, "{file} {}: {:#}", variant["name"], variant["checks"]);
    }
    assert_eq!(ran.status, 0);
}

/// The first line of a case says when it holds:
///
/// | Line | It holds when |
/// |---|---|
/// | `# exit 2\|3: WORD` | `run` exits with one of those, and its error has that word |
/// | `# plan ARGS -> VALUES` | `plan` answers those values |
/// | `# chance P` | `uncertainty.chance` is within 0.1 of P |
/// | `# fix` | `fix` answers, and `fixed.toml` meets `expect` on another seed |
/// | `# memory MB: COMMAND ARGS` | The command succeeds with no more memory than that |
/// | Any other | `run` meets `expect` in every variant |
fn assert_holds(file: &str) {
    let text = std::fs::read_to_string(file).unwrap();
    let line = text.lines().next().unwrap();
    if let Some(wanted) = line.strip_prefix("# exit ") {
        let (statuses, word) = wanted.split_once(": ").unwrap_or((wanted, ""));
        let ran = Desk::new().run(&["run", file]);
        assert!(statuses.contains(&ran.status.to_string()), "{file}: {} {}", ran.status, ran.err);
        assert!(ran.err.contains(word) && ran.err.len() < 2000, "{file}: {}", ran.err);
    } else if let Some((options, value)) = line.strip_prefix("# plan ").and_then(|rest| rest.split_once(" -> ")) {
        let json =
            Desk::new().run(&Vec::from_iter(["plan", file, "--json"].into_iter().chain(options.split(' ')))).json();
        let answer = Vec::from_iter(json["answer"].as_object().unwrap().values().map(|value| value.to_string()));
        assert_eq!(answer.join(" "), value, "{file}: {:#}", json["variants"][0]["tried"]);
    } else if let Some(wanted) = line.strip_prefix("# chance ") {
        let found = Desk::new().run(&["run", file, "--json"]).json()["variants"][0]["uncertainty"].take();
        assert!((found["chance"].as_f64().unwrap() - wanted.parse::<f64>().unwrap()).abs() <= 0.1, "{file}: {found:#}");
    } else if let Some((megabytes, command)) = line.strip_prefix("# memory ").and_then(|rest| rest.split_once(": ")) {
        let script = format!("ulimit -d $(({megabytes} * 1024)) && exec \"$0\" {command} \"$1\" --jobs 2");
        let desk = Desk::new();
        let mut shell = std::process::Command::new("sh");
        let output =
            shell.current_dir(desk.path("")).args(["-c", &script, env!("CARGO_BIN_EXE_queuelab"), file]).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{file}: {}", String::from_utf8_lossy(&output.stderr));
    } else if line == "# fix" {
        let desk = Desk::new();
        let json = desk.run(&["fix", file, "--json", "--out", "out"]).json();
        assert!(json["answer"].is_object(), "{file}: {:#}", json["remedies"]);
        let ran = desk.run(&["run", "out/fixed.toml", "--seed", "4711"]);
        assert_eq!(ran.status, 0, "{file}: {}{}", ran.out, ran.err);
    } else {
        assert_passes(file);
    }
}

fn assert_all_hold(folder: &str) {
    files_in(folder, "toml").iter().for_each(|file| assert_holds(file.to_str().unwrap()));
}

#[test]
fn queueing_theory_and_measured_rabbitmq() {
    assert_all_hold("tests/cases/core");
}

#[test]
fn the_on_call_playbook() {
    assert_all_hold("tests/cases/playbook");
}

#[test]
fn kafka_and_rocketmq() {
    assert_all_hold("tests/cases/logs");
}

#[test]
fn built_in_scenarios_teach_what_they_claim() {
    assert_all_hold("scenarios");
}

#[test]
fn plans_gates_intervals_and_defaults() {
    assert_all_hold("tests/cases/answers");
}

#[test]
fn causes_and_their_fixes() {
    assert_all_hold("tests/cases/diagnosis");
}

#[test]
fn deploys_lost_zones_and_clusters() {
    assert_all_hold("tests/cases/operations");
}

#[test]
fn fleets_and_chances() {
    assert_all_hold("tests/cases/questions");
}

#[test]
fn bad_and_extreme_files() {
    assert_all_hold("tests/cases/bad");
}
