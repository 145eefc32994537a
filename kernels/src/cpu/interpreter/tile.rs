//! Takes the rows of one tile through all passes of a program.

use std::marker::PhantomData;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use crosskern_core::{Compute, Workgroup};

use super::ahead::Ahead;
use super::compiled::Compiled;
use super::memory::{Region, Room, convert, load, store, store_pairs, with_bits};
use super::reduce::{Value, accumulate, rank};
use super::registers::Placed;
use crate::cpu::axes::blocks;
use crate::cpu::simd::Vector;
use crate::program::{Apply, Id, Level, Node, Op, Processor, Reducer};

/// Evaluates `$body` with `$type` as the Rust type of `$compute`.
macro_rules! with_compute {
    ($compute:expr, $type:ident => $body:expr) => {
        match $compute {
            Compute::F32 => {
                type $type = f32;
                $body
            }
            Compute::F64 => {
                type $type = f64;
                $body
            }
            Compute::I32 => {
                type $type = i32;
                $body
            }
            Compute::I64 => {
                type $type = i64;
                $body
            }
        }
    };
}

impl<V: Vector> Processor for V {
    const FUSES: bool = <V as Vector>::FUSES;
    const VECTOR_BYTES: usize = size_of::<V>();
}

/// The registers of one workgroup, whose loops have the instructions of `V`.
///
/// Every register has room for a tile of any type. A node's values are where `values` says from its
/// evaluation until its register is reused, which is after its last reader.
pub(super) struct Tile<'a, V> {
    compiled: &'a Compiled,
    group: &'a Workgroup<'a>,
    memory: *mut u8,
    /// For each node, where its values are as rows read them, and as terms do.
    values: Vec<[*const u8; 2]>,
    /// The block of a row's terms that is being computed, if values are kept from one pass to the next.
    block: usize,
    /// Where those values are, for each block.
    kept: Vec<*const u8>,
    ahead: Ahead,
    instructions: PhantomData<V>,
}

impl<'a, V: Vector> Tile<'a, V> {
    /// # Safety
    ///
    /// The processor must have `V`'s instructions, `memory` must hold the registers for this tile
    /// alone, and every position that the operands' axes reach must be valid in the launch's buffers.
    pub unsafe fn new(compiled: &'a Compiled, group: &'a Workgroup<'a>, memory: *mut u8) -> Self {
        let program = &compiled.kernel.program;
        let values = vec![[std::ptr::null(); 2]; program.nodes.len()];
        let mut tile = Self {
            compiled,
            group,
            memory,
            values,
            block: 0,
            kept: vec![std::ptr::null(); compiled.blocks * compiled.registers.kept.len()],
            ahead: Ahead::new(compiled),
            instructions: PhantomData,
        };
        let all = Region {
            rows: 0..compiled.shape[0] * compiled.shape[1],
            terms: None,
            along_terms: false,
        };
        // SAFETY: these nodes touch no operand, and a register holds a tile.
        unsafe { tile.evaluate(&compiled.registers.launch, &all) };
        tile
    }

    fn register(&self, number: usize) -> *mut u8 {
        self.memory
            .wrapping_add(number * self.compiled.registers.pitch)
    }

    fn buffer(&self, operand: usize) -> *mut u8 {
        let argument = self.compiled.kernel.operand(operand).argument;
        self.group
            .buffer::<u8>(argument.expect("only a position has no buffer"))
            .cast()
    }

    fn node(&self, id: Id) -> Node {
        self.compiled.kernel.program.nodes[id]
    }

    /// Computes and stores `rows` from `terms`. The outputs lie `further` elements on.
    ///
    /// # Safety
    ///
    /// The rows must fit a tile, both must lie within the axes, and nothing else may touch these outputs.
    pub unsafe fn run(&mut self, rows: Range<usize>, terms: Range<usize>, further: usize) {
        let Compiled {
            kernel,
            schedule,
            registers,
            shape,
            ..
        } = self.compiled;
        let region = |terms| Region {
            rows: rows.clone(),
            terms,
            along_terms: kernel.along_terms,
        };
        let (of_rows, fullest) = (region(None), region(Some(0..shape[1].min(terms.len()))));
        for pass in &registers.passes {
            let is_last = pass.reductions.is_empty();
            // SAFETY: each region lies within the axes and fits a register, and the schedule computes
            // each node before its readers.
            unsafe {
                self.evaluate(&pass.rows, &of_rows);
                if is_last && !schedule.stores_terms {
                    return self.store(&of_rows, further);
                }
                pass.spreads
                    .iter()
                    .for_each(|&spread| self.spread(spread, &fullest));
                pass.reductions
                    .iter()
                    .for_each(|&it| self.start(it, rows.len()));
                for (block, terms) in blocks(terms.clone(), shape[1]).enumerate() {
                    let region = region(Some(terms));
                    self.block = block.min(self.compiled.blocks - 1);
                    self.swap_kept();
                    self.evaluate(&pass.terms, &region);
                    pass.reductions
                        .iter()
                        .for_each(|&it| self.accumulate(it, &region));
                    if is_last {
                        self.store(&region, further);
                    }
                    self.swap_kept();
                }
                pass.reductions
                    .iter()
                    .for_each(|&it| self.finish(it, rows.len()));
            }
        }
    }

