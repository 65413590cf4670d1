//! Reads the nodes of a cluster, and the events in which one fails.

use super::{Read, Table};
use crate::scenario::key::Key;
use crate::scenario::keys::cluster::event::FAIL_NODE;
use crate::scenario::keys::cluster::{broker, fail_node};
use crate::scenario::keys::{event, top};
use crate::scenario::tree::Node;
use crate::scenario::{Broker, Event, NodeFailure, Scenario};

pub fn nodes(table: &Table, broker: &mut Broker) -> Read<()> {
    broker.nodes = table.get(&broker::NODES)? as usize;
    Ok(())
}

/// The node that `key` names, if it is written.
pub fn node(table: &Table, key: &Key<u64>, broker: &Broker) -> Read<Option<usize>> {
    match table.optional(key)?.map(|node| node as usize) {
        Some(node) if node >= broker.nodes => Err(table
            .invalid(key, format!("nodes count from 0, and the last is {}", broker.nodes - 1))
            .help("to have more, set `nodes` in [broker]")),
        node => Ok(node),
    }
}

pub fn failure(table: &Table, event: &mut Event, scenario: &Scenario) -> Read<()> {
    event.fail_node = table.nested(&FAIL_NODE, |table| {
        node(table, &fail_node::NODE, &scenario.broker)?;
        Ok(NodeFailure { node: table.get(&fail_node::NODE)? as usize, how: table.get(&fail_node::HOW)? })
    })?;
    let events = table.context.root.get(top::EVENT.name).and_then(Node::entries).into_iter().flatten();
    if event.fail_node.is_some() && events.into_iter().any(|(_, other)| other.get(event::RESTART.name).is_some()) {
        let problem = table.problem(&FAIL_NODE, "a scenario cannot have both this and `restart`");
        return Err(problem.help("to restart the whole cluster, fail each of its nodes at the same time"));
    }
    Ok(())
}
