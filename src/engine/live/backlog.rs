//! The limit on what a live run may leave in a broker that others use too.

use crate::base::units::Unit;
use crate::engine::metrics::Recorder;
use crate::scenario::Scenario;

/// A broker spends about this much on a message, however small its body is.
const MESSAGE_BYTES_LEAST: u64 = 1024;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct BacklogLimit(pub u64);

impl Default for BacklogLimit {
    fn default() -> Self {
        Self(100 << 20)
    }
}

impl BacklogLimit {
    /// Any of the messages may be the ones that pile up, so each counts as the largest.
    pub fn messages(self, scenario: &Scenario) -> u64 {
        self.0 / scenario.producers.iter().map(|producer| producer.size).fold(MESSAGE_BYTES_LEAST, u64::max)
    }

    pub fn describe(self, scenario: &Scenario) -> String {
        format!(
            "the limit of {} ({} messages)",
            bytesize::ByteSize(self.0),
            Unit::Count.show(self.messages(scenario) as f64)
        )
    }
}

/// The messages that are in the broker, or on their way to it. In an existing queue, those of others count too.
pub(super) fn in_broker(recorder: &Recorder, lanes: usize) -> u64 {
    let meters = recorder.meters();
    let held_back: u64 = meters.producers.iter().map(|producer| producer.waiting).sum();
    let own = (meters.ledger.fates.unfinished + meters.ledger.fates.parked).saturating_sub(held_back);
    own.max(meters.queues[..lanes].iter().map(|queue| queue.ready).sum())
}
