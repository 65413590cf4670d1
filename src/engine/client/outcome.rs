//! What follows an attempt: an ack, the next stage of a pipeline, a retry, or giving the message up.

use super::fleet::{Delivery, State};
use super::handler::{Job, Phase};
use super::{Clients, Timer};
use crate::base::time::{NEVER, Time};
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Command, Envelope, Onward, Outcome};
use crate::engine::world::World;
use crate::scenario::{Disposal, Via};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    Poison,
    Transient(&'static str),
}

impl Clients {
    #[inline(always)]
    pub(super) fn succeed(&mut self, world: &mut World, index: usize) {
        if !self.consumers[self.jobs[index].consumer as usize].only_acks {
            return self.succeed_and_follow_up(world, index);
        }
        let delivery = self.count_success(world, index, true).delivery;
        delivery.settle(world, Outcome::Ack);
        world.recorder.release(delivery.envelope.message);
    }

    /// For a message with no key, whose consumer only acks.
    #[inline(always)]
    pub(super) fn succeed_and_ack(&mut self, world: &mut World, index: usize, job: &Job) {
        self.end_known_job(world, index, job);
        world.recorder.succeeded(job.worker(&self.fleet), job.delivery.envelope, true);
        job.delivery.settle(world, Outcome::Ack);
        world.recorder.release(job.delivery.envelope.message);
    }

    #[inline(always)]
    fn count_success(&mut self, world: &mut World, index: usize, last: bool) -> Job {
        let job = self.end_job(world, index);
        let worker = job.worker(&self.fleet);
        let first = world.recorder.succeeded(worker, job.delivery.envelope, last);
        let message = world.recorder.message(job.delivery.envelope.message);
        if let Some(key) = message.key() {
            let version = message.version();
            self.rows.note_success(world, (job.consumer, key), version, first);
        }
        job
    }

    #[inline(never)]
    fn succeed_and_follow_up(&mut self, world: &mut World, index: usize) {
        let (instance, consumer) = (self.jobs[index].instance as usize, self.jobs[index].consumer as usize);
        let settings = &world.scenario.consumers[consumer];
        let (to, dedup, missed_acks) = (settings.to, settings.dedup, settings.missed_acks);
        if let Some(budget) = settings.retry.as_ref().and_then(|retry| retry.budget) {
            let spent = &mut self.fleet.instances[instance].tokens_spent;
            *spent = (*spent - budget.refill).max(0.0);
        }
        let mut next = Some(index);
        while let Some(index) = next {
            let job @ Job { delivery, .. } = self.count_success(world, index, to.is_none());
            let (shared, envelope) = (&mut self.consumers[consumer], delivery.envelope);
            if let Some(window) = dedup {
                shared.dedup.remember(world.recorder.message(envelope.message), envelope.stage, world.now, window);
            }
            match to {
                Some(queue) => {
                    let envelope =
                        Envelope { stage: envelope.stage.saturating_add(1), ..Envelope::new(envelope.message) };
                    republish(world, delivery, envelope, Onward::Queue { queue: queue as u32, ttl: NEVER });
                }
                None => world.recorder.release(envelope.message),
            }
            if shared.missed_ack.draw(job.draw, job.attempt).uniform() < missed_acks {
                world.recorder.meters.consumers[consumer].forgotten += 1;
            } else {
                delivery.settle(world, Outcome::Ack);
            }
            next = job.follower();
        }
        self.note_verdict(world, instance, None);
    }

    /// Tells the instance's breaker and autoscaler how an attempt went. Poison says nothing about a dependency.
    fn note_verdict(&mut self, world: &mut World, index: usize, failure: Option<Failure>) {
        let instance = &mut self.fleet.instances[index];
        if !instance.gated {
            return;
        }
        if let Some((breaker, settings)) =
            instance.breaker.as_mut().zip(world.scenario.consumers[instance.consumer].breaker)
        {
            if failure == Some(Failure::Poison) {
                breaker.note_no_verdict();
            } else if let Some(until) = breaker.note_outcome(&settings, failure.is_some(), world.now) {
                world.recorder.meters.consumers[instance.consumer].breaker_opened += 1;
                self.timers.set(until, Timer::HalfOpen(index as u32));
            }
        }
        self.count_cycle(world, index, failure.is_none());
    }

    #[inline(never)]
    pub(super) fn fail(&mut self, world: &mut World, index: usize, failure: Failure) {
        // Any call of its own has ended, so a crash has none to leave.
        self.jobs[index].phase = Phase::Processing;
        let instance = self.jobs[index].instance as usize;
        let reason = if let Failure::Transient(reason) = failure { reason } else { "poison" };
        let mut next = Some(index);
        while let Some(job) = next.map(|index| &self.jobs[index]) {
            world.recorder.failed(job.worker(&self.fleet), job.delivery.envelope.message, reason);
            next = job.follower();
        }
        self.note_verdict(world, instance, Some(failure));
        let mut next = Some(index);
        while let Some(index) = next.filter(|_| self.fleet.instances[instance].state != State::Gone) {
            next = self.jobs[index].follower();
            match self.decide(world, index, failure) {
                // A batch sleeps and tries again as one. Any other way on is each message's own.
                Ok((Via::Sleep, wait)) => {
                    for job in self.batch_of(index) {
                        world.recorder.meters.ledger.start_retrying(self.jobs[job].delivery.envelope.message);
                    }
                    return self.wait(world, index, Phase::Sleeping, wait);
                }
                Ok((via, wait)) => self.retry(world, index, via, wait),
                Err(disposal) => self.dispose(world, index, disposal),
            }
        }
    }

