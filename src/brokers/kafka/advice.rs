//! The remedies that are particular to Kafka.

use crate::brokers::Trouble;

pub fn advice(trouble: Trouble) -> Option<&'static str> {
    Some(match trouble {
        Trouble::SleepingRetries => "let retries wait outside the partition, with via = \"retry-topics\"",
        Trouble::SpinInAnOutage => "a seek brings the record back at once, so retry failed calls with a backoff",
        Trouble::SpinOnPoison => {
            "more consumers will not help; set on_poison = \"reject\" and name a `dead_letter` topic"
        }
        _ => return crate::brokers::log::advice::advice(trouble),
    })
}
