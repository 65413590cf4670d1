//! Turns the clients' commands into requests for the tasks that talk to the broker.

use std::collections::BTreeMap;

use slab::Slab;
use tokio::sync::mpsc::unbounded_channel;

use super::{AmqpTransport, ChannelState, ConsumerChannel, PUBLISHERS_MAX};
use crate::brokers::rabbitmq::live::amqp::endpoint::LazyConnection;
use crate::brokers::rabbitmq::live::amqp::subscriber::{Request, Subscriber};
use crate::engine::metrics::Worker;
use crate::engine::port::{Command, Envelope, MessageId, Outcome, SubscriptionId};
use crate::engine::world::World;
use crate::scenario::UNLIMITED;

/// Well under RabbitMQ's default limit of 2,047.
const CHANNELS_PER_CONNECTION: u32 = 1000;

impl AmqpTransport<'_> {
    pub(super) fn send(&mut self, world: &mut World, command: Command) {
        match command {
            Command::Publish { producer, first, count } => {
                (first..first + count).for_each(|id| self.publish(world, producer, id))
            }
            Command::Republish { subscription: id, envelope, to } => {
                let subscription = &self.subscriptions[id as usize];
                if subscription.state == ChannelState::Closed {
                    return world.recorder.release(envelope.message);
                }
                let publish = self.addressing.for_consumer(world, subscription.worker.lane, envelope, to);
                self.tracker.republished(envelope.message, publish.delay > 0);
                subscription.request(Request::Publish { subscription: id, publish });
            }
            Command::Subscribe { consumer, instance, lane, .. } => {
                self.subscribe(world, Worker { consumer: consumer as usize, instance, lane: lane as usize });
            }
            Command::Settle { subscription, receipt, outcome } => self.settle(world, subscription, receipt, outcome),
            Command::Cancel { subscription: id, closing } => {
                let subscription = &mut self.subscriptions[id as usize];
                let is_sole = world.queue_of(subscription.worker.lane).single_active_consumer;
                // A crash does not hand over to the next single active consumer before its messages are back.
                if subscription.state == ChannelState::Open && !(closing && is_sole) {
                    subscription.state = ChannelState::Cancelled;
                    subscription.request(Request::Cancel(id));
                }
            }
            Command::Close { subscription } => self.close(world, subscription),
        }
    }

    fn publish(&mut self, world: &mut World, producer: u32, id: MessageId) {
        let publish = self.addressing.for_producer(world, producer as usize, Envelope::new(id));
        self.tracker.published(world, id, !publish.address.returns);
        self.publishers[producer as usize % PUBLISHERS_MAX].send(publish);
    }

    fn subscribe(&mut self, world: &World, worker: Worker) {
        let settings = &world.scenario.consumers[worker.consumer];
        let connection = (worker.consumer, worker.instance * settings.from.len() as u32 / CHANNELS_PER_CONNECTION);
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

    fn settle(&mut self, world: &mut World, id: SubscriptionId, receipt: u32, outcome: Outcome) {
        let subscription = &mut self.subscriptions[id as usize];
        let Some((tag, message)) = subscription.unacked.try_remove(receipt as usize) else { return };
        subscription.request(Request::Settle { subscription: id, tag, outcome });
        match outcome {
            Outcome::Ack => {
                self.tracker.give_up_copy(world, message);
                world.recorder.acked(subscription.worker, message);
            }
            Outcome::Nack | Outcome::Requeue | Outcome::GiveBack => requeue(world, subscription.worker, message),
            Outcome::Reject | Outcome::RejectToRetry => world.recorder.left_unacked(subscription.worker.lane),
        }
    }

    pub(super) fn close(&mut self, world: &mut World, id: SubscriptionId) {
        let subscription = &mut self.subscriptions[id as usize];
        subscription.state = ChannelState::Closed;
        subscription.request(Request::Close(id));
        subscription.unacked.drain().for_each(|(_, message)| requeue(world, subscription.worker, message));
    }
}

/// Only a poll says what is ready.
fn requeue(world: &mut World, worker: Worker, message: MessageId) {
    world.recorder.requeued(worker, message);
    world.recorder.meters.queue(worker.lane, |queue| queue.ready -= 1);
}
