//! `fix` finds the change that cures a scenario, and is honest when there is none.

use serde_json::{Value, json};

use crate::support::*;

/// Two threads' worth of work arrives for one. Keys appended to it land in the consumer's table.
const OVERLOADED: &str = r#"duration = "2m"
[queue.jobs]
[producer.app]
to = "jobs"
rate = "40/s" # at noon
[consumer.worker]
from = "jobs"
prefetch = 1
processing = "50ms"
"#;

fn expecting(condition: &str, scenario: &str) -> String {
    format!("expect = [\"{condition}\"]\n{scenario}")
}

/// Runs `fix` into `out`. If there is an answer, `fixed.toml` must give the same results as the trial did.
fn fix(desk: &Desk, scenario: &str, options: &[&str]) -> Value {
    let ran = desk.write("s.toml", scenario).run(&[&["fix", "s.toml", "--json", "--out", "out"], options].concat());
    let json = ran.json();
    assert_eq!(ran.status, i32::from(json["passed"] == false));
    assert!(json["trials"].as_u64().unwrap() <= 105, "{}", json["trials"]);
    assert_eq!(desk.path("out/fixed.toml").exists(), !json["answer"].is_null());
    if !json["answer"].is_null() {
        assert_eq!(desk.run(&["run", "out/fixed.toml", "--json"]).results(), json["variants"][1]["results"]);
    }
    json
}

fn remedies(json: &Value) -> impl Iterator<Item = &Value> {
    json["remedies"].as_array().unwrap().iter()
}

#[test]
fn a_healthy_system_has_nothing_to_fix() {
    let desk = Desk::new();
    let json = fix(&desk, SMALL, &[]);
    assert_eq!([&json["passed"], &json["answer"], &json["trials"]], [&json!(true), &Value::Null, &json!(1)]);
    assert!(desk.run(&["fix", "s.toml"]).out.contains("There is nothing to fix"));
}

#[test]
fn it_finds_the_smallest_size_and_says_it_in_the_users_terms() {
    let desk = Desk::new();
    let json = fix(&desk, &expecting("total.latency.p99 < 2s", OVERLOADED), &["--keep", "consumer.worker.threads"]);
    assert_eq!(json["answer"], json!({ "consumer.worker.instances": 3 }));
    for page in ["out/report.html", "out/report.md"].map(|name| desk.read(name)) {
        for words in ["To meet the target, add instances", "--set consumer.worker.instances=3", "replicas"] {
            assert!(page.contains(words), "{words}");
        }
    }
    let fixed = desk.read("out/fixed.toml");
    assert!(fixed.contains("# at noon") && fixed.contains("expect = [\"total.latency.p99 < 2s\"]"), "{fixed}");
}

#[test]
fn where_expect_asserts_the_damage_the_findings_must_go() {
    let json = fix(&Desk::new(), &expecting("total.latency.p99 > 10s", OVERLOADED), &[]);
    assert_eq!([&json["goal"], &json["passed"]], [&json!("findings"), &json!(true)]);
    assert_eq!(json["variants"][1]["findings"], json!([]));
}

#[test]
fn a_busy_system_with_no_finding_gets_capacity() {
    let json = fix(&Desk::new(), &expecting("total.latency.p99 < 150ms", &OVERLOADED.replace("40/s", "12/s")), &[]);
    assert_eq!(json["variants"][0]["findings"], json!([]));
    assert_eq!(json["variants"][1]["passed"], true);
}

#[test]
fn two_causes_take_two_remedies() {
    let second = "[queue.mail]\n[producer.site]\nto = 'mail'\nrate = '20/s'\n[consumer.sender]\nfrom = 'mail'\nprefetch = 1\nprocessing = '80ms'";
    let json = fix(&Desk::new(), &expecting("total.latency.p99 < 2s", &format!("{OVERLOADED}{second}")), &[]);
    let answer = json["answer"].to_string();
    assert!(answer.contains("consumer.worker.") && answer.contains("consumer.sender."), "{answer}");
}

#[test]
fn it_says_so_when_nothing_cures_and_takes_back_an_earlier_answer() {
    let desk = Desk::new();
    fix(&desk, OVERLOADED, &[]);
    // No setting makes a handler faster.
    let json = fix(&desk, &expecting("total.latency.p99 < 10ms", OVERLOADED), &[]);
    assert_eq!([&json["passed"], &json["answer"]], [&json!(false), &Value::Null]);
    assert!(remedies(&json).any(|remedy| remedy["verdict"] == "helped"));
    assert!(desk.read("out/report.md").contains("What helps most is to add"));
}

#[test]
fn keep_rules_out_remedies_and_must_name_a_setting() {
    let json = fix(&Desk::new(), OVERLOADED, &["--keep", "consumer.worker"]);
    assert_eq!([&json["passed"], &json["remedies"]], [&json!(false), &json!([])]);
    let keep = |path| on_text("fix", SMALL, &["--keep", path]);
    keep("consumer.wroker").assert_refused(&["there is no setting", "did you mean `worker`"]);
    keep("consumer.worker.instance").assert_refused(&["did you mean `instances`"]);
    keep("consumer.worker.instances.more").assert_refused(&["there is no setting"]);
    assert_eq!(keep("consumer.worker.retry.budget").status, 0);
}

