//! The way of a record into its partitions, and out of them by age.

use super::{Append, Destination, Log, Sender, Timer};

use crate::base::time::NEVER;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Envelope, Notice};
use crate::engine::world::RunContext;

impl Log {
    pub(super) fn arrive(&mut self, ctx: &mut RunContext, append: Append) {
        match (self.restarts, self.rules.retries_for, append.sender) {
            (1.., None, Sender::Producer(_)) => ctx.recorder.lose(append.envelope.message, Loss::Restart),
            (1.., ..) => self.buffered.push((ctx.now(), append)),
            (0, _, Sender::Producer(producer)) => {
                let (settings, number) =
                    (&ctx.settings.producers[producer as usize], ctx.recorder.message(append.envelope.message).number);
                let delay = settings.delay;
                if settings.resend.is_some() {
                    ctx.notify(Notice::Confirm { producer: producer as u16, number });
                }
                if delay > 0 { self.send_at(ctx.now() + delay, append) } else { self.append(ctx, append) }
            }
            (0, ..) => self.append(ctx, append),
        }
    }

    pub(super) fn flush_buffered(&mut self, ctx: &mut RunContext) {
        for (since, append) in std::mem::take(&mut self.buffered) {
            match append.sender {
                Sender::Producer(_) if self.rules.retries_for.is_some_and(|limit| ctx.now() - since > limit) => {
                    ctx.recorder.lose(append.envelope.message, Loss::Restart)
                }
                _ => self.arrive(ctx, append),
            }
        }
    }

    pub(super) fn append(&mut self, ctx: &mut RunContext, Append { envelope, to, sender }: Append) {
        let (topic, number) = match to {
            Destination::Partition(partition) => return self.append_to(ctx, partition, envelope, 0),
            Destination::RetryQueue { partition, reconsumed } => {
                return self.append_to(ctx, partition, envelope, reconsumed);
            }
            Destination::Topic { topic, number } => (topic, number),
        };
        let number = number.filter(|&number| number < ctx.settings.topics[topic].partitions as usize);
        let number = number.unwrap_or_else(|| self.choose_partition(ctx, topic, envelope, sender));
        for position in 0..ctx.settings.topics[topic].queues.len() {
            if position > 0 && ctx.recorder.is_full() {
                break;
            }
            let message = match (position, sender) {
                (0, _) => envelope.message,
                (_, Sender::Producer(_)) => ctx.recorder.branch(envelope.message, position),
                _ => ctx.recorder.fork(envelope.message, envelope.stage),
            };
            let queue = ctx.settings.topics[topic].queues[position];
            self.append_to(ctx, self.of_queue[queue][number], Envelope { message, ..envelope }, 0);
        }
        if !self.ageing[topic] {
            self.plan_retention(ctx, topic);
        }
    }

    fn append_to(&mut self, ctx: &mut RunContext, partition: usize, envelope: Envelope, reconsumed: u16) {
        self.partitions[partition].append(ctx, envelope, reconsumed);
        self.grown.push(partition);
    }

    fn choose_partition(&mut self, ctx: &RunContext, topic: usize, envelope: Envelope, sender: Sender) -> usize {
        let cursor = self.cursors.entry((sender, topic)).or_default();
        (self.rules.partitioner)(ctx, cursor, sender, envelope.message, ctx.settings.topics[topic].partitions)
    }

    pub(super) fn partitions_of(&self, ctx: &RunContext, topic: usize) -> Vec<usize> {
        ctx.settings.topics[topic].queues.iter().flat_map(|&queue| &self.of_queue[queue]).copied().collect()
    }

    /// Records go in steps of a thousandth of their retention, so that a busy topic does not need a timer for each.
    fn plan_retention(&mut self, ctx: &RunContext, topic: usize) {
        let retention = ctx.settings.topics[topic].retention;
        if retention == NEVER {
            self.ageing[topic] = true;
            return;
        }
        let oldest = self
            .partitions_of(ctx, topic)
            .into_iter()
            .filter_map(|partition| self.partitions[partition].oldest())
            .min();
        self.ageing[topic] = oldest.is_some();
        if let Some(oldest) = oldest {
            self.timers.set(
                (oldest + retention).next_multiple_of(retention.div_ceil(1000)).max(ctx.now()),
                Timer::Retention(topic as u32),
            );
        }
    }

    pub(super) fn enforce_retention(&mut self, ctx: &mut RunContext, topic: usize) {
        if let Some(cutoff) = ctx.now().checked_sub(ctx.settings.topics[topic].retention) {
            for index in self.partitions_of(ctx, topic) {
                let partition = &mut self.partitions[index];
                partition.delete_before(ctx, partition.offset_at(cutoff + 1), Loss::Retention);
            }
        }
        self.plan_retention(ctx, topic);
    }
}
