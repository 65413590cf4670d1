//! Named random streams, and the distributions that scenarios draw from.
//!
//! All maths goes through `libm`, so that a seed gives the same bits on every platform.

use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::base::time::{SECOND, Time, from_nanos};

/// Sixty-four random bits that can be split into further, independent draws.
///
/// A message's draws depend on its number, its attempt and their purpose, and never on the order of events. That is
/// what lets variants share their random numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Draw(pub u64);

impl Draw {
    /// The draw of one actor and purpose. Adding an actor leaves the draws of the others alone.
    pub fn named(seed: u64, names: &[&str]) -> Self {
        let bytes = names.iter().flat_map(|name| name.bytes().chain([0xff]));
        let mut stream = ChaCha8Rng::seed_from_u64(seed);
        stream.set_stream(bytes.fold(Self(0), |hash, byte| hash.and(byte.into())).0);
        Self(stream.next_u64())
    }

    /// The `index`-th output of SplitMix64 seeded with this draw.
    pub fn and(self, index: u64) -> Self {
        let mut bits = self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(bits ^ (bits >> 31))
    }

    /// Uniform between 0 and 1, both excluded.
    pub fn uniform(self) -> f64 {
        ((self.0 >> 12) as i64 as f64 + 0.5) / (1u64 << 52) as f64
    }

    /// Uniform among `0..count`.
    pub fn below(self, count: u64) -> u64 {
        ((u128::from(self.0) * u128::from(count)) >> 64) as u64
    }

    /// Exponential with mean 1.
    #[inline(always)]
    pub fn exponential(self) -> f64 {
        -quick_log(self.uniform())
    }

    /// Standard normal, by the Box-Muller transform.
    fn normal(self) -> f64 {
        libm::sqrt(2.0 * self.exponential()) * libm::cos(std::f64::consts::TAU * self.and(0).uniform())
    }

    /// A rank in `0..count` whose chance is proportional to `(rank + 1)^-exponent`, by rejection from the integral.
    pub fn zipf(self, count: u32, exponent: f64) -> u32 {
        let rise = 1.0 - exponent;
        let integral = |x: f64| if rise == 0.0 { libm::log(x) } else { libm::expm1(rise * libm::log(x)) / rise };
        let inverse = |y: f64| libm::exp(if rise == 0.0 { y } else { libm::log1p(rise * y) / rise });
        let (low, high) = (integral(1.5) - 1.0, integral(f64::from(count) + 0.5));
        let mut draw = self;
        loop {
            let area = low + (high - low) * draw.uniform();
            let rank = inverse(area).round().max(1.0).min(count.into());
            if area >= integral(rank + 0.5) - libm::pow(rank, -exponent) {
                return rank as u32 - 1;
            }
            draw = draw.and(0);
        }
    }
}

const LOG_TABLE_BITS: u32 = 8;

/// For each slice of 1..2, the inverse and the logarithm of its middle.
static LOG_TABLE: [(f64, f64); 1 << LOG_TABLE_BITS] = {
    let (mut table, mut slice) = ([(0.0, 0.0); 1 << LOG_TABLE_BITS], 0);
    while slice < table.len() {
        let middle = 1.0 + (slice as f64 + 0.5) / table.len() as f64;
        table[slice] = (1.0 / middle, log_by_series(middle));
        slice += 1;
    }
    table
};

/// Twice the inverse hyperbolic tangent of (x - 1) / (x + 1), which the compiler can work out.
const fn log_by_series(number: f64) -> f64 {
    let ratio = (number - 1.0) / (number + 1.0);
    let (mut sum, mut power) = (0.0, 41.0);
    while power > 0.0 {
        (sum, power) = (sum * ratio * ratio + 1.0 / power, power - 2.0);
    }
    2.0 * ratio * sum
}

