//! The clients of a lost node: what they send to it, when they find out, and where they connect next.

use std::collections::BTreeMap;

use super::RabbitMq;
use super::cluster::Fault;
use super::intake::Publisher;
use super::ready::Entry;
use crate::base::time::NEVER;
use crate::engine::broker::CommandNode;
use crate::engine::metrics::ledger::Loss;
use crate::engine::metrics::{Census, ThreadState};
use crate::engine::port::{Command, Notice, Settlement, SubscriptionId};
use crate::engine::world::RunContext;
use crate::scenario::{NodeFault, Scenario, Version};

/// The node that each client is connected to.
pub struct Connections {
    producers: Vec<usize>,
    subscriptions: Vec<usize>,
    /// The subscriptions that were open when their node was lost, until it returns.
    cut_off: BTreeMap<SubscriptionId, usize>,
    /// What clients have sent to each frozen node.
    unread: Vec<Vec<Command>>,
}

impl Connections {
    pub fn new(scenario: &Scenario) -> Self {
        let nodes = scenario.broker.nodes;
        let producers = scenario.producers.iter().enumerate().map(|(index, it)| it.node.unwrap_or(index % nodes));
        Self {
            producers: producers.collect(),
            subscriptions: Vec::new(),
            cut_off: BTreeMap::new(),
            unread: vec![Vec::new(); nodes],
        }
    }

    pub fn cut_off_on(&self, node: usize) -> Vec<SubscriptionId> {
        self.cut_off.iter().filter(|entry| *entry.1 == node).map(|entry| *entry.0).collect()
    }

    pub fn unread(&self) -> usize {
        self.unread.iter().map(Vec::len).sum()
    }

    pub fn census(&self, census: &mut Census) {
        self.unread.iter().flatten().for_each(|command| census.in_transit(command.copies()));
    }
}

impl RabbitMq {
    /// Says whether a command reaches a node that is up. Otherwise this has dealt with it.
    pub(super) fn reaches_a_node(&mut self, ctx: &mut RunContext, command: Command) -> bool {
        let node = match command {
            Command::Subscribe { consumer, instance, lane, .. } => {
                let first = ctx.settings.consumers[consumer as usize].node.unwrap_or(instance as usize);
                let node = self.cluster().reachable_from(first).filter(|_| !self.lanes[lane as usize].is_down);
                self.cluster().connections.subscriptions.push(node.unwrap_or(0));
                if node.is_none() {
                    self.handle_while_down(ctx, command);
                }
                return node.is_some();
            }
            Command::Publish { producer, .. } => Some(self.cluster().connections.producers[producer as usize]),
            Command::Republish { subscription, .. }
            | Command::Settle { subscription, .. }
            | Command::Cancel { subscription, .. }
            | Command::Close { subscription }
            | Command::Control { subscription, .. } => self.cluster().connections.cut_off.get(&subscription).copied(),
        };
        let cluster = self.cluster();
        let Some((node, fault)) = node.and_then(|node| Some((node, cluster.faults[node]?))) else { return true };
        match (command, cluster.reachable_from(node)) {
            _ if fault.clients_leave_at != NEVER => cluster.connections.unread[node].push(command),
            (Command::Publish { .. }, _) if fault.how == NodeFault::Kill && ctx.now() < fault.in_flight_until => {
                command.lose(&mut ctx.recorder, Loss::Unconfirmed)
            }
            (Command::Publish { producer, .. }, Some(next)) => {
                cluster.connections.producers[producer as usize] = next;
                return true;
            }
            _ => command.lose(&mut ctx.recorder, Loss::Restart),
        }
        false
    }

    pub(super) fn cut_off(&mut self, ctx: &mut RunContext, node: usize, how: NodeFault) {
        let connections = &mut self.cluster.as_mut().expect("a node has failed").connections;
        for ((id, subscription), &own) in (0..).zip(&mut self.subscriptions).zip(&connections.subscriptions) {
            if own == node && !subscription.closed {
                connections.cut_off.insert(id, node);
                subscription.is_frozen = true;
                ctx.recorder.subscriber_waits(id, ThreadState::Down, how == NodeFault::Freeze);
            }
        }
    }

