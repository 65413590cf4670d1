//! What survives a restart of the broker, and how consumers come back.

use crate::support::*;

const THREE: &str = "producer.m={to='q', count=3}";
const WORKER: &str = "consumer.c={from='q', prefetch=2, processing='2s', reconnect='1s'}";

fn restart(how: &str) -> String {
    format!("event.down={{at='1s', for='1500ms', restart='{how}'}}")
}

#[test]
fn only_a_classic_queue_loses_transient_messages() {
    for how in ["clean", "kill", "power-loss"] {
        for (broker, kept) in answers(0, [3; 3]) {
            broker.run(&[THREE, &restart(how)]).has("queue.q.ready=3 total.lost=0");
            let transient = broker.run(&[THREE, &restart(how), "producer.m.persistent=false"]);
            transient.has(&format!("queue.q.ready={kept} total.lost_by.restart={0} queue.q.removed={0}", 3 - kept));
        }
    }
}

#[test]
fn a_power_loss_takes_what_a_classic_queue_has_not_synced() {
    // Sent at 0.05, 0.15 ... 0.95 s.
    let steady = "producer.m={to='q', rate=10, arrivals='constant', start='50ms', count=10}";
    for (broker, lost) in answers(2, [0; 3]) {
        broker.run(&[steady, &restart("power-loss")]).has(&format!("total.lost_by.restart={lost}"));
        broker.run(&[steady, &restart("kill")]).has("total.lost=0");
    }
    run(&[steady, &restart("power-loss"), "broker.sync_interval='500ms'"]).order("lost", &messages(6..=10));
}

#[test]
fn a_kill_takes_what_a_classic_queue_has_not_written() {
    let unconfirmed = "producer.m={to='q', rate=10, arrivals='constant', confirm=false, count=50}";
    let stop = |how: &str| format!("event.down={{at='5s', restart='{how}'}}");
    for (how, lost) in [("clean", 0), ("kill", 50), ("power-loss", 50)] {
        for (broker, lost) in answers(lost, [0; 3]) {
            broker.run(&[unconfirmed, &stop(how)]).has(&format!("total.lost_by.restart={lost}"));
        }
    }
    let confirmed = "producer.n={to='q', count=1, start='2950ms'}";
    let dead_letters = "producer.m.to='r'; producer.m.confirm=true; queue.r={type='quorum', ttl=0, dead_letter='q'}";
    let at_least_once = "queue.r={overflow='reject-publish', dead_letter_strategy='at-least-once'}";
    // The last publish is at 0.9 s, and the deliveries and acks after it keep the queue from being idle.
    // The handler that is running at the kill still finishes the sixth message.
    let busy = "producer.m.count=10; consumer.c={from='q', prefetch=1, processing='900ms'}";
    for (settings, lost) in [
        ("producer.m.count=40", 0),
        (confirmed, 20),
        ("producer.m.count=5000; producer.m.burst=5000; producer.m.start='4500ms'", 5000 - 4096),
        (dead_letters, 50),
        (&format!("{dead_letters}; {at_least_once}"), 0),
        (busy, 4),
    ] {
        run(&[unconfirmed, &stop("kill"), settings]).has(&format!("total.lost_by.restart={lost}"));
    }
}

#[test]
fn what_is_not_durable_is_gone_until_a_consumer_declares_it() {
    // m1 is done before the stop and m2 is sent in the downtime. The consumer is back at 4 s, between m3 and m4.
    let steady = "producer.m={exchange='x', rate='40/min', arrivals='constant', count=4}; exchange.x.type='fanout'";
    let bound = "queue.q.bind=[{exchange='x'}]; consumer.c={from='q', prefetch=1, reconnect='3s'}";
    run(&[steady, bound, &restart("clean")]).order("succeed", "m1 m3 m4");
    for fleeting in ["queue.q.durable=false", "exchange.x.durable=false"] {
        run(&[steady, bound, &restart("clean"), fleeting])
            .order("succeed", "m1 m4")
            .has("total.lost_by.restart=1 total.lost_by.unroutable=1");
    }
    run(&[THREE, &restart("clean"), "queue.q.durable=false"]).has("total.lost_by.restart=3");
}

#[test]
fn unacked_messages_return_first_and_a_running_handler_makes_a_duplicate() {
    // The try to reconnect at 2 s is refused.
    for broker in brokers() {
        broker
            .run(&[THREE, WORKER, &restart("kill")])
            .order("deliver", "m1 m2 m1 m2 m3")
            .at("start", "0 3 5 7")
            .has("total.succeeded=3 total.duplicates=1 consumer.c.disconnects=2");
    }
}

