//! The keys that only RabbitMQ has.

use crate::base::time::Time;
use crate::scenario::keys::cluster::NODE_NUMBER;
use crate::scenario::read::{Context, Read};
use crate::scenario::tree::{Node, Value};
use crate::scenario::types::*;
use crate::scenario::variable::{Proposal, field};
use crate::scenario::{ExchangeKind, Headers, Overflow, Scenario, Version, values};

/// AMQP holds a routing key in a short string.
const KEY_BYTES_MAX: usize = 255;
/// AMQP holds a prefetch count in 16 bits.
const PREFETCH_MAX: u64 = 65_535;

pub const VERSIONS: Choices<Version> = &[("3.13", Version::V3_13), ("4.2", Version::V4_2), ("4.3", Version::V4_3)];
/// `None` routes as its `delayed_type`, which is one of the first four.
const EXCHANGE_TYPES: Choices<Option<ExchangeKind>> = &[
    ("direct", Some(ExchangeKind::Direct)),
    ("fanout", Some(ExchangeKind::Fanout)),
    ("topic", Some(ExchangeKind::Topic)),
    ("headers", Some(ExchangeKind::Headers)),
    ("consistent-hash", Some(ExchangeKind::ConsistentHash)),
    ("modulus-hash", Some(ExchangeKind::ModulusHash)),
    ("delayed", None),
];
/// Whether any one header is enough, and whether those that start with `x-` count.
const MATCHES: Choices<(bool, bool)> =
    &[("all", (false, false)), ("any", (true, false)), ("all-with-x", (false, true)), ("any-with-x", (true, true))];
const OVERFLOWS: Choices<Overflow> = &[
    ("drop-head", Overflow::DropHead),
    ("reject-publish", Overflow::RejectPublish),
    ("reject-publish-dlx", Overflow::RejectPublishDlx),
];

