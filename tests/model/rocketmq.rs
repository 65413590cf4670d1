//! The rules of RocketMQ in docs/logs.md.

use crate::support::{Run, run_file};

const BENCH: &str = "duration = '200s'
broker = { kind = 'rocketmq', rtt = 0 }
topic.t.partitions = 1
producer.m = { to = 't', count = 1 }
consumer.c.from = 't'";

const ONE_A_SECOND: &str = "producer.m.rate=1; producer.m.arrivals='constant'";

fn run(settings: &[&str]) -> Run {
    run_file(BENCH, "base", &settings.join(";"))
}

#[test]
fn clients_get_contiguous_blocks_of_queues() {
    let run = run(&[ONE_A_SECOND, "topic.t.partitions=8; producer.m.count=8; consumer.c.instances=3"]);
    let first = run.events("start").next().unwrap().instance;
    run.sequence(run.events("start").map(|event| (event.instance - first).to_string()), "0 0 0 1 1 1 2 2");
}

#[test]
fn a_failure_climbs_the_ladder_to_the_dead_letter_topic() {
    let poison = "duration='5h'; producer.m.poison='100%'";
    run(&[poison])
        .at("start", "0 10 40 100 220 400 640 940 1300 1720 2200 2740 3340 4540 6340 9940 17140")
        .has("total.parked=1 consumer.c.utilization=0 consumer.c.lag=0");
    run(&[poison, "consumer.c.max_reconsume_times=3"]).at("start", "0 10 40 100").has("total.parked=1");
    run(&[poison, "consumer.c.on_failure='reject'"]).at("start", "0").has("total.parked=1");
}

/// What is in the buffer survives a purge, and so shows its size.
#[test]
fn flow_control_bounds_the_buffer() {
    let backlog = "producer.m.count=5000; consumer.c.processing='1s'; event.purge={at='0.5s', purge='t'}";
    run(&[backlog]).has("total.succeeded=1024 total.lost_by.purged=3976 consumer.c.lag=0");
    run(&[backlog, "producer.m.size='1MiB'"]).has("total.succeeded=101");
}

#[test]
fn one_slow_message_pins_the_offset_so_a_crash_repeats_all_behind_it() {
    let pinned = "producer.m.cost=1000; producer.rest={to='t', count=50}; consumer.c.processing='1s'";
    run(&[pinned]).has("total.succeeded=50 consumer.c.lag=51");
    run(&[pinned, "event.crash={at='20s', for='5s', crash='consumer.c'}"]).has("total.duplicates=50");
}

/// The sweep at 60 s is the first to find it overdue, and it returns 10 s later.
#[test]
fn the_consume_timeout_hands_a_message_back_and_leaves_its_handler_running() {
    let slow = "duration='110s'; consumer.c.processing='100s'; consumer.c.consume_timeout='30s'";
    run(&[slow]).at("start", "0 70").at("succeed", "100");
    run(&[slow, "consumer.c.max_reconsume_times=0"]).at("dead", "60").at("succeed", "100");
}

#[test]
fn an_orderly_failure_holds_up_its_queue() {
    run(&[
        "producer.m.poison='100%'; producer.rest={to='t', count=1}",
        "consumer.c.orderly=true; consumer.c.max_reconsume_times=2",
    ])
    .order("start", "m1 m1 m1 rest1")
    .at("start", "0 1 2 2")
    .has("total.parked=1");
}

/// The lock was last renewed at 20 s.
#[test]
fn only_an_orderly_queue_stays_locked_after_a_crash() {
    let crash =
        "producer.m.start='30s'; consumer.c.instances=2; event.crash={at='25s', crash='consumer.c', instances=1}";
    run(&[crash]).at("start", "30");
    run(&[crash, "consumer.c.orderly=true"]).at("start", "80");
}

#[test]
fn an_added_queue_is_read_from_the_next_periodic_rebalance() {
    run(&["producer.m.count=2; producer.m.start='6s'; event.grow={at='5s', set.topic.t.partitions=2}"])
        .at("start", "6 20");
}

