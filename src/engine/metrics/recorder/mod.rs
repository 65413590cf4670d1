//! The one place where clients and brokers report what happens to a message.

mod clients;
mod copies;
mod observations;
mod services;
mod threads;

use super::cohort::Cohort;
use super::latency::{Latencies, StepLatencies};
use super::ledger::{Dropped, Fate, Ledger, Loss, Message};
use super::meters::{ConsumerMeter, LOOP_ATTEMPTS, Meters, QueueMeter, decrement};
use super::originals::Originals;
use super::places::MessagePlace;
use super::threads::InstanceThreads;
use super::trace::{Detail, TraceWriter};
use crate::base::time::{NEVER, Time};
use crate::engine::port::{Envelope, MessageId};
use crate::scenario::lanes::Lanes;
use crate::scenario::{Queue, Scenario};

/// With more histograms than this, they keep two digits and not three, to bound their memory.
const FINE_HISTOGRAMS_MAX: usize = 32;

pub struct Recorder {
    pub(super) meters: Meters,
    /// The run from `warmup` on, and then each window.
    pub(super) cohorts: Vec<Cohort>,
    /// Of the messages that succeeded in the current step of the series.
    pub(super) step_latencies: StepLatencies,
    /// For each lane, the place of a message that waits in it.
    lane_places: Vec<MessagePlace>,
    /// Every instance ever started.
    pub(super) instances: Vec<InstanceThreads>,
    /// For each subscription, its instance.
    subscribers: Vec<u32>,
    /// Not yet in the histograms.
    successes: Vec<Success>,
    /// In a live run, the latencies since the last look at them.
    recent_latencies: Option<Vec<Time>>,
    trace: Option<Box<TraceWriter>>,
}

/// Latencies are recorded so many at a time, so that the processor can wait for several histograms at once.
const SUCCESSES_TOGETHER: usize = 128;

struct Success {
    created: Time,
    latency: Time,
    producer: u16,
    consumer: u16,
    last: bool,
}

/// The consumer instance that has a delivery, and the lane that it came from.
#[derive(Clone, Copy, Debug)]
pub struct Worker {
    pub consumer: usize,
    pub instance: u32,
    pub lane: usize,
}

impl Worker {
    fn detail(self) -> Detail {
        Detail { lane: Some(self.lane), worker: Some((self.consumer, self.instance)), ..Detail::default() }
    }
}

fn at(lane: usize) -> Detail {
    Detail { lane: Some(lane), ..Detail::default() }
}

fn lane_places(scenario: &Scenario, lanes: &Lanes) -> Vec<MessagePlace> {
    let unread = |queue: &Queue| if queue.waits_for.is_some() { MessagePlace::Retrying } else { MessagePlace::Delayed };
    let mut places = Vec::from_iter(scenario.queues.iter().map(unread));
    let read = scenario.consumers.iter().flat_map(|consumer| &consumer.from);
    read.for_each(|&queue| places[queue] = MessagePlace::Ready);
    lanes.all.iter().map(|lane| places[lane.queue]).collect()
}

impl Recorder {
    pub fn new(scenario: &Scenario, lanes: &Lanes) -> Self {
        let (producers, consumers) = (scenario.producers.len(), scenario.consumers.len());
        let mut queues = vec![QueueMeter::default(); lanes.all.len()];
        for queue in (0..scenario.queues.len()).filter(|&queue| scenario.queues[queue].shards_declared.is_some()) {
            let sum = Some(queues.len() as u32);
            queues[lanes.of(queue)].iter_mut().for_each(|shard| shard.sum = sum);
            queues.push(QueueMeter::default());
        }
        let spans =
            std::iter::once(scenario.warmup..NEVER).chain(scenario.windows.iter().map(|window| window.from..window.to));
        let meters = Meters {
            now: 0,
            ledger: Ledger::new(
                consumers,
                spans.clone().map(|span| Dropped::new(span, producers)).collect(),
                Originals::new(scenario, spans.clone()),
            ),
            last_success: NEVER,
            alarm: Default::default(),
            nodes_busy: vec![0.0; scenario.broker.nodes],
            unavailable: vec![Default::default(); queues.len()],
            queues,
            producers: vec![Default::default(); producers],
            consumers: (0..consumers)
                .map(|index| ConsumerMeter {
                    partitions: vec![Default::default(); scenario.partitions_read_by(index)],
                    price: scenario.consumers[index].price,
                    ..Default::default()
                })
                .collect(),
            services: vec![Default::default(); scenario.services.len()],
        };
        let empty = Latencies::new(if (producers + consumers) * (1 + scenario.windows.len()) <= FINE_HISTOGRAMS_MAX {
            3
        } else {
            2
        });
        let cohort = |created| Cohort {
            created,
            by_producer: vec![empty.clone(); producers],
            by_consumer: vec![empty.clone(); if consumers == 1 { 0 } else { consumers }],
        };

        Self {
            meters,
            cohorts: spans.map(cohort).collect(),
            step_latencies: StepLatencies::new(),
            lane_places: lane_places(scenario, lanes),
            instances: Vec::new(),
            subscribers: Vec::new(),
            successes: Vec::new(),
            recent_latencies: None,
            trace: None,
        }
    }

