//! Consumer instances: starting, stopping, disconnecting and crashing them.

use std::ops::Range;

use super::autoscale::Cycles;
use super::breaker::InstanceBreaker;
use super::crash::Outage;
use super::dispatch::Gathering;
use super::heartbeat::Heartbeat;
use super::inbox::Inbox;
use super::rate_limit::Turn;
use super::{Clients, Timer};
use crate::base::time::{NEVER, Time};
use crate::engine::metrics::ledger::SUBSCRIPTION_WEIGHT;
use crate::engine::metrics::{ThreadState, Worker};
use crate::engine::port::{Command, Control, Envelope, Settlement, SubscriptionId};
use crate::engine::world::RunContext;
use crate::scenario::variable::Owner;
use crate::scenario::{Consumer, ScalingRule, Via};

pub struct InstanceSet {
    /// Every instance ever started. One that stops is never used again.
    pub instances: Vec<Instance>,
    pub subscriptions: Vec<ClientSubscription>,
    /// For each consumer, the places for its instances: place `p` serves shard `p % shards`.
    pub places: Vec<Vec<InstanceSlot>>,
    /// For each consumer, the most shards that its queue has had. One that is dropped keeps its instances, to drain it.
    shards_served: Vec<usize>,
    /// The consumers and places that each crash in force keeps empty.
    pub outages: Vec<(Outage, Vec<(usize, usize)>)>,
    /// How many places `outages` lists.
    pub crashed: usize,
}

#[derive(Clone, Copy, Default)]
pub struct InstanceSlot {
    pub instance: Option<usize>,
    pub crashes: u32,
    /// When the instance that a deploy is starting for it will be ready.
    pub ready_at: Option<Time>,
}

#[derive(Clone, Copy)]
pub struct ClientSubscription {
    instance: u32,
    consumer: u32,
    place: u32,
    lane: u32,
    /// The position of its queue in the consumer's `from`.
    source: u32,
}

/// What every delivery needs comes first, in one cache line.
#[repr(C, align(64))]
pub struct Instance {
    pub state: InstanceState,
    /// Whether more than a free thread decides when work starts, or has to know of it.
    pub gated: bool,
    pub busy: u32,
    /// How many jobs may be at work. Retry topics bring threads of their own, which the broker's model counts.
    pub slots: u32,
    /// Threads that an event has taken away, and that still count while they finish their work.
    pub leaving: u32,
    pub inbox: Inbox,
    pub consumer: usize,
    pub threads: u32,
    pub breaker: Option<Box<InstanceBreaker>>,
    /// Whether it has been told to stop, and still takes what its client library has fetched.
    pub is_draining: bool,
    pub gathering: Gathering,
    pub cycles: Cycles,
    /// What its retry budget lacks.
    pub tokens_spent: f64,
    /// Its jobs that wait for a retry without a thread.
    pub on_timers: u32,
    pub started: Time,
    pub turn: Turn,
    pub heartbeat: Heartbeat,
    pub place: usize,
    /// Empty while it waits to reconnect.
    pub subscriptions: Range<SubscriptionId>,
    /// When it last lost its channel, or a failure crashed it.
    pub disconnected_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceState {
    Running,
    /// Finishing what it has started.
    Stopping,
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub envelope: Envelope,
    pub subscription: SubscriptionId,
    pub receipt: u32,
    /// The attempts made on this delivery.
    pub tries: u32,
}

fn slots(settings: &Consumer, threads: u32) -> u32 {
    if settings.retry.as_ref().is_some_and(|retry| retry.via == Via::RetryTopics) { u32::MAX } else { threads }
}

/// Whether more than a free thread decides when its work starts, at any time in the run.
pub fn is_gated(ctx: &RunContext, consumer: usize) -> bool {
    ctx.settings.consumers[consumer].is_gated() || ctx.settings.is_changed(Owner::Consumer, consumer, "rate_limit")
}

/// How long an instance that is no longer wanted may go on.
fn grace(settings: &Consumer) -> Time {
    match settings.autoscale.map(|limits| limits.rule) {
        Some(ScalingRule::Kubernetes(_)) => settings.grace,
        _ if settings.events_kill => settings.grace,
        _ => NEVER,
    }
}

impl Instance {
    pub fn control(&self, ctx: &mut RunContext, control: Control) {
        ctx.command(Command::Control { subscription: self.subscriptions.start, control });
    }

