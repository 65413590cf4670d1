//! At-least-once dead-lettering: a quorum queue holds a dead letter for as long as a target is full or missing.

use super::ready::Entry;
use super::router::{Routed, Target};
use super::{RabbitMq, Timer};
use crate::base::time::{SECOND, Time};
use crate::engine::metrics::ledger::Loss;
use crate::engine::world::RunContext;

/// Held messages are tried again on this timer, and not when room appears.
const RETRY_AFTER: Time = 180 * SECOND;
/// Once so many are stuck, the later ones are not tried.
const IN_FLIGHT_MAX: usize = 32;

impl RabbitMq {
    pub(super) fn dead_letter_or_hold(&mut self, ctx: &mut RunContext, lane: usize, entry: Entry, reason: Loss) {
        if self.lanes[lane].held.len() < IN_FLIGHT_MAX && self.can_be_routed(ctx, lane, &entry) {
            return self.send_dead_letter(ctx, lane, entry, reason);
        }
        if self.lanes[lane].held.is_empty() {
            self.timers.set(ctx.now() + RETRY_AFTER, Timer::Held(lane as u32));
        }
        self.lanes[lane].held.push_back((entry, reason));
        self.dispatch(ctx, lane);
    }

    pub(super) fn retry_held(&mut self, ctx: &mut RunContext, lane: usize) {
        let mut position = 0;
        while let Some(&(entry, reason)) = self.lanes[lane].held.get(position).filter(|_| position < IN_FLIGHT_MAX) {
            if self.can_be_routed(ctx, lane, &entry) {
                self.lanes[lane].held.remove(position);
                self.send_dead_letter(ctx, lane, entry, reason);
            } else {
                position += 1;
            }
        }
        if position > 0 {
            self.timers.set(ctx.now() + RETRY_AFTER, Timer::Held(lane as u32));
        }
        self.dispatch(ctx, lane);
    }

    fn can_be_routed(&mut self, ctx: &RunContext, lane: usize, entry: &Entry) -> bool {
        let Some(dead_letter) = &ctx.settings.queue_of(lane).dead_letter else { return true };
        let routed = Routed { route: entry.route, key: ctx.recorder.message(entry.envelope.message).key() };
        let targets = self.router.preview(&ctx.settings, dead_letter.to, routed);
        let takes = |target: &Target| match *target {
            Target::Lane(lane) => {
                !self.lanes[lane].gone && !self.lanes[lane].is_down && !self.lanes[lane].is_full(ctx, entry)
            }
            Target::DelayedExchange(_) => true,
        };
        !targets.is_empty() && targets.iter().all(takes)
    }
}
