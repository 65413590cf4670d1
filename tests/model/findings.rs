//! Each finding with a run that raises it and a near miss, and healthy runs that must raise none.

use queuelab::results::Finding;
use queuelab::scenario::{Override, ScenarioFile};
use queuelab::study::{Watch, simulate};

/// 100 messages a second, and room for 200.
const HALF_LOADED: &str = "
duration = '2m'
broker.rtt = 0
queue.q.dead_letter = 'dlq'
queue.dlq = {}
producer.p = { to = 'q', rate = 100 }
consumer.c = { from = 'q', instances = 2, prefetch = 1, processing = { exponential = '10ms' } }
";
const INCIDENT: &str = "event.e = { at = '30s', for = '20s' }";
const CALLS_DB: &str = "consumer.c = { processing = 0, calls = [{ service = 'db' }] }; service.db.latency = '10ms'";

fn findings(settings: &[&str]) -> Vec<Finding> {
    findings_in(HALF_LOADED, settings)
}

fn findings_in(text: &str, settings: &[&str]) -> Vec<Finding> {
    let settings = settings.iter().flat_map(|settings| settings.split(';'));
    let overrides: Vec<_> = settings.map(|setting| Override::parse("--set", setting).unwrap()).collect();
    let scenario = ScenarioFile::parse(text).unwrap().scenario("base", &overrides);
    simulate(&scenario.unwrap_or_else(|problem| panic!("{problem}")), Watch::default()).unwrap().findings
}

/// With the settings of each advised remedy.
fn text_of(finding: &Finding) -> String {
    let settings = finding.advised().iter().flat_map(|remedy| remedy.suggestion()).map(|setting| format!(" {setting}"));
    finding.to_string() + &String::from_iter(settings)
}

fn told(found: &[Finding]) -> String {
    Vec::from_iter(found.iter().map(|finding| format!("{finding} {:?}", finding.explains))).join("\n")
}

/// Asserts all the kinds that are found, in order.
#[track_caller]
fn finds(kinds: &str, settings: &[&str]) -> Vec<Finding> {
    let found = findings(settings);
    assert_eq!(
        Vec::from_iter(found.iter().map(|finding| finding.kind)).join(" "),
        kinds,
        "{settings:?}\n{}",
        told(&found)
    );
    found
}

/// One, eight and heavy-tailed servers, each with room for 100 a second.
const SERVERS: [&str; 4] = [
    "consumer.c.instances = 1",
    "consumer.c = { instances = 8, processing = { exponential = '80ms' } }",
    "consumer.c = { instances = 1, processing = { mean = '10ms', sd = '50ms' } }",
    "consumer.c = { instances = 1, prefetch = 20 }",
];

#[test]
fn a_busy_stable_queue_is_healthy_on_any_seed() {
    for servers in SERVERS {
        for (duration, rate, seeds) in [("5s", 90, 20), ("1m", 90, 20), ("1m", 95, 20), ("20m", 95, 3)] {
            for seed in 0..seeds {
                finds("", &[servers, &format!("duration = {duration}; producer.p.rate = {rate}; seed = {seed}")]);
            }
        }
    }
}

#[test]
fn so_is_one_at_a_very_low_or_high_rate_or_in_bursts() {
    for seed in 0..10 {
        let seed = &format!("seed = {seed}");
        finds("", &[seed, "duration = 1h; producer.p.rate = 0.18; consumer.c.processing = { exponential = '10s' }"]);
        let fast = "duration = 5s; producer.p.rate = 9000; consumer.c.processing = { exponential = '200us' }";
        finds("", &[seed, fast, "broker.queue_rate = unlimited"]);
        // By default a thread also waits up to 67 us for the queue's next delivery, so only 8,870 a second get through.
        finds("slow-consumer growing-backlog", &[seed, fast, "duration = 20s"]);
        finds("", &[seed, "producer.p.burst = 200"]);
        finds("", &[seed, INCIDENT, "event.e.set.producer.p.rate = 180"]);
        finds(
            "",
            &[
                seed,
                CALLS_DB,
                "consumer.c = { threads = 50, prefetch = 50 }; service.db.concurrency = 1; producer.p.rate = 90",
            ],
        );
    }
}

