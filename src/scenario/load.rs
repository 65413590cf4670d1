//! Load and capacity on paper, from the settings outside any event.

use std::collections::BTreeSet;

use super::{Consumer, Event, Kind, Producer, Scenario, UNLIMITED, routing};
use crate::base::time::{NEVER, Time, seconds};
use crate::brokers::kafka::settings::KafkaGroup;
use crate::brokers::kafka::settings::{Assignor, Commit};
use crate::brokers::rocketmq::settings::RocketMqGroup;

impl Producer {
    /// The messages a second that get past its `rate_limit`.
    pub fn sending_rate(&self) -> f64 {
        self.rate.min(self.rate_limit)
    }

    /// The seconds that it takes to send its `count`; infinite if it has none.
    fn sending_seconds(&self) -> f64 {
        let count = self.count as f64;
        match &self.trace {
            _ if self.count == UNLIMITED => f64::INFINITY,
            Some(trace) => trace.seconds_to_send(self.start, count).max(count / self.rate_limit),
            None => count / self.sending_rate(),
        }
    }

    /// Whether it sends all that it has within a tenth of a run, so that a backlog is the plan and not a fault.
    pub fn is_batch(&self, duration: Time) -> bool {
        self.sending_seconds() <= seconds(duration) / 10.0
    }
}

impl Consumer {
    /// The most messages that a thread handles at once.
    pub fn full_batch(&self) -> f64 {
        self.batch.as_ref().map_or(1.0, |batch| (batch.size as f64).min(self.window()))
    }

    /// The unacked deliveries that an instance may hold, over all its queues.
    pub fn window(&self) -> f64 {
        if self.prefetch == UNLIMITED { f64::INFINITY } else { self.prefetch as f64 * self.from.len() as f64 }
    }
}

impl Scenario {
    /// The settings at a moment, under the events that `counts` picks. A producer that is not sending has no rate.
    pub fn settings_at(&self, now: Time, counts: impl Fn(&Event) -> bool) -> Self {
        let mut settings = self.clone();
        self.apply_events(&mut settings, now, counts);
        settings
    }

