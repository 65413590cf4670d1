//! One attempt at a delivery, or at a batch of them: processing, then calls, then the store.

use super::dedup::Dedup;
use super::fleet::{Delivery, InstanceSet, InstanceState, is_gated};
use super::outcome::AttemptFailure;
use super::retry::Backoff;
use super::service::CallResult;
use super::store::Visit;
use super::{Clients, Purpose, Timer};
use crate::base::random::Draw;
use crate::base::time::{NEVER, Time, from_nanos};
use crate::base::timers::{NO_TICKET, Ticket};
use crate::engine::metrics::ledger::Message;
use crate::engine::metrics::{MessagePlace, ThreadState, Worker};
use crate::engine::port::Settlement;
use crate::engine::world::RunContext;
use crate::scenario::variable::Owner;

const NO_JOB: u32 = u32::MAX;

/// What the instances of one consumer share.
pub struct Handler {
    processing: Purpose,
    overhead: Purpose,
    failure: Purpose,
    poison: Purpose,
    calls: Vec<Purpose>,
    pub hop: Purpose,
    pub missed_ack: Purpose,
    pub backoff: Backoff,
    pub dedup: Dedup,
    pub shared_breaker: Option<usize>,
    /// Whether nothing but an ack ever follows the processing of a message with no key.
    only_acks: bool,
}

impl Handler {
    #[inline(always)]
    fn failure_of(&self, ctx: &mut RunContext, job: &Job) -> Option<AttemptFailure> {
        let (settings, id) = (&ctx.settings.consumers[job.consumer as usize], job.delivery.envelope.message);
        let falls_in =
            |share: f64, purpose: Purpose, attempt| share > 0.0 && purpose.draw(job.draw, attempt).uniform() < share;
        if ctx.recorder.message(id).is_poison() || falls_in(settings.poison, self.poison, 0) {
            ctx.recorder.find_poison(id);
            return Some(AttemptFailure::Poison);
        }
        falls_in(settings.failure, self.failure, job.attempt).then_some(AttemptFailure::Transient("failure"))
    }

    pub fn new(ctx: &RunContext, index: usize) -> Self {
        let settings = &ctx.settings.consumers[index];
        let purpose = |names: &[&str]| Purpose::new(ctx, &[&["consumer", &settings.name], names].concat());
        let calls = settings.calls.iter().enumerate().map(|(position, call)| {
            let repeats = settings.calls[..position].iter().filter(|earlier| earlier.service == call.service).count();
            purpose(&["call", &ctx.settings.services[call.service].name, &repeats.to_string()])
        });
        let ever_changes = |key| ctx.settings.is_changed(Owner::Consumer, index, key);
        let misses_acks = settings.missed_acks > 0.0 || ever_changes("missed_acks");
        let has_budget = settings.retry.as_ref().is_some_and(|retry| retry.budget.is_some());
        let has_more_steps = !settings.calls.is_empty() || !settings.store.hop.is_zero() || ever_changes("store.hop");
        Self {
            only_acks: !(is_gated(ctx, index)
                || !settings.to.is_empty()
                || misses_acks
                || has_budget
                || has_more_steps),
            dedup: Dedup::default(),
            shared_breaker: None,
            overhead: purpose(&["overhead"]),
            missed_ack: purpose(&["missed ack"]),
            processing: purpose(&["processing"]),
            failure: purpose(&["failure"]),
            poison: purpose(&["poison"]),
            calls: calls.collect(),
            hop: purpose(&["hop"]),
            backoff: Backoff::new(purpose(&["jitter"])),
        }
    }
}

/// A delivery that is being worked on, or that waits in the process for its next attempt.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Job {
    pub delivery: Delivery,
    pub instance: u32,
    pub consumer: u32,
    pub phase: Phase,
    /// The timer that ends the phase.
    ticket: Ticket,
    pub draw: Draw,
    /// The message's count of all its attempts.
    pub attempt: u32,
    /// The next job of its batch.
    next: u32,
    /// The revision of its row when it was read, if it is to be written.
    pub read: Option<std::num::NonZeroU32>,
}

