//! What becomes of calls to services.

use super::Recorder;
use crate::engine::metrics::meters::decrement;

impl Recorder {
    pub fn call_made(&mut self, service: usize) {
        self.meters.services[service].count_call(self.meters.now);
    }

    pub fn call_refused(&mut self, service: usize) {
        self.meters.services[service].refused += 1;
    }

    pub fn call_queued(&mut self, service: usize) {
        self.meters.services[service].waiting += 1;
    }

    pub fn call_dequeued(&mut self, service: usize) {
        decrement(&mut self.meters.services[service].waiting);
    }

    pub fn waiting_calls_refused(&mut self, service: usize) {
        let meter = &mut self.meters.services[service];
        meter.refused += std::mem::take(&mut meter.waiting);
    }

    /// Returns how many are now running.
    pub fn call_started(&mut self, service: usize) -> u64 {
        let meter = &mut self.meters.services[service];
        meter.add_running(1, self.meters.now);
        meter.running
    }

    pub fn call_ended(&mut self, service: usize, failed: bool) {
        let meter = &mut self.meters.services[service];
        meter.add_running(-1, self.meters.now);
        meter.failed += u64::from(failed);
    }

    /// A call has ended after its caller stopped waiting.
    pub fn call_wasted(&mut self, service: usize) {
        self.meters.services[service].wasted += 1;
    }

    pub fn call_timed_out(&mut self, service: usize) {
        self.meters.services[service].timeouts += 1;
    }

    /// `slots` is 0 if they are unlimited, and `capacity` is in calls a second.
    pub fn service_sized(&mut self, service: usize, slots: u64, capacity: f64) {
        let meter = &mut self.meters.services[service];
        meter.slots.set(slots as i64, self.meters.now);
        meter.add_running(0, self.meters.now);
        meter.capacity = capacity;
    }
}
