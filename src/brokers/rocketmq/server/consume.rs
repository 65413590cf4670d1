//! The thread pool, the retry ladder, the consume timeout and orderly queues.

use super::{RocketMq, Timer};
use crate::base::time::{NEVER, SECOND, Time};
use crate::brokers::log::member::window;
use crate::brokers::log::{Append, Destination, Fetched};
use crate::brokers::rocketmq::settings::RocketMqGroup;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::Outcome;
use crate::engine::world::World;

/// The seconds before each retry: delay levels 3 to 18. The last repeats.
const LADDER: [u64; 16] = [10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200];
const ORDERLY_PAUSE: Time = SECOND;
/// For so long a thread stays with one orderly queue.
const ORDERLY_TURN: Time = 60 * SECOND;
/// A sweep hands back at most so many messages from the head of each buffer.
const SWEEP_COUNT: usize = 16;

impl RocketMq {
    pub(super) fn feed_threads(&mut self, world: &mut World, index: usize) {
        let client = &mut self.clients[index];
        let (settings, window) = (
            world.scenario.consumers[client.member.consumer].own::<RocketMqGroup>(),
            window(world, client.member.consumer),
        );
        while !client.member.stopping
            && client.member.in_hand.len() < window
            && let Some(fetched) = client.pool.pop_front()
        {
            self.buffers[fetched.partition].running = settings.orderly;
            client.member.hand_over(world, &mut self.log, fetched);
        }
        if !settings.orderly
            && settings.consume_timeout != NEVER
            && !client.member.in_hand.is_empty()
            && !std::mem::replace(&mut client.sweep_set, true)
        {
            let due = client.started + (world.now - client.started + 1).next_multiple_of(settings.consume_timeout);
            self.timers.set(due, Timer::Sweep(index as u32));
        }
    }

    /// Gives an orderly queue's next message its turn, with the thread that it `had`, or else behind the other queues.
    pub(super) fn advance_orderly(&mut self, world: &mut World, queue: usize, had_thread: bool) {
        let buffer = &mut self.buffers[queue];
        let Some(owner) = buffer.owner else { return };
        if !buffer.taken
            && !buffer.moving
            && let Some(fetched) = buffer.in_line.pop_front()
        {
            buffer.taken = true;
            if had_thread && world.now - buffer.held_since < ORDERLY_TURN {
                self.clients[owner].pool.push_front(fetched);
            } else {
                buffer.held_since = NEVER;
                self.clients[owner].pool.push_back(fetched);
            }
        }
        self.feed_threads(world, owner);
    }

    pub(super) fn settle(&mut self, world: &mut World, index: usize, receipt: u32, outcome: Outcome) {
        let client = &mut self.clients[index];
        let Some((fetched, since)) = client.member.in_hand.try_remove(receipt as usize) else { return };
        let was_swept =
            client.swept.iter().position(|&swept| swept == receipt).map(|at| client.swept.swap_remove(at)).is_some();
        let (member, queue) = (&client.member, fetched.partition);
        let (consumer, settings) = (member.consumer, world.scenario.consumers[member.consumer].own::<RocketMqGroup>());
        let counts = !was_swept && fetched.epoch == self.log.partitions[queue].epoch;
        let is_spent = u64::from(fetched.reconsumed) >= settings.max_reconsume_times;
        let mut is_finished = counts;
        match outcome {
            Outcome::Ack => world.recorder.acked(member.worker(&self.log, &fetched), fetched.envelope.message),
            _ if !counts => member.take_back(world, &mut self.log, Fetched { epoch: u32::MAX, ..fetched }),
            Outcome::GiveBack => {
                member.take_back(world, &mut self.log, fetched);
                is_finished = false;
            }
            Outcome::Reject | Outcome::RejectToRetry => {
                member.dead_letter(world, &mut self.log, fetched, Loss::Rejected)
            }
            _ if is_spent => member.dead_letter(world, &mut self.log, fetched, Loss::DeliveryLimit),
            _ if settings.orderly => return self.suspend(world, index, fetched),
            _ => {
                world.recorder.meters.ledger.start_retrying(fetched.envelope.message);
                self.hand_back(world, consumer, fetched, LADDER[usize::from(fetched.reconsumed).min(LADDER.len() - 1)]);
                world.recorder.acked(self.clients[index].member.worker(&self.log, &fetched), fetched.envelope.message);
            }
        }
        if is_finished {
            self.finish(world, consumer, fetched);
        }
        if counts && settings.orderly {
            let buffer = &mut self.buffers[queue];
            (buffer.taken, buffer.running, buffer.held_since) = (false, false, buffer.held_since.min(since));
            self.let_go_if_moving(world, queue);
            self.advance_orderly(world, queue, true);
        }
        self.feed_threads(world, index);
    }

