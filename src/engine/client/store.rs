//! A consumer's table of one row per key, a job's visits to it, and the order in which each key's messages succeeded.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use super::Clients;
use super::handler::Phase;
use super::outcome::Failure;
use crate::base::time::Time;
use crate::engine::metrics::ledger::{Ledger, Version};
use crate::engine::metrics::meters::ConsumerMeter;
use crate::engine::world::World;
use crate::scenario::Write;

/// A hop to or from the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visit {
    ToWrite,
    Written,
    ToRead,
    Read,
    Conflicted,
}

/// So many rows may be added between two sweeps, whatever the backlog.
const ROWS_PER_SWEEP_MIN: usize = 4096;

/// A consumer and a key.
pub type RowId = (u32, u32);

/// The rows of all consumers that can still affect a result.
#[derive(Default)]
pub struct Rows {
    rows: FxHashMap<RowId, Row>,
    /// How many the last sweep left.
    kept: usize,
}

/// The default version is older than any message.
#[derive(Clone, Copy, Default)]
struct Row {
    stored: Version,
    newest_success: Version,
    writes: u32,
}

impl Row {
    fn is_stale(&self) -> bool {
        self.stored < self.newest_success
    }
}

impl Rows {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Forgets the rows of keys that have no message left. Any later message is newer than such a row, so it fares the
    /// same with an empty one. A stale row stays, because a later write takes it off the count.
    fn sweep_if_due(&mut self, ledger: &Ledger, now: Time) {
        // A sweep passes over the whole ledger, so it waits for a share of that many new rows.
        if self.rows.len() < 2 * self.kept + ledger.id_limit() / 8 + ROWS_PER_SWEEP_MIN {
            return;
        }
        let mut keys = Vec::from_iter(ledger.keys());
        keys.sort_unstable();
        // Within one instant, versions do not follow the order of creation.
        self.rows.retain(|(_, key), row| row.is_stale() || row.stored.0 == now || keys.binary_search(key).is_ok());
        self.kept = self.rows.len();
    }

    #[inline(never)]
    fn write(&mut self, id: RowId, version: Version, if_newer: bool, meter: &mut ConsumerMeter) {
        self.change(id, meter, |row| {
            if !if_newer || version > row.stored {
                (row.stored, row.writes) = (version, row.writes.wrapping_add(1));
            }
        });
    }

    /// The row's version, and a number that changes with each write.
    fn read(&self, id: RowId) -> (Version, NonZeroU32) {
        let row = self.rows.get(&id).copied().unwrap_or_default();
        (row.stored, NonZeroU32::MIN.saturating_add(row.writes))
    }

    #[inline(never)]
    pub fn note_success(&mut self, world: &mut World, id: RowId, version: Version, first: bool) {
        let meter = &mut world.recorder.meters.consumers[id.0 as usize];
        let late = self.change(id, meter, |row| {
            row.newest_success = row.newest_success.max(version);
            version < row.newest_success
        });
        meter.out_of_order += u64::from(first && late);
        self.sweep_if_due(&world.recorder.meters.ledger, world.now);
    }

    fn change<T>(&mut self, id: RowId, meter: &mut ConsumerMeter, change: impl FnOnce(&mut Row) -> T) -> T {
        let row = self.rows.entry(id).or_default();
        meter.stale_keys -= u64::from(row.is_stale());
        let result = change(row);
        meter.stale_keys += u64::from(row.is_stale());
        result
    }
}

impl Clients {
    #[inline(always)]
    pub(super) fn visit_store(&mut self, world: &mut World, index: usize) {
        let store = &world.scenario.consumers[self.jobs[index].consumer as usize].store;
        if !store.hop.is_zero() {
            return self.hop(world, index, if store.write.reads_first() { Visit::ToRead } else { Visit::ToWrite });
        }
        self.write_atomically(world, index);
        self.succeed(world, index);
    }

    #[inline(always)]
    fn write_atomically(&mut self, world: &mut World, index: usize) {
        let mut next = Some(index);
        while let Some(job) = next.map(|index| &self.jobs[index]) {
            let (consumer, message) = (job.consumer as usize, world.recorder.message(job.delivery.envelope.message));
            if let Some(key) = message.key() {
                let (version, if_newer) =
                    (message.version(), world.scenario.consumers[consumer].store.write.checks_version());
                self.rows.write((job.consumer, key), version, if_newer, &mut world.recorder.meters.consumers[consumer]);
            }
            next = job.follower();
        }
    }

    #[inline(never)]
    fn hop(&mut self, world: &World, index: usize, visit: Visit) {
        let job = &self.jobs[index];
        let draw = self.consumers[job.consumer as usize].hop.draw(job.draw, job.attempt).and(visit as u64);
        let span = world.scenario.consumers[job.consumer as usize].store.hop.sample(draw);
        self.wait(world, index, Phase::Storing(visit), span);
    }

    pub(super) fn after_hop(&mut self, world: &mut World, index: usize, visit: Visit) {
        let mode = world.scenario.consumers[self.jobs[index].consumer as usize].store.write;
        let next = match visit {
            Visit::ToRead => {
                self.read_rows(world, index, mode);
                Visit::Read
            }
            Visit::Read if self.batch_of(index).iter().any(|&job| self.jobs[job].read.is_some()) => Visit::ToWrite,
            Visit::ToWrite if mode.reads_first() => self.write_what_was_read(world, index, mode),
            Visit::ToWrite => {
                self.write_atomically(world, index);
                Visit::Written
            }
            Visit::Read | Visit::Written => return self.succeed(world, index),
            Visit::Conflicted => return self.fail(world, index, Failure::Transient("conflict")),
        };
        self.hop(world, index, next);
    }

    fn read_rows(&mut self, world: &World, index: usize, mode: Write) {
        for index in self.batch_of(index) {
            let job = &mut self.jobs[index];
            let message = world.recorder.message(job.delivery.envelope.message);
            // A message with no key has a row to itself.
            let row = message.key().map(|key| self.rows.read((job.consumer, key)));
            let (stored, revision) = row.unwrap_or((Version::default(), NonZeroU32::MIN));
            job.read = (!mode.checks_version() || message.version() > stored).then_some(revision);
        }
    }

    /// A batch is one transaction, so its own writes do not conflict with each other.
    fn write_what_was_read(&mut self, world: &mut World, index: usize, mode: Write) -> Visit {
        let consumer = self.jobs[index].consumer as usize;
        let write_of = |index: usize| {
            let message = world.recorder.message(self.jobs[index].delivery.envelope.message);
            Some(((consumer as u32, message.key()?), message.version(), self.jobs[index].read?))
        };
        let mut writes: Vec<_> = self.batch_of(index).into_iter().filter_map(write_of).collect();
        let (rows, meter) = (&mut self.rows, &mut world.recorder.meters.consumers[consumer]);
        let conflicts = writes.extract_if(.., |(id, _, read)| mode.can_conflict() && rows.read(*id).1 != *read).count();
        meter.conflicts += conflicts as u64;
        if conflicts > 0 && !world.scenario.consumers[consumer].store.ignores_conflicts {
            return Visit::Conflicted;
        }
        writes.sort_unstable();
        writes.into_iter().for_each(|(id, version, _)| rows.write(id, version, false, meter));
        Visit::Written
    }
}
