//! What went wrong in a run.

/// Every kind of finding. Each is also a result, `finding.KIND`.
pub const FINDING_KINDS: &[&str] = &[
    "producer-surge",
    "slow-consumer",
    "requeue-spin",
    "downstream-saturated",
    "retry-storm",
    "prefetch-too-low",
    "prefetch-hoarding",
    "unacked-leak",
    "ttl-head-blocking",
    "silent-loss",
    "stale-writes",
    "broker-bound",
    "hot-partition",
    "rebalance-loop",
    "growing-backlog",
];

#[derive(Clone, Debug)]
pub struct Finding {
    /// One of [`FINDING_KINDS`].
    pub kind: &'static str,
    /// The queue, consumer or service that it is about, as a path; empty for the run as a whole.
    pub subject: crate::base::path::Path,
    /// When it began, in seconds.
    pub since: f64,
    /// What was measured, as a clause with no full stop.
    pub evidence: String,
    /// The change to try, as a clause with no full stop.
    pub advice: String,
    /// How many runs showed it. The other fields come from the first of them.
    pub runs: usize,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let since = crate::base::units::Unit::Seconds.show(self.since);
        write!(f, "{} from {since}: {}; {}", self.kind.replace('-', " "), self.evidence, self.advice)
    }
}

/// A stretch of time for which an alert was firing.
#[derive(Clone, Debug)]
pub struct Firing {
    pub alert: String,
    /// Seconds.
    pub fired_at: f64,
    /// Infinite if it never cleared.
    pub cleared_at: f64,
}
