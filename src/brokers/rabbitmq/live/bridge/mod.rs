//! Stands where the simulator has its model of the broker: passes the clients' commands on to a real one.

mod news;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use slab::Slab;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::amqp::Reporter;
use super::amqp::endpoint::{Attempt, Endpoint, Link};
use super::amqp::operator::Removal;
use super::amqp::publisher::{Publish, Publisher, confirming};
use super::amqp::subscriber::{Order, Subscriber};
use super::amqp::topology::Names;
use super::books::Books;
use super::mail::Mail;
use crate::base::time::{SECOND, from_nanos};
use crate::engine::metrics::Worker;
use crate::engine::port::{Command, Envelope, MessageId, Settlement, SubscriptionId};
use crate::engine::world::RunContext;
use crate::scenario::{Event, UNLIMITED};

/// More producers than this share connections, each of which costs a thread.
const PUBLISHERS_MAX: usize = 32;
/// Well under RabbitMQ's default limit of 2,047.
const CHANNELS_PER_CONNECTION: u32 = 1000;

pub struct Bridge<'a> {
    runtime: &'a Runtime,
    endpoint: &'a Endpoint,
    reporter: Reporter,
    queues: Vec<String>,
    mail: Mail,
    pub books: Books,
    outlets: Vec<Outlet>,
    /// By consumer, and by its instances in thousands.
    subscribers: BTreeMap<(usize, u32), UnboundedSender<Order>>,
    subscriptions: Vec<Subscription>,
    /// Tells purges and replays that the run is over.
    stopped: Arc<AtomicBool>,
}

struct Outlet {
    orders: UnboundedSender<Publish>,
    unanswered: VecDeque<MessageId>,
    answered: Arc<AtomicU64>,
}

struct Subscription {
    worker: Worker,
    orders: UnboundedSender<Order>,
    /// Delivery tags and messages, by receipt.
    unacked: Slab<(u64, MessageId)>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    Cancelled,
    Closed,
}

impl Outlet {
    fn send(&mut self, publish: Publish) {
        self.forget_answered();
        self.unanswered.push_back(publish.label.message);
        let _ = self.orders.send(publish);
    }

    fn forget_answered(&mut self) {
        self.unanswered.drain(..self.answered.swap(0, Relaxed) as usize);
    }
}

impl Subscription {
    /// A task that has ended has said why.
    fn order(&self, order: Order) {
        let _ = self.orders.send(order);
    }
}

impl<'a> Bridge<'a> {
    pub fn new(
        ctx: &RunContext,
        names: &Names,
        runtime: &'a Runtime,
        endpoint: &'a Endpoint,
        reporter: Reporter,
    ) -> Attempt<Self> {
        let outlet = |_| {
            let (mut link, (orders, receiver)) = (Link::new(endpoint, &reporter), unbounded_channel());
            let channel = runtime.block_on(async { confirming(link.channel().await?).await })?;
            let answered = Arc::new(AtomicU64::new(0));
            runtime.spawn(
                Publisher { link, channel, reporter: reporter.clone(), answered: answered.clone() }.run(receiver),
            );
            Ok(Outlet { orders, unanswered: VecDeque::new(), answered })
        };
        Ok(Self {
            outlets: (0..ctx.settings.producers.len().min(PUBLISHERS_MAX)).map(outlet).collect::<Attempt<_>>()?,
            runtime,
            endpoint,
            reporter,
            queues: names.lanes.clone(),
            mail: Mail::new(ctx, names),
            books: Books::new(&ctx.settings),
            subscribers: BTreeMap::new(),
            subscriptions: Vec::new(),
            stopped: Arc::default(),
        })
    }

    /// Waits until every consumer's orders so far have been carried out.
    pub async fn flush(&self) {
        let flushes = self.subscribers.values().map(|orders| {
            let (done, wait) = tokio::sync::oneshot::channel();
            let _ = orders.send(Order::Flush(done));
            wait
        });
        futures_util::future::join_all(flushes).await;
    }

    pub fn obey(&mut self, ctx: &mut RunContext, command: Command) {
        match command {
            Command::Publish { producer, first, count } => {
                (first..first + count).for_each(|id| self.publish(ctx, producer, id))
            }
            Command::Republish { subscription: id, envelope, to } => {
                let subscription = &self.subscriptions[id as usize];
                if subscription.state == State::Closed {
                    return ctx.recorder.release(envelope.message);
                }
                let publish = self.mail.for_consumer(ctx, subscription.worker.lane, envelope, to);
                self.books.republished(envelope.message, publish.delay > 0);
                subscription.order(Order::Publish { subscription: id, publish });
            }
            Command::Subscribe { consumer, instance, lane, .. } => {
                self.subscribe(ctx, Worker { consumer: consumer as usize, instance, lane: lane as usize });
            }
            Command::Settle { subscription, receipt, outcome } => self.settle(ctx, subscription, receipt, outcome),
            Command::Cancel { subscription: id, closing } => {
                let subscription = &mut self.subscriptions[id as usize];
                let is_sole = ctx.settings.queue_of(subscription.worker.lane).single_active_consumer;
                // A crash does not hand over to the next single active consumer before its messages are back.
                if subscription.state == State::Open && !(closing && is_sole) {
                    subscription.state = State::Cancelled;
                    subscription.order(Order::Cancel(id));
                }
            }
            Command::Close { subscription } => self.close(ctx, subscription),
        }
    }

