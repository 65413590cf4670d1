//! Joining, leaving and rebalancing.
//!
//! With the classic protocol a rebalance completes once every member has joined it, which each does at its first poll
//! after hearing of it. An eager member gives up all its partitions as it joins. A cooperative one keeps them, and gives
//! up only those that move, which takes a second round. With `uniform` the broker assigns at once, and a partition moves
//! when its old owner has let go and its new one next sends a heartbeat.

use std::collections::{BTreeMap, VecDeque};

use super::assignor::assign;
use super::{Kafka, Poller, RetryTopics, Standing, Timer};
use crate::base::time::{NEVER, SECOND, Time};
use crate::brokers::kafka::settings::Assignor;
use crate::brokers::kafka::settings::KafkaGroup;
use crate::brokers::log::member::Member;
use crate::engine::metrics::ledger::Loss;
use crate::engine::world::World;

const CLASSIC_HEARTBEAT: Time = 3 * SECOND;
const UNIFORM_HEARTBEAT: Time = 5 * SECOND;
/// An empty group waits so long for more members, and again for as long as they keep coming.
const INITIAL_DELAY: Time = 3 * SECOND;

#[derive(Default)]
pub struct Group {
    /// By instance number, which stands for the order of their ids.
    pub members: Vec<usize>,
    pub retry_topics: RetryTopics,
    /// The first member at the last assignment, which has the one partition of each retry topic.
    pub leader: Option<usize>,
    round: Option<Round>,
    /// Heartbeats are counted from here.
    synced_at: Time,
    heartbeat_set: bool,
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

fn assignor(world: &World, consumer: usize) -> Assignor {
    world.scenario.consumers[consumer].own::<KafkaGroup>().assignor
}

fn heartbeat_interval(world: &World, consumer: usize) -> Time {
    if assignor(world, consumer) == Assignor::Uniform { UNIFORM_HEARTBEAT } else { CLASSIC_HEARTBEAT }
}

impl Kafka {
    pub(super) fn admit(&mut self, world: &mut World, member: Member) {
        self.pollers.push(Poller {
            member,
            standing: Standing::New,
            partitions: Vec::new(),
            polled: VecDeque::new(),
            seeks: BTreeMap::new(),
            polled_at: None,
            working: 0,
            turn: 0,
            paused_until: 0,
            next_auto_commit: 0,
            commit_planned: 0,
            has_sought: false,
            woken: false,
            watched: false,
            joined: false,
            must_revoke: false,
        });
        self.enter(world, self.pollers.len() - 1);
        self.wake(world.now, self.pollers.len() - 1);
    }

    fn enter(&mut self, world: &mut World, index: usize) {
        let Member { consumer, instance, .. } = self.pollers[index].member;
        let group = &mut self.groups[consumer];
        group
            .members
            .insert(group.members.partition_point(|&other| self.pollers[other].member.instance <= instance), index);
        (self.pollers[index].standing, self.pollers[index].joined) = (Standing::New, false);
        match &mut group.round {
            Some(round) => round.awaited += 1,
            None if self.begun => self.start_rebalance(world, consumer),
            None => {}
        }
    }

    /// A member that stops leaves the group. One that crashes keeps its partitions until its session ends.
    pub(super) fn close(&mut self, world: &mut World, index: usize) {
        let poller = &mut self.pollers[index];
        if std::mem::replace(&mut poller.member.closed, true) {
            return;
        }
        let (consumer, is_graceful) =
            (poller.member.consumer, poller.member.stopping && poller.member.in_hand.is_empty());
        let retry_threads = poller.member.in_hand.len() - poller.working;
        world.recorder.meters.consumers[consumer].threads.add(-(retry_threads as i64), world.now);
        poller.member.take_back_all(world, &mut self.log);
        std::mem::take(&mut poller.polled).into_iter().for_each(|fetched| fetched.discard(world));
        if poller.standing == Standing::Evicted {
            poller.standing = Standing::Left;
        } else if is_graceful {
            self.commit_positions(world, index);
            self.remove(world, index, Standing::Left);
        } else {
            poller.standing = Standing::Silent;
            let (interval, since) = (heartbeat_interval(world, consumer), self.groups[consumer].synced_at);
            let last_heartbeat = world.now - (world.now - since) % interval;
            let ends = last_heartbeat + world.scenario.consumers[consumer].own::<KafkaGroup>().session_timeout;
            self.timers.set(ends.max(world.now), Timer::SessionEnds(index as u32));
        }
    }

