//! The running counters and gauges of queues, producers, consumers and services.
//!
//! A `_peak` covers the time since the sampler last read it.

use super::ledger::{Ledger, Loss};
use super::threads::ThreadTime;
use crate::base::time::{MILLISECOND, MINUTE, NEVER, SECOND, Time};

/// A message that is requeued after so many attempts is in a loop, and not just unlucky.
pub const LOOP_ATTEMPTS: u32 = 10;

pub(super) fn decrement(count: &mut u64) {
    *count = count.checked_sub(1).expect("a count never goes below zero");
}

#[derive(Debug)]
pub struct Meters {
    pub now: Time,
    pub ledger: Ledger,
    pub last_success: Time,
    /// 1 while the memory alarm is on.
    pub alarm: Occupancy,
    /// The seconds of work that each node has taken on.
    pub nodes_busy: Vec<f64>,
    /// One for each lane, then one for each sharded queue.
    pub queues: Vec<QueueMeter>,
    /// For each of those, the lanes that a lost node keeps from working.
    pub unavailable: Vec<Occupancy>,
    pub producers: Vec<ProducerMeter>,
    pub consumers: Vec<ConsumerMeter>,
    pub services: Vec<ServiceMeter>,
}

impl Meters {
    /// Applies a change to a lane's meter, and to the meter that adds up its queue's shards.
    #[inline(always)]
    pub fn queue(&mut self, lane: usize, change: impl Fn(&mut QueueMeter)) {
        let meter = &mut self.queues[lane];
        change(meter);
        if let Some(sum) = meter.sum {
            std::hint::cold_path();
            change(&mut self.queues[sum as usize]);
        }
    }

    pub fn restart_peaks(&mut self) {
        self.ledger.unfinished_peak = self.ledger.fates.unfinished;
        for queue in &mut self.queues {
            (queue.ready_peak, queue.unacked_peak) = (queue.ready, queue.unacked);
            (queue.depth_peak, queue.oldest_peak) = (queue.ready + queue.unacked, queue.oldest);
        }
        for consumer in &mut self.consumers {
            (consumer.instances_peak, consumer.lag_peak) = (consumer.instances, consumer.lag);
        }
        self.services.iter_mut().for_each(|service| service.rate_peak = 0);
    }
}

#[derive(Clone, Debug, Default)]
pub struct QueueMeter {
    /// The meter of the sharded queue that this lane is part of.
    pub sum: Option<u32>,
    pub entered: u64,
    pub delivered: u64,
    pub acked: u64,
    pub requeued: u64,
    /// The messages that were requeued after [`LOOP_ATTEMPTS`] or more, and how often that happened.
    pub looping: u64,
    pub loops: u64,
    /// Messages that stayed well past their TTL.
    pub overdue: u64,
    /// Publishes that wait in their connections.
    pub incoming: u64,
    pub removed: u64,
    pub dead: [u64; Loss::DEATHS],
    pub ready: u64,
    pub unacked: u64,
    /// Delivered, and not yet started.
    pub prefetched: u64,
    pub oldest: Time,
    pub ready_peak: u64,
    pub unacked_peak: u64,
    pub depth_peak: u64,
    pub oldest_peak: Time,
    waiting_record: u64,
    pub drained_at: Time,
    /// The nanoseconds for which messages have been ready, added up.
    pub waited: f64,
}

impl QueueMeter {
    pub fn leave_ready(&mut self, age: Time) {
        decrement(&mut self.ready);
        self.oldest_peak = self.oldest_peak.max(age);
        self.waited += age as i64 as f64;
    }

    pub fn deliver(&mut self) {
        self.delivered += 1;
        self.unacked += 1;
        self.prefetched += 1;
    }

    /// Takes the gauges' peaks, once delivery, expiry and overflow have had their turn.
    pub fn read_gauges(&mut self, now: Time) {
        self.ready_peak = self.ready_peak.max(self.ready);
        self.unacked_peak = self.unacked_peak.max(self.unacked);
        self.depth_peak = self.depth_peak.max(self.ready + self.unacked);
        if self.ready + self.prefetched > self.waiting_record {
            (self.waiting_record, self.drained_at) = (self.ready + self.prefetched, NEVER);
        }
        self.note_if_drained(now);
    }

    pub fn note_if_drained(&mut self, now: Time) {
        if self.drained_at == NEVER && self.ready + self.prefetched == 0 {
            self.drained_at = now;
        }
    }

    /// Counts a message that has waited nearly twice its TTL, or a minute too long. Modest jitter stays below that.
    pub fn note_if_overdue(&mut self, now: Time, enqueued: Time, deadline: Time) {
        let allowance = (deadline.saturating_sub(enqueued) / 10 * 9).clamp(10 * MILLISECOND, MINUTE);
        self.overdue += u64::from(now.saturating_sub(deadline) > allowance);
    }

