//! Dates and times of day, which name the moments of a run for people. The simulation never reads them.

use jiff::Timestamp;
use jiff::tz::Offset;

use super::time::{DAY, SECOND};
use super::units::show_moment;

const DAY_NANOS: i128 = DAY as i128;

/// A time as someone wrote it, which may lack its zone or its date.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Stamp {
    /// What the clock on the wall showed, in nanoseconds since 1970. With no date, it is since midnight.
    pub local: i128,
    /// Seconds east of UTC.
    pub zone: Option<i32>,
}

impl Stamp {
    pub fn has_date(self) -> bool {
        self.local >= 2 * DAY_NANOS
    }

    pub fn without_date(self) -> Self {
        Self { local: self.local.rem_euclid(DAY_NANOS), ..self }
    }

    /// The nanoseconds from `start`. What one of the two lacks is taken from the other.
    pub fn since(self, start: Self) -> i128 {
        let zones = self.zone.zip(start.zone).map_or(0, |(own, other)| i128::from(own - other) * i128::from(SECOND));
        let difference = self.local - start.local - zones;
        match self.has_date() && start.has_date() {
            true => difference,
            false => (difference + DAY_NANOS / 2).rem_euclid(DAY_NANOS) - DAY_NANOS / 2,
        }
    }

    fn formatted(self, format: &str) -> String {
        Timestamp::from_nanosecond(self.local).unwrap_or(Timestamp::MAX).strftime(format).to_string()
    }

    fn zone_name(self) -> Option<String> {
        let offset = Offset::from_seconds(self.zone?).ok()?;
        Some(if offset == Offset::UTC { "UTC".into() } else { format!("UTC{offset}") })
    }
}

impl std::fmt::Display for Stamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.formatted(if self.has_date() { "%Y-%m-%d %H:%M:%S" } else { "%H:%M:%S" }))?;
        self.zone_name().map_or(Ok(()), |zone| write!(f, " {zone}"))
    }
}

/// The time of `t = 0`, if it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct StartTime(pub Option<Stamp>);

impl StartTime {
    /// A moment of the run, in seconds, as `14:09:45` or `02:10:00 +1d`. With no start time it is `9m45s`.
    pub fn show(self, moment: f64) -> String {
        let Some(start) = self.0.filter(|_| moment.is_finite()) else {
            return if moment.is_finite() { show_moment(moment) } else { super::units::Unit::Seconds.show(moment) };
        };
        let then = Stamp { local: start.local + (moment * 1e9) as i128 + i128::from(SECOND / 2), ..start };
        match then.local.div_euclid(DAY_NANOS) - start.local.div_euclid(DAY_NANOS) {
            0 => then.formatted("%H:%M:%S"),
            days => format!("{} +{days}d", then.formatted("%H:%M:%S")),
        }
    }

    /// The seconds from midnight to the start.
    pub fn time_of_day(self) -> Option<f64> {
        self.0.map(|start| start.without_date().local as f64 / 1e9)
    }

    /// The title of an axis of time.
    pub fn caption(self) -> String {
        self.0.map_or("Time since the start".into(), |start| format!("Clock time, from {start}"))
    }
}
