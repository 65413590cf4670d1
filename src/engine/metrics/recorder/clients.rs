//! What producers, consumers and their groups report about themselves.

use super::Recorder;

impl Recorder {
    pub fn refused(&mut self, producer: usize) {
        self.meters.producers[producer].refused += 1;
    }

    pub fn unroutable(&mut self, producer: usize) {
        self.meters.producers[producer].unroutable += 1;
    }

    pub fn resent(&mut self, producer: usize) {
        self.meters.producers[producer].resent += 1;
    }

    /// So many of its messages now wait for its `rate_limit`.
    pub fn rate_limited(&mut self, producer: usize, waiting: u64) {
        self.meters.producers[producer].waiting = waiting;
    }

    pub fn answered(&mut self, producer: usize) {
        self.meters.producers[producer].answered += 1;
    }

    pub fn caller_timed_out(&mut self, producer: usize) {
        self.meters.producers[producer].timeouts += 1;
    }

    pub fn caller_gave_up(&mut self, producer: usize) {
        self.meters.producers[producer].gave_up += 1;
    }

    pub fn deploying(&mut self, consumer: usize, is_on: bool) {
        self.meters.consumers[consumer].deploying.set(is_on.into(), self.meters.now);
    }

    /// A cold start adds so many nanoseconds to an attempt.
    pub fn slowed_by_cold_start(&mut self, consumer: usize, nanos: f64) {
        self.meters.consumers[consumer].cold_nanos += nanos;
    }

    pub fn instances_running(&mut self, consumer: usize, running: u64) {
        let meter = &mut self.meters.consumers[consumer];
        meter.running.set(running as i64, self.meters.now);
        (meter.instances, meter.instances_peak) = (running, meter.instances_peak.max(running));
    }

    pub fn scaled(&mut self, consumer: usize) {
        self.meters.consumers[consumer].scalings += 1;
    }

    pub fn threads_changed(&mut self, consumer: usize, change: i64) {
        self.meters.consumers[consumer].threads.add(change, self.meters.now);
    }

    pub fn disconnected(&mut self, consumer: usize) {
        self.meters.consumers[consumer].disconnects += 1;
    }

    pub fn killed(&mut self, consumer: usize) {
        self.meters.consumers[consumer].killed += 1;
    }

    /// It will never settle one of its deliveries.
    pub fn forgot_ack(&mut self, consumer: usize) {
        self.meters.consumers[consumer].forgotten += 1;
    }

    pub fn breaker_opened(&mut self, consumer: usize) {
        self.meters.consumers[consumer].breaker_opened += 1;
    }

    pub fn out_of_order(&mut self, consumer: usize) {
        self.meters.consumers[consumer].out_of_order += 1;
    }

    pub fn conflicted(&mut self, consumer: usize, writes: u64) {
        self.meters.consumers[consumer].conflicts += writes;
    }

    pub fn key_changed(&mut self, consumer: usize, was_stale: bool, is_stale: bool) {
        let stale = &mut self.meters.consumers[consumer].stale_keys;
        *stale = *stale + u64::from(is_stale) - u64::from(was_stale);
    }

    pub fn rebalanced(&mut self, consumer: usize) {
        self.meters.consumers[consumer].rebalances += 1;
    }

    pub fn evicted(&mut self, consumer: usize) {
        self.meters.consumers[consumer].evictions += 1;
    }

    /// A partition that it reads has a new record.
    pub fn appended(&mut self, consumer: usize, partition: usize) {
        let meter = &mut self.meters.consumers[consumer];
        meter.partitions[partition].entered += 1;
        meter.add_lag(partition, 1);
    }

    pub fn committed(&mut self, consumer: usize, partition: usize, from: u64, to: u64) {
        self.meters.consumers[consumer].add_lag(partition, from as i64 - to as i64);
    }
}
