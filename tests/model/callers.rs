//! Clients that wait for the outcome of each message.

use crate::support::*;

const CALLER: &str = "producer.m={to='q', clients=1, think='1s'}; consumer.c={from='q', prefetch=1, processing='2s'}";

#[test]
fn a_client_thinks_between_an_answer_and_its_next_call() {
    run(&[CALLER]).at("start", "0 3 6 9").has("producer.m.answered=3 producer.m.answer_rate=1");
    run(&[CALLER, "producer.m.count=2"]).at("start", "0 3");
    run(&[CALLER, "event.e={at='4s', set.producer.m.clients=0}"]).at("start", "0 3");
}

#[test]
fn a_timeout_leaves_its_message_in_the_queue_and_a_retry_adds_one() {
    run(&[CALLER, "producer.m={timeout='1s', think='3500ms', attempts=2, backoff='500ms'}"])
        .at("enqueue", "0 1.5 6 7.5")
        .has("producer.m.timeouts=4 producer.m.gave_up=2 producer.m.answered=0 total.succeeded=3~1");
}

#[test]
fn a_failed_message_ends_the_wait_only_of_a_client_with_no_timeout() {
    let failing = "consumer.c={failure='100%', on_failure='reject'}";
    run(&[CALLER, failing]).at("start", "0 3 6 9").has("producer.m.gave_up=3 producer.m.timeouts=0");
    run(&[CALLER, failing, "producer.m.timeout='3500ms'"]).at("start", "0 4.5 9");
}

#[test]
fn a_closed_loop_has_the_throughput_of_the_machine_repair_model() {
    // Five clients and one server, with a ratio of 1 to 4: it is idle for 1 / sum(5! / (5 - k)! / 4^k) = 0.19907.
    let closed = "duration='30m'; producer.m={clients=5, think={exponential='400ms'}}; consumer.c.processing={exponential='100ms'}";
    run(&[CALLER, closed]).has("total.goodput=8.009~0.15");
}
