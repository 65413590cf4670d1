//! Sends to the user's own queues and exchanges, listens for replies, and polls the depths.
//!
//! All that it declares is one exclusive queue, which the broker deletes when the connection ends in any way.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, Consumer};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;

use super::AmqpSession;
use super::addressing::properties_of;
use super::amqp::endpoint::{AmqpResult, with_timeout};
use super::amqp::observer::{POLL_PAUSE, ready};
use super::amqp::publisher::{UNCONFIRMED_MAX, confirming};
use super::amqp::topology::{header_table, millis};
use crate::base::problem::Problem;
use crate::base::time::NEVER;
use crate::engine::live::external::{Link, MessageIds, Outgoing, Sighting};
use crate::engine::live::{Incident, Reporter};
use crate::scenario::{Header, Place, Producer, Replies, Scenario};

/// Replies wait in the broker only if queuelab falls behind. This keeps a busy exchange from filling it then.
const REPLIES_MAX: i64 = 50_000;
/// Of a routing key.
const SHORT_STRING_MAX: usize = 255;

pub struct AmqpLink<'a> {
    session: &'a AmqpSession,
    /// A connection that publishes can be blocked, so another one listens.
    connections: [std::sync::Arc<Connection>; 2],
    /// For each producer, its exchange. A queue is reached through the default exchange.
    exchanges: Vec<String>,
    reply_to: Option<String>,
    requests: UnboundedSender<Request>,
    reporter: Reporter<Sighting>,
    task: JoinHandle<()>,
}

struct Request {
    exchange: String,
    routing_key: String,
    properties: BasicProperties,
    message: Outgoing,
}

fn watched(scenario: &Scenario) -> Vec<(usize, String)> {
    let queues = scenario.queues.iter().enumerate().filter(|(_, queue)| queue.existing);
    queues.map(|(index, queue)| (index, queue.name.clone())).collect()
}

/// The outer error is the broker's, and the inner one the scenario's.
pub async fn check(session: &AmqpSession, scenario: &Scenario) -> AmqpResult<Result<(), Problem>> {
    let connection = session.endpoint.connect().await?;
    let checked = check_on(&with_timeout(connection.create_channel()).await?, scenario).await;
    let _ = with_timeout(connection.close(200, "done".into())).await;
    Ok(checked)
}

async fn check_on(channel: &Channel, scenario: &Scenario) -> Result<(), Problem> {
    let missing = |kind: &str, name: &str, error: String| match error.contains("NOT_FOUND") {
        true => Problem::new(format!("the broker has no {kind} `{name}`"))
            .help("check its name and the virtual host; queuelab never declares what is `existing`"),
        false => Problem::new(format!("cannot look at the {kind} `{name}`: {error}")),
    };
    let replies =
        scenario.replies().and_then(|it| if let Replies::Exchange { name, .. } = it { Some(name) } else { None });
    for name in scenario.exchanges.iter().filter(|it| it.existing).map(|it| &it.name).chain(replies) {
        let options = ExchangeDeclareOptions { passive: true, ..Default::default() };
        let found =
            channel.exchange_declare(name.as_str().into(), lapin::ExchangeKind::Direct, options, Default::default());
        with_timeout(found).await.map_err(|error| missing("exchange", name, error))?;
    }
    for (index, name) in watched(scenario) {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        let found = with_timeout(channel.queue_declare(name.as_str().into(), options, Default::default())).await;
        let is_fed = scenario.consumers_of(index).next().is_some()
            || scenario.producers.iter().any(|producer| producer.to == Place::Queue(index));
        if found.map_err(|error| missing("queue", &name, error))?.consumer_count() == 0 && is_fed {
            return Err(Problem::new(format!("the queue `{name}` has no consumer")).help("start your service first"));
        }
    }
    Ok(())
}

