//! The rules of Kafka in docs/logs.md.

use queuelab::scenario::{Override, ScenarioFile};
use queuelab::study::{Watch, simulate};

use crate::support::{Run, run_file};

const BENCH: &str = "duration = '100s'
broker = { kind = 'kafka', rtt = 0 }
topic.t.partitions = 1
producer.m = { to = 't', linger = 0 }
consumer.c.from = 't'";

/// Every record fills a batch, so all partitions get some all the time.
const STEADY: &str =
    "topic.t.partitions=4; producer.m.rate=100; producer.m.arrivals='constant'; producer.m.size='16KiB'";
const ONE_A_SECOND: &str = "producer.m.rate=1; producer.m.arrivals='constant'";

fn run(settings: &[&str]) -> Run {
    run_file(BENCH, "base", &settings.join(";"))
}

fn longest_silence(run: &Run) -> f64 {
    run.times("start").windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max)
}

#[test]
fn a_new_member_gets_partitions_after_one_heartbeat_or_two() {
    for (assignor, from) in [("range", 12.0), ("round-robin", 12.0), ("cooperative-sticky", 15.0), ("uniform", 20.0)] {
        let join = "event.join={at='11s', set.consumer.c.instances=2}";
        let run = run(&[STEADY, join, &format!("consumer.c.assignor='{assignor}'")]);
        let first = run.events("start").find(|event| event.instance != run.events("start").next().unwrap().instance);
        assert!((from..from + 0.1).contains(&first.unwrap().t), "{assignor}: {first:?}");
        run.has("consumer.c.rebalances=1 total.duplicates=0 total.lost=0");
    }
}

/// The last heartbeat is at 9 s or 10 s, and the session lasts 45 s. The survivor hears of the replacement at 12 s.
#[test]
fn only_an_eager_group_stops_while_it_waits_for_a_crashed_member() {
    for (assignor, silence, wait) in
        [("range", 42, 44), ("round-robin", 42, 44), ("cooperative-sticky", 0, 44), ("uniform", 0, 50)]
    {
        let crash = "consumer.c.instances=2; event.crash={at='10s', for='1s', crash='consumer.c', instances=1}";
        let run = run(&[STEADY, crash, &format!("consumer.c.assignor='{assignor}'")]);
        assert_eq!(longest_silence(&run).round(), f64::from(silence), "{assignor}");
        run.has(&format!("total.latency.max={wait}~0.5 total.lost=0"));
    }
}

#[test]
fn a_poll_that_outlasts_its_interval_is_never_committed() {
    let slow = "producer.m.count=4; consumer.c.processing='1s'; consumer.c.max_poll_interval='2.5s'";
    run(&[slow]).at("start", "0 1 2 3 7 8 9 10 14 ...").has("consumer.c.lag=4 total.succeeded=4");
    run(&[slow, "consumer.c.max_poll_records=2"]).at("start", "0 1 2 3").has("consumer.c.lag=0");
}

/// Polls come at 0, 3, 6 and 9 s, and the crash falls in the eleventh record. `auto` last committed at 6 s.
#[test]
fn each_commit_mode_leaves_its_own_damage_after_a_crash() {
    for (commit, duplicates, lost) in [("batch", 1, 0), ("record", 0, 0), ("auto", 4, 0), ("before", 0, 2)] {
        run(&[
            "producer.m.count=20; consumer.c.processing='1s'; consumer.c.max_poll_records=3",
            "event.crash={at='10.5s', for='1s', crash='consumer.c'}",
            &format!("consumer.c.commit='{commit}'"),
        ])
        .has(&format!("total.duplicates={duplicates} total.lost_by.skipped={lost} total.succeeded={}", 20 - lost))
        .has("consumer.c.lag=0");
    }
}

/// The group is back at 14.5 s, when 5 of 15 records have gone.
#[test]
fn a_deleted_position_is_reset() {
    for (reset, lost) in [("earliest", 5), ("latest", 15)] {
        run(&[
            ONE_A_SECOND,
            "producer.m.count=20; topic.t.retention='10s'; consumer.c.instances=0; consumer.c.new_group=false",
            "event.join={at='11.5s', set.consumer.c.instances=1}",
            &format!("consumer.c.offset_reset='{reset}'"),
        ])
        .has(&format!("total.lost_by.retention={lost} total.succeeded={} consumer.c.lag=0", 20 - lost));
    }
}

