//! One connection of a consumer, with a channel for each subscription. Requests are carried out in order.

use std::collections::BTreeMap;

use futures_util::StreamExt;
use futures_util::future::join_all;
use lapin::options::*;
use lapin::{Channel, Consumer};
use tokio::sync::{mpsc::UnboundedReceiver, oneshot};

use super::Observation;
use super::endpoint::{AmqpResult, LazyConnection, is_node_down, with_timeout};
use super::label::Received;
use super::publisher::{Publish, confirming, observations_of};
use crate::engine::live::{Incident, Reporter};
use crate::engine::port::{Settlement, SubscriptionId};

const REQUESTS_TOGETHER: usize = 1000;
const CONSUMER_TAG: &str = "queuelab";

pub enum Request {
    Subscribe {
        subscription: SubscriptionId,
        queue: String,
        prefetch: u16,
        auto_ack: bool,
    },
    Settle {
        subscription: SubscriptionId,
        tag: u64,
        outcome: Settlement,
    },
    Publish {
        subscription: SubscriptionId,
        publish: Publish,
    },
    Cancel(SubscriptionId),
    Close(SubscriptionId),
    /// Answers when all earlier requests have been carried out.
    Flush(oneshot::Sender<()>),
}

pub struct Subscriber {
    pub link: LazyConnection,
    pub reporter: Reporter<Observation>,
    pub channels: BTreeMap<SubscriptionId, Channel>,
}

impl Subscriber {
    pub async fn run(mut self, mut requests: UnboundedReceiver<Request>) {
        let (mut batch, mut traffic) = (Vec::new(), Vec::new());
        while requests.recv_many(&mut batch, REQUESTS_TOGETHER).await > 0 {
            for request in batch.drain(..) {
                if matches!(request, Request::Settle { .. } | Request::Publish { .. }) {
                    traffic.push(request);
                } else {
                    self.send(&mut traffic).await;
                    self.manage(request).await;
                }
            }
            self.send(&mut traffic).await;
        }
        self.link.close().await;
    }

    /// Publishes go first, because lapin would let an ack overtake the retry that must precede it.
    async fn send(&self, traffic: &mut Vec<Request>) {
        let publishes = traffic.iter().filter_map(|request| match request {
            Request::Publish { subscription, publish } => Some(self.publish(*subscription, publish)),
            _ => None,
        });
        join_all(publishes).await;
        let settlements = traffic.iter().filter_map(|request| match *request {
            Request::Settle { subscription, tag, outcome } => {
                Some(settle(self.channels.get(&subscription)?, tag, outcome))
            }
            _ => None,
        });
        // A failure means that the channel has gone, which its reader reports.
        join_all(settlements).await;
        traffic.clear();
    }

    async fn publish(&self, subscription: SubscriptionId, publish: &Publish) {
        let (label, reporter) = (publish.label, self.reporter.clone());
        let Some(channel) = self.channels.get(&subscription) else {
            return reporter.report(Observation::Unsent(label));
        };
        match publish.send(channel).await {
            Ok(confirm) => drop(tokio::spawn(async move {
                reporter.report_all(
                    confirm.await.into_iter().flat_map(|confirmation| observations_of(label, confirmation)).collect(),
                );
            })),
            Err(_) => reporter.report(Observation::Unsent(label)),
        }
    }

    async fn manage(&mut self, request: Request) {
        match request {
            Request::Subscribe { subscription, queue, prefetch, auto_ack } => {
                match self.subscribe(subscription, &queue, prefetch, auto_ack).await {
                    Ok(()) => {}
                    Err(error) if self.link.is_connected() && !is_node_down(&error) => {
                        self.reporter.report(Incident::Fatal(format!("the broker refused a subscription: {error}")));
                    }
                    Err(reason) => self.reporter.report(Observation::Closed { subscription, reason }),
                }
            }
            Request::Cancel(subscription) => {
                if let Some(channel) = self.channels.get(&subscription) {
                    let _ = with_timeout(channel.basic_cancel(CONSUMER_TAG.into(), Default::default())).await;
                }
            }
            Request::Close(subscription) => {
                if let Some(channel) = self.channels.remove(&subscription) {
                    let _ = with_timeout(channel.close(200, "stopped".into())).await;
                }
            }
            Request::Flush(done) => drop(done.send(())),
            Request::Settle { .. } | Request::Publish { .. } => unreachable!("traffic is sent in batches"),
        }
    }

    async fn subscribe(
        &mut self,
        subscription: SubscriptionId,
        queue: &str,
        prefetch: u16,
        no_ack: bool,
    ) -> AmqpResult<()> {
        let channel = confirming(self.link.channel().await?).await?;
        with_timeout(channel.basic_qos(prefetch, Default::default())).await?;
        let deliveries = channel.basic_consume(
            queue.into(),
            CONSUMER_TAG.into(),
            BasicConsumeOptions { no_ack, ..Default::default() },
            Default::default(),
        );
        tokio::spawn(read(with_timeout(deliveries).await?, subscription, self.reporter.clone()));
        self.channels.insert(subscription, channel);
        Ok(())
    }
}

async fn settle(channel: &Channel, tag: u64, outcome: Settlement) -> lapin::Result<()> {
    match outcome {
        Settlement::Ack => channel.basic_ack(tag, BasicAckOptions::default()).await,
        Settlement::Nack => channel.basic_nack(tag, BasicNackOptions { requeue: true, ..Default::default() }).await,
        Settlement::Requeue | Settlement::GiveBack => {
            channel.basic_reject(tag, BasicRejectOptions { requeue: true }).await
        }
        Settlement::Reject | Settlement::RejectToRetry => {
            channel.basic_reject(tag, BasicRejectOptions { requeue: false }).await
        }
    }
}

/// Also reports the end of a subscription that the driver ended itself, which the driver then ignores.
async fn read(deliveries: Consumer, subscription: SubscriptionId, reporter: Reporter<Observation>) {
    let mut reason = "the broker cancelled the subscription".to_string();
    let mut chunks = deliveries.ready_chunks(REQUESTS_TOGETHER);
    while let Some(chunk) = chunks.next().await {
        let observations = chunk.into_iter().filter_map(|delivery| {
            let delivery = delivery.map_err(|error| reason = error.to_string()).ok()?;
            Some(Observation::Delivered {
                subscription,
                tag: delivery.delivery_tag,
                message: Received::of(&delivery.properties)?,
            })
        });
        reporter.report_all(observations.collect());
    }
    reporter.report(Observation::Closed { subscription, reason });
}