#[test]
fn a_heavy_tail_is_not_blamed_on_events_delays_retries_or_services() {
    let heavy = "producer.p.rate = 85; consumer.c = { instances = 1, processing = { mean = '10ms', sd = '40ms' } }";
    for seed in 0..10 {
        let seed = &format!("seed = {seed}");
        finds("", &[seed, heavy, INCIDENT, "event.e.set.producer.p.rate = 90"]);
        finds("", &[seed, heavy, "queue.wait = { ttl = '20s', dead_letter = 'q' }; producer.p.to = wait"]);
        finds(
            "",
            &[
                seed,
                heavy,
                "consumer.c = { prefetch = 99, failure = '5%', retry = { attempts = 5, via = 'timer', base = '50ms' } }",
            ],
        );
        finds(
            "",
            &[
                seed,
                heavy,
                CALLS_DB,
                "consumer.c = { threads = 500, prefetch = 500 }; service.db = { concurrency = 1, latency = { mean = '10ms', sd = '40ms' } }",
            ],
        );
    }
}

#[test]
fn a_dead_letter_loop_grows_only_if_it_has_no_exit() {
    let turning = "duration = 5m; queue.q.dead_letter = wait; queue.wait = { ttl = '5s', dead_letter = 'q' }; consumer.c.on_failure = reject";
    finds("growing-backlog", &[turning, "producer.p.poison = '0.5%'"]);
    finds("", &[turning, "consumer.c.failure = '10%'"]);
}

#[test]
fn planned_waits_and_handled_failures_are_healthy() {
    finds("", &["producer.batch = { to = 'q', count = 5000 }"]);
    finds("", &["producer.p = { rate = 2000, count = 10000 }"]);
    for ttl in ["10s", "100s", "1h"] {
        finds("", &[&format!("queue.wait = {{ ttl = '{ttl}', dead_letter = 'q' }}; producer.p.to = wait")]);
    }
    // Of 12,000 messages, about 4 fail five times in a row, and none fails ten times.
    let retried = "consumer.c = { failure = '20%', retry = { attempts = 5, via = 'delay-tiers', jitter = '30%' } }";
    finds("healthy-dead-lettered", &[retried]);
    finds("", &[retried, "consumer.c.retry.attempts = 10"]);
    finds("", &["producer.p.poison = '1%'; consumer.c.on_poison = reject"]);
    finds("", &["producer.p.poison = '0.5%'; queue.q.type = quorum"]);
}

#[test]
fn growth_is_found_at_101_percent_load() {
    for servers in SERVERS {
        for seed in 0..5 {
            let load = format!("duration = 10m; producer.p.rate = 101; seed = {seed}");
            let found = findings(&[servers, &load]);
            assert!(found.iter().any(|finding| finding.kind == "growing-backlog"), "{servers} {load}");
            assert!(found.iter().all(|finding| finding.kind != "producer-surge"), "{servers} {load}");
        }
    }
}

#[test]
fn a_backlog_that_is_draining_or_capped_is_not_growing() {
    finds("producer-surge", &["event.e = { at = '60s', for = '40s', set.producer.p.rate = 400 }"]);
    finds("producer-surge growing-backlog", &["event.e = { at = '110s', set.producer.p.rate = 400 }"]);
    finds("slow-consumer healthy-dead-lettered", &["producer.p.rate = 300; queue.q.max_length = 500"]);
    let waves = "event.e = { at = '15s', for = '5s', every = '20s' }";
    finds("producer-surge", &[waves, "event.e.set.producer.p.rate = 400"]);
    // Each wave adds 2,500 and each lull drains 1,500. The consumer keeps its pace, so the waves are the only cause.
    finds("producer-surge growing-backlog", &[waves, "event.e.set.producer.p.rate = 700"]);
    finds("growing-backlog", &["queue.unread = {}; producer.p.to = unread"]);
}

