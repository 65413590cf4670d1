//! How long the system takes to get back to normal once the scenario's last temporary event has ended.

use super::meters::Meters;
use crate::base::time::{MILLISECOND, NEVER, Time, seconds};
use crate::scenario::Scenario;
use crate::scenario::lanes::Lanes;

pub struct Recovery {
    trouble_starts: Time,
    trouble_ends: Time,
    /// The largest backlog before the trouble.
    normal: u64,
    /// The lanes in which a ready message is a backlog.
    working_lanes: Vec<usize>,
    next_look: Time,
    recovered_at: Time,
}

impl Recovery {
    /// `None` if no event has a `for`.
    pub fn new(scenario: &Scenario, lanes: &Lanes) -> Option<Self> {
        let temporary = || scenario.events.iter().filter(|event| event.lasts != NEVER);
        let ends = temporary().filter_map(|event| Some(event.starts(scenario.duration).last()? + event.lasts));
        let trouble_ends = ends.max().unwrap_or(NEVER);
        Some(Self {
            trouble_starts: temporary().map(|event| event.at).min()?,
            trouble_ends,
            normal: 0,
            working_lanes: (0..lanes.all.len()).filter(|&lane| !scenario.queues[lanes.all[lane].queue].parks).collect(),
            next_look: trouble_ends.saturating_add(1),
            recovered_at: NEVER,
        })
    }

    pub fn trouble_starts(&self) -> Time {
        self.trouble_starts
    }

    /// Must be called before each restart of the peaks.
    pub fn learn_normal(&mut self, meters: &Meters) {
        if meters.now <= self.trouble_starts {
            self.normal = self.normal.max(meters.ledger.unfinished_peak);
        }
    }

    pub fn next_due(&self) -> Time {
        self.next_look
    }

    /// Looks at steps of 0.5% of the time that has passed, which bounds both the error and the number of looks.
    pub fn look(&mut self, meters: &Meters) {
        let in_queues: u64 =
            self.working_lanes.iter().map(|&lane| meters.queues[lane].ready + meters.queues[lane].prefetched).sum();
        let in_hand: i64 = meters.consumers.iter().map(|consumer| consumer.time.busy_threads()).sum();
        let nothing_waits = in_queues == 0
            && meters.ledger.fates.unfinished <= in_hand as u64
            && meters.ledger.retrying.iter().all(|&retrying| retrying == 0)
            && meters.services.iter().all(|service| service.waiting == 0);
        // With no quiet time to learn from, normal is when every message is being worked on.
        if meters.ledger.fates.unfinished <= self.normal || self.normal == 0 && nothing_waits {
            (self.recovered_at, self.next_look) = (meters.now - 1, NEVER);
        } else {
            self.next_look = meters.now + ((meters.now - self.trouble_ends) / 200).max(MILLISECOND);
        }
    }

    /// In seconds, or infinite if it did not recover within the run.
    pub fn time_taken(&self) -> f64 {
        if self.recovered_at == NEVER { f64::INFINITY } else { seconds(self.recovered_at - self.trouble_ends) }
    }
}
