//! Lints on load, capacity and timing.

use std::collections::BTreeSet;

use crate::base::time::NEVER;
use crate::base::units::{Unit, show_time};
use crate::brokers::lint::Flaw;
use crate::scenario::{Scenario, UNLIMITED};

/// Looks at the middle and the end of the run. An event that is undone again is an incident by design, and is left out.
pub fn overload(scenario: &Scenario) -> Vec<Flaw> {
    let (mut flaws, mut reported) = (Vec::new(), BTreeSet::new());
    for moment in [scenario.duration - 1, scenario.duration / 2] {
        let mut settings = scenario.settings_at(moment, |event| event.lasts == NEVER);
        // The peaks of a trace are incidents too, so it counts at its mean.
        for (producer, stated) in settings.producers.iter_mut().zip(&scenario.producers) {
            if stated.trace.is_some()
                && (stated.start..stated.stop).contains(&moment)
                && !stated.is_batch(scenario.duration)
            {
                producer.rate = stated.rate;
            }
        }
        for consumer in &mut settings.consumers {
            consumer.instances = consumer.autoscale.map_or(consumer.instances, |autoscale| autoscale.max);
        }
        let mut compare = |path: &[&str], load: f64, limit: &str, capacity: f64, fix| {
            let (gets, most) = (Unit::PerSecond.show(load), Unit::PerSecond.show(capacity));
            let flaw = Flaw::new(path, format!("{limit} at most {most} on paper, against a load of {gets}"), fix);
            if load > capacity * (1.0 + 1e-9) && reported.insert(flaw.path.clone()) {
                flaws.push(flaw);
            }
        };
        let load = settings.offered_load();
        for (index, queue) in settings.queues.iter().enumerate() {
            let (limit, most) = (format!("the queue `{}` passes", queue.name), queue.rate * queue.shards as f64);
            compare(&["queue", &queue.name], load[index], &limit, most, "split it with `shards`");
            if let Some((_, consumer)) = settings.consumers_of(index).next() {
                let limit = format!("the consumers of `{}` handle", queue.name);
                let (key, fix) = match consumer.autoscale {
                    _ if settings.is_partition_bound(consumer, consumer.instances as f64) => {
                        ("instances", "raise `partitions` and `instances` together, or shorten the work")
                    }
                    None if queue.topic.is_some() => (
                        "instances",
                        "raise `instances` to a divisor of `partitions`, add `threads`, or shorten the work",
                    ),
                    Some(_) => ("autoscale", "raise `autoscale.max`, or shorten the work"),
                    None => ("instances", "raise `instances`, `threads` or `prefetch`, or shorten the work"),
                };
                compare(
                    &["consumer", &consumer.name, key],
                    load[index] + settings.rival_load(index, &load),
                    &limit,
                    settings.capacity_at(index),
                    fix,
                );
            }
        }
        for (service, calls) in settings.services.iter().zip(settings.call_load(&load)) {
            let (limit, fix) = (format!("`{}` finishes", service.name), "give it more capacity, or call it less");
            compare(&["service", &service.name, "concurrency"], calls, &limit, service.capacity(), fix);
        }
    }
    flaws
}

pub fn unstated(scenario: &Scenario) -> Vec<Flaw> {
    let called =
        BTreeSet::from_iter(scenario.consumers.iter().flat_map(|consumer| &consumer.calls).map(|call| call.service));
    let boundless = scenario.services.iter().enumerate().filter(|(index, service)| {
        service.concurrency == UNLIMITED
            && service.knee.is_infinite()
            && service.contention == 0.0
            && service.rate_limit.is_infinite()
            && called.contains(index)
    });
    let flaws = boundless.map(|(_, service)| {
        let cause = format!("`{}` has no stated capacity, so more consumers will always seem to help", service.name);
        Flaw::new(&["service", &service.name], cause, "give it a `concurrency`, a `knee` or a `rate_limit`")
    });
    flaws.collect()
}

pub fn events_past_end(scenario: &Scenario) -> Vec<Flaw> {
    let flaws = scenario.events.iter().filter(|event| event.at >= scenario.duration).map(|event| {
        let (at, end) = (show_time(event.at), show_time(scenario.duration));
        let cause = format!("`{}` never happens: it is due at {at}, and the run ends at {end}", event.name);
        Flaw::new(&["event", &event.name, "at"], cause, "move it earlier, or lengthen `duration`")
    });
    flaws.collect()
}