    /// Brings the kept values of the present block into use, or puts them away.
    fn swap_kept(&mut self) {
        let ids = &self.compiled.registers.kept;
        for (saved, &id) in self.kept[self.block * ids.len()..].iter_mut().zip(ids) {
            std::mem::swap(saved, &mut self.values[id][1]);
        }
    }

    /// # Safety
    ///
    /// `region` must fit a register and lie within the axes, and the nodes' inputs must have values for it.
    unsafe fn evaluate(&mut self, nodes: &[Placed], region: &Region) {
        // SAFETY: `new` vouches for the instructions and the operands, and the caller for the region.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for &(id, register) in nodes {
                        let Node { op, compute } = self.node(id);
                        let size = compute.dtype().size();
                        let is_kept = self.block > 0 && self.compiled.registers.kept.contains(&id);
                        let before = usize::from(is_kept) * self.block * self.compiled.shape[1];
                        let values =
                            self.compute(id, self.register(register).add(before * size), region);
                        if let Op::Load(operand) = op {
                            self.ahead.follow(
                                self.compiled.kernel.operand(operand),
                                self.buffer(operand),
                                region,
                            );
                        }
                        self.ahead.fetch::<V>();
                        match self.compiled.schedule.levels[id] {
                            Level::Launch => self.values[id] = [values; 2],
                            level => self.values[id][usize::from(level == Level::Term)] = values,
                        }
                    }
                },
            );
        }
    }

    /// Computes node `id`, into `out` unless it can be read in place, and returns where its values are.
    ///
    /// # Safety
    ///
    /// As for [`evaluate`](Self::evaluate).
    #[inline(always)]
    #[allow(clippy::unnecessary_cast, reason = "each line serves four types")]
    unsafe fn compute(&self, id: Id, out: *mut u8, region: &Region) -> *const u8 {
        let (kernel, len) = (&self.compiled.kernel, region.len());
        let arg = |id: Id| self.values[id][usize::from(region.terms.is_some())];
        let room = Room {
            values: out,
            staging: self.register(self.compiled.registers.staging),
        };
        let Node { op, compute } = self.node(id);
        // SAFETY: each input has `len` values of its type, and `out` is none of their registers.
        unsafe {
            macro_rules! values {
                ($id:expr, $type:ty) => {
                    from_raw_parts(arg($id).cast::<$type>(), len)
                };
            }
            macro_rules! out {
                ($type:ty) => {
                    from_raw_parts_mut(out.cast::<$type>(), len)
                };
            }
            match op {
                Op::LoadUnless(_, scalar) if with_compute!(compute, T => values!(scalar, T)[0] == T::ZERO) =>
                {
                    out.write_bytes(0, len * compute.dtype().size());
                }
                Op::Load(operand) | Op::LoadUnless(operand, _) | Op::Gather(operand, _) => {
                    let further = matches!(op, Op::Gather(..)).then(|| arg(op.args()[0]).cast());
                    return load(
                        kernel.operand(operand),
                        self.buffer(operand),
                        region,
                        further,
                        room,
                    );
                }
                Op::Position(operand) => {
                    with_compute!(compute, T => region.stretches(kernel.operand(operand), |it| {
                        for (value, nth) in out!(T)[it.index..][..it.len].iter_mut().zip(0..) {
                            *value = (it.position + nth * it.stride) as T;
                        }
                    }))
                }
                Op::Scalar(number) => {
                    let earlier = kernel
                        .program
                        .scalars()
                        .take_while(|it| it.0 != number)
                        .count();
                    with_compute!(compute, T => out!(T).fill(self.group.value(kernel.buffers + earlier)));
                }
                Op::Constant(value) => {
                    with_compute!(compute, T => out!(T).fill(bytemuck::pod_read_unaligned(value.as_bytes())))
                }
                Op::Apply(function, args) => with_compute!(self.node(args[0]).compute, T => {
                    T::apply::<V>(function, args.map(|it| values!(it, T)), out, len)
                }),
                Op::Select([condition, then, otherwise]) => with_compute!(compute, T => {
                    let choices = values!(then, T).iter().zip(values!(otherwise, T));
                    for ((out, &holds), (&then, &otherwise)) in out!(T).iter_mut().zip(values!(condition, i32)).zip(choices) {
                        *out = if holds != 0 { then } else { otherwise };
                    }
                }),
                Op::Convert(from) => with_compute!(self.node(from).compute, From => {
                    with_compute!(compute, To => convert(arg(from), out, len, |value: From| value as To))
                }),
                Op::Reduce(..) | Op::ArgMax(_) => unreachable!("a pass completes its reductions"),
            }
        }
        out
    }

    /// Repeats each row's value of a node for all of the row's terms in `region`, and so in any tile
    /// of these rows: a tile has fewer terms only if it has one row, or its rows are innermost.
    ///
    /// # Safety
    ///
    /// As for [`evaluate`](Self::evaluate).
    unsafe fn spread(&mut self, (id, register): Placed, region: &Region) {
        let (rows, from, to) = (
            region.rows.len(),
            self.values[id][0],
            self.register(register),
        );
        // SAFETY: the node has a value for each row, and the register is another, with room for a tile.
        with_bits!(self.node(id).compute.dtype().size(), Bits => unsafe {
            let from = from_raw_parts(from.cast::<Bits>(), rows);
            let to = from_raw_parts_mut(to.cast::<Bits>(), region.len());
            V::enter(#[inline(always)] || match region.along_terms {
                true => (to.chunks_exact_mut(region.len() / rows).zip(from)).for_each(|(to, &from)| to.fill(from)),
                false => to.chunks_exact_mut(rows).for_each(|to| to.copy_from_slice(from)),
            });
        });
        self.values[id][1] = to;
    }

    /// The register of a reduction's result, and that of its partial results.
    fn state(&self, register: usize) -> [*mut u8; 2] {
        [self.register(register), self.register(register + 1)]
    }

    /// # Safety
    ///
    /// A register must hold `rows` values.
    unsafe fn start(&mut self, (id, register): Placed, rows: usize) {
        let ([result, partial], op) = (self.state(register), self.node(id).op);
        // SAFETY: both registers have room for `rows` values of any type.
        with_compute!(self.node(op.args()[0]).compute, T => unsafe {
            match op {
                Op::Reduce(reducer, _) => from_raw_parts_mut(partial.cast(), rows).fill(T::identity(reducer).widened()),
                _ => {
                    from_raw_parts_mut(partial.cast(), rows).fill(T::identity(Reducer::Max));
                    from_raw_parts_mut(result.cast(), rows).fill(i32::MAX);
                }
            }
        });
    }

    /// # Safety
    ///
    /// As for [`evaluate`](Self::evaluate), and the reduction must have been started.
    unsafe fn accumulate(&mut self, (id, register): Placed, region: &Region) {
        let ([result, partial], op) = (self.state(register), self.node(id).op);
        let terms = |nth: usize| self.values[op.args()[nth]][1];
        // SAFETY: the inputs have a value for each term, and the state one for each row.
        with_compute!(self.node(op.args()[0]).compute, T => unsafe {
            V::enter(#[inline(always)] || match op {
                Op::Reduce(reducer, _) => accumulate::<T>(reducer, region, terms(0), partial),
                _ => rank::<T>(region, [terms(0), terms(1)], [partial, result]),
            })
        });
    }

    /// # Safety
    ///
    /// The reduction must have been started for `rows`.
    unsafe fn finish(&mut self, (id, register): Placed, rows: usize) {
        let ([result, partial], Node { op, compute }) = (self.state(register), self.node(id));
        if let Op::Reduce(..) = op {
            // SAFETY: `start` has written a total for each row.
            with_compute!(compute, T => unsafe { convert(partial, result, rows, T::narrowed) });
        }
        self.values[id][0] = result;
    }

    /// # Safety
    ///
    /// As for [`evaluate`](Self::evaluate), and nothing else may touch these outputs.
    unsafe fn store(&self, region: &Region, further: usize) {
        let (kernel, staging) = (
            &self.compiled.kernel,
            self.register(self.compiled.registers.staging),
        );
        let values = |id: Id| self.values[id][usize::from(region.terms.is_some())];
        let mut stores = kernel.program.stores.iter();
        while let Some(&(operand, id)) = stores.next() {
            let strided = kernel.operand(operand);
            let buffer = self
                .buffer(operand)
                .wrapping_add(further * strided.dtype.size());
            let second = strided.leads_pair.then(|| stores.next()).flatten();
            // SAFETY: `new` vouches for the instructions and the operands, and the caller for the region.
            unsafe {
                V::enter(
                    #[inline(always)]
                    || match second {
                        Some(second) => {
                            store_pairs(strided, buffer, region, [id, second.1].map(values))
                        }
                        None => store::<V>(
                            strided,
                            buffer,
                            region,
                            values(id),
                            staging,
                            kernel.uncached,
                        ),
                    },
                )
            };
        }
    }
}
