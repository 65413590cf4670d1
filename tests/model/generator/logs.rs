//! Random scenarios for Kafka and RocketMQ. Every fault ends within 100 s, which leaves time to drain.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Generated, Writer};

const DISPOSALS: &[&str] = &["'requeue'", "'requeue'", "'reject'", "'ack'", "'crash'"];
const ASSIGNORS: &[&str] = &["'range'", "'round-robin'", "'cooperative-sticky'", "'uniform'"];
const PROCESSING: &[&str] = &["'60ms'", "{exponential='200ms'}", "{p50='100ms', p99='4s'}"];
const OUTAGES: &[&str] = &["'1ms'", "'2s'", "'9s'", "'50s'"];

pub fn generate(seed: u64) -> Generated {
    let text = format!("seed={seed}\nduration='20m'\ninterval='1m'\n");
    let mut writer = Writer { random: ChaCha8Rng::seed_from_u64(seed), text, start: 0 };
    let is_kafka = seed.is_multiple_of(2);
    writer.table("broker");
    writer.set("kind", &[if is_kafka { "'kafka'" } else { "'rocketmq'" }]);
    writer.set("rtt", &["0", "'1ms'", "'40ms'", "{p50='2ms', p99='40ms'}"]);
    writer.maybe(if is_kafka { 0.5 } else { 0.0 }, "nodes", &["2", "3", "4"]);
    writer.maybe(0.15, "node_rate", &["20", "1000"]);
    for topic in ["t0", "t1", "dead"] {
        writer.table(&format!("topic.{topic}"));
        writer.set("partitions", &["1", "2", "3", "5"]);
        writer.maybe(0.1, "retention", &["'1s'", "'10s'"]);
        writer.node();
        if writer.is_cluster() && !writer.maybe(0.3, "replicas", &["1", "2"]) {
            writer.maybe(0.5, "min_insync_replicas", &["2"]);
        }
    }
    writer.text += "[topic.side]\npartitions=2\n[consumer.side]\nfrom='side'\n";
    (0..2).for_each(|index| writer.log_producer(index, is_kafka));
    let groups = writer.random.random_range(1..=3);
    (0..groups).for_each(|index| writer.group(index, index + 1 == groups, is_kafka));
    (0..writer.random.random_range(1..=6)).for_each(|index| writer.log_event(index, groups, is_kafka));
    (0..writer.random.random_range(0..=2)).for_each(|index| writer.log_change(index, is_kafka));
    writer.text += "[event.mended]\nat='100s'\n";
    for index in 0..groups {
        writer.text += &format!("set.consumer.c{index}={{failure=0, poison=0, processing='1ms'}}\n");
    }
    Generated { settings: writer.text.parse().unwrap(), text: writer.text }
}

impl Writer {
    fn log_producer(&mut self, index: usize, is_kafka: bool) {
        self.table(&format!("producer.p{index}"));
        self.set("to", &[&format!("'t{index}'")]);
        self.set("count", &["10", "40", "90"]);
        if !self.callers(&["'50ms'", "{exponential='100ms'}"], &["'300ms'", "'2s'"]) {
            self.maybe(0.8, "rate", &["3", "10"]);
        }
        self.maybe(if self.is_cluster() { 0.5 } else { 0.0 }, "acks", &["0", "1"]);
        if self.maybe(0.5, "keys", &["2", "30"]) {
            self.maybe(0.2, "route", &["'spread'"]);
        }
        let on_kafka = |chance| if is_kafka { chance } else { 0.0 };
        self.maybe(on_kafka(0.4), "linger", &["0", "'2s'"]);
        self.maybe(on_kafka(0.3), "buffer_memory", &["'1MiB'"]);
        self.maybe(on_kafka(0.3), "max_block", &["0", "'3s'"]);
        self.maybe(on_kafka(0.3), "delivery_timeout", &["'4s'"]);
        self.maybe(on_kafka(0.5), "metadata_max_age", &["'2s'"]);
        self.maybe(0.5, "size", &["'9KiB'", "'900KiB'"]);
        self.maybe(0.2, "resend", &["'3s'"]);
        self.maybe(if is_kafka { 0.0 } else { 0.2 }, "delay", &["'5s'"]);
    }

