//! When a producer's next arrival is due, at a rate that may change.

use crate::base::random::Draw;
use crate::base::time::{NEVER, SECOND, Time, from_nanos};

/// Arrivals are points on a scale of "gaps at rate 1", which the current rate maps onto time. So a new rate applies to
/// the rest of the current gap, and rounding to nanoseconds never adds up.
pub struct Arrivals {
    /// `None` for constant arrivals.
    poisson: Option<Draw>,
    count: u64,
    anchor: Time,
    /// From `anchor` to the next arrival.
    gaps: f64,
    /// The gap after that. It is drawn one arrival ahead, so that nothing waits for its logarithm.
    next_gap: f64,
    nanos_per_gap: f64,
}

impl Arrivals {
    pub fn new(start: Time, per_second: f64, poisson: Option<Draw>) -> Self {
        let mut arrivals = Self {
            poisson,
            count: 0,
            anchor: start,
            gaps: 0.0,
            next_gap: 0.0,
            nanos_per_gap: SECOND as f64 / per_second,
        };
        arrivals.advance();
        if arrivals.poisson.is_some() {
            arrivals.advance();
        }
        arrivals
    }

    pub fn due(&self) -> Time {
        if self.nanos_per_gap < f64::INFINITY {
            self.anchor + from_nanos(self.gaps * self.nanos_per_gap)
        } else {
            NEVER
        }
    }

    pub fn advance(&mut self) {
        self.count += 1;
        self.gaps += self.next_gap;
        self.next_gap = self.poisson.map_or(1.0, |stream| stream.and(self.count).exponential());
    }

    pub fn set_rate(&mut self, now: Time, per_second: f64) {
        if now > self.anchor {
            self.gaps = (self.gaps - (now - self.anchor) as f64 / self.nanos_per_gap).max(0.0);
            self.anchor = now;
        }
        self.nanos_per_gap = SECOND as f64 / per_second;
    }
}
