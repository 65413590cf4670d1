//! One group's view of one partition: its records and its offsets.
//!
//! A record that waits for a handler is a copy of its message, and counts as ready. One that has been handled stays in
//! the ledger without a copy, and enters again if the group goes back to it.

use std::collections::VecDeque;

use crate::base::growth::{extra_room, give_back_room};
use crate::base::time::{NEVER, Time};
use crate::engine::metrics::Worker;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Envelope, MessageId};
use crate::engine::world::RunContext;

pub struct Partition {
    pub lane: usize,
    /// The group, if anything reads the topic.
    pub consumer: Option<usize>,
    /// `None` for a retry topic, which lag leaves out.
    pub number: Option<usize>,
    /// The next offset to fetch.
    pub position: u64,
    pub committed: u64,
    /// Counts the times that it was taken from its reader, whose results no longer count then.
    pub epoch: u32,
    records: VecDeque<Record>,
    /// The offset of the first of `records`.
    start: u64,
    /// The broker has deleted the records before this offset. `start` also passes those that are merely done with.
    deleted_before: u64,
    /// Why it last deleted any.
    pub deleted_by: Loss,
    /// The offset of the first record that waits, or else the end.
    first_waiting: u64,
    /// Handled records from this time on are kept, because an event may rewind to them.
    history_from: Time,
    parks: bool,
}

#[derive(Clone, Copy)]
struct Record {
    envelope: Envelope,
    appended: Time,
    waiting: bool,
    reconsumed: u16,
}

/// A record in a client library's buffer. It keeps its message in the ledger, but is no copy of it.
#[derive(Clone, Copy, Debug)]
pub struct Fetched {
    pub partition: usize,
    pub lane: usize,
    pub epoch: u32,
    pub offset: u64,
    pub envelope: Envelope,
    /// How often RocketMQ has retried it. The envelope counts only the consumer's own retries.
    pub reconsumed: u16,
    /// Whether it is the last of those that one thread handles together.
    pub ends_batch: bool,
}

impl Fetched {
    pub fn discard(self, ctx: &mut RunContext) {
        ctx.recorder.left_fetch_buffer(self.envelope.message);
    }

    pub fn keep(self, ctx: &mut RunContext) -> Self {
        ctx.recorder.entered_fetch_buffer(self.envelope.message);
        self
    }
}

impl Partition {
    pub fn new(ctx: &RunContext, queue: usize, consumer: Option<usize>, number: Option<usize>) -> Self {
        let rewinds = ctx.settings.events.iter().filter_map(|event| event.rewind);
        let targets =
            rewinds.filter(|rewind| Some(rewind.consumer) == consumer && number.is_some()).map(|rewind| rewind.to);
        Self {
            lane: ctx.settings.lanes().of(queue).start,
            consumer,
            number,
            position: 0,
            committed: 0,
            epoch: 0,
            records: VecDeque::new(),
            start: 0,
            deleted_before: 0,
            deleted_by: Loss::Retention,
            first_waiting: 0,
            history_from: targets.min().unwrap_or(NEVER),
            parks: ctx.settings.queues[queue].parks,
        }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.start + self.records.len() as u64
    }

    /// The first offset that was appended at `time` or later.
    pub fn offset_at(&self, time: Time) -> u64 {
        self.start + self.records.partition_point(|record| record.appended < time) as u64
    }

    pub fn oldest(&self) -> Option<Time> {
        self.records.front().map(|record| record.appended)
    }

    pub fn oldest_waiting(&self) -> Option<Time> {
        self.records.get((self.first_waiting - self.start) as usize).map(|record| record.appended)
    }

    pub fn waiting(&self) -> impl Iterator<Item = MessageId> {
        self.records.iter().filter(|record| record.waiting).map(|record| record.envelope.message)
    }

    fn record(&mut self, offset: u64) -> Option<&mut Record> {
        self.records.get_mut(offset.checked_sub(self.start)? as usize)
    }

    pub fn append(&mut self, ctx: &mut RunContext, envelope: Envelope, reconsumed: u16) {
        if self.records.len() == self.records.capacity() {
            self.records.reserve_exact(extra_room(self.records.len()));
        }
        self.records.push_back(Record { envelope, appended: ctx.now(), waiting: true, reconsumed });
        ctx.recorder.pin(envelope.message);
        ctx.recorder.entered(self.lane, envelope.message);
        ctx.recorder.read_gauges(self.lane);
        if self.parks {
            ctx.recorder.park(envelope.message);
        }
        if let Some((consumer, number)) = self.consumer.zip(self.number) {
            ctx.recorder.appended(consumer, number);
        }
    }

    pub fn commit(&mut self, ctx: &mut RunContext, offset: u64) {
        if let Some((consumer, number)) = self.consumer.zip(self.number) {
            ctx.recorder.committed(consumer, number, self.committed, offset);
        }
        self.committed = offset;
    }

    /// Forgets the records that the group can no longer come back to.
    pub fn trim(&mut self, ctx: &mut RunContext) {
        while self.start < self.committed.min(self.position).min(self.first_waiting)
            && let Some(record) = self.records.pop_front_if(|record| record.appended < self.history_from)
        {
            self.start += 1;
            ctx.recorder.unpin(record.envelope.message);
        }
        give_back_room(&mut self.records);
    }

