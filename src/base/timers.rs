//! Timers that fire in order of time, and at one instant in the order in which they were set.

use std::collections::VecDeque;

use crate::base::time::{NEVER, Time};

/// Identifies one timer. Nothing is ever cancelled: an owner keeps the ticket that it awaits and ignores the others.
pub type Ticket = u64;

pub const NO_TICKET: Ticket = Ticket::MAX;

/// A heap, with four children to a node, that leaves the hole of a fired timer open, because firing one usually sets the next: filling the
/// hole then costs one pass, where the standard heap's pop and push take two.
#[derive(Debug)]
pub struct Timers<T> {
    heap: Vec<Entry<T>>,
    root_fired: bool,
    heap_due: Time,
    /// Timers that were set in the order of their times. They are many in a long wait, and would slow the heap.
    in_order: VecDeque<Entry<T>>,
    in_order_due: Time,
    issued: Ticket,
}

#[derive(Clone, Copy, Debug)]
struct Entry<T> {
    due: Time,
    ticket: Ticket,
    timer: T,
}

impl<T> Entry<T> {
    /// One wide number compares without a branch.
    fn key(&self) -> u128 {
        u128::from(self.due) << 64 | u128::from(self.ticket)
    }
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self {
            heap: Vec::new(),
            root_fired: false,
            heap_due: NEVER,
            in_order: VecDeque::new(),
            in_order_due: NEVER,
            issued: 0,
        }
    }
}

impl<T: Copy> Timers<T> {
    #[inline(always)]
    pub fn set(&mut self, due: Time, timer: T) -> Ticket {
        self.issued += 1;
        self.set_ranked(due, self.issued, timer);
        self.issued
    }

    /// The same, but faster if most such timers have one length, as timeouts do.
    #[inline(always)]
    pub fn set_in_order(&mut self, due: Time, timer: T) -> Ticket {
        if due == NEVER || self.in_order.back().is_some_and(|last| due < last.due) {
            return self.set(due, timer);
        }
        self.issued += 1;
        self.in_order.push_back(Entry { due, ticket: self.issued, timer });
        self.in_order_due = self.in_order_due.min(due);
        self.issued
    }

    /// What the next [`Self::set`] will return.
    pub fn next_ticket(&self) -> Ticket {
        self.issued + 1
    }

    /// The ticket or rank of the timer that fires next.
    pub fn next_rank(&self) -> Ticket {
        let candidates = self.first_in_heap().into_iter().chain(self.in_order.front());
        candidates.min_by_key(|entry| entry.key()).map_or(NO_TICKET, |entry| entry.ticket)
    }

    fn first_in_heap(&self) -> Option<&Entry<T>> {
        self.heap.iter().take(5).skip(self.root_fired.into()).min_by_key(|entry| entry.key())
    }

    /// For owners with a tie rule of their own: the lower `rank` fires first.
    #[inline(always)]
    pub fn set_ranked(&mut self, due: Time, rank: u64, timer: T) {
        let entry = Entry { due, ticket: rank, timer };
        self.heap_due = self.heap_due.min(due);
        let hole = if std::mem::take(&mut self.root_fired) {
            if let [only] = &mut self.heap[..] {
                return *only = entry;
            }
            sink_hole(&mut self.heap)
        } else {
            self.heap.push(entry);
            self.heap.len() - 1
        };
        raise(&mut self.heap, hole, entry);
    }

