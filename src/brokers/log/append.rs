//! The way of a record into its partitions, and out of them by age.

use super::{Append, Destination, Log, Sender, Timer};
use crate::base::random::Draw;
use crate::base::time::{NEVER, SECOND, Time};
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Envelope, Notice};
use crate::engine::world::World;
use crate::scenario::Kind;

/// Kafka's `delivery.timeout.ms`: for so long a producer retries a broker that is down.
const DELIVERY_TIMEOUT: Time = 120 * SECOND;

impl Log {
    pub(super) fn arrive(&mut self, world: &mut World, append: Append) {
        match (self.restarts, world.scenario.broker.kind, append.sender) {
            (1.., Kind::RocketMq, Sender::Producer(_)) => world.recorder.lose(append.envelope.message, Loss::Restart),
            (1.., ..) => self.buffered.push((world.now, append)),
            (0, _, Sender::Producer(producer)) => {
                let (settings, number) = (
                    &world.scenario.producers[producer as usize],
                    world.recorder.message(append.envelope.message).number,
                );
                let delay = settings.delay;
                if settings.resend.is_some() {
                    world.notify(Notice::Confirm { producer: producer as u16, number });
                }
                if delay > 0 { self.send_at(world.now + delay, append) } else { self.append(world, append) }
            }
            (0, ..) => self.append(world, append),
        }
    }

    pub(super) fn flush_buffered(&mut self, world: &mut World) {
        for (since, append) in std::mem::take(&mut self.buffered) {
            match append.sender {
                Sender::Producer(_) if world.now - since > DELIVERY_TIMEOUT => {
                    world.recorder.lose(append.envelope.message, Loss::Restart)
                }
                _ => self.arrive(world, append),
            }
        }
    }

    pub(super) fn append(&mut self, world: &mut World, Append { envelope, to, sender }: Append) {
        let (topic, number) = match to {
            Destination::Partition(partition) => return self.append_to(world, partition, envelope, 0),
            Destination::RetryQueue { partition, reconsumed } => {
                return self.append_to(world, partition, envelope, reconsumed);
            }
            Destination::Topic { topic, number } => (topic, number),
        };
        let number = number.filter(|&number| number < world.scenario.topics[topic].partitions as usize);
        let number = number.unwrap_or_else(|| self.choose_partition(world, topic, envelope, sender));
        for position in 0..world.scenario.topics[topic].queues.len() {
            let ledger = &mut world.recorder.meters.ledger;
            if position > 0 && ledger.is_full() {
                break;
            }
            let message = match (position, sender) {
                (0, _) => envelope.message,
                (_, Sender::Producer(_)) => ledger.branch(envelope.message, position),
                _ => ledger.fork(envelope.message, envelope.stage),
            };
            let queue = world.scenario.topics[topic].queues[position];
            self.append_to(world, self.of_queue[queue][number], Envelope { message, ..envelope }, 0);
        }
        if !self.ageing[topic] {
            self.plan_retention(world, topic);
        }
    }

    fn append_to(&mut self, world: &mut World, partition: usize, envelope: Envelope, reconsumed: u16) {
        self.partitions[partition].append(world, envelope, reconsumed);
        self.grown.push(partition);
    }

    fn choose_partition(&mut self, world: &World, topic: usize, envelope: Envelope, sender: Sender) -> usize {
        let (scenario, message) = (&world.scenario, world.recorder.message(envelope.message));
        let (settings, cursor) = (&scenario.topics[topic], self.cursors.entry((sender, topic)).or_default());
        if scenario.broker.kind == Kind::RocketMq {
            return cursor.rocketmq(message.key(), settings.partitions);
        }
        let stream = || match sender {
            Sender::Producer(index) => {
                Draw::named(scenario.seed, &["producer", &scenario.producers[index as usize].name, "partition"])
            }
            Sender::Consumer(index) => {
                Draw::named(scenario.seed, &["consumer", &scenario.consumers[index as usize].name, "partition"])
            }
            Sender::Replay => Draw::named(scenario.seed, &["replay", "partition"]),
        };
        cursor.kafka(message.key(), world.size_of(envelope.message), settings.partitions, stream)
    }

    pub(super) fn partitions_of(&self, world: &World, topic: usize) -> Vec<usize> {
        world.scenario.topics[topic].queues.iter().flat_map(|&queue| &self.of_queue[queue]).copied().collect()
    }

    /// Records go in steps of a thousandth of their retention, so that a busy topic does not need a timer for each.
    fn plan_retention(&mut self, world: &World, topic: usize) {
        let retention = world.scenario.topics[topic].retention;
        if retention == NEVER {
            self.ageing[topic] = true;
            return;
        }
        let oldest = self
            .partitions_of(world, topic)
            .into_iter()
            .filter_map(|partition| self.partitions[partition].oldest())
            .min();
        self.ageing[topic] = oldest.is_some();
        if let Some(oldest) = oldest {
            self.timers.set(
                (oldest + retention).next_multiple_of(retention.div_ceil(1000)).max(world.now),
                Timer::Retention(topic as u32),
            );
        }
    }

    pub(super) fn enforce_retention(&mut self, world: &mut World, topic: usize) {
        if let Some(cutoff) = world.now.checked_sub(world.scenario.topics[topic].retention) {
            for index in self.partitions_of(world, topic) {
                let partition = &mut self.partitions[index];
                partition.delete_before(world, partition.offset_at(cutoff + 1), Loss::Retention);
            }
        }
        self.plan_retention(world, topic);
    }
}
