//! Length and byte limits under each overflow mode.

use crate::support::*;

const TRICKLE: &str = "queue.dlq={}; queue.q.dead_letter='dlq'; queue.q.max_length=3;
    producer.m={to='q', rate='100/s', arrivals='constant', count=6}";
const REFUSE: &str = "queue.q.overflow='reject-publish'";
const READER: &str = "consumer.c={from='q', prefetch=1}";

#[test]
fn drop_head_keeps_the_newest_ready_messages() {
    let by_bytes = "queue.q.max_length='unlimited'; queue.q.max_bytes=300; producer.m.size=100";
    for broker in brokers() {
        for limit in ["", by_bytes] {
            let run = broker.run(&[TRICKLE, limit, READER, JOINS_LATE]);
            run.order("enqueue dlq", "m1 m2 m3").order("deliver", "m4 m5 m6").has("producer.m.refused=0");
            let run = broker.run(&[TRICKLE, limit, "consumer.c={from='q', prefetch=2, processing='1h'}"]);
            run.order("dead", "m3").has("queue.q.depth=5");
        }
    }
}

#[test]
fn a_quorum_queue_refuses_one_late() {
    for (broker, extra) in answers(0, [1; 3]) {
        for limit in [0, 3] {
            let kept = limit + extra;
            let newcomer = "producer.new={to='q', count=5, start='1s'}";
            let run = broker.run(&[TRICKLE, REFUSE, &format!("queue.q.max_length={limit}"), newcomer]);
            run.has(&format!("queue.q.entered={kept} producer.m.refused={}", 6 - kept));
            run.has("queue.dlq.entered=0 producer.new.refused=5");
        }
    }
}

#[test]
fn a_burst_overshoots_a_quorum_queue() {
    let burst = "queue.q.max_length=10; producer.m={to='q', count=1000}";
    for (broker, kept) in answers(10, [400; 3]) {
        for pace in ["", "broker.rtt='1ms'; broker.queue_rate='10000/s'"] {
            broker.run(&[burst, REFUSE, pace]).has(&format!("queue.q.ready={kept}"));
        }
    }
}

#[test]
fn a_quorum_queue_accepts_again_at_four_fifths() {
    let draining = "queue.q.max_length=20; producer.m.count=30; consumer.c={from='q', prefetch=1, processing='1s'};
        producer.probe={to='q', rate='1/s', arrivals='constant', start='1500ms'}";
    for (broker, (probe, depth)) in answers((1, 19), [(5, 16); 3]) {
        let run = broker.run(&[TRICKLE, REFUSE, draining, JOINS_LATE, &format!("duration='{probe}s 600ms'")]);
        run.has(&format!("producer.probe.refused={} queue.q.ready={}", probe - 1, depth + 1));
    }
}

#[test]
fn reject_publish_dlx_drops_the_head_of_a_quorum_queue() {
    for (broker, (dead, refused)) in answers(("m4 m5 m6", 3), [("m1 m2 m3", 0); 3]) {
        let run = broker.run(&[TRICKLE, "queue.q.overflow='reject-publish-dlx'"]);
        run.order("enqueue dlq", dead).has(&format!("queue.q.ready=3 producer.m.refused={refused}"));
    }
}

#[test]
fn one_message_above_the_byte_limit() {
    let big = "queue.q.max_bytes=100; producer.m={to='q', count=2, size=10};
        producer.big={to='q', count=1, size=500, start='1s'}";
    for (broker, kept) in answers("m1 m2", ["m1 m2 big1"; 3]) {
        broker.run(&[big]).order("dead", "m1 m2 big1").has("producer.big.refused=0");
        broker.run(&[big, REFUSE]).order("enqueue", kept).order("dead", "");
    }
}

#[test]
fn requeue_into_a_full_queue() {
    let full = "queue.q.max_length=2; producer.m.count=4; event.leave={at='500ms', set.consumer.c.instances=0};
        consumer.c={from='q', prefetch=2, threads=2, processing='1s', poison='100%'}";
    for (broker, dropped) in answers("m1 m2", ["m3 m4", "m1 m2", "m1 m2"]) {
        broker.run(&[TRICKLE, full]).order("dead", dropped);
        broker.run(&[TRICKLE, full, REFUSE]).has("queue.q.ready=4");
    }
}

#[test]
fn a_refused_fanout_still_reaches_the_free_queue() {
    let fanout = "exchange.x={type='fanout'}; queue.q.bind=[{exchange='x'}]; queue.free={bind=[{exchange='x'}]};
        queue.q.max_length=2; producer.m={exchange='x', rate='100/s', arrivals='constant', count=5}";
    for (broker, refused) in answers(3, [2; 3]) {
        broker.run(&[fanout, REFUSE]).has(&format!("producer.m.refused={refused} queue.free.ready=5"));
    }
}

#[test]
fn dead_letters_ignore_the_limit_of_a_quorum_queue() {
    let flood = "queue.q.max_length=2; queue.source={max_length=0, dead_letter='q'};
        producer.m={to='source', rate='100/s', count=200}";
    for (broker, kept) in answers(2, [200; 3]) {
        broker.run(&[flood, REFUSE]).has(&format!("queue.q.ready={kept} total.lost={}", 200 - kept));
    }
}

#[test]
fn delayed_retries_count_towards_the_limits() {
    let failing = "queue.q.delayed_retry.min='5m'; producer.m={to='q', rate=10, arrivals='constant', size=100};
        consumer.c={from='q', prefetch=1, failure='100%'}";
    for limit in ["queue.q.max_length=10", "queue.q.max_bytes=1000"] {
        let refusing = [failing, limit, "queue.q.overflow='reject-publish'"];
        QUORUM[2].run(&refusing).has("queue.q.entered=11 producer.m.refused=89");
        QUORUM[2].run(&[&refusing.join(";"), "event.e={at='5s', purge='q'}"]).has("queue.q.entered=22");
        // Ten are delayed when the consumer leaves, so no later message has room.
        let leaves = "event.e={at='950ms', set.consumer.c.instances=0}";
        QUORUM[2].run(&[failing, limit, leaves]).has("queue.q.dead.maxlen=90");
    }
}
