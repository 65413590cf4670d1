//! Replaces a consumer's instances by Kubernetes' rolling update.
//!
//! A new instance takes the place of an old one. While it starts, the old one is either still running, which counts
//! against `surge`, or has been stopped, which counts against `unavailable`. An instance that is stopping counts as gone.

use super::{Clients, Timer};
use crate::engine::world::RunContext;
use crate::scenario::Deploy;

/// A deploy that is under way.
#[derive(Clone, Copy)]
pub struct Rollout {
    deploy: Deploy,
    /// Instances are numbered in the order of their start, so those before this one are old.
    first_new: usize,
}

impl Clients {
    pub(super) fn deploy(&mut self, ctx: &mut RunContext, deploy: Deploy) {
        self.rollouts[deploy.consumer] = Some(Rollout { deploy, first_new: self.fleet.instances.len() });
        ctx.recorder.deploying(deploy.consumer, true);
        self.roll(ctx, deploy.consumer);
    }

    /// Puts in the instances that are ready, and starts as many more as the limits allow.
    pub(super) fn roll(&mut self, ctx: &mut RunContext, consumer: usize) {
        let Some(rollout) = self.rollouts[consumer] else { return };
        for place in 0..self.fleet.places[consumer].len() {
            let slot = &mut self.fleet.places[consumer][place];
            if slot.ready_at.take_if(|ready_at| *ready_at <= ctx.now()).is_some()
                && let Some(old) = slot.instance
            {
                self.fleet.places[consumer][place].instance = Some(self.start_instance(ctx, consumer, place));
                self.stop(ctx, old, ctx.settings.consumers[consumer].grace);
            }
        }
        self.reconcile_instances(ctx, consumer);
        self.start_wave(ctx, rollout);
        self.reconcile_instances(ctx, consumer);
        let slots = &self.fleet.places[consumer];
        if slots.iter().all(|slot| slot.ready_at.is_none() && slot.instance.is_none_or(|it| it >= rollout.first_new)) {
            self.rollouts[consumer] = None;
            ctx.recorder.deploying(consumer, false);
        }
    }

    fn start_wave(&mut self, ctx: &mut RunContext, Rollout { deploy, first_new }: Rollout) {
        let (consumer, places) = (deploy.consumer, Vec::from_iter(self.wanted_places(ctx, deploy.consumer)));
        let (surge, unavailable) = deploy.limits(places.len() as u64);
        let (settings, slots) = (&ctx.settings.consumers[consumer], &mut self.fleet.places[consumer]);
        let (ready_at, grace) = (ctx.now() + settings.startup, settings.grace);
        let missing = places.iter().filter(|&&place| slots[place].instance.is_none()).count() as u64;
        let mut old =
            Vec::from_iter(places.into_iter().filter(|&place| slots[place].instance.is_some_and(|it| it < first_new)));
        // Those whose successors are furthest along go first.
        old.sort_by_key(|&place| slots[place].ready_at.unwrap_or(u64::MAX));
        let stopping = unavailable.saturating_sub(missing).min(old.len() as u64) as usize;
        let mut has_started = false;
        for &place in old.iter().take(stopping.saturating_add(surge as usize)) {
            has_started |= slots[place].ready_at.is_none();
            slots[place].ready_at.get_or_insert(ready_at);
        }
        let stopped = Vec::from_iter(old[..stopping].iter().filter_map(|&place| slots[place].instance.take()));
        stopped.into_iter().for_each(|instance| self.stop(ctx, instance, grace));
        if has_started {
            self.timers.set(ready_at, Timer::Roll(consumer as u32));
        }
    }
}
