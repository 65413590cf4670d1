//! What the settings say about load: those in force at a moment, and the work that one attempt takes.

use super::{Consumer, Event, Producer, Scenario, UNLIMITED};
use crate::base::time::{NEVER, Time, seconds};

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

    /// The moments at which an event starts, ends its ramp or is undone, or a producer starts or stops. Those of a
    /// repeating event come last.
    pub fn changes(&self) -> impl Iterator<Item = Time> {
        let producers = self.producers.iter().flat_map(|producer| [producer.start, producer.stop]);
        let of_events = |repeating: bool| {
            let events = self.events.iter().filter(move |event| (event.every != NEVER) == repeating);
            events.flat_map(|event| {
                event
                    .starts(self.duration)
                    .flat_map(|start| [0, event.over, event.lasts].map(|after| start.saturating_add(after)))
            })
        };
        of_events(false).chain(producers).chain(of_events(true)).filter(|&time| 0 < time && time < self.duration)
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
                if let Some(level) = change.variable.get(settings) {
                    change.variable.set(settings, level.towards(&change.value, share));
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

    /// The mean bytes of a message. A producer with no steady rate counts as sending one a second.
    pub fn mean_size(&self) -> u64 {
        let weights = self.producers.iter().map(|it| (if it.rate.is_normal() { it.rate } else { 1.0 }, it.size as f64));
        let (bytes, rate) = weights.fold((0.0, 0.0), |sum, (rate, size)| (sum.0 + rate * size, sum.1 + rate));
        (bytes / rate).round() as u64
    }

    /// A consumer's instances over all shards.
    pub fn instances_of(&self, consumer: &Consumer) -> f64 {
        consumer.instances as f64 * self.queues[consumer.from[0]].shards as f64
    }
}
