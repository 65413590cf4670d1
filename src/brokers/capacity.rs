//! Load and capacity by formula, from the settings alone. A run decides, and these explain.

use std::collections::BTreeSet;

use crate::base::time::{NEVER, Time};
use crate::scenario::{Consumer, NodeCapacity, Scenario, routing};

/// What a client library does to the pace of a consumer group.
#[derive(Clone, Copy, Debug)]
pub struct GroupLimits {
    /// Whether it deals out the partitions of all its topics together, and not each topic by itself.
    pub pools_topics: bool,
    /// The most records that a member takes before it waits for all of them. Infinite if it never waits.
    pub poll_records: f64,
    /// A member that takes longer over one poll is evicted.
    pub poll_interval: Time,
    /// Whether a partition has one message at work at a time.
    pub is_orderly: bool,
    /// Whether the broker holds a failed message back for a while, so that it cannot spin.
    pub sets_failures_aside: bool,
    /// The seconds that commits add to each record.
    pub commit_seconds: f64,
    /// Producers send this many bytes of records with no key to one partition.
    pub sticky_bytes: f64,
}

impl GroupLimits {
    pub const NONE: Self = Self {
        pools_topics: false,
        poll_records: f64::INFINITY,
        poll_interval: NEVER,
        is_orderly: false,
        sets_failures_aside: false,
        commit_seconds: 0.0,
        sticky_bytes: 0.0,
    };
}

impl Scenario {
    pub fn limits_of(&self, consumer: &Consumer) -> GroupLimits {
        (super::of(self).group_limits)(self, consumer)
    }

    /// The most attempts a second that a consumer can make.
    pub fn capacity_of(&self, consumer: &Consumer) -> f64 {
        if consumer.instances == 0 {
            return 0.0;
        }
        let working = self
            .partitions_of(consumer)
            .map_or(self.instances_of(consumer), |partitions| partitions.min(consumer.instances as f64));
        (super::of(self).capacity)(self, consumer).min(working * consumer.rate_limit)
    }

    /// The most attempts a second that a queue's consumers can make. A single active consumer works alone.
    pub fn capacity_at(&self, queue: usize) -> f64 {
        let mut consumers = self.consumers_of(queue).map(|(_, consumer)| consumer);
        match self.queues[queue].single_active_consumer {
            true => (consumers.find(|consumer| consumer.instances > 0))
                .map_or(0.0, |consumer| self.capacity_of(consumer) / consumer.instances as f64),
            false => consumers.fold(0.0, |sum, consumer| sum + self.capacity_of(consumer)),
        }
    }

    /// The part of a queue's messages that falls to one of its consumers, going by their threads.
    fn share_of(&self, consumer: &Consumer, queue: usize) -> f64 {
        let threads = |consumer: &Consumer| consumer.instances as f64 * consumer.threads as f64;
        threads(consumer) / self.consumers_of(queue).map(|(_, rival)| threads(rival)).sum::<f64>().max(1.0)
    }

    /// The messages a second that a queue's consumers also take from their other queues.
    pub fn rival_load(&self, queue: usize, load: &[f64]) -> f64 {
        let others = self.consumers_of(queue).flat_map(|(_, consumer)| {
            let others = consumer.from.iter().filter(move |&&other| other != queue);
            others.map(move |&other| load[other] * self.share_of(consumer, other))
        });
        others.sum()
    }

    /// The calls a second that each service gets when each queue's `load` is tried once, in full batches.
    pub fn call_load(&self, load: &[f64]) -> Vec<f64> {
        let mut calls = vec![0.0; self.services.len()];
        for consumer in self.consumers.iter().filter(|consumer| consumer.instances > 0 && !consumer.calls.is_empty()) {
            for &queue in &consumer.from {
                let share = self.share_of(consumer, queue) / consumer.full_batch();
                consumer.calls.iter().for_each(|call| calls[call.service] += load[queue] * share);
            }
        }
        calls
    }

    /// The steady messages a second that reach each queue. What a hash exchange spreads counts evenly.
    pub fn offered_load(&self) -> Vec<f64> {
        let mut load = vec![0.0; self.queues.len()];
        for producer in self.producers.iter().filter(|producer| producer.sending_rate().is_finite()) {
            let shares = routing::shares(self, producer.to, &producer.routing_key, &producer.headers);
            shares.into_iter().for_each(|(queue, share)| load[queue] += producer.sending_rate() * share);
        }
        self.pass_through_stages(load)
    }

