//! Gives every message exactly one fate, however many copies of it are about.

use std::num::NonZeroU16;

use rustc_hash::FxHashMap;

use super::meters::decrement;
use super::originals::Originals;
use super::places::{MessagePlace, MessageTime, PLACES_MAX};

use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::engine::port::MessageId;

/// The memory of a run, counted in messages that wait in a queue. It is about 2.5 GB.
pub const HELD_MAX: usize = 40_000_000;
/// How many such messages a subscription counts as.
pub const SUBSCRIPTION_WEIGHT: usize = 6;
/// The limit on [`Ledger::spare_copies`].
pub const COPIES_MAX: usize = 10_000_000;

const NO_KEY: u32 = u32::MAX;
const NOBODY: NonZeroU16 = NonZeroU16::MAX;

/// Why a copy of a message went for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Rejected,
    Expired,
    Maxlen,
    DeliveryLimit,
    Cycle,
    Unroutable,
    Refused,
    Swallowed,
    AutoAck,
    Restart,
    Purged,
    QueueExpired,
    Retention,
    /// Gone from a real broker for no reason that a client could see.
    Unexplained,
    /// A group's offset moved past it before it was handled.
    Skipped,
    /// A real broker never confirmed it.
    Unconfirmed,
}

impl Loss {
    pub const NAMES: [&str; 16] = [
        "rejected",
        "expired",
        "maxlen",
        "delivery_limit",
        "cycle",
        "unroutable",
        "refused",
        "swallowed",
        "auto_ack",
        "restart",
        "purged",
        "queue_expired",
        "retention",
        "unexplained",
        "skipped",
        "unconfirmed",
    ];
    /// The first so many are also the reasons for dead-lettering.
    pub const DEATHS: usize = 4;

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Unfinished,
    Succeeded,
    Parked,
    /// An index into [`Loss::NAMES`].
    Lost(usize),
}

/// How many messages have each fate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fates {
    pub unfinished: u64,
    pub succeeded: u64,
    pub parked: u64,
    pub lost_by: [u64; Loss::NAMES.len()],
}

impl Fates {
    pub fn lost(&self) -> u64 {
        self.lost_by.iter().sum()
    }

    fn of(&mut self, fate: Fate) -> &mut u64 {
        match fate {
            Fate::Unfinished => &mut self.unfinished,
            Fate::Succeeded => &mut self.succeeded,
            Fate::Parked => &mut self.parked,
            Fate::Lost(loss) => &mut self.lost_by[loss],
        }
    }
}

/// A message's place in creation order.
pub type MessageVersion = (Time, u16, u32);

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub created: Time,
    /// Counted from 1 for each producer.
    pub number: u32,
    key: u32,
    /// All attempts so far, by any consumer.
    pub attempts: u32,
    /// In units of [`COPY`], the copies that are on their way to a consumer or in its hands. Its place is below that.
    active: u32,
    parked: u16,
    pub producer: u16,
    /// The consumer, counted from 1, which leaves 0 to mark a vacancy in the pool.
    last_tried_by: NonZeroU16,
    /// From the lowest bit: seven flags, four bits for the latest loss of a copy, and the pipeline stages passed.
    marks: u16,
}

const _: () = assert!(size_of::<Option<Message>>() == 32);

const COPY: u32 = PLACES_MAX as u32;

const POISON: u16 = 1;
const SUCCEEDED: u16 = 2;
const RETRYING: u16 = 4;
/// The ledger may have more on it in other tables, to clear when it goes.
const HAS_RECORDS: u16 = 8;
/// It fell in some consumer's own poison share.
const FOUND_POISON: u16 = 16;
const LOOPING: u16 = 32;
/// Its place in the ledger stays, even with no copy left.
const PINNED: u16 = 64;
const LOSS_SHIFT: u32 = 7;
const STAGE_SHIFT: u32 = 11;
const LOSS_MASK: u16 = (1 << (STAGE_SHIFT - LOSS_SHIFT)) - 1;

const _: () = assert!(Loss::NAMES.len() <= LOSS_MASK as usize + 1, "every loss must fit its bits");
const _: () = assert!(Loss::Unconfirmed as usize + 1 == Loss::NAMES.len(), "every loss must have a name");

impl Message {
    pub fn new(created: Time, producer: usize, number: u32, key: Option<u32>, poison: bool) -> Self {
        Self {
            created,
            number,
            key: key.unwrap_or(NO_KEY),
            attempts: 0,
            active: COPY,
            parked: 0,
            producer: producer as u16,
            last_tried_by: NOBODY,
            marks: if poison { POISON } else { 0 },
        }
    }

