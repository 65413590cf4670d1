//! The messages that a consumer remembers having handled.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::base::time::Time;
use crate::engine::metrics::ledger::Message;

/// A message's producer and number, which its forks share.
type Identity = (u16, u32);

#[derive(Default)]
pub struct Dedup {
    /// When, and at which stage of its pipeline.
    succeeded_at: FxHashMap<Identity, (Time, u8)>,
    oldest_first: VecDeque<(Time, Identity)>,
    window: Time,
}

impl Dedup {
    /// The stage at which the message succeeded, if it did so within the window.
    pub fn recall(&self, message: &Message, now: Time, window: Time) -> Option<u8> {
        let &(then, stage) = self.succeeded_at.get(&(message.producer, message.number))?;
        (now - then < window).then_some(stage)
    }

    /// Forgets what has left the window so far, so that a longer one does not bring it back.
    pub fn set_window(&mut self, now: Time, window: Time) {
        while let Some((then, identity)) = self.oldest_first.pop_front_if(|oldest| now - oldest.0 >= self.window) {
            if self.succeeded_at.get(&identity).is_some_and(|latest| latest.0 == then) {
                self.succeeded_at.remove(&identity);
            }
        }
        self.window = window;
    }

    pub fn remember(&mut self, message: &Message, stage: u8, now: Time, window: Time) {
        self.set_window(now, window);
        self.succeeded_at.insert((message.producer, message.number), (now, stage));
        self.oldest_first.push_back((now, (message.producer, message.number)));
    }

    pub fn len(&self) -> usize {
        self.oldest_first.len()
    }
}
