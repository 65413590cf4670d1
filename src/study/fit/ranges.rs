//! How far each unknown can move while the curves still fit nearly as well. The slopes at the best point say where to
//! look, and runs decide.

use rayon::prelude::*;

use super::least_squares::{Model, Point, left_after, length, shifted, step};
use crate::study::Progress;

/// The first move lies within these shares of the unknown's range.
const FIRST_MOVE: (f64, f64) = (0.002, 0.1);
const HALVINGS: usize = 2;
const READJUSTMENTS: usize = 3;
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

pub fn spreads(model: &Model, best: &Point, limit: f64, progress: Progress) -> Vec<Spread> {
    let axes = Vec::from_iter(0..best.shares.len());
    let (slopes, slack) = (model.slopes(best, &axes, 0.01), libm::sqrt(limit * limit - best.cost * best.cost));
    let spread = |&axis: &usize| {
        let others = Vec::from_iter(axes.iter().copied().filter(|&other| other != axis));
        let of_others = Vec::from_iter(others.iter().map(|&other| slopes[other].clone()));
        let heading = step(&of_others, &slopes[axis], 1e-3);
        let stride = (0.8 * slack / left_after(&of_others, &slopes[axis], &heading)).clamp(FIRST_MOVE.0, FIRST_MOVE.1);
        let walk = Walk { model, limit, axis, others: &others, slopes: &of_others };
        let (low, high) =
            rayon::join(|| walk.towards(best, 0.0, stride, &heading), || walk.towards(best, 1.0, stride, &heading));
        progress(1.0 / axes.len() as f64);
        let (width, width_alone) = (high.0 - low.0, 2.0 * slack / length(&slopes[axis]));
        let fits_alone = |end: f64| model.at(shifted(&best.shares, &[axis], &[end - best.shares[axis]])).cost <= limit;
        let moved = |other: &usize| (high.1.shares[*other] - low.1.shares[*other]).abs();
        let partner = others.iter().copied().max_by(|a, b| moved(a).total_cmp(&moved(b)));
        Spread {
            ends: (low.0, high.0),
            is_uninformed: width == 1.0 && fits_alone(0.0) && fits_alone(1.0),
            trades_with: partner.filter(|_| width > TRADE_WIDTH.max(TRADE_FACTOR * width_alone)),
        }
    };
    axes.par_iter().with_max_len(1).map(spread).collect()
}

struct Walk<'a> {
    model: &'a Model<'a>,
    limit: f64,
    axis: usize,
    others: &'a [usize],
    /// Along the others, at the best point.
    slopes: &'a [Vec<f64>],
}

impl Walk<'_> {
    /// Takes ever longer steps while the fit holds, and then halves the last. `heading` is how far each other unknown moves
    /// for a move of this one. Returns the share at which the range ends, erring wide, and the furthest point that fits.
    fn towards(&self, best: &Point, end: f64, mut stride: f64, heading: &[f64]) -> (f64, Point) {
        let (mut inside, mut heading, mut outside, mut halvings) = (best.clone(), heading.to_vec(), None::<f64>, 0);
        loop {
            let at = inside.shares[self.axis];
            let next = match outside {
                None if (at - end).abs() < 1e-9 => return (end, inside),
                None => at + (end - at).clamp(-stride, stride),
                Some(outside) if halvings == HALVINGS => return (outside, inside),
                Some(outside) => at.midpoint(outside),
            };
            halvings += usize::from(outside.is_some());
            let ahead =
                shifted(&inside.shares, self.others, &Vec::from_iter(heading.iter().map(|rate| rate * (next - at))));
            let point = self.readjusted(self.model.at(shifted(&ahead, &[self.axis], &[next - at])));
            if point.cost > self.limit {
                outside = Some(next);
                continue;
            }
            heading =
                self.others.iter().map(|&other| (point.shares[other] - inside.shares[other]) / (next - at)).collect();
            (inside, stride) = (point, 1.5 * stride);
        }
    }

    /// Spends runs on the other unknowns only if their slopes promise that the point can then fit.
    fn readjusted(&self, point: Point) -> Point {
        let promises = || {
            left_after(self.slopes, &point.residuals, &step(self.slopes, &point.residuals, 1e-3))
                < self.limit.midpoint(point.cost).min(2.0 * self.limit)
        };
        match point.cost > self.limit && point.cost.is_finite() && promises() {
            true => self.model.descend(point, self.others, READJUSTMENTS, self.limit),
            false => point,
        }
    }
}