// With thousands of consumers, time goes by the cache lines that a message touches.
const _: () = assert!(size_of::<Option<Job>>() == 64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Processing,
    /// Is about to fail, because the breaker is open.
    NotPermitted,
    /// Waits for the consumer's call number `position`, which is `call` to the services, or for its timeout.
    Calling {
        position: u16,
        call: u32,
    },
    Storing(Visit),
    Sleeping,
    /// Has slept, and waits for the breaker.
    Held,
    /// Holds its thread for the wait before a seek back.
    Seeking,
    /// Waits for a retry without a thread.
    OnTimer,
    /// Is in a batch, whose first job has the thread and the phase.
    Following,
}

impl Phase {
    /// `None` if the job has no thread of its own.
    pub fn thread_state(self) -> Option<ThreadState> {
        match self {
            Self::Processing | Self::NotPermitted => Some(ThreadState::Processing),
            Self::Calling { .. } | Self::Storing(_) => Some(ThreadState::Calling),
            Self::Sleeping | Self::Seeking => Some(ThreadState::Sleeping),
            Self::Held => Some(ThreadState::Held),
            Self::OnTimer | Self::Following => None,
        }
    }
}

impl Job {
    fn new(delivery: Delivery, instance: usize, worker: Worker, draw: Draw) -> Self {
        Self {
            delivery,
            instance: instance as u32,
            consumer: worker.consumer as u32,
            phase: Phase::Processing,
            ticket: NO_TICKET,
            draw,
            attempt: 0,
            next: NO_JOB,
            read: None,
        }
    }

    pub fn worker(&self, fleet: &InstanceSet) -> Worker {
        Worker { consumer: self.consumer as usize, ..fleet.worker(self.delivery.subscription) }
    }

    /// Counts an attempt that the recorder has seen start, and returns the nanoseconds that its processing takes.
    #[inline(always)]
    fn begin(&mut self, ctx: &RunContext, message: &Message, shared: &Handler) -> f64 {
        (self.attempt, self.delivery.tries) = (message.attempts, self.delivery.tries.saturating_add(1));
        let nanos = ctx.settings.consumers[self.consumer as usize]
            .processing
            .nanos(shared.processing.draw(self.draw, self.attempt));
        nanos * ctx.settings.producers[usize::from(message.producer)].cost
    }

    pub fn follower(&self) -> Option<usize> {
        (self.next != NO_JOB).then_some(self.next as usize)
    }
}

impl Clients {
    /// A shortcut for [`Self::start_jobs`] with one delivery and no batching.
    #[inline(always)]
    pub(super) fn start_job(&mut self, ctx: &mut RunContext, instance: usize, delivery: Delivery) {
        if !ctx.takes_shortcuts() {
            return self.start_jobs(ctx, instance, &[delivery]);
        }
        let worker = self.fleet.worker(delivery.subscription);
        if delivery.tries == 0 {
            ctx.recorder.left_prefetch(worker.lane);
        }
        self.fleet.instances[instance].busy += 1;
        ctx.recorder.thread_taken(instance);
        let message = ctx.recorder.started(worker, delivery.envelope.message);
        let mut job = Job::new(delivery, instance, worker, self.producers.draw_of(&message));
        let due = ctx.now() + from_nanos(job.begin(ctx, &message, &self.consumers[worker.consumer]));
        job.ticket = self.timers.next_ticket();
        self.timers.set(due, Timer::Job(self.jobs.insert(job) as u32));
    }

    /// A shortcut from the end of processing to the ack, for a handler that only acks.
    #[inline(always)]
    fn finish_by_shortcut(&mut self, ctx: &mut RunContext, index: usize, job: &Job) {
        if let Some(failure) = self.consumers[job.consumer as usize].failure_of(ctx, job) {
            return self.fail(ctx, index, failure);
        }
        self.jobs.remove(index);
        self.free_thread(ctx, job);
        ctx.recorder.succeeded(job.worker(&self.fleet), job.delivery.envelope, true);
        job.delivery.settle(ctx, Settlement::Ack);
        ctx.recorder.release(job.delivery.envelope.message);
    }