    pub fn see_oldest(&mut self, age: Time) {
        self.oldest = self.oldest.max(age);
        self.oldest_peak = self.oldest_peak.max(age);
    }
}

#[derive(Clone, Debug, Default)]
pub struct ProducerMeter {
    pub created: u64,
    pub refused: u64,
    pub unroutable: u64,
    pub resent: u64,
    /// Held back by its `rate_limit`.
    pub waiting: u64,
    pub succeeded: u64,
    pub answered: u64,
    pub timeouts: u64,
    pub gave_up: u64,
}

#[derive(Clone, Debug, Default)]
pub struct ConsumerMeter {
    pub attempts: u64,
    pub distinct: u64,
    pub succeeded: u64,
    pub failed: u64,
    /// Deliveries that it will never settle.
    pub forgotten: u64,
    pub duplicates: u64,
    pub deduplicated: u64,
    /// Messages to which an external consumer never replied.
    pub unanswered: u64,
    pub conflicts: u64,
    pub breaker_opened: u64,
    /// Subscriptions that the broker ended, and crashes of its own making.
    pub disconnects: u64,
    /// Instances that were still at work when their `grace` ran out.
    pub killed: u64,
    pub out_of_order: u64,
    pub stale_keys: u64,
    pub instances: u64,
    pub instances_peak: u64,
    pub running: Occupancy,
    pub price: f64,
    pub scalings: u64,
    /// 1 while a deploy is under way.
    pub deploying: Occupancy,
    pub cold_nanos: f64,
    pub threads: Occupancy,

    pub time: ThreadTime,
    pub lag: u64,
    pub lag_peak: u64,
    pub rebalances: u64,
    pub evictions: u64,
    /// By number.
    pub partitions: Vec<PartitionMeter>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PartitionMeter {
    pub entered: u64,
    pub lag: u64,
}

impl ConsumerMeter {
    pub fn add_lag(&mut self, partition: usize, change: i64) {
        self.partitions[partition].lag = self.partitions[partition].lag.wrapping_add_signed(change);
        self.lag = self.lag.wrapping_add_signed(change);
        self.lag_peak = self.lag_peak.max(self.lag);
    }
}

#[derive(Clone, Debug, Default)]
pub struct ServiceMeter {
    pub calls: u64,
    pub timeouts: u64,
    pub refused: u64,
    pub failed: u64,
    pub wasted: u64,
    pub waiting: u64,
    pub running: u64,
    /// `running` over time.
    pub in_progress: Occupancy,
    /// Calls that were running when `concurrency` fell use no slot.
    pub slots_used: Occupancy,
    /// Its `concurrency`, or 0 while that is unlimited.
    pub slots: Occupancy,
    /// Calls a second that it can finish now.
    pub capacity: f64,
    pub rate_peak: u64,
    second_ends: Time,
    calls_this_second: u64,
}

impl ServiceMeter {
    pub fn add_running(&mut self, change: i64, now: Time) {
        self.running = self.running.wrapping_add_signed(change);
        self.in_progress.add(change, now);
        self.slots_used.set(self.slots.level.min(self.running as i64), now);
    }

    pub fn count_call(&mut self, now: Time) {
        if now >= self.second_ends {
            (self.second_ends, self.calls_this_second) = ((now / SECOND + 1) * SECOND, 0);
        }
        self.calls += 1;
        self.calls_this_second += 1;
        self.rate_peak = self.rate_peak.max(self.calls_this_second);
    }
}

/// A level and its exact integral over time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Occupancy {
    pub level: i64,
    /// The integral, less `level` times the present.
    offset: i128,
}

impl Occupancy {
    #[inline]
    pub fn add(&mut self, change: i64, now: Time) {
        self.level += change;
        self.offset -= i128::from(change) * i128::from(now);
    }

    pub fn set(&mut self, level: i64, now: Time) {
        self.add(level - self.level, now);
    }

    /// In level-seconds.
    pub fn integral(&self, now: Time) -> f64 {
        self.exact_integral(now) as f64 / SECOND as f64
    }

    /// In level-nanoseconds.
    pub fn exact_integral(&self, now: Time) -> i128 {
        assert!(self.level >= 0, "a level never goes below zero");
        self.offset + i128::from(self.level) * i128::from(now)
    }

    /// Returns the exact integral, and starts it again from 0.
    pub fn take_integral(&mut self, now: Time) -> i128 {
        let integral = self.exact_integral(now);
        self.offset -= integral;
        integral
    }
}
