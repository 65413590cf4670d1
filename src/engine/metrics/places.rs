//! Adds up the time that unfinished messages spend in each place.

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

/// A message keeps its place in three bits.
pub const PLACES_MAX: usize = 8;
const _: () = assert!(MessagePlace::ALL.len() <= PLACES_MAX, "every place must fit its bits");

/// A run holds far fewer messages than fit in so many bits.
const LEVEL_BITS: u32 = 32;

/// Each place is an [`Occupancy`](super::meters::Occupancy) packed into one number, with its level in the low bits.
/// Every message moves four times or more, and a move then costs one addition and one subtraction.
#[derive(Debug, Default)]
pub struct MessageTime {
    /// What a message adds to a place by entering it now: 1 to the level, and minus the present to the offset.
    entry: i128,
    /// A client does not see a message reach a queue, so on a real broker it counts as ready once it is sent.
    pub is_live: bool,
    places: [i128; PLACES_MAX],
}

impl MessageTime {
    pub fn new() -> Self {
        Self { entry: 1, ..Self::default() }
    }

    #[inline]
    pub fn set_clock(&mut self, now: Time) {
        self.entry = 1 - (i128::from(now) << LEVEL_BITS);
    }

    pub fn now(&self) -> Time {
        ((1 - self.entry) >> LEVEL_BITS) as Time
    }

    /// `place` is a [`MessagePlace`] as a number.
    #[inline]
    pub fn enter(&mut self, place: usize) {
        self.places[place % PLACES_MAX] += self.entry;
    }

    #[inline]
    pub fn leave(&mut self, place: usize) {
        self.places[place % PLACES_MAX] -= self.entry;
    }

    pub fn level(&self, place: MessagePlace) -> u64 {
        u64::try_from(self.places[place as usize] as i32).expect("a level never goes below zero")
    }

    /// What would be left of the sum if all its messages left now.
    fn nanos_in(&self, place: MessagePlace) -> i128 {
        (self.places[place as usize] - i128::from(self.level(place)) * self.entry) >> LEVEL_BITS
    }

    pub fn seconds_in(&self, place: MessagePlace) -> f64 {
        let own = |place: MessagePlace| self.nanos_in(place) as f64 / SECOND as f64;
        own(place) + if self.is_live && place == MessagePlace::Ready { own(MessagePlace::Sending) } else { 0.0 }
    }

    pub fn seconds(&self) -> f64 {
        MessagePlace::ALL.into_iter().map(|place| self.nanos_in(place)).sum::<i128>() as f64 / SECOND as f64
    }
}
