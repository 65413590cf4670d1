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

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Finding {
    /// One of [`FINDING_KINDS`].
    #[serde(deserialize_with = "known_kind")]
    pub kind: FindingKind,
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

type FindingKind = &'static str;

fn known_kind<'de, D: serde::Deserializer<'de>>(input: D) -> Result<FindingKind, D::Error> {
    let name: String = serde::Deserialize::deserialize(input)?;
    FINDING_KINDS.iter().copied().find(|kind| *kind == name).ok_or_else(|| serde::de::Error::custom("unknown finding"))
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let since = crate::base::units::Unit::Seconds.show(self.since);
        write!(f, "{} from {since}: {}; {}", self.kind.replace('-', " "), self.evidence, self.advice)
    }
}

/// A stretch of time for which an alert was firing.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Firing {
    pub alert: String,
    /// Seconds.
    pub fired_at: f64,
    /// Infinite if it never cleared.
    pub cleared_at: f64,
}
