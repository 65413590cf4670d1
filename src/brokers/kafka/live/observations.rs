//! Brings the copy of the log, and of the groups, up to date with what the real clients have seen.

use super::mirror::Mirror;
use super::{Observation, TopicPartition};
use crate::brokers::kafka::protocol::Notification;
use crate::brokers::kafka::settings::KafkaGroup;
use crate::brokers::log::{Destination, LogProtocol, Seek};
use crate::engine::live::Incident;
use crate::engine::metrics::ThreadState;
use crate::engine::world::RunContext;

impl Mirror<'_> {
    pub fn record(&mut self, ctx: &mut RunContext, observation: Observation) -> Option<Incident> {
        match observation {
            Observation::Written { ticket, offset } => self.write(ctx, ticket, offset),
            Observation::Assigned { member, partitions, is_initial } => {
                for place in partitions {
                    let partition = self.partition_of(ctx, member, place);
                    self.take_away(ctx, partition);
                    self.places[partition].1 = Some(member);
                    self.members[member].partitions.push(partition);
                }
                self.review(ctx, self.members[member].consumer, is_initial);
            }
            Observation::Revoked { member, partitions, is_initial } => {
                for place in partitions {
                    let partition = self.partition_of(ctx, member, place);
                    if self.places[partition].1 == Some(member) {
                        self.take_away(ctx, partition);
                    }
                }
                self.review(ctx, self.members[member].consumer, is_initial);
                self.notifications.push_back((ctx.new_rank(), Notification::MayPoll { member }));
            }
            Observation::Polled { member, records } => {
                let records =
                    records.into_iter().map(|(place, offset)| (self.partition_of(ctx, member, place), offset));
                let records = Vec::from_iter(records.filter(|record| self.places[record.0].1 == Some(member)));
                self.members[member].polled.extend(records);
                self.members[member].polling = None;
                self.notifications.push_back((ctx.new_rank(), Notification::MayPoll { member }));
            }
            Observation::Committed { member, offsets, was_asked } => {
                for (place, offset) in offsets {
                    self.log.commit(ctx, self.partition_of(ctx, member, place), offset);
                }
                self.members[member].commits_awaited -= usize::from(was_asked);
                self.notifications.push_back((ctx.new_rank(), Notification::Committed { member }));
            }
            Observation::Evicted { member } => ctx.recorder.evicted(self.members[member].consumer),
            Observation::Incident(incident) => return Some(incident),
        }
        None
    }

    fn write(&mut self, ctx: &mut RunContext, ticket: usize, offset: u64) {
        let Destination::Topic { topic, number: Some(number) } = self.unwritten[ticket].to else {
            unreachable!("`produce` has picked its partition");
        };
        let (end, early) = self.ends.entry((topic, number)).or_default();
        let mut next = if offset == *end { Some(ticket) } else { early.insert(offset, ticket).and(None) };
        while let Some(ticket) = next {
            self.log.node.arrive(ctx, self.unwritten.remove(ticket));
            *end += 1;
            next = early.remove(end);
        }
        self.send_unsent(ctx);
    }

    fn partition_of(&self, ctx: &RunContext, member: usize, (topic, number): TopicPartition) -> usize {
        let consumer = self.members[member].consumer;
        let source =
            ctx.settings.consumers[consumer].from.iter().position(|&queue| ctx.settings.topic_of(queue) == topic);
        source.and_then(|source| self.log.node.read_by(ctx, consumer).nth(source)).expect("it reads this topic")[number]
    }

    /// Its next owner starts at the committed offset.
    fn take_away(&mut self, ctx: &mut RunContext, partition: usize) {
        if let Some(owner) = self.places[partition].1.take() {
            self.members[owner].partitions.retain(|&other| other != partition);
            self.members[owner].polled.retain(|record| record.0 != partition);
            self.log.seek(ctx, partition, Seek::Restart(self.log.describe(partition).committed));
        }
    }

    /// A client sees a rebalance only as partitions that are without a living owner for a while.
    pub fn review(&mut self, ctx: &mut RunContext, consumer: usize, is_initial: bool) {
        let is_owned =
            |&partition: &usize| self.places[partition].1.is_some_and(|it| self.members[it].requests.is_some());
        let is_settled = self.log.node.read_by(ctx, consumer).flatten().all(is_owned);
        let mut has_rebalanced = std::mem::replace(&mut self.is_settled[consumer], is_settled) && !is_settled;
        // A static member that is back in time gets its own partitions again, with no rebalance.
        if ctx.settings.consumers[consumer].own::<KafkaGroup>().is_static {
            let owners =
                self.log.node.read_by(ctx, consumer).flatten().filter_map(|&partition| self.places[partition].1);
            let owners = Vec::from_iter(owners.map(|member| self.members[member].instance));
            has_rebalanced =
                is_settled && std::mem::replace(&mut self.settled_owners[consumer], owners.clone()) != owners;
        }
        if has_rebalanced && !is_initial {
            ctx.recorder.rebalanced(consumer);
        }
        ctx.recorder.group_unsettled(consumer, !is_settled);
        for member in self.groups[consumer].iter().map(|&index| &self.members[index]) {
            ctx.recorder.subscriber_waits(member.subscription, ThreadState::Unassigned, member.partitions.is_empty());
        }
    }
}