    /// Sends a new copy to the group's retry topic.
    fn hand_back(&mut self, world: &mut World, consumer: usize, fetched: Fetched, seconds: u64) {
        let lane = self.log.partitions[fetched.partition].lane;
        let mut retry_queues = self.groups[consumer].retry_queues.iter().copied();
        let partition =
            retry_queues.find(|&queue| self.log.partitions[queue].lane == lane).expect("each topic has one");
        let to = Destination::RetryQueue { partition, reconsumed: fetched.reconsumed.saturating_add(1) };
        let envelope = fetched.envelope;
        world.recorder.meters.ledger.copy(envelope.message);
        self.log.send_at(
            world.now + seconds * SECOND,
            Append { envelope, to, sender: crate::brokers::log::Sender::Consumer(consumer as u32) },
        );
    }

    /// The message goes back to the head of its queue, and everything behind it waits. No thread does.
    fn suspend(&mut self, world: &mut World, index: usize, fetched: Fetched) {
        let (queue, envelope) = (fetched.partition, fetched.envelope);
        fetched.keep(world);
        world.recorder.meters.ledger.start_retrying(envelope.message);
        self.clients[index].member.take_back(world, &mut self.log, fetched);
        let buffer = &mut self.buffers[queue];
        buffer.running = false;
        buffer.in_line.push_front(Fetched { reconsumed: fetched.reconsumed.saturating_add(1), ..fetched });
        self.timers.set(world.now + ORDERLY_PAUSE, Timer::Resume { queue: queue as u32, epoch: fetched.epoch });
        self.let_go_if_moving(world, queue);
        self.feed_threads(world, index);
    }

    /// Hands back overdue messages from the head of each buffer. Their handlers are not interrupted.
    pub(super) fn sweep(&mut self, world: &mut World, index: usize) {
        let client = &mut self.clients[index];
        client.sweep_set = false;
        let (consumer, settings) =
            (client.member.consumer, world.scenario.consumers[client.member.consumer].own::<RocketMqGroup>());
        let is_overdue = |&(receipt, (fetched, since)): &(usize, &(Fetched, Time))| {
            world.now - since > settings.consume_timeout
                && fetched.epoch == self.log.partitions[fetched.partition].epoch
                && !client.swept.contains(&(receipt as u32))
        };
        let mut overdue: Vec<_> =
            client.member.in_hand.iter().filter(is_overdue).map(|(receipt, held)| (held.0, receipt as u32)).collect();
        overdue.sort_by_key(|(fetched, _)| (fetched.partition, fetched.offset));
        for of_queue in overdue.chunk_by(|a, b| a.0.partition == b.0.partition) {
            for &(fetched, receipt) in of_queue.iter().take(SWEEP_COUNT) {
                if self.buffers[fetched.partition].unfinished.keys().next() != Some(&fetched.offset) {
                    break;
                }
                if u64::from(fetched.reconsumed) >= settings.max_reconsume_times {
                    // The handler keeps its copy, so the one that dies has to enter first.
                    let lane = self.log.partitions[fetched.partition].lane;
                    world.recorder.meters.ledger.copy(fetched.envelope.message);
                    world
                        .recorder
                        .meters
                        .queue(lane, |queue| (queue.entered, queue.unacked) = (queue.entered + 1, queue.unacked + 1));
                    self.clients[index].member.dead_letter(world, &mut self.log, fetched, Loss::DeliveryLimit);
                } else {
                    self.hand_back(world, consumer, fetched, LADDER[0]);
                }
                self.clients[index].swept.push(receipt);
                self.finish(world, consumer, fetched);
            }
        }
        self.feed_threads(world, index);
    }
}
