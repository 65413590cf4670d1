//! The work that the nodes of a broker have taken on, when their capacity is limited.

use crate::base::time::{MILLISECOND, SECOND, Time};
use crate::engine::port::MessageId;
use crate::engine::world::RunContext;
use crate::scenario::{NodeCapacity, Scenario};

/// A node works on several messages at once, so this much work holds nothing up.
const AT_ONCE: Time = MILLISECOND;

pub struct NodeLoad {
    capacity: NodeCapacity,
    /// When each node will have done its work, in nanoseconds. Rounding would add up at high rates.
    done_at: Vec<f64>,
}

impl NodeLoad {
    pub fn new(scenario: &Scenario) -> Option<Box<Self>> {
        Some(Box::new(Self { capacity: scenario.broker.node_limit()?, done_at: vec![0.0; scenario.broker.nodes] }))
    }

    /// Gives a message to `copies` nodes in turn from `first`. Returns when they can all take another.
    pub fn add(&mut self, ctx: &mut RunContext, id: MessageId, first: usize, copies: usize) -> Time {
        let (seconds, mut latest) = (self.capacity.seconds_for(ctx.size_of(id)), 0);
        let nodes = self.done_at.len();
        for node in (first..first + copies).map(|node| node % nodes) {
            self.done_at[node] = self.done_at[node].max(ctx.now() as f64) + seconds * SECOND as f64;
            latest = latest.max(crate::base::time::from_nanos(self.done_at[node]));
            ctx.recorder.node_worked(node, seconds);
        }
        latest.saturating_sub(AT_ONCE)
    }
}
