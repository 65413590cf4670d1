//! The queues that a broker really has: one lane for each plain queue, and one for each shard.

use std::ops::Range;

use super::Scenario;

#[derive(Clone, Debug)]
pub struct Lane {
    pub name: String,
    /// The index of the scenario's queue.
    pub queue: usize,
}

#[derive(Clone, Debug)]
pub struct Lanes {
    pub all: Vec<Lane>,
    of_queue: Vec<Range<usize>>,
}

impl Lanes {
    pub fn new(scenario: &Scenario) -> Self {
        let (mut all, mut of_queue) = (Vec::new(), Vec::new());
        for (queue, settings) in scenario.queues.iter().enumerate() {
            let first = all.len();
            match settings.shards_declared {
                Some(shards) => all.extend((0..shards).map(|n| Lane { name: format!("{}.{n}", settings.name), queue })),
                None => all.push(Lane { name: settings.name.clone(), queue }),
            }
            of_queue.push(first..all.len());
        }
        Self { all, of_queue }
    }

    pub fn of(&self, queue: usize) -> Range<usize> {
        self.of_queue[queue].clone()
    }
}

/// Picks the shard for a message sent to a queue: its key modulo the shard count, or the next in turn.
pub fn pick_shard(shards: u64, key: Option<u32>, turn: &mut u64) -> usize {
    let spread = key.map_or_else(|| std::mem::replace(turn, *turn + 1), u64::from);
    (spread % shards) as usize
}
