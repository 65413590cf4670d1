//! Members with a `group.instance.id`. One that goes away keeps its partitions for the next member with that id.

use super::{Kafka, MemberState};
use crate::brokers::kafka::protocol::Departure;
use crate::brokers::kafka::settings::Assignor;
use crate::engine::metrics::ThreadState;
use crate::engine::metrics::ledger::Loss;
use crate::engine::world::RunContext;

impl Kafka {
    /// Says whether a new member's id is one that the group knows, so that it does not join as a stranger.
    pub(super) fn follow_predecessor(&mut self, ctx: &mut RunContext, index: usize) -> bool {
        let member = &self.members[index];
        let mut known = self.groups[member.consumer].members.iter().copied();
        let is_static = self.settings_of(ctx, index).is_static;
        let Some(old) = is_static.then(|| known.find(|&old| self.members[old].instance == member.instance)).flatten()
        else {
            return false;
        };
        ctx.recorder.subscriber_waits(member.subscription, ThreadState::Rebalancing, true);
        (self.members[index].state, self.members[old].successor) = (MemberState::Standby, Some(index));
        self.replace_if_away(ctx, old);
        true
    }

    pub(super) fn take_successor(&mut self, old: usize) -> Option<usize> {
        self.members[old].successor.take().filter(|&new| self.members[new].state == MemberState::Standby)
    }

    /// Under `uniform`, an id is free only if its member has said goodbye.
    pub(super) fn replace_if_away(&mut self, ctx: &mut RunContext, old: usize) {
        let is_free = match self.members[old].absence {
            Some((Departure::Closed, _)) => true,
            Some((Departure::Crashed, _)) => self.settings_of(ctx, old).assignor != Assignor::Uniform,
            Some((Departure::PollTimeout, _)) | None => false,
        };
        let Some(new) = is_free.then(|| self.take_successor(old)).flatten() else { return };
        self.restart_partitions(ctx, old);
        let previous = &mut self.members[old];
        (previous.state, previous.absence) = (MemberState::Left, None);
        let (consumer, had_joined, must_revoke) = (previous.consumer, previous.joined, previous.must_revoke);
        self.members[new].partitions = std::mem::take(&mut self.members[old].partitions);
        for &partition in self.log.read_by(ctx, consumer).flatten() {
            let claim = &mut self.claims[partition];
            [&mut claim.owner, &mut claim.target]
                .into_iter()
                .filter(|it| **it == Some(old))
                .for_each(|it| *it = Some(new));
        }
        let group = &mut self.groups[consumer];
        group.members.iter_mut().filter(|member| **member == old).for_each(|member| *member = new);
        let is_in_round = group.is_in_round();
        let member = &mut self.members[new];
        (member.joined, member.must_revoke) = (had_joined, must_revoke);
        member.state = if is_in_round { MemberState::New } else { MemberState::Assigned };
        self.pass_on_retry_topics(ctx, old, Some(new));
        self.plan_review(ctx, consumer);
        self.notify(ctx, new);
    }

    /// Whoever reads a member's partitions next, even the member itself, starts at their committed offsets.
    pub(super) fn restart_partitions(&mut self, ctx: &mut RunContext, index: usize) {
        for &number in &self.members[index].partitions {
            let partition = &mut self.log.partitions[number];
            partition.restart_at(ctx, partition.committed, Loss::Skipped);
        }
    }
}
