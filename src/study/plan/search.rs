//! Chooses which values a plan tries. It assumes only that nearby values do nearly as well, not that more is better.

use std::collections::{BTreeMap, BTreeSet};

/// A range of up to this many values is tried whole.
const EXHAUSTIVE_MAX: usize = 24;
/// The first look takes this many even steps, and as many that grow by a constant factor.
const FIRST_STEPS: usize = 5;
/// While nothing passes, the search goes on filling gaps until it has tried this many.
const FRUITLESS_MAX: usize = 130;
/// How many of the nearest misses are followed up at a time.
const MISSES_FOLLOWED: usize = 2;

/// The indices to try next, or none when the search is over. `misses` says how far each index tried is from passing,
/// with 0 for a pass.
pub fn next_round(numbers: &[f64], misses: &BTreeMap<usize, f64>) -> BTreeSet<usize> {
    if misses.is_empty() {
        return first_look(numbers);
    }
    let tried: Vec<(usize, f64)> = misses.iter().map(|(&index, &miss)| (index, miss)).collect();
    let middle = |gap: &[(usize, f64)]| Some((gap[0].0 + gap[1].0) / 2).filter(|middle| *middle != gap[0].0);
    let edges = tried.windows(2).filter(|gap| (gap[0].1 == 0.0) != (gap[1].1 == 0.0));
    let mut next: BTreeSet<usize> = edges.filter_map(middle).collect();

    // A narrow stretch of passing values may hide beside a miss that is nearer than its neighbours.
    let around = |position: usize| &tried[position.saturating_sub(1)..tried.len().min(position + 2)];
    let is_dip = |&position: &usize| {
        let miss = tried[position].1;
        miss > 0.0
            && around(position).iter().all(|other| other.1 >= miss)
            && around(position).iter().any(|other| other.1 > miss)
    };
    let mut dips: Vec<usize> = (0..tried.len()).filter(is_dip).collect();
    dips.sort_by(|&a, &b| tried[a].1.total_cmp(&tried[b].1));
    if tried.len() < FRUITLESS_MAX {
        next.extend(dips.iter().take(MISSES_FOLLOWED).flat_map(|&dip| around(dip).windows(2).filter_map(middle)));
    }
    if next.is_empty() && tried.iter().all(|probe| probe.1 > 0.0) {
        let mut gaps: Vec<_> = tried.windows(2).collect();
        gaps.sort_by_key(|gap| std::cmp::Reverse(gap[1].0 - gap[0].0));
        next.extend(gaps.into_iter().filter_map(middle).take(FRUITLESS_MAX.saturating_sub(tried.len())));
    }
    next
}

fn first_look(numbers: &[f64]) -> BTreeSet<usize> {
    let last = numbers.len() - 1;
    if numbers.len() <= EXHAUSTIVE_MAX {
        return (0..=last).collect();
    }
    let (low, high) = (numbers[0], numbers[last]);
    let lowest_positive = if low > 0.0 { low } else { numbers[1] };
    let targets = (0..=FIRST_STEPS)
        .map(|step| step as f64 / FIRST_STEPS as f64)
        .flat_map(|share| [low + (high - low) * share, lowest_positive * libm::pow(high / lowest_positive, share)]);
    let mut indices =
        Vec::from_iter(targets.map(|target| numbers.partition_point(|&number| number < target).min(last)));
    indices.sort_unstable();
    // Where the two kinds of step nearly meet, one run tells as much as two.
    indices.dedup_by(|next, kept| numbers[*next] - numbers[*kept] < 0.1 * numbers[*kept].min(high - low));
    indices.into_iter().chain([0, last]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passing(count: usize, miss: impl Fn(f64) -> f64) -> (Vec<usize>, usize) {
        let numbers: Vec<f64> = (1..=count).map(|number| number as f64).collect();
        let mut misses = BTreeMap::new();
        while let round = next_round(&numbers, &misses)
            && !round.is_empty()
        {
            misses.extend(round.into_iter().map(|index| (index, miss(numbers[index]))));
        }
        (misses.iter().filter(|probe| *probe.1 == 0.0).map(|probe| probe.0 + 1).collect(), misses.len())
    }

    #[test]
    fn finds_the_edge_of_a_monotonic_range_in_few_tries() {
        let (found, tries) = passing(5000, |number| (1234.0 - number).max(0.0));
        assert_eq!((found[0], found[found.len() - 1]), (1234, 5000));
        assert!(tries < 40, "{tries}");
    }

    #[test]
    fn finds_a_narrow_island_by_following_the_misses() {
        assert_eq!(passing(5000, |number| ((number - 777.5).abs() - 0.5).max(0.0)).0, [777, 778]);
    }

    #[test]
    fn finds_an_island_with_no_slope_in_a_small_range() {
        assert_eq!(passing(128, |number| f64::from(number != 83.0)).0, [83]);
    }
}
