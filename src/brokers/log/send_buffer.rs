//! What a producer holds before the broker has it: records that wait for a batch, or for the broker to return.

use std::collections::VecDeque;

use super::replicas::Reception;
use super::{Append, BufferLimits, Destination, Log, LogProducer, Sender, Timer};
use crate::base::time::{NEVER, Time};
use crate::engine::metrics::ledger::Loss;
use crate::engine::world::RunContext;

#[derive(Default)]
pub struct SendBuffer {
    /// Each stands for a number of messages with consecutive ids.
    lingering: Vec<(Append, u32)>,
    lingering_bytes: u64,
    departs: Time,
    /// In the buffer while the broker is down, and since when.
    kept: VecDeque<(Time, Append)>,
    kept_bytes: u64,
    /// Sends that wait for room in the buffer, and since when.
    blocked: VecDeque<(Time, Append)>,
    /// The earliest `Expiry` timer that is set.
    expiry: Option<Time>,
}

impl SendBuffer {
    pub fn messages(&self) -> u64 {
        self.lingering.iter().map(|(_, count)| u64::from(*count)).sum::<u64>() + self.held() as u64
    }

    /// The entries that take memory.
    pub fn entries(&self) -> usize {
        self.lingering.len() + self.held()
    }

    fn held(&self) -> usize {
        self.kept.len() + self.blocked.len()
    }

    /// Loses what has waited too long, and lets blocked sends into the room that this makes. Returns when to look again.
    fn expire(&mut self, ctx: &mut RunContext, limits: BufferLimits, size: u64) -> Time {
        let now = ctx.now();
        let mut lose = |(_, append): (Time, Append)| ctx.recorder.lose(append.envelope.message, Loss::Restart);
        while let Some(record) = self.kept.pop_front_if(|first| now - first.0 >= limits.delivery_timeout) {
            self.kept_bytes -= size;
            lose(record);
        }
        while let Some((_, append)) = self.blocked.pop_front_if(|_| self.kept_bytes + size <= limits.bytes) {
            self.kept_bytes += size;
            self.kept.push_back((now, append));
        }
        while let Some(record) = self.blocked.pop_front_if(|first| now - first.0 >= limits.max_block) {
            lose(record);
        }
        let deadline =
            |line: &VecDeque<(Time, Append)>, limit| line.front().map_or(NEVER, |it| it.0.saturating_add(limit));
        deadline(&self.kept, limits.delivery_timeout).min(deadline(&self.blocked, limits.max_block))
    }
}

impl Log {
    /// Sends `count` messages with consecutive ids, now or with their batch.
    pub(super) fn produce(&mut self, ctx: &RunContext, round_trip: Time, first: Append, count: u32) {
        let (Sender::Producer(index), Destination::Topic { topic, .. }) = (first.sender, first.to) else {
            return self.send(ctx.now(), round_trip, first, count);
        };
        let (settings, buffer) = (&ctx.settings.producers[index as usize], &mut self.send_buffers[index as usize]);
        let LogProducer { linger, batch_bytes, spreads, .. } = settings.own.or_default();
        buffer.lingering.push((first, count));
        buffer.lingering_bytes += settings.size * u64::from(count);
        // Keyed records fill a batch for each partition side by side.
        let batches = if settings.keys.is_some() && !spreads { ctx.settings.topics[topic].partitions } else { 1 };
        if linger == 0 || buffer.lingering_bytes >= batch_bytes.saturating_mul(batches) {
            self.send_tied_batches(ctx, round_trip, first.to);
            self.send_lingering(ctx.now(), round_trip, index);
        } else if buffer.lingering.len() == 1 {
            buffer.departs = ctx.now() + linger;
            self.timers.set(buffer.departs, Timer::Linger(index));
            if std::mem::replace(&mut self.batches_begun.0, ctx.now()) != ctx.now() {
                self.batches_begun.1.clear();
            }
            self.batches_begun.1.push(index);
        }
    }

    /// Between real clients, sends at the same instant are a race. Here the file's order decides it, as it does every tie.
    fn send_tied_batches(&mut self, ctx: &RunContext, round_trip: Time, to: Destination) {
        let (Destination::Topic { topic, .. }, true) = (to, self.batches_begun.0 == ctx.now()) else { return };
        for producer in std::mem::take(&mut self.batches_begun.1) {
            match self.send_buffers[producer as usize].lingering.first().map(|records| records.0.to) {
                Some(Destination::Topic { topic: theirs, .. }) if theirs != topic => {
                    self.batches_begun.1.push(producer)
                }
                _ => self.send_lingering(ctx.now(), round_trip, producer),
            }
        }
    }

    pub(super) fn end_linger(&mut self, ctx: &RunContext, producer: u32) {
        if self.send_buffers[producer as usize].departs == ctx.now() {
            self.send_lingering(ctx.now(), ctx.settings.broker.rtt, producer);
        }
    }

    fn send_lingering(&mut self, now: Time, round_trip: Time, producer: u32) {
        let buffer = &mut self.send_buffers[producer as usize];
        (buffer.lingering_bytes, self.arriving.delay) = (0, round_trip);
        buffer.lingering.drain(..).for_each(|records| self.arriving.send(now, records));
    }

    /// A producer's record has found the broker down.
    pub(super) fn keep_for_later(&mut self, ctx: &mut RunContext, producer: u32, append: Append) {
        self.send_buffers[producer as usize].blocked.push_back((ctx.now(), append));
        self.expire_sends(ctx, producer);
    }

    pub(super) fn expire_sends(&mut self, ctx: &mut RunContext, producer: u32) {
        let (settings, buffer) =
            (&ctx.settings.producers[producer as usize], &mut self.send_buffers[producer as usize]);
        let no_buffer = BufferLimits { bytes: 0, max_block: 0, delivery_timeout: 0 };
        let limits = settings.own.or_default::<LogProducer>().buffer.unwrap_or(no_buffer);
        let due = buffer.expire(ctx, limits, settings.size.max(1));
        if due < buffer.expiry.filter(|&expiry| expiry > ctx.now()).unwrap_or(NEVER) {
            buffer.expiry = Some(due);
            self.timers.set(due, Timer::Expiry(producer));
        }
    }

    /// Sends what no longer has to wait. Each sender's records keep their order.
    pub(super) fn flush_buffered(&mut self, ctx: &mut RunContext) {
        let is_written = |append: &Append| self.reception(ctx, append) == Reception::Written;
        let (mut held, waiting): (Vec<_>, _) = self.buffered.iter().partition(|append| is_written(append));
        self.buffered = waiting;
        let sent_on = held.len();
        let mut buffers = std::mem::take(&mut self.send_buffers);
        for (buffer, settings) in buffers.iter_mut().zip(&ctx.settings.producers) {
            for line in [&mut buffer.kept, &mut buffer.blocked] {
                line.retain(|&(_, append)| {
                    self.reception(ctx, &append) == Reception::Waits || {
                        held.push(append);
                        false
                    }
                });
            }
            buffer.kept_bytes = buffer.kept.len() as u64 * settings.size.max(1);
        }
        self.send_buffers = buffers;
        held[sent_on..].sort_by_key(|append| ctx.recorder.message(append.envelope.message).created);
        held.into_iter().for_each(|append| self.arrive(ctx, append));
    }
}
