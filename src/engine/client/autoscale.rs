//! Changes a consumer's `instances` as the Kubernetes autoscaler or Spring AMQP's container would.

use std::collections::VecDeque;

use super::fleet::{Instance, InstanceState};
use super::{Clients, Timer};
use crate::base::time::{LONGEST, SECOND, Time};
use crate::engine::metrics::ThreadState;
use crate::engine::world::RunContext;
use crate::scenario::{Autoscale, Kubernetes, ScaleUp, ScalingMetric, ScalingRule};

/// Kubernetes leaves the count alone while the metric is this close to its target.
const TOLERANCE: f64 = 0.1;

/// Spring acts on the twelfth busy or empty cycle in a row.
const SPRING_CYCLES: u32 = 12;
const SPRING_START_GAP: Time = 10 * SECOND;
const SPRING_STOP_GAP: Time = 60 * SECOND;

/// What Kubernetes reads as a consumer's backlog.
#[derive(Clone, Copy, Default)]
pub enum Backlog {
    /// The messages in its queues.
    #[default]
    Depth,
    /// How far its committed offsets are behind.
    Lag,
}

#[derive(Default)]
pub struct Scaler {
    /// How many instances it wants to be running.
    instances: u64,
    backlog: Backlog,
    /// When each instance that is starting will be ready.
    starting: VecDeque<Time>,
    /// The recent recommendations that no later one reaches, so the first is the highest.
    recommendations: VecDeque<(Time, u64)>,
    /// The instances added in the current `scale_up.period`.
    additions: VecDeque<(Time, u64)>,
    /// When KEDA last saw a backlog.
    last_active: Time,
    last_start: Option<Time>,
    last_stop: Option<Time>,
    /// At the last check: the thread-seconds that count as used, and all of them.
    usage: (f64, f64),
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

fn receive_timeout(ctx: &RunContext, consumer: usize) -> Option<Time> {
    match ctx.settings.consumers[consumer].autoscale?.rule {
        ScalingRule::Spring { receive_timeout } => Some(receive_timeout),
        ScalingRule::Kubernetes(_) => None,
    }
}

fn idle_limit(ctx: &RunContext, consumer: usize) -> Option<Time> {
    receive_timeout(ctx, consumer).map(|timeout| timeout.saturating_mul(SPRING_CYCLES.into()).min(LONGEST))
}

/// A wait for this message may have been an empty cycle.
pub fn note_receipt(instance: &mut Instance, ctx: &RunContext) {
    if receive_timeout(ctx, instance.consumer).is_some_and(|timeout| ctx.now() - instance.cycles.idle_since >= timeout)
    {
        instance.cycles.busy_in_a_row = 0;
    }
    instance.cycles.idle_since = ctx.now();
}

impl Scaler {
    pub fn new(instances: u64, backlog: Backlog) -> Self {
        Self { instances, backlog, ..Self::default() }
    }

    /// The count that Kubernetes wants, given the backlog for each set of instances.
    fn decide(&mut self, now: Time, rule: &Kubernetes, limits: &Autoscale, current: u64, backlog: f64) -> u64 {
        // An HPA leaves a workload alone while it has no instance, and has no metric yet for one that KEDA has just started.
        if current == 0 || self.last_start == Some(now) {
            return current.max(limits.min);
        }
        let is_on_target = (backlog / (rule.target * current as f64) - 1.0).abs() <= TOLERANCE;
        let recommended = if is_on_target { current } else { (backlog / rule.target).ceil() as u64 };
        while self.recommendations.pop_back_if(|last| last.1 <= recommended).is_some() {}
        while self.recommendations.pop_front_if(|first| now - first.0 >= rule.scale_down_after).is_some() {}
        self.recommendations.push_back((now, recommended));
        let highest = self.recommendations[0].1;
        let wanted = match rule.scale_up {
            None => highest.min((2 * current).max(4)),
            Some(_) if recommended <= current => highest.min(current),
            Some(policies) => recommended.min(self.growth_limit(now, policies, current)).max(current),
        };
        let wanted = wanted.max(1).min(limits.max).max(limits.min);
        self.additions.extend((wanted > current && rule.scale_up.is_some()).then(|| (now, wanted - current)));
        wanted
    }

    fn growth_limit(&mut self, now: Time, policies: ScaleUp, current: u64) -> u64 {
        while self.additions.pop_front_if(|first| now - first.0 >= policies.period).is_some() {}
        let before = current.saturating_sub(self.additions.iter().map(|addition| addition.1).sum());
        ((before as f64 * (1.0 + policies.percent / 100.0)).ceil() as u64).max(before + policies.pods)
    }

