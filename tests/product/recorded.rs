//! Traffic, curves and handler times from files.

use queuelab::base::time::seconds;
use queuelab::recorded::Curve;
use queuelab::scenario::ScenarioFile;

use crate::support::{Desk, Ran, SMALL, observed, run_text};

const STEPS: &str = "time,rate\n0,10\n2,0\n4,50\n6,20\n";
const RANGE_QUERY: &str = r#"{"status":"success","data":{"resultType":"matrix","result":[
{"metric":{"__name__":"sent_total","queue":"a"},"values":[[1700000000.1,"100"],[1700000002.1,"140"],[1700000004.1,"10"]]},
{"metric":{"__name__":"sent_total","queue":"b"},"values":[[1700000000.1,"1"],[1700000002.1,"5"]]}]}}"#;

/// The scenario is in a folder of its own, so the file is found only from there.
fn desk(data: &str, rate: &str, more: &str) -> Desk {
    let desk = Desk::new();
    desk.write("in/data", data).write("in/s.toml", SMALL.replace("\"10/s\"", rate) + more);
    desk
}

fn run(data: &str, rate: &str, more: &str, options: &[&str]) -> Ran {
    desk(data, rate, more).run(&[&["run", "in/s.toml", "--json"], options].concat())
}

fn created(ran: Ran) -> f64 {
    ran.results()["total"]["created"].as_f64().unwrap()
}

fn curve(data: &str, column: Option<&str>, counter: bool) -> Result<(Vec<f64>, Vec<f64>), String> {
    let curve = observed(&Desk::new().write("data", data).path("data"), "queue.\"a.b\".ready", column, counter);
    curve.map(|Curve { times, values }| (times.into_iter().map(seconds).collect(), values)).map_err(|p| p.to_string())
}

#[test]
fn a_constant_producer_sends_the_integral_of_its_trace() {
    let with =
        |setting: &str| created(run(STEPS, "{ trace = 'data' }", "", &["--set", &format!("producer.app.{setting}")]));
    let cases = [("rate.scale=1", 160.0), ("rate.scale=3", 480.0), ("burst=8", 160.0), ("start=5s", 90.0)];
    for (setting, expected) in cases.into_iter().chain([("stop=5s", 70.0), ("count=30", 30.0), ("rate=7/s", 70.0)]) {
        assert_eq!(with(setting), expected, "{setting}");
    }
    // Fractions of a message carry over from row to row.
    let slow = String::from_iter((0..100).map(|row| format!("{}ms,0.75\n", 500 + row * 80)));
    assert_eq!(created(run(&slow, "{ trace = 'data' }", "", &[])), 6.0);
    let random = created(run(STEPS, "{ trace = 'data', scale = 50 }", "", &["--set", "producer.app.arrivals=poisson"]));
    assert!((random - 8000.0).abs() < 4.0 * 8000_f64.sqrt(), "{random}");
}

#[test]
fn a_counter_may_reset() {
    let with = |rest: &str| run(RANGE_QUERY, &format!("{{ trace = 'data'{rest} }}"), "", &[]);
    with("").assert_refused(&["column = \"...\"", "sent_total{queue=\"a\"}", "sent_total{queue=\"b\"}"]);
    assert_eq!(created(with(", column = 'b'")), 4.0);
    assert_eq!(created(with(", column = 'queue=a', counter = true")), 50.0);
    assert_eq!(curve(RANGE_QUERY, Some("a"), true), Ok((vec![0.0, 2.0], vec![20.0, 5.0])));
}

#[test]
fn a_variant_replaces_a_trace_and_an_event_leaves_it_alone() {
    let rate = "{ trace = 'data', scale = 2 }";
    let variant = "[variant.v]\nset.producer.app.rate = { trace = 'data' }";
    assert_eq!(created(run(STEPS, rate, variant, &["--variant", "v"])), 160.0);
    let event = |change: &str| format!("[event.e]\nat = '1s'\nset.producer.app.{change}");
    assert_eq!(created(run(STEPS, rate, &event("ttl = '1h'"), &[])), 320.0);
    run(STEPS, rate, &event("rate = '5/s'"), &[]).assert_refused(&["a trace decides"]);
    run(STEPS, "'5/s'", &event("rate = { trace = 'data' }"), &[]).assert_refused(&["a trace decides"]);
    run(STEPS, "'5/s'", "", &["--set", "producer.app.rate.scale=2"]).assert_refused(&["need a `trace`"]);
}

#[test]
fn a_trace_counts_on_paper() {
    run("0,9e7\n60,9e7\n", "{ trace = 'data' }", "", &["--set", "duration=2m"]).assert_refused(&["4 billion"]);
    let warns = |scale: u32| {
        let ran = desk(STEPS, &format!("{{ trace = 'data', scale = {scale} }}"), "").run(&["check", "in/s.toml"]);
        (ran.out + &ran.err).contains("against a load of")
    };
    assert_eq!((warns(3), warns(10)), (false, true));
}

