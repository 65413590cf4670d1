//! The ready messages of one queue, in the order in which RabbitMQ would take them.

use std::collections::{BTreeMap, VecDeque};

use crate::base::growth::{extra_room, give_back_room};
use crate::base::time::{NEVER, Time};
use crate::engine::metrics::ledger::Ledger;
use crate::engine::port::Envelope;
use crate::scenario::{Queue, Scenario, Version};

/// A 4.2 quorum queue takes this many high-priority messages for each normal one.
const HIGH_PER_NORMAL: u8 = 2;

/// A message in a queue. It is packed because a backlog holds millions.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub struct Entry {
    pub envelope: Envelope,
    pub route: u32,
    pub enqueued: Time,
    pub deadline: Time,
}

/// An entry that has left the queue at least once.
#[derive(Clone, Copy, Debug)]
pub struct Taken {
    pub entry: Entry,
    /// The returns that count towards the delivery limit.
    pub failures: u32,
    /// Its place in the order of first deliveries, which is where a classic queue puts it back.
    pub place: u64,
}

#[derive(Debug, Default)]
struct Priority {
    returned: BTreeMap<u64, Taken>,
    fresh: VecDeque<Entry>,
}

impl Priority {
    fn head(&self) -> Option<&Entry> {
        if self.returned.is_empty() {
            self.fresh.front()
        } else {
            self.returned.values().next().map(|taken| &taken.entry)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    Classic,
    /// Returned messages come first, in order of return. So do those of the other quorum orders.
    Quorum,
    TwoToOne,
    /// Each priority's head can expire.
    Strict,
}

#[derive(Debug)]
pub struct Ready {
    /// Messages that have a prefetch slot and wait only for `queue_rate`. No returned message overtakes them.
    assigned: VecDeque<Taken>,
    /// The highest priority in use. A quorum queue keeps all its returned messages here.
    top: Priority,
    /// The other priorities in use, lowest first.
    lower: Vec<Priority>,
    /// The level of each producer's messages. Empty if there is one level.
    level_of: Vec<u8>,
    order: Order,
    /// Counts takings from the fresh messages, for the two-to-one order.
    turn: u8,
    places: u64,
    pub length: u64,
}

impl Ready {
    pub fn new(queue: &Queue, scenario: &Scenario) -> Self {
        let order = match (queue.quorum, scenario.broker.version) {
            (false, _) => Order::Classic,
            (true, Version::V3_13) => Order::Quorum,
            (true, Version::V4_2) => Order::TwoToOne,
            (true, Version::V4_3) => Order::Strict,
        };
        let effective = |priority: Option<u8>| match order {
            Order::Classic => priority.unwrap_or(0).min(queue.max_priority),
            Order::Quorum => 0,
            Order::TwoToOne => u8::from(priority.unwrap_or(0) >= 5),
            Order::Strict => priority.unwrap_or(4).min(31),
        };
        let priorities = || scenario.producers.iter().map(|producer| effective(producer.priority));
        let in_use = Vec::from_iter(priorities().collect::<std::collections::BTreeSet<u8>>());
        let level = |priority| in_use.partition_point(|&lower| lower < priority) as u8;
        Self {
            assigned: VecDeque::new(),
            top: Priority::default(),
            lower: in_use[1..].iter().map(|_| Priority::default()).collect(),
            level_of: if in_use.len() > 1 { priorities().map(level).collect() } else { Vec::new() },
            order,
            turn: 0,
            places: 0,
            length: 0,
        }
    }

    fn level_for(&mut self, entry: &Entry, ledger: &Ledger) -> &mut Priority {
        if self.lower.is_empty() {
            return &mut self.top;
        }
        self.level_mut(self.level_of[usize::from(ledger[entry.envelope.message].producer)].into())
    }

    fn level_mut(&mut self, level: usize) -> &mut Priority {
        self.lower.get_mut(level).unwrap_or(&mut self.top)
    }

    fn levels(&self) -> impl Iterator<Item = &Priority> {
        self.lower.iter().chain([&self.top])
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry, ledger: &Ledger) {
        self.length += 1;
        let fresh = &mut self.level_for(&entry, ledger).fresh;
        if fresh.len() == fresh.capacity() {
            fresh.reserve_exact(extra_room(fresh.len()));
        }
        fresh.push_back(entry);
    }

    pub fn put_back(&mut self, taken: Taken, ledger: &Ledger) {
        self.length += 1;
        if self.order == Order::Classic {
            self.level_for(&taken.entry, ledger).returned.insert(taken.place, taken);
        } else {
            self.places += 1;
            self.top.returned.insert(self.places, taken);
        }
    }

    /// Fixes the order of the next `count` messages.
    pub fn assign(&mut self, count: u64, ledger: &Ledger) {
        while (self.assigned.len() as u64) < count
            && let Some(taken) = self.pop_from(self.next_level(ledger))
        {
            self.assigned.push_back(taken);
            self.length += 1;
        }
    }

    /// The slots that messages were assigned to may have gone, so they count as returned.
    pub fn unassign(&mut self, ledger: &Ledger) {
        while let Some(taken) = self.pop_assigned() {
            self.put_back(taken, ledger);
        }
    }

    fn pop_assigned(&mut self) -> Option<Taken> {
        self.assigned.pop_front().inspect(|_| self.length -= 1)
    }

    /// Takes an entry that is delivered without waiting.
    pub fn pass_through(&mut self, entry: Entry) -> Taken {
        self.places += 1;
        self.turn = if self.turn == HIGH_PER_NORMAL { 0 } else { self.turn + 1 };
        Taken { entry, failures: entry.envelope.failures.into(), place: self.places }
    }

    fn next_level(&self, ledger: &Ledger) -> usize {
        let (Some(normal), high) = (self.lower.first(), &self.top) else { return 0 };
        if self.order == Order::TwoToOne
            && self.turn == HIGH_PER_NORMAL
            && high.returned.is_empty()
            && let (Some(normal), Some(high)) = (normal.head(), high.head())
        {
            // A normal message never overtakes an older high one.
            let age = |entry: &Entry| (entry.enqueued, ledger[entry.envelope.message].version());
            return usize::from(age(high) < age(normal));
        }
        let occupied = |level: &Priority| level.head().is_some();
        if occupied(high) { self.lower.len() } else { self.lower.iter().rposition(occupied).unwrap_or(0) }
    }

    fn pop_from(&mut self, level: usize) -> Option<Taken> {
        let level = self.level_mut(level);
        give_back_room(&mut level.fresh);
        let taken = match level.returned.is_empty() {
            true => level.fresh.pop_front().map(|entry| self.pass_through(entry))?,
            false => level.returned.pop_first()?.1,
        };
        self.length -= 1;
        Some(taken)
    }

    pub fn pop(&mut self, ledger: &Ledger) -> Option<Taken> {
        self.pop_assigned().or_else(|| self.pop_from(self.next_level(ledger)))
    }

    /// Whether there are no priorities, and no returned or assigned messages to go first.
    pub fn is_one_line(&self) -> bool {
        self.lower.is_empty() && self.top.returned.is_empty() && self.assigned.is_empty()
    }

    /// A shortcut for [`Self::pop`] while [`Self::is_one_line`].
    #[inline(always)]
    pub fn pop_fresh(&mut self) -> Option<Taken> {
        let entry = *self.top.fresh.front()?;
        self.top.fresh.pop_front();
        give_back_room(&mut self.top.fresh);
        self.length -= 1;
        Some(self.pass_through(entry))
    }

    /// The first deadline that the queue would notice, and its level unless it is assigned. Only a head can expire.
    pub fn next_deadline(&self, ledger: &Ledger) -> (Time, Option<usize>) {
        if let Some(taken) = self.assigned.front() {
            return (taken.entry.deadline, None);
        }
        let deadline = |level: usize| {
            (self.lower.get(level).unwrap_or(&self.top).head().map_or(NEVER, |entry| entry.deadline), Some(level))
        };
        match self.order {
            Order::Strict => (0..=self.lower.len()).map(deadline).min().unwrap_or((NEVER, None)),
            _ => deadline(self.next_level(ledger)),
        }
    }

    pub fn pop_expired(&mut self, now: Time, ledger: &Ledger) -> Option<Taken> {
        match self.next_deadline(ledger) {
            (deadline, _) if deadline > now => None,
            (_, Some(level)) => self.pop_from(level),
            (_, None) => self.pop_assigned(),
        }
    }

    /// Takes out the entries that are `unwanted`, and leaves the others in order.
    pub fn extract(&mut self, unwanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let mut extracted = Vec::new();
        let mut keeps = |entry: &Entry| {
            !unwanted(entry) || {
                if extracted.len() == extracted.capacity() {
                    extracted.reserve_exact(extra_room(extracted.len()));
                }
                extracted.push(*entry);
                false
            }
        };
        self.assigned.retain(|taken| keeps(&taken.entry));
        for level in self.lower.iter_mut().chain([&mut self.top]) {
            level.returned.retain(|_, taken| keeps(&taken.entry));
            level.fresh.retain(&mut keeps);
            give_back_room(&mut level.fresh);
        }
        self.length -= extracted.len() as u64;
        extracted
    }

    /// When the oldest message was enqueued.
    pub fn oldest(&self) -> Option<Time> {
        let candidates = self.levels().flat_map(|level| {
            let returned = if self.order == Order::Classic { 1 } else { usize::MAX };
            level.returned.values().take(returned).map(|taken| &taken.entry).chain(level.fresh.front())
        });
        candidates.chain(self.assigned.iter().map(|taken| &taken.entry)).map(|entry| entry.enqueued).min()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let waiting =
            self.levels().flat_map(|level| level.returned.values().map(|taken| &taken.entry).chain(&level.fresh));
        self.assigned.iter().map(|taken| &taken.entry).chain(waiting)
    }
}
