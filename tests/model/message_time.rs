//! Each place of a message, in a case that is small enough to work out by hand.

use crate::support::{JOINS_LATE, Run, run, run_file};

/// Asserts all of the message-seconds, written as `place=seconds`.
#[track_caller]
fn spends(run: &Run, places: &str) {
    let places = places.split_whitespace().map(|place| place.split_once('=').unwrap());
    let places = Vec::from_iter(places.map(|(place, seconds)| (place, seconds.parse::<f64>().unwrap())));
    let total: f64 = places.iter().map(|place| place.1).sum();
    run.has(&format!("total.message_time={total}"));
    places.iter().for_each(|(place, seconds)| _ = run.has(&format!("total.time.{place}={}", seconds / total)));
}

/// One message, which takes a second.
fn rabbitmq(settings: &str) -> Run {
    run(&["producer.m={to='q', count=1}; consumer.c={from='q', prefetch=10, processing='1s'}", settings])
}

fn log(kind: &str, settings: &str) -> Run {
    let text = format!(
        "duration='100s'\nbroker={{kind='{kind}', rtt=0}}\ntopic.t.partitions=1
        producer.m={{to='t', count=1}}\nconsumer.c={{from='t', processing='1s'}}"
    );
    run_file(&text, "base", &format!("{}{settings}", if kind == "kafka" { "producer.m.linger=0;" } else { "" }))
}

const FAILS_ONCE: &str = "consumer.c.failure='100%'; event.mend={at='1.5s', set.consumer.c.failure=0}";

#[test]
fn a_message_is_sent_waits_and_is_worked_on() {
    spends(&rabbitmq("broker.rtt='2s'"), "sending=1 prefetched=1 processing=1");
    spends(&rabbitmq(JOINS_LATE), "ready=1 processing=1");
    spends(&rabbitmq("producer.m.count=3; consumer.c.prefetch=2"), "ready=1 prefetched=2 processing=3");
    spends(&log("kafka", "producer.m.count=3"), "ready=3 processing=3");
}

#[test]
fn every_message_of_a_batch_is_in_its_call() {
    let batch = "producer.m.count=2; consumer.c.batch={size=2, wait='1s'}";
    spends(
        &rabbitmq(&format!("{batch}; service.db.latency='3s'; consumer.c.calls=[{{service='db'}}]")),
        "processing=4 calling=6",
    );
}

#[test]
fn a_wait_for_a_retry_counts_alike_wherever_it_is() {
    let retry = |via| {
        format!(
            "{FAILS_ONCE}; consumer.c.on_failure='reject'; consumer.c.retry={{via='{via}', attempts=2, delays=['3s']}}"
        )
    };
    for via in ["sleep", "timer", "delay-queue", "delayed-exchange"] {
        spends(&rabbitmq(&retry(via)), "processing=2 retrying=3");
    }
    for via in ["seek", "retry-topics"] {
        spends(&log("kafka", &retry(via)), "processing=2 retrying=3");
    }
    spends(&log("rocketmq", FAILS_ONCE), "processing=2 retrying=10");
    spends(&log("rocketmq", &format!("{FAILS_ONCE}; consumer.c.orderly=true")), "processing=2 retrying=1");
}

#[test]
fn a_queue_with_no_consumer_delays() {
    spends(&rabbitmq("queue.later={ttl='4s', dead_letter='q'}; producer.m.to='later'"), "delayed=4 processing=1");
}

#[test]
fn a_parked_message_spends_no_more_time() {
    let parks = "queue.dead={}; queue.q.dead_letter='dead'; consumer.c.failure='100%'; consumer.c.on_failure='reject'";
    spends(rabbitmq(parks).has("total.parked=1"), "processing=1");
}

#[test]
fn in_a_lossless_run_message_time_is_the_sum_of_the_latencies() {
    let load = "producer.m={to='TO', rate=40, count=200}; consumer.c.processing={exponential='20ms'}; broker.rtt='5ms'
        ; consumer.c.failure='20%'; consumer.c.on_failure='reject'; consumer.c.retry={via='sleep', attempts=20, delays=['10ms']}";
    let on_log = |kind| log(kind, &load.replace("TO", "t"));
    for run in [rabbitmq(&load.replace("TO", "q")), on_log("kafka"), on_log("rocketmq")] {
        let (time, mean) = (run.results.value("total.message_time"), run.results.value("total.latency.mean"));
        run.has("total.succeeded=200 total.messages=200");
        assert!((time - 200.0 * mean).abs() < 1e-6, "{time} s, with a mean of {mean} s\n{}", run.source);
    }
}
