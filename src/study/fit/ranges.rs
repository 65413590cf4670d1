//! How far each unknown can move while the curves still fit nearly as well.

use rayon::prelude::*;

use super::search::{Cost, Point, descend};
use crate::study::Progress;

/// The shortest move that is tried, as a share of the unknown's range.
const MOVE_MIN: f64 = 0.002;
const HALVINGS: usize = 3;
const STEPS_PER_UNKNOWN: f64 = 12.0;
/// Two unknowns trade off if readjusting the others widens a range this many times, and to this share of the whole.
const TRADE_FACTOR: f64 = 5.0;
const TRADE_WIDTH: f64 = 0.2;

pub struct Spread {
    /// With the other unknowns readjusted.
    pub ends: (f64, f64),
    pub is_uninformed: bool,
    /// The unknown that makes up for a change in this one.
    pub trades_with: Option<usize>,
}

pub fn spreads(cost: Cost, best: &Point, limit: f64, effort: f64, progress: Progress) -> Vec<Spread> {
    let unknowns = best.shares.len();
    let spread = |axis: usize| {
        let others = Vec::from_iter((0..unknowns).filter(|&other| other != axis));
        let walk = |readjusted: &[usize]| {
            let walk = Walk {
                cost,
                limit,
                axis,
                readjusted,
                steps: (STEPS_PER_UNKNOWN * readjusted.len() as f64 * effort) as u64,
            };
            rayon::join(|| walk.towards(best, 0.0), || walk.towards(best, 1.0))
        };
        let (alone, (low, high)) = (walk(&[]), walk(&others));
        progress(1.0 / unknowns as f64);
        let ends = (low.0.min(alone.0.0), high.0.max(alone.1.0));
        let (width, width_alone) = (ends.1 - ends.0, alone.1.0 - alone.0.0);
        let moved = |other: &usize| (high.1.shares[*other] - low.1.shares[*other]).abs();
        let partner = others.iter().copied().max_by(|a, b| moved(a).total_cmp(&moved(b)));
        Spread {
            ends,
            is_uninformed: width_alone == 1.0,
            trades_with: partner.filter(|_| width > TRADE_WIDTH.max(TRADE_FACTOR * width_alone)),
        }
    };
    (0..unknowns).into_par_iter().map(spread).collect()
}

struct Walk<'a> {
    cost: Cost<'a>,
    limit: f64,
    axis: usize,
    readjusted: &'a [usize],
    steps: u64,
}

impl Walk<'_> {
    /// Takes ever longer steps while the fit holds, and then halves the last. Returns the share at which the range
    /// ends, erring wide, and the furthest point that fits.
    fn towards(&self, best: &Point, end: f64) -> (f64, Point) {
        let (mut before, mut inside, mut stride) = (best.clone(), best.clone(), MOVE_MIN);
        let (mut outside, mut halvings) = (None::<f64>, 0);
        loop {
            let at = inside.shares[self.axis];
            let next = match outside {
                None if at == end => return (end, inside),
                None => at + (end - at).clamp(-stride, stride),
                Some(outside) if halvings == HALVINGS => return (outside, inside),
                Some(outside) => at.midpoint(outside),
            };
            halvings += usize::from(outside.is_some());
            let next = if (next - end).abs() < 1e-9 { end } else { next };
            match self.try_at(&before, &inside, next) {
                Some(point) => (before, inside, stride) = (inside, point, 2.5 * stride),
                None => outside = Some(next),
            }
        }
    }

    /// The others start from where the last two points say that they are heading.
    fn try_at(&self, before: &Point, inside: &Point, share: f64) -> Option<Point> {
        let (axis, mut shares) = (self.axis, inside.shares.clone());
        shares[axis] = share;
        let mut start = Point::at(self.cost, shares.clone());
        let (last_move, this_move) = (inside.shares[axis] - before.shares[axis], share - inside.shares[axis]);
        if start.cost > self.limit && !self.readjusted.is_empty() {
            for &other in self.readjusted.iter().filter(|_| last_move != 0.0) {
                shares[other] = (shares[other] + (inside.shares[other] - before.shares[other]) * this_move / last_move)
                    .clamp(0.0, 1.0);
            }
            let ahead = Point::at(self.cost, shares);
            start = descend(
                self.cost,
                if ahead.cost < start.cost { &ahead } else { &start },
                self.readjusted,
                this_move.abs().min(0.2),
                self.steps,
            );
        }
        Some(start).filter(|point| point.cost <= self.limit)
    }
}
