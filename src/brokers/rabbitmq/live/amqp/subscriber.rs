//! One connection of a consumer, with a channel for each subscription. Orders are carried out in order.

use std::collections::BTreeMap;

use futures_util::StreamExt;
use futures_util::future::join_all;
use lapin::options::*;
use lapin::{Channel, Consumer};
use tokio::sync::{mpsc::UnboundedReceiver, oneshot};

use super::endpoint::{Attempt, Link, patiently};
use super::label::Sighting;
use super::publisher::{Publish, confirming, news_of};
use super::{News, Reporter};
use crate::engine::port::{Settlement, SubscriptionId};

const ORDERS_TOGETHER: usize = 1000;
const CONSUMER_TAG: &str = "queuelab";

pub enum Order {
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
    /// Answers when all earlier orders have been carried out.
    Flush(oneshot::Sender<()>),
}

pub struct Subscriber {
    pub link: Link,
    pub reporter: Reporter,
    pub channels: BTreeMap<SubscriptionId, Channel>,
}

impl Subscriber {
    pub async fn run(mut self, mut orders: UnboundedReceiver<Order>) {
        let (mut batch, mut traffic) = (Vec::new(), Vec::new());
        while orders.recv_many(&mut batch, ORDERS_TOGETHER).await > 0 {
            for order in batch.drain(..) {
                if matches!(order, Order::Settle { .. } | Order::Publish { .. }) {
                    traffic.push(order);
                } else {
                    self.send(&mut traffic).await;
                    self.manage(order).await;
                }
            }
            self.send(&mut traffic).await;
        }
        self.link.close().await;
    }

    /// Publishes go first, because lapin would let an ack overtake the retry that must precede it.
    async fn send(&self, traffic: &mut Vec<Order>) {
        let publishes = traffic.iter().filter_map(|order| match order {
            Order::Publish { subscription, publish } => Some(self.publish(*subscription, publish)),
            _ => None,
        });
        join_all(publishes).await;
        let settlements = traffic.iter().filter_map(|order| match *order {
            Order::Settle { subscription, tag, outcome } => {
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
        let Some(channel) = self.channels.get(&subscription) else { return reporter.tell(News::Unsent(label)) };
        match publish.send(channel).await {
            Ok(confirm) => drop(tokio::spawn(async move {
                reporter.tell_all(
                    confirm.await.into_iter().flat_map(|confirmation| news_of(label, confirmation)).collect(),
                );
            })),
            Err(_) => reporter.tell(News::Unsent(label)),
        }
    }

    async fn manage(&mut self, order: Order) {
        match order {
            Order::Subscribe { subscription, queue, prefetch, auto_ack } => {
                match self.subscribe(subscription, &queue, prefetch, auto_ack).await {
                    Ok(()) => {}
                    Err(error) if self.link.is_connected() => {
                        self.reporter.tell(News::Fatal(format!("the broker refused a subscription: {error}")));
                    }
                    Err(reason) => self.reporter.tell(News::Closed { subscription, reason }),
                }
            }
            Order::Cancel(subscription) => {
                if let Some(channel) = self.channels.get(&subscription) {
                    let _ = patiently(channel.basic_cancel(CONSUMER_TAG.into(), Default::default())).await;
                }
            }
            Order::Close(subscription) => {
                if let Some(channel) = self.channels.remove(&subscription) {
                    let _ = patiently(channel.close(200, "stopped".into())).await;
                }
            }
            Order::Flush(done) => drop(done.send(())),
            Order::Settle { .. } | Order::Publish { .. } => unreachable!("traffic is sent in batches"),
        }
    }

    async fn subscribe(
        &mut self,
        subscription: SubscriptionId,
        queue: &str,
        prefetch: u16,
        no_ack: bool,
    ) -> Attempt<()> {
        let channel = confirming(self.link.channel().await?).await?;
        patiently(channel.basic_qos(prefetch, Default::default())).await?;
        let deliveries = channel.basic_consume(
            queue.into(),
            CONSUMER_TAG.into(),
            BasicConsumeOptions { no_ack, ..Default::default() },
            Default::default(),
        );
        tokio::spawn(read(patiently(deliveries).await?, subscription, self.reporter.clone()));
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
async fn read(deliveries: Consumer, subscription: SubscriptionId, reporter: Reporter) {
    let mut reason = "the broker cancelled the subscription".to_string();
    let mut chunks = deliveries.ready_chunks(ORDERS_TOGETHER);
    while let Some(chunk) = chunks.next().await {
        let news = chunk.into_iter().filter_map(|delivery| {
            let delivery = delivery.map_err(|error| reason = error.to_string()).ok()?;
            Some(News::Delivered {
                subscription,
                tag: delivery.delivery_tag,
                message: Sighting::of(&delivery.properties)?,
            })
        });
        reporter.tell_all(news.collect());
    }
    reporter.tell(News::Closed { subscription, reason });
}
