//! Restarts of the broker, and queues and exchanges that go and come back.

use super::consume::Subscription;
use super::{RabbitMq, Timer};
use crate::base::time::NEVER;
use crate::base::timers::Timers;
use crate::engine::broker::Broker;
use crate::engine::metrics::Worker;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Command, Notice, Outcome, SubscriptionId};
use crate::engine::world::World;
use crate::scenario::{Place, Restart};

#[derive(Default)]
pub struct Downtime {
    /// How many restarts are in force.
    restarts: u32,
    /// They fire at boot if they have fallen due.
    pub timers: Timers<Timer>,
}

impl RabbitMq {
    pub(super) fn start_clocks(&mut self, world: &World) {
        self.plan_timeout_check(world);
        (0..self.lanes.len()).for_each(|lane| self.watch_if_unused(world, lane));
    }

    pub(super) fn shut_down(&mut self, world: &mut World, how: Restart) {
        if let Some(downtime) = &mut self.downtime {
            downtime.restarts += 1;
            return;
        }
        if how != Restart::Clean {
            world.to_clients.retain(|notice| !matches!(notice, Notice::Confirm { .. }));
        }
        for id in 0..self.subscriptions.len() as SubscriptionId {
            if !self.subscriptions[id as usize].closed {
                self.take_back_all(world, id, Outcome::GiveBack);
                world.notify(Notice::Closed { subscription: id });
            }
        }
        (0..self.lanes.len()).for_each(|lane| self.lose_what_is_not_on_disk(world, lane, how));
        world.scenario.exchanges.iter_mut().for_each(|exchange| exchange.gone |= !exchange.durable);
        self.router.forget_paths();
        // Only now, because what the restart takes past a delivery limit was not in its target when the broker stopped.
        self.route_dead_letters(world);
        self.lanes.iter_mut().flat_map(|lane| &mut lane.write_buffer).for_each(|buffer| buffer.clear());
        self.memory.starved_lanes.clear();
        self.review_alarm(world);
        self.timers.retain(|_, timer| !matches!(timer, Timer::Intake(_) | Timer::Overdue | Timer::Unused(_)));
        self.downtime = Some(Box::new(Downtime { restarts: 1, timers: std::mem::take(&mut self.timers) }));
    }

    fn lose_what_is_not_on_disk(&mut self, world: &mut World, lane: usize, how: Restart) {
        let state = &mut self.lanes[lane];
        state.succession.clear();
        state.intake.take_all().for_each(|entry| world.recorder.lose(entry.envelope.message, Loss::Restart));
        if !world.queue_of(lane).durable {
            self.delete(world, lane, Loss::Restart);
        } else if !state.quorum {
            let unsynced = if how == Restart::PowerLoss { world.scenario.broker.sync_interval } else { 0 };
            let buffer = state.write_buffer.as_mut().filter(|_| how != Restart::Clean);
            let unwritten = buffer.map(|buffer| buffer.unwritten(world.now));
            self.destroy(world, lane, Loss::Restart, |world, entry| {
                let producer =
                    &world.scenario.producers[usize::from(world.recorder.message(entry.envelope.message).producer)];
                !producer.persistent
                    || unwritten.as_ref().is_some_and(|unwritten| unwritten(entry))
                    || unsynced > 0 && world.now - entry.enqueued <= unsynced
            });
        }
    }

    pub(super) fn boot(&mut self, world: &mut World) {
        self.downtime.iter_mut().for_each(|downtime| downtime.restarts -= 1);
        let Some(downtime) = self.downtime.take_if(|downtime| downtime.restarts == 0) else { return };
        self.timers = downtime.timers;
        self.booting = true;
        (0..self.lanes.len()).for_each(|lane| self.tend(world, lane));
        self.route_dead_letters(world);
        self.booting = false;
        while self.timers.next_due() < world.now {
            self.fire(world);
        }
        self.start_clocks(world);
    }

    /// What becomes of a command while the broker is down.
    #[inline(never)]
    pub(super) fn turn_away(&mut self, world: &mut World, command: Command) {
        match command {
            Command::Publish { first, count, .. } => {
                (first..first + count).for_each(|id| world.recorder.lose(id, Loss::Restart))
            }
            Command::Republish { envelope, .. } => world.recorder.lose(envelope.message, Loss::Restart),
            Command::Subscribe { subscription, consumer, instance, lane } => {
                self.subscriptions.push(Subscription::closed(Worker {
                    consumer: consumer as usize,
                    instance,
                    lane: lane as usize,
                }));
                world.notify(Notice::Closed { subscription });
            }
            Command::Settle { .. } | Command::Cancel { .. } | Command::Close { .. } => {}
        }
    }

    pub(super) fn watch_if_unused(&mut self, world: &World, lane: usize) {
        let expires = world.queue_of(lane).expires;
        if self.lanes[lane].consumers == 0 && expires != NEVER {
            self.lanes[lane].unused_since = world.now;
            self.timers.set(world.now + expires, Timer::Unused(lane as u32));
        }
    }

    #[inline(never)]
    pub(super) fn expire_if_unused(&mut self, world: &mut World, lane: usize) {
        let state = &self.lanes[lane];
        if state.consumers == 0 && world.now - state.unused_since >= world.queue_of(lane).expires {
            self.delete(world, lane, Loss::QueueExpired);
        }
    }

    fn delete(&mut self, world: &mut World, lane: usize, loss: Loss) {
        self.destroy(world, lane, loss, |_, _| true);
        self.lanes[lane].held.drain(..).for_each(|(entry, _)| world.recorder.lose(entry.envelope.message, loss));
        self.lanes[lane].gone = true;
        let queue = self.lanes[lane].queue;
        world.scenario.queues[queue].gone = world.lanes.of(queue).all(|lane| self.lanes[lane].gone);
        self.router.forget_paths();
    }

    /// A consumer declares its own queue, and the exchanges that it is bound to, each time that it subscribes.
    pub(super) fn declare(&mut self, world: &mut World, lane: usize) {
        let queue = self.lanes[lane].queue;
        let mut changed = std::mem::take(&mut self.lanes[lane].gone);
        world.scenario.queues[queue].gone = false;
        for exchange in world.scenario.exchanges.iter_mut().filter(|exchange| exchange.gone) {
            exchange.gone = !exchange.bindings.iter().any(|binding| binding.to == Place::Queue(queue));
            changed |= !exchange.gone;
        }
        if changed {
            self.router.forget_paths();
        }
    }
}
