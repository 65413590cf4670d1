//! Runs, comparisons, windows, alerts, sweeps and plans.

use serde_json::{Value, json};

use crate::support::*;

/// M/M/c with 900 a second at 10 ms each.
const ERLANG: &str = r#"duration = "200s"
broker = { rtt = 0, queue_rate = "unlimited" }
[queue.jobs]
[producer.app]
to = "jobs"
rate = "900/s"
[consumer.workers]
from = "jobs"
prefetch = 1
processing = { exponential = "10ms" }
"#;

const INSTANCES: &str = "consumer.workers.instances";

fn plan(scenario: &str, expect: &str, options: &[&str]) -> Ran {
    on_text("plan", format!("expect = [{expect}]\n{scenario}"), options)
}

fn fewest(scenario: &str, expect: &str, range: &str) -> Value {
    plan(scenario, expect, &["--min", &format!("{INSTANCES}={range}")]).json()["answer"][INSTANCES].take()
}

/// Erlang C gives mean latencies of 16.7, 12.2, 10.9 and 10.4 ms for 10 to 13 servers.
#[test]
fn a_plan_agrees_with_erlang_c() {
    assert_eq!(fewest(ERLANG, "'total.latency.mean < 14ms'", "1..16"), 11);
    assert_eq!(fewest(ERLANG, "'total.latency.mean < 10.65ms'", "8..16"), 13);
    let desk = Desk::new();
    let scenario = format!("expect = ['total.latency.mean < 14ms']\n{ERLANG}");
    let said = desk.run_with_input(&["plan", "-", "--min", &format!("{INSTANCES}=10..12")], scenario).out;
    assert!(said.contains("Erlang C") && said.contains("12.2ms"), "{said}");
}

/// With n callers the database serves n / (10 ms * (1 + n(n-1)/400)) a second, which is over 1,000 from 16 to 25.
#[test]
fn a_plan_finds_both_sides_of_a_knee() {
    let scenario = ERLANG.replace("200s", "5s").replace("rate = \"900/s\"", "count = 10_000");
    let scenario = scenario.replace("processing = { exponential = \"10ms\" }", "calls = [{ service = 'db' }]");
    let scenario = format!("warmup = '1s'\n{scenario}[service.db]\nlatency = '10ms'\nknee = 20");
    let expect = "'total.goodput > 998/s'";
    assert_eq!(fewest(&scenario, expect, "1..500"), 16);
    assert_eq!(plan(&scenario, expect, &["--max", &format!("{INSTANCES}=1..500")]).json()["answer"][INSTANCES], 25);
    assert_eq!(plan(&scenario, "'total.goodput > 1100/s'", &["--min", &format!("{INSTANCES}=1..20")]).status, 1);
}

#[test]
fn a_plan_does_not_buy_latency_with_dropped_messages() {
    let dropping = ERLANG.replace("200s", "30s").replace("[queue.jobs]", "[queue.jobs]\nmax_length = 100");
    let parking = dropping.replace("max_length = 100", "max_length = 100\ndead_letter = 'dlq'\n[queue.dlq]");
    for scenario in [&dropping, &parking] {
        assert!(fewest(scenario, "'total.latency.p99 < 5s'", "1..16").as_u64().unwrap() >= 10);
        assert_eq!(fewest(scenario, "'total.latency.p99 < 5s', 'total.success_rate > 50%'", "1..16"), 5);
    }
    let poisoned = format!("{parking}poison = '1%'\non_poison = 'reject'");
    assert!(fewest(&poisoned, "'total.latency.p99 < 5s'", "1..16").as_u64().unwrap() <= 11);
}

#[test]
fn a_plan_refuses_a_growing_backlog_even_at_exactly_full_load() {
    assert_eq!(fewest(ERLANG, "'total.latency.p99 < 1h'", "7..11"), 10);
}

/// The plan of the small scenario, which keeps one thread 10% busy, with these settings.
fn small_plan(settings: &[&str]) -> Value {
    let settings = settings.iter().flat_map(|setting| ["--set", setting]);
    let options = Vec::from_iter(["--min", "consumer.worker.threads=1..2"].into_iter().chain(settings));
    plan(SMALL, "'total.latency.p99 < 1h'", &options).json()["variants"][0].take()
}

