//! The remedies that are particular to RabbitMQ.

use crate::brokers::Trouble;

pub fn advice(trouble: Trouble) -> Option<&'static str> {
    Some(match trouble {
        Trouble::SleepingRetries => "let retries wait without a thread, as with via = \"delay-tiers\"",
        Trouble::LostSubscriptions => {
            "stop what ends it, such as a crash on poison or the consumer timeout, or shorten `reconnect`"
        }
        _ => return None,
    })
}
