//! Turns a node, and all below it that one kernel can compute, into a form.
//!
//! The kernel has a loop for each axis of its output. A reduction joins it if it has one value for each
//! index of the kept loops: its terms then run along the other loops of the output, as a softmax's do,
//! or along new ones. A product joins it as its only reduction. Any other is stored by a kernel of its own.
//! A complex value is two nodes of the program, and a complex array two operands.

mod finish;
mod take;

use std::collections::HashMap;

use crosskern_core::{Compute, DType, DeviceInfo, Precision, Slot};
use crosskern_kernels::program::{Function, Id, Op, Program, Reducer};
use smallvec::{SmallVec, smallvec};

use super::build::I32_INDICES;
use super::conversion::{cast, converted, with_constant, wrapped};
use super::graph::{Graph, Item};
use super::node::{Kind, Product, Reduction, Side, Targets};
use super::random;
use crate::Layout;
use crate::complex::{self, Pair};
use crate::form::{A, B, C, Form, Home, Obstacle, Operand};

/// A longer program is cut in two, which bounds the depth of recursion and a compiler's time.
const MOST_NODES: usize = 640;

/// Elements in memory.
#[derive(Clone)]
pub(super) struct Memory {
    pub home: Home,
    pub dtype: DType,
    pub layout: Layout,
    pub is_conjugated: bool,
}

impl Memory {
    /// The real parts of complex elements, or with `part` 1 the imaginary ones, as memory holds them.
    fn part(&self, part: usize) -> Self {
        Self {
            home: self.home,
            dtype: self.dtype.real(),
            layout: self.layout.of_part(part),
            is_conjugated: false,
        }
    }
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
    known: HashMap<(usize, Targets), Pair>,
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
    lowering.finish(value.map_err(Refusal::Obstacle)?, output, &all)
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
    let operand = Operand {
        is_conjugated: memory.is_conjugated,
        ..Operand::new(C, memory.home, memory.dtype, memory.layout.offset())
    };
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

/// The value of a node that touches no memory, and whose result in `dtype` or whose `args` are complex.
fn of_complex_numbers(program: &mut Program, kind: &Kind, dtype: DType, args: [Pair; 4]) -> Pair {
    let [first, second, third, _] = args;
    match *kind {
        Kind::Apply(function) => {
            complex::apply(program, function, [first, args[function.inputs() - 1]])
        }
        Kind::Select => {
            let choices = [second, third].map(|it| it.both(program));
            let [re, im] =
                [0, 1].map(|part| program.select(first.re, choices[0][part], choices[1][part]));
            Pair::new(re, im)
        }
        Kind::Cast if dtype == DType::Bool => {
            let zero = program.constant(program.nodes[first.re].compute, 0);
            complex::apply(program, Function::NotEqual, [first, Pair::real(zero)])
        }
        Kind::Cast => first.map(|part| cast(program, part, dtype.real(), false)),
        Kind::Complex => Pair::new(first.re, second.re),
        Kind::Side(Side::Real) => Pair::real(first.re),
        Kind::Side(Side::Imag) => Pair::real(first.both(program)[1]),
        Kind::Side(Side::Angle) => Pair::real(complex::angle(program, first)),
        Kind::Side(Side::Conj) => first.conjugated_if(program, true),
        Kind::Stored(_) => first,
        _ => unreachable!("{kind:?} is checked to take no complex number"),
    }
}

impl<'a> Lowering<'a> {
    fn item(&self, item: usize) -> &'a Item<'a> {
        &self.graph.items[item]
    }

    /// The value of `item`, whose axes line up with the last of `along`.
    fn broadcast(&mut self, item: usize, along: &[Option<u8>]) -> Result<Pair, Obstacle> {
        let shape = &self.item(item).node.shape;
        let own = along[along.len() - shape.len()..].iter().zip(shape);
        self.value(
            item,
            own.map(|(along, &size)| along.filter(|_| size != 1))
                .collect(),
        )
    }

