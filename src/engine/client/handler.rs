//! One attempt at a delivery, or at a batch of them: processing, then calls, then the store.

use super::dedup::Dedup;
use super::fleet::{Delivery, Fleet, State};
use super::outcome::Failure;
use super::retry::Backoff;
use super::service::Answer;
use super::store::Visit;
use super::{Clients, Purpose, Timer};
use crate::base::random::Draw;
use crate::base::time::{NEVER, Time, from_nanos};
use crate::base::timers::{NO_TICKET, Ticket};
use crate::engine::metrics::Worker;
use crate::engine::metrics::ledger::Message;
use crate::engine::world::World;
use crate::scenario::dial::Owner;

const NO_JOB: u32 = u32::MAX;

/// What the instances of one consumer share.
pub struct Consumer {
    processing: Purpose,
    overhead: Purpose,
    failure: Purpose,
    poison: Purpose,
    calls: Vec<Purpose>,
    pub hop: Purpose,
    pub missed_ack: Purpose,
    pub backoff: Backoff,
    pub dedup: Dedup,
    /// Whether an ack is all that ever follows a success.
    pub only_acks: bool,
    /// Whether an attempt ever makes a call, or travels to a store.
    has_errands: bool,
}

impl Consumer {
    #[inline(always)]
    fn failure_of(&self, world: &mut World, job: &Job) -> Option<Failure> {
        let (settings, id) = (&world.scenario.consumers[job.consumer as usize], job.delivery.envelope.message);
        let falls_in =
            |share: f64, purpose: Purpose, attempt| share > 0.0 && purpose.draw(job.draw, attempt).uniform() < share;
        if world.recorder.message(id).is_poison() || falls_in(settings.poison, self.poison, 0) {
            world.recorder.meters.ledger.find_poison(id);
            return Some(Failure::Poison);
        }
        falls_in(settings.failure, self.failure, job.attempt).then_some(Failure::Transient("failure"))
    }

