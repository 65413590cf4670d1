//! The remedies that are particular to topics.

use crate::brokers::Trouble;

pub fn advice(trouble: Trouble) -> Option<&'static str> {
    Some(match trouble {
        Trouble::Loss("rejected") => "name a `dead_letter` topic for what the consumer rejects",
        Trouble::Loss("swallowed") => "reject failures to a dead-letter topic, and do not skip them",
        Trouble::Loss("restart") => "have the producer `resend` what the broker did not take",
        _ => return None,
    })
}