impl<'a> AmqpLink<'a> {
    pub async fn connect(
        session: &'a AmqpSession,
        scenario: &Scenario,
        ids: &MessageIds,
        reporter: Reporter<Sighting>,
    ) -> AmqpResult<Self> {
        let connections =
            [session.endpoint.connect().await?, session.endpoint.connect().await?].map(std::sync::Arc::new);
        let sending = confirming(with_timeout(connections[0].create_channel()).await?).await?;
        let listening = with_timeout(connections[1].create_channel()).await?;
        let (reply_queue, queues) = (ids.name("replies"), watched(scenario));
        let replies = match scenario.replies() {
            Some(replies) => Some(listen(&listening, &reply_queue, replies).await?),
            None => None,
        };
        look(&listening, &queues, &reporter).await?;
        let (requests, receiver) = unbounded_channel();
        let (ids, own_reporter, mut interruptions) = (ids.clone(), reporter.clone(), session.interruptions.clone());
        let sender = connections[0].clone();
        let exchange = |producer| match scenario.target_of(producer) {
            ("exchange", name) => name.into(),
            _ => String::new(),
        };
        let exchanges = Vec::from_iter(scenario.producers.iter().map(exchange));
        let routes =
            Vec::from_iter(exchanges.iter().cloned().zip(scenario.producers.iter().map(|it| it.routing_key.clone())));
        let task = tokio::spawn(async move {
            let watch = async {
                while !sender.status().blocked() {
                    tokio::time::sleep(POLL_PAUSE).await;
                    look(&listening, &queues, &reporter).await?;
                }
                Ok(Incident::Blocked)
            };
            let failed = |error: String| Incident::Fatal(format!("the link to your service failed: {error}"));
            let incident = tokio::select! {
                Err(error) = publish(&sending, receiver, &ids, &reporter) => failed(error),
                Err(error) = read_replies(replies, &routes, &ids, &reporter) => failed(error),
                ended = watch => ended.unwrap_or_else(failed),
                _ = interruptions.wait_for(|count| *count > 0) => Incident::Interrupted,
            };
            reporter.report(incident);
        });
        Ok(Self {
            session,
            connections,
            exchanges,
            reply_to: (scenario.replies() == Some(&Replies::ReplyTo)).then_some(reply_queue),
            requests,
            reporter: own_reporter,
            task,
        })
    }
}

impl Link for AmqpLink<'_> {
    fn send(&mut self, producer: &Producer, message: Outgoing) {
        let (mut headers, routing_key) = (producer.headers.clone(), message.fill(&producer.routing_key));
        if routing_key.len() > SHORT_STRING_MAX {
            return self.reporter.report(Incident::Fatal("with the id in it, the routing key is too long".into()));
        }
        for header in headers.values_mut() {
            if let Header::Text(text) = header {
                *text = message.fill(text);
            }
        }
        headers.extend((producer.delay > 0).then(|| ("x-delay".into(), Header::Integer(millis(producer.delay)))));
        let mut properties = properties_of(producer)
            .with_headers(header_table(&headers))
            .with_message_id(message.id.as_str().into())
            .with_correlation_id(message.id.as_str().into());
        if let Some(queue) = &self.reply_to {
            properties = properties.with_reply_to(queue.as_str().into());
        }
        if let Some(content_type) = &producer.payload.content_type {
            properties = properties.with_content_type(content_type.as_str().into());
        }
        if producer.ttl != NEVER {
            properties = properties.with_expiration(millis(producer.ttl).to_string().into());
        }
        let exchange = self.exchanges[message.producer].clone();
        let _ = self.requests.send(Request { exchange, routing_key, properties, message });
    }
}

impl Drop for AmqpLink<'_> {
    fn drop(&mut self) {
        self.task.abort();
        let closes = self.connections.iter().map(|connection| connection.close(200, "done".into()));
        // A connection that the broker blocks never answers.
        let _ = self
            .session
            .runtime
            .block_on(async { tokio::time::timeout(Duration::from_secs(1), join_all(closes)).await });
    }
}

async fn listen(channel: &Channel, queue: &str, replies: &Replies) -> AmqpResult<Consumer> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("classic".into()));
    arguments.insert("x-max-length".into(), AMQPValue::LongLongInt(REPLIES_MAX));
    let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
    with_timeout(channel.queue_declare(queue.into(), options, arguments)).await?;
    if let Replies::Exchange { name, key } = replies {
        let (name, key) = (name.as_str().into(), key.as_str().into());
        with_timeout(channel.queue_bind(queue.into(), name, key, Default::default(), Default::default())).await?;
    }
    let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
    with_timeout(channel.basic_consume(queue.into(), "".into(), options, Default::default())).await
}

