//! A round trip that varies, on a line where nothing overtakes.
//!
//! Each message draws its own delay. On a busy line a long delay also holds up all that follows it, which would make
//! nearly every delay a long one. So a long delay is drawn again while the line has had more than its share
//! of such delays. The delays then keep the stated distribution at any rate.

use crate::base::random::{Draw, TimeTaken};
use crate::base::time::Time;
use crate::scenario::Scenario;

/// Enough draws to place the percentiles of a distribution.
const SAMPLES: usize = 2048;
/// The percentiles that are kept to, as the share of round trips above each.
const SHARES_ABOVE: [f64; 10] = [0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003];

#[derive(Debug)]
pub struct VaryingDelay {
    round_trip: TimeTaken,
    stream: Draw,
    draws: u64,
    /// The part of each round trip that the other direction takes.
    way_back: Time,
    last_arrival: Time,
    last_send: Time,
    /// Each percentile, and for how many nanoseconds more than its share the line has been above it.
    percentiles: [(Time, f64); SHARES_ABOVE.len()],
}

impl VaryingDelay {
    /// `None` if the round trip is fixed. `is_one_way` says that another line takes [`Self::way_back`].
    pub fn new(scenario: &Scenario, now: Time, is_one_way: bool) -> Option<Box<Self>> {
        let round_trip = Some(&scenario.broker.round_trip).filter(|_| scenario.broker.rtt_varies())?.clone();
        let stream = Draw::named(scenario.seed, &["broker", "rtt"]).and(now);
        let mut samples = Vec::from_iter((0..SAMPLES as u64).map(|index| round_trip.sample(stream.and(index))));
        samples.sort_unstable();
        let above = |share: f64| samples[((1.0 - share) * SAMPLES as f64) as usize];
        Some(Box::new(Self {
            round_trip,
            stream,
            draws: SAMPLES as u64,
            way_back: if is_one_way { above(0.99) / 2 } else { 0 },
            last_arrival: 0,
            last_send: now,
            percentiles: SHARES_ABOVE.map(|share| (above(share), 0.0)),
        }))
    }

    pub fn way_back(&self) -> Time {
        self.way_back
    }

    pub fn last_arrival(&self) -> Time {
        self.last_arrival
    }

    /// When something that is sent now arrives.
    pub fn arrival(&mut self, now: Time) -> Time {
        // A send counts for the time since the last, or the acks that follow a stall in a burst would make up for it.
        let slowest = self.percentiles[SHARES_ABOVE.len() - 1].0;
        let weight = (now - std::mem::replace(&mut self.last_send, now)).min(slowest) as f64;
        let longest =
            self.percentiles.iter().find(|percentile| percentile.1 > slowest as f64).map_or(Time::MAX, |it| it.0);
        let drawn = loop {
            self.draws += 1;
            let drawn = self.round_trip.sample(self.stream.and(self.draws));
            if drawn <= longest {
                break drawn;
            }
        };
        self.last_arrival = self.last_arrival.max(now + drawn.saturating_sub(self.way_back));
        let taken = self.last_arrival - now + self.way_back;
        for ((percentile, excess), share) in self.percentiles.iter_mut().zip(SHARES_ABOVE) {
            *excess += weight * (f64::from(taken > *percentile) - share);
        }
        self.last_arrival
    }
}
