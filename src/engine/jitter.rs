//! A round trip that varies, on a line where nothing overtakes.
//!
//! On a quiet line each message draws its own delay. On a busy one, a long delay also holds up all that follows it, so a
//! draw for each message would make nearly every delay a long one. There a draw lasts for as long as it delays, and a long
//! one is taken more seldom in return. So the messages' delays keep the stated distribution at any rate.

use crate::base::random::{Draw, TimeTaken};
use crate::base::time::Time;
use crate::scenario::Scenario;

/// Enough draws to find the short end of a distribution.
const SAMPLES: u64 = 64;
/// A busy line takes whatever it has drawn after so many tries.
const TRIES_MAX: usize = 1000;
/// How much of the record of earlier draws each new one keeps.
const MEMORY: f64 = 0.98;

#[derive(Debug)]
pub struct VaryingDelay {
    round_trip: TimeTaken,
    stream: Draw,
    draws: u64,
    /// Hardly any round trip is shorter.
    shortest: Time,
    /// The part of each round trip that the other direction takes.
    way_back: Time,
    /// The current round trip, and until when it lasts.
    current: (Time, Time),
    last_arrival: Time,
    /// Of the recent draws: the further sends that used them, and the nanoseconds that they lasted.
    reuses: f64,
    lasted: f64,
}

impl VaryingDelay {
    /// `None` if the round trip is fixed. `is_one_way` says that another line takes [`Self::way_back`].
    pub fn new(scenario: &Scenario, now: Time, is_one_way: bool) -> Option<Box<Self>> {
        let round_trip = Some(&scenario.broker.round_trip).filter(|_| scenario.broker.rtt_varies())?.clone();
        let stream = Draw::named(scenario.seed, &["broker", "rtt"]).and(now);
        let shortest = (0..SAMPLES).map(|index| round_trip.sample(stream.and(index))).min()?;
        let way_back = if is_one_way { shortest / 2 } else { 0 };
        Some(Box::new(Self {
            round_trip,
            stream,
            draws: SAMPLES,
            shortest,
            way_back,
            current: (0, 0),
            last_arrival: 0,
            reuses: 0.0,
            lasted: 1.0,
        }))
    }

    pub fn way_back(&self) -> Time {
        self.way_back
    }

    pub fn last_arrival(&self) -> Time {
        self.last_arrival
    }

    fn draw(&mut self) -> Draw {
        self.draws += 1;
        self.stream.and(self.draws)
    }

    /// When something that is sent now arrives.
    pub fn arrival(&mut self, now: Time) -> Time {
        if now < self.current.1 {
            self.reuses += 1.0;
        } else {
            let density = self.reuses / self.lasted;
            let sends_covered = |delay: Time| 1.0 + density * delay as f64;
            let mut delay = 0;
            for _ in 0..TRIES_MAX {
                let draw = self.draw();
                delay = self.round_trip.sample(draw);
                if draw.and(1).uniform() * sends_covered(delay) <= sends_covered(self.shortest) {
                    break;
                }
            }
            let lasts = delay.max(self.shortest).max(1);
            self.current = (delay, now + lasts);
            (self.reuses, self.lasted) = (self.reuses * MEMORY, self.lasted * MEMORY + lasts as f64);
        }
        self.last_arrival = self.last_arrival.max(now + self.current.0.saturating_sub(self.way_back));
        self.last_arrival
    }
}
