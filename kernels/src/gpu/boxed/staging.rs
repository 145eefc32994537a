//! Lays out the boxes in local memory, so that few accesses meet in a bank.
//!
//! The axes of each group are flattened into one index, in one order for all operands. An input is then a
//! stack of matrices with padded lines. The output has a stride of its own for each axis.

use super::banks::{Probe, WARP};
use super::{BATCH, Boxed, K, M, N, Transfer};
use crate::program::{A, B, C};

/// The elements by which a line may be padded.
const PADS: [usize; 12] = [0, 1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 28];
/// Padding may add this share to a box, and a few lines.
const MOST_PADDING: usize = 4;
const SPARE_ELEMENTS: usize = 512;
/// The passes that are as bad as one more instruction.
const INSTRUCTION: f64 = 0.5;

/// The passes through local memory that one warp makes, and its instructions for them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wavefronts {
    /// The passes.
    pub passes: f64,
    /// The instructions.
    pub instructions: f64,
}

impl Wavefronts {
    fn cost(self) -> f64 {
        self.passes + INSTRUCTION * self.instructions
    }
}

/// One operand's box in local memory.
#[derive(Clone, Debug)]
pub struct Staged {
    /// How it moves to or from global memory.
    pub transfer: Transfer,
    /// The elements of one access to local memory in that transfer.
    pub(super) width: usize,
    /// Along each axis.
    pub(super) strides: Vec<usize>,
    /// For an input, along the flattened groups. For the output only that of k counts, which parts the
    /// sums of the lanes along k.
    pub(super) pitches: [usize; 4],
    /// The elements that it takes.
    pub size: usize,
    /// Those of its transfer.
    pub moving: Wavefronts,
    /// Those in which the threads read an input's rows, or write the output's sums.
    pub using: Wavefronts,
}

impl Staged {
    fn cost(&self) -> f64 {
        self.moving.cost() + self.using.cost()
    }
}

/// The three boxes in local memory.
#[derive(Clone, Debug)]
pub struct Staging {
    /// For each group, the axes of which the box has several indices, innermost first.
    pub(super) orders: Orders,
    /// `a`, `b` and `c`.
    pub operands: [Staged; 3],
}

type Orders = [Vec<usize>; 4];

impl Staging {
    /// The layout with the fewest passes that a few trials find.
    pub fn new(boxed: &Boxed) -> Self {
        let turns = boxed.boxes()[1].div_ceil(boxed.splits) as f64;
        let in_order = [A, B, C].map(|operand| boxed.in_order_of(operand));
        let order = |group: usize, operand: usize| {
            let axes = in_order[operand].iter().copied();
            Vec::from_iter(axes.filter(|&it| boxed.axes[it].group == group))
        };
        let owners = [&[A, B, C][..], &[A, C], &[B, C], &[A, B]];
        let with = |orders: Orders| Self {
            operands: [
                input(boxed, &orders, A),
                input(boxed, &orders, B),
                output(boxed, &orders),
            ],
            orders,
        };
        let cost = |it: &Self| {
            let [a, b, c] = it.operands.each_ref().map(Staged::cost);
            turns * (a + b) + c
        };
        let mut best = with([BATCH, M, N, K].map(|group| order(group, owners[group][0])));
        for group in [K, M, N, BATCH] {
            for &operand in &owners[group][1..] {
                let mut orders = best.orders.clone();
                orders[group] = order(group, operand);
                if orders != best.orders {
                    let other = with(orders);
                    best = std::cmp::min_by(best, other, |x, y| cost(x).total_cmp(&cost(y)));
                }
            }
        }
        best
    }

    /// The elements from one stage of the inputs to the next.
    pub(super) fn stage(&self) -> usize {
        self.operands[A].size + self.operands[B].size
    }

    /// The local memory that the kernel needs.
    pub fn local_bytes(&self, boxed: &Boxed) -> usize {
        boxed.local_bytes(self.operands.each_ref().map(|it| it.size))
    }

