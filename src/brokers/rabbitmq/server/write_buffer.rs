//! The persistent messages that a classic queue has not yet written to disk, which a kill of the broker loses.

use std::collections::BTreeSet;

use super::ready::Entry;
use crate::base::time::{SECOND, Time};
use crate::engine::port::MessageId;

/// The queue writes once it has been idle for this long.
const IDLE_BEFORE_WRITE: Time = SECOND;
/// It also writes once it has buffered so many messages.
const MESSAGES_MAX: usize = 4096;

#[derive(Default)]
pub struct WriteBuffer {
    messages: Vec<MessageId>,
    /// When the first of them came. An older copy of the same message is on disk.
    since: Time,
    last_active: Time,
}

impl WriteBuffer {
    pub fn note_activity(&mut self, now: Time) {
        if now - std::mem::replace(&mut self.last_active, now) >= IDLE_BEFORE_WRITE {
            self.messages.clear();
        }
    }

    /// To confirm a message, the queue writes it and all that came before it.
    pub fn add(&mut self, now: Time, message: MessageId, is_confirmed: bool) {
        if self.messages.is_empty() {
            self.since = now;
        }
        self.messages.push(message);
        if is_confirmed || self.messages.len() == MESSAGES_MAX {
            self.messages.clear();
        }
    }

    /// Returns a test of whether an entry is unwritten at `now`.
    pub fn unwritten(&mut self, now: Time) -> impl Fn(&Entry) -> bool + use<> {
        self.note_activity(now);
        let (messages, since) = (BTreeSet::from_iter(self.messages.iter().copied()), self.since);
        move |entry| entry.enqueued >= since && messages.contains(&{ entry.envelope.message })
    }

    pub fn clear(&mut self) {
        self.messages.clear();
    }
}
