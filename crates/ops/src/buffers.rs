//! Shares buffers among values that are never alive together.
//!
//! Each value gets a whole buffer, not a part of one arena: a device limits the size of one buffer,
//! and WGSL cannot bind the same one for reading and for writing.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

/// Memory that is needed from one step to another.
pub(crate) struct Need {
    pub bytes: u64,
    pub steps: RangeInclusive<usize>,
}

/// Buffers that meet a list of needs.
#[derive(Debug)]
pub(crate) struct Buffers {
    /// The size of each buffer.
    pub bytes: Vec<u64>,
    /// The buffer of each need.
    pub homes: Vec<usize>,
}

impl Buffers {
    /// Takes the largest need first, so that a buffer never grows once it exists.
    pub fn share(needs: &[Need]) -> Self {
        let mut order: Vec<_> = (0..needs.len()).collect();
        order.sort_by_key(|&index| Reverse(needs[index].bytes));
        let mut members: Vec<Vec<&Need>> = Vec::new();
        let mut homes = vec![0; needs.len()];
        for index in order {
            let need = &needs[index];
            let is_apart = |other: &&Need| {
                other.steps.end() < need.steps.start() || need.steps.end() < other.steps.start()
            };
            let free = members.iter().position(|all| all.iter().all(is_apart));
            homes[index] = free.unwrap_or(members.len());
            members.resize_with(members.len().max(homes[index] + 1), Vec::new);
            members[homes[index]].push(need);
        }
        let bytes = members.iter().map(|all| all[0].bytes).collect();
        Self { bytes, homes }
    }

    pub fn total(&self) -> u64 {
        self.bytes.iter().copied().fold(0, u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_alternates_between_two_buffers() {
        let sizes = [10, 40, 30, 20, 5].into_iter().enumerate();
        let need = |(step, bytes)| Need {
            bytes,
            steps: step..=step + 1,
        };
        let buffers = Buffers::share(&sizes.map(need).collect::<Vec<_>>());
        assert_eq!(buffers.bytes, [40, 30]);
        assert_eq!(buffers.homes, [1, 0, 1, 0, 1]);
    }
}