#[test]
fn a_rewind_repeats_what_came_from_that_time_on_for_one_group() {
    let rewind = "producer.m.count=10; consumer.other.from='t'; event.back={at='20s', rewind={consumer='c', to='6s'}}";
    run(&[ONE_A_SECOND, rewind]).has("consumer.c.duplicates=4 consumer.other.duplicates=0 total.messages=20");
    run(&[ONE_A_SECOND, rewind, "consumer.c.dedup.window='1m'"]).has("total.duplicates=0 consumer.c.deduplicated=4");
}

/// Each side notices at a moment that is spread evenly over its period. The producer's is 1 s and the group's 40 s, so
/// half of 100 records a second are skipped for 20 s on average, and then until the next heartbeat.
#[test]
fn latest_skips_what_lands_in_a_new_partition_before_the_group_has_noticed_it() {
    let grow = "event.grow={at='10s', set.topic.t.partitions=8}; producer.m.metadata_max_age='1s'; \
                consumer.c.metadata_max_age='40s'; duration='60s'";
    let skipped = |seed| run(&[STEADY, grow, &format!("seed={seed}")]).results.value("total.lost_by.skipped");
    let skipped = Vec::from_iter((0..30).map(skipped));
    assert!((750.0..1350.0).contains(&(skipped.iter().sum::<f64>() / 30.0)), "{skipped:?}");
    assert!(skipped.iter().all(|&count| count < 2300.0), "{skipped:?}");
    run(&[STEADY, grow, "consumer.c.offset_reset='earliest'"]).has("total.lost=0 total.succeeded=6000");
    run(&[STEADY, grow, "consumer.c.assignor='uniform'"]).has("total.lost=125~125");
}

/// The group forms 3 s after its first member has come.
#[test]
fn a_new_group_starts_where_its_offset_reset_says() {
    let late = "producer.m.count=20; consumer.c.instances=0; event.join={at='6.5s', set.consumer.c.instances=1}";
    run(&[ONE_A_SECOND, late]).has("total.lost_by.skipped=10 total.succeeded=10");
    run(&[ONE_A_SECOND, late, "consumer.c.offset_reset='earliest'"]).has("total.succeeded=20");
    run(&[ONE_A_SECOND, late, "consumer.c.new_group=false"]).has("total.succeeded=20");
}

#[test]
fn a_record_lingers_for_its_batch_unless_that_is_full() {
    let text = BENCH.replace(", linger = 0", ", count = 1");
    run_file(&text, "base", "").at("start", "0.005");
    run_file(&text, "base", "broker.version='3.9'").at("start", "0");
    run_file(
        &text,
        "base",
        "producer.m.linger='1s'; producer.m.rate=4; producer.m.arrivals='constant'; producer.m.count=6",
    )
    .at("start", "1 1 1 1 1 2.25");
    run_file(&text, "base", "producer.m.linger='1s'; producer.m.batch_size='1KiB'").at("start", "0");
}

/// Five records fit the buffer. Those from 6 s to 20 s wait over 10 s for room.
#[test]
fn a_full_buffer_blocks_sends_and_then_fails_them() {
    let outage = "event.down={at='0.5s', for='30s', restart='kill'}; producer.m.buffer_memory='5KiB'";
    run(&[ONE_A_SECOND, outage]).has("total.lost=0");
    run(&[ONE_A_SECOND, outage, "producer.m.max_block='10s'"]).has("total.lost_by.restart=15");
    // A record that times out makes room, so every send gets 20 s in the buffer, and only the first five need more.
    run(&[ONE_A_SECOND, outage, "producer.m.delivery_timeout='20s'"]).has("total.lost_by.restart=5");
}

#[test]
fn a_seek_on_a_quiet_topic_waits_for_the_fetch_that_is_under_way() {
    let poison = "duration='10s'; producer.m.count=1; producer.m.poison='100%'; consumer.c.on_failure='requeue'";
    run(&[poison]).at("start", "0 0.5 1 ...").has("consumer.c.attempts=20");
    run(&[poison, "consumer.c.fetch_max_wait='2s'"]).at("start", "0 2 4 6 8");
}

#[test]
fn a_fetch_bounds_a_poll_of_large_records() {
    let large =
        "producer.m.count=30; producer.m.size='100KiB'; consumer.c.processing='1s'; consumer.c.max_poll_interval='15s'";
    run(&[large]).has("consumer.c.evictions=0 total.finished_at=30");
    run(&[large, "consumer.c.max_partition_fetch_bytes='2MiB'"]).has("total.succeeded=20");
}