    /// The first group reads `t0`, and the last `t1`.
    fn group(&mut self, index: usize, is_last: bool, is_kafka: bool) {
        self.table(&format!("consumer.c{index}"));
        let sources = ["'t0'", "['t0', 't1']", "'t1'"];
        if self.set("from", &sources[usize::from(is_last)..if index == 0 { 2 } else { 3 }]) == "'t0'" {
            self.maybe(0.3, "to", &["'t1'", "['t1', 'side']"]);
        }
        self.set("instances", &["1", "2", "4"]);
        self.set("threads", &["1", "1", "3"]);
        self.set("processing", PROCESSING);
        self.life(&["'500ms'", "'4s'", "'12s'"]);
        self.set("failure", &["0", "'5%'", "'40%'"]);
        self.set("poison", &["0", "0", "'5%'"]);
        self.set("on_failure", DISPOSALS);
        self.maybe(0.2, "on_poison", DISPOSALS);
        self.maybe(0.15, "dedup", &["{window='1h'}"]);
        if self.maybe(0.25, "breaker.window", &["4"]) {
            self.text += "breaker.failures='30%'\nbreaker.open='3s'\nbreaker.probes=1\n";
            // With no round trip, failing fast into a requeue is a loop that takes no time. The Kafka tests have that case.
            let when_open = if self.text.contains("rtt=0") { "'pause'" } else { "'fail'" };
            self.maybe(0.3, "breaker.when_open", &[when_open]);
            self.maybe(0.4, "breaker.shared", &["true"]);
        }
        let scalers = [
            "{max=6, target=5, every='2s', scale_down_after='4s'}",
            "{min=0, max=6, target=5, polling='3s', cooldown='5s'}",
            "{max=6, metric='utilization', target='50%', every='2s', scale_down_after='4s'}",
        ];
        self.maybe(0.2, "autoscale", &scalers);
        self.maybe(0.4, "grace", &["0", "'500ms'", "'unlimited'"]);
        let mut takes_batches = if is_kafka { self.kafka_group() } else { self.rocketmq_group() };
        if self.chance(0.4) {
            self.set("retry.attempts", &["2", "4"]);
            let ways = ["'sleep'", "'republish'", "'retry-topics'", "'retry-topics'", "'seek'"];
            if self.set("retry.via", &ways[..if is_kafka { 5 } else { 2 }]) == "'retry-topics'" {
                takes_batches = false;
                self.maybe(0.5, "retry_partitions", &["3"]);
            }
        }
        self.maybe(if takes_batches { 0.2 } else { 0.0 }, "batch", &["{size=4, wait='100ms'}"]);
    }

    /// Says whether it may have batches.
    fn kafka_group(&mut self) -> bool {
        self.set("assignor", ASSIGNORS);
        self.set("commit", &["'batch'", "'record'", "'auto'", "'before'"]);
        self.set("offset_reset", &["'latest'", "'earliest'"]);
        self.maybe(0.7, "max_poll_records", &["1", "7"]);
        self.maybe(0.5, "max_poll_interval", &["'1s'", "'6s'"]);
        self.maybe(0.7, "session_timeout", &["'6s'", "'10s'"]);
        self.maybe(0.6, "dead_letter", &["'dead'"]);
        self.maybe(0.4, "static_membership", &["true"]);
        self.maybe(0.2, "new_group", &["true"]);
        self.maybe(0.3, "max_partition_fetch_bytes", &["'20KiB'"]);
        self.maybe(0.3, "fetch_max_wait", &["'50ms'", "'1s'"]);
        self.maybe(0.3, "heartbeat_interval", &["'1s'"]);
        self.maybe(0.5, "metadata_max_age", &["'10s'"]);
        true
    }