    /// Gives a thread to one delivery, or to a batch of them.
    pub(super) fn start_jobs(&mut self, ctx: &mut RunContext, instance: usize, deliveries: &[Delivery]) {
        let open = |next, &delivery: &Delivery| {
            let worker = self.fleet.worker(delivery.subscription);
            if delivery.tries == 0 {
                ctx.recorder.left_prefetch(worker.lane);
            }
            let draw = self.producers.draw_of(ctx.recorder.message(delivery.envelope.message));
            self.jobs.insert(Job { phase: Phase::Following, next, ..Job::new(delivery, instance, worker, draw) }) as u32
        };
        let leader = deliveries.iter().rfold(NO_JOB, open) as usize;
        self.jobs[leader].phase = Phase::Processing;
        self.fleet.instances[instance].busy += 1;
        ctx.recorder.thread_taken(instance);
        self.fall_silent(ctx, instance);
        self.attempt(ctx, leader);
    }

    /// The jobs of the batch that `index` leads, itself first.
    pub(super) fn batch_of(&self, index: usize) -> Vec<usize> {
        std::iter::successors(Some(index), |&job| self.jobs[job].follower()).collect()
    }

    /// Starts an attempt at a job that has its thread, and at the rest of its batch.
    pub(super) fn attempt(&mut self, ctx: &mut RunContext, index: usize) {
        let consumer = self.jobs[index].consumer as usize;
        let (shared, mut nanos, mut next) = (&self.consumers[consumer], 0.0, Some(index));
        let (instance, mut attempts) = (self.jobs[index].instance as usize, 0);
        while let Some(job) = next.map(|index| &mut self.jobs[index]) {
            attempts += 1;
            let message = ctx.recorder.started(job.worker(&self.fleet), job.delivery.envelope.message);
            nanos += job.begin(ctx, &message, shared);
            next = job.follower();
        }
        if let Some(batch) = &ctx.settings.consumers[consumer].batch {
            nanos += batch.overhead.nanos(shared.overhead.draw(self.jobs[index].draw, self.jobs[index].attempt));
        }
        let started = self.fleet.instances[instance].started;
        if let Some(cold) = ctx.settings.consumers[consumer].cold_start.filter(|_| started > 0) {
            let added = nanos * (cold.slowdown_at(ctx.now() - started) - 1.0);
            ctx.recorder.slowed_by_cold_start(consumer, added);
            nanos += added;
        }
        self.take_turn(ctx, instance, attempts);
        match self.permit_attempt(ctx, instance) {
            true => self.wait(ctx, index, Phase::Processing, from_nanos(nanos)),
            false => self.wait(ctx, index, Phase::NotPermitted, 0),
        }
    }

    pub(super) fn set_phase(&mut self, ctx: &mut RunContext, index: usize, phase: Phase) {
        let job = &mut self.jobs[index];
        let before = std::mem::replace(&mut job.phase, phase);
        if let Some((from, to)) = before.thread_state().zip(phase.thread_state())
            && from != to
        {
            ctx.recorder.thread_moved(job.consumer as usize, from, to);
            let mut next = Some(index).filter(|_| to == ThreadState::Calling);
            while let Some(job) = next.map(|index| &self.jobs[index]) {
                ctx.recorder.moved(job.delivery.envelope.message, MessagePlace::Calling);
                next = job.follower();
            }
        }
    }

    pub(super) fn wait(&mut self, ctx: &mut RunContext, index: usize, phase: Phase, span: Time) {
        self.set_phase(ctx, index, phase);
        self.jobs[index].ticket = match phase {
            _ if span == NEVER => NO_TICKET,
            Phase::Calling { .. } => self.timers.set_in_order(ctx.now() + span, Timer::Job(index as u32)),
            _ => self.timers.set(ctx.now() + span, Timer::Job(index as u32)),
        };
    }

