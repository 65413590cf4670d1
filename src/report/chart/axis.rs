//! Axes with round ticks that carry their unit.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::base::stamp::StartTime;
use crate::base::units::{Unit, show_moment};
use crate::report::sweep;
use crate::report::text::clip;
use crate::results::Setting;

#[derive(Clone, Debug)]
pub struct Axis {
    low: f64,
    high: f64,
    pub logarithmic: bool,
    pub unit: Unit,
    ticks: Vec<(f64, String)>,
    /// Places that have a name of their own.
    names: Vec<(f64, String)>,
    /// Known only for an axis of clock time.
    pub start: StartTime,
}

/// Spans that read as round on a clock, in seconds. Beyond both ends, steps are decimal.
const CLOCK_STEPS: [f64; 17] =
    [1., 2., 5., 10., 15., 30., 60., 120., 300., 600., 900., 1800., 3600., 7200., 10_800., 21_600., 43_200.];
const DAY: f64 = 86_400.0;

impl Axis {
    /// From 0 to exactly `end` seconds.
    pub fn time(end: f64, start: StartTime) -> Self {
        Self::time_between(0.0, end, start)
    }

    /// With a start time, the ticks are round on the clock.
    pub fn time_between(from: f64, to: f64, start: StartTime) -> Self {
        let step = round_step((to - from) / if start.0.is_some() { 8.0 } else { 12.0 }, Unit::Seconds);
        let time_of_day = start.time_of_day().filter(|_| step >= 1.0);
        let first =
            from + (-from - time_of_day.unwrap_or(0.0) + 1e-9).rem_euclid(if time_of_day.is_some() {
                step.min(DAY)
            } else {
                step
            }) - 1e-9;
        let ticks = (0..=((to - first) / step + 1e-6) as u32)
            .map(|index| ((first + f64::from(index) * step) * 1e7).round() / 1e7);
        let label = |tick: f64| match (time_of_day, start.show(tick)) {
            (None, _) if from > 0.0 && step < 1.0 => format!("{}s", (tick * 1e3).round() / 1e3),
            (None, _) if from > 0.0 => show_moment(tick),
            (None, _) => Unit::Seconds.show(tick),
            (_, clock) if step < 60.0 => clock,
            (_, clock) => format!("{}{}", &clock[..5], &clock[8..]),
        };
        let ticks = ticks.map(|tick| (tick, label(tick))).collect();
        Self { low: from, high: to, logarithmic: false, unit: Unit::Seconds, ticks, names: Vec::new(), start }
    }

    /// From 0 to a round figure that covers `values`. Times that span a wide range get a logarithmic scale.
    pub fn covering(values: impl Iterator<Item = f64>, unit: Unit) -> Self {
        let positive = values.filter(|value| value.is_finite() && *value > 1e-12);
        let (least, most) = positive.fold((f64::INFINITY, 0.0), |(low, high), v| (v.min(low), v.max(high)));
        if unit == Unit::Seconds && most > 30.0 * least {
            return Self::logarithmic_time(least, most);
        }
        let most = if most > 0.0 { most } else { 1.0 };
        let step = round_step(most / 4.5, unit);
        let step = if unit == Unit::Count { step.max(1.0) } else { step };
        Self::stepped(most * 1.08, step, unit)
    }

    /// From 0 to exactly 100%.
    pub fn whole() -> Self {
        Self::stepped(1.0, 0.5, Unit::Share)
    }

    /// Percentiles, placed by [`Axis::nines`] so that the tail gets most of the room.
    pub fn percentiles(quantiles: &[f64]) -> Self {
        let last = quantiles.iter().copied().fold(0.9, f64::max);
        let name =
            |&quantile: &f64| (Self::nines(quantile), format!("p{}", Unit::Share.show(quantile).trim_end_matches('%')));
        let names = quantiles.iter().map(name).collect();
        let ticks = [
            (0.0, "min"),
            (0.5, "p50"),
            (0.9, "p90"),
            (0.99, "p99"),
            (0.999, "p99.9"),
            (0.9999, "p99.99"),
            (0.99999, "p99.999"),
        ];
        let ticks = ticks.iter().filter(|tick| tick.0 <= last + 1e-9);
        let ticks = ticks.map(|&(quantile, label)| (Self::nines(quantile), label.into())).collect();
        Self {
            low: 0.0,
            high: Self::nines(last).max(1.0),
            logarithmic: false,
            unit: Unit::Factor,
            ticks,
            names,
            start: StartTime(None),
        }
    }

    /// An axis with at most `room` ticks for the values of a setting, and the place of each. Values that are not all
    /// numbers stand evenly, and numbers that crowd at the low end get a logarithmic scale.
    pub fn settings(values: &[&Setting], unit: Unit, room: usize) -> (Self, Vec<f64>) {
        let numeric = values.iter().all(|value| value.number.is_finite());
        let places: Vec<f64> = (0..).zip(values).map(|(i, v)| if numeric { v.number } else { f64::from(i) }).collect();
        let mut names: Vec<(f64, String)> = places.iter().zip(values).map(|(&x, v)| (x, sweep::label(v))).collect();
        names.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (low, middle, high) = (names[0].0, names[names.len() / 2].0, names[names.len() - 1].0);
        let logarithmic = numeric && low > 0.0 && high >= 30.0 * low && middle - low < (high - low) / 4.0;
        let (low, high) = if low < high { (low, high) } else { (low - 1.0, high + 1.0) };
        let mut axis = Self { low, high, logarithmic, unit, ticks: Vec::new(), names, start: StartTime(None) };
        if numeric && !logarithmic && values.len() > room + 2 {
            let step = round_step((high - low) / room as f64, unit);
            let step = if places.iter().all(|place| place.fract() == 0.0) { step.max(1.0) } else { step };
            let multiples = (low / step - 1e-9).ceil() as i64..=(high / step + 1e-9) as i64;
            axis.ticks = multiples.map(|n| n as f64 * step).map(|tick| (tick, label(tick, unit))).collect();
        } else {
            for (place, name) in &axis.names {
                if axis.ticks.last().is_none_or(|last| axis.share(*place) - axis.share(last.0) > 0.75 / room as f64) {
                    axis.ticks.push((*place, clip(name, 14)));
                }
            }
        }
        (axis, places)
    }

