//! A model of the kernel for boxes, in rough cycles of a core with two vector multiply-add units.

use crosskern_kernels::cpu::{BoxedProduct, Edge, LONG_STRETCH, Role};

use crate::cpu::builder::Builder;
use crate::cpu::machine::Machine;
use crate::form::{A, B, C, Form};

/// What a box costs to start, and a register tile beyond its multiply-adds.
const BOX_CYCLES: f64 = 300.0;
const TILE_CYCLES: f64 = 22.0;
/// What a line costs that comes from beyond the second-level cache, and one that is still there.
const LINE_CYCLES: [f64; 2] = [7.0, 1.5];
/// The lines that a new stretch of memory is worth, for its ragged ends and its page.
const STRETCH_LINES: f64 = 2.0;
/// What a stretch of the output costs to start.
const STRETCH_CYCLES: f64 = 25.0;
/// What it costs to leave the output's order, in which neighbouring boxes share lines and pages.
const OUT_OF_ORDER: f64 = 1.05;
/// The bytes of scratch memory that stay in the nearest cache, and what a vector costs that does not.
const NEAREST_BYTES: f64 = 24_000.0;
const SPILL_CYCLES: f64 = 1.5;

pub(super) struct Model<'a> {
    machine: &'a Machine,
    lanes: usize,
    /// The most elements of scratch memory.
    room: usize,
    /// Whether each operand is too large to stay in the second-level cache.
    is_far: [bool; 3],
}

impl<'a> Model<'a> {
    pub fn new<'m: 'a>(builder: &Builder<'m>, work: &Form) -> Self {
        let machine = builder.machine;
        Self {
            machine,
            lanes: machine.target.lanes(),
            // The rest of the cache is for the lines that are prefetched.
            room: builder.scratch_room().min(machine.near * 5 / 8),
            is_far: [A, B, C].map(|operand| work.elements_of(operand) > machine.near / 4),
        }
    }

    pub fn lanes(&self) -> usize {
        self.lanes
    }

    pub fn scratch(&self, edges: &[Edge]) -> usize {
        BoxedProduct::scratch_for(edges, self.lanes)
    }

    /// The cycles of all boxes, and the group whose boxes should follow each other first, if any. The input
    /// that lacks it then stays staged. `None` if a box does not fit.
    pub fn cycles(&self, edges: &[Edge]) -> Option<(f64, Option<Role>)> {
        let scratch = Some(self.scratch(edges)).filter(|&it| it <= self.room)?;
        let spill = SPILL_CYCLES
            * (1.0 - NEAREST_BYTES / (scratch * self.machine.dtype.size()) as f64).max(0.0);
        // The mean box.
        let (mut counts, mut vectors, mut lane_role, mut boxes) =
            ([1.0; 4], 1.0, Role::Column, 1.0);
        let mut joined = 1;
        for edge in edges {
            boxes *= edge.boxes() as f64;
            match edge.has_lanes {
                true if edge.extent < edge.size => {
                    vectors = edge.size.div_ceil(self.lanes) as f64 / edge.boxes() as f64;
                    lane_role = edge.role;
                }
                true => {
                    joined *= edge.size;
                    (vectors, lane_role) = (joined.div_ceil(self.lanes) as f64, edge.role);
                }
                false => counts[edge.role as usize] *= edge.size as f64 / edge.boxes() as f64,
            }
        }
        counts[lane_role as usize] *= vectors;

        let [batch, rows, columns, depth] = counts;
        let [tall, wide] = BoxedProduct::TILE.map(|it| it as f64);
        let (down, across) = ((rows / tall).ceil(), (columns / wide).ceil());
        // A step takes as long as a multiply-add's latency at the least.
        let odd = columns.ceil() % wide;
        let per_step =
            ((across - odd) * (rows * wide / 2.0).max(4.0 * down) + odd * 4.0 * down) / across;
        let mut all = boxes
            * (BOX_CYCLES
                + batch * across * (depth * per_step + down * (TILE_CYCLES + 6.0 * spill)));
        let moving = [A, B, C].map(|operand| {
            let slots: f64 = Role::OF_OPERANDS[operand]
                .iter()
                .map(|&role| counts[role as usize])
                .product();
            slots * self.slot_cycles(edges, operand, lane_role, spill)
                + self.memory_cycles(edges, operand, spill)
        });
        let boxes_of = |role: Role| {
            let own = edges.iter().filter(|edge| edge.role == role);
            own.map(|edge| edge.boxes() as f64).product::<f64>()
        };
        let steps = boxes_of(Role::Depth);
        all += boxes * (moving[A] + moving[B] + moving[C] / steps);
        if steps > 1.0 {
            return Some((all, None));
        }
        let saving = |input: usize, still: f64| boxes * moving[input] * (1.0 - 1.0 / still);
        let lacking = [(A, Role::Column), (B, Role::Row)];
        let in_order = lacking.map(|(input, role)| {
            let still = edges
                .iter()
                .filter(|it| it.boxes() > 1)
                .take_while(|it| it.role == role);
            saving(input, still.map(|edge| edge.boxes() as f64).product())
        });
        let orders = lacking.map(|(input, role)| {
            (
                (all - saving(input, boxes_of(role))) * OUT_OF_ORDER,
                Some(role),
            )
        });
        (orders
            .into_iter()
            .chain([(all - in_order[A] - in_order[B], None)]))
        .min_by(|x, y| x.0.total_cmp(&y.0))
    }

    /// The cycles to stage or unstage one element of an operand's matrices.
    fn slot_cycles(&self, edges: &[Edge], operand: usize, lane_role: Role, spill: f64) -> f64 {
        let run = Edge::stretch(edges.iter().filter(|edge| !edge.has_lanes), operand) as f64;
        let (lanes, of_lanes) = (
            self.lanes as f64,
            edges.iter().filter(|edge| edge.has_lanes),
        );
        let indices: usize = of_lanes.clone().map(|edge| edge.extent).product();
        if !Role::OF_OPERANDS[operand].contains(&lane_role) {
            return if operand == C { lanes } else { 1.2 + 4.0 / run };
        }
        if Edge::stretch(of_lanes, operand) == indices {
            return 1.5 + spill + 5.0 / indices.div_ceil(self.lanes) as f64;
        }
        let square = lanes * lanes.log2() * if run < lanes { 1.6 } else { 1.0 };
        ((run / lanes).ceil() * square + 12.0) / run + spill
    }

    /// The cycles to read or write an operand's box.
    fn memory_cycles(&self, edges: &[Edge], operand: usize, spill: f64) -> f64 {
        let moving = edges.iter().filter(|edge| edge.strides[operand] != 0);
        let elements: f64 = moving
            .clone()
            .map(|edge| edge.size as f64 / edge.boxes() as f64)
            .product();
        let len = Edge::stretch(moving, operand);
        let (stretches, lines) = (elements / len as f64, elements / self.machine.line() as f64);
        let mut per_line = LINE_CYCLES[usize::from(!self.is_far[operand])];
        if operand != C {
            return (lines + stretches * STRETCH_LINES) * per_line;
        }
        // Short stretches are read before they are written.
        if len * self.machine.dtype.size() < LONG_STRETCH {
            per_line *= 1.5;
        }
        (lines + stretches * STRETCH_LINES) * per_line
            + stretches * STRETCH_CYCLES
            + elements / self.lanes as f64 * (1.0 + spill)
    }
}