    pub fn key(&self) -> Option<u32> {
        (self.key != NO_KEY).then_some(self.key)
    }

    pub fn is_poison(&self) -> bool {
        self.marks & POISON != 0
    }

    /// Whether it is poison to no consumer that has tried it.
    pub fn is_healthy(&self) -> bool {
        self.marks & (POISON | FOUND_POISON) == 0
    }

    pub fn is_retrying(&self) -> bool {
        self.marks & RETRYING != 0
    }

    pub fn place(&self) -> MessagePlace {
        MessagePlace::ALL[(self.active % COPY) as usize]
    }

    #[inline(always)]
    fn move_to(&mut self, place: MessagePlace, time: &mut MessageTime) {
        if self.marks & SUCCEEDED == 0 && self.active >= COPY {
            time.leave(self.active as usize);
            time.enter(place as usize);
        }
        self.active = self.active / COPY * COPY + place as u32;
    }

    pub fn version(&self) -> MessageVersion {
        (self.created, self.producer, self.number)
    }

    pub fn fate(&self) -> Fate {
        match (self.marks & SUCCEEDED, self.active / COPY, self.parked) {
            (SUCCEEDED, ..) => Fate::Succeeded,
            (_, 1.., _) => Fate::Unfinished,
            (_, _, 1..) => Fate::Parked,
            _ => Fate::Lost((self.marks >> LOSS_SHIFT & LOSS_MASK).into()),
        }
    }

    /// Whether it has yet to succeed at this stage of its pipeline.
    pub fn awaits(&self, stage: u8) -> bool {
        self.marks & SUCCEEDED == 0 && u16::from(stage) >= self.marks >> STAGE_SHIFT
    }

    fn stop_retrying(&mut self, retrying: &mut [u64]) {
        if self.marks & RETRYING != 0 {
            self.marks &= !RETRYING;
            retrying[usize::from(self.last_tried_by.get() - 1)] -= 1;
        }
    }

    /// The copies that exist anywhere.
    pub fn copies(&self) -> u64 {
        u64::from(self.active / COPY) + u64::from(self.parked)
    }
}

/// For each producer, its healthy messages from one span of time that are lost and that are parked.
#[derive(Debug)]
pub struct Dropped {
    created: std::ops::Range<Time>,
    pub lost: Vec<u64>,
    pub parked: Vec<u64>,
}

impl Dropped {
    pub fn new(created: std::ops::Range<Time>, producers: usize) -> Self {
        Self { created, lost: vec![0; producers], parked: vec![0; producers] }
    }
}

/// Tells apart the further places that one publish by a consumer reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branch {
    /// By its position in the consumer's `to`.
    Listed(usize),
    /// By its position among those that an exchange or a topic leads to.
    Routed(usize),
}

#[derive(Debug, Default)]
pub struct Ledger {
    messages: Pool<Message>,
    /// The consumers, other than the last, that have tried a message.
    earlier_consumers: FxHashMap<MessageId, Vec<NonZeroU16>>,
    /// By id, how many reasons there are to pin a message that is marked as pinned.
    pins: Vec<u32>,
    /// The messages in outboxes, each with its forks. An outbox holds one copy of each.
    outboxed: FxHashMap<MessageId, Vec<MessageId>>,
    /// The forks that consumers have made of a message, each with its stage and where it went. They are pinned.
    sent_on: FxHashMap<MessageId, Vec<(u8, Branch, MessageId)>>,
    pub originals: Option<Box<Originals>>,
    /// Those created, and those forked for a further queue.
    pub total: u64,
    pub fates: Fates,
    pub time: MessageTime,
    /// How many of the parked and of the lost were not poison.
    pub healthy_parked: u64,
    pub healthy_lost: u64,
    /// The same for each span of time that has latencies of its own.
    pub dropped: Vec<Dropped>,
    pub unfinished_peak: u64,
    /// For each consumer, the messages that await its next attempt.
    pub retrying: Vec<u64>,
    /// How much of [`HELD_MAX`] the rest of the run takes up.
    pub reserved: usize,
    /// The records in the buffers of Kafka's and RocketMQ's client libraries.
    pub fetched: usize,
    /// It stays set, because a burst or a poll that found no room has been cut short.
    was_full: bool,
}

impl std::ops::Index<MessageId> for Ledger {
    type Output = Message;

