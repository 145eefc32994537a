//! Plans for products whose operands' axes lie in orders that register tiles read or write badly.

mod cost;
mod permutation;
mod search;

use crosskern_kernels::cpu::{BoxedProduct, Edge, Role};

use super::builder::{Builder, Configuration, Split};
use super::candidate::Candidate;
use super::vector;
use crate::form::{A, B, C, Form};
use cost::Model;
pub(super) use permutation::permutation;

/// Enough for the last task to be a small part of a thread's time.
const TASKS_PER_THREAD: usize = 8;

/// A product with its boxes chosen.
pub(super) struct Boxes {
    work: Form,
    /// In the order of [`edges_of`].
    edges: Vec<Edge>,
    /// The kept group whose boxes follow each other first, if they leave the output's order.
    first: Option<Role>,
    /// The estimate for all of it on one thread.
    pub cycles: f64,
}

/// The axes of `work` with boxes of one index: the summed ones in the order of the larger input, then the kept
/// ones in that of the output, whose neighbouring boxes then share their lines in the cache.
fn edges_of(work: &Form) -> Vec<Edge> {
    let roles = [Role::Batch, Role::Row, Role::Column, Role::Depth];
    let mut edges = Vec::new();
    for (group, role) in work.groups().into_iter().zip(roles) {
        edges.extend(group.iter().map(|axis| Edge {
            size: axis.size,
            extent: 1,
            strides: axis.main_strides(),
            has_lanes: false,
            role,
        }));
    }
    let larger = if work.elements_of(A) > work.elements_of(B) {
        A
    } else {
        B
    };
    edges.sort_by_key(|edge| (edge.strides[C], edge.strides[larger].unsigned_abs()));
    edges
}

impl Boxes {
    /// The boxes that should be fastest. `None` if there are not two inputs, if no group can fill half a
    /// vector, or if there is no room for scratch memory.
    pub fn new(builder: &Builder, work: &Form) -> Option<Self> {
        if work.inputs < 2 {
            return None;
        }
        let ways = [
            (work.clone(), &[Role::Column, Role::Batch, Role::Depth][..]),
            (work.swapped(), &[Role::Column]),
        ];
        let found = ways.into_iter().filter_map(|(work, roles)| {
            let model = Model::new(builder, &work);
            let edges = search::best_box(&model, &edges_of(&work), roles)?;
            let (cycles, first) = model.cycles(&edges)?;
            Some(Self {
                work,
                edges,
                first,
                cycles,
            })
        });
        found.min_by(|x, y| x.cycles.total_cmp(&y.cycles))
    }

    /// Adds the steps, and returns the configuration.
    pub fn plan(self, builder: &mut Builder) -> Configuration {
        let Self {
            work,
            mut edges,
            first,
            cycles,
        } = self;
        let machine = builder.machine;
        builder.reserve_scratch(BoxedProduct::scratch_for(&edges, machine.target.lanes()));
        let [steps, kept] = Edge::counts(&edges);
        let tasks = machine.tasks(cycles as usize, TASKS_PER_THREAD);
        let split = Split::of(steps, (tasks / kept).clamp(1, builder.most_parts(&work)));
        let side = |role: Role| {
            let own = edges.iter().filter(|edge| edge.role == role);
            own.map(|edge| edge.extent).product::<usize>()
        };
        let [batch, rows, columns, depth] =
            [Role::Batch, Role::Row, Role::Column, Role::Depth].map(side);
        let along = edges
            .iter()
            .find(|edge| edge.has_lanes)
            .map_or(0, |edge| edge.role as usize);
        let details = format!(
            " {batch}x{rows}x{columns}x{depth} along {}",
            ["batch", "m", "n", "k"][along]
        );
        vector::push(builder, &work, split, cycles as usize, |work, frame| {
            // The parts of a sum go to another output, whose axes are in the same order.
            for (edge, moved) in edges.iter_mut().zip(edges_of(work)) {
                edge.strides = moved.strides;
            }
            edges.sort_by_key(|edge| (edge.role != Role::Depth, Some(edge.role) != first));
            let uncached = split.parts == 1 && work.elements() > machine.far;
            BoxedProduct::launch(edges, tasks.div_ceil(split.parts), uncached, frame)
        });
        (Candidate::Boxed, split, details)
    }
}