    pub fn trace_to(&mut self, trace: Option<TraceWriter>) {
        self.trace = trace.map(Box::new);
    }

    pub fn is_tracing(&self) -> bool {
        self.trace.is_some()
    }

    pub fn finish_trace(&mut self) -> std::io::Result<()> {
        self.trace.take().map_or(Ok(()), |trace| trace.finish())
    }

    pub fn now(&self) -> Time {
        self.meters.now
    }

    pub(in crate::engine) fn set_clock(&mut self, now: Time) {
        assert!(now >= self.meters.now, "time never goes back");
        self.meters.now = now;
        self.meters.ledger.time.set_clock(now);
    }

    pub fn meters(&self) -> &Meters {
        &self.meters
    }

    pub fn ledger(&self) -> &Ledger {
        &self.meters.ledger
    }

    #[inline]
    pub fn message(&self, id: MessageId) -> &Message {
        &self.meters.ledger[id]
    }

    #[inline(always)]
    fn trace(&mut self, event: &str, id: MessageId, detail: impl FnOnce(&Message) -> Detail) {
        if self.trace.is_some() {
            self.write_trace(event, id, detail);
        }
    }

    #[cold]
    fn write_trace(&mut self, event: &str, id: MessageId, detail: impl FnOnce(&Message) -> Detail) {
        if let Some(trace) = &mut self.trace {
            let message = &self.meters.ledger[id];
            trace.write(self.meters.now, event, message, detail(message));
        }
    }

    #[inline(always)]
    pub fn created(&mut self, message: Message) -> MessageId {
        self.meters.producers[usize::from(message.producer)].created += 1;
        self.meters.ledger.open(message)
    }

    /// A message that has just been created is already on its way.
    pub fn first_published(&mut self, id: MessageId) {
        self.trace("publish", id, move |_| Detail::default());
    }

    pub fn published(&mut self, id: MessageId) {
        self.meters.ledger.pass_through(id, MessagePlace::Sending);
        self.first_published(id);
    }

    #[inline(always)]
    pub fn entered(&mut self, lane: usize, id: MessageId) {
        self.meters.queue(lane, |queue| {
            queue.entered += 1;
            queue.ready += 1;
        });
        match self.lane_places[lane] {
            MessagePlace::Ready => self.moved(id, MessagePlace::Ready),
            place => self.meters.ledger.pass_through(id, place),
        }
        self.trace("enqueue", id, move |_| at(lane));
    }

    /// A message that had been ready since `enqueued` is about to be delivered, dropped or removed.
    #[inline(always)]
    pub fn left_ready(&mut self, lane: usize, enqueued: Time) {
        let age = self.meters.now - enqueued;
        self.meters.queue(lane, |queue| queue.leave_ready(age));
    }

    /// The consumer gets a copy of its own, and the broker keeps the unacked one.
    #[inline(always)]
    pub fn delivered(&mut self, worker: Worker, id: MessageId) {
        self.meters.ledger.copy_to(id, MessagePlace::Prefetched);
        self.meters.queue(worker.lane, QueueMeter::deliver);
        self.trace("deliver", id, move |_| worker.detail());
    }

    /// A delivery no longer waits at the consumer: it has been started or dropped.
    #[inline(always)]
    pub fn left_prefetch(&mut self, lane: usize) {
        let now = self.meters.now;
        self.meters.queue(lane, |queue| {
            decrement(&mut queue.prefetched);
            queue.note_if_drained(now);
        });
    }

    #[inline(always)]
    pub fn acked(&mut self, worker: Worker, id: MessageId) {
        self.meters.queue(worker.lane, |queue| {
            decrement(&mut queue.unacked);
            queue.acked += 1;
        });
        self.trace("ack", id, move |_| worker.detail());
        self.release(id);
    }

    pub fn requeued(&mut self, worker: Worker, id: MessageId) {
        let loops = self.message(id).attempts >= LOOP_ATTEMPTS;
        let first_loop = loops && self.meters.ledger.mark_looping(id);
        self.meters.queue(worker.lane, |queue| {
            queue.loops += u64::from(loops);
            queue.looping += u64::from(first_loop);
            decrement(&mut queue.unacked);
            queue.ready += 1;
            queue.requeued += 1;
        });
        self.moved(id, MessagePlace::Ready);
        self.trace("requeue", id, move |_| worker.detail());
    }

    /// An unacked message is about to be dropped or removed.
    pub fn left_unacked(&mut self, lane: usize) {
        self.meters.queue(lane, |queue| decrement(&mut queue.unacked));
    }