/// The logarithm of a number between 0 and 1, to within 1e-11. Every message needs two, and this is thrice as quick.
#[inline(always)]
fn quick_log(number: f64) -> f64 {
    let bits = number.to_bits();
    let (inverse, log) = LOG_TABLE[(bits >> (52 - LOG_TABLE_BITS)) as usize % (1 << LOG_TABLE_BITS)];
    let rest = f64::from_bits(bits & ((1 << 52) - 1) | 1f64.to_bits()) * inverse - 1.0;
    let exponent = ((bits >> 52) as i64 - 1023) as f64;
    // The last term outweighs the error of the short series, so the result stays below 0.
    exponent * std::f64::consts::LN_2 + log + rest + rest * rest * (rest * (1.0 / 3.0) - 0.5) - 4e-12
}

/// How long something takes. Parameters are in nanoseconds.
#[derive(Clone, Debug, PartialEq)]
pub enum TimeTaken {
    Fixed(Time),
    Exponential(f64),
    Uniform(f64, f64),
    /// Knots of (normal quantile, log of the time), joined by straight lines that run on past both ends. Two knots
    /// make a log-normal distribution.
    LogNormal(Arc<[(f64, f64)]>),
    Samples(Arc<[Time]>),
    /// A share of the way along a ramp between two others.
    Between(Arc<(TimeTaken, TimeTaken)>, f64),
}

impl Default for TimeTaken {
    fn default() -> Self {
        Self::Fixed(0)
    }
}

impl TimeTaken {
    pub fn with_mean_and_sd(mean: f64, sd: f64) -> Self {
        let variance = libm::log1p((sd / mean) * (sd / mean));
        let median = libm::log(mean) - variance / 2.0;
        Self::LogNormal([(0.0, median), (1.0, median + libm::sqrt(variance))].into())
    }

    /// From two or more (share, time) pairs in ascending order.
    pub fn with_percentiles(percentiles: &[(f64, Time)]) -> Self {
        Self::LogNormal(
            percentiles.iter().map(|&(share, time)| (normal_quantile(share), libm::log(time as f64))).collect(),
        )
    }

    #[inline(always)]
    pub fn nanos(&self, draw: Draw) -> f64 {
        if let Self::Exponential(mean) = self { mean * draw.exponential() } else { self.nanos_from_shape(draw) }
    }

    fn nanos_from_shape(&self, draw: Draw) -> f64 {
        match self {
            Self::Fixed(time) => *time as f64,
            Self::Exponential(_) => self.nanos(draw),
            Self::Uniform(low, high) => low + (high - low) * draw.uniform(),
            Self::LogNormal(knots) => {
                let z = draw.normal();
                let segment = knots[1..knots.len() - 1].partition_point(|knot| knot.0 < z);
                let (intercept, slope) = line(knots[segment], knots[segment + 1]);
                libm::exp(intercept + slope * z)
            }
            Self::Samples(samples) => samples[draw.below(samples.len() as u64) as usize] as f64,
            Self::Between(ends, share) => ends.0.nanos(draw) * (1.0 - share) + ends.1.nanos(draw) * share,
        }
    }

    pub fn sample(&self, draw: Draw) -> Time {
        from_nanos(self.nanos(draw))
    }

    /// The same shape, with every time so many times as long.
    pub fn scaled(&self, factor: f64) -> Self {
        let time = |time: &Time| from_nanos(*time as f64 * factor);
        match self {
            Self::Fixed(fixed) => Self::Fixed(time(fixed)),
            Self::Exponential(mean) => Self::Exponential(mean * factor),
            Self::Uniform(low, high) => Self::Uniform(low * factor, high * factor),
            Self::LogNormal(knots) => {
                Self::LogNormal(knots.iter().map(|&(z, log)| (z, log + libm::log(factor))).collect())
            }
            Self::Samples(samples) => Self::Samples(samples.iter().map(time).collect()),
            Self::Between(ends, share) => {
                Self::Between(Arc::new((ends.0.scaled(factor), ends.1.scaled(factor))), *share)
            }
        }
    }

    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Fixed(0))
    }

    /// In seconds squared.
    pub fn variance(&self) -> f64 {
        let mean_square = match self {
            Self::Fixed(_) => return 0.0,
            Self::Exponential(mean) => 2.0 * mean * mean,
            Self::Uniform(low, high) => (low * low + low * high + high * high) / 3.0,
            Self::LogNormal(knots) => log_normal_mean(&Vec::from_iter(knots.iter().map(|&(z, log)| (z, 2.0 * log)))),
            Self::Samples(samples) => {
                samples.iter().map(|&time| time as f64 * time as f64).sum::<f64>() / samples.len() as f64
            }
            Self::Between(ends, _) => return ends.0.variance().max(ends.1.variance()),
        };
        (mean_square / (SECOND * SECOND) as f64 - self.mean_seconds() * self.mean_seconds()).max(0.0)
    }

    pub fn mean_seconds(&self) -> f64 {
        let nanos = match self {
            Self::Fixed(time) => *time as f64,
            Self::Exponential(mean) => *mean,
            Self::Uniform(low, high) => (low + high) / 2.0,
            Self::LogNormal(knots) => log_normal_mean(knots),
            Self::Samples(samples) => samples.iter().map(|&time| time as f64).sum::<f64>() / samples.len() as f64,
            Self::Between(ends, share) => return ends.0.mean_seconds() * (1.0 - share) + ends.1.mean_seconds() * share,
        };
        nanos / SECOND as f64
    }
}