#[test]
fn headroom_is_that_of_the_busiest_stretch_and_the_instances_that_can_work() {
    let is_busy = |share: f64, settings: &[&str]| {
        let bottleneck = small_plan(&[&["duration=10m", "broker.rtt=0"], settings].concat())["bottleneck"].take();
        assert!((bottleneck["utilization"].as_f64().unwrap() - share).abs() < 0.01, "{settings:?}: {bottleneck}");
    };
    is_busy(0.1, &[]);
    is_busy(0.5, &["producer.app.rate=46", "broker.rtt=900us", "consumer.worker.prefetch=1"]);
    is_busy(0.8, &["event.peak={at='1m', for='10s', set.producer.app.rate=80}"]);
    is_busy(0.1, &["consumer.worker.instances=4", "queue.jobs.single_active_consumer=true"]);
    is_busy(0.1, &["queue.jobs.shards=4", "producer.app.keys=1"]);
}

#[test]
fn formulas_leave_out_standby_instances_and_stopped_producers() {
    let agrees = |settings: &[&str]| {
        let formula = small_plan(&[&["broker.rtt=0"], settings].concat())["formulas"][0].take();
        let ratio = formula["on_paper"].as_f64().zip(formula["simulated"].as_f64()).map(|(paper, run)| paper / run);
        assert!(ratio.is_some_and(|ratio| (0.9..1.1).contains(&ratio)), "{settings:?}: {formula}");
    };
    agrees(&[
        "duration=5m",
        "producer.app={rate=60, arrivals='poisson'}",
        "consumer.worker={instances=4, processing={exponential='10ms'}}",
        "queue.jobs.single_active_consumer=true",
    ]);
    agrees(&["duration=1m", "producer.import={to='jobs', rate=300, stop='10s'}"]);
}

#[test]
fn a_plan_searches_settings_with_units() {
    let scenario =
        format!("{}instances = 10", ERLANG.replace("200s", "10s").replace("{ exponential = \"10ms\" }", "'10ms'"));
    let scenario = scenario.replace("rate = \"900/s\"", "count = 1000");
    let json = plan(&scenario, "'total.finished_at <= 2.5s'", &["--max", "consumer.workers.processing=1ms..1s"]).json();
    assert_eq!(json["answer"], json!({ "consumer.workers.processing": 0.025 }));
    plan(&scenario, "", &["--max", "consumer.workers.processing=1ms..1s"]).assert_refused(&["expect"]);
}

#[test]
fn intervals_cover_the_true_mean_and_conditions_must_hold_for_all_of_it() {
    let scenario = format!("{}instances = 11", ERLANG.replace("200s", "20s"));
    let variant = run_text(scenario.clone(), &["--runs", "20"]).json()["variants"][0].take();
    let interval: Vec<f64> = serde_json::from_value(variant["intervals"]["total"]["latency"]["mean"].clone()).unwrap();
    assert!(interval[0] < 0.01215 && 0.01215 < interval[1], "{interval:?}");
    let status = |limit: f64| {
        run_text(scenario.clone(), &["--runs", "20", "--set", &format!("expect=total.latency.mean < {limit:.9}s")])
            .status
    };
    assert_eq!((status(interval[1] + 1e-6), status(interval[1] - 1e-6)), (0, 1));

    let peak = variant["intervals"]["total"]["backlog_max"][1].as_f64().unwrap();
    assert_eq!(
        run_text(scenario, &["--runs", "20", "--set", &format!("expect=total.backlog_max <= {peak}")]).status,
        1
    );
}

