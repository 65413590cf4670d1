//! What a reader should know about how a live run went.

use hdrhistogram::Histogram;
use indexmap::IndexSet;

use super::Incident;
use crate::base::time::{MILLISECOND, Time};
use crate::base::units::{Unit, show_time};

/// A timer that is later than this counts against the generator.
const LATE: Time = 10 * MILLISECOND;
/// The generator has fallen behind if more than this share of its timers are late.
const LATE_SHARE_MAX: f64 = 0.01;

#[derive(Default)]
pub struct RunNotes {
    notes: IndexSet<String>,
    /// Why the run ended before its time.
    pub cut_short: Option<String>,
    unconfirmed: Option<(Time, Time)>,
    reconnected: bool,
    timers: u64,
    late_timers: u64,
    worst_lateness: Time,
    write_delays: Option<Histogram<u64>>,
}

/// The part of the latency that passed inside queuelab, before the broker had the message.
#[derive(Clone, Copy, Debug)]
pub struct GeneratorDelay {
    pub p50: Time,
    pub p99: Time,
}

impl std::fmt::Display for GeneratorDelay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "The generator's own delay before a publish was {} at p50 and {} at p99. Latency includes it.",
            show_time(self.p50),
            show_time(self.p99)
        )
    }
}

impl RunNotes {
    pub fn add(&mut self, note: String) {
        self.notes.insert(note);
    }

    pub fn record(&mut self, incident: Incident, now: Time) {
        match incident {
            Incident::Blocked => {
                self.cut_short = Some("the broker raised a memory or disk alarm, so the run stopped sending".into())
            }
            Incident::Unconfirmed => self.unconfirmed = Some((self.unconfirmed.map_or(now, |span| span.0), now)),
            Incident::Reconnecting(reason) => {
                if !std::mem::replace(&mut self.reconnected, true) {
                    self.add(format!("From {} clients had to reconnect: {reason}.", show_time(now)));
                }
            }
            Incident::Written(due) => {
                let delays = self.write_delays.get_or_insert_with(|| Histogram::new(2).expect("at most five digits"));
                delays.record(now.saturating_sub(due)).expect("the histogram grows to fit");
            }
            Incident::Fatal(cause) => _ = self.cut_short.get_or_insert(cause),
            Incident::Interrupted => self.cut_short = Some("the run was interrupted".into()),
        }
    }

    pub fn count_timer(&mut self, lateness: Time) {
        self.timers += 1;
        self.late_timers += u64::from(lateness > LATE);
        self.worst_lateness = self.worst_lateness.max(lateness);
    }

    pub fn generator_delay(&self) -> Option<GeneratorDelay> {
        let delays = self.write_delays.as_ref()?;
        Some(GeneratorDelay { p50: delays.value_at_quantile(0.5), p99: delays.value_at_quantile(0.99) })
    }

    pub fn into_sentences(self) -> Vec<String> {
        let late = self.late_timers as f64 / self.timers as f64;
        let behind = (late > LATE_SHARE_MAX).then(|| {
            format!(
                "The load generator fell behind: {} of its steps came over {} late, the worst by {}. The figures describe \
                 this machine as well as the broker.",
                Unit::Share.show(late),
                show_time(LATE),
                show_time(self.worst_lateness)
            )
        });
        let unconfirmed = self.unconfirmed.map(|(from, to)| {
            let (from, to) = (show_time(from), show_time(to));
            format!("The broker confirmed no publish between {from} and {to}. A quorum queue does that when it has lost the majority of its nodes.")
        });
        behind.into_iter().chain(unconfirmed).chain(self.notes).collect()
    }
}
