//! The way of a record into its partitions, and out of them by age.

use super::replicas::Reception;
use super::{Append, Destination, Log, LogProducer, Outgoing, Sender, Timer, last_refresh};

use crate::base::time::{NEVER, Time};
use crate::engine::metrics::ledger::{Branch, Loss};
use crate::engine::port::{Envelope, Notice};
use crate::engine::world::RunContext;
use crate::scenario::Topic;

impl Log {
    pub fn arrive(&mut self, ctx: &mut RunContext, mut append: Append) {
        self.fix_partition(ctx, &mut append);
        let reception = self.reception(ctx, &append);
        let Sender::Producer(producer) = append.sender else {
            return if reception == Reception::Written {
                self.write(ctx, append, 0)
            } else {
                self.buffered.push(append)
            };
        };
        let (settings, id) = (&ctx.settings.producers[producer as usize], append.envelope.message);
        let delay = settings.delay;
        if settings.resend.is_some() && reception != Reception::Waits {
            ctx.notify(Notice::Confirm { producer: producer as u16, number: ctx.recorder.message(id).number });
        }
        match reception {
            Reception::Written => self.write(ctx, append, delay),
            Reception::Hidden => self.buffered.push(append),
            Reception::Waits => self.keep_for_later(ctx, producer, append),
            Reception::Lost => ctx.recorder.lose(id, Loss::Restart),
        }
    }

    /// A record waits for its `delay`, and for the nodes that keep its partition. Other partitions do not wait for those.
    fn write(&mut self, ctx: &mut RunContext, mut append: Append, delay: Time) {
        let mut due = ctx.now() + delay;
        if let (Destination::Topic { topic, number }, true) = (append.to, self.node_load.is_some()) {
            let Topic { partitions, node, replicas, .. } = ctx.settings.topics[topic];
            let number = number.filter(|&number| (number as u64) < partitions);
            let number = number.unwrap_or_else(|| self.choose_partition(ctx, topic, append.envelope, append.sender));
            append.to = Destination::Topic { topic, number: Some(number) };
            due = self
                .node_load
                .iter_mut()
                .fold(due, |due, load| due.max(load.add(ctx, append.envelope.message, node + number, replicas)));
        }
        // With a limit, one that is due now must not overtake another that is also due now and still has its timer.
        match due > ctx.now() || self.node_load.is_some() && self.timers.next_due() == due {
            true => self.send_at(due, append),
            false => self.append(ctx, append),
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
                (_, Sender::Consumer(_)) => {
                    ctx.recorder.send_on(envelope.message, envelope.stage, Branch::Routed(position))
                }
                (_, Sender::Replay) => ctx.recorder.fork(envelope.message, envelope.stage),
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

    pub fn choose_partition(&mut self, ctx: &RunContext, topic: usize, envelope: Envelope, sender: Sender) -> usize {
        let message = ctx.recorder.message(envelope.message);
        let origin = &ctx.settings.producers[usize::from(message.producer)];
        let key = message.key().filter(|_| !origin.own.or_default::<LogProducer>().spreads);
        let partitions = self.partitions_known(ctx, topic, sender);
        let cursor = self.cursors.entry((sender, topic)).or_default();
        (self.rules.partitioner)(ctx, cursor, Outgoing { sender, key, size: origin.size }, partitions)
    }

    /// A sender learns of new partitions only when it next refreshes its metadata.
    fn partitions_known(&self, ctx: &RunContext, topic: usize, sender: Sender) -> u64 {
        let as_of = match sender {
            _ if self.growth[topic].is_empty() => ctx.now(),
            Sender::Producer(index) => {
                let producer = &ctx.settings.producers[index as usize];
                last_refresh(ctx, &["producer", &producer.name], producer.own.or_default::<LogProducer>().refresh)
            }
            Sender::Consumer(index) => {
                let period = (self.rules.consumers_refresh)(ctx, index as usize);
                last_refresh(ctx, &["sender", &ctx.settings.consumers[index as usize].name], period)
            }
            Sender::Replay => ctx.now(),
        };
        let unseen = self.growth[topic].iter().find(|growth| growth.0 > as_of);
        unseen.map_or(ctx.settings.topics[topic].partitions, |growth| growth.1)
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
