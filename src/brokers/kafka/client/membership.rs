//! A member's side of joining, leaving and rebalancing.

use super::{KafkaClient, Poller, Timer};
use crate::base::time::Time;
use crate::brokers::kafka::protocol::{Departure, KafkaProtocol, Notification};

use crate::brokers::log::Seek;
use crate::brokers::log::member::Member;
use crate::engine::world::RunContext;

impl KafkaClient {
    pub(super) fn admit(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, member: Member) {
        broker.register(ctx, member.consumer, member.instance, member.first_subscription);
        self.pollers.push(Poller {
            member,
            polled: Default::default(),
            seeks: Default::default(),
            polled_at: None,
            working: 0,

            paused_until: 0,
            next_auto_commit: 0,
            commit_planned: 0,
            is_paused: false,
            is_drained: false,
            woken: false,
            watched: false,
        });
        self.read_notifications(ctx, broker);
        self.wake(ctx.now(), ctx.new_rank(), self.pollers.len() - 1);
    }

    pub(super) fn close(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, index: usize) {
        let poller = &mut self.pollers[index];
        if std::mem::replace(&mut poller.member.closed, true) {
            return;
        }
        let is_graceful = poller.is_drained && poller.member.in_hand.is_empty();
        let retry_threads = poller.member.in_hand.len() - poller.working;
        ctx.recorder.threads_borrowed(poller.member.first_subscription, -(retry_threads as i32));
        poller.member.take_back_all(ctx, broker);
        std::mem::take(&mut poller.polled).into_iter().for_each(|fetched| fetched.discard(ctx));
        if is_graceful {
            broker.commit_positions(ctx, index);
        }
        broker.leave(ctx, index, if is_graceful { Departure::Closed } else { Departure::Crashed });
        self.read_notifications(ctx, broker);
    }

    pub(super) fn read_notifications(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol) {
        while let Some((rank, notification)) = broker.next_notification() {
            match notification {
                Notification::MayPoll { member } => self.wake(ctx.now(), rank, member),
                Notification::Committed { member } => {
                    self.timers.set_ranked(ctx.now(), rank, Timer::Step(member as u32))
                }
                Notification::RetryTopicMoved { partition } => self.restart_retry_topic(ctx, broker, rank, partition),
            }
        }
    }

    /// As if the group were stopped, reset and started again.
    pub(super) fn rewind(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, consumer: usize, to: Time) {
        for &index in broker.members(consumer) {
            self.pollers[index].polled.drain(..).for_each(|fetched| fetched.discard(ctx));
            self.timers.set_ranked(ctx.now(), ctx.new_rank(), Timer::Step(index as u32));
        }
        for partition in broker.partitions_of(ctx, consumer).concat() {
            broker.seek(ctx, partition, Seek::Restart(broker.offset_at(partition, to)));
        }
    }
}