#[test]
fn small_polls_use_up_one_partition_before_the_next() {
    let backlog = "duration='10s'; topic.t.partitions=4; producer.m.count=800; producer.m.keys=1000; \
                   consumer.c.processing='100ms'; consumer.c.max_poll_records=10";
    let run = run(&[backlog]);
    let figure = |number, name| run.results.value(&format!("consumer.c.partition.{number}.{name}"));
    assert_eq!((0..4).filter(|&number| figure(number, "lag") < figure(number, "entered")).count(), 1);
}

#[test]
fn a_stopping_member_finishes_its_poll_unless_its_grace_runs_out() {
    let stop =
        "producer.m.count=10; consumer.c.processing='1s'; event.e={at='0.5s', for='20s', set.consumer.c.instances=0}";
    run(&[stop]).has("total.finished_at=10 total.duplicates=0 consumer.c.killed=0");
    run(&[stop, "consumer.c.grace='4s'"]).has("total.duplicates=4 consumer.c.killed=1");
}

/// Its session ends at 54 s, and the survivor hears of that at 57 s.
#[test]
fn a_static_member_keeps_its_partitions_while_it_is_away() {
    let two = "consumer.c.instances=2; consumer.c.static_membership=true";
    let restart = "event.e={at='10s', for='5s', set.consumer.c.instances=1}";
    run(&[STEADY, two, restart]).has("consumer.c.rebalances=0 total.latency.max=5~0.1");
    run(&[STEADY, two, "event.e={at='10s', for='5s', crash='consumer.c', instances=1}"]).has("total.latency.max=5~0.1");
    run(&[STEADY, two, restart, "event.e.for='80s'"]).has("total.latency.max=47~0.1");
}

#[test]
fn the_heartbeat_and_the_automatic_commit_follow_their_intervals() {
    let join = "event.join={at='11s', set.consumer.c.instances=2}; consumer.c.heartbeat_interval='7s'";
    let joined = run(&[STEADY, join]);
    assert_eq!(joined.events("start").find(|event| event.instance == 1).unwrap().t.round(), 14.0);
    run(&[STEADY, "consumer.c.commit='auto'; consumer.c.auto_commit_interval='20s'"]).has("consumer.c.lag_max=2000~5");
}

#[test]
fn each_partition_of_a_retry_topic_can_have_its_own_member() {
    let failing = "duration='30s'; topic.t.partitions=2; producer.m.count=40; producer.m.keys=1000; consumer.c.instances=2; \
                   consumer.c.processing='1s'; consumer.c.failure='100%'; consumer.c.retry={attempts=2, via='retry-topics'}";
    let retriers = |run: Run| {
        let instances = run.events("start").filter(|event| event.attempt == 2).map(|event| event.instance);
        std::collections::BTreeSet::from_iter(instances).len()
    };
    assert_eq!([retriers(run(&[failing])), retriers(run(&[failing, "consumer.c.retry_partitions=2"]))], [1, 2]);
}

#[test]
fn an_open_breaker_pauses_its_member_or_fails_every_record() {
    let outage = "service.db.state='down'; consumer.c.calls=[{service='db'}]; event.up={at='20.5s', set.service.db.state='up'}; \
                  consumer.c.on_failure='reject'; consumer.c.max_poll_interval='10s'; consumer.c.breaker={window=5, open='30s'}";
    run(&[ONE_A_SECOND, outage]).has("total.lost=5 consumer.c.evictions=0 total.duplicates=0 total.succeeded=95");
    run(&[ONE_A_SECOND, outage, "consumer.c.breaker.when_open='fail'"]).has("total.lost=34 service.db.calls=71");
}

#[test]
fn keda_asks_for_no_more_members_than_partitions() {
    let backlog = "topic.t.partitions=6; producer.m.count=5000; consumer.c.processing='1s'; consumer.c.autoscale={max=20, target=10}";
    run(&[backlog]).has("consumer.c.instances_max=6");
    run(&[backlog, "consumer.c.autoscale.allow_idle_consumers=true"]).has("consumer.c.instances_max=20");
}

#[test]
fn records_without_a_key_stay_on_a_partition_for_16_kib() {
    let run = run(&["topic.t.partitions=100; producer.m.count=40; consumer.c.instances=0"]);
    let lags = (0..100).map(|number| run.results.value(&format!("consumer.c.partition.{number}.lag")) as u32);
    let mut lags = Vec::from_iter(lags.filter(|&lag| lag > 0));
    lags.sort_unstable();
    assert_eq!(lags, [8, 16, 16]);
}

