//! Consumer instances: starting, stopping, disconnecting and crashing them.

use std::ops::Range;

use super::autoscale::Cycles;
use super::breaker::Breaker;
use super::dispatch::Gathering;
use super::inbox::Inbox;
use super::{Clients, Timer};
use crate::base::time::Time;
use crate::engine::metrics::Worker;
use crate::engine::metrics::ledger::SUBSCRIPTION_WEIGHT;
use crate::engine::port::{Command, Envelope, Outcome, SubscriptionId};
use crate::engine::world::World;
use crate::scenario::timeline::Occurrence;
use crate::scenario::{Consumer, UNLIMITED, Via};

pub struct Fleet {
    /// Every instance ever started. One that stops is never used again.
    pub instances: Vec<Instance>,
    pub subscriptions: Vec<Subscription>,
    /// For each consumer, the places for its instances: place `p` serves shard `p % shards`.
    places: Vec<Vec<Place>>,
    /// For each consumer, the most shards that its queue has had. One that is dropped keeps its instances, to drain it.
    shards_served: Vec<usize>,
    /// The consumers and places that each crash in force keeps empty.
    outages: Vec<(Outage, Vec<(usize, usize)>)>,
    /// How many places `outages` lists.
    pub crashed: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    Event(Occurrence),
    /// A message has crashed the instance of this index.
    Poisoned(usize),
}

#[derive(Clone, Copy, Default)]
struct Place {
    instance: Option<usize>,
    crashes: u32,
}

#[derive(Clone, Copy)]
pub struct Subscription {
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
    pub state: State,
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
    pub breaker: Option<Box<Breaker>>,
    pub gathering: Gathering,
    pub cycles: Cycles,
    /// What its retry budget lacks.
    pub tokens_spent: f64,
    /// Its jobs that wait for a retry without a thread.
    pub on_timers: u32,
    place: usize,
    /// Empty while it waits to reconnect.
    subscriptions: Range<SubscriptionId>,
    /// When it last lost its channel, or a failure crashed it.
    disconnected_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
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

impl Instance {
    pub fn count_threads(&mut self, world: &mut World, threads: u32) {
        let before = self.threads + self.leaving;
        self.slots = slots(&world.scenario.consumers[self.consumer], threads);
        (self.threads, self.leaving) = (threads, self.busy.saturating_sub(threads));
        let added = i64::from(self.threads + self.leaving) - i64::from(before);
        world.recorder.meters.consumers[self.consumer].threads.add(added, world.now);
    }
}

impl Delivery {
    #[inline(always)]
    pub fn settle(&self, world: &mut World, outcome: Outcome) {
        world.command(Command::Settle { subscription: self.subscription, receipt: self.receipt, outcome });
    }
}

impl Fleet {
    pub fn new(world: &World) -> Self {
        let places = vec![Vec::new(); world.scenario.consumers.len()];
        Self {
            instances: Vec::new(),
            subscriptions: Vec::new(),
            shards_served: vec![0; places.len()],
            places,
            outages: Vec::new(),
            crashed: 0,
        }
    }

    #[inline(always)]
    pub fn worker(&self, subscription: SubscriptionId) -> Worker {
        let Subscription { consumer, place, lane, .. } = self.subscriptions[subscription as usize];
        Worker { consumer: consumer as usize, instance: place, lane: lane as usize }
    }

    #[inline(always)]
    pub fn source(&self, subscription: SubscriptionId) -> usize {
        self.subscriptions[subscription as usize].source as usize
    }

