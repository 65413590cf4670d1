//! Spring Kafka's retry topics, each of which has one partition and a thread of its own.

use super::{KafkaClient, Timer};
use crate::base::time::Time;
use crate::brokers::kafka::protocol::KafkaProtocol;
use crate::brokers::log::{Append, Destination, Seek};
use crate::engine::port::Envelope;
use crate::engine::world::RunContext;

#[derive(Default)]
pub struct RetryTopic {
    /// Whether its thread has a record.
    is_busy: bool,
    /// When its last record is due.
    last_due: Time,
}

impl KafkaClient {
    /// A record that is not yet due holds up those behind it.
    pub(super) fn retry_later(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl KafkaProtocol,
        index: usize,
        envelope: Envelope,
        wait: Time,
    ) {
        let member = &self.pollers[index].member;
        let queue = ctx.settings.lanes().all[member.source_of(envelope).lane].queue;
        let retry = ctx.settings.consumers[member.consumer].retry.as_ref().expect("only a retry is delayed");
        let partition =
            broker.retry_topic(ctx, member.consumer, queue, retry.plain_wait(envelope.retries.into()) as Time);
        let topic = self.retry_topics.entry(partition).or_default();
        topic.last_due = topic.last_due.max(ctx.now() + wait.max(broker.round_trip()));
        broker.produce_at(
            topic.last_due,
            Append { envelope, to: Destination::Partition(partition), sender: member.sender() },
        );
    }

    pub(super) fn serve_retry_topic(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl KafkaProtocol,
        partition: usize,
    ) {
        let Some(owner) = broker.owner(partition).map(|owner| &mut self.pollers[owner].member) else { return };
        let topic = self.retry_topics.entry(partition).or_default();
        broker.commit(ctx, partition, broker.describe(partition).position - u64::from(topic.is_busy));
        broker.trim(ctx, partition);
        if !topic.is_busy
            && !owner.stopping
            && !owner.closed
            && let Some(fetched) = broker.fetch(ctx, partition)
        {
            topic.is_busy = true;
            ctx.recorder.threads_borrowed(owner.first_subscription, 1);
            owner.hand_over(ctx, broker, fetched);
        }
    }

    /// The record is not `current` if the topic has moved to another member since it was fetched.
    pub(super) fn finish_retry(
        &mut self,
        ctx: &mut RunContext,
        broker: &impl KafkaProtocol,
        index: usize,
        partition: usize,
        is_current: bool,
    ) {
        ctx.recorder.threads_borrowed(self.pollers[index].member.first_subscription, -1);
        self.retry_topics.entry(partition).or_default().is_busy &= !is_current;
        self.timers.set_ranked(ctx.now() + broker.round_trip(), ctx.new_rank(), Timer::Retry(partition as u32));
    }

    /// The new owner starts with the record that the last one had.
    pub(super) fn restart_retry_topic(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl KafkaProtocol,
        rank: u64,
        partition: usize,
    ) {
        let was_busy = std::mem::take(&mut self.retry_topics.entry(partition).or_default().is_busy);
        broker.seek(ctx, partition, Seek::Restart(broker.describe(partition).position - u64::from(was_busy)));
        self.timers.set_ranked(ctx.now(), rank, Timer::Retry(partition as u32));
    }
}
