//! Every key of the scenario format, with its default.

use super::Kind;

/// The keys of one kind of table. A default is written as TOML; an empty one means none, or one that depends on other
/// settings.
pub struct Keys {
    /// How the reference names this table.
    pub table: &'static str,
    pub keys: &'static [(&'static str, &'static str)],
}

macro_rules! tables {
    ($($name:ident $table:literal { $($key:literal $(= $default:literal)?),* $(,)? })*) => {
        $(pub static $name: Keys = Keys { table: $table, keys: &[$(($key, concat!("" $(, $default)?))),*] };)*
        pub static ALL: &[&Keys] = &[$(&$name),*];
    };
}

tables! {
    TOP "top level" {
        "name", "description", "duration", "warmup" = "0", "seed" = "1", "runs" = "1", "interval", "expect",
        "broker", "exchange", "queue", "topic", "producer", "consumer", "service", "event", "variant", "window", "alert",
        "placeholders",
    }
    BROKER "broker" {
        "kind" = "'rabbitmq'", "version" = "'4.2'", "rtt" = "'1ms'", "queue_rate",
        "consumer_timeout" = "'30m'", "memory_limit", "sync_interval" = "'200ms'",
    }
    EXCHANGE "exchange" { "type" = "'direct'", "delayed_type" = "'direct'", "alternate", "bind", "durable" = "true" }
    BINDING "bind" { "exchange", "key", "weight", "headers", "match" = "'all'" }
    QUEUE "queue" {
        "type" = "'classic'", "ttl", "max_length", "max_bytes", "overflow" = "'drop-head'", "delivery_limit",
        "max_priority", "single_active_consumer", "bind", "dead_letter", "dead_letter_exchange",
        "dead_letter_routing_key", "delayed_retry", "shards", "durable" = "true", "expires",
        "dead_letter_strategy" = "'at-most-once'",
    }
    TOPIC "topic" { "partitions", "retention" }
    DELAYED_RETRY "delayed_retry" { "min", "max" }
    PRODUCER "producer" {
        "to", "exchange", "routing_key", "rate", "arrivals" = "'poisson'", "burst" = "1", "start" = "0", "stop", "count",
        "poison", "cost" = "1", "keys", "size" = "'1KiB'", "ttl", "delay", "priority", "headers", "persistent" = "true",
        "confirm" = "true", "mandatory" = "false", "resend", "rate_limit",
    }
    TRACE "rate" { "trace", "column", "scale", "counter" }
    KEY_SPACE "keys" { "count", "zipf" }
    CONSUMER "consumer" {
        "from", "instances" = "1", "threads" = "1", "prefetch", "processing" = "0", "calls", "failure", "poison",
        "on_failure", "on_poison", "requeue_with" = "'basic.nack'", "parking_lot", "retry", "store", "reconnect" = "'5s'",
        "pick" = "'fair'", "to", "auto_ack", "missed_acks", "breaker", "batch", "dedup", "autoscale",
        "max_poll_records" = "500", "max_poll_interval" = "'5m'", "session_timeout" = "'45s'", "assignor" = "'range'",
        "commit" = "'batch'", "offset_reset" = "'latest'", "dead_letter", "orderly" = "false", "max_reconsume_times",
        "consume_timeout" = "'15m'",
    }
    CALL "calls" { "service", "timeout" = "'unlimited'" }
    RETRY "retry" {
        "attempts", "via", "base" = "'1s'", "multiplier" = "2", "cap" = "'unlimited'", "delays", "jitter" = "'none'",
        "budget",
    }
    BUDGET "budget" { "tokens" = "10", "refill" = "0.1" }
    STORE "store" { "write" = "'overwrite'", "hop" = "0", "on_conflict" = "'retry'" }
    BREAKER "breaker" { "failures" = "'50%'", "window" = "100", "open" = "'60s'", "probes" = "10" }
    BATCH "batch" { "size", "wait" = "0", "overhead" = "0" }
    DEDUP "dedup" { "window" }
    AUTOSCALE "autoscale" {
        "kind" = "'kubernetes'", "min", "max", "target", "metric" = "'depth'", "every" = "'15s'", "startup" = "0",
        "scale_down_after" = "'5m'", "receive_timeout" = "'1s'",
    }
    SERVICE "service" {
        "latency" = "0", "concurrency" = "'unlimited'", "max_waiting" = "'unlimited'", "failure", "state" = "'up'",
        "cancel_on_timeout" = "false", "contention", "knee", "rate_limit", "rate_burst",
    }
    EVENT "event" { "at", "for", "every", "until", "over", "set", "crash", "instances", "restart", "replay", "purge", "rewind" }
    REWIND "rewind" { "consumer", "to" }
    REPLAY "replay" { "from", "to", "rate" = "'unlimited'" }
    WINDOW "window" { "from" = "0", "to" }
    ALERT "alert" { "when", "for" = "0", "every" = "'15s'" }
    VARIANT "variant" { "description", "set", "unset", "expect" }
}

