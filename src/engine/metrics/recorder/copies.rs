//! Copies of messages, and the memory that they take. The ledger says what each verb means.

use super::Recorder;
use crate::engine::metrics::ledger::{Branch, Loss};
use crate::engine::metrics::{Ended, MessagePlace};
use crate::engine::port::MessageId;

impl Recorder {
    pub fn copy(&mut self, id: MessageId) {
        self.meters.ledger.copy(id);
    }

    /// A further copy enters a lane as unacked.
    pub fn copied_unacked(&mut self, lane: usize, id: MessageId) {
        self.meters.ledger.copy(id);
        self.meters.queue(lane, |queue| (queue.entered, queue.unacked) = (queue.entered + 1, queue.unacked + 1));
    }

    pub fn fork(&mut self, id: MessageId, stage: u8) -> MessageId {
        self.meters.ledger.fork(id, stage)
    }

    pub fn branch(&mut self, id: MessageId, position: usize) -> MessageId {
        self.meters.ledger.branch(id, position)
    }

    pub fn send_on(&mut self, id: MessageId, stage: u8, branch: Branch) -> MessageId {
        let lost = self.meters.ledger.fates.lost();
        let fork = self.meters.ledger.send_on(id, stage, branch);
        if let Some(trace) = self.trace.as_mut().filter(|_| self.meters.ledger.fates.lost() < lost) {
            trace.write(self.meters.now, "recover", &self.meters.ledger[fork], Default::default());
        }
        fork
    }

    /// The next of the messages that callers wait for, and that have come to an end.
    #[inline(always)]
    pub fn next_ended(&mut self) -> Option<Ended> {
        self.meters.ledger.originals.as_mut()?.ended.pop()
    }

    pub fn revive(&mut self, id: MessageId) {
        self.meters.ledger.revive(id);
    }

    pub fn pin(&mut self, id: MessageId) {
        self.meters.ledger.pin(id);
    }

    pub fn unpin(&mut self, id: MessageId) {
        self.meters.ledger.unpin(id);
    }

    pub fn park(&mut self, id: MessageId) {
        self.meters.ledger.park(id);
    }

    pub fn unpark(&mut self, id: MessageId) {
        self.meters.ledger.unpark(id);
    }

    pub fn note_loss(&mut self, id: MessageId, loss: Loss) {
        self.meters.ledger.note_loss(id, loss);
    }

    pub fn find_poison(&mut self, id: MessageId) {
        self.meters.ledger.find_poison(id);
    }

    /// For a move that no other verb implies.
    #[inline(always)]
    pub fn moved(&mut self, id: MessageId, place: MessagePlace) {
        self.meters.ledger.move_to(id, place);
    }

    pub fn start_retrying(&mut self, id: MessageId) {
        self.meters.ledger.start_retrying(id);
    }

    /// The outbox keeps one copy, and makes another to send.
    pub fn entered_outbox(&mut self, id: MessageId) {
        self.meters.ledger.enter_outbox(id);
        self.meters.ledger.copy(id);
    }

    pub fn left_outbox(&mut self, id: MessageId) {
        self.meters.ledger.leave_outbox(id).for_each(|id| self.release(id));
    }

    pub fn entered_fetch_buffer(&mut self, id: MessageId) {
        self.meters.ledger.pin(id);
        self.meters.ledger.fetched += 1;
    }

    pub fn left_fetch_buffer(&mut self, id: MessageId) {
        self.meters.ledger.unpin(id);
        self.meters.ledger.fetched -= 1;
    }

    pub fn is_full(&mut self) -> bool {
        self.meters.ledger.is_full()
    }

    /// Adds to the memory in use beside the ledger, counted in messages.
    pub fn reserve_memory(&mut self, weight: usize) {
        self.meters.ledger.reserved += weight;
    }

    pub fn set_reserved_memory(&mut self, weight: usize) {
        self.meters.ledger.reserved = weight;
    }
}