    /// Turns a copy of the resting settings into those of [`Self::settings_at`].
    pub fn apply_events(&self, settings: &mut Self, now: Time, counts: impl Fn(&Event) -> bool) {
        let in_force = |event: &Event| event.starts(now + 1).last().filter(|start| now - start < event.lasts);
        let events = self.events.iter().filter(|event| counts(event));
        let mut events: Vec<_> = events.filter_map(|event| Some((in_force(event)?, event))).collect();
        events.sort_by_key(|(start, _)| *start);
        for (start, event) in events {
            let share = if event.over == 0 { 1.0 } else { (now - start) as f64 / event.over as f64 };
            for change in &event.changes {
                if let Some(level) = change.dial.get(settings) {
                    change.dial.set(settings, level.towards(&change.value, share));
                }
            }
        }
        for producer in &mut settings.producers {
            let sending = (producer.start..producer.stop).contains(&now)
                && seconds(now - producer.start) < producer.sending_seconds();
            if !sending || producer.is_batch(self.duration) {
                producer.rate = 0.0;
            } else if let Some(trace) = &producer.trace {
                producer.rate = trace.step_at(now).0;
            }
        }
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
            let (key, headers) = (&producer.routing_key, &producer.headers);
            let stops = routing::route(self, producer.to, key, headers, true);
            for stop in stops {
                let (queues, spread) = match stop {
                    routing::Stop::Queue(queue) => ([queue].into(), false),
                    routing::Stop::Hash(exchange) => {
                        (routing::reachable(self, super::Place::Exchange(exchange), key, headers), true)
                    }
                    routing::Stop::Delay(exchange) => {
                        (routing::reachable(self, super::Place::Exchange(exchange), key, headers), false)
                    }
                };
                let share = if spread { 1.0 / queues.len() as f64 } else { 1.0 };
                queues.iter().for_each(|&queue: &usize| load[queue] += producer.sending_rate() * share);
            }
        }
        self.pass_through_stages(load)
    }

    /// Each stage of a pipeline sends on as much as it can handle. A round settles one more stage.
    fn pass_through_stages(&self, direct: Vec<f64>) -> Vec<f64> {
        let stages = Vec::from_iter(self.consumers.iter().filter_map(|consumer| Some((consumer, consumer.to?))));
        let mut load = self.pass_through_delays(direct.clone());
        for _ in &stages {
            let mut next = direct.clone();
            for &(consumer, to) in &stages {
                let taken: f64 = consumer.from.iter().map(|&queue| load[queue] * self.share_of(consumer, queue)).sum();
                next[to] += taken.min(self.capacity_of(consumer));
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

    /// The mean seconds for which one attempt holds a thread, when no service makes it wait and batches are full.
    pub fn attempt_seconds(&self, consumer: &Consumer) -> f64 {
        let feeds = |producer: &&Producer| producer.sending_rate().is_finite();
        let weigh = |(work, rate), producer: &Producer| {
            (work + producer.cost * producer.sending_rate(), rate + producer.sending_rate())
        };
        let (work, rate) = self.producers_of_any(&consumer.from).filter(feeds).fold((0.0, 0.0), weigh);
        let cost = if rate > 0.0 { work / rate } else { 1.0 };
        let calls: f64 = consumer.calls.iter().map(|call| self.services[call.service].latency.mean_seconds()).sum();
        let hops = if consumer.store.write.reads_first() { 4.0 } else { 2.0 };
        let overhead = consumer.batch.as_ref().map_or(0.0, |batch| batch.overhead.mean_seconds());
        let once = overhead + calls + hops * consumer.store.hop.mean_seconds();
        consumer.processing.mean_seconds() * cost + once / consumer.full_batch()
    }

    /// A consumer's instances over all shards.
    pub fn instances_of(&self, consumer: &Consumer) -> f64 {
        consumer.instances as f64 * self.queues[consumer.from[0]].shards as f64
    }

    /// How many members a group can keep busy, or `None` on RabbitMQ. Most assignors deal out each topic by itself.
    pub fn partitions_of(&self, consumer: &Consumer) -> Option<f64> {
        let topics = consumer.from.iter().filter_map(|&queue| self.queues[queue].topic);
        let pools = self.broker.kind == Kind::Kafka && consumer.own::<KafkaGroup>().assignor != Assignor::Range;
        topics.map(|topic| self.topics[topic].partitions as f64).reduce(|a, b| if pools { a + b } else { a.max(b) })
    }

    /// The threads that a group of so many instances can use under an even load. The member with the most partitions
    /// fills up first, and so sets the pace.
    pub fn usable_threads(&self, consumer: &Consumer, instances: f64) -> Option<f64> {
        let partitions = self.partitions_of(consumer)?;
        let owned = (partitions / instances).ceil();
        let at_once = match self.broker.kind {
            Kind::Kafka => (consumer.own::<KafkaGroup>().max_poll_records as f64 / consumer.full_batch()).ceil(),
            _ if consumer.own::<RocketMqGroup>().orderly => owned * consumer.from.len() as f64,
            _ => f64::INFINITY,
        };
        Some(partitions / owned * at_once.min(consumer.threads as f64))
    }

    /// How many times its even part of the load falls to the member, or the orderly queue, with a partition that gets
    /// `share` of the records.
    pub fn partition_skew(&self, consumer: &Consumer, instances: f64, share: f64) -> f64 {
        let partitions = self.partitions_of(consumer).unwrap_or(1.0);
        let owned = (partitions / instances).ceil().min(partitions);
        let member = share + (1.0 - share) * (owned - 1.0) / (partitions - 1.0).max(1.0);
        let queue =
            if consumer.own::<RocketMqGroup>().orderly { share * owned.min(consumer.threads as f64) } else { 0.0 };
        (member.max(queue) * partitions / owned).max(1.0)
    }

    /// Whether more instances would leave a group's capacity as it is.
    pub fn is_partition_bound(&self, consumer: &Consumer, instances: f64) -> bool {
        self.partitions_of(consumer).is_some_and(|partitions| {
            instances >= partitions
                || consumer.own::<RocketMqGroup>().orderly && instances * consumer.threads as f64 >= partitions
        })
    }

    /// The seconds that Kafka's commits add to each record of a full poll.
    fn commit_seconds(&self, consumer: &Consumer) -> f64 {
        match consumer.own::<KafkaGroup>().commit {
            _ if self.broker.kind != Kind::Kafka => 0.0,
            Commit::Record => seconds(self.broker.rtt) / consumer.full_batch(),
            Commit::Batch | Commit::Before => {
                seconds(self.broker.rtt) / consumer.own::<KafkaGroup>().max_poll_records as f64
            }
            Commit::Auto => 0.0,
        }
    }

    /// The most attempts a second that a consumer's threads allow, with its prefetch windows or its partitions.
    pub fn capacity_of(&self, consumer: &Consumer) -> f64 {
        let work = self.attempt_seconds(consumer);
        if let Some(threads) = self.usable_threads(consumer, consumer.instances as f64) {
            return if consumer.instances == 0 { 0.0 } else { threads / (work + self.commit_seconds(consumer)) };
        }
        let unfilled = consumer.batch.as_ref().filter(|batch| batch.size as f64 > consumer.window());
        let held = work * consumer.full_batch() + unfilled.map_or(0.0, |batch| seconds(batch.wait));
        let each = (consumer.threads as f64 / work).min(consumer.window() / (held + seconds(self.broker.rtt)));
        if consumer.instances == 0 { 0.0 } else { self.instances_of(consumer) * each }
    }
}