#[test]
fn a_failure_blocks_its_partition_unless_it_is_sent_away() {
    let poison = "producer.bad={to='t', count=1, poison='100%', linger=0}; producer.m.count=1; producer.m.start='0.5s'; \
                  consumer.c.processing='1s'";
    let dead_letters = "topic.dead.partitions=1; consumer.c.dead_letter='dead'";
    run(&[poison, "consumer.c.on_failure='requeue'"]).has("total.succeeded=0 consumer.c.lag=2 consumer.c.attempts=100");
    run(&[poison, "consumer.c.on_failure='ack'"]).has("total.succeeded=1 total.lost_by.swallowed=1");
    run(&[poison, "consumer.c.on_failure='reject'"]).has("total.succeeded=1 total.lost_by.rejected=1");
    run(&[poison, dead_letters, "consumer.c.retry={attempts=3, via='sleep'}"])
        .at("start", "0 2 5 6")
        .has("total.parked=1");
    run(&[poison, dead_letters, "consumer.c.retry={attempts=3, via='retry-topics'}"])
        .at("start m#1", "1")
        .at("start bad#1", "0 2 4")
        .has("total.parked=1 consumer.c.lag=0");
    run(&[poison, "consumer.c.retry={attempts=3, via='retry-topics', base='1s'}"])
        .at("start bad#1", "0 2 5")
        .has("total.parked=1 queue.c-dlt.ready=1");
}

/// The broker is back at 151 s, which is too late for the records of 10, 20 and 30 s.
#[test]
fn producers_keep_their_records_for_two_minutes() {
    run(&[
        "duration='200s'; producer.m.rate='6/min'; producer.m.arrivals='constant'",
        "event.down={at='1s', for='150s', restart='kill'}",
    ])
    .at("start", "0 151 ...")
    .has("total.lost_by.restart=3 total.succeeded=17");
}

#[test]
fn a_new_poll_interval_holds_for_the_poll_in_hand() {
    let slow = "producer.m.count=4; consumer.c.processing='1s'; consumer.c.max_poll_interval='unlimited'";
    run(&[slow]).at("start", "0 1 2 3");
    run(&[slow, "event.cut={at='1s', set.consumer.c.max_poll_interval='2.5s'}"]).at("start", "0 1 2 3 7 ...");
}

/// The replacement starts a rebalance at 11 s, which gives up on the crashed member at 31 s.
#[test]
fn a_rebalance_waits_no_longer_than_the_poll_interval() {
    let crash = "consumer.c.max_poll_interval='20s'; event.crash={at='10s', for='1s', crash='consumer.c'}";
    run(&[STEADY, crash]).has("total.latency.max=21~0.3 consumer.c.rebalances=1");
}

#[test]
fn a_member_that_is_evicted_during_an_outage_rejoins_after_it() {
    run(&[
        "producer.m.count=1; consumer.c.processing='5s'; consumer.c.max_poll_interval='2s'",
        "event.down={at='1s', for='9s', restart='kill'}",
    ])
    .at("start", "0 13 ...");
}

#[test]
fn a_record_that_is_purged_while_in_hand_is_lost_to_the_purge() {
    run(&["producer.m.count=1; producer.m.poison='100%'; consumer.c.processing='5s'; event.e={at='1s', purge='t'}"])
        .has("total.lost_by.purged=1 consumer.c.lag=0");
}

/// The survivor hears of the rebalance at the first 3 s heartbeat after the session has ended.
#[test]
fn the_session_timeout_decides_how_long_a_crashed_member_keeps_its_partition() {
    let text = "duration='1m'\nbroker={kind='kafka', rtt=0}\ntopic.t.partitions=1\nproducer.m={to='t', count=1, start='1s', linger=0}\n\
consumer.c={from='t', instances=2}\nevent.e={at=0, crash='consumer.c', instances=1}";
    crate::support::run_file(text, "base", "consumer.c.session_timeout=10s").has("total.finished_at=12");
    crate::support::run_file(text, "base", "consumer.c.session_timeout=20s").has("total.finished_at=21");
}

const POISON_FIRST: &str = "producer.bad={to='t', count=1, poison='100%', linger=0}; producer.m.count=1; \
                            producer.m.start='0.5s'; consumer.c.processing='1s'";

