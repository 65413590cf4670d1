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