    /// They have found out. What they have sent and no queue has taken is lost.
    pub(super) fn send_clients_away(&mut self, ctx: &mut RunContext, node: usize) {
        let connections = &mut self.cluster.as_mut().expect("a node has failed").connections;
        std::mem::take(&mut connections.unread[node])
            .into_iter()
            .for_each(|command| command.lose(&mut ctx.recorder, Loss::Unconfirmed));
        connections.cut_off_on(node).into_iter().for_each(|subscription| ctx.notify(Notice::Closed { subscription }));
        let is_theirs = |sender| matches!(sender, Publisher::Producer(index) | Publisher::Outbox(index) if connections.producers[index as usize] == node);
        for entry in self.lanes.iter_mut().flat_map(|lane| lane.intake.take_from(is_theirs)) {
            ctx.recorder.lose(entry.envelope.message, Loss::Unconfirmed);
        }
    }

    /// The other nodes send its consumers nothing more. Quorum queues take their messages back only if `give_back`.
    pub(super) fn drop_consumers(&mut self, ctx: &mut RunContext, node: usize, how: NodeFault, give_back: bool) {
        let ids = self.cluster().connections.cut_off_on(node);
        ids.iter().for_each(|&id| self.cancel(ctx, id, true));
        let counts = how == NodeFault::Stop || ctx.settings.broker.version < Version::V4_3;
        for id in ids {
            let subscription = &mut self.subscriptions[id as usize];
            let lane = subscription.worker().lane;
            for notice in std::mem::take(&mut subscription.unsent) {
                if let Notice::Deliver { envelope, .. } = notice {
                    ctx.recorder.left_prefetch(lane);
                    ctx.recorder.release(envelope.message);
                }
            }
            if give_back || !self.lanes[lane].quorum {
                self.close(ctx, id, if counts { Settlement::GiveBack } else { Settlement::Nack });
            }
        }
    }

    /// After a freeze that nobody has noticed, all goes on where it stopped.
    pub(super) fn reconnect_node(&mut self, ctx: &mut RunContext, node: usize, fault: Fault) {
        let have_stayed = fault.clients_leave_at != NEVER;
        if fault.noticed_at == NEVER || !have_stayed {
            self.drop_consumers(ctx, node, fault.how, true);
        }
        for id in self.cluster().connections.cut_off_on(node) {
            self.cluster().connections.cut_off.remove(&id);
            let subscription = &mut self.subscriptions[id as usize];
            subscription.is_frozen = false;
            std::mem::take(&mut subscription.unsent).into_iter().for_each(|notice| ctx.notify(notice));
            match (have_stayed, subscription.closed) {
                (true, true) => ctx.notify(Notice::Closed { subscription: id }),
                (true, false) => ctx.recorder.subscriber_waits(id, ThreadState::Down, false),
                (false, _) => {}
            }
        }
        std::mem::take(&mut self.cluster().connections.unread[node])
            .into_iter()
            .for_each(|command| self.handle_command(ctx, command));
    }

    /// The broker cancels it, because its queue's node is down.
    pub(super) fn end_subscription(&mut self, ctx: &mut RunContext, id: SubscriptionId) {
        if !self.subscriptions[id as usize].closed {
            self.take_back_all(ctx, id, Settlement::GiveBack);
            let subscription = &self.subscriptions[id as usize];
            self.lanes[subscription.worker().lane].candidates.clear();
            if !subscription.is_frozen {
                ctx.notify(Notice::Closed { subscription: id });
            }
        }
    }

    /// The publisher gets a nack.
    pub(super) fn refuse_while_down(&mut self, ctx: &mut RunContext, sender: Publisher, entry: Entry) {
        if let Publisher::Producer(producer) | Publisher::Outbox(producer) = sender {
            ctx.recorder.refused(producer as usize);
        }
        ctx.recorder.lose(entry.envelope.message, Loss::Restart);
    }
}
