//! Subscriptions: whose turn it is, and what an ack, a reject or a closed channel does.

use std::num::NonZeroU64;

use super::memory::Memory;
use super::queue::LaneState;
use super::ready::{Entry, Taken};
use super::turns::TurnLink;
use super::{RabbitMq, Timer};
use crate::base::pool::Pool;
use crate::base::time::{MILLISECOND, MINUTE, NEVER, Time};
use crate::engine::metrics::ledger::Loss;
use crate::engine::metrics::{MessagePlace, Worker};
use crate::engine::port::{Command, MessageId, NO_RECEIPT, Notice, Settlement, SubscriptionId};
use crate::engine::world::RunContext;
use crate::scenario::{UNLIMITED, Version};

/// What a quorum queue makes of an unlimited prefetch.
const QUORUM_PREFETCH_MAX: u64 = 2000;

/// What every delivery needs comes first, in one cache line.
#[repr(C, align(64))]
pub struct Subscription {
    pub link: TurnLink,
    /// 0 while it may not be sent messages, because it is cancelled or stands by. Otherwise its `prefetch`.
    window: u32,
    consumer: u16,
    lane: u16,
    instance: u32,
    auto_ack: bool,
    /// Whether its connection has published during a memory alarm, so that the broker reads nothing more from it.
    pub blocked: bool,
    /// Whether the recorder was last told that its window is full.
    was_full: bool,
    /// Whether its node is lost, so that its deliveries stay `unsent`.
    pub is_frozen: bool,
    deliveries: u64,
    /// By receipt.
    pub unacked: Pool<Unacked>,
    pub prefetch: u32,
    pub unsent: Vec<Notice>,
    /// Whether it counts as a consumer of its queue.
    consuming: bool,
    pub closed: bool,
    /// Whether its client or the consumer timeout closed it, and not a restart.
    pub broker_was_up: bool,
}

#[derive(Clone, Copy)]
pub struct Unacked {
    pub taken: Taken,
    /// Its number among the subscription's deliveries.
    tag: NonZeroU64,
    delivered: Time,
}

impl Subscription {
    pub fn closed(worker: Worker) -> Self {
        Self {
            consumer: worker.consumer as u16,
            lane: worker.lane as u16,
            instance: worker.instance,
            unacked: Pool::default(),
            prefetch: 0,
            deliveries: 0,
            window: 0,
            link: TurnLink::default(),
            auto_ack: false,
            consuming: false,
            closed: true,
            broker_was_up: false,
            blocked: false,
            was_full: false,
            is_frozen: false,
            unsent: Vec::new(),
        }
    }

    pub fn worker(&self) -> Worker {
        Worker { consumer: self.consumer.into(), instance: self.instance, lane: self.lane.into() }
    }

    fn oldest_delivery(&self) -> Time {
        self.unacked.iter().map(|(_, unacked)| unacked.delivered).min().unwrap_or(NEVER)
    }

    pub fn has_room(&self) -> bool {
        self.unacked.len() < self.window as usize
    }

    fn report_window(&mut self, ctx: &mut RunContext, id: SubscriptionId) {
        let is_full = self.window > 0 && !self.has_room();
        if is_full != self.was_full {
            self.was_full = is_full;
            ctx.recorder.window_changed(id, is_full);
        }
    }

    pub fn free_slots(&self) -> u64 {
        u64::from(self.window).saturating_sub(self.unacked.len() as u64)
    }
}

