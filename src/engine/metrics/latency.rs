//! The histograms that record latencies while a run goes on.

use hdrhistogram::Histogram;

use crate::base::time::Time;
use crate::results::Distribution;

/// Its buckets are 0.1% wide at three digits, and 0.8% at two.
#[derive(Clone, Debug)]
pub struct Latencies {
    histogram: Histogram<u64>,
    sum: u128,
    least: Time,
    most: Time,
}

impl Latencies {
    pub fn new(digits: u8) -> Self {
        Self { histogram: Histogram::new(digits).expect("at most five digits"), sum: 0, least: Time::MAX, most: 0 }
    }

    /// An empty one with the same buckets.
    pub fn emptied(&self) -> Self {
        Self::new(self.histogram.sigfig())
    }

    pub fn record(&mut self, latency: Time) {
        self.histogram.record(latency).expect("the histogram grows to fit");
        self.sum += u128::from(latency);
        self.least = self.least.min(latency);
        self.most = self.most.max(latency);
    }

    pub fn add(&mut self, other: &Self) {
        self.histogram.add(&other.histogram).expect("the histogram grows to fit");
        self.sum += other.sum;
        self.least = self.least.min(other.least);
        self.most = self.most.max(other.most);
    }

    pub fn most(&self) -> Time {
        self.most
    }

    pub fn distribution(&self) -> Distribution {
        let buckets = (self.histogram.iter_recorded())
            .map(|bucket| (self.histogram.median_equivalent(bucket.value_iterated_to()), bucket.count_at_value()));
        Distribution::new(buckets.collect(), self.sum, (self.least, self.most))
    }
}

/// The latencies in one step of the series, to 0.8%. It is read and emptied hundreds of times in a run, which a full
/// histogram is too slow for.
pub struct StepLatencies {
    /// By the exponent and the first six bits of the latency as a float.
    counts: Box<[u64; 1 << 12]>,
    most: Time,
}

const STEP_BUCKET_SHIFT: u32 = 52 - 6;

fn step_bucket(latency: Time) -> usize {
    ((((latency + 1) as i64 as f64).to_bits() - 1f64.to_bits()) >> STEP_BUCKET_SHIFT) as usize % (1 << 12)
}

fn step_bucket_middle(bucket: u64) -> Time {
    f64::from_bits(((2 * bucket + 1) << (STEP_BUCKET_SHIFT - 1)) + 1f64.to_bits()) as Time - 1
}

impl StepLatencies {
    pub fn new() -> Self {
        Self { counts: Box::new([0; 1 << 12]), most: 0 }
    }

    pub fn record(&mut self, latency: Time) {
        self.counts[step_bucket(latency)] += 1;
        self.most = self.most.max(latency);
    }

    /// What it holds, without a mean. It is then empty.
    pub fn take(&mut self) -> Distribution {
        let most = std::mem::take(&mut self.most);
        let used = (0..).zip(&mut self.counts[..=step_bucket(most)]).filter(|(_, count)| **count > 0);
        let buckets = used.map(|(bucket, count)| (step_bucket_middle(bucket), std::mem::take(count)));
        Distribution::new(buckets.collect(), 0, (0, most))
    }
}