#[test]
fn a_restart_counts_against_the_delivery_limit() {
    let limited = "queue.q.delivery_limit=0; queue.q.dead_letter='dlq'; queue.dlq={}; consumer.c.processing='1m'";
    for broker in QUORUM {
        broker.run(&[THREE, WORKER, limited, &restart("power-loss")]).has("queue.dlq.ready=2 total.lost=0");
    }
}

#[test]
fn what_expires_in_the_downtime_misses_a_quorum_target() {
    let expiring = "queue.q.ttl='2s'; queue.q.dead_letter='dlq'";
    let careful = "queue.q={overflow='reject-publish', dead_letter_strategy='at-least-once'}; queue.dlq.type='quorum'";
    for broker in brokers() {
        let to_classic = broker.run(&[THREE, expiring, &restart("clean"), "queue.dlq={}"]);
        to_classic.at("enqueue dlq", "2.5 2.5 2.5").has("total.parked=3");
        broker.run(&[THREE, expiring, &restart("clean"), "queue.dlq.type='quorum'"]).has("total.lost_by.restart=3");
    }
    QUORUM[1].run(&[THREE, expiring, &restart("clean"), careful]).has("total.parked=3");
}

#[test]
fn overlapping_restarts_keep_the_broker_down_until_the_last_ends() {
    let again = "event.again={at='2s', for='2500ms', restart='clean'}";
    run(&[THREE, WORKER, &restart("clean"), again]).at("start", "0 5 7 9");
}

#[test]
fn an_unused_queue_expires_and_dead_letters_nothing() {
    let steady = "producer.m={to='q', rate=1, arrivals='constant'}";
    let expiring = "queue.q={expires='2500ms', dead_letter='dlq'}; queue.dlq={}";
    for broker in brokers() {
        broker.run(&[steady, expiring]).has("total.lost_by.queue_expired=3 total.lost_by.unroutable=7 total.parked=0");
        let consumer = "consumer.c={from='q', prefetch=1}";
        broker.run(&[steady, expiring, consumer]).has("total.succeeded=10");
        // Gone from 4 s to 6.5 s, with m3, m4 and m5 in it.
        let away = broker.run(&[steady, expiring, consumer, "event.e={at='1500ms', for='5s', crash='c'}"]);
        away.order("succeed", "m1 m2 m8 m9 m10").at("remove", "4 4 4");
    }
}

#[test]
fn auto_ack_ignores_the_prefetch_and_loses_everything_in_a_crash() {
    let crash = "event.e={at='3s', for='1s', crash='c'}";
    for broker in brokers() {
        let automatic = broker.run(&[THREE, WORKER, crash, "consumer.c.auto_ack=true"]);
        automatic.at("deliver", "0 0 0").has("total.succeeded=1 total.lost_by.auto_ack=2");
        broker.run(&[THREE, WORKER, crash]).has("total.succeeded=3");
    }
}

#[test]
fn poison_crashes_its_worker_until_the_delivery_limit_ends_it() {
    let poison = "producer.bad={to='q', count=1, poison='100%'}; producer.m={to='q', count=1, start='1ms'}";
    let crashes = "consumer.c.on_poison='crash'";
    run(&[poison, WORKER, crashes]).at("fail", "2 5 8").has("total.succeeded=0 consumer.c.disconnects=3");
    // The message that was prefetched behind it has used up its limit too.
    QUORUM[1].run(&[poison, WORKER, crashes, "queue.q.delivery_limit=1"]).has("total.lost_by.delivery_limit=2");
    QUORUM[1].run(&[poison, WORKER, crashes, "queue.q.delivery_limit=1; consumer.c.prefetch=1"]).at("succeed", "8");
}

#[test]
fn an_outage_that_fails_several_calls_crashes_their_instance_once() {
    let calls = "consumer.c={from='q', prefetch=3, threads=3, calls=[{service='s'}], on_failure='crash'}";
    let outage = "service.s={concurrency=1, latency='2s'}; event.e={at='1s', for='1s', set.service.s.state='down'}";
    run(&[THREE, calls, outage]).at("fail", "1").at("succeed", "8").has("consumer.c.disconnects=1");
}

#[test]
fn a_call_that_fails_or_times_out_can_crash_its_instance() {
    let calls = "service.s={latency='2s', failure='100%'}; consumer.c={from='q', prefetch=1, on_failure='crash'}";
    run(&[THREE, calls, "consumer.c.calls=[{service='s'}]"]).at("fail", "2 9");
    run(&[THREE, calls, "consumer.c.calls=[{service='s', timeout='1s'}]; service.s.cancel_on_timeout=true"])
        .at("fail", "1 7");
}
