//! The outputs, drawn from studies that are built by hand so that each awkward shape can be stated exactly.

mod answers;
mod first_screen;

use std::collections::BTreeMap;
use std::fs;

use queuelab::base::path::Path;
use queuelab::base::time::SECOND;
use queuelab::base::units::Unit::{self, Count, PerSecond, Seconds, Share};
use queuelab::report::{self, Detail};
use queuelab::results::{Check, Column, Figure, Measured, Outcome, Study};
use queuelab::scenario::{Queue, Scenario};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use unicode_width::UnicodeWidthStr;

const HOSTILE: [&str; 7] =
    ["../../up", ".._.._up", "</title><script>x</script>", "=1+1", "a\\b\n]]>", "\u{1b}[2J\u{0}", "订单 & \"c\",d"];

fn path(text: &str) -> Path {
    Path::parse(text).unwrap()
}

fn set(outcome: &mut Outcome, path: Path, unit: Unit, value: f64) {
    outcome.measured.results.0.insert(path, Figure { value, unit });
}

/// Adds a column, given as a function of the row.
fn plot(outcome: &mut Outcome, path: Path, unit: Unit, value: impl Fn(usize) -> f64) {
    let series = &mut outcome.measured.series;
    series.columns.insert(path, Column::new(unit, (0..series.times.len()).map(value).collect()));
}

fn add_queue(outcome: &mut Outcome, name: &str, depth: f64) {
    outcome.scenario.queues.push(Queue { name: name.into(), ..Queue::default() });
    let queue = Path::new(&["queue", name]);
    set(outcome, queue.join("entered"), Count, depth);
    set(outcome, queue.join("depth_max"), Count, depth);
    plot(outcome, queue.join("ready_max"), Count, |_| depth);
}

/// An incident with one row a second, in which a tenth of the messages are lost, as expected.
fn outcome(name: &str, rows: u32) -> Outcome {
    let scenario = Scenario { duration: u64::from(rows) * SECOND, interval: SECOND, ..Scenario::default() };
    let actual = Figure { value: 1e6, unit: Count };
    let checks = vec![Check {
        condition: "total.lost > 0".into(),
        path: path("total.lost"),
        actual,
        judged: (actual.value, actual.value),
        in_every_run: false,
        allowed: (0.0, f64::INFINITY),
        passed: true,
        is_too_good: false,
        objection: None,
    }];
    let mut outcome = Outcome {
        name: name.into(),
        scenario,
        measured: Measured::default(),
        per_run: vec![Vec::new()],
        checks,
        uncertainty: None,
        overlays: Vec::new(),
    };
    let totals = [
        ("messages", Count, 10e6),
        ("succeeded", Count, 9e6),
        ("parked", Count, 0.0),
        ("unfinished", Count, 0.0),
        ("lost", Count, 1e6),
        ("lost_by.expired", Count, 750e3),
        ("lost_by.maxlen", Count, 250e3),
        ("lost_by.cycle", Count, 0.0),
        ("success_rate", Share, 0.9),
        ("goodput", PerSecond, 15_000.0),
        ("backlog_max", Count, 2.5e6),
        ("finished_at", Seconds, f64::INFINITY),
        ("latency.p99", Seconds, 0.25),
    ];
    for (key, unit, value) in totals {
        set(&mut outcome, path("total").join(key), unit, value);
    }
    outcome.measured.series.times = (1..=rows).map(f64::from).collect();
    plot(&mut outcome, path("total.created"), Count, |row| 100.0 * (row + 1) as f64);
    plot(&mut outcome, path("total.dead.expired"), Count, |_| 0.0);
    outcome
}

fn study(variants: Vec<Outcome>) -> Study {
    Study {
        title: "Orders".into(),
        command: "queuelab run orders.toml".into(),
        variants,
        inquiry: Default::default(),
        comparisons: Vec::new(),
    }
}

fn with_queue(name: &str) -> Study {
    let mut base = outcome("base", 10);
    add_queue(&mut base, name, 5.0);
    study(vec![base])
}

/// Every file under `dir`, by its relative name.
fn files(dir: &std::path::Path) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            found.extend(files(&entry.path()).into_iter().map(|(inner, text)| (format!("{name}/{inner}"), text)));
        } else {
            found.insert(name, fs::read_to_string(entry.path()).unwrap());
        }
    }
    found
}

fn written(study: &Study) -> (TempDir, BTreeMap<String, String>) {
    let dir = tempdir().unwrap();
    report::write(study, dir.path()).unwrap();
    let files = files(dir.path());
    (dir, files)
}

