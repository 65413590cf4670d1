//! Spring Kafka's retry topics. A member has one further thread for each of them.

use super::{KafkaClient, Poller, Timer};
use crate::base::time::Time;
use crate::brokers::kafka::protocol::{KafkaProtocol, RetryTopic};
use crate::brokers::kafka::settings::KafkaGroup;
use crate::brokers::log::{Append, Destination, Seek};
use crate::engine::port::Envelope;
use crate::engine::world::RunContext;

#[derive(Default)]
pub struct RetryPartition {
    topic: RetryTopic,
    number: usize,
    /// Whether a thread has one of its records.
    is_busy: bool,
    /// When its last record is due.
    last_due: Time,
}

impl KafkaClient {
    /// A record keeps its partition's number. One that is not yet due holds up those behind it.
    pub(super) fn retry_later(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl KafkaProtocol,
        index: usize,
        envelope: Envelope,
        wait: Time,
    ) {
        let member = &self.pollers[index].member;
        let (source, settings) = (member.source_of(envelope), &ctx.settings.consumers[member.consumer]);
        let retry = settings.retry.as_ref().expect("only a retry is delayed");
        let topic = (ctx.settings.lanes().all[source.lane].queue, retry.plain_wait(envelope.retries.into()) as Time);
        let number = broker.describe(source.partition).number;
        let number = number.unwrap_or_else(|| self.retry_partitions[&source.partition].number)
            % settings.own::<KafkaGroup>().retry_partitions as usize;
        let partition = broker.retry_partition(ctx, member.consumer, topic, number);
        let state =
            self.retry_partitions.entry(partition).or_insert(RetryPartition { topic, number, ..Default::default() });
        state.last_due = state.last_due.max(ctx.now() + wait.max(broker.round_trip()));
        broker.produce_at(
            state.last_due,
            Append { envelope, to: Destination::Partition(partition), sender: member.sender() },
        );
    }

    pub(super) fn serve_retry_topic(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl KafkaProtocol,
        partition: usize,
    ) {
        let Some(Poller { member: owner, is_paused, .. }) =
            broker.owner(partition).map(|owner| &mut self.pollers[owner])
        else {
            return;
        };
        let RetryPartition { topic, is_busy, .. } = self.retry_partitions[&partition];
        broker.commit(ctx, partition, broker.describe(partition).position - u64::from(is_busy));
        broker.trim(ctx, partition);
        let mut in_hand = owner.in_hand.iter().filter_map(|(_, (held, _))| self.retry_partitions.get(&held.partition));
        let has_thread = !in_hand.any(|other| other.topic == topic);
        if has_thread
            && !is_busy
            && !*is_paused
            && !owner.stopping
            && !owner.closed
            && let Some(fetched) = broker.fetch(ctx, partition)
        {
            self.retry_partitions.entry(partition).or_default().is_busy = true;
            ctx.recorder.threads_borrowed(owner.first_subscription, 1);
            owner.hand_over(ctx, broker, fetched);
        }
    }

    /// The record is not `current` if its partition has moved to another member since it was fetched.
    pub(super) fn finish_retry(
        &mut self,
        ctx: &mut RunContext,
        broker: &impl KafkaProtocol,
        index: usize,
        partition: usize,
        is_current: bool,
    ) {
        ctx.recorder.threads_borrowed(self.pollers[index].member.first_subscription, -1);
        let state = self.retry_partitions.entry(partition).or_default();
        state.is_busy &= !is_current;
        let topic = state.topic;
        // The thread takes its partitions in turn.
        let in_turn = self.retry_partitions.range(partition + 1..).chain(self.retry_partitions.range(..=partition));
        for (&next, _) in in_turn.filter(|(next, state)| state.topic == topic && broker.owner(**next) == Some(index)) {
            self.timers.set_ranked(ctx.now() + broker.round_trip(), ctx.new_rank(), Timer::Retry(next as u32));
        }
    }

    pub(super) fn resume_retry_topics(&mut self, ctx: &mut RunContext, broker: &impl KafkaProtocol, index: usize) {
        for &partition in self.retry_partitions.keys().filter(|&&partition| broker.owner(partition) == Some(index)) {
            self.timers.set_ranked(ctx.now(), ctx.new_rank(), Timer::Retry(partition as u32));
        }
    }

    /// The new owner starts with the record that the last one had.
    pub(super) fn restart_retry_topic(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl KafkaProtocol,
        rank: u64,
        partition: usize,
    ) {
        let was_busy = std::mem::take(&mut self.retry_partitions.entry(partition).or_default().is_busy);
        broker.seek(ctx, partition, Seek::Restart(broker.describe(partition).position - u64::from(was_busy)));
        self.timers.set_ranked(ctx.now(), rank, Timer::Retry(partition as u32));
    }
}
