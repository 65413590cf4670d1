//! Levenberg-Marquardt in a unit cube, with slopes from further runs. All runs share their random numbers, so the
//! difference between two is the effect of the settings and not luck.

use rayon::prelude::*;

/// A descent ends when a step gains less than this share of the cost.
const GAIN_LEAST: f64 = 0.01;
/// Slopes are taken over about the last step, within these shares of a range.
const PROBE: (f64, f64) = (0.004, 0.05);
const DAMPINGS: [f64; 3] = [1e-3, 0.1, 3.0];

pub struct Model<'a> {
    /// The differences from the recording, or `None` for settings that are invalid together or whose run cannot finish.
    pub residuals: &'a (dyn Fn(&[f64]) -> Option<Vec<f64>> + Sync),
    /// For each axis, the shortest move that changes its setting.
    pub resolution: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Point {
    pub shares: Vec<f64>,
    /// Empty if it is unusable.
    pub residuals: Vec<f64>,
    pub cost: f64,
}

pub fn length(vector: &[f64]) -> f64 {
    libm::sqrt(dot(vector, vector))
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

impl Model<'_> {
    pub fn at(&self, mut shares: Vec<f64>) -> Point {
        shares.iter_mut().for_each(|share| *share = share.clamp(0.0, 1.0));
        let residuals = (self.residuals)(&shares);
        Point {
            cost: residuals.as_deref().map_or(f64::INFINITY, length),
            residuals: residuals.unwrap_or_default(),
            shares,
        }
    }

    /// For each of `axes`, how the residuals change along it.
    pub fn slopes(&self, point: &Point, axes: &[usize], probe: f64) -> Vec<Vec<f64>> {
        let slope = |&axis: &usize| {
            let reach = probe.clamp(PROBE.0, PROBE.1).max(self.resolution[axis]);
            let towards = |change: f64| {
                let other = self.at(shifted(&point.shares, &[axis], &[change]));
                let change = other.shares[axis] - point.shares[axis];
                (other.cost.is_finite() && change != 0.0).then(|| {
                    Vec::from_iter(other.residuals.iter().zip(&point.residuals).map(|(a, b)| (a - b) / change))
                })
            };
            let inwards = if point.shares[axis] < 0.5 { reach } else { -reach };
            towards(inwards).or_else(|| towards(-inwards)).unwrap_or_else(|| vec![0.0; point.residuals.len()])
        };
        axes.par_iter().with_max_len(1).map(slope).collect()
    }

    /// Improves `point` along `axes`, for at most so many steps or until its cost is low `enough`.
    pub fn descend(&self, mut point: Point, axes: &[usize], steps: usize, enough: f64) -> Point {
        let mut probe = PROBE.1;
        for _ in 0..if point.cost.is_finite() { steps } else { 0 } {
            let slopes = self.slopes(&point, axes, probe);
            let steps = DAMPINGS
                .iter()
                .map(|&damping| self.at(shifted(&point.shares, axes, &step_inside(&point, axes, &slopes, damping))));
            let next = steps.into_iter().find(|next| next.cost < point.cost);
            let has_gained = next.as_ref().is_some_and(|next| next.cost < (1.0 - GAIN_LEAST) * point.cost);
            let was_fine = probe <= PROBE.1 / 3.0;
            probe = next
                .iter()
                .flat_map(|next| &next.shares)
                .zip(&point.shares)
                .map(|(a, b)| (a - b).abs() / 2.0)
                .fold(0.0, f64::max);
            point = next.unwrap_or(point);
            // Coarse slopes can mislead near the bottom, so only fine ones may end the descent.
            if point.cost <= enough || !has_gained && was_fine {
                break;
            }
        }
        point
    }
}

pub fn shifted(shares: &[f64], axes: &[usize], changes: &[f64]) -> Vec<f64> {
    let mut shares = shares.to_vec();
    axes.iter().zip(changes).for_each(|(&axis, change)| shares[axis] += change);
    shares
}

/// An axis that would leave the cube stays where it is, and the others do what they can without it.
fn step_inside(point: &Point, axes: &[usize], slopes: &[Vec<f64>], damping: f64) -> Vec<f64> {
    let free = step(slopes, &point.residuals, damping);
    let leaves = |axis: usize, change: f64| point.shares[axis] == if change < 0.0 { 0.0 } else { 1.0 };
    let kept = axes
        .iter()
        .zip(free)
        .zip(slopes)
        .map(|((&axis, change), slope)| if leaves(axis, change) { vec![0.0; slope.len()] } else { slope.clone() });
    step(&Vec::from_iter(kept), &point.residuals, damping)
}

/// The move along each slope that best cancels `residuals`, by the damped normal equations.
pub fn step(slopes: &[Vec<f64>], residuals: &[f64], damping: f64) -> Vec<f64> {
    let equation = |(row, own): (usize, &Vec<f64>)| {
        let mut terms = Vec::from_iter(slopes.iter().map(|other| dot(own, other)).chain([-dot(own, residuals)]));
        terms[row] = terms[row] * (1.0 + damping) + 1e-12;
        terms
    };
    let mut rows = Vec::from_iter(slopes.iter().enumerate().map(equation));
    // The matrix is positive definite, so elimination needs no pivoting.
    for pivot in 0..rows.len() {
        let unit = Vec::from_iter(rows[pivot].iter().map(|term| term / rows[pivot][pivot]));
        for row in &mut rows {
            let factor = row[pivot];
            row.iter_mut().zip(&unit).for_each(|(term, unit)| *term -= factor * unit);
        }
        rows[pivot] = unit;
    }
    rows.iter().map(|row| row[slopes.len()]).collect()
}

/// What is left of `residuals` after such a move, if the slopes hold.
pub fn left_after(slopes: &[Vec<f64>], residuals: &[f64], changes: &[f64]) -> f64 {
    let left = |(row, residual): (usize, &f64)| {
        residual + slopes.iter().zip(changes).map(|(slope, change)| slope[row] * change).sum::<f64>()
    };
    length(&Vec::from_iter(residuals.iter().enumerate().map(left)))
}
