//! A recorded rate, as a step function of the time since the start of the run.

use std::ops::Range;
use std::sync::Arc;

use super::Curve;
use crate::base::time::{NEVER, Time, seconds};

impl Curve {
    /// The same rates, so many nanoseconds later. What falls before time 0 is cut off.
    pub(crate) fn moved(&self, by: i128) -> Self {
        let rows = self.times.iter().map(|&time| i128::from(time) + by).zip(self.values.iter().copied());
        let at_zero = rows.clone().take_while(|row| row.0 <= 0).last().map_or(0.0, |row| row.1);
        let later = rows.filter(|row| row.0 > 0).map(|(time, rate)| (time as Time, rate));
        let (times, values) = [(0, at_zero)].into_iter().chain(later).unzip();
        Self { times, values }
    }
}

#[derive(Clone, Debug)]
pub struct Trace {
    /// Starts at time 0 and ends with a rate of 0. Every scenario made from one file shares it.
    pub(crate) rates: Arc<Curve>,
    pub(crate) scale: f64,
}

impl Trace {
    /// The rate at a moment, and when the next row takes over.
    pub fn step_at(&self, now: Time) -> (f64, Time) {
        let next = self.rates.times.partition_point(|&time| time <= now);
        (self.rates.values[next - 1] * self.scale, self.rates.times.get(next).copied().unwrap_or(NEVER))
    }

    /// The stretches of one rate that make up `span`.
    pub fn steps(&self, span: Range<Time>) -> impl Iterator<Item = (Range<Time>, f64)> {
        let step = move |from: Time| {
            let (rate, until) = self.step_at(from);
            (from < span.end).then_some((from..until.min(span.end), rate))
        };
        std::iter::successors(step(span.start), move |(stretch, _)| step(stretch.end))
    }

    pub fn messages(&self, span: Range<Time>) -> f64 {
        self.steps(span).map(|(stretch, rate)| rate * seconds(stretch.end - stretch.start)).sum()
    }

    /// The seconds from `start` until it has sent `count`; infinite if it never does.
    pub fn seconds_to_send(&self, start: Time, mut count: f64) -> f64 {
        for (stretch, rate) in self.steps(start..NEVER).filter(|(_, rate)| *rate > 0.0) {
            let sent = rate * seconds(stretch.end - stretch.start);
            if sent >= count {
                return seconds(stretch.start - start) + count / rate;
            }
            count -= sent;
        }
        f64::INFINITY
    }

    /// The moments of its lowest and its highest rate within `span`.
    pub fn extremes(&self, span: Range<Time>) -> impl Iterator<Item = Time> {
        let by_rate = |a: &(Range<Time>, f64), b: &(Range<Time>, f64)| a.1.total_cmp(&b.1);
        let (lowest, highest) = (self.steps(span.clone()).min_by(by_rate), self.steps(span).max_by(by_rate));
        lowest.into_iter().chain(highest).map(|(stretch, _)| stretch.start)
    }
}
