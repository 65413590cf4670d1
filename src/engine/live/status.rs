//! What a live run says of itself each second.

use crate::base::time::{SECOND, Time, seconds};
use crate::base::units::{Unit, show_time};
use crate::engine::world::RunContext;

/// Rates and the p99 are those since the status before.
pub struct Status {
    pub sent: f64,
    pub finished: f64,
    pub backlog: u64,
    pub p99: Option<Time>,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [sent, finished] = [self.sent, self.finished].map(|rate| Unit::PerSecond.show(rate.round()));
        write!(f, "sent {sent}, finished {finished}, backlog {}", Unit::Count.show(self.backlog as f64))?;
        self.p99.map_or(Ok(()), |p99| write!(f, ", p99 {}", show_time(p99)))
    }
}

/// The totals at the last status.
#[derive(Default)]
pub(super) struct StatusMeter {
    time: Time,
    created: u64,
    finished: u64,
}

impl StatusMeter {
    pub fn read_if_due(&mut self, ctx: &mut RunContext, backlog: u64) -> Option<Status> {
        if ctx.now() < self.time + SECOND {
            return None;
        }
        let meters = ctx.recorder.meters();
        let finished = match ctx.settings.is_external() && ctx.settings.replies().is_none() {
            true => meters.queues.iter().map(|queue| queue.delivered).sum(),
            false => meters.ledger.fates.succeeded,
        };
        let created = meters.producers.iter().map(|producer| producer.created).sum();
        let last = std::mem::replace(self, Self { time: ctx.now(), created, finished });
        let rate = |count: u64| count as f64 / seconds(ctx.now() - last.time);
        let (sent, finished) = (rate(created - last.created), rate(finished - last.finished));
        Some(Status { sent, finished, backlog, p99: ctx.recorder.take_recent_p99() })
    }
}
