//! What events do to the log itself: restarts, new partitions and retention, purges and replays.

use super::{Append, Destination, Log, Sender, Timer};
use crate::base::time::{NEVER, SECOND, from_nanos};
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::Envelope;
use crate::engine::world::World;
use crate::scenario::dial::Owner;
use crate::scenario::timeline::{Happenings, Occurrence};
use crate::scenario::{Event, Replay};

pub struct Replaying {
    by: Occurrence,
    replay: Replay,
    /// The partitions that it has yet to empty, each with its end when the replay began.
    left: Vec<(usize, u64)>,
}

impl Log {
    pub fn react(&mut self, world: &mut World, happenings: &Happenings) {
        for &occurrence in &happenings.ended {
            self.replays
                .iter_mut()
                .filter(|(_, replaying)| replaying.by == occurrence)
                .for_each(|(_, replaying)| replaying.left.clear());
            self.restarts -= u32::from(world.scenario.events[occurrence.event].restart.is_some());
        }
        for dial in happenings.turned.iter().filter(|dial| dial.owner == Owner::Topic) {
            self.add_partitions(world, dial.index);
            self.timers.retain(|_, timer| !matches!(timer, Timer::Retention(topic) if topic as usize == dial.index));
            self.enforce_retention(world, dial.index);
        }
        for &by in &happenings.started {
            let Event { restart, replay, purge, lasts, .. } = world.scenario.events[by.event];
            self.restarts += u32::from(restart.is_some() && lasts != NEVER);
            if let Some(replay) = replay {
                let left = self.of_queue[replay.from]
                    .iter()
                    .rev()
                    .map(|&partition| (partition, self.partitions[partition].end()))
                    .collect();
                self.timers.set(world.now, Timer::Replay(self.replays.insert(Replaying { by, replay, left }) as u32));
            }
            for index in
                purge.map(|queue| self.partitions_of(world, world.scenario.topic_of(queue))).unwrap_or_default()
            {
                let partition = &mut self.partitions[index];
                partition.delete_before(world, partition.end(), Loss::Purged);
            }
        }
        if self.restarts == 0 {
            self.flush_buffered(world);
        }
    }

    pub(super) fn replay_next(&mut self, world: &mut World, index: usize) {
        let Replaying { replay, left, .. } = &mut self.replays[index];
        while left.pop_if(|(partition, end)| self.partitions[*partition].start() >= *end).is_some() {}
        let Some(&(partition, _)) = left.last() else { return drop(self.replays.remove(index)) };
        let (partition, replay) = (&mut self.partitions[partition], *replay);
        let Envelope { message, stage, .. } =
            partition.take(world, partition.start()).expect("no group reads a topic that is replayed");
        world.recorder.removed(partition.lane, message, "replay");
        partition.delete_before(world, partition.start() + 1, Loss::Purged);
        world.recorder.published(message);
        let to = Destination::Topic { topic: world.scenario.topic_of(replay.to), number: None };
        self.send(
            world,
            Append {
                envelope: Envelope { stage: stage.saturating_sub(replay.stages_back), ..Envelope::new(message) },
                to,
                sender: Sender::Replay,
            },
        );
        self.timers.set(world.now + from_nanos(SECOND as f64 / replay.rate), Timer::Replay(index as u32));
    }
}