    pub fn count_threads(&mut self, ctx: &mut RunContext, threads: u32) {
        let before = self.threads + self.leaving;
        self.slots = slots(&ctx.settings.consumers[self.consumer], threads);
        (self.threads, self.leaving) = (threads, self.busy.saturating_sub(threads));
        let added = i64::from(self.threads + self.leaving) - i64::from(before);
        ctx.recorder.threads_changed(self.consumer, added);
    }
}

impl Delivery {
    #[inline]
    pub fn settle(&self, ctx: &mut RunContext, outcome: Settlement) {
        ctx.command(Command::Settle { subscription: self.subscription, receipt: self.receipt, outcome });
    }
}

impl InstanceSet {
    pub fn new(ctx: &RunContext) -> Self {
        let places = vec![Vec::new(); ctx.settings.consumers.len()];
        Self {
            instances: Vec::new(),
            subscriptions: Vec::new(),
            shards_served: vec![0; places.len()],
            places,
            outages: Vec::new(),
            crashed: 0,
        }
    }

    pub fn worker(&self, subscription: SubscriptionId) -> Worker {
        let ClientSubscription { consumer, place, lane, .. } = self.subscriptions[subscription as usize];
        Worker { consumer: consumer as usize, instance: place, lane: lane as usize }
    }

    pub fn source(&self, subscription: SubscriptionId) -> usize {
        self.subscriptions[subscription as usize].source as usize
    }

    pub fn instance_of(&self, subscription: SubscriptionId) -> usize {
        self.subscriptions[subscription as usize].instance as usize
    }

    pub fn running(&self, consumer: usize) -> impl Iterator<Item = usize> {
        self.places[consumer].iter().filter_map(|place| place.instance)
    }

    pub fn shards_served(&self, consumer: usize) -> usize {
        self.shards_served[consumer]
    }

    /// Trades places with whichever instance has `place`.
    pub fn move_to_place(&mut self, index: usize, place: usize) {
        let Instance { consumer, place: vacated, .. } = self.instances[index];
        self.places[consumer].swap(vacated, place);
        if let Some(other) = self.places[consumer][vacated].instance {
            self.instances[other].place = vacated;
        }
        self.instances[index].place = place;
        self.outages
            .iter_mut()
            .flat_map(|outage| &mut outage.1)
            .filter(|hit| **hit == (consumer, place))
            .for_each(|hit| hit.1 = vacated);
    }

    fn subscribe(&mut self, ctx: &mut RunContext, index: usize) {
        let Instance { consumer, place, .. } = self.instances[index];
        let first = self.subscriptions.len() as SubscriptionId;
        for (source, queue) in (0..).zip(ctx.settings.consumers[consumer].from.clone()) {
            let lanes = ctx.settings.lanes().of(queue);
            let (lane, subscription) = ((lanes.start + place % lanes.len()) as u32, self.subscriptions.len() as u32);
            let (instance, consumer, place) = (index as u32, consumer as u32, place as u32);
            self.subscriptions.push(ClientSubscription { instance, consumer, place, lane, source });
            ctx.recorder.subscribed(index);
            ctx.command(Command::Subscribe { subscription, consumer, instance: place, lane });
        }
        self.instances[index].subscriptions = first..self.subscriptions.len() as SubscriptionId;
        self.instances[index].heartbeat.connect(ctx.now());
    }

    fn launch(&mut self, ctx: &mut RunContext, consumer: usize, place: usize) -> usize {
        let threads = ctx.settings.consumers[consumer].threads as u32;
        ctx.recorder.threads_changed(consumer, threads.into());
        ctx.recorder.launched(consumer);
        ctx.recorder.instance_sized(self.instances.len(), threads);
        let settings = &ctx.settings.consumers[consumer];
        self.instances.push(Instance {
            consumer,
            state: InstanceState::Running,
            threads,
            busy: 0,
            slots: slots(settings, threads),
            leaving: 0,
            inbox: Inbox::default(),
            gated: is_gated(ctx, consumer),
            breaker: None,
            is_draining: false,
            gathering: Gathering::NotBegun,
            cycles: Cycles::new(ctx.now()),
            tokens_spent: 0.0,
            on_timers: 0,
            started: ctx.now(),
            turn: Turn::default(),
            heartbeat: Heartbeat::default(),
            place,
            subscriptions: 0..0,
            disconnected_at: 0,
        });
        self.subscribe(ctx, self.instances.len() - 1);
        self.instances.len() - 1
    }

