//! Changes a consumer's `instances` as the Kubernetes autoscaler or Spring AMQP's container would.

use std::collections::VecDeque;

use super::fleet::{Instance, State};
use super::{Clients, Timer};
use crate::base::time::{LONGEST, SECOND, Time};
use crate::engine::world::World;
use crate::scenario::{Autoscale, Kubernetes, ScalingRule};

/// Kubernetes leaves the count alone while the metric is this close to its target.
const TOLERANCE: f64 = 0.1;
/// In this time it at most doubles the count, or adds four.
const GROWTH_PERIOD: Time = 15 * SECOND;
/// Spring acts on the twelfth busy or empty cycle in a row.
const SPRING_CYCLES: u32 = 12;
const SPRING_START_GAP: Time = 10 * SECOND;
const SPRING_STOP_GAP: Time = 60 * SECOND;

#[derive(Default)]
pub struct Scaler {
    /// When each instance that is starting will be ready.
    starting: VecDeque<Time>,
    /// The recent recommendations that no later one reaches, so the first is the highest.
    recommendations: VecDeque<(Time, u64)>,
    /// The instances added in the current growth period.
    additions: VecDeque<(Time, u64)>,
    last_start: Option<Time>,
    last_stop: Option<Time>,
}

/// What Spring's rule knows of one instance.
#[derive(Clone, Copy)]
pub struct Cycles {
    busy_in_a_row: u32,
    idle_since: Time,
}

impl Cycles {
    pub fn new(now: Time) -> Self {
        Self { busy_in_a_row: 0, idle_since: now }
    }
}

fn receive_timeout(world: &World, consumer: usize) -> Option<Time> {
    match world.scenario.consumers[consumer].autoscale?.rule {
        ScalingRule::Spring { receive_timeout } => Some(receive_timeout),
        ScalingRule::Kubernetes(_) => None,
    }
}

fn idle_limit(world: &World, consumer: usize) -> Option<Time> {
    receive_timeout(world, consumer).map(|timeout| timeout.saturating_mul(SPRING_CYCLES.into()).min(LONGEST))
}

/// A wait for this message may have been an empty cycle.
pub fn note_receipt(instance: &mut Instance, world: &World) {
    if receive_timeout(world, instance.consumer)
        .is_some_and(|timeout| world.now - instance.cycles.idle_since >= timeout)
    {
        instance.cycles.busy_in_a_row = 0;
    }
    instance.cycles.idle_since = world.now;
}

impl Scaler {
    /// The count that Kubernetes wants, given the backlog for each set of instances.
    fn decide(&mut self, now: Time, rule: &Kubernetes, limits: &Autoscale, current: u64, backlog: f64) -> u64 {
        let is_on_target = (backlog / (rule.target * current as f64) - 1.0).abs() <= TOLERANCE;
        let recommended = if is_on_target { current } else { (backlog / rule.target).ceil() as u64 };
        while self.recommendations.pop_back_if(|last| last.1 <= recommended).is_some() {}
        while self.recommendations.pop_front_if(|first| now - first.0 >= rule.scale_down_after).is_some() {}
        self.recommendations.push_back((now, recommended));
        while self.additions.pop_front_if(|first| now - first.0 >= GROWTH_PERIOD).is_some() {}
        let before = current.saturating_sub(self.additions.iter().map(|addition| addition.1).sum());
        let wanted = match recommended > current {
            true => recommended.min((2 * before).max(before + 4)).max(current),
            false => self.recommendations[0].1.min(current),
        };
        let wanted = wanted.min(limits.max).max(limits.min);
        self.additions.extend((wanted > current).then(|| (now, wanted - current)));
        wanted
    }
}

impl Clients {
    pub(super) fn start_autoscaler(&mut self, world: &World, consumer: usize) {
        let settings = &world.scenario.consumers[consumer];
        if let Some(Autoscale { rule: ScalingRule::Kubernetes(rule), .. }) = settings.autoscale {
            self.scalers[consumer].recommendations.push_back((0, settings.instances));
            self.timers.set(rule.every, Timer::Scale(consumer as u32));
        }
    }

