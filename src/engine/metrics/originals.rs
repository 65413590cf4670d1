//! Follows each message that a producer made through all its branches, so that fan-out does not dilute a loss.

use std::ops::Range;

use slab::Slab;

use super::latency::Latencies;
use super::ledger::{Fate, Message};
use crate::base::time::Time;
use crate::engine::port::MessageId;
use crate::scenario::Scenario;

/// The fates that an original can have. It has the first that any of its branches has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OriginalFate {
    Lost,
    Parked,
    Unfinished,
    Succeeded,
}

impl From<Fate> for OriginalFate {
    fn from(fate: Fate) -> Self {
        match fate {
            Fate::Lost(_) => Self::Lost,
            Fate::Parked => Self::Parked,
            Fate::Unfinished => Self::Unfinished,
            Fate::Succeeded => Self::Succeeded,
        }
    }
}

#[derive(Debug)]
struct Original {
    created: Time,
    number: u32,
    producer: u16,
    /// Whether its latency has been recorded.
    is_timed: bool,
    /// Its branches that are still in the ledger.
    held: u32,
    /// How many of its branches have each fate.
    branches: [u32; 4],
}

impl Original {
    fn fate(&self) -> OriginalFate {
        use OriginalFate::*;
        [Lost, Parked, Unfinished].into_iter().find(|&fate| self.branches[fate as usize] > 0).unwrap_or(Succeeded)
    }
}

/// An original that is no longer unfinished, for a caller that waits for it.
#[derive(Clone, Copy, Debug)]
pub struct Ended {
    pub producer: u16,
    pub number: u32,
    pub succeeded: bool,
}

#[derive(Debug)]
pub struct Originals {
    all: Slab<Original>,
    /// By message id.
    of_message: Vec<u32>,
    counts: [u64; 4],
    /// For each span of time that has latencies of its own, those of the originals created in it.
    latencies: Vec<(Range<Time>, Latencies)>,
    /// For each producer, whether it has callers.
    awaited: Vec<bool>,
    pub ended: Vec<Ended>,
}

impl Originals {
    /// `None` if every original is one message, and nobody waits for it.
    pub fn new(scenario: &Scenario, spans: impl Iterator<Item = Range<Time>>) -> Option<Box<Self>> {
        let awaited = Vec::from_iter(scenario.producers.iter().map(|producer| producer.callers.is_some()));
        (scenario.follows_originals() || awaited.contains(&true)).then(|| {
            let latencies = spans.map(|span| (span, Latencies::new(3))).collect();
            Box::new(Self {
                all: Slab::new(),
                of_message: Vec::new(),
                counts: [0; 4],
                latencies,
                awaited,
                ended: Vec::new(),
            })
        })
    }

    pub fn count(&self, fate: OriginalFate) -> u64 {
        self.counts[fate as usize]
    }

    pub fn held(&self) -> usize {
        self.all.len()
    }

    /// A number that all branches of one original share, for as long as any is in the ledger.
    pub fn of(&self, id: MessageId) -> usize {
        self.of_message[id as usize] as usize
    }

    pub fn open(&mut self, id: MessageId, &Message { created, number, producer, .. }: &Message) {
        let mut original = Original { created, number, producer, is_timed: false, held: 1, branches: [0; 4] };
        original.branches[OriginalFate::Unfinished as usize] = 1;
        self.counts[OriginalFate::Unfinished as usize] += 1;
        let index = self.all.insert(original);
        self.link(id, index);
    }

    pub fn fork(&mut self, id: MessageId, fork: MessageId, now: Time) {
        let index = self.of(id);
        self.link(fork, index);
        self.all[index].held += 1;
        self.change(fork, None, Fate::Unfinished, now);
    }

    fn link(&mut self, id: MessageId, index: usize) {
        self.of_message.resize(self.of_message.len().max(id as usize + 1), 0);
        self.of_message[id as usize] = index as u32;
    }

    /// A branch has a new fate.
    pub fn change(&mut self, id: MessageId, from: Option<Fate>, to: Fate, now: Time) {
        let original = &mut self.all[self.of_message[id as usize] as usize];
        let before = original.fate();
        from.into_iter().for_each(|from| original.branches[OriginalFate::from(from) as usize] -= 1);
        original.branches[OriginalFate::from(to) as usize] += 1;
        let after = original.fate();
        self.counts[before as usize] -= 1;
        self.counts[after as usize] += 1;
        let succeeded = after == OriginalFate::Succeeded;
        if succeeded && !std::mem::replace(&mut original.is_timed, true) {
            let spans = self.latencies.iter_mut().filter(|span| span.0.contains(&original.created));
            spans.for_each(|span| span.1.record(now - original.created));
        }
        if before != after && after != OriginalFate::Unfinished && self.awaited[usize::from(original.producer)] {
            self.ended.push(Ended { producer: original.producer, number: original.number, succeeded });
        }
    }

    /// A branch leaves the ledger, and keeps its fate.
    pub fn forget(&mut self, id: MessageId) {
        let index = self.of(id);
        self.all[index].held -= 1;
        if self.all[index].held == 0 {
            self.all.remove(index);
        }
    }

    /// The latencies of those created in a span, and the ages of those among them that are `stuck`. An unfinished one
    /// counts at the age that it has reached.
    pub fn latencies(&self, span: &Range<Time>, now: Time, stuck: impl Fn(usize) -> bool) -> (Latencies, Latencies) {
        let (_, finished) =
            self.latencies.iter().find(|known| known.0 == *span).expect("the cohorts have the same spans");
        let (mut all, mut of_stuck) = (finished.clone(), finished.emptied());
        let unfinished = self.all.iter().filter(|(_, it)| it.fate() == OriginalFate::Unfinished && !it.is_timed);
        for (index, original) in unfinished.filter(|(_, it)| span.contains(&it.created)) {
            all.record(now - original.created);
            if stuck(index) {
                of_stuck.record(now - original.created);
            }
        }
        (all, of_stuck)
    }

    /// Counts the unfinished ones again, for the audit.
    pub fn recount_unfinished(&self) -> u64 {
        self.all.iter().filter(|(_, original)| original.fate() == OriginalFate::Unfinished).count() as u64
    }
}
