//! What events do to the log itself: restarts, new partitions and retention, purges and replays.

use super::{Append, Destination, Log, Sender, Timer};
use crate::base::time::{NEVER, SECOND, from_nanos};
use crate::engine::jitter::VaryingDelay;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::Envelope;
use crate::engine::world::RunContext;
use crate::scenario::timeline::{DueEvents, Occurrence};
use crate::scenario::variable::Owner;
use crate::scenario::{Event, Replay};

pub struct Replaying {
    by: Occurrence,
    replay: Replay,
    /// The partitions that it has yet to empty, each with its end when the replay began.
    left: Vec<(usize, u64)>,
}

impl Log {
    pub fn apply_events(&mut self, ctx: &mut RunContext, events: &DueEvents) {
        for &occurrence in &events.ended {
            self.replays
                .iter_mut()
                .filter(|(_, replaying)| replaying.by == occurrence)
                .for_each(|(_, replaying)| replaying.left.clear());
            self.restarts -= u32::from(ctx.settings.events[occurrence.event].restart.is_some());
        }
        if events.changed.iter().any(|variable| variable.key() == "rtt") {
            self.arriving.jitter = VaryingDelay::new(&ctx.settings, ctx.now(), false);
        }
        for variable in events.changed.iter().filter(|variable| variable.owner == Owner::Topic) {
            self.add_partitions(ctx, variable.index);
            self.timers
                .retain(|_, timer| !matches!(timer, Timer::Retention(topic) if topic as usize == variable.index));
            self.enforce_retention(ctx, variable.index);
        }
        for &by in &events.started {
            let Event { restart, replay, purge, lasts, .. } = ctx.settings.events[by.event];
            self.restarts += u32::from(restart.is_some() && lasts != NEVER);
            if let Some(replay) = replay {
                let left = self.of_queue[replay.from]
                    .iter()
                    .rev()
                    .map(|&partition| (partition, self.partitions[partition].end()))
                    .collect();
                self.timers.set(ctx.now(), Timer::Replay(self.replays.insert(Replaying { by, replay, left }) as u32));
            }
            for index in purge.map(|queue| self.partitions_of(ctx, ctx.settings.topic_of(queue))).unwrap_or_default() {
                let partition = &mut self.partitions[index];
                partition.delete_before(ctx, partition.end(), Loss::Purged);
            }
        }
        ctx.recorder.broker_down(self.restarts > 0);
        if self.restarts == 0 {
            self.flush_buffered(ctx);
        }
    }

    pub(super) fn replay_next(&mut self, ctx: &mut RunContext, index: usize) {
        let Replaying { replay, left, .. } = &mut self.replays[index];
        while left.pop_if(|(partition, end)| self.partitions[*partition].start() >= *end).is_some() {}
        let Some(&(partition, _)) = left.last() else { return drop(self.replays.remove(index)) };
        let (partition, replay) = (&mut self.partitions[partition], *replay);
        let Envelope { message, stage, .. } =
            partition.take(ctx, partition.start()).expect("no group reads a topic that is replayed");
        ctx.recorder.removed(partition.lane, message, "replay");
        partition.delete_before(ctx, partition.start() + 1, Loss::Purged);
        ctx.recorder.published(message);
        let to = Destination::Topic { topic: ctx.settings.topic_of(replay.to), number: None };
        self.send(
            ctx.now(),
            ctx.settings.broker.rtt,
            Append {
                envelope: Envelope { stage: stage.saturating_sub(replay.stages_back), ..Envelope::new(message) },
                to,
                sender: Sender::Replay,
            },
            1,
        );
        self.timers.set(ctx.now() + from_nanos(SECOND as f64 / replay.rate), Timer::Replay(index as u32));
    }
}
