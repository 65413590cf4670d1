//! The deliveries that wait in one instance for a thread.

use std::collections::VecDeque;

use super::fleet::Delivery;

#[derive(Default)]
pub struct Inbox {
    /// In the order of the consumer's `from`.
    by_source: Vec<VecDeque<Delivery>>,
    length: usize,
    /// The source whose turn it is.
    turn: usize,
}

impl Inbox {
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn push(&mut self, source: usize, delivery: Delivery) {
        if source >= self.by_source.len() {
            self.by_source.resize_with(source + 1, VecDeque::new);
        }
        self.by_source[source].push_back(delivery);
        self.length += 1;
    }

    pub fn pop(&mut self, in_order: bool) -> Option<Delivery> {
        self.length = self.length.checked_sub(1)?;
        let mut source = if in_order { 0 } else { self.turn };
        loop {
            if source >= self.by_source.len() {
                source = 0;
            }
            if let Some(delivery) = self.by_source[source].pop_front() {
                self.turn = source + 1;
                return Some(delivery);
            }
            source += 1;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Delivery> {
        self.by_source.iter().flatten()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Delivery> + use<> {
        std::mem::take(self).by_source.into_iter().flatten()
    }
}