    pub(super) fn drop_if_silent(&mut self, world: &mut World, index: usize) {
        if self.pollers[index].standing == Standing::Silent {
            self.remove(world, index, Standing::Left);
        }
    }

    /// Only crashed members are looked at, because a live one that is so late leaves by itself.
    pub(super) fn drop_latecomers(&mut self, world: &mut World, consumer: usize) {
        if self.groups[consumer].round.is_some_and(|round| round.deadline == world.now) {
            for index in self.groups[consumer].members.clone() {
                if !self.pollers[index].joined {
                    self.drop_if_silent(world, index);
                }
            }
        }
    }

    pub(super) fn remove(&mut self, world: &mut World, index: usize, standing: Standing) {
        let consumer = self.pollers[index].member.consumer;
        self.revoke(world, index, |_| true);
        (self.pollers[index].standing, self.pollers[index].must_revoke) = (standing, false);
        let group = &mut self.groups[consumer];
        group.members.retain(|&other| other != index);
        if group.leader == Some(index) {
            self.hand_retry_topics_to(world, consumer, None);
        }
        match &mut self.groups[consumer].round {
            Some(round) => round.awaited -= usize::from(!self.pollers[index].joined),
            None => self.start_rebalance(world, consumer),
        }
        self.sync_if_ready(world, consumer);
    }

    /// The next owner of a partition starts at its committed offset.
    fn revoke(&mut self, world: &mut World, index: usize, is_revoked: impl Fn(Option<usize>) -> bool) {
        for number in self.pollers[index]
            .partitions
            .extract_if(.., |number| is_revoked(self.claims[*number].target))
            .collect::<Vec<_>>()
        {
            self.claims[number].owner = None;
            let partition = &mut self.log.partitions[number];
            partition.restart_at(world, partition.committed, Loss::Skipped);
        }
    }

    pub(super) fn start_rebalance(&mut self, world: &mut World, consumer: usize) {
        let group = &self.groups[consumer];
        if group.round.is_some() || group.members.is_empty() {
            return;
        }
        world.recorder.meters.consumers[consumer].rebalances += 1;
        if assignor(world, consumer) == Assignor::Uniform {
            self.assign(world, consumer);
            self.plan_heartbeat(world, consumer);
        } else {
            self.start_round(world, consumer);
        }
    }

    fn start_round(&mut self, world: &World, consumer: usize) {
        let group = &mut self.groups[consumer];
        group.members.iter().for_each(|&index| self.pollers[index].joined = false);
        let was_empty = group.members.iter().all(|&index| self.pollers[index].standing == Standing::New);
        let (not_before, gathering) = if was_empty { (world.now + INITIAL_DELAY, Some(1)) } else { (world.now, None) };
        let deadline =
            world.now.saturating_add(world.scenario.consumers[consumer].own::<KafkaGroup>().max_poll_interval);
        group.round = Some(Round { announced: false, awaited: group.members.len(), not_before, deadline, gathering });
        if deadline != NEVER {
            self.timers.set(deadline, Timer::RoundEnds(consumer as u32));
        }
        self.plan_heartbeat(world, consumer);
    }

    fn plan_heartbeat(&mut self, world: &World, consumer: usize) {
        let group = &mut self.groups[consumer];
        if !std::mem::replace(&mut group.heartbeat_set, true) {
            let due = group.synced_at
                + (world.now - group.synced_at + 1).next_multiple_of(heartbeat_interval(world, consumer));
            self.timers.set(due, Timer::Heartbeat(consumer as u32));
        }
    }

    pub(super) fn heartbeat(&mut self, world: &mut World, consumer: usize) {
        let group = &mut self.groups[consumer];
        group.heartbeat_set = false;
        group.round.iter_mut().for_each(|round| round.announced = true);
        if assignor(world, consumer) == Assignor::Uniform {
            self.hand_out(world, consumer, |_| true);
        }
        self.groups[consumer].members.clone().into_iter().for_each(|index| self.wake(world.now, index));
    }

    /// What a member does about its group on entering a poll.
    pub(super) fn follow_group(&mut self, world: &mut World, index: usize) {
        let consumer = self.pollers[index].member.consumer;
        let assignor = assignor(world, consumer);
        if self.pollers[index].standing == Standing::Evicted {
            self.enter(world, index);
        }
        let must_revoke = std::mem::take(&mut self.pollers[index].must_revoke);
        if must_revoke {
            self.commit_positions(world, index);
            self.revoke(world, index, |target| target != Some(index));
            match assignor {
                Assignor::Uniform => self.plan_heartbeat(world, consumer),
                _ if self.groups[consumer].round.is_none() => self.start_round(world, consumer),
                _ => {}
            }
        }
        let poller = &mut self.pollers[index];
        let Some(round) = &mut self.groups[consumer].round else { return };
        if !poller.joined && (round.announced || must_revoke || poller.standing == Standing::New) {
            (poller.joined, round.awaited) = (true, round.awaited - 1);
            if assignor != Assignor::CooperativeSticky {
                self.commit_positions(world, index);
                self.revoke(world, index, |_| true);
            }
            self.sync_if_ready(world, consumer);
        }
    }

