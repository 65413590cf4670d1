//! What went wrong in a run.

use super::{Figure, Remedy};
use crate::base::path::Path;
use crate::base::stamp::StartTime;
use crate::base::units::{Unit, whole};

/// How many remedies a finding advises.
const ADVISED: usize = 3;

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
    "rebalance-pause",
    "idle-consumers",
    "commit-bound",
    "batch-wait",
    "repeated-work",
    "starvation",
    "acks-blocked",
    "healthy-dead-lettered",
    "breaker-open",
    "rate-limited",
    "caller-timeouts",
];

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Finding {
    /// One of [`FINDING_KINDS`].
    #[serde(deserialize_with = "known_kind")]
    pub kind: FindingKind,
    /// Tells apart the causes of one kind, such as a stalled service and a full one.
    pub cause: String,
    /// The cause as a clause that can follow "because".
    pub summary: String,
    /// The queue, consumer or service that it is about, as a path; empty for the run as a whole.
    pub subject: Path,
    /// Further places at which the same cause was found.
    pub others: Vec<Path>,
    /// When it began and ended, in seconds.
    pub since: f64,
    pub until: f64,
    pub start_time: StartTime,
    /// Its share of the waiting that all causes led to. An effect has none.
    pub explains: Option<f64>,
    /// The kind of finding that set it off or led to it, and when that began.
    pub follows: Option<(String, f64)>,
    /// Whether it only names something that happened to the system, and that no setting can prevent.
    pub is_fault: bool,
    /// What was measured, with no final full stop.
    pub evidence: String,
    pub totals: Vec<Citation>,
    /// Those that fit the evidence, the likeliest cure first.
    pub remedies: Vec<Remedy>,
    /// What teams try first, whether or not it fits.
    pub usual_remedies: Vec<Remedy>,
    /// How many runs showed it. But for `explains` and `totals`, the other fields come from the first of them.
    pub runs: usize,
}

/// A result that a finding quotes. With several runs it follows their mean, as the tables do.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Citation {
    pub path: Path,
    /// What follows the figure.
    pub words: String,
    pub figure: Figure,
}

impl Finding {
    pub fn places(&self) -> impl Iterator<Item = &Path> {
        [&self.subject].into_iter().chain(&self.others)
    }

    /// When it was, as in "from 2m to 2m30s".
    pub fn dates(&self) -> String {
        format!("from {} to {}", self.start_time.show(self.since), self.start_time.show(self.until))
    }

    /// The evidence and the results that bear it out, with no final full stop.
    pub fn seen(&self) -> String {
        let cited = self.totals.iter().filter(|total| total.figure.value > 0.0).map(|total| match total.figure.unit {
            Unit::Count => format!("{} {}", whole(total.figure.value), total.words),
            _ => format!("{} as {}", total.figure, total.words),
        });
        match Vec::from_iter(cited).join(", ") {
            totals if totals.is_empty() => self.evidence.clone(),
            totals => format!("{}. In the whole run: {totals}", self.evidence),
        }
    }

    /// How much it explains and what set it off, with no final full stop. An effect has nothing to say.
    pub fn role(&self) -> Option<String> {
        let explains = match (self.explains? * 100.0).round() {
            0.0 => "By itself it explains under 1% of the waiting".into(),
            percent => format!("It explains {percent}% of the waiting"),
        };
        Some(match &self.follows {
            Some((kind, since)) => {
                format!(
                    "{explains}. It follows from the {} finding at {}",
                    kind.replace('-', " "),
                    self.start_time.show(*since)
                )
            }
            None => explains,
        })
    }

    pub fn advised(&self) -> &[Remedy] {
        &self.remedies[..self.remedies.len().min(ADVISED)]
    }

    /// The changes to try, with no final full stop.
    pub fn advice(&self) -> String {
        match Vec::from_iter(self.advised().iter().map(|remedy| remedy.title.as_str())).join(", or ") {
            titles if !titles.is_empty() => titles,
            _ if self.is_fault => "no setting prevents this".into(),
            _ if self.explains.is_none() => "this is an effect, so remove its cause".into(),
            _ => "no setting is known to cure this".into(),
        }
    }
}

type FindingKind = &'static str;

fn known_kind<'de, D: serde::Deserializer<'de>>(input: D) -> Result<FindingKind, D::Error> {
    let name: String = serde::Deserialize::deserialize(input)?;
    FINDING_KINDS.iter().copied().find(|kind| *kind == name).ok_or_else(|| serde::de::Error::custom("unknown finding"))
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: {}; {}", self.kind.replace('-', " "), self.dates(), self.seen(), self.advice())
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
