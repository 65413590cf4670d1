//! Clock time, and the page of a post-mortem.

use queuelab::scenario::ScenarioFile;
use queuelab::study::Trial;

use crate::support::*;

const EARLY: &str = "Time,a\n2026-03-01 14:00:00,10\n2026-03-01 14:01:00,10\n";
const TWO: &str = "duration = '3m'\nqueue.q = {}\nconsumer.c = { from = 'q', prefetch = 1, processing = '10ms' }
producer.a = { to = 'q', arrivals = 'constant', rate.trace = 'a.csv' }
producer.b = { to = 'q', arrivals = 'constant', rate.trace = 'b.csv' }
window.first.to = '14:01'\n";

fn run(second: &str, options: &[&str]) -> Ran {
    let desk = Desk::new();
    desk.write("s.toml", TWO).write("a.csv", EARLY).write("b.csv", second);
    desk.run(&[&["run", "s.toml", "--json"], options].concat())
}

fn in_the_first_minute(ran: Ran) -> f64 {
    ran.results()["window"]["first"]["producer"]["b"]["created"].as_f64().unwrap()
}

#[test]
fn recordings_line_up_by_their_timestamps() {
    let later = EARLY.replace(":00,", ":45,");
    assert_eq!(in_the_first_minute(run(&later, &[])), 150.0);
    assert_eq!(in_the_first_minute(run(&later, &["--set", "producer.b.rate.align=false"])), 600.0);
    assert_eq!(in_the_first_minute(run(&later, &["--set", "start_time=2026-03-01 14:00:50"])), 100.0);
    let last_year = EARLY.replace("2026", "2025");
    assert_eq!(in_the_first_minute(run(&last_year, &[])), 600.0);
    run(&last_year, &["--set", "start_time=2026-03-01T14:00:00"]).assert_refused(&["align = false"]);
}

#[test]
fn an_observed_graph_lines_up_too_and_takes_its_column() {
    let rows = String::from_iter((45..55).map(|second| format!("2026-03-01 14:00:{second},1,2\n")));
    let first_row = |more: &str| {
        let desk = Desk::new();
        let scenario = format!("{TWO}observed.'queue.q.ready' = {{ trace = 'c.csv', {more} }}");
        desk.write("s.toml", scenario)
            .write("a.csv", EARLY)
            .write("b.csv", EARLY)
            .write("c.csv", format!("Time,x,y\n{rows}"));
        let scenario = ScenarioFile::open(desk.path("s.toml")).unwrap().scenario("base", &[]).unwrap();
        let outcome = Trial::new("base", scenario).unwrap().run_watched(None, &|_| {}, None).unwrap();
        (outcome.overlays[0].times[0], outcome.overlays[0].observed[0])
    };
    assert_eq!(first_row("column = 'x'"), (45.0, 1.0));
    assert_eq!(first_row("column = 'y', align = false"), (0.0, 2.0));
}

#[test]
fn a_file_with_no_zone_is_in_that_of_the_start() {
    let in_utc = "Time,b\n2026-03-01T13:00:45Z,10\n2026-03-01T13:01:45Z,10\n";
    assert_eq!(in_the_first_minute(run(in_utc, &["--set", "start_time=2026-03-01T14:00:00+01:00"])), 150.0);
    for duration in ["duration=2h", "duration=3m"] {
        run(in_utc, &["--set", duration]).assert_refused(&["time zone", "start_time"]);
    }
}

#[test]
fn events_and_findings_use_the_clock() {
    let ran = run(EARLY, &["--set", "event.e={ at = 14:00:30, for = '20s', crash = 'c' }"]).json();
    let (variant, finding) = (&ran["variants"][0], &ran["variants"][0]["findings"][0]);
    assert_eq!(variant["start_time"], "2026-03-01 14:00:00");
    assert!(finding["text"].as_str().unwrap().contains("from 14:00:3"), "{finding}");
    run(EARLY, &["--set", "event.e={ at = '13:59', crash = 'c' }"]).assert_refused(&["outside the run", "14:03:00"]);
    run_text(SMALL, &["--set", "producer.app.start=14:00"]).assert_refused(&["start_time"]);
}

#[test]
fn a_moved_fit_is_fixed_on_one_page() {
    // 10 a second pile up from 14:00:20 to 14:00:40, and leave at 90 a second.
    let depth = |second: u32| if (20..=40).contains(&second) { 10 * (second - 20) } else { 0 };
    let rows = String::from_iter((0..12).map(|row| format!("2026-03-01 14:00:{:02},{}\n", 5 * row, depth(5 * row))));
    let scenario = SMALL
        .replace("\"10/s\"", "{ trace = '../in.csv' }")
        .replace("\"10s\"", "'1m'\nexpect = ['total.latency.p99 < 1s']")
        + "[event.e]\ncrash = 'worker'\ninstances = 1\nfor = '20s'";
    let desk = Desk::new();
    desk.write("work/s.toml", scenario).write("in.csv", EARLY).write("depth.csv", format!("Time,jobs\n{rows}"));
    let fit = desk.run(&[
        "fit",
        "work/s.toml",
        "--observed",
        "queue.jobs.ready=depth.csv",
        "--free",
        "event.e.at=14:00:05..14:00:35",
        "--out",
        "fit",
    ]);
    assert!(fit.out.contains("14:00:20"), "{}{}", fit.out, fit.err);
    let elsewhere = Desk::new();
    std::fs::rename(desk.path("fit"), elsewhere.path("moved")).unwrap();
    drop(desk);
    let fix = elsewhere.run(&["fix", "moved/fitted.toml", "--out", "page"]);
    assert_eq!(fix.status, 0, "{}{}", fix.out, fix.err);
    let page = elsewhere.read("page/report.html");
    for part in
        ["observed", "simulated: before", "simulated: after", "from 14:00:20", "--set consumer.worker.instances="]
    {
        assert!(page.contains(part), "{part}");
    }
}
