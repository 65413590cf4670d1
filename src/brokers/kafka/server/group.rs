//! Joining, leaving and rebalancing.
//!
//! With the classic protocol a rebalance completes once every member has joined it, which each does at its first poll
//! after hearing of it. An eager member gives up all its partitions as it joins. A cooperative one keeps them, and gives
//! up only those that move, which takes a second round. With `uniform` the broker assigns at once, and a partition moves
//! when its old owner has let go and its new one next sends a heartbeat.

use std::collections::BTreeMap;

use super::assignor::assign;
use super::{GroupMember, Kafka, MemberState, Timer};
use crate::base::time::{NEVER, SECOND, Time};
use crate::brokers::kafka::protocol::{Departure, RetryTopic};
use crate::brokers::kafka::settings::Assignor;
use crate::brokers::kafka::settings::KafkaGroup;
use crate::engine::metrics::ThreadState;
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::SubscriptionId;
use crate::engine::world::RunContext;

/// An empty group waits so long for more members, and again for as long as they keep coming.
const INITIAL_DELAY: Time = 3 * SECOND;

#[derive(Default)]
pub struct Group {
    /// By instance number, which stands for the order of their ids.
    pub members: Vec<usize>,
    /// By topic and number.
    pub retry_partitions: BTreeMap<(RetryTopic, usize), usize>,
    /// Who reads the partition of each number, in every retry topic.
    pub retry_owners: Vec<Option<usize>>,
    round: Option<Round>,
    /// Heartbeats are counted from here.
    synced_at: Time,
    heartbeat_set: bool,
    pub review_set: bool,
}

impl Group {
    pub fn is_in_round(&self) -> bool {
        self.round.is_some()
    }
}

#[derive(Clone, Copy)]
struct Round {
    /// Whether the members have heard of it.
    announced: bool,
    /// How many members have yet to join it.
    awaited: usize,
    not_before: Time,
    /// It waits for a member no longer than the poll interval.
    deadline: Time,
    /// Whether the group was empty when it began, and then the members that had come at the last look.
    gathering: Option<usize>,
}

fn assignor(ctx: &RunContext, consumer: usize) -> Assignor {
    ctx.settings.consumers[consumer].own::<KafkaGroup>().assignor
}

fn heartbeat_interval(ctx: &RunContext, consumer: usize) -> Time {
    ctx.settings.consumers[consumer].own::<KafkaGroup>().heartbeat_interval
}

impl Kafka {
    pub(super) fn register(
        &mut self,
        ctx: &mut RunContext,
        consumer: usize,
        instance: u32,
        subscription: SubscriptionId,
    ) {
        self.members.push(GroupMember {
            consumer,
            instance,
            subscription,
            state: MemberState::New,
            partitions: Vec::new(),
            joined: false,
            must_revoke: false,
            session: Default::default(),
            absence: None,
            successor: None,
        });
        if !self.follow_predecessor(ctx, self.members.len() - 1) {
            self.enter(ctx, self.members.len() - 1);
        }
    }

    fn enter(&mut self, ctx: &mut RunContext, index: usize) {
        let GroupMember { consumer, instance, .. } = self.members[index];
        self.plan_review(ctx, consumer);
        let group = &mut self.groups[consumer];
        group.members.insert(group.members.partition_point(|&other| self.members[other].instance <= instance), index);
        (self.members[index].state, self.members[index].joined) = (MemberState::New, false);
        match &mut group.round {
            Some(round) => round.awaited += 1,
            None if self.begun => self.start_rebalance(ctx, consumer),
            None => {}
        }
    }

    /// A member that stops leaves the group. One that crashes, or is static, keeps its partitions until its session ends.
    pub(super) fn leave(&mut self, ctx: &mut RunContext, index: usize, how: Departure) {
        let (consumer, settings) = (self.members[index].consumer, self.settings_of(ctx, index));
        self.plan_review(ctx, consumer);
        if how == Departure::PollTimeout {
            ctx.recorder.evicted(consumer);
        }
        let member = &mut self.members[index];
        match how {
            _ if matches!(member.state, MemberState::Evicted | MemberState::Standby) => {
                member.state = MemberState::Left
            }
            Departure::PollTimeout if !settings.is_static => self.remove(ctx, index, MemberState::Evicted),
            Departure::Closed if !settings.is_static => self.remove(ctx, index, MemberState::Left),
            _ => {
                let last_heartbeat =
                    ctx.now() - (ctx.now() - self.groups[consumer].synced_at) % settings.heartbeat_interval;
                let ends = member.absence.map_or(last_heartbeat + settings.session_timeout, |it| it.1).max(ctx.now());
                (member.state, member.absence) = (MemberState::Silent, Some((how, ends)));
                self.timers.set_ranked(ends, ctx.new_rank(), Timer::SessionEnds(index as u32));
                if how == Departure::PollTimeout {
                    self.restart_partitions(ctx, index);
                }
                self.replace_if_away(ctx, index);
            }
        }
    }

