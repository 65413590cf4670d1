//! The same scenario with slower handlers or more load, for the whole run.

use super::variable::{Owner, VariableValue};
use super::{Scenario, UNLIMITED};

impl Scenario {
    /// The services that the handlers call are slower too.
    pub fn slow_down(&mut self, factor: f64) {
        let own = self
            .consumers
            .iter_mut()
            .flat_map(|it| [Some(&mut it.processing), it.batch.as_mut().map(|batch| &mut batch.overhead)]);
        for taken in own.flatten().chain(self.services.iter_mut().map(|service| &mut service.latency)) {
            *taken = taken.scaled(factor);
        }
        for change in self.events.iter_mut().flat_map(|event| &mut event.changes) {
            if let (VariableValue::Taken(taken), "processing" | "batch.overhead" | "latency") =
                (&mut change.value, change.variable.key())
            {
                *taken = taken.scaled(factor);
            }
        }
    }

    pub fn raise_load(&mut self, factor: f64) {
        let more = |count: &mut u64| *count = (*count as f64 * factor).ceil() as u64;
        for producer in &mut self.producers {
            producer.rate *= factor;
            producer.trace.iter_mut().for_each(|trace| trace.scale *= factor);
            producer.callers.iter_mut().for_each(|callers| more(&mut callers.clients));
            if producer.rate.is_infinite() && producer.count != UNLIMITED {
                more(&mut producer.count);
                producer.burst = producer.count;
            }
        }
        for change in self.events.iter_mut().flat_map(|event| &mut event.changes) {
            match (change.variable.owner, change.variable.key(), &mut change.value) {
                (Owner::Producer, "rate", VariableValue::Real(rate)) => *rate *= factor,
                (Owner::Producer, "clients", VariableValue::Whole(clients)) => more(clients),
                _ => {}
            }
        }
    }
}
