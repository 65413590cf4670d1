//! One series of a file, read as a producer's rate or as an observed curve.

use std::sync::Arc;

use super::amounts::{self, Amounts, Quantity};
use super::numbers::is_gap;
use super::query::{Query, Window};
use super::series::{Choice, Series};
use super::sheet::Column;
use super::{Curve, Noted, clock, counter, gaps};
use crate::base::problem::{Problem, Source};
use crate::base::stamp::Stamp;
use crate::base::time::{Time, seconds};
use crate::base::units::show_time;

/// Rounding may hide this share of what was recorded.
const ROUNDING_MAX: f64 = 0.05;
/// Fewer rows than this can rise by chance.
const ROWS_TO_SUSPECT: usize = 4;

pub struct Recording {
    /// The time of its first row, if it has timestamps.
    pub start: Option<Stamp>,
    /// The rows that have a value. Timestamps count from `start`, and relative times are as written.
    times: Vec<Time>,
    values: Column,
    missing: Vec<Time>,
}

impl std::fmt::Debug for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl Recording {
    pub fn read(source: &Arc<Source>, choice: &Choice) -> Result<Self, Problem> {
        let series = Series::read(source, choice)?;
        let (times, start) = clock::read(&series.times)?;
        let missing = gaps::find(&series, &times, start.is_some())?;
        let known = times.into_iter().zip(series.values.cells.iter().cloned()).filter(|row| !is_gap(&row.1.text));
        let (times, cells): (Vec<_>, _) = known.unzip();
        if times.len() < 2 {
            return Err(series.times.problem(0, "starts a series with fewer than two values"));
        }
        Ok(Self { start, times, values: Column { cells, ..series.values }, missing })
    }

    pub fn name(&self) -> &str {
        &self.values.source.name
    }

    /// The time of its last value.
    pub fn end(&self) -> Time {
        self.times[self.times.len() - 1]
    }

    /// The rates of a producer, from time 0. The last is 0, and marks the end.
    pub fn rates(&self, counter: Option<bool>, window: Option<Time>) -> Result<Noted<Curve>, Problem> {
        let amounts = self.amounts(Quantity::PerSecond)?;
        let is_counter = counter.map_or_else(|| self.is_counter(&amounts), Ok)?;
        let mut notes = Vec::from_iter(self.on_gaps("bridged"));
        let (mut curve, delay) = if is_counter {
            if window.is_some_and(|window| window > 0) {
                return Err(Problem::new("`window` is for a graph of rates, and this file holds a counter"));
            }
            notes.extend(counter.is_none().then(|| format!("{} was read as a counter.", self.name())));
            (self.counter_rates(&amounts)?, 0)
        } else {
            let (known, window) = self.mean_rates(amounts, window, "add window = \"1m\" beside `trace`")?;
            let mut curve = gaps::bridged(&known, &self.missing);
            let [.., before, last] = curve.times[..] else { unreachable!("a recording has two rows") };
            curve.times.push(last + (last - before));
            // A row's mean is centred half a window before it, and it is played for one step.
            (curve, window.filter(|window| *window > 0).map_or(0, |window| (window + last - before) / 2))
        };
        if delay > 0 {
            let (name, delay) = (self.name(), show_time(delay));
            notes.push(format!(
                "Each row of {name} is a mean over the time before it, so it is played {delay} earlier."
            ));
        }
        let first = curve.times[0].min(self.missing.first().copied().unwrap_or(Time::MAX));
        let end = curve.times[curve.times.len() - 1] - first;
        curve.times.iter_mut().for_each(|time| *time -= first);
        curve.times[0] = 0;
        curve.values.push(0.0);
        let mut curve = curve.moved(-i128::from(delay.min(end - 1)));
        curve.times.last_mut().into_iter().for_each(|last| *last = end);
        Ok(Noted { value: curve, notes })
    }

    /// The values as they stand. Rows that are missing are left out.
    pub fn levels(&self, wanted: Quantity) -> Result<Noted<Curve>, Problem> {
        let amounts = self.amounts(wanted)?;
        self.refuse_coarse(&amounts, amounts.values.iter().sum())?;
        Ok(self.noted(Curve { times: self.times.clone(), values: amounts.values }))
    }

    /// A graph of a rate, and the window over which each row is a mean, if that is known.
    pub fn observed_rates(&self, window: Option<Time>) -> Result<(Noted<Curve>, Option<Time>), Problem> {
        let amounts = self.amounts(Quantity::PerSecond)?;
        if Query::of(&self.values.heading) == Query::Counter {
            return Err(self.values.problem(0, "starts a counter, and not a rate").help("write counter(PATH)"));
        }
        let (curve, window) = self.mean_rates(amounts, window, "write rate(PATH, 1m)")?;
        Ok((self.noted(curve), window))
    }