    pub fn new(world: &World, index: usize) -> Self {
        let settings = &world.scenario.consumers[index];
        let purpose = |names: &[&str]| Purpose::new(world, &[&["consumer", &settings.name], names].concat());
        let calls = settings.calls.iter().enumerate().map(|(position, call)| {
            let repeats = settings.calls[..position].iter().filter(|earlier| earlier.service == call.service).count();
            purpose(&["call", &world.scenario.services[call.service].name, &repeats.to_string()])
        });
        let misses_acks = settings.missed_acks > 0.0 || world.scenario.is_turned(Owner::Consumer, index, "missed_acks");
        let has_budget = settings.retry.as_ref().is_some_and(|retry| retry.budget.is_some());
        Self {
            only_acks: !(settings.is_gated() || settings.to.is_some() || misses_acks || has_budget),
            has_errands: !settings.calls.is_empty()
                || !settings.store.hop.is_zero()
                || world.scenario.is_turned(Owner::Consumer, index, "store.hop"),
            dedup: Dedup::default(),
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
const _: () = assert!(size_of::<Job>() == 64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Processing,
    /// Waits for the consumer's call number `position`, which is `call` to the services, or for its timeout.
    Calling {
        position: u16,
        call: u32,
    },
    Storing(Visit),
    Sleeping,
    /// Holds its thread for the wait before a seek back.
    Seeking,
    /// Waits for a retry without a thread.
    OnTimer,
    /// Is in a batch, whose first job has the thread and the phase.
    Following,
}

impl Job {
    #[inline(always)]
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

    #[inline(always)]
    pub fn worker(&self, fleet: &Fleet) -> Worker {
        Worker { consumer: self.consumer as usize, ..fleet.worker(self.delivery.subscription) }
    }

    /// Counts an attempt that the recorder has seen start, and returns the nanoseconds that its processing takes.
    #[inline(always)]
    fn begin(&mut self, world: &World, message: &Message, shared: &Consumer) -> f64 {
        (self.attempt, self.delivery.tries) = (message.attempts, self.delivery.tries.saturating_add(1));
        let nanos = world.scenario.consumers[self.consumer as usize]
            .processing
            .nanos(shared.processing.draw(self.draw, self.attempt));
        nanos * world.scenario.producers[usize::from(message.producer)].cost
    }

    #[inline(always)]
    pub fn follower(&self) -> Option<usize> {
        (self.next != NO_JOB).then_some(self.next as usize)
    }
}

impl Clients {
    /// The instance has counted the thread as busy.
    #[inline(always)]
    pub(super) fn start_job(&mut self, world: &mut World, instance: usize, worker: Worker, delivery: Delivery) {
        if delivery.tries == 0 {
            world.recorder.left_prefetch(worker.lane);
        }
        let message = world.recorder.started(worker, delivery.envelope.message, 1);
        let mut job = Job::new(delivery, instance, worker, self.producers.draw_of(&message));
        let due = world.now + from_nanos(job.begin(world, &message, &self.consumers[worker.consumer]));
        job.ticket = self.timers.next_ticket();
        self.timers.set(due, Timer::Job(self.jobs.insert(job) as u32));
    }

    pub(super) fn start_batch(&mut self, world: &mut World, instance: usize, deliveries: &[Delivery]) {
        let open = |next, &delivery: &Delivery| {
            let worker = self.fleet.worker(delivery.subscription);
            if delivery.tries == 0 {
                world.recorder.left_prefetch(worker.lane);
            }
            let draw = self.producers.draw_of(world.recorder.message(delivery.envelope.message));
            self.jobs.insert(Job { phase: Phase::Following, next, ..Job::new(delivery, instance, worker, draw) }) as u32
        };
        let leader = deliveries.iter().rfold(NO_JOB, open) as usize;
        let instance = &mut self.fleet.instances[instance];
        instance.busy += 1;
        world.recorder.meters.consumers[instance.consumer].busy.add(1, world.now);
        self.attempt(world, leader);
    }

    /// The jobs of the batch that `index` leads, itself first.
    pub(super) fn batch_of(&self, index: usize) -> Vec<usize> {
        std::iter::successors(Some(index), |&job| self.jobs[job].follower()).collect()
    }

    /// Starts an attempt at a job that has its thread, and at the rest of its batch.
    #[inline(never)]
    pub(super) fn attempt(&mut self, world: &mut World, index: usize) {
        let consumer = self.jobs[index].consumer as usize;
        let (shared, mut nanos, mut next) = (&self.consumers[consumer], 0.0, Some(index));
        while let Some(job) = next.map(|index| &mut self.jobs[index]) {
            let message = world.recorder.started(job.worker(&self.fleet), job.delivery.envelope.message, 0);
            nanos += job.begin(world, &message, shared);
            next = job.follower();
        }
        if let Some(batch) = &world.scenario.consumers[consumer].batch {
            nanos += batch.overhead.nanos(shared.overhead.draw(self.jobs[index].draw, self.jobs[index].attempt));
        }
        self.wait(world, index, Phase::Processing, from_nanos(nanos));
    }

    #[inline(never)]
    pub(super) fn wait(&mut self, world: &World, index: usize, phase: Phase, span: Time) {
        let job = &mut self.jobs[index];
        job.phase = phase;
        job.ticket =
            if span == NEVER { NO_TICKET } else { self.timers.set(world.now + span, Timer::Job(index as u32)) };
    }

    #[inline(always)]
    pub(super) fn wake(&mut self, world: &mut World, index: usize, ticket: Ticket) {
        let job = self.jobs[index];
        if job.ticket != ticket {
            return;
        }
        if job.phase != Phase::Processing {
            self.after_waiting(world, index);
            return self.feed(world, job.instance as usize);
        }
        let shared = &self.consumers[job.consumer as usize];
        let failure =
            if job.next == NO_JOB { shared.failure_of(world, &job) } else { self.failure_of_batch(world, index) };
        match failure {
            None if shared.only_acks
                && !shared.has_errands
                && world.recorder.message(job.delivery.envelope.message).key().is_none() =>
            {
                self.succeed_and_ack(world, index, &job);
            }
            None => self.call(world, index, 0),
            Some(failure) => self.fail(world, index, failure),
        }
        self.feed(world, job.instance as usize);
    }

    #[inline(never)]
    fn after_waiting(&mut self, world: &mut World, index: usize) {
        let Job { phase, instance, .. } = self.jobs[index];
        match phase {
            Phase::Processing | Phase::Following => {
                unreachable!("`wake` handles processing, and a follower has no timer")
            }
            Phase::Calling { call, .. } => {
                self.services.time_out(world, &mut self.timers, call as usize);
                self.fail(world, index, Failure::Transient("timeout"));
            }
            Phase::Storing(visit) => self.after_hop(world, index, visit),
            Phase::Sleeping => match &mut self.fleet.instances[instance as usize].breaker {
                Some(breaker) => breaker.held_retries.push_back(index as u32),
                None => self.attempt(world, index),
            },
            Phase::Seeking => self.reject_to_retry(world, index),
            Phase::OnTimer => {
                self.fleet.instances[instance as usize].on_timers -= 1;
                let delivery = self.jobs[index].delivery;
                self.remove_job(index);
                self.hand_to(world, delivery);
            }
        }
    }

    /// One failure fails them all, and poison outweighs a passing fault.
    #[inline(never)]
    fn failure_of_batch(&self, world: &mut World, index: usize) -> Option<Failure> {
        self.batch_of(index)
            .into_iter()
            .filter_map(|job| self.consumers[self.jobs[job].consumer as usize].failure_of(world, &self.jobs[job]))
            .min()
    }

    /// Makes the consumer's call number `position`, or after the last goes on to the store.
    #[inline(never)]
    fn call(&mut self, world: &mut World, index: usize, position: usize) {
        let job = &self.jobs[index];
        let settings = &world.scenario.consumers[job.consumer as usize];
        let Some(&target) = settings.calls.get(position) else {
            return self.visit_store(world, index);
        };
        let draw = self.consumers[job.consumer as usize].calls[position].draw(job.draw, job.attempt);
        match self.services.call(world, &mut self.timers, target.service, index, draw) {
            Some(call) => {
                self.wait(world, index, Phase::Calling { position: position as u16, call: call as u32 }, target.timeout)
            }
            None => self.fail(world, index, Failure::Transient("refused")),
        }
    }

    #[inline(never)]
    pub(super) fn hear_back(&mut self, world: &mut World, index: usize, answer: Answer) {
        let Job { phase: Phase::Calling { position, .. }, instance, .. } = self.jobs[index] else {
            unreachable!("a job that leaves its call is no longer the caller");
        };
        self.sweep_timers();
        match answer {
            Answer::Served => self.call(world, index, position as usize + 1),
            Answer::Failed => self.fail(world, index, Failure::Transient("call")),
            Answer::Refused => self.fail(world, index, Failure::Transient("refused")),
        }
        self.feed(world, instance as usize);
    }

    /// Fails the jobs whose calls have all ended at once. One failure may crash the instance of the next.
    pub(super) fn fail_calls(&mut self, world: &mut World, ended: &[(usize, Answer)]) {
        ended.iter().for_each(|&(index, _)| self.jobs[index].phase = Phase::Processing);
        let instances: Vec<usize> = ended.iter().map(|&(index, _)| self.jobs[index].instance as usize).collect();
        for (&(index, answer), instance) in ended.iter().zip(instances) {
            if self.fleet.instances[instance].state != State::Gone {
                self.fail(world, index, Failure::Transient(if answer == Answer::Failed { "call" } else { "refused" }));
                self.feed(world, instance);
            }
        }
    }

    /// The timeouts of answered calls stay set, and a long timeout would let them pile up.
    fn sweep_timers(&mut self) {
        if self.timers.len() > self.sweep_at {
            self.timers.retain(|ticket, timer| match timer {
                Timer::Job(job) => self.jobs[job as usize].ticket == ticket,
                Timer::Call(call) => self.services.awaits(call as usize, ticket),
                _ => true,
            });
            self.sweep_at = 2 * self.timers.len() + 64;
        }
    }

    #[inline(always)]
    fn remove_job(&mut self, index: usize) {
        self.jobs[index].ticket = NO_TICKET;
        self.jobs.free(index);
    }

    #[inline(always)]
    pub(super) fn end_job(&mut self, world: &mut World, index: usize) -> Job {
        let job = self.jobs[index];
        self.end_known_job(world, index, &job);
        job
    }

    #[inline(always)]
    pub(super) fn end_known_job(&mut self, world: &mut World, index: usize, job: &Job) {
        self.remove_job(index);
        self.free_thread(world, job);
    }

    #[inline(always)]
    fn free_thread(&mut self, world: &mut World, job: &Job) {
        if !matches!(job.phase, Phase::Following | Phase::OnTimer) {
            self.fleet.instances[job.instance as usize].busy -= 1;
            world.recorder.meters.consumers[job.consumer as usize].busy.add(-1, world.now);
        }
    }

    /// Leaves the thread and the batch, and keeps the delivery for a retry.
    pub(super) fn wait_on_timer(&mut self, world: &mut World, index: usize, span: Time) {
        self.free_thread(world, &{ self.jobs[index] });
        self.jobs[index].next = NO_JOB;
        self.fleet.instances[self.jobs[index].instance as usize].on_timers += 1;
        self.wait(world, index, Phase::OnTimer, span);
    }

    /// The job that has the thread waits for its whole batch, because the member polls only when all of it is settled.
    pub(super) fn wait_to_seek(&mut self, world: &mut World, index: usize, span: Time) {
        if span == 0 || self.jobs[index].phase == Phase::Following {
            return self.reject_to_retry(world, index);
        }
        self.jobs[index].next = NO_JOB;
        self.wait(world, index, Phase::Seeking, span);
    }

    /// Drops the jobs of instances that are gone. Calls that they made run on.
    pub(super) fn abort_orphaned_jobs(&mut self, world: &mut World) {
        let is_orphan = |job: &Job| self.fleet.instances[job.instance as usize].state == State::Gone;
        let orphans: Vec<usize> = self.jobs.iter().filter(|(_, job)| is_orphan(job)).map(|(index, _)| index).collect();
        for index in orphans {
            let job = self.end_job(world, index);
            if let Phase::Calling { call, .. } = job.phase {
                self.services.leave(world, &mut self.timers, call as usize);
            }
            self.fleet.abandon(world, job.delivery, None);
        }
    }
}