    /// Each stage of a pipeline sends on as much as it can handle. A round settles one more stage.
    fn pass_through_stages(&self, direct: Vec<f64>) -> Vec<f64> {
        let stages = Vec::from_iter(
            self.consumers
                .iter()
                .filter(|consumer| !consumer.to.is_empty())
                .map(|consumer| (consumer, routing::next_shares(self, consumer))),
        );
        let mut load = self.pass_through_delays(direct.clone());
        for _ in &stages {
            let mut next = direct.clone();
            for (consumer, to) in &stages {
                let taken: f64 = consumer.from.iter().map(|&queue| load[queue] * self.share_of(consumer, queue)).sum();
                to.iter().for_each(|&(queue, share)| next[queue] += share * taken.min(self.capacity_of(consumer)));
            }
            let next = self.pass_through_delays(next);
            if next == load {
                break;
            }
            load = next;
        }
        load
    }

    /// What enters a queue with a `ttl` and no consumer goes on to its dead-letter targets.
    fn pass_through_delays(&self, direct: Vec<f64>) -> Vec<f64> {
        let delays = |queue: usize| self.queues[queue].ttl != NEVER && self.consumers_of(queue).next().is_none();
        let starts = Vec::from_iter((0..direct.len()).filter(|&queue| direct[queue] > 0.0 && delays(queue)));
        if starts.is_empty() {
            return direct;
        }
        let (links, mut load) = (routing::dead_letter_links(self), direct.clone());
        for start in starts {
            let (mut seen, mut pending) = (BTreeSet::from([start]), vec![start]);
            while let Some(source) = pending.pop() {
                for &(_, target) in links.range((source, 0)..(source + 1, 0)).filter(|link| seen.insert(link.1)) {
                    load[target] += direct[start];
                    pending.extend(delays(target).then_some(target));
                }
            }
        }
        load
    }

    /// The capacity of a node as it is stated, or else that of a real one. A stated `queue_rate` shows a faster node.
    pub fn node_or_usual(&self) -> NodeCapacity {
        let usual = (super::of(self).usual_node)(self);
        let faster = self.broker.queue_rate.map_or(1.0, |rate| (2.0 * rate / usual.messages).max(1.0));
        self.broker
            .node_capacity
            .unwrap_or(NodeCapacity { messages: usual.messages * faster, bytes: usual.bytes * faster })
    }

    /// The nodes that keep each message of a queue or a topic.
    pub fn copies_of(&self, queue: usize) -> usize {
        match self.queues[queue].topic {
            Some(topic) => self.topics[topic].replicas,
            None if self.queues[queue].quorum => self.broker.nodes.min(3),
            None => 1,
        }
    }

    /// The share of each node's time that so many messages a second for each queue take, if they spread evenly.
    pub fn node_load(&self, load: &[f64]) -> f64 {
        // The groups of a topic share its records.
        let written = (0..load.len()).filter(|&queue| self.with_siblings(queue)[0] == queue);
        let copies: f64 = written.map(|queue| load[queue] * self.copies_of(queue) as f64).sum();
        copies * self.node_or_usual().seconds_for(self.mean_size()) / self.broker.nodes as f64
    }

    /// How many members a group can keep busy, or `None` if it reads no topic.
    pub fn partitions_of(&self, consumer: &Consumer) -> Option<f64> {
        let topics = consumer.from.iter().filter_map(|&queue| self.queues[queue].topic);
        let pools = self.limits_of(consumer).pools_topics;
        topics.map(|topic| self.topics[topic].partitions as f64).reduce(|a, b| if pools { a + b } else { a.max(b) })
    }

    /// The threads that a group of so many instances can use under an even load. The member with the most partitions
    /// fills up first, and so sets the pace.
    pub fn usable_threads(&self, consumer: &Consumer, instances: f64) -> Option<f64> {
        let (partitions, limits) = (self.partitions_of(consumer)?, self.limits_of(consumer));
        let owned = (partitions / instances).ceil();
        let at_once = match limits.is_orderly {
            true => owned * consumer.from.len() as f64,
            false => (limits.poll_records / consumer.full_batch()).ceil(),
        };
        Some(partitions / owned * at_once.min(consumer.threads as f64))
    }

    /// How many times its even part of the load falls to the member, or the orderly queue, with a partition that gets
    /// `share` of the records.
    pub fn partition_skew(&self, consumer: &Consumer, instances: f64, share: f64) -> f64 {
        let partitions = self.partitions_of(consumer).unwrap_or(1.0);
        let owned = (partitions / instances).ceil().min(partitions);
        let member = share + (1.0 - share) * (owned - 1.0) / (partitions - 1.0).max(1.0);
        let queue = if self.limits_of(consumer).is_orderly { share * owned.min(consumer.threads as f64) } else { 0.0 };
        (member.max(queue) * partitions / owned).max(1.0)
    }

    /// Whether more instances would leave a group's capacity as it is.
    pub fn is_partition_bound(&self, consumer: &Consumer, instances: f64) -> bool {
        let readers = if self.limits_of(consumer).is_orderly { instances * consumer.threads as f64 } else { instances };
        self.partitions_of(consumer).is_some_and(|partitions| readers >= partitions)
    }
}