    pub(super) fn drop_if_silent(&mut self, ctx: &mut RunContext, index: usize) {
        match self.members[index].absence.take() {
            Some((Departure::PollTimeout, _)) => self.remove(ctx, index, MemberState::Evicted),
            Some(_) => self.remove(ctx, index, MemberState::Left),
            None => {}
        }
    }

    /// Only crashed members are looked at, because a live one that is so late leaves by itself.
    pub(super) fn drop_latecomers(&mut self, ctx: &mut RunContext, consumer: usize) {
        if self.groups[consumer].round.is_some_and(|round| round.deadline == ctx.now()) {
            for index in self.groups[consumer].members.clone() {
                if !self.members[index].joined {
                    self.drop_if_silent(ctx, index);
                }
            }
        }
    }

    pub(super) fn remove(&mut self, ctx: &mut RunContext, index: usize, state: MemberState) {
        let consumer = self.members[index].consumer;
        ctx.recorder.subscriber_waits(self.members[index].subscription, ThreadState::Rebalancing, true);
        self.plan_review(ctx, consumer);
        self.revoke(ctx, index, |_| true);
        (self.members[index].state, self.members[index].must_revoke) = (state, false);
        let group = &mut self.groups[consumer];
        group.members.retain(|&other| other != index);
        self.pass_on_retry_topics(ctx, index, None);
        match &mut self.groups[consumer].round {
            Some(round) => round.awaited -= usize::from(!self.members[index].joined),
            None => self.start_rebalance(ctx, consumer),
        }
        if let Some(successor) = self.take_successor(index) {
            self.enter(ctx, successor);
            self.notify(ctx, successor);
        }
        self.sync_if_ready(ctx, consumer);
    }

    /// The next owner of a partition starts at its committed offset.
    fn revoke(&mut self, ctx: &mut RunContext, index: usize, is_revoked: impl Fn(Option<usize>) -> bool) {
        for number in self.members[index]
            .partitions
            .extract_if(.., |number| is_revoked(self.claims[*number].target))
            .collect::<Vec<_>>()
        {
            self.claims[number].owner = None;
            let partition = &mut self.log.partitions[number];
            partition.restart_at(ctx, partition.committed, Loss::Skipped);
        }
    }

    pub(super) fn start_rebalance(&mut self, ctx: &mut RunContext, consumer: usize) {
        self.plan_review(ctx, consumer);
        let group = &self.groups[consumer];
        if group.round.is_some() || group.members.is_empty() {
            return;
        }
        ctx.recorder.rebalanced(consumer);
        if assignor(ctx, consumer) == Assignor::Uniform {
            self.assign(ctx, consumer);
            self.plan_heartbeat(ctx, consumer);
        } else {
            self.start_round(ctx, consumer);
        }
    }

    fn start_round(&mut self, ctx: &mut RunContext, consumer: usize) {
        let group = &mut self.groups[consumer];
        group.members.iter().for_each(|&index| self.members[index].joined = false);
        let was_empty = group.members.iter().all(|&index| self.members[index].state == MemberState::New);
        let (not_before, gathering) = if was_empty { (ctx.now() + INITIAL_DELAY, Some(1)) } else { (ctx.now(), None) };
        let deadline = ctx.now().saturating_add(ctx.settings.consumers[consumer].own::<KafkaGroup>().max_poll_interval);
        group.round = Some(Round { announced: false, awaited: group.members.len(), not_before, deadline, gathering });
        if deadline != NEVER {
            self.timers.set_ranked(deadline, ctx.new_rank(), Timer::RoundEnds(consumer as u32));
        }
        self.plan_heartbeat(ctx, consumer);
    }

    fn plan_heartbeat(&mut self, ctx: &mut RunContext, consumer: usize) {
        let group = &mut self.groups[consumer];
        if !std::mem::replace(&mut group.heartbeat_set, true) {
            let due =
                group.synced_at + (ctx.now() - group.synced_at + 1).next_multiple_of(heartbeat_interval(ctx, consumer));
            self.timers.set_ranked(due, ctx.new_rank(), Timer::Heartbeat(consumer as u32));
        }
    }

    pub(super) fn heartbeat(&mut self, ctx: &mut RunContext, consumer: usize) {
        let group = &mut self.groups[consumer];
        group.heartbeat_set = false;
        group.round.iter_mut().for_each(|round| round.announced = true);
        if assignor(ctx, consumer) == Assignor::Uniform {
            self.hand_out(ctx, consumer, |_| true);
        }
        self.groups[consumer].members.clone().into_iter().for_each(|index| self.notify(ctx, index));
    }

    pub(super) fn check_in(&mut self, ctx: &mut RunContext, index: usize) -> bool {
        match self.members[index].state {
            MemberState::Evicted => self.enter(ctx, index),
            // A static member that was too slow is back before its session has ended.
            MemberState::Silent => {
                (self.members[index].state, self.members[index].absence) = (MemberState::Assigned, None);
                self.plan_review(ctx, self.members[index].consumer);
            }
            _ => {}
        }
        std::mem::take(&mut self.members[index].must_revoke)
    }

