//! Takes messages out of the run's own queues, for a purge or a replay.

use std::time::Duration;

use lapin::options::BasicGetOptions;

use super::endpoint::{Attempt, Link, patiently};
use super::label::Sighting;
use super::observer::ready;
use super::{News, Reporter};

pub struct Removal {
    pub lanes: Vec<(usize, String)>,
    /// `None` for a purge.
    pub to: Option<crate::scenario::Replay>,
    pub gap: Duration,
}

impl Removal {
    pub async fn run(self, mut link: Link, reporter: Reporter, stop: impl Fn() -> bool) {
        if let Err(error) = self.take(&mut link, &reporter, stop).await {
            reporter.tell(News::Fatal(format!("a purge or a replay failed: {error}")));
        }
        link.close().await;
    }

    /// One by one, because the broker's own purge would not say which messages it took.
    async fn take(&self, link: &mut Link, reporter: &Reporter, stop: impl Fn() -> bool) -> Attempt<()> {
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
                let got = patiently(channel.basic_get(queue.as_str().into(), BasicGetOptions { no_ack: true })).await?;
                let Some(message) = got.and_then(|got| Sighting::of(&got.delivery.properties)) else { break };
                reporter.tell(News::Taken { lane: *lane, message, to: self.to });
            }
        }
        Ok(())
    }
}