    #[inline(always)]
    pub(super) fn wake(&mut self, ctx: &mut RunContext, index: usize, ticket: Ticket) {
        let Some(&job @ Job { phase, instance, .. }) = self.jobs.get(index).filter(|job| job.ticket == ticket) else {
            return;
        };
        if phase != Phase::Processing {
            self.after_waiting(ctx, index);
        } else if self.consumers[job.consumer as usize].only_acks
            && ctx.takes_shortcuts()
            && ctx.recorder.message(job.delivery.envelope.message).key().is_none()
        {
            self.finish_by_shortcut(ctx, index, &job);
        } else if let Some(failure) = self.failure_of_batch(ctx, index) {
            self.fail(ctx, index, failure);
        } else {
            self.call(ctx, index, 0);
        }
        self.feed(ctx, instance as usize);
    }

    fn after_waiting(&mut self, ctx: &mut RunContext, index: usize) {
        let Job { phase, instance, .. } = self.jobs[index];
        match phase {
            Phase::Processing | Phase::Following | Phase::Held => {
                unreachable!("`wake` handles processing, and the others have no timer")
            }
            Phase::Calling { call, .. } => {
                self.services.time_out(ctx, &mut self.timers, call as usize);
                self.fail(ctx, index, AttemptFailure::Transient("timeout"));
            }
            Phase::NotPermitted => self.fail(ctx, index, AttemptFailure::NotPermitted),
            Phase::Storing(visit) => self.after_hop(ctx, index, visit),
            Phase::Sleeping if self.next_turn(ctx, instance as usize) > ctx.now() => {
                self.wait(ctx, index, Phase::Sleeping, self.next_turn(ctx, instance as usize) - ctx.now())
            }
            Phase::Sleeping => match &mut self.fleet.instances[instance as usize].breaker {
                Some(breaker) => {
                    breaker.held_retries.push_back(index as u32);
                    self.set_phase(ctx, index, Phase::Held);
                }
                None => self.attempt(ctx, index),
            },
            Phase::Seeking => self.reject_to_retry(ctx, index),
            Phase::OnTimer => {
                self.fleet.instances[instance as usize].on_timers -= 1;
                let delivery = self.jobs[index].delivery;
                self.jobs.remove(index);
                ctx.recorder.moved(delivery.envelope.message, MessagePlace::Prefetched);
                self.hand_to(ctx, delivery);
            }
        }
    }

    /// One failure fails them all, and poison outweighs a passing fault.
    fn failure_of_batch(&self, ctx: &mut RunContext, index: usize) -> Option<AttemptFailure> {
        let (mut worst, mut next) = (None, Some(index));
        while let Some(job) = next.map(|index| &self.jobs[index]) {
            if let Some(failure) = self.consumers[job.consumer as usize].failure_of(ctx, job) {
                worst = Some(worst.map_or(failure, |worst: AttemptFailure| worst.min(failure)));
            }
            next = job.follower();
        }
        worst
    }

    /// Makes the consumer's call number `position`, or after the last goes on to the store.
    fn call(&mut self, ctx: &mut RunContext, index: usize, position: usize) {
        let job = &self.jobs[index];
        let settings = &ctx.settings.consumers[job.consumer as usize];
        let Some(&target) = settings.calls.get(position) else {
            return self.visit_store(ctx, index);
        };
        let draw = self.consumers[job.consumer as usize].calls[position].draw(job.draw, job.attempt);
        match self.services.call(ctx, &mut self.timers, target.service, index, draw) {
            Some(call) => {
                self.wait(ctx, index, Phase::Calling { position: position as u16, call: call as u32 }, target.timeout)
            }
            None => self.fail(ctx, index, AttemptFailure::Transient("refused")),
        }
    }

