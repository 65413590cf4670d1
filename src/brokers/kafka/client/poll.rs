//! A member's loop: poll, hand the records to its threads, commit, and poll again.

use super::{KafkaClient, Poller, Timer};
use crate::base::growth::give_back_room;
use crate::base::time::{NEVER, Time};
use crate::brokers::kafka::protocol::{Departure, KafkaProtocol};
use crate::brokers::kafka::settings::Commit;
use crate::brokers::kafka::settings::KafkaGroup;
use crate::brokers::log::member::window;
use crate::brokers::log::{Fetched, Seek};
use crate::engine::metrics::ThreadState;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Control, Notice, Settlement};
use crate::engine::world::RunContext;
use crate::scenario::Via;

impl KafkaClient {
    /// Does whatever the member can do next.
    pub(super) fn step(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, index: usize) {
        let poller = &mut self.pollers[index];
        if poller.member.closed {
            return;
        }
        if poller.member.stopping && poller.polled_at.is_none() {
            if !std::mem::replace(&mut poller.is_drained, true) {
                ctx.notify(Notice::Drained { subscription: poller.member.first_subscription });
            }
            return;
        }
        if ctx.now() < poller.paused_until {
            return;
        }
        poller.member.waits(ctx, ThreadState::Committing, broker.is_committing(index));
        if broker.is_committing(index) {
            return;
        }
        if poller.polled_at.is_none() {
            self.poll(ctx, broker, index);
        }
        let poller = &mut self.pollers[index];
        let window = window(ctx, poller.member.consumer);
        while poller.working < window
            && let Some(mut fetched) = poller.polled.pop_front()
        {
            if let Some(&seeks) = poller.seeks.get(&(fetched.partition, fetched.offset)) {
                fetched.envelope.retries = seeks;
            }
            poller.working += 1;
            poller.member.hand_over(ctx, broker, fetched);
        }
        if poller.working == 0 && poller.polled_at.take().is_some() {
            poller.member.waits(ctx, ThreadState::Polling, false);
            give_back_room(&mut poller.polled);
            let commit = ctx.settings.consumers[poller.member.consumer].own::<KafkaGroup>().commit;
            if matches!(commit, Commit::Batch | Commit::Record) {
                broker.commit_positions(ctx, index);
            }
            let is_free = matches!(commit, Commit::Auto | Commit::Record);
            self.pause(ctx, ctx.now() + if is_free { 0 } else { broker.round_trip() }, index);
        }
    }

    fn pause(&mut self, ctx: &mut RunContext, until: Time, index: usize) {
        self.pollers[index].paused_until = until;
        self.pollers[index].member.waits(ctx, ThreadState::Committing, true);
        self.timers.set_ranked(until, ctx.new_rank(), Timer::Step(index as u32));
    }

    fn poll(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, index: usize) {
        if !broker.is_up() {
            return;
        }
        let settings = ctx.settings.consumers[self.pollers[index].member.consumer].own::<KafkaGroup>();
        // Only an automatic commit does not wait for its answer.
        if settings.commit != Commit::Auto && !broker.takes_commits(ctx, self.pollers[index].member.consumer) {
            return self.pollers[index].member.waits(ctx, ThreadState::Committing, true);
        }
        if settings.commit == Commit::Auto && ctx.now() >= self.pollers[index].next_auto_commit {
            broker.commit_positions(ctx, index);
            self.pollers[index].next_auto_commit = (ctx.now() + 1).next_multiple_of(settings.auto_commit_interval);
        }
        broker.follow_group(ctx, index);
        self.read_notifications(ctx, broker);
        self.fetch(ctx, broker, index);
        let poller = &mut self.pollers[index];
        if poller.polled.is_empty() {
            let has_uncommitted =
                |&partition: &usize| broker.describe(partition).committed < broker.describe(partition).position;
            if poller.commit_planned < poller.next_auto_commit && broker.assignment(index).iter().any(has_uncommitted) {
                poller.commit_planned = poller.next_auto_commit;
                self.timers.set_ranked(poller.next_auto_commit, ctx.new_rank(), Timer::Step(index as u32));
            }
            return;
        }
        poller.polled_at = Some(ctx.now());
        poller.member.waits(ctx, ThreadState::Polling, true);
        if !std::mem::replace(&mut poller.watched, true) && settings.max_poll_interval != NEVER {
            self.timers.set_ranked(
                ctx.now() + settings.max_poll_interval,
                ctx.new_rank(),
                Timer::Overdue(index as u32),
            );
        }
        if settings.commit == Commit::Before {
            broker.commit_positions(ctx, index);
        }
    }

    fn fetch(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, index: usize) {
        let poller = &mut self.pollers[index];
        let settings = ctx.settings.consumers[poller.member.consumer].own::<KafkaGroup>();
        poller.seeks.retain(|&(partition, offset), _| offset >= broker.describe(partition).position);
        for turn in 0..broker.assignment(index).len() {
            let partition = broker.assignment(index)[turn];
            let offsets = broker.describe(partition);
            if offsets.position < offsets.start {
                let offset = if settings.resets_to_latest { offsets.end } else { offsets.start };
                broker.seek(ctx, partition, Seek::Reset(offset));
            }
            broker.trim(ctx, partition);
        }
        let most = if poller.is_paused { 0 } else { settings.max_poll_records as usize };
        broker.poll(ctx, index, most, &mut poller.polled);
    }

