//! Writes a valid random scenario for a seed. To cover a new key, add a line to the function for its table.

pub mod logs;
pub mod mended;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use toml::{Table, Value};

const QUEUES: &[&str] = &["'q0'", "'q1'", "'q2'"];
const EXCHANGES: &[&str] = &["'x0'", "'x1'"];
const ROUTING_KEYS: &[&str] = &["'a'", "'a.b'", "'b'"];
const SPANS: &[&str] = &["'20ms'", "'150ms'", "'700ms'"];
const SHARES: &[&str] = &["'5%'", "'30%'", "'100%'"];
const DISPOSALS: &[&str] = &["'requeue'", "'reject'", "'reject'", "'ack'", "'forget'", "'crash'"];
const WRITES: &[&str] = &["'overwrite'", "'if-newer'", "'check-then-write'", "'compare-and-set'", "'optimistic-lock'"];
/// Some scenarios lie idle for this many milliseconds, to be busy when channels are checked at the whole minute.
const LATE_START: u32 = 58_500;
/// None is zero, so that every loop takes time.
const TIMES_TAKEN: &[&str] =
    &["'15ms'", "{exponential='30ms'}", "{uniform=['5ms', '80ms']}", "{p50='10ms', p99='200ms'}"];

/// What events set. `logs` has the settings of Kafka and RocketMQ, and a test holds both to all that can change.
const CHANGES: &[(&str, &[&str])] = &[
    ("broker.rtt", &["0", "'50ms'", "{exponential='20ms'}"]),
    ("broker.queue_rate", &["5", "1000", "'unlimited'"]),
    ("broker.memory_limit", &["1000", "100000"]),
    ("broker.consumer_timeout", SPANS),
    ("queue.q0.shards", &["1", "4"]),
    ("queue.q1.shards", &["1", "4"]),
    ("queue.q0.ttl", SPANS),
    ("queue.q0.max_length", &["1", "50"]),
    ("queue.q0.max_bytes", &["700", "50000"]),
    ("queue.q0.delivery_limit", &["0", "5"]),
    ("producer.p0.rate", &["0", "200"]),
    ("producer.p0.clients", &["0", "12"]),
    ("producer.p0.think", TIMES_TAKEN),
    ("producer.p0.poison", SHARES),
    ("producer.p0.ttl", SPANS),
    ("producer.p0.rate_limit", &["5", "500"]),
    ("producer.p0.resend", &["'40ms'", "'700ms'"]),
    ("consumer.c0.instances", &["0", "1", "5"]),
    ("consumer.c0.threads", &["1", "4"]),
    ("consumer.c0.rate_limit", &["5", "500"]),
    ("consumer.c0.prefetch", &["0", "1", "5"]),
    ("consumer.c0.processing", TIMES_TAKEN),
    ("consumer.c0.failure", SHARES),
    ("consumer.c0.poison", SHARES),
    ("consumer.c0.retry.attempts", &["1", "4"]),
    ("consumer.c0.retry.base", SPANS),
    ("consumer.c0.retry.cap", SPANS),
    ("consumer.c0.store.hop", &["0", "'20ms'"]),
    ("consumer.c0.missed_acks", SHARES),
    ("consumer.c0.reconnect", SPANS),
    ("consumer.c0.batch.size", &["1", "5"]),
    ("consumer.c0.batch.wait", &["0", "'150ms'", "'unlimited'"]),
    ("consumer.c0.batch.overhead", TIMES_TAKEN),
    ("consumer.c0.dedup.window", &["'20ms'", "'700ms'"]),
    ("consumer.c0.autoscale.min", &["1", "3"]),
    ("consumer.c0.autoscale.max", &["3", "8"]),
    ("service.s.latency", TIMES_TAKEN),
    ("service.s.concurrency", &["1", "8"]),
    ("service.s.max_waiting", &["0", "10"]),
    ("service.s.failure", SHARES),
    ("service.s.contention", &["0.05", "0.5"]),
    ("service.s.knee", &["2", "10"]),
    ("service.s.rate_limit", &["5", "500"]),
    ("service.s.rate_burst", &["1", "20"]),
];
/// An event may change these where the file does not state them.
const HAVE_DEFAULTS: &[&str] =
    &["memory_limit", "ttl", "max_length", "max_bytes", "poison", "failure", "concurrency", "contention", "rate_limit"];

pub struct Generated {
    pub text: String,
    pub settings: Table,
}

impl Generated {
    /// A setting of a named table, as it is before any event.
    pub fn get(&self, section: &str, name: &str, key: &str) -> Option<&Value> {
        self.settings.get(section)?.get(name)?.get(key)
    }

