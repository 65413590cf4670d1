//! The subscriptions of one queue that are in line for a delivery, linked through the subscriptions themselves.

use super::consume::Subscription;
use crate::engine::port::SubscriptionId;

const NOBODY: SubscriptionId = SubscriptionId::MAX;

pub struct Turns {
    first: SubscriptionId,
    last: SubscriptionId,
}

/// One subscription's part of the line.
#[derive(Clone, Copy, Default)]
pub struct TurnLink {
    in_line: bool,
    behind: SubscriptionId,
}

impl Turns {
    pub const EMPTY: Self = Self { first: NOBODY, last: NOBODY };

    pub fn is_empty(&self) -> bool {
        self.first == NOBODY
    }

    /// Puts a subscription at the back, unless it is in line already.
    #[inline(always)]
    pub fn join(&mut self, subscriptions: &mut [Subscription], id: SubscriptionId) {
        let link = &mut subscriptions[id as usize].link;
        if link.in_line {
            return;
        }
        *link = TurnLink { in_line: true, behind: NOBODY };
        match self.is_empty() {
            true => self.first = id,
            false => subscriptions[self.last as usize].link.behind = id,
        }
        self.last = id;
    }

    /// How many more messages the subscriptions in line have room for, counted up to `most`.
    pub fn free_slots(&self, subscriptions: &[Subscription], most: u64) -> u64 {
        let (mut free, mut id) = (0, self.first);
        while let Some(subscription) = subscriptions.get(id as usize).filter(|_| free < most) {
            free += subscription.free_slots();
            id = subscription.link.behind;
        }
        free.min(most)
    }

    /// Takes the next subscription that has room out of the line. Those that a message finds full lose their place.
    #[inline(always)]
    pub fn next(&mut self, subscriptions: &mut [Subscription]) -> Option<SubscriptionId> {
        while let Some(subscription) = subscriptions.get_mut(self.first as usize) {
            let id = std::mem::replace(&mut self.first, subscription.link.behind);
            subscription.link.in_line = false;
            if subscription.has_room() {
                return Some(id);
            }
        }
        None
    }
}
