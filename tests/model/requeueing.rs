//! Where a returned message goes, and what counts towards a delivery limit.

use crate::support::*;

/// Three messages go back in the order z, x, y, while two more wait. Consumer `next` then shows the queue's order.
const GIVEN_BACK: &str = "producer.x={to='q', count=1, cost=2}; producer.y={to='q', count=1, cost=3};
    producer.z={to='q', count=1}; producer.m={to='q', count=2};
    consumer.c={from='q', prefetch=3, threads=3, processing='1s', poison='100%'};
    consumer.next={from='q', prefetch=1, instances=0};
    event.leave={at='500ms', set.consumer.c.instances=0}; event.look={at='5s', set.consumer.next.instances=1}";
const POISON_FIRST: &str = "producer.p={to='q', count=1, poison='100%'}; producer.m={to='q', count=20};
    consumer.c={from='q', prefetch=1, processing='40ms'}";
const BY_REJECT: &str = "consumer.c.requeue_with='basic.reject'";
const DLQ: &str = "queue.dlq={}; queue.q.dead_letter='dlq'";

#[test]
fn requeue_position() {
    let (original, front, tail) = ("x1 y1 z1 m1 m2", "z1 x1 y1 m1 m2", "m1 m2 z1 x1 y1");
    for how in ["", BY_REJECT] {
        for (broker, order) in answers(original, [tail, front, front]) {
            broker.run(&[GIVEN_BACK, how]).order("deliver next", order);
        }
        QUORUM[0].run(&[GIVEN_BACK, how, "queue.q.delivery_limit=5"]).order("deliver next", front);
        QUORUM[0].run(&[GIVEN_BACK, how, "queue.q.delivery_limit=-1"]).order("deliver next", "m1 m2");
        QUORUM[1].run(&[GIVEN_BACK, how, "queue.q.delivery_limit=-1"]).order("deliver next", tail);
        QUORUM[2].run(&[GIVEN_BACK, how, "queue.q.delivery_limit=-1"]).order("deliver next", front);
    }
}

#[test]
fn requeue_position_after_a_close() {
    let closes = "producer.m={to='q', count=6}; consumer.a={from='q', prefetch=2, processing='1h'};
        consumer.b={from='q', prefetch=2, processing='1h'}; consumer.c={from='q', prefetch=1};
        event.b={at='100ms', crash='consumer.b'}; event.a={at='200ms', crash='consumer.a'}";
    for (broker, order) in answers("m1 m2 m3 m4 m5 m6", ["m2 m4 m1 m3 m5 m6"; 3]) {
        broker.run(&[closes, JOINS_LATE]).order("deliver c", order);
    }
    for (broker, order) in QUORUM.into_iter().zip(["m5 m6", "m2 m4 m1 m3 m5 m6"]) {
        broker.run(&[closes, JOINS_LATE, "queue.q.delivery_limit=-1"]).order("deliver c", order);
    }
}

#[test]
fn poison_at_prefetch_1() {
    let rest = messages(1..=20);
    let (spins, limited) = (format!("{}...", "p1 ".repeat(100)), format!("{}{rest}", "p1 ".repeat(21)));
    let behind = format!("p1 {rest} p1 p1 p1 ...");
    for (broker, order) in answers(&spins, [&behind, &limited, &spins]) {
        broker.run(&[POISON_FIRST]).order("start", order);
    }
    QUORUM[2].run(&[POISON_FIRST, BY_REJECT]).order("start", &limited);
}

#[test]
fn poison_at_prefetch_10() {
    let mixed = format!("p1 {} p1 {} p1 m19 m20 p1 p1 ...", messages(1..=9), messages(10..=18));
    let behind = format!("p1 {} p1 p1 ...", messages(1..=20));
    for (broker, (order, dead)) in answers((&mixed, 0), [(&behind, 0), (&mixed, 1), (&mixed, 0)]) {
        let run = broker.run(&[POISON_FIRST, "consumer.c.prefetch=10"]);
        run.order("start", order).has(&format!("queue.q.dead.delivery_limit={dead}"));
    }
}