crate::keys! {
    mod top "top" {
        /// A RabbitMQ exchange, which routes messages to the queues and exchanges that are bound to it.
        EXCHANGE "exchange": () = Holds::NamedTables(&exchange::TABLE);
        /// A RabbitMQ queue.
        QUEUE "queue": () = Holds::NamedTables(&queue::TABLE);
    }

    mod broker "broker" {
        /// The release whose behaviour is simulated
        VERSION "version": Version = OpenChoice(VERSIONS, without_patch), default("'4.2'");
        /// The most messages that one queue passes in a second. A queue spaces the publishes that it takes, and
        /// likewise its deliveries, at least `1 / queue_rate` apart. Waiting publishes stay in their connections, which
        /// take turns. Dead letters are exempt. The defaults are at the slow end of what real queues do
        QUEUE_RATE "queue_rate": f64 = RATE_OR_UNLIMITED, default_in_words("15000/s classic, 10000/s quorum"),
            event(|s, _| field(s.broker.queue_rate.as_mut()?)), after_change(copy_rate_to_queues);
        /// How long a consumer may hold a message without an ack. A channel with an older unacked delivery is closed,
        /// at the next whole minute. On 4.3 only quorum queues have it, and it fires on time
        CONSUMER_TIMEOUT "consumer_timeout": Time = TIME_OR_UNLIMITED, default("'30m'"),
            event(|s, _| field(&mut s.broker.consumer_timeout));
        /// The memory alarm. The broker stops taking publishes when its ready and unacked messages reach this size. A
        /// consumer that publishes then has its acks held up too
        MEMORY_LIMIT "memory_limit": u64 = BYTES_OR_UNLIMITED, off("'unlimited'"),
            event(|s, _| field(&mut s.broker.memory_limit));
        /// The heartbeat timeout of connections. It decides when a client gives up on a frozen node, and when the broker
        /// gives up on a consumer with `blocks_heartbeat`
        HEARTBEAT "heartbeat": Time = POSITIVE_TIME_OR_UNLIMITED, off("'60s'"), default_in_words("60s");
        /// How long a classic queue keeps a message before it reaches the disk. What a classic queue took in during
        /// this time is lost by a power loss
        SYNC_INTERVAL "sync_interval": Time = TIME, default("'200ms'");
    }

    mod exchange "exchange" {
        /// How it routes. The hash types route on the message's key, or on its routing key if it has none
        TYPE "type": Option<ExchangeKind> = OneOf(EXCHANGE_TYPES), default("'direct'"),
            aliases(&["queue_type", "kind"]);
        /// How a `delayed` exchange routes once the producer's `delay` has passed
        DELAYED_TYPE "delayed_type": Option<ExchangeKind> = OneOf(EXCHANGE_TYPES.split_at(4).0), default("'direct'");
        /// The exchange for what matches no binding
        ALTERNATE "alternate": usize = NameIn("exchange"), aliases(&["alternate_exchange"]);
        /// Whether it survives a restart of the broker. Otherwise it is gone until a consumer of a queue that is bound
        /// to it subscribes
        DURABLE "durable": bool = FLAG, default("true");
        /// Live mode uses [the real one](your-service.md) of this name, and never declares, reads, purges or deletes it
        EXISTING "existing": bool = FLAG, off("false"), default_in_words("false");
        /// A list of bindings to other exchanges
        BIND "bind": () = Holds::Tables(&bind::TABLE);
    }

    mod bind "bind" {
        /// The exchange to receive from
        EXCHANGE "exchange": usize = NameIn("exchange"), required();
        /// The routing key or topic pattern
        KEY "key": String = Plain(routing_key), off("''"), aliases(&["routing_key"]);
        /// Its share of a consistent-hash exchange
        WEIGHT "weight": u64 = Whole(1, 10_000), default_in_words("1, or the `key`");
        /// The values that a headers exchange looks for
        HEADERS "headers": Headers = Plain(values::headers);
        /// Which of the `headers` a message must have
        MATCH "match": (bool, bool) = OneOf(MATCHES), default("'all'");
    }

    mod queue "queue" {
        /// The queue type
        TYPE "type": bool = OneOf(&[("classic", false), ("quorum", true)]), default("'classic'"),
            aliases(&["queue_type", "kind"]);
        /// Its home, or a quorum queue's first leader, counted from 0
        NODE "node": u64 = NODE_NUMBER, default_in_words("each in turn");
        /// Whether it survives a restart of the broker. Otherwise it is gone until one of its consumers subscribes.
        /// Quorum queues and 4.3 refuse `false`
        DURABLE "durable": bool = FLAG, default("true");
        /// The broker deletes the queue after this long without a consumer. It is gone until a consumer subscribes, and
        /// nothing is dead-lettered
        EXPIRES "expires": Time = POSITIVE_TIME_OR_UNLIMITED, off("'unlimited'"), aliases_in_millis(&[]);
        /// How long a message may wait. A message expires after this long, or its own `ttl` if lower, but only once it
        /// is at the head
        TTL "ttl": Time = TIME_OR_UNLIMITED, off("'unlimited'"), aliases_in_millis(&["message_ttl", "expiration"]),
            event(|s, i| field(&mut s.queues[i].ttl));
        /// The most ready messages that it holds
        MAX_LENGTH "max_length": u64 = COUNT_OR_UNLIMITED, off("'unlimited'"),
            event(|s, i| field(&mut s.queues[i].max_length));
        /// The most bytes of ready messages that it holds
        MAX_BYTES "max_bytes": u64 = BYTES_OR_UNLIMITED, off("'unlimited'"), aliases(&["max_length_bytes"]),
            event(|s, i| field(&mut s.queues[i].max_bytes));
        /// What happens at a limit
        OVERFLOW "overflow": Overflow = OneOf(OVERFLOWS), default("'drop-head'");
        /// How often a message may come back to a quorum queue. The next return dead-letters it. `-1` has the meaning
        /// that the `version` of the broker gives it
        DELIVERY_LIMIT "delivery_limit": Option<u64> = InContext(delivery_limit),
            default_in_words("20; unlimited on 3.13"), event(|s, i| field(s.queues[i].delivery_limit.as_mut()?));
        /// The highest priority that it tells apart. It turns priorities on, and is for classic queues only
        MAX_PRIORITY "max_priority": u64 = Whole(1, 255);
        /// Only the longest-subscribed instance gets messages
        SINGLE_ACTIVE_CONSUMER "single_active_consumer": bool = FLAG, off("false");
        /// The exchanges that it receives from, as in `[{ exchange = "x", key = "a.*" }]`
        BIND "bind": () = Holds::Tables(&bind::TABLE);
        /// The queue for dead letters
        DEAD_LETTER "dead_letter": usize = NameIn("queue"), aliases(&["dlq", "dead_letter_queue"]);
        /// The exchange for dead letters, in place of `dead_letter`
        DEAD_LETTER_EXCHANGE "dead_letter_exchange": usize = NameIn("exchange"), aliases(&["dlx"]);
        /// The key with which they are routed there
        DEAD_LETTER_ROUTING_KEY "dead_letter_routing_key": String = Plain(routing_key),
            default_in_words("the message's own");
        /// Whether a dead letter can be lost on its way. On a quorum queue with `at-least-once` and `reject-publish`,
        /// it holds a dead letter whose target is full or missing, and tries again every 180 s
        DEAD_LETTER_STRATEGY "dead_letter_strategy": bool = OneOf(&[("at-most-once", false), ("at-least-once", true)]),
            default("'at-most-once'");
        /// Makes every returned message wait before it is delivered again. For quorum queues on 4.3 only
        DELAYED_RETRY "delayed_retry": () = Holds::Table(&delayed_retry::TABLE);
        /// Live mode uses [the real one](your-service.md) of this name, and never declares, reads, purges or deletes it
        EXISTING "existing": bool = FLAG, off("false"), default_in_words("false");
        /// Splits it into N queues alike, named `NAME.0` and so on. A message goes to its key modulo N, or in turn if
        /// it has no key. Each shard gets its own set of a consumer's `instances`
        SHARDS "shards": u64 = Whole(1, 10_000),
            event(|s, i| s.queues[i].shards_declared.and_then(|_| field(&mut s.queues[i].shards)));
    }

    mod delayed_retry "delayed_retry" {
        /// The wait after one failure. It is multiplied by the number of the message's failures
        MIN "min": Time = POSITIVE_TIME, required();
        /// The longest wait
        MAX "max": Time = TIME, default_in_words("`min`");
    }

    mod producer "producer" {
        /// The exchange to send to, in place of `to`
        EXCHANGE "exchange": usize = NameIn("exchange");
        /// The key with which the exchange routes them
        ROUTING_KEY "routing_key": String = Plain(routing_key), off("''"), default_in_words("empty");
        /// The node that it connects to first
        NODE "node": u64 = NODE_NUMBER, default_in_words("each in turn");
        /// Each message's own TTL
        TTL "ttl": Time = TIME_OR_UNLIMITED, off("'unlimited'"), aliases_in_millis(&["message_ttl", "expiration"]),
            event(|s, i| field(&mut s.producers[i].ttl));
        /// How long a `delayed` exchange holds each message
        DELAY "delay": Time = TIME, off("0"), event(|s, i| field(&mut s.producers[i].delay));
        /// The priority of its messages, from 0 to 255
        PRIORITY "priority": u64 = Whole(0, 255);
        /// The headers of its messages: a table of text, whole numbers and booleans
        HEADERS "headers": Headers = Plain(values::headers);
        /// Whether its messages are written to disk. Otherwise a classic queue loses them in any restart
        PERSISTENT "persistent": bool = FLAG, default("true");
        /// Whether the producer hears of a refusal, as `nacked`. Without confirms, a `kill` can lose what a classic
        /// queue has not yet written
        CONFIRM "confirm": bool = FLAG, default("true");
        /// Whether it hears of an unroutable message, as `returned`. Otherwise that is confirmed like any other
        MANDATORY "mandatory": bool = FLAG, default("false");
    }

    mod consumer "consumer" {
        /// How many unacked messages the broker gives one instance at a time. 0 is unlimited. An `external` consumer needs none, and is then simulated with twice its `threads`
        PREFETCH "prefetch": u64 = WholeOrUnlimited(0, PREFETCH_MAX), required(), aliases(&["prefetch_count", "qos"]),
            event(|s, i| field(&mut s.consumers[i].prefetch)), unless(prefetch_is_fixed);
        /// The exchange to which each success sends the message on, in place of `to`
        EXCHANGE "exchange": usize = NameIn("exchange");
        /// The key with which the exchange routes it
        ROUTING_KEY "routing_key": String = Plain(routing_key), off("''"), default_in_words("empty");
        /// With `separate` it publishes on a connection of its own, so a memory alarm does not hold up its acks
        PUBLISH_CONNECTION "publish_connection": bool = OneOf(&[("shared", false), ("separate", true)]), off("'shared'"),
            default_in_words("`shared`");
        /// The node that its instances connect to first
        NODE "node": u64 = NODE_NUMBER, default_in_words("each in turn");
        /// Whether the handler runs on the thread that sends heartbeats, as in pika's `BlockingConnection`. The broker
        /// closes the connection during a job of two to three times `broker.heartbeat`
        BLOCKS_HEARTBEAT "blocks_heartbeat": bool = FLAG, off("false"), default_in_words("false");
        /// Which of several queues is served next. With `fair`, the queues take turns. `in-order` serves an earlier one
        /// first
        PICK "pick": bool = OneOf(&[("fair", false), ("in-order", true)]), default("'fair'");
        /// The broker forgets a message as it sends it, and ignores `prefetch`. A failure or a crash loses it. This is
        /// not Spring's `AUTO` mode
        AUTO_ACK "auto_ack": bool = FLAG, off("false");
        /// The share of successes whose ack is never sent
        MISSED_ACKS "missed_acks": f64 = SHARE, off("0"), event(|s, i| field(&mut s.consumers[i].missed_acks));
        /// The command with which it requeues: `basic.nack` or `basic.reject`. On 4.3 only the second counts towards a
        /// delivery limit
        REQUEUE_WITH "requeue_with": bool = OneOf(&[("basic.nack", false), ("basic.reject", true)]),
            default("'basic.nack'");
        /// The queue for messages that have run out of retries. In place of a `reject`, the consumer publishes the
        /// message there and acks it. This is the way out of a `dead-letter` retry loop
        PARKING_LOT "parking_lot": usize = NameIn("queue");
    }

    mod autoscale "autoscale" {
        /// Spring: how long an idle consumer waits for a message
        RECEIVE_TIMEOUT "receive_timeout": Time = POSITIVE_TIME, default("'1s'");
    }
}

/// A patch number is allowed, and ignored.
fn routing_key(node: &Node) -> Read<String> {
    let key = Some(values::text(node)?).filter(|key| key.len() <= KEY_BYTES_MAX);
    key.ok_or_else(|| node.problem(format!("a routing key holds at most {KEY_BYTES_MAX} bytes")))
}

/// `None` for -1, whose meaning depends on the version.
fn delivery_limit(node: &Node, context: &Context) -> Read<Option<u64>> {
    if let Value::Integer(-1) = node.value { Ok(None) } else { COUNT_OR_UNLIMITED.read(node, context).map(Some) }
}

/// Each queue holds its own rate, because the default depends on its type.
fn copy_rate_to_queues(scenario: &mut Scenario) {
    if let Some(rate) = scenario.broker.queue_rate {
        scenario.queues.iter_mut().for_each(|queue| queue.rate = rate);
    }
}

fn prefetch_is_fixed(change: &Proposal) -> Option<&'static str> {
    if change.ramps {
        return Some("each new prefetch restarts the instances, so it cannot ramp");
    }
    change.before.consumers[change.index].auto_ack.then_some("`auto_ack` has no prefetch")
}