fn terminal(study: &Study) -> String {
    anstream::adapter::strip_str(&report::terminal(study, Detail::All)).to_string()
}

fn summary(study: &Study) -> String {
    anstream::adapter::strip_str(&report::terminal(study, Detail::OneScreen)).to_string()
}

/// The text that a reader sees in an SVG file, which must be well formed.
fn labels(svg: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(svg).unwrap();
    document
        .descendants()
        .filter(|node| node.has_tag_name("text"))
        .flat_map(|node| node.text())
        .map(|text| text.trim().into())
        .collect()
}

#[test]
fn met_expectations_do_not_read_as_health() {
    let text = terminal(&study(vec![outcome("base", 10)]));
    assert!(text.contains("1 of 1 expectation met"), "{text}");
    assert_eq!(text.lines().nth(1), Some("10% of the messages are lost."));
    assert!(text.contains("9,000,000 of 10,000,000 messages succeeded, with 1,000,000 lost."), "{text}");
    assert!(text.contains("750,000 expired, 250,000 maxlen") && !text.contains("cycle"), "{text}");
}

#[test]
fn a_failed_expectation_comes_first_with_its_actual_value() {
    let mut fix = outcome("fix", 10);
    fix.checks[0] =
        Check { condition: "total.lost == 0".into(), passed: false, allowed: (0.0, 0.0), ..fix.checks[0].clone() };
    let text = summary(&study(vec![outcome("base", 10), fix]));
    assert_eq!(
        text.lines().nth(1),
        Some("In `fix`, the target is missed: the number of lost messages is 1,000,000, and it should be 0.")
    );
    assert!(text.contains("1 of 2 expectations failed.\n  fix: expected total.lost == 0, got 1,000,000"), "{text}");
}

#[test]
fn the_terminal_fits_a_hundred_columns() {
    let names = (0..12).map(|index| format!("退避与抖动 exponential backoff with a very long name {index}"));
    let text = terminal(&study(names.map(|name| outcome(&name, 10)).collect()));
    assert!(text.lines().all(|line| line.width() <= 100), "{text}");
}

#[test]
fn json_nests_paths_with_whole_counts_and_null_for_never() {
    let document: Value = serde_json::from_str(&report::json(&with_queue("pay.q"))).unwrap();
    assert_eq!(document["format"], json!(1));
    let variant = &document["variants"][0];
    assert_eq!(variant["results"]["queue"]["pay.q"]["entered"], json!(5));
    assert_eq!(variant["results"]["total"]["latency"], json!({ "p99": 0.25 }));
    assert_eq!(variant["results"]["total"].get("finished_at"), Some(&Value::Null));
    assert_eq!(variant["results"]["service"], json!({}));
    assert_eq!(variant["checks"][0]["actual"], json!(1_000_000));
}

#[test]
fn the_series_has_every_variants_columns_and_blanks_for_the_unknown() {
    let mut other = outcome("other", 1);
    plot(&mut other, path("total.latency.p99"), Seconds, |_| 0.125);
    let (_dir, files) = written(&study(vec![outcome("base", 2), other]));
    let expected = "variant,time,total.created,total.dead.expired,total.latency.p99\n\
                    base,1,100,0,\nbase,2,200,0,\nother,1,100,0,0.125\n";
    assert_eq!(files["series.csv"], expected);
}

#[test]
fn hostile_names_stay_text() {
    let variants = HOSTILE.iter().map(|name| {
        let mut variant = outcome(name, 10);
        variant.scenario.variant_description = name.to_string();
        variant.scenario.overrides.push((Path::new(&["queue", name, "ttl"]), name.to_string()));
        HOSTILE.iter().for_each(|queue| add_queue(&mut variant, queue, name.len() as f64));
        variant
    });
    let study = Study {
        title: HOSTILE.concat(),
        command: HOSTILE.concat(),
        variants: variants.collect(),
        inquiry: Default::default(),
        comparisons: Vec::new(),
    };
    assert!(!report::terminal(&study, Detail::All).contains("\u{1b}[2J"));

    let (_dir, files) = written(&study);
    assert_eq!(files["report.html"].matches("<script").count(), 1);
    let (markdown, _literal_command) = files["report.md"].split_once("## Reproduce\n\n    ").unwrap();
    assert!(!markdown.contains("<script") && !files["report.md"].contains('\u{1b}'));
    assert_eq!(files.keys().filter(|name| name.starts_with("charts/queue-")).count(), 4);
    for (name, svg) in files.iter().filter(|(name, _)| name.ends_with(".svg")) {
        assert!(!labels(svg).is_empty() && !svg.contains("<script"), "{name}");
    }
    assert!(labels(&files["charts/topology.svg"]).contains(&HOSTILE[6].to_string()));
    let rows: Vec<_> = csv::Reader::from_reader(files["series.csv"].as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 70);
    assert_eq!(&rows[30][0], "'=1+1");
}

