//! Consumers that feed each other, and one that serves several queues.

use crate::support::*;

const STAGES: &str = "queue.r={}; producer.m={to='q', count=2}; \
    consumer.c={from='q', to='r', prefetch=1, processing='1s'}; consumer.d={from='r', prefetch=1, processing='2s'}";

#[test]
fn a_message_succeeds_at_its_last_stage() {
    run(&[STAGES])
        .at("succeed d", "3 5")
        .has("total.messages=2 total.succeeded=2 consumer.c.succeeded=2 total.duplicates=0 total.latency.max=5~0.01");
    run(&[STAGES, "consumer.d={poison='100%', on_failure='reject'}"]).has("total.succeeded=0 total.lost=2");
}

#[test]
fn a_duplicate_runs_through_every_later_stage() {
    let again = "producer.m.count=1; consumer.c.missed_acks='100%'; event.e={at='2s', for='1s', crash='c'}";
    run(&[STAGES, again]).has("total.succeeded=1 consumer.c.duplicates=1 consumer.d.duplicates=1");
}

#[test]
fn dedup_at_an_early_stage_swallows_a_replay_from_a_later_one() {
    let replayed = "queue.r.dead_letter='dlq'; queue.dlq={}; consumer.d={poison='100%', on_failure='reject'}; \
        duration='20s'; event.e={at='6s', set.consumer.d.poison=0, replay={from='dlq', to='q'}}";
    run(&[STAGES, replayed]).has("total.succeeded=2 consumer.c.succeeded=2 consumer.c.duplicates=2");
    run(&[STAGES, replayed, "consumer.c.dedup.window='1m'"]).has("total.succeeded=0 total.lost_by.swallowed=2");
}

#[test]
fn shared_threads_take_turns_or_keep_the_order_of_the_list() {
    let two = "queue.r={}; producer.m={to='q', count=3}; producer.n={to='r', count=3}; \
        consumer.c={from=['q', 'r'], prefetch=3, processing='1s'}";
    run(&[two]).order("succeed", "m1 m2 n1 m3 n2 n3");
    run(&[two, "consumer.c.pick='in-order'"]).order("succeed", "m1 m2 m3 n1 n2 n3");
}

#[test]
fn dedup_swallows_a_message_whose_onward_publish_met_a_closed_channel() {
    let slow = "duration='2m'; broker.consumer_timeout='1s'; producer.m.count=1; consumer.c.processing='70s'";
    run(&[STAGES, slow, "consumer.c.dedup.window='1m'"]).has("total.lost_by.swallowed=1 queue.r.entered=0");
}

const FAN_OUT: &str = "queue.a={}; queue.b={}; \
    producer.m={to='q', count=2}; consumer.c={from='q', prefetch=1, processing='1s'}; \
    consumer.a={from='a', prefetch=1, processing='1s'}; consumer.b={from='b', prefetch=1, processing='2s'}";
const WAYS: [&str; 2] = [
    "consumer.c.exchange='x'; exchange.x.type='fanout'; queue.a.bind=[{exchange='x'}]; queue.b.bind=[{exchange='x'}]",
    "consumer.c.to=['a', 'b']",
];

#[test]
fn an_original_ends_with_its_last_branch_and_is_lost_with_any() {
    for way in WAYS {
        run(&[FAN_OUT, way])
            .has("total.created=2 total.messages=4 original.succeeded=2 consumer.a.share=1")
            .has("original.latency.mean=4~0.01 total.latency.mean=3.25~0.01");
        run(&[FAN_OUT, way, "consumer.b={poison='100%', on_failure='reject'}"])
            .has("total.success_rate=0.5 original.success_rate=0 original.lost=2 consumer.b.share=0");
        run(&[FAN_OUT, way, "consumer.b.instances=0"]).has("original.unfinished=2 original.succeeded=0");
    }
}

#[test]
fn work_that_is_done_again_is_a_duplicate_in_every_branch() {
    let again = "producer.m.count=1; consumer.c.missed_acks='100%'; event.e={at='2s', for='1s', crash='c'}";
    for way in WAYS {
        run(&[FAN_OUT, way, again])
            .has("total.messages=2 original.succeeded=1 consumer.a.duplicates=1 consumer.b.duplicates=1");
    }
}

#[test]
fn a_consumers_routing_key_chooses_the_queues() {
    let direct =
        "exchange.x.type='direct'; queue.a.bind=[{exchange='x', key='a'}]; queue.b.bind=[{exchange='x', key='b'}]";
    run(&[FAN_OUT, WAYS[0], direct, "consumer.c.routing_key='b'"]).has("queue.a.entered=0 queue.b.entered=2");
    run(&[FAN_OUT, WAYS[0], direct, "consumer.c.routing_key='z'"]).has("total.lost_by.unroutable=2");
}

#[test]
fn a_memory_alarm_holds_up_acks_only_on_a_shared_connection() {
    let alarm = "producer.m.count=5; event.e={at='500ms', set.broker.memory_limit=1}";
    run(&[STAGES, alarm]).has("queue.q.acked=0");
    run(&[STAGES, alarm, "consumer.c.publish_connection='separate'"]).has("queue.q.acked=5");
}
