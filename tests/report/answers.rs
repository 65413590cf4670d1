//! Intervals, comparisons, findings, alerts, sweeps and plans, from the binary's own output.

use std::collections::BTreeMap;

use assert_cmd::cargo::cargo_bin_cmd;
use queuelab::results::Finding;
use serde_json::{Value, json};

use super::{HOSTILE, files, labels, outcome, path, study, terminal, with_queue, written};

/// Each instance can take 100 messages a second, so four are needed.
const SCENARIO: &str = r#"
duration = "20s"
expect = ["total.latency.p99 < 1s"]
queue.jobs = {}
producer.app = { to = "jobs", rate = "350/s" }
consumer.workers = { from = "jobs", prefetch = 5, processing = "10ms", instances = 3 }
window.late = { from = "10s", to = "20s" }
alert.deep = { when = "queue.jobs.ready > 100", every = "5s" }
variant.more.set.consumer.workers.instances = 6
variant.same.description = "No change"
"#;
const INSTANCES: &str = "consumer.workers.instances";

struct Report {
    terminal: String,
    json: Value,
    files: BTreeMap<String, String>,
}

impl Report {
    fn of(arguments: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut command = cargo_bin_cmd!("queuelab");
        let output = command
            .args(arguments.split(' '))
            .arg("--verbose")
            .arg("--out")
            .arg(dir.path())
            .write_stdin(SCENARIO)
            .output();
        let (output, files) = (output.unwrap(), files(dir.path()));
        assert!(output.stderr.is_empty(), "{output:?}");
        let terminal = String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
        Self { terminal, json: serde_json::from_str(&files["results.json"]).unwrap(), files }
    }

    fn says_everywhere(&self, text: &str) {
        for output in [&self.terminal, &self.files["report.html"], &self.files["report.md"]] {
            assert!(output.contains(text), "no {text:?} in {output}");
        }
    }

    fn chart_says(&self, chart: &str, text: &str) {
        let labels = labels(&self.files[&format!("charts/{chart}.svg")]);
        assert!(labels.iter().any(|label| label.contains(text)), "no {text:?} in {labels:?}");
    }
}

#[test]
fn several_runs_give_intervals_bands_and_a_comparison() {
    let report = Report::of("run - --runs 4");
    for text in ["±", "Best in", "No real difference from base", "95% interval"] {
        report.says_everywhere(text);
    }
    let base = &report.json["variants"][0];
    let (mean, ends) = (&base["results"]["total"]["latency"]["p99"], &base["intervals"]["total"]["latency"]["p99"]);
    assert!(ends[0].as_f64() < mean.as_f64() && mean.as_f64() < ends[1].as_f64());
    let comparisons = report.json["comparisons"].as_array().unwrap();
    let p99 = comparisons.iter().find(|comparison| comparison["result"] == "total.latency.p99").unwrap();
    assert_eq!((&p99["best"], &p99["differences"][1]["verdict"]), (&json!("more"), &json!("no real difference")));
    assert!(report.files["series.csv"].contains(",total.created,total.created.low,total.created.high,"));
    assert!(report.files["charts/queue-jobs.svg"].contains("<polygon"));
}

#[test]
fn one_run_names_no_winner() {
    let report = Report::of("run -");
    report.says_everywhere("One run names no winner");
    assert!(!report.terminal.contains("Best in") && !report.terminal.contains('±'));
    assert!(!report.files["series.csv"].contains(".low"));
}

#[test]
fn windows_and_alerts_are_listed_and_marked() {
    let report = Report::of("run - --variant base");
    report.says_everywhere("Window late, 10s to 20s");
    report.says_everywhere("checked every 5s");
    report.chart_says("queue-jobs", "window late");
    report.chart_says("queue-jobs", "alert deep");
    assert_eq!(
        report.json["variants"][0]["firings"],
        json!([{ "alert": "deep", "fired_at": 5.0, "cleared_at": null }])
    );
}

