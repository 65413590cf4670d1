//! A member's loop: poll, hand the records to its threads, commit, and poll again.

use super::{Kafka, Poller, Standing, Timer};
use crate::base::growth::give_back_room;
use crate::base::time::{NEVER, SECOND, Time};
use crate::brokers::kafka::settings::Commit;
use crate::brokers::kafka::settings::KafkaGroup;
use crate::brokers::log::Fetched;
use crate::brokers::log::member::window;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::Outcome;
use crate::engine::world::World;

const AUTO_COMMIT_INTERVAL: Time = 5 * SECOND;

impl Kafka {
    /// Does whatever the member can do next.
    pub(super) fn step(&mut self, world: &mut World, index: usize) {
        let poller = &mut self.pollers[index];
        if world.now < poller.paused_until || poller.member.closed || poller.member.stopping {
            return;
        }
        if poller.polled_at.is_none() {
            self.poll(world, index);
        }
        let poller = &mut self.pollers[index];
        let window = window(world, poller.member.consumer);
        while poller.working < window
            && let Some(mut fetched) = poller.polled.pop_front()
        {
            if let Some(&seeks) = poller.seeks.get(&(fetched.partition, fetched.offset)) {
                fetched.envelope.retries = seeks;
            }
            poller.working += 1;
            poller.member.hand_over(world, &mut self.log, fetched);
        }
        if poller.working == 0 && poller.polled_at.take().is_some() {
            give_back_room(&mut poller.polled);
            let commit = world.scenario.consumers[poller.member.consumer].own::<KafkaGroup>().commit;
            if matches!(commit, Commit::Batch | Commit::Record) {
                self.commit_positions(world, index);
            }
            // The next records have been fetched ahead, so only a commit, or a seek, costs a round trip.
            let is_free =
                matches!(commit, Commit::Auto | Commit::Record) && !std::mem::take(&mut self.pollers[index].has_sought);
            self.pause(world.now + if is_free { 0 } else { world.scenario.broker.rtt }, index);
        }
    }

    fn pause(&mut self, until: Time, index: usize) {
        self.pollers[index].paused_until = until;
        self.timers.set(until, Timer::Step(index as u32));
    }

    pub(super) fn commit_positions(&mut self, world: &mut World, index: usize) {
        for &partition in &self.pollers[index].partitions {
            let partition = &mut self.log.partitions[partition];
            partition.commit(world, partition.position);
        }
    }

    fn poll(&mut self, world: &mut World, index: usize) {
        if self.log.restarts > 0 {
            return;
        }
        let settings = world.scenario.consumers[self.pollers[index].member.consumer].own::<KafkaGroup>();
        if settings.commit == Commit::Auto && world.now >= self.pollers[index].next_auto_commit {
            self.commit_positions(world, index);
            self.pollers[index].next_auto_commit = (world.now + 1).next_multiple_of(AUTO_COMMIT_INTERVAL);
        }
        self.follow_group(world, index);
        self.fetch(world, index);
        let poller = &mut self.pollers[index];
        if poller.polled.is_empty() {
            let has_uncommitted =
                |&partition: &usize| self.log.partitions[partition].committed < self.log.partitions[partition].position;
            if poller.commit_planned < poller.next_auto_commit && poller.partitions.iter().any(has_uncommitted) {
                poller.commit_planned = poller.next_auto_commit;
                self.timers.set(poller.next_auto_commit, Timer::Step(index as u32));
            }
            return;
        }
        poller.polled_at = Some(world.now);
        if !std::mem::replace(&mut poller.watched, true) && settings.max_poll_interval != NEVER {
            self.timers.set(world.now + settings.max_poll_interval, Timer::Overdue(index as u32));
        }
        if settings.commit == Commit::Before {
            self.commit_positions(world, index);
        }
    }

    /// One partition is drained before the next, and the next poll starts one further on.
    fn fetch(&mut self, world: &mut World, index: usize) {
        let poller = &mut self.pollers[index];
        let settings = world.scenario.consumers[poller.member.consumer].own::<KafkaGroup>();
        poller.seeks.retain(|&(partition, offset), _| offset >= self.log.partitions[partition].position);
        for _ in 0..poller.partitions.len() {
            poller.turn = (poller.turn + 1) % poller.partitions.len();
            let number = poller.partitions[poller.turn];
            let partition = &mut self.log.partitions[number];
            if partition.position < partition.start() {
                partition.restart_at(
                    world,
                    if settings.resets_to_latest { partition.end() } else { partition.start() },
                    partition.deleted_by,
                );
            }
            partition.trim(world);
            let room = settings.max_poll_records as usize - poller.polled.len();
            poller.polled.extend(std::iter::from_fn(|| partition.fetch(world, number)).take(room));
            if poller.polled.len() == settings.max_poll_records as usize {
                return;
            }
        }
    }