    pub(super) fn handle_call_result(&mut self, ctx: &mut RunContext, index: usize, answer: CallResult) {
        let Job { phase: Phase::Calling { position, .. }, instance, .. } = self.jobs[index] else {
            unreachable!("a job that leaves its call is no longer the caller");
        };
        self.sweep_timers();
        match answer {
            CallResult::Served => self.call(ctx, index, position as usize + 1),
            CallResult::Failed => self.fail(ctx, index, AttemptFailure::Transient("call")),
            CallResult::Refused => self.fail(ctx, index, AttemptFailure::Transient("refused")),
        }
        self.feed(ctx, instance as usize);
    }

    /// Fails the jobs whose calls have all ended at once. One failure may crash the instance of the next.
    pub(super) fn fail_calls(&mut self, ctx: &mut RunContext, ended: &[(usize, CallResult)]) {
        ended.iter().for_each(|&(index, _)| self.set_phase(ctx, index, Phase::Processing));
        let instances: Vec<usize> = ended.iter().map(|&(index, _)| self.jobs[index].instance as usize).collect();
        for (&(index, answer), instance) in ended.iter().zip(instances) {
            if self.fleet.instances[instance].state != InstanceState::Gone {
                self.fail(
                    ctx,
                    index,
                    AttemptFailure::Transient(if answer == CallResult::Failed { "call" } else { "refused" }),
                );
                self.feed(ctx, instance);
            }
        }
    }

    /// The timeouts of answered calls stay set, and a long timeout would let them pile up.
    fn sweep_timers(&mut self) {
        if self.timers.len() > self.sweep_at {
            self.timers.retain(|ticket, timer| match timer {
                Timer::Job(job) => self.jobs.get(job as usize).is_some_and(|job| job.ticket == ticket),
                Timer::Call(call) => self.services.awaits(call as usize, ticket),
                _ => true,
            });
            self.sweep_at = 2 * self.timers.len() + 64;
        }
    }

    pub(super) fn end_job(&mut self, ctx: &mut RunContext, index: usize) -> Job {
        let job = self.jobs.remove(index);
        self.free_thread(ctx, &job);
        job
    }

    #[inline(always)]
    fn free_thread(&mut self, ctx: &mut RunContext, job: &Job) {
        if let Some(state) = job.phase.thread_state() {
            self.fleet.instances[job.instance as usize].busy -= 1;
            ctx.recorder.thread_freed(job.instance as usize, state);
        }
    }

    /// Leaves the thread and the batch, and keeps the delivery for a retry.
    pub(super) fn wait_on_timer(&mut self, ctx: &mut RunContext, index: usize, span: Time) {
        self.free_thread(ctx, &{ self.jobs[index] });
        self.jobs[index].next = NO_JOB;
        self.fleet.instances[self.jobs[index].instance as usize].on_timers += 1;
        self.wait(ctx, index, Phase::OnTimer, span);
    }

    /// The job that has the thread waits for its whole batch, because the member polls only when all of it is settled.
    pub(super) fn wait_to_seek(&mut self, ctx: &mut RunContext, index: usize, span: Time) {
        if span == 0 || self.jobs[index].phase == Phase::Following {
            return self.reject_to_retry(ctx, index);
        }
        self.jobs[index].next = NO_JOB;
        self.wait(ctx, index, Phase::Seeking, span);
    }

    /// Drops the jobs of instances that are gone. Calls that they made run on.
    pub(super) fn abort_orphaned_jobs(&mut self, ctx: &mut RunContext) {
        let is_orphan = |job: &Job| self.fleet.instances[job.instance as usize].state == InstanceState::Gone;
        let orphans: Vec<usize> = self.jobs.iter().filter(|(_, job)| is_orphan(job)).map(|(index, _)| index).collect();
        for index in orphans {
            let job = self.end_job(ctx, index);
            if let Phase::Calling { call, .. } = job.phase {
                self.services.leave(ctx, &mut self.timers, call as usize);
            }
            // A shared breaker would wait for ever for a probe that has died.
            if matches!(job.phase, Phase::Processing | Phase::Calling { .. } | Phase::Storing(_)) {
                self.tell_breaker(ctx, job.instance as usize, None);
            }
            self.fleet.abandon(ctx, job.delivery, None);
        }
    }
}