    /// With those that are starting.
    fn count(&self) -> u64 {
        self.instances + self.starting.len() as u64
    }
}

impl Clients {
    pub(super) fn wanted_instances(&self, ctx: &RunContext, consumer: usize) -> u64 {
        let settings = &ctx.settings.consumers[consumer];
        if settings.autoscale.is_some() { self.scalers[consumer].instances } else { settings.instances }
    }

    pub(super) fn start_autoscaler(&mut self, ctx: &RunContext, consumer: usize) {
        let settings = &ctx.settings.consumers[consumer];
        if let Some(Autoscale { rule: ScalingRule::Kubernetes(rule), .. }) = settings.autoscale {
            self.scalers[consumer].recommendations.push_back((0, settings.instances));
            self.timers.set(rule.every, Timer::Scale(consumer as u32));
            if rule.metric.is_backlog() {
                self.timers.set(rule.polling, Timer::Activate(consumer as u32));
            }
        }
    }

    /// For each set of instances.
    fn backlog(&self, ctx: &RunContext, consumer: usize, rule: &Kubernetes) -> f64 {
        let lanes = ctx.settings.consumers[consumer].from.iter().flat_map(|&queue| ctx.settings.lanes().of(queue));
        let meters = lanes.map(|lane| &ctx.recorder.meters().queues[lane]);
        let backlog = match self.scalers[consumer].backlog {
            Backlog::Depth => {
                meters.map(|queue| queue.ready + u64::from(rule.metric == ScalingMetric::Depth) * queue.unacked).sum()
            }
            Backlog::Lag => ctx.recorder.meters().consumers[consumer].lag,
        };
        backlog as f64 / self.fleet.shards_served(consumer) as f64
    }

    /// How many instances' worth of thread time was used since the last check.
    fn usage(&mut self, ctx: &RunContext, consumer: usize, rule: &Kubernetes) -> f64 {
        let (meter, scaler) = (&ctx.recorder.meters().consumers[consumer], &mut self.scalers[consumer]);
        let used = match rule.metric {
            ScalingMetric::Cpu => meter.time.seconds_in(ThreadState::Processing, ctx.now()),
            _ => meter.time.busy_seconds(ctx.now()),
        };
        let before = std::mem::replace(&mut scaler.usage, (used, meter.threads.integral(ctx.now())));
        let share = (scaler.usage.0 - before.0) / (scaler.usage.1 - before.1);
        let on_target = rule.target * scaler.count() as f64;
        // Instances that are starting count as unused, but never turn a rise into a fall. With no reading it does nothing.
        match share * scaler.instances as f64 {
            _ if share.is_nan() => on_target,
            used if share > rule.target => used.max(on_target),
            used => used,
        }
    }

    pub(super) fn scale(&mut self, ctx: &mut RunContext, consumer: usize) {
        let settings = &ctx.settings.consumers[consumer];
        let Some(limits @ Autoscale { rule: ScalingRule::Kubernetes(rule), .. }) = settings.autoscale else { return };
        let mut backlog = if rule.metric.is_backlog() {
            self.backlog(ctx, consumer, &rule)
        } else {
            self.usage(ctx, consumer, &rule)
        };
        if rule.stops_at_partitions {
            let topics = settings.from.iter().map(|&queue| &ctx.settings.topics[ctx.settings.topic_of(queue)]);
            // KEDA caps the lag. It stays a hair below, so that rounding cannot ask for one more.
            let partitions = topics.map(|topic| topic.partitions).sum::<u64>() as f64;
            backlog = backlog.min(partitions * rule.target * (1.0 - 1e-12));
        }
        let scaler = &mut self.scalers[consumer];
        let wanted = scaler.decide(ctx.now(), &rule, &limits, scaler.count(), backlog);
        self.scale_to(ctx, consumer, wanted, rule.startup);
        self.timers.set(ctx.now() + rule.every, Timer::Scale(consumer as u32));
    }

    pub(super) fn scale_to_or_from_zero(&mut self, ctx: &mut RunContext, consumer: usize) {
        let Some(Autoscale { min, max, rule: ScalingRule::Kubernetes(rule) }) =
            ctx.settings.consumers[consumer].autoscale
        else {
            return;
        };
        if self.backlog(ctx, consumer, &rule) > rule.activation {
            let scaler = &mut self.scalers[consumer];
            scaler.last_active = ctx.now();
            if scaler.count() == 0 {
                scaler.last_start = Some(ctx.now());
                self.scale_to(ctx, consumer, max.min(1), rule.startup);
            }
        } else if min == 0 && ctx.now() - self.scalers[consumer].last_active >= rule.cooldown {
            self.scale_to(ctx, consumer, 0, rule.startup);
        }
        self.timers.set(ctx.now() + rule.polling, Timer::Activate(consumer as u32));
    }

