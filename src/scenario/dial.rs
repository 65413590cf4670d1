//! The settings that an event can change while a scenario runs.

use std::sync::Arc;

use super::model::{Scenario, ServiceState, UNLIMITED};
use crate::base::random::TimeTaken;
use crate::brokers::kafka::settings::KafkaGroup;
use crate::brokers::rocketmq::settings::RocketMqGroup;

/// One changeable setting of one producer, queue, consumer or service.
#[derive(Clone, Copy, Debug)]
pub struct Dial {
    pub owner: Owner,
    /// Which producer, queue, consumer or service.
    pub index: usize,
    kind: &'static DialKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Broker,
    Queue,
    Topic,
    Producer,
    Consumer,
    Service,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub dial: Dial,
    pub value: Level,
}

/// The value of a dial.
#[derive(Clone, Debug, PartialEq)]
pub enum Level {
    Whole(u64),
    Real(f64),
    Taken(TimeTaken),
    State(ServiceState),
}

/// A dial's field inside a scenario.
enum Field<'a> {
    Whole(&'a mut u64),
    Real(&'a mut f64),
    Taken(&'a mut TimeTaken),
    State(&'a mut ServiceState),
}

#[derive(Debug)]
struct DialKind {
    owner: Owner,
    key: &'static str,
    /// `None` if the table that holds the setting is absent.
    field: for<'a> fn(&'a mut Scenario, usize) -> Option<Field<'a>>,
}

macro_rules! dials {
    ($s:ident, $i:ident; $($owner:ident $key:literal $field:ident $place:expr;)*) => {
        &[$(DialKind { owner: Owner::$owner, key: $key, field: |$s, $i| Some(Field::$field(&mut $place)) }),*]
    };
}

static DIALS: &[DialKind] = dials! { s, _i;
    Broker "rtt" Whole s.broker.rtt;
    Broker "queue_rate" Real *s.broker.queue_rate.as_mut()?;
    Broker "consumer_timeout" Whole s.broker.consumer_timeout;
    Broker "memory_limit" Whole s.broker.memory_limit;
    Queue "shards" Whole Some(&mut s.queues[_i]).filter(|queue| queue.shards_declared.is_some())?.shards;
    Queue "ttl" Whole s.queues[_i].ttl;
    Queue "max_length" Whole s.queues[_i].max_length;
    Queue "max_bytes" Whole s.queues[_i].max_bytes;
    Queue "delivery_limit" Whole *s.queues[_i].delivery_limit.as_mut()?;
    Topic "partitions" Whole s.topics[_i].partitions;
    Topic "retention" Whole s.topics[_i].retention;
    Producer "rate" Real s.producers[_i].rate;
    Producer "poison" Real s.producers[_i].poison;
    Producer "ttl" Whole s.producers[_i].ttl;
    Producer "delay" Whole s.producers[_i].delay;
    Producer "rate_limit" Real s.producers[_i].rate_limit;
    Producer "resend" Whole *s.producers[_i].resend.as_mut()?;
    Consumer "instances" Whole s.consumers[_i].instances;
    Consumer "threads" Whole s.consumers[_i].threads;
    Consumer "prefetch" Whole s.consumers[_i].prefetch;
    Consumer "processing" Taken s.consumers[_i].processing;
    Consumer "failure" Real s.consumers[_i].failure;
    Consumer "poison" Real s.consumers[_i].poison;
    Consumer "retry.attempts" Whole s.consumers[_i].retry.as_mut()?.attempts;
    Consumer "retry.base" Whole s.consumers[_i].retry.as_mut()?.base;
    Consumer "retry.cap" Whole s.consumers[_i].retry.as_mut()?.cap;
    Consumer "store.hop" Taken s.consumers[_i].store.hop;
    Consumer "missed_acks" Real s.consumers[_i].missed_acks;
    Consumer "reconnect" Whole s.consumers[_i].reconnect;
    Consumer "batch.size" Whole s.consumers[_i].batch.as_mut()?.size;
    Consumer "batch.wait" Whole s.consumers[_i].batch.as_mut()?.wait;
    Consumer "batch.overhead" Taken s.consumers[_i].batch.as_mut()?.overhead;
    Consumer "dedup.window" Whole *s.consumers[_i].dedup.as_mut()?;
    Consumer "autoscale.min" Whole s.consumers[_i].autoscale.as_mut()?.min;
    Consumer "autoscale.max" Whole s.consumers[_i].autoscale.as_mut()?.max;
    Consumer "max_poll_records" Whole s.consumers[_i].own.get_mut::<KafkaGroup>()?.max_poll_records;
    Consumer "max_poll_interval" Whole s.consumers[_i].own.get_mut::<KafkaGroup>()?.max_poll_interval;
    Consumer "session_timeout" Whole s.consumers[_i].own.get_mut::<KafkaGroup>()?.session_timeout;
    Consumer "max_reconsume_times" Whole s.consumers[_i].own.get_mut::<RocketMqGroup>()?.max_reconsume_times;
    Service "latency" Taken s.services[_i].latency;
    Service "concurrency" Whole s.services[_i].concurrency;
    Service "max_waiting" Whole s.services[_i].max_waiting;
    Service "failure" Real s.services[_i].failure;
    Service "state" State s.services[_i].state;
    Service "contention" Real s.services[_i].contention;
    Service "knee" Real s.services[_i].knee;
    Service "rate_limit" Real s.services[_i].rate_limit;
    Service "rate_burst" Whole *s.services[_i].rate_burst.as_mut()?;
};

impl Dial {
    pub fn find(owner: Owner, index: usize, key: &str) -> Option<Self> {
        DIALS.iter().find(|kind| kind.owner == owner && kind.key == key).map(|kind| Self { owner, index, kind })
    }

    /// Every setting that an event may change.
    pub fn all() -> impl Iterator<Item = (Owner, &'static str)> {
        DIALS.iter().map(|kind| (kind.owner, kind.key))
    }

    pub fn keys(owner: Owner) -> impl Iterator<Item = &'static str> {
        Self::all().filter(move |setting| setting.0 == owner).map(|setting| setting.1)
    }

    pub fn key(&self) -> &'static str {
        self.kind.key
    }

    pub fn get(&self, scenario: &mut Scenario) -> Option<Level> {
        Some(match (self.kind.field)(scenario, self.index)? {
            Field::Whole(value) => Level::Whole(*value),
            Field::Real(value) => Level::Real(*value),
            Field::Taken(value) => Level::Taken(value.clone()),
            Field::State(value) => Level::State(*value),
        })
    }

    pub fn set(&self, scenario: &mut Scenario, level: Level) {
        match ((self.kind.field)(scenario, self.index), level) {
            (Some(Field::Whole(field)), Level::Whole(value)) => *field = value,
            (Some(Field::Real(field)), Level::Real(value)) => *field = value,
            (Some(Field::Taken(field)), Level::Taken(value)) => *field = value,
            (Some(Field::State(field)), Level::State(value)) => *field = value,
            _ => unreachable!("a level comes from the dial that it is set on"),
        }
        // Each queue holds its own rate, because the default depends on its type.
        if let ("queue_rate", Some(rate)) = (self.key(), scenario.broker.queue_rate) {
            scenario.queues.iter_mut().for_each(|queue| queue.rate = rate);
        }
    }
}

