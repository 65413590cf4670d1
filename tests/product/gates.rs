//! A gate or a comparison must not favour a system for dropping its work.

use serde_json::Value;

use crate::support::*;

/// The queue is quick only because it drops half of its messages.
const DROPPING: &str = "duration = '1m'
queue.q = { max_length = 10 }
producer.p = { to = 'q', rate = 100 }
consumer.c = { from = 'q', prefetch = 1, processing = '19ms' }
";

/// The first check of the scenario with these conditions and settings.
fn gate(expect: &[&str], settings: &[&str]) -> Value {
    let options = Vec::from_iter(settings.iter().flat_map(|setting| ["--set", setting]));
    run_text(format!("expect = {expect:?}\n{DROPPING}"), &options).json()["variants"][0]["checks"][0].take()
}

#[track_caller]
fn fails(words: &str, expect: &[&str], settings: &[&str]) {
    let check = gate(expect, settings);
    assert!(check["passed"] == false && check["objection"].as_str().is_some_and(|why| why.contains(words)), "{check}");
}

#[track_caller]
fn passes(expect: &[&str], settings: &[&str]) {
    let check = gate(expect, settings);
    assert_eq!(check["passed"], true, "{check}");
}

const QUICK: &str = "total.latency.p99 < 1h";
const PARKS: [&str; 2] = ["queue.q.dead_letter=dlq", "queue.dlq={}"];
const KEEPS: &str = "queue.q.max_length=unlimited";
const KEEPS_UP: &str = "consumer.c.processing=2ms";

#[test]
fn a_latency_bound_needs_its_own_condition_on_each_fate() {
    for latency in ["total.latency.mean", "producer.p.latency.p90", "consumer.c.latency.max"] {
        fails("lost", &[&format!("{latency} <= 1h")], &["runs=3"]);
    }
    fails("parked", &[QUICK, "total.lost == 0"], &PARKS);
    fails("stuck", &[QUICK, "total.lost == 0", "total.parked == 0"], &[KEEPS]);
    for allowance in ["total.lost < 4000", "total.lost_by.maxlen > 0", "total.success_rate > 40%"] {
        passes(&[QUICK, allowance], &[]);
    }
    passes(&[QUICK, "queue.dlq.ready < 4000"], &PARKS);
    passes(&[QUICK, "total.unfinished < 4000"], &[KEEPS]);
    passes(&["total.latency.p99 in 0s..1h"], &[]);
}

#[test]
fn a_percentile_allows_for_as_many_drops_as_its_tail_has() {
    let rare = [KEEPS, KEEPS_UP, "consumer.c={failure='0.3%', on_failure='reject'}"];
    passes(&[QUICK], &rare);
    fails("lost", &["total.latency.p999 < 1h"], &rare);
    passes(&["total.latency.max < 1h"], &[KEEPS, KEEPS_UP, "consumer.c={poison='5%', on_poison='reject'}"]);
}

#[test]
fn only_the_messages_behind_a_figure_count_against_it() {
    let early = ["event.fix={at='10s', set.consumer.c.processing='2ms'}", "window.late.from=20s"];
    passes(&["window.late.total.latency.p99 < 1s"], &early);
    passes(&[QUICK], &[early[0], "warmup=20s"]);
    fails("lost", &[QUICK], &early);
    fails("lost", &["consumer.c.latency.p99 < 1h"], &[KEEPS, KEEPS_UP, "event.e={at='9s', for='9s', restart='clean'}"]);
    let branch = ["queue.r={}", "producer.o={to='r', rate=50}", "consumer.d={from='r', prefetch=1, processing='1ms'}"];
    passes(&["producer.o.latency.max < 1s"], &branch);
    passes(&["consumer.d.latency.max < 1s"], &branch);
}

#[test]
fn a_success_rate_counts_stuck_messages_but_not_those_on_their_way() {
    let rate = "total.success_rate >= 99.9%";
    fails("stuck", &[rate], &[KEEPS]);
    let dies_after_the_load = [KEEPS, "producer.p.stop=20s", "event.dies={at='25s', crash='consumer.c'}"];
    fails("stuck", &[rate, "finding.growing-backlog == 0"], &dies_after_the_load);
    passes(&["total.success_rate >= 100%"], &[KEEPS, "consumer.c={threads=900, prefetch=900, processing='5s'}"]);
    passes(&["total.success_rate == 100%"], &[KEEPS]);
    fails("stuck", &[rate], &[KEEPS, "producer.p.stop=45s"]);
    passes(&[rate], &[KEEPS, "producer.p.stop=32s"]);
    let (outage, end) = ("event.out={at=0, for='30s', crash='consumer.c'}", "event.end={at='35s', crash='consumer.c'}");
    fails("stuck", &["total.success_rate >= 90%"], &[KEEPS, outage, end, "producer.p.stop=50s"]);
}

#[test]
fn a_variant_is_not_best_for_dropping_work() {
    let best = |change: &str, result: &str| {
        let options = ["--runs", "4", "--variant", "other", "--variant", "base"];
        let json = run_text(format!("{DROPPING}variant.other.set.{change}"), &options).json();
        let compared = json["comparisons"].as_array().unwrap().iter().find(|compared| compared["result"] == result);
        (compared.unwrap()["best"].clone(), compared.unwrap()["differences"][0]["verdict"].clone())
    };
    let keeps = "queue.q.max_length = 'unlimited'";
    for result in ["total.latency.p50", "total.latency.p99", "total.backlog_max"] {
        assert_eq!(best(keeps, result), (Value::Null, "drops work".into()));
    }
    // Nor for never finishing it.
    assert_eq!(best(keeps, "total.lost").0, Value::Null);
    assert_eq!(best("consumer.c.processing = '2ms'", "total.lost").0, "other");
}

#[test]
fn a_rare_long_wait_for_a_retry_is_not_stuck() {
    let ladder = "duration = '10m'\nruns = 10\nexpect = ['total.latency.mean < 2s']\nbroker.kind = 'rocketmq'
topic.t.partitions = 4\nproducer.p = { to = 't', rate = 20 }\nconsumer.c = { from = 't', failure = '5%' }";
    assert_eq!(run_text(ladder, &[]).status, 0);
    assert_eq!(
        run_text(
            ladder,
            &["--set", "event.e={at='1m', set.consumer.c.failure='100%'}", "--set", "expect=total.success_rate > 50%"]
        )
        .status,
        1
    );
}

#[test]
fn callers_that_wait_for_ever_fail_a_gate_on_their_answers() {
    let text = "duration = '1m'\nexpect = ['producer.p.answer_rate >= 99%', 'original.lost == 0']\nqueue.q = {}
        producer.p = { to = 'q', clients = 2, think = '10ms' }\nconsumer.c = { from = 'q', prefetch = 1 }";
    assert_eq!(run_text(text, &[]).status, 0);
    assert_eq!(run_text(text, &["--set", "event.e={at='30s', crash='c'}"]).status, 1);
}
