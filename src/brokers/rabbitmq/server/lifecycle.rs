//! Restarts of the broker, and queues and exchanges that go and come back.

use super::consume::Subscription;
use super::{RabbitMq, Timer};
use crate::base::time::NEVER;
use crate::base::timers::Timers;
use crate::engine::broker::BrokerNode;
use crate::engine::metrics::Worker;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Command, Notice, Settlement, SubscriptionId};
use crate::engine::world::RunContext;
use crate::scenario::{Place, Restart};

#[derive(Default)]
pub struct Downtime {
    /// How many restarts are in force.
    restarts: u32,
    /// They fire at boot if they have fallen due.
    pub timers: Timers<Timer>,
}

impl RabbitMq {
    pub(super) fn start_clocks(&mut self, ctx: &RunContext) {
        self.plan_timeout_check(ctx);
        (0..self.lanes.len()).for_each(|lane| self.watch_if_unused(ctx, lane));
    }

    pub(super) fn shut_down(&mut self, ctx: &mut RunContext, how: Restart) {
        if let Some(downtime) = &mut self.downtime {
            downtime.restarts += 1;
            return;
        }
        ctx.recorder.broker_down(true);
        if how != Restart::Clean {
            ctx.drop_confirms_in_flight();
        }
        for id in 0..self.subscriptions.len() as SubscriptionId {
            if !self.subscriptions[id as usize].closed {
                self.take_back_all(ctx, id, Settlement::GiveBack);
                ctx.notify(Notice::Closed { subscription: id });
            }
        }
        (0..self.lanes.len()).for_each(|lane| self.lose_what_is_not_on_disk(ctx, lane, how));
        for (index, _) in ctx.settings.exchanges.iter().enumerate().filter(|(_, exchange)| !exchange.durable) {
            self.router.remove(Place::Exchange(index));
        }
        // Only now, because what the restart takes past a delivery limit was not in its target when the broker stopped.
        self.route_dead_letters(ctx);
        self.lanes.iter_mut().flat_map(|lane| &mut lane.write_buffer).for_each(|buffer| buffer.clear());
        self.memory.starved_lanes.clear();
        self.review_alarm(ctx);
        self.timers.retain(|_, timer| !matches!(timer, Timer::Intake(_) | Timer::Overdue | Timer::Unused(_)));
        self.downtime = Some(Box::new(Downtime { restarts: 1, timers: std::mem::take(&mut self.timers) }));
    }

    pub(super) fn lose_what_is_not_on_disk(&mut self, ctx: &mut RunContext, lane: usize, how: Restart) {
        let state = &mut self.lanes[lane];
        state.candidates.clear();
        state.intake.take_all().for_each(|entry| ctx.recorder.lose(entry.envelope.message, Loss::Restart));
        if !ctx.settings.queue_of(lane).durable {
            self.delete(ctx, lane, Loss::Restart);
        } else if !state.quorum {
            let unsynced = if how == Restart::PowerLoss { ctx.settings.broker.sync_interval } else { 0 };
            let buffer = state.write_buffer.as_mut().filter(|_| how != Restart::Clean);
            let unwritten = buffer.map(|buffer| buffer.unwritten(ctx.now()));
            self.destroy(ctx, lane, Loss::Restart, |ctx, entry| {
                let producer =
                    &ctx.settings.producers[usize::from(ctx.recorder.message(entry.envelope.message).producer)];
                !producer.persistent
                    || unwritten.as_ref().is_some_and(|unwritten| unwritten(entry))
                    || unsynced > 0 && ctx.now() - entry.enqueued <= unsynced
            });
        }
    }

    pub(super) fn boot(&mut self, ctx: &mut RunContext) {
        self.downtime.iter_mut().for_each(|downtime| downtime.restarts -= 1);
        let Some(downtime) = self.downtime.take_if(|downtime| downtime.restarts == 0) else { return };
        ctx.recorder.broker_down(false);
        self.timers = downtime.timers;
        self.booting = true;
        (0..self.lanes.len()).for_each(|lane| self.dispatch(ctx, lane));
        self.route_dead_letters(ctx);
        self.booting = false;
        while self.timers.next_due() < ctx.now() {
            self.fire(ctx);
        }
        self.start_clocks(ctx);
    }

    /// What becomes of a command while the broker is down.
    pub(super) fn handle_while_down(&mut self, ctx: &mut RunContext, command: Command) {
        match command {
            Command::Subscribe { subscription, consumer, instance, lane } => {
                self.subscriptions.push(Subscription::closed(Worker {
                    consumer: consumer as usize,
                    instance,
                    lane: lane as usize,
                }));
                ctx.notify(Notice::Closed { subscription });
            }
            _ => command.lose(&mut ctx.recorder, Loss::Restart),
        }
    }

    pub(super) fn watch_if_unused(&mut self, ctx: &RunContext, lane: usize) {
        let expires = ctx.settings.queue_of(lane).expires;
        if self.lanes[lane].consumers == 0 && expires != NEVER {
            self.lanes[lane].unused_since = ctx.now();
            self.timers.set(ctx.now() + expires, Timer::Unused(lane as u32));
        }
    }

    pub(super) fn expire_if_unused(&mut self, ctx: &mut RunContext, lane: usize) {
        let state = &self.lanes[lane];
        if state.consumers == 0 && ctx.now() - state.unused_since >= ctx.settings.queue_of(lane).expires {
            self.delete(ctx, lane, Loss::QueueExpired);
        }
    }

    fn delete(&mut self, ctx: &mut RunContext, lane: usize, loss: Loss) {
        self.destroy(ctx, lane, loss, |_, _| true);
        self.lanes[lane].held.drain(..).for_each(|(entry, _)| ctx.recorder.lose(entry.envelope.message, loss));
        self.lanes[lane].gone = true;
        let queue = self.lanes[lane].queue;
        if ctx.settings.lanes().of(queue).all(|lane| self.lanes[lane].gone) {
            self.router.remove(Place::Queue(queue));
        }
    }

    /// A consumer declares its own queue, and the exchanges that it is bound to, each time that it subscribes.
    pub(super) fn declare(&mut self, ctx: &mut RunContext, lane: usize) {
        self.lanes[lane].gone = false;
        self.router.declare(&ctx.settings, self.lanes[lane].queue);
    }
}