#[test]
fn poison_with_a_limit_of_minus_one() {
    let rest = messages(1..=20);
    for prefetch in ["consumer.c.prefetch=1", "consumer.c.prefetch=10"] {
        let settings = [POISON_FIRST, prefetch, "queue.q.delivery_limit=-1"];
        QUORUM[0].run(&settings).order("start", &format!("p1 {rest}"));
        QUORUM[1].run(&settings).order("start", &format!("p1 {rest} {}...", "p1 ".repeat(60)));
    }
}

#[test]
fn poison_in_every_prefetch_slot() {
    for (broker, first_success) in answers("", ["0.12 ...", "1.72 ...", ""]) {
        broker.run(&[POISON_FIRST, "producer.p.count=2; consumer.c.prefetch=2"]).at("succeed", first_success);
    }
}

#[test]
fn a_requeued_message_goes_to_the_next_in_rotation() {
    let idle = "producer.p={to='q', count=1, poison='100%'};
        consumer.a={from='q', prefetch=5, processing='1s'}; consumer.b={from='q', prefetch=5, processing='1s'}";
    for broker in brokers() {
        broker.run(&[idle]).receivers("a b a b ...");
    }
}

#[test]
fn a_limit_allows_one_more_delivery() {
    let nacks = QUORUM[..2].iter().map(|broker| (broker, ""));
    for (broker, how) in nacks.chain(QUORUM.iter().map(|broker| (broker, BY_REJECT))) {
        for limit in [0, 1, 3] {
            let set = format!("queue.q.delivery_limit={limit}; producer.m.count=0");
            let deliveries = format!("queue.q.delivered={} queue.q.dead.delivery_limit=1", limit + 1);
            broker.run(&[POISON_FIRST, how, &set]).has(&deliveries).has("total.lost_by.delivery_limit=1");
            broker.run(&[POISON_FIRST, how, &set, DLQ]).has(&deliveries).has("total.parked=1 total.lost=0");
        }
    }
}

#[test]
fn a_crash_counts_against_every_prefetched_message() {
    let crashes = "queue.q.delivery_limit=2; producer.m={to='q', count=5};
        consumer.c={from='q', prefetch=3, processing='1h'};
        event.exit={at='1s', for='100ms', every='1s', until='3500ms', crash='consumer.c'}";
    for broker in QUORUM {
        broker.run(&[crashes]).order("dead", "m1 m2 m3").at("dead", "3 3 3");
    }
}

#[test]
fn retry_loop_trips_use_up_the_limit_only_on_4_3() {
    let trips = "queue.q.delivery_limit=2; queue.q.dead_letter='wait'; queue.wait={ttl='1s', dead_letter='q'};
        producer.p={to='q', count=1, poison='100%'};
        consumer.c={from='q', prefetch=1, retry={attempts=6, via='dead-letter'}, on_failure='requeue'}";
    for (broker, deliveries) in QUORUM.into_iter().zip([8, 8, 6]) {
        broker.run(&[trips, BY_REJECT]).has(&format!("queue.q.dead.rejected=5 queue.q.delivered={deliveries}"));
    }
}

#[test]
fn delayed_retry_backs_off_with_failures_only() {
    let delayed = "queue.q.delayed_retry={min='1s', max='3s'}; producer.p={to='q', count=1, poison='100%'};
        consumer.c={from='q', prefetch=1}";
    QUORUM[2].run(&[delayed]).at("deliver", "0 1 2 3 4 ...");
    QUORUM[2].run(&[delayed, BY_REJECT]).at("deliver", "0 1 3 6 9");
}

#[test]
fn a_spin_faster_than_the_queue_starves_only_the_slots_that_it_fills() {
    let spin = "duration='1s'; broker.queue_rate=2000; broker.rtt='1ms'; producer.p={to='q', poison='100%'};
        producer.m={to='q', count=100, rate=200, arrivals='constant', start='100ms'};
        consumer.c={from='q', instances=4, threads=10, prefetch=10, processing='100us'}";
    for broker in [CLASSIC[1], QUORUM[2]] {
        // Each of the 40 slots turns 50 times a second, so a single free one passes 45 messages in 0.9 s.
        for (poison, succeeded) in [(30, 100), (39, 45), (40, 0), (50, 0)] {
            let run = broker.run(&[spin, &format!("producer.p.count={poison}")]);
            run.has(&format!("total.succeeded={succeeded} queue.q.delivered=2000~2"));
        }
    }
}
