//! How a consumer takes, handles and retries messages.

use super::{External, Own, Place};
use crate::base::random::TimeTaken;
use crate::base::time::Time;

#[derive(Clone, Debug)]
pub struct Consumer {
    pub name: String,
    /// Indices of queues.
    pub from: Vec<usize>,
    /// Whether an earlier queue in `from` is emptied first. Otherwise they take turns.
    pub picks_in_order: bool,
    /// Where each success sends the message on. Each place gets a message of its own.
    pub to: Vec<Place>,
    /// For an exchange in `to`.
    pub routing_key: String,
    /// Whether it publishes on another connection than the one that it acks on.
    pub publishes_apart: bool,
    /// The node that its instances connect to first, if they do not take the nodes in turn.
    pub node: Option<usize>,
    /// Attempts a second, for each instance.
    pub rate_limit: f64,
    /// How long an instance that a deploy starts takes to subscribe.
    pub startup: Time,
    pub cold_start: Option<ColdStart>,
    /// Whether the broker knows each instance by its number, as in a StatefulSet.
    pub keeps_its_place: bool,
    /// Of one instance for one hour.
    pub price: f64,
    /// Whether a handler keeps its connection from sending heartbeats.
    pub blocks_heartbeat: bool,
    pub auto_ack: bool,
    pub missed_acks: f64,
    pub breaker: Option<Breaker>,
    pub batch: Option<Batch>,
    /// For how long a success is remembered.
    pub dedup: Option<Time>,
    pub autoscale: Option<Autoscale>,
    pub external: Option<External>,
    pub own: Own,
    /// For each shard.
    pub instances: u64,
    pub threads: u64,
    pub prefetch: u64,
    /// The wait to subscribe again after losing a subscription.
    pub reconnect: Time,
    /// An instance that is told to stop is killed after this long.
    pub grace: Time,
    /// Whether that also holds when an event, and not Kubernetes, lowers `instances`.
    pub events_kill: bool,
    /// Whether a stopping instance first handles what its client library has fetched.
    pub finishes_fetched: bool,
    /// Whether it must poll to stay in its group, so that a paused instance can keep no message waiting.
    pub polls: bool,
    pub processing: TimeTaken,
    pub calls: Vec<Call>,
    pub failure: f64,
    pub poison: f64,
    pub on_failure: Disposal,
    pub on_poison: Option<Disposal>,
    /// Whether a requeue is a `basic.reject` and not a `basic.nack`.
    pub requeue_by_reject: bool,
    /// A queue that takes the messages which the consumer gives up on, in place of a reject.
    pub parking_lot: Option<usize>,
    pub retry: Option<Retry>,
    pub store: Store,
    /// Whether any message with a key can reach it.
    pub sees_keys: bool,
}

impl Consumer {
    /// The settings that only its kind of broker has.
    pub fn own<T: std::any::Any + Copy + Default>(&self) -> T {
        self.own.or_default()
    }

    /// Where a message from the queue `source` waits after `retries` earlier retries.
    pub fn wait_queue(&self, source: usize, retries: u16) -> usize {
        let position = self.from.iter().position(|&queue| queue == source);
        let tiers = position.zip(self.retry.as_ref()).map(|(position, retry)| &retry.wait_queues[position]);
        let tiers = tiers.expect("only a consumer that retries from this queue has wait queues for it");
        tiers[usize::from(retries).min(tiers.len() - 1)]
    }

    /// Whether it has a setting that looks at each piece of work before it starts.
    pub fn is_gated(&self) -> bool {
        let is_spring = self.autoscale.is_some_and(|autoscale| matches!(autoscale.rule, ScalingRule::Spring { .. }));
        let is_paced = self.rate_limit.is_finite() || self.cold_start.is_some() || self.blocks_heartbeat;
        self.breaker.is_some() || self.batch.is_some() || self.dedup.is_some() || is_spring || is_paced
    }