    fn publish(&mut self, ctx: &mut RunContext, producer: u32, id: MessageId) {
        let publish = self.mail.for_producer(ctx, producer as usize, Envelope::new(id));
        self.books.published(ctx, id, !publish.address.returns);
        self.outlets[producer as usize % PUBLISHERS_MAX].send(publish);
    }

    /// Starts an event's purge and its replay.
    pub fn operate(&self, ctx: &RunContext, event: &Event) {
        let replay = event.replay.map(|replay| (replay.from, Some(replay), replay.rate, event.lasts));
        let purge = event.purge.map(|queue| (queue, None, f64::INFINITY, crate::base::time::NEVER));
        for (queue, to, rate, lasts) in replay.into_iter().chain(purge) {
            let lanes = ctx.settings.lanes().of(queue).map(|lane| (lane, self.queues[lane].clone())).collect();
            let removal = Removal { lanes, to, gap: Duration::from_nanos(from_nanos(SECOND as f64 / rate)) };
            let (began, stopped) = (Instant::now(), self.stopped.clone());
            let stop = move || stopped.load(Relaxed) || began.elapsed() >= Duration::from_nanos(lasts);
            self.runtime.spawn(removal.run(Link::new(self.endpoint, &self.reporter), self.reporter.clone(), stop));
        }
    }

    fn subscribe(&mut self, ctx: &RunContext, worker: Worker) {
        let settings = &ctx.settings.consumers[worker.consumer];
        let connection = (worker.consumer, worker.instance * settings.from.len() as u32 / CHANNELS_PER_CONNECTION);
        let orders = self.subscribers.entry(connection).or_insert_with(|| {
            let (link, (orders, receiver)) = (Link::new(self.endpoint, &self.reporter), unbounded_channel());
            self.runtime
                .spawn(Subscriber { link, reporter: self.reporter.clone(), channels: BTreeMap::new() }.run(receiver));
            orders
        });
        let subscription = Subscription { worker, orders: orders.clone(), unacked: Slab::new(), state: State::Open };
        subscription.order(Order::Subscribe {
            subscription: self.subscriptions.len() as SubscriptionId,
            queue: self.queues[worker.lane].clone(),
            prefetch: if settings.prefetch == UNLIMITED { 0 } else { settings.prefetch as u16 },
            auto_ack: settings.auto_ack,
        });
        self.subscriptions.push(subscription);
    }

    fn settle(&mut self, ctx: &mut RunContext, id: SubscriptionId, receipt: u32, outcome: Settlement) {
        let subscription = &mut self.subscriptions[id as usize];
        let Some((tag, message)) = subscription.unacked.try_remove(receipt as usize) else { return };
        subscription.order(Order::Settle { subscription: id, tag, outcome });
        match outcome {
            Settlement::Ack => {
                self.books.give_up_copy(ctx, message);
                ctx.recorder.acked(subscription.worker, message);
            }
            Settlement::Nack | Settlement::Requeue | Settlement::GiveBack => requeue(ctx, subscription.worker, message),
            Settlement::Reject | Settlement::RejectToRetry => ctx.recorder.left_unacked(subscription.worker.lane),
        }
    }

    fn close(&mut self, ctx: &mut RunContext, id: SubscriptionId) {
        let subscription = &mut self.subscriptions[id as usize];
        subscription.state = State::Closed;
        subscription.order(Order::Close(id));
        subscription.unacked.drain().for_each(|(_, message)| requeue(ctx, subscription.worker, message));
    }

    /// What has entered a queue is whatever has left it or is still there.
    pub fn total_up(&self, ctx: &mut RunContext) {
        ctx.recorder.infer_entered();
    }

    /// Stops all traffic, noting the messages that exist although the drain may not find them.
    pub fn stop(&mut self) {
        self.stopped.store(true, Relaxed);
        for outlet in &mut self.outlets {
            outlet.forget_answered();
            outlet.unanswered.iter().for_each(|&id| self.books.find_unconfirmed(id));
        }
        self.outlets.clear();
        for (id, subscription) in (0..).zip(&self.subscriptions) {
            subscription.unacked.iter().for_each(|(_, &(_, message))| self.books.find(message, false));
            subscription.order(Order::Close(id));
        }
    }
}

/// Only a poll says what is ready.
fn requeue(ctx: &mut RunContext, worker: Worker, message: MessageId) {
    ctx.recorder.requeued(worker, message);
    ctx.recorder.uncount_ready(worker.lane);
}