impl LaneState {
    /// Sends a message that has left the ready ones to a subscription whose turn it is.
    #[inline(always)]
    pub fn deliver(
        &mut self,
        ctx: &mut RunContext,
        (subscriptions, memory): (&mut [Subscription], &mut Memory),
        id: SubscriptionId,
        taken: Taken,
    ) {
        let (subscription, envelope, now) = (&mut subscriptions[id as usize], taken.entry.envelope, ctx.now());
        let (worker, tag) = (subscription.worker(), NonZeroU64::MIN.saturating_add(subscription.deliveries));
        subscription.deliveries += 1;
        let receipt = if subscription.auto_ack {
            NO_RECEIPT
        } else {
            subscription.unacked.insert(Unacked { taken, tag, delivered: now }) as u32
        };
        subscription.report_window(ctx, id);
        let notice = Notice::Deliver { subscription: id, receipt, envelope };
        if subscription.is_frozen {
            subscription.unsent.push(notice)
        } else {
            ctx.notify(notice)
        }
        // A quorum queue notices a full consumer at once, and a classic one only when its turn comes.
        if !self.quorum || subscription.has_room() {
            self.turns.join(subscriptions, id);
        }
        self.next_delivery = now + self.spacing;
        self.note_activity(now);
        ctx.recorder.delivered(worker, envelope.message);

        if receipt == NO_RECEIPT {
            forget_delivered(ctx, memory, worker, envelope.message);
        }
    }
}

fn forget_delivered(ctx: &mut RunContext, memory: &mut Memory, worker: Worker, message: MessageId) {
    memory.remove(ctx, message);
    ctx.recorder.note_loss(message, Loss::AutoAck);
    ctx.recorder.acked(worker, message);
}

impl RabbitMq {
    pub(super) fn subscribe(&mut self, ctx: &mut RunContext, worker: Worker) {
        let id = self.subscriptions.len() as SubscriptionId;
        self.declare(ctx, worker.lane);
        let state = &mut self.lanes[worker.lane];
        state.consumers += 1;
        let prefetch = match ctx.settings.consumers[worker.consumer].prefetch {
            UNLIMITED if state.quorum => QUORUM_PREFETCH_MAX,
            prefetch => prefetch,
        };
        let prefetch = u32::try_from(prefetch).unwrap_or(u32::MAX);
        let window = if state.candidates.is_empty() { prefetch } else { 0 };
        if ctx.settings.queues[state.queue].single_active_consumer {
            state.candidates.push_back(id);
        }
        let auto_ack = ctx.settings.consumers[worker.consumer].auto_ack;
        self.subscriptions.push(Subscription {
            prefetch,
            window,
            auto_ack,
            consuming: true,
            closed: false,
            ..Subscription::closed(worker)
        });
        self.line_up(id);
        self.dispatch(ctx, worker.lane);
    }

    #[inline(always)]
    fn line_up(&mut self, id: SubscriptionId) {
        let subscription = &self.subscriptions[id as usize];
        if subscription.has_room() {
            self.lanes[subscription.worker().lane].turns.join(&mut self.subscriptions, id);
        }
    }

    #[inline(always)]
    pub(super) fn settle(&mut self, ctx: &mut RunContext, id: SubscriptionId, receipt: u32, outcome: Settlement) {
        let subscription = &mut self.subscriptions[id as usize];
        // A closed channel has nothing left to settle.
        if receipt as usize >= subscription.unacked.index_limit() {
            return;
        }
        if subscription.blocked {
            return self.memory.stall(Command::Settle { subscription: id, receipt, outcome });
        }
        let worker = subscription.worker();
        self.lanes[worker.lane].note_activity(ctx.now());
        if outcome == Settlement::Ack {
            let message = subscription.unacked.remove(receipt as usize).taken.entry.envelope.message;
            self.memory.remove(ctx, message);
            ctx.recorder.acked(worker, message);
        } else {
            self.settle_negatively(ctx, id, receipt, outcome);
        }
        self.line_up(id);
        self.dispatch(ctx, worker.lane);
        // Only now, because under load the next delivery has filled the window again.
        self.subscriptions[id as usize].report_window(ctx, id);
    }

