//! The thread pool, the broker's retries, the consume timeout and orderly queues.

use super::{RocketMqClient, Timer};
use crate::base::time::{NEVER, SECOND, Time};
use crate::brokers::log::Fetched;

use crate::brokers::rocketmq::protocol::RocketMqProtocol;
use crate::brokers::rocketmq::settings::{RocketMqGroup, retry_delay};
use crate::engine::metrics::MessagePlace;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Notice, Settlement};
use crate::engine::world::RunContext;

/// For so long a thread stays with one orderly queue.
const ORDERLY_TURN: Time = 60 * SECOND;
/// A sweep hands back at most so many messages from the head of each buffer.
const SWEEP_COUNT: usize = 16;

impl RocketMqClient {
    pub(super) fn feed_threads(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, index: usize) {
        let client = &mut self.clients[index];
        let consumer = &ctx.settings.consumers[client.member.consumer];
        let (settings, threads) = (consumer.own::<RocketMqGroup>(), consumer.threads as usize);
        let (subscription, has_batches) = (client.member.first_subscription, consumer.batch.is_some());
        while client.working < threads
            && let Some(fetched) = client.pool.pop_front()
        {
            self.buffers[fetched.partition].running = settings.orderly;
            client.working += usize::from(fetched.ends_batch);
            client.member.hand_over(ctx, broker, fetched);
            if has_batches && fetched.ends_batch {
                ctx.notify(Notice::EndOfBatch { subscription });
            }
        }
        if client.member.stopping && client.pool.is_empty() && client.member.in_hand.is_empty() {
            ctx.notify(Notice::Drained { subscription });
        }
        if !settings.orderly
            && settings.consume_timeout != NEVER
            && !client.member.in_hand.is_empty()
            && !std::mem::replace(&mut client.sweep_set, true)
        {
            let due = client.started + (ctx.now() - client.started + 1).next_multiple_of(settings.consume_timeout);
            self.timers.set(due, Timer::Sweep(index as u32));
        }
    }

    /// Gives an orderly queue's next message its turn, with the thread that it `had`, or else behind the other queues.
    pub(super) fn advance_orderly(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl RocketMqProtocol,
        queue: usize,
        had_thread: bool,
    ) {
        let buffer = &mut self.buffers[queue];
        let Some(owner) = buffer.owner else { return };
        if !buffer.taken
            && !buffer.moving
            && let Some(fetched) = buffer.in_line.pop_front()
        {
            buffer.taken = true;
            if had_thread && ctx.now() - buffer.held_since < ORDERLY_TURN {
                self.clients[owner].pool.push_front(fetched);
            } else {
                buffer.held_since = NEVER;
                self.clients[owner].pool.push_back(fetched);
            }
        }
        self.feed_threads(ctx, broker, owner);
    }

    pub(super) fn settle(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl RocketMqProtocol,
        index: usize,
        receipt: u32,
        outcome: Settlement,
    ) {
        let client = &mut self.clients[index];
        let Some((fetched, since)) = client.member.in_hand.try_remove(receipt as usize) else { return };
        client.working -= usize::from(fetched.ends_batch);
        let was_swept =
            client.swept.iter().position(|&swept| swept == receipt).map(|at| client.swept.swap_remove(at)).is_some();
        let (member, queue) = (&client.member, fetched.partition);
        let (consumer, settings) = (member.consumer, ctx.settings.consumers[member.consumer].own::<RocketMqGroup>());
        let counts = !was_swept && fetched.epoch == broker.describe(queue).epoch;
        let is_spent = u64::from(fetched.reconsumed) >= settings.max_reconsume_times;
        let mut is_finished = counts;
        match outcome {
            Settlement::Ack => ctx.recorder.acked(member.worker(&fetched), fetched.envelope.message),
            _ if !counts => member.take_back(ctx, broker, Fetched { epoch: u32::MAX, ..fetched }),
            Settlement::GiveBack => {
                member.take_back(ctx, broker, fetched);
                is_finished = false;
            }
            Settlement::Reject | Settlement::RejectToRetry => member.dead_letter(ctx, broker, fetched, Loss::Rejected),
            _ if is_spent => member.dead_letter(ctx, broker, fetched, Loss::DeliveryLimit),
            _ if settings.orderly => return self.suspend(ctx, broker, index, fetched),
            _ => {
                ctx.recorder.start_retrying(fetched.envelope.message);
                self.hand_back(ctx, broker, consumer, fetched, retry_delay(&ctx.settings, fetched.reconsumed));
                ctx.recorder.acked(self.clients[index].member.worker(&fetched), fetched.envelope.message);
            }
        }
        if is_finished {
            self.finish(ctx, broker, consumer, fetched);
        }
        if counts && settings.orderly {
            let buffer = &mut self.buffers[queue];
            (buffer.taken, buffer.running, buffer.held_since) = (false, false, buffer.held_since.min(since));
            self.release_if_moving(ctx, broker, queue);
            self.advance_orderly(ctx, broker, queue, true);
        }
        self.feed_threads(ctx, broker, index);
    }

