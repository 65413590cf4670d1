//! Gives an instance's deliveries to its threads, past its breaker, its batching and its memory of duplicates.

use super::fleet::{Delivery, State};
use super::{Clients, Timer};
use crate::base::time::{NEVER, Time};
use crate::base::timers::{NO_TICKET, Ticket};
use crate::engine::port::Outcome;
use crate::engine::world::World;

/// How far an instance has got with its next batch. The messages stay in the inbox until it starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gathering {
    NotBegun,
    Waiting { since: Time, timer: Ticket },
    TimeUp { since: Time },
}

impl Clients {
    #[inline(always)]
    pub(super) fn hand_to(&mut self, world: &mut World, delivery: Delivery) {
        let (index, worker) = (self.fleet.instance_of(delivery.subscription), self.fleet.worker(delivery.subscription));
        let instance = &mut self.fleet.instances[index];
        if instance.state == State::Running
            && !instance.gated
            && instance.busy < instance.slots
            && instance.inbox.is_empty()
        {
            instance.busy += 1;
            self.start_job(world, index, worker, delivery);
        } else {
            self.hold(world, index, delivery);
        }
    }

    #[inline(never)]
    fn hold(&mut self, world: &mut World, index: usize, delivery: Delivery) {
        let source = self.fleet.source(delivery.subscription);
        let instance = &mut self.fleet.instances[index];
        match instance.state {
            State::Running => {
                instance.inbox.push(source, delivery);
                if instance.gated {
                    self.work_off_inbox(world, index);
                }
            }
            State::Stopping => self.fleet.abandon(world, delivery, Some(Outcome::GiveBack)),
            State::Gone => self.fleet.abandon(world, delivery, None),
        }
    }

    /// Gives free threads their next deliveries, and closes a stopping instance that has finished.
    #[inline(always)]
    pub(super) fn feed(&mut self, world: &mut World, index: usize) {
        let instance = &self.fleet.instances[index];
        if !instance.inbox.is_empty() || instance.state != State::Running || instance.leaving > 0 || instance.gated {
            self.work_off_inbox(world, index);
        }
    }

    #[inline(never)]
    fn work_off_inbox(&mut self, world: &mut World, index: usize) {
        let instance = &mut self.fleet.instances[index];
        if instance.state == State::Gone {
            return;
        }
        if instance.leaving > 0 {
            instance.count_threads(world, instance.threads);
        }
        if instance.gated {
            self.resume_held_retries(world, index);
            while self.start_gated_work(world, index) {}
        } else {
            let in_order = world.scenario.consumers[instance.consumer].picks_in_order;
            while let instance = &mut self.fleet.instances[index]
                && instance.busy < instance.slots
                && let Some(delivery) = instance.inbox.pop(in_order)
            {
                instance.busy += 1;
                self.start_job(world, index, self.fleet.worker(delivery.subscription), delivery);
            }
        }
        let instance = &self.fleet.instances[index];
        if instance.state == State::Stopping && instance.busy == 0 {
            self.close(world, &[index]);
        }
    }

    fn resume_held_retries(&mut self, world: &mut World, index: usize) {
        let Some(settings) = world.scenario.consumers[self.fleet.instances[index].consumer].breaker else { return };
        while let Some(breaker) = &mut self.fleet.instances[index].breaker
            && breaker.allows(&settings, world.now)
            && let Some(job) = breaker.held_retries.pop_front()
        {
            breaker.note_start();
            self.attempt(world, job as usize);
        }
    }

    /// Says whether it took anything from the inbox.
    fn start_gated_work(&mut self, world: &mut World, index: usize) -> bool {
        let instance = &mut self.fleet.instances[index];
        let settings = &world.scenario.consumers[instance.consumer];
        let is_broken = |instance: &mut super::fleet::Instance| {
            instance
                .breaker
                .as_mut()
                .zip(settings.breaker)
                .is_some_and(|(breaker, settings)| !breaker.allows(&settings, world.now))
        };
        if instance.busy >= instance.slots || instance.inbox.is_empty() || is_broken(instance) {
            return false;
        }
        let size = settings.batch.as_ref().map_or(1, |batch| batch.size as usize);
        if instance.inbox.len() < size && !matches!(instance.gathering, Gathering::TimeUp { .. }) {
            if instance.gathering == Gathering::NotBegun {
                self.wait_for_batch(world, index, world.now);
            }
            return false;
        }
        instance.gathering = Gathering::NotBegun;
        let (consumer, in_order) = (instance.consumer, settings.picks_in_order);
        let mut deliveries: Vec<Delivery> = std::iter::from_fn(|| instance.inbox.pop(in_order)).take(size).collect();
        super::autoscale::note_receipt(instance, world);
        deliveries.retain(|&delivery| !self.skip_duplicate(world, consumer, delivery));
        if !deliveries.is_empty() {
            self.fleet.instances[index].breaker.iter_mut().for_each(|breaker| breaker.note_start());
            self.start_batch(world, index, &deliveries);
        }
        true
    }

    fn wait_for_batch(&mut self, world: &World, index: usize, since: Time) {
        let instance = &mut self.fleet.instances[index];
        let timer = match world.scenario.consumers[instance.consumer].batch.as_ref().map_or(0, |batch| batch.wait) {
            NEVER => NO_TICKET,
            wait => self.timers.set((since + wait).max(world.now), Timer::Gathered(index as u32)),
        };
        instance.gathering = Gathering::Waiting { since, timer };
    }

    /// A new `batch.wait` counts from when the batch began to gather.
    pub(super) fn follow_batch_wait(&mut self, world: &World, index: usize) {
        if let Gathering::Waiting { since, .. } | Gathering::TimeUp { since } = self.fleet.instances[index].gathering {
            self.wait_for_batch(world, index, since);
        }
    }

    fn skip_duplicate(&mut self, world: &mut World, consumer: usize, delivery: Delivery) -> bool {
        let message = world.recorder.message(delivery.envelope.message);
        let window = world.scenario.consumers[consumer].dedup;
        let known = window.and_then(|window| self.consumers[consumer].dedup.recall(message, world.now, window));
        let Some(stage) = known else { return false };
        // One that has come back from later in its pipeline is dropped here with work still to do.
        let came_back = delivery.envelope.stage > stage && world.scenario.consumers[consumer].to.is_some();
        world.recorder.deduplicated(self.fleet.worker(delivery.subscription), delivery.envelope, came_back);
        self.fleet.abandon(world, delivery, Some(Outcome::Ack));
        true
    }

    pub(super) fn stop_gathering(&mut self, world: &mut World, index: usize, ticket: Ticket) {
        let instance = &mut self.fleet.instances[index];
        if let Gathering::Waiting { since, timer } = instance.gathering
            && timer == ticket
        {
            instance.gathering = Gathering::TimeUp { since };
            self.feed(world, index);
        }
    }
}
