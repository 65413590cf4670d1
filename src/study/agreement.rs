//! How close a simulation came to a live run of the same scenario.

use crate::results::{Agreement, Gap, Outcome};

/// The last parts of the paths that are compared, under each section.
const COMPARED: &[(&str, &[&str])] = &[
    (
        "total",
        &["messages", "succeeded", "parked", "lost", "unfinished", "duplicates", "attempts", "goodput", "backlog_max"],
    ),
    ("total", &["finished_at", "mean", "p50", "p90", "p99", "rejected", "expired", "maxlen", "delivery_limit"]),
    ("producer", &["refused", "unroutable"]),
    ("queue", &["delivered", "requeued", "ready_max", "unacked_max"]),
    ("consumer", &["failed", "out_of_order", "stale_keys", "utilization", "lag_max", "rebalances", "evictions"]),
    ("service", &["calls", "timeouts", "refused"]),
];

/// `live` and `simulated` are indices into `variants`. Results that are 0 or absent on both sides are left out.
pub fn agreement(variants: &[Outcome], live: usize, simulated: usize) -> Agreement {
    let gaps = variants[live].measured.results.0.iter().filter_map(|(path, figure)| {
        let is_compared = path.0[1] != "healthy"
            && COMPARED.iter().any(|(section, keys)| path.0[0] == *section && keys.contains(&path.last()));
        let gap = Gap {
            path: path.clone(),
            unit: figure.unit,
            live: figure.value,
            simulated: variants[simulated].measured.results.at(path),
        };
        (is_compared && !gap.live.is_nan() && (gap.live.is_normal() || gap.simulated.is_normal())).then_some(gap)
    });
    Agreement { live, simulated, gaps: gaps.collect() }
}
