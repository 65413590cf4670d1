//! The memory alarm, which stops the broker reading from connections that publish.

use super::{RabbitMq, Timer};
use crate::engine::broker::Broker;
use crate::engine::port::{Command, MessageId, SubscriptionId};
use crate::engine::world::World;
use crate::scenario::Scenario;

pub struct Memory {
    /// Whether there is a limit at any time in the run. Otherwise nothing is weighed.
    limited: bool,
    /// Of the ready and the unacked messages.
    bytes: u64,
    pub alarm: bool,
    /// The lanes that have publishes to take in once the alarm clears.
    pub starved_lanes: Vec<u32>,
    /// The acks that are stuck behind a blocked publish.
    stalled: Vec<Command>,
    blocked: Vec<SubscriptionId>,
}

impl Memory {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            limited: scenario.limits_memory(),
            bytes: 0,
            alarm: false,
            starved_lanes: Vec::new(),
            stalled: Vec::new(),
            blocked: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, world: &mut World, id: MessageId) {
        if self.limited {
            self.bytes += world.size_of(id);
            self.follow_limit(world);
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, world: &World, id: MessageId) {
        if self.limited {
            self.bytes -= world.size_of(id);
        }
    }

    #[inline(never)]
    pub fn follow_limit(&mut self, world: &mut World) {
        if self.bytes >= world.scenario.broker.memory_limit {
            self.alarm = true;
            world.recorder.meters.alarm.set(1, world.now);
        }
    }

    #[inline(never)]
    pub fn stall(&mut self, command: Command) {
        self.stalled.push(command);
    }
}

impl RabbitMq {
    #[inline(never)]
    pub(super) fn review_alarm(&mut self, world: &mut World) {
        if self.memory.bytes >= world.scenario.broker.memory_limit {
            return;
        }
        self.memory.alarm = false;
        world.recorder.meters.alarm.set(0, world.now);
        for lane in self.memory.starved_lanes.drain(..) {
            self.timers.set(world.now.max(self.lanes[lane as usize].intake.free_at), Timer::Intake(lane));
        }
        for id in std::mem::take(&mut self.memory.blocked) {
            self.subscriptions[id as usize].blocked = false;
        }
        std::mem::take(&mut self.memory.stalled).into_iter().for_each(|command| self.obey(world, command));
    }

    /// A consumer has published during the alarm.
    pub(super) fn block(&mut self, id: SubscriptionId) {
        if !std::mem::replace(&mut self.subscriptions[id as usize].blocked, true) {
            self.memory.blocked.push(id);
        }
    }
}