    /// The rate of a counter, from each row to the next.
    pub fn observed_counter(&self) -> Result<Noted<Curve>, Problem> {
        let mut curve = self.counter_rates(&self.amounts(Quantity::Plain)?)?;
        curve.times.pop();
        Ok(self.noted(curve))
    }

    fn amounts(&self, wanted: Quantity) -> Result<Amounts, Problem> {
        let amounts = amounts::read(&self.values, wanted)?;
        let name = match wanted {
            _ if [Quantity::Plain, wanted].contains(&amounts.quantity) => return Ok(amounts),
            Quantity::Plain => "count",
            Quantity::PerSecond => "rate",
            Quantity::Seconds => "time",
            Quantity::Share => "share",
        };
        Err(self.values.problem(0, &format!("is not a {name}, by its unit or that of its column")))
    }

    fn is_counter(&self, amounts: &Amounts) -> Result<bool, Problem> {
        let Amounts { values, quantity, .. } = amounts;
        let only_rises = values.is_sorted() && values.first() < values.last();
        let may_be = match Query::of(&self.values.heading) {
            _ if *quantity != Quantity::Plain => false,
            Query::Counter => return Ok(true),
            Query::Total => only_rises || counter::has_its_shape(values),
            // Rows that someone typed have no timestamps, and a ramp is common among them.
            Query::Unknown => self.start.is_some() && values.len() >= ROWS_TO_SUSPECT && counter::has_its_shape(values),
            Query::Rate(_) | Query::Increase(_) | Query::Scaled | Query::NamedRate => false,
        };
        let problem = || self.values.problem(0, "starts a rising series, which may be a counter or a growing rate");
        let help = "add counter = true beside `trace`, or counter = false if these are rates";
        if may_be { Err(problem().help(help)) } else { Ok(false) }
    }

    /// It has one value fewer than it has times.
    fn counter_rates(&self, amounts: &Amounts) -> Result<Curve, Problem> {
        if amounts.quantity != Quantity::Plain {
            return Err(self.values.problem(0, "is not a count, so the series cannot be a counter"));
        }
        let values = counter::rates(&self.times, &amounts.values);
        let gains = values.iter().zip(self.times.windows(2)).map(|(rate, pair)| rate * seconds(pair[1] - pair[0]));
        self.refuse_coarse(amounts, gains.sum())?;
        Ok(Curve { times: self.times.clone(), values })
    }

    /// Per second, with the window from the setting or else from the heading.
    fn mean_rates(&self, amounts: Amounts, setting: Option<Time>, how: &str) -> Result<(Curve, Option<Time>), Problem> {
        self.refuse_coarse(&amounts, amounts.values.iter().sum())?;
        let query = Query::of(&self.values.heading);
        let window = match (setting, query) {
            (Some(window), _) | (_, Query::Rate(Window::Stated(window)) | Query::Increase(Window::Stated(window))) => {
                Some(window)
            }
            (_, Query::Rate(Window::OneStep)) => self.times.windows(2).map(|pair| pair[1] - pair[0]).min(),
            (_, Query::Rate(_) | Query::Increase(_)) => {
                let problem =
                    self.values.problem(0, "is a mean over a window, and the heading does not say how long that is");
                return Err(problem.help(format!("{how}, with the window of your dashboard")));
            }
            (_, Query::Scaled) => {
                let problem =
                    self.values.problem(0, "comes from a query that scales its values, so their unit is unknown");
                return Err(problem
                    .help(format!("if they are per second, {how}, with the window of the query"))
                    .help("otherwise export a plain rate(NAME[1m])"));
            }
            _ => None,
        };
        let per = window.filter(|window| *window > 0 && matches!(query, Query::Increase(_))).map_or(1.0, seconds);
        let values = amounts.values.iter().map(|value| value / per).collect();
        Ok((Curve { times: self.times.clone(), values }, window))
    }

    /// `whole` is the sum of what the values tell.
    fn refuse_coarse(&self, amounts: &Amounts, whole: f64) -> Result<(), Problem> {
        match amounts.rounding.iter().position(|rounding| *rounding > 0.0) {
            Some(row) if amounts.rounding.iter().sum::<f64>() > ROUNDING_MAX * whole => Err(self
                .values
                .problem(row, "is rounded too much to use")
                .help(
                    "export the raw values: in Grafana, open Inspect, Data, Data options, and turn off Formatted data",
                )
                .help("if the values are exact, write them in full, as in 1000")),
            _ => Ok(()),
        }
    }

    fn noted(&self, curve: Curve) -> Noted<Curve> {
        Noted { value: curve, notes: Vec::from_iter(self.on_gaps("left out")) }
    }

    fn on_gaps(&self, what_was_done: &str) -> Option<String> {
        let rows = match self.missing.len() {
            0 => return None,
            1 => "1 missing row was".into(),
            count => format!("{count} missing rows were"),
        };
        Some(format!("{} has a gap in its data: {rows} {what_was_done}.", self.name()))
    }
}
