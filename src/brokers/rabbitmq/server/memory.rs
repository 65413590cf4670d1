//! The memory alarm, which stops the broker reading from connections that publish.

use super::{RabbitMq, Timer};
use crate::engine::broker::CommandNode;
use crate::engine::port::{Command, MessageId, SubscriptionId};
use crate::engine::world::RunContext;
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

    pub fn add(&mut self, ctx: &mut RunContext, id: MessageId) {
        if self.limited {
            self.bytes += ctx.size_of(id);
            self.follow_limit(ctx);
        }
    }

    pub fn remove(&mut self, ctx: &RunContext, id: MessageId) {
        if self.limited {
            self.bytes -= ctx.size_of(id);
        }
    }

    pub fn follow_limit(&mut self, ctx: &mut RunContext) {
        if self.bytes >= ctx.settings.broker.memory_limit {
            self.alarm = true;
            ctx.recorder.memory_alarm(true);
        }
    }

    pub fn stall(&mut self, command: Command) {
        self.stalled.push(command);
    }
}

impl RabbitMq {
    pub(super) fn review_alarm(&mut self, ctx: &mut RunContext) {
        if self.memory.bytes >= ctx.settings.broker.memory_limit {
            return;
        }
        self.memory.alarm = false;
        ctx.recorder.memory_alarm(false);
        for lane in self.memory.starved_lanes.drain(..) {
            self.timers.set(ctx.now().max(self.lanes[lane as usize].intake.free_at), Timer::Intake(lane));
        }
        for id in std::mem::take(&mut self.memory.blocked) {
            self.subscriptions[id as usize].blocked = false;
        }
        std::mem::take(&mut self.memory.stalled).into_iter().for_each(|command| self.handle_command(ctx, command));
    }

    /// A consumer has published during the alarm.
    pub(super) fn block(&mut self, id: SubscriptionId) {
        if !std::mem::replace(&mut self.subscriptions[id as usize].blocked, true) {
            self.memory.blocked.push(id);
        }
    }
}
