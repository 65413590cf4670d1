//! Simulated time, in whole nanoseconds.

/// A moment counted from the start of the run, or the span between two moments.
pub type Time = u64;

pub const MICROSECOND: Time = 1_000;
pub const MILLISECOND: Time = 1_000_000;
pub const SECOND: Time = 1_000_000_000;
pub const MINUTE: Time = 60 * SECOND;
pub const HOUR: Time = 60 * MINUTE;
pub const DAY: Time = 24 * HOUR;

/// The longest duration that a scenario may state, which is also RabbitMQ's longest TTL.
pub const LONGEST: Time = 3650 * DAY;

/// Later than every moment. As a limit it means "unlimited".
pub const NEVER: Time = Time::MAX;

/// Rounds a computed span. The result is capped beyond the end of any run, so adding it to a moment cannot overflow.
pub fn from_nanos(nanos: f64) -> Time {
    ((nanos + 0.5) as i64 as Time).min(2 * LONGEST)
}

pub fn seconds(time: Time) -> f64 {
    time as f64 / SECOND as f64
}
