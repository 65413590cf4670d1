//! Adds up the time that unfinished messages spend in each place.

use super::meters::Occupancy;
use crate::base::time::{SECOND, Time};

/// Where a message is, by the latest thing that happened to any copy of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessagePlace {
    Sending,
    Ready,
    Prefetched,
    Processing,
    Calling,
    Retrying,
    Delayed,
}

impl MessagePlace {
    pub const ALL: [Self; 7] =
        [Self::Sending, Self::Ready, Self::Prefetched, Self::Processing, Self::Calling, Self::Retrying, Self::Delayed];
}

#[derive(Debug, Default)]
pub struct MessageTime {
    /// The ledger's clock, so that each of its verbs need not be told the time.
    pub now: Time,
    /// A client does not see a message reach a queue, so on a real broker it counts as ready once it is sent.
    pub is_live: bool,
    places: [Occupancy; MessagePlace::ALL.len()],
}

impl MessageTime {
    pub fn add(&mut self, place: MessagePlace, change: i64) {
        self.places[place as usize].add(change, self.now);
    }

    pub fn level(&self, place: MessagePlace) -> u64 {
        self.places[place as usize].level as u64
    }

    pub fn seconds_in(&self, place: MessagePlace) -> f64 {
        let own = |place: MessagePlace| self.places[place as usize].integral(self.now);
        own(place) + if self.is_live && place == MessagePlace::Ready { own(MessagePlace::Sending) } else { 0.0 }
    }

    pub fn seconds(&self) -> f64 {
        self.places.iter().map(|place| place.exact_integral(self.now)).sum::<i128>() as f64 / SECOND as f64
    }
}