async fn look(channel: &Channel, queues: &[(usize, String)], reporter: &Reporter<Sighting>) -> AmqpResult<()> {
    for (queue, name) in queues {
        reporter.report(Sighting::Depth { queue: *queue, waiting: ready(channel, name).await?.into(), taken: None });
    }
    Ok(())
}

/// `routes` has each producer's exchange and routing key.
async fn read_replies(
    replies: Option<Consumer>,
    routes: &[(String, String)],
    ids: &MessageIds,
    reporter: &Reporter<Sighting>,
) -> AmqpResult<Infallible> {
    let Some(mut replies) = replies else { return std::future::pending().await };
    while let Some(reply) = replies.next().await {
        let reply = reply.map_err(|error| error.to_string())?;
        // The binding for replies can also match the run's own messages.
        let has_route = |(exchange, key): &(String, String)| {
            reply.exchange.as_str() == exchange && (reply.routing_key.as_str() == key || key.contains("{{"))
        };
        if routes.iter().any(has_route)
            && !ids.answered_by(reply.properties.message_id().iter().map(|id| id.as_str().as_bytes())).is_empty()
        {
            continue;
        }
        let own = [reply.properties.correlation_id(), reply.properties.message_id()].into_iter().flatten();
        let headers = reply.properties.headers().iter().flat_map(|headers| headers.inner().values());
        let headers = headers.filter_map(|value| Some(value.as_long_string()?.as_bytes()));
        let answered = ids.answered_by(own.map(|id| id.as_str().as_bytes()).chain(headers).chain([&reply.data[..]]));
        reporter.report_all(answered.into_iter().map(Sighting::Reply).collect());
    }
    Err("the broker ended the subscription to replies".into())
}

async fn publish(
    channel: &Channel,
    mut requests: UnboundedReceiver<Request>,
    ids: &MessageIds,
    reporter: &Reporter<Sighting>,
) -> AmqpResult<Infallible> {
    let (mut unconfirmed, mut batch) = (FuturesUnordered::new(), Vec::new());
    loop {
        tokio::select! {
            Some(answer) = unconfirmed.next() => {
                let (serial, confirmation) = Result::map_err(answer, |error: lapin::Error| error.to_string())?;
                reporter.report_all(sightings_of(serial, confirmation, ids));
            }
            1.. = requests.recv_many(&mut batch, 200), if unconfirmed.len() < UNCONFIRMED_MAX => {
                let writes = batch.iter().map(|Request { exchange, routing_key, properties, message }| {
                    // The delay plugin would return every message.
                    let mandatory = !properties.headers().as_ref().is_some_and(|headers| headers.contains_key("x-delay"));
                    let (options, body) = (BasicPublishOptions { mandatory, ..Default::default() }, message.body.as_bytes());
                    channel.basic_publish(exchange.as_str().into(), routing_key.as_str().into(), options, body, properties.clone())
                });
                let writes = join_all(writes).await;
                for (serial, write) in batch.drain(..).map(|request| request.message.serial).zip(writes) {
                    unconfirmed.push(async move { Ok((serial, write?.await?)) });
                }
            }
            else => return std::future::pending().await,
        }
    }
}

/// lapin may attach a return to another publish's confirm, so the returned message says which it is.
fn sightings_of(serial: u64, confirmation: Confirmation, ids: &MessageIds) -> Vec<Sighting> {
    let answer = if confirmation.is_nack() { Sighting::Refused(serial) } else { Sighting::Accepted(serial) };
    let returned = confirmation.take_message().and_then(|it| it.delivery.properties.message_id().clone());
    let returned = ids.answered_by(returned.iter().map(|id| id.as_str().as_bytes()));
    returned.into_iter().map(Sighting::Unroutable).chain([answer]).collect()
}
