//! Turns a node, and all below it that one kernel can compute, into a form.
//!
//! The kernel has a loop for each axis of its output. A reduction joins it if it has one value for each
//! index of the kept loops: its terms then run along the other loops of the output, as a softmax's do,
//! or along new ones. A product joins it as its only reduction. Any other is stored by a kernel of its own.

use std::collections::HashMap;
use std::sync::Arc;

use crosskern_core::{Compute, DType, DeviceInfo, Precision, Slot};
use crosskern_kernels::program::{Function, Id, Op, Program, Reducer};
use smallvec::{SmallVec, smallvec};

use super::build::I32_INDICES;
use super::conversion::{cast, converted, with_constant, wrapped};
use super::graph::{Graph, Item};
use super::node::{Kind, Product, Reduction, Targets};
use super::random;
use crate::Layout;
use crate::form::{A, Axis, B, C, Form, Home, Obstacle, Operand, WALKS};

/// A longer program is cut in two, which bounds the depth of recursion and a compiler's time.
const MOST_NODES: usize = 640;

/// Elements in memory.
#[derive(Clone)]
pub(super) struct Memory {
    pub home: Home,
    pub dtype: DType,
    pub layout: Layout,
}

/// Where the value of each item comes from.
pub(super) struct Sources {
    /// The memory that it is read from, if it is an array or has to be stored.
    pub memory: Vec<Option<Memory>>,
    /// The number of each of the job's scalars.
    pub scalars: Vec<Option<usize>>,
}

/// One operand of the kernel.
#[derive(Clone, PartialEq)]
pub(super) struct Access {
    /// The item that it reads; none for the output, or for a position.
    pub item: Option<usize>,
    pub operand: Operand,
    /// The loops along which it moves, in ascending order, each with its stride.
    pub strides: SmallVec<[(u8, isize); 4]>,
}

/// What the lowering of one kernel has found.
pub(super) struct Lowered {
    pub form: Form,
    pub accesses: Vec<Access>,
    /// The reductions that it computes, or its product.
    pub reductions: Vec<usize>,
    pub precision: Precision,
}

/// Why a kernel cannot compute all that was asked.
pub(super) enum Refusal {
    /// These items must be stored first.
    Store(Vec<usize>),
    Obstacle(Obstacle),
}

struct Lowering<'a> {
    info: &'a DeviceInfo,
    graph: &'a Graph<'a>,
    sources: &'a Sources,
    /// The item that is computed here although it has memory, since this kernel fills that.
    own: Option<usize>,
    root: usize,
    program: Program,
    scalars: Vec<Slot>,
    accesses: Vec<Access>,
    /// The size of each loop. Those of the output come first.
    loops: Vec<usize>,
    reduced: Option<SmallVec<[u8; 4]>>,
    reductions: Vec<usize>,
    product: Option<&'a Product>,
    names: Vec<&'static str>,
    known: HashMap<(usize, Targets), Id>,
    to_store: Vec<usize>,
}

