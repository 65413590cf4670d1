//! Publishes, with confirms pipelined.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesOrdered;
use lapin::options::BasicPublishOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, PublisherConfirm};
use tokio::sync::mpsc::UnboundedReceiver;

use super::Observation;
use super::endpoint::{AmqpResult, LazyConnection, with_timeout};
use super::label::Label;
use super::topology::millis;
use crate::base::time::{NEVER, Time};
use crate::engine::live::{Incident, Reporter};

/// Further messages wait in the client, and their latency runs on.
pub const UNCONFIRMED_MAX: usize = 1000;
const WRITES_TOGETHER: usize = 200;
/// A wait for a confirm that is this long gets a note.
const CONFIRM_SLOW: Duration = Duration::from_secs(3);

/// What all the messages of one producer have in common.
pub struct Template {
    pub body: Vec<u8>,
    pub properties: BasicProperties,
}

pub struct Address {
    pub exchange: String,
    pub routing_key: String,
    /// Whether the message's key replaces the routing key, for a modulus-hash exchange.
    pub routes_by_key: bool,
    /// Whether the exchange can report a message as unroutable. The delay plugin reports every one.
    pub returns: bool,
}

pub struct Publish {
    pub label: Label,
    /// When it should have been sent.
    pub due: Time,
    pub template: Arc<Template>,
    pub address: Arc<Address>,
    pub key: Option<u32>,
    pub ttl: Time,
    pub delay: Time,
    /// Whether an outbox waits for its confirm.
    pub awaited: bool,
}

impl Publish {
    pub async fn send(&self, channel: &Channel) -> lapin::Result<PublisherConfirm> {
        let mut properties = self.template.properties.clone().with_message_id(self.label.text().into());
        let mut routing_key = self.address.routing_key.as_str().into();
        if let Some(key) = self.key {
            properties = properties.with_correlation_id(key.to_string().into());
            if self.address.routes_by_key {
                routing_key = key.to_string().into();
            }
        }
        if self.ttl != NEVER {
            properties = properties.with_expiration(millis(self.ttl).to_string().into());
        }
        if self.delay > 0 {
            let mut headers: FieldTable = properties.headers().clone().unwrap_or_default();
            headers.insert("x-delay".into(), AMQPValue::LongLongInt(millis(self.delay)));
            properties = properties.with_headers(headers);
        }
        // Always mandatory where that works: it changes nothing but what the client gets to know.
        let options = BasicPublishOptions { mandatory: self.address.returns, ..Default::default() };
        channel
            .basic_publish(self.address.exchange.as_str().into(), routing_key, options, &self.template.body, properties)
            .await
    }
}

/// What a confirm says, if it is not a plain ack. lapin may attach a return to another publish's confirm.
pub fn observations_of(label: Label, confirmation: Confirmation) -> impl Iterator<Item = Observation> {
    let refused = confirmation.is_nack().then_some(Observation::Refused(label));
    let returned = confirmation.take_message().and_then(|message| Label::of(&message.delivery.properties));
    refused.into_iter().chain(returned.map(Observation::Returned))
}

pub async fn confirming(channel: Channel) -> AmqpResult<Channel> {
    with_timeout(channel.confirm_select(Default::default())).await.map(|()| channel)
}

pub struct Publisher {
    pub link: LazyConnection,
    pub channel: Channel,
    pub reporter: Reporter<Observation>,
    /// How many publishes have been answered, or will never be. They are answered in order.
    pub answered: Arc<AtomicU64>,
}

impl Publisher {
    pub async fn run(mut self, mut requests: UnboundedReceiver<Publish>) {
        while let Err(error) = self.publish_until_failure(&mut requests).await {
            if self.link.is_connected() && error.is_amqp_soft_error() {
                return self
                    .reporter
                    .report(Incident::Fatal(format!("the broker closed a producer's channel: {error}")));
            }
            loop {
                // As in the simulation, a producer with no connection loses what it sends.
                let lose = async {
                    while let Some(publish) = requests.recv().await {
                        self.reporter.report(Observation::Unsent(publish.label));
                        self.answered.fetch_add(1, Relaxed);
                    }
                };
                let reason = error.to_string();
                let channel = tokio::select! {
                    channel = self.link.channel_after(&reason) => channel,
                    () = lose => None,
                };
                let Some(channel) = channel else { return };
                if let Ok(channel) = confirming(channel).await {
                    self.channel = channel;
                    break;
                }
            }
        }
        self.link.close().await;
    }

    async fn publish_until_failure(&mut self, requests: &mut UnboundedReceiver<Publish>) -> lapin::Result<()> {
        let mut unconfirmed = FuturesOrdered::new();
        let mut batch = Vec::new();
        let (mut failure, mut waiting_since) = (None, Instant::now());
        let mut watch = tokio::time::interval(Duration::from_millis(200));
        loop {
            let room = WRITES_TOGETHER.min(UNCONFIRMED_MAX - unconfirmed.len());
            tokio::select! {
                            biased;
                            Some(answer) = unconfirmed.next() => {
                                match answer {
                                    Ok((label, awaited, confirmation)) => {
                                        let confirmed = (awaited && Confirmation::is_ack(&confirmation)).then_some(Observation::Confirmed(label));
                                        self.reporter.report_all(observations_of(label, confirmation).chain(confirmed).collect());
                                    }
                                    Err((label, error)) => {
                                        self.reporter.report(Observation::Unconfirmed(label));
                                        failure = Some(error);
                                    }
                                }
                                waiting_since = Instant::now();
                                self.answered.fetch_add(1, Relaxed);
                            }
                            taken = requests.recv_many(&mut batch, room), if room >= WRITES_TOGETHER / 2 && failure.is_none() => {
                                if taken == 0 {
                                    return Ok(());
                                }
                                if unconfirmed.is_empty() {
                                    waiting_since = Instant::now();
                                }
                                // Awaiting each write by itself would cost a system call and a thread switch for every message.
                                let writes = self.reporting_blocks(join_all(batch.iter().map(|publish| publish.send(&self.channel)))).await;
                                self.reporter.report_all(batch.iter().map(|publish| Incident::Written(publish.due).into()).collect());
            for (publish, write) in batch.drain(..).zip(writes) {
                                    let (label, awaited) = (publish.label, publish.awaited);
                                    let answer = async move { write?.await };
                                    unconfirmed.push_back(async move { answer.await.map(|it| (label, awaited, it)).map_err(|error| (label, error)) });
                                }
                            }
                            _ = watch.tick() => {
                                self.report_block();
                                if !unconfirmed.is_empty() && waiting_since.elapsed() > CONFIRM_SLOW {
                                    self.reporter.report(Incident::Unconfirmed);
                                }
                            }
                        }
            if let Some(error) = failure.take_if(|_| unconfirmed.is_empty()) {
                return Err(error);
            }
        }
    }

    /// A write waits for as long as the broker blocks the connection.
    async fn reporting_blocks<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(Duration::from_millis(200), &mut work).await {
                Ok(done) => return done,
                Err(_) => self.report_block(),
            }
        }
    }

    fn report_block(&self) {
        if self.link.is_blocked() {
            self.reporter.report(Incident::Blocked);
        }
    }
}
