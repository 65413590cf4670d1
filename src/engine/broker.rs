//! The two halves of a broker's model, and the connection between them.
//!
//! ```text
//! handlers -- commands and notices --> client library -- connection --> node
//! ```

use std::marker::PhantomData;

use crate::base::time::{NEVER, Time};
use crate::engine::client::Backlog;
use crate::engine::metrics::Census;
use crate::engine::port::Command;
use crate::engine::world::RunContext;
use crate::scenario::timeline::DueEvents;

/// One simulated server.
pub trait BrokerNode {
    const BACKLOG: Backlog = Backlog::Depth;

    /// The first subscriptions have been made, and time is about to start.
    fn begin(&mut self, _ctx: &mut RunContext) {}

    /// When one of the model's own timers is next due.
    fn next_due(&self) -> Time;

    /// The [`RunContext::new_rank`] of that timer, or 0 to go before the client library's.
    fn next_rank(&self) -> u64 {
        0
    }

    fn fire(&mut self, ctx: &mut RunContext);

    /// Acts on the scenario's events.
    fn apply_events(&mut self, ctx: &mut RunContext, events: &DueEvents);

    /// Reports the gauges that change with time alone, such as the age of the oldest message.
    fn observe(&self, ctx: &mut RunContext);

    /// Reports every copy of a message that it holds.
    fn census(&self, census: &mut Census);

    /// The records that it holds outside its queues: on their way, or delayed.
    fn buffered(&self) -> usize {
        0
    }

    /// Whether it has given up on messages that multiply past the limits, so that the run must stop.
    fn is_overwhelmed(&self) -> bool {
        false
    }
}

/// The way from a client library to a node. Each broker implements its protocol on this.
pub struct Connection<N> {
    pub node: N,
    round_trip: Time,
}

impl<N> Connection<N> {
    pub fn new(node: N, round_trip: Time) -> Self {
        Self { node, round_trip }
    }

    pub fn round_trip(&self) -> Time {
        self.round_trip
    }

    pub(super) fn set_round_trip(&mut self, round_trip: Time) {
        self.round_trip = round_trip;
    }
}

/// What runs in the clients' processes, and turns their commands into a broker's protocol.
pub trait ClientLibrary {
    type Node: BrokerNode;

    /// How long commands and notices take. In one process that is no time.
    fn delays(_connection: &Connection<Self::Node>) -> (Time, Time) {
        (0, 0)
    }

    /// Follows [`BrokerNode::begin`].
    fn begin(&mut self, _ctx: &mut RunContext, _connection: &mut Connection<Self::Node>) {}

    fn handle_command(&mut self, ctx: &mut RunContext, connection: &mut Connection<Self::Node>, command: Command);

    /// Takes what the node has to say after one of its timers.
    fn receive(&mut self, _ctx: &mut RunContext, _connection: &mut Connection<Self::Node>) {}

    fn next_due(&self) -> Time {
        NEVER
    }

    /// As [`BrokerNode::next_rank`]. By default its timers go after the node's.
    fn next_rank(&self) -> u64 {
        u64::MAX
    }

    fn fire(&mut self, _ctx: &mut RunContext, _connection: &mut Connection<Self::Node>) {}

    /// Follows [`BrokerNode::apply_events`].
    fn apply_events(&mut self, _ctx: &mut RunContext, _connection: &mut Connection<Self::Node>, _events: &DueEvents) {}

    /// Reports every copy of a message that it holds.
    fn census(&self, _census: &mut Census) {}
}

/// A node whose protocol is the clients' own commands and notices, as AMQP is.
pub trait CommandNode: BrokerNode {
    fn handle_command(&mut self, ctx: &mut RunContext, command: Command);
}

/// The library for such a node. It keeps nothing, so commands and notices themselves cross the connection.
pub struct PassThrough<N>(PhantomData<N>);

impl<N> Default for PassThrough<N> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<N: CommandNode> ClientLibrary for PassThrough<N> {
    type Node = N;

    fn delays(connection: &Connection<N>) -> (Time, Time) {
        let there = connection.round_trip / 2;
        (there, connection.round_trip - there)
    }

    #[inline(always)]
    fn handle_command(&mut self, ctx: &mut RunContext, connection: &mut Connection<N>, command: Command) {
        connection.node.handle_command(ctx, command);
    }
}
