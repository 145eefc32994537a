//! Makes random formulas, from the result down to the operands.

use crosskern_core::{DType, Number, Precision, Result};
use crosskern_ops::{Array, Function, Reduction};

use super::formula::Formula;
use super::placed::{Placed, integers};
use super::reference::functions;
use super::series::scaled;
use super::trial::Trial;
use crate::conformance::problems::View;
use crate::conformance::session::Session;
use crate::dice::Dice;
use crate::rig::random;

/// A product has at most this many times as many terms as an array has elements.
const TERMS_PER_ELEMENT: usize = 16;

/// What the formulas of a case are like.
#[derive(Clone, Copy)]
pub(super) struct Mix {
    /// Each formula takes a few of these as the sizes of its axes, so that equal sizes are common.
    pub sizes: &'static [usize],
    /// The most elements of any value.
    pub elements: usize,
    /// The most operations above each other, in each of the parts.
    pub depth: usize,
    /// The most parts, which a chain of operations joins.
    pub parts: usize,
}

struct Generator<'s> {
    s: &'s Session<'s>,
    dice: Dice,
    placed: Placed<'s>,
    sizes: [usize; 4],
    elements: usize,
    dtypes: [DType; 3],
    /// The views that formulas read, and the formulas so far. Both are used again.
    views: Vec<Array>,
    made: Vec<Formula>,
}

/// The trial that `seed` stands for.
pub(super) fn trial<'s>(s: &'s Session<'s>, mix: Mix, seed: usize) -> Result<Trial<'s>> {
    let (mut dice, mut dtypes) = (Dice::numbered(seed), s.dtypes());
    // Floats have the most functions and kernels.
    dtypes.extend(s.dtypes().into_iter().filter(|it| it.is_float()));
    let mut it = Generator {
        sizes: [(); 4].map(|()| dice.pick(mix.sizes)),
        dtypes: [(); 3].map(|()| dice.pick(&dtypes)),
        elements: mix.elements,
        placed: Placed::new(s),
        views: Vec::new(),
        made: Vec::new(),
        dice,
        s,
    };
    let (dtype, mut shape) = (it.dtypes[0], Vec::new());
    for _ in 0..it
        .dice
        .pick(&[0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 6])
    {
        let size = it.size_beside(&shape);
        shape.insert(it.dice.below(shape.len() + 1), size);
    }
    let is_in_place = it.dice.one_in(3);
    if is_in_place {
        it.input(dtype, &shape)?;
    }
    let own = if it.dice.one_in(10) {
        it.narrowed(&shape)
    } else {
        shape.clone()
    };
    let depth = 1 + it.dice.below(mix.depth).max(it.dice.below(mix.depth));
    let mut formula = it.formula(dtype, &own, depth)?;
    for _ in 0..it.dice.below(mix.parts) {
        let part = it.partner(dtype, &own, depth - 1)?;
        formula = it.joined(&formula, &part)?;
    }
    let shared = match is_in_place {
        true if it.dice.one_in(2) => it.known_view(dtype, &shape),
        true => it.window(dtype, &shape)?,
        false => None,
    };
    let output = match shared.filter(|view| !view.layout().strides().contains(&0)) {
        Some(view) => view,
        None => {
            let view = it.view();
            it.placed.output(dtype, &shape, view)?
        }
    };
    Ok(Trial {
        name: format!("seed {seed}"),
        placed: it.placed,
        formula,
        output,
    })
}

fn len(shape: &[usize]) -> usize {
    shape.iter().map(|&size| size.max(1)).product()
}

