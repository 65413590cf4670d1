//! Gauges that are read off a broker, where no one message changes them.

use super::Recorder;
use crate::base::time::Time;

impl Recorder {
    pub fn memory_alarm(&mut self, is_on: bool) {
        self.meters.alarm.set(is_on.into(), self.meters.now);
    }

    /// Comes before each round of [`Self::saw_incoming`] and [`Self::saw_waiting`].
    pub fn clear_observations(&mut self) {
        self.meters.queues.iter_mut().for_each(|queue| (queue.oldest, queue.incoming) = (0, 0));
    }

    pub fn saw_incoming(&mut self, lane: usize, publishes: u64) {
        self.meters.queue(lane, |queue| queue.incoming += publishes);
    }

    pub fn saw_waiting(&mut self, lane: usize, since: Time) {
        let age = self.meters.now - since;
        self.meters.queue(lane, |queue| queue.see_oldest(age));
    }

    pub fn saw_past_deadline(&mut self, lane: usize, enqueued: Time, deadline: Time) {
        let now = self.meters.now;
        self.meters.queue(lane, |queue| queue.note_if_overdue(now, enqueued, deadline));
    }

    /// The broker is a real one, which does not say when a message reaches a queue.
    pub fn go_live(&mut self) {
        self.meters.ledger.time.is_live = true;
    }

    /// A real broker has said how many messages are ready.
    pub fn saw_ready(&mut self, lane: usize, ready: u64) {
        let before = self.meters.queues[lane].ready;
        self.meters.queue(lane, |queue| queue.ready = queue.ready - before + ready);
    }

    /// A real broker does not say what has entered a queue, so that is what has left it and what it holds.
    pub fn infer_entered(&mut self) {
        for queue in &mut self.meters.queues {
            queue.entered = queue.acked + queue.dead.iter().sum::<u64>() + queue.removed + queue.ready + queue.unacked;
        }
    }

    /// Takes one off a real broker's last count of ready messages, which may be out of date.
    pub fn uncount_ready(&mut self, lane: usize) {
        self.saw_ready(lane, self.meters.queues[lane].ready.saturating_sub(1));
    }

    /// What looked like a requeue on a real broker has turned out to be a dead letter.
    pub fn uncount_requeue(&mut self, lane: usize) {
        let miscounted = self.meters.queues[lane].requeued.min(1);
        self.meters.queue(lane, |queue| queue.requeued -= miscounted);
    }
}