#[test]
fn producer_surge() {
    let found = finds("producer-surge", &[INCIDENT, "event.e.set.producer.p.rate = 300"]);
    assert!((29.0..=32.0).contains(&found[0].since), "{}", told(&found));
    finds("", &[INCIDENT, "event.e.set.producer.p.rate = 170"]);
    finds("slow-consumer growing-backlog", &["producer.p = { rate = 300, start = '30s' }"]);
}

#[test]
fn slow_consumer() {
    finds("slow-consumer", &[INCIDENT, "event.e.set.consumer.c.processing = 40ms"]);
    finds("slow-consumer", &[INCIDENT, "event.e.set.consumer.c.instances = 0"]);
    finds("", &[INCIDENT, "event.e.set.consumer.c.processing = 17ms"]);
}

#[test]
fn requeue_spin() {
    finds("requeue-spin growing-backlog", &["producer.p.poison = '1%'"]);
    finds("requeue-spin", &[INCIDENT, "event.e.set.consumer.c.poison = '5%'"]);
    finds("", &["consumer.c.failure = '30%'"]);
}

#[test]
fn downstream_saturated() {
    let narrow = "consumer.c.instances = 20; service.db.concurrency = 2";
    finds("downstream-saturated growing-backlog", &[CALLS_DB, narrow, "producer.p.rate = 250"]);
    finds("", &[CALLS_DB, narrow, "producer.p.rate = 180"]);
    finds("downstream-saturated", &[CALLS_DB, INCIDENT, "event.e.set.service.db.latency = 50ms"]);
}

/// In a live run the real broker can fail, while the scenario has no such event.
#[test]
fn an_outage_that_the_scenario_does_not_name_is_not_repeated_work() {
    let scenario = |text: &str| ScenarioFile::parse(text).unwrap().scenario("base", &[]).unwrap();
    let restarted = scenario(&format!("{HALF_LOADED}event.e = {{ at = '30s', for = '1s', restart = 'kill' }}"));
    let run = simulate(&restarted, Watch::default()).unwrap();
    let evidence =
        queuelab::engine::metrics::Evidence { results: &run.results, even: &run.series, detailed: &run.series };
    let found = queuelab::analysis::findings::findings(&scenario(HALF_LOADED), &evidence);
    assert_eq!(found[0].summary, "the broker is down", "{}", told(&found));
}

#[test]
fn retry_storm() {
    let stall = "consumer.c = { threads = 500, prefetch = 500, calls = [{ service = 'db', timeout = '200ms' }] };
        consumer.c.retry = { attempts = 4, via = 'timer', base = 0 }; service.db.concurrency = 2;
        event.e = { at = '30s', for = '2s', set.service.db.state = 'hung' }";
    let found = finds("retry-storm downstream-saturated healthy-dead-lettered growing-backlog", &[CALLS_DB, stall]);
    assert_eq!(found[0].follows, Some(("downstream-saturated".into(), 30.0)));
    assert!(found[0].explains > Some(0.9) && found[1].is_fault && found[1].until == 32.0, "{}", told(&found));
    finds(
        "downstream-saturated healthy-dead-lettered",
        &[CALLS_DB, stall, "consumer.c.retry.budget = { tokens = 10 }"],
    );
}

#[test]
fn prefetch_too_low() {
    finds("prefetch-too-low growing-backlog", &["broker.rtt = 30ms"]);
    finds("", &["broker.rtt = 30ms; consumer.c.prefetch = 4"]);
}

#[test]
fn prefetch_hoarding() {
    let long_job =
        "producer.long = { to = 'q', count = 1, cost = 3000 }; consumer.c = { instances = 4, processing = '10ms' }";
    finds("prefetch-hoarding", &[long_job, "consumer.c.prefetch = 250"]);
    finds("", &[long_job, "consumer.c.prefetch = 2"]);
}