    pub(super) fn revoke_moved(&mut self, ctx: &mut RunContext, index: usize) {
        let consumer = self.members[index].consumer;
        self.plan_review(ctx, consumer);
        self.revoke(ctx, index, |target| target != Some(index));
        match assignor(ctx, consumer) {
            Assignor::Uniform => self.plan_heartbeat(ctx, consumer),
            _ if self.groups[consumer].round.is_none() => self.start_round(ctx, consumer),
            _ => {}
        }
    }

    pub(super) fn must_join(&self, index: usize, has_revoked: bool) -> bool {
        let member = &self.members[index];
        let knows = |round: Round| round.announced || has_revoked || member.state == MemberState::New;
        !member.joined && member.state != MemberState::Standby && self.groups[member.consumer].round.is_some_and(knows)
    }

    pub(super) fn join(&mut self, ctx: &mut RunContext, index: usize, is_eager: bool) {
        let consumer = self.members[index].consumer;
        self.plan_review(ctx, consumer);
        self.members[index].joined = true;
        self.groups[consumer].round.iter_mut().for_each(|round| round.awaited -= 1);
        if is_eager {
            self.revoke(ctx, index, |_| true);
        }
        self.sync_if_ready(ctx, consumer);
    }

    fn sync_if_ready(&mut self, ctx: &mut RunContext, consumer: usize) {
        if let Some(round) = self.groups[consumer].round.filter(|round| round.awaited == 0) {
            self.timers.set_ranked(
                round.not_before.max(ctx.now() + ctx.settings.broker.rtt),
                ctx.new_rank(),
                Timer::Sync(consumer as u32),
            );
        }
    }

    pub(super) fn complete_rebalance(&mut self, ctx: &mut RunContext, consumer: usize) {
        let group = &mut self.groups[consumer];
        let Some(round) = group.round.as_mut().filter(|round| round.awaited == 0 && round.not_before <= ctx.now())
        else {
            return;
        };
        if round.gathering.is_some_and(|seen| seen < group.members.len()) {
            (round.gathering, round.not_before) = (Some(group.members.len()), ctx.now() + INITIAL_DELAY);
            return self.sync_if_ready(ctx, consumer);
        }
        (group.round, group.synced_at) = (None, ctx.now());
        self.assign(ctx, consumer);
    }

    pub(super) fn assign(&mut self, ctx: &mut RunContext, consumer: usize) {
        let members = &self.groups[consumer].members;
        if members.is_empty() {
            return;
        }
        let ranks: rustc_hash::FxHashMap<usize, usize> = members.iter().copied().zip(0..).collect();
        let rank_of = |&partition: &usize| ranks.get(&self.claims[partition].target?).copied();
        let topics: Vec<Vec<_>> =
            self.log.read_by(ctx, consumer).map(|topic| topic.iter().map(rank_of).collect()).collect();
        let assignor = assignor(ctx, consumer);
        for (&partition, rank) in
            self.log.read_by(ctx, consumer).flatten().zip(assign(assignor, &topics, members.len()))
        {
            self.claims[partition].target = Some(members[rank]);
        }
        self.hand_out(ctx, consumer, |member| assignor != Assignor::Uniform || member.state == MemberState::New);
        for index in self.groups[consumer].members.clone() {
            let member = &mut self.members[index];
            member.state = if member.state == MemberState::New { MemberState::Assigned } else { member.state };
            self.notify(ctx, index);
        }
        self.assign_retry_topics(ctx, consumer);
    }

    /// Tells the members that are `told` what they are to have: they take what is free, and will give up what is not theirs.
    fn hand_out(&mut self, ctx: &mut RunContext, consumer: usize, is_told: impl Fn(&GroupMember) -> bool) {
        self.plan_review(ctx, consumer);
        let resets_to_latest = ctx.settings.consumers[consumer].own::<KafkaGroup>().resets_to_latest;
        for number in self.log.read_by(ctx, consumer).flatten().copied().collect::<Vec<_>>() {
            let claim = &mut self.claims[number];
            let is_member =
                |index: usize| !matches!(self.members[index].state, MemberState::Left | MemberState::Evicted);
            match (claim.owner, claim.target.filter(|&target| is_member(target))) {
                (None, Some(target)) if is_told(&self.members[target]) => {
                    claim.owner = Some(target);
                    self.members[target].partitions.push(number);
                    if std::mem::take(&mut claim.is_new) && resets_to_latest {
                        let partition = &mut self.log.partitions[number];
                        partition.restart_at(ctx, partition.end(), Loss::Skipped);
                    }
                }
                (Some(owner), target) if target != Some(owner) && is_told(&self.members[owner]) => {
                    self.members[owner].must_revoke = true
                }
                _ => {}
            }
        }
    }
}
