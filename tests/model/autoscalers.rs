//! The rules of Kubernetes and of Spring AMQP.

use crate::support::*;

/// No message is ever finished, so each delivery shows when an instance subscribed.
const STUCK: &str = "duration='2m'; producer.m={to='q', count=200}; \
    consumer.c={from='q', prefetch=1, processing='1h', autoscale={max=50, target=10}}";
const SPRING: &str = "duration='30s'; producer.m={to='q', count=1000}; \
    consumer.c={from='q', prefetch=1, processing='100ms', autoscale={kind='spring', max=3}}";

#[test]
fn kubernetes_at_most_doubles_or_goes_to_four() {
    for (duration, instances) in [("15s", 1), ("16s", 4), ("31s", 8), ("46s", 16), ("2m", 20)] {
        run(&[STUCK, &format!("duration='{duration}'")]).has(&format!("consumer.c.instances={instances}"));
    }
    run(&[STUCK, "consumer.c.autoscale.max=7"]).has("consumer.c.instances=7 consumer.c.scalings=2");
    run(&[STUCK, "consumer.c.autoscale.startup='20s'"]).at("deliver", "0 35 35 35 50 ...");
}

#[test]
fn a_behavior_block_has_steps_of_its_own() {
    let after_two_steps = |setting| run(&[STUCK, "duration='31s'", setting]).results.value("consumer.c.instances");
    assert_eq!(after_two_steps("consumer.c.autoscale.scale_down_after='5m'"), 10.0);
    assert_eq!(after_two_steps("consumer.c.autoscale.scale_up={percent=200, pods=0}"), 9.0);
    assert_eq!(after_two_steps("consumer.c.autoscale.scale_up={pods=2, period='1m'}"), 3.0);
}

#[test]
fn keda_starts_the_first_instance_and_stops_the_last() {
    let zero = "consumer.c.instances=0";
    run(&[STUCK, zero]).at("deliver", "30 45 45 45 60 ...");
    run(&[STUCK, zero, "consumer.c.autoscale.polling='4s'"]).at("deliver", "4 15 ...");
    run(&[STUCK, zero, "consumer.c.autoscale.activation=200"]).has("consumer.c.instances_max=0");
    let one_job = "producer.m.count=1; consumer.c.autoscale={metric='ready', cooldown='1m'}";
    run(&[STUCK, zero, one_job, "duration='91s'"]).has("consumer.c.instances=0 consumer.c.killed=0");
    run(&[STUCK, zero, one_job, "duration='121s'"]).has("consumer.c.killed=1 total.succeeded=0");
}

#[test]
fn kubernetes_tolerates_a_tenth_and_reads_the_chosen_metric() {
    run(&[STUCK, "consumer.c.instances=19"]).has("consumer.c.scalings=0");
    run(&[STUCK, "consumer.c.instances=18"]).has("consumer.c.instances=20");
    run(&[STUCK, "consumer.c.prefetch=0; consumer.c.autoscale.metric='ready'"]).has("consumer.c.instances_max=1");
}

#[test]
fn kubernetes_scales_down_after_its_window() {
    // The last check that saw the backlog was at 45 s.
    let emptied = "event.e={at='50s', purge='q'}; consumer.c.autoscale={metric='ready', scale_down_after='1m'}";
    run(&[STUCK, emptied, "duration='105s'"]).has("consumer.c.instances=19");
    run(&[STUCK, emptied, "duration='106s'"]).has("consumer.c.instances=1");
}

#[test]
fn spring_adds_one_after_twelve_busy_cycles_at_most_every_ten_seconds() {
    let run = run(&[SPRING]);
    let first_start = |instance| run.events("start").find(|event| event.instance == instance).unwrap().t;
    assert_eq!([1, 2].map(first_start), [1.2, 12.0]);
    run.has("consumer.c.instances=3 consumer.c.scalings=2");
}

#[test]
fn spring_stops_one_idle_consumer_a_minute() {
    // All three are idle for twelve timeouts at 12 s, and again at 24, 36 ... 84 s.
    let idle = "producer.m.count=0; consumer.c.instances=3; consumer.c.autoscale.min=1";
    for (duration, instances) in [("12s", 3), ("13s", 2), ("84s", 2), ("85s", 1), ("5m", 1)] {
        run(&[SPRING, idle, &format!("duration='{duration}'")]).has(&format!("consumer.c.instances={instances}"));
    }
}

#[test]
fn spring_follows_a_raised_minimum_at_once() {
    run(&[SPRING, "duration='1s'; event.e={at='500ms', set.consumer.c.autoscale.min=3}"]).has("consumer.c.instances=3");
}