    #[inline]
    fn index(&self, id: MessageId) -> &Message {
        &self.messages[id as usize]
    }
}

impl Ledger {
    pub fn new(consumers: usize, dropped: Vec<Dropped>, originals: Option<Box<Originals>>) -> Self {
        Self { retrying: vec![0; consumers], dropped, originals, time: MessageTime::new(), ..Self::default() }
    }

    /// How many messages still have a copy.
    pub fn held(&self) -> usize {
        self.messages.len()
    }

    /// The memory that it takes, counted in messages. A place in it is never given back.
    pub fn weight(&self) -> usize {
        let originals = self.originals.as_ref().map_or(0, |originals| originals.held());
        self.id_limit() + 4 * self.outboxed.len() + 2 * self.sent_on.len() + originals / 2 + self.fetched
    }

    /// Whether the run is out of memory, so that it is sure to be stopped and nothing more need be created.
    pub fn is_full(&mut self) -> bool {
        self.was_full |= self.weight() + self.reserved > HELD_MAX;
        self.was_full
    }

    /// The key of every message that has a copy or may get one again.
    pub fn keys(&self) -> impl Iterator<Item = u32> {
        self.messages.iter().filter_map(|(_, message)| message.key())
    }

    /// The copies beyond each message's own and its outbox's.
    pub fn spare_copies(&self) -> usize {
        self.messages().map(|(_, message)| (message.active / COPY).saturating_sub(2) as usize).sum()
    }

    /// Every message that still has a copy.
    pub fn messages(&self) -> impl Iterator<Item = (MessageId, &Message)> {
        self.messages.iter().map(|(id, message)| (id as MessageId, message)).filter(|(_, message)| message.copies() > 0)
    }

    /// One more than the highest id in use.
    pub fn id_limit(&self) -> usize {
        self.messages.index_limit()
    }

    #[inline(always)]
    pub fn open(&mut self, message: Message) -> MessageId {
        let id = self.insert(message);
        if let Some(originals) = &mut self.originals {
            originals.open(id, &message);
            self.messages[id as usize].marks |= HAS_RECORDS;
        }
        id
    }

    #[inline(always)]
    fn insert(&mut self, message: Message) -> MessageId {
        self.total += 1;
        self.fates.unfinished += 1;
        self.time.enter(message.active as usize);
        self.unfinished_peak = self.unfinished_peak.max(self.fates.unfinished);
        self.messages.insert(message) as MessageId
    }

    /// A message with a fate of its own, for a further queue that `id` has reached.
    pub fn fork(&mut self, id: MessageId, stage: u8) -> MessageId {
        let original = self[id];
        let marks = original.marks & (POISON | HAS_RECORDS) | u16::from(stage) << STAGE_SHIFT;
        let fork = self.insert(Message { active: COPY, parked: 0, last_tried_by: NOBODY, marks, ..original });
        self.originals.iter_mut().for_each(|originals| originals.fork(id, fork, self.time.now()));
        fork
    }

    /// The message that stands for `id` in a further place that a consumer sends it to, with a copy for that place. Work that
    /// is done again sends the same forks again, so that they count as duplicates.
    pub fn send_on(&mut self, id: MessageId, stage: u8, branch: Branch) -> MessageId {
        if let Some(&(.., fork)) =
            self.sent_on.get(&id).into_iter().flatten().find(|known| (known.0, known.1) == (stage, branch))
        {
            self.revive(fork);
            return fork;
        }
        let fork = self.fork(id, stage);
        // It ends so only if its channel has closed before the broker has it.
        self.note_loss(fork, Loss::Unconfirmed);
        self.pin(fork);
        self.sent_on.entry(id).or_default().push((stage, branch, fork));
        self.messages[id as usize].marks |= HAS_RECORDS;
        fork
    }

    /// The message that stands for `id` in the `position`-th further place that a publish of it reaches, with a copy for that
    /// place. A message that an outbox sends again gets the same forks again, so that they count as duplicates.
    pub fn branch(&mut self, id: MessageId, position: usize) -> MessageId {
        let fork = match self.outboxed.get(&id).map(|forks| forks.get(position - 1).copied()) {
            None => return self.fork(id, 0),
            Some(Some(fork)) => fork,
            Some(None) => {
                let fork = self.fork(id, 0);
                self.outboxed.entry(id).or_default().push(fork);
                fork
            }
        };
        self.copy(fork);
        fork
    }

