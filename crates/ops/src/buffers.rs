//! Shares buffers among values that are never alive together.
//!
//! Each value gets a whole buffer, not a part of one arena: a device limits the size of one buffer,
//! and WGSL cannot bind the same one for reading and for writing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// A need tries this many of the largest buffers and of the smallest. Trying all would be quadratic where thousands
/// of values are alive together.
const TRIED: usize = 48;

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
        // For each buffer, the first and the last step of the needs that it meets.
        let mut taken = Vec::<BTreeMap<usize, usize>>::new();
        let (mut bytes, mut homes) = (Vec::new(), vec![0; needs.len()]);
        for index in order {
            let (first, last) = needs[index].steps.clone().into_inner();
            let is_free = |&home: &usize| {
                let latest = taken[home].range(..=last).next_back();
                latest.is_none_or(|(_, &end)| end < first)
            };
            let count = taken.len();
            let mut tried =
                (0..count.min(TRIED)).chain(count.saturating_sub(TRIED).max(TRIED)..count);
            homes[index] = tried.find(is_free).unwrap_or(count);
            if homes[index] == count {
                taken.push(BTreeMap::new());
                bytes.push(needs[index].bytes);
            }
            taken[homes[index]].insert(first, last);
        }
        Self { bytes, homes }
    }

    pub fn total(&self) -> u64 {
        self.bytes.iter().copied().fold(0, u64::saturating_add)
    }

    /// The same as the pool may round it.
    pub fn pooled(&self) -> u64 {
        pooled(self.bytes.iter().copied())
    }
}

/// What buffers of these `sizes` may take from the pool. Small ones count as they are, since their rounding is a few bytes each.
pub(crate) fn pooled(sizes: impl Iterator<Item = u64>) -> u64 {
    let rounded = |bytes| match bytes < 4096 {
        true => bytes,
        false => crosskern_core::size_class(bytes),
    };
    sizes.map(rounded).fold(0, u64::saturating_add)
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