#[test]
fn unacked_leak() {
    let failing = "consumer.c = { failure = '1%', prefetch = 20 }";
    finds("unacked-leak growing-backlog", &[failing, "consumer.c.on_failure = forget"]);
    finds("", &[failing, "consumer.c.on_failure = requeue"]);
}

#[test]
fn ttl_head_blocking() {
    let delays = "queue.wait.dead_letter = q; producer.p = { to = 'wait', ttl = '5s' }; producer.slow = { to = 'wait', rate = 1 }";
    assert_eq!(findings(&[delays, "producer.slow.ttl = 30s"])[0].kind, "ttl-head-blocking");
    finds("ttl-head-blocking", &[delays, "producer.slow.ttl = 1h"]);
    finds("", &[delays, "producer.slow.ttl = 5.2s"]);
}

#[test]
fn silent_loss() {
    let found = finds("silent-loss", &["consumer.c = { failure = '1%', on_failure = 'ack' }"]);
    assert!(found[0].evidence.contains("acked all the same"), "{}", told(&found));
    finds("healthy-dead-lettered", &["consumer.c = { failure = '1%', on_failure = 'reject' }"]);
}

#[test]
fn stale_writes() {
    finds("stale-writes", &["producer.p.keys = 10"]);
    finds("", &["producer.p.keys = 10; consumer.c.store.write = if-newer"]);
}

#[test]
fn broker_bound() {
    finds("broker-bound growing-backlog", &["broker.queue_rate = 80"]);
    finds("", &["broker.queue_rate = 80; queue.q.shards = 2"]);
    finds("", &["broker.queue_rate = 112"]);
}

#[test]
fn a_setback_during_a_surge_is_dated_from_its_own_start() {
    let surge = "event.e = { at = '20s', for = '40s', set.producer.p.rate = 300 }";
    for setback in ["instances = 1", "processing = 20ms"] {
        let setback = format!("event.f = {{ at = '30s', for = '30s' }}; event.f.set.consumer.c.{setback}");
        let found = finds("producer-surge slow-consumer", &[surge, &setback]);
        assert!((found[0].since - 20.0).abs() <= 1.0 && (found[1].since - 30.0).abs() <= 1.0, "{}", told(&found));
    }
}

/// Asserts that a finding of this kind has these words in its text.
#[track_caller]
fn says(kind: &str, words: &str, settings: &[&str]) {
    let found = findings(settings);
    assert!(found.iter().any(|finding| finding.kind == kind && text_of(finding).contains(words)), "{}", told(&found));
}

#[test]
fn a_loss_that_the_producer_hears_of_is_not_silent() {
    let full = "producer.p.rate = 300; queue.q = { max_length = 100, overflow = 'reject-publish' }";
    finds("slow-consumer", &[full]);
    finds("slow-consumer silent-loss", &[full, "producer.p.confirm = false"]);
    let astray = "exchange.x = {}; producer.astray = { exchange = 'x', rate = 1 }";
    finds("silent-loss", &[astray]);
    finds("", &[astray, "producer.astray.mandatory = true"]);
}

#[test]
fn each_loss_gets_its_own_advice() {
    let (restart, behind) = ("event.e = { at = '30s', for = '1s', restart = 'clean' }", "producer.p.rate = 250");
    says("silent-loss", "producer.p.resend=5s", &[restart]);
    says("silent-loss", "persistent=true", &[restart, behind, "producer.p.persistent = false"]);
    says("silent-loss", "durable=true", &[restart, behind, "queue.q.durable = false"]);
    says("silent-loss", "purged", &[behind, "event.e = { at = '30s', purge = 'q' }"]);
    says("silent-loss", "`auto_ack`", &["consumer.c = { auto_ack = true, failure = '1%' }"]);
}

#[test]
fn a_memory_alarm_is_not_the_queue_rate() {
    let alarm = "producer.p.rate = 300; broker.memory_limit = '1MB'";
    finds("slow-consumer broker-bound growing-backlog", &[alarm]);
    says("broker-bound", "memory alarm", &[alarm]);
}