    /// Whether it reads from this queue or sends to it.
    pub fn uses_queue(&self, queue: usize) -> bool {
        self.from.contains(&queue) || self.parking_lot == Some(queue) || self.to.contains(&Place::Queue(queue))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ColdStart {
    pub lasts: Time,
    pub slowdown: f64,
}

impl ColdStart {
    /// How many times as long processing takes in an instance of this age.
    pub fn slowdown_at(self, age: Time) -> f64 {
        1.0 + (self.slowdown - 1.0) * self.lasts.saturating_sub(age) as f64 / self.lasts as f64
    }
}

/// What a Kubernetes autoscaler follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalingMetric {
    Depth,
    Ready,
    Utilization,
    Cpu,
}

impl ScalingMetric {
    pub fn is_backlog(self) -> bool {
        matches!(self, Self::Depth | Self::Ready)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Breaker {
    /// The share of failures at which it opens.
    pub failures: f64,
    pub window: u64,
    pub open: Time,
    pub probes: u64,
    /// Whether an attempt fails at once while it is open. Otherwise none starts.
    pub fails_fast: bool,
    /// Whether all instances have one breaker between them.
    pub is_shared: bool,
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub size: u64,
    pub wait: Time,
    pub overhead: TimeTaken,
}

#[derive(Clone, Copy, Debug)]
pub struct Autoscale {
    pub min: u64,
    pub max: u64,
    pub rule: ScalingRule,
}

#[derive(Clone, Copy, Debug)]
pub enum ScalingRule {
    Kubernetes(Kubernetes),
    Spring { receive_timeout: Time },
}

#[derive(Clone, Copy, Debug)]
pub struct Kubernetes {
    /// Messages for each instance, or a share of thread time.
    pub target: f64,
    pub metric: ScalingMetric,
    pub every: Time,
    pub startup: Time,
    pub scale_down_after: Time,
    /// The limits of an HPA that has a `behavior` block.
    pub scale_up: Option<ScaleUp>,
    /// Whether it asks for no more instances than there are partitions.
    pub stops_at_partitions: bool,
    /// KEDA's own settings, which take the count to and from 0.
    pub polling: Time,
    pub activation: f64,
    pub cooldown: Time,
}

/// In each `period` the count grows by at most `percent` or `pods`, whichever is more.
#[derive(Clone, Copy, Debug)]
pub struct ScaleUp {
    pub percent: f64,
    pub pods: u64,
    pub period: Time,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub service: usize,
    pub timeout: Time,
}

/// What a consumer does with a message that it will not try again itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    Requeue,
    Reject,
    Ack,
    Forget,
    Crash,
}

#[derive(Clone, Debug)]
pub struct Retry {
    /// All tries, the first included.
    pub attempts: u64,
    pub base: Time,
    pub multiplier: f64,
    pub cap: Time,
    /// If not empty, these replace `base` and `multiplier`. The last repeats.
    pub delays: Vec<Time>,
    pub jitter: Jitter,
    pub budget: Option<Budget>,
    pub via: Via,
    /// For each queue in `from`, the queues in which its retries wait, by retry number. The last repeats.
    pub wait_queues: Vec<Vec<usize>>,
}

impl Retry {
    /// The wait in nanoseconds before retry number `retry`, counted from 1, without jitter.
    pub fn plain_wait(&self, retry: u32) -> f64 {
        let wait = match self.delays.get(retry as usize - 1).or(self.delays.last()) {
            Some(&delay) => delay as f64,
            None if retry == 1 || self.base == 0 => self.base as f64,
            None => self.base as f64 * libm::pow(self.multiplier, f64::from(retry - 1)),
        };
        wait.min(self.cap.min(crate::base::time::LONGEST) as f64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Jitter {
    None,
    Full,
    Equal,
    Decorrelated,
    /// Plus or minus this share.
    Proportional(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub tokens: f64,
    pub refill: f64,
}

/// Where a message waits for its next attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Sleep,
    Timer,
    Republish,
    DelayQueue,
    DelayTiers,
    DeadLetter,
    DelayedExchange,
    RetryTopics,
    Seek,
}

impl Via {
    pub fn holds_thread(self) -> bool {
        matches!(self, Self::Sleep | Self::Seek)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Store {
    pub write: Write,
    /// The time to reach the store, and again to hear back.
    pub hop: TimeTaken,
    pub ignores_conflicts: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Write {
    #[default]
    Overwrite,
    IfNewer,
    CheckThenWrite,
    CompareAndSet,
    OptimisticLock,
}

impl Write {
    pub fn reads_first(self) -> bool {
        !matches!(self, Self::Overwrite | Self::IfNewer)
    }

    pub fn can_conflict(self) -> bool {
        matches!(self, Self::CompareAndSet | Self::OptimisticLock)
    }

    pub fn checks_version(self) -> bool {
        !matches!(self, Self::Overwrite | Self::OptimisticLock)
    }
}
