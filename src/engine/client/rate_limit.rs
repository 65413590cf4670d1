//! Spaces an instance's attempts by its consumer's `rate_limit`.

use super::{Clients, Timer};
use crate::base::time::{SECOND, Time, from_nanos};
use crate::engine::world::RunContext;

#[derive(Default)]
pub struct Turn {
    /// When its latest attempts started, and how many they were.
    latest: (Time, usize),
    /// The time for which a timer was last set.
    awaited: Time,
}

impl Clients {
    /// When it may make its next attempt.
    pub(super) fn next_turn(&self, ctx: &RunContext, index: usize) -> Time {
        let instance = &self.fleet.instances[index];
        let (since, attempts) = instance.turn.latest;
        since + from_nanos(attempts as f64 * SECOND as f64 / ctx.settings.consumers[instance.consumer].rate_limit)
    }

    /// Says whether it must wait for its turn, and if so has it woken then.
    pub(super) fn awaits_turn(&mut self, ctx: &RunContext, index: usize) -> bool {
        let due = self.next_turn(ctx, index);
        if due > ctx.now() && std::mem::replace(&mut self.fleet.instances[index].turn.awaited, due) != due {
            self.timers.set(due, Timer::Resume(index as u32));
        }
        due > ctx.now()
    }

    pub(super) fn take_turn(&mut self, ctx: &RunContext, index: usize, attempts: usize) {
        self.fleet.instances[index].turn.latest = (ctx.now(), attempts);
    }
}
