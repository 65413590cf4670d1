//! A handler that runs on its connection's own thread, and so sends no heartbeats while it works.

use super::fleet::InstanceState;
use super::{Clients, Timer};
use crate::base::time::{NEVER, Time};
use crate::engine::world::RunContext;

#[derive(Default)]
pub struct Heartbeat {
    connected_at: Time,
    /// When the current job began.
    silent_since: Time,
    is_watched: bool,
}

impl Heartbeat {
    pub fn connect(&mut self, now: Time) {
        self.connected_at = now;
    }

    /// RabbitMQ looks once in each `timeout`, and gives up at the second look in a row that finds nothing new.
    fn deadline(&self, timeout: Time) -> Time {
        self.connected_at + (self.silent_since.saturating_sub(self.connected_at) / timeout + 3) * timeout
    }
}

impl Clients {
    /// Whether its one thread is in a job, so that it can neither send heartbeats nor connect.
    pub(super) fn is_blocked(&self, ctx: &RunContext, index: usize) -> bool {
        let instance = &self.fleet.instances[index];
        instance.busy > 0 && ctx.settings.consumers[instance.consumer].blocks_heartbeat
    }

    /// A job has begun.
    pub(super) fn fall_silent(&mut self, ctx: &RunContext, index: usize) {
        if self.is_blocked(ctx, index) && ctx.settings.broker.heartbeat != NEVER {
            let heartbeat = &mut self.fleet.instances[index].heartbeat;
            heartbeat.silent_since = ctx.now();
            if !std::mem::replace(&mut heartbeat.is_watched, true) {
                self.timers.set(heartbeat.deadline(ctx.settings.broker.heartbeat), Timer::Silent(index as u32));
            }
        }
    }

    pub(super) fn check_heartbeat(&mut self, ctx: &mut RunContext, index: usize) {
        let is_blocked = self.is_blocked(ctx, index);
        let instance = &mut self.fleet.instances[index];
        let deadline = instance.heartbeat.deadline(ctx.settings.broker.heartbeat);
        instance.heartbeat.is_watched = is_blocked && deadline > ctx.now();
        if instance.heartbeat.is_watched {
            self.timers.set(deadline, Timer::Silent(index as u32));
        } else if is_blocked && let Some(subscription) = instance.subscriptions.clone().next() {
            self.disconnect(ctx, subscription);
        }
    }

    /// It finds out only after its job that the connection has gone.
    pub(super) fn notice_lost_connection(&mut self, ctx: &RunContext, index: usize) {
        let instance = &mut self.fleet.instances[index];
        let settings = &ctx.settings.consumers[instance.consumer];
        let is_cut_off = instance.state == InstanceState::Running && instance.subscriptions.is_empty();
        if settings.blocks_heartbeat && is_cut_off && instance.busy == 0 {
            self.timers.retain(|_, timer| !matches!(timer, Timer::Reconnect(other) if other as usize == index));
            self.timers.set(ctx.now() + settings.reconnect, Timer::Reconnect(index as u32));
        }
    }
}