#[test]
fn missed_acks_are_a_leak() {
    finds("unacked-leak growing-backlog", &["consumer.c.missed_acks = '1%'"]);
}

#[test]
fn healthy_levers_raise_nothing() {
    let batches = "consumer.c = { prefetch = 1000, processing = '1ms', batch = { size = 500, wait = '20s' } }";
    finds("", &[batches]);
    finds(
        "",
        &[
            batches,
            "queue.next = {}; consumer.c.to = next; consumer.d = { from = 'next', prefetch = 5, processing = '5ms' }",
        ],
    );
    finds("", &["producer.p = { rate = 1000, rate_limit = 100, count = 5000 }"]);
    finds("", &["queue.r = {}; producer.other = { to = 'r', rate = 80 }; consumer.c.from = ['q', 'r']"]);
}

#[test]
fn a_pile_up_names_the_setting_behind_it() {
    says(
        "slow-consumer",
        "autoscale.max=",
        &["producer.p.rate = 400; consumer.c.autoscale = { max = 3, target = 10 }"],
    );
    says(
        "broker-bound",
        "was down for 7s",
        &["producer.p.resend = 1s; event.e = { at = '30s', for = '7s', restart = 'clean' }"],
    );
    let breaker = "consumer.c = { prefetch = 50, breaker = { window = 10, open = '30s' } }";
    says(
        "breaker-open",
        "breaker.open=",
        &[breaker, "event.e = { at = '30s', for = '1s', set.consumer.c.failure = '100%' }"],
    );
    let replay = "producer.old = { to = 'dlq', count = 3000 }; event.e = { at = '30s', replay = { from = 'dlq', to = 'q', rate = 300 } }";
    says("producer-surge", "rose from its usual", &[replay]);
    says(
        "downstream-saturated",
        "rate limit",
        &[CALLS_DB, "service.db.rate_limit = 50; consumer.c.on_failure = reject"],
    );
    says("prefetch-too-low", "consumer.c.prefetch=", &["consumer.c.batch = { size = 10, wait = '100ms' }"]);
}

#[test]
fn stale_writes_get_advice_for_their_store() {
    let store = "producer.p.keys = 3; consumer.c = { processing = 0, store.hop = { exponential = '3ms' } }";
    says("stale-writes", "store.write=if-newer", &[store, "consumer.c.store.write = check-then-write"]);
    says(
        "stale-writes",
        "store.write=if-newer",
        &[store, "consumer.c.store = { write = 'compare-and-set', on_conflict = 'ignore' }"],
    );
}

/// Four partitions and four members, with room for 400 a second.
const GROUP: &str = "
duration = '2m'
broker.kind = 'kafka'
topic.t.partitions = 4
producer.p = { to = 't', rate = 200 }
consumer.c = { from = 't', instances = 4, threads = 1, processing = { exponential = '10ms' } }
";
const ROCKETMQ: &str = "broker.kind = rocketmq";
const ORDERLY: &str = "broker.kind = rocketmq; consumer.c = { orderly = true, threads = 20 }";

/// Asserts all the kinds that are found on a log broker, and gives their advice.
#[track_caller]
fn group_finds(kinds: &str, settings: &[&str]) -> String {
    let found = findings_in(GROUP, settings);
    assert_eq!(
        Vec::from_iter(found.iter().map(|finding| finding.kind)).join(" "),
        kinds,
        "{settings:?}\n{}",
        told(&found)
    );
    let advice = Vec::from_iter(found.into_iter().map(|finding| text_of(&finding))).join("\n");
    assert!(["prefetch", "ttl", "delivery limit", "delay-tiers"].iter().all(|word| !advice.contains(word)), "{advice}");
    advice
}

#[test]
fn a_log_at_nine_tenths_of_its_capacity_is_healthy() {
    for broker in ["broker.kind = kafka", "consumer.c.commit = auto", ROCKETMQ, ORDERLY] {
        for keys in ["producer.p.size = 1KiB", "producer.p.size = 100", "producer.p.keys = 100000"] {
            for seed in 0..5 {
                group_finds("", &[broker, keys, &format!("producer.p.rate = 360; seed = {seed}")]);
            }
        }
    }
}

