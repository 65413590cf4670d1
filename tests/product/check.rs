//! The `check` command, and each lint with a near miss.

use crate::support::*;

const DLQ: &str = "queue.dlq.max_length=1000; queue.jobs.dead_letter=dlq";
const LOOP: &str = "queue.wait={ttl='5s', dead_letter='jobs'}; queue.jobs.dead_letter=wait";
const REJECTS: &str = "consumer.worker={failure='1%', on_failure='reject'}";
const RETRIES: &str = "consumer.worker.retry={attempts=3, via='timer', jitter='30%'}";

/// Asserts the names of all the lints of the small scenario with these settings.
#[track_caller]
fn lints(names: &str, settings: &[&str]) {
    let settings = settings.iter().flat_map(|settings| settings.split(';'));
    let found = on_text("check", SMALL, &Vec::from_iter(settings.flat_map(|setting| ["--set", setting]))).json();
    let listed = found["lints"].as_array().unwrap().iter().map(|lint| lint["name"].as_str().unwrap());
    assert_eq!(Vec::from_iter(listed).join(" "), names, "{found:#}");
}

#[test]
fn a_lint_shows_its_line_and_variants_once_and_fails_only_when_strict() {
    let text = format!(
        "{SMALL}failure = '1%'\non_failure = 'requeue'\n[variant.same]\n[variant.cured]\nset.consumer.worker.failure = 0"
    );
    let ran = Desk::new().run_with_input(&["check", "-"], &*text);
    assert_eq!((ran.status, ran.out.matches("warning[unlimited-requeue]").count()), (0, 1), "{}", ran.out);
    assert!(ran.out.contains("12 | on_failure = 'requeue'") && ran.out.contains("`base`, `same`"), "{}", ran.out);
    let strict = on_text("check", &*text, &["--strict"]);
    assert_eq!((strict.status, &strict.json()["lints"][0]["line"]), (1, &12.into()));
    assert_eq!(on_text("check", &*text, &["--strict", "--variant", "cured"]).status, 0);
}

#[test]
fn it_refuses_what_a_run_would() {
    on_text("check", format!("expect = ['total.lots == 0']\n{SMALL}"), &[]).assert_refused(&["total.lots"]);
    on_text("check", format!("{SMALL}[variant.v]\nset.queue.jobs.tll = '1s'"), &[]).assert_refused(&["tll"]);
}

#[test]
fn every_lint_and_finding_is_documented() {
    let page = std::fs::read_to_string(repository().join("docs/findings.md")).unwrap();
    for name in queuelab::brokers::ALL
        .iter()
        .flat_map(|broker| queuelab::analysis::lint::rules(broker))
        .map(|rule| &rule.0)
        .chain(queuelab::results::FINDING_KINDS)
    {
        assert!(page.contains(&format!("| `{name}` |")), "{name}");
    }
}

#[test]
fn messages_that_can_vanish() {
    for death in
        ["queue.jobs.ttl=1s", "queue.jobs.max_length=5", REJECTS, "queue.jobs.type=quorum; producer.app.poison=1%"]
    {
        lints("no-dead-letter", &[death]);
        lints("", &[death, DLQ]);
    }
    lints("", &["queue.jobs={max_length=5, overflow='reject-publish'}"]);
}

#[test]
fn dead_letter_cycles() {
    lints("dead-letter-cycle-drops", &[LOOP, "queue.jobs.ttl=1s"]);
    lints("dead-letter-cycle-endless", &[LOOP, REJECTS]);
    lints("", &[LOOP]);
    let counted = "consumer.worker.retry={attempts=3, via='dead-letter'}";
    lints("retry-reenters-loop", &[LOOP, REJECTS, counted]);
    lints("", &[LOOP, REJECTS, counted, "queue.lot.ttl=7d; consumer.worker.parking_lot=lot"]);
}

#[test]
fn an_unbounded_dead_letter_queue() {
    lints("unbounded-dead-letter-queue", &[DLQ, "queue.dlq.max_length=unlimited"]);
    lints("", &[DLQ]);
}

#[test]
fn unlimited_requeue() {
    let quorum = "producer.app.poison=1%; queue.jobs.type=quorum";
    lints("unlimited-requeue", &["producer.app.poison=1%"]);
    lints("", &[DLQ, quorum]);
    lints("unlimited-requeue", &[DLQ, quorum, "broker.version='4.3'"]);
    lints("", &[DLQ, quorum, "broker.version='4.3'; consumer.worker.requeue_with=basic.reject"]);
}