#[test]
fn a_delayed_message_arrives_when_it_is_due() {
    run(&["producer.m.delay='90s'; producer.rest={to='t', count=1}"]).order("start", "rest1 m1").at("start", "0 90");
}

#[test]
fn a_replay_empties_the_dead_letter_topic() {
    run(&[
        "producer.m.count=3; consumer.c.poison='100%'; consumer.c.max_reconsume_times=0",
        "event.fix={at='50s', set.consumer.c.poison=0, replay={from='%DLQ%c', to='t', rate=1}}",
    ])
    .at("succeed", "50 51 52")
    .has("total.parked=0 total.messages=3");
}

#[test]
fn a_rewind_repeats_what_came_from_that_time_on() {
    run(&[ONE_A_SECOND, "producer.m.count=10; event.back={at='20s', rewind={consumer='c', to='6s'}}"])
        .has("total.duplicates=4 consumer.c.lag=0");
}

#[test]
fn what_is_sent_while_the_broker_is_down_needs_an_outbox() {
    let outage = "producer.m.count=10; event.down={at='2.5s', for='4s', restart='kill'}";
    run(&[ONE_A_SECOND, outage]).has("total.lost_by.restart=4");
    run(&[ONE_A_SECOND, outage, "producer.m.resend='3s'"]).has("total.lost=0 total.succeeded=10");
}

#[test]
fn the_broker_still_retries_after_the_consumers_own_retries() {
    let poison = "producer.m.poison='100%'; consumer.c.max_reconsume_times=2";
    let sleeps = "consumer.c.retry={attempts=2, via='sleep'}";
    run(&[poison, sleeps]).at("start", "0 1 11 12 42 43").has("total.parked=1");
    run(&[poison, sleeps, "consumer.c.orderly=true"]).at("start", "0 1 2 3 4 5").has("total.parked=1");
    run(&[poison, sleeps, "consumer.c.on_failure='reject'"]).at("start", "0 1").has("total.parked=1");
    run(&[poison, "consumer.c.retry={attempts=4, via='republish'}"]).at("start", "0 0 0 0 10 40").has("total.parked=1");
}

#[test]
fn the_waits_before_retries_can_be_set() {
    run(&["producer.m.poison='100%'; broker.retry_delays=['1s', '5s']; consumer.c.max_reconsume_times=3"])
        .at("start", "0 1 6 11");
    run(&["producer.m.poison='100%'; consumer.c.orderly=true; consumer.c.suspend='3s'"]).at("start", "0 3 6 ...");
}

#[test]
fn a_batch_comes_from_one_pull_and_never_waits() {
    let batches = "consumer.c.threads=1; consumer.c.batch={size=200, overhead='1s', wait='1m'}";
    run(&[batches, "producer.m.count=320"]).has("total.finished_at=10");
    run(&[batches, "producer.m.count=320; consumer.c.pull_batch_size=16"]).has("total.finished_at=20");
    // Each pull finds one message, until the buffer is full and the pulls fall behind.
    let trickle = "producer.m.count=100; producer.m.rate=10; producer.m.arrivals='constant'";
    run(&[batches, trickle]).has("total.finished_at=100");
    assert!(run(&[batches, trickle, "consumer.c.pull_threshold=5"]).results.value("total.finished_at") < 30.0);
}

#[test]
fn a_plain_send_takes_the_queues_in_turn_whatever_the_key() {
    let one_key = "topic.t.partitions=4; producer.m.count=8; producer.m.keys=1";
    run(&[one_key]).has("consumer.c.partition.0.entered=8");
    run(&[one_key, "producer.m.route='spread'"]).has("consumer.c.partition.0.entered=2");
}

#[test]
fn a_shutdown_waits_for_handlers_only_as_long_as_its_grace() {
    let stop = "consumer.c.processing='3s'; event.e={at='1s', for='9s', set.consumer.c.instances=0}";
    // The queue's next owner repeats the message. So does the retry, 10 s after the interruption.
    run(&[stop]).at("start", "0 10 11");
    run(&[stop, "consumer.c.grace='5s'"]).at("start", "0");
}
