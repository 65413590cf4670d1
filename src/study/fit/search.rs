//! The lowest cost in a unit cube. A simulation has no gradient, and an event's time has many false minima, so an even
//! scan finds where to start and Nelder-Mead goes on from the best few places.

use argmin::core::{CostFunction, Error, Executor, State};
use argmin::solver::neldermead::NelderMead;
use rayon::prelude::*;

use crate::study::Progress;

pub type Cost<'a> = &'a (dyn Fn(&[f64]) -> f64 + Sync);

const SCAN_PER_UNKNOWN: f64 = 100.0;
const STARTS: usize = 4;
const STEPS_PER_UNKNOWN: f64 = 30.0;
/// Starts are at least this far apart on some axis.
const APART: f64 = 0.15;

#[derive(Clone, Debug)]
pub struct Point {
    pub shares: Vec<f64>,
    pub cost: f64,
}

impl Point {
    pub fn at(cost: Cost, shares: Vec<f64>) -> Self {
        Self { cost: cost(&shares), shares }
    }
}

pub fn minimum(cost: Cost, unknowns: usize, effort: f64, progress: Progress) -> Point {
    let count = (SCAN_PER_UNKNOWN * unknowns as f64 * effort) as usize;
    let scan_one = |index| {
        progress(0.3 / count as f64);
        Point::at(cost, halton(index + 1, unknowns))
    };
    let mut scan: Vec<Point> = (0..count).into_par_iter().map(scan_one).collect();
    scan.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    let mut starts: Vec<Point> = Vec::new();
    for point in scan {
        let is_apart = |start: &Point| start.shares.iter().zip(&point.shares).any(|(a, b)| (a - b).abs() > APART);
        if starts.len() < STARTS && starts.iter().all(is_apart) {
            starts.push(point);
        }
    }
    let (axes, steps) = (Vec::from_iter(0..unknowns), (STEPS_PER_UNKNOWN * unknowns as f64 * effort) as u64);
    let best_of = |descents: Vec<(&Point, f64)>, share: f64| {
        let ends: Vec<Point> =
            descents.par_iter().map(|(start, size)| descend(cost, start, &axes, *size, steps)).collect();
        progress(share);
        ends.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost)).expect("there is a start")
    };
    let best = best_of(starts.iter().map(|start| (start, APART)).collect(), 0.5);
    // A simplex can collapse on a ripple of noise, or on the step of a whole number.
    best_of(vec![(&best, 0.02), (&best, -0.1)], 0.2)
}

/// Points that cover a cube evenly, however many are taken.
fn halton(index: usize, dimensions: usize) -> Vec<f64> {
    let mirrored = |base: usize| {
        let digits = std::iter::successors(Some(index), |rest| Some(rest / base).filter(|rest| *rest > 0));
        digits
            .fold((0.0, 1.0), |(sum, weight), rest| {
                (sum + (rest % base) as f64 * weight / base as f64, weight / base as f64)
            })
            .0
    };
    [2, 3, 5, 7, 11, 13, 17, 19].into_iter().take(dimensions).map(mirrored).collect()
}

/// The cost with only some axes free.
struct Slice<'a> {
    cost: Cost<'a>,
    through: &'a [f64],
    axes: &'a [usize],
}

impl Slice<'_> {
    fn shares(&self, free: &[f64]) -> Vec<f64> {
        let mut shares = self.through.to_vec();
        self.axes.iter().zip(free).for_each(|(&axis, share)| shares[axis] = share.clamp(0.0, 1.0));
        shares
    }
}

impl CostFunction for &Slice<'_> {
    type Param = Vec<f64>;
    type Output = f64;

    /// Outside the cube the cost rises, which leads the simplex back.
    fn cost(&self, free: &Vec<f64>) -> Result<f64, Error> {
        let outside: f64 = free.iter().map(|share| (share - share.clamp(0.0, 1.0)).abs()).sum();
        Ok((self.cost)(&self.shares(free)) * (1.0 + outside))
    }
}

/// Improves `start` along `axes`, from a simplex with sides of `size`.
pub fn descend(cost: Cost, start: &Point, axes: &[usize], size: f64, steps: u64) -> Point {
    let slice = Slice { cost, through: &start.shares, axes };
    let corner = |moved: Option<usize>| {
        let step = |share: f64| if (0.0..=1.0).contains(&(share + size)) { size } else { -size };
        Vec::from_iter(
            axes.iter()
                .map(|&axis| start.shares[axis] + if moved == Some(axis) { step(start.shares[axis]) } else { 0.0 }),
        )
    };
    let simplex = [None].into_iter().chain(axes.iter().copied().map(Some)).map(corner).collect();
    let ended = NelderMead::new(simplex)
        .with_sd_tolerance(1e-6)
        .and_then(|solver| Executor::new(&slice, solver).configure(|state| state.max_iters(steps)).run());
    let state = ended.expect("the cost never fails").state;
    let end = state.get_best_param().map(|free| Point::at(cost, slice.shares(free)));
    end.filter(|end| end.cost < start.cost).unwrap_or_else(|| start.clone())
}