    /// Says whether it may have batches.
    fn rocketmq_group(&mut self) -> bool {
        self.maybe(0.5, "max_reconsume_times", &["0", "2"]);
        self.maybe(0.3, "pull_batch_size", &["1", "3"]);
        self.maybe(0.3, "pull_threshold", &["2"]);
        let is_orderly = self.maybe(0.5, "orderly", &["true"]);
        self.maybe(if is_orderly { 0.0 } else { 0.5 }, "consume_timeout", &["'200ms'", "'2s'"]);
        !is_orderly
    }

    fn log_change(&mut self, index: usize, is_kafka: bool) {
        self.table(&format!("event.change{index}"));
        self.moment("at", &[0, 2000, 8000, 15_000]);
        self.set("for", OUTAGES);
        let mut changes: Vec<(&str, &[&str])> = vec![
            ("broker.rtt", &["0", "'200ms'"]),
            ("topic.t0.retention", &["'1s'", "'1h'"]),
            ("consumer.c0.reconnect", &["'100ms'", "'20s'"]),
        ];
        if is_kafka {
            changes.push(("consumer.c0.max_poll_records", &["1", "50"]));
            changes.push(("consumer.c0.max_poll_interval", &["'500ms'", "'1m'"]));
            changes.push(("consumer.c0.session_timeout", &["'6s'", "'30s'"]));
        } else {
            changes.push(("consumer.c0.max_reconsume_times", &["0", "3"]));
            changes.push(("producer.p0.delay", &["0", "'10s'"]));
        }
        if self.written("consumer.c0.batch").is_some() {
            changes.push(("consumer.c0.batch.size", &["1", "9"]));
            changes.push(("consumer.c0.batch.wait", &["0", "'5s'"]));
        }
        let (path, values) = changes[self.random.random_range(0..changes.len())];
        self.set(&format!("set.{path}"), values);
    }

    fn log_event(&mut self, index: usize, groups: usize, is_kafka: bool) {
        self.table(&format!("event.e{index}"));
        self.moment("at", &[8000, 8000, 8001, 9000, 10_000, 12_500, 15_000, 20_000, 31_000]);
        let group = format!("c{}", self.random.random_range(0..groups));
        let is_scaled = self.written(&format!("consumer.{group}.autoscale")).is_some();
        match self.random.random_range(0..15) {
            0..=2 if !is_scaled => {
                self.set(&format!("set.consumer.{group}.instances"), &["0", "1", "3", "6"]);
                self.set("for", OUTAGES);
            }
            0..=5 => {
                self.set("crash", &[&format!("'consumer.{group}'")]);
                self.maybe(0.6, "instances", &["1", "'50%'"]);
                self.set("for", OUTAGES);
            }
            6 | 11 => {
                self.outage(&["'clean'", "'kill'"]);
                self.maybe(if self.is_cluster() { 1.0 } else { 0.8 }, "for", OUTAGES);
            }
            12 | 13 => self.deploy(&group),
            7 => {
                self.set("rewind.consumer", &[&format!("'{group}'")]);
                self.set("rewind.to", &["0", "'8s'"]);
            }
            8 if !self.text.contains("set.topic") => _ = self.set("set.topic.t0.partitions", &["6", "9"]),
            9 => _ = self.set("purge", &["'t0'", "'t1'"]),
            10 => {
                let from = if is_kafka { "dead".into() } else { format!("%DLQ%{group}") };
                self.set("replay", &[&format!("{{from='{from}', to='t0', rate=20}}")]);
            }
            _ => {
                self.set(&format!("set.consumer.{group}.threads"), &["1", "5"]);
                self.maybe(0.5, "for", OUTAGES);
            }
        }
    }
}
