//! The keys of a consumer, and of the tables inside it.

use crate::base::random::TimeTaken;
use crate::base::time::Time;
use crate::scenario::read::{Context, Read};
use crate::scenario::tree::{Node, Value};
use crate::scenario::types::*;
use crate::scenario::variable::{Proposal, field};
use crate::scenario::{Disposal, Jitter, Replies, ScalingMetric, Via, Write, values};

pub const INSTANCES_MAX: u64 = 1_000_000;
/// A message carries its retry count in 16 bits.
const ATTEMPTS_MAX: u64 = 65_535;

const DISPOSALS: Choices<Disposal> = &[
    ("requeue", Disposal::Requeue),
    ("reject", Disposal::Reject),
    ("ack", Disposal::Ack),
    ("forget", Disposal::Forget),
    ("crash", Disposal::Crash),
];
pub const VIAS: Choices<Via> = &[
    ("sleep", Via::Sleep),
    ("timer", Via::Timer),
    ("republish", Via::Republish),
    ("delay-queue", Via::DelayQueue),
    ("delay-tiers", Via::DelayTiers),
    ("dead-letter", Via::DeadLetter),
    ("delayed-exchange", Via::DelayedExchange),
    ("retry-topics", Via::RetryTopics),
    ("seek", Via::Seek),
];
const JITTERS: Choices<Jitter> =
    &[("none", Jitter::None), ("full", Jitter::Full), ("equal", Jitter::Equal), ("decorrelated", Jitter::Decorrelated)];
const WRITES: Choices<Write> = &[
    ("overwrite", Write::Overwrite),
    ("if-newer", Write::IfNewer),
    ("check-then-write", Write::CheckThenWrite),
    ("compare-and-set", Write::CompareAndSet),
    ("optimistic-lock", Write::OptimisticLock),
];

