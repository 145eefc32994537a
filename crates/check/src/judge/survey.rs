//! What the first runs of a diagnosis found, on which the later probes build.

use crosskern_harness::random;

/// What the output holds before a run that shows what becomes of it. Twice it, and a sum, fit `bf16`.
pub(super) const OLD: f64 = -93.0;
/// The most elements on which a hypothesis is tested.
const SAMPLES: usize = 96;

/// What the probes share.
pub(super) struct Survey {
    /// Small positive integers, so that no sum is zero.
    pub inputs: Vec<Vec<f64>>,
    /// The output on them.
    pub output: Vec<f64>,
    /// The output on inputs of ones.
    pub on_ones: Vec<f64>,
    /// The factor that the kernel gives its sums.
    pub alpha: f64,
    /// Whether each position of the output is written, and takes nothing from outside the inputs.
    pub sound: Vec<bool>,
    /// Whether each position is written.
    pub written: Vec<bool>,
}

impl Survey {
    /// Whether the sums that `sum` gives are the output at all of these positions.
    pub fn fits(&self, positions: &[usize], sum: impl Fn(usize) -> f64) -> bool {
        let fits = |&at: &usize| self.output[at] == self.alpha * sum(at);
        !positions.is_empty() && positions.iter().all(fits)
    }
}

/// Some of the positions at which `set` is true, spread at random.
pub(super) fn sample(set: &[bool]) -> Vec<usize> {
    let members: Vec<_> = (0..set.len()).filter(|&at| set[at]).collect();
    if members.len() <= SAMPLES {
        return members;
    }
    let pick = |number| members[random(0, number as u64) as usize % members.len()];
    (0..SAMPLES).map(pick).collect()
}

/// An integer from 1 to `most`, fixed by `seed` and `number`.
pub(super) fn small(seed: usize, number: usize, most: u64) -> f64 {
    (random(random(1, seed as u64), number as u64) % most + 1) as f64
}
