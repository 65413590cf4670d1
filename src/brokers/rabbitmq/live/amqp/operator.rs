//! Takes messages out of the run's own queues, for a purge or a replay.

use std::time::Duration;

use lapin::options::BasicGetOptions;

use super::Observation;
use super::endpoint::{AmqpResult, LazyConnection, with_timeout};
use super::label::Received;
use super::observer::ready;
use crate::engine::live::{Incident, Reporter};

pub struct Removal {
    pub lanes: Vec<(usize, String)>,
    /// `None` for a purge.
    pub to: Option<crate::scenario::Replay>,
    pub gap: Duration,
}

impl Removal {
    pub async fn run(self, mut link: LazyConnection, reporter: Reporter<Observation>, stop: impl Fn() -> bool) {
        if let Err(error) = self.take(&mut link, &reporter, stop).await {
            reporter.report(Incident::Fatal(format!("a purge or a replay failed: {error}")));
        }
        link.close().await;
    }

    /// One by one, because the broker's own purge would not say which messages it took.
    async fn take(
        &self,
        link: &mut LazyConnection,
        reporter: &Reporter<Observation>,
        stop: impl Fn() -> bool,
    ) -> AmqpResult<()> {
        let mut due = tokio::time::Instant::now();
        let channel = link.channel().await?;
        let mut counts = Vec::new();
        for (_, queue) in &self.lanes {
            counts.push(ready(&channel, queue).await?);
        }
        for ((lane, queue), count) in self.lanes.iter().zip(counts) {
            for _ in 0..count {
                if due > tokio::time::Instant::now() {
                    tokio::time::sleep_until(due).await;
                }
                if stop() {
                    return Ok(());
                }
                due += self.gap;
                let got =
                    with_timeout(channel.basic_get(queue.as_str().into(), BasicGetOptions { no_ack: true })).await?;
                let Some(message) = got.and_then(|got| Received::of(&got.delivery.properties)) else { break };
                reporter.report(Observation::Taken { lane: *lane, message, to: self.to });
            }
        }
        Ok(())
    }
}
