//! Turns what the tasks observe into notices for the clients and entries in the ledger.

use super::{AmqpTransport, ChannelState};
use crate::brokers::rabbitmq::live::amqp::Observation;
use crate::brokers::rabbitmq::live::amqp::label::Received;
use crate::engine::live::Incident;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Envelope, MessageId, NO_RECEIPT, Notice, SubscriptionId};
use crate::engine::world::World;
use crate::scenario::{Overflow, Replay};

impl AmqpTransport<'_> {
    pub(super) fn record(&mut self, world: &mut World, observation: Observation) -> Option<Incident> {
        match observation {
            Observation::Delivered { subscription, tag, message } if self.tracker.knows(message.label) => {
                self.deliver(world, subscription, tag, &message);
            }
            Observation::Closed { subscription, reason }
                if self.subscriptions[subscription as usize].state == ChannelState::Open =>
            {
                self.close(world, subscription);
                world.notify(Notice::Closed { subscription });
                return Some(Incident::Reconnecting(reason));
            }
            Observation::Confirmed(label) => self.note_confirm(world, label.message),
            Observation::Taken { lane, message, to } if self.tracker.knows(message.label) => {
                self.note_taken(world, lane, &message, to)
            }
            Observation::Refused(label) => self.tracker.refused(world, label),
            Observation::Returned(label) => {
                let producer = usize::from(world.recorder.message(label.message).producer);
                world.recorder.meters.producers[producer].unroutable += 1;
                self.tracker.lose(world, label.message, Loss::Unroutable);
            }
            Observation::Unsent(label) => self.tracker.lose(world, label.message, Loss::Unexplained),
            Observation::Died(message) if self.tracker.knows(message.label) => self.note_death(world, &message),
            Observation::Depths(depths) => {
                depths.into_iter().enumerate().for_each(|(lane, ready)| note_depth(world, lane, ready))
            }
            Observation::Delivered { .. }
            | Observation::Closed { .. }
            | Observation::Died(_)
            | Observation::Left { .. }
            | Observation::Taken { .. } => {}
            Observation::Incident(incident) => return Some(incident),
        }
        None
    }

    fn deliver(&mut self, world: &mut World, id: SubscriptionId, tag: u64, message: &Received) {
        let subscription = &mut self.subscriptions[id as usize];
        let worker = subscription.worker;
        // An auto-acked delivery that was on its way to a crashed instance is gone, and its client says so.
        if subscription.state == ChannelState::Closed && !world.scenario.consumers[worker.consumer].auto_ack {
            return;
        }
        let envelope = self.tracker.delivered(world, worker.consumer, worker.lane, message);
        let auto_ack = world.scenario.consumers[worker.consumer].auto_ack;
        let receipt = if auto_ack { NO_RECEIPT } else { subscription.unacked.insert((tag, envelope.message)) as u32 };
        // It was ready, unless it came and went between two polls.
        let was_ready = u64::from(world.recorder.meters.queues[worker.lane].ready > 0);
        world.recorder.meters.queue(worker.lane, |queue| queue.ready -= was_ready);
        world.recorder.delivered(worker, envelope.message);
        if auto_ack {
            self.tracker.give_up_copy(world, envelope.message);
            world.recorder.meters.ledger.blame(envelope.message, Loss::AutoAck);
            world.recorder.acked(worker, envelope.message);
        }
        world.recorder.read_gauges(worker.lane);
        world.notify(Notice::Deliver { subscription: id, receipt, envelope });
    }

    fn note_death(&mut self, world: &mut World, message: &Received) {
        let Some((id, death)) = self.tracker.died(world, message) else { return };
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

    fn note_taken(&mut self, world: &mut World, lane: usize, message: &Received, to: Option<Replay>) {
        let id = self.tracker.taken(world, lane, message);
        let Some(replay) = to else {
            world.recorder.removed(lane, id, Loss::Purged.name());
            return world.recorder.lose(id, Loss::Purged);
        };
        world.recorder.removed(lane, id, "replay");
        world.recorder.published(id);
        self.tracker.republished(id, false);
        self.publishers[0].send(self.addressing.for_replay(
            world,
            replay.to,
            Envelope { stage: message.label.stage.saturating_sub(replay.stages_back), ..Envelope::new(id) },
        ));
    }

    /// The broker also confirms a message that it returns, which a `mandatory` producer sends again.
    fn note_confirm(&self, world: &mut World, id: MessageId) {
        let (producer, number) = (world.recorder.message(id).producer, world.recorder.message(id).number);
        if self.tracker.routes(producer.into()) || !world.scenario.producers[usize::from(producer)].mandatory {
            world.notify(Notice::Confirm { producer, number });
        }
    }

    /// An observation from after the end only shows what still existed then.
    pub(super) fn record_late(&mut self, world: &mut World, observation: Observation) {
        match observation {
            Observation::Left { lane, message } | Observation::Taken { lane, message, .. }
                if self.tracker.knows(message.label) =>
            {
                self.tracker.find_left(world, lane, &message)
            }
            Observation::Died(message) if self.tracker.knows(message.label) => self.tracker.find_dying(world, &message),
            _ => {}
        }
    }
}

fn note_depth(world: &mut World, lane: usize, ready: u32) {
    let before = world.recorder.meters.queues[lane].ready;
    world.recorder.meters.queue(lane, |queue| queue.ready = queue.ready - before + u64::from(ready));
    world.recorder.read_gauges(lane);
}
