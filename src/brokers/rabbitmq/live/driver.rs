//! Runs the clients against the wall clock.
//!
//! The loop is open: a message is created when it is due, whatever the broker does, and its latency runs from then.
//! Timers that fire late are played at the times for which they were set, so lateness does not add up.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use indexmap::IndexSet;

use super::amqp::News;
use super::bridge::Bridge;
use crate::base::time::{MILLISECOND, Time};
use crate::base::units::{Unit, show_time};
use crate::engine::client::Clients;
use crate::engine::metrics::Sampler;
use crate::engine::metrics::ledger::HELD_MAX;
use crate::engine::world::World;

use crate::study::Progress;

/// A timer that is later than this counts against the generator.
const LATE: Time = 10 * MILLISECOND;
/// The generator has fallen behind if more than this share of its timers are late.
const LATE_SHARE_MAX: f64 = 0.01;
const IDLE_WAIT_MAX: Time = 100 * MILLISECOND;
/// The most steps between two looks at the news, so that an overloaded generator still hears Ctrl-C.
const STEPS_PER_LOOK: usize = 2000;

pub struct Driver<'a> {
    pub world: World,
    pub clients: Clients,
    pub bridge: Bridge<'a>,
    pub sampler: Sampler,

    pub news: &'a Receiver<(Instant, Vec<News>)>,
    pub log: Log,
}

/// What a reader should know about how the run went.
#[derive(Default)]
pub struct Log {
    pub notes: IndexSet<String>,
    /// Why the run ended before its time.
    pub cut_short: Option<String>,
    blocked: Option<(Time, Time)>,
    reconnected: bool,
    timers: u64,
    late_timers: u64,
    worst_lateness: Time,
}

impl Driver<'_> {
    /// Returns with the clock at the end of the run, or where it was cut short.
    pub fn run(&mut self, progress: Progress) {
        let (start, duration) = (Instant::now(), self.world.ctx.settings.duration);
        let since_start = |moment: Instant| moment.saturating_duration_since(start).as_nanos() as Time;
        let mut reported = 0;
        while self.log.cut_short.is_none() {
            let now = since_start(Instant::now());
            let next = self.next_due().min(duration);
            if now >= duration && next == duration {
                return self.world.set_clock(duration);
            }
            if now > duration + duration / 10 + 1000 * MILLISECOND {
                self.log.cut_short = Some("the generator could not keep up with the scenario".into());
            }
            let wait = Duration::from_nanos(next.saturating_sub(now).min(IDLE_WAIT_MAX));
            let first = self.news.recv_timeout(wait).ok();
            for (seen, batch) in first.into_iter().chain(self.news.try_iter().take(STEPS_PER_LOOK)) {
                let seen = since_start(seen).min(duration - 1);
                self.play_until(seen, now);
                if self.next_due() > seen {
                    self.world.set_clock(self.world.ctx.now().max(seen));
                }
                batch.into_iter().for_each(|news| self.hear(news));
            }
            let now = since_start(Instant::now());
            self.play_until(now.min(duration - 1), now);
            if self.world.ctx.now() > reported + IDLE_WAIT_MAX {
                progress(
                    (self.world.ctx.now() - std::mem::replace(&mut reported, self.world.ctx.now())) as f64
                        / duration as f64,
                );
            }
            if self.world.ctx.recorder.is_full() {
                self.log.cut_short =
                    Some(format!("a live run is limited to {} messages", Unit::Count.show(HELD_MAX as f64)));
            }
        }
    }

    fn next_due(&self) -> Time {
        self.sampler
            .next_due()
            .min(self.world.next_event())
            .min(self.clients.next_due())
            .min(self.clients.producers.next_due())
    }

    fn play_until(&mut self, limit: Time, wall: Time) {
        for _ in 0..STEPS_PER_LOOK {
            let due = self.next_due();
            if due > limit {
                return;
            }
            self.log.count_timer(wall.saturating_sub(due));
            self.world.set_clock(self.world.ctx.now().max(due));
            if due == self.sampler.next_due() {
                self.bridge.total_up(&mut self.world.ctx);
                self.sampler.sample(&mut self.world.ctx.recorder);
            } else if due == self.world.next_event() {
                let events = self.world.play_events();
                self.clients.apply_events(&mut self.world.ctx, &events);
                for occurrence in events.started {
                    self.bridge.operate(&self.world.ctx, &self.world.ctx.settings.events[occurrence.event]);
                }
            } else if due == self.clients.next_due() {
                self.clients.fire(&mut self.world.ctx);
            } else {
                self.clients.producers.fire(&mut self.world.ctx);
            }
            self.exchange();
        }
    }

    /// Carries notices to the clients and their commands to the broker.
    pub fn exchange(&mut self) {
        loop {
            if let Some(command) = self.world.take_command() {
                self.bridge.obey(&mut self.world.ctx, command);
            } else if let Some(notice) = self.world.take_notice() {
                self.clients.handle_notice(&mut self.world.ctx, notice);
            } else {
                return;
            }
        }
    }

    fn hear(&mut self, news: News) {
        let (now, log) = (self.world.ctx.now(), &mut self.log);
        match self.bridge.hear(&mut self.world.ctx, news) {
            Some(News::Blocked) => log.blocked = Some((log.blocked.map_or(now, |span| span.0), now)),
            Some(News::Reconnecting(reason)) if !std::mem::replace(&mut log.reconnected, true) => {
                log.notes.insert(format!("From {} clients had to reconnect: {reason}.", show_time(now)));
            }
            Some(News::Fatal(cause)) => log.cut_short = Some(cause),
            Some(News::Interrupted) => log.cut_short = Some("the run was interrupted".into()),
            _ => {}
        }
        self.exchange();
    }
}

impl Log {
    fn count_timer(&mut self, lateness: Time) {
        self.timers += 1;
        self.late_timers += u64::from(lateness > LATE);
        self.worst_lateness = self.worst_lateness.max(lateness);
    }

    pub fn into_notes(self) -> Vec<String> {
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
        let blocked = self.blocked.map(|(from, to)| {
            let (from, to) = (show_time(from), show_time(to));
            format!("The broker blocked publishers between {from} and {to}, as it does in a memory or disk alarm. Latency includes that wait.")
        });
        behind.into_iter().chain(blocked).chain(self.notes).collect()
    }
}