#[test]
fn retries_without_jitter() {
    lints("retry-without-jitter", &[RETRIES, "consumer.worker.retry.jitter=none"]);
    lints("", &[RETRIES]);
}

#[test]
fn mixed_ttls() {
    let two = "producer.app.ttl=1s; producer.other={to='jobs', rate=1, ttl='1m'}";
    lints("mixed-ttl", &[DLQ, two]);
    lints("", &[DLQ, two, "queue.jobs.ttl=1s"]);
    lints("mixed-ttl", &[RETRIES, "consumer.worker.retry.via=delay-queue"]);
    lints("", &[RETRIES, "consumer.worker.retry.via=delay-tiers"]);
}

#[test]
fn unroutable_keys() {
    let topic =
        "exchange.x.type=topic; queue.jobs.bind=[{exchange='x', key='a.*'}]; producer.other={exchange='x', rate=1}";
    lints("unroutable", &[topic, "producer.other.routing_key=a.b.c"]);
    lints("", &[topic, "producer.other.routing_key=a.b"]);
    let dead = "exchange.x.type=direct; queue.jobs.dead_letter_exchange=x; queue.dlq={ttl='1d', bind=[{exchange='x', key='dead'}]}";
    lints("unroutable", &[dead, "queue.dlq.ttl=unlimited"]);
    lints("", &[dead, "queue.jobs.dead_letter_routing_key=dead"]);
}

#[test]
fn the_archived_plugin() {
    lints("archived-plugin", &[RETRIES, "consumer.worker.retry.via=delayed-exchange"]);
    let exchange = "queue.jobs.bind=[{exchange='x'}]; producer.other={exchange='x', rate=1}";
    lints("archived-plugin", &[exchange, "exchange.x.type=delayed"]);
    lints("", &[exchange, "exchange.x.type=direct"]);
}

#[test]
fn reject_publish_dlx_on_a_quorum_queue() {
    let full = "queue.jobs={max_length=5, overflow='reject-publish-dlx'}";
    lints("quorum-reject-publish-dlx", &[DLQ, full, "queue.jobs.type=quorum"]);
    lints("", &[DLQ, full]);
}

#[test]
fn load_above_capacity() {
    lints("over-capacity", &["producer.app.rate=92"]);
    lints("", &["producer.app.rate=90"]);
    lints("over-capacity", &["broker.queue_rate=9"]);
    lints("", &["event.peak={at='4s', for='2s', set.producer.app.rate=500}"]);
    let calls = "consumer.worker={instances=9, calls=[{service='db'}]}; service.db.concurrency=1";
    lints("over-capacity", &[calls, "service.db.latency=110ms"]);
    lints("", &[calls, "service.db.latency=90ms"]);
}

#[test]
fn a_service_with_no_capacity() {
    let calls = "consumer.worker.calls=[{service='db'}]; service.db.latency=1ms";
    lints("no-stated-capacity", &[calls]);
    lints("", &[calls, "service.db.knee=20"]);
}

#[test]
fn an_event_past_the_end() {
    lints("event-past-end", &["event.late={at='10s', set.producer.app.rate=1}"]);
    lints("", &["event.late={at='9s', set.producer.app.rate=1}"]);
}

#[test]
fn settings_that_do_nothing() {
    let calls = "consumer.worker.calls=[{service='db'}]; service.db.knee=20";
    for (idle, enabling) in [
        ("producer.app.priority=5", "queue.jobs.max_priority=9"),
        ("producer.app.priority=5", "queue.jobs.type=quorum"),
        ("queue.jobs.max_priority=9", "producer.app.priority=5"),
        ("queue.jobs.overflow=reject-publish", "queue.jobs.max_bytes=1MB"),
        ("consumer.worker.store.write=if-newer", "producer.app.keys=10"),
        ("consumer.worker.requeue_with=basic.reject", "queue.jobs.type=quorum; producer.app.poison=1%"),
    ] {
        lints("idle-setting", &[DLQ, idle]);
        lints("", &[DLQ, idle, enabling]);
    }
    lints("idle-setting", &["producer.app.priority=5; queue.jobs.type=quorum; broker.version='3.13'"]);
    lints("idle-setting", &[calls, "service.db.max_waiting=5"]);
    lints("", &[calls, RETRIES, DLQ, "service.db={max_waiting=5, concurrency=2}"]);
    lints("idle-setting", &[calls, "service.db.cancel_on_timeout=true"]);
    lints("", &[calls, RETRIES, DLQ, "service.db.cancel_on_timeout=true; consumer.worker.calls.0.timeout=1s"]);
}

