//! Plans permutations in boxes.

use crosskern_kernels::cpu::{BoxedPermutation, Edge};

use super::{TASKS_PER_THREAD, edges_of};
use crate::cpu::builder::{Builder, Configuration, Split};
use crate::cpu::candidate::Candidate;
use crate::cpu::vector;
use crate::form::{A, C, Form};

/// The vectors that the lanes should fill, and that a run of the input should.
const FULL: usize = 2;

/// The edge that would make the stretches of `operand` longer, if any.
fn next_edge(edges: &[Edge], operand: usize) -> Option<usize> {
    let mut len = 1;
    loop {
        let nth = edges.iter().position(|edge| edge.strides[operand] == len)?;
        if edges[nth].extent < edges[nth].size {
            return Some(nth);
        }
        len *= edges[nth].size as isize;
    }
}

/// Doubles the shorter of the two operands' stretches for as long as the box has at most `most` elements.
fn grow(edges: &mut [Edge], most: usize, line: usize) {
    loop {
        let open = [A, C]
            .into_iter()
            .filter_map(|it| Some((Edge::stretch(edges.iter(), it), next_edge(edges, it)?)));
        let any = || edges.iter().position(|edge| edge.extent < edge.size);
        let Some(nth) = open.min().map(|it| it.1).or_else(any) else {
            return;
        };
        let others = edges.iter().map(|edge| edge.extent).product::<usize>() / edges[nth].extent;
        let Edge { size, extent, .. } = edges[nth];
        // An axis is taken whole as soon as that nearly fits, and a long one in whole lines.
        let wanted = if 3 * extent >= size { size } else { 2 * extent };
        if wanted * others > most {
            let last = size.div_ceil(size.div_ceil(most / others));
            edges[nth].extent = extent.max(if last > line {
                last - last % line
            } else {
                last
            });
            return;
        }
        edges[nth].extent = wanted;
    }
}

/// Gives the lanes to the output's innermost axes, but leaves those that the input's runs need. An axis along
/// which both are contiguous has them alone.
fn choose_lanes(edges: &mut [Edge], lanes: usize) {
    let (full, is_shared, mut taken) = ((FULL * lanes) as isize, edges[0].strides[A] == 1, 1);
    for (nth, edge) in edges.iter_mut().enumerate() {
        let is_left = is_shared
            || taken >= full
            || edge.strides[C] != taken
            || (1..full).contains(&edge.strides[A]);
        if nth > 0 && is_left {
            return;
        }
        edge.has_lanes = true;
        taken *= edge.extent as isize;
    }
}

/// Adds the step for `work`, which has one input and no sum, and returns the configuration. `None` if its output
/// is contiguous along no axis, or if there is no room for scratch memory.
pub(in crate::cpu) fn permutation(builder: &mut Builder, work: &Form) -> Option<Configuration> {
    let (machine, mut edges) = (builder.machine, edges_of(work));
    edges.first().filter(|edge| edge.strides[C] == 1)?;
    // Two boxes are in scratch memory, and the lines of a third on their way.
    let most = (machine.near / 8).min(builder.scratch_room() / 4);
    if most < machine.line().pow(2) {
        return None;
    }
    grow(&mut edges, most, machine.line());
    choose_lanes(&mut edges, machine.target.lanes());
    builder.reserve_scratch(BoxedPermutation::scratch_for(&edges));
    let [read, written] = [A, C].map(|operand| Edge::stretch(edges.iter(), operand));
    let (cycles, uncached) = (work.elements() / 2, work.elements() > machine.far);
    // Reads gain more than writes from going on where the box before ended.
    edges.sort_by_key(|edge| edge.strides[A].unsigned_abs());
    vector::push(builder, work, Split::NONE, cycles, |_, frame| {
        BoxedPermutation::launch(
            edges,
            machine.tasks(cycles, TASKS_PER_THREAD),
            uncached,
            frame,
        )
    });
    Some((
        Candidate::Boxed,
        Split::NONE,
        format!(" stretches {read} and {written}"),
    ))
}
