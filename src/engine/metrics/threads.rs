//! Puts every thread of every consumer in exactly one state, and adds up the time spent in each.

use super::meters::Occupancy;
use crate::base::time::{SECOND, Time};

/// From `Down` on these are the reasons for a free thread to stand still. Of several, the first gets the blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    Processing,
    Calling,
    Sleeping,
    /// Has slept, and keeps its retry until a breaker lets it through. Results show it as `BreakerOpen`.
    Held,
    Down,
    BreakerOpen,
    RateLimited,
    Rebalancing,
    Batching,
    Committing,
    Polling,
    PrefetchFull,
    Unassigned,
    Idle,
}

use ThreadState::*;

pub const STATES: usize = Idle as usize + 1;

impl ThreadState {
    pub const ALL: [Self; STATES] = [
        Processing,
        Calling,
        Sleeping,
        Held,
        Down,
        BreakerOpen,
        RateLimited,
        Rebalancing,
        Batching,
        Committing,
        Polling,
        PrefetchFull,
        Unassigned,
        Idle,
    ];

    pub fn is_busy(self) -> bool {
        (self as u8) < Down as u8
    }
}

/// What stops the free threads of a whole consumer at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standstill {
    pub broker_is_down: bool,
    /// Some of its group's partitions have no living owner.
    pub is_unsettled: bool,
}

impl Standstill {
    fn shows(self, state: ThreadState) -> ThreadState {
        match state {
            Held => BreakerOpen,
            _ if self.broker_is_down && !state.is_busy() => Down,
            Idle | Unassigned if self.is_unsettled => Rebalancing,
            _ => state,
        }
    }
}

/// One consumer's threads. A [`Standstill`] is applied only on reading, so that it need not visit every instance.
#[derive(Clone, Debug, Default)]
pub struct ThreadTime {
    /// By each thread's own state, since the standstill last changed.
    current: [Occupancy; STATES],
    /// The thread-nanoseconds before that, by the state that results show.
    earlier: [i128; STATES],
    standstill: Standstill,
    /// The threads that crashed instances would have.
    crashed: u64,
}

impl ThreadTime {
    #[inline]
    pub fn add(&mut self, state: ThreadState, change: i64, now: Time) {
        self.current[state as usize].add(change, now);
    }

    #[inline]
    pub fn shift(&mut self, from: ThreadState, to: ThreadState, threads: i64, now: Time) {
        self.add(from, -threads, now);
        self.add(to, threads, now);
    }

    pub fn set_crashed(&mut self, threads: u64, now: Time) {
        let before = std::mem::replace(&mut self.crashed, threads);
        self.add(Down, threads as i64 - before as i64, now);
    }

    pub fn change_standstill(&mut self, now: Time, change: impl FnOnce(&mut Standstill)) {
        let before = self.standstill;
        change(&mut self.standstill);
        if self.standstill == before {
            return;
        }
        for state in ThreadState::ALL.into_iter().filter(|state| !state.is_busy()) {
            self.earlier[before.shows(state) as usize] += self.current[state as usize].take_integral(now);
        }
    }

    pub fn level(&self, state: ThreadState) -> u64 {
        self.current[state as usize].level as u64
    }

    fn nanos(&self, now: Time, is_wanted: impl Fn(ThreadState) -> bool) -> i128 {
        let states = ThreadState::ALL.into_iter().filter(|&state| is_wanted(state));
        states.map(|state| self.current[state as usize].exact_integral(now)).sum()
    }

    pub fn busy_seconds(&self, now: Time) -> f64 {
        self.nanos(now, ThreadState::is_busy) as f64 / SECOND as f64
    }

    pub fn busy_threads(&self) -> i64 {
        self.current[..Down as usize].iter().map(|threads| threads.level).sum()
    }

    pub fn seconds_in(&self, shown: ThreadState, now: Time) -> f64 {
        let current = self.nanos(now, |state| self.standstill.shows(state) == shown);
        (self.earlier[shown as usize] + current) as f64 / SECOND as f64
    }

    pub fn seconds(&self, now: Time) -> f64 {
        (self.earlier.iter().sum::<i128>() + self.nanos(now, |_| true)) as f64 / SECOND as f64
    }
}

/// One instance's threads. Those that are free all stand still for the same reason.
#[derive(Clone, Copy, Debug)]
pub struct InstanceThreads {
    pub consumer: u16,
    /// A bit for each state that is now a reason to stand still.
    reasons: u16,
    /// Its threads less its jobs at work. It is below 0 while threads that were taken away finish their work.
    pub spare: i32,
    /// 0 once it is stopping, because only its busy threads are left then.
    pub own: u32,
    /// The threads of retry topics, which exist only while they have a record.
    pub borrowed: u16,
    /// How many of its subscriptions are at their prefetch limit.
    pub full_windows: u16,
}

impl InstanceThreads {
    pub fn new(consumer: usize) -> Self {
        Self { consumer: consumer as u16, reasons: 0, spare: 0, own: 0, borrowed: 0, full_windows: 0 }
    }

    pub fn free(&self) -> i64 {
        self.spare.max(0).into()
    }

    /// The state of its free threads.
    #[inline]
    pub fn reason(&self) -> ThreadState {
        ThreadState::ALL[(self.reasons | 1 << Idle as u16).trailing_zeros() as usize]
    }

    pub fn set_reason(&mut self, reason: ThreadState, holds: bool) {
        self.reasons = self.reasons & !(1 << reason as u16) | u16::from(holds) << reason as u16;
    }
}