    fn sync_if_ready(&mut self, world: &World, consumer: usize) {
        if let Some(round) = self.groups[consumer].round.filter(|round| round.awaited == 0) {
            self.timers.set(round.not_before.max(world.now + world.scenario.broker.rtt), Timer::Sync(consumer as u32));
        }
    }

    pub(super) fn complete_rebalance(&mut self, world: &mut World, consumer: usize) {
        let group = &mut self.groups[consumer];
        let Some(round) = group.round.as_mut().filter(|round| round.awaited == 0 && round.not_before <= world.now)
        else {
            return;
        };
        if round.gathering.is_some_and(|seen| seen < group.members.len()) {
            (round.gathering, round.not_before) = (Some(group.members.len()), world.now + INITIAL_DELAY);
            return self.sync_if_ready(world, consumer);
        }
        (group.round, group.synced_at) = (None, world.now);
        self.assign(world, consumer);
    }

    pub(super) fn assign(&mut self, world: &mut World, consumer: usize) {
        let members = &self.groups[consumer].members;
        if members.is_empty() {
            return;
        }
        let ranks: rustc_hash::FxHashMap<usize, usize> = members.iter().copied().zip(0..).collect();
        let rank_of = |&partition: &usize| ranks.get(&self.claims[partition].target?).copied();
        let topics: Vec<Vec<_>> =
            self.log.read_by(world, consumer).map(|topic| topic.iter().map(rank_of).collect()).collect();
        let assignor = assignor(world, consumer);
        for (&partition, rank) in
            self.log.read_by(world, consumer).flatten().zip(assign(assignor, &topics, members.len()))
        {
            self.claims[partition].target = Some(members[rank]);
        }
        self.hand_out(world, consumer, |poller| assignor != Assignor::Uniform || poller.standing == Standing::New);
        for index in self.groups[consumer].members.clone() {
            let poller = &mut self.pollers[index];
            poller.standing = if poller.standing == Standing::New { Standing::Assigned } else { poller.standing };
            self.wake(world.now, index);
        }
        self.hand_retry_topics_to(world, consumer, Some(self.groups[consumer].members[0]));
    }

    /// Tells the members that `hear` of it what they are to have: they take what is free, and will give up what is not theirs.
    fn hand_out(&mut self, world: &mut World, consumer: usize, hears: impl Fn(&Poller) -> bool) {
        let resets_to_latest = world.scenario.consumers[consumer].own::<KafkaGroup>().resets_to_latest;
        for number in self.log.read_by(world, consumer).flatten().copied().collect::<Vec<_>>() {
            let claim = &mut self.claims[number];
            let is_member = |index: usize| !matches!(self.pollers[index].standing, Standing::Left | Standing::Evicted);
            match (claim.owner, claim.target.filter(|&target| is_member(target))) {
                (None, Some(target)) if hears(&self.pollers[target]) => {
                    claim.owner = Some(target);
                    self.pollers[target].partitions.push(number);
                    if std::mem::take(&mut claim.is_new) && resets_to_latest {
                        let partition = &mut self.log.partitions[number];
                        partition.restart_at(world, partition.end(), Loss::Skipped);
                    }
                }
                (Some(owner), target) if target != Some(owner) && hears(&self.pollers[owner]) => {
                    self.pollers[owner].must_revoke = true
                }
                _ => {}
            }
        }
    }

    fn hand_retry_topics_to(&mut self, world: &mut World, consumer: usize, leader: Option<usize>) {
        let group = &mut self.groups[consumer];
        if std::mem::replace(&mut group.leader, leader) == leader {
            return;
        }
        for &(number, _) in group.retry_topics.values() {
            let (claim, partition) = (&mut self.claims[number], &mut self.log.partitions[number]);
            partition.restart_at(world, partition.position - u64::from(claim.in_hand), Loss::Skipped);
            (claim.owner, claim.in_hand) = (leader, false);
            self.timers.set(world.now, Timer::Retry(number as u32));
        }
    }
}