#[test]
fn partitions_cap_a_group() {
    for (broker, cause) in [("consumer.c.instances = 8", "idle-consumers"), (ORDERLY, "slow-consumer")] {
        let advice = group_finds(&format!("{cause} growing-backlog"), &[broker, "producer.p.rate = 440"]);
        assert!(advice.contains("topic.t.partitions="), "{advice}");
    }
    group_finds("", &[ROCKETMQ, "consumer.c.threads = 2; producer.p.rate = 440"]);
}

#[test]
fn a_hot_partition_is_one_that_its_reader_cannot_keep_up_with() {
    for broker in ["broker.kind = kafka", ORDERLY] {
        let hot = |rate| {
            format!("producer.p = {{ rate = 80, keys = 9000 }}; producer.h = {{ to = 't', keys = 1, rate = {rate} }}")
        };
        group_finds("hot-partition growing-backlog", &[broker, &hot(100)]);
        group_finds("", &[broker, &hot(70)]);
    }
}

#[test]
fn a_rebalance_loop_needs_members_that_keep_dropping_out() {
    let backlog = "producer.b = { to = 't', count = 4000 }; consumer.c.processing = 10ms";
    group_finds("rebalance-loop growing-backlog", &[backlog, "consumer.c.max_poll_interval = 4s"]);
    group_finds("", &[backlog, "consumer.c.max_poll_interval = 6s"]);
    let stall = "consumer.c.max_poll_interval = 6s; event.e.set.service.db.state = hung";
    let found = findings_in(GROUP, &[CALLS_DB, "service.db.latency = 1ms", INCIDENT, stall]);
    assert!(found.iter().all(|finding| finding.kind != "rebalance-loop"), "{}", told(&found));
}

#[test]
fn poison_blocks_a_partition_or_an_orderly_queue_but_not_the_ladder() {
    let poison = "producer.bad = { to = 't', count = 1, start = '10s', poison = '100%' }";
    let requeues = "consumer.c.on_failure = requeue";
    assert!(group_finds("requeue-spin growing-backlog", &[poison, requeues]).contains("consumer.c.dead_letter="));
    assert!(group_finds("silent-loss", &[poison]).contains("consumer.c.dead_letter="));
    assert!(group_finds("requeue-spin growing-backlog", &[poison, ORDERLY]).contains("on_poison=reject"));
    group_finds("", &[poison, ROCKETMQ]);
    group_finds("", &[ROCKETMQ, "producer.p.poison = 5%; consumer.c.max_reconsume_times = 1"]);
}

