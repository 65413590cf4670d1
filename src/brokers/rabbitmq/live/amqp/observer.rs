//! Watches a run from the side: polls depths, reads the tap of dead letters, and at the end drains the queues.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use lapin::Channel;
use lapin::options::*;

use super::Observation;
use super::endpoint::{AmqpResult, LazyConnection, OUTAGE_MAX, with_timeout};
use super::label::Received;
use super::topology::Names;
use crate::engine::live::{Incident, Reporter};

pub const POLL_PAUSE: Duration = Duration::from_millis(50);
const DRAIN_PREFETCH: u16 = 1000;
/// A queue counts as empty once it has been silent for this long and says so.
const SILENCE: Duration = Duration::from_millis(30);

/// Runs until it is aborted, or the broker is lost.
pub async fn observe(mut link: LazyConnection, mut channel: Channel, names: Names, reporter: Reporter<Observation>) {
    let mut polled_at = Instant::now();
    loop {
        let Err(error) = tokio::select! {
            ended = poll(&channel, &names, &reporter, &mut polled_at) => ended,
            ended = read_tap(&channel, &names, &reporter) => ended,
        };
        if link.is_connected() && error.contains("NOT_FOUND - no queue") {
            return reporter.report(Incident::Fatal(format!("one of the run's queues has been deleted: {error}")));
        }
        if link.is_connected() && polled_at.elapsed() > OUTAGE_MAX {
            let cause = format!("a queue has been unreachable for {} s: {error}", OUTAGE_MAX.as_secs());
            return reporter.report(Incident::Fatal(cause));
        }
        let Some(next) = link.channel_after(&error).await else { return };
        channel = next;
    }
}

pub async fn ready(channel: &Channel, queue: &str) -> AmqpResult<u32> {
    let options = QueueDeclareOptions { passive: true, ..Default::default() };
    Ok(with_timeout(channel.queue_declare(queue.into(), options, Default::default())).await?.message_count())
}

async fn poll(
    channel: &Channel,
    names: &Names,
    reporter: &Reporter<Observation>,
    polled_at: &mut Instant,
) -> AmqpResult<Infallible> {
    loop {
        let mut depths = Vec::new();
        for queue in &names.lanes {
            depths.push(ready(channel, queue).await?);
        }
        reporter.report(Observation::Depths(depths));
        *polled_at = Instant::now();
        tokio::time::sleep(POLL_PAUSE).await;
    }
}

async fn read_tap(channel: &Channel, names: &Names, reporter: &Reporter<Observation>) -> AmqpResult<Infallible> {
    let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let deliveries =
        with_timeout(channel.basic_consume(names.tap.as_str().into(), "".into(), options, Default::default())).await?;
    let mut chunks = deliveries.ready_chunks(DRAIN_PREFETCH.into());
    while let Some(chunk) = chunks.next().await {
        let deaths = chunk.iter().flatten().filter_map(|delivery| Received::of(&delivery.properties));
        reporter.report_all(deaths.map(Observation::Died).collect());
        if let Some(error) = chunk.into_iter().find_map(Result::err) {
            return Err(error.to_string());
        }
    }
    Err("the broker ended the subscription to dead letters".into())
}

/// Reports every message that is left in the run's own queues, until a whole round of them is found empty.
pub async fn drain(channel: &Channel, names: &Names, reporter: &Reporter<Observation>) -> AmqpResult<()> {
    with_timeout(channel.basic_qos(DRAIN_PREFETCH, Default::default())).await?;
    let mut found_some = true;
    while std::mem::take(&mut found_some) {
        // What the closed consumers held, and dead letters, may still be on their way.
        tokio::time::sleep(3 * SILENCE).await;
        for (lane, queue) in names.lanes.iter().enumerate() {
            if ready(channel, queue).await? > 0 {
                found_some = true;
                drain_lane(channel, lane, queue, reporter).await?;
            }
        }
        found_some |= ready(channel, &names.tap).await? > 0;
    }
    Ok(())
}

async fn drain_lane(channel: &Channel, lane: usize, queue: &str, reporter: &Reporter<Observation>) -> AmqpResult<()> {
    let deliveries =
        with_timeout(channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default())).await?;
    let tag = deliveries.tag();
    let mut chunks = deliveries.ready_chunks(DRAIN_PREFETCH.into());
    let (mut silent_since, mut cancelled) = (Instant::now(), false);
    loop {
        match tokio::time::timeout(SILENCE, chunks.next()).await {
            Ok(None) => return Ok(()),
            Ok(Some(chunk)) => {
                let chunk = chunk.into_iter().collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
                let messages = chunk.iter().filter_map(|delivery| Received::of(&delivery.properties));
                reporter.report_all(messages.map(|message| Observation::Left { lane, message }).collect());
                let last = chunk.last().map_or(0, |delivery| delivery.delivery_tag);
                with_timeout(channel.basic_ack(last, BasicAckOptions { multiple: true })).await?;
                silent_since = Instant::now();
            }
            Err(_) if silent_since.elapsed() > super::endpoint::REPLY_TIMEOUT => {
                return Err(format!("{queue} does not drain"));
            }
            Err(_) if !cancelled && ready(channel, queue).await? == 0 => {
                with_timeout(channel.basic_cancel(tag.clone(), Default::default())).await?;
                cancelled = true;
            }
            Err(_) => {}
        }
    }
}
