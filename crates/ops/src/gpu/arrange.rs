//! The ways to present one product to the tiled kernel.
//!
//! The kernel takes the axes of each group in any order. Where two operands want different orders,
//! the group can be blocked so that each gets short runs, or one input can be copied beforehand.

use crosskern_core::Language;
use crosskern_kernels::gpu::Access;

use super::access::{SECTOR, has_vectors, in_blocks, run, spacing, waste};
use super::machine::Machine;
use super::workspace::{first_free, pack};
use crate::form::{A, B, BATCH, C, Form, Group, extent, merge, sorted_for};

/// The indices of a group that a warp covers in one load, and in one store.
const LOADED_ROWS: usize = 128;
const STORED_COLUMNS: usize = 32;

/// A product with its axes in their final order.
#[derive(Clone)]
pub(super) struct Arrangement {
    pub work: Form,
    /// The copies that come first.
    pub packs: Vec<Form>,
    pub is_blocked: bool,
}

impl Arrangement {
    /// The axes along which only `input` moves.
    pub fn rows(&self, input: usize) -> &Group {
        [&self.work.m, &self.work.n][input]
    }

    pub fn access(&self, machine: &Machine, input: usize) -> Access {
        let work = &self.work;
        if has_vectors(work, self.rows(input), input) {
            Access::RowVectors
        } else if machine.info.language != Language::Wgsl && has_vectors(work, &work.k, input) {
            Access::TermVectors
        } else {
            Access::Scalars
        }
    }

    /// The contiguous runs that loads of `input` find along its rows, and along k.
    fn runs(&self, input: usize) -> [usize; 2] {
        [(self.rows(input), LOADED_ROWS), (&self.work.k, SECTOR)]
            .map(|(group, indices)| run(group, input, indices))
    }

    /// Whether neighbouring threads should load neighbouring terms of `input`, rather than rows.
    pub fn along_k(&self, input: usize) -> bool {
        match self.runs(input) {
            [1, 1] => spacing(&self.work.k, input) < spacing(self.rows(input), input),
            [rows, terms] => terms > rows,
        }
    }

    /// At most the first `count` indices of a kept `group`, with the copies, and the rest. Their axes keep their order.
    pub fn cut(&self, group: usize, count: usize) -> Option<[Self; 2]> {
        let (&axis, inner) = self.work.groups()[group].split_last()?;
        // Vectors along the axis stay whole and aligned.
        let step = if inner.is_empty() && group != BATCH {
            4
        } else {
            1
        };
        let first =
            Some(count / extent(inner) / step * step).filter(|it| (1..axis.size).contains(it))?;
        Some(
            [(0, first), (first, axis.size - first)].map(|(start, size)| {
                let mut work = self.work.clone();
                work.advance(&axis, start);
                work.groups_mut()[group][inner.len()].size = size;
                work.groups_mut()[group].retain(|axis| axis.size > 1);
                let packs = if start == 0 {
                    self.packs.clone()
                } else {
                    Vec::new()
                };
                Self {
                    work,
                    packs,
                    is_blocked: self.is_blocked,
                }
            }),
        )
    }

    /// The configuration of the kernel `name` on this arrangement.
    pub fn describe(&self, name: String, splits: usize) -> String {
        let mut words = vec![name];
        words.extend(self.is_blocked.then(|| "blocked".into()));
        let packed = ["", "one input packed", "both inputs packed"][self.packs.len()];
        words.extend((!packed.is_empty()).then(|| packed.into()));
        words.extend((splits > 1).then(|| format!("{splits} splits")));
        words.join(", ")
    }

    /// How many times its own bytes it costs to move `operand`.
    pub fn waste(&self, operand: usize) -> f64 {
        match operand {
            // Four threads of a warp lie along m, and each stores a row at a time.
            C => waste(run(&self.work.n, C, STORED_COLUMNS).max(run(&self.work.m, C, 2))),
            input => waste(self.runs(input).into_iter().product()),
        }
    }
}

/// Every way that may be the best. With `all_packs`, also copies of inputs that load well in place.
pub(super) fn arrangements(machine: &Machine, work: &Form, all_packs: bool) -> Vec<Arrangement> {
    let mut all = Vec::new();
    for work in [work.clone(), work.swapped()] {
        let mut columns = Vec::from_iter(orders(&work.n, [C, B]).map(|n| (n, false)));
        columns.extend(blocked(&work).map(|n| (n, true)));
        for m in orders(&work.m, [A, C]) {
            for (n, is_blocked) in &columns {
                for k in orders(&work.k, [A, B]) {
                    let (m, n) = (m.clone(), n.clone());
                    all.push(Arrangement {
                        work: Form {
                            m,
                            n,
                            k,
                            ..work.clone()
                        },
                        packs: Vec::new(),
                        is_blocked: *is_blocked,
                    });
                }
            }
        }
    }
    for input in [A, B] {
        let packed = all.iter().filter_map(|way| {
            // With one axis of terms, the kernel needs no table of their offsets.
            let has_vectors = way.access(machine, input) != Access::Scalars;
            let loads_well = has_vectors && way.waste(input) == 1.0 && way.work.k.len() < 2;
            if way.is_blocked || loads_well && !all_packs {
                return None;
            }
            let mut way = way.clone();
            way.packs.push(pack(&mut way.work, input));
            merge(&mut way.work.k);
            (first_free(&way.work) <= machine.workspace_elements()).then_some(way)
        });
        all.extend(Vec::from_iter(packed));
    }
    all
}

/// `group` in the order of each of two operands, once if they agree.
pub(super) fn orders(group: &Group, operands: [usize; 2]) -> impl Iterator<Item = Group> + use<> {
    let [first, second] = operands.map(|operand| sorted_for(group.clone(), operand));
    let second = (second != first).then_some(second);
    [first].into_iter().chain(second)
}

/// The columns in blocks, if `c` and `b` are contiguous along different axes of n.
fn blocked(work: &Form) -> Option<Group> {
    // A tile has room for long runs of only one of them, and the larger gets those.
    let is_larger = work.elements_of(C) > work.elements_of(B);
    let first = if is_larger { 2 * SECTOR } else { SECTOR };
    in_blocks(&work.n, (C, first), (B, 2 * SECTOR))
}
