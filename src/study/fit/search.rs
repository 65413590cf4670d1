//! The lowest cost in a unit cube. An event's time has many false minima, so an even scan finds where to start, and least
//! squares goes on from the best places. A poor fit gets another round, with a finer scan.

use rayon::prelude::*;

use super::least_squares::{Model, Point};
use crate::study::Progress;

const SCAN_PER_UNKNOWN: usize = 10;
/// The starts of each round. Its scan is twice as large as the last.
const STARTS: [usize; 3] = [2, 3, 3];
const STEPS_MAX: usize = 15;
/// Starts are at least this far apart on some axis.
const APART: f64 = 0.15;

/// `is_final` says whether a point fits as well as any could.
pub fn minimum(model: &Model, is_final: &mut dyn FnMut(&Point) -> bool, progress: Progress) -> Point {
    let axes = Vec::from_iter(0..model.resolution.len());
    let (mut scan, mut starts, mut best) = (Vec::<Point>::new(), Vec::<Point>::new(), None::<Point>);
    for (round, wanted) in STARTS.into_iter().enumerate() {
        let indices = scan.len()..scan.len() + ((SCAN_PER_UNKNOWN * axes.len()) << round);
        scan.extend(indices.into_par_iter().map(|index| model.at(halton(index + 1, axes.len()))).collect::<Vec<_>>());
        scan.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let first = starts.len();
        for point in &scan {
            let is_apart = |start: &Point| start.shares.iter().zip(&point.shares).any(|(a, b)| (a - b).abs() > APART);
            let is_lowest = best.as_ref().is_some_and(|best| point.cost < best.cost);
            if starts.len() < first + wanted && (is_lowest || starts.iter().all(is_apart)) {
                starts.push(point.clone());
            }
        }
        let ends =
            starts[first..].par_iter().with_max_len(1).map(|start| model.descend(start.clone(), &axes, STEPS_MAX, 0.0));
        best = best.into_iter().chain(ends.collect::<Vec<_>>()).min_by(|a, b| a.cost.total_cmp(&b.cost));
        progress(0.5 / f64::from(1 << round));
        if best.as_ref().is_some_and(&mut *is_final) {
            break;
        }
    }
    best.expect("there is a start")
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
