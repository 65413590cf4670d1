//! Which settings a remedy may change.

use crate::base::path::Path;
use crate::results::Remedy;

/// Whether it changes only what a team chooses, and nothing that happens to the team.
pub fn is_a_choice(remedy: &Remedy) -> bool {
    paths(remedy).all(|path| is_chosen(&path))
}

pub fn touches(remedy: &Remedy, kept: &[Path]) -> bool {
    paths(remedy).any(|path| kept.iter().any(|kept| path.0.starts_with(&kept.0) || kept.0.starts_with(&path.0)))
}

fn paths(remedy: &Remedy) -> impl Iterator<Item = Path> {
    remedy.sizes.iter().flatten().map(|setting| Path::parse(&setting.path).unwrap_or_default())
}

fn is_chosen(path: &Path) -> bool {
    match Vec::from_iter(path.0.iter().map(String::as_str))[..] {
        ["queue" | "topic" | "exchange", _, _, ..] => true,
        ["broker", key] => !matches!(key, "kind" | "rtt" | "queue_rate" | "node_rate" | "node_bandwidth"),
        // That there is a deploy is given, but not how it rolls.
        ["event", _, "deploy"] => true,
        ["producer", _, key] => {
            matches!(key, "confirm" | "resend" | "persistent" | "mandatory" | "to" | "acks" | "timeout")
        }
        ["service", _, key] => {
            matches!(key, "concurrency" | "max_waiting" | "rate_limit" | "rate_burst" | "cancel_on_timeout")
        }
        ["consumer", _, "calls", ref rest @ ..] => rest.last() == Some(&"timeout"),
        ["consumer", _, "store"] | ["consumer", _, "store", "hop", ..] => false,
        ["consumer", _, "autoscale", "startup"] => false,
        ["consumer", _, "batch"] | ["consumer", _, "batch", "overhead", ..] => false,
        ["consumer", _, key, ..] => !matches!(
            key,
            "from"
                | "to"
                | "processing"
                | "failure"
                | "poison"
                | "exchange"
                | "routing_key"
                | "startup"
                | "cold_start"
                | "price"
        ),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Assignment;

    /// The path is in a size other than the suggested one.
    fn remedy(path: &str) -> Remedy {
        let size = |path: &str| vec![Assignment { path: path.into(), value: "1".into() }];
        Remedy { title: String::new(), sizes: vec![size("consumer.c.threads"), size(path)], suggested: 0 }
    }

    #[test]
    fn what_happens_to_the_team_is_refused() {
        let given = "duration expect seed warmup window.late.from event.stall.for event.stall.set.service.db.state \
                     producer.p producer.p.rate producer.p.count producer.p.poison producer.p.cost producer.p.keys \
                     consumer.c consumer.c.processing consumer.c.processing.p99 consumer.c.poison consumer.c.failure \
                     consumer.c.calls consumer.c.calls.0.service consumer.c.batch.overhead consumer.c.store.hop \
                     service.db.latency service.db.latency.mean service.db.failure service.db.state broker.rtt";
        for path in given.split(' ') {
            assert!(!is_a_choice(&remedy(path)), "{path}");
        }
        for path in ["consumer.c.calls.0.timeout", "consumer.\"a.poison\".prefetch", "producer.p.confirm"] {
            assert!(is_a_choice(&remedy(path)), "{path}");
        }
    }

    #[test]
    fn a_kept_path_covers_what_is_below_it() {
        let is_kept = |path| touches(&remedy("service.db.concurrency"), &[Path::parse(path).unwrap()]);
        assert!(is_kept("service") && is_kept("service.db") && is_kept("service.db.concurrency"));
        assert!(!is_kept("service.d") && !is_kept("service.db.max_waiting"));
    }
}
