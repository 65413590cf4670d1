//! What clients and a broker say to each other, and the line that carries it.

use std::collections::VecDeque;

use super::jitter::VaryingDelay;
use super::metrics::Recorder;
use super::metrics::ledger::Loss;
use crate::base::time::{NEVER, Time};

/// A message's place in the ledger. It is reused once no copy of the message is left.
pub type MessageId = u32;
/// Numbered from 0 in the order of subscribing, and never reused, so a late ack cannot settle another's delivery.
pub type SubscriptionId = u32;

/// The receipt of a delivery that the broker has already forgotten.
pub const NO_RECEIPT: u32 = u32::MAX;

/// One copy of a message, with the headers that change on its way.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    pub message: MessageId,
    /// The retries so far that went through the broker.
    pub retries: u16,
    /// The pipeline stages that this copy has passed.
    pub stage: u8,
    /// The failed deliveries that RabbitMQ 4.3 carries along with a dead letter.
    pub failures: u8,
}

impl Envelope {
    pub fn new(message: MessageId) -> Self {
        Self { message, retries: 0, stage: 0, failures: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Command {
    /// `count` messages with consecutive ids, so that a large burst in flight takes no room.
    Publish {
        producer: u32,
        first: MessageId,
        count: u32,
    },
    /// A consumer sends a message on, over the connection of `subscription`.
    Republish {
        subscription: SubscriptionId,
        envelope: Envelope,
        to: Onward,
    },
    Subscribe {
        subscription: SubscriptionId,
        consumer: u32,
        instance: u32,
        lane: u32,
    },
    Settle {
        subscription: SubscriptionId,
        receipt: u32,
        outcome: Settlement,
    },
    /// Stops deliveries, but leaves the unacked ones with the consumer.
    /// `closing` says that a `Close` follows at the same instant.
    Cancel {
        subscription: SubscriptionId,
        closing: bool,
    },
    /// The channel is gone, and the broker takes back what was unacked.
    Close {
        subscription: SubscriptionId,
    },
    /// Sent only to a client library that fetches for itself.
    Control {
        subscription: SubscriptionId,
        control: Control,
    },
}

impl Command {
    /// The copies of messages that it carries.
    pub fn copies(&self) -> u64 {
        match self {
            Self::Publish { count, .. } => (*count).into(),
            Self::Republish { .. } => 1,
            _ => 0,
        }
    }

    /// The broker never gets it.
    pub fn lose(self, recorder: &mut Recorder, loss: Loss) {
        match self {
            Self::Publish { first, count, .. } => (first..first + count).for_each(|id| recorder.lose(id, loss)),
            Self::Republish { envelope, .. } => recorder.lose(envelope.message, loss),
            _ => {}
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Fetch no more, deliver what has been fetched, and then send [`Notice::Drained`].
    Drain,
    /// Deliver nothing until `Resume`, but stay in the group.
    Pause,
    Resume,
}

#[derive(Clone, Copy, Debug)]
pub enum Onward {
    /// The tail of the subscription's own lane.
    Tail,
    /// The same, through the delayed-message exchange or a retry topic.
    Delayed(Time),
    Queue {
        queue: u32,
        ttl: Time,
    },
    /// With the consumer's routing key.
    Exchange(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    Ack,
    /// `basic.nack` with requeue.
    Nack,
    /// `basic.reject` with requeue.
    Requeue,
    /// `basic.reject` without requeue.
    Reject,
    /// The same, as one trip through a retry loop that the consumer counts. On Kafka it is a seek that counts.
    RejectToRetry,
    /// Handed back unworked by a consumer that is stopping.
    GiveBack,
}

#[derive(Clone, Copy, Debug)]
pub enum Notice {
    /// The envelope is a copy of its own, which the client releases when it has done with it.
    Deliver { subscription: SubscriptionId, receipt: u32, envelope: Envelope },
    /// The broker has ended the subscription, and has taken back what was unacked.
    Closed { subscription: SubscriptionId },
    /// The deliveries so far make up a batch, which waits for no more.
    EndOfBatch { subscription: SubscriptionId },
    /// The answer to [`Control::Drain`].
    Drained { subscription: SubscriptionId },
    /// Sent only to a producer with an outbox: every queue has taken its message of this number.
    Confirm { producer: u16, number: u32 },
}

/// One direction of the network. Nothing overtakes, even when the delay shrinks.
#[derive(Debug)]
pub struct DelayLine<T> {
    pub delay: Time,
    /// Decides in place of `delay`.
    pub jitter: Option<Box<VaryingDelay>>,
    next_due: Time,
    /// Kept apart from the rest, because a short line seldom holds a second.
    first: Option<T>,
    rest: VecDeque<(Time, T)>,
}

impl<T: Copy> DelayLine<T> {
    pub fn new() -> Self {
        Self { delay: 0, jitter: None, next_due: NEVER, first: None, rest: VecDeque::new() }
    }

    #[inline(always)]
    pub fn send(&mut self, now: Time, item: T) {
        let due = match &mut self.jitter {
            None => now + self.delay,
            Some(jitter) => jitter.arrival(now),
        };
        if self.next_due == NEVER {
            (self.next_due, self.first) = (due, Some(item));
        } else {
            self.rest.push_back((due, item));
        }
    }

    /// By when all that has been sent so far will have arrived.
    pub fn last_arrival(&self, now: Time) -> Time {
        self.jitter.as_ref().map_or(now + self.delay, |jitter| jitter.last_arrival().max(now))
    }

    pub fn next_due(&self) -> Time {
        self.next_due
    }

    pub fn first(&self) -> &Option<T> {
        &self.first
    }

    #[inline(always)]
    pub fn drop_first(&mut self) {
        if self.rest.is_empty() {
            (self.next_due, self.first) = (NEVER, None);
        } else {
            self.move_up();
        }
    }

    fn move_up(&mut self) {
        if let Some((due, next)) = self.rest.pop_front() {
            (self.next_due, self.first) = (due.max(self.next_due), Some(next));
            crate::base::growth::give_back_room(&mut self.rest);
        }
    }

    #[inline(always)]
    pub fn receive(&mut self) -> Option<T> {
        let item = self.first;
        self.drop_first();
        item
    }

    pub fn retain(&mut self, wanted: impl Fn(&T) -> bool) {
        self.rest.retain(|entry| wanted(&entry.1));
        if self.first.as_ref().is_some_and(|first| !wanted(first)) {
            self.receive();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        self.rest.len() + usize::from(self.first.is_some())
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &T> {
        self.first.iter().chain(self.rest.iter().map(|entry| &entry.1))
    }
}

impl<T: Copy> Default for DelayLine<T> {
    fn default() -> Self {
        Self::new()
    }
}