/// The form that writes item `root` to `output`, to whose shape it broadcasts. With `is_own`, that is
/// the item's own memory.
pub(super) fn lower(
    (info, graph, sources): (&DeviceInfo, &Graph<'_>, &Sources),
    (root, is_own): (usize, bool),
    output: &Memory,
) -> Result<Lowered, Refusal> {
    let absent = |walk| Access {
        item: None,
        operand: Operand::new(walk, Home::Nowhere, output.dtype, 0),
        strides: smallvec![],
    };
    let shape = output.layout.shape();
    let all =
        Targets::from_iter((0..shape.len()).map(|axis| (shape[axis] != 1).then_some(axis as u8)));
    let mut lowering = Lowering {
        info,
        graph,
        sources,
        own: is_own.then_some(root),
        root,
        program: Program::default(),
        scalars: Vec::new(),
        accesses: vec![absent(A), absent(B), access(None, output, &all)],
        loops: shape.into(),
        reduced: None,
        reductions: Vec::new(),
        product: None,
        names: Vec::new(),
        known: HashMap::new(),
        to_store: Vec::new(),
    };
    let value = lowering.broadcast(root, &all);
    if !lowering.to_store.is_empty() {
        return Err(Refusal::Store(lowering.to_store));
    }
    value
        .and_then(|value| lowering.finish(value))
        .map_err(Refusal::Obstacle)
}

/// The operand that reads `memory` with its axes along the loops `along`.
fn access(item: Option<usize>, memory: &Memory, along: &[Option<u8>]) -> Access {
    let mut strides = SmallVec::<[(u8, isize); 4]>::new();
    for (&along, &stride) in along.iter().zip(memory.layout.strides()) {
        match (along, strides.iter_mut().find(|it| Some(it.0) == along)) {
            (_, Some(diagonal)) => diagonal.1 += stride,
            (Some(along), None) => strides.push((along, stride)),
            (None, None) => {}
        }
    }
    strides.retain(|it| it.1 != 0);
    strides.sort_unstable();
    let operand = Operand::new(C, memory.home, memory.dtype, memory.layout.offset());
    Access {
        item,
        operand,
        strides,
    }
}

/// The loops of an argument's axes, which lie along `targets` among axes with the loops `along`.
fn through(targets: &[Option<u8>], along: &[Option<u8>]) -> Targets {
    targets
        .iter()
        .map(|target| along[usize::from((*target)?)])
        .collect()
}

impl<'a> Lowering<'a> {
    fn item(&self, item: usize) -> &'a Item<'a> {
        &self.graph.items[item]
    }

    /// The value of `item`, whose axes line up with the last of `along`.
    fn broadcast(&mut self, item: usize, along: &[Option<u8>]) -> Result<Id, Obstacle> {
        let shape = &self.item(item).node.shape;
        let own = along[along.len() - shape.len()..].iter().zip(shape);
        self.value(
            item,
            own.map(|(along, &size)| along.filter(|_| size != 1))
                .collect(),
        )
    }

    /// The value of `item` with its axes along these loops.
    fn value(&mut self, item: usize, along: Targets) -> Result<Id, Obstacle> {
        let key = (item, along);
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        if self.program.nodes.len().max(self.known.len() / 4) > MOST_NODES {
            return Err(Obstacle::Size);
        }
        let (node, along) = (self.item(item).node, &key.1[..]);
        let compute = node.dtype.compute();
        let value = match &self.sources.memory[item] {
            Some(memory) if self.own != Some(item) => {
                let operand = self.operand(access(Some(item), memory, along));
                self.program.push(Op::Load(operand), compute)
            }
            _ => {
                let value = self.computed(item, along)?;
                let name = node.kind.name().filter(|name| !self.names.contains(name));
                self.names.extend(name);
                value
            }
        };
        self.known.insert(key, value);
        Ok(value)
    }

    fn operand(&mut self, access: Access) -> usize {
        let known = self
            .accesses
            .iter()
            .skip(C + 1)
            .position(|it| *it == access);
        known.map_or_else(
            || {
                self.accesses.push(access);
                self.accesses.len() - 1
            },
            |known| C + 1 + known,
        )
    }

    fn scalar(&mut self, slot: Slot, compute: Compute) -> Id {
        self.scalars.push(slot);
        self.program
            .push(Op::Scalar(self.scalars.len() - 1), compute)
    }

    /// A number that follows from sizes or strides, and so must stay out of the kernel's text.
    fn size(&mut self, value: i64, compute: Compute) -> Id {
        self.scalar(
            Slot::Value(compute.scalar(value.into()).as_bytes().into()),
            compute,
        )
    }

    /// The row-major position among the indices of the loops `along`.
    fn position(&mut self, along: impl DoubleEndedIterator<Item = u8>, compute: Compute) -> Id {
        let (mut strides, mut stride) = (SmallVec::new(), 1);
        for along in along.rev() {
            strides.push((along, stride));
            stride *= self.loops[usize::from(along)] as isize;
        }
        strides.sort_unstable();
        let operand = Operand::new(C, Home::Nowhere, compute.dtype(), 0);
        let operand = self.operand(Access {
            item: None,
            operand,
            strides,
        });
        self.program.push(Op::Position(operand), compute)
    }

    fn computed(&mut self, number: usize, along: &[Option<u8>]) -> Result<Id, Obstacle> {
        let item = self.item(number);
        let (dtype, compute) = (item.node.dtype, item.node.dtype.compute());
        match &item.node.kind {
            Kind::Axes(targets) => return self.value(item.arg(0), through(targets, along)),
            Kind::Reduce(reduction, axes) => return self.reduce(number, *reduction, *axes, along),
            Kind::Product(product) => return Ok(self.product(number, product, along)),
            Kind::Take(axis) => return self.take(item, *axis, along),
            _ => {}
        }
        let mut args = [0; 4];
        for (nth, value) in args.iter_mut().enumerate().take(item.args.len()) {
            *value = self.broadcast(item.arg(nth), along)?;
        }
        let program = &mut self.program;
        Ok(match item.node.kind {
            Kind::Scalar => {
                let scalar = self.sources.scalars[number].expect("each scalar has its number");
                self.scalar(Slot::Scalar(scalar), compute)
            }
            Kind::Index => {
                let is_wide = item.node.shape[0] > I32_INDICES;
                let counted = if is_wide { Compute::I64 } else { Compute::I32 };
                let index = self.position(along[0].into_iter(), counted);
                converted(&mut self.program, index, compute)
            }
            Kind::Apply(function) => {
                let value = program.apply(function, &args[..item.args.len()]);
                wrapped(program, value, dtype)
            }
            Kind::Not => {
                let ones = dtype.range().map_or(0, |range| range.start() | range.end());
                with_constant(program, Function::Xor, args[0], ones)
            }
            Kind::Select => program.select(args[0], args[1], args[2]),
            Kind::Cast => {
                let is_stored = number == self.root && self.accesses[C].operand.dtype == dtype;
                cast(program, args[0], dtype, is_stored)
            }
            Kind::Random(distribution) => random::number(program, distribution, dtype, args),
            Kind::Stored(_) => args[0],
            _ => unreachable!("an array has memory, and the other kinds have returned"),
        })
    }

    /// Notes that `item` needs a kernel of its own, and gives a stand-in for the rest of this attempt.
    fn store(&mut self, item: usize) -> Id {
        self.to_store.push(item);
        self.program
            .constant(self.item(item).node.dtype.compute(), 0)
    }

    /// The loops for terms of these `sizes`, if a value along `along` can be a reduction of this kernel.
    fn term_loops(&mut self, sizes: &[usize], along: &[Option<u8>]) -> Option<SmallVec<[u8; 4]>> {
        let is_free = |&it: &u8| self.loops[usize::from(it)] != 1 && !along.contains(&Some(it));
        let mut free = SmallVec::from_iter((0..self.loops.len() as u8).filter(is_free));
        if free.is_empty() && self.reduced.is_none() {
            free.extend((self.loops.len()..).take(sizes.len()).map(|it| it as u8));
            self.loops.extend(sizes);
        }
        let fits = free
            .iter()
            .map(|&it| &self.loops[usize::from(it)])
            .eq(sizes);
        (fits && *self.reduced.get_or_insert_with(|| free.clone()) == free).then_some(free)
    }

    fn reduce(
        &mut self,
        number: usize,
        reduction: Reduction,
        axes: u64,
        along: &[Option<u8>],
    ) -> Result<Id, Obstacle> {
        let arg = self.item(number).arg(0);
        let (shape, dtype) = (&self.item(arg).node.shape, self.item(arg).node.dtype);
        let axes = Vec::from_iter(
            (0..shape.len()).filter(|&axis| axes >> axis & 1 == 1 && shape[axis] != 1),
        );
        let sizes = Vec::from_iter(axes.iter().map(|&axis| shape[axis]));
        let (compute, count) = (dtype.compute(), sizes.iter().product::<usize>());
        let value = match (count, reduction) {
            (0, _) | (1, Reduction::ArgMax | Reduction::ArgMin) => self
                .program
                .constant(self.item(number).node.dtype.compute(), 0),
            (1, _) => return self.value(arg, along.into()),
            _ => {
                let Some(loops) = self
                    .product
                    .is_none()
                    .then(|| self.term_loops(&sizes, along))
                    .flatten()
                else {
                    return Ok(self.store(number));
                };
                self.reductions.push(number);
                let mut along = Targets::from_slice(along);
                axes.iter()
                    .zip(&loops)
                    .for_each(|(&axis, &it)| along[axis] = Some(it));
                let term = self.value(arg, along)?;
                self.reduction(reduction, term, dtype, &loops)
            }
        };
        if reduction != Reduction::Mean {
            return Ok(value);
        }
        let count = self.size(count as i64, compute);
        Ok(self.program.apply(Function::Div, &[value, count]))
    }

    fn reduction(&mut self, reduction: Reduction, term: Id, dtype: DType, loops: &[u8]) -> Id {
        let ranked = match reduction {
            Reduction::Sum | Reduction::Mean => {
                let sum = self.program.sum(term, dtype);
                return wrapped(&mut self.program, sum, dtype);
            }
            Reduction::Max => {
                return self
                    .program
                    .push(Op::Reduce(Reducer::Max, term), dtype.compute());
            }
            Reduction::Min => {
                return self
                    .program
                    .push(Op::Reduce(Reducer::Min, term), dtype.compute());
            }
            Reduction::ArgMax => term,
            Reduction::ArgMin if dtype.is_float() => self.program.apply(Function::Neg, &[term]),
            Reduction::ArgMin => with_constant(&mut self.program, Function::Xor, term, -1),
        };
        let position = self.position(loops.iter().copied(), Compute::I32);
        self.program
            .push(Op::ArgMax([ranked, position]), Compute::I32)
    }

    fn memory(&self, item: usize) -> &'a Memory {
        self.sources.memory[item]
            .as_ref()
            .expect("products and tables read arrays and stored values")
    }

    fn product(&mut self, number: usize, product: &'a Product, along: &[Option<u8>]) -> Id {
        let (item, dtype) = (self.item(number), self.item(number).node.dtype);
        if product.summed.contains(&0) {
            return self.program.constant(dtype.compute(), 0);
        }
        let is_covered = |it: usize| self.loops[it] == 1 || along.contains(&Some(it as u8));
        // The hand-written kernels store the type that they sum in, or round it.
        let can_store =
            !dtype.is_float() || dtype.compute() == self.accesses[C].operand.dtype.compute();
        let joins = can_store && self.reduced.is_none() && (0..self.loops.len()).all(is_covered);
        let Some(loops) = joins
            .then(|| self.term_loops(&product.summed, along))
            .flatten()
        else {
            return self.store(number);
        };
        let all = Targets::from_iter(along.iter().copied().chain(loops.into_iter().map(Some)));
        for input in [A, B] {
            let (arg, along) = (item.arg(input), through(&product.targets[input], &all));
            self.accesses[input] = access(Some(arg), self.memory(arg), &along);
        }
        self.product = Some(product);
        self.reductions.push(number);
        let sum = self.program.sum_of_products(dtype, 2);
        wrapped(&mut self.program, sum, dtype)
    }

    /// A table that one binding or 32-bit offsets cannot cover is read in parts, of which one is chosen.
    fn take(&mut self, item: &Item<'_>, axis: usize, along: &[Option<u8>]) -> Result<Id, Obstacle> {
        let (table, indices) = (self.memory(item.arg(0)), self.item(item.arg(1)).node);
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
        let index = self.value(item.arg(1), along[axis..after].into())?;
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

    /// Gives each operand its walk. Views of one array with equal strides share one. Other operands do so
    /// only if they must, since their strides can be equal by chance, and the kernel's text would follow.
    fn assign_walks(&mut self) -> Result<(), Obstacle> {
        for shares_freely in [false, true] {
            let mut walks = C + 1;
            for nth in 0..self.accesses.len() {
                let own = &self.accesses[nth];
                let is_like = |it: &&Access| {
                    it.strides == own.strides
                        && (shares_freely || it.operand.home == own.operand.home)
                };
                let shared = self.accesses[..nth]
                    .iter()
                    .skip(C + 1)
                    .find(is_like)
                    .map(|it| it.operand.walk);
                self.accesses[nth].operand.walk = if nth <= C {
                    nth
                } else {
                    shared.unwrap_or(walks)
                };
                walks = walks.max(self.accesses[nth].operand.walk + 1);
            }
            if walks <= WALKS {
                return Ok(());
            }
        }
        Err(Obstacle::Size)
    }

    /// The first few of the user's operations.
    fn label(&self) -> Arc<str> {
        const SHOWN: usize = 10;
        match self.names.len() {
            0 => "copy".into(),
            1..=SHOWN => self.names.join(", ").into(),
            count => format!(
                "{} and {} more",
                self.names[..SHOWN].join(", "),
                count - SHOWN
            )
            .into(),
        }
    }

    fn finish(mut self, value: Id) -> Result<Lowered, Obstacle> {
        self.assign_walks()?;
        let dtype = self.accesses[C].operand.dtype;
        let mut form = Form::of_axes(dtype, if self.product.is_some() { 2 } else { 0 }, []);
        form.operands = self.accesses.iter().map(|it| it.operand).collect();
        form.set_types(form.types());
        for (along, &size) in self.loops.iter().enumerate().filter(|it| *it.1 > 1) {
            let mut axis = Axis::new(size, [0; 3]);
            for Access {
                operand, strides, ..
            } in &self.accesses
            {
                let own = strides.iter().find(|it| usize::from(it.0) == along);
                axis.strides[operand.walk] = own.map_or(0, |it| it.1);
            }
            form.insert(
                axis,
                self.reduced
                    .as_ref()
                    .is_some_and(|it| it.contains(&(along as u8))),
            );
        }
        form.tidy();
        if self.product.is_some() && self.program.nodes[value].op.is_reduction() {
            form = form.bare_product(2);
        } else {
            form.program = Arc::new(self.program.extract(&[(C, value)], |_, _| None));
            (form.label, form.is_plain) = (Some(self.label()), false);
            form.scalars = self.scalars.into();
        }
        Ok(Lowered {
            precision: self
                .product
                .map_or(Precision::Full, |product| product.precision),
            accesses: self.accesses,
            reductions: self.reductions,
            form,
        })
    }
}
