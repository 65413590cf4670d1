//! Gives an instance's deliveries to its threads, past its breaker, its rate limit, its batching and its memory of duplicates.

use super::fleet::{Delivery, InstanceState};
use super::{Clients, Timer};
use crate::base::time::{NEVER, Time};
use crate::base::timers::{NO_TICKET, Ticket};
use crate::engine::metrics::ThreadState;
use crate::engine::port::Settlement;
use crate::engine::world::RunContext;

/// How far an instance has got with its next batch. The messages stay in the inbox until it starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gathering {
    NotBegun,
    Waiting { since: Time, timer: Ticket },
    TimeUp { since: Time },
}

impl Clients {
    #[inline(always)]
    pub(super) fn hand_to(&mut self, ctx: &mut RunContext, delivery: Delivery) {
        let index = self.fleet.instance_of(delivery.subscription);
        let instance = &self.fleet.instances[index];
        if instance.state == InstanceState::Running
            && !instance.gated
            && instance.busy < instance.slots
            && instance.inbox.is_empty()
        {
            self.start_job(ctx, index, delivery);
        } else {
            self.hold(ctx, index, delivery);
        }
    }

    fn hold(&mut self, ctx: &mut RunContext, index: usize, delivery: Delivery) {
        let source = self.fleet.source(delivery.subscription);
        let instance = &mut self.fleet.instances[index];
        match instance.state {
            InstanceState::Running => {
                instance.inbox.push(source, delivery);
                if instance.gated {
                    self.feed(ctx, index);
                }
            }
            InstanceState::Stopping => self.fleet.abandon(ctx, delivery, Some(Settlement::GiveBack)),
            InstanceState::Gone => self.fleet.abandon(ctx, delivery, None),
        }
    }

    /// Gives free threads their next deliveries, and closes a stopping instance that has finished.
    pub(super) fn feed(&mut self, ctx: &mut RunContext, index: usize) {
        let instance = &mut self.fleet.instances[index];
        if instance.state == InstanceState::Gone {
            return;
        }
        if instance.leaving > 0 {
            instance.count_threads(ctx, instance.threads);
        }
        if instance.gated {
            self.resume_held_retries(ctx, index);
            while self.start_gated_work(ctx, index) {}
            self.report_gates(ctx, index);
        } else {
            while let instance = &mut self.fleet.instances[index]
                && instance.busy < instance.slots
                && !instance.inbox.is_empty()
                && let Some(delivery) = instance.inbox.pop(ctx.settings.consumers[instance.consumer].picks_in_order)
            {
                self.start_job(ctx, index, delivery);
            }
        }
        let instance = &self.fleet.instances[index];
        if instance.state == InstanceState::Stopping && instance.busy == 0 {
            self.close(ctx, &[index]);
        }
    }

    fn report_gates(&mut self, ctx: &mut RunContext, index: usize) {
        let instance = &mut self.fleet.instances[index];
        let is_gathering = matches!(instance.gathering, Gathering::Waiting { .. });
        ctx.recorder.instance_waits(index, ThreadState::Batching, is_gathering);
        let is_limited = !instance.inbox.is_empty() && self.next_turn(ctx, index) > ctx.now();
        ctx.recorder.instance_waits(index, ThreadState::RateLimited, is_limited);
        self.notice_lost_connection(ctx, index);
        self.follow_breaker(ctx, index);
    }

    /// Says whether it took anything from the inbox.
    fn start_gated_work(&mut self, ctx: &mut RunContext, index: usize) -> bool {
        let is_held = self.is_held(ctx, index);
        let instance = &self.fleet.instances[index];
        if instance.busy >= instance.slots || instance.inbox.is_empty() || is_held || self.awaits_turn(ctx, index) {
            return false;
        }
        let instance = &mut self.fleet.instances[index];
        let settings = &ctx.settings.consumers[instance.consumer];
        let size = settings.batch.as_ref().map_or(1, |batch| batch.size as usize);
        if instance.inbox.len() < size && !matches!(instance.gathering, Gathering::TimeUp { .. }) {
            if instance.gathering == Gathering::NotBegun {
                self.wait_for_batch(ctx, index, ctx.now());
            }
            return false;
        }
        instance.gathering = Gathering::NotBegun;
        let (consumer, in_order) = (instance.consumer, settings.picks_in_order);
        let mut deliveries: Vec<Delivery> = std::iter::from_fn(|| instance.inbox.pop(in_order)).take(size).collect();
        super::autoscale::note_receipt(instance, ctx);
        deliveries.retain(|&delivery| !self.skip_duplicate(ctx, consumer, delivery));
        if !deliveries.is_empty() {
            self.start_jobs(ctx, index, &deliveries);
        }
        true
    }

    fn wait_for_batch(&mut self, ctx: &RunContext, index: usize, since: Time) {
        let instance = &mut self.fleet.instances[index];
        let timer = match ctx.settings.consumers[instance.consumer].batch.as_ref().map_or(0, |batch| batch.wait) {
            NEVER => NO_TICKET,
            wait => self.timers.set((since + wait).max(ctx.now()), Timer::Gathered(index as u32)),
        };
        instance.gathering = Gathering::Waiting { since, timer };
    }

    /// A new `batch.wait` counts from when the batch began to gather.
    pub(super) fn follow_batch_wait(&mut self, ctx: &RunContext, index: usize) {
        if let Gathering::Waiting { since, .. } | Gathering::TimeUp { since } = self.fleet.instances[index].gathering {
            self.wait_for_batch(ctx, index, since);
        }
    }

    fn skip_duplicate(&mut self, ctx: &mut RunContext, consumer: usize, delivery: Delivery) -> bool {
        let message = ctx.recorder.message(delivery.envelope.message);
        let window = ctx.settings.consumers[consumer].dedup;
        let known = window.and_then(|window| self.consumers[consumer].dedup.recall(message, ctx.now(), window));
        let Some(stage) = known else { return false };
        // One that has come back from later in its pipeline is dropped here with work still to do.
        let came_back = delivery.envelope.stage > stage && !ctx.settings.consumers[consumer].to.is_empty();
        ctx.recorder.deduplicated(self.fleet.worker(delivery.subscription), delivery.envelope, came_back);
        self.fleet.abandon(ctx, delivery, Some(Settlement::Ack));
        true
    }

    pub(super) fn end_batch(&mut self, ctx: &mut RunContext, index: usize) {
        if let Gathering::Waiting { timer, .. } = self.fleet.instances[index].gathering {
            self.stop_gathering(ctx, index, timer);
        }
    }

    pub(super) fn stop_gathering(&mut self, ctx: &mut RunContext, index: usize, ticket: Ticket) {
        let instance = &mut self.fleet.instances[index];
        if let Gathering::Waiting { since, timer } = instance.gathering
            && timer == ticket
        {
            instance.gathering = Gathering::TimeUp { since };
            self.feed(ctx, index);
        }
    }
}
