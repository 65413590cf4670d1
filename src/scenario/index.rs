//! Lookups that are built once, because a search for each queue or consumer is too slow in a large scenario.

use std::collections::BTreeSet;

use super::variable::Owner;
use super::{Consumer, Producer, Scenario, routing};

/// Holds only what no event can change.
#[derive(Clone, Debug, Default)]
pub struct Index {
    /// For each queue, in file order.
    consumers: Vec<Vec<u16>>,
    producers: Vec<Vec<u16>>,
    /// The settings that events change.
    changed: BTreeSet<(u8, usize, &'static str)>,
    /// Whether any producer sends poison at any time.
    sends_poison: bool,
    fans_out: bool,
    /// For each queue, whether a consumer sends its successes there.
    is_next_stage: Vec<bool>,
}

impl Index {
    pub(super) fn of_topology(scenario: &Scenario) -> Self {
        let empty = vec![Vec::new(); scenario.queues.len()];
        let mut index = Self { consumers: empty.clone(), producers: empty, ..Self::default() };
        for (number, consumer) in (0..).zip(&scenario.consumers) {
            consumer.from.iter().for_each(|&queue| index.consumers[queue].push(number));
        }
        for (number, producer) in (0..).zip(&scenario.producers) {
            let queues = routing::reachable(scenario, producer.to, &producer.routing_key, &producer.headers);
            queues.into_iter().for_each(|queue| index.producers[queue].push(number));
            index.fans_out |=
                are_several(&routing::shares(scenario, producer.to, &producer.routing_key, &producer.headers));
        }
        index.is_next_stage = vec![false; scenario.queues.len()];
        for shares in scenario.consumers.iter().map(|consumer| routing::next_shares(scenario, consumer)) {
            shares.iter().for_each(|&(queue, _)| index.is_next_stage[queue] = true);
            index.fans_out |= are_several(&shares);
        }
        index
    }
}

fn are_several(shares: &[(usize, f64)]) -> bool {
    shares.iter().map(|share| share.1).sum::<f64>() > 1.5
}

impl Scenario {
    /// Whether one publish can become several messages.
    pub fn fans_out(&self) -> bool {
        self.index.fans_out
    }

    /// Whether it has the `original` results. A condition on them keeps them, in a variant that does not fan out.
    pub fn follows_originals(&self) -> bool {
        let names_them =
            |subject: &str| subject.to_lowercase().split('.').rev().skip(1).any(|part| part.trim() == "original");
        self.fans_out() || self.expect.iter().any(|condition| names_them(&condition.subject))
    }

    /// Whether a consumer sends its successes to this queue.
    pub fn is_next_stage(&self, queue: usize) -> bool {
        self.index.is_next_stage[queue]
    }

    pub(super) fn index_events(&mut self) {
        let variables = self.events.iter().flat_map(|event| &event.changes).map(|change| change.variable);
        let changed: BTreeSet<_> =
            variables.map(|variable| (variable.owner as u8, variable.index, variable.key())).collect();
        let poisons = |(index, producer): (usize, &Producer)| {
            producer.poison > 0.0 || changed.contains(&(Owner::Producer as u8, index, "poison"))
        };
        let index = std::sync::Arc::make_mut(&mut self.index);
        index.sends_poison = self.producers.iter().enumerate().any(poisons);
        index.changed = changed;
    }

    /// Whether any event changes this setting.
    pub fn is_changed(&self, owner: Owner, index: usize, key: &str) -> bool {
        self.index.changed.contains(&(owner as u8, index, key))
    }

    /// Whether any producer sends poison at any time.
    pub fn sends_poison(&self) -> bool {
        self.index.sends_poison
    }

    /// The consumers that read from a queue, with their indices.
    pub fn consumers_of(&self, queue: usize) -> impl Iterator<Item = (usize, &Consumer)> {
        let numbers = self.index.consumers.get(queue).into_iter().flatten();
        numbers.map(|&number| (number.into(), &self.consumers[usize::from(number)]))
    }

    /// The producers whose publishes can reach a queue.
    pub fn producers_of(&self, queue: usize) -> impl Iterator<Item = &Producer> {
        self.index.producers.get(queue).into_iter().flatten().map(|&number| &self.producers[usize::from(number)])
    }

    /// The producers whose publishes can reach any of these queues, each once and in file order.
    pub(super) fn producers_of_any(&self, queues: &[usize]) -> impl Iterator<Item = &Producer> {
        let numbers = queues.iter().filter_map(|&queue| self.index.producers.get(queue)).flatten();
        BTreeSet::from_iter(numbers).into_iter().map(|&number| &self.producers[usize::from(number)])
    }
}