#[test]
fn only_several_runs_compare_variants() {
    let variants = "[variant.same]\nset.producer.app.size = 10\n[variant.more]\nset.consumer.workers.instances = 20";
    let scenario = format!("{}instances = 10\n{variants}", ERLANG.replace("200s", "10s"));
    let file = queuelab::scenario::ScenarioFile::parse(&scenario).unwrap();
    let outcomes = |runs: &str| -> Vec<_> {
        let runs = [queuelab::scenario::Override::parse("--set", runs).unwrap()];
        let trial = |name: String| queuelab::study::Trial::new(&name, file.scenario(&name, &runs).unwrap()).unwrap();
        file.variants().into_iter().map(|name| trial(name).run().unwrap()).collect()
    };
    assert!(queuelab::study::compare(&outcomes("runs=1")).is_empty());
    let comparisons = queuelab::study::compare(&outcomes("runs=8"));
    let of = |path: &str| comparisons.iter().find(|comparison| comparison.path.to_string() == path).unwrap();
    use queuelab::results::Verdict::*;
    let p99 = of("total.latency.p99");
    assert_eq!((p99.differences[0].verdict, p99.differences[1].verdict, p99.best), (NoRealDifference, Better, Some(2)));
    assert_eq!(of("total.goodput").best, None);
}

#[test]
fn one_repeat_in_a_thousand_is_no_real_difference_in_amplification() {
    let crash = "[variant.crash]\nset.event.crash = { at = '1005ms', for = '1ms', crash = 'consumer.worker' }";
    let json = run_text(format!("{}{crash}", SMALL.replace("10s", "100s")), &["--runs", "3"]).json();
    assert_eq!(json["variants"][1]["results"]["total"]["amplification"], 1.001);
    let mut comparisons = json["comparisons"].as_array().unwrap().iter();
    assert_eq!(comparisons.find(|compared| compared["result"] == "total.amplification").unwrap()["best"], Value::Null);
}

/// Ten a second pile up from 2 s to 4 s, and then drain at 50 - 10 a second.
fn outage() -> String {
    let scenario = SMALL.replace("10ms", "20ms").replace("[queue.jobs]", "broker = { rtt = 0 }\n[queue.jobs]");
    format!("{scenario}[event.outage]\nat = '2s'\nfor = '2s'\nset.consumer.worker.instances = 0\n")
}

#[test]
fn a_window_is_judged_by_itself() {
    let results =
        run_text(format!("{}[window.during]\nfrom = '2s'\nto = '4s'\n[window.after]\nfrom = '5s'", outage()), &[])
            .results();
    let (during, after) = (&results["window"]["during"], &results["window"]["after"]);
    assert_eq!((&during["total"]["succeeded"], &during["queue"]["jobs"]["ready_max"]), (&json!(0), &json!(20)));
    assert_eq!(during["total"]["latency"]["max"], 2.02);
    assert_eq!((&after["total"]["goodput"], &after["total"]["latency"]["max"]), (&json!(10.0), &json!(0.02)));
    assert_eq!(after["queue"]["jobs"]["ready_max"], 0);
    assert!((0.47..0.49).contains(&results["total"]["recovery_time"].as_f64().unwrap()), "{}", results["total"]);
}

#[test]
fn alerts_fire_and_clear_at_their_checks() {
    let alert = |settings: &str| {
        let alert =
            run_text(format!("{}[alert.a]\nevery = '500ms'\n{settings}", outage()), &[]).results()["alert"]["a"].take();
        (alert["fired_at"].as_f64(), alert["cleared_at"].as_f64())
    };
    assert_eq!(alert("when = 'queue.jobs.ready >= 6'"), (Some(2.5), Some(4.5)));
    assert_eq!(alert("when = 'queue.jobs.ready >= 6'\nfor = '1s'"), (Some(3.5), Some(4.5)));
    assert_eq!(alert("when = 'queue.jobs.ready >= 6'\nfor = '2s'"), (None, None));
    assert_eq!(alert("when = 'increase(queue.jobs.ready, 1200ms) >= 12'"), (Some(3.5), Some(4.0)));
    assert_eq!(alert("when = 'rate(total.succeeded, 500ms) > 30/s'"), (Some(4.5), Some(5.0)));
    run_text(format!("{SMALL}[alert.a]\nwhen = 'queue.jobs.redy > 1'"), &[]).assert_refused(&["queue.jobs.ready"]);
}

