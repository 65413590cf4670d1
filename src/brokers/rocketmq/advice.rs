//! The remedies that are particular to RocketMQ.

use crate::brokers::Trouble;

pub fn advice(trouble: Trouble) -> Option<&'static str> {
    Some(match trouble {
        Trouble::SleepingRetries => "leave retries to the broker, whose ladder holds no thread",
        Trouble::SpinInAnOutage => {
            "an orderly queue waits for its head, so restore the service; a limit on retries would park healthy messages"
        }
        Trouble::SpinOnPoison => "more consumers will not help; set `max_reconsume_times`, or reject poison at once",
        Trouble::StormOfItsRetries => {
            "the ladder has no jitter, so shield the service with a `breaker`; fewer retries would park healthy messages"
        }
        _ => return crate::brokers::log::advice::advice(trouble),
    })
}
