//! Each state of a thread, in a case that is small enough to work out by hand.

use crate::support::{Run, run, run_file};

/// Asserts the thread-seconds of consumer `c` in each state, written as `state=seconds`. The rest must be idle.
#[track_caller]
fn spends(run: &Run, total: f64, states: &str) {
    let mut idle = total;
    for (state, seconds) in states.split_whitespace().map(|state| state.split_once('=').unwrap()) {
        let seconds: f64 = seconds.parse().unwrap();
        run.has(&format!("consumer.c.time.{state}={}", seconds / total));
        idle -= seconds;
    }
    run.has(&format!("consumer.c.thread_time={total} consumer.c.time.idle={}", idle / total));
}

/// One message, which takes a second.
fn rabbitmq(settings: &str) -> Run {
    run(&["producer.m={to='q', count=1}; consumer.c={from='q', prefetch=10, processing='1s'}", settings])
}

fn log(kind: &str, topic: &str, settings: &str) -> Run {
    let text = format!(
        "duration='100s'\nbroker={{kind='{kind}', rtt=0}}\ntopic.t={{{topic}}}
        producer.m={{to='t', count=1}}\nconsumer.c={{from='t', processing='1s'}}"
    );
    run_file(&text, "base", &format!("{}{settings}", if kind == "kafka" { "producer.m.linger=0;" } else { "" }))
}

#[test]
fn a_busy_thread_processes_calls_or_sleeps() {
    spends(&rabbitmq(""), 10.0, "processing=1");
    spends(&rabbitmq("service.db.latency='2s'; consumer.c.calls=[{service='db'}]"), 10.0, "processing=1 calling=2");
    spends(&rabbitmq("consumer.c.store.hop='1s'"), 10.0, "processing=1 calling=2");
    let fails = "consumer.c.failure='100%'; consumer.c.on_failure='reject'";
    let retry = |via| rabbitmq(&format!("{fails}; consumer.c.retry={{via='{via}', attempts=2, delays=['3s']}}"));
    spends(&retry("sleep"), 10.0, "processing=2 sleeping=3");
    spends(&retry("timer"), 10.0, "processing=2");
}

#[test]
fn crashed_threads_are_down_and_removed_ones_are_gone() {
    spends(
        &rabbitmq("consumer.c.threads=2; event.e={at='2s', for='3s', crash='consumer.c'}"),
        20.0,
        "processing=1 down=6",
    );
    spends(&rabbitmq("event.e={at='2s', for='3s', set.consumer.c.instances=0}"), 7.0, "processing=1");
    // It tries again at 4 s and at 6 s.
    let restart = "consumer.c.reconnect='2s'; event.e={at='2s', for='3s', restart='clean'}";
    spends(&rabbitmq(restart), 10.0, "processing=1 down=4");
    spends(&log("kafka", "partitions=1", "event.e={at='2s', for='3s', restart='clean'}"), 100.0, "processing=1 down=3");
}

/// The first attempt opens it from 1 s to 5 s. The sleep ends at 2 s, and the retry is the only probe.
#[test]
fn a_breaker_holds_free_threads_and_sleepers() {
    let run = rabbitmq(
        "consumer.c.threads=2; consumer.c.failure='100%'; event.e={at='3s', set.consumer.c.failure=0}
        ; consumer.c.retry={via='sleep', attempts=2, delays=['1s']}; consumer.c.on_failure='reject'
        ; consumer.c.breaker={window=1, failures='100%', open='4s', probes=1}",
    );
    spends(&run, 20.0, "processing=2 sleeping=1 breaker_open=8");
}

#[test]
fn a_batch_that_gathers_takes_the_blame_before_a_full_window() {
    spends(&rabbitmq("consumer.c.prefetch=1; consumer.c.batch={size=5, wait='2s'}"), 10.0, "processing=1 batching=2");
}

#[test]
fn a_window_is_full_from_the_delivery_until_the_ack_arrives() {
    spends(&rabbitmq("broker.rtt='2s'; consumer.c.prefetch=1"), 10.0, "processing=1 prefetch_full=2");
    spends(&rabbitmq("consumer.c.threads=3; consumer.c.prefetch=1"), 30.0, "processing=1 prefetch_full=2");
    spends(&rabbitmq("consumer.c.instances=2; queue.q.single_active_consumer=true"), 20.0, "processing=1");
}

#[test]
fn a_kafka_member_waits_for_its_poll_and_then_for_its_commit() {
    let run = log("kafka", "partitions=1", "broker.rtt='2s'; consumer.c.threads=3; consumer.c.commit='batch'");
    spends(&run, 300.0, "processing=1 polling=2 committing=6");
}

#[test]
fn a_member_with_nothing_to_read_is_unassigned() {
    for kind in ["kafka", "rocketmq"] {
        let run = log(kind, "partitions=1", "consumer.c.instances=2; consumer.c.threads=1");
        spends(&run, 200.0, "processing=1 unassigned=100");
    }
    spends(&log("rocketmq", "partitions=1", "consumer.c.threads=2; consumer.c.orderly=true"), 200.0, "processing=1");
}

/// Kafka's session ends at 54 s, 45 s after the last heartbeat, and the survivor hears of it at 57 s. RocketMQ's lock
/// lapses at 60 s.
#[test]
fn a_group_is_rebalancing_until_a_crashed_member_is_replaced() {
    let crash =
        "consumer.c.instances=2; consumer.c.threads=1; event.e={at='10s', for='5m', crash='consumer.c', instances=1}";
    spends(&log("kafka", "partitions=2", crash), 200.0, "processing=1 down=90 rebalancing=47");
    let orderly = format!("{crash}; consumer.c.orderly=true");
    spends(&log("rocketmq", "partitions=2", &orderly), 200.0, "processing=1 down=90 rebalancing=50");
}

/// The old member hears of the new one at 12 s, and the new one gets its partition in a second round at 15 s.
#[test]
fn a_new_member_is_rebalancing_until_it_has_its_partitions() {
    let join = "consumer.c.assignor='cooperative-sticky'; event.e={at='11s', set.consumer.c.instances=2}";
    // From 12 s the partition is between owners, so the idle old member counts too.
    spends(&log("kafka", "partitions=2", join), 189.0, "processing=1 rebalancing=7");
}
