//! Chooses the moments at which findings get a reading besides the even steps. A long run's steps are minutes long,
//! which would hide a short incident and blur its date.

use std::collections::BTreeSet;

use super::meters::Meters;
use crate::base::time::{NEVER, SECOND, Time};
use crate::scenario::Scenario;

/// The most extra rows for changes of the settings, and as many for changes of the backlog.
const ROWS_MAX: usize = 600;
/// With many results there are fewer, so that they hold at most this many values.
const VALUES_MAX: usize = 2_000_000;
/// The backlog is looked at every second, or less often if the looks times the results would pass this.
const LOOK_COST_MAX: u64 = 10_000_000;
/// A row is taken once the backlog has changed by this many messages, and by half. The number doubles after so many rows.
const MESSAGES: u64 = 20;
const ROWS_PER_DOUBLING: usize = 60;

pub struct ExtraRows {
    changes: BTreeSet<Time>,
    every: Time,
    next_look: Time,
    rows: usize,
    rows_max: usize,
    backlog: u64,
}

impl ExtraRows {
    pub fn new(scenario: &Scenario, results: usize) -> Self {
        let rows_max = ROWS_MAX.min(VALUES_MAX / results / 2);
        let every = (scenario.duration / (LOOK_COST_MAX / results as u64).max(1)).next_multiple_of(SECOND).max(SECOND);
        let next_look = if 2 * every <= scenario.usual_interval && rows_max > 0 { every } else { NEVER };
        let mut changes = BTreeSet::new();
        for change in scenario.changes().take(4 * ROWS_MAX).filter(|change| change % scenario.usual_interval != 0) {
            if changes.len() < rows_max {
                changes.insert(change);
            }
        }
        Self { changes, every, next_look, rows: 0, rows_max, backlog: 0 }
    }

    /// Whether it will never ask for a row.
    pub fn is_idle(&self) -> bool {
        self.next_due() == NEVER
    }

    pub fn next_due(&self) -> Time {
        self.next_look.min(self.changes.first().copied().unwrap_or(NEVER))
    }

    /// Says whether a row is wanted now.
    pub fn look(&mut self, meters: &Meters) -> bool {
        let backlog = meters.ledger.fates.unfinished;
        let mut is_wanted = self.changes.remove(&meters.now);
        if meters.now == self.next_look {
            let least = (MESSAGES << (self.rows / ROWS_PER_DOUBLING)).max(self.backlog.min(backlog) / 2);
            let has_moved = backlog.abs_diff(self.backlog) >= least;
            self.rows += usize::from(has_moved);
            self.next_look = if self.rows < self.rows_max { meters.now + self.every } else { NEVER };
            is_wanted |= has_moved;
        }
        if is_wanted {
            self.backlog = backlog;
        }
        is_wanted
    }
}
