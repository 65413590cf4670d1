//! Graphs and histograms, as Grafana and Prometheus really export them.

use queuelab::scenario::ScenarioFile;
use serde_json::json;

use crate::support::*;

fn play(file: &str, more: &str) -> Ran {
    run_text(SMALL.replace("\"10/s\"", &format!("{{ trace = {}{more} }}", json!(file))), &["--set", "duration=5m"])
}

fn play_text(text: &str, more: &str) -> Ran {
    let desk = Desk::new();
    play(desk.write("data", text).path("data").to_str().unwrap(), more)
}

fn created(ran: Ran) -> f64 {
    ran.results()["total"]["created"].as_f64().unwrap()
}

#[test]
fn a_counter_is_read_as_one_or_asked_about() {
    assert_eq!(created(play(&input("counter-with-reset.json"), "")), 4800.0);
    assert_eq!(created(play(&input("counter-summed.csv"), "")), 4500.0);
    play(&input("counter-summed.json"), "").assert_refused(&["counter = true"]);
    assert_eq!(created(play(&input("counter-summed.json"), ", counter = true")), 6000.0);
    assert_eq!(created(play_text("time,orders\n0,1\n10,2\n20,3\n30,4\n", "")), 100.0);
    // One of several nodes restarts, and the others go on at 10 a second.
    assert_eq!(created(play_text("time,sum(x_total)\n0,9000\n10,9100\n20,5000\n30,5100\n", "")), 300.0);
}

#[test]
fn values_that_are_too_coarse_are_refused() {
    play(&input("grafana-overview-rounded.csv"), "").assert_refused(&["`1 K`", "Formatted data"]);
    play_text("time,sum(x_total)\n0,1.20 Mil\n10,1.21 Mil\n", "").assert_refused(&["Formatted data"]);
    assert_eq!(created(play_text("time,in\n0,1 K\n1,1.25 K\n", "")), 2250.0);
    assert_eq!(created(play(&input("thousands-commas.csv"), "")), 2.0 * (984.0 + 1096.0 + 1201.0));
}

#[test]
fn a_short_gap_is_bridged_or_left_out_and_the_report_says_so() {
    let ran = play(&input("gap.csv"), "");
    assert!(ran.json()["variants"][0]["notes"][0].as_str().unwrap().contains("2 missing rows were bridged"));
    assert_eq!(created(ran), 9000.0);
    assert_eq!(created(play_text("time,in\n0,\n1,10\n2,null\n3,30\n4,\n", "")), 100.0);
    assert_eq!(observed(input("gap.csv").as_ref(), "x", None, false).unwrap().times.len(), 4);
}

fn fitted(scenario: &str, curve: &str, range: &str) -> serde_json::Value {
    let (curve, free) = (format!("queue.q.ready={}", input(curve)), format!("consumer.c.processing={range}"));
    Desk::new().run(&["fit", &input(scenario), "--observed", &curve, "--free", &free, "--json"]).json()
}

#[test]
fn a_rate_over_a_window_is_played_when_it_happened() {
    let fit = fitted("lag.toml", "lag-depth.csv", "3ms..8ms");
    let time = fit["answer"]["consumer.c.processing"].as_f64().unwrap();
    assert!(
        fit["passed"] == true && (time / 0.005 - 1.0).abs() < 0.02,
        "{time}: {}",
        fit["variants"][0]["fit"]["error"]
    );
    let rows = "\n0,600\n60,600\n";
    assert_eq!(created(play_text(&format!("time,increase(x_total[1m]){rows}"), "")), 1200.0);
    play_text(&format!("time,rate(x_total[$__rate_interval]){rows}"), "").assert_refused(&["window = "]);
}

#[test]
fn a_count_has_no_time_unit() {
    let fit = fitted("legend.toml", "legend-ends-in-ms.csv", "5ms..20ms");
    assert_eq!(fit["variants"][0]["fit"]["curves"][0]["observed"][4], 6000.0);
}

/// In milliseconds.
fn mean_of(data: &str, more: &str) -> Result<f64, String> {
    let desk = Desk::new();
    desk.write("data", data).write("s.toml", SMALL.replace("\"10ms\"", &format!("{{ samples = 'data'{more} }}")));
    let scenario = ScenarioFile::open(desk.path("s.toml")).unwrap().scenario("base", &[]);
    scenario.map(|it| (it.consumers[0].processing.mean_seconds() * 1e3).round()).map_err(|problem| problem.to_string())
}

