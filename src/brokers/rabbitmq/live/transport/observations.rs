//! Turns what the tasks observe into notices for the clients and entries in the ledger.

use super::{AmqpTransport, ChannelState};
use crate::brokers::rabbitmq::live::amqp::Observation;
use crate::brokers::rabbitmq::live::amqp::label::Received;
use crate::brokers::rabbitmq::live::amqp::subscriber::Request;
use crate::engine::live::Incident;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Envelope, MessageId, NO_RECEIPT, Notice, Settlement, SubscriptionId};
use crate::engine::world::RunContext;
use crate::scenario::{Overflow, Replay};

impl AmqpTransport<'_> {
    pub(super) fn record(&mut self, ctx: &mut RunContext, observation: Observation) -> Option<Incident> {
        match observation {
            Observation::Delivered { subscription, tag, message } if self.tracker.knows(ctx, message.label) => {
                self.deliver(ctx, subscription, tag, &message);
            }
            Observation::Closed { subscription, reason }
                if self.subscriptions[subscription as usize].state == ChannelState::Open =>
            {
                self.close(ctx, subscription);
                ctx.notify(Notice::Closed { subscription });
                return Some(Incident::Reconnecting(reason));
            }
            // Its ack was lost, and it has waited in the queue for longer than a finished message is kept.
            Observation::Delivered { subscription: id, tag, .. } => {
                let subscription = &self.subscriptions[id as usize];
                ctx.recorder.saw_duplicates(subscription.worker.consumer, 1);
                if !ctx.settings.consumers[subscription.worker.consumer].auto_ack {
                    subscription.request(Request::Settle { subscription: id, tag, outcome: Settlement::Ack });
                }
            }
            Observation::Confirmed(label)
            | Observation::Refused(label)
            | Observation::Returned(label)
            | Observation::Unsent(label)
            | Observation::Unconfirmed(label)
                if !self.tracker.knows(ctx, label) => {}
            Observation::Confirmed(label) => self.note_confirm(ctx, label.message),
            Observation::Taken { lane, message, to } if self.tracker.knows(ctx, message.label) => {
                self.note_taken(ctx, lane, &message, to)
            }
            Observation::Refused(label) => self.tracker.refused(ctx, label),
            Observation::Returned(label) => {
                let producer = usize::from(ctx.recorder.message(label.message).producer);
                ctx.recorder.unroutable(producer);
                self.tracker.lose(ctx, label.message, Loss::Unroutable);
            }
            Observation::Unsent(label) => self.tracker.lose_publish(ctx, label, Loss::Restart),
            Observation::Unconfirmed(label) => self.tracker.lose_publish(ctx, label, Loss::Unconfirmed),
            Observation::Died(message) if self.tracker.knows(ctx, message.label) => self.note_death(ctx, &message),
            Observation::Depths(depths) => {
                self.tracker.sweep_if_due(ctx);
                depths.into_iter().enumerate().for_each(|(lane, ready)| note_depth(ctx, lane, ready))
            }
            Observation::Closed { .. }
            | Observation::Died(_)
            | Observation::Left { .. }
            | Observation::Taken { .. } => {}
            Observation::Incident(incident) => return Some(incident),
        }
        None
    }

    fn deliver(&mut self, ctx: &mut RunContext, id: SubscriptionId, tag: u64, message: &Received) {
        let subscription = &mut self.subscriptions[id as usize];
        let worker = subscription.worker;
        // An auto-acked delivery that was on its way to a crashed instance is gone, and its client says so.
        if subscription.state == ChannelState::Closed && !ctx.settings.consumers[worker.consumer].auto_ack {
            return;
        }
        let envelope = self.tracker.delivered(ctx, worker.consumer, worker.lane, message);
        let auto_ack = ctx.settings.consumers[worker.consumer].auto_ack;
        let receipt = if auto_ack { NO_RECEIPT } else { subscription.unacked.insert((tag, envelope.message)) as u32 };
        // It was ready, unless it came and went between two polls.
        ctx.recorder.uncount_ready(worker.lane);
        ctx.recorder.delivered(worker, envelope.message);
        if auto_ack {
            self.tracker.give_up_copy(ctx, envelope.message);
            ctx.recorder.note_loss(envelope.message, Loss::AutoAck);
            ctx.recorder.acked(worker, envelope.message);
        }
        ctx.recorder.read_gauges(worker.lane);
        ctx.notify(Notice::Deliver { subscription: id, receipt, envelope });
    }

    fn note_death(&mut self, ctx: &mut RunContext, message: &Received) {
        let Some((id, death)) = self.tracker.died(ctx, message) else { return };
        let queue = ctx.settings.queue_of(death.lane);
        if death.reason == Loss::Maxlen && queue.overflow == Overflow::RejectPublishDlx && !queue.quorum {
            return;
        }
        // The return that exceeded the limit was counted as a requeue when it was sent.
        if death.reason == Loss::DeliveryLimit {
            ctx.recorder.uncount_requeue(death.lane);
        }
        ctx.recorder.died(death.lane, id, death.reason);
    }

    fn note_taken(&mut self, ctx: &mut RunContext, lane: usize, message: &Received, to: Option<Replay>) {
        let id = self.tracker.taken(ctx, lane, message);
        let Some(replay) = to else {
            ctx.recorder.removed(lane, id, Loss::Purged.name());
            return ctx.recorder.lose(id, Loss::Purged);
        };
        ctx.recorder.removed(lane, id, "replay");
        ctx.recorder.published(id);
        self.tracker.republished(id, false);
        self.publishers[0].send(self.addressing.for_replay(
            ctx,
            replay.to,
            Envelope { stage: message.label.stage.saturating_sub(replay.stages_back), ..Envelope::new(id) },
        ));
    }

    /// The broker also confirms a message that it returns, which a `mandatory` producer sends again.
    fn note_confirm(&self, ctx: &mut RunContext, id: MessageId) {
        let (producer, number) = (ctx.recorder.message(id).producer, ctx.recorder.message(id).number);
        if self.tracker.routes(producer.into()) || !ctx.settings.producers[usize::from(producer)].mandatory {
            ctx.notify(Notice::Confirm { producer, number });
        }
    }

    /// An observation from after the end only shows what still existed then.
    pub(super) fn record_late(&mut self, ctx: &mut RunContext, observation: Observation) {
        match observation {
            Observation::Left { lane, message } | Observation::Taken { lane, message, .. }
                if self.tracker.knows(ctx, message.label) =>
            {
                self.tracker.find_left(ctx, lane, &message)
            }
            Observation::Died(message) if self.tracker.knows(ctx, message.label) => {
                self.tracker.find_dying(ctx, &message)
            }
            _ => {}
        }
    }
}

fn note_depth(ctx: &mut RunContext, lane: usize, ready: u32) {
    ctx.recorder.saw_ready(lane, ready.into());
    ctx.recorder.read_gauges(lane);
}