impl Generator<'_> {
    /// The size of one more axis.
    fn size_beside(&mut self, shape: &[usize]) -> usize {
        self.size_up_to(self.elements / len(shape))
    }

    fn size_up_to(&mut self, most: usize) -> usize {
        let fitting = self
            .sizes
            .into_iter()
            .filter(|&size| size <= most)
            .collect();
        self.any(fitting).unwrap_or(most.clamp(1, 3))
    }

    fn any<T>(&mut self, mut choices: Vec<T>) -> Option<T> {
        (!choices.is_empty()).then(|| choices.swap_remove(self.dice.below(choices.len())))
    }

    fn dtype(&mut self) -> DType {
        self.dice.pick(&self.dtypes)
    }

    fn view(&mut self) -> View {
        let offset = View::Offset(self.dice.below(300));
        let other = self.dice.pick(&View::WRITABLE);
        self.dice
            .pick(&[View::Dense, View::Dense, offset, other, other])
    }

    /// A shape that broadcasts to `shape`.
    fn narrowed(&mut self, shape: &[usize]) -> Vec<usize> {
        let dropped = self.dice.below(shape.len() + 1) * self.dice.below(2);
        let sizes = shape[dropped..].iter();
        sizes
            .map(|&size| self.dice.pick(&[size, size, 1]))
            .collect()
    }

    fn known_view(&mut self, dtype: DType, shape: &[usize]) -> Option<Array> {
        let fits = |view: &&Array| view.dtype() == dtype && view.shape() == shape;
        self.any(self.views.iter().filter(fits).cloned().collect())
    }

    /// A part of an operand, perhaps transposed or flipped.
    fn window(&mut self, dtype: DType, shape: &[usize]) -> Result<Option<Array>> {
        let is_turned = self.dice.one_in(5);
        let wholes = self.placed.arrays().filter(|it| it.dtype() == dtype);
        let wholes = wholes.map(|it| {
            if is_turned {
                it.transpose()
            } else {
                it.clone()
            }
        });
        let holds = |it: &Array| {
            it.shape().len() == shape.len() && it.shape().iter().zip(shape).all(|(a, b)| a >= b)
        };
        let Some(whole) = self.any(wholes.filter(holds).collect()) else {
            return Ok(None);
        };
        let mut layout = whole.layout().clone();
        for (axis, &size) in shape.iter().enumerate() {
            let start = self.dice.below(whole.shape()[axis] - size + 1);
            layout = layout.slice(axis, start..start + size, 1)?;
            if self.dice.one_in(10) {
                layout = layout.flip(axis)?;
            }
        }
        whole.view(layout).map(Some)
    }

    /// Most floats have few digits, so that their sums and products are exact.
    fn operand(&mut self, dtype: DType, shape: &[usize]) -> Result<Array> {
        let (stream, kind) = (self.dice.below(1 << 30) as u64, self.dice.below(6));
        let bits = |index: usize| random(stream, index as u64).cast_signed();
        let value = |index: usize| match (dtype.is_float(), kind) {
            (true, 0) => Number::Float(scaled(bits(index) as f64, -61)),
            (true, 1) => Number::Float((17 + integers(stream, 16)(index)) as f64 / 8.0),
            (true, _) => Number::Float(integers(stream, 12)(index) as f64 / 4.0),
            (false, 0) => Number::Integer(bits(index)),
            (false, _) => Number::Integer(integers(stream, 9)(index)),
        };
        let view = if self.dice.one_in(12) {
            View::Repeated
        } else {
            self.view()
        };
        self.placed.array(dtype, shape, view, value)
    }

    fn input(&mut self, dtype: DType, shape: &[usize]) -> Result<Formula> {
        let known = match self.dice.below(6) {
            0 => self.known_view(dtype, shape),
            1 | 2 => self.window(dtype, shape)?,
            3 if shape.len() <= 3 => {
                let margin = self.dice.pick(&[1, 2, 4]);
                self.operand(
                    dtype,
                    &Vec::from_iter(shape.iter().map(|size| size + margin)),
                )?;
                self.window(dtype, shape)?
            }
            _ => None,
        };
        let view = known.map_or_else(|| self.operand(dtype, shape), Ok)?;
        self.views.push(view.clone());
        Ok(self.placed.read(&view))
    }

    fn scalar(&mut self, dtype: DType) -> Result<Formula> {
        let number = match dtype.range() {
            None => Number::Float(
                self.dice
                    .pick(&[0.0, 1.0, -1.0, 2.0, 0.5, -3.25, 0.1, 300.0]),
            ),
            Some(range) => {
                let whole = self
                    .dice
                    .pick(&[0, 1, -1, 2, 3, -7, 100, i64::MIN, i64::MAX]);
                Number::Integer(whole.clamp(*range.start(), *range.end()))
            }
        };
        Formula::scalar(self.s, dtype, number)
    }

    fn leaf(&mut self, dtype: DType, shape: &[usize]) -> Result<Formula> {
        let axis = self.dice.below(shape.len().max(1));
        let most = dtype.range().map_or(60_000, |range| *range.end() as usize);
        match self.dice.below(16) {
            0 => self.scalar(dtype)?.broadcast_to(shape),
            1 | 2 if shape.get(axis).is_some_and(|&size| size <= most) => {
                Formula::index(self.s, dtype, shape, axis)
            }
            _ => self.input(dtype, shape),
        }
    }

    /// A formula with one value throughout hides the faults below it, so few of those are kept.
    fn is_worth_keeping(&mut self, formula: &Formula) -> bool {
        formula.is_moderate() && (!formula.is_constant() || self.dice.one_in(16))
    }

    /// A formula of this type and shape, all of whose values are known closely.
    fn formula(&mut self, dtype: DType, shape: &[usize], depth: usize) -> Result<Formula> {
        if self.dice.one_in(4) {
            let fits = |it: &&Formula| it.dtype() == dtype && it.shape() == shape;
            if let Some(known) = self.any(self.made.iter().filter(fits).cloned().collect()) {
                return Ok(known);
            }
        }
        for _ in 0..if depth > 0 { 3 } else { 0 } {
            let made = self.operation(dtype, shape, depth - 1)?;
            if let Some(made) = made.filter(|it| self.is_worth_keeping(it)) {
                assert_eq!(
                    (made.dtype(), made.shape()),
                    (dtype, shape),
                    "{}",
                    made.expression
                );
                self.made.push(made.clone());
                return Ok(made);
            }
        }
        self.leaf(dtype, shape)
    }

    /// A formula that broadcasts to `shape`.
    fn partner(&mut self, dtype: DType, shape: &[usize], depth: usize) -> Result<Formula> {
        let (narrowed, depth) = (self.narrowed(shape), self.dice.below(depth + 1));
        match self.dice.below(6) {
            0 => self.scalar(dtype),
            1 | 2 => self.formula(dtype, &narrowed, depth),
            _ => self.formula(dtype, shape, depth),
        }
    }

    /// One of the functions of `x`, or of it and `y` in either order, that give moderate values.
    fn applied(
        &mut self,
        x: &Formula,
        y: Option<&Formula>,
        is_condition: bool,
    ) -> Result<Option<Formula>> {
        let mut all = functions(x.dtype());
        all.retain(|it| it.inputs() == 1 + y.iter().len() && it.is_condition() == is_condition);
        self.dice.shuffle(&mut all);
        for function in all.into_iter().take(4) {
            let result = match y {
                None => x.unary(function),
                Some(y) if self.dice.one_in(2) => x.binary(function, y),
                Some(y) => y.binary(function, x),
            }?;
            if self.is_worth_keeping(&result) {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }

    /// Mostly a function in whose result each element of both shows.
    fn joined(&mut self, x: &Formula, y: &Formula) -> Result<Formula> {
        let plain = match x.dtype() {
            DType::Bool => Function::Xor,
            _ => self.dice.pick(&[Function::Add, Function::Sub]),
        };
        let result = match self.dice.one_in(3) {
            true => self.applied(x, Some(y), false)?,
            false => Some(x.binary(plain, y)?).filter(|it| self.is_worth_keeping(it)),
        };
        Ok(result.unwrap_or_else(|| x.clone()))
    }

    /// `None` if the operation that the dice name does not suit.
    fn operation(
        &mut self,
        dtype: DType,
        shape: &[usize],
        depth: usize,
    ) -> Result<Option<Formula>> {
        Ok(Some(match self.dice.below(27) {
            0..=5 if dtype == DType::Bool => {
                let compared = self.dtype();
                let x = self.formula(compared, shape, depth)?;
                let y = self.partner(compared, shape, depth)?;
                let y = (!self.dice.one_in(20)).then_some(&y);
                return self.applied(&x, y, true);
            }
            0..=2 | 24.. => {
                let x = self.formula(dtype, shape, depth)?;
                return self.applied(&x, None, false);
            }
            3..=7 => {
                let x = self.formula(dtype, shape, depth)?;
                let y = self.partner(dtype, shape, depth)?;
                return self.applied(&x, Some(&y), false);
            }
            8 if !dtype.is_float() => self.formula(dtype, shape, depth)?.inverted()?,
            8 | 9 => {
                let condition = self.partner(DType::Bool, shape, depth)?;
                let mut sides = [
                    self.formula(dtype, shape, depth)?,
                    self.partner(dtype, shape, depth)?,
                ];
                self.dice.shuffle(&mut sides);
                condition.select(&sides[0], &sides[1])?
            }
            10 | 11 => {
                let from = self.dtype();
                self.formula(from, shape, depth)?.cast(dtype)?
            }
            12 | 13 => self.rearranged(dtype, shape, depth)?,
            14..=16 => self.reduced(dtype, shape, depth)?,
            17..=19 => self.with_own_reductions(dtype, shape, depth)?,
            20 if dtype != DType::Bool => self.matmul(dtype, shape, depth)?,
            20 | 21 => self.einsum(dtype, shape, depth)?,
            22 => self.taken(dtype, shape, depth)?,
            _ => {
                let product = self.einsum(dtype, shape, 0)?;
                let other = self.partner(dtype, shape, depth)?;
                self.joined(&product, &other)?
            }
        }))
    }

    fn rearranged(&mut self, dtype: DType, shape: &[usize], depth: usize) -> Result<Formula> {
        let mut inner = shape.to_vec();
        match (self.dice.below(5), shape.iter().position(|&size| size == 1)) {
            (0, _) => {
                let inner = self.narrowed(shape);
                self.formula(dtype, &inner, depth)?.broadcast_to(shape)
            }
            (1, _) => {
                let axis = self.dice.below(shape.len() + 1);
                inner.insert(axis, 1);
                self.formula(dtype, &inner, depth)?.squeeze(axis)
            }
            (2, Some(axis)) => {
                inner.remove(axis);
                self.formula(dtype, &inner, depth)?.unsqueeze(axis)
            }
            _ => {
                let mut order = Vec::from_iter(0..shape.len());
                self.dice.shuffle(&mut order);
                order
                    .iter()
                    .zip(shape)
                    .for_each(|(&axis, &size)| inner[axis] = size);
                self.formula(dtype, &inner, depth)?.permute(&order)
            }
        }
    }

    /// Some reduction of `x`, as its type.
    fn reduction(&mut self, x: &Formula, axes: &[usize]) -> Result<Formula> {
        use Reduction::*;
        let reduction = match self.dice.pick(&[Sum, Sum, Mean, Max, Min, ArgMax, ArgMin]) {
            _ if axes.iter().any(|&axis| x.shape()[axis] == 0) => Sum,
            Mean if !x.dtype().is_float() => Sum,
            other => other,
        };
        let mut result = x.reduce(reduction, axes)?;
        if result.dtype() != x.dtype() {
            result = result.cast(x.dtype())?;
        }
        match result.is_moderate() || reduction == Sum && x.shape().contains(&0) {
            true => Ok(result),
            false => x.reduce(Max, axes),
        }
    }

    /// A reduction over axes that have size 1 in `shape`, and over new ones that are then dropped.
    fn reduced(&mut self, dtype: DType, shape: &[usize], depth: usize) -> Result<Formula> {
        let (mut inner, mut axes, mut added) = (shape.to_vec(), Vec::new(), Vec::new());
        let count = self.dice.pick(&[1, 1, 1, 2, 3]) - usize::from(shape.contains(&1));
        for _ in 0..count {
            let after = added.last().map_or(0, |last| last + 1);
            added.push(after + self.dice.below(inner.len() + 1 - after));
            inner.insert(added[added.len() - 1], 1);
        }
        for axis in 0..inner.len() {
            if inner[axis] == 1 {
                inner[axis] = self.size_beside(&inner);
                axes.push(axis);
            }
        }
        self.dice.shuffle(&mut axes);
        let x = self.formula(dtype, &inner, depth)?;
        let result = self.reduction(&x, &axes)?;
        (added.into_iter().rev()).try_fold(result, |it, axis| it.squeeze(axis))
    }

    /// A value joined with reductions of itself, as in a softmax. Most are along the same axes.
    fn with_own_reductions(
        &mut self,
        dtype: DType,
        shape: &[usize],
        depth: usize,
    ) -> Result<Formula> {
        let mut x = self.formula(dtype, shape, depth)?;
        let mut axes = Vec::from_iter(shape.len().checked_sub(1));
        for _ in 0..=self.dice.below(3) {
            if self.dice.one_in(3) {
                axes = (0..shape.len()).filter(|_| self.dice.one_in(2)).collect();
            }
            let reduced = self.reduction(&x, &axes)?;
            x = self.joined(&x, &reduced)?;
        }
        Ok(x)
    }

    /// The most terms for each element of a product of `shape`, whose largest input has so many `rows`.
    fn most_terms(&self, shape: &[usize], rows: usize) -> usize {
        (self.elements / rows).min(TERMS_PER_ELEMENT * self.elements / len(shape))
    }

    fn matmul(&mut self, dtype: DType, shape: &[usize], depth: usize) -> Result<Formula> {
        // Each side is a matrix, or else a vector.
        let (batch, m, n) = match (shape, self.dice.below(8)) {
            ([], _) => (shape, None, None),
            ([batch @ .., m, n], 2..) => (batch, Some(*m), Some(*n)),
            ([batch @ .., m], side) if side % 2 == 0 => (batch, Some(*m), None),
            ([batch @ .., n], _) => (batch, None, Some(*n)),
        };
        let rows = len(batch) * m.max(n).unwrap_or(1).max(1);
        let k = self.size_up_to(self.most_terms(shape, rows));
        let other = if m.is_some() {
            self.narrowed(batch)
        } else {
            batch.to_vec()
        };
        let shapes = [
            m.map_or(vec![k], |m| [batch, &[m, k]].concat()),
            n.map_or(vec![k], |n| [&other[..], &[k, n]].concat()),
        ];
        let depths = [(); 2].map(|()| self.dice.pick(&[0, depth]));
        let a = self.formula(dtype, &shapes[0], depths[0])?;
        let b = self.formula(dtype, &shapes[1], depths[1])?;
        a.matmul(&b, Precision::Full)
    }

    fn einsum(&mut self, dtype: DType, shape: &[usize], depth: usize) -> Result<Formula> {
        // The reference does not round between steps, so a 16-bit einsum takes only one.
        let is_narrow = dtype != dtype.unrounded();
        let count = self.dice.pick(&[1, 2, 2, 2, if is_narrow { 2 } else { 3 }]);
        let (mut sizes, mut inputs) = (shape.to_vec(), vec![Vec::new(); count]);
        for label in 0..shape.len() {
            let first = self.dice.below(count);
            for (nth, labels) in inputs.iter_mut().enumerate() {
                labels.extend((nth == first || self.dice.one_in(6)).then_some(label));
            }
        }
        let shape_of =
            |labels: &[usize], sizes: &[usize]| Vec::from_iter(labels.iter().map(|&it| sizes[it]));
        let rows = inputs.iter().map(|labels| len(&shape_of(labels, &sizes)));
        let mut most = self.most_terms(shape, rows.fold(1, usize::max));
        for _ in 0..self.dice.pick(&[0, 1, 1, 1, 1, 2]) {
            for (nth, labels) in inputs.iter_mut().enumerate() {
                labels
                    .extend((nth == 0 || is_narrow || !self.dice.one_in(5)).then_some(sizes.len()));
            }
            sizes.push(self.size_up_to(most));
            most /= sizes[sizes.len() - 1].max(1);
        }
        let mut operands = Vec::new();
        for labels in &mut inputs {
            // A repeated label takes a diagonal.
            let room = self.elements / len(&shape_of(labels, &sizes));
            let repeated = labels.first().copied().filter(|&it| sizes[it] <= room);
            labels.extend(repeated.filter(|_| self.dice.one_in(8)));
            self.dice.shuffle(labels);
            let depth = self.dice.pick(&[0, depth]);
            operands.push(self.formula(dtype, &shape_of(labels, &sizes), depth)?);
        }
        let letters = |labels: &Vec<usize>| {
            String::from_iter(labels.iter().map(|&it| char::from(b'a' + it as u8)))
        };
        let inputs = Vec::from_iter(inputs.iter().map(letters)).join(",");
        let spec = format!("{inputs}->{}", letters(&(0..shape.len()).collect()));
        Formula::einsum(self.s, &spec, &operands)
    }

    fn taken(&mut self, dtype: DType, shape: &[usize], depth: usize) -> Result<Formula> {
        let axis = self.dice.below(shape.len() + 1);
        let end = (axis + self.dice.pick(&[0, 1, 1, 1, 2])).min(shape.len());
        let mut table = [&shape[..axis], &shape[end..]].concat();
        let size = self.size_beside(&table).max(1);
        table.insert(axis, size);
        let mut whole = self.s.dtypes();
        whole.retain(|&it| !it.is_float() && it != DType::Bool);
        let (counted, own) = (self.dice.pick(&whole), &shape[axis..end]);
        let indices = if self.dice.one_in(3) {
            self.formula(counted, own, depth)?
        } else {
            let (stream, view) = (self.dice.below(1 << 30) as u64, self.view());
            let index = |at: usize| (random(stream, at as u64) % size as u64) as i64;
            self.placed.input(counted, own, view, index)?
        };
        let depth = self.dice.pick(&[0, 0, depth]);
        self.formula(dtype, &table, depth)?.take(axis, &indices)
    }
}
