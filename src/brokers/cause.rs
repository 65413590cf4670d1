//! The causes that a run can show. A finding's kind groups them, and each has remedies of its own.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// More arrived than usual, and more than the usual capacity.
    Surge,
    TooFewThreads,
    SlowerHandler,
    LostInstances,
    /// A rolling update has taken instances away.
    Deploy,
    ColdStart,
    /// Failures crash the instances.
    Crashes,
    /// Threads spend their time on retries, or asleep between them.
    Retries,
    Sleeping,
    ServiceOut,
    /// It is slower, smaller or less reliable than its own settings say.
    ServiceDegraded,
    ServiceFull,
    ServicePastKnee,
    /// It turns calls away, by its rate limit or its bounded line.
    ServiceRefuses,
    SpinOnPoison,
    SpinOnFailures,
    RetryStorm,
    BreakerOpen,
    RateLimited,
    PrefetchFull,
    Hoarding,
    UnackedLeak,
    BrokerDown,
    NodeLost,
    QueueRate,
    /// A node is at its `node_rate` or `node_bandwidth`.
    NodeFull,
    MemoryAlarm,
    AcksBlocked,
    HotPartition,
    Unassigned,
    RebalancePause,
    RebalanceLoop,
    Commits,
    FillingBatches,
    SlowestOfPoll,
    RepeatedWork,
    /// Instances that were told to stop ran out of `grace`.
    KilledAtWork,
    Starvation,
    TtlHeadBlocking,
    /// By the name under `total.lost_by`.
    Lost(&'static str),
    /// By the name under `total.dead`.
    Parked(&'static str),
    StaleWrites,
    CallerTimeouts,
    Growth,
}

impl Cause {
    /// A clause that can follow "because". `it` is the name of the finding's subject, in backticks.
    pub fn in_words(self, it: &str) -> String {
        use Cause::*;
        let clause = match self {
            Surge => "more messages arrive than the consumers can handle",
            TooFewThreads => "{} cannot keep up",
            SlowerHandler => "the handler of {} becomes slower",
            LostInstances => "{} loses instances",
            Deploy => "a deploy leaves {} with too few instances",
            ColdStart => "new instances of {} are slow at first",
            Crashes => "failures crash the instances of {}",
            Retries => "{} spends its time on retries",
            Sleeping => "the threads of {} sleep between retries",
            ServiceOut => "the service {} stops answering",
            ServiceDegraded => "the service {} becomes slower or less reliable",
            ServiceFull => "the service {} is full",
            ServicePastKnee => "too many calls at once slow the service {} down",
            ServiceRefuses => "the service {} turns calls away",
            SpinOnPoison => "messages that can never succeed are requeued again and again",
            SpinOnFailures => "failed messages are requeued at once, again and again",
            RetryStorm => "the retries of {} overload the service behind it",
            BreakerOpen => "the circuit breaker of {} is open",
            RateLimited => "{} waits for its rate limit",
            PrefetchFull => "the prefetch of {} is too low to keep its threads busy",
            Hoarding => "some instances of {} hold messages while others are idle",
            UnackedLeak => "{} never acknowledges some of its messages",
            BrokerDown => "the broker is down",
            NodeLost => "a node of the broker is lost",
            QueueRate => "the queue {} cannot pass messages any faster",
            NodeFull => "a node of the broker is at its limit",
            MemoryAlarm => "the broker's memory alarm blocks the producers",
            AcksBlocked => "the broker's memory alarm also blocks the acks that would end it",
            HotPartition => "one partition or shard gets too much of the load",
            Unassigned => "some instances of {} have nothing assigned to them",
            RebalancePause => "the group {} stands still in a rebalance",
            RebalanceLoop => "each rebalance of the group {} causes the next",
            Commits => "{} waits for its commits",
            FillingBatches => "{} waits for its batches to fill",
            SlowestOfPoll => "{} waits for the slowest record of each poll",
            RepeatedWork => "work that had finished is done again",
            KilledAtWork => "instances of {} are killed before they finish their work",
            Starvation => "other messages are always served first",
            TtlHeadBlocking => "in {}, short waits are stuck behind long ones",
            Lost("expired") => "messages expire before they are handled",
            Lost("maxlen") => "a full queue drops its oldest messages",
            Lost("rejected") => "failed messages are rejected, and no queue receives them",
            Lost("unroutable") => "no queue is bound to receive them",
            Lost("delivery_limit") => "messages reach the delivery limit, and no queue receives them",
            Lost("cycle") => "the broker drops messages that expire around a dead-letter cycle",
            Lost("refused") => "a full queue refuses new messages",
            Lost("swallowed") => "failed messages are acknowledged",
            Lost("auto_ack") => "messages are acknowledged before they are handled",
            Lost("restart") => "messages do not survive the loss of the broker or a node",
            Lost("purged") => "a queue is purged",
            Lost("queue_expired") => "an unused queue is deleted with its messages",
            Lost("retention") => "records are deleted before they are read",
            Lost("skipped") => "the group's offset moves past records that were not handled",
            Lost("unconfirmed") => "messages that the broker never confirmed are not sent again",
            Lost(_) => "messages disappear, and no client can see why",
            Parked("expired") => "messages expire before they are handled",
            Parked("maxlen") => "a full queue pushes its oldest messages out",
            Parked(_) => "healthy messages fail until the consumer gives up",
            StaleWrites => "{} writes an older update over a newer one",
            CallerTimeouts => "answers come after the callers' timeout",
            Growth => "work arrives faster than it is finished",
        };
        clause.replace("{}", it)
    }

    /// As a finding holds it.
    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub fn kind(self) -> &'static str {
        use Cause::*;
        match self {
            Surge => "producer-surge",
            TooFewThreads | SlowerHandler | LostInstances | Deploy | ColdStart | Crashes | Retries | Sleeping => {
                "slow-consumer"
            }
            ServiceOut | ServiceDegraded | ServiceFull | ServicePastKnee | ServiceRefuses => "downstream-saturated",
            SpinOnPoison | SpinOnFailures => "requeue-spin",
            RetryStorm => "retry-storm",
            BreakerOpen => "breaker-open",
            RateLimited => "rate-limited",
            CallerTimeouts => "caller-timeouts",
            PrefetchFull => "prefetch-too-low",
            Hoarding => "prefetch-hoarding",
            UnackedLeak => "unacked-leak",
            BrokerDown | NodeLost | QueueRate | NodeFull | MemoryAlarm => "broker-bound",
            AcksBlocked => "acks-blocked",
            HotPartition => "hot-partition",
            Unassigned => "idle-consumers",
            RebalancePause => "rebalance-pause",
            RebalanceLoop => "rebalance-loop",
            Commits => "commit-bound",
            FillingBatches | SlowestOfPoll => "batch-wait",
            RepeatedWork | KilledAtWork => "repeated-work",
            Starvation => "starvation",
            TtlHeadBlocking => "ttl-head-blocking",
            Lost(_) => "silent-loss",
            Parked(_) => "healthy-dead-lettered",
            StaleWrites => "stale-writes",
            Growth => "growing-backlog",
        }
    }

    /// Whether it is what other causes lead to.
    pub fn is_effect(self) -> bool {
        matches!(self, Self::Lost(_) | Self::Parked(_) | Self::StaleWrites | Self::CallerTimeouts | Self::Growth)
    }

    /// Whether it can lead to this loss or parking. Messages that only wait do not fail, for example.
    pub fn can_lead_to(self, effect: Self) -> bool {
        use Cause::*;
        let (Lost(reason) | Parked(reason)) = effect else { return false };
        let fails_attempts = matches!(
            self,
            ServiceOut
                | ServiceDegraded
                | ServiceFull
                | ServicePastKnee
                | ServiceRefuses
                | RetryStorm
                | BreakerOpen
                | SpinOnPoison
                | SpinOnFailures
        );
        match reason {
            "expired" | "maxlen" | "refused" | "retention" | "cycle" => !self.is_effect(),
            "rejected" | "swallowed" => fails_attempts,
            "auto_ack" | "delivery_limit" => {
                fails_attempts || matches!(self, BrokerDown | NodeLost | Crashes | LostInstances)
            }
            // A loss in a restart names its own cause, and has its own remedies.
            _ => false,
        }
    }

    /// Whether it is something that happens to a system, and can set off other causes.
    pub fn is_trigger(self) -> bool {
        use Cause::*;
        matches!(
            self,
            Surge
                | SlowerHandler
                | LostInstances
                | Deploy
                | ColdStart
                | ServiceOut
                | ServiceDegraded
                | BrokerDown
                | NodeLost
        )
    }

    /// Whether it is the system's own reaction, which makes a trigger worse.
    pub fn is_amplifier(self) -> bool {
        use Cause::*;
        matches!(self, RetryStorm | SpinOnFailures | BreakerOpen | RebalanceLoop | AcksBlocked | MemoryAlarm | Sleeping)
    }
}
