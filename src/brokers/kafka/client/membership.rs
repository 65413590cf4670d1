//! A member's side of joining, leaving and rebalancing.

use super::{KafkaClient, Poller, Timer};
use crate::base::time::Time;
use crate::brokers::kafka::protocol::{Departure, KafkaProtocol, Notification};
use crate::brokers::kafka::settings::{Assignor, KafkaGroup};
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
            turn: 0,
            paused_until: 0,
            next_auto_commit: 0,
            commit_planned: 0,
            has_sought: false,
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
        let is_graceful = poller.member.stopping && poller.member.in_hand.is_empty();
        let retry_threads = poller.member.in_hand.len() - poller.working;
        ctx.recorder.threads_borrowed(poller.member.first_subscription, -(retry_threads as i32));
        poller.member.take_back_all(ctx, broker);
        std::mem::take(&mut poller.polled).into_iter().for_each(|fetched| fetched.discard(ctx));
        if is_graceful {
            self.commit_positions(ctx, broker, index);
        }
        broker.leave(ctx, index, if is_graceful { Departure::Closed } else { Departure::Crashed });
        self.read_notifications(ctx, broker);
    }

    /// What a member does about its group on entering a poll. It commits before it gives up any partition.
    pub(super) fn follow_group(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, index: usize) {
        let must_revoke = broker.check_in(ctx, index);
        if must_revoke {
            self.commit_positions(ctx, broker, index);
            broker.revoke_moved(ctx, index);
        }
        if broker.must_join(index, must_revoke) {
            let assignor = ctx.settings.consumers[self.pollers[index].member.consumer].own::<KafkaGroup>().assignor;
            let is_eager = assignor != Assignor::CooperativeSticky;
            if is_eager {
                self.commit_positions(ctx, broker, index);
            }
            broker.join(ctx, index, is_eager);
        }
        self.read_notifications(ctx, broker);
    }

    pub(super) fn read_notifications(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol) {
        while let Some((rank, notification)) = broker.next_notification() {
            match notification {
                Notification::GroupChanged { member } => self.wake(ctx.now(), rank, member),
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
