//! The broker's own defences: the memory alarm, the consumer timeout and at-least-once dead-lettering.

use crate::support::*;

const FLOOD: &str = "broker.memory_limit='3KiB'; producer.m={to='q', count=5}";
const FORGETFUL: &str = "duration='3m'; broker.consumer_timeout='1s'; producer.m={to='q', count=2}; \
    consumer.c={from='q', prefetch=1, missed_acks='100%'}";
const CAREFUL: &str = "duration='7m'; producer.m={to='q', count=3}; queue.dlq={max_length=1, overflow='reject-publish'}; \
    queue.q={ttl='1s', dead_letter='dlq', dead_letter_strategy='at-least-once', overflow='reject-publish'}";

#[test]
fn the_memory_alarm_stalls_publishes_and_loses_none() {
    for broker in brokers() {
        broker
            .run(&[FLOOD, "consumer.c={from='q', prefetch=1, processing='1s'}"])
            .at("enqueue", "0 0 0 1 2")
            .has("total.succeeded=5 total.alarm_time=3");
    }
}

#[test]
fn a_consumer_that_publishes_during_the_alarm_stalls() {
    let stages = "queue.r={}; consumer.c={from='q', to='r', prefetch=1}; consumer.d={from='r', prefetch=1}";
    run(&[FLOOD, stages, JOINS_LATE]).has("consumer.c.succeeded=1 queue.q.acked=0 total.succeeded=0");
    run(&[FLOOD, stages, JOINS_LATE, "event.e={at='5s', set.broker.memory_limit='1MiB'}"])
        .has("total.succeeded=5 total.finished_at=5");
}

#[test]
fn a_restart_in_the_alarm_loses_the_stalled_publishes_unless_an_outbox_has_them() {
    let stop = "event.e={at='1s', for='1s', restart='clean'}";
    run(&[FLOOD, stop]).has("total.lost_by.restart=2 queue.q.ready=3 total.alarm_time=10");
    run(&[FLOOD, stop, "producer.m.persistent=false"]).has("total.lost_by.restart=5 total.alarm_time=1");
    run(&[
        FLOOD,
        stop,
        "producer.m.resend='3s'; consumer.c={from='q', prefetch=1, processing='1500ms', reconnect='1s'}",
    ])
    .has("total.lost=0 total.succeeded=5");
}

#[test]
fn a_missed_ack_holds_its_slot_until_the_timeout_at_the_next_minute() {
    for broker in brokers().filter(|broker| broker.version != "4.3") {
        broker.run(&[FORGETFUL]).at("succeed m#1", "0 65 125").has("queue.q.unacked=1 queue.q.ready=1");
    }
}

#[test]
fn on_4_3_only_a_quorum_queue_times_out_and_it_does_so_on_time() {
    CLASSIC[2].run(&[FORGETFUL]).at("requeue", "");
    QUORUM[2].run(&[FORGETFUL, "producer.m.start='300ms'"]).at("requeue", "1.3 7.3 13.3 ...");
}

#[test]
fn a_timeout_counts_against_the_delivery_limit_before_4_3() {
    for (broker, dead) in QUORUM.into_iter().zip([2, 2, 0]) {
        broker.run(&[FORGETFUL, "queue.q.delivery_limit=0"]).has(&format!("queue.q.dead.delivery_limit={dead}"));
    }
}

#[test]
fn a_timeout_returns_the_deliveries_of_the_other_queues_too() {
    let two = "queue.r={}; producer.n={to='r', count=1, start='59500ms'}; consumer.c.from=['q', 'r']; duration='61s'";
    run(&[FORGETFUL, two]).at("requeue q", "60").at("requeue r", "60");
}

#[test]
fn held_dead_letters_are_tried_again_on_a_timer() {
    let drained = "consumer.c={from='dlq', prefetch=1, instances=0}; event.e={at='2s', set.consumer.c.instances=1}";
    for broker in QUORUM {
        broker.run(&[CAREFUL]).has("queue.q.ready=0 total.parked=1 total.unfinished=2 total.lost=0");
        broker.run(&[CAREFUL, "queue.dlq.type='quorum'"]).has("total.parked=2 total.unfinished=1");
        broker.run(&[CAREFUL, drained]).at("enqueue dlq", "1 181 181").has("total.succeeded=3");
        broker.run(&[CAREFUL, "queue.q.overflow='drop-head'"]).has("total.parked=1 total.lost=2");
    }
}

#[test]
fn held_dead_letters_count_towards_the_length_limit() {
    // Two are held, so one more takes the queue over its limit and the next is refused.
    let more = "queue.q.max_length=2; producer.m.rate=1; producer.m.arrivals='constant'; producer.m.count=6";
    QUORUM[1].run(&[CAREFUL, more, "queue.q.ttl='100ms'"]).has("queue.q.entered=4 producer.m.refused=2");
}