fn line(from: (f64, f64), to: (f64, f64)) -> (f64, f64) {
    let slope = (to.1 - from.1) / (to.0 - from.0);
    (from.1 - slope * from.0, slope)
}

fn log_normal_mean(knots: &[(f64, f64)]) -> f64 {
    let segment_mean = |(index, ends): (usize, &[(f64, f64)])| {
        let (intercept, slope) = line(ends[0], ends[1]);
        let below = if index == 0 { 0.0 } else { normal_cdf(ends[0].0 - slope) };
        let above = if index + 2 == knots.len() { 1.0 } else { normal_cdf(ends[1].0 - slope) };
        libm::exp(intercept + slope * slope / 2.0) * (above - below)
    };
    knots.windows(2).enumerate().map(segment_mean).sum()
}

fn normal_cdf(z: f64) -> f64 {
    libm::erfc(-z / std::f64::consts::SQRT_2) / 2.0
}

fn normal_quantile(share: f64) -> f64 {
    let (mut low, mut high) = (-10.0, 10.0);
    for _ in 0..60 {
        let middle = (low + high) / 2.0;
        *(if normal_cdf(middle) < share { &mut low } else { &mut high }) = middle;
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::MILLISECOND;

    const DRAWS: u64 = 400_000;

    #[test]
    fn samples_meet_their_percentiles_and_their_mean() {
        let percentiles = [(0.5, 10 * MILLISECOND), (0.9, 15 * MILLISECOND), (0.99, 80 * MILLISECOND)];
        let taken = TimeTaken::with_percentiles(&percentiles);
        let mut samples: Vec<Time> = (0..DRAWS).map(|index| taken.sample(Draw(1).and(index))).collect();
        samples.sort_unstable();
        for (share, time) in percentiles {
            assert!((samples[(share * DRAWS as f64) as usize] as f64 / time as f64 - 1.0).abs() < 0.03);
        }
        let mean = samples.iter().sum::<Time>() as f64 / DRAWS as f64 / 1e9;
        assert!((mean / taken.mean_seconds() - 1.0).abs() < 0.01);
    }

    #[test]
    fn the_quick_logarithm_is_close_and_negative() {
        for number in (0..DRAWS).map(|index| Draw(0).and(index)).chain([Draw(0), Draw(u64::MAX)]).map(Draw::uniform) {
            assert!((quick_log(number) - libm::log(number)).abs() < 1e-11 && quick_log(number) < 0.0);
        }
    }

    #[test]
    fn zipf_ranks_have_their_exact_chances() {
        for exponent in [0.5, 1.0, 1.1, 3.0] {
            let weight = |rank: u32| libm::pow(f64::from(rank + 1), -exponent);
            let total: f64 = (0..20).map(weight).sum();
            let mut seen = [0.0; 20];
            (0..DRAWS).for_each(|index| seen[Draw(2).and(index).zipf(20, exponent) as usize] += 1.0 / DRAWS as f64);
            assert!((0..20).all(|rank| (seen[rank as usize] - weight(rank) / total).abs() < 0.003), "{exponent}");
        }
    }
}