    /// `index` is the partition's own.
    pub fn fetch(&mut self, ctx: &mut RunContext, index: usize) -> Option<Fetched> {
        if ctx.recorder.is_full() {
            return None;
        }
        let (offset, epoch) = (self.position, self.epoch);
        let Record { envelope, reconsumed, .. } = *self.record(offset)?;
        self.position += 1;
        Some(
            Fetched { partition: index, lane: self.lane, epoch, offset, envelope, reconsumed, ends_batch: true }
                .keep(ctx),
        )
    }

    /// The bytes that each record from `offset` on would take in a fetch.
    pub fn sizes_from(&self, ctx: &RunContext, offset: u64) -> impl Iterator<Item = u64> {
        let first = offset.checked_sub(self.start).map_or(usize::MAX, |first| first as usize).min(self.records.len());
        self.records.range(first..).map(|record| ctx.size_of(record.envelope.message))
    }

    /// Takes the copy of a record that waits.
    pub fn take(&mut self, ctx: &mut RunContext, offset: u64) -> Option<Envelope> {
        let record = self.record(offset).filter(|record| record.waiting)?;
        record.waiting = false;
        let Record { envelope, appended, .. } = *record;
        while self.record(self.first_waiting).is_some_and(|record| !record.waiting) {
            self.first_waiting += 1;
        }
        ctx.recorder.left_ready(self.lane, appended);
        if self.parks {
            ctx.recorder.unpark(envelope.message);
        }
        Some(envelope)
    }

    /// Gives a buffered record to a thread. A reader that has lost the partition leaves the record to the next one too.
    pub fn hand_over(&mut self, ctx: &mut RunContext, fetched: Fetched, worker: Worker) {
        let envelope = fetched.envelope;
        if fetched.epoch != self.epoch || self.take(ctx, fetched.offset).is_none() {
            ctx.recorder.revive(envelope.message);
            ctx.recorder.entered(self.lane, envelope.message);
            ctx.recorder.left_ready(self.lane, ctx.now());
        }
        fetched.discard(ctx);
        ctx.recorder.delivered(worker, envelope.message);
        ctx.recorder.read_gauges(self.lane);
    }

    /// A handler has not finished with a record, which waits again if it is still there.
    pub fn take_back(&mut self, ctx: &mut RunContext, fetched: Fetched, worker: Worker) {
        let id = fetched.envelope.message;
        let is_current = fetched.epoch == self.epoch;
        match self.record(fetched.offset).filter(|record| is_current && !record.waiting) {
            Some(record) => {
                record.waiting = true;
                self.first_waiting = self.first_waiting.min(fetched.offset);
                ctx.recorder.requeued(worker, id);
            }
            None => {
                let loss = if fetched.offset < self.deleted_before { self.deleted_by } else { Loss::Skipped };
                ctx.recorder.left_unacked(self.lane);
                ctx.recorder.removed(self.lane, id, loss.name());
                ctx.recorder.lose(id, loss);
            }
        }
        ctx.recorder.read_gauges(self.lane);
    }

    /// Goes back to `offset`, if that is behind the position. What has been handled since enters again.
    pub fn seek_back(&mut self, ctx: &mut RunContext, offset: u64) {
        let lane = self.lane;
        for offset in offset.max(self.start)..self.position {
            if let Some(record) = self.record(offset).filter(|record| !record.waiting) {
                record.waiting = true;
                ctx.recorder.revive(record.envelope.message);
                ctx.recorder.entered(lane, record.envelope.message);
                self.first_waiting = self.first_waiting.min(offset);
            }
        }
        self.position = self.position.min(offset);
        ctx.recorder.read_gauges(lane);
    }

    /// Loses what waits before `offset`.
    fn drop_before(&mut self, ctx: &mut RunContext, offset: u64, loss: Loss) {
        while self.first_waiting < offset
            && let Some(envelope) = self.take(ctx, self.first_waiting)
        {
            ctx.recorder.removed(self.lane, envelope.message, loss.name());
            ctx.recorder.lose(envelope.message, loss);
        }
        ctx.recorder.read_gauges(self.lane);
    }

    /// The next reader starts at `offset`, whatever the last one had got to.
    pub fn restart_at(&mut self, ctx: &mut RunContext, offset: u64, loss: Loss) {
        self.epoch += 1;
        self.seek_back(ctx, offset);
        self.drop_before(ctx, offset, loss);
        self.position = offset;
        self.commit(ctx, offset);
    }

    /// Deletes the records before `offset`, read or not.
    pub fn delete_before(&mut self, ctx: &mut RunContext, offset: u64, loss: Loss) {
        if offset > self.start {
            (self.deleted_before, self.deleted_by) = (offset, loss);
        }
        self.drop_before(ctx, offset, loss);
        for record in self.records.drain(..(offset - self.start) as usize) {
            ctx.recorder.unpin(record.envelope.message);
        }
        self.start = offset;
        give_back_room(&mut self.records);
    }
}