    pub(super) fn serve_retry_topic(&mut self, world: &mut World, number: usize) {
        let (claim, partition) = (&mut self.claims[number], &mut self.log.partitions[number]);
        let Some(owner) = claim.owner.map(|owner| &mut self.pollers[owner].member) else { return };
        partition.commit(world, partition.position - u64::from(claim.in_hand));
        partition.trim(world);
        if !claim.in_hand
            && !owner.stopping
            && !owner.closed
            && let Some(fetched) = partition.fetch(world, number)
        {
            claim.in_hand = true;
            world.recorder.meters.consumers[owner.consumer].threads.add(1, world.now);
            owner.hand_over(world, &mut self.log, fetched);
        }
    }

    pub(super) fn settle(&mut self, world: &mut World, index: usize, receipt: u32, outcome: Outcome) {
        let Poller { member, seeks, .. } = &mut self.pollers[index];
        let Some((fetched, _)) = member.in_hand.try_remove(receipt as usize) else { return };
        let (consumer, partition) = (member.consumer, &self.log.partitions[fetched.partition]);
        let (is_current, is_retry) = (fetched.epoch == partition.epoch, partition.number.is_none());
        let seeks_back = !matches!(outcome, Outcome::Ack | Outcome::Reject);
        let record = (fetched.partition, fetched.offset);
        match outcome {
            Outcome::RejectToRetry => _ = seeks.insert(record, fetched.envelope.retries.saturating_add(1)),
            Outcome::Nack | Outcome::Requeue => _ = seeks.remove(&record),
            Outcome::Ack | Outcome::Reject | Outcome::GiveBack => {}
        }
        match outcome {
            Outcome::Ack => world.recorder.acked(member.worker(&self.log, &fetched), fetched.envelope.message),
            _ if seeks_back => member.take_back(world, &mut self.log, fetched),
            _ => member.dead_letter(world, &mut self.log, fetched, Loss::Rejected),
        }
        if seeks_back && is_current {
            self.seek_back(world, fetched);
        }
        if is_retry {
            world.recorder.meters.consumers[consumer].threads.add(-1, world.now);
            self.claims[fetched.partition].in_hand &= !is_current;
            self.timers.set(world.now + world.scenario.broker.rtt, Timer::Retry(fetched.partition as u32));
            return;
        }
        self.pollers[index].working -= 1;
        if seeks_back {
            self.put_back_polled(world, index);
            self.pollers[index].has_sought = true;
        } else if is_current && world.scenario.consumers[consumer].own::<KafkaGroup>().commit == Commit::Record {
            self.commit_record(world, index, fetched);
            return self.pause(world.now + world.scenario.broker.rtt, index);
        }
        self.step(world, index);
    }

    fn commit_record(&mut self, world: &mut World, index: usize, fetched: Fetched) {
        let poller = &self.pollers[index];
        let unfinished = poller.member.in_hand.iter().map(|(_, (other, _))| other).chain(poller.polled.front());
        let partition = &mut self.log.partitions[fetched.partition];
        let offsets = unfinished.filter(|other| other.partition == fetched.partition).map(|other| other.offset);
        partition.commit(world, offsets.fold(partition.position, u64::min));
    }

    fn seek_back(&mut self, world: &mut World, fetched: Fetched) {
        let partition = &mut self.log.partitions[fetched.partition];
        partition.seek_back(world, fetched.offset);
        partition.commit(world, partition.committed.min(fetched.offset));
    }

    /// Seeks back to the records of this poll that no thread has had.
    fn put_back_polled(&mut self, world: &mut World, index: usize) {
        while let Some(fetched) = self.pollers[index].polled.pop_front() {
            let partition = &self.log.partitions[fetched.partition];
            if fetched.epoch == partition.epoch && fetched.offset < partition.position {
                self.seek_back(world, fetched);
            }
            fetched.discard(world);
        }
    }

    pub(super) fn stop_polling(&mut self, world: &mut World, index: usize) {
        self.pollers[index].member.stopping = true;
        self.put_back_polled(world, index);
    }

    /// The heartbeat thread leaves the group, and the handler runs on with the rest of its records.
    pub(super) fn check_poll_interval(&mut self, world: &mut World, index: usize) {
        let poller = &mut self.pollers[index];
        let interval = world.scenario.consumers[poller.member.consumer].own::<KafkaGroup>().max_poll_interval;
        let deadline =
            poller.polled_at.map(|polled_at| polled_at.saturating_add(interval)).filter(|_| !poller.member.closed);
        poller.watched = deadline.is_some_and(|deadline| deadline > world.now);
        match deadline {
            Some(NEVER) => {}
            Some(deadline) if poller.watched => _ = self.timers.set(deadline, Timer::Overdue(index as u32)),
            Some(_) => {
                world.recorder.meters.consumers[poller.member.consumer].evictions += 1;
                self.remove(world, index, Standing::Evicted);
            }
            None => {}
        }
    }
}