#[test]
fn a_cure_never_loses_more_than_today() {
    // A bounded line meets the goal at once, by refusing calls whose messages are then lost.
    let scenario = r#"duration = "1m"
expect = ["finding.retry-storm == 0", "total.backlog_max < 2000"]
queue.q = {}
producer.p = { to = "q", rate = "48/s" }
service.db = { concurrency = 3, latency = "46ms" }
event.stall = { at = "20s", for = "2s", set.service.db.state = "hung" }
[consumer.c]
from = "q"
threads = 200
prefetch = 400
calls = [{ service = "db", timeout = "700ms" }]
retry = { attempts = 1000, via = "sleep", base = 0 }
"#;
    let json = fix(&Desk::new(), scenario, &[]);
    let lost = |remedy: &Value| remedy["figures"]["total.healthy.lost"].as_f64().unwrap_or(0.0);
    assert_eq!(json["variants"][0]["results"]["total"]["healthy"]["lost"], 0);
    assert!(remedies(&json).any(|remedy| lost(remedy) > 0.0), "{:#}", json["remedies"]);
    assert!(remedies(&json).filter(|remedy| lost(remedy) > 0.0).all(|remedy| remedy["verdict"] == "worse"));
    assert_eq!(json["variants"][1]["results"]["total"]["healthy"]["lost"], 0);
}

#[test]
fn the_fixed_file_has_no_variants_and_no_keys_without_effect() {
    let variants = "retry = { attempts = 2, via = 'sleep', base = '1s' }
[variant.at_once]
set.consumer.worker.retry.via = 'republish'
expect = ['total.latency.p99 < 2s']
[variant.alone]
set.consumer.worker.instances = 1
";
    let (desk, scenario) = (Desk::new(), format!("{OVERLOADED}{variants}"));
    for options in [&[][..], &["--variant", "at_once"]] {
        assert_eq!(fix(&desk, &scenario, options)["passed"], true);
        assert!(!desk.read("out/fixed.toml").contains("variant"));
    }
    let fixed = desk.read("out/fixed.toml");
    assert!(fixed.contains("p99 < 2s") && !fixed.contains("base"), "{fixed}");
    desk.run(&["fix", "s.toml", "--variant", "all"]).assert_refused(&["one variant"]);
}

#[test]
fn a_new_queue_goes_into_the_file_however_that_is_laid_out() {
    let rest = "[producer.app]\nto = 'jobs'\nrate = '20/s'\npoison = '1%'\n[consumer.c]\nfrom = 'jobs'\nprefetch = 1\nprocessing = '10ms'";
    for queue in ["[queue.jobs]", "queue.jobs = {}", "queue = { jobs = {} }", "[queue]\njobs.durable = true"] {
        let json = fix(&Desk::new(), &format!("duration = '30s'\n{queue}\n{rest}"), &[]);
        assert_eq!(json["answer"]["queue.jobs.dead_letter"], "jobs-dlq", "{queue}");
    }
}

#[test]
fn an_edited_file_is_never_replaced() {
    let desk = Desk::new();
    fix(&desk, OVERLOADED, &[]);
    desk.run(&["fix", "out/fixed.toml", "--out", "out"]).assert_refused(&["would replace the scenario"]);
    let edited = desk.read("out/fixed.toml") + "# mine\n";
    desk.write("out/fixed.toml", &edited).run(&["fix", "s.toml", "--out", "out"]).assert_refused(&["fixed.toml"]);
    assert_eq!(desk.read("out/fixed.toml"), edited);
}

#[test]
fn threads_do_not_change_the_answer_and_names_stay_text() {
    let (desk, scenario) = (Desk::new(), OVERLOADED.replace("consumer.worker", "consumer.\"<b>a.b $x\""));
    assert_eq!(fix(&desk, &scenario, &["--jobs", "1"]), fix(&desk, &scenario, &[]));
    assert!(!desk.read("out/report.html").contains("<b>a.b"));
    let summary = desk.run(&["fix", "s.toml"]).out;
    let options = shlex::split(summary.lines().find(|line| line.trim_start().starts_with("--set")).unwrap()).unwrap();
    let command = Vec::from_iter(["run", "s.toml", "--json"].into_iter().chain(options.iter().map(String::as_str)));
    assert_eq!(desk.run(&command).json()["variants"][0]["findings"], json!([]));
}

#[test]
fn outages_and_power_cuts_have_their_cures() {
    for name in ["delivery-limit", "every-hop", "three-brokers"] {
        let desk = Desk::new();
        let json = fix(&desk, &desk.run(&["example", name]).out, &[]);
        assert_eq!(json["variants"][1]["results"]["total"]["lost"], 0, "{name}");
        assert!(json["answer"].is_object(), "{name}");
    }
}

#[test]
fn two_small_changes_beat_one_great_one() {
    // With 36 members and partitions, a crash holds up too few records to move the p99.
    let crash = "duration = '4m'
        broker.kind = 'kafka'
        topic.t.partitions = 6
        producer.p = { to = 't', rate = 30 }
        consumer.c = { from = 't', instances = 3, processing = '30ms' }
        event.crash = { at = '1m', crash = 'consumer.c', instances = 1 }";
    let answer = &fix(&Desk::new(), &expecting("total.latency.p99 < 5s", crash), &[])["answer"];
    assert!(answer["consumer.c.session_timeout"].is_string(), "{answer}");
    assert!(answer["consumer.c.instances"].as_u64().is_none_or(|count| count <= 15), "{answer}");
}
