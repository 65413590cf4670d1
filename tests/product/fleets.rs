//! Plans for several settings at once, and for a confidence.

use serde_json::{Value, json};

use crate::support::*;

/// Two stages that need 4.5 and 7.5 busy instances.
const STAGES: &str = "duration = '1m'
expect = ['total.latency.p99 < 1s']
broker.rtt = 0
queue.first = {}
queue.second = {}
producer.p = { to = 'first', rate = 50, arrivals = 'constant' }
consumer.a = { from = 'first', to = 'second', prefetch = 1, processing = '90ms', price = 3 }
consumer.b = { from = 'second', prefetch = 1, processing = '150ms' }
";
const BOTH: [&str; 4] = ["--min", "consumer.a.instances=1..30", "--min", "consumer.b.instances=1..30"];

fn plan(more: &str, options: &[&str]) -> Value {
    on_text("plan", format!("{STAGES}{more}"), options).json()
}

fn answer(json: &Value) -> Vec<f64> {
    json["answer"].as_object().unwrap().values().map(|value| value.as_f64().unwrap_or(f64::NAN)).collect()
}

#[test]
fn it_prices_the_fleet_and_says_what_fails_with_one_less_and_how_much_margin_is_left() {
    let json = plan("", &BOTH);
    let variant = &json["variants"][0];
    assert_eq!(answer(&json), [5.0, 8.0]);
    assert!((variant["results"]["total"]["price"].as_f64().unwrap() - 23.0 / 60.0).abs() < 1e-9);
    assert_eq!(variant["results"]["consumer"]["b"]["instances_mean"], 8.0);
    assert!(variant["fleet"]["one_step_bolder"][1]["reason"].as_str().unwrap().contains("p99"));
    assert!(variant["fleet"]["search_runs"].as_u64() < Some(60), "{:#}", variant["fleet"]);
    // Eight instances are full at 8 / 7.5 times the work.
    for margin in ["slower_handlers", "more_load"] {
        assert_eq!(variant["margins"][margin], json!({ "passes_at": 1.05, "fails_at": 1.1 }));
    }
}

#[test]
fn it_buys_more_of_what_is_cheap() {
    // Two kinds of instance share one queue, and each instance handles 10 a second.
    let shared = "duration = '1m'\nexpect = ['total.latency.p99 < 1s']\nqueue.q = {}
        producer.p = { to = 'q', rate = 55, arrivals = 'constant' }
        consumer.a = { from = 'q', prefetch = 1, processing = '100ms' }\nconsumer.b = { from = 'q', prefetch = 1, processing = '100ms' }";
    let ranges = ["--min", "consumer.a.instances=1..9", "--min", "consumer.b.instances=1..9", "--set"];
    for (dear, wanted) in [("consumer.a.price=4", [1.0, 5.0]), ("consumer.b.price=4", [5.0, 1.0])] {
        assert_eq!(answer(&on_text("plan", shared, &[&ranges[..], &[dear]].concat()).json()), wanted);
    }
}

#[test]
fn an_autoscaled_fleet_costs_what_really_ran() {
    let scaled = "event.peak = { at = '2m', for = '1m', set.producer.p.rate = 50 }";
    let options = [
        "--set",
        "duration=5m",
        "--set",
        "producer.p.rate=10",
        "--set",
        "expect=['total.latency.p99 < 8s']",
        "--set",
        "consumer.b.autoscale={max=30, metric='utilization', target='70%', every='2s', scale_down_after='10s'}",
        "--min",
        "consumer.a.instances=1..30",
        "--min",
        "consumer.b.autoscale.max=1..30",
    ];
    let json = plan(scaled, &options);
    let results = &json["variants"][0]["results"];
    let [a, b] = ["a", "b"].map(|name| results["consumer"][name]["instance_hours"].as_f64().unwrap());
    assert!(b * 12.0 < answer(&json)[1] * 0.7, "{b} hours at {:?}", answer(&json));
    assert!((results["total"]["price"].as_f64().unwrap() - 3.0 * a - b).abs() < 1e-9);
}

#[test]
fn it_sizes_for_a_confidence() {
    // At 90%, the handler may be 32% slower: 9.9 busy instances.
    let uncertain = "uncertain.'consumer.b.processing' = '40%'";
    let [one, two] =
        ["1", "2"].map(|jobs| plan(uncertain, &[&BOTH[..], &["--confidence", "90%", "--jobs", jobs]].concat()));
    assert_eq!((answer(&one), &one), (vec![5.0, 10.0], &two));
    assert!(one["variants"][0]["uncertainty"]["chance"].as_f64() >= Some(0.9));
    let fleet =
        ["--set", "consumer.a.instances=20", "--set", "consumer.b.instances=8", "--max", "producer.p.rate=10..100"];
    assert_eq!(answer(&plan(uncertain, &[&fleet[..], &["--confidence", "90%"]].concat())), [40.0]);
    let chance = plan(uncertain, &BOTH)["variants"][0]["uncertainty"]["chance"].as_f64().unwrap();
    assert!((0.55..0.65).contains(&chance), "{chance}");
}

#[test]
fn it_says_when_no_fleet_passes() {
    let ran = on_text("plan", STAGES, &["--min", "consumer.a.instances=1..30", "--min", "consumer.b.instances=1..7"]);
    assert_eq!((ran.status, &ran.json()["answer"]["consumer.a.instances"]), (1, &Value::Null));
    let hopeless = format!("{STAGES}uncertain.'producer.p.rate' = '50/s..500/s'");
    assert_eq!(on_text("plan", hopeless, &[&BOTH[..], &["--confidence", "90%"]].concat()).status, 1);
}

#[test]
fn bad_questions_are_refused() {
    let refused = |more: &str, options: &[&str], words| {
        on_text("plan", format!("{STAGES}{more}"), &[&BOTH, options].concat()).assert_refused(&[words])
    };
    refused("", &["--min", "consumer.a.instances=1..3"], "planned twice");
    refused("", &["--confidence", "90%"], "[uncertain]");
    refused("", &["--confidence", "100%"], "from 50% to 99%");
    refused("uncertain.'consumer.a.instances' = '1..3'", &[], "cannot also be uncertain");
}

#[test]
fn the_greatest_load_has_no_margin_for_more_load() {
    // At 102/s a short run stays under the limit, but the backlog grows for ever.
    let scenario = "duration = '20s'\nexpect = ['total.latency.p99 < 1s']\nbroker.rtt = 0\nqueue.q = {}
producer.p = { to = 'q', rate = 30 }\nconsumer.c = { from = 'q', prefetch = 2, processing = '10ms' }";
    let json = on_text("plan", scenario, &["--max", "producer.p.rate=30/s..300/s"]).json();
    assert_eq!(json["variants"][0]["margins"]["more_load"]["passes_at"], 1.0);
}