    /// A message that is no longer counted as ready or unacked leaves by a purge, a replay, a restart or with its queue.
    pub fn removed(&mut self, lane: usize, id: MessageId, reason: &'static str) {
        self.meters.queue(lane, |queue| queue.removed += 1);
        self.trace("remove", id, move |_| Detail { reason: Some(reason), ..at(lane) });
    }

    /// A delivery is acked without work. A fork of a message that has succeeded succeeds with it.
    pub fn deduplicated(&mut self, worker: Worker, envelope: Envelope, is_swallowed: bool) {
        self.meters.consumers[worker.consumer].deduplicated += 1;
        if !is_swallowed && self.message(envelope.message).awaits(envelope.stage) {
            self.succeeded(worker, envelope, true);
        } else {
            self.meters.ledger.note_loss(envelope.message, Loss::Swallowed);
        }
    }

    pub fn died(&mut self, lane: usize, id: MessageId, reason: Loss) {
        self.meters.queue(lane, |queue| queue.dead[reason as usize] += 1);
        self.meters.ledger.pass_through(id, MessagePlace::Sending);
        self.trace("dead", id, move |_| Detail { reason: Some(reason.name()), ..at(lane) });
    }

    #[inline(always)]
    pub fn read_gauges(&mut self, lane: usize) {
        let now = self.meters.now;
        self.meters.queue(lane, |queue| queue.read_gauges(now));
    }

    /// Drops a copy that has done its job or has been replaced by another.
    #[inline(always)]
    pub fn release(&mut self, id: MessageId) {
        if self.is_tracing() || !self.meters.ledger.release_by_shortcut(id) {
            self.release_and_trace(id);
        }
    }

    fn release_and_trace(&mut self, id: MessageId) {
        let message = self.meters.ledger.release(id);
        if let Some(trace) = &mut self.trace
            && let Fate::Lost(loss) = message.fate()
        {
            trace.write(
                self.meters.now,
                "lost",
                &message,
                Detail { reason: Some(Loss::NAMES[loss]), ..Detail::default() },
            );
        }
    }

    /// Drops a copy for good. If it was the last, the message is lost.
    pub fn lose(&mut self, id: MessageId, loss: Loss) {
        self.meters.ledger.note_loss(id, loss);
        self.release(id);
    }

    /// Returns the message as it now stands.
    #[inline(always)]
    pub fn started(&mut self, worker: Worker, id: MessageId) -> Message {
        let (message, first) = self.meters.ledger.attempt(id, worker.consumer);
        let meter = &mut self.meters.consumers[worker.consumer];
        meter.attempts += 1;
        meter.distinct += u64::from(first);

        self.trace("start", id, move |message| Detail { attempt: Some(message.attempts), ..worker.detail() });
        message
    }

    pub fn failed(&mut self, worker: Worker, id: MessageId, reason: &'static str) {
        self.meters.consumers[worker.consumer].failed += 1;
        // Its nack has yet to reach the broker, unless the broker has already taken it back.
        if matches!(self.message(id).place(), MessagePlace::Processing | MessagePlace::Calling) {
            self.moved(id, MessagePlace::Sending);
        }
        self.trace("fail", id, move |message| Detail {
            attempt: Some(message.attempts),
            reason: Some(reason),
            ..worker.detail()
        });
    }

    /// Says whether this is the message's first success at its stage. The `last` stage finishes the message.
    #[inline(always)]
    pub fn succeeded(&mut self, worker: Worker, envelope: Envelope, last: bool) -> bool {
        let id = envelope.message;
        self.trace("succeed", id, move |message| Detail { attempt: Some(message.attempts), ..worker.detail() });
        let meters = &mut self.meters;
        let meter = &mut meters.consumers[worker.consumer];
        let Some((created, producer)) = meters.ledger.succeed(id, envelope.stage, last) else {
            meter.duplicates += 1;
            return false;
        };
        meter.succeeded += 1;
        if last {
            meters.producers[producer].succeeded += 1;
            meters.last_success = meters.now;
        }
        self.successes.push(Success {
            created,
            latency: meters.now - created,
            producer: producer as u16,
            consumer: worker.consumer as u16,
            last,
        });
        if self.successes.len() == SUCCESSES_TOGETHER {
            self.record_latencies();
        }
        true
    }

    /// Brings the histograms up to date.
    pub(super) fn record_latencies(&mut self) {
        if let Some(recent) = &mut self.recent_latencies {
            recent.extend(self.successes.iter().filter(|success| success.last).map(|success| success.latency));
        }
        self.successes
            .iter()
            .filter(|success| success.last)
            .for_each(|success| self.step_latencies.record(success.latency));
        for cohort in &mut self.cohorts {
            for success in self.successes.iter().filter(|success| cohort.created.contains(&success.created)) {
                if success.last {
                    cohort.by_producer[usize::from(success.producer)].record(success.latency);
                }
                if let Some(latencies) = cohort.by_consumer.get_mut(usize::from(success.consumer)) {
                    latencies.record(success.latency);
                }
            }
        }
        self.successes.clear();
    }
}
