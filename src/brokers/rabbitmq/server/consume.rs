//! Subscriptions: whose turn it is, and what an ack, a reject or a closed channel does.

use super::memory::Memory;
use super::queue::LaneState;
use super::ready::{Entry, Taken};
use super::turns::Link;
use super::{RabbitMq, Timer};
use crate::base::pool::Pool;
use crate::base::time::{MILLISECOND, MINUTE, NEVER, Time};
use crate::engine::metrics::Worker;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Command, MessageId, NO_RECEIPT, Notice, Outcome, SubscriptionId};
use crate::engine::world::World;
use crate::scenario::{UNLIMITED, Version};

/// What a quorum queue makes of an unlimited prefetch.
const QUORUM_PREFETCH_MAX: u64 = 2000;

/// What every delivery needs comes first, in one cache line.
#[repr(C, align(64))]
pub struct Subscription {
    pub link: Link,
    /// 0 while it may not be sent messages, because it is cancelled or stands by. Otherwise its `prefetch`.
    window: u32,
    consumer: u16,
    lane: u16,
    instance: u32,
    auto_ack: bool,
    /// Whether its connection has published during a memory alarm, so that the broker reads nothing more from it.
    pub blocked: bool,
    deliveries: u64,
    /// By receipt.
    pub unacked: Pool<Unacked>,
    prefetch: u32,
    /// Whether it counts as a consumer of its queue.
    consuming: bool,
    pub closed: bool,
    /// Whether it was the consumer timeout that closed it.
    pub timed_out: bool,
}

#[derive(Clone, Copy)]
pub struct Unacked {
    pub taken: Taken,
    /// Its number among the subscription's deliveries.
    tag: u64,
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
            link: Link::default(),
            auto_ack: false,
            consuming: false,
            closed: true,
            timed_out: false,
            blocked: false,
        }
    }

    #[inline(always)]
    pub fn worker(&self) -> Worker {
        Worker { consumer: self.consumer.into(), instance: self.instance, lane: self.lane.into() }
    }

    fn oldest_delivery(&self) -> Time {
        self.unacked.iter().map(|(_, unacked)| unacked.delivered).min().unwrap_or(NEVER)
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.unacked.len() < self.window as usize
    }

    pub fn free_slots(&self) -> u64 {
        u64::from(self.window).saturating_sub(self.unacked.len() as u64)
    }
}

impl LaneState {
    /// Sends a message that was counted as ready until now to a subscription whose turn it is.
    #[inline(always)]
    pub fn deliver(
        &mut self,
        world: &mut World,
        (subscriptions, memory): (&mut [Subscription], &mut Memory),
        id: SubscriptionId,
        taken: Taken,
    ) {
        let (subscription, envelope, now) = (&mut subscriptions[id as usize], taken.entry.envelope, world.now);
        subscription.deliveries += 1;
        let (worker, tag) = (subscription.worker(), subscription.deliveries);
        let receipt = if subscription.auto_ack {
            NO_RECEIPT
        } else {
            subscription.unacked.insert(Unacked { taken, tag, delivered: now }) as u32
        };
        // A quorum queue notices a full consumer at once, and a classic one only when its turn comes.
        if !self.quorum || subscription.has_room() {
            self.turns.join(subscriptions, id);
        }
        self.next_delivery = now + self.spacing;
        self.note_activity(now);
        world.recorder.delivered_after(worker, envelope.message, now - taken.entry.enqueued);
        world.notify(Notice::Deliver { subscription: id, receipt, envelope });
        if receipt == NO_RECEIPT {
            forget_delivered(world, memory, worker, envelope.message);
        }
    }
}

#[inline(never)]
fn forget_delivered(world: &mut World, memory: &mut Memory, worker: Worker, message: MessageId) {
    memory.remove(world, message);
    world.recorder.meters.ledger.blame(message, Loss::AutoAck);
    world.recorder.acked(worker, message);
}

impl RabbitMq {
    #[inline(never)]
    pub(super) fn subscribe(&mut self, world: &mut World, worker: Worker) {
        let id = self.subscriptions.len() as SubscriptionId;
        self.declare(world, worker.lane);
        let state = &mut self.lanes[worker.lane];
        state.consumers += 1;
        let prefetch = match world.scenario.consumers[worker.consumer].prefetch {
            UNLIMITED if state.quorum => QUORUM_PREFETCH_MAX,
            prefetch => prefetch,
        };
        let prefetch = u32::try_from(prefetch).unwrap_or(u32::MAX);
        let window = if state.succession.is_empty() { prefetch } else { 0 };
        if world.scenario.queues[state.queue].single_active_consumer {
            state.succession.push_back(id);
        }
        let auto_ack = world.scenario.consumers[worker.consumer].auto_ack;
        self.subscriptions.push(Subscription {
            prefetch,
            window,
            auto_ack,
            consuming: true,
            closed: false,
            ..Subscription::closed(worker)
        });
        self.line_up(id);
        self.tend(world, worker.lane);
    }

