//! Adds the queues in which retries wait.

use super::queue::queue_rate;
use crate::base::time::NEVER;
use crate::scenario::read::{Read, Table, size};
use crate::scenario::*;

/// Later retries share the last tier.
const TIERS_MAX: u64 = 32;

/// How many wait queues it needs for each queue that its consumer reads.
fn tiers(retry: &Retry) -> u64 {
    match retry.via {
        Via::DelayQueue => 1,
        Via::DelayTiers => (retry.attempts - 1).clamp(1, TIERS_MAX),
        _ => 0,
    }
}

/// Adds a classic queue for each place where retries wait. It has no consumer and dead-letters back to the source.
pub fn add(top: &Table, scenario: &mut Scenario) -> Read<()> {
    size::check_added_queues(top, scenario, |consumer| consumer.retry.as_ref().map_or(0, tiers) as usize)?;
    let broker = top.child(&keys::top::BROKER)?;
    for (index, consumer) in scenario.consumers.iter_mut().enumerate() {
        let Some(retry) = &mut consumer.retry else { continue };
        let tiers = tiers(retry);
        if tiers == 0 {
            continue;
        }
        for &source in &consumer.from {
            let source_name = scenario.queues[source].name.clone();
            let first = scenario.queues.len();
            for tier in 1..=tiers {
                let tier = if retry.via == Via::DelayTiers { tier.to_string() } else { String::new() };
                scenario.queues.push(Queue {
                    name: format!("{source_name}-{}-wait{tier}", consumer.name),
                    rate: queue_rate(&broker, false)?,
                    ttl: NEVER,
                    expires: NEVER,
                    durable: true,
                    max_length: UNLIMITED,
                    max_bytes: UNLIMITED,
                    dead_letter: Some(DeadLetter { to: Place::Queue(source), routing_key: Some(source_name.clone()) }),
                    shards: 1,
                    waits_for: Some(index),
                    ..Queue::default()
                });
            }
            retry.wait_queues.push((first..scenario.queues.len()).collect());
        }
    }
    Ok(())
}