    fn scale_to(&mut self, ctx: &mut RunContext, consumer: usize, wanted: u64, startup: Time) {
        let scaler = &mut self.scalers[consumer];
        let (ready, current) = (scaler.instances, scaler.count());
        scaler.starting.resize(wanted.saturating_sub(ready) as usize, ctx.now() + startup);
        if wanted > current {
            self.timers.set(ctx.now() + startup, Timer::Started(consumer as u32));
        }
        if wanted < ready {
            self.set_instances(ctx, consumer, wanted);
        }
        if wanted != current {
            ctx.recorder.scaled(consumer);
        }
    }

    pub(super) fn finish_startups(&mut self, ctx: &mut RunContext, consumer: usize) {
        let starting = &mut self.scalers[consumer].starting;
        let started = starting.drain(..starting.partition_point(|&ready_at| ready_at <= ctx.now())).count();
        self.set_instances(ctx, consumer, self.scalers[consumer].instances + started as u64);
    }

    fn set_instances(&mut self, ctx: &mut RunContext, consumer: usize, instances: u64) {
        self.scalers[consumer].instances = instances;
        self.remove_crashed_first(ctx, consumer);
        self.refill(ctx, consumer);
    }

    /// Spring's container follows new bounds at once. Kubernetes does so at its next check.
    pub(super) fn follow_bounds(&mut self, ctx: &mut RunContext, consumer: usize) {
        let (settings, scaler) = (&ctx.settings.consumers[consumer], &mut self.scalers[consumer]);
        if let Some(Autoscale { min, max, rule: ScalingRule::Spring { .. } }) = settings.autoscale {
            let bounded = scaler.instances.min(max).max(min);
            if std::mem::replace(&mut scaler.instances, bounded) != bounded {
                ctx.recorder.scaled(consumer);
            }
        }
    }

    pub(super) fn watch_idleness(&mut self, ctx: &RunContext, index: usize) {
        let instance = &self.fleet.instances[index];
        if let Some(limit) = idle_limit(ctx, instance.consumer) {
            let since = if instance.busy > 0 { ctx.now() } else { instance.cycles.idle_since };
            self.timers.set(since + limit, Timer::Idle(index as u32));
        }
    }

    pub(super) fn check_idleness(&mut self, ctx: &mut RunContext, index: usize) {
        let instance = &mut self.fleet.instances[index];
        let (consumer, now) = (instance.consumer, ctx.now());
        if instance.state != InstanceState::Running {
            return;
        }
        if instance.busy == 0
            && idle_limit(ctx, consumer).is_some_and(|limit| now - instance.cycles.idle_since >= limit)
        {
            instance.cycles = Cycles::new(now);
            let instances = self.scalers[consumer].instances;
            let (settings, last_stop) = (&ctx.settings.consumers[consumer], &mut self.scalers[consumer].last_stop);
            let is_spare = settings.autoscale.is_some_and(|limits| instances > limits.min);
            if is_spare && last_stop.is_none_or(|last| now - last > SPRING_STOP_GAP) {
                *last_stop = Some(now);
                self.fleet.move_to_place(index, instances as usize - 1);
                ctx.recorder.scaled(consumer);
                return self.set_instances(ctx, consumer, instances - 1);
            }
        }
        self.watch_idleness(ctx, index);
    }

    /// A cycle that fails counts as neither busy nor empty.
    pub(super) fn count_cycle(&mut self, ctx: &mut RunContext, index: usize, succeeded: bool) {
        let instance = &mut self.fleet.instances[index];
        let (consumer, now) = (instance.consumer, ctx.now());
        let settings = &ctx.settings.consumers[consumer];
        let Some(Autoscale { max, rule: ScalingRule::Spring { .. }, .. }) = settings.autoscale else { return };
        instance.cycles = Cycles {
            busy_in_a_row: (instance.cycles.busy_in_a_row + u32::from(succeeded)) % SPRING_CYCLES,
            idle_since: now,
        };
        let instances = self.scalers[consumer].instances;
        let last_start = &mut self.scalers[consumer].last_start;
        let is_due = succeeded && instance.cycles.busy_in_a_row == 0;
        if is_due && instances < max && last_start.is_none_or(|last| now - last > SPRING_START_GAP) {
            *last_start = Some(now);
            ctx.recorder.scaled(consumer);
            self.set_instances(ctx, consumer, instances + 1);
        }
    }
}
