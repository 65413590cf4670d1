//! Turns a real broker's news into notices for the clients and entries in the books.

use super::{Bridge, State};
use crate::brokers::rabbitmq::live::amqp::News;
use crate::brokers::rabbitmq::live::amqp::label::Sighting;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Envelope, MessageId, NO_RECEIPT, Notice, SubscriptionId};
use crate::engine::world::RunContext;
use crate::scenario::{Overflow, Replay};

impl Bridge<'_> {
    /// Returns any news that is about the run itself, and not about its messages.
    pub fn hear(&mut self, ctx: &mut RunContext, news: News) -> Option<News> {
        match news {
            News::Delivered { subscription, tag, message } if self.books.knows(message.label) => {
                self.deliver(ctx, subscription, tag, &message);
            }
            News::Closed { subscription, reason } if self.subscriptions[subscription as usize].state == State::Open => {
                self.close(ctx, subscription);
                ctx.notify(Notice::Closed { subscription });
                return Some(News::Reconnecting(reason));
            }
            News::Confirmed(label) => self.note_confirm(ctx, label.message),
            News::Taken { lane, message, to } if self.books.knows(message.label) => {
                self.note_taken(ctx, lane, &message, to)
            }
            News::Refused(label) => self.books.refused(ctx, label),
            News::Returned(label) => {
                let producer = usize::from(ctx.recorder.message(label.message).producer);
                ctx.recorder.unroutable(producer);
                self.books.lose(ctx, label.message, Loss::Unroutable);
            }
            News::Unsent(label) => self.books.lose(ctx, label.message, Loss::Unexplained),
            News::Died(message) if self.books.knows(message.label) => self.note_death(ctx, &message),
            News::Depths(depths) => {
                depths.into_iter().enumerate().for_each(|(lane, ready)| note_depth(ctx, lane, ready))
            }
            News::Delivered { .. } | News::Closed { .. } | News::Died(_) | News::Left { .. } | News::Taken { .. } => {}
            News::Blocked | News::Reconnecting(_) | News::Fatal(_) | News::Interrupted => return Some(news),
        }
        None
    }

    fn deliver(&mut self, ctx: &mut RunContext, id: SubscriptionId, tag: u64, message: &Sighting) {
        let subscription = &mut self.subscriptions[id as usize];
        let worker = subscription.worker;
        // An auto-acked delivery that was on its way to a crashed instance is gone, and its client says so.
        if subscription.state == State::Closed && !ctx.settings.consumers[worker.consumer].auto_ack {
            return;
        }
        let envelope = self.books.delivered(ctx, worker.consumer, worker.lane, message);
        let auto_ack = ctx.settings.consumers[worker.consumer].auto_ack;
        let receipt = if auto_ack { NO_RECEIPT } else { subscription.unacked.insert((tag, envelope.message)) as u32 };
        // It was ready, unless it came and went between two polls.
        ctx.recorder.uncount_ready(worker.lane);
        ctx.recorder.delivered(worker, envelope.message);
        if auto_ack {
            self.books.give_up_copy(ctx, envelope.message);
            ctx.recorder.note_loss(envelope.message, Loss::AutoAck);
            ctx.recorder.acked(worker, envelope.message);
        }
        ctx.recorder.read_gauges(worker.lane);
        ctx.notify(Notice::Deliver { subscription: id, receipt, envelope });
    }

    fn note_death(&mut self, ctx: &mut RunContext, message: &Sighting) {
        let Some((id, death)) = self.books.died(ctx, message) else { return };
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

    fn note_taken(&mut self, ctx: &mut RunContext, lane: usize, message: &Sighting, to: Option<Replay>) {
        let id = self.books.taken(ctx, lane, message);
        let Some(replay) = to else {
            ctx.recorder.removed(lane, id, Loss::Purged.name());
            return ctx.recorder.lose(id, Loss::Purged);
        };
        ctx.recorder.removed(lane, id, "replay");
        ctx.recorder.published(id);
        self.books.republished(id, false);
        self.outlets[0].send(self.mail.for_replay(
            ctx,
            replay.to,
            Envelope { stage: message.label.stage.saturating_sub(replay.stages_back), ..Envelope::new(id) },
        ));
    }

    /// The broker also confirms a message that it returns, which a `mandatory` producer sends again.
    fn note_confirm(&self, ctx: &mut RunContext, id: MessageId) {
        let (producer, number) = (ctx.recorder.message(id).producer, ctx.recorder.message(id).number);
        if self.books.routes(producer.into()) || !ctx.settings.producers[usize::from(producer)].mandatory {
            ctx.notify(Notice::Confirm { producer, number });
        }
    }

    /// Takes news from after the end, which only shows what still existed then.
    pub fn hear_late(&mut self, ctx: &mut RunContext, news: News) {
        match news {
            News::Left { lane, message } | News::Taken { lane, message, .. } if self.books.knows(message.label) => {
                self.books.find_left(ctx, lane, &message)
            }
            News::Died(message) if self.books.knows(message.label) => self.books.find_dying(ctx, &message),
            _ => {}
        }
    }
}

fn note_depth(ctx: &mut RunContext, lane: usize, ready: u32) {
    ctx.recorder.saw_ready(lane, ready.into());
    ctx.recorder.read_gauges(lane);
}
