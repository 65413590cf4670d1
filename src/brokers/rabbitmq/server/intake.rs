//! How a queue takes publishes in: paced by `queue_rate`, and refused when it is full.

use std::collections::VecDeque;

use super::ready::Entry;
use crate::base::growth::extra_room;
use crate::base::time::{MICROSECOND, NEVER, Time};
use crate::scenario::{Queue, Scenario};

/// How long a quorum queue's "full" takes to reach its publishers: about one commit to its log.
const REFUSAL_LAG: Time = 500 * MICROSECOND;
/// A connection hands the broker publishes in windows of this many, and a window that has begun gets in.
const CREDIT_WINDOW: u64 = 400;

/// The connection that a publish came over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Publisher {
    Producer(u32),
    /// A producer that waits for confirms.
    Outbox(u32),
    /// The instances of a consumer share one line here.
    Consumer(u32),
    DelayedExchange,
    Replay,
}

impl Publisher {
    /// Whether the broker owes it a confirm for each publish.
    pub fn asks_for_confirms(self, scenario: &Scenario) -> bool {
        match self {
            Self::Producer(producer) => scenario.producers[producer as usize].confirm,
            Self::Outbox(_) | Self::Consumer(_) | Self::Replay => true,
            Self::DelayedExchange => false,
        }
    }

    pub fn unconfirmed(self) -> Self {
        if let Self::Outbox(producer) = self { Self::Producer(producer) } else { self }
    }
}

/// The publishes that wait for a queue, each in its own connection. The connections take turns.
///
/// Until it is taken in, an entry's `enqueued` is when it reached the broker and its `deadline` is its own TTL.
#[derive(Debug, Default)]
pub struct Intake {
    connections: VecDeque<(Publisher, VecDeque<Entry>)>,
    pub free_at: Time,
}

impl Intake {
    pub fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    pub fn push(&mut self, sender: Publisher, entry: Entry) {
        let Some((_, waiting)) = self.connections.iter_mut().find(|connection| connection.0 == sender) else {
            return self.connections.push_back((sender, VecDeque::from([entry])));
        };
        if waiting.len() == waiting.capacity() {
            waiting.reserve_exact(extra_room(waiting.len()));
        }
        waiting.push_back(entry);
    }

    pub fn pop(&mut self) -> Option<(Publisher, Entry)> {
        let (sender, mut waiting) = self.connections.pop_front()?;
        let entry = waiting.pop_front()?;
        // A large burst moves from here into the queue, and must not take up room in both.
        if waiting.capacity() - waiting.len() > 2 * extra_room(waiting.len()).max(1 << 16) {
            waiting.shrink_to_fit();
        }
        if !waiting.is_empty() {
            self.connections.push_back((sender, waiting));
        }
        Some((sender, entry))
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Entry> + use<> {
        std::mem::take(&mut self.connections).into_iter().flat_map(|connection| connection.1)
    }

    /// Takes out the publishes of the connections that are `unwanted`.
    pub fn take_from(&mut self, unwanted: impl Fn(Publisher) -> bool) -> Vec<Entry> {
        let (gone, kept): (VecDeque<_>, _) =
            std::mem::take(&mut self.connections).into_iter().partition(|it| unwanted(it.0));
        self.connections = kept;
        gone.into_iter().flat_map(|connection| connection.1).collect()
    }

    pub fn length(&self) -> u64 {
        self.connections.iter().map(|connection| connection.1.len() as u64).sum()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.connections.iter().flat_map(|connection| &connection.1)
    }
}

/// A quorum queue's `reject-publish`. It refuses only once it is over its limit, and publishes in flight still get in.
#[derive(Debug)]
pub struct LateRefusal {
    /// When the queue went over its limit.
    full_since: Time,
    last_arrival: Time,
    /// The publishes taken since the last pause between arrivals.
    burst: u64,
}

impl Default for LateRefusal {
    fn default() -> Self {
        Self { full_since: NEVER, last_arrival: 0, burst: 0 }
    }
}

impl LateRefusal {
    pub fn refuses(&mut self, arrived: Time) -> bool {
        if arrived > self.last_arrival + REFUSAL_LAG {
            self.burst = 0;
        }
        self.last_arrival = arrived;
        let in_flight = || arrived < self.full_since + REFUSAL_LAG && !self.burst.is_multiple_of(CREDIT_WINDOW);
        let refused = self.full_since != NEVER && !in_flight();
        self.burst += u64::from(!refused);
        refused
    }

    /// It accepts again at 80% of its limits.
    pub fn follow(&mut self, now: Time, queue: &Queue, length: u64, bytes: u64) {
        let four_fifths = |limit: u64| (u128::from(limit) * 4 / 5) as u64;
        if length > queue.max_length || bytes > queue.max_bytes {
            self.full_since = self.full_since.min(now);
        } else if length <= four_fifths(queue.max_length) && bytes <= four_fifths(queue.max_bytes) {
            if self.full_since != NEVER {
                self.burst = 0;
            }
            self.full_since = NEVER;
        }
    }
}