#[test]
fn a_sweep_covers_its_grid_with_the_same_bytes_on_any_number_of_threads() {
    let sweep = |jobs| {
        let options = [
            "--vary",
            "consumer.workers.instances=10..12",
            "--vary",
            "producer.app.rate=100/s,200/s",
            "--runs",
            "3",
            "--jobs",
            jobs,
        ];
        on_text("sweep", ERLANG.replace("200s", "5s"), &options)
    };
    let json = sweep("1").json();
    let instances =
        json["variants"].as_array().unwrap().iter().map(|point| &point["results"]["consumer"]["workers"]["instances"]);
    assert_eq!(instances.collect::<Vec<_>>(), [10, 10, 11, 11, 12, 12]);
    assert_eq!(sweep("1").out, sweep("2").out);
}

#[test]
fn several_files_compare_side_by_side() {
    let desk = Desk::new();
    let json = desk.write("a.toml", SMALL).write("b.toml", outage()).run(&["run", "a.toml", "b.toml", "--json"]).json();
    assert_eq!((&json["variants"][0]["name"], &json["variants"][1]["name"]), (&json!("a"), &json!("b")));
}

/// M/M/1 at 90% load. Latency is exponential with a mean of 100 ms, so its p99 is 461 ms.
const BUSY: &str = "duration = '1m'
broker = { rtt = 0, queue_rate = 'unlimited' }
queue.q = {}
producer.p = { to = 'q', rate = 90 }
consumer.c = { from = 'q', prefetch = 1, processing = { exponential = '10ms' } }
";

/// A model of the same queue by Lindley's recursion gives 85 in 100 for runs of one minute, and 93 for five.
#[test]
fn the_interval_of_a_percentile_holds_the_true_value_about_nine_times_in_ten() {
    let file = queuelab::scenario::ScenarioFile::parse(&format!("runs = 20\n{}", BUSY.replace("1m", "3m"))).unwrap();
    let covers = |seed: &u64| {
        let scenario = queuelab::scenario::Scenario { seed: *seed, ..file.scenario("base", &[]).unwrap() };
        let outcome = queuelab::study::Trial::new("base", scenario).unwrap().run().unwrap();
        let (low, high) = outcome.measured.intervals[&queuelab::base::path::Path::new(&["total", "latency", "p99"])];
        (low..high).contains(&(0.1 * 100f64.ln()))
    };
    let covered = (0..100).filter(covers).count();

    assert!(covered >= 85, "{covered}");
}

#[test]
fn runs_that_are_too_short_for_their_load_say_so() {
    let says_so = |options: &[&str]| {
        let said = Desk::new().run_with_input(&[&["run", "-"], options].concat(), BUSY).out;
        assert_eq!(run_text(BUSY, options).json()["variants"][0]["too_short"], said.contains("too short"));
        said.contains("too short")
    };
    assert!(says_so(&[]) && says_so(&["--runs", "20"]));
    assert!(!says_so(&["--set", "duration=20m", "--runs", "5"]) && !says_so(&["--set", "producer.p.rate=50"]));
}

#[test]
fn a_plan_runs_longer_only_where_the_load_goes_on_with_little_room() {
    let confirmed_for = |settings: &[&str]| small_plan(settings)["confirmed_for"].take();
    assert_eq!(confirmed_for(&[]), Value::Null);
    assert_eq!(confirmed_for(&["producer.app.rate=85"]), 100.0);
    assert_eq!(confirmed_for(&["producer.app={rate=85, stop='9s'}"]), Value::Null);
    assert_eq!(confirmed_for(&["consumer.worker.missed_acks=1e-9"]), 100.0);
    // The longer run keeps the load that a ramp has reached, and leaves out what would come after the end.
    let ramp = "event.ramp={at=0, over='20s', set.producer.app.rate=98}";

    assert_eq!(
        confirmed_for(&[ramp, "event.later={at='30s', crash='consumer.worker'}", "producer.app.rate=80"]),
        100.0
    );
}

#[test]
fn a_plan_says_how_many_instances_an_autoscaler_ran() {
    let plan = small_plan(&["duration=10m", "producer.app.rate=250", "consumer.worker.autoscale={max=50, target=20}"]);
    let figure = |name: &str| plan["autoscaled"][0][name].as_f64().unwrap();
    assert!(figure("mean") > 2.7 && figure("mean") < figure("max") && figure("max") <= 50.0, "{}", plan["autoscaled"]);
}
