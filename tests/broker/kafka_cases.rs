//! What the model and a real Kafka must both do.
//!
//! A case must not depend on speed. A long `linger` puts a burst into one batch, and so into one poll.

use crate::conformance::cases;

cases! {
    a_record_is_tried_ten_times_and_then_skipped {
        scenario: "broker.kind='kafka'; duration='12s'; topic.t.partitions=1; producer.bad={to='t', count=1, poison='100%'}
            producer.m={to='t', count=2, start='1s'}; consumer.c={from='t', processing='200ms'}",
        order: &[("start", "bad1 bad1 bad1 bad1 bad1 bad1 bad1 bad1 bad1 bad1 m1 m2")],
        counts: "total.lost_by.rejected=1 total.succeeded=2 consumer.c.lag=0",
    }

    an_endless_seek_blocks_its_partition {
        scenario: "broker.kind='kafka'; duration='4s'; topic.t.partitions=1; producer.bad={to='t', count=1, poison='100%'}
            producer.m={to='t', count=3, start='1s'}; consumer.c={from='t', processing='50ms', on_failure='requeue'}",
        counts: "total.succeeded=0 total.unfinished=4 consumer.c.lag=4",
    }

    a_dead_letter_is_read_by_the_group_of_its_topic {
        scenario: "broker.kind='kafka'; duration='4s'; topic.t.partitions=2; topic.dead.partitions=1
            producer.m={to='t', count=3, keys=1}; consumer.c={from='t', poison='100%', on_failure='reject', dead_letter='dead'}
            consumer.repair.from='dead'",
        order: &[("succeed repair", "m1 m2 m3")],
        counts: "total.succeeded=3 consumer.c.failed=3 consumer.c.lag=0 consumer.repair.lag=0",
    }

    a_republish_goes_to_the_tail {
        scenario: "broker.kind='kafka'; duration='5s'; topic.t.partitions=1; topic.dead.partitions=1
            producer.m={to='t', count=2, poison='100%', linger='200ms'}
            consumer.c={from='t', processing='200ms', retry={attempts=2, via='republish'}, dead_letter='dead'}",
        order: &[("start", "m1 m2 m1 m2")],
        counts: "total.parked=2",
    }

    each_group_gets_every_record_and_each_key_keeps_its_order {
        scenario: "broker.kind='kafka'; duration='4s'; topic.t.partitions=6; topic.next.partitions=2
            producer.m={to='t', count=200, rate='200/s', keys=20}; consumer.a={from='t', instances=3}
            consumer.b={from='t', instances=2, assignor='cooperative-sticky', to='next'}; consumer.last.from='next'",
        counts: "total.messages=400 total.succeeded=400 consumer.a.out_of_order=0 consumer.last.succeeded=200",
    }

    a_poll_that_outlasts_its_interval_is_never_committed {
        scenario: "broker.kind='kafka'; duration='16s'; topic.t.partitions=1
            producer.m={to='t', count=3, linger='200ms'}; consumer.c={from='t', processing='3s', max_poll_interval='6s'}",
        order: &[("start", "m1 m2 m3 m1 ...")],
        counts: "total.succeeded=3 consumer.c.lag=3 consumer.c.evictions=1",
    }

    a_crash_repeats_the_poll_after_the_session_has_ended {
        scenario: "broker.kind='kafka'; duration='22s'; topic.t.partitions=1; producer.m={to='t', count=3, linger='200ms'}
            consumer.c={from='t', processing='2s', session_timeout='6s'}
            event.crash={at='3.2s', for='1s', crash='consumer.c'}",
        order: &[("start", "m1 m2 m1 m2 m3")],
        counts: "total.duplicates=1 consumer.c.lag=0",
    }

    a_commit_for_each_record_repeats_only_the_one_in_hand {
        scenario: "broker.kind='kafka'; duration='20s'; topic.t.partitions=1; producer.m={to='t', count=3, linger='200ms'}
            consumer.c={from='t', processing='2s', session_timeout='6s', commit='record'}
            event.crash={at='3.2s', for='1s', crash='consumer.c'}",
        order: &[("start", "m1 m2 m2 m3")],
        counts: "total.duplicates=0 consumer.c.lag=0",
    }

    a_commit_before_the_work_loses_the_rest_of_the_poll {
        scenario: "broker.kind='kafka'; duration='6s'; topic.t.partitions=1; producer.m={to='t', count=3, linger='200ms'}
            consumer.c={from='t', processing='2s', session_timeout='6s', commit='before', static_membership=true}
            event.crash={at='3.2s', for='1s', crash='consumer.c'}",
        counts: "total.succeeded=1 total.lost_by.skipped=2 consumer.c.lag=0",
    }

    a_static_member_takes_its_partition_back_before_its_session_ends {
        scenario: "broker.kind='kafka'; duration='7s'; topic.t.partitions=1; producer.m={to='t', count=3, start='2s'}
            consumer.c={from='t', session_timeout='12s', static_membership=true}
            event.crash={at='1s', for='2s', crash='consumer.c'}",
        counts: "total.succeeded=3 consumer.c.lag=0 consumer.c.rebalances=0",
    }

        a_partition_that_was_paused_is_read_when_it_returns {
        scenario: "broker.kind='kafka'; duration='16s'; topic.t.partitions=2; service.db={}
            producer.m={to='t', rate=10, arrivals='constant', stop='12s', keys=50}
            consumer.c={from='t', calls=[{service='db'}], on_failure='requeue', heartbeat_interval='500ms', breaker={window=2, open='4s', probes=1}}
            event.down={at='1s', for='1s', set.service.db.state='down'}; event.more={at='3s', for='6s', set.consumer.c.instances=2}",
        counts: "total.succeeded=120 consumer.c.lag=0",
    }

    a_member_that_stops_finishes_its_poll_and_commits {
        scenario: "broker.kind='kafka'; duration='6s'; topic.t.partitions=1; producer.m={to='t', count=3, linger='200ms'}
            producer.late={to='t', count=1, start='2s'}; consumer.c={from='t', processing='1s', commit='auto'}
            event.stop={at='1s', set.consumer.c.instances=0}",
        counts: "total.succeeded=3 total.unfinished=1 consumer.c.lag=1 consumer.c.killed=0",
    }

    a_new_member_repeats_nothing_under_kip_848 {
        scenario: "broker.kind='kafka'; duration='18s'; topic.t.partitions=4; producer.m={to='t', rate='20/s', count=200, keys=50}
            consumer.c={from='t', assignor='uniform', commit='auto'}; event.join={at='1s', set.consumer.c.instances=2}",
        counts: "total.succeeded=200 total.duplicates=0 consumer.c.rebalances=1 consumer.c.out_of_order=0",
    }

    a_paused_member_stays_in_its_group {
        scenario: "broker.kind='kafka'; duration='14s'; topic.t.partitions=1; producer.m={to='t', count=5, linger='200ms'}
            service.db.state='down'; event.up={at='3s', set.service.db.state='up'}
            consumer.c={from='t', calls=[{service='db'}], on_failure='requeue', max_poll_interval='6s', breaker={window=2, open='9s', probes=1}}",
        order: &[("start", "m1 m1 m1 m2 m3 m4 m5")],
        counts: "total.succeeded=5 consumer.c.evictions=0 consumer.c.lag=0",
    }
}
