//! Lints on what consumers do when an attempt fails.

use crate::brokers::lint::Flaw;
use crate::scenario::{Consumer, Jitter, Scenario, Via};

pub fn no_jitter(scenario: &Scenario) -> Vec<Flaw> {
    let flaw = |consumer: &Consumer| {
        let retry = consumer.retry.as_ref()?;
        // A seek holds up its whole member, so failed records return one at a time.
        let sets_its_waits = !matches!(retry.via, Via::Republish | Via::DeadLetter | Via::RetryTopics | Via::Seek);
        let fix = match retry.plain_wait(1) > 0.0 {
            true => "add jitter = \"30%\"",
            false => "wait before a retry, as with base = \"1s\", and add jitter = \"30%\"",
        };
        let cause =
            format!("`{}` retries with no jitter, so messages that fail together return together", consumer.name);
        (sets_its_waits && retry.attempts > 1 && retry.jitter == Jitter::None)
            .then(|| Flaw::new(&["consumer", &consumer.name, "retry"], cause, fix))
    };
    scenario.consumers.iter().filter_map(flaw).collect()
}
