//! What a cure asks of the team, to rank it among the others.

use super::candidate::{Candidate, Part};
use crate::results::Outcome;
use crate::scenario::{Consumer, Service};

/// What it costs to have e times as much of each thing in a [`Footprint`].
const WEIGHTS: [f64; 5] = [2.0, 1.0, 0.5, 4.0, 4.0];
/// To give up the order of messages is cheap to run, but it changes what the system promises.
const LOST_ORDER: f64 = 4.0;

pub struct Footprint {
    /// Instances, threads, partitions, and the services' concurrency and rate limits.
    amounts: [f64; 5],
    is_in_order: bool,
}

impl Footprint {
    pub fn of(outcome: &Outcome) -> Self {
        let scenario = &outcome.scenario;
        let instances = |consumer: &Consumer| {
            let each = consumer.autoscale.map_or(2 * consumer.instances, |limits| limits.min + limits.max) as f64 / 2.0;
            each * scenario.queues[consumer.from[0]].shards as f64
        };
        let services = |amount: fn(&Service) -> f64| {
            scenario.services.iter().map(amount).filter(|&amount| amount < u64::MAX as f64).sum()
        };
        let amounts = [
            scenario.consumers.iter().map(instances).sum(),
            scenario.consumers.iter().map(|consumer| consumer.threads as f64).sum(),
            scenario.topics.iter().map(|topic| topic.partitions as f64).sum(),
            services(|service| service.concurrency as f64),
            services(|service| service.rate_limit),
        ];
        let mut late = outcome.measured.results.0.iter().filter(|(path, _)| path.last() == "out_of_order");
        Self { amounts, is_in_order: !late.any(|(_, figure)| figure.value > 0.0) }
    }

    /// The cost of what it has beyond `today`.
    pub fn cost(&self, today: &Self) -> f64 {
        let growth = |(new, old): (&f64, f64)| if *new > old && old > 0.0 { libm::log(new / old) } else { 0.0 };
        let added =
            self.amounts.iter().zip(today.amounts).map(growth).zip(WEIGHTS).map(|(growth, weight)| growth * weight);
        added.sum::<f64>() + if today.is_in_order && !self.is_in_order { LOST_ORDER } else { 0.0 }
    }
}

/// Each remedy counts as 1. Its further settings, and its place on its ladder, add a little.
pub fn size_of_change(candidate: &Candidate) -> f64 {
    let size = |part: &Part| {
        let settings = part.remedy.sizes[part.size].len() as f64;
        1.0 + 0.3 * libm::log(settings) + 0.5 * part.size as f64 / part.remedy.sizes.len() as f64
    };
    candidate.parts.iter().map(size).sum()
}
