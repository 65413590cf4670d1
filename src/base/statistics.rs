//! Means and 95% intervals over runs.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::base::units::Unit;

/// A running mean and variance, by Welford's method. A value that does not exist is left out, and one `never` makes
/// the mean `never`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    count: usize,
    mean: f64,
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f64) {
        if value.is_nan() {
            return;
        }
        self.count += 1;
        if value.is_infinite() || self.mean.is_infinite() {
            (self.mean, self.squares) = (self.mean + value, 0.0);
        } else {
            let step = value - self.mean;
            self.mean += step / self.count as f64;
            self.squares += step * (value - self.mean);
        }
    }

    pub fn mean(&self) -> f64 {
        if self.count == 0 { f64::NAN } else { self.mean }
    }

    /// Half the width of Student's 95% interval for the mean.
    pub fn margin(&self, quantiles: &mut Quantiles) -> f64 {
        if self.squares <= 0.0 {
            return 0.0;
        }
        let count = self.count as f64;
        quantiles.for_runs(self.count) * libm::sqrt(self.squares / (count - 1.0) / count)
    }

    pub fn interval(&self, quantiles: &mut Quantiles) -> (f64, f64) {
        let margin = self.margin(quantiles);
        (self.mean() - margin, self.mean() + margin)
    }

    /// The same, within the values that a result of this unit can have.
    pub fn bounded_interval(&self, unit: Unit, quantiles: &mut Quantiles) -> (f64, f64) {
        let (low, high) = self.interval(quantiles);
        let least = if self.mean < 0.0 { f64::NEG_INFINITY } else { 0.0 };
        let most = if unit == Unit::Share { self.mean.max(1.0) } else { f64::INFINITY };
        (low.clamp(least, most), high.clamp(least, most))
    }
}

impl FromIterator<f64> for Moments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}

/// Wilson's 95% interval for a chance, from so many successes in so many tries.
pub fn chance_interval(successes: usize, tries: usize) -> (f64, f64) {
    let (successes, tries, z) = (successes as f64, tries as f64, 1.96);
    let middle = (successes + z * z / 2.0) / (tries + z * z);
    let margin = z / (tries + z * z) * libm::sqrt(successes * (tries - successes) / tries + z * z / 4.0);
    ((middle - margin).max(0.0), (middle + margin).min(1.0))
}

/// The 97.5% points of Student's t, each worked out once.
#[derive(Default)]
pub struct Quantiles(std::collections::BTreeMap<usize, f64>);

impl Quantiles {
    fn for_runs(&mut self, runs: usize) -> f64 {
        *self.0.entry(runs).or_insert_with(|| {
            let student = StudentsT::new(0.0, 1.0, runs as f64 - 1.0).expect("a spread takes two runs");
            // statrs uses the platform's maths, and rounding hides that.
            (student.inverse_cdf(0.975) * 1e4).round() / 1e4
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_runs_give_the_textbook_interval() {
        let (low, high) = Moments::from_iter([1.0, 2.0, 3.0, 4.0, 5.0]).interval(&mut Quantiles::default());
        assert!((low - 1.0368).abs() < 1e-3 && (high - 4.9632).abs() < 1e-3);
    }

    #[test]
    fn one_never_makes_the_mean_never() {
        assert_eq!(Moments::from_iter([1.0, f64::INFINITY, 2.0]).mean(), f64::INFINITY);
    }
}