    /// The axes of `group` in the output's box as extents and strides, joined where they continue each other.
    pub(super) fn output_axes(&self, boxed: &Boxed, group: usize) -> Vec<(usize, usize)> {
        joined(boxed, &self.orders[group], &self.operands[C].strides)
    }

    /// The group along which a thread writes its sums in vectors, if any.
    pub(super) fn written_along(&self, boxed: &Boxed) -> Option<usize> {
        written_along(boxed, &self.orders, &self.operands[C].strides)
    }
}

fn joined(boxed: &Boxed, order: &[usize], strides: &[usize]) -> Vec<(usize, usize)> {
    let mut all = Vec::<(usize, usize)>::new();
    for &axis in order {
        match all.last_mut() {
            Some((extent, stride)) if *extent * *stride == strides[axis] => {
                *extent *= boxed.axes[axis].extent;
            }
            _ => all.push((boxed.axes[axis].extent, strides[axis])),
        }
    }
    all
}

fn written_along(boxed: &Boxed, orders: &Orders, strides: &[usize]) -> Option<usize> {
    [M, N].into_iter().find(|&group| {
        let (own, width) = (
            joined(boxed, &orders[group], strides),
            boxed.widest_chunk(group - M),
        );
        let Some(&(extent, 1)) = own.first() else {
            return false;
        };
        // A line that ends inside a vector is followed by padding, since all other strides are aligned.
        let others = orders[..K]
            .iter()
            .flatten()
            .filter(|&&it| strides[it] >= extent);
        width > 1 && (own.len() == 1 || extent.is_multiple_of(width)) && { others }
            .all(|&it| strides[it].is_multiple_of(width))
    })
}

/// The first threads of the warps that stand for all.
fn sampled_warps(threads: usize) -> impl Iterator<Item = usize> {
    let middle = threads.div_ceil(WARP) / 2 * WARP;
    [0].into_iter().chain((middle > 0).then_some(middle))
}

/// The places of some warps in `transfer`, along each axis.
fn transfer_probes(boxed: &Boxed, transfer: &Transfer) -> Vec<Probe> {
    let radices = transfer.radices(boxed);
    let probe = |first: usize| {
        let mut probe = Probe::new(boxed.axes.len(), |_, _| 0);
        for thread in 0..WARP {
            let mut index = (first + thread).min(transfer.accesses - 1);
            for (position, radix) in radices.iter().enumerate() {
                probe.indices[transfer.axes[position]][thread] =
                    index % radix * transfer.width(position);
                index /= radix;
            }
        }
        probe
    };
    sampled_warps(transfer.accesses).map(probe).collect()
}

fn mean_passes(boxed: &Boxed, probes: &[Probe], strides: &[usize], width: usize) -> f64 {
    let passes = probes
        .iter()
        .map(|it| it.passes(strides, width, boxed.element_bytes));
    passes.sum::<usize>() as f64 / probes.len() as f64
}

/// The most elements of `transfer`'s vectors that are contiguous and aligned in local memory too.
fn local_width(transfer: &Transfer, strides: &[usize]) -> usize {
    match transfer.axes.split_first() {
        Some((&first, others)) if strides[first] == 1 => {
            let bits = others
                .iter()
                .fold(transfer.vector, |bits, &it| bits | strides[it]);
            1 << bits.trailing_zeros()
        }
        _ => 1,
    }
}

/// What `transfer` costs in a layout with `strides`, and the width of its accesses there.
fn moving(
    boxed: &Boxed,
    (transfer, probes): &(Transfer, Vec<Probe>),
    strides: &[usize],
) -> (Wavefronts, usize) {
    let width = local_width(transfer, strides);
    let warps = transfer.accesses.div_ceil(WARP) as f64 / boxed.threads().div_ceil(WARP) as f64;
    let instructions = warps * (transfer.repeats * transfer.vector / width) as f64;
    let passes = instructions * mean_passes(boxed, probes, strides, width);
    (
        Wavefronts {
            passes,
            instructions,
        },
        width,
    )
}

