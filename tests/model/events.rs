//! Changes during a run: set, undone, repeated, ramped and overlapping.

use crate::support::*;

const STEADY: &str = "producer.m={to='q', rate=100, arrivals='constant'}";
const BUSY: &str = "producer.m={to='q', count=6}; consumer.c={from='q', prefetch=3, processing='2s'}";

#[test]
fn a_changed_rate_sends_its_integral() {
    let slower = |lasts| format!("at='1s', for='4s'}}; event.f={{at='2s', for='{lasts}', set.producer.m.rate=0");
    for (timing, created) in [
        ("at='5s'", 1500),
        ("at='5s', for='1s'", 1100),
        ("at='1s', for='1s', every='3s'", 1300),
        ("at='1s', for='1s', every='3s', until='5s'", 1200),
        ("at='2s', over='4s'", 1600),
        ("at='2s', over='4s', for='2s'", 1050),
        (&slower("1s"), 1200),
        (&slower("5s"), 600),
    ] {
        let event = format!("event.e={{set.producer.m.rate=200, {timing}}}");
        run(&[STEADY, &event]).has(&format!("producer.m.created={created}~1"));
    }
}

#[test]
fn a_new_rate_applies_to_the_rest_of_the_gap() {
    run(&[STEADY, "producer.m.rate=0.25; event.e={at='2s', set.producer.m.rate=1}"]).at("publish", "0 2.5 3.5 ...");
}

#[test]
fn an_event_comes_first_in_its_instant() {
    let fix = "consumer.c={poison='100%', prefetch=1}; event.fix={at='4s', set.consumer.c.poison=0}";
    run(&[BUSY, fix]).at("fail", "2").at("succeed", "4 6 8");
}

#[test]
fn consumers_can_be_retuned() {
    for (change, successes) in
        [("threads=3", "2 3 3 4 5 5"), ("processing='1s'", "2 3 4 5 6 7"), ("instances=2", "2 3 4 5 6 7")]
    {
        run(&[BUSY, &format!("event.e={{at='1s', set.consumer.c.{change}}}")]).at("succeed", successes);
    }
}

#[test]
fn a_removed_instance_finishes_its_work_and_a_crashed_one_does_not() {
    run(&[BUSY, "event.e={at='1s', set.consumer.c.instances=0}"]).at("succeed", "2").has("queue.q.requeued=2");
    let crash = "event.e={at='1s', crash='consumer.c'}";
    run(&[BUSY, crash]).at("succeed", "").has("queue.q.requeued=3 consumer.c.instances=0");
    run(&[BUSY, crash, "event.e.for='2s'"]).at("start m#1", "0 3").at("succeed", "5 7 9");
    run(&[BUSY, crash, "consumer.c.instances=3; event.e.instances=2"]).has("consumer.c.instances=1");
}

#[test]
fn a_crash_with_an_ack_on_the_wire_loses_nothing() {
    run(&[BUSY, "broker.rtt='200ms'; duration='1m'; event.e={at='2250ms', for='1s', crash='consumer.c'}"])
        .has("total.succeeded=6 queue.q.acked=6 total.lost=0");
}

#[test]
fn a_new_batch_wait_reaches_a_batch_that_is_gathering() {
    let gathering = "producer.m={to='q', count=3}; consumer.c={from='q', prefetch=10, batch.size=10}";
    for (old, new, start) in
        [("unlimited", "1s", "2 ..."), ("9s", "3s", "3 ..."), ("3s", "7s", "7 ..."), ("3s", "unlimited", "")]
    {
        let waits = format!("consumer.c.batch.wait='{old}'; event.e={{at='2s', set.consumer.c.batch.wait='{new}'}}");
        run(&[gathering, &waits]).at("start", start);
    }
}

#[test]
fn a_new_queue_rate_reaches_the_publishes_and_deliveries_that_wait() {
    let slow = "broker.queue_rate='1/min'; producer.m={to='q', count=3}; consumer.c={from='q', prefetch=9}";
    run(&[slow, "event.e={at='2s', set.broker.queue_rate=1}"]).at("enqueue", "0 2 3").at("deliver", "0 2 3");
    let piled_up = "broker.queue_rate='unlimited'; event.slow={at='500ms', set.broker.queue_rate=1}";
    for (rate, deliveries) in [("10", "1 1.5 1.6"), ("0.25", "1 5 9")] {
        let change = format!("event.e={{at='1500ms', set.broker.queue_rate={rate}}}");
        run(&[slow, piled_up, JOINS_LATE, &change]).at("deliver", deliveries);
    }
}

#[test]
fn a_new_reconnect_reaches_an_instance_that_is_away() {
    let sooner = "consumer.c.reconnect='1h'; event.e={at='3s', set.consumer.c.reconnect='4s'}";
    run(&[BUSY, sooner, "event.down={at='1s', restart='clean'}"]).at("start", "0 5 ...");
    run(&[BUSY, sooner, "consumer.c={poison='100%', on_poison='crash'}"]).at("start", "0 6");
}

#[test]
fn a_longer_dedup_window_does_not_bring_back_what_was_forgotten() {
    let repeated = "producer.m={to='q', count=1}; event.crash={at='5s', for='1s', crash='c'};
        consumer.c={from='q', prefetch=1, missed_acks='100%', dedup.window='2s'}";
    for (at, skipped) in [("1s", 1), ("3s", 0)] {
        let longer = format!("event.e={{at='{at}', set.consumer.c.dedup.window='1h'}}");
        run(&[repeated, &longer]).has(&format!("consumer.c.deduplicated={skipped}"));
    }
}

#[test]
fn a_new_rate_limit_refills_a_service_only_from_then_on() {
    // The first burst empties the bucket. It gains 4 tokens by the change, and 1 more by the second burst.
    let bursts = "producer.m={to='q', count=10}; producer.n={to='q', count=10, start='4010ms'};
        service.s={rate_limit=1, rate_burst=10}; event.e={at='4s', set.service.s.rate_limit=100};
        consumer.c={from='q', prefetch=10, calls=[{service='s'}], on_failure='reject'}";
    run(&[bursts]).has("total.succeeded=15");
}
