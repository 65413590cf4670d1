//! Turns the clients' commands into requests for the tasks that talk to the broker.

use std::collections::BTreeMap;

use slab::Slab;
use tokio::sync::mpsc::unbounded_channel;

use super::{AmqpTransport, ChannelState, ConsumerChannel, PUBLISHERS_MAX};
use crate::brokers::rabbitmq::live::amqp::endpoint::LazyConnection;
use crate::brokers::rabbitmq::live::amqp::subscriber::{Request, Subscriber};
use crate::engine::metrics::Worker;
use crate::engine::port::{Command, Envelope, MessageId, Settlement, SubscriptionId};
use crate::engine::world::RunContext;
use crate::scenario::UNLIMITED;

impl AmqpTransport<'_> {
    pub(super) fn send(&mut self, ctx: &mut RunContext, command: Command) {
        match command {
            Command::Publish { producer, first, count } => {
                (first..first + count).for_each(|id| self.publish(ctx, producer, id))
            }
            Command::Republish { subscription: id, envelope, to } => {
                let subscription = &self.subscriptions[id as usize];
                if subscription.state == ChannelState::Closed {
                    return ctx.recorder.release(envelope.message);
                }
                let publish = self.addressing.for_consumer(ctx, subscription.worker, envelope, to);
                self.tracker.sent_on(ctx, subscription.worker.consumer, envelope, to);
                subscription.request(Request::Publish { subscription: id, publish });
            }
            Command::Subscribe { consumer, instance, lane, .. } => {
                self.subscribe(ctx, Worker { consumer: consumer as usize, instance, lane: lane as usize });
            }
            Command::Settle { subscription, receipt, outcome } => self.settle(ctx, subscription, receipt, outcome),
            Command::Cancel { subscription: id, closing } => {
                let subscription = &mut self.subscriptions[id as usize];
                let is_sole = ctx.settings.queue_of(subscription.worker.lane).single_active_consumer;
                // A crash does not hand over to the next single active consumer before its messages are back.
                if subscription.state == ChannelState::Open && !(closing && is_sole) {
                    subscription.state = ChannelState::Cancelled;
                    subscription.request(Request::Cancel(id));
                }
            }
            Command::Control { .. } => unreachable!("its clients fetch nothing for themselves"),
            Command::Close { subscription } => self.close(ctx, subscription),
        }
    }

    fn publish(&mut self, ctx: &mut RunContext, producer: u32, id: MessageId) {
        let publish = self.addressing.for_producer(ctx, producer as usize, Envelope::new(id));
        self.tracker.published(ctx, id, !publish.address.returns);
        self.publishers[producer as usize % PUBLISHERS_MAX].send(publish);
    }

    fn subscribe(&mut self, ctx: &RunContext, worker: Worker) {
        let settings = &ctx.settings.consumers[worker.consumer];
        let connection =
            (worker.consumer, worker.instance * settings.from.len() as u32 / self.session.channels_per_connection);
        let requests = self.subscribers.entry(connection).or_insert_with(|| {
            let (link, (requests, receiver)) =
                (LazyConnection::new(&self.session.endpoint, &self.reporter), unbounded_channel());
            self.session
                .runtime
                .spawn(Subscriber { link, reporter: self.reporter.clone(), channels: BTreeMap::new() }.run(receiver));
            requests
        });
        let subscription =
            ConsumerChannel { worker, requests: requests.clone(), unacked: Slab::new(), state: ChannelState::Open };
        subscription.request(Request::Subscribe {
            subscription: self.subscriptions.len() as SubscriptionId,
            queue: self.names.lanes[worker.lane].clone(),
            prefetch: if settings.prefetch == UNLIMITED { 0 } else { settings.prefetch as u16 },
            auto_ack: settings.auto_ack,
        });
        self.subscriptions.push(subscription);
    }

    fn settle(&mut self, ctx: &mut RunContext, id: SubscriptionId, receipt: u32, outcome: Settlement) {
        let subscription = &mut self.subscriptions[id as usize];
        let Some((tag, message)) = subscription.unacked.try_remove(receipt as usize) else { return };
        subscription.request(Request::Settle { subscription: id, tag, outcome });
        match outcome {
            Settlement::Ack => {
                self.tracker.give_up_copy(ctx, message);
                ctx.recorder.acked(subscription.worker, message);
            }
            Settlement::Nack | Settlement::Requeue | Settlement::GiveBack => requeue(ctx, subscription.worker, message),
            Settlement::Reject | Settlement::RejectToRetry => ctx.recorder.left_unacked(subscription.worker.lane),
        }
    }

    pub(super) fn close(&mut self, ctx: &mut RunContext, id: SubscriptionId) {
        let subscription = &mut self.subscriptions[id as usize];
        subscription.state = ChannelState::Closed;
        subscription.request(Request::Close(id));
        subscription.unacked.drain().for_each(|(_, message)| requeue(ctx, subscription.worker, message));
    }
}

/// Only a poll says what is ready.
fn requeue(ctx: &mut RunContext, worker: Worker, message: MessageId) {
    ctx.recorder.requeued(worker, message);
    ctx.recorder.uncount_ready(worker.lane);
}