    fn settle_negatively(&mut self, ctx: &mut RunContext, id: SubscriptionId, receipt: u32, outcome: Settlement) {
        if matches!(outcome, Settlement::Nack | Settlement::Requeue) {
            // A real queue fills every free slot before it reads the next requeue. So what only `queue_rate` has held
            // back stays ahead of this message, and a spin cannot starve the slots that it leaves free.
            let state = &mut self.lanes[self.subscriptions[id as usize].worker().lane];
            let free = state.turns.free_slots(&self.subscriptions, state.ready.length);
            state.ready.assign(free, ctx.recorder.ledger());
        }
        let subscription = &mut self.subscriptions[id as usize];
        let (worker, mut taken) = (subscription.worker(), subscription.unacked.remove(receipt as usize).taken);
        if !matches!(outcome, Settlement::Reject | Settlement::RejectToRetry) {
            return self.take_back(ctx, worker, taken, outcome);
        }
        let envelope = &mut taken.entry.envelope;
        // Whoever consumes a dead letter next has attempts of its own.
        envelope.retries = if outcome == Settlement::RejectToRetry { envelope.retries.saturating_add(1) } else { 0 };
        taken.failures = taken.failures.saturating_add(1);
        ctx.recorder.left_unacked(worker.lane);
        self.kill(ctx, worker.lane, taken, Loss::Rejected);
    }

    fn take_back(&mut self, ctx: &mut RunContext, worker: Worker, mut taken: Taken, how: Settlement) {
        let lane = worker.lane;
        let settings = ctx.settings.queue_of(lane);
        let (limit, delayed_retry) = (settings.delivery_limit.unwrap_or(UNLIMITED), settings.delayed_retry);
        let is_before_4_3 = ctx.settings.broker.version < Version::V4_3;
        let counts = how != Settlement::Nack || is_before_4_3;
        taken.failures = taken.failures.saturating_add(counts.into());
        if counts && u64::from(taken.failures) > limit {
            ctx.recorder.left_unacked(lane);
            return self.kill(ctx, lane, taken, Loss::DeliveryLimit);
        }
        ctx.recorder.requeued(worker, taken.entry.envelope.message);
        if self.lanes[lane].gone {
            self.lanes[lane].put_back(ctx, taken);
            self.destroy(ctx, lane, Loss::QueueExpired, |_, _| true);
        } else if let Some((least, most)) = delayed_retry {
            let wait = least.saturating_mul(taken.failures.max(1).into()).min(most);
            ctx.recorder.moved(taken.entry.envelope.message, MessagePlace::Retrying);
            self.lanes[lane].begin_delay(ctx, &taken.entry);
            self.timers.set(ctx.now() + wait, Timer::RetryDue(self.delayed_retries.insert((lane, taken)) as u32));
        } else if self.lanes[lane].quorum && limit == UNLIMITED && is_before_4_3 && how != Settlement::GiveBack {
            // With no limit to end a loop, a quorum queue writes the message again at the tail.
            self.lanes[lane].push(ctx, Entry { enqueued: ctx.now(), ..taken.entry });
        } else {
            self.lanes[lane].put_back(ctx, taken);
        }
    }

    /// The next single active consumer takes over at once, except on a 3.13 classic queue. It also waits for the close
    /// that follows a crash, so that it gets the returned messages first.
    pub(super) fn cancel(&mut self, ctx: &mut RunContext, id: SubscriptionId, closing: bool) {
        self.stop_consuming(ctx, id);
        let subscription = &mut self.subscriptions[id as usize];
        let (lane, was_active) = (subscription.worker().lane, std::mem::take(&mut subscription.window) > 0);
        subscription.report_window(ctx, id);
        let waits_for_close = closing || !self.lanes[lane].quorum && ctx.settings.broker.version == Version::V3_13;
        if !(was_active && waits_for_close) {
            self.leave_candidates(lane, id);
            self.dispatch(ctx, lane);
        }
    }