    /// Sends a new copy to the group's retry topic.
    fn hand_back(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl RocketMqProtocol,
        consumer: usize,
        fetched: Fetched,
        wait: Time,
    ) {
        ctx.recorder.copy(fetched.envelope.message);
        broker.send_back(consumer, fetched, ctx.now() + wait);
    }

    /// An interrupted handler fails, so its message is sent for a retry. The offset was saved before that.
    pub(super) fn hand_back_interrupted(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl RocketMqProtocol,
        index: usize,
    ) {
        let member = &self.clients[index].member;
        let (consumer, settings) = (member.consumer, ctx.settings.consumers[member.consumer].own::<RocketMqGroup>());
        let is_retried = |fetched: &Fetched| {
            !settings.orderly
                && fetched.epoch == broker.describe(fetched.partition).epoch
                && u64::from(fetched.reconsumed) < settings.max_reconsume_times
        };
        for fetched in Vec::from_iter(member.in_hand.iter().map(|(_, held)| held.0).filter(is_retried)) {
            self.hand_back(ctx, broker, consumer, fetched, retry_delay(&ctx.settings, fetched.reconsumed));
        }
    }

    /// The message goes back to the head of its queue, and everything behind it waits. No thread does.
    fn suspend(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, index: usize, fetched: Fetched) {
        let (queue, envelope) = (fetched.partition, fetched.envelope);
        fetched.keep(ctx);
        ctx.recorder.start_retrying(envelope.message);
        self.clients[index].member.take_back(ctx, broker, fetched);
        ctx.recorder.moved(envelope.message, MessagePlace::Retrying);
        let pause = ctx.settings.consumers[self.clients[index].member.consumer].own::<RocketMqGroup>().suspend;
        let buffer = &mut self.buffers[queue];
        buffer.running = false;
        buffer.in_line.push_front(Fetched { reconsumed: fetched.reconsumed.saturating_add(1), ..fetched });
        self.timers.set(ctx.now() + pause, Timer::Resume { queue: queue as u32, epoch: fetched.epoch });
        self.release_if_moving(ctx, broker, queue);
        self.feed_threads(ctx, broker, index);
    }

    /// Hands back overdue messages from the head of each buffer. Their handlers are not interrupted.
    pub(super) fn sweep(&mut self, ctx: &mut RunContext, broker: &mut impl RocketMqProtocol, index: usize) {
        let client = &mut self.clients[index];
        client.sweep_set = false;
        let (consumer, settings) =
            (client.member.consumer, ctx.settings.consumers[client.member.consumer].own::<RocketMqGroup>());
        let is_overdue = |&(receipt, (fetched, since)): &(usize, &(Fetched, Time))| {
            ctx.now() - since > settings.consume_timeout
                && fetched.epoch == broker.describe(fetched.partition).epoch
                && !client.swept.contains(&(receipt as u32))
        };
        let mut overdue: Vec<_> =
            client.member.in_hand.iter().filter(is_overdue).map(|(receipt, held)| (held.0, receipt as u32)).collect();
        overdue.sort_by_key(|(fetched, _)| (fetched.partition, fetched.offset));
        for of_queue in overdue.chunk_by(|a, b| a.0.partition == b.0.partition) {
            for &(fetched, receipt) in of_queue.iter().take(SWEEP_COUNT) {
                if self.buffers[fetched.partition].unfinished.keys().next() != Some(&fetched.offset) {
                    break;
                }
                if u64::from(fetched.reconsumed) >= settings.max_reconsume_times {
                    // The handler keeps its copy, so the one that dies has to enter first.
                    let lane = broker.describe(fetched.partition).lane;
                    ctx.recorder.copied_unacked(lane, fetched.envelope.message);
                    self.clients[index].member.dead_letter(ctx, broker, fetched, Loss::DeliveryLimit);
                } else {
                    self.hand_back(ctx, broker, consumer, fetched, retry_delay(&ctx.settings, 0));
                }
                self.clients[index].swept.push(receipt);
                self.finish(ctx, broker, consumer, fetched);
            }
        }
        self.feed_threads(ctx, broker, index);
    }
}