    /// How and when to try again, or else what to do with the message.
    fn decide(&mut self, world: &World, index: usize, failure: Failure) -> Result<(Via, Time), Disposal> {
        let job = &self.jobs[index];
        let settings = &world.scenario.consumers[job.consumer as usize];
        if let (Failure::Poison, Some(disposal)) = (failure, settings.on_poison) {
            return Err(disposal);
        }
        // A follower is only asked once the first of its batch has given up sleeping.
        let retry = settings.retry.as_ref().filter(|retry| retry.via != Via::Sleep || job.phase != Phase::Following);
        let retry = retry.ok_or(settings.on_failure)?;
        let tokens_spent = &mut self.fleet.instances[job.instance as usize].tokens_spent;
        let wait = self.consumers[job.consumer as usize].backoff.decide(
            retry,
            &job.delivery,
            tokens_spent,
            job.draw,
            job.attempt,
        );
        Ok((retry.via, wait.ok_or(settings.on_failure)?))
    }

    fn retry(&mut self, world: &mut World, index: usize, via: Via, wait: Time) {
        let Job { delivery, consumer, .. } = self.jobs[index];
        world.recorder.meters.ledger.start_retrying(delivery.envelope.message);
        let to = match via {
            Via::Sleep => unreachable!("`fail` puts a batch to sleep"),
            Via::Timer => return self.wait_on_timer(world, index, wait),
            Via::Seek => return self.wait_to_seek(world, index, wait),
            Via::DeadLetter => return self.reject_to_retry(world, index),
            Via::Republish => Onward::Tail,
            Via::DelayedExchange | Via::RetryTopics => Onward::Delayed(wait),
            Via::DelayQueue | Via::DelayTiers => {
                let source = world.lanes.all[self.fleet.worker(delivery.subscription).lane].queue;
                let queue = world.scenario.consumers[consumer as usize].wait_queue(source, delivery.envelope.retries);
                Onward::Queue { queue: queue as u32, ttl: wait }
            }
        };
        self.send_on(world, index, to, delivery.envelope.retries.saturating_add(1));
    }

    pub(super) fn reject_to_retry(&mut self, world: &mut World, index: usize) {
        let delivery = self.end_job(world, index).delivery;
        self.fleet.abandon(world, delivery, Some(Outcome::RejectToRetry));
    }

    /// Publishes the client's copy, and then acks the broker's.
    fn send_on(&mut self, world: &mut World, index: usize, to: Onward, retries: u16) {
        let delivery = self.end_job(world, index).delivery;
        republish(world, delivery, Envelope { retries, failures: 0, ..delivery.envelope }, to);
        delivery.settle(world, Outcome::Ack);
    }

    fn dispose(&mut self, world: &mut World, index: usize, disposal: Disposal) {
        let job = &self.jobs[index];
        let settings = &world.scenario.consumers[job.consumer as usize];
        let outcome = match (disposal, settings.parking_lot) {
            (Disposal::Reject, Some(queue)) => {
                return self.send_on(world, index, Onward::Queue { queue: queue as u32, ttl: NEVER }, 0);
            }
            (Disposal::Reject, None) if settings.retry.as_ref().is_some_and(|retry| retry.via == Via::DeadLetter) => {
                Some(Outcome::RejectToRetry)
            }
            (Disposal::Reject, None) => Some(Outcome::Reject),
            (Disposal::Requeue, _) => Some(if settings.requeue_by_reject { Outcome::Requeue } else { Outcome::Nack }),
            (Disposal::Ack, _) => {
                let loss = if settings.auto_ack { Loss::AutoAck } else { Loss::Swallowed };
                world.recorder.meters.ledger.blame(job.delivery.envelope.message, loss);
                Some(Outcome::Ack)
            }
            (Disposal::Forget, _) => {
                world.recorder.meters.consumers[job.consumer as usize].forgotten += 1;
                None
            }
            (Disposal::Crash, _) => return self.crash_by_failure(world, job.instance as usize),
        };
        let delivery = self.end_job(world, index).delivery;
        self.fleet.abandon(world, delivery, outcome);
    }
}

/// The client's copy goes to the broker.
fn republish(world: &mut World, delivery: Delivery, envelope: Envelope, to: Onward) {
    world.recorder.published(envelope.message);
    world.command(Command::Republish { subscription: delivery.subscription, envelope, to });
}