#[test]
fn by_default_a_record_is_tried_ten_times_and_then_given_up() {
    run(&[POISON_FIRST])
        .at("start bad#1", "0 1 2 3 4 5 6 7 8 9")
        .at("start m#1", "10")
        .has("total.lost_by.rejected=1 total.succeeded=1 consumer.c.lag=0 finding.requeue-spin=0");
    run(&[POISON_FIRST, "topic.dead.partitions=1; consumer.c.dead_letter='dead'"])
        .has("consumer.c.failed=10 total.parked=1 total.lost=0");
    run(&[POISON_FIRST, "consumer.c.on_failure='reject'"]).has("consumer.c.failed=1");
    run(&[POISON_FIRST, "consumer.c.on_poison='reject'"]).has("consumer.c.failed=1");
}

#[test]
fn the_default_retry_is_listed_as_one_default() {
    let scenario = queuelab::scenario::ScenarioFile::parse(&BENCH.replace("linger = 0", "count = 1"));
    let defaults = scenario.unwrap().scenario("base", &[]).unwrap().defaults;
    let lines = defaults.iter().map(|(path, value)| format!("{path} = {value}"));
    assert_eq!(
        Vec::from_iter(lines.filter(|line| line.contains("retry") || line.contains("on_failure"))),
        [r#"consumer.c.retry = { attempts = 10, via = "seek", delays = [0] }"#, r#"consumer.c.on_failure = "reject""#]
    );
}

#[test]
fn only_one_wait_of_a_seek_has_to_fit_in_the_poll_interval() {
    let seek = "consumer.c.retry={attempts=4, via='seek', base='2s'}";
    run(&[POISON_FIRST, seek, "consumer.c.max_poll_interval='10s'"])
        .at("start", "0 3 8 17 18")
        .has("consumer.c.evictions=0 total.lost=1 total.duplicates=0");
    run(&[POISON_FIRST, seek, "consumer.c.max_poll_interval='8s'"]).has("consumer.c.evictions=1 consumer.c.failed=4");
}

#[test]
fn a_requeue_after_the_last_seek_starts_the_waits_again() {
    run(&[POISON_FIRST, "consumer.c.retry={attempts=3, via='seek'}; consumer.c.on_failure='requeue'"])
        .at("start", "0 2 5 6 8 11 12 ...");
}

/// The first member has tried twice when it crashes.
#[test]
fn a_new_member_counts_its_seeks_from_the_start() {
    let crash = "event.crash={at='3.5s', for='1s', crash='consumer.c'}";
    run(&[POISON_FIRST, "consumer.c.retry={attempts=3, via='seek'}", crash]).has("consumer.c.failed=5 total.lost=1");
}

/// The healthy record joins the batch at its second try, so it has one try left when the poison is given up.
#[test]
fn each_record_of_a_batch_counts_its_own_seeks() {
    run(&[POISON_FIRST, "consumer.c.retry={attempts=3, via='seek'}; consumer.c.batch.size=5"])
        .at("start bad#1", "0 2 6")
        .at("start m#1", "2 6 8")
        .has("total.lost=1 total.succeeded=1");
}

#[test]
fn seeks_get_past_every_failure_with_any_threads_batches_and_commits() {
    // The crash costs a session of 45 s, about 100 seeks cost 0.5 s each, and the last automatic commit takes 5 s more.
    let load = "duration='2m'; topic.t.partitions=3; producer.m={rate=20, count=300, poison='5%', keys=50}; consumer.c.failure='10%'; \
                consumer.c.processing='5ms'; consumer.c.retry={attempts=4, via='seek', base='10ms'}; \
                event.crash={at='5s', for='1s', crash='consumer.c'}";
    for commit in ["batch", "record", "auto", "before"] {
        for shape in ["threads=1", "threads=8", "batch.size=4", "threads=3; consumer.c.batch.size=4"] {
            run(&[load, &format!("consumer.c.commit='{commit}'; consumer.c.{shape}")])
                .has("total.unfinished=0 consumer.c.lag=0 consumer.c.retrying=0");
        }
    }
}

#[test]
fn failing_fast_into_a_requeue_with_no_round_trip_is_a_loop_that_takes_no_time() {
    let consumer = "consumer.c={failure='100%', on_failure='requeue', breaker={window=1, when_open='fail'}}";
    let overrides = [consumer, "producer.m.count=2000"].map(|it| Override::parse("--set", it).unwrap());
    let scenario = ScenarioFile::parse(BENCH).unwrap().scenario("base", &overrides).unwrap();
    let stopped = simulate(&scenario, Watch::default()).unwrap_err();
    assert!(stopped.cause.contains("time stops advancing"), "{stopped}");
}
