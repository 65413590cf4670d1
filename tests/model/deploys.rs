//! The life of an instance: deploys, cold starts, crashes of a share, rate limits and heartbeats.

use crate::support::*;

const FLEET: &str = "duration='20s'; producer.m={to='q', count=1}; consumer.c={from='q', prefetch=1, instances=8, startup='2s'}; \
    event.e={at='1s', deploy={consumer='c'}}";
const ONE: &str = "producer.m={to='q', count=4}; consumer.c={from='q', prefetch=1, processing='1s'}";

/// The seconds of instance time that are missing.
fn down(run: &Run) -> f64 {
    (run.results.value("consumer.c.time.down") * run.results.value("consumer.c.thread_time")).round()
}

#[test]
fn a_deploy_replaces_surge_plus_unavailable_instances_at_a_time() {
    for (limits, seconds, missing) in [
        ("surge='25%', unavailable='25%'", 4, 8.0),
        ("surge=1, unavailable=0", 16, 0.0),
        ("surge=0, unavailable=2", 8, 16.0),
        ("surge='100%', unavailable=0", 2, 0.0),
        // 10% of eight is one when rounded up, and none when rounded down.
        ("surge='10%', unavailable='10%'", 16, 0.0),
    ] {
        let run = run(&[FLEET, &format!("event.e.deploy={{{limits}}}")]);
        run.has(&format!("consumer.c.deploy_time={seconds} consumer.c.instances=8"));
        assert_eq!(down(&run), missing, "{limits}");
    }
}

#[test]
fn an_old_instance_finishes_its_job_and_returns_the_rest_unless_its_grace_ends_first() {
    let deploy =
        "consumer.c={prefetch=4, startup='2s'}; event.e={at='500ms', deploy={consumer='c', surge=0, unavailable=1}}";
    run(&[ONE, deploy]).at("start", "0 2.5 3.5 4.5").has("queue.q.requeued=3 total.duplicates=0");
    run(&[ONE, deploy, "consumer.c.grace='100ms'"]).at("start", "0 2.5 3.5 4.5 5.5").has("consumer.c.killed=1");
}

#[test]
fn a_cold_instance_speeds_up_evenly_and_those_of_time_zero_are_warm() {
    let cold = "consumer.c.cold_start={for='4s', slowdown=3}";
    run(&[ONE, cold]).at("succeed", "1 2 3 4");
    run(&[ONE, cold, JOINS_LATE]).at("succeed", "4 5.5 6.5 7.5").has("consumer.c.cold_time=2.5");
}

#[test]
fn a_crash_takes_a_share_of_each_fleet_rounded_up() {
    let fleets = "consumer.c.instances=4; consumer.d={from='q', prefetch=1, instances=9}; \
        event.e={at='1s', crash=['c', 'consumer.d'], instances='33%'}";
    run(&[ONE, fleets]).has("consumer.c.instances=2 consumer.d.instances=6");
}

#[test]
fn a_rate_limit_spaces_the_attempts_of_each_instance() {
    let limited = "consumer.c={processing='100ms', threads=4, prefetch=4, rate_limit=2}";
    run(&[ONE, limited]).at("start", "0 0.5 1 1.5");
    run(&[ONE, limited, "consumer.c={instances=2, prefetch=1}"]).at("start", "0 0 0.5 0.5");
    run(&[ONE, limited, "event.e={at='700ms', set.consumer.c.rate_limit=10}"]).at("start", "0 0.5 0.7 0.8");
    let retries =
        "producer.m.count=1; consumer.c={failure='100%', on_failure='reject', retry={attempts=3, via='sleep', base=0}}";
    run(&[ONE, limited, retries]).at("start", "0 0.5 1");
}

#[test]
fn a_handler_that_blocks_its_heartbeats_loses_its_connection_and_works_again() {
    let blocking = "broker.heartbeat='1s'; producer.m.count=1; consumer.c={blocks_heartbeat=true, reconnect='1s'}";
    run(&[ONE, blocking, "consumer.c.processing='2900ms'"]).has("consumer.c.disconnects=0 queue.q.acked=1");
    run(&[ONE, blocking, "consumer.c.processing='3500ms'"]).at("requeue", "3 7.5").at("start", "0 4.5 9");
    run(&[ONE, "broker.heartbeat='1s'; consumer.c.processing='3500ms'"]).has("consumer.c.disconnects=0");
}

#[test]
fn an_autoscaler_on_utilization_settles_at_the_load_over_its_target() {
    // Four threads are busy, and one of them on the processor.
    let load = "duration='10m'; producer.m={to='q', rate=40, arrivals='constant'}; service.s.latency='75ms'; \
        consumer.c={from='q', prefetch=1, instances=5, processing='25ms', calls=[{service='s'}], autoscale={max=30}}";
    run(&[load, "consumer.c.autoscale={metric='utilization', target='51%'}"]).has("consumer.c.instances=8");
    run(&[load, "consumer.c.autoscale={metric='cpu', target='51%'}"]).has("consumer.c.instances=5");
    run(&[load, "consumer.c.autoscale={metric='cpu', target='11%'}"]).has("consumer.c.instances=10");
}

#[test]
fn an_autoscaler_removes_crashed_instances_first() {
    let shrinking = "duration='2m'; consumer.c={instances=8, autoscale={min=2, max=8, target=100, scale_down_after='30s'}}; \
        event.e={at='10s', crash='c', instances='50%'}";
    run(&[ONE, shrinking]).has("consumer.c.instances=2");
}

#[test]
fn a_deploy_takes_the_autoscalers_startup() {
    let scaled = "consumer.c.autoscale={max=1, target=9, startup='3s'}; event.e={at='1s', deploy='c'}";
    run(&[ONE, scaled]).has("consumer.c.deploy_time=3");
}

#[test]
fn a_lost_zone_takes_the_instances_of_its_own_node() {
    let zone = "broker.nodes=3; queue.q={type='quorum', node=1}; consumer.c.instances=9; \
        event.e={at='5s', crash='c', instances='33%', fail_node={node=0, how='freeze'}}";
    assert_eq!(down(&run(&[ONE, zone])), 15.0);
}