    #[inline(always)]
    fn line_up(&mut self, id: SubscriptionId) {
        let subscription = &self.subscriptions[id as usize];
        if subscription.has_room() {
            self.lanes[subscription.worker().lane].turns.join(&mut self.subscriptions, id);
        }
    }

    #[inline(always)]
    pub(super) fn settle(&mut self, world: &mut World, id: SubscriptionId, receipt: u32, outcome: Outcome) {
        let subscription = &mut self.subscriptions[id as usize];
        // A closed channel has nothing left to settle.
        if receipt as usize >= subscription.unacked.index_limit() {
            return;
        }
        if subscription.blocked {
            return self.memory.stall(Command::Settle { subscription: id, receipt, outcome });
        }
        self.lanes[subscription.worker().lane].note_activity(world.now);
        if outcome != Outcome::Ack {
            let lane = subscription.worker().lane;
            self.settle_negatively(world, id, receipt, outcome);
            self.line_up(id);
            return self.tend(world, lane);
        }
        let (worker, message) =
            (subscription.worker(), subscription.unacked[receipt as usize].taken.entry.envelope.message);
        subscription.unacked.free(receipt as usize);
        let state = &mut self.lanes[worker.lane];
        if subscription.has_room() {
            state.turns.join(&mut self.subscriptions, id);
        }
        self.memory.remove(world, message);
        world.recorder.acked(worker, message);
        if state.has_rules || !state.ready.is_one_line() {
            return self.tend(world, worker.lane);
        }
        state.deliver_ready(world, worker.lane, (&mut self.subscriptions, &mut self.memory), &mut self.timers);
    }

    #[inline(never)]
    fn settle_negatively(&mut self, world: &mut World, id: SubscriptionId, receipt: u32, outcome: Outcome) {
        if matches!(outcome, Outcome::Nack | Outcome::Requeue) {
            // A real queue fills every free slot before it reads the next requeue. So what only `queue_rate` has held
            // back stays ahead of this message, and a spin cannot starve the slots that it leaves free.
            let state = &mut self.lanes[self.subscriptions[id as usize].worker().lane];
            let free = state.turns.free_slots(&self.subscriptions, state.ready.length);
            state.ready.assign(free, &world.recorder.meters.ledger);
        }
        let subscription = &mut self.subscriptions[id as usize];
        let (worker, mut taken) = (subscription.worker(), subscription.unacked[receipt as usize].taken);
        subscription.unacked.free(receipt as usize);
        if !matches!(outcome, Outcome::Reject | Outcome::RejectToRetry) {
            return self.take_back(world, worker, taken, outcome);
        }
        let envelope = &mut taken.entry.envelope;
        // Whoever consumes a dead letter next has attempts of its own.
        envelope.retries = if outcome == Outcome::RejectToRetry { envelope.retries.saturating_add(1) } else { 0 };
        taken.failures = taken.failures.saturating_add(1);
        world.recorder.left_unacked(worker.lane);
        self.kill(world, worker.lane, taken, Loss::Rejected);
    }

    fn take_back(&mut self, world: &mut World, worker: Worker, mut taken: Taken, how: Outcome) {
        let lane = worker.lane;
        let settings = world.queue_of(lane);
        let (limit, delayed_retry) = (settings.delivery_limit.unwrap_or(UNLIMITED), settings.delayed_retry);
        let is_before_4_3 = world.scenario.broker.version < Version::V4_3;
        let counts = how != Outcome::Nack || is_before_4_3;
        taken.failures = taken.failures.saturating_add(counts.into());
        if counts && u64::from(taken.failures) > limit {
            world.recorder.left_unacked(lane);
            return self.kill(world, lane, taken, Loss::DeliveryLimit);
        }
        world.recorder.requeued(worker, taken.entry.envelope.message);
        if self.lanes[lane].gone {
            self.lanes[lane].put_back(world, taken);
            self.destroy(world, lane, Loss::QueueExpired, |_, _| true);
        } else if let Some((least, most)) = delayed_retry {
            let wait = least.saturating_mul(taken.failures.max(1).into()).min(most);
            self.lanes[lane].begin_delay(world, &taken.entry);
            self.timers.set(world.now + wait, Timer::Rested(self.resting.insert((lane, taken)) as u32));
        } else if self.lanes[lane].quorum && limit == UNLIMITED && is_before_4_3 && how != Outcome::GiveBack {
            // With no limit to end a loop, a quorum queue writes the message again at the tail.
            self.lanes[lane].push(world, Entry { enqueued: world.now, ..taken.entry });
        } else {
            self.lanes[lane].put_back(world, taken);
        }
    }

