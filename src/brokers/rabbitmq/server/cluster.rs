//! The loss of a node: which queues stand still, who leads them next, and when the other nodes notice.
//!
//! `docs/clusters.md` has the rules and their measurements. What becomes of the node's clients is in `failover`.

use super::failover::Connections;
use super::{RabbitMq, Timer};
use crate::base::random::Draw;
use crate::base::time::{MILLISECOND, NEVER, SECOND, Time};
use crate::engine::metrics::ledger::Loss;
use crate::engine::world::RunContext;
use crate::scenario::{NodeFailure, NodeFault, Restart, UNLIMITED, Version};

/// On 4.3 a quorum queue waits this much longer for an unreachable node's consumers (`consumer_disconnected_timeout`).
const DISCONNECTED_TIMEOUT: Time = 60 * SECOND;

/// Exists only if an event fails a node.
pub struct Cluster {
    pub faults: Vec<Option<Fault>>,
    /// For each lane, its leader or its home.
    leaders: Vec<usize>,
    /// For each lane whose leader is lost, when it can have another.
    elections: Vec<Time>,
    pub connections: Connections,
    stream: Draw,
    draws: u64,
}

/// What is known of a node while it is lost.
#[derive(Clone, Copy)]
pub struct Fault {
    pub how: NodeFault,
    /// How many events keep it so.
    events: u32,
    /// By then, all that its clients had sent before the fault has arrived.
    pub in_flight_until: Time,
    /// Each is `NEVER` once it has happened.
    pub clients_leave_at: Time,
    pub noticed_at: Time,
    unacked_return_at: Time,
}

impl Cluster {
    pub fn new(ctx: &RunContext, homes: Vec<usize>) -> Option<Box<Self>> {
        ctx.settings.fails_nodes().then(|| {
            Box::new(Self {
                faults: vec![None; ctx.settings.broker.nodes],
                elections: vec![0; homes.len()],
                leaders: homes,
                connections: Connections::new(&ctx.settings),
                stream: Draw::named(ctx.settings.seed, &["broker", "cluster"]),
                draws: 0,
            })
        })
    }

    /// The first node that is up, trying them in turn from `first`.
    pub fn reachable_from(&self, first: usize) -> Option<usize> {
        (first..first + self.faults.len())
            .map(|node| node % self.faults.len())
            .find(|&node| self.faults[node].is_none())
    }

    fn between(&mut self, least: u64, most: u64) -> u64 {
        self.draws += 1;
        least + self.stream.and(self.draws).below(most - least)
    }
}

impl RabbitMq {
    pub(super) fn cluster(&mut self) -> &mut Cluster {
        self.cluster.as_mut().expect("only a scenario with `fail_node` gets here")
    }

    pub(super) fn fail_node(&mut self, ctx: &mut RunContext, NodeFailure { node, how }: NodeFailure) {
        let (now, cluster) = (ctx.now(), self.cluster());
        if let Some(fault) = &mut cluster.faults[node] {
            fault.events += 1;
            return;
        }
        let is_silent = how == NodeFault::Freeze;
        let noticed_at = now + if is_silent { cluster.between(60 * SECOND, 75 * SECOND) } else { 0 };
        let waits_longer = ctx.settings.broker.version == Version::V4_3 && how != NodeFault::Stop;
        let fault = Fault {
            how,
            events: 1,
            in_flight_until: ctx.command_arrival(),
            clients_leave_at: now
                .saturating_add(if is_silent { ctx.settings.broker.heartbeat.saturating_mul(2) } else { 0 })
                .min(NEVER - 1),
            noticed_at,
            unacked_return_at: noticed_at + if waits_longer { DISCONNECTED_TIMEOUT } else { 0 },
        };
        cluster.faults[node] = Some(fault);
        // The survivors find a silent leader at the same poll, whichever queue it led.
        let elected_at = now
            + match how {
                NodeFault::Stop => 100 * MILLISECOND,
                NodeFault::Kill => 300 * MILLISECOND,
                NodeFault::Freeze => cluster.between(5500 * MILLISECOND, 11 * SECOND),
            };
        let led = cluster.leaders.iter().zip(&mut cluster.elections).filter(|(leader, _)| **leader == node);
        led.for_each(|(_, election)| *election = elected_at);
        for due in [elected_at, fault.clients_leave_at, noticed_at, fault.unacked_return_at] {
            self.timers.set(due, Timer::Cluster);
        }
        self.cut_off(ctx, node, how);
        self.review_cluster(ctx);
    }

    pub(super) fn restore_node(&mut self, ctx: &mut RunContext, node: usize) {
        let faults = &mut self.cluster().faults;
        faults[node].iter_mut().for_each(|fault| fault.events -= 1);
        let Some(fault) = faults[node].take_if(|fault| fault.events == 0) else { return };
        if fault.how == NodeFault::Kill && ctx.settings.broker.version < Version::V4_3 {
            self.deliver_to_dead_consumers(ctx, node);
        }
        self.review_lanes(ctx);
        self.reconnect_node(ctx, node, fault);
    }