    #[inline(always)]
    pub fn instance_of(&self, subscription: SubscriptionId) -> usize {
        self.subscriptions[subscription as usize].instance as usize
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

    fn subscribe(&mut self, world: &mut World, index: usize) {
        let Instance { consumer, place, .. } = self.instances[index];
        let first = self.subscriptions.len() as SubscriptionId;
        for (source, queue) in (0..).zip(world.scenario.consumers[consumer].from.clone()) {
            let lanes = world.lanes.of(queue);
            let (lane, subscription) = ((lanes.start + place % lanes.len()) as u32, self.subscriptions.len() as u32);
            let (instance, consumer, place) = (index as u32, consumer as u32, place as u32);
            self.subscriptions.push(Subscription { instance, consumer, place, lane, source });
            world.command(Command::Subscribe { subscription, consumer, instance: place, lane });
        }
        self.instances[index].subscriptions = first..self.subscriptions.len() as SubscriptionId;
    }

    fn launch(&mut self, world: &mut World, consumer: usize, place: usize) -> usize {
        let threads = world.scenario.consumers[consumer].threads as u32;
        world.recorder.meters.consumers[consumer].threads.add(threads.into(), world.now);
        let settings = &world.scenario.consumers[consumer];
        self.instances.push(Instance {
            consumer,
            state: State::Running,
            threads,
            busy: 0,
            slots: slots(settings, threads),
            leaving: 0,
            inbox: Inbox::default(),
            gated: settings.is_gated(),
            breaker: settings.breaker.map(|_| Box::default()),
            gathering: Gathering::NotBegun,
            cycles: Cycles::new(world.now),
            tokens_spent: 0.0,
            on_timers: 0,
            place,
            subscriptions: 0..0,
            disconnected_at: 0,
        });
        self.subscribe(world, self.instances.len() - 1);
        self.instances.len() - 1
    }

    /// Lets go of a delivery that will not be worked on, and tells the broker if there is an `outcome`.
    pub fn abandon(&self, world: &mut World, delivery: Delivery, outcome: Option<Outcome>) {
        if let Some(outcome) = outcome {
            delivery.settle(world, outcome);
        }
        if delivery.tries == 0 {
            world.recorder.left_prefetch(self.worker(delivery.subscription).lane);
        }
        world.recorder.release(delivery.envelope.message);
    }
}

impl Clients {
    /// Starts and stops instances until every place that is wanted, and has not crashed, has one.
    pub(super) fn staff(&mut self, world: &mut World, consumer: usize) {
        let settings = &world.scenario.consumers[consumer];
        let (queue, served) = (settings.from[0], &mut self.fleet.shards_served[consumer]);
        *served = (*served).max(world.scenario.queues[queue].shards as usize);
        let (shards, served) = (world.lanes.of(queue).len(), *served);
        let wanted = settings.instances as usize * shards;
        let places = &mut self.fleet.places[consumer];
        places.resize(wanted.max(places.len()), Place::default());
        let mut running = 0;
        for index in 0..places.len() {
            let place = self.fleet.places[consumer][index];
            let instance = match (place.instance, index < wanted && index % shards < served && place.crashes == 0) {
                (None, true) if !world.recorder.meters.ledger.is_full() => {
                    // One step can start enough instances to fill memory before the watchdog counts them.
                    world.recorder.meters.ledger.reserved +=
                        SUBSCRIPTION_WEIGHT * world.scenario.consumers[consumer].from.len();
                    let instance = self.fleet.launch(world, consumer, index);
                    self.watch_idleness(world, instance);
                    Some(instance)
                }
                (Some(instance), false) => {
                    self.stop(world, instance);
                    None
                }
                (unchanged, _) => unchanged,
            };
            self.fleet.places[consumer][index].instance = instance;
            running += u64::from(instance.is_some());
        }
        let meter = &mut world.recorder.meters.consumers[consumer];
        (meter.instances, meter.instances_peak) = (running, meter.instances_peak.max(running));
    }

    pub(super) fn retune(&mut self, world: &mut World, consumer: usize, key: &str) {
        let running: Vec<usize> = self.fleet.places[consumer].iter().filter_map(|place| place.instance).collect();
        match key {
            "instances" => world.recorder.meters.consumers[consumer].scalings += 1,
            // A prefetch is fixed on subscribing, so a new one takes a restart.
            "prefetch" => {
                running.into_iter().for_each(|instance| self.stop(world, instance));
                self.fleet.places[consumer].iter_mut().for_each(|place| place.instance = None);
            }
            "threads" => {
                let threads = world.scenario.consumers[consumer].threads as u32;
                for instance in running {
                    self.fleet.instances[instance].count_threads(world, threads);
                    self.feed(world, instance);
                }
            }
            "autoscale.min" | "autoscale.max" => self.follow_bounds(world, consumer),
            "batch.size" => running.into_iter().for_each(|instance| self.feed(world, instance)),
            "batch.wait" => running.into_iter().for_each(|instance| self.follow_batch_wait(world, instance)),
            "reconnect" => self.follow_reconnect(world, consumer, &running),
            "dedup.window" => {
                let window = world.scenario.consumers[consumer].dedup.expect("an event cannot switch `dedup` on");
                self.consumers[consumer].dedup.set_window(world.now, window);
            }
            _ => {}
        }
    }

