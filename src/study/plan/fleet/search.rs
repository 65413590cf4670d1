//! Finds a combination that passes, and that neither one step down nor one swap makes cheaper.
//!
//! It assumes that a safer value never turns a pass into a miss. Each setting first gets its floor: the boldest value that
//! passes while all others are generous. The search climbs from the floors until it passes, and then tries cheaper ones.

use super::lab::{Lab, Point, moved};
use crate::base::problem::Problem;
use crate::study::plan::tried::Tried;

/// Prices that differ by less than this share are the same. An autoscaler's varies by chance.
const SAME_PRICE: f64 = 1e-3;
/// A step up is this part of the values below, and at least one.
const STEP_PARTS: usize = 16;

impl Lab<'_> {
    /// The answer with its runs, or else the safest point with why it fails.
    pub fn cheapest(&mut self) -> Result<(Point, Tried, Vec<String>), Problem> {
        let top = self.generous()?;
        let floors = self.floors(&top)?;
        let (mut point, mut has_hope) = (floors.clone(), false);
        while let Some(passing) = self.climb(point, &top)? {
            point = self.descend(passing, &floors, &top)?;
            let (tried, failures) = self.confirm(&point)?;
            if failures.is_empty() {
                return Ok((point, tried, failures));
            }
            // If no fleet lasts, each step up would cost its longer runs in vain.
            if !std::mem::replace(&mut has_hope, true)
                && tried.steadiness.is_none()
                && !self.confirm(&top)?.1.is_empty()
            {
                break;
            }
        }
        self.confirm(&top).map(|(tried, failures)| (top, tried, failures))
    }

    /// The safest point. If that fails, as when too many instances overload a service, a bolder one that passes.
    fn generous(&mut self) -> Result<Point, Problem> {
        for eighths in [8, 6, 4, 3, 2, 1] {
            let point = Vec::from_iter(self.safest().into_iter().map(|top| (top * eighths).div_ceil(8)));
            if self.glimpses(&[(point.clone(), None)])?[0].passes() {
                return Ok(point);
            }
        }
        Ok(self.safest())
    }

    /// Bisects all settings side by side, with one run at each step.
    fn floors(&mut self, top: &Point) -> Result<Point, Problem> {
        let (mut low, mut high) = (vec![0; top.len()], top.clone());
        while let open = Vec::from_iter((0..top.len()).filter(|&axis| low[axis] < high[axis]))
            && !open.is_empty()
        {
            let probe = |&axis: &usize| {
                (moved(top, axis, (low[axis] + high[axis]) / 2), self.odds.as_ref().map(|odds| odds.borderline(axis)))
            };
            let probes = Vec::from_iter(open.iter().map(probe));
            for ((axis, (point, _)), glimpse) in open.into_iter().zip(&probes).zip(self.glimpses(&probes)?) {
                if glimpse.passes() { high[axis] = point[axis] } else { low[axis] = point[axis] + 1 }
            }
        }
        Ok(high)
    }

    /// `None` if not even `top` passes.
    fn climb(&mut self, mut point: Point, top: &Point) -> Result<Option<Point>, Problem> {
        while !self.passes(&point, None)? {
            let failing = self.odds.as_ref().map_or(Vec::new(), |odds| odds.failing(&point));
            // Of the combinations that fail, one that a larger fleet can cure shows which setting to raise.
            let mut witness = None;
            for &index in &failing {
                if self.glimpses(&[(top.clone(), Some(index))])?[0].passes() {
                    witness = Some(index);
                    break;
                }
            }
            if point == *top || witness.is_none() && self.odds.is_some() && !self.passes(top, None)? {
                return Ok(None);
            }
            point = self.step_up(&point, top, witness)?;
        }
        Ok(Some(point))
    }

    /// Raises the setting that eases the conditions most for its price, or all if none does.
    pub fn step_up(&mut self, point: &Point, top: &Point, witness: Option<usize>) -> Result<Point, Problem> {
        let all = Vec::from_iter(point.iter().zip(top).map(|(&at, &top)| top.min(at + (at / STEP_PARTS).max(1))));
        let steps = (0..point.len()).filter(|&axis| all[axis] > point[axis]).map(|axis| moved(point, axis, all[axis]));
        let points = Vec::from_iter([point.clone()].into_iter().chain(steps));
        let glimpses = self.glimpses(&Vec::from_iter(points.iter().map(|point| (point.clone(), witness))))?;
        let eased = |index: usize| {
            libm::log(glimpses[0].strain() / glimpses[index].strain())
                + f64::from(glimpses[index].passes() && !glimpses[0].passes()) * 1e-3
        };
        let helpful = Vec::from_iter((1..points.len()).filter(|&index| eased(index) > 0.0));
        self.run_first(&Vec::from_iter(helpful.iter().chain(&[0]).map(|&index| points[index].clone())))?;
        let price = |index: usize| self.first_runs[&points[index]].price_an_hour;
        let worth =
            |&index: &usize| eased(index) / (price(index) - price(0)).max(SAME_PRICE * price(0)).max(f64::MIN_POSITIVE);
        Ok(helpful
            .into_iter()
            .rev()
            .max_by(|a, b| worth(a).total_cmp(&worth(b)))
            .map_or(all, |best| points[best].clone()))
    }

    fn descend(&mut self, mut point: Point, floors: &Point, top: &Point) -> Result<Point, Problem> {
        loop {
            let mut savings = Vec::new();
            for axis in (0..point.len()).filter(|&axis| point[axis] > 0) {
                savings.push((self.price(&point)? - self.price(&moved(&point, axis, point[axis] - 1))?, axis));
            }
            savings.sort_by(|a, b| b.0.total_cmp(&a.0));
            let (before, rise_allowed) = (point.clone(), SAME_PRICE * self.price(&point)?);
            for &(_, axis) in savings.iter().filter(|saving| saving.0 >= -rise_allowed) {
                point = self.lowest(point, axis)?;
            }
            for &(saving, axis) in savings.iter().filter(|saving| before[saving.1] > floors[saving.1]) {
                if point == before
                    && let Some(swapped) = self.swap(&point, axis, saving, top)?
                {
                    point = swapped;
                }
            }
            if point == before {
                return Ok(point);
            }
        }
    }

    /// Lowers one setting of a point that passes, in ever longer steps, for as long as it passes.
    fn lowest(&mut self, mut point: Point, axis: usize) -> Result<Point, Problem> {
        let (mut step, mut least) = (1, 0);
        while point[axis] > least {
            let lower = moved(&point, axis, point[axis].saturating_sub(step).max((least + point[axis]) / 2));
            if self.passes(&lower, Some(axis))? { (point, step) = (lower, 2 * step) } else { least = lower[axis] + 1 }
        }
        Ok(point)
    }

    /// A cheaper point that passes with one step less of `axis`, and more of one other setting.
    fn swap(&mut self, point: &Point, axis: usize, saving: f64, top: &Point) -> Result<Option<Point>, Problem> {
        let (price, bolder) = (self.price(point)?, moved(point, axis, point[axis] - 1));
        let mut all = bolder.clone();
        for other in (0..point.len()).filter(|&other| other != axis && point[other] < top[other]) {
            let step = (self.price(&moved(point, other, point[other] + 1))? - price).max(0.0);
            all[other] =
                top[other].min(point[other].saturating_add(((saving - SAME_PRICE * price).max(0.0) / step) as usize));
        }
        // If it fails with more of all the others at once, it fails with more of any one.
        if all == bolder || !self.passes(&all, Some(axis))? {
            return Ok(None);
        }
        for other in (0..point.len()).filter(|&other| all[other] > bolder[other]) {
            let swapped = moved(&bolder, other, all[other]);
            if self.price(&swapped)? < price * (1.0 - SAME_PRICE / 2.0) && self.passes(&swapped, Some(axis))? {
                return Ok(Some(swapped));
            }
        }
        Ok(None)
    }
}