#[test]
fn at_least_once_needs_reject_publish() {
    let strategy = "queue.jobs={type='quorum', dead_letter_strategy='at-least-once'}";
    lints("at-least-once-without-reject-publish", &[DLQ, strategy]);
    lints("", &[DLQ, strategy, "queue.jobs.overflow=reject-publish"]);
}

#[test]
fn a_batch_larger_than_its_prefetch() {
    lints("batch-over-prefetch", &["consumer.worker={prefetch=9, batch={size=10}}"]);
    lints("", &["consumer.worker={prefetch=10, batch={size=10}}"]);
}

#[test]
fn work_that_outlasts_the_consumer_timeout() {
    let slow = "broker.consumer_timeout=1m; consumer.worker={instances=1000, processing='61s'}";
    lints("work-outlasts-timeout", &[slow]);
    lints("", &[slow, "consumer.worker.auto_ack=true"]);
    lints("", &[slow, "broker.version='4.3'"]);
    lints("", &[slow, "consumer.worker={processing='20s', prefetch=3}"]);
    lints("work-outlasts-timeout", &[slow, "consumer.worker={processing='20s', prefetch=4}"]);
}

#[test]
fn capacity_on_paper_follows_the_levers() {
    let fast = "producer.app.rate=150";
    lints("over-capacity", &[fast]);
    lints("", &[fast, "producer.app.rate_limit=80"]);
    lints("", &[fast, "consumer.worker.autoscale={max=2, target=10}"]);
    lints("", &[fast, "consumer.worker={processing=0, prefetch=2, batch={size=2, overhead='10ms'}}"]);
    let stage = "queue.next={}; consumer.worker.to=next; consumer.last={from='next', prefetch=1, processing='90ms'}";
    lints("", &[stage]);
    lints("over-capacity", &[stage, "consumer.last.processing=110ms"]);
    let shared = "queue.more={}; producer.other={to='more', rate=80}; consumer.worker.from=['jobs', 'more']";
    lints("", &[shared]);
    lints("over-capacity", &[shared, "producer.app.rate=30"]);
    let keyed = "producer.app.keys=5; consumer.worker.store={write='if-newer', hop='30ms'}";
    lints("", &[keyed]);
    lints("over-capacity", &[keyed, "consumer.worker.store.write=check-then-write"]);
}

#[test]
fn idle_levers() {
    lints("idle-setting", &["producer.app.rate_limit=20"]);
    lints("idle-setting", &["consumer.worker.breaker.window=10"]);
    lints("", &["consumer.worker.breaker.window=10", REJECTS, DLQ]);
    lints("idle-setting", &["consumer.worker.autoscale={max=1, target=10}"]);
    lints("", &["producer.app.persistent=false; queue.jobs.durable=false"]);
}

#[test]
fn the_playbook_lists_every_example() {
    let page = std::fs::read_to_string(repository().join("docs/playbook.md")).unwrap();
    for example in queuelab::scenario::examples::ALL {
        assert!(page.contains(&format!("(../scenarios/{}.toml)", example.name)), "{}", example.name);
    }
}

/// Asserts the names of all the lints of a group with room for 400 a second.
#[track_caller]
fn group_lints(names: &str, kind: &str, settings: &str) {
    let text = format!(
        "duration = '1m'\nbroker.kind = '{kind}'\ntopic.t.partitions = 4\nproducer.p = {{ to = 't', rate = 1 }}\n\
         consumer.c = {{ from = 't', instances = 4, processing = '10ms' }}"
    );
    let found =
        on_text("check", &*text, &Vec::from_iter(settings.split(';').flat_map(|setting| ["--set", setting]))).json();
    let listed = found["lints"].as_array().unwrap().iter().map(|lint| lint["name"].as_str().unwrap());
    assert_eq!(Vec::from_iter(listed).join(" "), names, "{found:#}");
}

#[test]
fn more_consumers_than_partitions() {
    for kind in ["kafka", "rocketmq"] {
        group_lints("more-consumers-than-partitions", kind, "consumer.c.instances=5");

        group_lints("", kind, "consumer.c.instances=4");
        group_lints("", kind, "consumer.c.instances=5; event.e={at='9s', set.topic.t.partitions=5}");
    }
    let scaled = "consumer.c.autoscale={max=5, target=10}";
    group_lints("more-consumers-than-partitions", "rocketmq", scaled);
    group_lints("", "kafka", scaled);
    group_lints(
        "more-consumers-than-partitions",
        "kafka",
        &format!("{scaled}; consumer.c.autoscale.allow_idle_consumers=true"),
    );
}