    /// Lets go of a delivery that will not be worked on, and tells the broker if there is an `outcome`.
    pub fn abandon(&self, ctx: &mut RunContext, delivery: Delivery, outcome: Option<Settlement>) {
        if let Some(outcome) = outcome {
            delivery.settle(ctx, outcome);
        }
        if delivery.tries == 0 {
            ctx.recorder.left_prefetch(self.worker(delivery.subscription).lane);
        }
        ctx.recorder.release(delivery.envelope.message);
    }
}

impl Clients {
    /// Starts and stops instances until every place that is wanted, and has not crashed, has one.
    pub(super) fn reconcile_instances(&mut self, ctx: &mut RunContext, consumer: usize) {
        let settings = &ctx.settings.consumers[consumer];
        let (queue, served) = (settings.from[0], &mut self.fleet.shards_served[consumer]);
        *served = (*served).max(ctx.settings.queues[queue].shards as usize);
        let (shards, served) = (ctx.settings.lanes().of(queue).len(), *served);
        let wanted = self.wanted_instances(ctx, consumer) as usize * shards;
        let places = &mut self.fleet.places[consumer];
        places.resize(wanted.max(places.len()), InstanceSlot::default());
        let mut running = 0;
        for index in 0..places.len() {
            let place = self.fleet.places[consumer][index];
            let instance = match (place.instance, index < wanted && index % shards < served && place.crashes == 0) {
                (None, true) if place.ready_at.is_none() && !ctx.recorder.is_full() => {
                    Some(self.start_instance(ctx, consumer, index))
                }
                (Some(instance), false) => {
                    self.stop(ctx, instance, grace(&ctx.settings.consumers[consumer]));
                    None
                }
                (unchanged, _) => unchanged,
            };
            self.fleet.places[consumer][index].instance = instance;
            running += u64::from(instance.is_some());
        }
        ctx.recorder.instances_running(consumer, running);
        ctx.recorder.threads_crashed(consumer, self.crashed_threads(ctx, consumer));
    }

    pub(super) fn start_instance(&mut self, ctx: &mut RunContext, consumer: usize, place: usize) -> usize {
        // One step can start enough instances to fill memory before the watchdog counts them.
        ctx.recorder.reserve_memory(SUBSCRIPTION_WEIGHT * ctx.settings.consumers[consumer].from.len());
        let instance = self.fleet.launch(ctx, consumer, place);
        self.give_breaker(ctx, instance);
        self.watch_idleness(ctx, instance);
        instance
    }

    /// The places that should have an instance.
    pub(super) fn wanted_places(&self, ctx: &RunContext, consumer: usize) -> impl Iterator<Item = usize> + use<> {
        let (shards, served) = (
            ctx.settings.lanes().of(ctx.settings.consumers[consumer].from[0]).len(),
            self.fleet.shards_served[consumer],
        );
        let count = self.fleet.places[consumer].len().min(self.wanted_instances(ctx, consumer) as usize * shards);
        (0..count).filter(move |place| place % shards < served)
    }

    /// The threads that would be running but for a crash or a deploy.
    pub(super) fn crashed_threads(&self, ctx: &RunContext, consumer: usize) -> u64 {
        let missing = self.wanted_places(ctx, consumer).map(|place| self.fleet.places[consumer][place]);
        let missing = missing.filter(|place| place.crashes > 0 || place.instance.is_none() && place.ready_at.is_some());
        missing.count() as u64 * ctx.settings.consumers[consumer].threads
    }

    pub(super) fn apply_setting(&mut self, ctx: &mut RunContext, consumer: usize, key: &str) {
        let running: Vec<usize> = self.fleet.running(consumer).collect();
        match key {
            "instances" => ctx.recorder.scaled(consumer),
            // A prefetch is fixed on subscribing, so a new one takes a restart.
            "prefetch" => {
                running
                    .into_iter()
                    .for_each(|instance| self.stop(ctx, instance, grace(&ctx.settings.consumers[consumer])));
                self.fleet.places[consumer].iter_mut().for_each(|place| place.instance = None);
            }
            "threads" => {
                let threads = ctx.settings.consumers[consumer].threads as u32;
                for instance in running {
                    self.fleet.instances[instance].count_threads(ctx, threads);
                    ctx.recorder.instance_sized(instance, threads);
                    self.feed(ctx, instance);
                }
            }
            "autoscale.min" | "autoscale.max" => self.follow_bounds(ctx, consumer),
            "batch.size" | "rate_limit" => running.into_iter().for_each(|instance| self.feed(ctx, instance)),
            "batch.wait" => running.into_iter().for_each(|instance| self.follow_batch_wait(ctx, instance)),
            "reconnect" => self.follow_reconnect(ctx, consumer, &running),
            "dedup.window" => {
                let window = ctx.settings.consumers[consumer].dedup.expect("an event cannot switch `dedup` on");
                self.consumers[consumer].dedup.set_window(ctx.now(), window);
            }
            _ => {}
        }
    }

    /// A new `reconnect` counts from when each instance went away.
    fn follow_reconnect(&mut self, ctx: &RunContext, consumer: usize, running: &[usize]) {
        let instances = &self.fleet.instances;
        self.timers.retain(|_, timer| match timer {
            Timer::Reconnect(index) | Timer::Revive(index) => instances[index as usize].consumer != consumer,
            _ => true,
        });
        let wait = ctx.settings.consumers[consumer].reconnect;
        let due = |index: usize| (instances[index].disconnected_at + wait).max(ctx.now());
        for &index in running.iter().filter(|&&index| instances[index].subscriptions.is_empty()) {
            self.timers.set(due(index), Timer::Reconnect(index as u32));
        }
        for (outage, _) in &self.fleet.outages {
            if let Outage::Poisoned(index) = *outage
                && instances[index].consumer == consumer
            {
                self.timers.set(due(index), Timer::Revive(index as u32));
            }
        }
    }

