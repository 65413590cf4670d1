//! A dependency that consumers share.

use super::UNLIMITED;
use crate::base::random::TimeTaken;

#[derive(Clone, Debug)]
pub struct Service {
    pub name: String,
    pub latency: TimeTaken,
    pub concurrency: u64,
    pub max_waiting: u64,
    pub rate_limit: f64,
    /// `None` is one second's worth.
    pub rate_burst: Option<u64>,
    pub failure: f64,
    pub state: ServiceState,
    pub cancel_on_timeout: bool,
    pub contention: f64,
    /// Infinite if there is none.
    pub knee: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceState {
    Up,
    Down,
    Hung,
}

impl Service {
    /// How many times as long a call takes when it starts as the `n`-th in progress.
    pub fn slowdown(&self, n: f64) -> f64 {
        1.0 + self.contention * (n - 1.0) + (1.0 - self.contention) * n * (n - 1.0) / (self.knee * self.knee)
    }

    /// The most calls that it can finish in a second; infinite if nothing bounds it.
    pub fn capacity(&self) -> f64 {
        let limit = if self.concurrency == UNLIMITED { f64::INFINITY } else { self.concurrency as f64 };
        let best = limit.min(self.knee.round().max(1.0));
        let parallelism = if best.is_finite() { best / self.slowdown(best) } else { 1.0 / self.contention };
        if parallelism == 0.0 { 0.0 } else { (parallelism / self.latency.mean_seconds()).min(self.rate_limit) }
    }
}