#[test]
fn a_poll_that_outlasts_its_interval() {
    group_lints("poll-outlasts-interval", "kafka", "consumer.c.processing=610ms");
    group_lints("", "kafka", "consumer.c.processing=590ms");
    group_lints("", "kafka", "consumer.c={processing='610ms', instances=2, threads=2}");
    let sleeps = "topic.d.partitions=1; consumer.c={failure='1%', dead_letter='d', retry={via='sleep', jitter='30%'}}";
    group_lints("poll-outlasts-interval", "kafka", &format!("{sleeps}; consumer.c.retry.attempts=10"));
    group_lints("", "kafka", &format!("{sleeps}; consumer.c.retry.attempts=9"));
    let seeks = format!("{sleeps}; consumer.c.retry.via=seek");
    group_lints("", "kafka", &format!("{seeks}; consumer.c.retry.attempts=10"));
    group_lints("poll-outlasts-interval", "kafka", &format!("{seeks}; consumer.c.retry.attempts=11"));
}

#[test]
fn settings_that_a_real_client_would_not_honour() {
    group_lints("threads-are-not-concurrency", "kafka", "consumer.c={instances=1, threads=5}");
    group_lints("", "kafka", "consumer.c={instances=1, threads=4}");
    group_lints("session-out-of-range", "kafka", "consumer.c.session_timeout=5s");
    group_lints("session-out-of-range", "kafka", "consumer.c={assignor='uniform', session_timeout='10s'}");
    group_lints("", "kafka", "consumer.c.session_timeout=6s");
    group_lints("batch-over-pull", "rocketmq", "consumer.c.batch.size=33");
    group_lints("", "rocketmq", "consumer.c.batch.size=32");
}

#[test]
fn partitions_cap_the_capacity_on_paper() {
    group_lints("", "kafka", "producer.p.rate=390");
    group_lints("over-capacity", "kafka", "producer.p.rate=210; consumer.c.instances=3");
    group_lints("over-capacity", "rocketmq", "producer.p.rate=410; consumer.c.orderly=true");
    group_lints("", "rocketmq", "producer.p.rate=410");
}

#[test]
fn failures_on_a_log() {
    group_lints("unlimited-requeue", "kafka", "producer.p.poison=1%; consumer.c.on_failure=requeue");
    group_lints("no-dead-letter", "kafka", "producer.p.poison=1%");
    group_lints("no-dead-letter", "kafka", "producer.p.poison=1%; consumer.c.on_failure=reject");
    group_lints("unlimited-requeue", "rocketmq", "producer.p.poison=1%; consumer.c.orderly=true");
    group_lints("", "rocketmq", "producer.p.poison=1%");
}

#[test]
fn a_retried_conflict_does_not_spin() {
    let conflicts = "producer.app.keys=5; consumer.worker.store.write=compare-and-set";
    lints("", &[conflicts]);
    lints("unlimited-requeue", &[conflicts, "consumer.worker.failure=1%"]);
}

#[test]
fn only_a_report_of_a_log_broker_charts_lag_by_partition() {
    for (variant, says) in [("base", false), ("kafka", true), ("rocketmq", true)] {
        let (desk, file) = (Desk::new(), repository().join("scenarios/three-brokers.toml"));
        let dir = tempfile::tempdir().unwrap();
        desk.run(&["run", file.to_str().unwrap(), "--variant", variant, "--out", dir.path().to_str().unwrap()]);
        let pages = ["report.html", "report.md"].map(|name| std::fs::read_to_string(dir.path().join(name)).unwrap());
        assert!(pages.iter().all(|page| page.contains("Lag of workers by partition") == says), "{variant}");
    }
}

#[test]
fn deploys_heartbeats_and_nodes() {
    let deploy = "event.e={at='1s', deploy={consumer='worker', surge=0, unavailable=1}}; consumer.worker.startup='1s'";
    lints("deploy-below-load", &[deploy]);
    lints("", &[deploy, "consumer.worker.instances=2"]);
    lints("work-outlasts-grace", &[deploy, "consumer.worker={instances=2, grace='1ms'}"]);
    lints("idle-setting", &["consumer.worker.startup='1s'"]);
    lints("work-outlasts-heartbeat", &["broker.heartbeat='1ms'; consumer.worker.blocks_heartbeat=true"]);
    lints("", &["consumer.worker.blocks_heartbeat=true"]);
    lints("one-node-stops-it", &["broker.nodes=3"]);
    lints("", &["broker.nodes=3; queue.jobs.type=quorum"]);
    lints("node-over-capacity", &["broker.node_rate=1"]);
    lints("", &["broker.node_rate=1000"]);
}
