//! Tells the recorder which members stand still for their group.

use super::{Kafka, MemberState, Timer};
use crate::engine::metrics::ThreadState;
use crate::engine::world::RunContext;

impl Kafka {
    /// Many members change in one instant, and one look after them all is enough.
    pub(super) fn plan_review(&mut self, ctx: &mut RunContext, consumer: usize) {
        if !std::mem::replace(&mut self.groups[consumer].review_set, true) {
            self.timers.set_ranked(ctx.now(), ctx.new_rank(), Timer::Review(consumer as u32));
        }
    }

    pub(super) fn review(&mut self, ctx: &mut RunContext, consumer: usize) {
        self.groups[consumer].review_set = false;
        let (mut is_unsettled, mut expecting) = (false, Vec::new());
        for claim in self.log.read_by(ctx, consumer).flatten().map(|&partition| self.claims[partition]) {
            is_unsettled |= claim.owner.is_none_or(|owner| self.members[owner].state == MemberState::Silent);
            expecting.extend(claim.target.filter(|_| claim.target != claim.owner));
        }
        expecting.sort_unstable();
        ctx.recorder.group_unsettled(consumer, is_unsettled);
        let group = &self.groups[consumer];
        for index in &group.members {
            let member = &self.members[*index];
            let (has_none, waits) =
                (member.partitions.is_empty(), group.is_in_round() || expecting.binary_search(index).is_ok());
            ctx.recorder.subscriber_waits(member.subscription, ThreadState::Rebalancing, has_none && waits);
            ctx.recorder.subscriber_waits(member.subscription, ThreadState::Unassigned, has_none);
        }
    }
}
