//! What follows an attempt: an ack, the next stage of a pipeline, a retry, or giving the message up.

use super::Clients;
use super::fleet::{Delivery, InstanceState};
use super::handler::{Job, Phase};
use crate::base::time::{NEVER, Time};
use crate::engine::metrics::MessagePlace;
use crate::engine::metrics::ledger::{Branch, Loss};
use crate::engine::port::{Command, Envelope, Onward, Settlement};
use crate::engine::world::RunContext;
use crate::scenario::{Disposal, Place, Via};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AttemptFailure {
    Poison,
    Transient(&'static str),
    /// An open breaker has refused it.
    NotPermitted,
}

impl Clients {
    fn count_success(&mut self, ctx: &mut RunContext, index: usize, last: bool) -> Job {
        let job = self.end_job(ctx, index);
        let worker = job.worker(&self.fleet);
        let first = ctx.recorder.succeeded(worker, job.delivery.envelope, last);
        let message = ctx.recorder.message(job.delivery.envelope.message);
        if let Some(key) = message.key() {
            let version = message.version();
            self.rows.note_success(ctx, (job.consumer, key), version, first);
        }
        job
    }

    pub(super) fn succeed(&mut self, ctx: &mut RunContext, index: usize) {
        let (instance, consumer) = (self.jobs[index].instance as usize, self.jobs[index].consumer as usize);
        let settings = &ctx.settings.consumers[consumer];
        let (is_last, dedup, missed_acks) = (settings.to.is_empty(), settings.dedup, settings.missed_acks);
        if let Some(budget) = settings.retry.as_ref().and_then(|retry| retry.budget) {
            let spent = &mut self.fleet.instances[instance].tokens_spent;
            *spent = (*spent - budget.refill).max(0.0);
        }
        let mut next = Some(index);
        while let Some(index) = next {
            let job @ Job { delivery, .. } = self.count_success(ctx, index, is_last);
            let (shared, envelope) = (&mut self.consumers[consumer], delivery.envelope);
            if let Some(window) = dedup {
                shared.dedup.remember(ctx.recorder.message(envelope.message), envelope.stage, ctx.now(), window);
            }
            if is_last {
                ctx.recorder.release(envelope.message)
            } else {
                publish_to_next_stage(ctx, consumer, delivery)
            }
            if missed_acks > 0.0 && shared.missed_ack.draw(job.draw, job.attempt).uniform() < missed_acks {
                ctx.recorder.forgot_ack(consumer);
            } else {
                delivery.settle(ctx, Settlement::Ack);
            }
            next = job.follower();
        }
        self.note_result(ctx, instance, None);
    }

    /// Tells the instance's breaker and autoscaler how an attempt went. Poison says nothing about a dependency.
    fn note_result(&mut self, ctx: &mut RunContext, index: usize, failure: Option<AttemptFailure>) {
        if !self.fleet.instances[index].gated {
            return;
        }
        match failure {
            Some(AttemptFailure::NotPermitted) => {}
            Some(AttemptFailure::Poison) => self.tell_breaker(ctx, index, None),
            _ => self.tell_breaker(ctx, index, Some(failure.is_some())),
        }
        self.count_cycle(ctx, index, failure.is_none());
    }

    pub(super) fn fail(&mut self, ctx: &mut RunContext, index: usize, failure: AttemptFailure) {
        // Any call of its own has ended, so a crash has none to leave.
        self.set_phase(ctx, index, Phase::Processing);
        let instance = self.jobs[index].instance as usize;
        let reason = match failure {
            AttemptFailure::Poison => "poison",
            AttemptFailure::Transient(reason) => reason,
            AttemptFailure::NotPermitted => "breaker",
        };
        let mut next = Some(index);
        while let Some(job) = next.map(|index| &self.jobs[index]) {
            ctx.recorder.failed(job.worker(&self.fleet), job.delivery.envelope.message, reason);
            next = job.follower();
        }
        self.note_result(ctx, instance, Some(failure));
        let mut next = Some(index);
        while let Some(index) = next.filter(|_| self.fleet.instances[instance].state != InstanceState::Gone) {
            next = self.jobs[index].follower();
            match self.decide(ctx, index, failure) {
                // A batch sleeps and tries again as one. Any other way on is each message's own.
                Ok((Via::Sleep, wait)) => {
                    for job in self.batch_of(index) {
                        ctx.recorder.start_retrying(self.jobs[job].delivery.envelope.message);
                    }
                    return self.wait(ctx, index, Phase::Sleeping, wait);
                }
                Ok((via, wait)) => self.retry(ctx, index, via, wait),
                Err(disposal) => self.dispose(ctx, index, disposal),
            }
        }
    }

    /// How and when to try again, or else what to do with the message.
    fn decide(&mut self, ctx: &RunContext, index: usize, failure: AttemptFailure) -> Result<(Via, Time), Disposal> {
        let job = &self.jobs[index];
        let settings = &ctx.settings.consumers[job.consumer as usize];
        if let (AttemptFailure::Poison, Some(disposal)) = (failure, settings.on_poison) {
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

    fn retry(&mut self, ctx: &mut RunContext, index: usize, via: Via, wait: Time) {
        let Job { delivery, consumer, .. } = self.jobs[index];
        ctx.recorder.start_retrying(delivery.envelope.message);
        let to = match via {
            Via::Sleep => unreachable!("`fail` puts a batch to sleep"),
            Via::Timer => return self.wait_on_timer(ctx, index, wait),
            Via::Seek => return self.wait_to_seek(ctx, index, wait),
            Via::DeadLetter => return self.reject_to_retry(ctx, index),
            Via::Republish => Onward::Tail,
            Via::DelayedExchange | Via::RetryTopics => Onward::Delayed(wait),
            Via::DelayQueue | Via::DelayTiers => {
                let source = ctx.settings.lanes().all[self.fleet.worker(delivery.subscription).lane].queue;
                let queue = ctx.settings.consumers[consumer as usize].wait_queue(source, delivery.envelope.retries);
                Onward::Queue { queue: queue as u32, ttl: wait }
            }
        };
        self.send_on(ctx, index, to, delivery.envelope.retries.saturating_add(1));
    }

    pub(super) fn reject_to_retry(&mut self, ctx: &mut RunContext, index: usize) {
        let delivery = self.end_job(ctx, index).delivery;
        self.fleet.abandon(ctx, delivery, Some(Settlement::RejectToRetry));
    }

    /// Publishes the client's copy, and then acks the broker's.
    fn send_on(&mut self, ctx: &mut RunContext, index: usize, to: Onward, retries: u16) {
        let delivery = self.end_job(ctx, index).delivery;
        republish(ctx, delivery, Envelope { retries, failures: 0, ..delivery.envelope }, to);
        delivery.settle(ctx, Settlement::Ack);
    }

    fn dispose(&mut self, ctx: &mut RunContext, index: usize, disposal: Disposal) {
        let job = &self.jobs[index];
        let settings = &ctx.settings.consumers[job.consumer as usize];
        let outcome = match (disposal, settings.parking_lot) {
            (Disposal::Reject, Some(queue)) => {
                return self.send_on(ctx, index, Onward::Queue { queue: queue as u32, ttl: NEVER }, 0);
            }
            (Disposal::Reject, None) if settings.retry.as_ref().is_some_and(|retry| retry.via == Via::DeadLetter) => {
                Some(Settlement::RejectToRetry)
            }
            (Disposal::Reject, None) => Some(Settlement::Reject),
            (Disposal::Requeue, _) => {
                Some(if settings.requeue_by_reject { Settlement::Requeue } else { Settlement::Nack })
            }
            (Disposal::Ack, _) => {
                let loss = if settings.auto_ack { Loss::AutoAck } else { Loss::Swallowed };
                ctx.recorder.note_loss(job.delivery.envelope.message, loss);
                Some(Settlement::Ack)
            }
            (Disposal::Forget, _) => {
                ctx.recorder.forgot_ack(job.consumer as usize);
                ctx.recorder.moved(job.delivery.envelope.message, MessagePlace::Prefetched);
                None
            }
            (Disposal::Crash, _) => return self.crash_by_failure(ctx, job.instance as usize),
        };
        let delivery = self.end_job(ctx, index).delivery;
        self.fleet.abandon(ctx, delivery, outcome);
    }
}

/// The first place gets the message itself, and each further one a fork.
fn publish_to_next_stage(ctx: &mut RunContext, consumer: usize, delivery: Delivery) {
    let (id, stage) = (delivery.envelope.message, delivery.envelope.stage.saturating_add(1));
    for position in 0..ctx.settings.consumers[consumer].to.len() {
        let message = if position == 0 { id } else { ctx.recorder.send_on(id, stage, Branch::Listed(position)) };
        let to = match ctx.settings.consumers[consumer].to[position] {
            Place::Queue(queue) => Onward::Queue { queue: queue as u32, ttl: NEVER },
            Place::Exchange(exchange) => Onward::Exchange(exchange as u32),
        };
        republish(ctx, delivery, Envelope { stage, ..Envelope::new(message) }, to);
    }
}

/// The client's copy goes to the broker.
fn republish(ctx: &mut RunContext, delivery: Delivery, envelope: Envelope, to: Onward) {
    ctx.recorder.published(envelope.message);
    ctx.command(Command::Republish { subscription: delivery.subscription, envelope, to });
}
