//! Turns a real broker's news into notices for the clients and entries in the books.

use super::{Bridge, State};
use crate::brokers::rabbitmq::live::amqp::News;
use crate::brokers::rabbitmq::live::amqp::label::Sighting;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Envelope, MessageId, NO_RECEIPT, Notice, SubscriptionId};
use crate::engine::world::World;
use crate::scenario::{Overflow, Replay};

impl Bridge<'_> {
    /// Returns any news that is about the run itself, and not about its messages.
    pub fn hear(&mut self, world: &mut World, news: News) -> Option<News> {
        match news {
            News::Delivered { subscription, tag, message } if self.books.knows(message.label) => {
                self.deliver(world, subscription, tag, &message);
            }
            News::Closed { subscription, reason } if self.subscriptions[subscription as usize].state == State::Open => {
                self.close(world, subscription);
                world.notify(Notice::Closed { subscription });
                return Some(News::Reconnecting(reason));
            }
            News::Confirmed(label) => self.note_confirm(world, label.message),
            News::Taken { lane, message, to } if self.books.knows(message.label) => {
                self.note_taken(world, lane, &message, to)
            }
            News::Refused(label) => self.books.refused(world, label),
            News::Returned(label) => {
                let producer = usize::from(world.recorder.message(label.message).producer);
                world.recorder.meters.producers[producer].unroutable += 1;
                self.books.lose(world, label.message, Loss::Unroutable);
            }
            News::Unsent(label) => self.books.lose(world, label.message, Loss::Unexplained),
            News::Died(message) if self.books.knows(message.label) => self.note_death(world, &message),
            News::Depths(depths) => {
                depths.into_iter().enumerate().for_each(|(lane, ready)| note_depth(world, lane, ready))
            }
            News::Delivered { .. } | News::Closed { .. } | News::Died(_) | News::Left { .. } | News::Taken { .. } => {}
            News::Blocked | News::Reconnecting(_) | News::Fatal(_) | News::Interrupted => return Some(news),
        }
        None
    }

    fn deliver(&mut self, world: &mut World, id: SubscriptionId, tag: u64, message: &Sighting) {
        let subscription = &mut self.subscriptions[id as usize];
        let worker = subscription.worker;
        // An auto-acked delivery that was on its way to a crashed instance is gone, and its client says so.
        if subscription.state == State::Closed && !world.scenario.consumers[worker.consumer].auto_ack {
            return;
        }
        let envelope = self.books.delivered(world, worker.consumer, worker.lane, message);
        let auto_ack = world.scenario.consumers[worker.consumer].auto_ack;
        let receipt = if auto_ack { NO_RECEIPT } else { subscription.unacked.insert((tag, envelope.message)) as u32 };
        // It was ready, unless it came and went between two polls.
        let was_ready = u64::from(world.recorder.meters.queues[worker.lane].ready > 0);
        world.recorder.meters.queue(worker.lane, |queue| queue.ready -= was_ready);
        world.recorder.delivered(worker, envelope.message);
        if auto_ack {
            self.books.give_up_copy(world, envelope.message);
            world.recorder.meters.ledger.blame(envelope.message, Loss::AutoAck);
            world.recorder.acked(worker, envelope.message);
        }
        world.recorder.read_gauges(worker.lane);
        world.notify(Notice::Deliver { subscription: id, receipt, envelope });
    }

    fn note_death(&mut self, world: &mut World, message: &Sighting) {
        let Some((id, death)) = self.books.died(world, message) else { return };
        let queue = world.queue_of(death.lane);
        if death.reason == Loss::Maxlen && queue.overflow == Overflow::RejectPublishDlx && !queue.quorum {
            return;
        }
        // The return that exceeded the limit was counted as a requeue when it was sent.
        let miscounted =
            u64::from(death.reason == Loss::DeliveryLimit && world.recorder.meters.queues[death.lane].requeued > 0);
        world.recorder.meters.queue(death.lane, |queue| queue.requeued -= miscounted);
        world.recorder.died(death.lane, id, death.reason);
    }

    fn note_taken(&mut self, world: &mut World, lane: usize, message: &Sighting, to: Option<Replay>) {
        let id = self.books.taken(world, lane, message);
        let Some(replay) = to else {
            world.recorder.removed(lane, id, Loss::Purged.name());
            return world.recorder.lose(id, Loss::Purged);
        };
        world.recorder.removed(lane, id, "replay");
        world.recorder.published(id);
        self.books.republished(id, false);
        self.outlets[0].send(self.mail.for_replay(
            world,
            replay.to,
            Envelope { stage: message.label.stage.saturating_sub(replay.stages_back), ..Envelope::new(id) },
        ));
    }

    /// The broker also confirms a message that it returns, which a `mandatory` producer sends again.
    fn note_confirm(&self, world: &mut World, id: MessageId) {
        let (producer, number) = (world.recorder.message(id).producer, world.recorder.message(id).number);
        if self.books.routes(producer.into()) || !world.scenario.producers[usize::from(producer)].mandatory {
            world.notify(Notice::Confirm { producer, number });
        }
    }

    /// Takes news from after the end, which only shows what still existed then.
    pub fn hear_late(&mut self, world: &mut World, news: News) {
        match news {
            News::Left { lane, message } | News::Taken { lane, message, .. } if self.books.knows(message.label) => {
                self.books.find_left(world, lane, &message)
            }
            News::Died(message) if self.books.knows(message.label) => self.books.find_dying(world, &message),
            _ => {}
        }
    }
}

fn note_depth(world: &mut World, lane: usize, ready: u32) {
    let before = world.recorder.meters.queues[lane].ready;
    world.recorder.meters.queue(lane, |queue| queue.ready = queue.ready - before + u64::from(ready));
    world.recorder.read_gauges(lane);
}
