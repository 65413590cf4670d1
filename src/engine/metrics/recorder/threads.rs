//! What threads do, and why they stand still. Clients name an instance by its index, and brokers by a subscription.

use super::Recorder;
use crate::engine::metrics::threads::{InstanceThreads, ThreadState};
use crate::engine::port::SubscriptionId;

impl Recorder {
    /// Instances are numbered from 0, in the order of these calls.
    pub fn launched(&mut self, consumer: usize) {
        self.instances.push(InstanceThreads::new(consumer));
    }

    /// The next subscription is this instance's.
    pub fn subscribed(&mut self, instance: usize) {
        self.subscribers.push(instance as u32);
    }

    fn change_instance(&mut self, instance: usize, change: impl FnOnce(&mut InstanceThreads)) {
        let threads = &mut self.instances[instance];
        let before = *threads;
        change(threads);
        if before.free() + threads.free() > 0 {
            let time = &mut self.meters.consumers[usize::from(threads.consumer)].time;
            time.add(before.reason(), -before.free(), self.meters.now);
            time.add(threads.reason(), threads.free(), self.meters.now);
        }
    }

    pub fn instance_sized(&mut self, instance: usize, own: u32) {
        self.change_instance(instance, |threads| {
            threads.spare += own as i32 - std::mem::replace(&mut threads.own, own) as i32;
        });
    }

    /// The threads that a consumer's crashed instances would have.
    pub fn threads_crashed(&mut self, consumer: usize, threads: u64) {
        self.meters.consumers[consumer].time.set_crashed(threads, self.meters.now);
    }

    /// A client library starts or ends threads of its own.
    pub fn threads_borrowed(&mut self, subscription: SubscriptionId, change: i32) {
        let instance = self.subscribers[subscription as usize] as usize;
        self.threads_changed(self.instances[instance].consumer.into(), change.into());
        self.change_instance(instance, |threads| {
            threads.borrowed = threads.borrowed.wrapping_add_signed(change as i16);
            threads.spare += change;
        });
    }

    /// A free thread starts processing.
    #[inline(always)]
    pub fn thread_taken(&mut self, instance: usize) {
        let (threads, now) = (&mut self.instances[instance], self.meters.now);
        let meter = &mut self.meters.consumers[usize::from(threads.consumer)];

        meter.time.add(ThreadState::Processing, 1, now);
        if threads.spare > 0 {
            meter.time.add(threads.reason(), -1, now);
        }
        threads.spare -= 1;
    }

    pub fn thread_moved(&mut self, consumer: usize, from: ThreadState, to: ThreadState) {
        self.meters.consumers[consumer].time.shift(from, to, 1, self.meters.now);
    }

    #[inline(always)]
    pub fn thread_freed(&mut self, instance: usize, from: ThreadState) {
        let (threads, now) = (&mut self.instances[instance], self.meters.now);
        let meter = &mut self.meters.consumers[usize::from(threads.consumer)];

        meter.time.add(from, -1, now);
        threads.spare += 1;
        if threads.spare > 0 {
            meter.time.add(threads.reason(), 1, now);
        }
    }

    /// Says whether `reason` now holds up an instance's free threads.
    #[inline]
    pub fn instance_waits(&mut self, instance: usize, reason: ThreadState, holds: bool) {
        let threads = &mut self.instances[instance];
        let before = threads.reason();
        threads.set_reason(reason, holds);
        if threads.spare > 0 {
            let time = &mut self.meters.consumers[usize::from(threads.consumer)].time;
            time.shift(before, threads.reason(), threads.free(), self.meters.now);
        }
    }

    /// The same for the instance that made a subscription.
    pub fn subscriber_waits(&mut self, subscription: SubscriptionId, reason: ThreadState, holds: bool) {
        self.instance_waits(self.subscribers[subscription as usize] as usize, reason, holds);
    }

    /// A subscription has reached its prefetch limit, or has left it.
    pub fn window_changed(&mut self, subscription: SubscriptionId, is_full: bool) {
        let instance = self.subscribers[subscription as usize] as usize;
        let full = &mut self.instances[instance].full_windows;
        *full = full.wrapping_add_signed(if is_full { 1 } else { -1 });
        let holds = *full > 0;
        self.instance_waits(instance, ThreadState::PrefetchFull, holds);
    }

    /// Says whether some partitions of a consumer's group have no living owner.
    pub fn group_unsettled(&mut self, consumer: usize, is_unsettled: bool) {
        let time = &mut self.meters.consumers[consumer].time;
        time.change_standstill(self.meters.now, |standstill| standstill.is_unsettled = is_unsettled);
    }

    pub fn broker_down(&mut self, is_down: bool) {
        for consumer in &mut self.meters.consumers {
            consumer.time.change_standstill(self.meters.now, |standstill| standstill.broker_is_down = is_down);
        }
    }
}