    /// The value of `item` with its axes along these loops.
    fn value(&mut self, item: usize, along: Targets) -> Result<Pair, Obstacle> {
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
            Some(memory) if self.own != Some(item) => self.read(memory, |lowering, memory| {
                let operand = lowering.operand(access(Some(item), memory, along));
                Ok(lowering.program.push(Op::Load(operand), compute))
            })?,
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

    /// The element of `memory`, of which `load` reads a real number.
    fn read(
        &mut self,
        memory: &Memory,
        mut load: impl FnMut(&mut Self, &Memory) -> Result<Id, Obstacle>,
    ) -> Result<Pair, Obstacle> {
        if !memory.dtype.is_complex() {
            return load(self, memory).map(Pair::real);
        }
        let value = Pair::new(load(self, &memory.part(0))?, load(self, &memory.part(1))?);
        Ok(value.conjugated_if(&mut self.program, memory.is_conjugated))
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

    fn computed(&mut self, number: usize, along: &[Option<u8>]) -> Result<Pair, Obstacle> {
        let item = self.item(number);
        let (dtype, compute) = (item.node.dtype, item.node.dtype.compute());
        match &item.node.kind {
            Kind::Axes(targets) => return self.value(item.arg(0), through(targets, along)),
            Kind::Reduce(reduction, axes) => return self.reduce(number, *reduction, *axes, along),
            Kind::Product(product) => return Ok(self.product(number, product, along)),
            Kind::Take(axis) => return self.take(item, *axis, along),
            _ => {}
        }
        let mut args = [Pair::real(0); 4];
        for (nth, value) in args.iter_mut().enumerate().take(item.args.len()) {
            *value = self.broadcast(item.arg(nth), along)?;
        }
        let program = &mut self.program;
        if dtype.is_complex() || item.node.args().iter().any(|it| it.dtype().is_complex()) {
            return Ok(of_complex_numbers(program, &item.node.kind, dtype, args));
        }
        let args = args.map(|it| it.re);
        Ok(Pair::real(match item.node.kind {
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
        }))
    }

    /// Notes that `item` needs a kernel of its own, and gives a stand-in for the rest of this attempt.
    fn store(&mut self, item: usize) -> Pair {
        self.to_store.push(item);
        self.zero(item)
    }

    /// A 0 of the type of `item`.
    fn zero(&mut self, item: usize) -> Pair {
        Pair::real(
            self.program
                .constant(self.item(item).node.dtype.compute(), 0),
        )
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
    ) -> Result<Pair, Obstacle> {
        let arg = self.item(number).arg(0);
        let (shape, dtype) = (&self.item(arg).node.shape, self.item(arg).node.dtype);
        let axes = Vec::from_iter(
            (0..shape.len()).filter(|&axis| axes >> axis & 1 == 1 && shape[axis] != 1),
        );
        let sizes = Vec::from_iter(axes.iter().map(|&axis| shape[axis]));
        let (compute, count) = (dtype.compute(), sizes.iter().product::<usize>());
        let value = match (count, reduction) {
            (0, _) | (1, Reduction::ArgMax | Reduction::ArgMin) => {
                // Both parts of an empty mean are NaN.
                let zero = self.zero(number).re;
                Pair {
                    re: zero,
                    im: dtype.is_complex().then_some(zero),
                }
            }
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
                term.map(|part| self.reduction(reduction, part, dtype, &loops))
            }
        };
        if reduction != Reduction::Mean {
            return Ok(value);
        }
        let count = self.size(count as i64, compute);
        Ok(value.over(&mut self.program, Pair::real(count)))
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

    fn product(&mut self, number: usize, product: &'a Product, along: &[Option<u8>]) -> Pair {
        let (item, dtype) = (self.item(number), self.item(number).node.dtype);
        if product.summed.contains(&0) {
            return self.zero(number);
        }
        let is_covered = |it: usize| self.loops[it] == 1 || along.contains(&Some(it as u8));
        // The hand-written kernels store the type that they sum in, or round it.
        let output = self.accesses[C].operand.dtype;
        let can_store = match dtype.is_complex() || output.is_complex() {
            true => dtype == output,
            false => !dtype.is_float() || dtype.compute() == output.compute(),
        };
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
        if dtype.is_complex() {
            return self.complex_product();
        }
        let sum = self.program.sum_of_products(dtype, 2);
        Pair::real(wrapped(&mut self.program, sum, dtype))
    }
}