    /// The copy that a message is created with becomes its outbox's.
    pub fn enter_outbox(&mut self, id: MessageId) {
        self.outboxed.insert(id, Vec::new());
    }

    /// Returns the messages whose copies the outbox must now release.
    pub fn leave_outbox(&mut self, id: MessageId) -> impl Iterator<Item = MessageId> + use<> {
        self.outboxed.remove(&id).into_iter().flatten().chain([id])
    }

    pub fn copies_in_outboxes(&self) -> u64 {
        self.outboxed.values().map(|forks| 1 + forks.len() as u64).sum()
    }

    /// Adds a copy of a message that has an active one.
    #[inline]
    pub fn copy(&mut self, id: MessageId) {
        self.messages[id as usize].active += COPY;
    }

    /// The same, for a copy that goes to `place`.
    #[inline(always)]
    pub fn copy_to(&mut self, id: MessageId, place: MessagePlace) {
        let message = &mut self.messages[id as usize];
        message.active += COPY;
        message.move_to(place, &mut self.time);
    }

    /// Keeps the message in the ledger after its last copy has gone, because it may turn up again.
    pub fn pin(&mut self, id: MessageId) {
        let index = id as usize;
        if index >= self.pins.len() {
            self.pins.resize(index + crate::base::growth::extra_room(index).max(1), 0);
        }
        self.pins[index] += 1;
        self.messages[index].marks |= PINNED;
    }

    /// Undoes one [`Self::pin`].
    pub fn unpin(&mut self, id: MessageId) {
        self.pins[id as usize] -= 1;
        if self.pins[id as usize] == 0 {
            self.change(id, |message| message.marks &= !PINNED);
        }
    }

    /// Adds a copy of a message that may have had no active one.
    pub fn revive(&mut self, id: MessageId) {
        self.change(id, |message| message.active += COPY);
        self.unfinished_peak = self.unfinished_peak.max(self.fates.unfinished);
    }

    /// Drops a copy that has done its job or has been replaced by another. Returns the message as that leaves it.
    pub fn release(&mut self, id: MessageId) -> Message {
        self.change(id, |message| message.active = message.active.checked_sub(COPY).expect("it has a copy to release"))
    }

    /// Does a [`Self::release`] that cannot change the message's fate, and says whether this was one.
    #[inline(always)]
    pub fn release_by_shortcut(&mut self, id: MessageId) -> bool {
        let message = &mut self.messages[id as usize];
        if message.active >= 2 * COPY {
            message.active -= COPY;
        } else if message.marks & (SUCCEEDED | HAS_RECORDS | PINNED) == SUCCEEDED && message.parked == 0 {
            self.messages.remove(id as usize);
        } else {
            return false;
        }
        true
    }

    /// Notes why the message will have been lost, unless another copy fares better.
    pub fn note_loss(&mut self, id: MessageId, loss: Loss) {
        let marks = &mut self.messages[id as usize].marks;
        *marks = *marks & !(LOSS_MASK << LOSS_SHIFT) | (loss as u16) << LOSS_SHIFT;
    }

    /// Notes that the message is in a requeue loop, and says whether that is news.
    pub fn mark_looping(&mut self, id: MessageId) -> bool {
        let marks = &mut self.messages[id as usize].marks;
        std::mem::replace(marks, *marks | LOOPING) & LOOPING == 0
    }

    #[inline(always)]
    pub fn move_to(&mut self, id: MessageId, place: MessagePlace) {
        self.messages[id as usize].move_to(place, &mut self.time);
    }

    /// The same for a place on the way to a consumer's queue. For a message that awaits a retry it is part of the wait.
    pub fn pass_through(&mut self, id: MessageId, place: MessagePlace) {
        self.move_to(id, if self[id].is_retrying() { MessagePlace::Retrying } else { place });
    }

    pub fn find_poison(&mut self, id: MessageId) {
        self.messages[id as usize].marks |= FOUND_POISON;
    }

    /// The count wraps after 65,535 parked copies of one message, which the closing audit would report.
    pub fn park(&mut self, id: MessageId) {
        self.change(id, |message| {
            (message.active, message.parked) = (message.active - COPY, message.parked.wrapping_add(1))
        });
    }

    pub fn unpark(&mut self, id: MessageId) {
        self.change(id, |message| {
            (message.active, message.parked) = (message.active + COPY, message.parked.wrapping_sub(1))
        });
    }