    /// The next single active consumer takes over at once, except on a 3.13 classic queue. It also waits for the close
    /// that follows a crash, so that it gets the returned messages first.
    #[inline(never)]
    pub(super) fn cancel(&mut self, world: &mut World, id: SubscriptionId, closing: bool) {
        self.stop_consuming(world, id);
        let subscription = &mut self.subscriptions[id as usize];
        let (lane, was_active) = (subscription.worker().lane, std::mem::take(&mut subscription.window) > 0);
        let waits_for_close = closing || !self.lanes[lane].quorum && world.scenario.broker.version == Version::V3_13;
        if !(was_active && waits_for_close) {
            self.leave_succession(lane, id);
            self.tend(world, lane);
        }
    }

    fn stop_consuming(&mut self, world: &World, id: SubscriptionId) {
        let subscription = &mut self.subscriptions[id as usize];
        if std::mem::take(&mut subscription.consuming) {
            let lane = subscription.worker().lane;
            self.lanes[lane].consumers -= 1;
            self.watch_if_unused(world, lane);
        }
    }

    fn leave_succession(&mut self, lane: usize, id: SubscriptionId) {
        let succession = &mut self.lanes[lane].succession;
        if succession.front() != Some(&id) {
            return succession.retain(|other| *other != id);
        }
        succession.pop_front();
        if let Some(&heir) = succession.front() {
            self.subscriptions[heir as usize].window = self.subscriptions[heir as usize].prefetch;
            self.line_up(heir);
        }
    }

    #[inline(never)]
    pub(super) fn close(&mut self, world: &mut World, id: SubscriptionId, how: Outcome) {
        let lane = self.take_back_all(world, id, how);
        self.leave_succession(lane, id);
        self.tend(world, lane);
    }

    /// Ends a subscription without handing its messages to another, and returns its lane.
    pub(super) fn take_back_all(&mut self, world: &mut World, id: SubscriptionId, how: Outcome) -> usize {
        self.stop_consuming(world, id);
        let subscription = &mut self.subscriptions[id as usize];
        (subscription.window, subscription.closed, subscription.blocked) = (0, true, false);
        let worker = subscription.worker();
        let mut unacked: Vec<Unacked> =
            std::mem::take(&mut subscription.unacked).iter().map(|entry| *entry.1).collect();
        unacked.sort_unstable_by_key(|unacked| unacked.tag);
        unacked.into_iter().for_each(|unacked| self.take_back(world, worker, unacked.taken, how));
        self.lanes[worker.lane].ready.unassign(&world.recorder.meters.ledger);
        worker.lane
    }

    /// On 4.3 only quorum queues have a consumer timeout.
    fn can_time_out(&self, world: &World, subscription: &Subscription) -> bool {
        !subscription.closed
            && (world.scenario.broker.version < Version::V4_3 || self.lanes[subscription.worker().lane].quorum)
    }

    /// Skips the checks at which nothing can have timed out.
    pub(super) fn plan_timeout_check(&mut self, world: &World) {
        let watched = self.subscriptions.iter().filter(|subscription| self.can_time_out(world, subscription));
        let oldest = watched.map(Subscription::oldest_delivery).fold(world.now, Time::min);
        if let Some(deadline) =
            oldest.checked_add(world.scenario.broker.consumer_timeout).filter(|deadline| *deadline != NEVER)
        {
            let due = match world.scenario.broker.version {
                // The queue sets a timer for the deadline itself, in whole milliseconds.
                Version::V4_3 => deadline.max(world.now + 1).next_multiple_of(MILLISECOND),
                _ => (deadline.max(world.now) + 1).next_multiple_of(MINUTE),
            };
            self.timers.set(due, Timer::Overdue);
        }
    }

    #[inline(never)]
    pub(super) fn close_overdue_channels(&mut self, world: &mut World) {
        let is_exact = world.scenario.broker.version == Version::V4_3;
        let delivered_before =
            (world.now + Time::from(is_exact)).saturating_sub(world.scenario.broker.consumer_timeout);
        // On 4.3 a timeout, like a nack, does not count towards the delivery limit.
        let how = if is_exact { Outcome::Nack } else { Outcome::GiveBack };
        for id in 0..self.subscriptions.len() {
            let subscription = &self.subscriptions[id];
            if self.can_time_out(world, subscription) && subscription.oldest_delivery() < delivered_before {
                world.notify(Notice::Closed { subscription: id as SubscriptionId });
                self.subscriptions[id].timed_out = true;
                self.close(world, id as SubscriptionId, how);
            }
        }
        self.plan_timeout_check(world);
    }
}