#[test]
fn a_finding_is_in_every_output_and_its_words_stay_text() {
    let mut base = outcome("base", 10);
    base.measured.findings.push(Finding {
        start_time: Default::default(),
        kind: "requeue-spin",
        subject: path("queue.jobs"),
        summary: HOSTILE.concat(),
        since: 130.0,
        evidence: format!("`{0}` {0}", HOSTILE.concat()),
        cause: "SpinOnPoison".into(),
        others: Vec::new(),
        until: 200.0,
        explains: Some(1.0),
        follows: None,
        is_fault: false,
        totals: Vec::new(),
        remedies: vec![
            queuelab::brokers::remedy::one(
                "reject poison",
                [queuelab::brokers::remedy::set(&["consumer", &HOSTILE.concat()], "on_poison", "reject")],
            )
            .unwrap(),
        ],
        usual_remedies: Vec::new(),
        runs: 1,
    });
    let study = study(vec![base]);
    let (_dir, files) = written(&study);
    for output in [&terminal(&study), &files["report.html"], &files["report.md"]] {
        assert!(output.contains("Requeue spin from 2m10s") && output.contains("Reject poison"), "{output}");
        assert!(!output.contains('\u{1b}'));
    }
    assert!(!files["report.html"].contains("<script>x") && !files["report.md"].contains("<script>x"));
    assert!(files["results.json"].contains(r#""text": "requeue spin from 2m10s to 3m20s: "#));
}

#[test]
fn markdown_shows_only_charts_that_were_written() {
    let (_dir, files) = written(&with_queue("a (b) c"));
    let shown: Vec<&str> =
        files["report.md"].lines().filter_map(|line| line.split_once("](")?.1.strip_suffix(')')).collect();
    assert_eq!(shown.len(), 4);
    assert!(shown.iter().all(|name| files.contains_key(*name)), "{shown:?}");
}

#[test]
fn a_sweep_of_one_axis_marks_the_knee_and_only_a_real_one() {
    let report = Report::of(&format!("sweep - --vary {INSTANCES}=1..10"));
    report.says_everywhere("goodput at 4");
    report.chart_says("sweep-others", "knee at 4");
    assert_eq!(report.json["variants"][3]["settings"], json!({ INSTANCES: 4 }));
    assert_eq!(report.files.keys().filter(|name| name.ends_with(".svg")).count(), 2);
    let rows: Vec<&str> = report.files["sweep.csv"].lines().collect();
    assert_eq!(rows.len(), 11);
    assert!(rows[3].starts_with("base,false,3,") && rows[4].starts_with("base,true,4,"), "{rows:?}");

    let straight = Report::of("sweep - --variant more --vary producer.app.rate=50,100,150,200,250");
    assert_eq!(straight.json["knees"], json!([]));
}

#[test]
fn two_axes_give_heat_maps_and_three_the_table_alone() {
    let two = format!("sweep - --vary {INSTANCES}=2,4 --vary producer.app.arrivals=poisson,constant");
    let report = Report::of(&two);
    report.chart_says("sweep-total-latency-p99", "constant");
    assert_eq!(report.json["variants"][1]["settings"]["producer.app.arrivals"], "constant");
    let report = Report::of(&format!("{two} --vary consumer.workers.prefetch=1,9"));
    report.says_everywhere("Every point");
    assert!(!report.files.keys().any(|name| name.ends_with(".svg")));
}

#[test]
fn a_plan_leads_with_its_answer_and_range() {
    let report = Report::of(&format!("plan - --min {INSTANCES}=1..8"));
    for text in
        ["must be at least 4 to meet the target", "4 to 8 (to the end of the range searched", "At 3: ", "more load"]
    {
        report.says_everywhere(text);
    }
    report.chart_says("plan", "4 to 8 pass");
    assert_eq!(report.json["answer"], json!({ INSTANCES: 4 }));
    assert_eq!(report.json["variants"][0]["ranges"], json!([[4, 8]]));
}

#[test]
fn a_plan_with_no_answer_gives_the_nearest_miss() {
    let report = Report::of(&format!("plan - --min {INSTANCES}=1..3"));
    report.says_everywhere("Nearest miss");
    report.says_everywhere("At 3: ");
    assert_eq!(report.json["answer"], json!({ INSTANCES: null }));
}