    pub fn next_due(&self) -> Time {
        self.heap_due.min(self.in_order_due)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<(Ticket, T)> {
        if self.in_order_due <= self.heap_due
            && let Some(&first) = self.in_order.front()
            && (first.due < self.heap_due || self.first_in_heap().is_none_or(|other| first.key() < other.key()))
        {
            self.in_order.pop_front();
            self.in_order_due = self.in_order.front().map_or(NEVER, |entry| entry.due);
            return Some((first.ticket, first.timer));
        }
        if self.root_fired {
            self.close_hole();
        }
        let Entry { ticket, timer, .. } = *self.heap.first()?;
        self.heap_due = match &self.heap[1..] {
            [a, b, c, d, ..] => a.due.min(b.due).min(c.due.min(d.due)),
            few => few.iter().fold(NEVER, |due, entry| due.min(entry.due)),
        };
        self.root_fired = true;
        Some((ticket, timer))
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        self.heap.len() - usize::from(self.root_fired) + self.in_order.len()
    }

    pub fn retain(&mut self, wanted: impl Fn(Ticket, T) -> bool) {
        if self.root_fired {
            self.close_hole();
        }
        self.heap.retain(|entry| wanted(entry.ticket, entry.timer));
        for position in 1..self.heap.len() {
            let entry = self.heap[position];
            raise(&mut self.heap, position, entry);
        }
        self.heap_due = self.heap.first().map_or(NEVER, |entry| entry.due);
        self.in_order.retain(|entry| wanted(entry.ticket, entry.timer));
        self.in_order_due = self.in_order.front().map_or(NEVER, |entry| entry.due);
    }

    fn close_hole(&mut self) {
        self.root_fired = false;
        if let Some(last) = self.heap.pop().filter(|_| !self.heap.is_empty()) {
            let hole = sink_hole(&mut self.heap);
            raise(&mut self.heap, hole, last);
        }
    }
}

/// Moves a hole at the root down to a leaf, where most new timers belong.
#[inline(always)]
fn sink_hole<T: Copy>(heap: &mut [Entry<T>]) -> usize {
    let earlier = |a: (u128, usize), b: (u128, usize)| std::hint::select_unpredictable(b.0 < a.0, b, a);
    let mut hole = 0;
    while let Some([a, b, c, d]) = heap.get(4 * hole + 1..4 * hole + 5) {
        let (left, right) = (earlier((a.key(), 1), (b.key(), 2)), earlier((c.key(), 3), (d.key(), 4)));
        let child = 4 * hole + earlier(left, right).1;
        heap[hole] = heap[child];
        hole = child;
    }
    if let Some([first, others @ ..]) = heap.get(4 * hole + 1..) {
        let mut child = (first.key(), 1);
        for (position, other) in (2..).zip(others) {
            child = earlier(child, (other.key(), position));
        }
        heap[hole] = heap[4 * hole + child.1];
        hole = 4 * hole + child.1;
    }
    hole
}

#[inline(always)]
fn raise<T: Copy>(heap: &mut [Entry<T>], mut hole: usize, entry: Entry<T>) {
    while hole > 0 && entry.key() < heap[(hole - 1) / 4].key() {
        heap[hole] = heap[(hole - 1) / 4];
        hole = (hole - 1) / 4;
    }
    heap[hole] = entry;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Draw;

    #[test]
    fn timers_fire_as_a_sorted_set_would_give_them() {
        let (mut timers, mut sorted) = (Timers::default(), std::collections::BTreeSet::new());
        for step in 0..100_000 {
            let draw = Draw(3).and(step);
            if draw.below(100) < 45 + step / 5000 % 2 * 10 {
                let due = draw.and(0).below(50);
                let set = if draw.and(1).below(2) == 0 { Timers::set } else { Timers::set_in_order };
                sorted.insert((due, set(&mut timers, due, due)));
            } else if step % 1000 == 0 {
                timers.retain(|ticket, _| ticket % 3 > 0);
                sorted.retain(|(_, ticket)| ticket % 3 > 0);
            } else {
                assert_eq!(timers.pop(), sorted.pop_first().map(|(due, ticket)| (ticket, due)));
            }
            assert_eq!(timers.next_due(), sorted.first().map_or(NEVER, |first| first.0));
            assert_eq!(timers.next_rank(), sorted.first().map_or(NO_TICKET, |first| first.1));
        }
    }
}
