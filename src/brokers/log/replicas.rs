//! What the loss of a node does to the partitions that it leads or follows. `docs/clusters.md` has the measurements.

use super::{Acks, Append, Destination, Log, LogProducer, Sender};
use crate::base::time::{MILLISECOND, SECOND, Time};
use crate::engine::world::RunContext;
use crate::scenario::{NodeFailure, NodeFault};

/// A controlled shutdown hands its partitions over in this time.
const HANDOVER: Time = 300 * MILLISECOND;
/// `broker.session.timeout.ms` from the last heartbeat, as measured.
const SESSION: Time = 8300 * MILLISECOND;
/// The clients' `request.timeout.ms`.
const REQUEST_TIMEOUT: Time = 30 * SECOND;

/// What is known of a node while it is lost.
#[derive(Clone, Copy)]
pub struct Fault {
    how: NodeFault,
    /// How many events keep it so.
    events: u32,
    /// Until then it takes records that its followers never get.
    loses_until: Time,
    /// `None` once the controller has taken it out of the replicas that are in sync.
    noticed_at: Option<Time>,
    /// `None` once its clients have gone to the new leaders.
    clients_leave_at: Option<Time>,
}

#[derive(Clone, Copy)]
pub enum Availability {
    Open,
    /// The leader takes records, but no reader sees them, and `acks = "all"` is not answered.
    Unreplicated,
    /// Its clients still turn to a leader that is lost.
    LeaderLost(Fault),
    Offline,
}

impl Availability {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open)
    }

    pub fn has_leader(self) -> bool {
        matches!(self, Self::Open | Self::Unreplicated)
    }
}

/// What becomes of a record that is sent now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reception {
    Written,
    /// Its send is done, and it becomes visible once it has been copied.
    Hidden,
    /// It stays with its sender.
    Waits,
    /// Its send is done, but no node keeps it.
    Lost,
}

impl Log {
    /// Returns the times at which [`Self::review_nodes`] is due.
    pub fn fail_node(&mut self, ctx: &RunContext, NodeFailure { node, how }: NodeFailure) -> [Time; 2] {
        let (notice, leave, loses) = match how {
            NodeFault::Stop => (HANDOVER, HANDOVER, HANDOVER),
            NodeFault::Kill => (SESSION, SESSION, ctx.settings.broker.rtt),
            NodeFault::Freeze => (SESSION, REQUEST_TIMEOUT, 0),
        };
        let [notice, leave, loses_until] = [notice, leave, loses].map(|span| ctx.now() + span);
        let new = Fault { how, events: 0, loses_until, noticed_at: Some(notice), clients_leave_at: Some(leave) };
        self.faults.entry(node).or_insert(new).events += 1;
        [notice, leave]
    }

    pub fn has_lost_nodes(&self) -> bool {
        !self.faults.is_empty()
    }

    pub fn restore_node(&mut self, node: usize) {
        self.faults.entry(node).and_modify(|fault| fault.events -= 1);
        self.faults.retain(|_, fault| fault.events > 0);
    }

    /// Does whatever has fallen due, and writes what can now be written.
    pub fn review_nodes(&mut self, ctx: &mut RunContext) {
        for due in self.faults.values_mut().flat_map(|fault| [&mut fault.noticed_at, &mut fault.clients_leave_at]) {
            due.take_if(|due| *due <= ctx.now());
        }
        for queue in 0..self.of_queue.len() {
            let topic = ctx.settings.topic_of(queue);
            let is_stopped =
                (0..self.of_queue[queue].len()).any(|number| !self.availability(ctx, topic, number).is_open());
            ctx.recorder.unavailable(ctx.settings.lanes().of(queue).start, is_stopped);
        }
        self.flush_buffered(ctx);
    }

    fn availability(&self, ctx: &RunContext, topic: usize, number: usize) -> Availability {
        let topic = &ctx.settings.topics[topic];
        self.availability_on(ctx, topic.node + number, topic.replicas, topic.min_insync_replicas)
    }

    /// Of a partition whose replicas are on the nodes in turn from `first`. The first that is left leads it.
    pub fn availability_on(&self, ctx: &RunContext, first: usize, replicas: usize, least: usize) -> Availability {
        let faults = (first..first + replicas).map(|node| self.faults.get(&(node % ctx.settings.broker.nodes)));
        let is_waited_for = faults.clone().flatten().any(|fault| fault.noticed_at.is_some());
        match faults.clone().find(|fault| fault.is_none_or(|fault| fault.clients_leave_at.is_some())) {
            None => Availability::Offline,
            Some(Some(&fault)) => Availability::LeaderLost(fault),
            Some(None) if is_waited_for || faults.filter(Option::is_none).count() < least => Availability::Unreplicated,
            Some(None) => Availability::Open,
        }
    }

    pub fn can_fetch(&self, ctx: &RunContext, partition: usize) -> bool {
        let partition = &self.partitions[partition];
        let topic = || ctx.settings.queue_of(partition.lane).topic;
        self.faults.is_empty()
            || topic()
                .zip(partition.number)
                .is_none_or(|(topic, number)| self.availability(ctx, topic, number).has_leader())
    }

    /// While a node is lost, a record's partition decides what becomes of it. One with no key avoids those that are offline.
    pub(super) fn fix_partition(&mut self, ctx: &RunContext, append: &mut Append) {
        let Destination::Topic { topic, number } = &mut append.to else { return };
        let partitions = ctx.settings.topics[*topic].partitions;
        if self.faults.is_empty() || number.is_some_and(|number| (number as u64) < partitions) {
            return;
        }
        for _ in 0..16 {
            let chosen = *number.insert(self.choose_partition(ctx, *topic, append.envelope, append.sender));
            if !matches!(self.availability(ctx, *topic, chosen), Availability::Offline) {
                return;
            }
            self.cursors.entry((append.sender, *topic)).or_default().bytes_left = 0;
        }
    }

    pub(super) fn reception(&self, ctx: &RunContext, append: &Append) -> Reception {
        let (Destination::Topic { topic, number: Some(number) }, false) = (append.to, self.faults.is_empty()) else {
            return if self.restarts > 0 { Reception::Waits } else { Reception::Written };
        };
        let acks = match append.sender {
            Sender::Producer(index) => ctx.settings.producers[index as usize].own.or_default::<LogProducer>().acks,
            Sender::Consumer(_) | Sender::Replay => Acks::All,
        };
        let has_followers = ctx.settings.topics[topic].replicas > 1;
        match (self.availability(ctx, topic, number), acks) {
            (Availability::Open, _) => Reception::Written,
            (_, Acks::All) => Reception::Waits,
            (Availability::Unreplicated, _) => Reception::Hidden,
            (Availability::LeaderLost(fault), _) if has_followers && ctx.now() < fault.loses_until => Reception::Lost,
            (Availability::LeaderLost(Fault { how: NodeFault::Freeze, .. }), Acks::Nobody) => Reception::Lost,
            _ => Reception::Waits,
        }
    }
}