#[test]
fn a_histogram_gives_handler_times() {
    // Half take up to 100 ms and half from 100 to 300 ms, so an even spread has a mean of 125 ms.
    let page = "# TYPE t_seconds histogram\nt_seconds_bucket{le=\"0.1\"} 50\nt_seconds_bucket{le=\"0.3\"} 100\nt_seconds_bucket{le=\"+Inf\"} 100\n";
    assert_eq!(mean_of(page, ""), Ok(125.0));
    assert_eq!(mean_of(&format!("{page}t_seconds_sum 9\nt_seconds_count 100\n"), ""), Ok(90.0));
    assert_eq!(mean_of("Time,0.1,0.3,+Inf\n0,1.5,4,4\n15,2.5,4,4\n", ""), Ok(125.0));
    assert_eq!(mean_of("Time;0,1;0,3;+Inf\n0;;9;9\n15;2;4;4\n", ""), Ok(125.0));
    let bucket = |pod, le, [first, last]: [u32; 2]| json!({ "metric": { "__name__": "t_ms_bucket", "pod": pod, "le": le }, "values": [[0, first], [15, last]] });
    let pods = [
        bucket("a", "100", [900, 950]),
        bucket("a", "300", [900, 950]),
        bucket("a", "+Inf", [900, 950]),
        bucket("b", "100", [0, 0]),
        bucket("b", "300", [5, 55]),
        bucket("b", "+Inf", [5, 55]),
    ];
    assert_eq!(mean_of(&json!({ "data": { "result": pods } }).to_string(), ""), Ok(125.0));
    for (data, complaint) in [
        ("Time,100,300,+Inf\n0,1,2,2\n", "unit = "),
        ("Time,0.1,+Inf\n0,x1,2\n1,2,2\n", "is not a number"),
        ("Time,0.1,0.3,+Inf\n0,1,2,3\n", "above its last bound"),
        ("Time,0.1,0.3,+Inf\n0,5,3,1\n", "must include those below"),
        (&format!("{page}{}", page.replace("{le", "{queue=\"b\",le")), "column = "),
    ] {
        assert!(mean_of(data, "").unwrap_err().contains(complaint), "{data}");
    }
}

/// Rows 15 s apart.
fn graph(heading: &str, value: impl Fn(u32) -> f64) -> String {
    let rows = (0..21).map(|row| format!("{},{}\n", 1_772_373_600 + 15 * row, value(row)));
    format!("Time,{heading}\n{}", String::from_iter(rows))
}

#[test]
fn every_shape_of_a_counter_is_asked_about() {
    let shapes: [fn(u32) -> f64; 4] = [
        |row| f64::from(5000 + 600 * (row / 4)),
        |row| f64::from(5000 + 150 * row.clamp(5, 10)),
        |row| 5000.5 + f64::from(150 * row),
        |row| f64::from(500_000 + 150 * row - if row > 10 { 20_000 } else { 0 }),
    ];
    for shape in shapes {
        play_text(&graph("Value", shape), "").assert_refused(&["counter = true"]);
    }
}

#[test]
fn headings_and_dips_that_mean_ten_a_second_give_that() {
    let steady = created(play_text(&graph("sum(orders_total)", |row| f64::from(150 * row)), ""));
    let dipping = |row| f64::from(500_000 + 150 * row - if (8..10).contains(&row) { 250_000 } else { 0 });
    assert_eq!(created(play_text(&graph("sum(orders_total)", dipping), "")), steady);
    assert_eq!(created(play_text(&graph("rate_limited_total{}", |row| f64::from(150 * row)), "")), steady);
    let rate = created(play_text(&graph("rate(orders_total[1m])", |_| 10.0), ""));
    assert_eq!(created(play_text(&graph("job:orders:increase1m", |_| 600.0), "")), rate);
    let divided = graph("sum(increase(orders_total[1m])) / 60", |_| 10.0);
    play_text(&divided, "").assert_refused(&["unit is unknown", "window"]);
    assert_eq!(created(play_text(&divided, ", window = '1m'")), rate);
}

#[test]
fn a_table_of_buckets_keeps_its_sum() {
    let bucket = |bound| format!("\"h_seconds_bucket{{le=\"\"{bound}\"\"}}\"");
    let table =
        format!("Time,{},h_seconds_sum\n0,0,0,0,0\n60,0,1000,1000,20\n", ["0.01", "1", "+Inf"].map(bucket).join(","));
    assert_eq!(mean_of(&table, ""), Ok(20.0));
}

#[test]
fn a_bucket_with_an_unreadable_bound_is_not_left_out() {
    for bound in ["100 ms", "", "#REF!", "NaN"] {
        let refusal = mean_of(&format!("Time,{bound},0.3,+Inf\n0,1,4,4\n15,3,4,4\n"), "").unwrap_err();
        assert!(refusal.contains("column 2 has numbers"), "{refusal}");
    }
    assert_eq!(mean_of("Time,0.1,0.3,+Inf,Remarks\n0,1,4,4,calm\n15,3,4,4,\n", ""), Ok(125.0));
}