impl Keys {
    /// Whether a kind of broker has this key.
    pub fn offers(&self, key: &str, kind: Kind) -> bool {
        match (self.table, key) {
            ("top level", "exchange" | "queue")
            | ("broker", "version" | "queue_rate" | "consumer_timeout" | "memory_limit" | "sync_interval")
            | (
                "producer",
                "exchange" | "routing_key" | "ttl" | "priority" | "headers" | "persistent" | "confirm" | "mandatory",
            )
            | ("consumer", "prefetch" | "pick" | "auto_ack" | "missed_acks" | "requeue_with" | "parking_lot")
            | ("autoscale", "metric" | "receive_timeout") => kind == Kind::RabbitMq,
            ("top level", "topic") | ("event", "rewind") => kind.is_log(),
            ("producer", "delay") => kind != Kind::Kafka,
            (
                "consumer",
                "max_poll_records" | "max_poll_interval" | "session_timeout" | "assignor" | "commit" | "offset_reset"
                | "dead_letter",
            ) => kind == Kind::Kafka,
            ("consumer", "orderly" | "max_reconsume_times" | "consume_timeout") => kind == Kind::RocketMq,
            _ => true,
        }
    }

    /// The words that a key takes, for editors to offer. A test holds them against the reader.
    pub fn choices(&self, key: &str) -> &'static [&'static str] {
        match (self.table, key) {
            ("broker", "kind") => &["rabbitmq", "kafka", "rocketmq"],
            ("broker", "version") => &["3.13", "4.2", "4.3"],
            ("exchange", "type") => {
                &["direct", "fanout", "topic", "headers", "consistent-hash", "modulus-hash", "delayed"]
            }
            ("exchange", "delayed_type") => &["direct", "fanout", "topic", "headers"],
            ("bind", "match") => &["all", "any", "all-with-x", "any-with-x"],
            ("queue", "type") => &["classic", "quorum"],
            ("queue", "overflow") => &["drop-head", "reject-publish", "reject-publish-dlx"],
            ("queue", "dead_letter_strategy") => &["at-most-once", "at-least-once"],
            ("producer", "arrivals") => &["poisson", "constant"],
            ("consumer", "on_failure" | "on_poison") => &["requeue", "reject", "ack", "forget", "crash"],
            ("consumer", "requeue_with") => &["basic.nack", "basic.reject"],
            ("consumer", "pick") => &["fair", "in-order"],
            ("consumer", "assignor") => &["range", "round-robin", "cooperative-sticky", "uniform"],
            ("consumer", "commit") => &["batch", "record", "auto", "before"],
            ("consumer", "offset_reset") => &["latest", "earliest"],
            ("retry", "via") => &[
                "sleep",
                "timer",
                "republish",
                "delay-queue",
                "delay-tiers",
                "dead-letter",
                "delayed-exchange",
                "retry-topics",
                "seek",
            ],
            ("retry", "jitter") => &["none", "full", "equal", "decorrelated"],
            ("store", "write") => &["overwrite", "if-newer", "check-then-write", "compare-and-set", "optimistic-lock"],
            ("store", "on_conflict") => &["retry", "ignore"],
            ("autoscale", "kind") => &["kubernetes", "spring"],
            ("autoscale", "metric") => &["depth", "ready"],
            ("service", "state") => &["up", "down", "hung"],
            ("event", "restart") => &["clean", "kill", "power-loss"],
            _ => &[],
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.keys.iter().map(|key| key.0)
    }

    pub fn default_of(&self, key: &str) -> Option<&'static str> {
        self.keys.iter().find(|known| known.0 == key).map(|known| known.1).filter(|default| !default.is_empty())
    }

    /// Our key for a name that brokers and client libraries use.
    pub fn translate(&self, foreign: &str) -> Option<&'static str> {
        let foreign = foreign.replace(['-', '.'], "_");
        let foreign = foreign.strip_prefix("x_").unwrap_or(&foreign);
        let ours = match foreign {
            "message_ttl" | "expiration" => "ttl",
            "max_length_bytes" => "max_bytes",
            "queue_type" | "kind" => "type",
            "alternate_exchange" => "alternate",
            "dlq" | "dead_letter_queue" => "dead_letter",
            "dlx" => "dead_letter_exchange",
            "prefetch_count" | "qos" => "prefetch",
            "concurrency" | "replicas" | "consumers" => "instances",
            "latency" | "service_time" => "processing",
            "max_attempts" => "attempts",
            "initial_interval" => "base",
            "max_interval" => "cap",
            "duration" => "for",
            "queue" if self.table == "consumer" => "from",
            "queue" => "to",
            "routing_key" if self.table == "bind" => "key",
            other => other,
        };
        self.names().find(|name| *name == ours)
    }
}
