//! What an operator does to queues: purging one, and replaying one into another.

use super::intake::Publisher;
use super::ready::Entry;
use super::{RabbitMq, Timer};
use crate::base::time::{NEVER, SECOND, from_nanos};
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::Envelope;
use crate::engine::world::RunContext;
use crate::scenario::Replay;
use crate::scenario::timeline::Occurrence;

pub struct Replaying {
    by: Occurrence,
    replay: Replay,
    /// The lanes that it has yet to empty, each with the number of messages that were there when it began.
    left: Vec<(usize, u64)>,
}

impl RabbitMq {
    /// A broker that is down cannot be purged.
    pub(super) fn purge(&mut self, ctx: &mut RunContext, queue: usize) {
        for lane in ctx.settings.lanes().of(queue).filter(|_| self.downtime.is_none()).collect::<Vec<_>>() {
            self.destroy(ctx, lane, Loss::Purged, |_, _| true);
            self.dispatch(ctx, lane);
        }
    }

    pub(super) fn start_replay(&mut self, ctx: &RunContext, by: Occurrence, replay: Replay) {
        let left =
            ctx.settings.lanes().of(replay.from).rev().map(|lane| (lane, self.lanes[lane].ready.length)).collect();
        let timer = Timer::Replay(self.replays.insert(Replaying { by, replay, left }) as u32);
        self.downtime.as_mut().map_or(&mut self.timers, |downtime| &mut downtime.timers).set(ctx.now(), timer);
    }

    pub(super) fn end_replay(&mut self, by: Occurrence) {
        self.replays
            .iter_mut()
            .filter(|(_, replaying)| replaying.by == by)
            .for_each(|(_, replaying)| replaying.left.clear());
    }

    pub(super) fn replay_next(&mut self, ctx: &mut RunContext, index: usize) {
        let Replaying { by, replay, left } = &mut self.replays[index];
        let is_done = |(lane, count): &mut (usize, u64)| {
            *count == 0 || self.lanes[*lane].ready.oldest().is_none_or(|oldest| oldest > by.start)
        };
        while left.pop_if(is_done).is_some() {}
        let Some((lane, count)) = left.last_mut() else { return drop(self.replays.remove(index)) };
        *count -= 1;
        let (lane, replay) = (*lane, *replay);
        let Envelope { message, stage, .. } =
            self.lanes[lane].pop(ctx, lane).expect("it has an oldest message").entry.envelope;
        self.memory.remove(ctx, message);
        ctx.recorder.removed(lane, message, "replay");
        self.dispatch(ctx, lane);
        ctx.recorder.published(message);
        let route = self.router.direct_route(&ctx.settings, replay.to, ctx.recorder.message(message).producer);
        let entry = Entry {
            envelope: Envelope { stage: stage.saturating_sub(replay.stages_back), ..Envelope::new(message) },
            route,
            enqueued: ctx.now(),
            deadline: NEVER,
        };
        self.send_to_queue(ctx, replay.to, entry, Publisher::Replay);
        self.timers.set(ctx.now() + from_nanos(SECOND as f64 / replay.rate), Timer::Replay(index as u32));
    }
}
