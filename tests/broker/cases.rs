//! What the model and a real RabbitMQ must both do.
//!
//! A case must not depend on speed. Let one step cause the next, or leave a second or more between them. Each producer
//! has its own connection, so only its own messages keep their order.

use crate::conformance::cases;

cases! {
    a_classic_queue_requeues_to_the_head {
        scenario: "duration='3s'; queue.q={}; producer.m={to='q', count=3, poison='100%'}
            consumer.c={from='q', prefetch=1, processing='50ms'}",
        order: &[("deliver", "m1 m1 m1 m1 ...")],
        counts: "total.unfinished=3 consumer.c.tried=1",
    }

    a_fast_spin_leaves_the_free_slots_to_healthy_messages {
        scenario: "duration='4s'; queue.q={}; producer.bad={to='q', count=30, poison='100%'}
            producer.m={to='q', count=100, rate='200/s', start='1s'}
            consumer.c={from='q', instances=4, threads=10, prefetch=10, processing='100us'}",
        counts: "total.succeeded=100 total.unfinished=30",
    }

    a_fast_spin_in_every_slot_starves_healthy_messages {
        scenario: "duration='3s'; queue.q={}; producer.bad={to='q', count=50, poison='100%'}
            producer.m={to='q', count=100, rate='200/s', start='1s'}
            consumer.c={from='q', instances=4, threads=10, prefetch=10, processing='100us'}",
        counts: "total.succeeded=0 total.unfinished=150",
    }

    a_quorum_queue_with_no_limit_requeues_to_the_tail {
        scenario: "duration='4s'; queue.q={type='quorum', delivery_limit='unlimited'}
            producer.m={to='q', count=3, poison='100%'}
            consumer.c={from='q', prefetch=1, processing='50ms', instances=0}
            event.join={at='1500ms', set.consumer.c.instances=1}",
        order: &[("deliver", "m1 m2 m3 m1 m2 m3 ...")],
        counts: "total.unfinished=3",
    }

    a_crash_returns_messages_to_their_places {
        scenario: "duration='5s'; queue.q={}; producer.m={to='q', count=4}
            consumer.first={from='q', prefetch=2, processing='1h'}; consumer.next={from='q', prefetch=1, instances=0}
            event.crash={at='1500ms', crash='consumer.first'}; event.join={at='3s', set.consumer.next.instances=1}",
        order: &[("deliver first", "m1 m2"), ("deliver next", "m1 m2 m3 m4")],
        counts: "total.succeeded=4 queue.q.requeued=2",
    }

    a_consumer_publishes_to_an_exchange {
        scenario: "duration='3s'; exchange.x={type='topic'}; queue.q={}; producer.m={to='q', count=3}
            queue.a={bind=[{exchange='x', key='paid.*'}]}; queue.b={bind=[{exchange='x', key='#'}]}
            queue.none={bind=[{exchange='x', key='other'}]}
            consumer.c={from='q', prefetch=1, exchange='x', routing_key='paid.eu'}
            consumer.a={from='a', prefetch=1}; consumer.b={from='b', prefetch=1, poison='100%', on_failure='reject'}",
        order: &[("succeed a", "m1 m2 m3")],
        counts: "total.messages=6 total.succeeded=3 total.lost_by.rejected=3 original.lost=3",
    }

    a_consumer_publishes_to_several_queues {
        scenario: "duration='3s'; queue.q={}; queue.a={}; queue.b={}; producer.m={to='q', count=3}
            consumer.c={from='q', prefetch=1, to=['a', 'b']}; consumer.a={from='a', prefetch=1}; consumer.b={from='b', prefetch=1}",
        order: &[("succeed b", "m1 m2 m3")],
        counts: "total.succeeded=6 original.succeeded=3",
    }

    a_client_waits_for_each_answer {
        scenario: "duration='3s'; queue.q={}; producer.m={to='q', clients=1, count=3}
            consumer.c={from='q', prefetch=5, processing='50ms'}",
        order: &[("succeed", "m1 m2 m3")],
        counts: "producer.m.answered=3 producer.m.timeouts=0",
    }

    a_delivery_limit_allows_one_more_delivery {
        scenario: "duration='4s'; queue.q={type='quorum', delivery_limit=2, dead_letter='dlq'}; queue.dlq={}
            producer.m={to='q', count=2, poison='100%'}
            consumer.c={from='q', prefetch=1, requeue_with='basic.reject'}",
        order: &[("deliver", "m1 m1 m1 m2 m2 m2"), ("dead", "m1 m2")],
        counts: "queue.q.dead.delivery_limit=2 queue.q.requeued=4 total.parked=2",
    }

    the_default_delivery_limit_is_20 {
        since: (4, 0),
        scenario: "duration='5s'; queue.q={type='quorum'}; producer.m={to='q', count=1, poison='100%'}
            consumer.c={from='q', prefetch=1, requeue_with='basic.reject'}",
        counts: "queue.q.delivered=21 total.lost_by.delivery_limit=1",
    }

    a_message_expires_only_at_the_head {
        scenario: "duration='5s'; queue.q={}; producer.slow={to='q', count=1, ttl='3s'}
            producer.quick={to='q', count=2, ttl='10ms', start='1500ms'}",
        order: &[("dead", "slow1 quick1 quick2")],
        counts: "queue.q.dead.expired=3 total.lost_by.expired=3",
    }

    drop_head_drops_the_oldest {
        scenario: "duration='4s'; queue.q={max_length=3}; producer.m={to='q', count=5}
            consumer.c={from='q', prefetch=1, instances=0}; event.join={at='2s', set.consumer.c.instances=1}",
        order: &[("dead", "m1 m2"), ("deliver", "m3 m4 m5")],
        counts: "total.lost_by.maxlen=2 total.succeeded=3",
    }

    reject_publish_refuses_the_newest {
        scenario: "duration='4s'; queue.q={max_length=3, overflow='reject-publish'}; producer.m={to='q', count=5}
            consumer.c={from='q', prefetch=1, instances=0}; event.join={at='2s', set.consumer.c.instances=1}",
        order: &[("deliver", "m1 m2 m3")],
        counts: "producer.m.refused=2 total.lost_by.refused=2 total.succeeded=3",
    }

    reject_publish_dlx_passes_the_newest_on {
        scenario: "duration='3s'; queue.q={max_length=3, overflow='reject-publish-dlx', dead_letter='spill'}
            queue.spill={}; producer.m={to='q', count=5}; consumer.c={from='spill', prefetch=1}",
        order: &[("deliver", "m4 m5")],
        counts: "producer.m.refused=2 total.succeeded=2 total.unfinished=3 total.lost=0",
    }

    a_cycle_of_expiries_drops_the_message {
        scenario: "duration='3s'; queue.a={ttl='50ms', dead_letter='b'}; queue.b={ttl='50ms', dead_letter='a'}
            producer.m={to='a', count=2}",
        order: &[("dead a", "m1 m2"), ("dead b", "m1 m2")],
        counts: "total.lost_by.cycle=2 total.unfinished=0",
    }

    a_cycle_with_a_rejection_goes_round {
        scenario: "duration='4s'; queue.q={dead_letter='wait'}; queue.wait={ttl='50ms', dead_letter='q'}; queue.lot={}
            producer.m={to='q', count=1, poison='100%'}
            consumer.c={from='q', prefetch=1, retry={attempts=3, via='dead-letter'}, parking_lot='lot'}",
        order: &[("deliver", "m1 m1 m1")],
        counts: "queue.q.dead.rejected=2 queue.wait.dead.expired=2 total.parked=1",
    }

    topics_route_by_pattern_and_the_rest_goes_to_the_alternate {
        scenario: "duration='3s'; exchange.x={type='topic', alternate='rest'}; exchange.rest={type='fanout'}
            queue.one={bind=[{exchange='x', key='a.*'}]}; queue.any={bind=[{exchange='x', key='a.#'}]}
            queue.other={bind=[{exchange='rest'}]}
            producer.short={exchange='x', routing_key='a.b', count=2}
            producer.long={exchange='x', routing_key='a.b.c', count=3}
            producer.stray={exchange='x', routing_key='b', count=1}
            consumer.one={from='one', prefetch=1}; consumer.any={from='any', prefetch=1}
            consumer.other={from='other', prefetch=1}",
        order: &[("deliver one", "short1 short2"), ("deliver other", "stray1")],
        counts: "queue.any.delivered=5 total.messages=8 total.succeeded=8",
    }

    headers_that_match_no_binding_are_unroutable {
        scenario: "duration='3s'; exchange.x={type='headers'}; queue.q={bind=[{exchange='x', headers={a=1, b='x'}}]}
            producer.both={exchange='x', headers={a=1, b='x'}, count=2}
            producer.half={exchange='x', headers={a=1}, count=3}; consumer.c={from='q', prefetch=1}",
        order: &[("deliver", "both1 both2")],
        counts: "producer.half.unroutable=3 total.lost_by.unroutable=3",
    }

    a_consistent_hash_keeps_each_key_in_order {
        scenario: "duration='3s'; exchange.x={type='consistent-hash'}
            queue.a={bind=[{exchange='x'}]}; queue.b={bind=[{exchange='x'}]}; producer.m={exchange='x', count=30, keys=8}
            consumer.a={from='a', prefetch=5}; consumer.b={from='b', prefetch=5, processing='5ms'}",
        counts: "total.delivered=30 total.succeeded=30 consumer.a.out_of_order=0 consumer.b.out_of_order=0",
    }

    classic_priorities_are_strict {
        scenario: "duration='4s'; queue.q={max_priority=5}; producer.low={to='q', count=3, priority=1}
            producer.high={to='q', count=3, priority=9, start='200ms'}
            consumer.c={from='q', prefetch=1, instances=0}; event.join={at='2s', set.consumer.c.instances=1}",
        order: &[("deliver", "high1 high2 high3 low1 low2 low3")],
        counts: "total.succeeded=6",
    }

    quorum_priorities_go_two_to_one {
        since: (4, 0),
        scenario: "duration='5s'; queue.q={type='quorum'}; producer.low={to='q', count=3, priority=1}
            producer.high={to='q', count=4, priority=9, start='1500ms'}
            consumer.c={from='q', prefetch=1, instances=0}; event.join={at='3s', set.consumer.c.instances=1}",
        order: &[("deliver", "high1 high2 low1 high3 high4 low2 low3")],
        counts: "total.succeeded=7",
    }

    a_single_active_consumer_hands_over_when_it_crashes {
        scenario: "duration='5s'; queue.q={single_active_consumer=true}; producer.m={to='q', count=4}
            consumer.first={from='q', prefetch=2, processing='1h'}; consumer.next={from='q', prefetch=1, instances=0}
            event.join={at='1s', set.consumer.next.instances=1}; event.crash={at='3s', crash='consumer.first'}",
        order: &[("deliver", "m1 m2 m1 m2 m3 m4"), ("deliver first", "m1 m2")],
        counts: "consumer.next.succeeded=4",
    }

    an_outbox_sends_again_what_was_refused {
        scenario: "duration='5s'; queue.q={max_length=2, overflow='reject-publish'}
            producer.m={to='q', count=5, resend='500ms'}; consumer.c={from='q', prefetch=10, instances=0}
            event.join={at='1200ms', set.consumer.c.instances=1}",
        order: &[("deliver", "m1 m2 ...")],
        counts: "total.succeeded=5 total.lost=0",
    }

    auto_ack_loses_what_a_crash_interrupts {
        scenario: "duration='3s'; queue.q={}; producer.m={to='q', count=4}
            consumer.c={from='q', auto_ack=true, processing='1h'}; event.crash={at='1500ms', crash='consumer.c'}",
        order: &[("deliver", "m1 m2 m3 m4")],
        counts: "total.lost_by.auto_ack=4 queue.q.requeued=0",
    }

    a_replay_moves_messages_and_a_purge_drops_them {
        scenario: "duration='4s'; queue.q={}; queue.kept={}; queue.junk={}; consumer.c={from='q', prefetch=1}
            producer.m={to='kept', count=3}; producer.j={to='junk', count=2}
            event.mend={at='1500ms', purge='junk', replay={from='kept', to='q', rate='20/s'}}",
        order: &[("deliver", "m1 m2 m3")],
        counts: "total.succeeded=3 total.lost_by.purged=2 queue.kept.removed=3",
    }
}