    /// It is killed if it is still at work after `grace`.
    pub(super) fn stop(&mut self, ctx: &mut RunContext, index: usize, grace: Time) {
        let instance = &mut self.fleet.instances[index];
        let settings = &ctx.settings.consumers[instance.consumer];
        if grace != NEVER {
            self.timers.set(ctx.now() + grace, Timer::Kill(index as u32));
        }
        if settings.finishes_fetched {
            instance.is_draining = true;
            instance.control(ctx, Control::Drain);
        } else {
            self.stop_taking(ctx, index);
        }
    }

    pub(super) fn kill(&mut self, ctx: &mut RunContext, index: usize) {
        if self.fleet.instances[index].state != InstanceState::Gone {
            ctx.recorder.killed(self.fleet.instances[index].consumer);
            self.close(ctx, &[index]);
        }
    }

    /// It finishes only what it has started.
    pub(super) fn stop_taking(&mut self, ctx: &mut RunContext, index: usize) {
        let instance = &mut self.fleet.instances[index];
        if instance.state != InstanceState::Running {
            return;
        }
        instance.is_draining = false;
        instance.state = InstanceState::Stopping;
        ctx.recorder.instance_sized(index, 0);
        instance
            .subscriptions
            .clone()
            .for_each(|subscription| ctx.command(Command::Cancel { subscription, closing: false }));
        for delivery in instance.inbox.take_all() {
            self.fleet.abandon(ctx, delivery, Some(Settlement::GiveBack));
        }
        self.feed(ctx, index);
    }

    /// An instance loses its channel and the deliveries that wait in it. Running handlers finish, but their acks are lost.
    pub(super) fn disconnect(&mut self, ctx: &mut RunContext, subscription: SubscriptionId) {
        let index = self.fleet.subscriptions[subscription as usize].instance as usize;
        let instance = &mut self.fleet.instances[index];
        if instance.state == InstanceState::Gone || !instance.subscriptions.contains(&subscription) {
            return;
        }
        std::mem::take(&mut instance.subscriptions)
            .for_each(|subscription| ctx.command(Command::Close { subscription }));
        self.timers
            .set(ctx.now() + ctx.settings.consumers[instance.consumer].reconnect, Timer::Reconnect(index as u32));
        ctx.recorder.disconnected(instance.consumer);
        ctx.recorder.instance_waits(index, ThreadState::Down, true);
        ctx.recorder.instance_waits(index, ThreadState::Batching, false);
        ctx.recorder.instance_waits(index, ThreadState::RateLimited, false);
        (instance.gathering, instance.disconnected_at) = (Gathering::NotBegun, ctx.now());
        for delivery in instance.inbox.take_all() {
            self.fleet.abandon(ctx, delivery, None);
        }
    }

    pub(super) fn reconnect(&mut self, ctx: &mut RunContext, index: usize) {
        let instance = &self.fleet.instances[index];
        if instance.state == InstanceState::Running && instance.subscriptions.is_empty() && !self.is_blocked(ctx, index)
        {
            self.fleet.subscribe(ctx, index);
            ctx.recorder.instance_waits(index, ThreadState::Down, false);
        }
    }

    /// Ends instances at once, with whatever they hold.
    pub(super) fn close(&mut self, ctx: &mut RunContext, instances: &[usize]) {
        let mut has_jobs = false;
        // They go together, so none may be handed what another leaves behind.
        for subscription in instances.iter().flat_map(|&index| self.fleet.instances[index].subscriptions.clone()) {
            ctx.command(Command::Cancel { subscription, closing: true });
        }
        for &index in instances {
            let instance = &mut self.fleet.instances[index];
            (instance.state, instance.is_draining) = (InstanceState::Gone, false);
            ctx.recorder.instance_sized(index, 0);
            // The rest of a batch may be left after its first job has given the thread back.
            has_jobs |=
                instance.busy + instance.on_timers > 0 || ctx.settings.consumers[instance.consumer].batch.is_some();
            instance.subscriptions.clone().for_each(|subscription| ctx.command(Command::Close { subscription }));
            let threads = instance.threads + std::mem::take(&mut instance.leaving);
            ctx.recorder.threads_changed(instance.consumer, -i64::from(threads));
            for delivery in instance.inbox.take_all() {
                self.fleet.abandon(ctx, delivery, None);
            }
        }
        if has_jobs {
            self.abort_orphaned_jobs(ctx);
        }
    }
}
