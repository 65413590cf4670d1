//! Which member gets which partition.

use crate::brokers::kafka::settings::Assignor;

/// Takes each topic's partitions with their present owners, and returns their new ones in the same order.
/// Members are numbered from 0, in the order of their ids.
pub fn assign(assignor: Assignor, topics: &[Vec<Option<usize>>], members: usize) -> Vec<usize> {
    let total = topics.iter().map(Vec::len).sum();
    match assignor {
        Assignor::Range => {
            topics.iter().flat_map(|topic| crate::brokers::log::in_blocks(topic.len(), members)).collect()
        }
        Assignor::RoundRobin => (0..total).map(|partition| partition % members).collect(),
        Assignor::CooperativeSticky | Assignor::Uniform => sticky(&topics.concat(), members),
    }
}

/// Moves as few partitions as an even share allows.
fn sticky(owners: &[Option<usize>], members: usize) -> Vec<usize> {
    let (least, mut larger_shares) = (owners.len() / members, owners.len() % members);
    let mut counts = vec![0; members];
    let mut takes = |member: usize| {
        let fits = counts[member] < least || counts[member] == least && larger_shares > 0;
        larger_shares -= usize::from(fits && counts[member] == least);
        counts[member] += usize::from(fits);
        fits
    };
    let kept: Vec<Option<usize>> = owners.iter().map(|owner| owner.filter(|&member| takes(member))).collect();
    let mut turns = (0..members).cycle();
    kept.into_iter()
        .map(|owner| owner.or_else(|| turns.find(|&member| takes(member))).expect("the shares add up"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_assignor_shares_out_by_its_own_rule() {
        let topics = [vec![None; 3], vec![None; 3]];
        assert_eq!(assign(Assignor::Range, &topics, 2), [0, 0, 1, 0, 0, 1]);
        assert_eq!(assign(Assignor::RoundRobin, &topics, 2), [0, 1, 0, 1, 0, 1]);
        let owned = [[0, 1, 0, 1, 0, 1].map(Some).to_vec()];
        assert_eq!(assign(Assignor::CooperativeSticky, &owned, 3), [0, 1, 0, 1, 2, 2]);
    }
}