    fn stop_consuming(&mut self, ctx: &RunContext, id: SubscriptionId) {
        let subscription = &mut self.subscriptions[id as usize];
        if std::mem::take(&mut subscription.consuming) {
            let lane = subscription.worker().lane;
            self.lanes[lane].consumers -= 1;
            self.watch_if_unused(ctx, lane);
        }
    }

    fn leave_candidates(&mut self, lane: usize, id: SubscriptionId) {
        let candidates = &mut self.lanes[lane].candidates;
        if candidates.front() != Some(&id) {
            return candidates.retain(|other| *other != id);
        }
        candidates.pop_front();
        if let Some(&next) = candidates.front() {
            self.subscriptions[next as usize].window = self.subscriptions[next as usize].prefetch;
            self.line_up(next);
        }
    }

    pub(super) fn close(&mut self, ctx: &mut RunContext, id: SubscriptionId, how: Settlement) {
        let lane = self.take_back_all(ctx, id, how);
        self.leave_candidates(lane, id);
        self.dispatch(ctx, lane);
    }

    /// Ends a subscription without handing its messages to another, and returns its lane.
    pub(super) fn take_back_all(&mut self, ctx: &mut RunContext, id: SubscriptionId, how: Settlement) -> usize {
        self.stop_consuming(ctx, id);
        let subscription = &mut self.subscriptions[id as usize];
        (subscription.window, subscription.closed, subscription.blocked) = (0, true, false);
        subscription.report_window(ctx, id);
        let worker = subscription.worker();
        let mut unacked: Vec<Unacked> =
            std::mem::take(&mut subscription.unacked).iter().map(|entry| *entry.1).collect();
        unacked.sort_unstable_by_key(|unacked| unacked.tag);
        unacked.into_iter().for_each(|unacked| self.take_back(ctx, worker, unacked.taken, how));
        self.lanes[worker.lane].ready.unassign(ctx.recorder.ledger());
        worker.lane
    }

    /// On 4.3 only quorum queues have a consumer timeout.
    fn can_time_out(&self, ctx: &RunContext, subscription: &Subscription) -> bool {
        !subscription.closed
            && (ctx.settings.broker.version < Version::V4_3 || self.lanes[subscription.worker().lane].quorum)
    }

    /// Skips the checks at which nothing can have timed out.
    pub(super) fn plan_timeout_check(&mut self, ctx: &RunContext) {
        let watched = self.subscriptions.iter().filter(|subscription| self.can_time_out(ctx, subscription));
        let oldest = watched.map(Subscription::oldest_delivery).fold(ctx.now(), Time::min);
        if let Some(deadline) =
            oldest.checked_add(ctx.settings.broker.consumer_timeout).filter(|deadline| *deadline != NEVER)
        {
            let due = match ctx.settings.broker.version {
                // The queue sets a timer for the deadline itself, in whole milliseconds.
                Version::V4_3 => deadline.max(ctx.now() + 1).next_multiple_of(MILLISECOND),
                _ => (deadline.max(ctx.now()) + 1).next_multiple_of(MINUTE),
            };
            self.timers.set(due, Timer::Overdue);
        }
    }

    pub(super) fn close_overdue_channels(&mut self, ctx: &mut RunContext) {
        let is_exact = ctx.settings.broker.version == Version::V4_3;
        let delivered_before = (ctx.now() + Time::from(is_exact)).saturating_sub(ctx.settings.broker.consumer_timeout);
        // On 4.3 a timeout, like a nack, does not count towards the delivery limit.
        let how = if is_exact { Settlement::Nack } else { Settlement::GiveBack };
        for id in 0..self.subscriptions.len() {
            let subscription = &self.subscriptions[id];
            if self.can_time_out(ctx, subscription) && subscription.oldest_delivery() < delivered_before {
                ctx.notify(Notice::Closed { subscription: id as SubscriptionId });
                self.subscriptions[id].broker_was_up = true;
                self.close(ctx, id as SubscriptionId, how);
            }
        }
        self.plan_timeout_check(ctx);
    }
}