    /// Whether any table has a key that starts like this.
    pub fn uses(&self, key: &str) -> bool {
        self.text.contains(&format!("\n{key}"))
    }
}

pub fn generate(seed: u64) -> Generated {
    let mut writer = Writer { random: ChaCha8Rng::seed_from_u64(seed), text: format!("seed={seed}\n"), start: 0 };
    writer.start = if writer.chance(0.25) { LATE_START } else { 0 };
    writer.moment("duration", &[3000]);
    let version = writer.broker();
    (0..EXCHANGES.len()).for_each(|index| writer.exchange(index));
    writer.text += "[exchange.onward]\ntype='fanout'\n";
    let dead_letters = Vec::from_iter((0..QUEUES.len()).map(|index| writer.queue(index, version)));
    (0..writer.random.random_range(1..=3)).for_each(|index| writer.producer(index));
    writer.service();
    (0..writer.random.random_range(1..=3)).for_each(|index| writer.consumer(index, version, &dead_letters));
    (0..writer.random.random_range(0..=5)).for_each(|index| writer.event(index));
    for index in 0..writer.random.random_range(0..=4) {
        writer.timing(&format!("change{index}"));
        writer.maybe(0.7, "for", SPANS);
        writer.change();
    }
    Generated { settings: writer.text.parse().unwrap(), text: writer.text }
}

struct Writer {
    random: ChaCha8Rng,
    text: String,
    /// In milliseconds.
    start: u32,
}

impl Writer {
    /// A setting that has been written.
    fn written(&self, path: &str) -> Option<Value> {
        find(&Value::Table(self.text.parse().unwrap()), path).cloned()
    }

    fn moment(&mut self, key: &str, offsets: &[u32]) {
        let offset = offsets[self.random.random_range(0..offsets.len())];
        self.text += &format!("{key}='{}ms'\n", self.start + offset);
    }

