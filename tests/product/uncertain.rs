//! The chance that `expect` holds when inputs are uncertain.

use serde_json::{Value, json};

use crate::support::*;

/// One handler takes 10 ms for each of 80 messages a second, so it keeps up below 12.5 ms.
const STEADY: &str = "duration = '1m'
expect = ['total.latency.p99 < 200ms']
broker.rtt = 0
queue.q = {}
producer.p = { to = 'q', rate = 80, arrivals = 'constant' }
consumer.c = { from = 'q', prefetch = 10, processing = '10ms' }
[uncertain]
";

fn assess(inputs: &str, options: &[&str]) -> Value {
    run_text(format!("{STEADY}{inputs}"), options).json()["variants"][0]["uncertainty"].take()
}

#[test]
fn it_gives_the_chance_the_deciding_input_and_where_that_flips() {
    let found = assess("'producer.p.size' = '50%'\n'consumer.*.processing' = '50%'", &[]);
    assert!((0.74..=0.77).contains(&found["chance"].as_f64().unwrap()), "{found:#}");
    assert!(found["interval"][0].as_f64() < Some(0.7) && found["interval"][1].as_f64() > Some(0.8));
    let [first, second] = &found["drivers"].as_array().unwrap()[..] else { panic!("{found:#}") };
    assert_eq!((&first["path"], &second["flips_at"]), (&json!("consumer.c.processing"), &Value::Null));
    assert!((0.0125..0.0127).contains(&first["flips_at"].as_f64().unwrap()), "{first:#}");
}

#[test]
fn ranges_whole_numbers_and_distributions_spread_evenly() {
    for (input, setting, chance) in [
        ("'producer.p.rate' = '50/s..250/s'", "seed=1", 0.25),
        ("consumer.c.instances = '0..3'", "seed=1", 0.75),
        ("'consumer.c.instances' = '100%'", "seed=1", 0.75),
        ("'producer.p.rate' = '±50%'", "seed=1", 0.75),
        ("'consumer.c.processing' = '50%'", "consumer.c.processing={uniform=['9ms', '11ms']}", 0.75),
    ] {
        let found = assess(input, &["--set", setting]);
        assert!((found["chance"].as_f64().unwrap() - chance).abs() < 0.025, "{input}: {found:#}");
    }
}

#[test]
fn a_share_scales_a_recording() {
    let desk = Desk::new();
    desk.write("times.csv", "ms\n10\n").write("rate.csv", "time,rate\n0,80\n30,80\n");
    for (path, value) in [("consumer.c.processing", "{samples='times.csv'}"), ("producer.p.rate", "{trace='rate.csv'}")]
    {
        desk.write("s.toml", format!("{STEADY}'{path}' = '50%'"));
        let json = desk.run(&["run", "s.toml", "--json", "--set", &format!("{path}={value}")]).json();
        assert!((json["variants"][0]["uncertainty"]["chance"].as_f64().unwrap() - 0.75).abs() < 0.025, "{path}");
    }
}

#[test]
fn the_report_draws_the_inputs_and_is_the_same_on_any_number_of_threads() {
    let desk = Desk::new();
    desk.write("s.toml", format!("{STEADY}'consumer.c.processing' = '50%'\n'producer.p.rate' = '10%'"));
    let [one, two] = ["1", "2"].map(|jobs| desk.run(&["run", "s.toml", "--jobs", jobs, "--out", "out"]));
    assert_eq!(one.out, two.out);
    assert!(
        one.out.contains("Measure the handler time of `c` first")
            && one.out.contains("chance that the expectations hold"),
        "{}",
        one.out
    );
    assert!(desk.read("out/charts/uncertain.svg").contains("producer.p.rate"));
}

#[test]
fn inputs_that_would_do_nothing_are_refused() {
    for (input, words) in [
        ("'consumer.c.procesing' = '30%'", "names no setting"),
        ("'service.*.latency' = '30%'", "names no setting"),
        ("'consumer.c.failure' = '30%'", "above 0"),
        ("'consumer.c.processing' = '+30%'", "expected a share"),
        ("'consumer.c.processing' = '130%'", "expected a share"),
        ("'consumer.c.threads' = '0..4'", "threads"),
        ("'seed' = '1..9'", "no input"),
    ] {
        run_text(format!("{STEADY}{input}"), &[]).assert_refused(&[words]);
        on_text("check", format!("{STEADY}{input}"), &[]).assert_refused(&[words]);
    }
    let range = format!("{STEADY}'consumer.c.processing' = '5ms..9ms'");
    run_text(&*range, &["--set", "consumer.c.processing={exponential='5ms'}"]).assert_refused(&["is a table"]);
    run_text(range, &["--set", "expect=[]"]).assert_refused(&["`expect`"]);
}
