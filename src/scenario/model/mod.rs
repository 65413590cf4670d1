//! A checked scenario: one variant, with defaults filled in and names turned into indices.
//!
//! An unlimited count is [`UNLIMITED`], an unlimited time is [`NEVER`](crate::base::time::NEVER), and an unlimited rate is
//! infinite. Rates are per second and shares run from 0 to 1.

mod consumer;
mod event;
mod external;
mod logs;
mod observe;
mod own;
mod producer;
mod service;
mod topology;

pub use self::consumer::*;
pub use self::event::*;
pub use self::external::*;
pub use self::logs::*;
pub use self::observe::*;
pub use self::own::Own;
pub use self::producer::*;
pub use self::service::*;
pub use self::topology::*;
use super::condition::Condition;
use super::index::Index;
use super::variable::Owner;
use crate::base::path::Path;
use crate::base::stamp::StartTime;
use crate::base::time::Time;

pub const UNLIMITED: u64 = u64::MAX;
/// The most messages in one run. A message's number has 32 bits.
pub const MESSAGES_MAX: u64 = 4_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct Scenario {
    pub name: String,
    pub description: String,
    /// What this variant changes, in its author's words.
    pub variant_description: String,
    /// The settings in which this variant differs from the file as written, with their values as TOML.
    pub overrides: Vec<(Path, String)>,
    /// The defaults that the scenario relies on, with their values as TOML.
    pub defaults: Vec<(Path, String)>,
    /// The written settings that `overrides` leave without effect. A file of its own must not have them.
    pub idle: Vec<Path>,
    /// The settings that still have invented values, with those values as TOML.
    pub placeholders: Vec<(Path, String)>,
    /// What a report should say about how the data files were read.
    pub notes: Vec<String>,
    pub start_time: StartTime,
    pub duration: Time,
    pub warmup: Time,
    pub interval: Time,
    /// What `interval` would be by default.
    pub usual_interval: Time,
    pub seed: u64,
    pub runs: u64,
    /// Which of the messages this process sends, if a live run is split over several.
    pub shard: Option<Shard>,
    pub broker: Broker,
    /// Whether any queue, exchange or topic is `existing`.
    pub has_existing: bool,
    pub exchanges: Vec<Exchange>,
    /// The file's topics, then on RocketMQ each consumer's dead-letter topic.
    pub topics: Vec<Topic>,
    /// The file's queues, then the wait queues that retries need. On a log broker, one for each topic, and then one
    /// for each further group that reads a topic.
    pub queues: Vec<Queue>,
    pub producers: Vec<Producer>,
    pub consumers: Vec<Consumer>,
    pub services: Vec<Service>,
    pub events: Vec<Event>,
    pub windows: Vec<Window>,
    pub alerts: Vec<Alert>,
    pub observed: Vec<ObservedCurve>,
    pub expect: Vec<Condition>,
    pub index: std::sync::Arc<Index>,
}

/// One of several parts of a piece of work. It takes every `count`-th item, from `index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Shard {
    pub index: u64,
    pub count: u64,
}

impl Shard {
    const COUNT_MAX: u64 = 10_000;

    pub fn takes(self, item: u64) -> bool {
        item % self.count == self.index
    }
}

impl std::str::FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        match numbers.ok_or("write I/N, as in 0/4 for the first of four parts")? {
            (_, count) if !(1..=Self::COUNT_MAX).contains(&count) => {
                Err(format!("N must be from 1 to {}", Self::COUNT_MAX))
            }
            (index, count) if index >= count => {
                Err(format!("I counts from 0, so the last part is {}/{count}", count - 1))
            }
            (index, count) => Ok(Self { index, count }),
        }
    }
}

impl std::fmt::Display for Shard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl Scenario {
    pub fn limits_memory(&self) -> bool {
        self.broker.memory_limit != UNLIMITED || self.is_changed(Owner::Broker, 0, "memory_limit")
    }

    pub fn fails_nodes(&self) -> bool {
        self.events.iter().any(|event| event.fail_node.is_some())
    }

    pub fn deploys(&self, consumer: usize) -> bool {
        self.events.iter().any(|event| event.deploy_of(consumer).is_some())
    }

    pub fn place_name(&self, place: Place) -> &str {
        match place {
            Place::Queue(queue) => &self.queues[queue].name,
            Place::Exchange(exchange) => &self.exchanges[exchange].name,
        }
    }
}
