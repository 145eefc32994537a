//! Lowers `take`.

use crosskern_core::Compute;
use crosskern_kernels::program::{Function, Id, Op};

use super::{Lowering, MOST_NODES, Memory, access};
use crate::complex::Pair;
use crate::expression::conversion::{converted, with_constant};
use crate::expression::graph::Item;
use crate::form::Obstacle;

impl Lowering<'_> {
    pub(super) fn take(
        &mut self,
        item: &Item<'_>,
        axis: usize,
        along: &[Option<u8>],
    ) -> Result<Pair, Obstacle> {
        self.read(self.memory(item.arg(0)), |lowering, table| {
            lowering.gather(item, table, axis, along)
        })
    }

    /// A table that one binding or 32-bit offsets cannot cover is read in parts, of which one is chosen.
    fn gather(
        &mut self,
        item: &Item<'_>,
        table: &Memory,
        axis: usize,
        along: &[Option<u8>],
    ) -> Result<Id, Obstacle> {
        let indices = self.item(item.arg(1)).node;
        let (after, compute) = (axis + indices.shape.len(), indices.dtype.compute());
        let whole = access(
            Some(item.arg(0)),
            table,
            &[&along[..axis], &[None], &along[after..]].concat(),
        );

        let countable = indices
            .dtype
            .range()
            .map_or(0, |range| *range.end() as usize)
            .saturating_add(1);
        let (size, stride) = (table.layout.shape()[axis], table.layout.strides()[axis]);
        // The indices are left out where they choose nothing: a kernel must use its product.
        if size == 1 || stride == 0 {
            let operand = self.operand(whole);
            return Ok(self.program.push(Op::Load(operand), table.dtype.compute()));
        }
        let index = self.value(item.arg(1), along[axis..after].into())?.re;
        let limits = &self.info.limits;
        let bytes = limits
            .binding_bytes
            .min(1 << 31)
            .saturating_sub(limits.binding_alignment + 64);
        let room = bytes as usize / table.dtype.size();
        let across = table.layout.span().len() - (size - 1) * stride.unsigned_abs();
        let part = (room - across.min(room / 2)) / stride.unsigned_abs() + 1;

        let mut value = None;
        for first in (0..size.min(countable)).step_by(part) {
            if self.program.nodes.len() > MOST_NODES {
                return Err(Obstacle::Size);
            }
            let (last, mut access) = (
                part.min(size.min(countable) - first) as isize - 1,
                whole.clone(),
            );
            access.operand.offset = access
                .operand
                .offset
                .wrapping_add_signed(first as isize * stride);
            access.operand.reach = last * stride;
            let (is_still, operand) = (access.operand.reach == 0, self.operand(access));
            let start = self.size(first as i64, compute);
            let op = match is_still {
                true => Op::Load(operand),
                false => Op::Gather(operand, self.clamped_offset(index, start, [last, stride])),
            };
            let element = self.program.push(op, table.dtype.compute());
            value = Some(value.map_or(element, |earlier| {
                let is_earlier = self.program.apply(Function::Less, &[index, start]);
                self.program.select(is_earlier, earlier, element)
            }));
        }
        Ok(value.expect("only an empty result has an empty table"))
    }

    fn clamped_offset(&mut self, index: Id, start: Id, [last, stride]: [isize; 2]) -> Id {
        let last = self.size(last as i64, self.program.nodes[index].compute);
        let stride = self.size(stride as i64, Compute::I32);
        let program = &mut self.program;
        let within = program.apply(Function::Sub, &[index, start]);
        let within = with_constant(program, Function::Maximum, within, 0);
        let within = program.apply(Function::Minimum, &[within, last]);
        let within = converted(program, within, Compute::I32);
        program.apply(Function::Mul, &[within, stride])
    }
}
