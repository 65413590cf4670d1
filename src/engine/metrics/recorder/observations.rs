//! Gauges that are read off a broker, where no one message changes them.

use super::Recorder;
use crate::base::time::Time;
use crate::engine::port::MessageId;

impl Recorder {
    pub fn memory_alarm(&mut self, is_on: bool) {
        self.meters.alarm.set(is_on.into(), self.meters.now);
    }

    /// Says whether a lost node keeps a lane from working.
    pub fn unavailable(&mut self, lane: usize, is_unavailable: bool) {
        let (now, change) = (self.meters.now, i64::from(is_unavailable) - self.meters.unavailable[lane].level);
        self.meters.unavailable[lane].add(change, now);
        if let Some(sum) = self.meters.queues[lane].sum {
            self.meters.unavailable[sum as usize].add(change, now);
        }
    }

    pub fn node_worked(&mut self, node: usize, seconds: f64) {
        self.meters.nodes_busy[node] += seconds;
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
        self.recent_latencies = Some(Vec::new());
    }

    /// Of the successes since the last call.
    pub fn take_recent_p99(&mut self) -> Option<Time> {
        self.record_latencies();
        let mut recent = std::mem::take(self.recent_latencies.as_mut()?);
        let rank = (recent.len() * 99).div_ceil(100).checked_sub(1)?;
        Some(*recent.select_nth_unstable(rank).1)
    }

    /// A look at the user's own queue, `gap` after the one before. `taken` counts what has left it since the start.
    pub fn saw_existing(&mut self, lane: usize, gap: Time, ready: u64, taken: u64) {
        self.meters.queue(lane, |queue| {
            queue.waited += (queue.ready + ready) as f64 / 2.0 * gap as f64;
            (queue.ready, queue.delivered) = (ready, queue.delivered.max(taken));
        });
        self.read_gauges(lane);
    }

    pub fn saw_lag(&mut self, consumer: usize, lag: u64) {
        let meter = &mut self.meters.consumers[consumer];
        (meter.lag, meter.lag_peak) = (lag, meter.lag_peak.max(lag));
    }

    /// Successes that were repeated, of messages that are no longer in the ledger.
    pub fn saw_duplicates(&mut self, consumer: usize, count: u64) {
        self.meters.consumers[consumer].duplicates += count;
    }

    pub fn saw_unanswered(&mut self, consumer: usize, count: u64) {
        self.meters.consumers[consumer].unanswered += count;
    }

    /// The broker has a message, and nothing more will be heard of it. The results must then leave out the fates.
    pub fn handed_over(&mut self, id: MessageId) {
        self.meters.ledger.succeed(id, 0, true);
        self.meters.ledger.release(id);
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