    pub(super) fn settle(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl KafkaProtocol,
        index: usize,
        receipt: u32,
        outcome: Settlement,
    ) {
        let Poller { member, seeks, .. } = &mut self.pollers[index];
        let Some((fetched, _)) = member.in_hand.try_remove(receipt as usize) else { return };
        let (consumer, partition) = (member.consumer, broker.describe(fetched.partition));
        let (is_current, is_retry) = (fetched.epoch == partition.epoch, partition.number.is_none());
        let seeks_back = !matches!(outcome, Settlement::Ack | Settlement::Reject);
        let record = (fetched.partition, fetched.offset);
        match outcome {
            Settlement::RejectToRetry => _ = seeks.insert(record, fetched.envelope.retries.saturating_add(1)),
            Settlement::Nack | Settlement::Requeue => _ = seeks.remove(&record),
            Settlement::Ack | Settlement::Reject | Settlement::GiveBack => {}
        }
        match outcome {
            Settlement::Ack => ctx.recorder.acked(member.worker(&fetched), fetched.envelope.message),
            _ if seeks_back => member.take_back(ctx, broker, fetched),
            _ => member.dead_letter(ctx, broker, fetched, Loss::Rejected),
        }
        if seeks_back && is_current {
            self.seek_back(ctx, broker, fetched);
        }
        if is_retry {
            return self.finish_retry(ctx, broker, index, fetched.partition, is_current);
        }
        self.pollers[index].working -= 1;
        // Spring's error handler also seeks to the rest of the poll when it gives a record up.
        let retry = ctx.settings.consumers[consumer].retry.as_ref();
        if seeks_back || (outcome == Settlement::Reject && retry.is_some_and(|retry| retry.via == Via::Seek)) {
            self.put_back_polled(ctx, broker, index);
        }
        if !seeks_back && is_current && ctx.settings.consumers[consumer].own::<KafkaGroup>().commit == Commit::Record {
            self.commit_record(ctx, broker, index, fetched);
            return self.pause(ctx, ctx.now() + broker.round_trip(), index);
        }
        self.step(ctx, broker, index);
    }

    fn commit_record(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, index: usize, fetched: Fetched) {
        let poller = &self.pollers[index];
        let unfinished = poller.member.in_hand.iter().map(|(_, (other, _))| other).chain(poller.polled.front());
        let position = broker.describe(fetched.partition).position;
        let offsets = unfinished.filter(|other| other.partition == fetched.partition).map(|other| other.offset);
        broker.commit(ctx, fetched.partition, offsets.fold(position, u64::min));
    }

    fn seek_back(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, fetched: Fetched) {
        broker.seek(ctx, fetched.partition, Seek::Back(fetched.offset));
        broker.commit(ctx, fetched.partition, broker.describe(fetched.partition).committed.min(fetched.offset));
    }

    /// Seeks back to the records of this poll that no thread has had.
    fn put_back_polled(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, index: usize) {
        while let Some(fetched) = self.pollers[index].polled.pop_front() {
            let partition = broker.describe(fetched.partition);
            if fetched.epoch == partition.epoch && fetched.offset < partition.position {
                self.seek_back(ctx, broker, fetched);
            }
            fetched.discard(ctx);
        }
    }

    pub(super) fn control(
        &mut self,
        ctx: &mut RunContext,
        broker: &mut impl KafkaProtocol,
        index: usize,
        control: Control,
    ) {
        let poller = &mut self.pollers[index];
        match control {
            Control::Drain => poller.member.stopping = true,
            Control::Resume => {
                poller.is_paused = false;
                self.resume_retry_topics(ctx, broker, index);
            }
            Control::Pause => {
                poller.is_paused = true;
                self.put_back_polled(ctx, broker, index);
            }
        }
        self.step(ctx, broker, index);
    }

    /// The heartbeat thread leaves the group, and the handler runs on with the rest of its records.
    pub(super) fn check_poll_interval(&mut self, ctx: &mut RunContext, broker: &mut impl KafkaProtocol, index: usize) {
        let poller = &mut self.pollers[index];
        let interval = ctx.settings.consumers[poller.member.consumer].own::<KafkaGroup>().max_poll_interval;
        let deadline =
            poller.polled_at.map(|polled_at| polled_at.saturating_add(interval)).filter(|_| !poller.member.closed);
        poller.watched = deadline.is_some_and(|deadline| deadline > ctx.now());
        match deadline {
            Some(NEVER) => {}
            Some(deadline) if poller.watched => {
                self.timers.set_ranked(deadline, ctx.new_rank(), Timer::Overdue(index as u32))
            }
            Some(_) => {
                broker.leave(ctx, index, Departure::PollTimeout);
                self.read_notifications(ctx, broker);
            }
            None => {}
        }
    }
}