    /// With only those ticks that are at least this share of the axis apart.
    pub fn with_ticks_apart(&self, share: f64) -> Self {
        let mut ticks = self.ticks.clone();
        ticks.dedup_by(|next, kept| self.share(next.0) - self.share(kept.0) < share);
        Self { ticks, ..self.clone() }
    }

    pub fn ticks(&self) -> &[(f64, String)] {
        &self.ticks
    }

    pub fn ends(&self) -> [f64; 2] {
        [self.low, self.high]
    }

    /// What a place on the axis stands for.
    pub fn describe(&self, place: f64) -> String {
        if self.start.0.is_some() {
            return self.start.show(place);
        }
        self.names.iter().find(|name| name.0 == place).map_or_else(|| self.unit.show(place), |name| name.1.clone())
    }

    /// 1 for p90, 2 for p99, and so on.
    pub fn nines(quantile: f64) -> f64 {
        -libm::log10(1.0 - quantile)
    }

    fn stepped(high: f64, step: f64, unit: Unit) -> Self {
        let ticks = (0..=(high / step + 1e-9) as u32).map(|index| f64::from(index) * step);
        Self {
            low: 0.0,
            high,
            logarithmic: false,
            unit,
            start: StartTime(None),
            names: Vec::new(),
            ticks: ticks.map(|tick| (tick, label(tick, unit))).collect(),
        }
    }

    fn logarithmic_time(least: f64, most: f64) -> Self {
        const TICKS: [f64; 16] = [
            1e-6,
            1e-5,
            1e-4,
            1e-3,
            0.01,
            0.1,
            1.,
            10.,
            60.,
            600.,
            3600.,
            36_000.,
            3. * DAY,
            30. * DAY,
            300. * DAY,
            3000. * DAY,
        ];
        let low = TICKS.into_iter().rfind(|&tick| tick <= least).unwrap_or(least);
        let high = most * 1.5;
        let within: Vec<f64> = TICKS.into_iter().filter(|tick| (low..=high).contains(tick)).collect();
        let ticks = within.iter().step_by(within.len().div_ceil(7).max(1));
        Self {
            low,
            high,
            logarithmic: true,
            unit: Unit::Seconds,
            start: StartTime(None),
            names: Vec::new(),
            ticks: ticks.map(|&tick| (tick, Unit::Seconds.show(tick))).collect(),
        }
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let value = value.clamp(self.low, self.high);
        if self.logarithmic {
            libm::log(value / self.low) / libm::log(self.high / self.low)
        } else {
            (value - self.low) / (self.high - self.low)
        }
    }
}

/// The least round step that is no smaller than `rough`.
fn round_step(rough: f64, unit: Unit) -> f64 {
    if unit == Unit::Seconds && rough > 1.0 {
        let on_the_clock = CLOCK_STEPS.into_iter().find(|&step| step >= rough);
        return on_the_clock.unwrap_or_else(|| DAY * round_step(rough / DAY, Unit::Count));
    }
    let decade = libm::exp10(libm::floor(libm::log10(rough)));
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * decade).find(|&step| step >= rough).unwrap_or(10.0 * decade)
}

/// Millions are abbreviated, to fit the margin.
fn label(tick: f64, unit: Unit) -> String {
    match unit {
        Unit::Count if tick >= 1e6 => format!("{}M", unit.show(tick / 1e6)),
        Unit::PerSecond if tick >= 1e6 => format!("{}M/s", Unit::Count.show(tick / 1e6)),
        _ => unit.show(tick),
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(*value) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.iter().map(|tick| tick.0).collect() }
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|tick| tick.0 == *value).map(|tick| tick.1.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        axis.ticks.into_iter().map(|tick| tick.1).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_carry_units() {
        assert_eq!(labels(Axis::time(420.0, StartTime(None))), "0s 1m 2m 3m 4m 5m 6m 7m");
        assert_eq!(
            labels(Axis::time(900.0, StartTime(crate::recorded::stamp("23:53:10")))),
            "23:54 23:56 23:58 00:00 +1d 00:02 +1d 00:04 +1d 00:06 +1d 00:08 +1d"
        );
        assert_eq!(labels(Axis::covering([5800.0].into_iter(), Unit::PerSecond)), "0/s 2,000/s 4,000/s 6,000/s");
        assert_eq!(labels(Axis::covering([1.0, f64::INFINITY].into_iter(), Unit::Count)), "0 1");
        assert_eq!(labels(Axis::covering([0.002, 900.0].into_iter(), Unit::Seconds)), "1ms 10ms 100ms 1s 10s 1m 10m");
    }
}