    #[inline(never)]
    pub(super) fn scale(&mut self, world: &mut World, consumer: usize) {
        let (settings, scaler) = (&world.scenario.consumers[consumer], &mut self.scalers[consumer]);
        let Some(limits @ Autoscale { rule: ScalingRule::Kubernetes(rule), .. }) = settings.autoscale else { return };
        let lanes = settings.from.iter().flat_map(|&queue| world.lanes.of(queue));
        let meters = lanes.map(|lane| &world.recorder.meters.queues[lane]);
        let backlog: u64 = meters.map(|queue| queue.ready + u64::from(rule.counts_unacked) * queue.unacked).sum();
        let backlog =
            if world.scenario.broker.kind.is_log() { world.recorder.meters.consumers[consumer].lag } else { backlog };
        let (ready, shards) = (settings.instances, self.fleet.shards_served(consumer));
        let current = ready + scaler.starting.len() as u64;
        let wanted = scaler.decide(world.now, &rule, &limits, current, backlog as f64 / shards as f64);
        scaler.starting.resize(wanted.saturating_sub(ready) as usize, world.now + rule.startup);
        if wanted > current {
            self.timers.set(world.now + rule.startup, Timer::Started(consumer as u32));
        }
        if wanted < ready {
            self.set_instances(world, consumer, wanted);
        }
        world.recorder.meters.consumers[consumer].scalings += u64::from(wanted != current);
        self.timers.set(world.now + rule.every, Timer::Scale(consumer as u32));
    }

    #[inline(never)]
    pub(super) fn finish_startups(&mut self, world: &mut World, consumer: usize) {
        let starting = &mut self.scalers[consumer].starting;
        let started = starting.drain(..starting.partition_point(|&ready_at| ready_at <= world.now)).count();
        self.set_instances(world, consumer, world.scenario.consumers[consumer].instances + started as u64);
    }

    fn set_instances(&mut self, world: &mut World, consumer: usize, instances: u64) {
        world.scenario.consumers[consumer].instances = instances;
        self.staff(world, consumer);
    }

    /// Spring's container follows new bounds at once. Kubernetes does so at its next check.
    pub(super) fn follow_bounds(&mut self, world: &mut World, consumer: usize) {
        let settings = &mut world.scenario.consumers[consumer];
        if let Some(Autoscale { min, max, rule: ScalingRule::Spring { .. } }) = settings.autoscale {
            let before = settings.instances;
            settings.instances = before.min(max).max(min);
            world.recorder.meters.consumers[consumer].scalings += u64::from(settings.instances != before);
        }
    }

    pub(super) fn watch_idleness(&mut self, world: &World, index: usize) {
        let instance = &self.fleet.instances[index];
        if let Some(limit) = idle_limit(world, instance.consumer) {
            let since = if instance.busy > 0 { world.now } else { instance.cycles.idle_since };
            self.timers.set(since + limit, Timer::Idle(index as u32));
        }
    }

    #[inline(never)]
    pub(super) fn check_idleness(&mut self, world: &mut World, index: usize) {
        let instance = &mut self.fleet.instances[index];
        let (consumer, now) = (instance.consumer, world.now);
        if instance.state != State::Running {
            return;
        }
        if instance.busy == 0
            && idle_limit(world, consumer).is_some_and(|limit| now - instance.cycles.idle_since >= limit)
        {
            instance.cycles = Cycles::new(now);
            let (settings, last_stop) = (&world.scenario.consumers[consumer], &mut self.scalers[consumer].last_stop);
            let is_spare = settings.autoscale.is_some_and(|limits| settings.instances > limits.min);
            if is_spare && last_stop.is_none_or(|last| now - last > SPRING_STOP_GAP) {
                *last_stop = Some(now);
                self.fleet.move_to_place(index, settings.instances as usize - 1);
                world.recorder.meters.consumers[consumer].scalings += 1;
                return self.set_instances(world, consumer, settings.instances - 1);
            }
        }
        self.watch_idleness(world, index);
    }

    /// A cycle that fails counts as neither busy nor empty.
    pub(super) fn count_cycle(&mut self, world: &mut World, index: usize, succeeded: bool) {
        let instance = &mut self.fleet.instances[index];
        let (consumer, now) = (instance.consumer, world.now);
        let settings = &world.scenario.consumers[consumer];
        let Some(Autoscale { max, rule: ScalingRule::Spring { .. }, .. }) = settings.autoscale else { return };
        instance.cycles = Cycles {
            busy_in_a_row: (instance.cycles.busy_in_a_row + u32::from(succeeded)) % SPRING_CYCLES,
            idle_since: now,
        };
        let last_start = &mut self.scalers[consumer].last_start;
        let is_due = succeeded && instance.cycles.busy_in_a_row == 0;
        if is_due && settings.instances < max && last_start.is_none_or(|last| now - last > SPRING_START_GAP) {
            *last_start = Some(now);
            world.recorder.meters.consumers[consumer].scalings += 1;
            self.set_instances(world, consumer, settings.instances + 1);
        }
    }
}