    /// A new `reconnect` counts from when each instance went away.
    fn follow_reconnect(&mut self, world: &World, consumer: usize, running: &[usize]) {
        let instances = &self.fleet.instances;
        self.timers.retain(|_, timer| match timer {
            Timer::Reconnect(index) | Timer::Revive(index) => instances[index as usize].consumer != consumer,
            _ => true,
        });
        let wait = world.scenario.consumers[consumer].reconnect;
        let due = |index: usize| (instances[index].disconnected_at + wait).max(world.now);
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

    fn stop(&mut self, world: &mut World, index: usize) {
        let instance = &mut self.fleet.instances[index];
        instance.state = State::Stopping;
        instance
            .subscriptions
            .clone()
            .for_each(|subscription| world.command(Command::Cancel { subscription, closing: false }));
        for delivery in instance.inbox.take_all() {
            self.fleet.abandon(world, delivery, Some(Outcome::GiveBack));
        }
        self.feed(world, index);
    }

    /// An instance loses its channel and the deliveries that wait in it. Running handlers finish, but their acks are lost.
    #[inline(never)]
    pub(super) fn disconnect(&mut self, world: &mut World, subscription: SubscriptionId) {
        let index = self.fleet.subscriptions[subscription as usize].instance as usize;
        let instance = &mut self.fleet.instances[index];
        if instance.state == State::Gone || !instance.subscriptions.contains(&subscription) {
            return;
        }
        std::mem::take(&mut instance.subscriptions)
            .for_each(|subscription| world.command(Command::Close { subscription }));
        self.timers
            .set(world.now + world.scenario.consumers[instance.consumer].reconnect, Timer::Reconnect(index as u32));
        world.recorder.meters.consumers[instance.consumer].disconnects += 1;
        (instance.gathering, instance.disconnected_at) = (Gathering::NotBegun, world.now);
        for delivery in instance.inbox.take_all() {
            self.fleet.abandon(world, delivery, None);
        }
    }

    #[inline(never)]
    pub(super) fn reconnect(&mut self, world: &mut World, index: usize) {
        if self.fleet.instances[index].state == State::Running {
            self.fleet.subscribe(world, index);
        }
    }

    /// Ends instances at once, with whatever they hold.
    pub(super) fn close(&mut self, world: &mut World, instances: &[usize]) {
        let mut has_jobs = false;
        // They go together, so none may be handed what another leaves behind.
        for subscription in instances.iter().flat_map(|&index| self.fleet.instances[index].subscriptions.clone()) {
            world.command(Command::Cancel { subscription, closing: true });
        }
        for &index in instances {
            let instance = &mut self.fleet.instances[index];
            instance.state = State::Gone;
            // The rest of a batch may be left after its first job has given the thread back.
            has_jobs |=
                instance.busy + instance.on_timers > 0 || world.scenario.consumers[instance.consumer].batch.is_some();
            instance.subscriptions.clone().for_each(|subscription| world.command(Command::Close { subscription }));
            let threads = instance.threads + std::mem::take(&mut instance.leaving);
            world.recorder.meters.consumers[instance.consumer].threads.add(-i64::from(threads), world.now);
            for delivery in instance.inbox.take_all() {
                self.fleet.abandon(world, delivery, None);
            }
        }
        if has_jobs {
            self.abort_orphaned_jobs(world);
        }
    }

    pub(super) fn crash(&mut self, world: &mut World, occurrence: Occurrence) {
        let Some(crash) = world.scenario.events[occurrence.event].crash else { return };
        let places = &mut self.fleet.places[crash.consumer];
        // A crash of all also prolongs the absence of those that are already down.
        let is_hit = |place: &Place| place.instance.is_some() || crash.instances == UNLIMITED && place.crashes > 0;
        let hit: Vec<usize> =
            (0..places.len()).filter(|&place| is_hit(&places[place])).take(crash.instances as usize).collect();
        hit.iter().for_each(|&place| places[place].crashes += 1);
        let mut instances: Vec<usize> = hit.iter().filter_map(|&place| places[place].instance.take()).collect();
        if crash.instances == UNLIMITED {
            let is_stopping =
                |instance: &Instance| (instance.consumer, instance.state) == (crash.consumer, State::Stopping);
            instances
                .extend((0..self.fleet.instances.len()).filter(|&index| is_stopping(&self.fleet.instances[index])));
        }
        self.fleet.crashed += hit.len();
        self.fleet
            .outages
            .push((Outage::Event(occurrence), hit.into_iter().map(|place| (crash.consumer, place)).collect()));
        self.close(world, &instances);
        self.staff(world, crash.consumer);
    }

    /// A failure takes its instance down, until the consumer's `reconnect` has passed.
    pub(super) fn crash_by_failure(&mut self, world: &mut World, index: usize) {
        let Instance { consumer, place, state, .. } = self.fleet.instances[index];
        world.recorder.meters.consumers[consumer].disconnects += 1;
        self.close(world, &[index]);
        if state == State::Running {
            self.fleet.places[consumer][place] = Place { instance: None, crashes: 1 };
            self.fleet.instances[index].disconnected_at = world.now;
            self.fleet.crashed += 1;
            self.fleet.outages.push((Outage::Poisoned(index), vec![(consumer, place)]));
            self.timers.set(world.now + world.scenario.consumers[consumer].reconnect, Timer::Revive(index as u32));
            self.staff(world, consumer);
        }
    }

    /// Returns the consumer that has places to fill again.
    pub(super) fn recover(&mut self, ended: Outage) -> Option<usize> {
        let position = self.fleet.outages.iter().position(|outage| outage.0 == ended)?;
        let (_, places) = self.fleet.outages.swap_remove(position);
        self.fleet.crashed -= places.len();
        places.iter().for_each(|&(consumer, place)| self.fleet.places[consumer][place].crashes -= 1);
        places.first().map(|hit| hit.0)
    }
}
