//! Adds one remedy to what is already there, and tries it at larger sizes until it cures.

use std::collections::BTreeSet;

use super::candidate::Candidate;
use super::goal::NOTICEABLE;
use super::lab::Lab;
use super::proposals::in_turns;

/// A remedy that helps goes up by this many sizes, which makes most settings about twice as large.
const STRIDE: usize = 3;

/// One remedy on its way up its ladder. It is the last part of its candidates.
struct Climb {
    /// The harm without it.
    start: f64,
    /// The size that cures, or else the smallest that did about as well as any.
    best: Candidate,
    next: Option<Candidate>,
}

/// The cures, and then the other candidates that are worth building on, the most helpful first.
pub fn on_top_of(lab: &mut Lab, parents: &[Candidate], limit: usize) -> (Vec<Candidate>, Vec<Candidate>) {
    let mut climbs = in_turns(parents.iter().map(|parent| {
        let start = lab.harm(parent);
        let first = lab.proposals_after(parent).into_iter().map(|remedy| parent.and(&remedy));
        first.map(|first| Climb { start, best: first.clone(), next: Some(first) }).collect()
    }));
    // Some trials are kept for the larger sizes.
    climbs.truncate((lab.room(limit) * 2).div_ceil(3));
    while climbs.iter().any(|climb| climb.next.is_some()) {
        lab.try_all(climbs.iter().filter_map(|climb| climb.next.as_ref()), limit);
        climbs.iter_mut().for_each(|climb| climb.advance(lab));
        // If the trials run out, they go to what helps most.
        climbs.sort_by(|a, b| lab.harm(&a.best).total_cmp(&lab.harm(&b.best)));
    }
    let (cures, mut others): (Vec<_>, Vec<_>) = climbs.into_iter().partition(|climb| lab.cures(&climb.best));
    // A first remedy may do nothing until a second joins it. After that, each has to help.
    others.retain(|climb| match climb.best.parts.len() {
        1 => lab.harm(&climb.best).is_finite(),
        _ => lab.harm(&climb.best) < climb.start - NOTICEABLE,
    });
    let mut seen = BTreeSet::from_iter(parents.iter().map(Candidate::key));
    others.retain(|climb| seen.insert(climb.best.key()));
    let best = |climbs: Vec<Climb>| climbs.into_iter().map(|climb| climb.best).collect();
    (best(cures), best(others))
}

impl Climb {
    fn advance(&mut self, lab: &Lab) {
        let Some(mut tried) = self.next.take().filter(|tried| lab.has_tried(tried)) else { return };
        let last = tried.parts.len() - 1;
        let (size, largest) = (tried.parts[last].size, tried.parts[last].largest());
        let suggested = tried.parts[last].remedy.suggested;
        let before = if size == suggested { self.start } else { lab.harm(&self.best).min(self.start) };
        let harm = lab.harm(&tried);
        if lab.cures(&tried) || harm < lab.harm(&self.best) - NOTICEABLE {
            self.best = tried.clone();
        }
        let next = match () {
            _ if lab.cures(&tried) || size < suggested => return,
            _ if harm < before - NOTICEABLE => (size + STRIDE).min(largest),
            // The suggestion may be too much of a good thing.
            _ if size == suggested && size > 0 && harm > before + NOTICEABLE => size / 2,
            _ if harm.is_infinite() => return,
            // Some remedies do nothing until they pass a threshold, as a timeout does.
            _ if size == suggested || harm <= before + NOTICEABLE => largest,
            _ => return,
        };
        tried.parts[last].least = if next > size { size + 1 } else { 0 };
        self.next = (next != size).then(|| tried.resized(last, next));
    }
}