    fn change(&mut self, id: MessageId, change: impl FnOnce(&mut Message)) -> Message {
        let message = &mut self.messages[id as usize];
        let before = message.fate();
        change(message);
        let after = message.fate();
        if after != Fate::Unfinished {
            message.stop_retrying(&mut self.retrying);
        }
        let message = *message;
        if before != after {
            self.count_new_fate(id, before, after);
        }
        if message.copies() == 0 && message.marks & PINNED == 0 {
            self.messages.remove(id as usize);
            if message.marks & HAS_RECORDS != 0 {
                self.clear_records(id);
            }
        }
        message
    }

    fn clear_records(&mut self, id: MessageId) {
        self.earlier_consumers.remove(&id);
        self.originals.iter_mut().for_each(|originals| originals.forget(id));
        self.sent_on.remove(&id).into_iter().flatten().for_each(|(.., fork)| self.unpin(fork));
    }

    fn count_new_fate(&mut self, id: MessageId, before: Fate, after: Fate) {
        let message = &self.messages[id as usize];
        decrement(self.fates.of(before));
        *self.fates.of(after) += 1;
        self.originals.iter_mut().for_each(|originals| originals.change(id, Some(before), after, self.time.now()));
        match (before, after) {
            (Fate::Unfinished, _) => self.time.leave(message.place() as usize),
            (_, Fate::Unfinished) => self.time.enter(message.place() as usize),
            _ => {}
        }
        if !message.is_healthy() {
            return;
        }
        let change = |has: fn(Fate) -> bool| i64::from(has(after)) - i64::from(has(before));
        let (lost, parked) = (change(|fate| matches!(fate, Fate::Lost(_))), change(|fate| fate == Fate::Parked));
        let add = |count: &mut u64, change| *count = count.saturating_add_signed(change);
        add(&mut self.healthy_lost, lost);
        add(&mut self.healthy_parked, parked);
        for dropped in self.dropped.iter_mut().filter(|dropped| dropped.created.contains(&message.created)) {
            add(&mut dropped.lost[usize::from(message.producer)], lost);
            add(&mut dropped.parked[usize::from(message.producer)], parked);
        }
    }

    /// Counts an attempt, and says whether it is this consumer's first at the message.
    #[inline(always)]
    pub fn attempt(&mut self, id: MessageId, consumer: usize) -> (Message, bool) {
        let message = &mut self.messages[id as usize];
        message.stop_retrying(&mut self.retrying);
        message.move_to(MessagePlace::Processing, &mut self.time);
        message.attempts = message.attempts.wrapping_add(1);
        let consumer = NonZeroU16::MIN.saturating_add(consumer as u16);
        match std::mem::replace(&mut message.last_tried_by, consumer) {
            NOBODY => (*message, true),
            last if last == consumer => (*message, false),
            last => (*message, self.change_consumer(id, last, consumer)),
        }
    }

    fn change_consumer(&mut self, id: MessageId, last: NonZeroU16, next: NonZeroU16) -> bool {
        self.messages[id as usize].marks |= HAS_RECORDS;
        let earlier = self.earlier_consumers.entry(id).or_default();
        if !earlier.contains(&last) {
            earlier.push(last);
        }
        !earlier.contains(&next)
    }

    pub fn start_retrying(&mut self, id: MessageId) {
        let message = &mut self.messages[id as usize];
        message.move_to(MessagePlace::Retrying, &mut self.time);
        if message.marks & (RETRYING | SUCCEEDED) == 0 {
            message.marks |= RETRYING;
            self.retrying[usize::from(message.last_tried_by.get() - 1)] += 1;
        }
    }

    /// Counts a success of a copy at `stage`; the `last` finishes it. For the first there, returns when the message was
    /// created and by whom.
    #[inline(always)]
    pub fn succeed(&mut self, id: MessageId, stage: u8, last: bool) -> Option<(Time, usize)> {
        let message = &mut self.messages[id as usize];
        message.stop_retrying(&mut self.retrying);
        if !message.awaits(stage) {
            return None;
        }
        if last {
            message.marks |= SUCCEEDED;
            decrement(&mut self.fates.unfinished);
            self.time.leave(message.active as usize);
            self.fates.succeeded += 1;
            if let Some(originals) = &mut self.originals {
                originals.change(id, Some(Fate::Unfinished), Fate::Succeeded, self.time.now());
            }
        } else {
            message.marks = message.marks.checked_add(1 << STAGE_SHIFT).unwrap_or(message.marks);
        }
        Some((message.created, message.producer.into()))
    }
}
