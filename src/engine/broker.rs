//! Models of brokers. A model takes commands and the time, and leaves notices on [`World::to_clients`].

use crate::base::time::Time;
use crate::engine::metrics::Census;
use crate::engine::port::Command;
use crate::engine::world::World;
use crate::scenario::timeline::Happenings;

pub trait Broker {
    /// Whether the model includes the client library, and so the network too. Its lines to clients then take no time.
    const HAS_CLIENT_LIBRARY: bool = false;

    /// The first subscriptions have been made, and time is about to start.
    fn begin(&mut self, _world: &mut World) {}

    fn obey(&mut self, world: &mut World, command: Command);

    /// When one of the model's own timers is next due.
    fn next_due(&self) -> Time;

    fn fire(&mut self, world: &mut World);

    /// Acts on the scenario's events.
    fn react(&mut self, world: &mut World, happenings: &Happenings);

    /// Reports the gauges that change with time alone, such as the age of the oldest message.
    fn observe(&self, world: &mut World);

    /// Reports every copy of a message that it holds.
    fn census(&self, census: &mut Census);

    /// The records that it holds outside its queues: in a client library, or on their way.
    fn buffered(&self) -> usize {
        0
    }

    /// Whether it has given up on messages that multiply past the limits, so that the run must stop.
    fn is_overwhelmed(&self) -> bool {
        false
    }
}
