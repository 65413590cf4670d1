//! Latencies as a histogram that can be merged over runs.

use crate::base::time::{SECOND, Time, seconds};

/// The percentiles under a `latency` path. `mean` comes before them.
pub const PERCENTILES: [(&str, f64); 6] =
    [("p50", 0.5), ("p90", 0.9), ("p95", 0.95), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)];
/// The percentiles that the series has for each step.
pub const STEP_PERCENTILES: [(&str, f64); 4] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("max", 1.0)];

/// The mean and the extremes are exact. Percentiles are nearest-rank, to the width of a bucket.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Distribution {
    /// The middle of each bucket that is in use, ascending, with its count.
    buckets: Vec<(Time, u64)>,
    count: u64,
    sum: u128,
    least: Time,
    most: Time,
}

/// The messages behind one `latency` path. The healthy ones that never succeeded say how far to trust it.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct LatencySample {
    /// Of the messages that succeeded, and of unfinished ones at the age that they reached.
    pub latencies: Distribution,
    pub lost: u64,
    pub parked: u64,
    /// The ages of the unfinished messages that were not merely on their way. They are part of `latencies`.
    pub stuck: Distribution,
}

impl LatencySample {
    pub fn add(&mut self, other: &Self) {
        self.latencies.add(&other.latencies);
        self.stuck.add(&other.stuck);
        self.lost += other.lost;
        self.parked += other.parked;
    }
}

impl Distribution {
    pub fn new(buckets: Vec<(Time, u64)>, sum: u128, (least, most): (Time, Time)) -> Self {
        let count = buckets.iter().map(|bucket| bucket.1).sum();
        if count == 0 { Self::default() } else { Self { buckets, count, sum, least, most } }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn add(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        self.least = if self.count == 0 { other.least } else { self.least.min(other.least) };
        (self.count, self.sum, self.most) = (self.count + other.count, self.sum + other.sum, self.most.max(other.most));
        // This sort merges two ascending stretches in one pass.
        self.buckets.extend(&other.buckets);
        self.buckets.sort_by_key(|bucket| bucket.0);
        self.buckets.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
    }

    /// What is left without a `part` that was added. The maximum is then only as exact as its bucket.
    pub fn without(&self, part: &Self) -> Self {
        let mut taken = part.buckets.iter().peekable();
        let left = (self.buckets.iter())
            .map(|&(time, count)| (time, count - taken.next_if(|taken| taken.0 == time).map_or(0, |taken| taken.1)));
        let left = Vec::from_iter(left.filter(|bucket| bucket.1 > 0));
        let most = left.last().filter(|_| part.most == self.most).map_or(self.most, |last| last.0);
        Self::new(left, self.sum - part.sum, (self.least, most.clamp(self.least, self.most)))
    }

    /// How many are at most this many seconds.
    pub fn count_within(&self, limit: f64) -> u64 {
        let within = self.buckets.iter().take_while(|bucket| seconds(bucket.0.clamp(self.least, self.most)) <= limit);
        if seconds(self.most) <= limit { self.count } else { within.map(|bucket| bucket.1).sum() }
    }

    /// In seconds, for ascending `quantiles`. All are NaN if it is empty.
    pub fn at(&self, quantiles: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let mut buckets = self.buckets.iter();
        let (mut seen, mut value) = (0, 0);
        let nearest_rank = |quantile: f64| {
            let rank = rank(quantile, self.count);
            while seen < rank
                && let Some(bucket) = buckets.next()
            {
                (value, seen) = (bucket.0, seen + bucket.1);
            }
            if rank >= self.count { self.most } else { value.clamp(self.least, self.most) }
        };
        let times = quantiles.into_iter().map(nearest_rank);
        times.map(|time| if self.count == 0 { f64::NAN } else { seconds(time) }).collect()
    }

    /// (quantile, seconds) from 0 to 0.99999, or nothing if it is empty.
    pub fn curve(&self) -> Vec<(f64, f64)> {
        let nines = (10..=50).map(|tenths| 1.0 - libm::pow(10.0, f64::from(-tenths) / 10.0));
        let quantiles = (0..45).map(|step| f64::from(step) / 50.0).chain(nines);
        quantiles.clone().zip(self.at(quantiles)).filter(|point| !point.1.is_nan()).collect()
    }

    /// The figures under a `latency` path, by name.
    pub fn figures(&self) -> Vec<(&'static str, f64)> {
        let mean = self.sum as f64 / self.count as f64 / SECOND as f64;
        let (names, quantiles): (Vec<_>, Vec<_>) = PERCENTILES.into_iter().unzip();
        [("mean", mean)].into_iter().chain(names.into_iter().zip(self.at(quantiles))).collect()
    }

    /// The figures of one step of the series, by name.
    pub fn step_figures(&self) -> Vec<(&'static str, f64)> {
        let (names, quantiles): (Vec<_>, Vec<_>) = STEP_PERCENTILES.into_iter().unzip();
        names.into_iter().zip(self.at(quantiles)).collect()
    }
}

/// The place of a quantile among `count` values, from 1. The nudge keeps 0.9 of 100 from becoming 91 through rounding.
pub fn rank(quantile: f64, count: u64) -> u64 {
    ((quantile * count as f64 - 1e-7).ceil() as u64).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(times: impl Iterator<Item = u64> + Clone) -> Distribution {
        let times = times.map(|time| time * SECOND);
        let ends = (times.clone().min().unwrap(), times.clone().max().unwrap());
        Distribution::new(times.clone().map(|time| (time, 1)).collect(), times.map(u128::from).sum(), ends)
    }

    #[test]
    fn merged_runs_have_the_percentiles_of_all_their_messages() {
        let (mut merged, slow) = (of(1..=90), of(86..=95));
        merged.add(&slow);
        assert_eq!(merged.at([0.5, 0.9, 0.99, 1.0]), [50.0, 88.0, 94.0, 95.0]);
        assert_eq!(merged.count_within(86.0), 87);
        assert_eq!(merged.without(&slow).figures(), of(1..=90).figures());
    }
}