    /// Does whatever has fallen due.
    pub(super) fn review_cluster(&mut self, ctx: &mut RunContext) {
        self.review_lanes(ctx);
        for node in 0..ctx.settings.broker.nodes {
            let Some(fault) = &mut self.cluster().faults[node] else { continue };
            let is_due = |time: &mut Time| {
                *time <= ctx.now() && {
                    *time = NEVER;
                    true
                }
            };
            let (leave, notice, give_back) = (
                is_due(&mut fault.clients_leave_at),
                is_due(&mut fault.noticed_at),
                is_due(&mut fault.unacked_return_at),
            );
            let how = fault.how;
            if leave {
                self.send_clients_away(ctx, node);
            }
            if notice {
                self.drop_consumers(ctx, node, how, give_back);
                self.take_down_classic_queues(ctx, node, how);
            } else if give_back {
                self.drop_consumers(ctx, node, how, true);
            }
        }
    }

    /// Holds the elections that are due, and stops or resumes each lane.
    fn review_lanes(&mut self, ctx: &mut RunContext) {
        let (nodes, mut resumed) = (ctx.settings.broker.nodes, Vec::new());
        let cluster = self.cluster.as_mut().expect("only a scenario with `fail_node` gets here");
        for (lane, state) in self.lanes.iter_mut().enumerate() {
            let members = (state.home..state.home + state.copies).map(|node| node % nodes);
            let alive = Vec::from_iter(members.filter(|&node| cluster.faults[node].is_none()));
            let has_majority = 2 * alive.len() > state.copies;
            if has_majority && !alive.contains(&cluster.leaders[lane]) && cluster.elections[lane] <= ctx.now() {
                cluster.leaders[lane] = alive[cluster.between(0, alive.len() as u64) as usize];
            }
            let works = has_majority && alive.contains(&cluster.leaders[lane]);
            if works && state.is_stopped() {
                (state.next_delivery, state.intake.free_at, state.is_down) = (ctx.now(), ctx.now(), false);
                resumed.push(lane);
            } else if !works {
                (state.next_delivery, state.intake.free_at) = (NEVER, NEVER);
            }
            ctx.recorder.unavailable(lane, !works);
        }
        let is_resumed = |lane: u32| resumed.binary_search(&(lane as usize)).is_ok();
        self.memory.starved_lanes.retain(|&lane| !is_resumed(lane));
        self.timers.retain(|_, timer| !matches!(timer, Timer::Intake(lane) if is_resumed(lane)));
        for lane in resumed {
            self.timers.set(ctx.now(), Timer::Intake(lane as u32));
            self.dispatch(ctx, lane);
        }
    }

    fn take_down_classic_queues(&mut self, ctx: &mut RunContext, node: usize, how: NodeFault) {
        let lanes = Vec::from_iter(
            (0..self.lanes.len()).filter(|&lane| !self.lanes[lane].quorum && self.lanes[lane].home == node),
        );
        lanes.iter().for_each(|&lane| self.lanes[lane].is_down = true);
        for id in 0..self.subscriptions.len() as u32 {
            if self.lanes[self.subscriptions[id as usize].worker().lane].is_down {
                self.end_subscription(ctx, id);
            }
        }
        for lane in lanes {
            while let Some((sender, entry)) = self.lanes[lane].intake.pop() {
                self.refuse_while_down(ctx, sender, entry);
            }
            if how != NodeFault::Freeze {
                self.lose_what_is_not_on_disk(
                    ctx,
                    lane,
                    if how == NodeFault::Kill { Restart::Kill } else { Restart::Clean },
                );
                self.lanes[lane].write_buffer.iter_mut().for_each(|buffer| buffer.clear());
            }
            // A queue that is not durable has gone, and the next consumer declares it on another node.
            if let Some(other) = self.cluster().reachable_from(node).filter(|_| self.lanes[lane].gone) {
                (self.lanes[lane].home, self.cluster().leaders[lane]) = (other, other);
            }
        }
        self.review_lanes(ctx);
    }

    /// As a killed node boots, its dead consumers get a prefetch of ready messages each. These return at once, and count.
    fn deliver_to_dead_consumers(&mut self, ctx: &mut RunContext, node: usize) {
        for id in self.cluster().connections.cut_off_on(node) {
            let subscription = &self.subscriptions[id as usize];
            let (lane, prefetch) = (subscription.worker().lane, subscription.prefetch as usize);
            let Some(limit) = ctx.settings.queue_of(lane).delivery_limit.filter(|&limit| limit != UNLIMITED) else {
                continue;
            };
            let state = &mut self.lanes[lane];
            for mut taken in
                Vec::from_iter(std::iter::from_fn(|| state.ready.pop(ctx.recorder.ledger())).take(prefetch))
            {
                taken.failures = taken.failures.saturating_add(1);
                if u64::from(taken.failures) > limit {
                    self.lanes[lane].note_taken(ctx, lane, &taken.entry);
                    self.kill(ctx, lane, taken, Loss::DeliveryLimit);
                } else {
                    self.lanes[lane].ready.put_back(taken, ctx.recorder.ledger());
                }
            }
            self.dispatch(ctx, lane);
        }
    }
}
