//! Pulling into a client's buffer under flow control, and sending offsets to the broker.

use super::{Buffer, Pull, RocketMqClient, Timer};
use crate::base::time::{MILLISECOND, SECOND, Time};
use crate::brokers::log::{Fetched, Seek};
use crate::brokers::rocketmq::protocol::RocketMqProtocol;
use crate::brokers::rocketmq::settings::RocketMqGroup;

use crate::engine::world::RunContext;

const PULL_BYTES: u64 = 256 << 10;

const BUFFER_BYTES: u64 = 100 << 20;
/// From the lowest to the highest offset that is unfinished.
const SPAN: u64 = 2000;
const THROTTLE: Time = 50 * MILLISECOND;
const SAVE_INTERVAL: Time = 5 * SECOND;

impl Buffer {
    fn is_full(&self, settings: RocketMqGroup) -> bool {
        let ends = self.unfinished.first_key_value().zip(self.unfinished.last_key_value());
        let is_stretched = !settings.orderly && ends.is_some_and(|(lowest, highest)| highest.0 - lowest.0 > SPAN);
        self.unfinished.len() as u64 > settings.pull_threshold || self.bytes > BUFFER_BYTES || is_stretched
    }
}

impl RocketMqClient {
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

    pub(super) fn pull(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, queue: usize) {
        let buffer = &mut self.buffers[queue];
        buffer.pull = Pull::Waiting;
        let Some(owner) = buffer.owner.filter(|_| broker.is_up()) else { return };
        let client = &mut self.clients[owner];
        let consumer = &ctx.settings.consumers[client.member.consumer];
        let (settings, batch_size) = (consumer.own::<RocketMqGroup>(), consumer.batch.as_ref().map_or(1, |it| it.size));
        let orderly = settings.orderly;
        if client.member.stopping {
            return;
        }
        if buffer.is_full(settings) {
            buffer.pull = Pull::Throttled(ctx.now());
            return;
        }
        broker.seek(ctx, queue, Seek::PastDeleted);
        let (mut count, mut bytes) = (0, 0);
        while count < settings.pull_batch_size
            && bytes < PULL_BYTES
            && let Some(fetched) = broker.fetch(ctx, queue)
        {
            let size = ctx.size_of(fetched.envelope.message);
            (count, bytes) = (count + 1, bytes + size);
            buffer.unfinished.insert(fetched.offset, size);
            if orderly { &mut buffer.in_line } else { &mut client.pool }
                .push_back(Fetched { ends_batch: count % batch_size == 0, ..fetched });
        }
        // A batch never spans two pulls.
        if let Some(last) = client.pool.back_mut().filter(|_| count > 0) {
            last.ends_batch = true;
        }
        buffer.bytes += bytes;
        // The next request carries the offset.
        self.save_offset(ctx, broker, queue);
        if broker.describe(queue).position < broker.describe(queue).end {
            self.plan_pull(ctx.now() + broker.round_trip(), queue);
        }
        if orderly { self.advance_orderly(ctx, broker, queue, false) } else { self.feed_threads(ctx, broker, owner) }
    }

    /// The message leaves its buffer, unless the client has lost the queue since.
    pub(super) fn finish(
        &mut self,
        ctx: &RunContext,
        broker: &mut impl RocketMqProtocol,
        consumer: usize,
        fetched: Fetched,
    ) {
        let (queue, group) = (fetched.partition, &mut self.groups[consumer]);
        let buffer = &mut self.buffers[queue];
        if fetched.epoch != broker.describe(queue).epoch {
            return;
        }
        buffer.bytes -= buffer.unfinished.remove(&fetched.offset).unwrap_or(0);
        if !std::mem::replace(&mut buffer.is_unsaved, true) {
            if group.unsaved.is_empty() {
                self.timers.set((ctx.now() + 1).next_multiple_of(SAVE_INTERVAL), Timer::SaveOffsets(consumer as u32));
            }
            group.unsaved.push(queue);
        }
        // The client looks again every 50 ms, and only the first look that finds room matters.
        if let Pull::Throttled(since) = buffer.pull
            && !buffer.is_full(ctx.settings.consumers[consumer].own())
        {
            self.plan_pull(since + (ctx.now() - since).max(1).next_multiple_of(THROTTLE), queue);
        }
    }

    pub(super) fn save_offsets(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, consumer: usize) {
        for queue in std::mem::take(&mut self.groups[consumer].unsaved) {
            self.buffers[queue].is_unsaved = false;
            self.save_offset(ctx, broker, queue);
        }
    }

    /// The lowest unfinished offset, so one stuck message pins it.
    pub(super) fn save_offset(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, queue: usize) {
        let lowest = self.buffers[queue].unfinished.keys().next().copied();
        broker.commit(ctx, queue, lowest.unwrap_or(broker.describe(queue).position));
        broker.trim(ctx, queue);
    }

    /// Empties a queue's buffer, so that the next pull starts at `offset`. The results of running handlers are ignored.
    pub(super) fn restart_at(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl RocketMqProtocol,
        queue: usize,
        offset: u64,
    ) {
        let buffer = &mut self.buffers[queue];
        if let Some(owner) = buffer.owner {
            self.clients[owner].pool.retain(|fetched| {
                fetched.partition != queue || {
                    fetched.discard(ctx);
                    false
                }
            });
        }
        buffer.in_line.drain(..).for_each(|fetched| fetched.discard(ctx));
        let pull = if buffer.pull == Pull::Planned { Pull::Planned } else { Pull::Waiting };
        *buffer = Buffer { owner: buffer.owner, pull, is_unsaved: buffer.is_unsaved, ..Buffer::default() };
        broker.seek(ctx, queue, Seek::Restart(offset));
    }
}