const METRICS: Choices<ScalingMetric> = &[
    ("depth", ScalingMetric::Depth),
    ("ready", ScalingMetric::Ready),
    ("utilization", ScalingMetric::Utilization),
    ("cpu", ScalingMetric::Cpu),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Autoscaler {
    Kubernetes,
    Spring,
}

crate::keys! {
    mod consumer "consumer" {
        /// The queue, or a list of queues that share the threads. Each has its own prefetch window
        FROM "from": Vec<usize> = InContext(destinations), required(), aliases(&["queue"]);
        /// A queue, or a list of them, to which each success [sends the message on](model.md#pipelines-that-fan-out). It
        /// succeeds when the last stage has handled it
        TO "to": Vec<usize> = InContext(destinations);
        /// How many copies of the consumer run. Each is one subscription with its own prefetch, or one member of a
        /// group. They are ready before time 0
        INSTANCES "instances": u64 = Whole(0, INSTANCES_MAX), default("1"),
            aliases(&["concurrency", "replicas", "consumers"]),
            event(|s, i| field(&mut s.consumers[i].instances)), unless(is_autoscaled);
        /// How many messages one instance can handle at the same time. Its threads take deliveries in order
        THREADS "threads": u64 = Whole(1, 10_000_000), default("1"), event(|s, i| field(&mut s.consumers[i].threads));
        /// The most attempts that one instance starts in a second. They are spaced evenly, and messages wait without a
        /// thread
        RATE_LIMIT "rate_limit": f64 = RATE_OR_UNLIMITED, off("'unlimited'"), event(|s, i| field(&mut s.consumers[i].rate_limit));
        /// What one instance costs for one hour, in any currency. [`plan`](capacity-planning.md) finds the cheapest fleet by it
        PRICE "price": f64 = NUMBER, off("1"), default_in_words("1");
        /// How long the handler works on one message, without its `calls`. It is a [time taken](#values)
        PROCESSING "processing": TimeTaken = TIME_TAKEN, default("0"), aliases(&["latency", "service_time"]),
            event(|s, i| field(&mut s.consumers[i].processing));
        /// The chance of a transient failure after `processing`
        FAILURE "failure": f64 = SHARE, off("0"), event(|s, i| field(&mut s.consumers[i].failure));
        /// The share of messages that this consumer cannot process. It is fixed for each message, so lowering it is
        /// deploying a fix
        POISON "poison": f64 = SHARE, off("0"), event(|s, i| field(&mut s.consumers[i].poison));
        /// The services that each attempt calls. A list such as `[{ service = "db", timeout = "1s" }]`. A call that
        /// fails or times out is a transient failure
        CALLS "calls": () = Holds::Tables(&call::TABLE);
        /// What happens to a message after its last failure: `requeue`, `reject` (without requeue), `ack` (swallow it),
        /// `forget` (never settle it) or `crash` (the instance dies). [On a log they
        /// differ](logs.md#when-a-handler-fails)
        ON_FAILURE "on_failure": Disposal = OneOf(DISPOSALS), default_in_words("`requeue`; `reject` with a `retry`");
        /// What happens to a poison message at its first failure, with no retry. Without it, poison is a failure like
        /// any other
        ON_POISON "on_poison": Disposal = OneOf(DISPOSALS);
        /// The wait to subscribe again after a consumer timeout, a broker restart, a lost node or a crash by a failure.
        /// Running handlers of a live instance finish, but their acks are lost
        RECONNECT "reconnect": Time = POSITIVE_TIME, default("'5s'"),
            event(|s, i| field(&mut s.consumers[i].reconnect));
        /// How long an instance that a `deploy` or the autoscaler starts takes to subscribe
        STARTUP "startup": Time = TIME, off("0"), default_in_words("`autoscale.startup`, or else 0");
        /// An instance that starts after time 0 is slow at first, as a JVM or an empty cache is
        COLD_START "cold_start": () = Holds::Table(&cold_start::TABLE);
        /// How long an instance that is told to stop may go on working. Then it is killed. On RabbitMQ, an event that lowers
        /// `instances` kills only if this is set
        GRACE "grace": Time = TIME_OR_UNLIMITED, default("'30s'");
        /// [How often, when and where](#retries) a failure is tried again
        RETRY "retry": () = Holds::Table(&retry::TABLE);
        /// The database in which the handler keeps one value for each key. Use it to study updates that arrive out of
        /// order. Without it, each success overwrites the value at once
        STORE "store": () = Holds::Table(&store::TABLE);
        /// A message that has succeeded within the window is acked without work. All instances share the memory
        DEDUP "dedup": () = Holds::Table(&dedup::TABLE);
        /// A thread handles several messages at once. Calls are made once, and one failure fails them all, in the same
        /// way. Each message counts as an attempt
        BATCH "batch": () = Holds::Table(&batch::TABLE);
        /// A circuit breaker, which stops the attempts while too many fail. It does not count poison
        BREAKER "breaker": () = Holds::Table(&breaker::TABLE);
                /// In live mode it is [your own program](your-service.md). Its other settings are its model in a simulation
        EXTERNAL "external": bool = FLAG, off("false"), default_in_words("false");
        /// How live mode sees that your program has finished a message: `"reply-to"`, `{ exchange = "x", key = "k" }` or
        /// `{ topic = "t" }`
        REPLIES "replies": Replies = Plain(crate::scenario::read::external::replies);
        /// An [autoscaler](#autoscalers), which changes `instances` with the load

        AUTOSCALE "autoscale": () = Holds::Table(&autoscale::TABLE);
    }

    mod cold_start "cold_start" {
        /// How long it takes to reach its usual speed. It speeds up evenly
        FOR "for": Time = POSITIVE_TIME, required();
        /// How many times as long `processing` takes at first
        SLOWDOWN "slowdown": f64 = NUMBER, required();
    }

    mod call "calls" {
        /// The service to call
        SERVICE "service": usize = NameIn("service"), required();
        /// How long the consumer waits for it
        TIMEOUT "timeout": Time = TIME_OR_UNLIMITED, default("'unlimited'");
    }

    mod retry "retry" {
        /// How many times a message is tried. The first try counts too
        ATTEMPTS "attempts": u64 = WholeOrUnlimited(1, ATTEMPTS_MAX), required(), aliases(&["max_attempts"]),
            event(|s, i| field(&mut s.consumers[i].retry.as_mut()?.attempts)), unless(has_tiers);
        /// Where the message waits
        VIA "via": Via = OneOf(VIAS), required();
        /// The wait before the first retry. Each later wait is `multiplier` times as long, up to `cap`
        BASE "base": Time = TIME, default("'1s'"), aliases_in_millis(&["initial_interval"]),
            event(|s, i| field(&mut s.consumers[i].retry.as_mut()?.base));
        /// How much each wait grows
        MULTIPLIER "multiplier": f64 = NUMBER, default("2");
        /// The longest wait
        CAP "cap": Time = TIME_OR_UNLIMITED, default("'unlimited'"), aliases_in_millis(&["max_interval"]),
            event(|s, i| field(&mut s.consumers[i].retry.as_mut()?.cap));
        /// A list of the waits, in place of `base` and `multiplier`. The last one repeats
        DELAYS "delays": Vec<Time> = Plain(|node| values::list(node).iter().map(values::duration).collect());
        /// Makes each wait random, so that retries spread out: `full` (0 to the wait), `equal` (half the wait to all of
        /// it), `decorrelated` (`base` to three times the last wait), or a share to add or take off, such as `"30%"`
        JITTER "jitter": Jitter = OpenChoice(JITTERS, jitter), default("'none'");
        /// Stops retries while most attempts fail. It is gRPC's throttle, for each instance: a failure costs a token,
        /// and retries stop while half the tokens or fewer are left
        BUDGET "budget": () = Holds::Table(&budget::TABLE);
    }

    mod budget "budget" {
        /// The tokens that it starts with, and the most that it holds
        TOKENS "tokens": u64 = Whole(1, 1_000_000), default("10");
        /// The tokens that a success earns
        REFILL "refill": f64 = NUMBER, default("0.1");
    }

    mod store "store" {
        /// How the handler writes. `overwrite` always writes. The others are `if-newer` (one atomic conditional write),
        /// `check-then-write` (reads, then writes if newer), `compare-and-set` (the same, but conflicts if the row has
        /// changed since the read) or `optimistic-lock` (always writes, and conflicts likewise). A skipped write is a
        /// success
        WRITE "write": Write = OneOf(WRITES), default("'overwrite'");
        /// What a conflict means for the attempt. With `retry` it fails, and with `ignore` it succeeds
        ON_CONFLICT "on_conflict": bool = OneOf(&[("retry", false), ("ignore", true)]), default("'retry'");
        /// The network time between the handler and the store, each way. It is a time taken
        HOP "hop": TimeTaken = TIME_TAKEN, default("0"), event(|s, i| field(&mut s.consumers[i].store.hop));
    }

    mod dedup "dedup" {
        /// How long a success is remembered
        WINDOW "window": Time = TIME_OR_UNLIMITED, required(), event(|s, i| field(s.consumers[i].dedup.as_mut()?));
    }

    mod batch "batch" {
        /// The most messages in one batch
        SIZE "size": u64 = Whole(1, 1_000_000), required(),
            event(|s, i| field(&mut s.consumers[i].batch.as_mut()?.size));
        /// How long a batch waits to fill. The wait starts when a free thread has its first message. The thread does
        /// not count as busy meanwhile
        WAIT "wait": Time = TIME_OR_UNLIMITED, default("0"),
            event(|s, i| field(&mut s.consumers[i].batch.as_mut()?.wait));
        /// The time that a batch takes on top of its messages' `processing`. It is a time taken
        OVERHEAD "overhead": TimeTaken = TIME_TAKEN, default("0"),
            event(|s, i| field(&mut s.consumers[i].batch.as_mut()?.overhead));
    }

    mod breaker "breaker" {
        /// The share of failed attempts at which it opens
        FAILURES "failures": f64 = SHARE, default("'50%'");
        /// How many attempts it looks back on, and must have seen
        WINDOW "window": u64 = Whole(1, 100_000), default("100");
        /// How long it stays open
        OPEN "open": Time = POSITIVE_TIME, default("'60s'");
        /// The attempts that then decide whether it closes
        PROBES "probes": u64 = Whole(1, 100_000), default("10");
        /// While it is open, `pause` starts no attempt, like a paused listener container. With `fail`, each attempt fails at
        /// once, as in Resilience4j alone
        WHEN_OPEN "when_open": bool = OneOf(&[("pause", false), ("fail", true)]), default("'pause'");
        /// Whether all instances have one breaker, as the consumers in one process do. Otherwise each has its own
        SHARED "shared": bool = FLAG, default("false");
    }

    mod autoscale "autoscale" {
        /// [`kubernetes`](#autoscalers) follows its `metric`, as an HPA or KEDA does. `spring` is Spring AMQP's rule
        KIND "kind": Autoscaler = OneOf(&[("kubernetes", Autoscaler::Kubernetes), ("spring", Autoscaler::Spring)]),
            default("'kubernetes'");
        /// The fewest instances
        MIN "min": u64 = Whole(0, INSTANCES_MAX), default_in_words("`instances`"),
            event(|s, i| field(&mut s.consumers[i].autoscale.as_mut()?.min));
        /// The most instances
        MAX "max": u64 = Whole(0, INSTANCES_MAX), required(),
            event(|s, i| field(&mut s.consumers[i].autoscale.as_mut()?.max));
        /// Kubernetes: what it follows. `depth` is the ready and unacked messages, or a group's lag. `ready` leaves out the
        /// unacked ones. `utilization` is the share of thread time that is occupied, and `cpu` the share in `processing`
        METRIC "metric": ScalingMetric = OneOf(METRICS), default("'depth'");
        /// Kubernetes: messages for each instance. With `utilization` or `cpu` it is a share, such as `"70%"`
        TARGET "target": f64 = NUMBER, required();
        /// Kubernetes: how often it looks
        EVERY "every": Time = POSITIVE_TIME, default("'15s'");
        /// Kubernetes: how long a new instance takes to subscribe
        STARTUP "startup": Time = TIME, default_in_words("the consumer's `startup`");
        /// Kubernetes: it keeps the highest count that it wanted in this time
        SCALE_DOWN_AFTER "scale_down_after": Time = TIME, default("'5m'");
        /// Kubernetes: the `scaleUp` policies of the HPA's `behavior`. The one that allows more applies
        SCALE_UP "scale_up": () = Holds::Table(&scale_up::TABLE);
        /// KEDA: how often it checks whether to start the first instance or to stop the last. It needs `min = 0`
        POLLING "polling": Time = POSITIVE_TIME, default("'30s'");
        /// KEDA: the first instance starts when the backlog is above this
        ACTIVATION "activation": f64 = NUMBER, default("0");
        /// KEDA: all instances stop when the backlog has not been above `activation` for this long
        COOLDOWN "cooldown": Time = TIME, default_in_words("`scale_down_after`");
    }

    mod scale_up "scale_up" {
        /// The growth in one `period`, as a percentage of the instances
        PERCENT "percent": f64 = NUMBER, default("100");
        /// The growth in one `period`, as a number of instances
        PODS "pods": u64 = Whole(0, INSTANCES_MAX), default("4");
        /// The time to which both limits apply
        PERIOD "period": Time = POSITIVE_TIME, default("'15s'");
    }
}

fn destinations(node: &Node, context: &Context) -> Read<Vec<usize>> {
    let mut queues = indexmap::IndexSet::new();
    for item in values::list(node) {
        if !queues.insert(DESTINATION.read(item, context)?) {
            return Err(item.problem("this queue is listed twice"));
        }
    }
    if queues.is_empty() { Err(node.problem("list at least one queue")) } else { Ok(queues.into_iter().collect()) }
}

fn jitter(node: &Node, choices: Choices<Jitter>) -> Read<Jitter> {
    match &node.value {
        Value::Text(word) if word.starts_with(char::is_alphabetic) => values::choice(node, choices),
        _ => values::share(node).map(Jitter::Proportional),
    }
}

fn is_autoscaled(change: &Proposal) -> Option<&'static str> {
    let autoscale = change.before.consumers[change.index].autoscale;
    autoscale.map(|_| "the autoscaler decides that; set `autoscale.min` or `autoscale.max`")
}

fn has_tiers(change: &Proposal) -> Option<&'static str> {
    let retry = change.before.consumers[change.index].retry.as_ref()?;
    (retry.via == Via::DelayTiers).then_some("it decides how many tiers there are")
}