fn case(name: &str, settings: &[&str]) -> Vec<Finding> {
    let path = format!("{}/tests/cases/diagnosis/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    findings_in(&std::fs::read_to_string(path).unwrap(), settings)
}

#[test]
fn the_largest_cause_leads_and_each_has_its_own_date() {
    let dated = |name| Vec::from_iter(case(name, &[]).iter().map(|it| format!("{} {}", it.cause, it.since))).join(", ");
    assert_eq!(dated("stall-inside-an-overload"), "ServiceFull 0, ServiceOut 300, Growth 0");
    assert_eq!(dated("slowdown-while-draining"), "Surge 120, SlowerHandler 300");
    assert_eq!(dated("two-causes-in-order"), "SpinOnPoison 60, Growth 60");
    assert_eq!(dated("stage-that-keeps-up"), "ServiceFull 0, Growth 0");
    assert_eq!(dated("threads-taken-away"), "LostInstances 30");
    // The stall holds up 1,000 messages for half of the run, beside a backlog that grows to 30,000.
    let stall = case("stall-inside-an-overload", &[])[1].explains.unwrap();
    assert!((0.02..0.045).contains(&stall), "{stall}");
}

#[test]
fn three_bad_minutes_in_a_day_are_dated_to_the_second() {
    let quiet = "producer.p.rate = 5; consumer.c.processing = 200ms; event.down.at = 10h1m7s";
    let found = case("three-minutes-in-a-day", &[quiet]);
    assert_eq!(found[0].dates(), "from 10h1m7s to 10h4m7s");
}

#[test]
fn the_remedy_is_the_one_that_the_evidence_asks_for() {
    for (name, setting) in [
        ("commit-for-each-record", "consumer.relay.commit"),
        ("poll-waits-for-the-slowest", "consumer.worker.max_poll_records"),
        ("range-assignor-many-topics", "consumer.listener.assignor"),
        ("kafka-member-restarts", "consumer.c.assignor"),
        ("stall-inside-an-overload", "service.db.concurrency"),
        ("throttled-into-the-dead-letters", "consumer.pollers.instances"),
        ("work-outlasts-the-ack-timeout", "broker.consumer_timeout"),
    ] {
        assert_eq!(case(name, &[])[0].remedies[0].suggestion()[0].path, setting, "{name}");
    }
}

#[test]
fn one_cause_in_many_queues_is_one_finding() {
    let queue = |n| {
        format!(
            "queue.q{n} = {{}}\nproducer.p{n} = {{ to = 'q{n}', rate = 10 }}\nconsumer.c{n} = {{ from = 'q{n}', prefetch = 1, calls = [{{ service = 'db' }}] }}\n"
        )
    };
    let text = format!("duration = '1m'\nservice.db.latency = '10ms'\n{}", String::from_iter((0..200).map(queue)));
    let found = findings_in(&text, &["event.e = { at = '30s', set.service.db.state = 'hung' }"]);
    let places = Vec::from_iter(found.iter().map(|finding| (finding.kind, finding.places().count())));
    assert_eq!(places, [("downstream-saturated", 1), ("growing-backlog", 200)]);
}

#[test]
fn a_low_priority_that_is_never_served_starves() {
    let ranked = "queue.q.max_priority = 5; producer.p.priority = 0; producer.p.rate = 20";
    assert_eq!(findings(&[ranked, "producer.urgent = { to = 'q', rate = 205, priority = 5 }"])[0].kind, "starvation");
}

#[test]
fn a_partition_can_be_hot_without_keys() {
    // Records of one byte stay on one partition for 16,384 records at a time.
    let found = findings_in(GROUP, &["producer.p = { size = 1, rate = 130 }"]);
    assert_eq!(found[0].kind, "hot-partition", "{}", told(&found));
}

#[test]
fn a_hot_key_leads_although_the_autoscaler_keeps_rebalancing() {
    // The hot partition gains 50 records a second for 5 minutes, which is 15,000 of the 15,700 that wait at the end.
    let found = findings_in(include_str!("../../scenarios/kafka-hot-key.toml"), &[]);
    assert!(found[0].kind == "hot-partition" && found[0].explains > Some(0.7), "{}", told(&found));
}

#[test]
fn retries_that_back_off_through_an_outage_belong_to_the_outage() {
    let backoff = "consumer.c.retry = { attempts = 9, via = 'delay-tiers', base = '1s', jitter = 'equal' }";
    let found = finds("downstream-saturated", &[CALLS_DB, INCIDENT, "event.e.set.service.db.state = down", backoff]);
    assert_eq!((found[0].since.round(), found[0].until.round()), (30.0, 50.0), "{}", told(&found));
}

#[test]
fn a_cause_that_strikes_twice_gives_both_dates_and_no_idle_advice() {
    let slow = "event.e = { at = '10s', for = '5s', set.service.db.latency = '100ms' }";
    let slower = "event.f = { at = '70s', for = '8s', set.service.db.latency = '100ms' }";
    let text = text_of(&finds("downstream-saturated", &[CALLS_DB, "service.db.concurrency = 20", slow, slower])[0]);
    assert!(text.contains("from 10s to 15s") && text.contains("also happened from 1m10s to 1m18s"), "{text}");
    // Two threads can never fill a pool of 20.
    assert!(!text.contains("service.db.concurrency"), "{text}");
}

/// The causes that are found, in order.
#[track_caller]
fn blames(causes: &str, settings: &[&str]) {
    let found = findings(settings);
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| it.cause.as_str())).join(" "),
        causes,
        "{settings:?}\n{}",
        told(&found)
    );
}

