//! Pulling into a client's buffer under flow control, and sending offsets to the broker.

use super::{Buffer, Pull, RocketMq, Timer};
use crate::base::time::{MILLISECOND, SECOND, Time};
use crate::brokers::log::Fetched;
use crate::brokers::rocketmq::settings::RocketMqGroup;
use crate::engine::metrics::ledger::Loss;
use crate::engine::world::World;

const PULL_COUNT: usize = 32;
const PULL_BYTES: u64 = 256 << 10;
const BUFFER_COUNT: usize = 1000;
const BUFFER_BYTES: u64 = 100 << 20;
/// From the lowest to the highest offset that is unfinished.
const SPAN: u64 = 2000;
const THROTTLE: Time = 50 * MILLISECOND;
const SAVE_INTERVAL: Time = 5 * SECOND;

impl Buffer {
    fn is_full(&self, orderly: bool) -> bool {
        let ends = self.unfinished.first_key_value().zip(self.unfinished.last_key_value());
        let is_stretched = !orderly && ends.is_some_and(|(lowest, highest)| highest.0 - lowest.0 > SPAN);
        self.unfinished.len() > BUFFER_COUNT || self.bytes > BUFFER_BYTES || is_stretched
    }
}

impl RocketMq {
    /// Answers a request that waits at the broker.
    pub(super) fn wake(&mut self, now: Time, queue: usize) {
        if self.buffers[queue].owner.is_some() && self.buffers[queue].pull == Pull::Waiting {
            self.plan_pull(now, queue);
        }
    }

    fn plan_pull(&mut self, due: Time, queue: usize) {
        self.buffers[queue].pull = Pull::Planned;
        self.timers.set(due, Timer::Pull(queue as u32));
    }

    pub(super) fn pull(&mut self, world: &mut World, queue: usize) {
        let (buffer, partition) = (&mut self.buffers[queue], &mut self.log.partitions[queue]);
        buffer.pull = Pull::Waiting;
        let Some(owner) = buffer.owner.filter(|_| self.log.restarts == 0) else { return };
        let client = &mut self.clients[owner];
        let orderly = world.scenario.consumers[client.member.consumer].own::<RocketMqGroup>().orderly;
        if buffer.is_full(orderly) {
            buffer.pull = Pull::Throttled(world.now);
            return;
        }
        partition.position = partition.position.max(partition.start());
        let (mut count, mut bytes) = (0, 0);
        while count < PULL_COUNT
            && bytes < PULL_BYTES
            && let Some(fetched) = partition.fetch(world, queue)
        {
            let size = world.size_of(fetched.envelope.message);
            (count, bytes) = (count + 1, bytes + size);
            buffer.unfinished.insert(fetched.offset, size);
            if orderly { &mut buffer.in_line } else { &mut client.pool }.push_back(fetched);
        }
        buffer.bytes += bytes;
        // The next request carries the offset.
        self.save_offset(world, queue);
        if self.log.partitions[queue].has_unfetched() {
            self.plan_pull(world.now + world.scenario.broker.rtt, queue);
        }
        if orderly { self.advance_orderly(world, queue, false) } else { self.feed_threads(world, owner) }
    }

    /// The message leaves its buffer, unless the client has lost the queue since.
    pub(super) fn finish(&mut self, world: &World, consumer: usize, fetched: Fetched) {
        let (queue, group) = (fetched.partition, &mut self.groups[consumer]);
        let buffer = &mut self.buffers[queue];
        if fetched.epoch != self.log.partitions[queue].epoch {
            return;
        }
        buffer.bytes -= buffer.unfinished.remove(&fetched.offset).unwrap_or(0);
        if !std::mem::replace(&mut buffer.is_unsaved, true) {
            if group.unsaved.is_empty() {
                self.timers.set((world.now + 1).next_multiple_of(SAVE_INTERVAL), Timer::SaveOffsets(consumer as u32));
            }
            group.unsaved.push(queue);
        }
        // The client looks again every 50 ms, and only the first look that finds room matters.
        if let Pull::Throttled(since) = buffer.pull
            && !buffer.is_full(world.scenario.consumers[consumer].own::<RocketMqGroup>().orderly)
        {
            self.plan_pull(since + (world.now - since).max(1).next_multiple_of(THROTTLE), queue);
        }
    }

    pub(super) fn save_offsets(&mut self, world: &mut World, consumer: usize) {
        for queue in std::mem::take(&mut self.groups[consumer].unsaved) {
            self.buffers[queue].is_unsaved = false;
            self.save_offset(world, queue);
        }
    }

    /// The lowest unfinished offset, so one stuck message pins it.
    pub(super) fn save_offset(&mut self, world: &mut World, queue: usize) {
        let partition = &mut self.log.partitions[queue];
        partition.commit(world, self.buffers[queue].unfinished.keys().next().copied().unwrap_or(partition.position));
        partition.trim(world);
    }

    /// Empties a queue's buffer, so that the next pull starts at `offset`. The results of running handlers are ignored.
    pub(super) fn restart_at(&mut self, world: &mut World, queue: usize, offset: u64) {
        let buffer = &mut self.buffers[queue];
        if let Some(owner) = buffer.owner {
            self.clients[owner].pool.retain(|fetched| {
                fetched.partition != queue || {
                    fetched.discard(world);
                    false
                }
            });
        }
        buffer.in_line.drain(..).for_each(|fetched| fetched.discard(world));
        let pull = if buffer.pull == Pull::Planned { Pull::Planned } else { Pull::Waiting };
        *buffer = Buffer {
            owner: buffer.owner,
            pull,
            is_unsaved: buffer.is_unsaved,
            locked_until: buffer.locked_until,
            ..Buffer::default()
        };
        self.log.partitions[queue].restart_at(world, offset, Loss::Skipped);
    }
}