#[test]
fn a_chart_stands_alone_and_an_empty_one_is_left_out() {
    let variants = [("base", 50.0), ("抖动", 5.0)].map(|(name, depth)| {
        let mut variant = outcome(name, 60);
        add_queue(&mut variant, "pay", depth);
        variant
    });
    let (_dir, files) = written(&study(variants.into()));
    let charts: Vec<&str> = files.keys().filter_map(|name| name.strip_prefix("charts/")).collect();
    assert_eq!(charts, ["queue-pay.svg", "rates.svg", "topology.svg", "verdict.svg"]);
    let labels = labels(&files["charts/queue-pay.svg"]);
    for label in ["Queue pay", "base", "抖动", "Ready", "30s"] {
        assert!(labels.contains(&label.to_string()), "{label} is not among {labels:?}");
    }
}

#[test]
fn a_line_hidden_by_another_is_pointed_out() {
    let variants = [("base", 50.0), ("fix", 5.0), ("no_fix", 50.0)].map(|(name, depth)| {
        let mut variant = outcome(name, 10);
        add_queue(&mut variant, "pay", depth);
        variant
    });
    let (_dir, files) = written(&study(variants.into()));
    assert!(files["charts/queue-pay.svg"].contains("base lies under no_fix"));
    assert!(files["charts/rates.svg"].contains("the same in every variant"));
}

#[test]
fn a_long_series_is_thinned_and_broken_at_gaps() {
    let mut base = outcome("base", 100_000);
    plot(&mut base, path("total.latency.p99"), Seconds, |row| match row {
        777 => 1000.0,
        40_000..50_000 => f64::NAN,
        50_000..60_000 => f64::INFINITY,
        _ => 0.001 * (1 + row % 7) as f64,
    });
    let (_dir, files) = written(&study(vec![base]));
    let svg = &files["charts/latency.svg"];
    assert!(svg.len() < 40_000);
    assert!(["1ms", "10m"].iter().all(|tick| labels(svg).contains(&tick.to_string())));
    assert_eq!(svg.matches(r##"stroke="#009E73""##).count(), 2);
}

#[test]
fn of_many_queues_the_deepest_are_shown_and_the_rest_are_counted() {
    let mut base = outcome("base", 10);
    (1..=1000).for_each(|depth| add_queue(&mut base, &format!("q{depth}"), f64::from(depth)));
    let (_dir, files) = written(&study(vec![base]));
    assert_eq!(files.keys().filter(|name| name.starts_with("charts/queue-")).count(), 4);
    assert!(files["charts/queue-q1000.svg"].contains("4 deepest queues of 1,000"));
    assert!(files["charts/topology.svg"].contains("992 are left out"));
}

#[test]
fn a_new_report_replaces_only_its_own_files() {
    let (dir, before) = written(&with_queue("old"));
    fs::write(dir.path().join("notes.txt"), "mine").unwrap();
    fs::write(dir.path().join("charts/kept.svg"), &before["charts/queue-old.svg"]).unwrap();
    report::write(&with_queue("new"), dir.path()).unwrap();

    let (_fresh, mut expected) = written(&with_queue("new"));
    expected.insert("notes.txt".into(), "mine".into());
    expected.insert("charts/kept.svg".into(), before["charts/queue-old.svg"].clone());
    assert_eq!(files(dir.path()), expected);
}

#[test]
fn someone_elses_file_in_the_way_stops_the_write_and_nothing_changes() {
    for name in ["results.json", "report.md", "charts/queue-new.svg"] {
        let (dir, _) = written(&with_queue("old"));
        fs::write(dir.path().join(name), "mine").unwrap();
        let before = files(dir.path());
        let error = report::write(&with_queue("new"), dir.path()).unwrap_err();
        assert!(error.to_string().contains("was not written by queuelab"), "{error}");
        assert_eq!(files(dir.path()), before);
    }
}

#[test]
fn checking_a_destination_changes_nothing() {
    let dir = tempdir().unwrap();
    report::check_destination(&dir.path().join("a/b")).unwrap();
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);

    fs::write(dir.path().join("a"), "mine").unwrap();
    let error = report::check_destination(&dir.path().join("a/b")).unwrap_err();
    assert!(error.to_string().ends_with("a is not a directory"), "{error}");
}
