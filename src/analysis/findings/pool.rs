//! The queues and consumers that share threads, and the pile-ups in them.

use std::collections::BTreeSet;

use super::backlog::Backlog;
use super::run::*;

/// A pile-up is over once all but this share of it has drained.
const DRAINED: f64 = 0.05;

/// Consumers that compete for a queue, with all the queues that any of them reads.
pub struct Pool<'a> {
    pub run: &'a Run<'a>,
    pub consumers: Vec<usize>,
    pub backlogs: Vec<Backlog<'a>>,
    /// Over all its queues: the messages that wait in each row, and running totals of new and of batched messages.
    pub waiting: Vec<f64>,
    pub arrivals: Vec<f64>,
    pub batched: Vec<f64>,
}

impl<'a> Pool<'a> {
    pub fn all(run: &'a Run<'a>) -> Vec<Self> {
        let (scenario, mut seen, mut pools) = (run.scenario, BTreeSet::new(), Vec::new());
        for first in 0..scenario.consumers.len() {
            let (mut consumers, mut queues, mut pending) = (Vec::new(), BTreeSet::new(), vec![first]);
            while let Some(consumer) = pending.pop() {
                if seen.insert(consumer) {
                    consumers.push(consumer);
                    let new = scenario.consumers[consumer].from.iter().filter(|&&queue| queues.insert(queue));
                    pending.extend(new.flat_map(|&queue| scenario.consumers_of(queue)).map(|(index, _)| index));
                }
            }
            let backlogs = Vec::from_iter(queues.into_iter().filter_map(|queue| Backlog::of(run, queue)));
            if !backlogs.is_empty() {
                let total = |column: for<'b> fn(&'b Backlog) -> &'b [f64]| sum(run.all(), backlogs.iter().map(column));
                let (waiting, arrivals, batched) =
                    (total(|b| &b.waiting), total(|b| &b.arrivals), total(|b| &b.batched));
                pools.push(Self { run, consumers, backlogs, waiting, arrivals, batched });
            }
        }
        pools
    }

    /// Each stretch from the start of a rise until it has drained. `growing` has the rises that last to the end.
    pub fn pile_ups(&self, growing: &[(usize, Rows)]) -> Vec<Rows> {
        let mut rises = Vec::from_iter(self.backlogs.iter().flat_map(|backlog| backlog.troubles(self.run)));
        let is_own = |queue: usize| self.backlogs.iter().any(|backlog| backlog.queue == queue);
        rises.extend(growing.iter().filter(|(queue, _)| is_own(*queue)).map(|(_, rows)| rows.clone()));
        rises.sort_by_key(|rows| rows.start);
        let mut pile_ups: Vec<Rows> = Vec::new();
        for rise in rises {
            let before = gain(&self.waiting, &(0..rise.start));
            let drained = before + DRAINED * (peak(&self.waiting, &rise) - before).max(0.0);
            let end = (rise.end..self.waiting.len()).find(|&row| self.waiting[row] <= drained);
            let end = end.map_or(self.waiting.len(), |row| row + 1);
            match pile_ups.last_mut().filter(|last| rise.start < last.end) {
                Some(last) => last.end = last.end.max(end),
                None => pile_ups.push(rise.start..end),
            }
        }
        pile_ups
    }

    /// The growth of a running total of its consumers.
    pub fn gain(&self, name: &str, rows: &Rows) -> f64 {
        self.consumers.iter().map(|&consumer| self.run.consumer(consumer).gain(name, rows)).sum()
    }

    /// The thread-seconds that its consumers spent in one state.
    pub fn time(&self, state: &str, rows: &Rows) -> f64 {
        self.consumers.iter().map(|&consumer| self.run.thread_seconds(consumer, state, rows)).sum()
    }

    /// The messages that a TTL or a length limit kept from its consumers.
    pub fn shed(&self, rows: &Rows) -> f64 {
        self.backlogs.iter().map(|backlog| backlog.shed(self.run, rows)).sum()
    }

    /// The consumer with the most thread time in a state.
    pub fn most(&self, state: &str, rows: &Rows) -> usize {
        let time = |consumer: &&usize| self.run.thread_seconds(**consumer, state, rows);
        *self.consumers.iter().max_by(|a, b| time(a).total_cmp(&time(b))).expect("a pool has a consumer")
    }

    /// The queue in which the most messages waited.
    pub fn deepest(&self, rows: &Rows) -> &Backlog<'a> {
        let depth = |backlog: &&Backlog| peak(&backlog.waiting, rows) + backlog.shed(self.run, rows);
        self.backlogs.iter().max_by(|a, b| depth(a).total_cmp(&depth(b))).expect("a pool has a backlog")
    }

    pub fn arrival_rate(&self, rows: &Rows) -> f64 {
        gain(&self.arrivals, rows) / self.run.seconds(rows)
    }
}
