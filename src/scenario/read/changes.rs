//! Reads again the tables that an event changes, so that the new values pass the same checks as the old.

use std::collections::BTreeMap;

use super::{Context, Read, Table, consumer, producer, service};
use crate::base::path::Path;
use crate::scenario::tree::{Entries, Node, Value};
use crate::scenario::variable::{Owner, Variable};
use crate::scenario::{Scenario, keys};

/// In the order of reading, because a consumer's limits depend on its queue.
const OWNERS: [Owner; 6] =
    [Owner::Broker, Owner::Queue, Owner::Topic, Owner::Service, Owner::Producer, Owner::Consumer];

/// The changed tables, by their owner's position in [`OWNERS`] and their index.
pub struct Reread(BTreeMap<(usize, usize), (Path, Node)>);

impl Reread {
    /// Makes the changes in `changed`, which is a copy of `scenario`.
    pub fn new(
        context: &Context,
        variables: &[Variable],
        settings: &[(Path, &Node)],
        scenario: &Scenario,
        changed: &mut Scenario,
    ) -> Read<Self> {
        let mut tables = Self(BTreeMap::new());
        for (variable, (path, node)) in variables.iter().zip(settings) {
            let (table, key) = path.0.split_at(if variable.owner == Owner::Broker { 1 } else { 2 });
            tables.copy_of(context, variable.owner, variable.index, Path(table.into())).set(key, (*node).clone());
            if variable.key() == "shards" {
                for (index, consumer) in scenario.consumers_of(variable.index) {
                    tables.copy_of(context, Owner::Consumer, index, Path::new(&["consumer", &consumer.name]));
                }
            }
        }
        for (&(position, index), (path, node)) in &tables.0 {
            context.without_listing(|| read(context, OWNERS[position], index, path, node, changed))?;
        }
        if variables.iter().any(|variable| matches!(variable.key(), "instances" | "shards"))
            && let Some(index) = consumer::first_past_instance_limit(changed)
        {
            let path = Path::new(&["consumer", &scenario.consumers[index].name]);
            let node = tables.copy_of(context, Owner::Consumer, index, path.clone());
            return Err(consumer::too_many_instances(&Table::open(context, path, Some(node), &keys::consumer::TABLE)?));
        }
        Ok(tables)
    }

    fn copy_of(&mut self, context: &Context, owner: Owner, index: usize, path: Path) -> &mut Node {
        let position = OWNERS.iter().position(|&other| other == owner).expect("every owner is listed");
        let copy = || {
            let node = context.root.at(&path.0).cloned();
            (path, node.unwrap_or_else(|| Node::new(Value::Table(Entries::new()), &context.root.origin)))
        };
        &mut self.0.entry((position, index)).or_insert_with(copy).1
    }

    /// Makes `changed` a copy of `scenario` again.
    pub fn undo(self, scenario: &Scenario, changed: &mut Scenario) {
        for (position, index) in self.0.into_keys() {
            match OWNERS[position] {
                Owner::Broker => changed.broker.clone_from(&scenario.broker),
                Owner::Queue => changed.queues[index].clone_from(&scenario.queues[index]),
                Owner::Topic => changed.topics[index].clone_from(&scenario.topics[index]),
                Owner::Service => changed.services[index].clone_from(&scenario.services[index]),
                Owner::Producer => changed.producers[index].clone_from(&scenario.producers[index]),
                Owner::Consumer => changed.consumers[index].clone_from(&scenario.consumers[index]),
            }
        }
    }
}

fn read(context: &Context, owner: Owner, index: usize, path: &Path, node: &Node, changed: &mut Scenario) -> Read<()> {
    let keys = owner.keys(context.dialects).expect("the changed key is in its table");
    let table = Table::open(context, path.clone(), Some(node), keys)?;
    match owner {
        Owner::Broker => changed.broker = super::broker(&table)?,
        Owner::Queue | Owner::Topic => (context.dialect.reread)(&table, owner, index, changed)?,
        Owner::Service => changed.services[index] = service::service(&table)?,
        Owner::Producer => changed.producers[index] = producer::producer(&table, changed)?,
        Owner::Consumer => changed.consumers[index] = consumer::consumer(&table, changed)?,
    }
    Ok(())
}