#[test]
fn a_deploy_is_blamed_for_missing_cold_and_killed_instances() {
    let deploy = |limits| {
        format!("consumer.c.startup = '20s'; event.e = {{ at = '30s', deploy = {{ consumer = 'c', {limits} }} }}")
    };
    let (recreate, surge) = (&deploy("surge = 0, unavailable = 2"), &deploy("surge = 2, unavailable = 0"));
    blames("Deploy", &[recreate]);
    blames("", &[surge]);
    blames("ColdStart", &[surge, "consumer.c.cold_start = { for = '20s', slowdown = 8 }"]);
    let long_jobs = "producer.p.rate = 0.1; producer.p.arrivals = 'constant'; consumer.c.processing = '15s'";
    blames("KilledAtWork", &[surge, long_jobs, "consumer.c.grace = '1s'"]);
    blames("", &[surge, long_jobs]);
}

#[test]
fn a_consumers_own_rate_limit_is_named() {
    finds("rate-limited growing-backlog", &["consumer.c = { rate_limit = 30, prefetch = 10 }"]);
    finds("", &["consumer.c = { rate_limit = 90, prefetch = 10 }"]);
}

#[test]
fn a_lost_zone_is_blamed_on_the_node_only_if_that_stopped_the_work() {
    let zone =
        "broker.nodes = 3; queue.q.node = 0; producer.p = { node = 1, resend = '1s' }; event.e.fail_node.node = 0";
    let quorum = "queue.q.type = 'quorum'; consumer.c.node = 1";
    blames("NodeLost", &[INCIDENT, zone]);
    blames("", &[INCIDENT, zone, quorum]);
    let found =
        findings(&[INCIDENT, zone, quorum, "producer.p.rate = 150; event.e = { crash = 'c', instances = '50%' }"]);
    assert!(found[0].cause == "LostInstances" && found[0].explains > Some(0.95), "{}", told(&found));
}

#[test]
fn a_full_node_is_named() {
    assert_eq!(findings(&["broker.node_rate = 80"])[0].cause, "NodeFull");
    blames("", &["broker.node_rate = 200"]);
}

#[test]
fn callers_that_stop_waiting_are_named() {
    let callers =
        "duration = '2m'\nqueue.q = {}\nproducer.p = { to = 'q', clients = 5, think = '1s', timeout = '100ms' }
        consumer.c = { from = 'q', instances = 5, prefetch = 1, processing = { exponential = '50ms' } }";
    assert_eq!(findings_in(callers, &[])[0].kind, "caller-timeouts");
    assert!(findings_in(callers, &["producer.p.timeout = '1s'"]).is_empty());
}

#[test]
fn causes_that_coincide_with_a_deploy_a_node_or_a_rate_limit_are_told_apart() {
    let first = |settings: &[&str]| findings(settings).remove(0);
    let deploy = "consumer.c.startup = '1m'; event.d = { at = '20s', deploy = 'c' }; producer.p.rate = 150";
    assert_eq!(first(&[INCIDENT, deploy, "event.e = { crash = 'c', instances = 1 }"]).cause, "LostInstances");
    let retries = "consumer.c = { rate_limit = 20, threads = 9, prefetch = 9, failure = '50%', retry = { attempts = 9, via = 'sleep', base = '1ms', multiplier = 1 } }";
    assert_eq!(first(&[retries]).cause, "RateLimited");
    let frozen = "broker.nodes = 3; queue.q = { type = 'quorum', node = 1 }; consumer.c.node = 1; event.e.fail_node = { node = 0, how = 'freeze' }";
    assert!(first(&[INCIDENT, frozen]).evidence.contains("`p` wrote into a frozen node for 20s"));
}