fn probed(boxed: &Boxed, operand: usize, widest: usize) -> (Transfer, Vec<Probe>) {
    let transfer = boxed.transfer(operand, widest);
    let probes = transfer_probes(boxed, &transfer);
    (transfer, probes)
}

/// Tries each pad at each of `places` in turn, and keeps what helps.
fn padded(places: usize, unit: usize, with: impl Fn(&[usize]) -> Option<Staged>) -> Staged {
    let mut pads = vec![0; places];
    let mut best = with(&pads).expect("a layout without padding is never refused");
    let most = best.size + best.size / MOST_PADDING + SPARE_ELEMENTS;
    for place in 0..places {
        let mut kept = 0;
        for pad in PADS
            .into_iter()
            .skip(1)
            .filter(|it| it.is_multiple_of(unit))
        {
            pads[place] = pad;
            if let Some(other) = with(&pads).filter(|it| it.size <= most && it.cost() < best.cost())
            {
                (best, kept) = (other, pad);
            }
        }
        pads[place] = kept;
    }
    best
}

fn input(boxed: &Boxed, orders: &Orders, operand: usize) -> Staged {
    let (extents, lanes, rows) = (boxed.extents(), boxed.lanes(), M + operand);
    let (along_k, terms) = (boxed.along_k[operand], boxed.step_terms());
    let (line, across, unit) = match along_k {
        true => (K, rows, terms),
        false => (rows, K, boxed.widest_chunk(operand)),
    };
    let mut transfer = probed(boxed, operand, boxed.widest());
    // An asynchronous copy cannot scatter its vector.
    let is_along_line = transfer.0.axes.first() == orders[line].first();
    if boxed.loading.is_async && !is_along_line && transfer.0.vector > 1 {
        transfer = probed(boxed, operand, 1);
    }
    let aligned = if is_along_line {
        unit.max(transfer.0.vector)
    } else {
        unit
    };
    let reads = Vec::from_iter(sampled_warps(boxed.threads()).map(|first| {
        let all = boxed.lanes_of(first..first + WARP);
        let weights = [
            1,
            if along_k { 1 } else { unit },
            if along_k { 1 } else { unit },
            terms,
        ];
        Probe::new(4, |thread, group| all[thread][group] * weights[group])
    }));
    let steps = extents[K].div_ceil(lanes[K] * terms);
    let (instructions, of_widest) = match along_k {
        true => (
            steps * boxed.tile[operand],
            (steps * boxed.tile[operand]) as f64,
        ),
        false => (
            steps * terms * boxed.reads(operand),
            (steps * terms * boxed.tile[operand]) as f64 / unit as f64,
        ),
    };
    padded(1 + usize::from(extents[BATCH] > 1), aligned, |pads| {
        let mut pitches = [0; 4];
        pitches[line] = 1;
        pitches[across] = extents[line].next_multiple_of(aligned) + pads[0];
        pitches[BATCH] = pitches[across] * extents[across] + pads.get(1).unwrap_or(&0);
        let mut strides = vec![0; boxed.axes.len()];
        for (order, mut stride) in orders.iter().zip(pitches) {
            for &axis in order {
                strides[axis] = stride;
                stride *= boxed.axes[axis].extent;
            }
        }
        let (moving, width) = moving(boxed, &transfer, &strides);
        // The tiles may have more rows than the box, and read what lies behind it.
        let spare = (lanes[rows] * boxed.tile[operand] - extents[rows]) * pitches[rows];
        Some(Staged {
            size: (extents[BATCH] * pitches[BATCH] + spare).next_multiple_of(boxed.widest()),
            using: Wavefronts {
                passes: of_widest * mean_passes(boxed, &reads, &pitches, unit),
                instructions: instructions as f64,
            },
            transfer: transfer.0.clone(),
            moving,
            width,
            strides,
            pitches,
        })
    })
}

