//! Drops the parts that a cure does not need, and bisects the others down to the smallest size that works.

use std::collections::BTreeSet;

use super::candidate::Candidate;
use super::lab::Lab;

/// A cure of several parts takes many trials to shrink, so the cheapest cures are taken until they have this many.
const PARTS_SHRUNK: usize = 6;

/// The cures, the best first. Those that were left unshrunk come last.
pub fn smallest(lab: &mut Lab, mut cures: Vec<Candidate>, limit: usize) -> Vec<Candidate> {
    rank(lab, &mut cures);
    let mut parts = 0;
    let has_room = |cure: &&Candidate| {
        let before = parts;
        parts += cure.parts.len();
        before < PARTS_SHRUNK
    };
    let rest = cures.split_off(cures.iter().take_while(has_room).count());
    loop {
        let steps = Vec::from_iter(cures.iter().map(next_step));
        if steps.iter().all(Option::is_none) {
            break;
        }
        lab.try_all(steps.iter().flatten().map(|step| &step.1), limit);
        for (cure, step) in cures.iter_mut().zip(steps) {
            match step {
                Some((_, smaller)) if lab.cures(&smaller) => *cure = smaller,
                Some((part, smaller)) if smaller.parts.len() < cure.parts.len() => cure.parts[part].is_needed = true,
                Some((part, smaller)) => cure.parts[part].least = smaller.parts[part].size + 1,
                None => {}
            }
        }
    }
    rank(lab, &mut cures);
    cures.extend(rest);
    let mut seen = BTreeSet::new();
    cures.retain(|cure| seen.insert(cure.key()));
    cures
}

fn rank(lab: &Lab, cures: &mut [Candidate]) {
    cures.sort_by(|a, b| lab.price(a).total_cmp(&lab.price(b)).then(lab.harm(a).total_cmp(&lab.harm(b))));
}

/// The part to work on, and the smaller change to try.
fn next_step(cure: &Candidate) -> Option<(usize, Candidate)> {
    if let Some(part) = cure.parts.iter().position(|part| cure.parts.len() > 1 && !part.is_needed) {
        return Some((part, cure.without(part)));
    }
    let part = cure.parts.iter().position(|part| part.least < part.size)?;
    Some((part, cure.resized(part, (cure.parts[part].least + cure.parts[part].size) / 2)))
}
