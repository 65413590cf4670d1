//! How long attempts take, how they fail, and what they write.

use crate::support::*;

const ALL_AT_ONCE: &str = "producer.m={to='q', count=10000}; consumer.c={from='q', prefetch=0, threads=10000}";

#[test]
fn every_form_of_time_taken() {
    let samples = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&samples, "10ms\n10ms\n10ms\n50ms\n").unwrap();
    let from_file = format!("{{samples='{}'}}", samples.path().display());
    for (form, figures) in [
        ("'20ms'", "mean=0.02~0.0001 max=0.02~0.0001"),
        ("{exponential='20ms'}", "mean=0.02~0.0008 p50=0.01386~0.0008 p90=0.04605~0.0025"),
        ("{uniform=['10ms', '30ms']}", "mean=0.02~0.0003 p90=0.028~0.0003 max=0.03~0.0003"),
        ("{mean='10ms', sd='5ms'}", "mean=0.01~0.0002 p50=0.008944~0.0002 p90=0.01638~0.0005"),
        ("{p50='20ms', p99='200ms'}", "p50=0.02~0.001 p90=0.0711~0.005 p99=0.2~0.03"),
        ("{p50='10ms', p90='20ms', p99='25ms'}", "p50=0.01~0.0005 p90=0.02~0.0005 p99=0.025~0.001"),
        (&from_file, "mean=0.02~0.0007 p50=0.01~0.0001 p90=0.05~0.0005"),
    ] {
        let run = run(&[ALL_AT_ONCE, &format!("consumer.c.processing={form}")]);
        for figure in figures.split(' ') {
            run.has(&format!("total.latency.{figure}"));
        }
    }
}

#[test]
fn instances_threads_and_cost_set_the_pace() {
    let twelve = "producer.m={to='q', count=12}; consumer.c={from='q', prefetch=3, processing='500ms'}";
    run(&[twelve]).has("total.finished_at=6 consumer.c.utilization=0.6 total.goodput=1.2");
    run(&[twelve, "consumer.c.threads=3"]).has("total.finished_at=2");
    run(&[twelve, "consumer.c.threads=6"]).has("total.finished_at=2");
    run(&[twelve, "consumer.c.threads=3; consumer.c.instances=2"]).has("total.finished_at=1");
    run(&[twelve, "producer.m.cost=1.5"]).has("total.finished_at=9");
    run(&[twelve, "warmup='5250ms'"]).has("consumer.c.utilization=0.158~0.001 total.goodput=0.421~0.001");
}

#[test]
fn transient_failures_are_drawn_for_each_attempt_and_poison_once() {
    run(&[ALL_AT_ONCE, "consumer.c.failure='20%'"]).has("consumer.c.amplification=1.25~0.02 total.succeeded=10000");
    for poison in ["producer.m.poison='20%'", "consumer.c.poison='20%'"] {
        run(&[ALL_AT_ONCE, poison, "consumer.c.retry={attempts=2, via='republish'}"]).has("total.lost=2000~150");
    }
}

#[test]
fn each_way_to_dispose_of_a_failure() {
    let failing = "producer.m={to='q', count=2, poison='100%'};
        consumer.c={from='q', prefetch=1, processing='1s'}";
    for (disposal, expected) in [
        ("'requeue'", "queue.q.requeued=9 total.unfinished=2"),
        ("'reject'", "total.lost_by.rejected=2"),
        ("'reject'; queue.lot={}; consumer.c.parking_lot='lot'", "queue.q.acked=2 queue.lot.ready=2 total.parked=2"),
        ("'ack'", "queue.q.acked=2 total.lost_by.swallowed=2"),
        ("'forget'", "consumer.c.attempts=1 queue.q.unacked=1 queue.q.ready=1"),
    ] {
        run(&[failing, &format!("consumer.c.on_failure={disposal}")]).has(expected);
        let skipped = "consumer.c.retry={attempts=5, via='sleep'}";
        run(&[failing, skipped, &format!("consumer.c.on_poison={disposal}")]).has(expected);
    }
}

#[test]
fn a_slow_old_write_goes_stale_unless_versions_are_checked() {
    let race = "producer.old={to='q', count=1, keys=1, cost=3}; producer.new={to='q', count=1, keys=1};
        consumer.c={from='q', prefetch=2, threads=2, processing='1s'}";
    run(&[race]).has("consumer.c.out_of_order=1 consumer.c.stale_keys=1");
    run(&[race, "consumer.c.threads=1"]).has("consumer.c.out_of_order=0 consumer.c.stale_keys=0");
    for (write, stale) in [("overwrite", 1), ("if-newer", 0)] {
        let run = run(&[race, &format!("consumer.c.store={{write='{write}', hop='250ms'}}")]);
        run.at("succeed", "1.5 3.5").has(&format!("consumer.c.out_of_order=1 consumer.c.stale_keys={stale}"));
    }
}

#[test]
fn one_shared_breaker_opens_after_one_window_of_failures() {
    let outage = "producer.m={to='q', count=100, rate=20, arrivals='constant'}; service.db.state='down'; \
        consumer.c={from='q', instances=4, prefetch=1, calls=[{service='db'}], on_failure='reject', breaker.window=5}";
    run(&[outage]).has("total.lost=20 consumer.c.breaker_opened=4");
    run(&[outage, "consumer.c.breaker.shared=true"]).has("total.lost=5 consumer.c.breaker_opened=1");
}

#[test]
fn an_event_kills_a_stopping_instance_only_if_it_has_a_grace() {
    let stop = "duration='2m'; producer.m={to='q', count=1}; consumer.c={from='q', prefetch=1, processing='1m'}; \
        event.e={at='1s', set.consumer.c.instances=0}";
    run(&[stop]).has("total.succeeded=1");
    run(&[stop, "consumer.c.grace='10s'"]).has("total.succeeded=0 consumer.c.killed=1 queue.q.ready=1");
}