    fn chance(&mut self, share: f64) -> bool {
        self.random.random_bool(share)
    }

    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.random.random_range(0..options.len())]
    }

    fn table(&mut self, name: &str) {
        self.text += &format!("[{name}]\n");
    }

    fn set<'a>(&mut self, key: &str, options: &[&'a str]) -> &'a str {
        let value = self.pick(options);
        self.text += &format!("{key}={value}\n");
        value
    }

    fn maybe(&mut self, share: f64, key: &str, options: &[&str]) -> bool {
        self.chance(share).then(|| self.set(key, options)).is_some()
    }

    fn broker(&mut self) -> &'static str {
        self.table("broker");
        self.set("rtt", &["0", "'1ms'", "'30ms'", "{p50='2ms', p99='30ms'}"]);
        self.maybe(0.35, "nodes", &["2", "3", "3", "5"]);
        self.maybe(0.15, "node_rate", &["300", "5000"]);
        self.maybe(0.1, "node_bandwidth", &["'1MB/s'"]);
        self.maybe(0.4, "heartbeat", &["'20ms'", "'150ms'"]);
        self.maybe(0.5, "queue_rate", &["'unlimited'", "100"]);
        self.maybe(0.25, "memory_limit", &["3000", "30000"]);
        self.maybe(0.3, "sync_interval", SPANS);
        let version = self.set("version", &["'3.13'", "'4.2'", "'4.3'"]);
        self.maybe(if self.start > 0 || version == "'4.3'" { 0.7 } else { 0.0 }, "consumer_timeout", SPANS);
        version
    }

    fn is_cluster(&self) -> bool {
        self.text.contains("\nnodes=")
    }

    fn node(&mut self) {
        self.maybe(if self.is_cluster() { 0.4 } else { 0.0 }, "node", &["0", "1"]);
    }

    /// A cluster loses a node, and a single node restarts.
    fn outage(&mut self, restarts: &[&str]) {
        if self.is_cluster() {
            self.set("fail_node.node", &["0", "1"]);
            self.set("fail_node.how", &["'stop'", "'kill'", "'freeze'"]);
        } else {
            self.set("restart", restarts);
        }
    }

    /// Says whether the producer has clients in place of a rate.
    fn callers(&mut self, pauses: &[&str], timeouts: &[&str]) -> bool {
        let has_clients = self.maybe(0.2, "clients", &["1", "5"]);
        if has_clients {
            self.set("think", pauses);
            self.maybe(0.6, "timeout", timeouts);
            if self.maybe(0.5, "attempts", &["3"]) {
                self.set("backoff", pauses);
            }
        }
        has_clients
    }

    fn life(&mut self, spans: &[&str]) {
        self.maybe(0.5, "startup", spans);
        if self.maybe(0.2, "cold_start.for", spans) {
            self.set("cold_start.slowdown", &["2", "10"]);
        }
        self.maybe(0.15, "rate_limit", &["20", "200"]);
    }

    fn deploy(&mut self, consumer: &str) {
        self.set("deploy.consumer", &[&format!("'{consumer}'")]);
        let surge = self.set("deploy.surge", &["0", "1", "'25%'", "'100%'"]);
        self.set("deploy.unavailable", &["0", "1", "'25%'", "'100%'"][usize::from(surge == "0")..]);
    }

    /// Only later queues are bound to `onward`, to which consumers of the first may publish.
    fn bindings(&mut self, is_onward: bool) {
        let binding = |_| format!("{{exchange={}, key={}}}", self.pick(EXCHANGES), self.pick(&["'a'", "'#'", "'a.*'"]));
        let mut bindings = Vec::from([0, 1].map(binding));
        bindings.truncate(if self.chance(0.6) { 2 } else { 0 });
        bindings.extend(is_onward.then(|| "{exchange='onward'}".into()));
        self.maybe(if bindings.is_empty() { 0.0 } else { 1.0 }, "bind", &[&format!("[{}]", bindings.join(", "))]);
    }

    fn exchange(&mut self, index: usize) {
        self.table(&format!("exchange.x{index}"));
        self.set("type", &["'direct'", "'fanout'", "'topic'", "'modulus-hash'"]);
        self.maybe(0.3, "alternate", EXCHANGES);
        self.maybe(0.15, "durable", &["false"]);
        self.bindings(false);
    }

    /// Says whether the queue has a dead-letter target.
    fn queue(&mut self, index: usize, version: &str) -> bool {
        self.table(&format!("queue.q{index}"));
        let is_quorum = self.set("type", &["'classic'", "'quorum'"]) == "'quorum'";
        if is_quorum {
            self.maybe(0.6, "delivery_limit", &["0", "1", "3"]);
            self.maybe(if version == "'4.3'" { 0.4 } else { 0.0 }, "delayed_retry", &["{min='30ms', max='100ms'}"]);
        } else {
            self.maybe(0.3, "max_priority", &["2", "9"]);
            self.maybe(if version == "'4.3'" { 0.0 } else { 0.2 }, "durable", &["false"]);
        }
        self.node();
        self.maybe(0.15, "expires", SPANS);
        self.maybe(0.4, "ttl", &[SPANS, &["0"]].concat());
        if self.maybe(0.4, "max_length", &["0", "3", "20"]) | self.maybe(0.2, "max_bytes", &["1000", "10000"]) {
            self.set("overflow", &["'drop-head'", "'reject-publish'", "'reject-publish-dlx'"]);
        }
        self.maybe(0.15, "single_active_consumer", &["true"]);
        self.maybe(0.15, "shards", &["2", "3"]);
        self.bindings(index > 0);
        // With two fanning dead-letter routes, copies can multiply without end.
        let has_target = self.maybe(if index == 0 { 0.4 } else { 0.0 }, "dead_letter_exchange", EXCHANGES)
            || self.maybe(0.6, "dead_letter", QUEUES);
        self.maybe(if is_quorum && has_target { 0.6 } else { 0.0 }, "dead_letter_strategy", &["'at-least-once'"]);
        has_target
    }

    fn producer(&mut self, index: usize) {
        self.table(&format!("producer.p{index}"));
        if !self.maybe(0.6, "to", QUEUES) {
            self.set("exchange", EXCHANGES);
            self.set("routing_key", ROUTING_KEYS);
        }
        self.node();
        if !self.callers(TIMES_TAKEN, SPANS) {
            self.set("rate", &["10", "40", "100"]);
            self.maybe(0.3, "arrivals", &["'constant'"]);
            self.maybe(0.3, "burst", &["4", "25"]);
        }
        self.set("size", &["100", "600", "2000"]);
        self.moment("start", &[0]);
        if self.chance(0.4) {
            self.moment("stop", &[1000]);
        }
        if !self.maybe(0.35, "resend", &["'40ms'", "'150ms'", "'700ms'"]) {
            self.maybe(0.2, "confirm", &["false"]);
        }
        self.maybe(0.3, "mandatory", &["true"]);
        self.maybe(0.3, "persistent", &["false"]);
        self.maybe(0.2, "rate_limit", &["20", "200"]);
        self.maybe(0.4, "poison", SHARES);
        self.maybe(0.4, "keys", &["3", "{count=50, zipf=1.1}"]);
        self.maybe(0.3, "ttl", SPANS);
        self.maybe(0.4, "priority", &["1", "5", "9"]);
    }

    fn service(&mut self) {
        self.table("service.s");
        self.set("latency", TIMES_TAKEN);
        self.maybe(0.6, "concurrency", &["1", "4"]);
        self.maybe(0.4, "max_waiting", &["0", "3"]);
        self.maybe(0.3, "failure", SHARES);
        self.maybe(0.4, "cancel_on_timeout", &["true"]);
        self.maybe(0.2, "knee", &["3"]);
        if self.maybe(0.3, "rate_limit", &["10", "50"]) {
            self.maybe(0.5, "rate_burst", &["1", "5"]);
        }
    }

    fn consumer(&mut self, index: usize, version: &str, dead_letters: &[bool]) {
        self.table(&format!("consumer.c{index}"));
        let from = self.random.random_range(0..QUEUES.len());
        let is_sharded = |queue: usize| self.written(&format!("queue.q{queue}.shards")).is_some();
        let (is_plain, can_share) = (!is_sharded(from), from > 0 && !is_sharded(from) && !is_sharded(0));
        let shares = can_share && self.chance(0.4);
        if shares {
            self.set("from", &[&format!("[{}, 'q0']", QUEUES[from])]);
            self.set("pick", &["'fair'", "'in-order'"]);
        } else {
            self.set("from", &[QUEUES[from]]);
        }
        // A pipeline leads only to later queues, so never back into itself.
        let places = [&["'q1'", "'q2'", "['q1', 'q2']"][..], &["'q2'"], &[]][from];
        let has_exchange = from == 0 && self.maybe(0.2, "exchange", &["'onward'"]);
        if has_exchange || self.maybe(if places.is_empty() { 0.0 } else { 0.35 }, "to", places) {
            self.maybe(0.3, "publish_connection", &["'separate'"]);
        }
        self.node();
        self.life(SPANS);
        self.set("prefetch", &["0", "1", "2", "10"]);
        self.set("instances", &["1", "2", "3"]);
        let threads = self.set("threads", &["1", "3"]);
        self.maybe(if threads == "1" { 0.2 } else { 0.0 }, "blocks_heartbeat", &["true"]);
        self.levers(is_plain && threads == "1");
        self.set("processing", TIMES_TAKEN);
        self.maybe(0.5, "failure", SHARES);
        self.maybe(0.4, "calls", &["[{service='s'}]", "[{service='s', timeout='40ms'}, {service='s'}]"]);
        if self.maybe(0.4, "store.hop", &["0", "'5ms'", "{exponential='5ms'}"])
            && matches!(self.set("store.write", WRITES), "'compare-and-set'" | "'optimistic-lock'")
        {
            self.set("store.on_conflict", &["'retry'", "'ignore'"]);
        }
        let auto_ack = self.maybe(0.15, "auto_ack", &["true"]);
        let disposals = if auto_ack { &["'ack'", "'crash'"] } else { DISPOSALS };
        self.maybe(if auto_ack { 0.0 } else { 0.2 }, "missed_acks", SHARES);
        self.set("reconnect", SPANS);
        self.maybe(0.3, "on_poison", disposals);
        match self.set("on_failure", disposals) {
            "'reject'" => self.maybe(0.3, "parking_lot", QUEUES),
            "'requeue'" => self.maybe(0.5, "requeue_with", &["'basic.reject'"]),
            _ => false,
        };
        if self.maybe(0.6, "retry.attempts", &["1", "2", "5"]) {
            let mut vias = vec!["'sleep'", "'timer'", "'republish'", "'delay-queue'", "'delay-tiers'"];
            let can_loop = !auto_ack && dead_letters[from] && (!shares || dead_letters[0]);
            vias.extend(can_loop.then_some("'dead-letter'"));
            vias.extend((version != "'4.3'").then_some("'delayed-exchange'"));
            if !matches!(self.set("retry.via", &vias), "'republish'" | "'dead-letter'") {
                self.set("retry.base", SPANS);
                self.maybe(0.5, "retry.jitter", &["'full'", "'equal'", "'decorrelated'", "'30%'"]);
            }
            self.maybe(0.2, "retry.budget", &["{tokens=6, refill=0.5}"]);
        }
    }

    fn levers(&mut self, suits_spring: bool) {
        self.maybe(0.3, "dedup.window", &["'150ms'", "'unlimited'"]);
        if self.maybe(0.3, "batch.size", &["1", "3", "20"]) {
            self.maybe(0.7, "batch.wait", &[SPANS, &["'unlimited'"]].concat());
            self.maybe(0.5, "batch.overhead", TIMES_TAKEN);
        }
        if self.maybe(0.3, "breaker.window", &["1", "4"]) {
            self.set("breaker.open", SPANS);
            self.set("breaker.probes", &["1", "3"]);
            self.maybe(0.4, "breaker.shared", &["true"]);
        }
        self.maybe(0.2, "grace", &["0", "'20ms'"]);
        if self.maybe(0.35, "autoscale.max", &["3", "6"]) {
            self.maybe(0.6, "autoscale.min", &["1"]);
            if self.maybe(if suits_spring { 0.6 } else { 0.0 }, "autoscale.kind", &["'spring'"]) {
                self.set("autoscale.receive_timeout", &["'20ms'", "'150ms'"]);
            } else {
                let metric = self.set("autoscale.metric", &["'depth'", "'ready'", "'utilization'", "'cpu'"]);
                self.set(
                    "autoscale.target",
                    if matches!(metric, "'depth'" | "'ready'") { &["1", "10"] } else { &["'20%'", "'70%'"] },
                );
                self.set("autoscale.every", &["'150ms'", "'700ms'"]);
                self.set("autoscale.scale_down_after", SPANS);
                self.maybe(0.5, "autoscale.startup", SPANS);
            }
        }
    }

    fn timing(&mut self, event: &str) {
        self.table(&format!("event.{event}"));
        self.moment("at", &[0, 300, 1000, 1010]);
        self.maybe(0.4, "every", &["'250ms'", "'900ms'"]);
    }

    fn event(&mut self, index: usize) {
        self.timing(&format!("e{index}"));
        if self.maybe(0.08, "purge", QUEUES) {
            return;
        }
        if self.chance(0.15) {
            return self.deploy("c0");
        }
        self.maybe(0.7, "for", &[SPANS, &["0"]].concat());
        let all = format!("{:?}", Vec::from_iter(self.written("consumer").unwrap().as_table().unwrap().keys()));
        if self.maybe(0.2, "crash", &["'consumer.c0'", &all]) {
            self.maybe(0.6, "instances", &["1", "2", "'34%'"]);
        } else if self.maybe(0.2, "replay.from", QUEUES) {
            self.set("replay.to", QUEUES);
            self.maybe(0.6, "replay.rate", &["10", "200"]);
        } else if self.chance(if self.is_cluster() { 0.7 } else { 0.3 }) {
            self.outage(&["'clean'", "'kill'", "'power-loss'"]);
        } else if !self.maybe(0.25, "set.service.s.state", &["'down'", "'hung'"]) {
            self.change();
        }
    }

    fn change(&mut self) {
        let is_scaled = self.written("consumer.c0.autoscale").is_some();
        let via = self.written("consumer.c0.retry.via");
        let via = via.as_ref().and_then(Value::as_str);
        let waits = !matches!(via, None | Some("republish" | "dead-letter"));
        let has_acks = self.written("consumer.c0.auto_ack").is_none();
        let is_spring = self.written("consumer.c0.autoscale.kind").is_some();
        let settings = Value::Table(self.text.parse().unwrap());
        let is_written = |path: &str| find(&settings, path).is_some();
        let can_change = |path: &str| match path.splitn(3, '.').last().unwrap() {
            "instances" => !is_scaled,
            "threads" => !is_spring && !is_written("consumer.c0.blocks_heartbeat"),
            "prefetch" | "missed_acks" => has_acks,
            "retry.attempts" => via.is_some_and(|via| via != "delay-tiers"),
            "retry.cap" => waits,
            "batch.wait" | "batch.overhead" => is_written("consumer.c0.batch"),
            "autoscale.min" => is_scaled,
            key => HAVE_DEFAULTS.contains(&key) || is_written(path),
        };
        let changes = Vec::from_iter(CHANGES.iter().filter(|change| can_change(change.0)));
        let &(path, values) = changes[self.random.random_range(0..changes.len())];
        let value = self.set(&format!("set.{path}"), values);
        let start = find(&settings, path).map(|start| start.as_str());
        let is_bounded = value != "'unlimited'" && start.is_some_and(|start| start != Some("unlimited"));
        self.maybe(if is_bounded && !path.ends_with("prefetch") { 0.3 } else { 0.0 }, "over", SPANS);
    }
}

/// The value at a dotted path.
pub fn find<'a>(table: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(table, |table, key| table.get(key))
}
