//! A consumer's table of one row per key, a job's visits to it, and the order in which each key's messages succeeded.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use super::Clients;
use super::handler::Phase;
use super::outcome::AttemptFailure;
use crate::base::time::Time;
use crate::engine::metrics::Recorder;
use crate::engine::metrics::ledger::{Ledger, MessageVersion};
use crate::engine::world::RunContext;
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
pub struct StoreRows {
    rows: FxHashMap<RowId, StoreRow>,
    /// How many the last sweep left.
    kept: usize,
}

/// The default version is older than any message.
#[derive(Clone, Copy, Default)]
struct StoreRow {
    stored: MessageVersion,
    newest_success: MessageVersion,
    writes: u32,
}

impl StoreRow {
    fn is_stale(&self) -> bool {
        self.stored < self.newest_success
    }
}

impl StoreRows {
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

    fn write(&mut self, id: RowId, version: MessageVersion, if_newer: bool, recorder: &mut Recorder) {
        self.change(id, recorder, |row| {
            if !if_newer || version > row.stored {
                (row.stored, row.writes) = (version, row.writes.wrapping_add(1));
            }
        });
    }

    /// The row's version, and a number that changes with each write.
    fn read(&self, id: RowId) -> (MessageVersion, NonZeroU32) {
        let row = self.rows.get(&id).copied().unwrap_or_default();
        (row.stored, NonZeroU32::MIN.saturating_add(row.writes))
    }

    pub fn note_success(&mut self, ctx: &mut RunContext, id: RowId, version: MessageVersion, first: bool) {
        let recorder = &mut ctx.recorder;
        let late = self.change(id, recorder, |row| {
            row.newest_success = row.newest_success.max(version);
            version < row.newest_success
        });
        if first && late {
            recorder.out_of_order(id.0 as usize);
        }
        self.sweep_if_due(ctx.recorder.ledger(), ctx.now());
    }

    fn change<T>(&mut self, id: RowId, recorder: &mut Recorder, change: impl FnOnce(&mut StoreRow) -> T) -> T {
        let row = self.rows.entry(id).or_default();
        let was_stale = row.is_stale();
        let result = change(row);
        recorder.key_changed(id.0 as usize, was_stale, row.is_stale());
        result
    }
}

impl Clients {
    pub(super) fn visit_store(&mut self, ctx: &mut RunContext, index: usize) {
        let store = &ctx.settings.consumers[self.jobs[index].consumer as usize].store;
        if !store.hop.is_zero() {
            return self.hop(ctx, index, if store.write.reads_first() { Visit::ToRead } else { Visit::ToWrite });
        }
        self.write_atomically(ctx, index);
        self.succeed(ctx, index);
    }

    fn write_atomically(&mut self, ctx: &mut RunContext, index: usize) {
        let mut next = Some(index);
        while let Some(job) = next.map(|index| &self.jobs[index]) {
            let (consumer, message) = (job.consumer as usize, ctx.recorder.message(job.delivery.envelope.message));
            if let Some(key) = message.key() {
                let (version, if_newer) =
                    (message.version(), ctx.settings.consumers[consumer].store.write.checks_version());
                self.rows.write((job.consumer, key), version, if_newer, &mut ctx.recorder);
            }
            next = job.follower();
        }
    }

    fn hop(&mut self, ctx: &mut RunContext, index: usize, visit: Visit) {
        let job = &self.jobs[index];
        let draw = self.consumers[job.consumer as usize].hop.draw(job.draw, job.attempt).and(visit as u64);
        let span = ctx.settings.consumers[job.consumer as usize].store.hop.sample(draw);
        self.wait(ctx, index, Phase::Storing(visit), span);
    }

    pub(super) fn after_hop(&mut self, ctx: &mut RunContext, index: usize, visit: Visit) {
        let mode = ctx.settings.consumers[self.jobs[index].consumer as usize].store.write;
        let next = match visit {
            Visit::ToRead => {
                self.read_rows(ctx, index, mode);
                Visit::Read
            }
            Visit::Read if self.batch_of(index).iter().any(|&job| self.jobs[job].read.is_some()) => Visit::ToWrite,
            Visit::ToWrite if mode.reads_first() => self.write_what_was_read(ctx, index, mode),
            Visit::ToWrite => {
                self.write_atomically(ctx, index);
                Visit::Written
            }
            Visit::Read | Visit::Written => return self.succeed(ctx, index),
            Visit::Conflicted => return self.fail(ctx, index, AttemptFailure::Transient("conflict")),
        };
        self.hop(ctx, index, next);
    }

    fn read_rows(&mut self, ctx: &RunContext, index: usize, mode: Write) {
        for index in self.batch_of(index) {
            let job = &mut self.jobs[index];
            let message = ctx.recorder.message(job.delivery.envelope.message);
            // A message with no key has a row to itself.
            let row = message.key().map(|key| self.rows.read((job.consumer, key)));
            let (stored, revision) = row.unwrap_or((MessageVersion::default(), NonZeroU32::MIN));
            job.read = (!mode.checks_version() || message.version() > stored).then_some(revision);
        }
    }

    /// A batch is one transaction, so its own writes do not conflict with each other.
    fn write_what_was_read(&mut self, ctx: &mut RunContext, index: usize, mode: Write) -> Visit {
        let consumer = self.jobs[index].consumer as usize;
        let write_of = |index: usize| {
            let message = ctx.recorder.message(self.jobs[index].delivery.envelope.message);
            Some(((consumer as u32, message.key()?), message.version(), self.jobs[index].read?))
        };
        let mut writes: Vec<_> = self.batch_of(index).into_iter().filter_map(write_of).collect();
        let (rows, recorder) = (&mut self.rows, &mut ctx.recorder);
        let conflicts = writes.extract_if(.., |(id, _, read)| mode.can_conflict() && rows.read(*id).1 != *read).count();
        recorder.conflicted(consumer, conflicts as u64);
        if conflicts > 0 && !ctx.settings.consumers[consumer].store.ignores_conflicts {
            return Visit::Conflicted;
        }
        writes.sort_unstable();
        writes.into_iter().for_each(|(id, version, _)| rows.write(id, version, false, recorder));
        Visit::Written
    }
}
