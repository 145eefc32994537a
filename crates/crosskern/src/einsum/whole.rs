//! What tells the shares of one einsum from those of any other.

use crosskern_core::{DType, Result};
use crosskern_ops::{Schedule, Tiling};
use xxhash_rust::xxh3::Xxh3Default;

use super::call::Call;
use super::host;

/// What all shares of one einsum have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Whole {
    /// Digests of the network with its order and precision, and of the operands.
    pub plan: u64,
    pub data: u64,
    pub dtype: DType,
    pub is_scaled: bool,
    pub tiling: Tiling,
    /// The number of shares.
    pub count: u64,
}

impl Whole {
    pub fn new(call: &Call<'_>, schedule: &Schedule, count: u64) -> Result<Self> {
        let (network, order) = (schedule.network(), schedule.order());
        let mut plan = Digest::default();
        plan.list(call.precision.name().bytes().map(u64::from));
        for at in 0..network.operand_count() {
            plan.list(network.labels(at).iter().map(|&label| label.into()));
            plan.list(network.shape(at).iter().map(|&size| size as u64));
        }
        plan.list(network.output().iter().map(|&label| label.into()));
        // Which slices a share has depends on the sliced labels and on their sequence, and its last bits on the steps.
        plan.list(
            order
                .cuts
                .iter()
                .flat_map(|cut| [cut.label.into(), cut.parts as u64]),
        );
        for step in &order.steps {
            plan.list(
                step.inputs
                    .iter()
                    .map(|&input| network.number(input) as u64),
            );
        }
        let mut data = Digest::default();
        for array in &call.arrays {
            host::visit(call.device, array, &mut |parts| {
                parts.iter().for_each(|part| data.word(part.to_bits()))
            })?;
            data.word((array.layout().len() * array.dtype().parts()) as u64);
        }
        let [plan, data] = [plan, data].map(|it| it.0.digest());
        Ok(Self {
            plan,
            data,
            dtype: schedule.dtype(),
            is_scaled: false,
            tiling: schedule.tiling(),
            count,
        })
    }
}

/// A hash that is the same on every machine and in every release.
#[derive(Default)]
struct Digest(Xxh3Default);

impl Digest {
    /// Adds the words and then their number, so that lists cannot run together.
    fn list(&mut self, words: impl Iterator<Item = u64>) {
        let mut count = 0;
        for word in words {
            self.word(word);
            count += 1;
        }
        self.word(count);
    }

    fn word(&mut self, word: u64) {
        self.0.update(&word.to_le_bytes());
    }
}