#[test]
fn a_file_is_read_once_for_all_its_scenarios() {
    let desk = desk(STEPS, "{ trace = 'data' }", "");
    let file = ScenarioFile::open(desk.path("in/s.toml")).unwrap();
    file.scenario("base", &[]).unwrap();
    std::fs::remove_file(desk.path("in/data")).unwrap();
    let settings = file.scenario("base", &[]).unwrap().settings_at(5_000_000_000, |_| true);
    assert_eq!(settings.offered_load(), [50.0]);
}

#[test]
fn exports_in_every_form_give_the_same_curve() {
    for data in [
        "\"Time\",\"in\"\r\n1700000000000,1.80K msg/s\r\n1700000060000,950 msg/s\r\n\r\n",
        "sep=;\nSeries;Time;Value\nin;2024-03-01T12:00:00+01:00;1800\nin;2024-03-01T11:01:00Z;950\n",
        "Orders, 2024\n\nTime\tin\n2024-03-01 12:00:00\t108K req/m\n\t\n2024-03-01 12:01:00\t57 K req/m\n",
        "Zeit;Rate\n13.03.2024 23:59;1.800,0\n14.03.2024 00:00;950\n",
        "Date,Time,orders per minute\n3/13/2024,11:59:00 PM,108000\n3/14/2024,12:00:00 AM,57000\n",
        "time (ms),in\n0,\"1,800.0\"\n60000,950\n",
        "time,in\nmin,widgets/min\n0,108000\n1,57000\nTotal,165000\n",
        "```csv\rtime,depth (min)\r0,1800\r60,950\r```\r",
        "0s|1800\n1m|950\n",
        "time,other,queue.a.b.ready\n1700000000,1,1800\n1700000060,,950\n",
    ] {
        assert_eq!(curve(data, None, false), Ok((vec![0.0, 60.0], vec![1800.0, 950.0])), "{data}");
    }
}

#[test]
fn series_csv_keeps_its_times_and_asks_for_a_variant() {
    let data = "variant,time,x,\"queue.\"\"a.b\"\".ready\"\nbase,0.5,1,2\nbase,1,3,4\nfix,0.5,5,6\nfix,1,7,8\n";
    run(data, "\"10/s\"", "[queue.\"a.b\"]\n[observed.'queue.\"a.b\".ready']\ntrace = 'data'", &[])
        .assert_refused(&["--column queue.\"a.b\".ready=NAME"]);
    assert_eq!(curve(data, Some("fix"), false), Ok((vec![0.5, 1.0], vec![6.0, 8.0])));
    assert_eq!(curve(data, Some("base:x"), false), Ok((vec![0.5, 1.0], vec![1.0, 3.0])));
}

#[test]
fn doubts_name_their_row() {
    for (rows, complaint) in [
        ("0,1\n1,null\n2,\n3,\n4,\n5,NaN\n6,1\n", "row 7: `NaN` is in a gap"),
        ("0,1\n2,1\n1,1\n", "row 4: `1` is earlier"),
        ("1700000000,1\n1700000015,1\n1700000030,1\n1700000120,1\n", "row 5: `1700000120` follows a gap"),
        ("01/02/2024,1\n02/02/2024,1\n", "row 3: `02/02/2024` is ambiguous"),
        ("0;950\n1;1,234\n", "row 3: `1,234` is ambiguous"),
        ("0,950\n1,1,234\n", "row 3 has 3 cells"),
        ("0,5m\n1,6m\n", "row 2: `5m` has an unknown or ambiguous unit"),
        ("0,5 req/m\n1,6\n", "row 3: `6` is ambiguous"),
        ("45352.5,1\n45352.6,1\n", "row 2: `45352.5` is ambiguous"),
        ("45352,1\n45353,1\n", "row 2: `45352` is ambiguous"),
    ] {
        let problem = curve(&format!("time,rate\n{rows}"), None, false).unwrap_err();
        assert!(problem.contains(complaint), "{problem}");
    }
}

#[test]
fn samples_come_in_the_same_forms() {
    let mean = |data: &str, rest: &str| {
        let desk = Desk::new();
        desk.write("data", data).write("s.toml", SMALL.replace("\"10ms\"", &format!("{{ samples = 'data'{rest} }}")));
        let scenario = ScenarioFile::open(desk.path("s.toml")).unwrap().scenario("base", &[]);
        scenario.map(|scenario| scenario.consumers[0].processing.mean_seconds()).map_err(|problem| problem.message)
    };
    assert_eq!(mean("500ms\n1s 500ms\n", ""), Ok(1.0));
    assert_eq!(mean("Run 7\n\nid;took\na;0,5\nb;1,5\nc;\nTotal;2\n", ", column = 'Took', unit = 's'"), Ok(1.0));
    assert_eq!(mean("latency_ms\n500\n1500\n", ""), Ok(1.0));
    assert!(mean("took\nNaN\n5ms\n", "").unwrap_err().contains("row 2: `NaN` is a gap"));
    assert!(mean("took\n500\n", "").unwrap_err().contains("row 2: `500` has no unit"));
}

#[test]
fn a_pasted_scenario_runs_or_names_the_cause() {
    for text in [SMALL.replace('\n', "\r"), format!("```toml\n{SMALL}```\n")] {
        assert_eq!(created(run_text(text, &[])), 100.0);
    }
    run_text(SMALL.replace("rate =", "rate\u{a0}="), &[]).assert_refused(&["no-break"]);
}
