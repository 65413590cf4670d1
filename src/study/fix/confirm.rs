//! Picks the best cure that also holds on other seeds. The smallest size that works on one seed is often just lucky.

use super::candidate::Candidate;
use super::goal::Reading;
use super::lab::Lab;
use crate::results::Goal;

const SEEDS: usize = 3;
/// A size just above one that fails gets this many seeds in all. Three miss a failure in ten more often than not.
const SEEDS_AT_AN_EDGE: usize = 10;
/// A cure is safe if every figure is this many standard deviations, over the seeds, inside its condition.
const SAFE: f64 = 4.0;
/// A larger change has to widen a narrow margin by this factor. Chance in the traffic itself leaves some narrow.
const WORTH_MORE: f64 = 1.25;
/// The search for a wider margin ends once this many cures have given none.
const FRUITLESS_MAX: usize = 2;

pub struct Confirmed {
    pub candidate: Candidate,
    pub seeds: usize,
    /// In standard deviations. It is 0 if one of the further seeds failed.
    margin: f64,
}

impl Confirmed {
    pub fn is_narrow(&self) -> bool {
        self.margin < SAFE
    }
}

/// `cures` has the best first. One that fails, or only just passes, goes a size up before the next gets its turn.
pub fn best(lab: &mut Lab, cures: &[Candidate], limit: usize) -> Option<Confirmed> {
    let (mut best, mut fruitless) = (None::<Confirmed>, 0);
    for (rank, cure) in cures.iter().enumerate() {
        // One ladder must not use up the trials of the cures behind it.
        let own_limit = if rank + 1 < cures.len() { limit - lab.room(limit) / 3 } else { limit };
        for candidate in std::iter::successors(Some(cure.clone()), Candidate::a_size_up) {
            if lab.room(own_limit) <= SEEDS {
                break;
            }
            lab.try_all([&candidate], limit);
            let to_beat = best.as_ref().map(|best| (best.margin * WORTH_MORE).min(SAFE));
            let Some(confirmed) = confirm(lab, candidate, to_beat, own_limit) else { continue };
            if !confirmed.is_narrow() {
                return Some(confirmed);
            }
            if to_beat.is_none_or(|margin| confirmed.margin > margin) {
                best = Some(confirmed);
            } else if confirmed.margin > 0.0 {
                fruitless += 1;
                break;
            }
        }
        if fruitless == FRUITLESS_MAX {
            break;
        }
    }
    best
}

fn confirm(lab: &mut Lab, candidate: Candidate, to_beat: Option<f64>, limit: usize) -> Option<Confirmed> {
    let mut readings = vec![lab.reading(&candidate).filter(|_| lab.cures(&candidate))?.clone()];
    let fresh = lab.on_fresh_seeds(&candidate, (0..SEEDS).collect());
    readings.extend(fresh.inspect_err(|reason| lab.refute(&candidate, reason)).ok()?);
    let mut confirmed = Confirmed { seeds: SEEDS, margin: margin(&readings), candidate };
    let is_at_an_edge = lab.goal() == Goal::Expect && confirmed.candidate.parts.iter().any(|part| part.largest() > 0);
    if is_at_an_edge && to_beat.is_none_or(|margin| confirmed.margin >= margin) {
        // Each seed may also need a run of today.
        let seeds = SEEDS_AT_AN_EDGE.min(SEEDS + lab.room(limit) / 2);
        match lab.on_fresh_seeds(&confirmed.candidate, (SEEDS..seeds).collect()) {
            Ok(further) => {
                readings.extend(further);
                (confirmed.seeds, confirmed.margin) = (seeds, confirmed.margin.min(margin(&readings)));
            }
            Err(_) => confirmed.margin = 0.0,
        }
    }
    Some(confirmed)
}

/// The least room that any condition has, in standard deviations of its figure.
fn margin(readings: &[Reading]) -> f64 {
    let room = |values: Vec<f64>, limit: f64| {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean) * (value - mean)).sum();
        (mean - limit).abs() / (squares / (values.len() - 1) as f64).sqrt()
    };
    let rooms = readings[0].checks.iter().enumerate().flat_map(|(index, check)| {
        let judged = || readings.iter().map(move |reading| reading.checks[index].judged);
        let (low, high) = check.allowed;
        [room(judged().map(|ends| ends.0).collect(), low), room(judged().map(|ends| ends.1).collect(), high)]
    });
    // A figure that never varies gives NaN at its limit, which `min` passes over.
    rooms.fold(f64::INFINITY, f64::min)
}
