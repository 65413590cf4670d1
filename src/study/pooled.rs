//! Percentiles over several runs: those of the merged histograms, with intervals by the jackknife.
//!
//! The mean of the runs' own percentiles would be too low under a heavy load, however many runs there are. Most short
//! runs miss the rare long queue that makes the tail.

use crate::base::statistics::{Moments, Quantiles};
use crate::results::Distribution;

/// With more runs than this, the jackknife leaves out a group of runs at a time. That bounds its memory and time.
const GROUPS_MAX: usize = 20;

#[derive(Clone)]
pub struct Pooled {
    /// Run `n` is in group `n % GROUPS_MAX`, so the groups of two variants share their random numbers.
    groups: Vec<Distribution>,
    runs: usize,
}

pub struct Estimate {
    pub name: &'static str,
    pub value: f64,
    pub interval: (f64, f64),
    /// One for each group. They spread as the runs' own values do for a mean.
    pub pseudo_values: Vec<f64>,
}

impl Pooled {
    pub fn new(first: Distribution) -> Self {
        Self { groups: vec![first], runs: 1 }
    }

    pub fn add(&mut self, run: &Distribution) {
        match self.groups.get_mut(self.runs % GROUPS_MAX) {
            Some(group) => group.add(run),
            None => self.groups.push(run.clone()),
        }
        self.runs += 1;
    }

    pub fn estimates(
        &self,
        figures: fn(&Distribution) -> Vec<(&'static str, f64)>,
        quantiles: &mut Quantiles,
    ) -> Vec<Estimate> {
        let mut whole = Distribution::default();
        self.groups.iter().for_each(|group| whole.add(group));
        let replicates = Vec::from_iter(self.groups.iter().map(|group| figures(&whole.without(group))));
        let others = self.groups.len() as f64 - 1.0;
        let estimate = |(index, (name, value)): (usize, (&'static str, f64))| {
            let pseudo_values = Vec::from_iter(replicates.iter().map(|left| value + others * (value - left[index].1)));
            // A maximum is what was seen, and estimates nothing.
            let margin = if name == "max" { 0.0 } else { Moments::from_iter(pseudo_values.clone()).margin(quantiles) };
            // A tail is skewed, so the interval is even on a logarithmic scale. No end passes what was seen.
            let factor = if value > 0.0 { libm::exp(margin / value) } else { 1.0 };
            let longest = whole.at([1.0])[0].max(value + margin);
            Estimate { name, value, interval: (value / factor, (value * factor).min(longest)), pseudo_values }
        };
        figures(&whole).into_iter().enumerate().map(estimate).collect()
    }
}