impl PartialEq for Dial {
    fn eq(&self, other: &Self) -> bool {
        (self.owner, self.index, self.key()) == (other.owner, other.index, other.key())
    }
}

impl Level {
    /// Whether a ramp can start or end here.
    pub fn can_ramp(&self) -> bool {
        match self {
            Self::Whole(value) => *value != UNLIMITED,
            Self::Real(value) => value.is_finite(),
            Self::Taken(_) => true,
            Self::State(_) => false,
        }
    }

    /// The same level with at most one blend in it, so that ramps which interrupt each other cannot nest without end.
    pub fn flattened(self) -> Self {
        let Self::Taken(TimeTaken::Between(ends, share)) = &self else { return self };
        let TimeTaken::Between(inner, inner_share) = &ends.0 else { return self };
        let start = if inner.1 == ends.1 || *inner_share < 0.5 { &inner.0 } else { &inner.1 };
        let share = if inner.1 == ends.1 { inner_share + (1.0 - inner_share) * share } else { *share };
        Self::Taken(TimeTaken::Between(Arc::new((start.clone(), ends.1.clone())), share))
    }

    /// The level a `share` of the way to `end`.
    pub fn towards(&self, end: &Self, share: f64) -> Self {
        match (self, end) {
            _ if share >= 1.0 || !self.can_ramp() => end.clone(),
            (&Self::Whole(from), &Self::Whole(to)) => {
                Self::Whole((from as f64 + (to as f64 - from as f64) * share).round() as u64)
            }
            (Self::Real(from), Self::Real(to)) => Self::Real(from + (to - from) * share),
            (Self::Taken(from), Self::Taken(to)) => {
                Self::Taken(TimeTaken::Between(Arc::new((from.clone(), to.clone())), share))
            }
            _ => end.clone(),
        }
    }
}