fn output(boxed: &Boxed, orders: &Orders) -> Staged {
    let transfer = probed(boxed, C, boxed.widest());
    let (dimensions, k_lanes) = (boxed.axes.len(), boxed.k_lanes);
    let units = [1, boxed.widest_chunk(A), boxed.widest_chunk(B)];
    let writes = Vec::from_iter(sampled_warps(boxed.threads()).map(|first| {
        let mut probe = Probe::new(dimensions + 1, |_, _| 0);
        for (thread, lanes) in boxed.lanes_of(first..first + WARP).into_iter().enumerate() {
            for group in [BATCH, M, N] {
                let mut index = lanes[group] * units[group];
                for &axis in &orders[group] {
                    probe.indices[axis][thread] = index % boxed.axes[axis].extent;
                    index /= boxed.axes[axis].extent;
                }
            }
            probe.indices[dimensions][thread] = lanes[K];
        }
        probe
    }));
    // `order` with `pads` behind its first axes, at `breaks`, and behind the whole.
    let laid = |order: &[usize], breaks: &[usize], line: usize, pads: &[usize]| {
        let (mut strides, mut size) = (vec![0; dimensions + 1], 1_usize);
        for (position, &axis) in order.iter().enumerate() {
            if let Some(nth) = breaks.iter().position(|&it| it == position) {
                size = size.next_multiple_of(line) + pads[nth];
            }
            strides[axis] = size;
            size *= boxed.axes[axis].extent;
        }
        let whole = size.next_multiple_of(boxed.widest()) + pads.get(breaks.len()).unwrap_or(&0);
        strides[dimensions] = whole;
        let (mut moving, width) = moving(boxed, &transfer, &strides);
        let along = written_along(boxed, orders, &strides);
        let unit = along.map_or(1, |group| units[group]);
        if !whole.is_multiple_of(unit.max(width)) {
            return None;
        }
        (moving.passes, moving.instructions) = (
            moving.passes * k_lanes as f64,
            moving.instructions * k_lanes as f64,
        );
        let sums = boxed.tile[0] * boxed.tile[1];
        let stores = along.map_or(sums, |it| sums / boxed.tile[it - M] * boxed.reads(it - M));
        // Unless the offsets of a tile's rows or of its columns are constants, each store needs a sum.
        let is_scattered = |group: usize| joined(boxed, &orders[group], &strides).len() > 1;
        let additions = usize::from(is_scattered(M) && is_scattered(N)) * stores;
        Some(Staged {
            transfer: transfer.0.clone(),
            size: k_lanes * whole,
            using: Wavefronts {
                passes: sums as f64 / unit as f64 * mean_passes(boxed, &writes, &strides, unit),
                instructions: (stores + additions) as f64,
            },
            pitches: [0, 0, 0, whole],
            moving,
            width,
            strides,
        })
    };
    let as_matrices = [[N, M], [M, N]].map(|[line, across]| {
        let order = [line, across, BATCH]
            .map(|group| &orders[group][..])
            .concat();
        let ends = [
            orders[line].len(),
            orders[line].len() + orders[across].len(),
        ];
        (order, ends.to_vec(), units[line])
    });
    let as_stored = [1, boxed.widest()].map(|line| (transfer.0.axes.clone(), vec![1, 2, 3], line));
    let candidates = as_matrices
        .into_iter()
        .chain(as_stored)
        .map(|(order, mut breaks, line)| {
            breaks.retain(|it| (1..order.len()).contains(it));
            breaks.dedup();
            padded(breaks.len() + usize::from(k_lanes > 1), line, |pads| {
                laid(&order, &breaks, line, pads)
            })
        });
    let dense = boxed.extents()[..K].iter().product::<usize>() * k_lanes;
    let is_wasteful = |it: &Staged| it.size > dense + dense / MOST_PADDING + SPARE_ELEMENTS;
    let best = candidates
        .min_by(|x, y| (is_wasteful(x).cmp(&is_wasteful(y))).then(x.cost().total_cmp(&y.cost())));
    best.expect("there are four candidates")
}
